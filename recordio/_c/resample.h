/* Resizes, mirrors, normalises and transposes an 8-bit image in one pass over its rows. */
#pragma once
#include "common.h"

enum {
    FILTER_BILINEAR, /* OpenCV's INTER_LINEAR, bit for bit. */
    FILTER_TRIANGLE, /* Antialiased, with the filters of Pillow's BILINEAR and BICUBIC. */
    FILTER_CUBIC,
};

/* `length` source pixels are scaled to `scaled`, of which `count` from `start` are produced.
   Only the `available` source pixels from `origin` are in memory. */
typedef struct {
    int length, scaled, start, count, origin, available, flip;
} Axis;

typedef struct {
    const uint8_t *pixels;
    size_t row_stride;
    int channels; /* 1 or 3. */
    Axis x, y;
    int filter;
    void *out;
    bool planar;
    /* NULL for uint8 output. Otherwise (value / divisor - mean) * scale, from the divisor,
       three means and three scales. */
    const float *normalisation;
} Resample;

/* False for impossible geometry or a lack of memory. */
bool resample(const Resample *job);

/* ---- Between resample.c and resample_avx2.c. Rows are planar, int16, and padded to GROUP. */

#define GROUP 16
#define WEIGHT_BITS 14

typedef struct {
    int taps;         /* Even. */
    int count;        /* Padded to GROUP. */
    int32_t *first;   /* Each output's first source pixel. */
    int16_t *weights; /* By pair of taps, then output, then tap within the pair. */
} Taps;

INLINE int16_t *weight_at(const Taps *taps, int output, int tap) {
    return taps->weights + 2 * ((size_t)(tap / 2) * taps->count + output) + tap % 2;
}

#ifdef X86
/* Reads 8 bytes at each pair of taps, which may pass the end of the row. */
void filter_rgb_row_avx2(const Taps *taps, bool bilinear, const uint8_t *source, int16_t *row);
void blend_rows_avx2(const Taps *taps, int output, bool bilinear, int16_t *const *rows, size_t size,
                     int16_t *blended);
void normalise_plane_avx2(const int16_t *values, int count, float divisor, float mean, float scale,
                          bool bypass_cache, float *out);
#endif
