/* Builds a valid JPEG from the bits of a rectangle of MCUs. See docs/internals/architecture.md. */
#include <stdlib.h>

#include "jpeg.h"

/* A range's re-coded DC differences take at most this many more bytes than the originals. */
#define RANGE_GROWTH 16

typedef struct {
    int left, right, top, bottom; /* In MCUs; right and bottom are exclusive. */
} Region;

typedef struct {
    uint16_t code[DC_CATEGORIES];
    uint8_t length[DC_CATEGORIES];
} DcCodes;

typedef struct {
    Jpeg jpeg;
    Walker walker;
    SeekTable table;
    HuffmanSpec dc[4]; /* Completed. */
    DcCodes dc_codes[4];
    Run run;
    size_t floor, ceiling; /* The bytes of the scan that may still be read. */
    int predictors[MAX_COMPONENTS];
    uint8_t *out;          /* The new scan, not yet stuffed. */
    uint64_t out_bits, out_capacity;
} Splice;

/* Appends the top `count` bits, at most 56. The rest of `bits` is ignored. */
INLINE void put_bits(Splice *splice, uint64_t bits, int count) {
    uint8_t *at = splice->out + (splice->out_bits >> 3);
    int used = splice->out_bits & 7;
    uint64_t kept = (uint64_t)(*at & 0xFF00 >> used) << 56;
    store64(at, __builtin_bswap64(kept | bits >> used));
    splice->out_bits += count;
}

static void copy_bits(Splice *splice, uint64_t from, uint64_t to) {
    const uint8_t *data = splice->run.data;
    int head = MIN(to - from, -splice->out_bits & 7);
    put_bits(splice, __builtin_bswap64(load64(data + (from >> 3))) << (from & 7), head);
    from += head;
    if (from == to) return;
    /* The output is now at a byte boundary, so this loop vectorises. */
    const uint8_t *restrict source = data + (from >> 3);
    uint8_t *restrict target = splice->out + (splice->out_bits >> 3);
    unsigned factor = 1 << (from & 7);
    for (size_t i = 0, size = (to - from + 7) >> 3; i < size; i++)
        target[i] = (uint16_t)((source[i] << 8 | source[i + 1]) * factor) >> 8;
    splice->out_bits += to - from;
}

static bool put_dc(Splice *splice, const DcCodes *codes, int difference) {
    int category = difference ? 32 - __builtin_clz(abs(difference)) : 0;
    if (category >= DC_CATEGORIES) return false;
    uint64_t value = (difference - (difference < 0)) & ((1 << category) - 1);
    int count = codes->length[category] + category;
    put_bits(splice, ((uint64_t)codes->code[category] << category | value) << (64 - count), count);
    return true;
}

/* Copies the MCUs between two checkpoints that no restart marker divides. */
static bool copy_range(Splice *splice, const Checkpoint *from, const Checkpoint *to) {
    const Jpeg *jpeg = &splice->jpeg;
    Run *run = &splice->run;
    size_t start = from->bit >> 3, limit = (to->bit + 7) >> 3;
    if (from->bit >= to->bit || start < splice->floor || limit > splice->ceiling) return false;
    splice->floor = to->bit >> 3;
    unstuff(jpeg->scan, start, limit, run);
    if (run->stop < limit || (splice->out_bits >> 3) + run->size + RANGE_GROWTH > splice->out_capacity)
        return false;
    uint64_t bit = from->bit & 7, copied = bit, end = 8 * (uint64_t)run->size - (-to->bit & 7);
    /* Each component's first DC difference was coded against another predictor than ours. */
    for (int block = 0, component = -1;; block++) {
        uint64_t before = bit;
        int current = jpeg->component_of[block], dc_id = jpeg->dc_id[current], difference;
        if (!read_dc(&splice->walker.dc[dc_id], run, &bit, &difference) || bit > end) return false;
        if (current != component) {
            component = current;
            difference += from->predictors[component] - splice->predictors[component];
            copy_bits(splice, copied, before);
            if (!put_dc(splice, &splice->dc_codes[dc_id], difference)) return false;
            copied = bit;
            if (component == jpeg->components - 1) break;
        }
        if (!skip_ac(&splice->walker.ac[jpeg->ac_id[current]], run, &bit)) return false;
    }
    copy_bits(splice, copied, end);
    memcpy(splice->predictors, to->predictors, sizeof splice->predictors);
    return true;
}

