#include "jpeg_lanes.h"

#include "cpu.h"
#include "jpeg_idct.h"

enum {
    STEPS = 3, /* Symbols for each load of 56 bits. */
    LONGEST_STEP = 56 / STEPS,
    TABLE_SIZE = 1 << SYMBOL_BITS,
    /* Past the end of a stretch every symbol stops the lanes. At rest, every symbol does nothing. */
    STOPPING_TABLE = HUFFMAN_TABLES * TABLE_SIZE,
    RESTING_TABLE = STOPPING_TABLE + TABLE_SIZE,
    RESTING_PLACE = PLACES - 1,
};

typedef struct {
    int length, advance, fill, delta;
} Step;

/* The bits after the code are the value as they are if the first is set, and else negative. */
INLINE Step step_for(bool is_dc, int symbol, int code, int length, bool is_positive) {
    int size = symbol & 15, zeros = symbol >> 4;
    bool ends_block = !is_dc && !size && zeros != 15;
    int delta = -(code << size) - (is_positive ? 0 : (1 << size) - 1);
    return (Step){length + size, ends_block ? 1 : zeros + 1, ends_block ? 63 : 0, delta};
}

/* Writes up to 15 entries too many, which the next call replaces. */
INLINE void put_steps(Lanes *lanes, size_t at, size_t count, Step step) {
    for (size_t end = at + count; at < end; at += 16) {
        memset(lanes->length + at, step.length, 16);
        memset(lanes->advance + at, step.advance, 16);
        memset(lanes->fill + at, step.fill, 16);
        for (size_t i = 0; i < 16; i++) lanes->delta[at + i] = step.delta;
    }
}

static void build_table(Lanes *lanes, int number, const HuffmanSpec *spec, bool is_dc) {
    LongCodes *codes = &lanes->long_codes[number];
    codes->spec = spec;
    codes->is_dc = is_dc;
    size_t at = number * TABLE_SIZE;
    for (int length = 1, code = 0, first = 0; length <= 16; length++, code <<= 1) {
        /* A look-up must see the bit after the code, which is the sign. */
        for (int i = 0; length < SYMBOL_BITS && i < spec->counts[length]; i++)
            for (int sign = 0, count = TABLE_SIZE >> (length + 1); sign < 2; sign++, at += count) {
                Step step = step_for(is_dc, spec->symbols[first + i], code + i, length, sign);
                put_steps(lanes, at, count, step.length <= LONGEST_STEP ? step : (Step){0});
            }
        codes->first_symbol[length] = first - code;
        code += spec->counts[length];
        first += spec->counts[length];
        codes->limit[length - 1] = code << (16 - length);
    }
    memset(lanes->length + at, 0, (number + 1) * TABLE_SIZE - at);
}

/* Where the table's entries start. Components that share a table share its entries. */
static int table_for(Lanes *lanes, int *built, const HuffmanSpec *spec, bool is_dc) {
    int number = 0;
    while (number < *built && lanes->long_codes[number].spec != spec) number++;
    if (number == *built) build_table(lanes, (*built)++, spec, is_dc);
    return number * TABLE_SIZE;
}

void lanes_init(Lanes *lanes, const Jpeg *jpeg) {
    int built = 0, dc[3], ac[3];
    for (int i = 0; i < jpeg->components; i++) {
        dc[i] = table_for(lanes, &built, &jpeg->dc[jpeg->component[i].dc], true);
        ac[i] = table_for(lanes, &built, &jpeg->ac[jpeg->component[i].ac], false);
    }
    memset(lanes->length + STOPPING_TABLE, 0, TABLE_SIZE);
    put_steps(lanes, RESTING_TABLE, TABLE_SIZE, (Step){.length = 64}); /* Shifts count modulo 64. */

    for (int place = LAST_PLACE; place < PLACES; place++) {
        lanes->next_table[place] = place == RESTING_PLACE ? RESTING_TABLE : STOPPING_TABLE;
        lanes->offset[place] = 0;
    }
    /* Backwards, as every stretch ends at the same place. */
    for (int block = STRETCH_BLOCKS, in_mcu = 0; block > 0; block--) {
        in_mcu = (in_mcu ? in_mcu : jpeg->blocks) - 1;
        int component = jpeg->component_of[in_mcu];
        uint16_t *next_table = lanes->next_table + 64 * block - 1;
        for (int k = 0; k < 64; k++) next_table[k] = ac[component];
        next_table[0] = dc[component];
        for (int k = 0; k < 64; k++) lanes->offset[64 * block + k] = 64 * block + BLOCK_ORDER[k];
    }
    memset(lanes->coefficients, 0, sizeof lanes->coefficients);
    for (int lane = 0; lane < LANES; lane++) lanes->place[lane] = RESTING_PLACE, lanes->bit[lane] = 0;
}

