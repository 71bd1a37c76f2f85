/* Small helpers, shared by all kernels. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernels assume a little-endian processor. recordio works without them."
#endif

#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))
#define UNROLLED _Pragma("GCC unroll 8")

INLINE uint32_t load32(const uint8_t *at) {
    uint32_t value;
    memcpy(&value, at, 4);
    return value;
}

INLINE uint64_t load64(const uint8_t *at) {
    uint64_t value;
    memcpy(&value, at, 8);
    return value;
}

INLINE void store64(uint8_t *at, uint64_t value) { memcpy(at, &value, 8); }

typedef struct {
    const uint8_t *data;
    size_t size;
} Slice;

INLINE bool is_same(Slice a, Slice b) { return a.size == b.size && !(a.size && memcmp(a.data, b.data, a.size)); }
