/* The times of the kernels of some runs of one model. */
#include "native.h"

static PyObject *profile_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *model;
    if (!PyArg_ParseTuple(args, "O!", model_type, &model)) return NULL;
    ProfileObject *self = (ProfileObject *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->model = (ModelObject *)Py_NewRef(model);
    fusel_status status = fusel_profile_new(&self->profile);
    if (!status) return (PyObject *)self;
    Py_DECREF(self);
    return raise_status(status);
}

static void profile_dealloc(PyObject *object) {
    ProfileObject *self = (ProfileObject *)object;
    fusel_profile_free(self->profile);
    Py_DECREF(self->model);
    object_free(object);
}

static PyObject *profile_report(PyObject *object, PyObject *args) {
    const char *format;
    if (!PyArg_ParseTuple(args, "s", &format)) return NULL;
    char *text = NULL;
    fusel_status status = fusel_profile_report(((ProfileObject *)object)->profile, format, &text);
    PyObject *result = status ? raise_status(status) : text_to_python(text);
    fusel_free(text);
    return result;
}

static PyMethodDef methods[] = {{"report", profile_report, METH_VARARGS, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, profile_new},
    {Py_tp_dealloc, profile_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec profile_spec = {"fusel._native.Profile", sizeof(ProfileObject), .flags = Py_TPFLAGS_DEFAULT,
                            .slots = slots};
