#include "pieces.h"

#include "record.h"

static bool is_named(Slice dtype, const char *name) {
    return is_same(dtype, (Slice){(const uint8_t *)name, strlen(name)});
}

/* Of a dtype such as "<u2". It is 0 for any that is not a plain number. */
static size_t item_size(Slice dtype) {
    bool is_plain = dtype.size == 3 && dtype.data[0] != '>' && memchr("biuf", dtype.data[1], 4);
    return is_plain && memchr("1248", dtype.data[2], 4) ? dtype.data[2] - '0' : 0;
}

#define WIDEN(name, Type)                                        \
    if (is_named(dtype, name)) {                                 \
        for (size_t i = 0; i < count; i++) {                     \
            Type item;                                           \
            memcpy(&item, items + i * sizeof item, sizeof item); \
            store64(out + 8 * i, (int64_t)item);                 \
        }                                                        \
        return true;                                             \
    }

static bool widen(Slice dtype, const uint8_t *restrict items, size_t count, uint8_t *restrict out) {
    WIDEN("<u2", uint16_t)
    WIDEN("<u4", uint32_t)
    WIDEN("<i4", int32_t)
    WIDEN("<i2", int16_t)
    WIDEN("|u1", uint8_t)
    WIDEN("|i1", int8_t)
    WIDEN("|b1", uint8_t)
    return false;
}

static bool copy_items(Slice payload, Slice stored, Slice wanted, Piece piece, uint8_t *out) {
    size_t size = item_size(stored);
    if (!size || (uint64_t)piece.start + piece.count > payload.size / size) return false;
    const uint8_t *items = payload.data + piece.start * size;
    if (!is_same(stored, wanted)) return is_named(wanted, "<i8") && widen(stored, items, piece.count, out);
    memcpy(out, items, piece.count * size);
    return true;
}

static bool copy_varints(const Feature *feature, Slice wanted, Piece piece, uint8_t *out) {
    bool is_wide = is_named(wanted, "<i8");
    if (!is_wide && !is_named(wanted, "|b1")) return false;
    Slice rest = feature->payload;
    for (int64_t at = -piece.start; at < piece.count; at++) {
        uint64_t bits;
        if (!take_varint(&rest, &bits)) return false;
        if (at < 0) continue;
        if (is_wide) store64(out + 8 * at, feature->list == LIST_INT32 ? (uint64_t)(int32_t)bits : bits);
        else if (bits > 1) return false;
        else out[at] = bits;
    }
    return true;
}

bool store_piece(const Column *column, Slice serialised, size_t row) {
    const Pieces *all = column->context;
    Piece piece = all->pieces[row];
    size_t size = item_size(all->dtype);
    Feature feature;
    Encoding encoding;
    if (!size || (piece.start | piece.count | piece.place) < 0 ||
        (uint64_t)piece.place + piece.count > column->size / size || !parse_feature(serialised, &feature) ||
        !feature.is_single || !parse_encoding(feature.encoding, &encoding) || encoding.lz4_size)
        return false;
    uint8_t *out = column->batch + piece.place * size;
    if (feature.list >= LIST_INT32) return copy_varints(&feature, all->dtype, piece, out);
    return feature.list == LIST_BYTES && encoding.kind == KIND_ARRAY &&
           copy_items(feature.payload, encoding.dtype, all->dtype, piece, out);
}
