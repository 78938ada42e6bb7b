/* Results that continue a feed, as a decoder's cache does. When one is fed back it moves, once, to memory
 * with room after it, and from then on each run writes only what is new.
 *
 * The arrays over such memory differ only in length. The room is offered only after the longest that is
 * alive, so none ever changes. They are read-only from the start, since a writable view of one could not be
 * taken back. */
#include "native.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>
#include <sys/mman.h>
#include <unistd.h>

#define HOLDER_NAME "fusel growing result"

enum { SPARE_EXTENT = 16 /* besides twice the length */, ALIGNMENT = 64 };

typedef struct Store {
    fusel_tensor room; /* strided, at its capacity */
    int axis;
    Continuation from;
    bool is_lent; /* to a run */
    bool is_ours; /* else the memory is fusel's */
    bool is_outgrown;
    size_t bytes;
    struct Holder *holders;
} Store;

/* In the capsule that is the base of one array. */
typedef struct Holder {
    Store *store;
    int64_t length;
    struct Holder *next;
} Holder;

bool growth_start(void) {
    return _import_array() == 0;
}

/* The next rooms are too large to reuse one that was outgrown, so the heap would keep its pages for nothing.
 */
static void release_pages(char *memory, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)memory % page;
    if (bytes >= skipped + page) madvise(memory + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}

static void free_if_unheld(Store *store) {
    if (store->holders) return;
    if (store->is_outgrown) release_pages(store->room.data, store->bytes);
    (store->is_ours ? free : fusel_free)(store->room.data);
    PyMem_Free(store);
}

static void drop_holder(PyObject *capsule) {
    Holder *holder = PyCapsule_GetPointer(capsule, HOLDER_NAME), **link = &holder->store->holders;
    Store *store = holder->store;
    while (*link != holder) link = &(*link)->next;
    *link = holder->next;
    PyMem_Free(holder);
    free_if_unheld(store);
}

static PyObject *array_in(Store *store, int64_t length, int flags) {
    Holder *holder = PyMem_Malloc(sizeof *holder);
    PyObject *capsule = holder ? PyCapsule_New(holder, HOLDER_NAME, drop_holder) : PyErr_NoMemory();
    if (!capsule) {
        PyMem_Free(holder);
        free_if_unheld(store);
        return NULL;
    }
    *holder = (Holder){store, length, .next = store->holders};
    store->holders = holder;
    fusel_tensor tensor = store->room;
    tensor.shape[store->axis] = length;
    return array_over(&tensor, capsule, flags);
}

/* With no memory yet. */
static Store *store_new(const fusel_tensor *tensor, int axis, int64_t capacity, Continuation from) {
    Store *store = PyMem_Malloc(sizeof *store);
    if (!store) return (Store *)PyErr_NoMemory();
    *store = (Store){*tensor, axis, .from = from};
    store->room.shape[axis] = capacity;
    store->room.strided = true;
    int64_t count = 1;
    for (int i = tensor->rank - 1; i >= 0; count *= store->room.shape[i--]) store->room.strides[i] = count;
    store->bytes = (size_t)count * fusel_dtype_size(tensor->dtype);
    return store;
}

/* NULL unless the feed is a whole array of ours, still as it was made, that continues this very feed. */
static Holder *holder_of(PyObject *owner, const fusel_tensor *feed, Continuation from) {
    PyObject *base = PyArray_Check(owner) ? PyArray_BASE((PyArrayObject *)owner) : NULL;
    Holder *holder =
        base && PyCapsule_IsValid(base, HOLDER_NAME) ? PyCapsule_GetPointer(base, HOLDER_NAME) : NULL;
    const Store *store = holder ? holder->store : NULL;
    if (!store || store->from.call != from.call || store->from.feed != from.feed ||
        feed->data != store->room.data || feed->dtype != store->room.dtype || feed->rank != store->room.rank)
        return NULL;
    for (int axis = 0; axis < feed->rank; axis++) {
        npy_intp stride = PyArray_STRIDE((PyArrayObject *)owner, axis);
        if (feed->shape[axis] != (axis == store->axis ? holder->length : store->room.shape[axis]) ||
            stride != store->room.strides[axis] * (npy_intp)fusel_dtype_size(feed->dtype))
            return NULL;
    }
    return holder;
}

static bool has_free_room(const Holder *holder) {
    const Store *store = holder->store;
    for (const Holder *other = store->holders; other; other = other->next)
        if (other->length > holder->length) return false;
    return !store->is_lent && holder->length < store->room.shape[store->axis];
}

/* Replaces the owner by a copy that has room. */
static Holder *move_to_room(PyObject **owner, const fusel_tensor *feed, const Holder *old) {
    Store *full = old->store,
          *store = store_new(feed, full->axis, 2 * old->length + SPARE_EXTENT, full->from);
    if (!store) return NULL;
    full->is_outgrown = full->is_ours && old->length == full->room.shape[full->axis];
    store->is_ours = true;
    if (!(store->room.data = aligned_alloc(ALIGNMENT, store->bytes + -store->bytes % ALIGNMENT))) {
        free_if_unheld(store);
        return (Holder *)PyErr_NoMemory();
    }
    PyObject *copy = array_in(store, old->length, NPY_ARRAY_WRITEABLE);
    if (!copy || PyArray_CopyInto((PyArrayObject *)copy, (PyArrayObject *)*owner) < 0) {
        Py_XDECREF(copy);
        return NULL;
    }
    Py_DECREF(*owner);
    *owner = copy;
    return store->holders;
}

bool growth_offer(PyObject **owner, fusel_tensor *feed, Continuation from, fusel_growth *growth) {
    *growth = (fusel_growth){0};
    Holder *holder = holder_of(*owner, feed, from);
    if (!holder) return true;
    if (!has_free_room(holder) && !(holder = move_to_room(owner, feed, holder))) return false;
    Store *store = holder->store;
    store->is_lent = true;
    *feed = store->room;
    feed->shape[store->axis] = holder->length;
    *growth = (fusel_growth){store->room.shape[store->axis], .axis = store->axis};
    return true;
}

static Store *lent_store(PyObject *owner) {
    return ((Holder *)PyCapsule_GetPointer(PyArray_BASE((PyArrayObject *)owner), HOLDER_NAME))->store;
}

void growth_take_back(PyObject *owner, const fusel_growth *growth) {
    if (growth->capacity) lent_store(owner)->is_lent = false;
}

PyObject *growth_adopt(PyObject *owner, const fusel_tensor *output, Continuation from,
                       const fusel_growth *growth) {
    int64_t length = output->shape[growth->axis];
    if (output->strided) return array_in(lent_store(owner), length, 0);
    Store *store = store_new(output, growth->axis, length, from);
    if (!store) fusel_free(output->data);
    return store ? array_in(store, length, NPY_ARRAY_WRITEABLE) : NULL;
}
