/* The inner loops of resample.c in AVX2, with the same results. */
#include "resample.h"

#ifdef X86

AVX2 INLINE __m256i splat64(const uint8_t *at) { return _mm256_set1_epi64x(load64(at)); }

/* Two neighbouring pixels at each of four places, as r r g g b b and two spare bytes. */
AVX2 INLINE __m256 load_pairs(const uint8_t *a, const uint8_t *b, const uint8_t *c,
                              const uint8_t *d) {
    __m256i low = _mm256_blend_epi32(splat64(a), splat64(b), 0x0C);
    __m256i high = _mm256_blend_epi32(splat64(c), splat64(d), 0xC0);
    __m256i order = IN_BOTH_LANES(0, 3, 1, 4, 2, 5, -1, -1, 8, 11, 9, 12, 10, 13, -1, -1);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(_mm256_blend_epi32(low, high, 0xF0), order));
}

/* The weighted sums of each channel, for eight outputs. */
AVX2 INLINE void sum_eight(const int32_t *first, const int16_t *weights, int taps, size_t count,
                           const uint8_t *source, __m256i sums[3]) {
    __m256i lower = IN_BOTH_LANES(0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1);
    __m256i upper = IN_BOTH_LANES(2, -1, 3, -1, 6, -1, 7, -1, 10, -1, 11, -1, 14, -1, 15, -1);
    sums[0] = sums[1] = sums[2] = _mm256_setzero_si256();
    for (int tap = 0; tap < taps; tap += 2, source += 6, weights += 2 * count) {
#define PIXEL(output) (source + 3 * (size_t)(uint32_t)first[output])
        __m256 even = load_pairs(PIXEL(0), PIXEL(1), PIXEL(4), PIXEL(5));
        __m256 odd = load_pairs(PIXEL(2), PIXEL(3), PIXEL(6), PIXEL(7));
        __m256i red_green = _mm256_castps_si256(_mm256_shuffle_ps(even, odd, 0x88));
        __m256i blue = _mm256_castps_si256(_mm256_shuffle_ps(even, odd, 0xDD));
        __m256i channels[3] = {_mm256_shuffle_epi8(red_green, lower),
                               _mm256_shuffle_epi8(red_green, upper),
                               _mm256_shuffle_epi8(blue, lower)};
        for (int c = 0; c < 3; c++)
            sums[c] = _mm256_add_epi32(sums[c], _mm256_madd_epi16(channels[c], LOAD(weights)));
    }
}

/* Packs within each lane, as _mm256_packs_epi32 does. */
AVX2 INLINE __m256i to_bytes(__m256i low, __m256i high) {
    __m256i half = _mm256_set1_epi32(1 << (WEIGHT_BITS - 1));
    low = _mm256_srai_epi32(_mm256_add_epi32(low, half), WEIGHT_BITS);
    high = _mm256_srai_epi32(_mm256_add_epi32(high, half), WEIGHT_BITS);
    return _mm256_min_epu16(_mm256_packus_epi32(low, high), _mm256_set1_epi16(255));
}

AVX2 INLINE void filter_rgb_row(Taps taps, bool bilinear, const uint8_t *source, int16_t *row) {
    size_t count = taps.count;
    int reach = bilinear ? 2 : taps.taps;
    for (size_t at = 0; at < count; at += GROUP) {
        __m256i low[3], high[3];
        sum_eight(taps.first + at, taps.weights + 2 * at, reach, count, source, low);
        sum_eight(taps.first + at + 8, taps.weights + 2 * at + 16, reach, count, source, high);
        for (int c = 0; c < 3; c++) {
            __m256i packed = bilinear ? _mm256_packs_epi32(_mm256_srai_epi32(low[c], 4),
                                                           _mm256_srai_epi32(high[c], 4))
                                      : to_bytes(low[c], high[c]);
            _mm256_storeu_si256((__m256i *)(row + c * count + at),
                                _mm256_permute4x64_epi64(packed, 0xD8));
        }
    }
}

AVX2 void filter_rgb_row_avx2(const Taps *taps, bool bilinear, const uint8_t *source, int16_t *row) {
    if (bilinear) filter_rgb_row(*taps, true, source, row);
    else filter_rgb_row(*taps, false, source, row);
}

AVX2 void blend_rows_avx2(const Taps *taps, int output, bool bilinear, int16_t *const *rows,
                          size_t size, int16_t *blended) {
    const int16_t *weights = weight_at(taps, output, 0);
    if (bilinear) {
        __m256i upper = _mm256_set1_epi16(weights[0]), lower = _mm256_set1_epi16(weights[1]);
        const int16_t *above = rows[0], *below = rows[1];
        for (size_t at = 0; at < size; at += GROUP) {
            __m256i sum = _mm256_add_epi16(_mm256_mulhi_epi16(LOAD(above + at), upper),
                                           _mm256_mulhi_epi16(LOAD(below + at), lower));
            sum = _mm256_srai_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16(2)), 2);
            _mm256_storeu_si256((__m256i *)(blended + at), sum);
        }
        return;
    }
    size_t reach = taps->taps, count = taps->count;
    for (size_t at = 0; at < size; at += GROUP) {
        __m256i low = _mm256_setzero_si256(), high = low;
        for (size_t tap = 0; tap < reach; tap += 2) {
            __m256i pair = _mm256_set1_epi32(load32((const uint8_t *)(weights + tap * count)));
            __m256i above = LOAD(rows[tap] + at), below = LOAD(rows[tap + 1] + at);
            low = _mm256_add_epi32(low, _mm256_madd_epi16(_mm256_unpacklo_epi16(above, below), pair));
            high = _mm256_add_epi32(high, _mm256_madd_epi16(_mm256_unpackhi_epi16(above, below), pair));
        }
        _mm256_storeu_si256((__m256i *)(blended + at), to_bytes(low, high));
    }
}

AVX2 void normalise_plane_avx2(const int16_t *values, int count, float divisor, float mean,
                               float scale, bool bypass_cache, float *out) {
    bypass_cache &= (uintptr_t)out % 32 == 0 && count % 8 == 0;
    int x = 0;
    for (; x + 8 <= count; x += 8) {
        __m128i packed = _mm_loadu_si128((const __m128i *)(values + x));
        __m256 value = _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(packed));
        if (divisor != 1) value = _mm256_div_ps(value, _mm256_set1_ps(divisor));
        value = _mm256_mul_ps(_mm256_sub_ps(value, _mm256_set1_ps(mean)), _mm256_set1_ps(scale));
        if (bypass_cache) _mm256_stream_ps(out + x, value);
        else _mm256_storeu_ps(out + x, value);
    }
    for (; x < count; x++) out[x] = (values[x] / divisor - mean) * scale;
}

#endif
