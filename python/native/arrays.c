/* Between Python's arrays and fusel_tensor, without copies. */
#include "native.h"

#include <fenv.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "base/dtype.h"
#include "exchange.h"

/* NumPy's type for each dtype, found by name on first use: some come from the package ml_dtypes. */
static PyArray_Descr *numpy_types[DTYPE_COUNT];

bool arrays_start(void) {
    return _import_array() == 0;
}

/* Dtypes and types */

static fusel_dtype dtype_named(PyObject *name) {
    for (int dtype = FUSEL_BOOL; dtype < DTYPE_COUNT && PyUnicode_Check(name); dtype++)
        if (PyUnicode_CompareWithASCIIString(name, fusel_dtype_name(dtype)) == 0) return (fusel_dtype)dtype;
    return FUSEL_NO_DTYPE;
}

static PyArray_Descr *numpy_dtype(fusel_dtype dtype) {
    if (!numpy_types[dtype]) {
        PyObject *arrays = PyImport_ImportModule("fusel._arrays");
        PyObject *found =
            arrays ? PyObject_CallMethod(arrays, "numpy_dtype", "s", fusel_dtype_name(dtype)) : NULL;
        Py_XDECREF(arrays);
        numpy_types[dtype] = (PyArray_Descr *)found;
    }
    Py_XINCREF(numpy_types[dtype]);
    return numpy_types[dtype];
}

static fusel_dtype dtype_of(PyArrayObject *array) {
    PyArray_Descr *type = PyArray_DESCR(array);
    for (int dtype = DTYPE_COUNT - 1; dtype > FUSEL_NO_DTYPE; dtype--)
        if (numpy_types[dtype] == type) return (fusel_dtype)dtype;
    PyObject *name = PyObject_GetAttrString((PyObject *)type, "name");
    fusel_dtype dtype = name ? dtype_named(name) : FUSEL_NO_DTYPE;
    Py_XDECREF(name);
    if (dtype && !numpy_types[dtype]) Py_XDECREF(numpy_dtype(dtype));
    PyErr_Clear();
    return dtype;
}

bool dtype_from_python(PyObject *name, fusel_dtype *dtype) {
    *dtype = dtype_named(name);
    return *dtype || name == Py_None || PyErr_Format(PyExc_TypeError, "%R is not a dtype of fusel", name);
}

bool type_from_python(PyObject *type, fusel_tensor *tensor) {
    PyObject *dtype, *shape;
    *tensor = (fusel_tensor){.rank = FUSEL_UNKNOWN};
    if (!PyTuple_Check(type)) return PyErr_Format(PyExc_TypeError, "%R is not a dtype and a shape", type);
    if (!PyArg_ParseTuple(type, "OO", &dtype, &shape) || !dtype_from_python(dtype, &tensor->dtype))
        return false;
    if (shape == Py_None) return true;
    Py_ssize_t rank = PyTuple_Size(shape);
    if (rank < 0) return false;
    if (rank > FUSEL_MAX_RANK) return refuse_unsupported("a shape has too many axes");
    tensor->rank = (int)rank;
    for (int axis = 0; axis < rank && !PyErr_Occurred(); axis++) {
        PyObject *extent = PyTuple_GetItem(shape, axis);
        tensor->shape[axis] = extent == Py_None ? FUSEL_UNKNOWN : PyLong_AsLongLong(extent);
    }
    return !PyErr_Occurred();
}

PyObject *type_to_python(const fusel_tensor *tensor) {
    PyObject *shape = tensor->rank == FUSEL_UNKNOWN ? Py_NewRef(Py_None) : PyTuple_New(tensor->rank);
    for (int axis = 0; shape && axis < tensor->rank; axis++) {
        int64_t known = tensor->shape[axis];
        PyObject *extent = known == FUSEL_UNKNOWN ? Py_NewRef(Py_None) : PyLong_FromLongLong(known);
        if (extent)
            PyTuple_SetItem(shape, axis, extent);
        else
            Py_CLEAR(shape);
    }
    return Py_BuildValue("(zN)", tensor->dtype ? fusel_dtype_name(tensor->dtype) : NULL, shape);
}

/* Arrays as tensors */

static PyObject *borrow_numpy(PyArrayObject *array, fusel_tensor *tensor) {
    fusel_dtype dtype = dtype_of(array);
    if (!dtype || !PyArray_ISALIGNED(array) || !PyArray_ISNOTSWAPPED(array)) return Py_NewRef(Py_None);
    if (PyArray_NDIM(array) > FUSEL_MAX_RANK) {
        refuse_unsupported("an array has too many axes");
        return NULL;
    }
    tensor->data = PyArray_DATA(array);
    tensor->dtype = dtype;
    tensor->device = FUSEL_HOST;
    tensor->device_index = 0;
    tensor->rank = PyArray_NDIM(array);
    tensor->strided = !PyArray_IS_C_CONTIGUOUS(array);
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->shape[axis] = PyArray_DIM(array, axis);
        if (tensor->strided) tensor->strides[axis] = PyArray_STRIDE(array, axis) / PyArray_ITEMSIZE(array);
    }
    return Py_NewRef(array);
}

