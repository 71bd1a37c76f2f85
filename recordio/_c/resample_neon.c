/* The inner loops of resample.c in NEON, with the same results. */
#include "resample.h"

#ifdef ARM

INLINE int16x4_t to_bytes(int32x4_t sums) {
    return vreinterpret_s16_u16(vmin_u16(vqrshrun_n_s32(sums, WEIGHT_BITS), vdup_n_u16(255)));
}

/* The weighted sums of one output's red, green and blue, and a spare. */
INLINE int32x4_t sum_one(const Taps *taps, int reach, size_t output, const uint8_t *source) {
    const uint8_t *pixel = source + 3 * (size_t)taps->first[output];
    int32x4_t sums = vdupq_n_s32(0);
    for (int tap = 0; tap < reach; tap += 2, pixel += 6) {
        const int16_t *weights = weight_at(taps, output, tap);
        int16x8_t pair = vreinterpretq_s16_u16(vmovl_u8(vld1_u8(pixel)));
        sums = vmlal_n_s16(sums, vget_low_s16(pair), weights[0]);
        sums = vmlal_n_s16(sums, vget_low_s16(vextq_s16(pair, pair, 3)), weights[1]);
    }
    return sums;
}

INLINE void filter_rgb_row(Taps taps, bool bilinear, const uint8_t *source, int16_t *row) {
    for (size_t at = 0; at < (size_t)taps.count; at += 8) {
        int16_t pixels[8][4];
        UNROLLED for (size_t i = 0; i < 8; i++) {
            int32x4_t sums = sum_one(&taps, bilinear ? 2 : taps.taps, at + i, source);
            vst1_s16(pixels[i], bilinear ? vshrn_n_s32(sums, 4) : to_bytes(sums));
        }
        int16x8x4_t channels = vld4q_s16((int16_t *)pixels);
        UNROLLED for (size_t c = 0; c < 3; c++) vst1q_s16(row + c * taps.count + at, channels.val[c]);
    }
}

void filter_rgb_row_neon(const Taps *taps, bool bilinear, const uint8_t *source, int16_t *row) {
    if (bilinear) filter_rgb_row(*taps, true, source, row);
    else filter_rgb_row(*taps, false, source, row);
}

/* The high half of each product. The instruction doubles it, which the shift undoes. */
INLINE int16x8_t weighted(const int16_t *values, int16_t weight) {
    return vshrq_n_s16(vqdmulhq_n_s16(vld1q_s16(values), weight), 1);
}

void blend_rows_neon(const Taps *taps, int output, bool bilinear, int16_t *const *rows, size_t size,
                     int16_t *blended) {
    if (bilinear) {
        int16_t upper = *weight_at(taps, output, 0), lower = *weight_at(taps, output, 1);
        const int16_t *above = rows[0], *below = rows[1];
        for (size_t at = 0; at < size; at += 8) {
            int16x8_t sum = vaddq_s16(weighted(above + at, upper), weighted(below + at, lower));
            vst1q_s16(blended + at, vrshrq_n_s16(sum, 2));
        }
        return;
    }
    for (size_t at = 0; at < size; at += 8) {
        int32x4_t low = vdupq_n_s32(0), high = low;
        for (int tap = 0; tap < taps->taps; tap++) {
            int16x8_t values = vld1q_s16(rows[tap] + at);
            low = vmlal_n_s16(low, vget_low_s16(values), *weight_at(taps, output, tap));
            high = vmlal_high_n_s16(high, values, *weight_at(taps, output, tap));
        }
        vst1q_s16(blended + at, vcombine_s16(to_bytes(low), to_bytes(high)));
    }
}

#endif
