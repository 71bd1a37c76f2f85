/* One field of many records at once. Anything unusual gives false, and is left to Python. */
#pragma once
#include "record.h"

enum { MOST_AXES = 8 };

/* Where a serialised feature lies in a buffer of messages. */
typedef struct {
    int64_t start, end;
} Place;

/* recordio/_format/field_view.py has the same layout. */
typedef struct {
    int64_t count; /* Of numbers, of a list's items, or of a single value's bytes. -1 for None. */
    int64_t lz4_size;
    Place payload;
    int64_t shape[MOST_AXES]; /* A list's is its length. */
} Row;

/* What the rows that are not None have in common. */
typedef struct {
    int kind, rank;
    bool is_list;
    Slice dtype;
    int list; /* LIST_INT64 for either list of integers, and 0 where `copy_field` must not be used. */
} Form;

INLINE bool slice_at(Slice buffer, Place place, Slice *slice) {
    if (place.start < 0 || place.end < place.start || (uint64_t)place.end > buffer.size) return false;
    *slice = (Slice){buffer.data + place.start, place.end - place.start};
    return true;
}

INLINE Place place_of(Slice buffer, Slice slice) {
    return (Place){slice.data - buffer.data, slice.data - buffer.data + slice.size};
}

bool describe_field(Slice buffer, const Place *places, size_t count, Row *rows, Form *form);

/* Each value goes to the start of its row, and integers are cut to `item_size`. None is left out. */
bool copy_field(Slice buffer, const Place *places, size_t count, uint8_t *out, size_t row_size,
                size_t item_size);
