/* A prepared call that takes a mapping of arrays and gives a dict of new ones. */
#include "native.h"

#include "runtime/model.h"

typedef struct CallObject {
    PyObject ob_base;
    fusel_call *call;
    ModelObject *model;
    PyObject *feeds, *fetches; /* tuples of names */
    fusel_dtype *feed_dtypes;  /* as the model declares them */
    PyObject *convert;         /* (name, value) -> an array that fusel can read, of the declared dtype */
    uint64_t number;           /* that no other call has; 0 if no feed can grow, having a fixed shape */
} CallObject;

fusel_call *call_prepare(ModelObject *model, PyObject *feeds, PyObject *fetches, PyObject *targets) {
    const char **feed_names = name_list(feeds);
    const char **fetch_names = feed_names ? name_list(fetches) : NULL;
    const char **target_names = fetch_names ? name_list(targets) : NULL;
    fusel_call *call = NULL;
    if (target_names) {
        PyThreadState *released = PyEval_SaveThread(); /* it may wait for runs */
        fusel_status status = fusel_prepare(model->model, feed_names, fetch_names, target_names, &call);
        PyEval_RestoreThread(released);
        if (status) call = (fusel_call *)raise_status(status);
    }
    PyMem_Free(feed_names);
    PyMem_Free(fetch_names);
    PyMem_Free(target_names);
    return call;
}

static bool is_open(const fusel_tensor *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] == FUSEL_UNKNOWN) return true;
    return type->rank == FUSEL_UNKNOWN;
}

static bool describe_feeds(CallObject *self) {
    static uint64_t calls_numbered;
    self->feed_dtypes = PyMem_Calloc((size_t)PyTuple_Size(self->feeds), sizeof *self->feed_dtypes);
    if (!self->feed_dtypes) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_Size(self->feeds); i++) {
        fusel_tensor type = {0};
        const char *name = utf8_of(PyTuple_GetItem(self->feeds, i));
        fusel_status status = fusel_model_describe_as(self->model->model, FUSEL_INPUTS, name, &type);
        if (status) return raise_status(status);
        self->feed_dtypes[i] = type.dtype;
        if (!self->number && is_open(&type)) self->number = ++calls_numbered;
    }
    return true;
}

static PyObject *call_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *model, *feeds, *fetches, *targets, *convert;
    if (!PyArg_ParseTuple(args, "O!OOOO", model_type, &model, &feeds, &fetches, &targets, &convert))
        return NULL;
    CallObject *self = (CallObject *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->model = (ModelObject *)Py_NewRef(model);
    self->feeds = Py_NewRef(feeds);
    self->fetches = Py_NewRef(fetches);
    self->convert = Py_NewRef(convert);
    self->call = call_prepare(self->model, feeds, fetches, targets);
    if (!self->call || !describe_feeds(self)) Py_CLEAR(self);
    return (PyObject *)self;
}

static void call_dealloc(PyObject *object) {
    CallObject *self = (CallObject *)object;
    fusel_call_free(self->call);
    PyMem_Free(self->feed_dtypes);
    Py_DECREF(self->convert);
    Py_DECREF(self->fetches);
    Py_DECREF(self->feeds);
    Py_DECREF(self->model);
    object_free(object);
}

/* The tensors of one run: the inputs, then the outputs */

typedef struct CallTensors {
    Py_ssize_t borrowed;
    fusel_tensor *tensors;
    PyObject **owners;
    Py_ssize_t offered;
    fusel_growth *growth; /* by feed */
    fusel_tensor few_tensors[FEW_TENSORS];
    PyObject *few_owners[FEW_TENSORS];
    fusel_growth few_growth[FEW_TENSORS];
} CallTensors;

static bool operands_start(CallTensors *operands, const CallObject *self) {
    size_t count = (size_t)(PyTuple_Size(self->feeds) + PyTuple_Size(self->fetches));
    bool few = count <= FEW_TENSORS;
    operands->borrowed = operands->offered = 0;
    operands->tensors = few ? operands->few_tensors : PyMem_Calloc(count, sizeof(fusel_tensor));
    operands->owners = few ? operands->few_owners : PyMem_Calloc(count, sizeof(PyObject *));
    operands->growth = few ? operands->few_growth : PyMem_Calloc(count, sizeof(fusel_growth));
    return (operands->tensors && operands->owners && operands->growth) || PyErr_NoMemory();
}

