#include "shards.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "crc32c.h"
#include "guard.h"
#include "record.h"

enum { OFFSETS_HEADER = 64, ENTRY = 12 };

/* Linux reads no more than the device's read-ahead size for one hint; this is the usual least. */
#define ADVICE_BYTES (128 << 10)

static size_t shard_of(const Table *table, int64_t record) {
    size_t low = 0;
    for (size_t count = table->count; count > 1; count -= count / 2)
        low += table->starts[low + count / 2] <= record ? count / 2 : 0;
    return low;
}

/* Completes `span` from its entry and the offset of the next. */
INLINE bool take_entry(Request *request, Span *span, const uint8_t *entry, uint64_t *start) {
    *start = load64(entry);
    uint64_t end = load64(entry + ENTRY);
    size_t least = LENGTH + (span->shard->checksummed ? TRAILER : 0);
    if (end > span->shard->part.size || *start > end || end - *start <= least) return false;
    span->size = end - *start - LENGTH;
    span->checksum ^= load32(entry + 8);
    request->total_size += span->size;
    request->largest_size = MAX(request->largest_size, span->size);
    return span->size <= request->limit;
}

static bool locate(void *argument) {
    Request *request = argument;
    const Table *table = request->table;
    /* Two passes, so that the cache misses on the entries overlap. */
    for (size_t i = 0; i < request->count; i++) {
        int64_t record = request->records[i];
        if (record < 0 || record >= table->starts[table->count]) return false;
        size_t number = shard_of(table, record);
        const Shard *shard = &table->shards[number];
        uint64_t within = record - table->starts[number];
        if (!shard->is_open || shard->offsets.size < OFFSETS_HEADER ||
            within + 2 > (shard->offsets.size - OFFSETS_HEADER) / ENTRY)
            return false;
        size_t entry = OFFSETS_HEADER + ENTRY * within;
        request->spans[i] = (Span){.shard = shard, .entry = entry, .checksum = shard->salt ^ within};
        if (is_mapped(shard)) __builtin_prefetch(shard->offsets.data + entry);
        else request->needs_fetching = true;
    }
    for (Span *span = request->spans; span < request->spans + request->count; span++) {
        uint64_t start;
        if (!is_mapped(span->shard)) continue;
        if (!take_entry(request, span, span->shard->offsets.data + span->entry, &start)) return false;
        span->frame = span->shard->part.data + start;
    }
    return true;
}

bool locate_records(Request *request) { return guarded(locate, request); }

static bool fetch(Request *request, Span *span, int part, int offsets) {
    uint8_t entry[ENTRY + sizeof(uint64_t)], *frame;
    uint64_t start;
    return pread(offsets, entry, sizeof entry, span->entry) == sizeof entry &&
           take_entry(request, span, entry, &start) &&
           (span->frame = frame = malloc(LENGTH + span->size)) &&
           pread(part, frame, LENGTH + span->size, start) == (ssize_t)(LENGTH + span->size);
}

bool fetch_records(Request *request) {
    if (!request->needs_fetching) return true;
    bool fetched = true;
    for (Span *span = request->spans, *last = span + request->count; fetched && span < last;) {
        const Shard *shard = span->shard;
        if (is_mapped(shard)) {
            span++;
            continue;
        }
        int part = open(shard->part_path, O_RDONLY | O_CLOEXEC);
        int offsets = open(shard->offsets_path, O_RDONLY | O_CLOEXEC);
        for (; fetched && span < last && span->shard == shard; span++)
            fetched = fetch(request, span, part, offsets);
        if (part >= 0) close(part);
        if (offsets >= 0) close(offsets);
    }
    return fetched;
}

void free_fetched(const Request *request) {
    for (size_t i = 0; request->needs_fetching && i < request->count; i++) {
        const Span *span = &request->spans[i];
        if (span->frame && !is_mapped(span->shard)) free((void *)span->frame);
    }
}

void advise_records(const Request *request, size_t first) {
    uintptr_t page = sysconf(_SC_PAGESIZE);
    const Span *span = request->spans + first, *last = request->spans + request->count;
    while (span < last) {
        const Shard *shard = span->shard;
        if (!is_mapped(shard)) {
            span++;
            continue;
        }
        uintptr_t start = (uintptr_t)span->frame / page * page, end = start;
        for (; span < last && span->shard == shard; span++) {
            uintptr_t frame = (uintptr_t)span->frame;
            if (frame < start || frame > end + page) break;
            end = MAX(end, frame + LENGTH + span->size);
        }
        for (; start < end; start += ADVICE_BYTES)
            madvise((void *)start, MIN(end - start, ADVICE_BYTES), MADV_WILLNEED);
    }
}

