#include "lower/hosted.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/evaluate.h"

/* Where a value comes from, as far as the host is concerned. */
typedef enum Provenance {
    FROM_NO_KERNEL, /* an input, a constant, or arithmetic on their shapes and integers that the host could do
                     */
    FROM_HOST,
    FROM_KERNEL,
} Provenance;

enum { READ_BY_HOST = 1, READ_BY_KERNEL = 2 };

static bool passes_on(const NodeStep *step) {
    return !step->is_refused && step->node->op->lower == lower_identity &&
           step->operand_count >= step->node->output_count;
}

static bool touches(const Wiring *wiring, const NodeStep *step, unsigned kinds) {
    for (int i = 0; i < step->operand_count; i++)
        if (step->operands[i] != NO_VALUE &&
            dtype_is(wire_type(&wiring->wires.items[step->operands[i]])->dtype, kinds))
            return true;
    for (int i = 0; i < step->node->output_count; i++)
        if (dtype_is(step->node->types[i].dtype, kinds)) return true;
    return false;
}

/* One that can run in either place follows a host operator, unless a kernel has to come between anyway. */
static Provenance place_step(const Wiring *wiring, const NodeStep *step, const Provenance *provenances) {
    const Operator *op = step->node->op;
    if (step->is_refused) return FROM_KERNEL;
    if (step->operand_count == 0 && (op->lower || !op->run)) return FROM_NO_KERNEL;
    if (!op->lower) return op->run ? FROM_HOST : FROM_NO_KERNEL;
    if (touches(wiring, step, KIND_STRING)) return FROM_HOST;
    unsigned seen = 0;
    for (int i = 0; i < step->operand_count; i++)
        if (step->operands[i] != NO_VALUE) seen |= 1U << provenances[step->operands[i]];
    if (!op->run) return FROM_KERNEL;
    const PartialType *first = wire_type(&wiring->wires.items[step->operands[0]]);
    if (op->flags & OP_BULK && (first->shape.rank != 1 || dtype_is(first->dtype, KIND_FLOAT)))
        return FROM_KERNEL;
    bool after_kernel = seen >> FROM_KERNEL & 1;
    if (seen >> FROM_HOST & 1 && (!after_kernel || op->flags & OP_FOLLOWS_HOST)) return FROM_HOST;
    return after_kernel || (touches(wiring, step, KIND_FLOAT) && !(op->flags & OP_MEASURES)) ? FROM_KERNEL
                                                                                             : FROM_NO_KERNEL;
}

/* What only host operators read is done there too, which may spare the segment before them. */
static void add_preparations(const Wiring *wiring, const Provenance *provenances, uint8_t *readers,
                             bool *hosted) {
    for (int number = wiring->steps.count - 1; number >= 0; number--) {
        const NodeStep *step = &wiring->steps.items[number];
        unsigned all = 0;
        for (int i = 0; i < step->node->output_count; i++) all |= readers[step->first_output + i];
        if (step->operand_count && step->node->op->run && provenances[step->first_output] == FROM_NO_KERNEL)
            hosted[number] = all == READ_BY_HOST;
        for (int i = 0; i < step->operand_count; i++) {
            if (step->operands[i] == NO_VALUE) continue;
            bool draws = hosted[number] && !node_has_flag(step->node, OP_TAKES_CONTAINERS);
            readers[step->operands[i]] |=
                passes_on(step) ? (i < step->node->output_count ? readers[step->first_output + i] : 0)
                : draws         ? READ_BY_HOST
                                : READ_BY_KERNEL;
        }
    }
}

const bool *choose_hosted(Context *cx, const Selection *selection) {
    const Wiring *wiring = selection->wiring;
    bool *hosted = NEW_ARRAY(cx, bool, wiring->steps.count), any = false;
    Provenance *provenances = NEW_ARRAY(cx, Provenance, wiring->wires.count);
    uint8_t *readers = NEW_ARRAY(cx, uint8_t, wiring->wires.count);
    if (!context_ok(cx)) return NULL;
    for (int number = 0; number < wiring->steps.count; number++) {
        const NodeStep *step = &wiring->steps.items[number];
        Provenance own = place_step(wiring, step, provenances);
        for (int i = 0; i < step->node->facts->output_room; i++)
            provenances[step->first_output + i] =
                passes_on(step) && i < step->operand_count ? provenances[step->operands[i]] : own;
        any |= hosted[number] = own == FROM_HOST || (!step->is_refused && touches(wiring, step, KIND_STRING));
    }
    if (any) add_preparations(wiring, provenances, readers, hosted);
    return hosted;
}

static bool check_room(const Graph *graph, const Pool *pool) {
    int64_t bytes = pool->held_bytes;
    for (int id = 0; id < graph->nodes.count && bytes <= pool->limit; id++)
        if (graph->nodes.items[id]->prim != PRIM_CONSTANT) bytes += node_bytes(graph->nodes.items[id]);
    return bytes <= pool->limit ||
           error_set(graph->cx->error, FUSEL_NO_MEMORY,
                     "needs %" PRId64 " bytes of memory, which is past the limit of %" PRId64, bytes,
                     pool->limit);
}

static bool work_out(Context *cx, Hosting *hosting) {
    const ModelNode *node = hosting->node;
    if (node->op->writes)
        return error_at(cx->error, FUSEL_UNSUPPORTED, &node->origin, "a variable cannot hold strings");
    Graph *graph = graph_new(cx, 0);
    Node **inputs = NEW_ARRAY(cx, Node *, operand_room(node)),
         **outputs = NEW_ARRAY(cx, Node *, node->facts->output_room);
    const void **results = NEW_ARRAY(cx, const void *, node->output_count);
    if (!context_ok(cx) || !bind_start(graph, NULL)) return false;
    for (int i = 0; i < hosting->input_count; i++)
        if (hosting->inputs[i] && !(inputs[i] = graph_weight(graph, hosting->inputs[i]))) return false;
    if (!lower_node(graph, node, inputs, outputs) || !check_room(graph, hosting->pool) ||
        !graph_evaluate(cx, outputs, node->output_count, &(Feeds){0}, results))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        value_drop(hosting->pool, hosting->outputs[i]);
        if (!value_copy(hosting->pool, hosting->outputs[i],
                        &(Tensor){outputs[i]->dtype, outputs[i]->shape, results[i]}))
            return false;
    }
    hosting->reads->attributes = UINT64_MAX; /* lowering has seen to that */
    return true;
}

bool run_hosted(Hosting *hosting) {
    const Operator *op = hosting->node->op;
    if (op->run && op->run(hosting)) return true;
    if (!op->lower || !context_ok(hosting->cx)) return false;
    Context scratch = {.error = hosting->cx->error};
    bool done = work_out(&scratch, hosting);
    context_release(&scratch);
    return done;
}
