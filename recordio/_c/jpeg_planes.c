/* Each lane takes a row of MCUs, from the checkpoint before the box to the one after it, a stretch
   at a time. A row must end exactly where the table says, with the predictors that it gives. */
#include <stdlib.h>

#include "jpeg_decode.h"
#include "jpeg_idct.h"
#include "jpeg_lanes.h"

typedef struct {
    int left, right, top, bottom; /* In MCUs; right and bottom are exclusive. */
} Region;

/* A lane's way along its row. */
typedef struct {
    int row, column;
    int mcus; /* In the stretch under way. */
    int predictors[MAX_COMPONENTS];
    Run run;
    Checkpoint end;
} Cursor;

typedef struct {
    const Jpeg *jpeg;
    const SeekTable *table;
    Plane *planes;
    Region wanted, read; /* The second is widened to checkpoints. */
    int16_t quantisers[3][64];
    Lanes *lanes;
    Cursor cursors[LANES];
    bool is_sound;
} Decoder;

/* ---- Geometry */

/* libjpeg's rules, which decide the pixels. It prefers a larger inverse DCT to upsampling. */
static Plane plane_of(const Jpeg *jpeg, const Component *component, int reduce) {
    Plane plane = {8 / reduce, jpeg->across / component->across, jpeg->down / component->down,
                   .samples = NULL};
    while (plane.block_size < 8 && plane.expand_x % 2 == 0 && plane.expand_y % 2 == 0)
        plane.block_size *= 2, plane.expand_x /= 2, plane.expand_y /= 2;
    plane.width = CEIL_DIV(jpeg->width, reduce * plane.expand_x);
    plane.height = CEIL_DIV(jpeg->height, reduce * plane.expand_y);
    bool blends = reduce < 8 && plane.expand_y <= 2 &&
                  (plane.expand_x == 1 || (plane.expand_x == 2 && plane.width > 2));
    plane.blends_x = blends && plane.expand_x == 2;
    plane.blends_y = blends && plane.expand_y == 2;
    return plane;
}

static Region region_under(const Jpeg *jpeg, const Plane *planes, Box box, int reduce) {
    /* A blended pixel also takes from the sample under one of its neighbours. */
    int margin_x = 0, margin_y = 0;
    for (int i = 0; i < jpeg->components; i++)
        margin_x |= planes[i].blends_x, margin_y |= planes[i].blends_y;
    int mcu_width = jpeg->across * 8 / reduce, mcu_height = jpeg->down * 8 / reduce;
    return (Region){
        .left = MAX(box.x - margin_x, 0) / mcu_width,
        .right = MIN(CEIL_DIV(box.x + box.width + margin_x, mcu_width), jpeg->columns),
        .top = MAX(box.y - margin_y, 0) / mcu_height,
        .bottom = MIN(CEIL_DIV(box.y + box.height + margin_y, mcu_height), jpeg->rows),
    };
}

static bool allocate_planes(const Jpeg *jpeg, Region region, Plane *planes) {
    size_t starts[3], size = 0;
    for (int i = 0; i < jpeg->components; i++) {
        int across = jpeg->component[i].across * planes[i].block_size;
        int down = jpeg->component[i].down * planes[i].block_size;
        planes[i].left = region.left * across;
        planes[i].top = region.top * down;
        planes[i].pitch = (region.right - region.left) * across;
        starts[i] = size;
        size += planes[i].pitch * (region.bottom - region.top) * down;
    }
    uint8_t *samples = malloc(size + ROW_SLACK);
    for (int i = 0; samples && i < jpeg->components; i++) planes[i].samples = samples + starts[i];
    return samples;
}

/* The most bytes that any row takes, or 0 unless the rows lie in order within the scan. */
static size_t longest_row(const Decoder *decoder) {
    uint64_t longest = 0, end = 0;
    for (int row = decoder->read.top; row < decoder->read.bottom; row++) {
        uint64_t start = checkpoint_at(decoder->table, row, decoder->read.left).bit;
        if (start < end) return 0;
        end = checkpoint_at(decoder->table, row, decoder->read.right).bit;
        if (end <= start || end > 8 * (uint64_t)decoder->jpeg->scan.size) return 0;
        longest = MAX(longest, CEIL_DIV(end, 8) - start / 8);
    }
    return longest;
}

