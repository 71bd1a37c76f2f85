/* Huffman decoding of several rows of a JPEG in step.

   One stream of Huffman codes is a chain of dependent loads, which leaves a processor idle. The
   seek table gives a start in every row, so we run several chains, the lanes, side by side. */
#pragma once
#include "jpeg.h"

enum {
    LANES = 4,           /* More spill from the registers of x86. */
    STRETCH_BLOCKS = 48, /* A lane decodes at most so many at once, to stay in the cache. */
    SYMBOL_BITS = 10,    /* Wider tables are no quicker, as each image builds its own. */
    /* A symbol takes at most 31 bits and fills at least one coefficient, whatever the bytes. */
    STRETCH_REACH = STRETCH_BLOCKS * 64 * 4,
    /* A lane's place is the coefficient that it last wrote, counted along a stretch that ends at
       LAST_PLACE. The first block is a spare, so that a place exists before every stretch. */
    LAST_PLACE = 64 * (1 + STRETCH_BLOCKS) - 1,
    PLACES = LAST_PLACE + 33,
    HUFFMAN_TABLES = 2 * 3,
    SYMBOLS = (HUFFMAN_TABLES + 2) << SYMBOL_BITS,
};

/* For the codes that are too long to look up. */
typedef struct {
    uint16_t limit[16]; /* The 16 bits from which on a code is longer than 1, 2, ... bits. */
    int32_t first_symbol[17];
    const HuffmanSpec *spec;
    bool is_dc;
} LongCodes;

/* One allocation, so that a single register addresses all that the inner loop reads. */
typedef struct {
    /* Coefficients, in the order of BLOCK_ORDER. DC values are still differences. */
    int16_t coefficients[LANES][LAST_PLACE + 1];

    /* By table and the next SYMBOL_BITS bits, a symbol together with its value. */
    uint8_t length[SYMBOLS];  /* In bits. 0 stops the lanes. */
    uint8_t advance[SYMBOLS]; /* The zeros before the coefficient, plus one. */
    uint8_t fill[SYMBOLS];    /* 63 carries the place to the end of its block. */
    int16_t delta[SYMBOLS];   /* Added to the bits, it gives the coefficient. */

    /* By place. With these DC, AC, the end of a block and a new component are all one step. */
    uint16_t next_table[PLACES], offset[PLACES];

    LongCodes long_codes[HUFFMAN_TABLES];
    size_t place[LANES];
    volatile uint64_t bit[LANES]; /* In `bytes`. Compilers would else keep these in a vector, slowly. */
    uint8_t bytes[]; /* Unstuffed. STRETCH_REACH more follow those that any lane starts in. */
} Lanes;

/* Every lane is at rest afterwards, and its blocks are zero. */
void lanes_init(Lanes *lanes, const Jpeg *jpeg);
/* Has a lane decode whole MCUs from its `bit` on, into the last of its blocks. */
void start_stretch(Lanes *lanes, int lane, int blocks);
/* Runs until a lane ends its stretch, and returns that lane, which is then at rest.
   Returns -1 for an impossible code. Some lane must be at work. */
int run_lanes(Lanes *lanes);