/* A hint for a small record costs more than reading it from memory. So small records are
   hinted only once the clock shows that some came from the disk. One wait may be the scheduler's. */
typedef struct {
    bool advised;
    int waits;
    int64_t deadline;
} DiskWatch;

static void watch_disk(DiskWatch *watch, const Request *request, size_t next) {
    enum { EVERY = 4, SLOW_NANOSECONDS = 60000, LARGE_RECORD = 32 << 10 };
    if (watch->advised || next % EVERY || request->count == 1) return;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t now = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
    if (next ? now > watch->deadline && watch->waits++ : request->total_size / request->count >= LARGE_RECORD) {
        advise_records(request, next);
        watch->advised = true;
    }
    watch->deadline = now + SLOW_NANOSECONDS;
}

static void copy_unchecked(Copy copy) {
    for (size_t at = 0; at < MIN(copy.size, 4096); at += 64) __builtin_prefetch(copy.next + at);
    memcpy(copy.target, copy.source, copy.size);
}

/* The checks look at the copy, so a file that changes meanwhile cannot slip past them. */
static bool copy_checked(const Request *request, size_t i, uint8_t *target) {
    const Span *span = &request->spans[i], *next = i + 1 < request->count ? span + 1 : span;
    const uint8_t *message = span->frame + LENGTH;
    size_t body = span->size - (span->shard->checksummed ? TRAILER : 0);
    if (load64(span->frame) != span->size) return false;
    Copy copy = {target, message, body, next->frame};
    if (!request->verify) copy_unchecked(copy);
    else if (crc32c_copy(copy) != span->checksum) return false;
    if (!span->shard->checksummed) return true;
    memcpy(target + body, message + body, TRAILER);
    return target[body] == TRAILER_TAG && load32(target + body + 1) == span->checksum;
}

static bool copy(void *argument) {
    const Request *request = argument;
    DiskWatch watch = {0};
    for (size_t i = 0; i < request->count; i++) {
        watch_disk(&watch, request, i);
        if (!copy_checked(request, i, request->spans[i].target)) return false;
    }
    return true;
}

bool copy_records(Request *request) { return guarded(copy, request); }

typedef struct {
    const Request *request;
    const Slice *names;
    const Column *columns;
    size_t count;
    Slice *features;
    uint8_t *message;
} Gather;

bool store_value(const Column *column, Slice serialised, size_t row) {
    const Slice *encoding = column->context;
    Feature feature;
    if (!parse_feature(serialised, &feature) || !feature.is_single || !is_same(feature.encoding, *encoding))
        return false;
    uint8_t *target = column->batch + row * column->size;
    if (feature.list == LIST_INT32 || feature.list == LIST_INT64) {
        int64_t value;
        if (column->size > sizeof value || !single_integer(&feature, &value)) return false;
        memcpy(target, &value, column->size);
        return true;
    }
    /* An int too large for int64 is text in a bytes list, which is never as short as 8 bytes. */
    if (feature.payload.size != column->size) return false;
    memcpy(target, feature.payload.data, column->size);
    return true;
}

static bool gather(void *argument) {
    const Gather *job = argument;
    const Request *request = job->request;
    DiskWatch watch = {0};
    for (size_t row = 0; row < request->count; row++) {
        const Span *span = &request->spans[row];
        watch_disk(&watch, request, row);
        if (!copy_checked(request, row, job->message)) return false;
        Slice message = {job->message, span->size};
        if (!find_features(message, job->names, job->count, job->features)) return false;
        for (size_t i = 0; i < job->count; i++) {
            const Column *column = &job->columns[i];
            if (!column->store(column, job->features[i], column->rows ? (size_t)column->rows[row] : row))
                return false;
        }
    }
    return true;
}

bool gather_records(Request *request, const Slice *names, const Column *columns, size_t count) {
    Gather job = {request, names, columns, count, malloc((count + 1) * sizeof(Slice)),
                  malloc(request->largest_size + 1)};
    bool succeeded = job.features && job.message && guarded(gather, &job);
    free(job.features);
    free(job.message);
    return succeeded;
}
