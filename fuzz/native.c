/* libFuzzer targets for the C kernels. fuzz/run.py builds this once for each TARGET. */
#include <stdlib.h>

#include "crc32c.h"
#include "jpeg.h"
#include "record.h"
#include "resample.h"
#include "shards.h"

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

static Box take_box(Slice *input, const Jpeg *jpeg) {
    Box box = {.x = take16(input) % jpeg->width};
    box.y = take16(input) % jpeg->height;
    box.width = 1 + take16(input) % (jpeg->width - box.x);
    box.height = 1 + take16(input) % (jpeg->height - box.y);
    return box;
}

/* Any file that gets a table must splice, and the splice must be a sound JPEG. */
void fuzz_walk(Slice input) {
    Slice numbers = take_copy(&input, 10), rest = numbers;
    uint8_t *table, *again;
    size_t table_size, size;
    Jpeg jpeg;
    jpeg_build_table(input, 1, &table, &table_size);
    if (table && jpeg_parse(input, &jpeg)) {
        Box box = take_box(&rest, &jpeg);
        int margin = take16(&rest) % 17;
        uint8_t *spliced = jpeg_splice(input, (Slice){table, table_size}, &box, margin, &size);
        if (!spliced || jpeg_build_table((Slice){spliced, size}, 1, &again, &table_size)) abort();
        free(again);
        free(spliced);
    }
    free(table);
    free((void *)numbers.data);
}

/* The table is part of the input. */
void fuzz_splice(Slice input) {
    Slice numbers = take_copy(&input, 10), rest = numbers;
    Slice table = take_copy(&input, take16(&input));
    Jpeg jpeg;
    size_t size;
    if (jpeg_parse(input, &jpeg)) {
        Box box = take_box(&rest, &jpeg);
        int margin = take16(&rest) % 17;
        free(jpeg_splice(input, table, &box, margin, &size));
    }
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
        uint8_t arrays[3 * 4], numbers[3 * 8];
        Slice names[] = {{(uint8_t *)"x", 1}, {(uint8_t *)"y", 1}}, features[2];
        Column columns[] = {{{(uint8_t *)"\10\7\32\3|u1\42\1\4", 10}, arrays, 4},
                            {{(uint8_t *)"\10\4", 2}, numbers, 8}};
        gather_records(&request, names, columns, 2);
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

static Axis take_axis(Slice *input) {
    int numbers[7];
    for (int i = 0; i < 7; i++) numbers[i] = take16(input) % 100;
    return (Axis){numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5], numbers[6] & 1};
}

void fuzz_resize(Slice input) {
    unsigned flags = take16(&input);
    Resample job = {.channels = flags & 1 ? 3 : 1, .filter = (flags >> 3) % 3, .planar = flags & 2};
    job.x = take_axis(&input);
    job.y = take_axis(&input);
    job.normalisation = flags & 4 ? (float[]){255, 1, 2, 3, 4, 5, 6} : NULL;
    job.row_stride = job.x.available * job.channels;
    job.pixels = calloc(job.y.available, job.row_stride);
    job.out = malloc(job.x.count * job.y.count * job.channels * (job.normalisation ? 4 : 1));
    resample(&job);
    free((void *)job.pixels);
    free(job.out);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    crc32c_init();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TARGET((Slice){data, size});
    return 0;
}
