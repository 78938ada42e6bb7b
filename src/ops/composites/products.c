/* NumPy's matmul, and einsum as a chain of products of two operands. */
#include <string.h>

#include "ops/composites/checks.h"

Node *op_matmul(Graph *graph, Node *a, Node *b) {
    if (!has_rank(graph, a, 1) || !has_rank(graph, b, 1)) return NULL;
    bool row = a->shape.rank == 1, column = b->shape.rank == 1;
    Node *product = graph_matmul(graph, row ? op_expand(graph, a, AXIS(0)) : a,
                                 column ? op_expand(graph, b, AXIS(1)) : b);
    if (!product) return NULL;
    int last = product->shape.rank - 1;
    return op_squeeze(graph, product, (row ? AXIS(last - 1) : 0) | (column ? AXIS(last) : 0));
}

/* Labels number the axes of an ellipsis, then A to Z, then a to z: the order of an implicit output. */
enum { LETTERS = 26, LABEL_COUNT = 64, ELLIPSIS_LABELS = LABEL_COUNT - 2 * LETTERS };
typedef uint64_t LabelSet;
#define LABEL(label) ((LabelSet)1 << (label))

typedef struct Labels {
    int count;
    uint8_t items[LABEL_COUNT];
} Labels;

/* A tensor, and a label for each of its axes. */
typedef struct EinsumTerm {
    Node *node;
    Labels labels;
} EinsumTerm;

typedef struct Einsum {
    Graph *graph;
    const char *equation, *at;
    int64_t extents[LABEL_COUNT];
    LabelSet seen, repeated;
} Einsum;

static LabelSet label_set(const Labels *labels) {
    LabelSet set = 0;
    for (int i = 0; i < labels->count; i++) set |= LABEL(labels->items[i]);
    return set;
}

/* Appends those of `from` that are in `wanted` and not there yet. */
static void append_labels(Labels *to, const Labels *from, LabelSet wanted) {
    for (int i = 0; i < from->count; i++)
        if (wanted & ~label_set(to) & LABEL(from->items[i])) to->items[to->count++] = from->items[i];
}

/* Parsing */

static bool refuse(const Einsum *einsum, const char *why) {
    return graph_fail(einsum->graph, FUSEL_INVALID, "in the equation '%.200s', %s", einsum->equation, why);
}

static bool accept(Einsum *einsum, const char *token) {
    einsum->at += strspn(einsum->at, " ");
    if (strncmp(einsum->at, token, strlen(token)) != 0) return false;
    einsum->at += strlen(token);
    return true;
}

static int letter_label(char letter) {
    if (letter >= 'a' && letter <= 'z') return ELLIPSIS_LABELS + LETTERS + letter - 'a';
    return letter >= 'A' && letter <= 'Z' ? ELLIPSIS_LABELS + letter - 'A' : -1;
}

/* Reads letters, and notes where among them an ellipsis stands, or -1. */
static void parse_letters(Einsum *einsum, Labels *labels, int *ellipsis) {
    for (*ellipsis = -1; labels->count <= MAX_RANK;) {
        einsum->at += strspn(einsum->at, " ");
        if (*ellipsis < 0 && accept(einsum, "...")) {
            *ellipsis = labels->count;
            continue;
        }
        int label = letter_label(*einsum->at);
        if (label < 0) return;
        labels->items[labels->count++] = (uint8_t)label;
        einsum->at++;
    }
}

/* Ellipses line up at their ends, as shapes do when they broadcast. */
static void insert_ellipsis(Labels *labels, int place, int length) {
    memmove(&labels->items[place + length], &labels->items[place], (size_t)(labels->count - place));
    for (int i = 0; i < length; i++) labels->items[place + i] = (uint8_t)(ELLIPSIS_LABELS - length + i);
    labels->count += length;
}

