#include "ops/tensorflow/random.h"

#include "ops/host/dense.h"
#include "ops/host/draws.h"
#include "ops/tensorflow/tensorflow.h"

enum { PHILOX = 1, ANY_ALGORITHM = 3, WORD_BITS = 32 };

/* The first `count` integers of a list, as two words each. */
static Node *split_words(Lowering *lowering, Node *list, int64_t count) {
    Graph *graph = lowering->graph;
    if (list->shape.rank != 1 || list->count < count || !dtype_is(list->dtype, KIND_INTEGER))
        return graph_fail(graph, FUSEL_INVALID, "a seed, key or counter cannot be %s%s",
                          dtype_name(list->dtype), shape_text(&list->shape).text);
    Node *low = graph_cast(graph, op_slice(graph, list, 0, 0, count), FUSEL_UINT64);
    Node *halves[] = {low, op_with_scalar(graph, PRIM_SHIFT_RIGHT, low, WORD_BITS)};
    return graph_cast(graph, op_flatten(graph, op_stack(graph, halves, 2, 1), 0, 2), FUSEL_UINT32);
}

static Node *join_words(Graph *graph, Node *words, int64_t count) {
    words = graph_cast(graph, words, FUSEL_UINT64);
    Node *high =
        op_with_scalar(graph, PRIM_SHIFT_LEFT, op_slice_step(graph, words, 0, 1, 2, count), WORD_BITS);
    return graph_binary(graph, PRIM_OR, op_slice_step(graph, words, 0, 0, 2, count), high);
}

/* One block, drawn with a fixed key and the seed as its counter, gives the key and the counter's upper half.
 */
static RandomStream stream_of_seed(Lowering *lowering, Node *seed) {
    Graph *graph = lowering->graph;
    if (seed->count != 2) lower_fail(lowering, "its seed must be two integers");
    RandomStream fixed = {graph_ints(graph, FUSEL_UINT32, (int64_t[]){0x3ec8f720, 0x02461e29}, 2),
                          split_words(lowering, seed, 2)};
    Node *block = op_random_words(graph, fixed, 4);
    Node *halves[] = {graph_ints(graph, FUSEL_UINT32, (int64_t[]){0, 0}, 2), op_slice(graph, block, 0, 2, 2)};
    return (RandomStream){op_slice(graph, block, 0, 0, 2), graph_concat(graph, halves, 2, 0)};
}

static bool require_philox(Lowering *lowering, Node *algorithm) {
    int64_t number;
    return read_int(lowering, algorithm, &number) &&
           (number == PHILOX || number == ANY_ALGORITHM ||
            graph_fail(lowering->graph, FUSEL_UNSUPPORTED, "only the Philox algorithm is supported"));
}

static Node *draw_integers(Lowering *lowering, RandomStream stream, DType dtype, const Shape *shape,
                           Node **bounds) {
    Graph *graph = lowering->graph;
    int64_t count = shape_count(shape), is_ordered = true;
    if (count < 0) return graph_fail(graph, FUSEL_INVALID, "its shape is too large");
    if (!dtype_is(dtype, KIND_INTEGER) || dtype_size(dtype) < 4)
        return graph_fail(graph, FUSEL_INVALID, "cannot draw %s", dtype_name(dtype));
    bool wide = dtype_size(dtype) == 8;
    Node *bits = op_random_words(graph, stream, wide ? 2 * count : count);
    bits = wide ? join_words(graph, bits, count) : graph_cast(graph, bits, FUSEL_UINT64);
    if (bounds && count) {
        if (!tf_expect_rank(lowering, bounds[0], 0, "minval") ||
            !tf_expect_like(lowering, bounds[1], bounds[0], "maxval") ||
            !read_int(lowering, graph_binary(graph, PRIM_LESS, bounds[0], bounds[1]), &is_ordered))
            return NULL;
        Node *low = graph_cast(graph, bounds[0], FUSEL_UINT64),
             *high = graph_cast(graph, bounds[1], FUSEL_UINT64);
        bits = op_add(graph, low, graph_binary(graph, PRIM_REM, bits, op_sub(graph, high, low)));
    }
    if (!is_ordered) return graph_fail(graph, FUSEL_INVALID, "its minval is not below its maxval");
    return graph_reshape(graph, graph_cast(graph, bits, dtype), shape);
}

