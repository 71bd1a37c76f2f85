/* Resizes, mirrors, normalises and transposes an 8-bit image in one pass over its rows. */
#pragma once
#include "cpu.h"

enum {
    FILTER_BILINEAR, /* OpenCV's INTER_LINEAR, bit for bit. */
    FILTER_TRIANGLE, /* Antialiased, with the filters of Pillow's BILINEAR and BICUBIC. */
    FILTER_CUBIC,
};

/* `length` source pixels are scaled to `scaled`, of which the output shows those from `start`.
   The source has only the `available` pixels from `origin`. */
typedef struct {
    int length, scaled, start, flip, origin, available;
} Axis;

typedef struct {
    void *pixels;
    int width, height, channels; /* 1 or 3 of the last. */
    bool planar;
    /* Where the divisor is 0 the pixels are uint8. Otherwise they are float32:
       (value / divisor - mean) * scale. */
    struct {
        float divisor, mean[3], scale[3];
    } normalisation;
} Output;

typedef struct {
    /* Rows in memory, or else a function that makes one. */
    const void *source;
    size_t row_stride;
    void (*make_row)(const void *source, int y, uint8_t *out);
    Axis x, y;
    int filter;
    Output out;
} Resample;

/* False for impossible geometry or a lack of memory. */
bool resample(const Resample *job);

/* ---- Between resample.c and its vector loops. Rows are planar, int16, and padded to GROUP. */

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

/* The first of each pair reads 8 bytes at each pair of taps, which may pass the end of the row. */
void filter_rgb_row_avx2(const Taps *taps, bool bilinear, const uint8_t *source, int16_t *row);
void blend_rows_avx2(const Taps *taps, int output, bool bilinear, int16_t *const *rows, size_t size,
                     int16_t *blended);
void filter_rgb_row_neon(const Taps *taps, bool bilinear, const uint8_t *source, int16_t *row);
void blend_rows_neon(const Taps *taps, int output, bool bilinear, int16_t *const *rows, size_t size,
                     int16_t *blended);
void normalise_plane_avx2(const int16_t *values, int count, float divisor, float mean, float scale,
                          bool bypass_cache, float *out);