/* ---- A lane's work */

/* Points the lane at a checkpoint, with the bytes from there to a marker or to the row's end. */
static void seek(Decoder *decoder, int lane, Checkpoint start) {
    Cursor *cursor = &decoder->cursors[lane];
    unstuff(decoder->jpeg->scan, start.bit / 8, CEIL_DIV(cursor->end.bit, 8), &cursor->run);
    decoder->lanes->bit[lane] = 8 * (cursor->run.data - decoder->lanes->bytes) + start.bit % 8;
    memcpy(cursor->predictors, start.predictors, sizeof start.predictors);
}

static void start_row(Decoder *decoder, int lane, int row) {
    Cursor *cursor = &decoder->cursors[lane];
    cursor->row = row;
    cursor->column = decoder->read.left;
    cursor->end = checkpoint_at(decoder->table, row, decoder->read.right);
    seek(decoder, lane, checkpoint_at(decoder->table, row, decoder->read.left));
}

static void start_next_stretch(Decoder *decoder, int lane) {
    const Jpeg *jpeg = decoder->jpeg;
    Cursor *cursor = &decoder->cursors[lane];
    int mcu = cursor->row * jpeg->columns + cursor->column, interval = jpeg->restart_interval;
    cursor->mcus = MIN(decoder->read.right - cursor->column, STRETCH_BLOCKS / jpeg->blocks);
    if (interval) cursor->mcus = MIN(cursor->mcus, interval - mcu % interval);
    start_stretch(decoder->lanes, lane, cursor->mcus * jpeg->blocks);
}

static void add_predictors(const Jpeg *jpeg, Cursor *cursor, int16_t (*blocks)[64]) {
    for (int i = 0, first = 0; i < jpeg->components; i++) {
        int count = jpeg->component[i].across * jpeg->component[i].down;
        int16_t predictor = cursor->predictors[i];
        for (int mcu = 0; mcu < cursor->mcus; mcu++)
            for (int block = first; block < first + count; block++)
                predictor = blocks[mcu * jpeg->blocks + block][0] += predictor;
        cursor->predictors[i] = predictor;
        first += count;
    }
}

static void transform_stretch(Decoder *decoder, const Cursor *cursor, int16_t (*blocks)[64]) {
    const Jpeg *jpeg = decoder->jpeg;
    int left = MAX(cursor->column, decoder->wanted.left);
    int right = MIN(cursor->column + cursor->mcus, decoder->wanted.right);
    if (left >= right) return;
    blocks += (left - cursor->column) * jpeg->blocks;
    for (int i = 0; i < jpeg->components; i++) {
        const Plane *plane = &decoder->planes[i];
        int across = jpeg->component[i].across, down = jpeg->component[i].down, size = plane->block_size;
        for (int y = cursor->row * down; y < (cursor->row + 1) * down; y++)
            for (int x = left * across; x < (left + 1) * across; x++) {
                uint8_t *out = plane->samples + (y * size - plane->top) * plane->pitch;
                decoder->is_sound &= inverse_dct(&(BlockRow){
                    *blocks++, decoder->quantisers[i], right - left, 64 * jpeg->blocks, size,
                    out + (x * size - plane->left), across * size, plane->pitch});
            }
    }
}

INLINE uint64_t bits_used(const Decoder *decoder, int lane) {
    return decoder->lanes->bit[lane] - 8 * (decoder->cursors[lane].run.data - decoder->lanes->bytes);
}

