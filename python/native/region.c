/* A prepared call on a framework's own tensors: region(threads, *inputs, *outputs, [profile]). The framework
 * allocates the outputs, and an input may also be a Python number. An input tensor of bools is passed as its
 * bytes. */
#include "native.h"

#include <sys/mman.h>

#include "exchange.h"

typedef struct RegionObject {
    PyObject ob_base;
    fusel_call *call;
    PyObject *model;
    Py_ssize_t input_count, output_count;
    PyTypeObject *tensor_class;
    const DLPackExchangeAPI *exchange;
    PyObject *allocate; /* bytes -> a tensor on the region's device */
} RegionObject;

typedef struct RegionTensors {
    fusel_tensor *tensors;
    int64_t *numbers; /* the storage of those that are Python numbers */
} RegionTensors;

static bool describe_number(PyObject *value, fusel_tensor *tensor, int64_t *storage) {
    *tensor = (fusel_tensor){.data = storage};
    if (PyBool_Check(value)) {
        tensor->dtype = FUSEL_BOOL;
        *(uint8_t *)storage = value == Py_True;
    } else if (PyFloat_Check(value)) {
        tensor->dtype = FUSEL_FLOAT64;
        memcpy(storage, &(double){PyFloat_AsDouble(value)}, sizeof *storage);
    } else {
        tensor->dtype = FUSEL_INT64;
        *storage = PyLong_AsLongLong(value);
    }
    return !PyErr_Occurred();
}

static bool describe_tensor(const RegionObject *self, PyObject *value, fusel_tensor *tensor) {
    DLTensor exported;
    return self->exchange->dltensor_from_py_object_no_sync(value, &exported) == 0 &&
           dlpack_describe(&exported, tensor);
}

/* A view of other memory as bools may hold any bytes, so the region's model compares them with 0 itself. */
static bool describe_input(const RegionObject *self, PyObject *value, fusel_tensor *tensor,
                           int64_t *storage) {
    if (!PyObject_TypeCheck(value, self->tensor_class)) return describe_number(value, tensor, storage);
    if (!describe_tensor(self, value, tensor)) return false;
    if (tensor->dtype == FUSEL_BOOL) tensor->dtype = FUSEL_UINT8;
    return true;
}

/* The framework lends large workspaces, so that a model's many regions do not each keep one */

typedef struct LentWorkspace {
    const RegionObject *region;
    PyObject
        *held; /* a list, or NULL. A GPU's allocator follows the stream, so queued work keeps its memory */
} LentWorkspace;

static void *allocate_workspace(void *user, int Py_UNUSED(output), const fusel_tensor *Py_UNUSED(type),
                                size_t bytes) {
    LentWorkspace *workspace = user;
    PyGILState_STATE state = PyGILState_Ensure();
    fusel_tensor memory;
    if (!workspace->held) workspace->held = PyList_New(0);
    PyObject *tensor =
        workspace->held ? PyObject_CallFunction(workspace->region->allocate, "n", (Py_ssize_t)bytes) : NULL;
    bool lent = tensor && PyList_Append(workspace->held, tensor) == 0 &&
                describe_tensor(workspace->region, tensor, &memory);
    Py_XDECREF(tensor);
    PyGILState_Release(state);
    return lent ? memory.data : NULL;
}

/* Running */

