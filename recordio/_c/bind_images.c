#include "bindings.h"

#include <stdlib.h>

#include "jpeg.h"
#include "resample.h"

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

BINDING(jpeg_splice) {
    Py_buffer file, table;
    Box box;
    int margin;
    if (!PyArg_ParseTuple(arguments, "y*y*iiiii", &file, &table, &box.x, &box.y, &box.width,
                          &box.height, &margin))
        return NULL;
    uint8_t *spliced;
    size_t size;
    Py_BEGIN_ALLOW_THREADS
    spliced = jpeg_splice(slice_of(&file), slice_of(&table), &box, margin, &size);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&file);
    PyBuffer_Release(&table);
    if (!spliced) Py_RETURN_NONE;
    PyObject *result = Py_BuildValue("Nii", bytes_of((Slice){spliced, size}), box.x, box.y);
    free(spliced);
    return result;
}

/* Completes `job` from the two arrays; false unless they have the layouts that it needs. */
static bool describe(Resample *job, const Py_buffer *pixels, const Py_buffer *out) {
    if (pixels->ndim != 3 || out->ndim != 3 || pixels->itemsize != 1 || pixels->len > INT_MAX ||
        out->itemsize != (job->normalisation ? 4 : 1) || (uintptr_t)out->buf % out->itemsize)
        return false;
    const Py_ssize_t *shape = pixels->shape, *strides = pixels->strides;
    const Py_ssize_t *out_size = out->shape + job->planar;
    job->pixels = pixels->buf;
    job->out = out->buf;
    job->channels = shape[2];
    job->row_stride = shape[0] > 1 ? strides[0] : 0;
    job->y.available = shape[0];
    job->x.available = shape[1];
    job->y.count = out_size[0];
    job->x.count = out_size[1];
    return (shape[2] == 1 || (shape[2] == 3 && strides[2] == 1)) &&
           (shape[1] == 1 || strides[1] == shape[2]) && (shape[0] == 1 || strides[0] >= 0) &&
           out->shape[job->planar ? 0 : 2] == shape[2] && out_size[0] <= INT_MAX &&
           out_size[1] <= INT_MAX && job->filter >= FILTER_BILINEAR && job->filter <= FILTER_CUBIC;
}

BINDING(resample) {
    Resample job = {0};
    PyObject *source, *target;
    int planar;
    const char *packed;
    Py_ssize_t packed_size;
    float normalisation[7];
    if (!PyArg_ParseTuple(arguments, "OO(iiiip)(iiiip)ipy#", &source, &target, &job.x.length,
                          &job.x.scaled, &job.x.start, &job.x.origin, &job.x.flip, &job.y.length,
                          &job.y.scaled, &job.y.start, &job.y.origin, &job.y.flip, &job.filter,
                          &planar, &packed, &packed_size))
        return NULL;
    job.planar = planar;
    if (packed_size == sizeof normalisation)
        job.normalisation = memcpy(normalisation, packed, sizeof normalisation);
    Py_buffer pixels, out;
    if (PyObject_GetBuffer(source, &pixels, PyBUF_STRIDES)) return NULL;
    if (PyObject_GetBuffer(target, &out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)) {
        PyBuffer_Release(&pixels);
        return NULL;
    }
    bool done = describe(&job, &pixels, &out);
    Py_BEGIN_ALLOW_THREADS
    done = done && resample(&job);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&pixels);
    PyBuffer_Release(&out);
    if (!done) return PyErr_Format(PyExc_ValueError, "cannot resample: bad geometry or no memory");
    Py_RETURN_NONE;
}
