/* Gives each version its buffer. Updates and variables are always written in place; a reader that would
 * then find the wrong contents is given a snapshot, of no more than it reads. */
#include <string.h>

#include "base/numbers.h"
#include "fuse/accesses.h"
#include "fuse/fusion.h"

/* A read of a version at or after the kernel that starts to overwrite it. */
typedef struct Hazard {
    BufferAccess access;
    struct Hazard *next;
} Hazard;

static Version *accessed(const BufferAccess *access) {
    return (Version *)*access->buffer;
}

/* Appends a kernel that stores the value of `load` to `to`. */
static bool append_copy(Fusion *fusion, Step *load, const Address *to) {
    Context *cx = fusion->graph->cx;
    Kernel *kernel = NEW(cx, Kernel);
    Step *store = step_reading(cx, STEP_STORE, load);
    if (!kernel || !store || !nest_append(cx, &kernel->nest, load) || !nest_append(cx, &kernel->nest, store))
        return false;
    store->address = *to;
    /* The scheduler drops the axes that nothing spans. */
    kernel->nest.axis_count = last_axis(load->span) + 1;
    memcpy(kernel->nest.extents, load->extents, sizeof load->extents);
    return LIST_PUSH(cx, fusion->list->kernels, kernel);
}

static bool append_whole_copy(Fusion *fusion, Buffer *from, Buffer *to) {
    Step *load = step_new(fusion->graph->cx, STEP_LOAD, from->dtype, 0, from->origin);
    if (!load) return false;
    load->address = (Address){from, {.strides = {1}}};
    step_set_extent(load, 0, from->count);
    load->tail = load->span;
    return append_copy(fusion, load, &(Address){to, load->address.view});
}

/* Hands over the kernels, so that the list can be filled again with copies among them. */
static Kernel **take_kernels(KernelList *list, int *count) {
    Kernel **kernels = list->kernels.items;
    *count = list->kernels.count;
    memset(&list->kernels, 0, sizeof list->kernels);
    return kernels;
}

/* An update that cannot have its base's memory starts as a copy of it. */
static bool copy_bases(Fusion *fusion) {
    int count;
    Kernel **kernels = take_kernels(fusion->list, &count);
    for (int i = 0; i < count; i++) {
        for (BufferAccess access = {0}; next_access(&kernels[i]->nest, kernels[i]->library, &access);) {
            Version *version = accessed(&access);
            if (access.writes && version->base && version->base->successor != version &&
                !append_whole_copy(fusion, &version->base->buffer, &version->buffer))
                return false;
        }
        if (!LIST_PUSH(fusion->graph->cx, fusion->list->kernels, kernels[i])) return false;
    }
    return true;
}

/* Whether each element that the step reads is overwritten only at the same loop index. */
static bool read_where_written(const Nest *nest, const Step *read, const Version *successor) {
    if (!read || read->kind != STEP_LOAD || read->span != ALL_AXES(nest->axis_count)) return false;
    const View *loaded = &read->address.view;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *store = nest->steps.items[i];
        const View *stored = &store->address.view;
        if (store->kind == STEP_STORE && address_version(&store->address) == successor &&
            loaded->offset == stored->offset && view_terms_equal(loaded, stored) &&
            memcmp(loaded->strides, stored->strides, sizeof loaded->strides) == 0 &&
            memcmp(read->extents, store->extents, sizeof read->extents) == 0)
            return true;
    }
    return false;
}

static bool find_hazards(Fusion *fusion) {
    for (int i = 0; i < fusion->list->kernels.count; i++) {
        Kernel *kernel = fusion->list->kernels.items[i];
        for (BufferAccess access = {0}; next_access(&kernel->nest, kernel->library, &access);)
            if (access.writes) accessed(&access)->first_write = MIN(accessed(&access)->first_write, i);
        for (BufferAccess access = {0}; next_access(&kernel->nest, kernel->library, &access);) {
            Version *successor = accessed(&access)->successor;
            if (access.writes || !successor || successor->first_write > i) continue;
            if (successor->first_write == i && read_where_written(&kernel->nest, access.step, successor))
                continue;
            Hazard *hazard = NEW(fusion->cx, Hazard);
            if (!hazard) return false;
            *hazard = (Hazard){access, successor->hazards};
            successor->hazards = hazard;
        }
    }
    return true;
}

