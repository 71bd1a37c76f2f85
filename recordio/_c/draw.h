/* From a stored JPEG to its place in a batch: decodes what the output shows, and resamples it. */
#pragma once
#include "jpeg_decode.h"
#include "resample.h"
#include "shards.h"

/* The box is scaled to `scaled` pixels, and the output shows those from `start`, perhaps mirrored. */
typedef struct {
    int32_t scaled, start, flip;
} Window;

/* loader/_pixels/batch_plan.py has the same layout as a NumPy dtype. */
typedef struct {
    int32_t width, height; /* Of the image that the plan was made for. */
    Box box;
    Window x, y;
    int32_t filter, reduce;
    /* Filled in by drawing. */
    int32_t is_drawn;
    float decoding, drawing; /* Seconds. */
} Plan;

Outcome draw_jpeg(StoredImage source, Plan *plan, Color color, const Output *out);

/* ---- Columns for gather_records. */

/* Stores two int32: the width and height of a JPEG with a seek table, and zeros for any other value. */
bool store_size(const Column *column, Slice feature, size_t row);

typedef struct {
    Plan *plans;
    Color color;
    Output out;
} Drawing;

/* Its context is a Drawing. A row that cannot be drawn is left to the caller, whatever the reason. */
bool store_drawing(const Column *column, Slice feature, size_t row);
