#pragma once
#include "common.h"

void crc32c_init(void);

typedef struct {
    uint8_t *target;
    const uint8_t *source;
    size_t size;
    const uint8_t *next; /* What will be read afterwards. It is only prefetched. */
} Copy;

/* Returns the CRC32C of the very bytes that were stored. */
uint32_t crc32c_copy(Copy copy);