static bool parse_operand(Einsum *einsum, EinsumTerm *term) {
    int ellipsis;
    parse_letters(einsum, &term->labels, &ellipsis);
    int unnamed = term->node->shape.rank - term->labels.count;
    if (unnamed < 0 || (unnamed > 0 && ellipsis < 0))
        return refuse(einsum, "a term does not match its operand's rank");
    if (unnamed > ELLIPSIS_LABELS)
        return graph_fail(einsum->graph, FUSEL_UNSUPPORTED, "an ellipsis stands for at most %d axes",
                          ELLIPSIS_LABELS);
    if (unnamed) insert_ellipsis(&term->labels, ellipsis, unnamed);
    for (int axis = 0; axis < term->labels.count; axis++) {
        int label = term->labels.items[axis];
        int64_t dim = term->node->shape.dims[axis], *extent = &einsum->extents[label];
        for (int earlier = 0; earlier < axis; earlier++)
            if (term->labels.items[earlier] == label && term->node->shape.dims[earlier] != dim)
                return refuse(einsum, "a diagonal's axes differ in extent");
        if (!(einsum->seen & LABEL(label)) || *extent == 1) *extent = dim;
        if (dim != 1 && dim != *extent) return refuse(einsum, "the axes of one label differ in extent");
        einsum->repeated |= einsum->seen & LABEL(label);
        einsum->seen |= LABEL(label);
    }
    return true;
}

static bool parse_output(Einsum *einsum, Labels *output) {
    LabelSet unnamed = einsum->seen & (LABEL(ELLIPSIS_LABELS) - 1);
    if (accept(einsum, "->")) {
        int ellipsis;
        parse_letters(einsum, output, &ellipsis);
        if (ellipsis >= 0) insert_ellipsis(output, ellipsis, __builtin_popcountll(unnamed));
    } else {
        for (int label = 0; label < LABEL_COUNT; label++)
            if ((unnamed | (einsum->seen & ~einsum->repeated)) & LABEL(label))
                output->items[output->count++] = (uint8_t)label;
    }
    if (*einsum->at)
        return refuse(einsum, *einsum->at == ',' ? "there are more terms than operands"
                                                 : "a character is out of place");
    return !(label_set(output) & ~einsum->seen) ||
           refuse(einsum, "the output has a label that no operand has");
}

/* Building */

/* The term with these axes: a diagonal where it repeats a label, and extent 1 where it lacks one. */
static Node *arrange(Graph *graph, const EinsumTerm *term, const Labels *labels) {
    if (!term->node || !rank_fits(graph, labels->count)) return NULL;
    View dense = view_dense(&term->node->shape), view = {0};
    Shape shape = {.rank = labels->count};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = 1;
        for (int old = 0; old < term->labels.count; old++) {
            if (term->labels.items[old] != labels->items[axis]) continue;
            shape.dims[axis] = term->node->shape.dims[old];
            view.strides[axis] += dense.strides[old];
        }
    }
    return graph_view(graph, term->node, &shape, &view);
}

/* Drops the axes of extent 1, so that the others need no broadcasting, and takes the diagonals. */
static EinsumTerm tidied(Graph *graph, const EinsumTerm *term) {
    LabelSet kept = 0;
    for (int axis = 0; axis < term->labels.count; axis++)
        if (term->node->shape.dims[axis] != 1) kept |= LABEL(term->labels.items[axis]);
    EinsumTerm result = {0};
    append_labels(&result.labels, &term->labels, kept);
    result.node = arrange(graph, term, &result.labels);
    return result;
}

static EinsumTerm summed_down_to(Graph *graph, const EinsumTerm *term, LabelSet needed) {
    AxisSet summed = 0;
    for (int axis = 0; term->node && axis < term->labels.count; axis++)
        if (!(needed & LABEL(term->labels.items[axis]))) summed |= AXIS(axis);
    EinsumTerm result = {.node = graph_reduce(graph, PRIM_ADD, term->node, summed, false)};
    append_labels(&result.labels, &term->labels, needed);
    return result;
}

/* [batch..., rows, columns], each of the last two flattened from any number of labels. */
static Node *as_matrices(Graph *graph, const EinsumTerm *term, const Labels *batch, const Labels *rows,
                         const Labels *columns) {
    Labels order = *batch;
    append_labels(&order, rows, ~(LabelSet)0);
    append_labels(&order, columns, ~(LabelSet)0);
    Node *x = op_flatten(graph, arrange(graph, term, &order), batch->count + rows->count, order.count);
    return op_flatten(graph, x, batch->count, batch->count + rows->count);
}

