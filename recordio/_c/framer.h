/* Turns the rows of arrays into frames, with the bytes that the protobuf library would give. */
#pragma once
#include "common.h"

typedef struct {
    Slice key, encoding;
    int list;
    const uint8_t *rows; /* For a list of integers, one int64 each. */
    size_t row_size;
} Source;

/* Both give the size of the frame. */
size_t measure_frame(const Source *sources, size_t count, size_t row);
size_t write_frame(const Source *sources, size_t count, size_t row, uint8_t *frame);
