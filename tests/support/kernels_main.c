/* Runs the kernels without Python, for a processor that can only be emulated.
   Reads a Case and a JPEG. Writes the file's CRC-32C, the box's pixels and the drawn output. */
#include <stdio.h>
#include <stdlib.h>

#include "crc32c.h"
#include "draw.h"

typedef struct {
    Plan plan;
    int32_t full_width, full_height, orientation, color, width, height;
} Case;

int main(int count, char **arguments) {
    static uint8_t file[1 << 20], copy[1 << 20], row[1 << 16], drawn[1 << 20];
    choose_instructions(arguments[count - 1]);
    crc32c_init();
    Case given;
    if (strcmp(name_of_instructions(), arguments[count - 1]) || !fread(&given, sizeof given, 1, stdin))
        return 1;
    Plan *plan = &given.plan;
    StoredImage source = {{file, fread(file, 1, sizeof file, stdin)}, {0}, given.full_width, given.full_height};
    uint32_t checksum = crc32c_copy((Copy){copy, file, source.file.size, file});
    fwrite(&checksum, 4, 1, stdout);

    uint8_t *table;
    jpeg_build_table((Slice){copy, source.file.size}, given.orientation, &table, &source.table.size);
    source.table.data = table;
    Picture picture;
    if (!table || open_picture(source, plan->box, plan->reduce, given.color, &picture) != DECODED) return 2;
    Output out = {drawn, given.width, given.height, .channels = channels_of(given.color)};
    for (int y = 0; y < picture.height; y++) {
        picture_row(&picture, y, row);
        fwrite(row, out.channels, picture.width, stdout);
    }
    if (draw_jpeg(source, plan, given.color, &out, &(Seconds){0}) != DECODED) return 3;
    fwrite(drawn, out.channels, out.width * out.height, stdout);
}
