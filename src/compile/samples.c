/* Inputs for a model, and the results that the plain evaluator gives for them. */
#include "base/map.h"
#include "base/numbers.h"
#include "bind/program.h"
#include "compile/ascend.h"
#include "graph/evaluate.h"

/* Integers may be indices or divisors, so they are drawn from each of these ranges in turn, until nothing
 * faults. */
static const struct { int64_t least, count; } integer_ranges[] = {{1, 100}, {1, 7}, {0, 2}, {1, 1}, {0, 1}};

static void *made_up(Context *cx, const Tensor *type, int slot, int attempt) {
    int64_t count = shape_count(&type->shape);
    void *data = context_alloc(cx, (size_t)count, (size_t)dtype_size(type->dtype));
    for (int64_t i = 0; data && i < count; i++) {
        double fraction = (double)(hash_word(hash_word(0, (uint64_t)slot + 1), (uint64_t)i) >> 11) * 0x1p-53;
        double value = dtype_is(type->dtype, KIND_FLOAT) ? 0.5 + fraction
                       : type->dtype == FUSEL_BOOL       ? fraction < 0.5
                                                         : (double)integer_ranges[attempt].least +
                                                         fraction * (double)integer_ranges[attempt].count;
        scalar_store(type->dtype, data, i, scalar_from_double(type->dtype, value));
    }
    return data;
}

/* Kernels take only 0 and 1. */
static void *as_given(Context *cx, const Tensor *tensor) {
    if (tensor->dtype != FUSEL_BOOL) return (void *)tensor->data;
    size_t count = (size_t)shape_count(&tensor->shape);
    uint8_t *bools = context_copy(cx, tensor->data, count, 1);
    for (size_t i = 0; bools && i < count; i++) bools[i] = bools[i] != 0;
    return bools;
}

const void **make_samples(Module *module, const Plan *plan) {
    Context *cx = module->cx;
    const Graph *graph = plan->graph;
    int count = graph->outputs.count;
    void **slots = NEW_ARRAY(cx, void *, module->slot_count);
    Node **nodes = NEW_ARRAY(cx, Node *, count);
    const void **results = NEW_ARRAY(cx, const void *, count),
               **by_slot = NEW_ARRAY(cx, const void *, module->slot_count);
    if (!context_ok(cx)) return NULL;
    for (int i = 0; i < count; i++) nodes[i] = graph->outputs.items[i].node;
    for (int attempt = 0;; attempt++) {
        bool makes_integers = false;
        for (int slot = 0; slot < module->slot_count; slot++) {
            const Tensor *type = &module->parameters[slot].type;
            if (!module->parameters[slot].given || !type->dtype) continue;
            slots[slot] = type->data ? as_given(cx, type) : made_up(cx, type, slot, attempt);
            makes_integers |= !type->data && dtype_is(type->dtype, KIND_INTEGER);
        }
        if (context_ok(cx) &&
            graph_evaluate(cx, nodes, count, &(Feeds){slots, graph->bind->positions.items}, results))
            break;
        if (cx->error->status != FUSEL_INVALID || !makes_integers) return NULL;
        if (attempt == COUNT_OF(integer_ranges) - 1) {
            error_prefix(cx->error, "made-up samples do not suit the model, so give some with --input");
            return NULL;
        }
        error_clear(cx->error);
    }
    for (int slot = 0; slot < module->slot_count; slot++) module->parameters[slot].type.data = slots[slot];
    for (int i = 0; i < count; i++)
        if (graph->outputs.items[i].slot != NO_SLOT) by_slot[graph->outputs.items[i].slot] = results[i];
    return by_slot;
}
