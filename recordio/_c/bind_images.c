#include "bindings.h"

#include <stdlib.h>

#include "warp.h"

BINDING(jpeg_seek_table) {
    Py_buffer file;
    int orientation;
    if (!PyArg_ParseTuple(arguments, "y*i", &file, &orientation)) return NULL;
    uint8_t *table;
    size_t size;
    const char *damage;
    Py_BEGIN_ALLOW_THREADS
    damage = jpeg_build_table(slice_of(&file), orientation, &table, &size);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&file);
    if (damage) return PyErr_Format(PyExc_ValueError, "%s", damage);
    PyObject *result = table ? bytes_of((Slice){table, size}) : Py_NewRef(Py_None);
    free(table);
    return result;
}

/* None for a picture that was declined. */
static PyObject *failure(Outcome outcome) {
    if (outcome != DAMAGED) Py_RETURN_NONE;
    return PyErr_Format(PyExc_LookupError, "its scan does not agree with its seek table");
}

static PyObject *pixels_of(const Picture *picture, PyObject *empty) {
    int channels = channels_of(picture->color);
    size_t row = (size_t)picture->width * channels;
    PyObject *array = PyObject_CallFunction(empty, "(iii)s", picture->height, picture->width, channels, "u1");
    Py_buffer out;
    if (!array || PyObject_GetBuffer(array, &out, PyBUF_WRITABLE)) {
        Py_XDECREF(array);
        return NULL;
    }
    Py_BEGIN_ALLOW_THREADS
    for (size_t y = 0; y < out.len / row && y < (size_t)picture->height; y++)
        picture_row(picture, y, (uint8_t *)out.buf + y * row);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&out);
    return array;
}

BINDING(decode_jpeg) {
    Py_buffer file, table;
    StoredImage source;
    Box box;
    int reduce, color;
    PyObject *empty;
    if (!PyArg_ParseTuple(arguments, "y*y*ii(iiii)iiO", &file, &table, &source.width, &source.height,
                          &box.x, &box.y, &box.width, &box.height, &reduce, &color, &empty))
        return NULL;
    source.file = slice_of(&file);
    source.table = slice_of(&table);
    Picture picture;
    Outcome outcome;
    Py_BEGIN_ALLOW_THREADS
    outcome = open_picture(source, box, reduce, color, &picture);
    Py_END_ALLOW_THREADS
    PyObject *result = outcome == DECODED ? pixels_of(&picture, empty) : failure(outcome);
    close_picture(&picture);
    PyBuffer_Release(&file);
    PyBuffer_Release(&table);
    return result;
}

bool take_output(PyObject *array, PyObject *form, int axes, Py_buffer *buffer, Output *out) {
    int planar;
    Slice numbers;
    if (!PyArg_Parse(form, "(py#)", &planar, &numbers.data, &numbers.size) ||
        PyObject_GetBuffer(array, buffer, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE))
        return false;
    *out = (Output){.pixels = buffer->buf, .planar = planar};
    if (numbers.size == sizeof out->normalisation) memcpy(&out->normalisation, numbers.data, numbers.size);
    if (buffer->ndim == axes && buffer->itemsize == (out->normalisation.divisor ? 4 : 1) &&
        (uintptr_t)buffer->buf % buffer->itemsize == 0) {
        const Py_ssize_t *shape = buffer->shape + axes - 3;
        out->height = MIN(shape[planar], INT_MAX);
        out->width = MIN(shape[planar + 1], INT_MAX);
        out->channels = MIN(shape[planar ? 0 : 2], INT_MAX);
    }
    return out->channels == 1 || out->channels == 3 ||
           PyErr_Format(PyExc_ValueError, "the output has the wrong shape or dtype");
}

typedef struct {
    Py_buffer file, table, pixels;
    StoredImage source;
    Plan plan;
    int color;
    Output out;
    Seconds spent;
    bool is_drawn;
} JpegJob;

static bool take_job(PyObject *given, JpegJob *job) {
    PyObject *array, *form;
    Plan *plan = &job->plan;
    if (!PyArg_Parse(given, "(y*y*iii(iiii)((iii)(iii)i)OO)", &job->file, &job->table, &job->source.width,
                     &job->source.height, &job->color, &plan->box.x, &plan->box.y, &plan->box.width,
                     &plan->box.height, &plan->x.scaled, &plan->x.start, &plan->x.flip, &plan->y.scaled,
                     &plan->y.start, &plan->y.flip, &plan->filter, &form, &array))
        return false;
    plan->reduce = 1;
    job->source.file = slice_of(&job->file);
    job->source.table = slice_of(&job->table);
    return take_output(array, form, 3, &job->pixels, &job->out);
}

