/* The extension module fusel._native, and its errors. fusel/_native.pyi describes it. */
#include "native.h"

#include "base/dtype_table.h"
#include "base/threads.h"

static PyObject *internal_error, *invalid_error, *unsupported_error;
PyTypeObject *model_type, *profile_type;

PyObject *text_to_python(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

static PyObject *exception_for(fusel_status status) {
    switch (status) {
    case FUSEL_INVALID: return invalid_error;
    case FUSEL_MISUSE: return PyExc_ValueError;
    case FUSEL_UNSUPPORTED: return unsupported_error;
    case FUSEL_NO_MEMORY: return PyExc_MemoryError;
    case FUSEL_INTERRUPTED: return PyExc_KeyboardInterrupt;
    case FUSEL_OK:
    case FUSEL_INTERNAL: break;
    }
    return internal_error;
}

PyObject *raise_status(fusel_status status) {
    /* Python's own handler has seen the signal too, and must not raise a second time. */
    if (status == FUSEL_INTERRUPTED && PyErr_CheckSignals()) PyErr_Clear();
    PyObject *message = text_to_python(fusel_error());
    if (message) PyErr_SetObject(exception_for(status), message);
    Py_XDECREF(message);
    return NULL;
}

bool refuse_unsupported(const char *message) {
    PyErr_SetString(unsupported_error, message);
    return false;
}

const char **name_list(PyObject *names) {
    Py_ssize_t count = PyTuple_Size(names);
    if (count < 0) return NULL;
    const char **list = PyMem_Calloc((size_t)count + 1, sizeof *list);
    if (!list) PyErr_NoMemory();
    for (Py_ssize_t i = 0; list && i < count; i++) {
        if (PyArg_Parse(PyTuple_GetItem(names, i), "s", &list[i])) continue;
        PyMem_Free(list);
        list = NULL;
    }
    return list;
}

void object_free(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF(type);
}

/* The type lives as long as the process. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool add_onnx_dtypes(PyObject *module) {
#define AS_FORMAT(...) "is"
#define AS_PAIR(id, name, stored, kind, computed, onnx, ...) , onnx, name
    PyObject *by_number = Py_BuildValue("{" DTYPES(AS_FORMAT) "}" DTYPES(AS_PAIR));
    bool added = by_number && PyModule_AddObjectRef(module, "ONNX_DTYPES", by_number) == 0;
    Py_XDECREF(by_number);
    return added;
}

static bool import_errors(void) {
    PyObject *errors = PyImport_ImportModule("fusel._errors");
    bool found = errors && (internal_error = PyObject_GetAttrString(errors, "Error")) &&
                 (invalid_error = PyObject_GetAttrString(errors, "InvalidError")) &&
                 (unsupported_error = PyObject_GetAttrString(errors, "UnsupportedError"));
    Py_XDECREF(errors);
    return found;
}

static PyMethodDef functions[] = {
    {"load", module_load, METH_VARARGS, NULL},
    {"cast", module_cast, METH_VARARGS, NULL},
    {"view_dlpack", module_view_dlpack, METH_O, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fusel._native", .m_size = -1,
                                     .m_methods = functions};
    if (!import_errors() || !arrays_start() || !growth_start() || !interrupt_start()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    if (!(model_type = add_type(module, &model_spec)) || !(profile_type = add_type(module, &profile_spec)) ||
        !add_type(module, &call_spec) || !add_type(module, &region_spec) ||
        !add_type(module, &builder_spec) || !add_type(module, &neighbour_finder_spec) ||
        !add_onnx_dtypes(module) || PyModule_AddIntConstant(module, "INPUTS", FUSEL_INPUTS) ||
        PyModule_AddIntConstant(module, "OUTPUTS", FUSEL_OUTPUTS) ||
        PyModule_AddIntConstant(module, "SIGNATURES", FUSEL_SIGNATURES) ||
        PyModule_AddIntConstant(module, "VARIABLES", FUSEL_VARIABLES) ||
        PyModule_AddIntConstant(module, "MAX_RANK", FUSEL_MAX_RANK) ||
        PyModule_AddIntConstant(module, "MAX_THREADS", MAX_THREADS) ||
        PyModule_AddStringConstant(module, "VERSION", fusel_version()))
        Py_CLEAR(module);
    return module;
}