/* A large output is fresh memory, and its faults by small pages would cost more than filling it. */
static void prefer_huge_pages(const fusel_tensor *output) {
    enum { HUGE_PAGE = 2 << 20 };
    size_t bytes = fusel_dtype_size(output->dtype), skipped = -(uintptr_t)output->data % HUGE_PAGE;
    for (int axis = 0; axis < output->rank; axis++) bytes *= (size_t)output->shape[axis];
    if (bytes >= skipped + HUGE_PAGE)
        madvise((char *)output->data + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

static bool run(const RegionObject *self, fusel_host host, PyObject *args, const RegionTensors *operands) {
    const fusel_tensor *on_device = NULL;
    for (Py_ssize_t i = 0; i < self->input_count + self->output_count; i++) {
        PyObject *value = PyTuple_GetItem(args, 1 + i);
        fusel_tensor *tensor = &operands->tensors[i];
        if (i < self->input_count ? !describe_input(self, value, tensor, &operands->numbers[i])
                                  : !describe_tensor(self, value, tensor))
            return false;
        if (tensor->device != FUSEL_HOST)
            on_device = tensor;
        else if (i >= self->input_count)
            prefer_huge_pages(tensor);
    }
    LentWorkspace workspace = {.region = self};
    host.user = &workspace;
    host.has_stream = on_device != NULL;
    if (on_device && self->exchange->current_work_stream(kDLCUDA, on_device->device_index, &host.stream))
        return false;

    PyThreadState *released = PyEval_SaveThread();
    fusel_status status =
        fusel_run(self->call, operands->tensors, operands->tensors + self->input_count, &host);
    PyEval_RestoreThread(released);
    Py_XDECREF(workspace.held);
    if (status && !PyErr_Occurred()) raise_status(status);
    return !status;
}

static PyObject *region_call(PyObject *object, PyObject *args, PyObject *keywords) {
    const RegionObject *self = (RegionObject *)object;
    Py_ssize_t count = self->input_count + self->output_count;
    Py_ssize_t given = PyTuple_Size(args);
    const ProfileObject *profile =
        given == 2 + count ? (ProfileObject *)PyTuple_GetItem(args, 1 + count) : NULL;
    bool profiled =
        profile && Py_IS_TYPE((PyObject *)profile, profile_type) && (PyObject *)profile->model == self->model;
    if (keywords || given != 1 + count + profiled)
        return PyErr_Format(PyExc_TypeError, "the region takes a number of threads and %zd operands", count);
    long threads = PyLong_AsLong(PyTuple_GetItem(args, 0));
    if (threads == -1 && PyErr_Occurred()) return NULL;
    fusel_host host = {.size = sizeof host,
                       .allocate = allocate_workspace,
                       .threads = (int)threads,
                       .profile = profiled ? profile->profile : NULL};

    bool done;
    if (count <= FEW_TENSORS) {
        fusel_tensor tensors[FEW_TENSORS];
        int64_t numbers[FEW_TENSORS];
        done = run(self, host, args, &(RegionTensors){tensors, numbers});
    } else {
        RegionTensors many = {PyMem_New(fusel_tensor, count), PyMem_New(int64_t, count)};
        done = many.tensors && many.numbers ? run(self, host, args, &many) : !!PyErr_NoMemory();
        PyMem_Free(many.tensors);
        PyMem_Free(many.numbers);
    }
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *region_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *model, *feeds, *fetches, *targets, *tensor_class, *allocate;
    if (!PyArg_ParseTuple(args, "O!OOOO!O", model_type, &model, &feeds, &fetches, &targets, &PyType_Type,
                          &tensor_class, &allocate))
        return NULL;
    RegionObject *self = (RegionObject *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->model = Py_NewRef(model);
    self->tensor_class = (PyTypeObject *)Py_NewRef(tensor_class);
    self->allocate = Py_NewRef(allocate);
    self->exchange = dlpack_exchange_of(tensor_class);
    self->call = self->exchange ? call_prepare((ModelObject *)model, feeds, fetches, targets) : NULL;
    if (!self->call) {
        Py_DECREF(self);
        return NULL;
    }
    self->input_count = PyTuple_Size(feeds);
    self->output_count = PyTuple_Size(fetches);
    return (PyObject *)self;
}

static void region_dealloc(PyObject *object) {
    RegionObject *self = (RegionObject *)object;
    fusel_call_free(self->call);
    Py_DECREF(self->allocate);
    Py_DECREF(self->tensor_class);
    Py_DECREF(self->model);
    object_free(object);
}

static PyType_Slot slots[] = {
    {Py_tp_new, region_new},
    {Py_tp_call, region_call},
    {Py_tp_dealloc, region_dealloc},
    {0},
};

PyType_Spec region_spec = {"fusel._native.Region", sizeof(RegionObject), .flags = Py_TPFLAGS_DEFAULT,
                           .slots = slots};