void start_stretch(Lanes *lanes, int lane, int blocks) {
    lanes->place[lane] = LAST_PLACE - 64 * blocks;
}

/* At least 56 bits from the top down, above a marker whose position tells how many were used. */
INLINE uint64_t peek(const Lanes *lanes, int lane) {
    uint64_t bit = lanes->bit[lane];
    return __builtin_bswap64(load64(lanes->bytes + (bit >> 3))) << (bit & 7) | 1;
}

/* Stores a symbol's coefficient, and returns the lane's new place. */
INLINE size_t take_step(Lanes *lanes, int lane, size_t place, uint64_t bits, Step step) {
    place = (place + (unsigned)step.advance) | (unsigned)step.fill;
    lanes->coefficients[lane][lanes->offset[place]] = (bits >> (-step.length & 63)) + step.delta;
    return place;
}

/* Returns the first lane to meet a long code or its stretch's end. No other branch is in doubt. */
INLINE int step_until_stopped(Lanes *lanes) {
#define EACH_LANE UNROLLED for (int lane = 0; lane < LANES; lane++)
    size_t place[LANES];
    uint64_t bits[LANES];
    int stopped;
    EACH_LANE place[lane] = lanes->place[lane];
    for (;;) {
        EACH_LANE bits[lane] = peek(lanes, lane);
        UNROLLED for (int turn = 0; turn < STEPS; turn++) EACH_LANE {
            size_t at = lanes->next_table[place[lane]] + (bits[lane] >> (64 - SYMBOL_BITS));
            int length = lanes->length[at];
            if (__builtin_expect(!length, 0)) {
                stopped = lane;
                goto stop;
            }
            Step step = {length, lanes->advance[at], lanes->fill[at], lanes->delta[at]};
            place[lane] = take_step(lanes, lane, place[lane], bits[lane], step);
            bits[lane] <<= length & 63;
        }
        EACH_LANE lanes->bit[lane] += __builtin_ctzll(bits[lane]);
    }
stop:
    EACH_LANE lanes->bit[lane] += __builtin_ctzll(bits[lane]), lanes->place[lane] = place[lane];
    return stopped;
}

INLINE bool take_long_code(Lanes *lanes, int lane) {
    const LongCodes *codes = &lanes->long_codes[lanes->next_table[lanes->place[lane]] / TABLE_SIZE];
    uint64_t bits = peek(lanes, lane);
    uint16_t length = 1, top = bits >> 48;
    for (int i = 0; i < 16; i++) length += top >= codes->limit[i];
    if (length > 16) return false;
    int code = top >> (16 - length), symbol = codes->spec->symbols[codes->first_symbol[length] + code];
    Step step = step_for(codes->is_dc, symbol, code, length, bits << length >> 63);
    lanes->place[lane] = take_step(lanes, lane, lanes->place[lane], bits, step);
    lanes->bit[lane] += step.length;
    return true;
}

INLINE int run_lanes_plain(Lanes *lanes) {
    for (;;) {
        int lane = step_until_stopped(lanes);
        if (lanes->place[lane] == LAST_PLACE) {
            lanes->place[lane] = RESTING_PLACE;
            return lane;
        }
        if (lanes->place[lane] > LAST_PLACE || !take_long_code(lanes, lane)) return -1;
    }
}

AVX2_TWIN(int run_lanes_avx2(Lanes *lanes) { return run_lanes_plain(lanes); })

int run_lanes(Lanes *lanes) { return WIDEST(run_lanes)(lanes); }
