/* The seek table. docs/reference/format.md gives its layout. */
#include <stdlib.h>

#include "jpeg.h"

enum { TABLE_HEADER = 4, EOI = 0xD9 };
enum { BUDGET_PER_MILLE = 39, LEAST_PIXELS = 64 * 64, LONGEST_SCAN = 1 << 29 };

INLINE size_t entry_size(int components) { return 4 + 2 * components; }

static size_t table_size(const Jpeg *jpeg, int spacing) {
    size_t per_row = CEIL_DIV(jpeg->columns, spacing);
    return TABLE_HEADER + (per_row * jpeg->rows + 1) * entry_size(jpeg->components);
}

/* The closest spacing within the budget, or 0 where a table would not pay or could not be used. */
static int choose_spacing(const Jpeg *jpeg, size_t file_size) {
    if ((int64_t)jpeg->width * jpeg->height < LEAST_PIXELS || jpeg->scan.size >= LONGEST_SCAN ||
        !jpeg_is_decodable(jpeg))
        return 0;
    for (int spacing = 1; spacing <= jpeg->columns; spacing++)
        if (table_size(jpeg, spacing) * 1000 <= file_size * BUDGET_PER_MILLE) return spacing;
    return 0;
}

static uint8_t *put_checkpoint(uint8_t *at, uint32_t bit, const int *predictors, int components) {
    memcpy(at, &bit, 4);
    for (int i = 0; i < components; i++) memcpy(at + 4 + 2 * i, &(int16_t){predictors[i]}, 2);
    return at + entry_size(components);
}

/* Returns the damage, if any. `*usable` is cleared for a sound file that gets no table. */
static const char *walk_scan(const Walker *walker, Run *run, int spacing, uint8_t *entry,
                             bool *usable) {
    const Jpeg *jpeg = walker->jpeg;
    int total = jpeg->columns * jpeg->rows;
    int interval = jpeg->restart_interval ? jpeg->restart_interval : total;
    size_t at = 0;
    for (int first = 0; first < total; first += interval) {
        unstuff(jpeg->scan, at, jpeg->scan.size, run);
        at = run->stop;
        int marker = take_marker(jpeg->scan, &at), end = MIN(first + interval, total);
        if (!marker && at < jpeg->scan.size) { /* Fill bytes inside the data. */
            *usable = false;
            return NULL;
        }
        int predictors[MAX_COMPONENTS] = {0};
        uint64_t bit = 0;
        for (int mcu = first; mcu < end; mcu++) {
            if (spacing && mcu % jpeg->columns % spacing == 0)
                entry = put_checkpoint(entry, scan_bit(run, bit), predictors, jpeg->components);
            if (!walk_mcu(walker, run, &bit, predictors))
                return bit + 32 > 8 * (uint64_t)run->size ? "it is truncated: its scan ends early"
                                                          : "its scan holds an impossible code";
            /* No sound picture passes these, and readers of the table may rely on them. */
            for (int i = 0; i < jpeg->components; i++)
                *usable &= predictors[i] >= -1024 && predictors[i] < 1024;
        }
        if (end == total) {
            if (spacing) put_checkpoint(entry, scan_bit(run, bit), predictors, jpeg->components);
            *usable &= marker == EOI;
        } else if (marker != RST0 + first / interval % 8) {
            return marker ? "a restart marker is missing" : "it is truncated: its scan ends early";
        }
    }
    return NULL;
}

const char *jpeg_build_table(Slice file, int orientation, uint8_t **table, size_t *size) {
    Jpeg jpeg;
    Walker walker;
    *table = NULL;
    if (!jpeg_parse(file, &jpeg)) return NULL;
    walker_init(&walker, &jpeg);
    int spacing = choose_spacing(&jpeg, file.size);
    *size = spacing ? table_size(&jpeg, spacing) : TABLE_HEADER;
    uint8_t *bytes = malloc(*size);
    Run run = {.data = malloc(jpeg.scan.size + READ_SLACK)};
    const char *damage = "there is no memory to check it";
    bool usable = spacing > 0;
    if (bytes && run.data) {
        memcpy(bytes, (uint8_t[]){TABLE_VERSION, orientation, spacing, spacing >> 8}, TABLE_HEADER);
        damage = walk_scan(&walker, &run, spacing, bytes + TABLE_HEADER, &usable);
    }
    free(run.data);
    if (usable && !damage) *table = bytes;
    else free(bytes);
    return damage;
}

bool open_table(Slice stored, const Jpeg *jpeg, SeekTable *table) {
    if (stored.size < TABLE_HEADER || stored.data[0] != TABLE_VERSION) return false;
    int spacing = stored.data[2] | stored.data[3] << 8;
    if (stored.data[1] < 1 || stored.data[1] > 8 || !spacing ||
        stored.size != table_size(jpeg, spacing))
        return false;
    *table = (SeekTable){stored.data + TABLE_HEADER, stored.data[1], spacing,
                         CEIL_DIV(jpeg->columns, spacing), jpeg->components};
    return true;
}

Checkpoint checkpoint_at(const SeekTable *table, int row, int column) {
    size_t number = (size_t)row * table->per_row + CEIL_DIV(column, table->spacing);
    const uint8_t *at = table->entries + number * entry_size(table->components);
    Checkpoint checkpoint = {.bit = load32(at)};
    for (int i = 0; i < table->components; i++)
        checkpoint.predictors[i] = (int16_t)(at[4 + 2 * i] | at[5 + 2 * i] << 8);
    return checkpoint;
}
