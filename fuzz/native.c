/* libFuzzer targets for the C kernels. fuzz/run.py builds this once for each TARGET. */
#include <stdlib.h>

#include "crc32c.h"
#include "draw.h"
#include "field.h"
#include "pieces.h"

static unsigned take16(Slice *input) {
    if (input->size < 2) return 0;
    unsigned value = input->data[0] | input->data[1] << 8;
    *input = (Slice){input->data + 2, input->size - 2};
    return value;
}

/* A copy in an allocation of its own, so that reading past its end is caught. */
static Slice take_copy(Slice *input, size_t size) {
    size = MIN(size, input->size);
    Slice copy = {memcpy(malloc(size), input->data, size), size};
    *input = (Slice){input->data + size, input->size - size};
    return copy;
}

static Output take_output(Slice *input, int channels) {
    unsigned flags = take16(input);
    Output out = {.width = take16(input) % 100, .channels = channels, .planar = flags & 1};
    out.height = take16(input) % 100;
    out.normalisation.divisor = flags & 2 ? 255 : 0;
    out.pixels = malloc(out.width * out.height * channels * (flags & 2 ? 4 : 1));
    return out;
}

static Plan take_plan(Slice *input, StoredImage source) {
    Plan plan;
    plan.box.x = take16(input) % source.width;
    plan.box.y = take16(input) % source.height;
    plan.box.width = 1 + take16(input) % (source.width - plan.box.x);
    plan.box.height = 1 + take16(input) % (source.height - plan.box.y);
    plan.reduce = 1 << take16(input) % 4;
    plan.filter = take16(input) % 3;
    for (Window *window = &plan.x; window <= &plan.y; window++)
        window->scaled = take16(input) % 200, window->start = take16(input) % 9, window->flip = take16(input) & 1;
    return plan;
}

/* The checksum of the decoded box, which must not depend on the instructions. */
static uint32_t decode(StoredImage source, const Plan *plan, Color color, Outcome *outcome) {
    Picture picture;
    uint32_t checksum = 0;
    *outcome = open_picture(source, plan->box, plan->reduce, color, &picture);
    size_t size = (size_t)picture.width * channels_of(color);
    uint8_t *row = malloc(size), *copy = malloc(size);
    for (int y = 0; *outcome == DECODED && y < picture.height; y++) {
        picture_row(&picture, y, row);
        checksum = 31 * checksum + crc32c_copy((Copy){copy, row, size, row});
    }
    close_picture(&picture);
    free(row);
    free(copy);
    return checksum;
}

static Outcome decode_and_draw(Slice numbers, Slice file, Slice table) {
    enum { MOST_PIXELS = 1 << 22 }; /* The bindings' callers have a limit too. */
    Jpeg jpeg;
    if (table.size < 2 || !jpeg_parse(file, &jpeg) || (int64_t)jpeg.width * jpeg.height > MOST_PIXELS)
        return DECLINED;
    bool swaps = table.data[1] >= 5;
    StoredImage source = {file, table, swaps ? jpeg.height : jpeg.width, swaps ? jpeg.width : jpeg.height};
    Plan plan = take_plan(&numbers, source);
    Color color = take16(&numbers) % 3;
    Outcome outcome, again;
    choose_instructions(NULL);
    uint32_t checksum = decode(source, &plan, color, &outcome);
    instructions = take16(&numbers) % (instructions + 1);
    if (decode(source, &plan, color, &again) != checksum || again != outcome) abort();
    Output out = take_output(&numbers, channels_of(color));
    draw_jpeg(source, &plan, color, &out, &(Seconds){0});
    free(out.pixels);
    return outcome;
}

enum { NUMBERS = 2 * 17 };

/* No file that gets a table may be taken for damaged. */
void fuzz_walk(Slice input) {
    Slice numbers = take_copy(&input, NUMBERS), table = {0};
    jpeg_build_table(input, 1 + input.size % 8, (uint8_t **)&table.data, &table.size);
    if (table.data && decode_and_draw(numbers, input, table) == DAMAGED) abort();
    free((void *)table.data);
    free((void *)numbers.data);
}

/* The table is part of the input. */
void fuzz_decode(Slice input) {
    Slice numbers = take_copy(&input, NUMBERS), table = take_copy(&input, take16(&input));
    decode_and_draw(numbers, input, table);
    free((void *)table.data);
    free((void *)numbers.data);
}

