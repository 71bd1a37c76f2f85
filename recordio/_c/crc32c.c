/* CRC32C fused with a copy, so that a record crosses the memory bus once. */
#include "crc32c.h"

#include "cpu.h"

#define POLYNOMIAL 0x82F63B78u
#define LANE 256
#define BLOCK 256

static uint32_t byte_table[8][256];
/* What LANE zero bytes do to each byte of a CRC. This joins lanes that ran side by side. */
static uint32_t lane_table[4][256];
/* What moves the low and the high half of 16 bytes on by a BLOCK. */
static uint32_t fold_factors[2];

static uint32_t power_of_x(int exponent) {
    uint32_t power = 0x80000000u;
    while (exponent--) power = power >> 1 ^ (power & 1 ? POLYNOMIAL : 0);
    return power;
}

INLINE uint32_t step_byte(uint32_t crc, uint8_t byte) {
    return crc >> 8 ^ byte_table[0][(crc ^ byte) & 255];
}

void crc32c_init(void) {
    fold_factors[0] = power_of_x(8 * BLOCK + 31);
    fold_factors[1] = power_of_x(8 * BLOCK - 33);
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
        byte_table[0][byte] = crc;
    }
    for (uint32_t byte = 0; byte < 256; byte++) {
        for (int place = 1; place < 8; place++)
            byte_table[place][byte] = step_byte(byte_table[place - 1][byte], 0);
        for (int place = 0; place < 4; place++) {
            uint32_t crc = byte << 8 * place;
            for (int i = 0; i < LANE; i++) crc = step_byte(crc, 0);
            lane_table[place][byte] = crc;
        }
    }
}

INLINE uint32_t skip_lane(uint32_t crc) {
    return lane_table[0][crc & 255] ^ lane_table[1][crc >> 8 & 255] ^
           lane_table[2][crc >> 16 & 255] ^ lane_table[3][crc >> 24];
}

INLINE uint64_t step_word_by_table(uint64_t crc, uint64_t word) {
    word ^= crc;
    uint32_t result = 0;
    for (int place = 0; place < 8; place++) result ^= byte_table[7 - place][word >> 8 * place & 255];
    return result;
}

INLINE uint64_t move_word(Copy copy, size_t at) {
    uint64_t word = load64(copy.source + at);
    store64(copy.target + at, word);
    return word;
}

/* Called once for each cache line that is copied, so that waiting and working overlap. */
INLINE void prefetch_ahead(Copy copy, size_t at) {
    at += MIN(copy.size, 3072);
    __builtin_prefetch(at < copy.size ? copy.source + at : copy.next + (at - copy.size));
}

/* A step takes three cycles but one can start in each, so three lanes run at once. */
INLINE uint32_t copy_with(uint64_t (*step)(uint64_t, uint64_t), uint64_t crc, Copy copy, size_t at) {
    for (; copy.size - at >= 3 * LANE; at += 3 * LANE) {
        uint64_t second = 0, third = 0;
#pragma GCC unroll 32
        for (size_t i = 0; i < LANE; i += 8) {
            if (3 * i % 64 < 24) prefetch_ahead(copy, at + 3 * i);
            crc = step(crc, move_word(copy, at + i));
            second = step(second, move_word(copy, at + LANE + i));
            third = step(third, move_word(copy, at + 2 * LANE + i));
        }
        crc = skip_lane(skip_lane(crc) ^ second) ^ third;
    }
    for (size_t line = at; line < copy.size + 64; line += 64) prefetch_ahead(copy, line);
    for (; copy.size - at >= 8; at += 8) crc = step(crc, move_word(copy, at));
    for (; at < copy.size; at++) crc = step_byte(crc, copy.target[at] = copy.source[at]);
    return ~(uint32_t)crc;
}

#ifdef X86
#define SSE42 __attribute__((target("sse4.2")))

SSE42 static inline uint64_t step_word_sse42(uint64_t crc, uint64_t word) {
    return _mm_crc32_u64(crc, word);
}

SSE42 static uint32_t copy_sse42(uint32_t crc, Copy copy, size_t at) {
    return copy_with(step_word_sse42, crc, copy, at);
}

/* Folds each block onto the next by carry-less multiplication, which keeps the remainder. What is
   left is one block with the CRC of all of them. Needs a block or more. */
AVX512 static uint32_t copy_avx512(Copy copy) {
    __m512i factors = _mm512_broadcast_i32x4(_mm_set_epi64x(fold_factors[1], fold_factors[0]));
    __m512i carried[BLOCK / 64] = {_mm512_maskz_set1_epi32(1, -1)}, folded[BLOCK / 64] = {0};
    size_t at = 0;
    for (; copy.size - at >= BLOCK; at += BLOCK)
        for (int i = 0; i < BLOCK / 64; i++) {
            prefetch_ahead(copy, at + 64 * i);
            __m512i data = _mm512_loadu_si512(copy.source + at + 64 * i);
            _mm512_storeu_si512(copy.target + at + 64 * i, data);
            folded[i] = carried[i] ^ data;
            carried[i] = _mm512_clmulepi64_epi128(folded[i], factors, 0x00) ^
                         _mm512_clmulepi64_epi128(folded[i], factors, 0x11);
        }
    uint64_t crc = 0;
    for (size_t i = 0; i < BLOCK; i += 8) crc = _mm_crc32_u64(crc, load64((uint8_t *)folded + i));
    return copy_sse42(crc, copy, at);
}
#endif

#ifdef ARM
#ifdef __clang__
#define ARM_CRC __attribute__((target("crc")))
#else
#define ARM_CRC __attribute__((target("+crc")))
#endif

/* Compilers before clang 16 hide this instruction's intrinsic unless the whole build has it. */
ARM_CRC static inline uint64_t step_word_arm(uint64_t crc, uint64_t word) {
    __asm__("crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    return crc;
}

ARM_CRC static uint32_t copy_arm(Copy copy) {
    return copy_with(step_word_arm, UINT32_MAX, copy, 0);
}
#endif

uint32_t crc32c_copy(Copy copy) {
#if defined(X86)
    if (instructions >= WITH_AVX512 && copy.size >= 4 * BLOCK) return copy_avx512(copy);
    if (instructions >= WITH_SSE42) return copy_sse42(UINT32_MAX, copy, 0);
#elif defined(ARM)
    if (instructions >= WITH_NEON) return copy_arm(copy);
#endif
    return copy_with(step_word_by_table, UINT32_MAX, copy, 0);
}
