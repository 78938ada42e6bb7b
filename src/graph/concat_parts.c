/* concat(f(a), f(b), ...) = f(concat(a, b, ...)). Many narrow parts would each get a loop of a few elements;
 * this leaves only their copying to be done part by part. */
#include "graph/draft.h"

enum { FEWEST_PARTS = 4, WIDEST_AVERAGE_PART = 32, MOST_TERMS = 24 };

/* One node of f, with its counterpart in every part. */
typedef struct SharedNode {
    Node **nodes;
    bool is_operation; /* else it is the argument, or a constant */
    int operands[3];
    Node *joined;
} SharedNode;

typedef struct Expression {
    Graph *graph;
    int part_count, term_count;
    int argument; /* the one term that differs among the parts, or -1 */
    SharedNode terms[MOST_TERMS];
} Expression;

static bool is_one_constant(const Expression *f, Node *const *nodes) {
    Scalar first, other;
    if (!graph_splat(nodes[0], &first)) return false;
    for (int i = 1; i < f->part_count; i++)
        if (!graph_splat(nodes[i], &other) || other.bits != first.bits) return false;
    return true;
}

/* A fault must name the node of its own part. */
static bool is_one_operation(const Expression *f, Node *const *nodes) {
    const Node *first = nodes[0];
    if (!prim_is_elementwise(first->prim)) return false;
    for (int i = 0; i < f->part_count; i++)
        if (nodes[i]->prim != first->prim || graph_can_fault(nodes[i]) ||
            nodes[i]->inputs[0]->dtype != first->inputs[0]->dtype)
            return false;
    return true;
}

static Node **operands_of(const Expression *f, Node *const *nodes, int operand) {
    Node **operands = NEW_ARRAY(f->graph->cx, Node *, f->part_count);
    for (int i = 0; operands && i < f->part_count; i++) operands[i] = nodes[i]->inputs[operand];
    return operands;
}

static bool same_nodes(const Expression *f, Node *const *a, Node *const *b) {
    for (int i = 0; i < f->part_count; i++)
        if (a[i] != b[i]) return false;
    return true;
}

/* The term's number, or -1 if the parts are not one small expression of one argument. It recurses no deeper
 * than MOST_TERMS. */
static int match(Expression *f, Node **nodes) {
    for (int i = 0; nodes && i < f->term_count; i++)
        if (same_nodes(f, f->terms[i].nodes, nodes)) return i;
    if (!nodes || f->term_count == MOST_TERMS) return -1;
    int number = f->term_count++;
    SharedNode *term = &f->terms[number];
    *term = (SharedNode){.nodes = nodes, .is_operation = is_one_operation(f, nodes)};
    for (int i = 0; term->is_operation && i < nodes[0]->input_count; i++)
        if ((term->operands[i] = match(f, operands_of(f, nodes, i))) < 0) return -1;
    if (term->is_operation || is_one_constant(f, nodes)) return number;
    if (f->argument >= 0) return -1;
    return f->argument = number;
}

static Node *apply(Expression *f, int number, const Shape *shape) {
    SharedNode *term = &f->terms[number];
    const Node *model = term->nodes[0];
    if (term->joined) return term->joined;
    Scalar value;
    if (!term->is_operation && graph_splat(model, &value))
        return term->joined = graph_filled(f->graph, model->dtype, shape, value);
    Node *operands[3];
    for (int i = 0; i < model->input_count; i++)
        if (!(operands[i] = apply(f, term->operands[i], shape))) return NULL;
    f->graph->origin = model->origin;
    Node draft = {.prim = model->prim,
                  .dtype = model->dtype,
                  .input_count = model->input_count,
                  .inputs = operands,
                  .shape = *shape};
    return term->joined = graph_finish(f->graph, &draft);
}

Node *graph_finish_concat(Graph *graph, Node *draft) {
    int64_t row = 1;
    for (int axis = draft->along.axis; axis < draft->shape.rank; axis++) row *= draft->shape.dims[axis];
    if (draft->input_count < FEWEST_PARTS || row >= draft->input_count * WIDEST_AVERAGE_PART ||
        row == draft->count || !graph_folds(graph))
        return graph_finish(graph, draft);
    Expression f = {.graph = graph, .part_count = draft->input_count, .argument = -1};
    if (match(&f, draft->inputs) < 0 || f.argument <= 0)
        return context_ok(graph->cx) ? graph_finish(graph, draft) : NULL;
    SharedNode *argument = &f.terms[f.argument];
    draft->inputs = argument->nodes;
    draft->dtype = argument->nodes[0]->dtype;
    argument->joined = graph_finish(graph, draft);
    const Origin *origin = graph->origin;
    Node *result = argument->joined ? apply(&f, 0, &draft->shape) : NULL;
    graph->origin = origin;
    return result;
}
