/* Decodes a box of a JPEG alone, with the help of its seek table, to the pixels that libjpeg gives. */
#pragma once
#include "jpeg.h"
#include "record.h"

typedef struct {
    int x, y, width, height;
} Box;

typedef enum {
    DECODED,
    DECLINED, /* Nothing is known to be wrong, but it is for a general decoder. */
    DAMAGED,
} Outcome;

/* ---- jpeg_planes.c: from the scan to each component's samples. */

/* Vector loops may pass the end of a row by this many samples. */
enum { ROW_SLACK = 64 };

typedef struct {
    int block_size;         /* Samples a side: 8, or fewer at a reduced scale. */
    int expand_x, expand_y; /* Pixels for each sample. */
    bool blends_x, blends_y; /* Pixels are weighted means of samples, and not copies. */
    int width, height;      /* Of the whole component. */
    int left, top;          /* The first sample in memory. */
    size_t pitch;
    uint8_t *samples;
} Plane;

/* Fills the planes under a box, in pixels of the picture at 1 / `reduce` of its stored size.
   The first plane's `samples` are from malloc, or NULL, and hold the others' too. */
Outcome decode_planes(const Jpeg *jpeg, const SeekTable *table, Box box, int reduce, Plane *planes);

/* ---- jpeg_color.c: from samples to pixels. */

typedef enum { RGB, BGR, GRAY } Color;

INLINE int channels_of(Color color) { return color == GRAY ? 1 : 3; }
INLINE size_t row_scratch_size(int width) { return 8 * (size_t)ROUND_UP(width + ROW_SLACK, 64); }

void planes_to_pixels(const Plane *planes, int components, int x, int y, int width, Color color,
                      uint8_t *scratch, uint8_t *out);

/* ---- jpeg_picture.c: the upright picture, row by row. */

typedef struct {
    int width, height, components;
    Color color;
    Box stored; /* The same pixels before they are turned upright. */
    Plane planes[3];
    uint8_t *scratch;
    /* Only where the picture is turned: its first pixel, and the steps across and down. */
    const uint8_t *turned;
    ptrdiff_t step_x, step_y;
} Picture;

/* The pixels that an upright box touches at 1 / `reduce` of the size. Whatever the outcome,
   `close_picture` must follow. */
Outcome open_picture(StoredImage source, Box box, int reduce, Color color, Picture *picture);
void picture_row(const Picture *picture, int y, uint8_t *out);
void close_picture(Picture *picture);
