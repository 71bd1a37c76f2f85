/* A block is transformed down its columns, rounded to 16 bits, and transformed along its rows.
   Each pass is a product with a matrix of integers, whose lower half mirrors the upper. */
#include "jpeg_idct.h"

#include "cpu.h"

enum { FIRST_SHIFT = 11, SECOND_SHIFT = 18, SOUND_LIMIT = 1 << 14 };

/* By halvings of the size, output, and frequency in the order 0 4 2 6 1 3 5 7. The first two
   weights are doubled, and the result halved, once for each halving. */
static const int16_t WEIGHTS[3][4][8] = {
    {{8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
     {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
     {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
     {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363}},
    {{8192, 0, 15137, -6270, 20995, 7373, -4926, -4176},
     {8192, 0, -15137, 6270, 8697, -17799, 11893, -1730}},
    {{8192, 0, 0, 0, 29692, -10426, 6967, -5906}},
};

/* Rounds, and in the second pass also moves samples from -128..127 to 0..255. */
INLINE int32_t bias_for(int shift, int halvings) {
    return (shift == SECOND_SHIFT ? 257 : 1) << (shift + halvings - 1);
}

/* `halvings` is a constant at each call, so the weights are too. */
#define AT_EACH_SIZE(name, row) \
    ((row)->size == 8 ? name(*(row), 0) : (row)->size == 4 ? name(*(row), 1) : name(*(row), 2))

/* ---- Plain C */

/* Eight transforms side by side. Unsigned sums wrap as the vector instructions do. */
INLINE void pass_plain(int16_t in[8][8], int halvings, int shift, int32_t out[8][8]) {
    int size = 8 >> halvings;
    UNROLLED for (int i = 0; i < size / 2; i++)
        for (int x = 0; x < 8; x++) {
#define TERM(frequency) (uint32_t)(in[frequency][x] * WEIGHTS[halvings][i][frequency])
            uint32_t even = ((TERM(0) + TERM(1)) << halvings) + TERM(2) + TERM(3);
            uint32_t odd = TERM(4) + TERM(5) + TERM(6) + TERM(7);
            even += bias_for(shift, halvings);
            out[i][x] = (int32_t)(even + odd) >> (shift + halvings);
            out[size - 1 - i][x] = (int32_t)(even - odd) >> (shift + halvings);
        }
}

INLINE bool blocks_plain(BlockRow row, int halvings) {
    int size = 8 >> halvings;
    uint32_t range = 0;
    for (; row.count--; row.block += row.block_step, row.out += row.out_step) {
        int16_t in[8][8];
        int32_t out[8][8];
        for (int y = 0; y < 8; y++)
            for (int x = 0, at = y / 2 * 16 + y % 2; x < 8; x++, at += 2)
                in[y][x] = row.block[at] * row.quantiser[at];
        pass_plain(in, halvings, FIRST_SHIFT, out);
        for (int y = 0; y < size; y++)
            for (int x = 0; x < 8; x++) range |= out[y][x] + SOUND_LIMIT, in[x][y] = out[y][x];
        pass_plain(in, halvings, SECOND_SHIFT, out);
        for (int y = 0; y < size; y++)
            for (int x = 0; x < size; x++) row.out[y * row.pitch + x] = CLAMP(out[x][y], 0, 255);
    }
    return range < 2 * SOUND_LIMIT;
}

static bool inverse_dct_plain(const BlockRow *row) { return AT_EACH_SIZE(blocks_plain, row); }

/* ---- AVX2 */
#ifdef X86

/* The same for either width. Outputs past the size repeat earlier ones. */
#define DEFINE_PASS(name, Vector, mm)                                                             \
    INLINE void name(const Vector pairs[4], int halvings, int shift, Vector out[8]) {             \
        int size = 8 >> halvings;                                                                 \
        UNROLLED for (int i = 0; i < size / 2; i++) {                                             \
            Vector dots[4];                                                                       \
            UNROLLED for (int k = 0; k < 4; k++) {                                                \
                const int16_t *weights = WEIGHTS[halvings][i] + 2 * k;                            \
                int32_t both = (uint16_t)weights[0] | weights[1] * 65536;                         \
                dots[k] = both ? mm##_madd_epi16(pairs[k], mm##_set1_epi32(both)) : (Vector){0};  \
            }                                                                                     \
            Vector level = halvings ? mm##_slli_epi32(dots[0], halvings) : dots[0];               \
            level = mm##_add_epi32(level, mm##_set1_epi32(bias_for(shift, halvings)));            \
            Vector even = mm##_add_epi32(level, dots[1]), odd = mm##_add_epi32(dots[2], dots[3]); \
            out[i] = mm##_srai_epi32(mm##_add_epi32(even, odd), shift + halvings);                \
            out[size - 1 - i] = mm##_srai_epi32(mm##_sub_epi32(even, odd), shift + halvings);     \
        }                                                                                         \
        UNROLLED for (int i = size; i < 8; i++) out[i] = out[i - size];                           \
    }

AVX2 DEFINE_PASS(pass_avx2, __m256i, _mm256)
AVX512 DEFINE_PASS(pass_avx512, __m512i, _mm512)

/* From rows of 32-bit values to each pair of frequencies of all eight rows. */
AVX2 INLINE void transpose_avx2(const __m256i rows[8], __m256i pairs[4], __m256i *range) {
    __m256 two_rows[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        __m256i packed = _mm256_packs_epi32(rows[2 * i], rows[2 * i + 1]);
        *range = _mm256_or_si256(*range, _mm256_abs_epi16(packed));
        two_rows[i] = _mm256_castsi256_ps(packed);
    }
#define PICK(a, b, order) _mm256_castps_si256(_mm256_shuffle_ps(two_rows[a], two_rows[b], order))
    pairs[0] = _mm256_permute2x128_si256(PICK(0, 1, 0x88), PICK(2, 3, 0x88), 0x20);
    pairs[1] = _mm256_permute2x128_si256(PICK(0, 1, 0xDD), PICK(2, 3, 0xDD), 0x20);
    pairs[2] = _mm256_permute2x128_si256(PICK(0, 1, 0x88), PICK(2, 3, 0x88), 0x31);
    pairs[3] = _mm256_permute2x128_si256(PICK(0, 1, 0xDD), PICK(2, 3, 0xDD), 0x31);
}

/* Four columns of 32-bit values as four bytes of each row. */
AVX2 INLINE __m256i by_rows_avx2(const __m256i *columns) {
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(columns[0], columns[1]),
                                        _mm256_packs_epi32(columns[2], columns[3]));
    return _mm256_shuffle_epi8(bytes,
                               IN_BOTH_LANES(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
}

AVX2 INLINE void store_two_rows(__m128i rows, int size, uint8_t *out, size_t pitch) {
    uint64_t upper = _mm_cvtsi128_si64(rows);
    double lower;
    _mm_storeh_pd(&lower, _mm_castsi128_pd(rows));
    memcpy(out, &upper, size);
    memcpy(out + pitch, &lower, size);
}

AVX2 INLINE bool blocks_avx2(BlockRow row, int halvings) {
    int size = 8 >> halvings;
    __m256i range = _mm256_setzero_si256();
    for (; row.count--; row.block += row.block_step, row.out += row.out_step) {
        __m256i pairs[4], out[8];
        UNROLLED for (int i = 0; i < 4; i++)
            pairs[i] = _mm256_mullo_epi16(LOAD(row.block + 16 * i), LOAD(row.quantiser + 16 * i));
        pass_avx2(pairs, halvings, FIRST_SHIFT, out);
        transpose_avx2(out, pairs, &range);
        pass_avx2(pairs, halvings, SECOND_SHIFT, out);
        __m256i left = by_rows_avx2(out), right = by_rows_avx2(out + 4);
        __m256i rows[2] = {_mm256_unpacklo_epi32(left, right), _mm256_unpackhi_epi32(left, right)};
        UNROLLED for (int y = 0; y < size; y += 2) {
            __m256i both = rows[y / 2 % 2];
            __m128i two = y < 4 ? _mm256_castsi256_si128(both) : _mm256_extracti128_si256(both, 1);
            store_two_rows(two, size, row.out + y * row.pitch, row.pitch);
        }
    }
    return _mm256_testz_si256(range, _mm256_set1_epi16(-SOUND_LIMIT));
}

AVX2 static bool inverse_dct_avx2(const BlockRow *row) { return AT_EACH_SIZE(blocks_avx2, row); }

/* ---- AVX-512: at full size, the same steps with a block in each half. */

AVX512 INLINE void transpose_avx512(const __m512i rows[8], __m512i pairs[4], __m512i *range) {
    __m512 two_rows[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        __m512i packed = _mm512_packs_epi32(rows[2 * i], rows[2 * i + 1]);
        *range = _mm512_or_si512(*range, _mm512_abs_epi16(packed));
        two_rows[i] = _mm512_castsi512_ps(packed);
    }
#define WIDE_PICK(a, b, order) _mm512_castps_si512(_mm512_shuffle_ps(two_rows[a], two_rows[b], order))
    __m512i lows = _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13);
    __m512i highs = _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15);
    pairs[0] = _mm512_permutex2var_epi64(WIDE_PICK(0, 1, 0x88), lows, WIDE_PICK(2, 3, 0x88));
    pairs[1] = _mm512_permutex2var_epi64(WIDE_PICK(0, 1, 0xDD), lows, WIDE_PICK(2, 3, 0xDD));
    pairs[2] = _mm512_permutex2var_epi64(WIDE_PICK(0, 1, 0x88), highs, WIDE_PICK(2, 3, 0x88));
    pairs[3] = _mm512_permutex2var_epi64(WIDE_PICK(0, 1, 0xDD), highs, WIDE_PICK(2, 3, 0xDD));
}

AVX512 INLINE __m512i by_rows_avx512(const __m512i *columns) {
    __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32(columns[0], columns[1]),
                                        _mm512_packs_epi32(columns[2], columns[3]));
    __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm512_shuffle_epi8(bytes, _mm512_broadcast_i32x4(order));
}

AVX512 static bool inverse_dct_avx512(BlockRow row) {
    __m512i range = _mm512_setzero_si512();
    for (; row.count > 1; row.count -= 2, row.block += 2 * row.block_step, row.out += 2 * row.out_step) {
        __m512i pairs[4], out[8];
        UNROLLED for (int i = 0; i < 4; i++) {
            __m512i both = _mm512_inserti64x4(_mm512_castsi256_si512(LOAD(row.block + 16 * i)),
                                              LOAD(row.block + row.block_step + 16 * i), 1);
            pairs[i] = _mm512_mullo_epi16(both, _mm512_broadcast_i64x4(LOAD(row.quantiser + 16 * i)));
        }
        pass_avx512(pairs, 0, FIRST_SHIFT, out);
        transpose_avx512(out, pairs, &range);
        pass_avx512(pairs, 0, SECOND_SHIFT, out);
        __m512i left = by_rows_avx512(out), right = by_rows_avx512(out + 4);
        __m512i rows[2] = {_mm512_unpacklo_epi32(left, right), _mm512_unpackhi_epi32(left, right)};
        UNROLLED for (int y = 0; y < 8; y += 2)
            UNROLLED for (int block = 0; block < 2; block++) {
                __m128i two;
                memcpy(&two, (__m128i *)&rows[y / 2 % 2] + 2 * block + y / 4, sizeof two);
                store_two_rows(two, 8, row.out + block * row.out_step + y * row.pitch, row.pitch);
            }
    }
    return blocks_avx2(row, 0) && !_mm512_test_epi16_mask(range, _mm512_set1_epi16(-SOUND_LIMIT));
}
#endif

/* ---- NEON */
#ifdef ARM

INLINE int32x4_t dot(const int16x4_t *in, const int16_t *weights, int32x4_t sum) {
    return vmlal_n_s16(vmlal_n_s16(sum, in[0], weights[0]), in[1], weights[1]);
}

/* Outputs past the size repeat earlier ones. */
INLINE void pass_neon(int16x8_t vectors[8], int halvings, int shift) {
    int size = 8 >> halvings;
    int32x4_t zero = vdupq_n_s32(0), down = vdupq_n_s32(-shift - halvings);
    int16x4_t in[8], out[2][8];
    UNROLLED for (int half = 0; half < 2; half++) {
        UNROLLED for (int i = 0; i < 8; i++)
            in[i] = half ? vget_high_s16(vectors[i]) : vget_low_s16(vectors[i]);
        UNROLLED for (int i = 0; i < size / 2; i++) {
            const int16_t *weights = WEIGHTS[halvings][i];
            int32x4_t level = vshlq_s32(dot(in, weights, zero), vdupq_n_s32(halvings));
            level = vaddq_s32(level, vdupq_n_s32(bias_for(shift, halvings)));
            int32x4_t even = dot(in + 2, weights + 2, level);
            int32x4_t odd = dot(in + 6, weights + 6, dot(in + 4, weights + 4, zero));
            out[half][i] = vqmovn_s32(vshlq_s32(vaddq_s32(even, odd), down));
            out[half][size - 1 - i] = vqmovn_s32(vshlq_s32(vsubq_s32(even, odd), down));
        }
    }
    UNROLLED for (int i = 0; i < 8; i++) vectors[i] = vcombine_s16(out[0][i % size], out[1][i % size]);
}

INLINE void transpose_neon(int16x8_t vectors[8]) {
    UNROLLED for (int round = 0; round < 3; round++) {
        int16x8x2_t zipped[4];
        UNROLLED for (int i = 0; i < 4; i++) zipped[i] = vzipq_s16(vectors[i], vectors[i + 4]);
        UNROLLED for (int i = 0; i < 8; i++) vectors[i] = zipped[i / 2].val[i % 2];
    }
}

INLINE bool blocks_neon(BlockRow row, int halvings) {
    int size = 8 >> halvings;
    int16x8_t range = vdupq_n_s16(0);
    for (; row.count--; row.block += row.block_step, row.out += row.out_step) {
        int16x8_t vectors[8];
        UNROLLED for (int y = 0; y < 8; y++)
            vectors[y] = vmulq_s16(vld2q_s16(row.block + y / 2 * 16).val[y % 2],
                                   vld2q_s16(row.quantiser + y / 2 * 16).val[y % 2]);
        pass_neon(vectors, halvings, FIRST_SHIFT);
        UNROLLED for (int y = 0; y < size; y++) range = vmaxq_s16(range, vqabsq_s16(vectors[y]));
        transpose_neon(vectors);
        pass_neon(vectors, halvings, SECOND_SHIFT);
        transpose_neon(vectors);
        UNROLLED for (int y = 0; y < size; y++) {
            uint8x8_t samples = vqmovun_s16(vectors[y]);
            memcpy(row.out + y * row.pitch, &samples, size);
        }
    }
    return vmaxvq_s16(range) < SOUND_LIMIT;
}

static bool inverse_dct_neon(const BlockRow *row) { return AT_EACH_SIZE(blocks_neon, row); }
#endif

/* A lone sample is the block's mean. */
static bool means(BlockRow row) {
    bool is_sound = true;
    for (; row.count--; row.block += row.block_step, row.out += row.out_step) {
        int32_t mean = (row.block[0] * row.quantiser[0] + 4) >> 3;
        is_sound &= mean >= -512 && mean < 512;
        *row.out = CLAMP(mean + 128, 0, 255);
    }
    return is_sound;
}

bool inverse_dct(const BlockRow *row) {
#ifdef X86
    if (instructions >= WITH_AVX512 && row->size == 8) return inverse_dct_avx512(*row);
#endif
    return row->size == 1 ? means(*row) : FASTEST(inverse_dct)(row);
}
