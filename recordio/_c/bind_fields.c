#include "bindings.h"

#include "field.h"
#include "framer.h"

bool are_places(const Py_buffer *buffer) {
    return (buffer->len % sizeof(Place) == 0 && (uintptr_t)buffer->buf % _Alignof(Place) == 0) ||
           PyErr_Format(PyExc_ValueError, "places are pairs of int64");
}

static bool locate(Slice buffer, const Place *messages, size_t rows, Slice *names, size_t count,
                   Place *places) {
    Slice message, *features = names + count;
    for (size_t row = 0; row < rows; row++) {
        if (!slice_at(buffer, messages[row], &message) || !find_features(message, names, count, features))
            return false;
        for (size_t i = 0; i < count; i++) places[i * rows + row] = place_of(buffer, features[i]);
    }
    return true;
}

BINDING(locate_fields) {
    Py_buffer buffer, messages, places;
    PyObject *wanted;
    if (!PyArg_ParseTuple(arguments, "y*y*O!w*", &buffer, &messages, &PyTuple_Type, &wanted, &places))
        return NULL;
    size_t count = PyTuple_Size(wanted);
    Slice *names = PyMem_Malloc(2 * count * sizeof *names);
    bool found = (names || PyErr_NoMemory()) && are_places(&messages) && are_places(&places) &&
                 (size_t)places.len == count * messages.len;
    for (size_t i = 0; found && i < count; i++) found = slice_of_bytes(PyTuple_GetItem(wanted, i), &names[i]);
    found = found && locate(slice_of(&buffer), messages.buf, messages.len / sizeof(Place), names, count, places.buf);
    PyMem_Free(names);
    PyBuffer_Release(&buffer);
    PyBuffer_Release(&messages);
    PyBuffer_Release(&places);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(found);
}

BINDING(describe_field) {
    Py_buffer buffer, places, rows;
    if (!PyArg_ParseTuple(arguments, "y*y*w*", &buffer, &places, &rows)) return NULL;
    size_t count = places.len / sizeof(Place);
    Form form;
    PyObject *result = NULL;
    if (are_places(&places) && are_places(&rows) && (size_t)rows.len == count * sizeof(Row) &&
        describe_field(slice_of(&buffer), places.buf, count, rows.buf, &form))
        result = Py_BuildValue("iiNNi", form.kind, form.rank, PyBool_FromLong(form.is_list),
                               bytes_of(form.dtype), form.list);
    PyBuffer_Release(&buffer);
    PyBuffer_Release(&places);
    PyBuffer_Release(&rows);
    return result || PyErr_Occurred() ? result : Py_NewRef(Py_None);
}

BINDING(copy_field) {
    Py_buffer buffer, places, out;
    Py_ssize_t item_size;
    if (!PyArg_ParseTuple(arguments, "y*y*w*n", &buffer, &places, &out, &item_size)) return NULL;
    size_t count = places.len / sizeof(Place);
    bool copied = are_places(&places) && item_size > 0 &&
                  copy_field(slice_of(&buffer), places.buf, count, out.buf, out.len / MAX(count, 1), item_size);
    PyBuffer_Release(&buffer);
    PyBuffer_Release(&places);
    PyBuffer_Release(&out);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(copied);
}

/* (key, encoding, list, the bytes of all rows) */
static bool take_source(PyObject *given, size_t rows, Source *source) {
    Slice data;
    if (!PyArg_Parse(given, "(y#y#iy#)", &source->key.data, &source->key.size, &source->encoding.data,
                     &source->encoding.size, &source->list, &data.data, &data.size))
        return false;
    source->rows = data.data;
    source->row_size = data.size / MAX(rows, 1);
    return source->list < LIST_INT32 || source->row_size == sizeof(int64_t) ||
           PyErr_Format(PyExc_ValueError, "integers must be int64");
}

BINDING(frames) {
    PyObject *given;
    Py_buffer sizes;
    if (!PyArg_ParseTuple(arguments, "O!w*", &PyTuple_Type, &given, &sizes)) return NULL;
    size_t count = PyTuple_Size(given), rows = sizes.len / sizeof(int64_t), total = 0;
    Source *sources = PyMem_Malloc(count * sizeof *sources);
    bool is_ready = sources || PyErr_NoMemory();
    for (size_t i = 0; is_ready && i < count; i++) is_ready = take_source(PyTuple_GetItem(given, i), rows, &sources[i]);
    for (size_t row = 0; is_ready && row < rows; row++) total += measure_frame(sources, count, row);
    PyObject *frames = is_ready ? PyBytes_FromStringAndSize(NULL, total) : NULL;
    uint8_t *at = frames ? (uint8_t *)PyBytes_AsString(frames) : NULL;
    for (size_t row = 0; at && row < rows; row++) {
        size_t size = write_frame(sources, count, row, at);
        store64((uint8_t *)sizes.buf + row * sizeof(int64_t), size);
        at += size;
    }
    PyMem_Free(sources);
    PyBuffer_Release(&sizes);
    return frames;
}
