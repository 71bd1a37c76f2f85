/* CRC32C fused with a copy, so that a record crosses the memory bus once. */
#include "crc32c.h"

#define POLYNOMIAL 0x82F63B78u
#define LANE 256

static uint32_t byte_table[8][256];
/* What LANE zero bytes do to each byte of a CRC. This joins lanes that ran side by side. */
static uint32_t lane_table[4][256];

INLINE uint32_t step_byte(uint32_t crc, uint8_t byte) {
    return crc >> 8 ^ byte_table[0][(crc ^ byte) & 255];
}

void crc32c_init(void) {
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

INLINE uint64_t move_word(uint8_t *target, const uint8_t *source, size_t at) {
    uint64_t word = load64(source + at);
    store64(target + at, word);
    return word;
}

/* A step takes three cycles but one can start in each, so three lanes run at once. */
INLINE uint32_t copy_with(uint64_t (*step)(uint64_t, uint64_t), uint8_t *target,
                          const uint8_t *source, size_t size) {
    uint64_t crc = 0xFFFFFFFF;
    size_t at = 0;
    for (; size - at >= 3 * LANE; at += 3 * LANE) {
        if (size - at >= 15 * LANE)
            for (int line = 0; line < 3 * LANE; line += 64)
                __builtin_prefetch(source + at + 12 * LANE + line);
        uint64_t second = 0, third = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < LANE; i += 8) {
            crc = step(crc, move_word(target, source, at + i));
            second = step(second, move_word(target, source, at + LANE + i));
            third = step(third, move_word(target, source, at + 2 * LANE + i));
        }
        crc = skip_lane(skip_lane(crc) ^ second) ^ third;
    }
    for (; size - at >= 8; at += 8) crc = step(crc, move_word(target, source, at));
    for (; at < size; at++) crc = step_byte(crc, target[at] = source[at]);
    return ~(uint32_t)crc;
}

#ifdef X86
#define SSE42 __attribute__((target("sse4.2")))

SSE42 static inline uint64_t step_word_sse42(uint64_t crc, uint64_t word) {
    return _mm_crc32_u64(crc, word);
}

SSE42 static uint32_t copy_sse42(uint8_t *target, const uint8_t *source, size_t size) {
    return copy_with(step_word_sse42, target, source, size);
}
#endif

uint32_t crc32c_copy(uint8_t *target, const uint8_t *source, size_t size) {
#ifdef X86
    if (__builtin_cpu_supports("sse4.2")) return copy_sse42(target, source, size);
#endif
    return copy_with(step_word_by_table, target, source, size);
}