/* The table does not say where a restart interval's data ends, so walk its last `mcus` MCUs.
   `*at` moves to that end, and `*next` becomes the start of the next interval. */
static bool walk_to_restart(Splice *splice, Checkpoint *at, int mcus, Checkpoint *next) {
    Run *run = &splice->run;
    if (at->bit >> 3 < splice->floor || at->bit >> 3 >= splice->ceiling) return false;
    unstuff(splice->jpeg.scan, at->bit >> 3, splice->ceiling, run);
    uint64_t bit = at->bit & 7;
    while (mcus--)
        if (!walk_mcu(&splice->walker, run, &bit, at->predictors)) return false;
    at->bit = scan_bit(run, bit);
    size_t after = run->stop;
    if (!take_marker(splice->jpeg.scan, &after)) return false;
    *next = (Checkpoint){.bit = 8 * (uint64_t)after};
    return true;
}

static bool copy_row(Splice *splice, int row, int left, int right) {
    const Jpeg *jpeg = &splice->jpeg;
    int interval = jpeg->restart_interval, spacing = splice->table.spacing;
    int row_start = row * jpeg->columns;
    Checkpoint from = checkpoint_at(&splice->table, row, left);
    while (interval && left < right) {
        int restart = left + interval - (row_start + left) % interval;
        if (restart > right || row_start + restart == jpeg->rows * jpeg->columns) break;
        int known = MAX(left, (restart - 1) / spacing * spacing);
        Checkpoint to = known == left ? from : checkpoint_at(&splice->table, row, known), next;
        if (!walk_to_restart(splice, &to, restart - known, &next) || !copy_range(splice, &from, &to))
            return false;
        from = next;
        left = restart;
    }
    if (left == right) return true;
    Checkpoint to = checkpoint_at(&splice->table, row, right);
    return copy_range(splice, &from, &to);
}

static Region region_under(const Jpeg *jpeg, int spacing, Box box, int margin) {
    int margin_x = jpeg->subsampled_x ? margin : 0, margin_y = jpeg->subsampled_y ? margin : 0;
    int stride = spacing * jpeg->mcu_width;
    Region region = {
        .left = MAX(box.x - margin_x, 0) / stride * spacing,
        .right = MIN((box.x + box.width + margin_x + stride - 1) / stride * spacing, jpeg->columns),
        .top = MAX(box.y - margin_y, 0) / jpeg->mcu_height,
        .bottom = MIN((box.y + box.height + margin_y - 1) / jpeg->mcu_height + 1, jpeg->rows),
    };
    /* libjpeg upsamples in another way where chroma is under three samples wide. */
    while (MIN(region.right * jpeg->mcu_width, jpeg->width) - region.left * jpeg->mcu_width <
           3 * margin_x) {
        if (region.left) region.left -= spacing;
        else if (region.right < jpeg->columns) region.right = MIN(region.right + spacing, jpeg->columns);
        else break;
    }
    return region;
}

static bool prepare_dc_codes(Splice *splice) {
    for (int i = 0; i < splice->jpeg.components; i++) {
        int id = splice->jpeg.dc_id[i];
        HuffmanSpec *spec = &splice->dc[id];
        *spec = splice->jpeg.dc[id];
        if (!complete_dc_table(spec)) return false;
        const uint8_t *symbol = spec->symbols;
        for (int length = 1, code = 0; length <= 16; length++, code <<= 1)
            for (int n = 0; n < spec->counts[length]; n++, code++, symbol++)
                if (*symbol < DC_CATEGORIES) {
                    splice->dc_codes[id].code[*symbol] = code;
                    splice->dc_codes[id].length[*symbol] = length;
                }
    }
    return true;
}

INLINE uint8_t *put_bytes(uint8_t *at, const uint8_t *data, size_t size) {
    return (uint8_t *)memcpy(at, data, size) + size;
}

static uint8_t *put_huffman_table(uint8_t *at, int class_and_id, const HuffmanSpec *spec) {
    int length = 19 + spec->total;
    at = put_bytes(at, (uint8_t[]){0xFF, 0xC4, length >> 8, length, class_and_id}, 5);
    return put_bytes(put_bytes(at, spec->counts + 1, 16), spec->symbols, spec->total);
}

