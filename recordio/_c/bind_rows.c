#include "bindings.h"

#include "rows.h"

BINDING(best_fit) {
    Py_buffer lengths, rows;
    unsigned capacity;
    if (!PyArg_ParseTuple(arguments, "y*Iw*", &lengths, &capacity, &rows)) return NULL;
    size_t count = MIN(lengths.len, rows.len) / sizeof(uint32_t);
    uint64_t *open = PyMem_Malloc(count * sizeof *open);
    PyObject *result = open ? Py_NewRef(Py_None) : PyErr_NoMemory();
    if (result) best_fit(lengths.buf, count, capacity, open, rows.buf);
    PyMem_Free(open);
    PyBuffer_Release(&lengths);
    PyBuffer_Release(&rows);
    return result;
}

BINDING(cut_rows) {
    Py_buffer offsets, rows, targets;
    Line line;
    if (!PyArg_ParseTuple(arguments, "y*Ky*y*", &offsets, &line.row_length, &rows, &targets)) return NULL;
    line.offsets = offsets.buf;
    line.documents = MAX(offsets.len / sizeof(int64_t), 1) - 1;
    size_t count = line.documents ? MIN(rows.len, targets.len) / sizeof(int64_t) : 0;
    size_t made = cut_rows(&line, rows.buf, targets.buf, count, NULL, NULL);
    PyObject *result = PyBytes_FromStringAndSize(NULL, made * (sizeof(int64_t) + sizeof(Piece)));
    int64_t *documents = result ? (int64_t *)PyBytes_AsString(result) : NULL;
    if (result) cut_rows(&line, rows.buf, targets.buf, count, documents, (Piece *)(documents + made));
    PyBuffer_Release(&offsets);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&targets);
    return result;
}

BINDING(label_pieces) {
    Py_buffer pieces, source, labels, positions;
    if (!PyArg_ParseTuple(arguments, "y*y*w*w*", &pieces, &source, &labels, &positions)) return NULL;
    bool fits = (!labels.len || labels.len == source.len) && (!positions.len || positions.len == source.len);
    Py_BEGIN_ALLOW_THREADS
    fits = fits && label_pieces(pieces.buf, pieces.len / sizeof(Piece), source.len / sizeof(int64_t), source.buf,
                                labels.len ? labels.buf : NULL, positions.len ? positions.buf : NULL);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&pieces);
    PyBuffer_Release(&source);
    PyBuffer_Release(&labels);
    PyBuffer_Release(&positions);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the pieces do not suit the arrays");
}
