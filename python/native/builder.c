/* fusel's builder, for the PyTorch backend. */
#include "native.h"

typedef struct BuilderObject {
    PyObject ob_base;
    fusel_builder *builder; /* NULL once it is finished */
} BuilderObject;

static PyObject *builder_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    BuilderObject *self = (BuilderObject *)PyType_GenericAlloc(type, 0);
    fusel_status status = self ? fusel_builder_new(&self->builder) : FUSEL_OK;
    if (!status) return (PyObject *)self;
    Py_DECREF(self);
    return raise_status(status);
}

static fusel_builder *builder_of(PyObject *self) {
    return ((BuilderObject *)self)->builder;
}

static void builder_dealloc(PyObject *self) {
    fusel_builder_free(builder_of(self));
    object_free(self);
}

static PyObject *declare(PyObject *self, PyObject *args, __typeof__(fusel_build_input) *build) {
    const char *name;
    PyObject *type;
    fusel_tensor tensor;
    if (!PyArg_ParseTuple(args, "sO", &name, &type) || !type_from_python(type, &tensor)) return NULL;
    build(builder_of(self), name, &tensor);
    return Py_NewRef(Py_None);
}

static PyObject *builder_input(PyObject *self, PyObject *args) {
    return declare(self, args, fusel_build_input);
}

static PyObject *builder_variable(PyObject *self, PyObject *args) {
    return declare(self, args, fusel_build_variable);
}

static PyObject *builder_output(PyObject *self, PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    fusel_build_output(builder_of(self), name);
    return Py_NewRef(Py_None);
}

static PyObject *builder_constant(PyObject *self, PyObject *args) {
    const char *name;
    PyObject *array;
    if (!PyArg_ParseTuple(args, "sO", &name, &array)) return NULL;
    fusel_tensor value;
    PyObject *owner = array_require(array, &value);
    if (!owner) return NULL;
    fusel_build_constant(builder_of(self), name, &value);
    Py_DECREF(owner);
    return Py_NewRef(Py_None);
}

static void set_ints(fusel_builder *builder, const char *key, PyObject *tuple) {
    int64_t values[FUSEL_MAX_RANK];
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > FUSEL_MAX_RANK) refuse_unsupported("an attribute has more entries than a tensor has axes");
    for (int i = 0; i < count && !PyErr_Occurred(); i++)
        values[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    if (!PyErr_Occurred()) fusel_build_ints(builder, key, values, (int)count);
}

static bool set_attribute(fusel_builder *builder, PyObject *name, PyObject *value) {
    const char *key = utf8_of(name);
    fusel_dtype dtype;
    if (!key) return false;
    if (PyTuple_Check(value))
        set_ints(builder, key, value);
    else if (PyFloat_Check(value))
        fusel_build_float(builder, key, PyFloat_AsDouble(value));
    else if (PyLong_Check(value))
        fusel_build_int(builder, key, PyLong_AsLongLong(value));
    else if (strcmp(key, "dtype") != 0)
        fusel_build_string(builder, key, utf8_of(value));
    else if (dtype_from_python(value, &dtype))
        fusel_build_dtype(builder, key, dtype);
    return !PyErr_Occurred();
}

static PyObject *builder_node(PyObject *self, PyObject *args) {
    const char *name, *op;
    PyObject *inputs, *attributes, *key, *value;
    if (!PyArg_ParseTuple(args, "ssOO!", &name, &op, &inputs, &PyDict_Type, &attributes)) return NULL;
    const char **input_names = name_list(inputs);
    if (!input_names) return NULL;
    fusel_build_node(builder_of(self), name, op, input_names);
    PyMem_Free(input_names);
    for (Py_ssize_t at = 0; PyDict_Next(attributes, &at, &key, &value);)
        if (!set_attribute(builder_of(self), key, value)) return NULL;
    return Py_NewRef(Py_None);
}

static PyObject *builder_finish(PyObject *self, PyObject *args) {
    PyObject *pairs;
    const char *openmp_library;
    if (!PyArg_ParseTuple(args, "O!z", &PyTuple_Type, &pairs, &openmp_library)) return NULL;
    fusel_options *options = options_from_python(pairs);
    if (!options) return NULL;
    fusel_model *model = NULL;
    fusel_status status = openmp_library ? use_openmp_of(openmp_library, options) : FUSEL_OK;
    if (!status) {
        status = fusel_builder_finish(builder_of(self), options, &model);
        ((BuilderObject *)self)->builder = NULL;
    }
    fusel_options_free(options);
    return status ? raise_status(status) : model_wrap(model);
}

static PyMethodDef methods[] = {
    {"input", builder_input, METH_VARARGS, NULL},
    {"variable", builder_variable, METH_VARARGS, NULL},
    {"output", builder_output, METH_VARARGS, NULL},
    {"constant", builder_constant, METH_VARARGS, NULL},
    {"node", builder_node, METH_VARARGS, NULL},
    {"finish", builder_finish, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, builder_new},
    {Py_tp_dealloc, builder_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec builder_spec = {"fusel._native.Builder", sizeof(BuilderObject), .flags = Py_TPFLAGS_DEFAULT,
                            .slots = slots};
