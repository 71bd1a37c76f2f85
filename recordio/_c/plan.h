/* Plans an image as the built-in transforms would, with the same draws, but without Python. */
#pragma once
#include "jpeg_decode.h"

/* The box is scaled to `scaled` pixels, and the output shows those from `start`, perhaps mirrored. */
typedef struct {
    int scaled, start, flip;
} Window;

typedef struct {
    Box box;
    Window x, y;
    int filter, reduce;
} Plan;

/* loader/_pixels/recipe.py has the same numbers and layout. */
enum { CENTRE_CROP, RANDOM_CROP, RANDOM_AREA, RESIZE, RESIZE_SHORTER, FLIP_X, FLIP_Y };

typedef struct {
    int32_t kind, width, height, filter;
    double numbers[4]; /* A flip's probability, or the bounds of the area and then of the ratio. */
} Edit;

typedef struct {
    Slice edits; /* With at most one resize, and no flip before it. */
    int may_reduce;
    long long most_pixels;
} Recipe;

/* False where a crop does not fit or the image is too large. `key` seeds the sample's draws. */
bool make_plan(const Recipe *recipe, uint64_t key, int width, int height, Plan *plan);
