#include "jpeg.h"

enum {
    SOF0 = 0xC0, SOF1 = 0xC1, DHT = 0xC4, SOS = 0xDA, DQT = 0xDB, DRI = 0xDD,
    APP0 = 0xE0, APP14 = 0xEE, APP15 = 0xEF, COM = 0xFE,
};

INLINE int big_endian16(const uint8_t *at) { return at[0] << 8 | at[1]; }

/* How many 16-bit codes the table leaves unused. Negative if it has more codes than can exist. */
static int unused_codes(const HuffmanSpec *spec) {
    int unused = 1 << 16;
    for (int length = 1; length <= 16; length++) unused -= spec->counts[length] << (16 - length);
    return unused;
}

bool complete_dc_table(HuffmanSpec *spec) {
    for (int category = 0; category < DC_CATEGORIES; category++) {
        if (memchr(spec->symbols, category, spec->total)) continue;
        /* The code of all ones must stay unused. */
        if (unused_codes(spec) < 2 || spec->total == 256 || spec->counts[16] == 255) return false;
        spec->symbols[spec->total++] = category;
        spec->counts[16]++;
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
    int across[MAX_COMPONENTS], down[MAX_COMPONENTS], most_across = 1, most_down = 1;
    for (int i = 0; i < components; i++) {
        /* A lone component is coded block by block, whatever its sampling factors say. */
        across[i] = components == 1 ? 1 : at[7 + 3 * i] >> 4;
        down[i] = components == 1 ? 1 : at[7 + 3 * i] & 15;
        if (across[i] < 1 || across[i] > 4 || down[i] < 1 || down[i] > 4) return false;
        most_across = MAX(most_across, across[i]);
        most_down = MAX(most_down, down[i]);
        for (int block = 0; block < across[i] * down[i]; block++) {
            if (jpeg->blocks == MAX_BLOCKS) return false;
            jpeg->component_of[jpeg->blocks++] = i;
        }
    }
    for (int i = 0; i < components; i++) {
        jpeg->subsampled_x |= across[i] < most_across;
        jpeg->subsampled_y |= down[i] < most_down;
    }
    jpeg->mcu_width = 8 * most_across;
    jpeg->mcu_height = 8 * most_down;
    jpeg->columns = (jpeg->width + jpeg->mcu_width - 1) / jpeg->mcu_width;
    jpeg->rows = (jpeg->height + jpeg->mcu_height - 1) / jpeg->mcu_height;
    return true;
}

static bool parse_scan(const uint8_t *at, size_t size, Jpeg *jpeg) {
    int components = jpeg->components;
    if (!components || size != 4 + 2 * (size_t)components || at[0] != components) return false;
    for (int i = 0; i < components; i++) {
        uint8_t id = at[1 + 2 * i], tables = at[2 + 2 * i];
        if (id != jpeg->frame_header.data[10 + 3 * i] || tables & ~0x33) return false;
        jpeg->dc_id[i] = tables >> 4;
        jpeg->ac_id[i] = tables & 3;
        if (!jpeg->dc[jpeg->dc_id[i]].total || !jpeg->ac[jpeg->ac_id[i]].total) return false;
    }
    return at[size - 3] == 0 && at[size - 2] == 63 && at[size - 1] == 0;
}

/* The JFIF and Adobe markers say which colour space the components are in. */
static bool decides_pixels(int marker, const uint8_t *at, size_t size) {
    return marker == DQT || (marker == APP0 && size >= 5 && !memcmp(at, "JFIF", 5)) ||
           (marker == APP14 && size >= 5 && !memcmp(at, "Adobe", 5));
}

bool jpeg_parse(Slice file, Jpeg *jpeg) {
    memset(jpeg, 0, sizeof *jpeg);
    if (file.size < 2 || file.data[0] != 0xFF || file.data[1] != 0xD8) return false;
    for (size_t at = 2;;) {
        int marker = take_marker(file, &at);
        if (!marker || file.size - at < 2) return false;
        size_t length = big_endian16(file.data + at);
        if (length < 2 || length > file.size - at) return false;
        Slice segment = {file.data + at - 2, length + 2};
        const uint8_t *content = file.data + at + 2;
        size_t size = length - 2;
        at += length;
        if (marker == SOS) {
            jpeg->scan_header = segment;
            jpeg->scan = (Slice){file.data + at, file.size - at};
            return parse_scan(content, size, jpeg);
        } else if (marker == SOF0 || marker == SOF1) {
            if (jpeg->components || !parse_frame(content, size, jpeg)) return false;
            jpeg->frame_header = segment;
        } else if (marker == DHT) {
            if (!parse_huffman_tables(content, size, jpeg)) return false;
        } else if (marker == DRI && size == 2) {
            jpeg->restart_interval = big_endian16(content);
        } else if (decides_pixels(marker, content, size)) {
            if (jpeg->kept_count == MAX_KEPT_SEGMENTS) return false;
            jpeg->kept[jpeg->kept_count++] = segment;
        } else if (marker != COM && (marker < APP0 || marker > APP15)) {
            return false;
        }
    }
}
