#include "bindings.h"
#include "field.h"

typedef struct {
    PyObject *message;
    Slice bytes;
    PyObject *view; /* Of the message, made when first needed. */
    PyObject *make_image, *make_array, *make_other;
} Context;

/* A memoryview of part of the message, or None for a part that is absent. */
static PyObject *view_of(Context *context, Slice part) {
    if (!part.data) Py_RETURN_NONE;
    if (!context->view && !(context->view = PyMemoryView_FromObject(context->message))) return NULL;
    Py_ssize_t start = part.data - context->bytes.data;
    return PySequence_GetSlice(context->view, start, start + part.size);
}

/* NULL with no exception set leaves the whole record to the protobuf library. */
static PyObject *value_of(Context *context, Slice serialised) {
    Feature feature;
    Encoding encoding;
    /* The limit on compressed fields spans the record, so Python checks it. */
    if (!parse_feature(serialised, &feature) || !parse_encoding(feature.encoding, &encoding) || encoding.lz4_size)
        return NULL;
    int64_t number;
    StoredImage image;
    if (single_image(&feature, &encoding, &image))
        return PyObject_CallFunction(context->make_image, "NiiN", view_of(context, image.file),
                                     image.height, image.width, view_of(context, image.table));
    if (encoding.is_plain && encoding.kind == KIND_INT && single_integer(&feature, &number))
        return PyLong_FromLongLong(number);
    if (encoding.is_plain && feature.is_single && feature.list == LIST_BYTES) {
        Slice data = feature.payload;
        if (encoding.kind == KIND_BYTES) return bytes_of(data);
        if (encoding.kind == KIND_STR)
            return PyUnicode_DecodeUTF8((const char *)data.data, data.size, "surrogatepass");
        if (encoding.kind == KIND_ARRAY)
            return PyObject_CallFunction(context->make_array, "NN", bytes_of(feature.encoding),
                                         view_of(context, data));
    }
    return PyObject_CallFunction(context->make_other, "N", bytes_of(serialised));
}

static PyObject *values_of(Context *context, PyObject *wanted, size_t count, Slice *names) {
    Slice *features = names + count;
    for (size_t i = 0; i < count; i++)
        if (!slice_of_bytes(PyTuple_GetItem(wanted, i), &names[i])) return NULL;
    if (!find_features(context->bytes, names, count, features)) return NULL;
    PyObject *values = PyList_New(count);
    for (size_t i = 0; values && i < count; i++) {
        PyObject *value = value_of(context, features[i]);
        if (value) PyList_SetItem(values, i, value);
        else Py_CLEAR(values);
    }
    return values;
}

BINDING(parse_record) {
    Context context = {0};
    PyObject *wanted;
    if (!PyArg_ParseTuple(arguments, "SO!(OOO)", &context.message, &PyTuple_Type, &wanted,
                          &context.make_image, &context.make_array, &context.make_other) ||
        !slice_of_bytes(context.message, &context.bytes))
        return NULL;
    size_t count = PyTuple_Size(wanted);
    Slice *slices = PyMem_Malloc(2 * count * sizeof *slices);
    PyObject *values = slices ? values_of(&context, wanted, count, slices) : PyErr_NoMemory();
    PyMem_Free(slices);
    Py_XDECREF(context.view);
    return values || PyErr_Occurred() ? values : Py_NewRef(Py_None);
}

BINDING(field_values) {
    Context context = {0};
    Py_buffer buffer, places;
    if (!PyArg_ParseTuple(arguments, "y*y*(OOO)", &buffer, &places, &context.make_image, &context.make_array,
                          &context.make_other))
        return NULL;
    context.message = buffer.obj;
    context.bytes = slice_of(&buffer);
    size_t count = places.len / sizeof(Place);
    PyObject *values = are_places(&places) ? PyList_New(count) : NULL;
    for (size_t i = 0; values && i < count; i++) {
        Slice feature;
        PyObject *value = slice_at(context.bytes, ((Place *)places.buf)[i], &feature) ? value_of(&context, feature) : NULL;
        if (value) PyList_SetItem(values, i, value);
        else Py_CLEAR(values);
    }
    Py_XDECREF(context.view);
    PyBuffer_Release(&buffer);
    PyBuffer_Release(&places);
    return values || PyErr_Occurred() ? values : Py_NewRef(Py_None);
}