static PyObject *outcome_of(const JpegJob *job) {
    if (!job->is_drawn) Py_RETURN_NONE;
    return Py_BuildValue("dd", job->spent.decoding, job->spent.drawing);
}

/* One call for many, since taking the GIL back after each would keep a worker waiting for the others. */
BINDING(draw_jpegs) {
    Py_ssize_t count = PyTuple_Size(arguments), taken = 0;
    JpegJob *jobs = calloc(count + 1, sizeof *jobs);
    if (!jobs) return PyErr_NoMemory();
    while (taken < count && take_job(PyTuple_GetItem(arguments, taken), &jobs[taken])) taken++;
    PyObject *results = taken == count ? PyList_New(count) : NULL;
    Py_BEGIN_ALLOW_THREADS
    for (JpegJob *job = jobs; results && job < jobs + count; job++)
        job->is_drawn = draw_jpeg(job->source, &job->plan, job->color, &job->out, &job->spent) == DECODED;
    Py_END_ALLOW_THREADS
    for (JpegJob *job = jobs; job < jobs + count; job++) {
        PyObject *result = results ? outcome_of(job) : NULL;
        if (result) PyList_SetItem(results, job - jobs, result);
        else Py_CLEAR(results);
        PyBuffer_Release(&job->file);
        PyBuffer_Release(&job->table);
        PyBuffer_Release(&job->pixels);
    }
    free(jobs);
    return results;
}

/* Completes `job` from the array; false unless its pixels lie as the kernel needs them. */
static bool take_source(Resample *job, const Py_buffer *pixels) {
    if (pixels->ndim != 3 || pixels->itemsize != 1 || pixels->len > INT_MAX) return false;
    const Py_ssize_t *shape = pixels->shape, *strides = pixels->strides;
    job->source = pixels->buf;
    job->row_stride = shape[0] > 1 ? strides[0] : 0;
    job->y.length = job->y.available = shape[0];
    job->x.length = job->x.available = shape[1];
    return shape[2] == job->out.channels && (shape[2] == 1 || strides[2] == 1) &&
           (shape[1] == 1 || strides[1] == shape[2]) && (shape[0] == 1 || strides[0] >= 0);
}

BINDING(resample) {
    Resample job = {0};
    PyObject *source, *array, *form;
    Py_buffer pixels = {0}, buffer = {0};
    bool done = false;
    if (PyArg_ParseTuple(arguments, "O(iii)(iii)iOO", &source, &job.x.scaled, &job.x.start, &job.x.flip,
                         &job.y.scaled, &job.y.start, &job.y.flip, &job.filter, &array, &form) &&
        take_output(array, form, 3, &buffer, &job.out) &&
        !PyObject_GetBuffer(source, &pixels, PyBUF_STRIDES)) {
        Py_BEGIN_ALLOW_THREADS
        done = take_source(&job, &pixels) && resample(&job);
        Py_END_ALLOW_THREADS
        if (!done) PyErr_Format(PyExc_ValueError, "cannot resample: bad geometry or no memory");
    }
    PyBuffer_Release(&pixels);
    PyBuffer_Release(&buffer);
    return done ? Py_NewRef(Py_None) : NULL;
}

static bool take_raster(PyObject *array, int flags, Py_buffer *buffer, Raster *raster) {
    if (PyObject_GetBuffer(array, buffer, PyBUF_C_CONTIGUOUS | flags)) return false;
    if (buffer->ndim != 3 || buffer->itemsize != 1 || !buffer->len || buffer->shape[2] > 4)
        return PyErr_Format(PyExc_ValueError, "cannot warp an image of this shape or dtype");
    *raster = (Raster){buffer->buf, buffer->shape[1], buffer->shape[0]};
    return true;
}

BINDING(warp) {
    Warp job;
    PyObject *source, *array;
    Py_buffer pixels = {0}, weights = {0}, out = {0};
    bool done = false;
    if (PyArg_ParseTuple(arguments, "O(KKK)(KKK)y*O", &source, &job.x[0], &job.x[1], &job.x[2], &job.y[0],
                         &job.y[1], &job.y[2], &weights, &array) &&
        take_raster(source, 0, &pixels, &job.source) && take_raster(array, PyBUF_WRITABLE, &out, &job.out)) {
        job.channels = pixels.shape[2];
        job.weights = weights.buf;
        Py_BEGIN_ALLOW_THREADS
        done = weights.len == sizeof *job.weights << PHASE_BITS && out.shape[2] == job.channels && warp(&job);
        Py_END_ALLOW_THREADS
        if (!done) PyErr_Format(PyExc_ValueError, "cannot warp: bad arguments or no memory");
    }
    PyBuffer_Release(&pixels);
    PyBuffer_Release(&weights);
    PyBuffer_Release(&out);
    return done ? Py_NewRef(Py_None) : NULL;
}
