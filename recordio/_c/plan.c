/* Each edit repeats the arithmetic of its transform in loader/transform, step for step. */
#include "plan.h"

#include <math.h>

#include "resample.h"

typedef struct {
    Plan *plan;
    Box shown; /* In the resized box if there is one, and else in the image. */
    uint64_t state;
} Planner;

/* SplitMix64, as Draws.uniform. */
static double uniform(Planner *planner) {
    uint64_t value = planner->state += 0x9E3779B97F4A7C15;
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return ((value ^ value >> 31) >> 11) * 0x1p-53;
}

static bool fits(const Planner *planner, double width, double height) {
    return width > 0 && width <= planner->shown.width && height > 0 && height <= planner->shown.height;
}

static void crop(Planner *planner, int x, int y, int width, int height) {
    Box *shown = &planner->shown;
    shown->x += planner->plan->x.flip ? shown->width - x - width : x;
    shown->y += planner->plan->y.flip ? shown->height - y - height : y;
    shown->width = width;
    shown->height = height;
}

static void crop_anywhere(Planner *planner, int width, int height) {
    int x = uniform(planner) * (planner->shown.width - width + 1);
    int y = uniform(planner) * (planner->shown.height - height + 1);
    crop(planner, x, y, width, height);
}

static void crop_random_area(Planner *planner, const double *bounds) {
    double least = bounds[0], most = bounds[1], narrowest = bounds[2], widest = bounds[3];
    double full_width = planner->shown.width, full_height = planner->shown.height;
    for (int try = 0; try < 10; try++) {
        double area = full_width * full_height * (least + (most - least) * uniform(planner));
        double ratio = narrowest * pow(widest / narrowest, uniform(planner));
        double width = rint(sqrt(area * ratio)), height = rint(sqrt(area / ratio));
        if (fits(planner, width, height)) return crop_anywhere(planner, width, height);
    }
    int width = fmin(full_width, fmax(rint(full_height * widest), 1));
    int height = fmin(full_height, fmax(rint(full_width / narrowest), 1));
    crop(planner, (full_width - width) / 2, (full_height - height) / 2, width, height);
}

static bool resize(Planner *planner, int64_t width, int64_t height, int filter, bool may_reduce) {
    if (MIN(width, height) < 1 || MAX(width, height) > INT32_MAX) return false;
    Box box = planner->shown;
    int shrink = may_reduce ? MIN(box.width / width, box.height / height) : 1;
    int reduce = shrink >= 8 ? 8 : shrink >= 4 ? 4 : shrink >= 2 ? 2 : 1;
    *planner->plan = (Plan){box, {.scaled = width}, {.scaled = height}, filter, reduce};
    planner->shown = (Box){0, 0, width, height};
    return true;
}

static bool apply(Planner *planner, Edit edit, bool may_reduce) {
    int64_t width = planner->shown.width, height = planner->shown.height, shorter = MIN(width, height);
    if (edit.kind <= RANDOM_CROP && !fits(planner, edit.width, edit.height)) return false;
    switch (edit.kind) {
    case CENTRE_CROP:
        crop(planner, rint((width - edit.width) / 2.0), rint((height - edit.height) / 2.0), edit.width,
             edit.height);
        break;
    case RANDOM_CROP: crop_anywhere(planner, edit.width, edit.height); break;
    case RANDOM_AREA: crop_random_area(planner, edit.numbers); break;
    case FLIP_X: planner->plan->x.flip ^= uniform(planner) < edit.numbers[0]; break;
    case FLIP_Y: planner->plan->y.flip ^= uniform(planner) < edit.numbers[0]; break;
    case RESIZE: return resize(planner, edit.width, edit.height, edit.filter, may_reduce);
    case RESIZE_SHORTER:
        return resize(planner, edit.width * width / shorter, edit.width * height / shorter, edit.filter,
                      may_reduce);
    }
    return true;
}

bool make_plan(const Recipe *recipe, uint64_t key, int width, int height, Plan *plan) {
    if (MIN(width, height) < 1 || (int64_t)width * height > recipe->most_pixels) return false;
    *plan = (Plan){.filter = FILTER_BILINEAR, .reduce = 1};
    Planner planner = {plan, {0, 0, width, height}, key};
    for (size_t at = 0; at + sizeof(Edit) <= recipe->edits.size; at += sizeof(Edit)) {
        Edit edit;
        memcpy(&edit, recipe->edits.data + at, sizeof edit);
        if (!apply(&planner, edit, recipe->may_reduce)) return false;
    }
    if (plan->x.scaled) {
        plan->x.start = planner.shown.x;
        plan->y.start = planner.shown.y;
    } else {
        plan->box = planner.shown;
        plan->x.scaled = planner.shown.width;
        plan->y.scaled = planner.shown.height;
    }
    return true;
}