static Version *snapshot_in(Fusion *fusion, Buffer *storage) {
    Version *version = storage ? NEW(fusion->cx, Version) : NULL;
    if (!version) return NULL;
    storage->reason = "an in-place write would destroy it before it is read";
    *version = (Version){.buffer = *storage, .storage = storage};
    return version;
}

static bool snapshot_load(Fusion *fusion, Step *load) {
    Context *cx = fusion->graph->cx;
    Step *early = step_clone(cx, load);
    if (!early || !address_for_step(cx, fusion->list, load, MAX_AXES, &load->address)) return false;
    Version *snapshot = snapshot_in(fusion, load->address.buffer);
    if (!snapshot) return false;
    load->address.buffer = &snapshot->buffer;
    return append_copy(fusion, early, &load->address);
}

static bool snapshot_whole(Fusion *fusion, Buffer *old, const Hazard *hazards) {
    Version *snapshot = snapshot_in(fusion, buffer_new(fusion->graph->cx, fusion->list, BUFFER_WORKSPACE,
                                                       old->dtype, old->count, old->origin));
    if (!snapshot) return false;
    for (const Hazard *hazard = hazards; hazard; hazard = hazard->next)
        *hazard->access.buffer = &snapshot->buffer;
    return append_whole_copy(fusion, old, &snapshot->buffer);
}

static bool take_snapshots(Fusion *fusion, const Hazard *hazards) {
    Buffer *old = *hazards->access.buffer;
    int64_t elements = 0;
    for (const Hazard *hazard = hazards; hazard && elements < old->count; hazard = hazard->next) {
        const Step *step = hazard->access.step;
        elements += step && step->kind == STEP_LOAD ? step_count(step, MAX_AXES) : old->count;
    }
    if (elements >= old->count) return snapshot_whole(fusion, old, hazards);
    for (const Hazard *hazard = hazards; hazard; hazard = hazard->next)
        if (!snapshot_load(fusion, hazard->access.step)) return false;
    return true;
}

static bool avert_hazards(Fusion *fusion) {
    int count;
    Kernel **kernels = take_kernels(fusion->list, &count);
    for (int i = 0; i < count; i++) {
        for (BufferAccess access = {0}; next_access(&kernels[i]->nest, kernels[i]->library, &access);) {
            Version *version = accessed(&access);
            if (!access.writes || !version->hazards) continue;
            if (!take_snapshots(fusion, version->hazards)) return false;
            version->hazards = NULL;
        }
        if (!LIST_PUSH(fusion->graph->cx, fusion->list->kernels, kernels[i])) return false;
    }
    return true;
}

/* Versions are resolved in the order of their writes, so the first of a chain finds the memory for all. */
static Buffer *storage_of(Fusion *fusion, Version *version) {
    const Buffer *contents = &version->buffer;
    if (!version->storage)
        version->storage = buffer_new(fusion->graph->cx, fusion->list, BUFFER_WORKSPACE, contents->dtype,
                                      contents->count, contents->origin);
    if (!version->storage) return NULL;
    version->storage->is_live |= contents->is_live;
    if (version->successor) version->successor->storage = version->storage;
    if (version->storage->kind == BUFFER_WORKSPACE && !version->storage->reason)
        version->storage->reason = contents->reason;
    return version->storage;
}

/* So that running the steps in their order reads first. */
static void move_in_place_stores_last(Nest *nest) {
    Step **steps = nest->steps.items;
    for (int i = nest->steps.count - 1, end = nest->steps.count; i >= 0; i--) {
        Step *store = steps[i];
        if (store->kind != STEP_STORE || !nest_loads(nest, store->address.buffer)) continue;
        memmove(steps + i, steps + i + 1, (size_t)(--end - i) * sizeof *steps);
        steps[end] = store;
    }
    for (int i = 0; i < nest->steps.count; i++) steps[i]->index = i;
}

bool assign_storage(Fusion *fusion) {
    if (!copy_bases(fusion) || !find_hazards(fusion) || !avert_hazards(fusion)) return false;
    for (int i = 0; i < fusion->list->kernels.count; i++) {
        Kernel *kernel = fusion->list->kernels.items[i];
        for (BufferAccess access = {0}; next_access(&kernel->nest, kernel->library, &access);)
            if (!(*access.buffer = storage_of(fusion, accessed(&access)))) return false;
        move_in_place_stores_last(&kernel->nest);
    }
    return true;
}
