/* What the files of the extension module fusel._native share. They call only what fusel.h declares, and use
 * Python through the stable ABI of 3.10. Py_RETURN_NONE is not used: in the headers of 3.12 it breaks that.
 */
#ifndef FUSEL_PYTHON_NATIVE_H
#define FUSEL_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "fusel.h"

/* module.c */

/* Raises this thread's last failure as the exception for its status, and returns NULL. */
PyObject *raise_status(fusel_status status);
/* Raises UnsupportedError, and returns false. */
bool refuse_unsupported(const char *message);
/* Names in a model need not be UTF-8, so text that quotes them is decoded leniently. */
PyObject *text_to_python(const char *text);
/* A list that ends with NULL, for PyMem_Free. Its strings live as long as `names`, a tuple. */
const char **name_list(PyObject *names);

/* Ends the dealloc of an object of one of our types. */
void object_free(PyObject *object);

static inline const char *utf8_of(PyObject *text) {
    return PyUnicode_AsUTF8AndSize(text, NULL);
}

extern PyTypeObject *model_type, *profile_type;

/* arrays.c */

bool arrays_start(void);
/* Describes the memory of a NumPy array or of an object with __dlpack__, and returns what keeps it alive:
 * None for a value that fusel cannot use where it is, and NULL with an exception set. */
PyObject *array_borrow(PyObject *value, fusel_tensor *tensor);
/* Its memory is not all of it. */
bool array_is_masked(PyObject *value);
/* As array_borrow, but a value that cannot be used is a TypeError. */
PyObject *array_require(PyObject *value, fusel_tensor *tensor);
/* The same for memory that a run writes, which must allow that. */
PyObject *array_require_writable(PyObject *value, fusel_tensor *tensor);
/* The same as array_require for a list of arrays. */
PyObject *sequence_borrow(PyObject *value, fusel_tensor *tensor);
/* Strings come as `convert` lists them, and go as an array of bytes objects, or `as_text` of str. */
PyObject *strings_borrow(PyObject *listed, fusel_tensor *tensor);
PyObject *strings_adopt(const fusel_tensor *tensor, bool as_text);
/* An array, a list of them or None, which takes over the tensor's memory, which came from fusel. On failure
 * that is freed. */
PyObject *array_adopt(const fusel_tensor *tensor);
/* An array over the tensor's memory, with NumPy's `flags`. It takes the reference to `owner`. */
PyObject *array_over(const fusel_tensor *tensor, PyObject *owner, int flags);
/* A type is a pair (dtype name, shape), with None for whatever is unknown. */
bool type_from_python(PyObject *type, fusel_tensor *tensor);
PyObject *type_to_python(const fusel_tensor *tensor);
bool dtype_from_python(PyObject *name, fusel_dtype *dtype);
PyObject *module_cast(PyObject *module, PyObject *args);
PyObject *module_view_dlpack(PyObject *module, PyObject *value);

/* growth.c */

/* The feed that a result continues. */
typedef struct Continuation {
    uint64_t call; /* a number that no other has */
    Py_ssize_t feed;
} Continuation;

bool growth_start(void);
/* If the feed is such a result, lends the run room after it. It may move, and get another owner. */
bool growth_offer(PyObject **owner, fusel_tensor *feed, Continuation from, fusel_growth *growth);
/* As array_adopt, for the output that continues the feed that `owner` owns. */
PyObject *growth_adopt(PyObject *owner, const fusel_tensor *output, Continuation from,
                       const fusel_growth *growth);
void growth_take_back(PyObject *owner, const fusel_growth *growth);

/* interrupt.c */

bool interrupt_start(void);
/* Gives a flag that the next Ctrl-C sets, or NULL where that would not raise KeyboardInterrupt. False, with
 * the exception set, if it has come already. */
bool interrupt_arm(const volatile int **flag);

/* openmp.c */

/* Makes the options use the OpenMP runtime that this loaded library links, if there is one. */
fusel_status use_openmp_of(const char *library, fusel_options *options);

/* model.c */

typedef struct ModelObject {
    PyObject ob_base;
    fusel_model *model;
    PyObject *owner; /* of a signature: the model that it belongs to; else NULL */
} ModelObject;

typedef struct ProfileObject {
    PyObject ob_base;
    fusel_profile *profile;
    ModelObject *model;
} ProfileObject;

static inline fusel_model *model_of(PyObject *self) {
    return ((ModelObject *)self)->model;
}

extern PyType_Spec model_spec;
/* From a tuple of (key, value) pairs of strings. NULL with an exception set. */
fusel_options *options_from_python(PyObject *pairs);
/* Takes over the model. */
PyObject *model_wrap(fusel_model *model);
PyObject *module_load(PyObject *module, PyObject *args);

/* source.c: methods of a model that tell of its files */

PyObject *model_declarations(PyObject *self, PyObject *args);
PyObject *model_metadata(PyObject *self, PyObject *unused);
PyObject *model_files(PyObject *self, PyObject *unused);
PyObject *model_check_files(PyObject *self, PyObject *unused);

/* call.c, region.c, neighbours.c, builder.c */

/* Each list of names is a tuple. NULL with an exception set. */
fusel_call *call_prepare(ModelObject *model, PyObject *feeds, PyObject *fetches, PyObject *targets);

extern PyType_Spec call_spec, profile_spec, region_spec, neighbour_finder_spec, builder_spec;

/* A call with no more tensors than this keeps their descriptions on the stack. */
enum { FEW_TENSORS = 32 };

#endif
