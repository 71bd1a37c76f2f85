/* Checked reads from mapped parts and their .idx files. Nothing in either is trusted. */
#pragma once
#include "common.h"

typedef struct {
    Slice part, offsets;
    uint32_t salt;
    bool checksummed;
    _Atomic bool is_mapped; /* Set last, as readers run without the GIL. */
} Shard;

typedef struct {
    size_t count;
    const int64_t *starts; /* Each shard's first record, then the total. */
    Shard *shards;
} Table;

typedef struct {
    const Shard *shard;
    const uint8_t *entry, *frame;
    size_t size; /* Of the message. */
    uint32_t checksum;
    uint8_t *target;
} Span;

/* A field of the same size in every record, and the batch that it is gathered into. */
typedef struct {
    Slice encoding;
    uint8_t *batch;
    size_t size;
} Column;

typedef struct {
    const Table *table;
    const int64_t *records;
    size_t count;
    bool verify;
    size_t limit;
    Span *spans; /* `count` of them, which locate_records fills. */
    size_t total_size, largest_size;
} Request;

/* Each gives false for damage, for a shard that is not mapped, and for a lack of memory. */
bool locate_records(Request *request);
/* Into each span's target. */
bool copy_records(Request *request);
bool gather_records(Request *request, const Slice *names, const Column *columns, size_t count);

/* Asks the system to start reading the located records from disk. */
void advise_records(const Request *request, size_t first);
