#include "exchange.h"

#include "base/dtype_table.h"

static fusel_dtype dtype_of(const DLTensor *from) {
#define RETURN_IF_IT_IS(id, name, stored, kind, computed, onnx, tensorflow, dlpack)                       \
    if (from->dtype.lanes == 1 && from->dtype.code == (dlpack) && from->dtype.bits == 8 * sizeof(stored)) \
        return FUSEL_##id;
    DTYPES(RETURN_IF_IT_IS)
#undef RETURN_IF_IT_IS
    return FUSEL_NO_DTYPE;
}

static bool is_on_cuda(int device_type) {
    return device_type == kDLCUDA || device_type == kDLCUDAManaged;
}

bool dlpack_describe(const DLTensor *from, fusel_tensor *tensor) {
    bool on_cuda = is_on_cuda(from->device.device_type);
    if (!on_cuda && from->device.device_type != kDLCPU && from->device.device_type != kDLCUDAHost)
        return refuse_unsupported("a tensor is on a device other than the host or CUDA");
    if (from->ndim > FUSEL_MAX_RANK) return refuse_unsupported("a tensor has too many axes");
    tensor->dtype = dtype_of(from);
    if (!tensor->dtype) return refuse_unsupported("a tensor is not of booleans, integers or real floats");
    tensor->data = from->data ? (char *)from->data + from->byte_offset : NULL;
    tensor->device = on_cuda ? FUSEL_CUDA : FUSEL_HOST;
    tensor->device_index = on_cuda ? from->device.device_id : 0;
    tensor->rank = from->ndim;
    tensor->strided = false;
    int64_t row_major = 1;
    for (int axis = from->ndim - 1; axis >= 0; axis--) {
        tensor->shape[axis] = from->shape[axis];
        tensor->strides[axis] = from->strides ? from->strides[axis] : row_major;
        tensor->strided |= from->shape[axis] > 1 && tensor->strides[axis] != row_major;
        row_major *= from->shape[axis];
    }
    return true;
}

/* Told a stream, a producer makes it wait for the tensor. A run that is given none uses the legacy one. */
static PyObject *stream_keywords(PyObject *value) {
    enum { LEGACY_STREAM = 1 };
    int type = kDLCPU, index = 0;
    if (!PyObject_HasAttrString(value, "__dlpack_device__")) return PyDict_New();
    PyObject *device = PyObject_CallMethod(value, "__dlpack_device__", NULL);
    bool parsed = device && PyArg_Parse(device, "(ii)", &type, &index);
    Py_XDECREF(device);
    if (!parsed) return NULL;
    return is_on_cuda(type) ? Py_BuildValue("{si}", "stream", LEGACY_STREAM) : PyDict_New();
}

/* Producers from before DLPack 1 take no version, and cannot export read-only memory. */
static PyObject *export_dlpack(PyObject *value) {
    PyObject *no_arguments = PyTuple_New(0);
    PyObject *method = no_arguments ? PyObject_GetAttrString(value, "__dlpack__") : NULL;
    PyObject *stream = method ? stream_keywords(value) : NULL;
    PyObject *keywords =
        stream ? Py_BuildValue("{s(ii)}", "max_version", DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION) : NULL;
    bool asked = keywords && PyDict_Update(keywords, stream) == 0;
    PyObject *capsule = asked ? PyObject_Call(method, no_arguments, keywords) : NULL;
    if (asked && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_Call(method, no_arguments, stream);
    }
    Py_XDECREF(keywords);
    Py_XDECREF(stream);
    Py_XDECREF(method);
    Py_XDECREF(no_arguments);
    return capsule;
}

/* PyTorch may note a tensor's sign or conjugate as a flag, which DLPack leaves behind. */
static PyObject *export_resolved(PyObject *value) {
    static const char *const resolvers[] = {"resolve_conj", "resolve_neg"};
    PyObject *resolved = Py_NewRef(value);
    for (size_t i = 0; resolved && i < sizeof resolvers / sizeof *resolvers; i++) {
        if (!PyObject_HasAttrString(resolved, resolvers[i])) continue;
        PyObject *next = PyObject_CallMethod(resolved, resolvers[i], NULL);
        Py_DECREF(resolved);
        resolved = next;
    }
    PyObject *capsule = resolved ? export_dlpack(resolved) : NULL;
    Py_XDECREF(resolved);
    return capsule;
}

static bool describe_capsule(PyObject *capsule, fusel_tensor *tensor) {
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
        return managed && dlpack_describe(&managed->dl_tensor, tensor);
    }
    const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    return managed->version.major == DLPACK_MAJOR_VERSION
               ? dlpack_describe(&managed->dl_tensor, tensor)
               : refuse_unsupported("a tensor is of a major version of DLPack other than 1");
}

/* The capsule is left unconsumed, so dropping it releases the memory. */
PyObject *dlpack_borrow(PyObject *value, fusel_tensor *tensor) {
    PyObject *capsule = export_resolved(value);
    if (capsule && !describe_capsule(capsule, tensor)) Py_CLEAR(capsule);
    return capsule;
}

const DLPackExchangeAPI *dlpack_exchange_of(PyObject *tensor_class) {
    PyObject *capsule = PyObject_GetAttrString(tensor_class, "__dlpack_c_exchange_api__");
    const DLPackExchangeAPI *exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (exchange && exchange->header.version.major == DLPACK_MAJOR_VERSION &&
        exchange->dltensor_from_py_object_no_sync)
        return exchange;
    PyErr_Clear();
    refuse_unsupported("the tensor class lacks DLPack's C exchange API");
    return NULL;
}
