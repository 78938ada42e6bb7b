/* What a model tells of the files that it came from. */
#include "native.h"

#include "import/tensorflow/saved_model.h"
#include "runtime/model.h"

/* Takes the reference to `item`. On failure the list is gone. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* Each axis is a size, a name or None. */
static PyObject *declared_shape(const fusel_declaration *declared) {
    PyObject *shape = declared->rank == FUSEL_UNKNOWN ? Py_NewRef(Py_None) : PyList_New(0);
    for (int axis = 0; shape && axis < declared->rank; axis++) {
        const char *name = declared->axis_names[axis];
        if (declared->shape[axis] != FUSEL_UNKNOWN)
            append(&shape, PyLong_FromLongLong(declared->shape[axis]));
        else
            append(&shape, name ? text_to_python(name) : Py_NewRef(Py_None));
    }
    return shape;
}

/* A list of (name, type, has a default, shape). */
PyObject *model_declarations(PyObject *self, PyObject *args) {
    int role;
    PyObject *list = PyArg_ParseTuple(args, "i", &role) ? PyList_New(0) : NULL;
    const fusel_declaration *declared;
    for (int i = 0; list && (declared = fusel_model_declaration(model_of(self), (fusel_role)role, i)); i++)
        append(&list, Py_BuildValue("(NsON)", text_to_python(declared->name), declared->type,
                                    declared->has_default ? Py_True : Py_False, declared_shape(declared)));
    return list;
}

static PyObject *string_to_python(fusel_string string) {
    return PyUnicode_DecodeUTF8(string.data, (Py_ssize_t)string.size, "backslashreplace");
}

/* A list of (key, value, is custom). */
PyObject *model_metadata(PyObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *list = PyList_New(0);
    const fusel_metadata *entry;
    for (int i = 0; list && (entry = fusel_model_metadata(model_of(self), i)); i++)
        append(&list, Py_BuildValue("(NNO)", string_to_python(entry->key), string_to_python(entry->value),
                                    entry->is_custom ? Py_True : Py_False));
    return list;
}

/* None for a model with no checkpoint. */
static PyObject *stored_variables(const fusel_model *model) {
    const SavedModel *saved = model->source->saved;
    if (!saved || !saved->checkpoint) return Py_NewRef(Py_None);
    PyObject *names = PyList_New(0);
    for (int i = 0; names && i < fusel_model_count(model, FUSEL_VARIABLES); i++)
        if (model->variables[i].stored)
            append(&names, PyUnicode_FromString(fusel_model_name(model, FUSEL_VARIABLES, i)));
    return names;
}

/* (the path of its graph, its external data, whether it is a SavedModel, the variables of its checkpoint) */
PyObject *model_files(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const fusel_model *model = model_of(self);
    PyObject *data_files = PyList_New(0);
    for (int i = 0; data_files && fusel_model_data_file(model, i); i++)
        append(&data_files, PyBytes_FromString(fusel_model_data_file(model, i)));
    PyObject *stored = data_files ? stored_variables(model) : NULL;
    return Py_BuildValue("(yNON)", model->source->path, data_files, model->source->saved ? Py_True : Py_False,
                         stored);
}

PyObject *model_check_files(PyObject *self, PyObject *Py_UNUSED(unused)) {
    fusel_status status = fusel_model_check_files(model_of(self));
    return status ? raise_status(status) : Py_NewRef(Py_None);
}