/* The input is an .idx file and its part. */
void fuzz_gather(Slice input) {
    unsigned flags = take16(&input);
    Shard shard = {.offsets = take_copy(&input, take16(&input)), .checksummed = flags & 1};
    shard.part = input;
    shard.is_open = true;
    Table table = {2, (int64_t[]){0, 3, 6}, (Shard[]){shard, shard}};
    Span spans[3];
    Request request = {&table, (int64_t[]){2, 3, 1}, 3, flags & 2, 1 << 30, .spans = spans};
    if (locate_records(&request)) {
        advise_records(&request, 0);
        uint8_t arrays[3 * 4], numbers[3 * 8], is_drawn[3], images[3 * 5 * 5 * 3];
        Slice x = {(uint8_t *)"x", 1}, y = {(uint8_t *)"y", 1}, z = {(uint8_t *)"z", 1};
        Slice names[] = {x, y, z}, features[2];
        Edit edits[] = {{RANDOM_AREA, .numbers = {0.1, 1, 0.5, 2}}, {RESIZE_SHORTER, 7}, {RANDOM_CROP, 5, 5}};
        Drawing drawing = {{{(uint8_t *)edits, sizeof edits}, flags & 4, 1 << 22}, RGB, {NULL, 5, 5, 3},
                           &(Seconds){0}, (uint8_t *)(uint64_t[]){1, 2, flags}, is_drawn};
        Column columns[] = {{store_value, &(Slice){(uint8_t *)"\10\7\32\3|u1\42\1\4", 10}, arrays, 4},
                            {store_value, &(Slice){(uint8_t *)"\10\4", 2}, numbers, 8},
                            {store_drawing, &drawing, images, 5 * 5 * 3}};
        gather_records(&request, names, columns, flags & 8 ? 3 : 2);
        uint8_t row[6 * 8];
        const char *dtype = (const char *[]){"<i8", "|b1", "|u1", "<f4"}[flags >> 4 & 3];
        Pieces pieces = {(Piece[]){{0, 1, 0}, {flags >> 6 & 3, 1, 1}, {0, flags >> 8 & 7, 2}}, {(uint8_t *)dtype, 3}};
        gather_records(&request, names + (flags >> 11 & 1), &(Column){store_piece, &pieces, row, sizeof row}, 1);
        for (int i = 0; i < 3; i++) spans[i].target = malloc(spans[i].size);
        Feature feature;
        Encoding encoding;
        if (copy_records(&request) &&
            find_features((Slice){spans[0].target, spans[0].size}, names, 2, features) &&
            parse_feature(features[0], &feature))
            parse_encoding(feature.encoding, &encoding);
        for (int i = 0; i < 3; i++) free(spans[i].target);
    }
    free((void *)shard.offsets.data);
}

/* The input is two serialised features. They are copied whether or not they were found alike. */
void fuzz_fields(Slice input) {
    size_t item_size = 1 << take16(&input) % 5, row_size = take16(&input) % 1024, cut = take16(&input);
    Place places[] = {{0, cut}, {cut, input.size}};
    Row rows[2];
    Form form;
    if (describe_field(input, places, 2, rows, &form))
        for (int i = 0; i < 2; i++)
            if (!slice_at(input, rows[i].payload, &(Slice){0}) || form.rank > MOST_AXES) abort();
    uint8_t *out = malloc(2 * row_size);
    copy_field(input, places, 2, out, row_size, item_size);
    free(out);
}

static Axis take_axis(Slice *input) {
    int numbers[6];
    for (int i = 0; i < 6; i++) numbers[i] = take16(input) % 100;
    return (Axis){numbers[0], numbers[1], numbers[2], numbers[3] & 1, numbers[4], numbers[5]};
}

void fuzz_resize(Slice input) {
    unsigned flags = take16(&input);
    Resample job = {.filter = (flags >> 1) % 3, .out = take_output(&input, flags & 1 ? 3 : 1)};
    job.x = take_axis(&input);
    job.y = take_axis(&input);
    job.row_stride = job.x.available * job.out.channels;
    job.source = calloc(job.y.available, job.row_stride);
    resample(&job);
    free((void *)job.source);
    free(job.out.pixels);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    choose_instructions(NULL);
    crc32c_init();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TARGET((Slice){data, size});
    return 0;
}