PyObject *array_borrow(PyObject *value, fusel_tensor *tensor) {
    if (PyArray_Check(value)) return borrow_numpy((PyArrayObject *)value, tensor);
    if (!PyObject_HasAttrString(value, "__dlpack__")) return Py_NewRef(Py_None);
    PyObject *owner = dlpack_borrow(value, tensor);
    if (!owner || tensor->device != FUSEL_HOST ||
        (uintptr_t)tensor->data % fusel_dtype_size(tensor->dtype) == 0)
        return owner;
    Py_DECREF(owner);
    return Py_NewRef(Py_None);
}

bool array_is_masked(PyObject *value) {
    return PyArray_Check(value) && !PyArray_CheckExact(value) && PyObject_HasAttrString(value, "filled");
}

PyObject *array_require(PyObject *value, fusel_tensor *tensor) {
    PyObject *owner = array_borrow(value, tensor);
    if (owner != Py_None) return owner;
    Py_DECREF(owner);
    return PyErr_Format(PyExc_TypeError, "expected an aligned array of numbers, not %R", Py_TYPE(value));
}

static void free_items(PyObject *capsule) {
    PyMem_Free(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *borrow_item(PyObject *value, fusel_tensor *tensor) {
    if (array_is_masked(value))
        return PyErr_Format(PyExc_TypeError, "a sequence cannot hold a masked array; give its filled()");
    PyObject *owner = array_borrow(value, tensor);
    if (owner != Py_None) return owner;
    Py_DECREF(owner);
    PyObject *array = PyArray_FROM_OF(value, NPY_ARRAY_ALIGNED | NPY_ARRAY_NOTSWAPPED);
    owner = array ? array_require(array, tensor) : NULL;
    Py_XDECREF(array);
    return owner;
}

/* The owner is a list of the items' owners, and of the array that describes them. */
PyObject *sequence_borrow(PyObject *value, fusel_tensor *tensor) {
    if (!PyList_Check(value) && !PyTuple_Check(value))
        return PyErr_Format(PyExc_TypeError, "a sequence must be a list of arrays, not %R", Py_TYPE(value));
    PyObject *owners = PySequence_List(value);
    if (!owners) return NULL;
    Py_ssize_t count = PyList_Size(owners);
    fusel_tensor *items = PyMem_Calloc((size_t)count + 1, sizeof *items);
    PyObject *capsule = items ? PyCapsule_New(items, NULL, free_items) : PyErr_NoMemory();
    if (!capsule) PyMem_Free(items);
    bool ok = capsule && PyList_Append(owners, capsule) == 0;
    Py_XDECREF(capsule);
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyObject *owner = borrow_item(PyList_GetItem(owners, i), &items[i]);
        ok = owner && PyList_SetItem(owners, i, owner) == 0;
    }
    *tensor = (fusel_tensor){items, FUSEL_SEQUENCE, .rank = 1, .shape = {count}};
    if (!ok) Py_CLEAR(owners);
    return owners;
}

/* `listed` is a tuple of bytes or str objects, and a shape. The owner holds it, and the elements. */
PyObject *strings_borrow(PyObject *listed, fusel_tensor *tensor) {
    PyObject *items, *shape;
    if (!PyArg_ParseTuple(listed, "O!O", &PyTuple_Type, &items, &shape)) return NULL;
    PyObject *type = Py_BuildValue("(sO)", "string", shape);
    bool ok = type && type_from_python(type, tensor);
    Py_XDECREF(type);
    Py_ssize_t count = PyTuple_Size(items);
    fusel_string *strings = ok ? PyMem_Calloc((size_t)count + 1, sizeof *strings) : NULL;
    PyObject *capsule = strings ? PyCapsule_New(strings, NULL, free_items) : ok ? PyErr_NoMemory() : NULL;
    if (!capsule) PyMem_Free(strings);
    for (Py_ssize_t i = 0, size = 0; capsule && i < count; i++) {
        PyObject *item = PyTuple_GetItem(items, i);
        char *data = NULL;
        if (PyUnicode_Check(item) ? !(data = (char *)PyUnicode_AsUTF8AndSize(item, &size))
                                  : PyBytes_AsStringAndSize(item, &data, &size) < 0)
            Py_CLEAR(capsule);
        else
            strings[i] = (fusel_string){data, (size_t)size};
    }
    tensor->data = strings;
    return capsule ? Py_BuildValue("(ON)", listed, capsule) : NULL;
}

PyObject *array_require_writable(PyObject *value, fusel_tensor *tensor) {
    if (!PyArray_Check(value))
        return PyErr_Format(PyExc_TypeError, "an output must be a NumPy array, not %R", Py_TYPE(value));
    return PyArray_FailUnlessWriteable((PyArrayObject *)value, "an output") ? NULL
                                                                            : array_require(value, tensor);
}

/* NumPy would round as the thread's floating-point mode says. */
PyObject *module_cast(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArrayObject *array;
    PyArray_Descr *dtype;
    if (!PyArg_ParseTuple(args, "O!O&", &PyArray_Type, &array, PyArray_DescrConverter, &dtype)) return NULL;
    fenv_t mode;
    fegetenv(&mode);
    fesetenv(FE_DFL_ENV);
    PyObject *cast = PyArray_FromArray(array, dtype, NPY_ARRAY_ALIGNED | NPY_ARRAY_FORCECAST);
    fesetenv(&mode);
    return cast;
}

/* Tensors as arrays */

PyObject *array_over(const fusel_tensor *tensor, PyObject *owner, int flags) {
    npy_intp shape[FUSEL_MAX_RANK], strides[FUSEL_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) {
        shape[axis] = tensor->shape[axis];
        if (tensor->strided)
            strides[axis] = tensor->strides[axis] * (npy_intp)fusel_dtype_size(tensor->dtype);
    }
    PyArray_Descr *dtype = numpy_dtype(tensor->dtype);
    PyObject *array = dtype ? PyArray_NewFromDescr(&PyArray_Type, dtype, tensor->rank, shape,
                                                   tensor->strided ? strides : NULL, tensor->data,
                                                   tensor->data ? flags : 0, NULL)
                            : NULL;
    if (!array || !tensor->data)
        Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

static void free_result(PyObject *capsule) {
    fusel_free(PyCapsule_GetPointer(capsule, NULL));
}

/* Takes the reference to `owner`, which all the items share. */
static PyObject *list_over(const fusel_tensor *sequence, PyObject *owner) {
    const fusel_tensor *items = sequence->data;
    PyObject *list = PyList_New(sequence->shape[0]);
    for (Py_ssize_t i = 0; list && i < sequence->shape[0]; i++) {
        PyObject *array = array_over(&items[i], Py_NewRef(owner), NPY_ARRAY_WRITEABLE);
        if (!array || PyList_SetItem(list, i, array) < 0) Py_CLEAR(list);
    }
    Py_DECREF(owner);
    return list;
}

PyObject *strings_adopt(const fusel_tensor *tensor, bool as_text) {
    npy_intp shape[FUSEL_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) shape[axis] = tensor->shape[axis];
    PyObject *array = PyArray_SimpleNew(tensor->rank, shape, NPY_OBJECT);
    const fusel_string *strings = tensor->data;
    for (npy_intp i = 0, count = array ? PyArray_SIZE((PyArrayObject *)array) : 0; array && i < count; i++) {
        PyObject **item = (PyObject **)PyArray_DATA((PyArrayObject *)array) + i;
        Py_XDECREF(*item);
        *item = (as_text ? PyUnicode_FromStringAndSize
                         : PyBytes_FromStringAndSize)(strings[i].data, (Py_ssize_t)strings[i].size);
        if (!*item) Py_CLEAR(array);
    }
    fusel_free(tensor->data);
    return array;
}

PyObject *array_adopt(const fusel_tensor *tensor) {
    if (tensor->dtype == FUSEL_NOTHING) return Py_NewRef(Py_None);
    PyObject *owner = tensor->data ? PyCapsule_New(tensor->data, NULL, free_result) : Py_NewRef(Py_None);
    if (owner && tensor->dtype == FUSEL_SEQUENCE) return list_over(tensor, owner);
    if (owner) return array_over(tensor, owner, NPY_ARRAY_WRITEABLE);
    fusel_free(tensor->data);
    return NULL;
}

PyObject *module_view_dlpack(PyObject *Py_UNUSED(module), PyObject *value) {
    fusel_tensor tensor;
    PyObject *owner = dlpack_borrow(value, &tensor);
    if (!owner) return NULL;
    if (tensor.device == FUSEL_HOST) return array_over(&tensor, owner, 0);
    Py_DECREF(owner);
    refuse_unsupported("a tensor on a GPU is not converted: give it the dtype that the model declares");
    return NULL;
}