static EinsumTerm contracted(const Einsum *einsum, const EinsumTerm *a, const EinsumTerm *b,
                             LabelSet needed) {
    Graph *graph = einsum->graph;
    LabelSet shared = label_set(&a->labels) & label_set(&b->labels);
    Labels batch = {0}, rows = {0}, inner = {0}, columns = {0};
    append_labels(&batch, &a->labels, shared & needed);
    append_labels(&rows, &a->labels, ~shared);
    append_labels(&inner, &a->labels, shared & ~needed);
    append_labels(&columns, &b->labels, ~shared);
    if (inner.count == 0 || rows.count + columns.count == 0) {
        /* With no sum, or with no element used twice, plain arithmetic is as quick and it fuses. */
        EinsumTerm product = {.labels = a->labels};
        append_labels(&product.labels, &columns, ~shared);
        product.node = op_mul(graph, arrange(graph, a, &product.labels), arrange(graph, b, &product.labels));
        return summed_down_to(graph, &product, needed);
    }
    EinsumTerm product = {.labels = batch};
    append_labels(&product.labels, &rows, ~shared);
    append_labels(&product.labels, &columns, ~shared);
    int64_t dims[LABEL_COUNT];
    for (int axis = 0; axis < product.labels.count; axis++)
        dims[axis] = einsum->extents[product.labels.items[axis]];
    Node *matrices = graph_matmul(graph, as_matrices(graph, a, &batch, &rows, &inner),
                                  as_matrices(graph, b, &batch, &inner, &columns));
    product.node = op_reshape(graph, matrices, dims, product.labels.count);
    return product;
}

/* An output that repeats a label has the result on that diagonal, and zeros elsewhere. */
static Node *as_output(Graph *graph, const EinsumTerm *result, const Labels *output) {
    Labels distinct = {0};
    append_labels(&distinct, output, ~(LabelSet)0);
    Node *y = arrange(graph, result, &distinct);
    for (int axis = 0; y && axis < output->count; axis++) {
        int first = 0;
        while (output->items[first] != output->items[axis]) first++;
        if (first == axis) continue;
        y = op_expand(graph, y, AXIS(axis));
        if (!y) return NULL;
        Node *places = graph_iota(graph, FUSEL_INT64, y->shape.dims[first]);
        Node *on_diagonal = graph_binary(graph, PRIM_EQUAL, op_along(graph, places, first, y->shape.rank),
                                         op_along(graph, places, axis, y->shape.rank));
        y = graph_select(graph, on_diagonal, y, op_constant_like(graph, y, 0));
    }
    return y;
}

Node *op_einsum(Graph *graph, const char *equation, Node *const *operands, int count) {
    if (count < 1) return graph_fail(graph, FUSEL_INVALID, "einsum needs an operand");
    Einsum einsum = {.graph = graph, .equation = equation, .at = equation};
    EinsumTerm *terms = NEW_ARRAY(graph->cx, EinsumTerm, count);
    LabelSet *needed_after = NEW_ARRAY(graph->cx, LabelSet, count);
    if (!terms || !needed_after) return NULL;
    for (int i = 0; i < count; i++) {
        terms[i].node = op_widen(graph, operands[i]);
        if (!terms[i].node || !graph_check_same_dtype(graph, "einsum", operands[0], operands[i]) ||
            !(i == 0 || accept(&einsum, ",") || refuse(&einsum, "a term is malformed or missing")) ||
            !parse_operand(&einsum, &terms[i]))
            return NULL;
        terms[i] = tidied(graph, &terms[i]);
    }
    Labels output = {0};
    if (!parse_output(&einsum, &output)) return NULL;
    needed_after[count - 1] = label_set(&output);
    for (int i = count - 1; i > 0; i--) needed_after[i - 1] = needed_after[i] | label_set(&terms[i].labels);

    EinsumTerm result = summed_down_to(graph, &terms[0], needed_after[0]);
    for (int i = 1; i < count; i++) {
        EinsumTerm next = summed_down_to(graph, &terms[i], needed_after[i] | label_set(&result.labels));
        result = contracted(&einsum, &result, &next, needed_after[i]);
    }
    return op_cast_like(graph, as_output(graph, &result, &output), operands[0]);
}
