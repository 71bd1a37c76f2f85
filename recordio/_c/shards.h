/* Checked reads from parts and their .idx files. Nothing in either is trusted. */
#pragma once
#include "common.h"

typedef struct {
    Slice part, offsets; /* Only their sizes, where the shard is not mapped. */
    char *part_path, *offsets_path; /* Only where it is not mapped. */
    uint32_t salt;
    bool checksummed;
    _Atomic bool is_open; /* Set last, as readers run without the GIL. */
} Shard;

INLINE bool is_mapped(const Shard *shard) { return !shard->part_path; }

typedef struct {
    size_t count;
    const int64_t *starts; /* Each shard's first record, then the total. */
    Shard *shards;
} Table;

typedef struct {
    const Shard *shard;
    size_t entry; /* Its position in the .idx file. */
    const uint8_t *frame; /* In the mapping, or else in a copy that free_fetched frees. */
    size_t size; /* Of the message. */
    uint32_t checksum;
    uint8_t *target;
} Span;

/* A field of every record, and the batch that it is gathered into, `size` bytes a row. */
typedef struct Column {
    bool (*store)(const struct Column *column, Slice feature, size_t row);
    const void *context; /* Whatever else `store` needs. */
    uint8_t *batch;
    size_t size;
    const int64_t *rows; /* The row of each record, unless that is its place among them. */
} Column;

/* For fields that are copied as they are. The context is the Slice of the encoding that each must have. */
bool store_value(const Column *column, Slice feature, size_t row);

typedef struct {
    const Table *table;
    const int64_t *records;
    size_t count;
    bool verify;
    size_t limit;
    Span *spans; /* `count` of them, which locate_records fills. */
    size_t total_size, largest_size;
    bool needs_fetching;
} Request;

/* Each gives false for damage, for a shard that is not open, and for a lack of memory. */
bool locate_records(Request *request);
/* Reads the frames that lie in shards that are not mapped. It follows locate_records. */
bool fetch_records(Request *request);
/* Into each span's target. */
bool copy_records(Request *request);
/* Each record is copied and checked before it is looked at. */
bool gather_records(Request *request, const Slice *names, const Column *columns, size_t count);

void free_fetched(const Request *request);

/* Asks the system to start reading the located records of mapped shards from disk. */
void advise_records(const Request *request, size_t first);
