/* The inverse DCT, at 8, 4, 2 or 1 samples a side, in the integer arithmetic of libjpeg. */
#pragma once
#include "common.h"

/* Where each coefficient of the zigzag lies in a block. Frequencies go in the order 0 4 2 6 1 3 5 7
   along both axes, and each two rows are interleaved, which is how the multiplications take them. */
static const uint16_t BLOCK_ORDER[64] = {
     0,  8, 32, 16, 40,  4, 10, 36, 24, 33,  1, 41, 20, 42,  2, 12,
    34, 26, 37,  9, 48, 17, 56,  5, 43, 18, 44,  6, 14, 38, 28, 35,
    11, 52, 25, 49, 57, 21, 58,  3, 45, 22, 46, 30, 39, 13, 50, 27,
    53, 59, 19, 60,  7, 47, 15, 54, 29, 51, 61, 23, 62, 31, 55, 63,
};

/* Blocks that lie at equal steps, and where their samples go. */
typedef struct {
    const int16_t *block, *quantiser;
    size_t count, block_step;
    int size;
    uint8_t *out;
    size_t out_step, pitch;
} BlockRow;

/* False for values far beyond any picture's, at which builds of libjpeg overflow in their own ways. */
bool inverse_dct(const BlockRow *row);