Node *tf_draw(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node **in = lowering->inputs, **bounds = in + MAX(lowering->node->op->max_inputs - 2, 0);
    int kind = variant_of(lowering) % DRAW_KINDS, source = variant_of(lowering) - kind;
    DType dtype = attribute_dtype(lowering, "dtype",
                                  kind == DRAW_BOUNDED ? bounds[0]->dtype
                                  : kind == DRAW_BITS  ? FUSEL_UINT64
                                                       : FUSEL_FLOAT32);
    Shape shape;
    if (!read_shape(lowering, in[0], &shape) || (source == FROM_KEY && !require_philox(lowering, in[3])))
        return NULL;
    RandomStream stream = source == FROM_STREAM ? random_stream(lowering)
                          : source == FROM_SEED ? stream_of_seed(lowering, in[1])
                                                : (RandomStream){split_words(lowering, in[1], 1),
                                                                 split_words(lowering, in[2], 2)};
    if (kind == DRAW_UNIFORM) return op_random_uniform(graph, stream, dtype, &shape);
    if (kind == DRAW_NORMAL) return graph_cast(graph, op_random_normal(graph, stream, dtype, &shape), dtype);
    if (kind == DRAW_TRUNCATED)
        return graph_cast(graph, op_random_truncated_normal(graph, stream, dtype, &shape), dtype);
    return draw_integers(lowering, stream, dtype, &shape, kind == DRAW_BOUNDED ? bounds : NULL);
}

static bool check_stream(Checking *checking) {
    uint64_t first = (uint64_t)attribute_int(checking, "seed", 0),
             second = (uint64_t)attribute_int(checking, "seed2", 0);
    return prepare_draws(checking,
                         first || second ? &(uint64_t){hash_word(hash_word(0, first), second)} : NULL);
}

const Prelude tf_stream = {{"draw", 0, 0, .check = check_stream, .run = host_draw}, NULL};

bool tf_check_draw(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = attribute_dtype(checking, "dtype", FUSEL_NO_DTYPE),
                                             .shape = tf_listed_shape(checking, 0)};
    return true;
}

Node *tf_random_algorithm(Lowering *lowering) {
    return graph_int(lowering->graph, FUSEL_INT32, PHILOX);
}

Node *tf_key_and_counter(Lowering *lowering) {
    RandomStream stream = stream_of_seed(lowering, lowering->inputs[0]);
    lowering->outputs[1] = join_words(lowering->graph, stream.counter, 2);
    if (lowering->output_count > 2) lowering->outputs[2] = tf_random_algorithm(lowering);
    return join_words(lowering->graph, stream.key, 1);
}

bool tf_check_key_and_counter(Checking *checking) {
    for (int i = 0; i < 2; i++)
        checking->node->types[i] = (PartialType){.dtype = FUSEL_UINT64, .shape = {1, {i + 1}}};
    return true;
}

/* A generator's state is a counter of 128 bits, and a key. Each number that is drawn has 256 blocks to
 * itself. */
Node *tf_read_and_skip(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *state = lowering->inputs[0];
    if (state->dtype != FUSEL_INT64 || !shape_equal(&state->shape, &(Shape){1, {3}}))
        return graph_fail(graph, FUSEL_INVALID, "its state must be int64[3]");
    if (!require_philox(lowering, lowering->inputs[1]) ||
        !tf_expect_rank(lowering, lowering->inputs[2], 0, "delta"))
        return NULL;
    Node *bits = graph_cast(graph, state, FUSEL_UINT64), *low = op_slice(graph, bits, 0, 0, 1);
    Node *moved =
        op_add(graph, low,
               op_with_scalar(graph, PRIM_MUL, graph_cast(graph, lowering->inputs[2], FUSEL_UINT64), 256));
    Node *carry = graph_cast(graph, graph_binary(graph, PRIM_LESS, moved, low), FUSEL_UINT64);
    Node *parts[] = {moved, op_add(graph, op_slice(graph, bits, 0, 1, 1), carry),
                     op_slice(graph, bits, 0, 2, 1)};
    lowering->updates[0] = graph_cast(graph, graph_concat(graph, parts, 3, 0), FUSEL_INT64);
    return state;
}

/* Generators keep their state as int64, and draw with it as uint64. */
bool tf_bitcast(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    DType dtype = hosting->node->types[0].dtype;
    Shape shape = x->shape;
    int from = dtype_size(x->dtype), to = dtype_size(dtype);
    if (!dtype_is(x->dtype, KIND_NUMBER) || !dtype_is(dtype, KIND_NUMBER) ||
        (from < to && (!shape.rank || shape.dims[--shape.rank] != to / from)))
        return host_fail(hosting, "cannot take %s%s as %s", dtype_name(x->dtype), shape_text(&x->shape).text,
                         dtype_name(dtype));
    void *elements = from <= to || host_join_shapes(hosting, &shape, LIST_OF(from / to), 0, &shape)
                         ? host_output(hosting, 0, dtype, &shape)
                         : NULL;
    if (elements) copy_run(elements, x->data, tensor_bytes(x));
    return elements != NULL;
}

bool tf_check_bitcast(Checking *checking) {
    checking->node->types[0].dtype = attribute_dtype(checking, "type", FUSEL_NO_DTYPE);
    return true;
}
