#include "lower/hosted.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/evaluate.h"

/* Where a value comes from, as far as the host is concerned. */
typedef enum Provenance {
    FROM_NO_KERNEL, /* an input, a constant, or light work on their shapes and integers */
    FROM_EITHER,    /* work on floats that the host could do, but that a kernel does better */
    FROM_HOST,
    FROM_KERNEL,
    PROVENANCES
} Provenance;

enum { READ_BY_HOST = 1, READ_BY_COLUMNS = 2, READ_BY_KERNEL = 4 };
/* From this many parts on, a join is taken for one of feature columns, which would each cost a launch. A
 * column has at most this many elements in a row. */
enum { MANY_COLUMNS = 64, NARROW_ROW = 8 };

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

/* Whether the `run` of an ordinary operator is likely to take its operands, and to be quick on them. */
static bool suits_host(const Operator *op, const PartialType *first) {
    if (!op->run || op->flags & OP_RUNS_STRINGS) return false;
    if (op->flags & OP_HOSTED_IF_WHOLE) return dtype_is(first->dtype, KIND_INTEGER);
    if (op->flags & OP_BULK && !(op->flags & OP_FOLLOWS_HOST))
        return first->shape.rank == 1 && !dtype_is(first->dtype, KIND_FLOAT);
    Shape row = first->shape;
    row.dims[0] = 1;
    return !(op->flags & OP_HOSTED_IF_NARROW) || (shape_count(&row) >= 0 && shape_count(&row) <= NARROW_ROW);
}

/* Of a batch whose size is open. */
static bool joins_columns(const NodeStep *step) {
    return step->operand_count >= MANY_COLUMNS && step->node->op->lower &&
           shape_count(&step->node->types[0].shape) < 0;
}

/* One that can run in either place follows a host operator, unless a kernel has to come between anyway. */
static Provenance place_step(const Wiring *wiring, const NodeStep *step, const Provenance *provenances) {
    const Operator *op = step->node->op;
    if (step->is_refused) return FROM_KERNEL;
    if (step->operand_count == 0 && (op->lower || !op->run)) return FROM_NO_KERNEL;
    if (!op->lower) return op->run ? FROM_HOST : FROM_NO_KERNEL;
    if (touches(wiring, step, KIND_STRING)) return FROM_HOST;
    if (!op->run || !suits_host(op, wire_type(&wiring->wires.items[step->operands[0]]))) return FROM_KERNEL;
    int from[PROVENANCES] = {0};
    for (int i = 0; i < step->operand_count; i++)
        if (step->operands[i] != NO_VALUE) from[provenances[step->operands[i]]]++;
    if (joins_columns(step) && from[FROM_KERNEL] < step->operand_count / 2) return FROM_HOST;
    if (from[FROM_HOST] && (op->flags & OP_FOLLOWS_HOST || !(from[FROM_KERNEL] + from[FROM_EITHER])))
        return FROM_HOST;
    if (from[FROM_KERNEL]) return FROM_KERNEL;
    int64_t count = shape_count(&step->node->types[0].shape);
    bool is_light =
        op->flags & OP_MEASURES || (count >= 0 && count <= NARROW_ROW) || !touches(wiring, step, KIND_FLOAT);
    return from[FROM_EITHER] || !is_light ? FROM_EITHER : FROM_NO_KERNEL;
}

/* What only host operators read is done there too, which may spare the segment before them. */
static void add_preparations(const Wiring *wiring, const Provenance *provenances, uint8_t *readers,
                             bool *hosted) {
    for (int number = wiring->steps.count - 1; number >= 0; number--) {
        const NodeStep *step = &wiring->steps.items[number];
        Provenance own = provenances[step->first_output];
        unsigned all = 0, mark = READ_BY_KERNEL;
        for (int i = 0; i < step->node->output_count; i++) all |= readers[step->first_output + i];
        if (step->operand_count && step->node->op->run && own < FROM_HOST)
            hosted[number] = !(all & READ_BY_KERNEL) && all & (own == FROM_EITHER ? READ_BY_COLUMNS : ~0U);
        if (hosted[number] && !node_has_flag(step->node, OP_TAKES_CONTAINERS))
            mark = joins_columns(step) || (step->node->op->lower && all & READ_BY_COLUMNS) ? READ_BY_COLUMNS
                                                                                           : READ_BY_HOST;
        for (int i = 0; i < step->operand_count; i++) {
            if (passes_on(step)) mark = i < step->node->output_count ? readers[step->first_output + i] : 0;
            if (step->operands[i] != NO_VALUE) readers[step->operands[i]] |= mark;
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
