#include "bindings.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "guard.h"
#include "shards.h"

#define CAPSULE "recordio.table"
/* For a shorter read, giving up the GIL risks a longer wait than the read itself. */
#define WORTH_RELEASING (16 << 10)

static void unmap(Slice mapping) {
    if (mapping.data) munmap((void *)mapping.data, mapping.size);
}

static void free_table(PyObject *capsule) {
    Table *table = PyCapsule_GetPointer(capsule, CAPSULE);
    for (size_t i = 0; i < table->count; i++) {
        unmap(table->shards[i].part);
        unmap(table->shards[i].offsets);
    }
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

static bool map_file(int descriptor, Slice *mapping) {
    struct stat status;
    if (fstat(descriptor, &status)) return false;
    if (!status.st_size) return true;
    void *data = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data != MAP_FAILED) *mapping = (Slice){data, status.st_size};
    return data != MAP_FAILED;
}

BINDING(map_shard) {
    const Table *table;
    Py_ssize_t number;
    int part_file, offsets_file, checksummed;
    unsigned salt;
    if (!PyArg_ParseTuple(arguments, "O&niiIp", to_table, &table, &number, &part_file,
                          &offsets_file, &salt, &checksummed))
        return NULL;
    if ((size_t)number >= table->count) return PyErr_Format(PyExc_IndexError, "no such shard");
    Shard *shard = &table->shards[number];
    if (shard->is_mapped) Py_RETURN_TRUE;
    Slice part = {0}, offsets = {0};
    if (!map_file(part_file, &part) || !map_file(offsets_file, &offsets)) {
        unmap(part);
        Py_RETURN_FALSE;
    }
    guard_init();
    shard->part = part;
    shard->offsets = offsets;
    shard->salt = salt;
    shard->checksummed = checksummed;
    shard->is_mapped = true;
    Py_RETURN_TRUE;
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
    Span span;
    long long record;
    int verify;
    Py_ssize_t limit;
    const Table *table;
    if (!PyArg_ParseTuple(arguments, "O&Lpn", to_table, &table, &record, &verify, &limit))
        return NULL;
    Request request = {table, &(int64_t){record}, 1, verify, limit, &span, 0, 0};
    if (!locate_records(&request)) Py_RETURN_NONE;
    PyObject *message = message_for(&span);
    return message ? copy_into(message, &request) : NULL;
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
    Request request = {table, records.buf, count, verify, limit, calloc(count + 1, sizeof(Span)), 0, 0};
    if (!request.spans) result = PyErr_NoMemory();
    else if (locate_records(&request)) result = action(&request, extra);
    else result = Py_NewRef(Py_None);
    free(request.spans);
    PyBuffer_Release(&records);
    return result;
}

static PyObject *read_messages(Request *request, PyObject *Py_UNUSED(extra)) {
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

static PyObject *gather(Request *request, PyObject *wanted) {
    size_t count = wanted ? PyTuple_Size(wanted) : 0, parsed = 0;
    Slice *names = calloc(count + 1, sizeof *names);
    Column *columns = calloc(count + 1, sizeof *columns);
    Py_buffer *batches = calloc(count + 1, sizeof *batches);
    if (!names || !columns || !batches) PyErr_NoMemory();
    for (; !PyErr_Occurred() && parsed < count; parsed++) {
        Column *column = &columns[parsed];
        if (!PyArg_ParseTuple(PyTuple_GetItem(wanted, parsed), "y#y#w*", &names[parsed].data,
                              &names[parsed].size, &column->encoding.data, &column->encoding.size,
                              &batches[parsed]))
            break;
        column->batch = batches[parsed].buf;
        column->size = batches[parsed].len / MAX(request->count, 1);
    }
    bool gathered = false;
    if (!PyErr_Occurred()) {
        Py_BEGIN_ALLOW_THREADS
        gathered = gather_records(request, names, columns, count);
        Py_END_ALLOW_THREADS
    }
    while (parsed) PyBuffer_Release(&batches[--parsed]);
    free(names);
    free(columns);
    free(batches);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(gathered);
}

BINDING(read_messages) { return with_request(arguments, read_messages); }
BINDING(read_ahead) { return with_request(arguments, read_ahead); }
BINDING(gather) { return with_request(arguments, gather); }
