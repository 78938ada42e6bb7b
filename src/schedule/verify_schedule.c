/* What holds between launches. The lifetimes are found anew here, and not taken from the pass that shared
 * out the workspace. */
#include <string.h>

#include "base/memory.h"
#include "graph/compose.h"
#include "schedule/bundles.h"
#include "schedule/live.h"
#include "schedule/verify.h"

static bool multiplies_halves(const LibraryCall *call) {
    DType dtype = call->operands[0].address.buffer->dtype;
    return call->node->prim == PRIM_MATMUL && call->node->dtype == FUSEL_FLOAT32 &&
           (dtype == FUSEL_FLOAT16 || dtype == FUSEL_BFLOAT16) &&
           call->operands[1].address.buffer->dtype == dtype;
}

static bool refuse_call(const LibraryCall *call, const char *cause, Error *error) {
    return error_at(error, FUSEL_INTERNAL, call->node->origin, "verify: the %s %s",
                    prim_info[call->node->prim].name, cause);
}

static bool verify_library_call(const LibraryCall *call, Error *error) {
    const Node *node = call->node;
    for (int k = 0; k < call->operand_count; k++) {
        const Operand *operand = &call->operands[k];
        const Node *input = node->inputs[node_operand_count(node) - call->operand_count + k];
        if ((operand->address.buffer->dtype != input->dtype && !multiplies_halves(call)) ||
            !shape_equal(&operand->shape, &input->shape))
            return refuse_call(call, "has an operand of the wrong dtype or shape", error);
        if (!view_is_inside(&operand->address.view, &operand->shape, operand->address.buffer->count))
            return refuse_call(call, "has an operand that reaches outside its buffer", error);
        if (operand->address.buffer == call->result)
            return refuse_call(call, "writes over its own operand", error);
    }
    if (call->result->dtype != node->dtype || call->result->count < node->count)
        return refuse_call(call, "has a result that does not fit its buffer", error);
    return true;
}

typedef struct Workspace {
    const Schedule *schedule;
    Error *error;
    int *last_launch;    /* by buffer; -1 once its life is over */
    bool *written;       /* by buffer */
    const Buffer **live; /* by offset */
    int live_count;
    int *writer; /* by buffer: one more than the last launch of a bundle that wrote it */
} Workspace;

static bool refuse_buffer(const Buffer *buffer, const char *cause, Error *error) {
    return error_at(error, FUSEL_INTERNAL, buffer->origin, "verify: its buffer %s", cause);
}

/* The first live buffer that ends after this one starts. */
static int find_live(const Workspace *workspace, const Buffer *buffer) {
    int low = 0;
    for (int high = workspace->live_count; low < high;) {
        int middle = (low + high) / 2;
        const Buffer *other = workspace->live[middle];
        if (other->workspace_offset + buffer_size(other) > buffer->workspace_offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool begin_life(Workspace *workspace, const Buffer *buffer) {
    int64_t start = buffer->workspace_offset;
    if (start < 0 || start % CACHE_LINE || start > workspace->schedule->workspace_bytes - buffer_size(buffer))
        return refuse_buffer(buffer, "lies outside the workspace, or off a cache line", workspace->error);
    int at = find_live(workspace, buffer);
    const Buffer **live = workspace->live + at;
    if (at < workspace->live_count && (*live)->workspace_offset < start + buffer_size(buffer))
        return error_at(workspace->error, FUSEL_INTERNAL, buffer->origin,
                        "verify: its buffer overlaps that of '%.100s' while both are live",
                        (*live)->origin->name);
    memmove(live + 1, live, (size_t)(workspace->live_count++ - at) * sizeof *live);
    *live = buffer;
    return true;
}

static void end_life(Workspace *workspace, const Buffer *buffer) {
    int at = find_live(workspace, buffer);
    const Buffer **live = workspace->live + at;
    memmove(live, live + 1, (size_t)(--workspace->live_count - at) * sizeof *live);
    workspace->last_launch[buffer->index] = -1;
}

static bool is_shared(const Buffer *buffer) {
    return buffer->kind == BUFFER_WORKSPACE && buffer->count > 0;
}

static bool verify_accesses(Workspace *workspace, int index) {
    const Launch *launch = &workspace->schedule->launches.items[index];
    for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
        const Buffer *buffer = *access.buffer;
        if (access.writes && buffer->kind == BUFFER_CONSTANT)
            return refuse_buffer(buffer, "is a constant, and is written", workspace->error);
        if (!is_shared(buffer) || workspace->written[buffer->index]) continue;
        if (!access.writes) return refuse_buffer(buffer, "is read before it is written", workspace->error);
        if (!begin_life(workspace, buffer)) return false;
        workspace->written[buffer->index] = true;
    }
    return true;
}

static void end_lives(Workspace *workspace, int index) {
    for (BufferAccess access = {0}; launch_next_access(&workspace->schedule->launches.items[index], &access);)
        if (is_shared(*access.buffer) && workspace->last_launch[(*access.buffer)->index] == index)
            end_life(workspace, *access.buffer);
}

/* No phase of a bundle touches what another writes. */
static bool verify_bundle(Workspace *workspace, int first, int end) {
    const Launch *launches = workspace->schedule->launches.items;
    for (int i = first; i < end; i++)
        for (BufferAccess access = {0}; launch_next_access(&launches[i], &access);)
            if (access.writes) workspace->writer[(*access.buffer)->index] = i + 1;
    for (int i = first; i < end; i++)
        for (BufferAccess access = {0}; launch_next_access(&launches[i], &access);) {
            int writer = workspace->writer[(*access.buffer)->index] - 1;
            if ((writer >= first && writer != i) || !may_be_bundled(&launches[i]))
                return refuse_buffer(*access.buffer, "is used in a bundle that cannot run at once",
                                     workspace->error);
        }
    return true;
}

static bool verify_launches(Workspace *workspace) {
    const Schedule *schedule = workspace->schedule;
    for (int i = 0; i < schedule->launches.count; i++)
        for (BufferAccess access = {0}; launch_next_access(&schedule->launches.items[i], &access);)
            workspace->last_launch[(*access.buffer)->index] = i;
    for (int first = 0, end; first < schedule->launches.count; first = end) {
        end = bundle_end(schedule, first);
        for (int i = first; i < end; i++) {
            const Launch *launch = &schedule->launches.items[i];
            if (!(launch->library ? verify_library_call(launch->library, workspace->error)
                                  : verify_program(launch->program, schedule->target, workspace->error)) ||
                !verify_accesses(workspace, i))
                return false;
        }
        if (end - first > 1 && !verify_bundle(workspace, first, end)) return false;
        for (int i = first; i < end; i++) end_lives(workspace, i);
    }
    return true;
}

bool verify_schedule(const Schedule *schedule, Error *error) {
    Context brief = {.error = error};
    int count = schedule->list.buffers.count;
    Workspace workspace = {schedule,
                           error,
                           NEW_ARRAY(&brief, int, count),
                           NEW_ARRAY(&brief, bool, count),
                           .live = NEW_ARRAY(&brief, const Buffer *, count),
                           .writer = NEW_ARRAY(&brief, int, count)};
    bool sound = workspace.last_launch && workspace.written && workspace.live && workspace.writer &&
                 verify_launches(&workspace);
    context_release(&brief);
    const Buffer *breach = sound ? live_breach(schedule) : NULL;
    return breach ? refuse_buffer(breach, "is live, and a launch cannot be cut short on it", error) : sound;
}
