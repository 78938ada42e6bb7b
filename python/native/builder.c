/* fusel's builder, for the PyTorch backend. */
#include "native.h"

typedef struct BuilderObject {
    PyObject ob_base;
    fusel_builder *builder; /* NULL once it is finished */
} BuilderObject;

static PyObject *builder_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    BuilderObject *self = (BuilderObject *)type->tp_alloc(type, 0);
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
    Py_TYPE(self)->tp_free(self);
}

static PyObject *builder_input(PyObject *self, PyObject *args) {
    const char *name;
    PyObject *type;
    fusel_tensor tensor;
    if (!PyArg_ParseTuple(args, "sO", &name, &type) || !type_from_python(type, &tensor)) return NULL;
    fusel_build_input(builder_of(self), name, &tensor);
    Py_RETURN_NONE;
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
    Py_RETURN_NONE;
}

static void set_ints(fusel_builder *builder, const char *key, PyObject *tuple) {
    int64_t values[FUSEL_MAX_RANK];
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    if (count > FUSEL_MAX_RANK) refuse_unsupported("an attribute has more entries than a tensor has axes");
    for (int i = 0; i < count && !PyErr_Occurred(); i++)
        values[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
    if (!PyErr_Occurred()) fusel_build_ints(builder, key, values, (int)count);
}

/* A string is the name of a dtype: no operator of the builder takes other text. */
static bool set_attribute(fusel_builder *builder, PyObject *name, PyObject *value) {
    const char *key = PyUnicode_AsUTF8(name);
    fusel_dtype dtype;
    if (!key) return false;
    if (PyTuple_Check(value))
        set_ints(builder, key, value);
    else if (PyFloat_Check(value))
        fusel_build_float(builder, key, PyFloat_AS_DOUBLE(value));
    else if (PyLong_Check(value))
        fusel_build_int(builder, key, PyLong_AsLongLong(value));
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
    Py_RETURN_NONE;
}

static PyObject *builder_finish(PyObject *self, PyObject *args) {
    PyObject *pairs;
    const char *openmp_library;
    if (!PyArg_ParseTuple(args, "O!s", &PyTuple_Type, &pairs, &openmp_library)) return NULL;
    fusel_options *options = options_from_python(pairs);
    if (!options) return NULL;
    fusel_model *model = NULL;
    fusel_status status = use_openmp_of(openmp_library, options);
    if (!status) {
        status = fusel_builder_finish(builder_of(self), options, &model);
        ((BuilderObject *)self)->builder = NULL;
    }
    fusel_options_free(options);
    return status ? raise_status(status) : model_wrap(model);
}

static PyMethodDef methods[] = {
    {"input", builder_input, METH_VARARGS, NULL},
    {"constant", builder_constant, METH_VARARGS, NULL},
    {"node", builder_node, METH_VARARGS, NULL},
    {"finish", builder_finish, METH_VARARGS, NULL},
    {0},
};

PyTypeObject builder_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "fusel._native.Builder",
    .tp_basicsize = sizeof(BuilderObject),
    .tp_new = builder_new,
    .tp_dealloc = builder_dealloc,
    .tp_methods = methods,
};
