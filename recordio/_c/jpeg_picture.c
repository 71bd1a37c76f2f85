/* A decoded box as an upright picture. Its pixels are made a row at a time, as they are needed. */
#include <stdlib.h>

#include "jpeg_decode.h"

/* What an EXIF orientation does to the upright picture, in this order, to store it. */
INLINE bool mirrors_x(int orientation) { return orientation & 2; }
INLINE bool mirrors_y(int orientation) { return (orientation - 1) & 2; }
INLINE bool transposes(int orientation) { return orientation >= 5; }

/* Where a box of the upright picture lies in the stored one, at the reduced scale. */
static Box stored_box(Box box, StoredImage source, int orientation, int reduce) {
    if (mirrors_x(orientation)) box.x = source.width - box.x - box.width;
    if (mirrors_y(orientation)) box.y = source.height - box.y - box.height;
    if (transposes(orientation)) box = (Box){box.y, box.x, box.height, box.width};
    int x = box.x / reduce, y = box.y / reduce;
    return (Box){x, y, CEIL_DIV(box.x + box.width, reduce) - x, CEIL_DIV(box.y + box.height, reduce) - y};
}

static void stored_row(const Picture *picture, int y, uint8_t *out) {
    Box box = picture->stored;
    planes_to_pixels(picture->planes, picture->components, box.x, box.y + y, box.width,
                     picture->color, picture->scratch, out);
}

/* An upright row may be a stored column, so all the stored pixels are made at once. */
static void turn(Picture *picture, int orientation, uint8_t *pixels) {
    ptrdiff_t pixel = channels_of(picture->color), row = pixel * picture->stored.width;
    for (int y = 0; y < picture->stored.height; y++) stored_row(picture, y, pixels + y * row);
    ptrdiff_t step_x = transposes(orientation) ? row : pixel;
    ptrdiff_t step_y = transposes(orientation) ? pixel : row;
    if (mirrors_x(orientation)) pixels += (picture->width - 1) * step_x, step_x = -step_x;
    if (mirrors_y(orientation)) pixels += (picture->height - 1) * step_y, step_y = -step_y;
    picture->turned = pixels;
    picture->step_x = step_x;
    picture->step_y = step_y;
}

static bool is_inside(Box box, int width, int height) {
    return box.x >= 0 && box.y >= 0 && box.width > 0 && box.height > 0 &&
           box.width <= width - box.x && box.height <= height - box.y;
}

Outcome open_picture(StoredImage source, Box box, int reduce, Color color, Picture *picture) {
    *picture = (Picture){.color = color};
    Jpeg jpeg;
    SeekTable table;
    if (!source.table.size || source.table.data[0] != TABLE_VERSION ||
        !jpeg_parse(source.file, &jpeg) || !jpeg_is_decodable(&jpeg))
        return DECLINED;
    if (!open_table(source.table, &jpeg, &table)) return DAMAGED;
    bool swaps = transposes(table.orientation);
    if (source.width != (swaps ? jpeg.height : jpeg.width) ||
        source.height != (swaps ? jpeg.width : jpeg.height) ||
        !is_inside(box, source.width, source.height) || reduce < 1 || 8 % reduce)
        return DECLINED;
    Box stored = picture->stored = stored_box(box, source, table.orientation, reduce);
    picture->width = swaps ? stored.height : stored.width;
    picture->height = swaps ? stored.width : stored.height;
    picture->components = jpeg.components;
    Outcome outcome = decode_planes(&jpeg, &table, stored, reduce, picture->planes);
    if (outcome != DECODED) return outcome;
    size_t scratch = row_scratch_size(stored.width);
    size_t pixels = table.orientation == 1 ? 0 : (size_t)stored.width * stored.height;
    if (!(picture->scratch = malloc(scratch + pixels * channels_of(color)))) return DECLINED;
    if (pixels) turn(picture, table.orientation, picture->scratch + scratch);
    return DECODED;
}

void picture_row(const Picture *picture, int y, uint8_t *out) {
    if (!picture->turned) return stored_row(picture, y, out);
    const uint8_t *first = picture->turned + y * picture->step_y;
    ptrdiff_t width = picture->width, step = picture->step_x;
    if (picture->color == GRAY) for (ptrdiff_t x = 0; x < width; x++) out[x] = first[x * step];
    else for (ptrdiff_t x = 0; x < width; x++) memcpy(out + 3 * x, first + x * step, 3);
}

void close_picture(Picture *picture) {
    free(picture->planes[0].samples);
    free(picture->scratch);
}
