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

/* recordio/_image/resampling.py repeats these steps in this order, to get the same roundings. */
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
static bool make_taps(const Axis *axis, int count, bool is_x, int filter, Taps *taps) {
    enum { LONGEST = 1 << 28 };
    if (axis->length < 1 || axis->length > LONGEST || axis->scaled < 1 || axis->scaled > LONGEST ||
        axis->start < 0 || count < 1 || count > axis->scaled - axis->start ||
        axis->origin < 0 || axis->available < 1 || axis->available > axis->length - axis->origin)
        return false;
    taps->taps = filter == FILTER_BILINEAR ? 2 : 2 * (int)ceil(support_of(filter, axis));
    taps->count = ROUND_UP(count, GROUP);
    taps->first = calloc(taps->count, sizeof *taps->first);
    taps->weights = calloc((size_t)taps->count * taps->taps, sizeof *taps->weights);
    if (!taps->first || !taps->weights) return false;
    for (int output = 0; output < count; output++) {
        int position = axis->start + (axis->flip ? count - 1 - output : output);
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

INLINE void filter_row(const Taps *taps, bool bilinear, int channels, const uint8_t *source,
                       int16_t *row) {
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

static void filter_rgb_row_plain(const Taps *taps, bool bilinear, const uint8_t *source, int16_t *row) {
    filter_row(taps, bilinear, 3, source, row);
}

static void blend_rows_plain(const Taps *taps, int output, bool bilinear, int16_t *const *rows,
                             size_t size, int16_t *restrict blended) {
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
INLINE void store_row_as(Output output, int channels, bool planar, const int16_t *restrict values,
                         size_t pitch, size_t y) {
    size_t width = output.width, step = planar ? 1 : channels;
    size_t start = y * width * step, plane = planar ? width * output.height : 1;
    float divisor = output.normalisation.divisor;
    if (divisor) {
        float *restrict out = (float *)output.pixels + start;
        for (size_t x = 0; x < width; x++)
            for (int c = 0; c < channels; c++)
                out[c * plane + x * step] = (values[c * pitch + x] / divisor - output.normalisation.mean[c]) *
                                            output.normalisation.scale[c];
    } else {
        uint8_t *restrict out = (uint8_t *)output.pixels + start;
        for (size_t x = 0; x < width; x++)
            for (int c = 0; c < channels; c++) out[c * plane + x * step] = values[c * pitch + x];
    }
}

INLINE void store_row_plain(const Output *out, const int16_t *values, size_t pitch, size_t y) {
    if (out->channels == 1) store_row_as(*out, 1, true, values, pitch, y);
    else if (out->planar) store_row_as(*out, 3, true, values, pitch, y);
    else store_row_as(*out, 3, false, values, pitch, y);
}

#ifdef X86
AVX2 static void store_row_avx2(const Output *out, const int16_t *values, size_t pitch, size_t y) {
    if (!out->normalisation.divisor || !out->planar) return store_row_plain(out, values, pitch, y);
    size_t width = out->width, plane = width * out->height;
    bool bypass_cache = sizeof(float) * plane * out->channels >= UNCACHED_BYTES;
    for (int c = 0; c < out->channels; c++)
        normalise_plane_avx2(values + c * pitch, width, out->normalisation.divisor,
                             out->normalisation.mean[c], out->normalisation.scale[c], bypass_cache,
                             (float *)out->pixels + c * plane + y * width);
    if (y + 1 == (size_t)out->height) _mm_sfence();
}
#endif

/* Taps past the end of a row weigh nothing, but are still read. `padded` has room for them. */
static const uint8_t *source_row(const Resample *job, int y, size_t overrun, uint8_t *padded) {
    if (job->make_row) {
        job->make_row(job->source, y, padded);
        return padded;
    }
    const uint8_t *row = (const uint8_t *)job->source + y * job->row_stride;
    if ((job->y.available - 1 - y) * job->row_stride >= overrun) return row;
    return memcpy(padded, row, (size_t)job->x.available * job->out.channels);
}

static bool run(const Resample *job, const Taps *across, const Taps *down) {
    bool bilinear = job->filter == FILTER_BILINEAR;
    size_t channels = job->out.channels, size = across->count * channels, slots = down->taps;
    size_t overrun = across->taps * channels + 8;
    int16_t *filtered = malloc((slots + 1) * size * sizeof *filtered);
    int16_t **rows = malloc(slots * sizeof *rows);
    int *row_in_slot = malloc(slots * sizeof *row_in_slot);
    uint8_t *padded = calloc(job->x.available * channels + overrun, 1);
    bool allocated = filtered && rows && row_in_slot && padded;
    for (size_t slot = 0; allocated && slot < slots; slot++) row_in_slot[slot] = -1;
    for (int y = 0; allocated && y < job->out.height; y++) {
        for (int tap = 0; tap < down->taps; tap++) {
            int row = CLAMP(down->first[y] + tap, 0, job->y.available - 1), slot = row % down->taps;
            rows[tap] = filtered + slot * size;
            if (row_in_slot[slot] == row) continue;
            row_in_slot[slot] = row;
            const uint8_t *source = source_row(job, row, overrun, padded);
            if (channels == 3) FASTEST(filter_rgb_row)(across, bilinear, source, rows[tap]);
            else filter_row(across, bilinear, 1, source, rows[tap]);
        }
        int16_t *blended = filtered + slots * size;
        FASTEST(blend_rows)(down, y, bilinear, rows, size, blended);
        WIDEST(store_row)(&job->out, blended, across->count, y);
    }
    free(filtered);
    free(rows);
    free(row_in_slot);
    free(padded);
    return allocated;
}

bool resample(const Resample *job) {
    Taps across = {0}, down = {0};
    bool succeeded = job->filter >= FILTER_BILINEAR && job->filter <= FILTER_CUBIC &&
                     make_taps(&job->x, job->out.width, true, job->filter, &across) &&
                     make_taps(&job->y, job->out.height, false, job->filter, &down) &&
                     run(job, &across, &down);
    free(across.first);
    free(across.weights);
    free(down.first);
    free(down.weights);
    return succeeded;
}
