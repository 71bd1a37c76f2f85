#include "resample.h"

#include <math.h>
#include <stdlib.h>

/* An image this large leaves the cache before anyone reads it, so it is written around it. */
#define UNCACHED_BYTES (256 << 10)

static double filter_at(int filter, double x) {
    x = fabs(x);
    if (filter == FILTER_TRIANGLE) return x < 1 ? 1 - x : 0;
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static double support_of(int filter, const Axis *axis) {
    return (filter == FILTER_CUBIC ? 2 : 1) * MAX((double)axis->length / axis->scaled, 1.0);
}

/* The arithmetic, down to its float and its treatment of each axis's edges, is OpenCV's. */
static void bilinear_taps(const Axis *axis, bool is_x, int position, Taps *taps, int output) {
    float source = (position + 0.5) * (1 / ((double)axis->scaled / axis->length)) - 0.5;
    int first = (int)source - (source < 0);
    float fraction = source - first;
    if (is_x && (first < 0 || first >= axis->length - 1)) {
        first = CLAMP(first, 0, axis->length - 1);
        fraction = 0;
    }
    taps->first[output] = first;
    *weight_at(taps, output, 0) = lrintf((1 - fraction) * 2048);
    *weight_at(taps, output, 1) = lrintf(fraction * 2048);
}

/* recordio/_resample.py repeats these steps in this order, to get the same roundings. */
static void antialiased_taps(const Axis *axis, int filter, int position, Taps *taps, int output) {
    double scale = (double)axis->length / axis->scaled, support = support_of(filter, axis);
    double centre = (position + 0.5) * scale, shrink = 1 / MAX(scale, 1.0), total = 0, sum = 0;
    int first = MAX(centre - support + 0.5, 0.0);
    int count = MIN((int)MIN(centre + support + 0.5, (double)axis->length) - first, taps->taps);
    for (int tap = 0; tap < count; tap++)
        total += filter_at(filter, (first + tap - centre + 0.5) * shrink);
    /* Rounding the running sum makes the weights add up to exactly one. */
    double factor = (1 << WEIGHT_BITS) / total;
    for (int tap = 0, rounded = 0; tap < count; tap++) {
        sum += filter_at(filter, (first + tap - centre + 0.5) * shrink);
        int next = (int)(sum * factor + (0.5 + (1 << WEIGHT_BITS))) - (1 << WEIGHT_BITS);
        *weight_at(taps, output, tap) = next - rounded;
        rounded = next;
    }
    taps->first[output] = first;
}

/* Afterwards `first` counts from the pixels in memory. */
static bool make_taps(const Axis *axis, bool is_x, int filter, Taps *taps) {
    enum { LONGEST = 1 << 28 };
    if (axis->length < 1 || axis->length > LONGEST || axis->scaled < 1 || axis->scaled > LONGEST ||
        axis->start < 0 || axis->count < 1 || axis->count > axis->scaled - axis->start ||
        axis->origin < 0 || axis->available < 1 || axis->available > axis->length - axis->origin)
        return false;
    taps->taps = filter == FILTER_BILINEAR ? 2 : 2 * (int)ceil(support_of(filter, axis));
    taps->count = (axis->count + GROUP - 1) / GROUP * GROUP;
    taps->first = calloc(taps->count, sizeof *taps->first);
    taps->weights = calloc((size_t)taps->count * taps->taps, sizeof *taps->weights);
    if (!taps->first || !taps->weights) return false;
    for (int output = 0; output < axis->count; output++) {
        int position = axis->start + (axis->flip ? axis->count - 1 - output : output);
        if (filter == FILTER_BILINEAR) bilinear_taps(axis, is_x, position, taps, output);
        else antialiased_taps(axis, filter, position, taps, output);
        int first = MAX(taps->first[output], 0) - axis->origin;
        if (first < 0 || first >= axis->available) return false;
        taps->first[output] -= axis->origin;
    }
    return true;
}

INLINE int16_t to_byte(int32_t sum) {
    return CLAMP((sum + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS, 0, 255);
}

static void filter_row(const Taps *taps, bool bilinear, int channels, const uint8_t *source,
                       int16_t *row) {
#ifdef X86
    if (channels == 3 && has_avx2()) {
        filter_rgb_row_avx2(taps, bilinear, source, row);
        return;
    }
#endif
    for (int channel = 0; channel < channels; channel++)
        for (int output = 0; output < taps->count; output++) {
            const uint8_t *pixel = source + (size_t)taps->first[output] * channels + channel;
            int32_t sum = 0;
            for (int tap = 0; tap < taps->taps; tap += 2, pixel += 2 * channels) {
                const int16_t *pair = weight_at(taps, output, tap);
                sum += pair[0] * pixel[0] + pair[1] * pixel[channels];
            }
            *row++ = bilinear ? sum >> 4 : to_byte(sum);
        }
}

static void blend_rows(const Taps *taps, int output, bool bilinear, int16_t *const *rows,
                       size_t size, int16_t *restrict blended) {
#ifdef X86
    if (has_avx2()) {
        blend_rows_avx2(taps, output, bilinear, rows, size, blended);
        return;
    }
#endif
    if (bilinear) {
        int16_t upper = *weight_at(taps, output, 0), lower = *weight_at(taps, output, 1);
        for (size_t i = 0; i < size; i++)
            blended[i] = ((upper * rows[0][i] >> 16) + (lower * rows[1][i] >> 16) + 2) >> 2;
        return;
    }
    for (size_t at = 0; at < size; at += GROUP) {
        int32_t sums[GROUP] = {0};
        for (int tap = 0; tap < taps->taps; tap++)
            for (int i = 0; i < GROUP; i++) sums[i] += *weight_at(taps, output, tap) * rows[tap][at + i];
        for (int i = 0; i < GROUP; i++) blended[at + i] = to_byte(sums[i]);
    }
}

/* `channels` and `planar` are constants at each call, which lets the loops vectorise. */
INLINE void store_row_as(const Resample *job, int channels, bool planar,
                         const int16_t *restrict values, size_t pitch, size_t y) {
    size_t width = job->x.count, step = planar ? 1 : channels;
    size_t start = y * width * step, plane = planar ? width * job->y.count : 1;
    if (job->normalisation) {
        float *restrict out = (float *)job->out + start, numbers[7];
        memcpy(numbers, job->normalisation, sizeof numbers);
        for (size_t x = 0; x < width; x++)
            for (int c = 0; c < channels; c++)
                out[c * plane + x * step] =
                    (values[c * pitch + x] / numbers[0] - numbers[1 + c]) * numbers[4 + c];
    } else {
        uint8_t *restrict out = (uint8_t *)job->out + start;
        for (size_t x = 0; x < width; x++)
            for (int c = 0; c < channels; c++) out[c * plane + x * step] = values[c * pitch + x];
    }
}

INLINE void store_any_row(const Resample *job, const int16_t *values, size_t pitch, size_t y) {
    if (job->channels == 1) store_row_as(job, 1, true, values, pitch, y);
    else if (job->planar) store_row_as(job, 3, true, values, pitch, y);
    else store_row_as(job, 3, false, values, pitch, y);
}

#ifdef X86
AVX2 static void store_row_avx2(const Resample *job, const int16_t *values, size_t pitch, size_t y) {
    const float *numbers = job->normalisation;
    if (!numbers || !job->planar) {
        store_any_row(job, values, pitch, y);
        return;
    }
    size_t width = job->x.count, plane = width * job->y.count;
    bool bypass_cache = sizeof(float) * plane * job->channels >= UNCACHED_BYTES;
    for (int c = 0; c < job->channels; c++)
        normalise_plane_avx2(values + c * pitch, width, numbers[0], numbers[1 + c], numbers[4 + c],
                             bypass_cache, (float *)job->out + c * plane + y * width);
    if (y + 1 == (size_t)job->y.count) _mm_sfence();
}
#endif

static void store_row(const Resample *job, const int16_t *values, size_t pitch, size_t y) {
#ifdef X86
    if (has_avx2()) {
        store_row_avx2(job, values, pitch, y);
        return;
    }
#endif
    store_any_row(job, values, pitch, y);
}

static bool run(const Resample *job, const Taps *across, const Taps *down) {
    bool bilinear = job->filter == FILTER_BILINEAR;
    size_t size = (size_t)across->count * job->channels, slots = down->taps;
    size_t row_bytes = (size_t)job->x.available * job->channels;
    /* Taps past the end of a row weigh nothing, but are still read. */
    size_t overrun = (size_t)across->taps * job->channels + 8;
    int16_t *filtered = malloc((slots + 1) * size * sizeof *filtered);
    int16_t **rows = malloc(slots * sizeof *rows);
    int *row_in_slot = malloc(slots * sizeof *row_in_slot);
    uint8_t *padded = calloc(row_bytes + overrun, 1);
    bool allocated = filtered && rows && row_in_slot && padded;
    for (size_t slot = 0; allocated && slot < slots; slot++) row_in_slot[slot] = -1;
    for (int y = 0; allocated && y < job->y.count; y++) {
        for (int tap = 0; tap < down->taps; tap++) {
            int row = CLAMP(down->first[y] + tap, 0, job->y.available - 1), slot = row % down->taps;
            rows[tap] = filtered + slot * size;
            if (row_in_slot[slot] == row) continue;
            row_in_slot[slot] = row;
            const uint8_t *source = job->pixels + row * job->row_stride;
            if ((job->y.available - 1 - row) * job->row_stride < overrun)
                source = memcpy(padded, source, row_bytes);
            filter_row(across, bilinear, job->channels, source, rows[tap]);
        }
        int16_t *blended = filtered + slots * size;
        blend_rows(down, y, bilinear, rows, size, blended);
        store_row(job, blended, across->count, y);
    }
    free(filtered);
    free(rows);
    free(row_in_slot);
    free(padded);
    return allocated;
}

bool resample(const Resample *job) {
    Taps across = {0}, down = {0};
    bool succeeded = make_taps(&job->x, true, job->filter, &across) &&
                     make_taps(&job->y, false, job->filter, &down) && run(job, &across, &down);
    free(across.first);
    free(across.weights);
    free(down.first);
    free(down.weights);
    return succeeded;
}
