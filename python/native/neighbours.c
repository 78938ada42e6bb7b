/* finder(inputs) lists the pairs of a framework's tensors whose ranges of addresses meet, and of which at
 * least one is written. It runs before each call of a graph that writes to an input, and there may be
 * thousands. */
#include "native.h"

#include "exchange.h"

typedef struct FinderObject {
    PyObject ob_base;
    PyTypeObject *tensor_class;
    const DLPackExchangeAPI *exchange;
    PyObject *written; /* a tuple of indices */
} FinderObject;

typedef struct InputRange {
    uintptr_t start, end;
    Py_ssize_t index;
    bool written;
} InputRange;

/* It is empty for a value with no strided memory of its own. */
static InputRange range_of(const FinderObject *self, PyObject *value, Py_ssize_t index) {
    InputRange range = {.index = index};
    DLTensor tensor;
    if (!PyObject_TypeCheck(value, self->tensor_class)) return range;
    if (self->exchange->dltensor_from_py_object_no_sync(value, &tensor)) {
        PyErr_Clear();
        return range;
    }
    int64_t last = 0, row_major = 1;
    for (int axis = tensor.ndim - 1; axis >= 0; axis--) {
        last += (tensor.shape[axis] - 1) * (tensor.strides ? tensor.strides[axis] : row_major);
        row_major *= tensor.shape[axis];
    }
    if (!tensor.data || row_major == 0) return range;
    range.start = (uintptr_t)tensor.data + tensor.byte_offset;
    range.end = range.start + (uintptr_t)(last + 1) * ((tensor.dtype.bits * tensor.dtype.lanes + 7u) / 8);
    return range;
}

static int compare_starts(const void *a, const void *b) {
    uintptr_t first = ((const InputRange *)a)->start, second = ((const InputRange *)b)->start;
    return (first > second) - (first < second);
}

static PyObject *list_pairs(InputRange *ranges, Py_ssize_t count) {
    qsort(ranges, (size_t)count, sizeof *ranges, compare_starts);
    PyObject *pairs = PyList_New(0);
    for (const InputRange *a = ranges, *end = ranges + count; a < end; a++) {
        for (const InputRange *b = a + 1; pairs && b < end && b->start < a->end; b++) {
            if (!a->written && !b->written) continue;
            PyObject *pair = Py_BuildValue("nn", a->index, b->index);
            if (!pair || PyList_Append(pairs, pair)) Py_CLEAR(pairs);
            Py_XDECREF(pair);
        }
    }
    return pairs;
}

static bool mark_written(const FinderObject *self, InputRange *ranges, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(self->written); i++) {
        Py_ssize_t index = PyLong_AsSsize_t(PyTuple_GetItem(self->written, i));
        if (index < 0 || index >= count)
            return PyErr_Format(PyExc_IndexError, "there is no input %zd", index);
        ranges[index].written = true;
    }
    return true;
}

static PyObject *finder_call(PyObject *object, PyObject *args, PyObject *keywords) {
    const FinderObject *self = (FinderObject *)object;
    PyObject *inputs = PyTuple_Size(args) == 1 ? PyTuple_GetItem(args, 0) : NULL;
    if (keywords || !inputs || !PyTuple_Check(inputs))
        return PyErr_Format(PyExc_TypeError, "the finder takes a tuple of inputs");
    Py_ssize_t count = PyTuple_Size(inputs);
    InputRange *ranges = PyMem_New(InputRange, count);
    if (!ranges) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) ranges[i] = range_of(self, PyTuple_GetItem(inputs, i), i);
    PyObject *pairs = mark_written(self, ranges, count) ? list_pairs(ranges, count) : NULL;
    PyMem_Free(ranges);
    return pairs;
}

static PyObject *finder_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *tensor_class, *written;
    if (!PyArg_ParseTuple(args, "O!O!", &PyType_Type, &tensor_class, &PyTuple_Type, &written)) return NULL;
    const DLPackExchangeAPI *exchange = dlpack_exchange_of(tensor_class);
    FinderObject *self = exchange ? (FinderObject *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) return NULL;
    self->tensor_class = (PyTypeObject *)Py_NewRef(tensor_class);
    self->exchange = exchange;
    self->written = Py_NewRef(written);
    return (PyObject *)self;
}

static void finder_dealloc(PyObject *object) {
    FinderObject *self = (FinderObject *)object;
    Py_DECREF(self->written);
    Py_DECREF(self->tensor_class);
    object_free(object);
}

static PyType_Slot slots[] = {
    {Py_tp_new, finder_new},
    {Py_tp_call, finder_call},
    {Py_tp_dealloc, finder_dealloc},
    {0},
};

PyType_Spec neighbour_finder_spec = {"fusel._native.NeighbourFinder", sizeof(FinderObject),
                                     .flags = Py_TPFLAGS_DEFAULT, .slots = slots};
