#include "field.h"

static size_t item_size_of(int list) { return list == LIST_FLOAT ? 4 : 8; }

static int64_t count_of(const Feature *feature, bool is_list) {
    Slice rest = feature->content, item;
    int64_t count = 0;
    if (feature->list == LIST_BYTES && is_list) {
        while (take_field(&rest, 1, &item)) count++;
        return rest.size ? -1 : count;
    }
    if (!feature->is_single) return rest.size || feature->list == LIST_BYTES ? -1 : 0;
    Slice payload = feature->payload;
    if (feature->list == LIST_BYTES) return payload.size;
    if (feature->list < LIST_INT32) return payload.size / item_size_of(feature->list);
    for (size_t i = 0; i < payload.size; i++) count += payload.data[i] < 128;
    return count;
}

static bool describe(Slice buffer, Slice serialised, Row *row, Form *form) {
    Feature feature;
    Encoding encoding;
    if (!parse_feature(serialised, &feature) || !parse_encoding(feature.encoding, &encoding) ||
        !encoding.kind || encoding.kind > KIND_LIST)
        return false;
    bool is_list = encoding.is_list || encoding.kind == KIND_LIST;
    bool has_items = is_list || encoding.kind == KIND_DICT;
    *form = (Form){encoding.kind, is_list, is_list, encoding.dtype, feature.list};
    *row = (Row){.count = -1, .lz4_size = encoding.lz4_size};
    if (encoding.kind == KIND_NONE) return true;
    if ((row->count = row->shape[0] = count_of(&feature, has_items)) < 0 || row->lz4_size < 0) return false;
    if (feature.is_single) row->payload = place_of(buffer, feature.payload);
    if (form->list == LIST_INT32) form->list = LIST_INT64;
    if (form->list == LIST_BYTES && has_items) form->list = 0;
    if (is_list) return !row->lz4_size;
    for (uint64_t side; encoding.shape.size; row->shape[form->rank++] = side)
        if (form->rank == MOST_AXES || !take_varint(&encoding.shape, &side) || side > INT64_MAX) return false;
    return true;
}

bool describe_field(Slice buffer, const Place *places, size_t count, Row *rows, Form *form) {
    bool is_settled = false; /* An empty list is of any kind. */
    *form = (Form){.kind = KIND_NONE};
    for (size_t i = 0; i < count; i++) {
        Slice serialised;
        Form own;
        if (!slice_at(buffer, places[i], &serialised) || !describe(buffer, serialised, &rows[i], &own))
            return false;
        if (own.kind == KIND_NONE) continue;
        if (form->kind != KIND_NONE &&
            (own.rank != form->rank || own.is_list != form->is_list || (!own.is_list && own.kind != form->kind)))
            return false;
        bool is_empty = own.is_list && !rows[i].count;
        if (!is_settled) *form = own;
        else if (!is_empty && (own.kind != form->kind || own.list != form->list || !is_same(own.dtype, form->dtype)))
            form->list = 0;
        is_settled |= !is_empty;
    }
    return true;
}

static bool copy_integers(const Feature *feature, uint8_t *out, size_t room, size_t item_size) {
    uint64_t bits;
    for (Slice rest = feature->payload; rest.size; out += item_size, room -= item_size) {
        if (item_size > sizeof bits || room < item_size || !take_varint(&rest, &bits)) return false;
        if (feature->list == LIST_INT32) bits = (int32_t)bits;
        if (item_size == sizeof bits) store64(out, bits);
        else memcpy(out, &bits, item_size);
    }
    return true;
}

bool copy_field(Slice buffer, const Place *places, size_t count, uint8_t *out, size_t row_size,
                size_t item_size) {
    for (size_t i = 0; i < count; i++, out += row_size) {
        Slice serialised;
        Feature feature;
        if (!slice_at(buffer, places[i], &serialised) || !parse_feature(serialised, &feature)) return false;
        if (!feature.is_single) continue;
        if (feature.list >= LIST_INT32) {
            if (!copy_integers(&feature, out, row_size, item_size)) return false;
            continue;
        }
        if (feature.payload.size > row_size || feature.payload.size % item_size ||
            (feature.list != LIST_BYTES && item_size != item_size_of(feature.list)))
            return false;
        memcpy(out, feature.payload.data, feature.payload.size);
    }
    return true;
}
