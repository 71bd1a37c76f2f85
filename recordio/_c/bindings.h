/* The functions of recordio._kernels. Only the bind_*.c files and module.c know about Python. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "draw.h"
#include "shards.h"

#define BINDING(name) PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *arguments)

BINDING(new_table);
BINDING(open_shard);
BINDING(read_message);
BINDING(read_messages);
BINDING(read_ahead);
BINDING(gather);
BINDING(parse_record);
BINDING(locate_fields);
BINDING(describe_field);
BINDING(copy_field);
BINDING(field_values);
BINDING(frames);
BINDING(best_fit);
BINDING(cut_rows);
BINDING(label_pieces);
BINDING(jpeg_seek_table);
BINDING(decode_jpeg);
BINDING(draw_jpegs);
BINDING(resample);
BINDING(warp);

/* `form` is (planar, normalisation). The array's last three of `axes` axes are an image.
   The caller releases `buffer`, whatever the result. */
bool take_output(PyObject *array, PyObject *form, int axes, Py_buffer *buffer, Output *out);

/* Fills a tuple of columns from the located records. It gives whether they all fit. */
PyObject *gather_columns(Request *request, PyObject *wanted);

/* Whether the buffer can be read as Places. If not, it sets an exception. */
bool are_places(const Py_buffer *buffer);

INLINE Slice slice_of(const Py_buffer *buffer) { return (Slice){buffer->buf, buffer->len}; }

INLINE bool slice_of_bytes(PyObject *bytes, Slice *slice) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size)) return false;
    *slice = (Slice){(const uint8_t *)data, size};
    return true;
}

INLINE PyObject *bytes_of(Slice slice) {
    return PyBytes_FromStringAndSize((const char *)slice.data, slice.size);
}