static void operands_end(CallTensors *operands) {
    for (Py_ssize_t i = 0; i < operands->offered; i++)
        growth_take_back(operands->owners[i], &operands->growth[i]);
    for (Py_ssize_t i = 0; i < operands->borrowed; i++) Py_DECREF(operands->owners[i]);
    if (operands->tensors == operands->few_tensors) return;
    PyMem_Free(operands->tensors);
    PyMem_Free(operands->owners);
    PyMem_Free(operands->growth);
}

static PyObject *borrow_feed(const CallObject *self, Py_ssize_t feed, PyObject *value, fusel_tensor *tensor) {
    fusel_dtype declared = self->feed_dtypes[feed];
    if (value == Py_None) {
        *tensor = (fusel_tensor){.dtype = FUSEL_NOTHING};
        return Py_NewRef(Py_None);
    }
    if (declared == FUSEL_SEQUENCE) return sequence_borrow(value, tensor);
    PyObject *owner =
        array_is_masked(value) || declared == FUSEL_STRING ? Py_NewRef(Py_None) : array_borrow(value, tensor);
    if (!owner || (owner != Py_None && (!declared || tensor->dtype == declared))) return owner;
    Py_DECREF(owner);
    PyObject *name = PyTuple_GetItem(self->feeds, feed);
    PyObject *converted = PyObject_CallFunctionObjArgs(self->convert, name, value, NULL);
    owner = converted ? (declared == FUSEL_STRING ? strings_borrow : array_require)(converted, tensor) : NULL;
    Py_XDECREF(converted);
    return owner;
}

/* A feed named in `types`, which is a dict or NULL, has that type and no data. */
static bool borrow_feeds(const CallObject *self, PyObject *values, PyObject *types, CallTensors *operands) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(self->feeds); i++) {
        PyObject *name = PyTuple_GetItem(self->feeds, i), *owner;
        PyObject *type = types ? PyDict_GetItem(types, name) : NULL;
        if (type) {
            owner = type_from_python(type, &operands->tensors[i]) ? Py_NewRef(Py_None) : NULL;
        } else {
            PyObject *value = PyObject_GetItem(values, name);
            owner = value ? borrow_feed(self, i, value, &operands->tensors[i]) : NULL;
            Py_XDECREF(value);
        }
        if (!owner) return false;
        operands->owners[operands->borrowed++] = owner;
    }
    return true;
}

/* Running */

/* What is not in `given`, a dict or None, is left for the run to allocate. */
static bool borrow_outputs(const CallObject *self, PyObject *given, CallTensors *operands) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(self->fetches); i++) {
        fusel_tensor *output = memset(&operands->tensors[operands->borrowed], 0, sizeof *output);
        PyObject *value = given == Py_None ? NULL : PyDict_GetItem(given, PyTuple_GetItem(self->fetches, i));
        PyObject *owner = value ? array_require_writable(value, output) : Py_NewRef(Py_None);
        if (!owner) return false;
        operands->owners[operands->borrowed++] = owner;
    }
    return true;
}

/* ONNX's strings are text, and TensorFlow's are bytes. */
static PyObject *adopt_output(const CallObject *self, const fusel_tensor *output) {
    return output->dtype == FUSEL_STRING
               ? strings_adopt(output, self->model->model->source->dialect == DIALECT_ONNX)
               : array_adopt(output);
}

static bool offer_room(const CallObject *self, CallTensors *operands, fusel_host *host) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(self->feeds); i++, operands->offered++)
        if (!growth_offer(&operands->owners[i], &operands->tensors[i], (Continuation){self->number, i},
                          &operands->growth[i]))
            return false;
    host->growth = operands->growth;
    return true;
}

/* Gives an owner to each output that continues a feed. On failure its memory is gone too. */
static bool adopt_continued(const CallObject *self, CallTensors *operands) {
    bool ok = true;
    for (Py_ssize_t i = 0; i < operands->offered; i++) {
        const fusel_growth *growth = &operands->growth[i];
        if (!growth->continued) continue;
        Py_ssize_t at = operands->offered + growth->output;
        fusel_tensor *output = &operands->tensors[at];
        PyObject *array =
            ok ? growth_adopt(operands->owners[i], output, (Continuation){self->number, i}, growth) : NULL;
        if (!ok && !output->strided) fusel_free(output->data);
        output->data = NULL;
        ok = array != NULL;
        if (!ok) continue;
        Py_DECREF(operands->owners[at]);
        operands->owners[at] = array;
    }
    return ok;
}

