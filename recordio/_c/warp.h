/* Turns, shears and shifts an 8-bit image with Pillow's bicubic filter. warping.py has its twin. */
#pragma once
#include "cpu.h"

#define PLACE_BITS 24 /* Of a place in the source, these many bits are the fraction of a pixel. */
#define PHASE_BITS 10 /* The highest of those choose the weights. */

typedef struct {
    uint8_t *pixels;
    size_t width, height;
} Raster;

typedef struct {
    Raster source, out;
    int channels;              /* At most 4. */
    unsigned long long x[3], y[3]; /* The centre of output (i, j) lies at x[0] * i + x[1] * j + x[2]. */
    const float (*weights)[4]; /* For each phase. */
} Warp;

/* Leaves alone the pixels that come from outside the source. False for a lack of memory. */
bool warp(const Warp *job);
