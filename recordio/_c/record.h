/* Finds values in an OFRecord message as our writer lays it out.
   Anything else, valid or not, gives false and is left to the protobuf library. */
#pragma once
#include "common.h"

enum { LIST_BYTES = 1, LIST_FLOAT, LIST_DOUBLE, LIST_INT32, LIST_INT64 };
enum { KIND_STR = 1, KIND_BYTES, KIND_BOOL, KIND_INT, KIND_FLOAT, KIND_SCALAR, KIND_ARRAY, KIND_IMAGE };
enum { KIND_NONE = 9, KIND_DICT, KIND_LIST };
/* Of a frame. */
enum { LENGTH = 8, TRAILER = 5, TRAILER_TAG = 0x7D };

#define VARINT(field) ((field) << 3)
#define DELIMITED(field) ((field) << 3 | 2)
#define FIXED32(field) ((field) << 3 | 5)

INLINE bool take_varint(Slice *from, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < from->size && i < 10; i++) {
        *value |= (uint64_t)(from->data[i] & 127) << 7 * i;
        if (from->data[i] < 128) {
            from->data += i + 1;
            from->size -= i + 1;
            return true;
        }
    }
    return false;
}

/* Every tag of ours is one byte. */
INLINE bool take_tag(Slice *from, uint8_t tag) {
    if (!from->size || from->data[0] != tag) return false;
    from->data++;
    from->size--;
    return true;
}

/* Takes the field if it comes next and is whole; otherwise leaves `from` as it is. */
INLINE bool take_field(Slice *from, int field, Slice *content) {
    Slice rest = *from;
    uint64_t size;
    if (!take_tag(&rest, DELIMITED(field)) || !take_varint(&rest, &size) || size > rest.size)
        return false;
    *content = (Slice){rest.data, size};
    *from = (Slice){rest.data + size, rest.size - size};
    return true;
}

typedef struct {
    int list;
    bool is_single; /* The list message has one field, which is `payload`. */
    Slice content; /* The list message. */
    Slice payload;
    Slice encoding;
} Feature;

typedef struct {
    uint64_t kind;
    bool is_plain; /* Neither a list nor compressed. */
    bool is_list;
    uint64_t lz4_size;
    Slice dtype;
    Slice shape;
    Slice seek_table;
} Encoding;

/* An image as a record holds it. */
typedef struct {
    Slice file, table;
    int width, height; /* Upright. */
} StoredImage;

/* Sets `features[i]` to the serialised feature named `names[i]`. */
bool find_features(Slice message, const Slice *names, size_t count, Slice *features);
bool parse_feature(Slice serialised, Feature *feature);
bool parse_encoding(Slice serialised, Encoding *encoding);
/* The value of an int32 or int64 list that has exactly one. */
bool single_integer(const Feature *feature, int64_t *value);
bool single_image(const Feature *feature, const Encoding *encoding, StoredImage *image);