static PyObject *collect_outputs(const CallObject *self, CallTensors *operands) {
    PyObject *results = adopt_continued(self, operands) ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0, at = PyTuple_Size(self->feeds); at < operands->borrowed; i++, at++) {
        bool is_new = operands->owners[at] == Py_None;
        if (!results) {
            if (is_new) fusel_free(operands->tensors[at].data);
            continue;
        }
        PyObject *array =
            is_new ? adopt_output(self, &operands->tensors[at]) : Py_NewRef(operands->owners[at]);
        if (!array || PyDict_SetItem(results, PyTuple_GetItem(self->fetches, i), array) < 0)
            Py_CLEAR(results);
        Py_XDECREF(array);
    }
    return results;
}

/* `flag` is an array of one int32. With None, Ctrl-C stops the run. */
static bool choose_interrupt(PyObject *flag, fusel_host *host) {
    if (flag == Py_None) return interrupt_arm(&host->interrupt);
    fusel_tensor tensor;
    PyObject *owner = array_require_writable(flag, &tensor);
    if (!owner) return false;
    Py_DECREF(owner); /* the caller holds it */
    host->interrupt = tensor.data;
    return (tensor.dtype == FUSEL_INT32 && tensor.rank == 0) ||
           PyErr_Format(PyExc_TypeError, "a flag is one int32");
}

static PyObject *call_run(PyObject *object, PyObject *const *args, Py_ssize_t count) {
    CallObject *self = (CallObject *)object;
    PyObject *profile = count > 2 ? args[2] : Py_None, *flag = count > 3 ? args[3] : Py_None;
    bool profiled = Py_IS_TYPE(profile, profile_type) && ((ProfileObject *)profile)->model == self->model;
    if (count < 2 || (args[1] != Py_None && !PyDict_Check(args[1])) || (profile != Py_None && !profiled))
        return PyErr_Format(
            PyExc_TypeError,
            "run takes the feeds, a dict of outputs or None, and perhaps a profile and a flag");
    CallTensors operands;
    PyObject *results = NULL;
    fusel_host host = {.size = sizeof host, .profile = profiled ? ((ProfileObject *)profile)->profile : NULL};
    if (operands_start(&operands, self) && borrow_feeds(self, args[0], NULL, &operands) &&
        borrow_outputs(self, args[1], &operands) &&
        (!self->number || args[1] != Py_None || offer_room(self, &operands, &host)) &&
        choose_interrupt(flag, &host)) {
        fusel_tensor *outputs = operands.tensors + PyTuple_Size(self->feeds);
        PyThreadState *released = PyEval_SaveThread();
        fusel_status status = fusel_run(self->call, operands.tensors, outputs, &host);
        PyEval_RestoreThread(released);
        results = status ? raise_status(status) : collect_outputs(self, &operands);
    }
    operands_end(&operands);
    return results;
}

static PyObject *call_explain(PyObject *object, PyObject *args) {
    CallObject *self = (CallObject *)object;
    PyObject *values, *types, *result = NULL;
    const char *format;
    if (!PyArg_ParseTuple(args, "OO!s", &values, &PyDict_Type, &types, &format)) return NULL;
    CallTensors operands;
    const volatile int *interrupt;
    if (operands_start(&operands, self) && borrow_feeds(self, values, types, &operands) &&
        interrupt_arm(&interrupt)) {
        char *text = NULL;
        PyThreadState *released = PyEval_SaveThread();
        fusel_status status = fusel_explain_until(self->call, operands.tensors, format, interrupt, &text);
        PyEval_RestoreThread(released);
        result = status ? raise_status(status) : text_to_python(text);
        fusel_free(text);
    }
    operands_end(&operands);
    return result;
}

static PyObject *call_planning(PyObject *object, PyObject *Py_UNUSED(arguments)) {
    int64_t plans = 0;
    double seconds = 0;
    PyThreadState *released = PyEval_SaveThread(); /* it may wait for runs */
    fusel_status status = fusel_call_planning(((CallObject *)object)->call, &plans, &seconds);
    PyEval_RestoreThread(released);
    return status ? raise_status(status) : Py_BuildValue("Ld", (long long)plans, seconds);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))call_run, METH_FASTCALL, NULL},
    {"explain", call_explain, METH_VARARGS, NULL},
    {"planning", call_planning, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, call_new},
    {Py_tp_dealloc, call_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec call_spec = {"fusel._native.Call", sizeof(CallObject), .flags = Py_TPFLAGS_DEFAULT,
                         .slots = slots};
