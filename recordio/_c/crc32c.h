#pragma once
#include "common.h"

void crc32c_init(void);

/* Copies `size` bytes, and returns the CRC32C of the very bytes that were stored. */
uint32_t crc32c_copy(uint8_t *target, const uint8_t *source, size_t size);
