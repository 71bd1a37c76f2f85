#include "framer.h"

#include "crc32c.h"
#include "record.h"

static size_t varint_size(uint64_t value) { return CEIL_DIV(64 - __builtin_clzll(value | 1), 7); }

static size_t field_size(size_t content) { return 1 + varint_size(content) + content; }

static uint8_t *put_varint(uint8_t *at, uint64_t value) {
    for (; value > 127; value >>= 7) *at++ = value | 128;
    *at = value;
    return at + 1;
}

static uint8_t *put_head(uint8_t *at, int field, size_t content) {
    *at = DELIMITED(field);
    return put_varint(at + 1, content);
}

static uint8_t *put_field(uint8_t *at, int field, Slice content) {
    at = put_head(at, field, content.size);
    return (uint8_t *)memcpy(at, content.data, content.size) + content.size;
}

typedef struct {
    Slice payload;
    size_t list, feature, entry;
    int list_number;
} Sizes;

static Sizes sizes_of(const Source *source, size_t row, uint8_t varint[10]) {
    Sizes sizes = {.payload = {source->rows + row * source->row_size, source->row_size},
                   .list_number = source->list};
    if (source->list >= LIST_INT32) {
        int64_t value = load64(sizes.payload.data);
        if (value != (int32_t)value) sizes.list_number = LIST_INT64;
        sizes.payload = (Slice){varint, put_varint(varint, value) - varint};
    }
    sizes.list = field_size(sizes.payload.size);
    sizes.feature = field_size(sizes.list) + field_size(source->encoding.size);
    sizes.entry = field_size(source->key.size) + field_size(sizes.feature);
    return sizes;
}

size_t measure_frame(const Source *sources, size_t count, size_t row) {
    uint8_t varint[10];
    size_t size = LENGTH + TRAILER;
    for (size_t i = 0; i < count; i++) size += field_size(sizes_of(&sources[i], row, varint).entry);
    return size;
}

size_t write_frame(const Source *sources, size_t count, size_t row, uint8_t *frame) {
    uint8_t varint[10], *body = frame + LENGTH, *at = body;
    for (const Source *source = sources; source < sources + count; source++) {
        Sizes sizes = sizes_of(source, row, varint);
        at = put_field(put_head(at, 1, sizes.entry), 1, source->key);
        at = put_head(put_head(at, 2, sizes.feature), sizes.list_number, sizes.list);
        at = put_field(put_field(at, 1, sizes.payload), 14, source->encoding);
    }
    uint32_t checksum = crc32c_copy((Copy){body, body, at - body, at});
    *at = TRAILER_TAG;
    memcpy(at + 1, &checksum, sizeof checksum);
    store64(frame, at + TRAILER - body);
    return at + TRAILER - frame;
}
