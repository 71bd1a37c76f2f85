/* Finds values in an OFRecord message as our writer lays it out.
   Anything else, valid or not, gives false and is left to the protobuf library. */
#pragma once
#include "common.h"

enum { LIST_BYTES = 1, LIST_FLOAT, LIST_DOUBLE, LIST_INT32, LIST_INT64 };
enum { KIND_STR = 1, KIND_BYTES, KIND_BOOL, KIND_INT, KIND_FLOAT, KIND_SCALAR, KIND_ARRAY, KIND_IMAGE };

typedef struct {
    int list;
    bool is_single; /* The list message has one field, which is `payload`. */
    Slice payload;
    Slice encoding;
} Feature;

typedef struct {
    uint64_t kind;
    bool is_plain; /* Neither a list nor compressed. */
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
