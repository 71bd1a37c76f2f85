#include "bindings.h"

#include <stdlib.h>

#include "crc32c.h"

static PyObject *py_instruction_set(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyUnicode_FromString(name_of_instructions());
}

#define METHOD(name, signature) {#name, py_##name, METH_VARARGS, #name signature}

static PyMethodDef methods[] = {
    METHOD(instruction_set, "() -> str"),
    METHOD(new_table, "(starts) -> table"),
    METHOD(open_shard, "(table, number, (fd, path) of part and .idx, salt, checksummed, budget)"),
    METHOD(read_message, "(table, record, verify, limit) -> bytes | None"),
    METHOD(read_messages, "(table, records, verify, limit) -> list[bytes] | None"),
    METHOD(read_ahead, "(table, records, verify, limit) -> bool"),
    METHOD(gather, "(table, records, verify, limit, columns) -> bool"),
    METHOD(parse_record, "(message, names, (image, array, other)) -> list | None"),
    METHOD(locate_fields, "(buffer, places of messages, names, places of features) -> bool"),
    METHOD(describe_field, "(buffer, places, rows) -> (kind, rank, is_list, dtype, list) | None"),
    METHOD(copy_field, "(buffer, places, out, item size) -> bool"),
    METHOD(field_values, "(buffer, places, (image, array, other)) -> list | None"),
    METHOD(frames, "(columns, sizes) -> bytes"),
    METHOD(best_fit, "(uint32 lengths, capacity, uint32 rows) -> None"),
    METHOD(cut_rows, "(offsets, row length, rows, targets) -> bytes: the documents, then the pieces"),
    METHOD(label_pieces, "(pieces, source, labels or empty, positions or empty) -> None"),
    METHOD(jpeg_seek_table, "(jpeg, orientation) -> bytes | None; ValueError for damage"),
    METHOD(decode_jpeg, "(jpeg, table, width, height, box, reduce, color, numpy.empty) -> array | None"),
    METHOD(draw_jpegs, "(*jobs) -> for each, the seconds of decoding and of drawing, or None"),
    METHOD(resample, "(pixels, x, y, filter, out, form) -> None"),
    METHOD(warp, "(pixels, x, y, weights, out) -> None"),
    {NULL, NULL, 0, NULL},
};

/* Threads share only tables: open_shard fills an entry under a lock, and it never changes again. */
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "recordio._kernels",
                                        .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit__kernels(void) {
    choose_instructions(getenv("RECORDIO_INSTRUCTIONS"));
    crc32c_init();
    return PyModuleDef_Init(&definition);
}
