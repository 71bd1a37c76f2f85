#include "record.h"

#include <stdlib.h>

/* The wanted names, chained by their hash. A link is a name's position plus one; 0 ends a chain. */
typedef struct {
    const Slice *names;
    size_t mask, *heads, *next;
} NameTable;

/* So few names share one chain, as comparing with each costs less than a hash. */
#define FEW_NAMES 8

INLINE size_t *chain_of(const NameTable *table, Slice name) {
    if (!table->mask) return table->heads;
    uint32_t hash = 2166136261u; /* FNV-1a. */
    for (size_t i = 0; i < name.size; i++) hash = (hash ^ name.data[i]) * 16777619u;
    return &table->heads[(hash ^ hash >> 16) & table->mask];
}

static bool match_entries(Slice message, const NameTable *table, Slice *features) {
    Slice entry, key, value, unused;
    while (take_field(&message, 1, &entry)) {
        if (!take_field(&entry, 1, &key) || !take_field(&entry, 2, &value) || entry.size)
            return false;
        for (size_t link = *chain_of(table, key); link; link = table->next[link - 1]) {
            Slice name = table->names[link - 1];
            if (is_same(key, name))
                features[link - 1] = value;
        }
    }
    take_field(&message, 14, &unused); /* The classes. */
    take_field(&message, 13, &unused); /* The checksums of blocks. */
    return take_tag(&message, FIXED32(15)) && message.size == 4;
}

bool find_features(Slice message, const Slice *names, size_t count, Slice *features) {
    size_t chains = 1, few[1 + FEW_NAMES] = {0};
    while (count > FEW_NAMES && chains < 2 * count) chains *= 2;
    size_t *links = chains == 1 ? few : calloc(chains + count, sizeof *links);
    if (!links) return false;
    NameTable table = {names, chains - 1, links, links + chains};
    for (size_t i = 0; i < count; i++) {
        size_t *head = chain_of(&table, names[i]);
        table.next[i] = *head;
        *head = i + 1;
        features[i] = (Slice){NULL, 0};
    }
    bool found = match_entries(message, &table, features);
    for (size_t i = 0; i < count; i++) found &= features[i].data != NULL;
    if (links != few) free(links);
    return found;
}

bool parse_feature(Slice serialised, Feature *feature) {
    Slice list;
    feature->list = serialised.size ? serialised.data[0] >> 3 : 0;
    if (feature->list < LIST_BYTES || feature->list > LIST_INT64 ||
        !take_field(&serialised, feature->list, &list))
        return false;
    feature->content = list;
    feature->is_single = take_field(&list, 1, &feature->payload) && !list.size;
    return take_field(&serialised, 14, &feature->encoding) && !serialised.size;
}

bool parse_encoding(Slice serialised, Encoding *encoding) {
    *encoding = (Encoding){0};
    uint64_t is_list = 0;
    if (!take_tag(&serialised, VARINT(1)) || !take_varint(&serialised, &encoding->kind)) return false;
    if (take_tag(&serialised, VARINT(2)) && !take_varint(&serialised, &is_list)) return false;
    take_field(&serialised, 3, &encoding->dtype);
    take_field(&serialised, 4, &encoding->shape);
    if (take_tag(&serialised, VARINT(5)) && !(take_varint(&serialised, &encoding->lz4_size) && encoding->lz4_size))
        return false;
    take_field(&serialised, 6, &encoding->seek_table);
    encoding->is_list = is_list;
    encoding->is_plain = !is_list && !encoding->lz4_size;
    return !serialised.size;
}

bool single_integer(const Feature *feature, int64_t *value) {
    if (!feature->is_single || (feature->list != LIST_INT32 && feature->list != LIST_INT64))
        return false;
    Slice rest = feature->payload;
    uint64_t bits;
    if (!take_varint(&rest, &bits) || rest.size) return false;
    *value = feature->list == LIST_INT32 ? (int32_t)bits : (int64_t)bits;
    return true;
}

bool single_image(const Feature *feature, const Encoding *encoding, StoredImage *image) {
    Slice shape = encoding->shape;
    uint64_t height, width;
    if (encoding->kind != KIND_IMAGE || !encoding->is_plain || !feature->is_single ||
        feature->list != LIST_BYTES || !take_varint(&shape, &height) || !take_varint(&shape, &width) ||
        shape.size || MAX(width, height) > INT32_MAX)
        return false;
    *image = (StoredImage){feature->payload, encoding->seek_table, width, height};
    return true;
}
