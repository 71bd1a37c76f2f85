/* Steps over Huffman-coded blocks without decoding their coefficients. */
#include "jpeg.h"

/* A step holds the bits that a symbol takes, its value included, in the low byte. The high byte
   is a DC symbol's category, or how many coefficients an AC symbol covers. 0 is a bad symbol. */
#define END_OF_BLOCK 128

static unsigned step_for(bool is_dc, int length, int symbol) {
    if (is_dc) return symbol > 15 ? 0 : symbol << 8 | (length + symbol);
    int zeros = symbol >> 4, size = symbol & 15;
    return (size || zeros == 15 ? zeros + 1 : END_OF_BLOCK) << 8 | (length + size);
}

static void huffman_init(Huffman *table, const HuffmanSpec *spec, bool is_dc) {
    table->spec = spec;
    table->is_dc = is_dc;
    int code = 0, symbol = 0, filled = 0;
    for (int length = 1; length <= 16; length++, code <<= 1) {
        table->first_symbol[length] = symbol - code;
        for (int i = 0; length <= LOOKUP_BITS && i < spec->counts[length]; i++) {
            uint16_t step = step_for(is_dc, length, spec->symbols[symbol + i]);
            for (int end = filled + (1 << (LOOKUP_BITS - length)); filled < end; filled++)
                table->lookup[filled] = step;
        }
        code += spec->counts[length];
        symbol += spec->counts[length];
        table->last_code[length] = code - 1;
    }
    while (filled < 1 << LOOKUP_BITS) table->lookup[filled++] = 0;
}

void walker_init(Walker *walker, const Jpeg *jpeg) {
    walker->jpeg = jpeg;
    for (int id = 0; id < 4; id++) {
        if (jpeg->dc[id].total) huffman_init(&walker->dc[id], &jpeg->dc[id], true);
        if (jpeg->ac[id].total) huffman_init(&walker->ac[id], &jpeg->ac[id], false);
    }
}

static unsigned long_step(const Huffman *table, uint64_t bits) {
    for (int length = 1; length <= 16; length++) {
        int code = bits >> (64 - length);
        if (code <= table->last_code[length])
            return step_for(table->is_dc, length,
                            table->spec->symbols[table->first_symbol[length] + code]);
    }
    return 0;
}

INLINE unsigned next_step(const Huffman *table, uint64_t bits) {
    unsigned step = table->lookup[bits >> (64 - LOOKUP_BITS)];
    return __builtin_expect(step != 0, 1) ? step : long_step(table, bits);
}

/* At least 57 bits, from the top down. */
INLINE uint64_t peek(const Run *run, uint64_t bit) {
    return __builtin_bswap64(load64(run->data + (bit >> 3))) << (bit & 7);
}

INLINE bool read_dc(const Huffman *table, const Run *run, uint64_t *bit, int *difference) {
    if (*bit >= 8 * (uint64_t)run->size) return false;
    uint64_t bits = peek(run, *bit);
    unsigned step = next_step(table, bits);
    if (!step) return false;
    int taken = step & 255, category = step >> 8, mask = (1 << category) - 1;
    int value = bits >> (64 - taken) & mask;
    *difference = 2 * value > mask ? value : value - mask;
    *bit += taken;
    return *bit <= 8 * (uint64_t)run->size;
}

INLINE bool skip_ac(const Huffman *table, const Run *run, uint64_t *position) {
    uint64_t bit = *position, bits = peek(run, bit);
    int coefficient = 1;
    while (coefficient < 64) {
        unsigned step = next_step(table, bits);
        if (!step) return false;
        /* A step takes at most 31 bits, so this load need not wait for it. */
        bits = peek(run, bit) << (step & 63);
        bit += step & 255;
        coefficient += step >> 8;
    }
    *position = bit;
    return (coefficient == 64 || coefficient > END_OF_BLOCK) && bit <= 8 * (uint64_t)run->size;
}

bool walk_mcu(const Walker *walker, const Run *run, uint64_t *bit, int *predictors) {
    const Jpeg *jpeg = walker->jpeg;
    for (int block = 0; block < jpeg->blocks; block++) {
        int component = jpeg->component_of[block], difference;
        if (!read_dc(&walker->dc[jpeg->component[component].dc], run, bit, &difference) ||
            !skip_ac(&walker->ac[jpeg->component[component].ac], run, bit))
            return false;
        predictors[component] = (int16_t)(predictors[component] + difference);
    }
    return true;
}

void unstuff(Slice scan, size_t start, size_t limit, Run *run) {
    size_t at = start, size = 0;
    while (at < limit) {
        const uint8_t *found = memchr(scan.data + at, 0xFF, limit - at);
        size_t plain = found ? (size_t)(found - scan.data) - at : limit - at;
        memcpy(run->data + size, scan.data + at, plain);
        size += plain;
        at += plain;
        if (!found || at + 1 == scan.size || scan.data[at + 1]) break;
        run->data[size++] = 0xFF;
        at += 2;
    }
    memset(run->data + size, 0, READ_SLACK);
    *run = (Run){.data = run->data, .size = size, .start = start, .stop = at};
}

uint64_t scan_bit(Run *run, uint64_t bit) {
    size_t stuffed = run->stuffed, end = bit >> 3;
    for (size_t at = run->counted; at < end; at++) stuffed += run->data[at] == 0xFF;
    run->counted = end;
    run->stuffed = stuffed;
    return bit + 8 * (uint64_t)(run->start + stuffed);
}

int take_marker(Slice scan, size_t *at) {
    if (*at >= scan.size || scan.data[*at] != 0xFF) return 0;
    while (*at < scan.size && scan.data[*at] == 0xFF) ++*at;
    return *at < scan.size ? scan.data[(*at)++] : 0;
}
