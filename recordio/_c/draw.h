/* From a stored JPEG to its place in a batch: decodes what the output shows, and resamples it. */
#pragma once
#include "plan.h"
#include "resample.h"
#include "shards.h"

typedef struct {
    double decoding, drawing;
} Seconds;

/* Adds the time that it takes to `spent`. */
Outcome draw_jpeg(StoredImage source, const Plan *plan, Color color, const Output *out, Seconds *spent);

typedef struct {
    Recipe recipe;
    Color color;
    Output out;
    Seconds *spent;
    /* By row. */
    const uint8_t *keys; /* Of 8 bytes each. */
    uint8_t *is_drawn;
} Drawing;

/* For a Column whose context is a Drawing. A row that cannot be drawn is left to the caller. */
bool store_drawing(const Column *column, Slice feature, size_t row);