static uint8_t *write_file(const Splice *splice, Box box, size_t *size) {
    const Jpeg *jpeg = &splice->jpeg;
    size_t scan_size = splice->out_bits >> 3;
    size_t capacity = 2 * scan_size + 8 * (21 + 256) + 64;
    for (int i = 0; i < jpeg->kept_count; i++) capacity += jpeg->kept[i].size;
    uint8_t *file = malloc(capacity);
    if (!file) return NULL;
    uint8_t *at = put_bytes(file, (uint8_t[]){0xFF, 0xD8}, 2);
    for (int i = 0; i < jpeg->kept_count; i++)
        at = put_bytes(at, jpeg->kept[i].data, jpeg->kept[i].size);
    uint8_t *frame = at;
    at = put_bytes(at, jpeg->frame_header.data, jpeg->frame_header.size);
    put_bytes(frame + 5, (uint8_t[]){box.height >> 8, box.height, box.width >> 8, box.width}, 4);
    for (int id = 0; id < 4; id++) {
        if (memchr(jpeg->dc_id, id, jpeg->components)) at = put_huffman_table(at, id, &splice->dc[id]);
        if (memchr(jpeg->ac_id, id, jpeg->components)) at = put_huffman_table(at, 16 + id, &jpeg->ac[id]);
    }
    at = put_bytes(at, jpeg->scan_header.data, jpeg->scan_header.size);
    for (const uint8_t *from = splice->out, *end = from + scan_size; from < end;) {
        const uint8_t *found = memchr(from, 0xFF, end - from), *stop = found ? found + 1 : end;
        at = put_bytes(at, from, stop - from);
        if (found) *at++ = 0;
        from = stop;
    }
    *size = put_bytes(at, (uint8_t[]){0xFF, 0xD9}, 2) - file;
    return file;
}

static bool copy_region(Splice *splice, Region region) {
    const Jpeg *jpeg = &splice->jpeg;
    splice->floor = checkpoint_at(&splice->table, region.top, region.left).bit >> 3;
    splice->ceiling = (checkpoint_at(&splice->table, region.bottom - 1, region.right).bit + 7) >> 3;
    if (splice->floor >= splice->ceiling || splice->ceiling > jpeg->scan.size) return false;
    size_t span = splice->ceiling - splice->floor, ranges = region.bottom - region.top;
    if (jpeg->restart_interval) {
        size_t per_row = (region.right - region.left) / jpeg->restart_interval + 2;
        ranges += MIN(ranges * per_row, span / 2); /* A marker takes two bytes. */
    }
    splice->out_capacity = span + (RANGE_GROWTH + 1) * (ranges + 1);
    splice->out = malloc(splice->out_capacity + 16 + span + READ_SLACK);
    if (!splice->out) return false;
    splice->run.data = splice->out + splice->out_capacity + 16;
    for (int row = region.top; row < region.bottom; row++)
        if (!copy_row(splice, row, region.left, region.right)) return false;
    put_bits(splice, UINT64_MAX, -splice->out_bits & 7);
    return true;
}

uint8_t *jpeg_splice(Slice file, Slice table, Box *box, int margin, size_t *size) {
    Splice splice;
    const Jpeg *jpeg = &splice.jpeg;
    if (!jpeg_parse(file, &splice.jpeg) || !open_table(table, jpeg, &splice.table) ||
        !prepare_dc_codes(&splice) || margin < 0 || margin > 16 || box->x < 0 || box->y < 0 ||
        box->width < 1 || box->height < 1 || box->width > jpeg->width - box->x ||
        box->height > jpeg->height - box->y)
        return NULL;
    walker_init(&splice.walker, jpeg);
    memset(splice.predictors, 0, sizeof splice.predictors);
    splice.out = NULL;
    splice.out_bits = 0;
    Region region = region_under(jpeg, splice.table.spacing, *box, margin);
    box->x = region.left * jpeg->mcu_width;
    box->y = region.top * jpeg->mcu_height;
    box->width = MIN(region.right * jpeg->mcu_width, jpeg->width) - box->x;
    box->height = MIN(region.bottom * jpeg->mcu_height, jpeg->height) - box->y;
    uint8_t *spliced = copy_region(&splice, region) ? write_file(&splice, *box, size) : NULL;
    free(splice.out);
    return spliced;
}
