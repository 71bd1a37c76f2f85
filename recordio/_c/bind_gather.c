/* Takes the columns that a gather fills from Python's tuples. */
#include "bindings.h"

#include <stdlib.h>

#include "pieces.h"

/* What a Column points to. */
typedef struct {
    Py_buffer batch, places, keys, is_drawn, spent;
    Slice encoding;
    Pieces pieces;
    Drawing drawing;
} Held;

/* (name, batch, form, colour, recipe, keys, is_drawn, seconds) */
static bool take_drawing(PyObject *given, Py_ssize_t rows, Slice *name, Held *held) {
    PyObject *batch, *form;
    Drawing *drawing = &held->drawing;
    Recipe *recipe = &drawing->recipe;
    if (!PyArg_ParseTuple(given, "y#OOi(y#pL)y*w*w*", &name->data, &name->size, &batch, &form,
                          &drawing->color, &recipe->edits.data, &recipe->edits.size, &recipe->may_reduce,
                          &recipe->most_pixels, &held->keys, &held->is_drawn, &held->spent) ||
        !take_output(batch, form, 4, &held->batch, &drawing->out))
        return false;
    drawing->keys = held->keys.buf;
    drawing->is_drawn = held->is_drawn.buf;
    drawing->spent = held->spent.buf;
    return (held->batch.shape[0] == rows && held->keys.len == 8 * rows && held->is_drawn.len == rows &&
            held->spent.len == sizeof(Seconds)) ||
           PyErr_Format(PyExc_ValueError, "a drawing's buffers do not suit its records");
}

static bool has_places(const Held *held, size_t count) {
    const Py_buffer *places = &held->places;
    return ((size_t)places->len == count * sizeof(int64_t) && (uintptr_t)places->buf % sizeof(int64_t) == 0) ||
           PyErr_Format(PyExc_ValueError, "a column's places do not suit its records");
}

/* (name, encoding, batch, rows, bytes a row) */
static bool take_values(PyObject *given, size_t count, Slice *name, Column *column, Held *held) {
    if (!PyArg_ParseTuple(given, "y#y#w*y*n", &name->data, &name->size, &held->encoding.data,
                          &held->encoding.size, &held->batch, &held->places, &column->size) ||
        !has_places(held, count))
        return false;
    column->rows = held->places.buf;
    size_t length = column->size ? held->batch.len / column->size : INT64_MAX;
    for (size_t i = 0; i < count; i++)
        if ((size_t)column->rows[i] >= length) return PyErr_Format(PyExc_IndexError, "no such row");
    return true;
}

/* (name, dtype, batch, pieces) */
static bool take_pieces(PyObject *given, size_t count, Slice *name, Column *column, Held *held) {
    Slice *dtype = &held->pieces.dtype;
    if (!PyArg_ParseTuple(given, "y#y#w*y*", &name->data, &name->size, &dtype->data, &dtype->size,
                          &held->batch, &held->places))
        return false;
    held->pieces.pieces = held->places.buf;
    column->size = held->batch.len;
    return has_places(held, count * sizeof(Piece) / sizeof(int64_t));
}

/* The length of the tuple tells the three kinds of column apart. */
static bool take_column(PyObject *given, size_t count, Slice *name, Column *column, Held *held) {
    bool is_taken;
    if (PyTuple_Size(given) == 5) {
        *column = (Column){.store = store_value, .context = &held->encoding};
        is_taken = take_values(given, count, name, column, held);
    } else if (PyTuple_Size(given) == 4) {
        *column = (Column){.store = store_piece, .context = &held->pieces};
        is_taken = take_pieces(given, count, name, column, held);
    } else {
        *column = (Column){.store = store_drawing, .context = &held->drawing};
        is_taken = take_drawing(given, count, name, held);
        column->size = held->batch.len / MAX(count, 1);
    }
    column->batch = held->batch.buf;
    return is_taken;
}

PyObject *gather_columns(Request *request, PyObject *wanted) {
    size_t count = wanted ? PyTuple_Size(wanted) : 0;
    Slice *names = calloc(count + 1, sizeof *names);
    Column *columns = calloc(count + 1, sizeof *columns);
    Held *held = calloc(count + 1, sizeof *held);
    bool is_ready = (names && columns && held) || PyErr_NoMemory(), gathered = false;
    for (size_t i = 0; is_ready && i < count; i++)
        is_ready = take_column(PyTuple_GetItem(wanted, i), request->count, &names[i], &columns[i], &held[i]);
    if (is_ready) {
        Py_BEGIN_ALLOW_THREADS
        gathered = fetch_records(request) && gather_records(request, names, columns, count);
        Py_END_ALLOW_THREADS
    }
    for (size_t i = 0; held && i < count; i++) {
        PyBuffer_Release(&held[i].batch);
        PyBuffer_Release(&held[i].places);
        PyBuffer_Release(&held[i].keys);
        PyBuffer_Release(&held[i].is_drawn);
        PyBuffer_Release(&held[i].spent);
    }
    free(names);
    free(columns);
    free(held);
    return is_ready ? PyBool_FromLong(gathered) : NULL;
}
