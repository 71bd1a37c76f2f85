#include "jpeg.h"

enum {
    SOF0 = 0xC0, SOF1 = 0xC1, DHT = 0xC4, SOS = 0xDA, DQT = 0xDB, DRI = 0xDD,
    APP0 = 0xE0, APP14 = 0xEE, APP15 = 0xEF, COM = 0xFE,
};
enum { LONGEST_SIDE = 65500 }; /* Of libjpeg. */

INLINE int big_endian16(const uint8_t *at) { return at[0] << 8 | at[1]; }

/* How many 16-bit codes the table leaves unused. Negative if it has more codes than can exist. */
static int unused_codes(const HuffmanSpec *spec) {
    int unused = 1 << 16;
    for (int length = 1; length <= 16; length++) unused -= spec->counts[length] << (16 - length);
    return unused;
}

static bool parse_quantisers(const uint8_t *at, size_t size, Jpeg *jpeg) {
    while (size) {
        size_t bytes = 1 + (at[0] >> 4);
        if (at[0] & ~0x13 || size < 1 + 64 * bytes) return false;
        uint16_t *quantiser = jpeg->quantisers[at[0] & 3];
        if (bytes == 1) for (int k = 0; k < 64; k++) quantiser[k] = at[1 + k];
        else for (int k = 0; k < 64; k++) quantiser[k] = big_endian16(at + 1 + 2 * k);
        jpeg->has_quantiser[at[0] & 3] = true;
        at += 1 + 64 * bytes;
        size -= 1 + 64 * bytes;
    }
    return true;
}

static bool parse_huffman_tables(const uint8_t *at, size_t size, Jpeg *jpeg) {
    while (size) {
        if (size < 17 || at[0] & ~0x13) return false;
        HuffmanSpec *spec = (at[0] >> 4 ? jpeg->ac : jpeg->dc) + (at[0] & 3);
        memcpy(spec->counts + 1, at + 1, 16);
        size_t total = 0;
        for (int length = 1; length <= 16; length++) total += spec->counts[length];
        if (total > 256 || total > size - 17 || unused_codes(spec) < 1) return false;
        memcpy(spec->symbols, at + 17, total);
        spec->total = total;
        at += 17 + total;
        size -= 17 + total;
    }
    return true;
}

static bool parse_frame(const uint8_t *at, size_t size, Jpeg *jpeg) {
    if (size < 6 || at[0] != 8) return false;
    jpeg->height = big_endian16(at + 1);
    jpeg->width = big_endian16(at + 3);
    int components = jpeg->components = at[5];
    if (!jpeg->width || !jpeg->height || size != 6 + 3 * (size_t)components ||
        (components != 1 && components != 3 && components != 4))
        return false;
    for (int i = 0; i < components; i++) {
        const uint8_t *entry = at + 6 + 3 * i;
        int across = entry[1] >> 4, down = entry[1] & 15;
        if (across < 1 || across > 4 || down < 1 || down > 4 || entry[2] > 3) return false;
        /* A lone component is coded block by block, whatever its sampling factors say. */
        if (components == 1) across = down = 1;
        jpeg->component[i] = (Component){entry[0], across, down, .quantiser = entry[2]};
        jpeg->across = MAX(jpeg->across, across);
        jpeg->down = MAX(jpeg->down, down);
        for (int block = 0; block < across * down; block++) {
            if (jpeg->blocks == MAX_BLOCKS) return false;
            jpeg->component_of[jpeg->blocks++] = i;
        }
    }
    jpeg->may_be_rgb |= components == 3 && at[6] == 'R' && at[9] == 'G' && at[12] == 'B';
    jpeg->columns = CEIL_DIV(jpeg->width, 8 * jpeg->across);
    jpeg->rows = CEIL_DIV(jpeg->height, 8 * jpeg->down);
    return true;
}

static bool parse_scan(const uint8_t *at, size_t size, Jpeg *jpeg) {
    int components = jpeg->components;
    if (!components || size != 4 + 2 * (size_t)components || at[0] != components) return false;
    for (int i = 0; i < components; i++) {
        Component *component = &jpeg->component[i];
        uint8_t name = at[1 + 2 * i], tables = at[2 + 2 * i];
        if (name != component->name || tables & ~0x33) return false;
        component->dc = tables >> 4;
        component->ac = tables & 3;
        if (!jpeg->dc[component->dc].total || !jpeg->ac[component->ac].total) return false;
    }
    return at[size - 3] == 0 && at[size - 2] == 63 && at[size - 1] == 0;
}

bool jpeg_parse(Slice file, Jpeg *jpeg) {
    memset(jpeg, 0, sizeof *jpeg);
    if (file.size < 2 || file.data[0] != 0xFF || file.data[1] != 0xD8) return false;
    for (size_t at = 2;;) {
        int marker = take_marker(file, &at);
        if (!marker || file.size - at < 2) return false;
        size_t length = big_endian16(file.data + at);
        if (length < 2 || length > file.size - at) return false;
        const uint8_t *content = file.data + at + 2;
        size_t size = length - 2;
        at += length;
        if (marker == SOS) {
            jpeg->scan = (Slice){file.data + at, file.size - at};
            return parse_scan(content, size, jpeg);
        } else if (marker == SOF0 || marker == SOF1) {
            if (jpeg->components || !parse_frame(content, size, jpeg)) return false;
        } else if (marker == DHT) {
            if (!parse_huffman_tables(content, size, jpeg)) return false;
        } else if (marker == DRI && size == 2) {
            jpeg->restart_interval = big_endian16(content);
        } else if (marker == DQT) {
            if (!parse_quantisers(content, size, jpeg)) return false;
        } else if (marker == APP14 && size >= 12 && !memcmp(content, "Adobe", 5)) {
            jpeg->may_be_rgb |= content[11] == 0;
        } else if (marker != COM && (marker < APP0 || marker > APP15)) {
            return false;
        }
    }
}

bool jpeg_is_decodable(const Jpeg *jpeg) {
    for (int i = 0; i < jpeg->components; i++) {
        const Component *component = &jpeg->component[i];
        const HuffmanSpec *dc = &jpeg->dc[component->dc];
        if (!jpeg->has_quantiser[component->quantiser] || jpeg->across % component->across ||
            jpeg->down % component->down)
            return false;
        for (int symbol = 0; symbol < dc->total; symbol++)
            if (dc->symbols[symbol] > 15) return false;
        for (int other = 0; other < i; other++)
            if (jpeg->component[other].name == component->name) return false;
    }
    return MAX(jpeg->width, jpeg->height) <= LONGEST_SIDE &&
           (jpeg->components == 1 || (jpeg->components == 3 && !jpeg->may_be_rgb));
}
