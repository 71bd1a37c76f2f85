#include "warp.h"

#include <stdlib.h>

#define BORDER 2

typedef float Pixel __attribute__((vector_size(16)));
typedef float Pair __attribute__((vector_size(32), aligned(16), may_alias));
typedef int32_t Levels __attribute__((vector_size(16)));

/* Four floats a pixel, with the edges repeated, so that the inner loop converts and clamps nothing. */
INLINE void widen(const Warp *job, int channels, Pixel *wide) {
    Raster from = job->source;
    for (size_t y = 0; y < from.height + 2 * BORDER; y++) {
        size_t row = CLAMP(y, BORDER, from.height + BORDER - 1) - BORDER;
        for (size_t x = 0; x < from.width + 2 * BORDER; x++, wide++) {
            size_t at = (row * from.width + CLAMP(x, BORDER, from.width + BORDER - 1) - BORDER) * channels;
            Levels levels = {0};
            for (int c = 0; c < channels; c++) levels[c] = from.pixels[at + c];
            *wide = __builtin_convertvector(levels, Pixel);
        }
    }
}

/* Of the 4 x 4 pixels from `corner`. */
INLINE Levels filtered(const Pixel *corner, size_t stride, const float *across, const float *down) {
    Pair left = {0}, right = {0};
    UNROLLED for (int row = 0; row < 4; row++) {
        const Pair *pairs = (const Pair *)(corner + row * stride);
        left = row ? left + pairs[0] * down[row] : pairs[0] * down[0];
        right = row ? right + pairs[1] * down[row] : pairs[1] * down[0];
    }
#define FOUR(value) value, value, value, value
    Pair sums = left * (Pair){FOUR(across[0]), FOUR(across[1])} + right * (Pair){FOUR(across[2]), FOUR(across[3])};
    Pixel sum = (Pixel){sums[0], sums[1], sums[2], sums[3]} + (Pixel){sums[4], sums[5], sums[6], sums[7]};
    Levels levels = __builtin_convertvector(sum, Levels);
    return (levels & (levels > 0)) | (levels > 255); /* Only the low byte is kept. */
}

INLINE void warp_channels(const Warp job, int channels, Pixel *wide) {
    widen(&job, channels, wide);
    size_t stride = job.source.width + 2 * BORDER;
    uint8_t *out = job.out.pixels;
    for (size_t j = 0; j < job.out.height; j++) {
        uint64_t x = job.x[1] * j + job.x[2], y = job.y[1] * j + job.y[2];
        for (size_t i = 0; i < job.out.width; i++, out += channels, x += job.x[0], y += job.y[0]) {
            if (x >> PLACE_BITS >= job.source.width || y >> PLACE_BITS >= job.source.height) continue;
            /* Less half a pixel to count from the centres, less one tap, plus the border. */
            uint64_t left = (x + (1 << (PLACE_BITS - 1))) >> (PLACE_BITS - PHASE_BITS);
            uint64_t top = (y + (1 << (PLACE_BITS - 1))) >> (PLACE_BITS - PHASE_BITS);
            Levels levels = filtered(wide + (top >> PHASE_BITS) * stride + (left >> PHASE_BITS), stride,
                                     job.weights[left % (1 << PHASE_BITS)], job.weights[top % (1 << PHASE_BITS)]);
            for (int c = 0; c < channels; c++) out[c] = levels[c];
        }
    }
}

INLINE void warp_any(const Warp *job, Pixel *wide) {
    if (job->channels == 3) warp_channels(*job, 3, wide);
    else warp_channels(*job, job->channels, wide);
}

static void warp_plain(const Warp *job, Pixel *wide) { warp_any(job, wide); }
AVX2_TWIN(void warp_avx2(const Warp *job, Pixel *wide) { warp_any(job, wide); })

bool warp(const Warp *job) {
    Pixel *wide = aligned_alloc(sizeof *wide, (job->source.width + 2 * BORDER) * (job->source.height + 2 * BORDER) * sizeof *wide);
    if (!wide) return false;
    WIDEST(warp)(job, wide);
    free(wide);
    return true;
}