/* Turns a decoded stretch into samples, and passes a restart marker if one is due. */
static bool finish_stretch(Decoder *decoder, int lane) {
    const Jpeg *jpeg = decoder->jpeg;
    Cursor *cursor = &decoder->cursors[lane];
    if (bits_used(decoder, lane) > 8 * (uint64_t)cursor->run.size) return false;
    int count = cursor->mcus * jpeg->blocks;
    int16_t(*blocks)[64] = (void *)(decoder->lanes->coefficients[lane] + LAST_PLACE + 1 - 64 * count);
    add_predictors(jpeg, cursor, blocks);
    transform_stretch(decoder, cursor, blocks);
    memset(blocks, 0, count * sizeof *blocks);
    cursor->column += cursor->mcus;
    int mcu = cursor->row * jpeg->columns + cursor->column, interval = jpeg->restart_interval;
    if (!interval || mcu % interval || mcu == jpeg->rows * jpeg->columns) return true;
    /* Spare bytes before the marker are harmless, or else all that shows of damage. */
    decoder->is_sound &= bits_used(decoder, lane) + 8 > 8 * (uint64_t)cursor->run.size;
    size_t after = cursor->run.stop;
    if (take_marker(jpeg->scan, &after) != RST0 + (mcu / interval - 1) % 8 ||
        8 * (uint64_t)after > cursor->end.bit)
        return false;
    seek(decoder, lane, (Checkpoint){.bit = 8 * (uint64_t)after});
    return true;
}

static bool is_at_checkpoint(const Decoder *decoder, int lane) {
    const Cursor *cursor = &decoder->cursors[lane];
    return cursor->run.stop >= CEIL_DIV(cursor->end.bit, 8) &&
           bits_used(decoder, lane) + -cursor->end.bit % 8 == 8 * (uint64_t)cursor->run.size &&
           !memcmp(cursor->predictors, cursor->end.predictors, sizeof cursor->predictors);
}

static bool decode_rows(Decoder *decoder) {
    int next_row = decoder->read.top, busy = 0;
    for (; busy < LANES && next_row < decoder->read.bottom; busy++) {
        start_row(decoder, busy, next_row++);
        start_next_stretch(decoder, busy);
    }
    while (busy) {
        int lane = run_lanes(decoder->lanes);
        if (lane < 0 || !finish_stretch(decoder, lane)) return false;
        if (decoder->cursors[lane].column == decoder->read.right) {
            if (!is_at_checkpoint(decoder, lane)) return false;
            if (next_row == decoder->read.bottom) {
                busy--;
                continue;
            }
            start_row(decoder, lane, next_row++);
        }
        start_next_stretch(decoder, lane);
    }
    return true;
}

Outcome decode_planes(const Jpeg *jpeg, const SeekTable *table, Box box, int reduce, Plane *planes) {
    Decoder decoder = {jpeg, table, planes, .is_sound = true};
    for (int i = 0; i < jpeg->components; i++) {
        planes[i] = plane_of(jpeg, &jpeg->component[i], reduce);
        for (int k = 0; k < 64; k++)
            decoder.quantisers[i][BLOCK_ORDER[k]] = jpeg->quantisers[jpeg->component[i].quantiser][k];
    }
    decoder.read = decoder.wanted = region_under(jpeg, planes, box, reduce);
    decoder.read.left -= decoder.read.left % table->spacing;
    decoder.read.right = MIN(ROUND_UP(decoder.read.right, table->spacing), jpeg->columns);
    size_t longest = longest_row(&decoder), room = longest + READ_SLACK;
    if (!longest) return DAMAGED;
    if (!allocate_planes(jpeg, decoder.wanted, planes)) return DECLINED;
    decoder.lanes = aligned_alloc(64, ROUND_UP(sizeof(Lanes) + LANES * room + STRETCH_REACH, 64));
    if (!decoder.lanes) return DECLINED;
    lanes_init(decoder.lanes, jpeg);
    for (int lane = 0; lane < LANES; lane++)
        decoder.cursors[lane].run.data = decoder.lanes->bytes + lane * room;
    bool is_whole = decode_rows(&decoder);
    free(decoder.lanes);
    return !is_whole ? DAMAGED : decoder.is_sound ? DECODED : DECLINED;
}
