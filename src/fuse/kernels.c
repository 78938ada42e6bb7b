/* Makes a kernel of each group, and puts the kernels in order. */
#include <string.h>

#include "fuse/accesses.h"
#include "fuse/fusion.h"

/* Appends the demand's step after its operands. The depth is bounded by the size of a group. */
static Step *build_step(Context *cx, Nest *nest, Demand *demand) {
    while (demand->same) demand = demand->same;
    if (demand->built) return demand->built;
    Step *step = step_clone(cx, &demand->step);
    if (!step) return NULL;
    if (!step_has_address(step)) step->address = (Address){0};
    /* Scalars come last, so that one that is broadcast does not hold its room while the rest is computed. */
    for (int scalars = 0; scalars <= 1; scalars++)
        for (int i = 0; i < step->operand_count; i++) {
            Step *operand = demand->step.operands[i];
            if ((operand->kind == STEP_BROADCAST && step->kind == STEP_COMPUTE) != scalars) continue;
            if (!(step->operands[i] = build_step(cx, nest, (Demand *)operand))) return NULL;
        }
    return demand->built = nest_append(cx, nest, step);
}

static Kernel *build_kernel(Context *cx, const Group *group) {
    Kernel *kernel = NEW(cx, Kernel);
    if (!kernel) return NULL;
    kernel->library = group->call;
    kernel->update = group->update;
    kernel->nest.axis_count = group->axis_count;
    memcpy(kernel->nest.extents, group->extents, sizeof group->extents);
    for (Demand *demand = group->demands; demand; demand = demand->next_in_group)
        if (demand->step.kind == STEP_STORE && !build_step(cx, &kernel->nest, demand)) return NULL;
    return kernel;
}

/* Whether the kernel writes a variable or must follow one that does. Its results are marked likewise. */
static bool follows_write(Kernel *kernel) {
    bool follows = false;
    for (BufferAccess access = {0}; next_access(&kernel->nest, kernel->library, &access);) {
        const Version *version = (Version *)*access.buffer;
        follows |= version->after_write || (access.writes && version->base && version->base->after_write);
    }
    for (BufferAccess access = {0}; follows && next_access(&kernel->nest, kernel->library, &access);)
        if (access.writes) ((Version *)*access.buffer)->after_write = true;
    return follows;
}

/* A counting sort; groups of one turn are independent, and keep the order in which they were made. */
static Group **groups_by_turn(Fusion *fusion) {
    int *starts = NEW_ARRAY(fusion->cx, int, fusion->order.count + 2);
    Group **sorted = NEW_ARRAY(fusion->cx, Group *, fusion->groups.count);
    if (!starts || !sorted) return NULL;
    for (int i = 0; i < fusion->groups.count; i++) starts[fusion->groups.items[i]->turn + 1]++;
    for (int turn = 0; turn < fusion->order.count; turn++) starts[turn + 1] += starts[turn];
    for (int i = 0; i < fusion->groups.count; i++)
        sorted[starts[fusion->groups.items[i]->turn]++] = fusion->groups.items[i];
    return sorted;
}

/* Within an epoch, writes to variables wait for all that does not need them. So the readers of the old
 * contents usually come first, and need no copy. */
bool build_kernels(Fusion *fusion) {
    Context *cx = fusion->graph->cx;
    Group **groups = groups_by_turn(fusion);
    if (!groups) return false;
    for (int epoch = 0, next = 0; epoch < EPOCH_COUNT; epoch++) {
        LIST(Kernel *) waiting = {0};
        for (; next < fusion->groups.count && groups[next]->epoch == epoch; next++) {
            if (groups[next]->merged) continue;
            Kernel *kernel = build_kernel(cx, groups[next]);
            if (!kernel || !(follows_write(kernel) ? LIST_PUSH(fusion->cx, waiting, kernel)
                                                   : LIST_PUSH(cx, fusion->list->kernels, kernel)))
                return false;
        }
        for (int i = 0; i < waiting.count; i++)
            if (!LIST_PUSH(cx, fusion->list->kernels, waiting.items[i])) return false;
    }
    return true;
}
