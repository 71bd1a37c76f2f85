#include "draw.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Narrows one side of the box to the pixels that `count` outputs may read. */
static bool narrow(Axis *axis, int count, int filter, int *from, int *length) {
    if (axis->scaled < 1 || axis->start < 0 || axis->start > axis->scaled - count || *from < 0 ||
        *length < 1 || *length > INT32_MAX - *from)
        return false;
    double scale = (double)*length / axis->scaled, reach = CLAMP(filter, 0, 2) * MAX(scale, 1) + 2;
    axis->origin = MAX(floor(axis->start * scale - reach), 0);
    *from += axis->origin;
    *length = MIN(ceil((axis->start + count) * scale + reach), *length) - axis->origin;
    return true;
}

static void make_row(const void *picture, int y, uint8_t *out) { picture_row(picture, y, out); }

Outcome draw_jpeg(StoredImage source, const Plan *plan, Color color, const Output *out, Seconds *spent) {
    Picture picture;
    Box box = plan->box;
    Resample job = {.source = &picture, .make_row = make_row, .filter = plan->filter, .out = *out,
                    .x = {box.width, plan->x.scaled, plan->x.start, .flip = plan->x.flip},
                    .y = {box.height, plan->y.scaled, plan->y.start, .flip = plan->y.flip}};
    if (out->channels != channels_of(color)) return DECLINED;
    /* A reduced box is scaled from whatever size it comes to, so it is decoded whole. */
    if (plan->reduce == 1 && !(narrow(&job.x, out->width, job.filter, &box.x, &box.width) &&
                               narrow(&job.y, out->height, job.filter, &box.y, &box.height)))
        return DECLINED;
    double start = seconds();
    Outcome outcome = open_picture(source, box, plan->reduce, color, &picture);
    double decoded = seconds();
    job.x.available = picture.width;
    job.y.available = picture.height;
    if (plan->reduce != 1) job.x.length = picture.width, job.y.length = picture.height;
    if (outcome == DECODED && !resample(&job)) outcome = DECLINED;
    close_picture(&picture);
    spent->decoding += decoded - start;
    spent->drawing += seconds() - decoded;
    return outcome;
}

/* For the files that `pack images --raw` writes, whose pixels are used where they lie. */
static bool draw_raw(StoredImage source, const Plan *plan, Color color, const Output *out, Seconds *spent) {
    char header[32];
    size_t length = snprintf(header, sizeof header, "P%d\n%d %d\n255\n", color == GRAY ? 5 : 6, source.width, source.height);
    size_t stride = (size_t)source.width * out->channels;
    Box box = plan->box;
    if (color == BGR || plan->reduce != 1 || out->channels != channels_of(color) ||
        source.file.size != length + stride * source.height || memcmp(source.file.data, header, length))
        return false;
    Resample job = {.source = source.file.data + length + box.y * stride + (size_t)box.x * out->channels,
                    .row_stride = stride, .filter = plan->filter, .out = *out,
                    .x = {box.width, plan->x.scaled, plan->x.start, plan->x.flip, 0, box.width},
                    .y = {box.height, plan->y.scaled, plan->y.start, plan->y.flip, 0, box.height}};
    double start = seconds();
    bool is_drawn = resample(&job);
    spent->drawing += seconds() - start;
    return is_drawn;
}

bool store_drawing(const Column *column, Slice serialised, size_t row) {
    const Drawing *drawing = column->context;
    Feature feature;
    Encoding encoding;
    StoredImage image;
    Plan plan;
    Output out = drawing->out;
    out.pixels = column->batch + row * column->size;
    drawing->is_drawn[row] =
        parse_feature(serialised, &feature) && parse_encoding(feature.encoding, &encoding) &&
        single_image(&feature, &encoding, &image) &&
        make_plan(&drawing->recipe, load64(drawing->keys + 8 * row), image.width, image.height, &plan) &&
        (image.table.size ? draw_jpeg(image, &plan, drawing->color, &out, drawing->spent) == DECODED
                          : draw_raw(image, &plan, drawing->color, &out, drawing->spent));
    return true;
}
