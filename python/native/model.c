/* A loaded model: its names, their types, and its variables. */
#include "native.h"

fusel_options *options_from_python(PyObject *pairs) {
    fusel_options *options = NULL;
    fusel_status status = fusel_options_new(&options);
    for (Py_ssize_t i = 0; !status && i < PyTuple_Size(pairs); i++) {
        const char *key, *value;
        if (!PyArg_Parse(PyTuple_GetItem(pairs, i), "(ss)", &key, &value)) break;
        status = fusel_options_set(options, key, value);
    }
    if (status) raise_status(status);
    if (!PyErr_Occurred()) return options;
    fusel_options_free(options);
    return NULL;
}

PyObject *model_wrap(fusel_model *model) {
    ModelObject *self = PyObject_New(ModelObject, model_type);
    if (!self) {
        fusel_model_free(model);
        return NULL;
    }
    self->model = model;
    self->owner = NULL;
    return (PyObject *)self;
}

PyObject *module_load(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *source;
    Py_ssize_t size;
    int is_path;
    PyObject *pairs;
    if (!PyArg_ParseTuple(args, "y#pO!", &source, &size, &is_path, &PyTuple_Type, &pairs)) return NULL;
    if (is_path && strlen(source) != (size_t)size)
        return PyErr_Format(PyExc_ValueError, "a path holds a NUL");
    const volatile int *interrupt = NULL;
    fusel_options *options = interrupt_arm(&interrupt) ? options_from_python(pairs) : NULL;
    if (!options) return NULL;
    fusel_options_set_interrupt(options, interrupt);
    fusel_model *model;
    PyThreadState *released = PyEval_SaveThread();
    fusel_status status = is_path ? fusel_load(source, options, &model)
                                  : fusel_load_bytes(source, (size_t)size, options, &model);
    PyEval_RestoreThread(released);
    fusel_options_free(options);
    return status ? raise_status(status) : model_wrap(model);
}

static void model_dealloc(PyObject *self) {
    fusel_model_free(model_of(self));
    Py_XDECREF(((ModelObject *)self)->owner);
    object_free(self);
}

static PyObject *model_names(PyObject *self, PyObject *args) {
    int role;
    if (!PyArg_ParseTuple(args, "i", &role)) return NULL;
    int count = fusel_model_count(model_of(self), (fusel_role)role);
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(fusel_model_name(model_of(self), (fusel_role)role, i));
        if (name)
            PyTuple_SetItem(names, i, name);
        else
            Py_CLEAR(names);
    }
    return names;
}

static PyObject *model_describe(PyObject *self, PyObject *args) {
    const char *name;
    int role;
    if (!PyArg_ParseTuple(args, "is", &role, &name)) return NULL;
    fusel_tensor type = {0};
    fusel_status status = fusel_model_describe_as(model_of(self), (fusel_role)role, name, &type);
    return status ? raise_status(status) : type_to_python(&type);
}

static PyObject *model_signature(PyObject *self, PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    fusel_model *signature = NULL;
    fusel_status status = fusel_model_signature(model_of(self), name, &signature);
    PyObject *wrapped = status ? raise_status(status) : model_wrap(signature);
    if (wrapped) ((ModelObject *)wrapped)->owner = Py_NewRef(self);
    return wrapped;
}

/* These wait for any run that holds a variable, so they release the GIL. */

static PyObject *model_save(PyObject *self, PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    PyThreadState *released = PyEval_SaveThread();
    fusel_status status = fusel_model_save(model_of(self), path);
    PyEval_RestoreThread(released);
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

static PyObject *model_get_variable(PyObject *self, PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    fusel_tensor value = {0};
    PyThreadState *released = PyEval_SaveThread();
    fusel_status status = fusel_variable_get(model_of(self), name, &value);
    PyEval_RestoreThread(released);
    return status ? raise_status(status) : array_adopt(&value);
}

static PyObject *model_set_variable(PyObject *self, PyObject *args) {
    const char *name;
    PyObject *array;
    if (!PyArg_ParseTuple(args, "sO", &name, &array)) return NULL;
    fusel_tensor value;
    PyObject *owner = array_require(array, &value);
    if (!owner) return NULL;
    PyThreadState *released = PyEval_SaveThread();
    fusel_status status = fusel_variable_set(model_of(self), name, &value);
    PyEval_RestoreThread(released);
    Py_DECREF(owner);
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"names", model_names, METH_VARARGS, NULL},
    {"describe", model_describe, METH_VARARGS, NULL},
    {"declarations", model_declarations, METH_VARARGS, NULL},
    {"metadata", model_metadata, METH_NOARGS, NULL},
    {"files", model_files, METH_NOARGS, NULL},
    {"check_files", model_check_files, METH_NOARGS, NULL},
    {"signature", model_signature, METH_VARARGS, NULL},
    {"save", model_save, METH_VARARGS, NULL},
    {"get_variable", model_get_variable, METH_VARARGS, NULL},
    {"set_variable", model_set_variable, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, model_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec model_spec = {"fusel._native.Model", sizeof(ModelObject),
                          .flags = Py_TPFLAGS_DISALLOW_INSTANTIATION, .slots = slots};
