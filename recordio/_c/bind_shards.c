#include "bindings.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guard.h"
#include "shards.h"

#define CAPSULE "recordio.table"
/* For a shorter read, giving up the GIL risks a longer wait than the read itself. */
#define WORTH_RELEASING (16 << 10)
/* An .idx file up to this size is copied, which takes no more memory and saves a mapping. */
#define SMALL_OFFSETS 4096

static _Atomic Py_ssize_t mappings; /* Of all the tables in the process. */

static void unmap(Slice *file) {
    if (!file->data) return;
    munmap((void *)file->data, file->size);
    file->data = NULL;
    mappings--;
}

static void release(Shard *shard) {
    unmap(&shard->part);
    if (shard->offsets.size > SMALL_OFFSETS) unmap(&shard->offsets);
    else free((void *)shard->offsets.data);
    shard->offsets.data = NULL;
    free(shard->part_path);
    free(shard->offsets_path);
    shard->part_path = shard->offsets_path = NULL;
}

static void free_table(PyObject *capsule) {
    Table *table = PyCapsule_GetPointer(capsule, CAPSULE);
    for (size_t i = 0; i < table->count; i++) release(&table->shards[i]);
    free(table);
}

BINDING(new_table) {
    Py_buffer starts;
    if (!PyArg_ParseTuple(arguments, "y*", &starts)) return NULL;
    size_t count = MAX(starts.len / sizeof(int64_t), 1) - 1;
    Table *table = calloc(1, sizeof(Table) + count * sizeof(Shard) + starts.len + sizeof(int64_t));
    if (table) {
        Shard *shards = (Shard *)(table + 1);
        *table = (Table){count, memcpy(shards + count, starts.buf, starts.len), shards};
    }
    PyBuffer_Release(&starts);
    PyObject *capsule = table ? PyCapsule_New(table, CAPSULE, free_table) : PyErr_NoMemory();
    if (!capsule) free(table);
    return capsule;
}

static int to_table(PyObject *capsule, const Table **table) {
    return (*table = PyCapsule_GetPointer(capsule, CAPSULE)) != NULL;
}

static bool map_file(int descriptor, Slice *file) {
    void *data = mmap(NULL, file->size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED) return false;
    file->data = data;
    mappings++;
    return true;
}

static bool load_offsets(int descriptor, Slice *file) {
    if (file->size > SMALL_OFFSETS) return map_file(descriptor, file);
    uint8_t *copy = malloc(file->size);
    file->data = copy;
    return copy && pread(descriptor, copy, file->size, 0) == (ssize_t)file->size;
}

typedef struct {
    int descriptor;
    const char *path;
} File;

/* The budget, some file systems and a limit on address space each rule mapping out. */
static bool open_shard(Shard *shard, File part, File offsets, Py_ssize_t budget) {
    struct stat part_status, offsets_status;
    if (fstat(part.descriptor, &part_status) || fstat(offsets.descriptor, &offsets_status))
        return false;
    shard->part.size = part_status.st_size;
    shard->offsets.size = offsets_status.st_size;
    if (mappings + 2 <= budget && map_file(part.descriptor, &shard->part) &&
        load_offsets(offsets.descriptor, &shard->offsets))
        return true;
    release(shard);
    return (shard->part_path = strdup(part.path)) && (shard->offsets_path = strdup(offsets.path));
}

BINDING(open_shard) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* For a Python without the GIL. */
    const Table *table;
    Py_ssize_t number, budget;
    File part, offsets;
    int checksummed;
    unsigned salt;
    if (!PyArg_ParseTuple(arguments, "O&n(iy)(iy)Ipn", to_table, &table, &number, &part.descriptor,
                          &part.path, &offsets.descriptor, &offsets.path, &salt, &checksummed,
                          &budget))
        return NULL;
    if ((size_t)number >= table->count) return PyErr_Format(PyExc_IndexError, "no such shard");
    Shard *shard = &table->shards[number];
    pthread_mutex_lock(&lock);
    guard_init();
    if (!shard->is_open) {
        release(shard);
        shard->salt = salt;
        shard->checksummed = checksummed;
        shard->is_open = open_shard(shard, part, offsets, budget);
    }
    pthread_mutex_unlock(&lock);
    Py_RETURN_NONE;
}

static bool fetched(Request *request) {
    bool succeeded = true;
    if (request->needs_fetching) {
        Py_BEGIN_ALLOW_THREADS
        succeeded = fetch_records(request);
        Py_END_ALLOW_THREADS
    }
    return succeeded;
}

static PyObject *message_for(Span *span) {
    PyObject *message = PyBytes_FromStringAndSize(NULL, span->size);
    if (message) span->target = (uint8_t *)PyBytes_AsString(message);
    return message;
}

/* Fills `result`, whose buffers are the spans' targets, and returns it; or drops it for None. */
static PyObject *copy_into(PyObject *result, Request *request) {
    bool releases = request->count > 1 || request->total_size >= WORTH_RELEASING;
    PyThreadState *thread = releases ? PyEval_SaveThread() : NULL;
    bool copied = copy_records(request);
    if (thread) PyEval_RestoreThread(thread);
    if (copied) return result;
    Py_DECREF(result);
    Py_RETURN_NONE;
}

BINDING(read_message) {
    Span span = {0};
    long long record;
    int verify;
    Py_ssize_t limit;
    const Table *table;
    if (!PyArg_ParseTuple(arguments, "O&Lpn", to_table, &table, &record, &verify, &limit))
        return NULL;
    Request request = {table, &(int64_t){record}, 1, verify, limit, .spans = &span};
    PyObject *message;
    if (!locate_records(&request) || !fetched(&request)) message = Py_NewRef(Py_None);
    else if ((message = message_for(&span))) message = copy_into(message, &request);
    free_fetched(&request);
    return message;
}

/* Parses the arguments that batch reads share, locates the records, and runs `action`. */
static PyObject *with_request(PyObject *arguments, PyObject *(*action)(Request *, PyObject *)) {
    const Table *table;
    Py_buffer records;
    int verify;
    Py_ssize_t limit;
    PyObject *extra = NULL, *result;
    if (!PyArg_ParseTuple(arguments, "O&y*pn|O!", to_table, &table, &records, &verify, &limit,
                          &PyTuple_Type, &extra))
        return NULL;
    size_t count = records.len / sizeof(int64_t);
    Request request = {table, records.buf, count, verify, limit,
                       .spans = calloc(count + 1, sizeof(Span))};
    if (!request.spans) result = PyErr_NoMemory();
    else if (locate_records(&request)) result = action(&request, extra);
    else result = Py_NewRef(Py_None);
    free_fetched(&request);
    free(request.spans);
    PyBuffer_Release(&records);
    return result;
}

static PyObject *read_messages(Request *request, PyObject *Py_UNUSED(extra)) {
    if (!fetched(request)) Py_RETURN_NONE;
    PyObject *messages = PyList_New(request->count);
    for (size_t i = 0; messages && i < request->count; i++) {
        PyObject *message = message_for(&request->spans[i]);
        if (message) PyList_SetItem(messages, i, message);
        else Py_CLEAR(messages);
    }
    return messages ? copy_into(messages, request) : NULL;
}

static PyObject *read_ahead(Request *request, PyObject *Py_UNUSED(extra)) {
    Py_BEGIN_ALLOW_THREADS
    advise_records(request, 0);
    Py_END_ALLOW_THREADS
    Py_RETURN_TRUE;
}

BINDING(read_messages) { return with_request(arguments, read_messages); }
BINDING(read_ahead) { return with_request(arguments, read_ahead); }
BINDING(gather) { return with_request(arguments, gather_columns); }
