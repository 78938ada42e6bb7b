/* Philox 4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3". Words are held in
 * uint64, which has room for their products. */
#include <math.h>

#include "ops/composites/checks.h"

enum { ROUNDS = 10, BLOCK_WORDS = 4, WORD_BITS = 32 };

static Node *with_constant(Graph *graph, Prim prim, Node *x, int64_t value) {
    return graph_binary(graph, prim, x, graph_int(graph, FUSEL_UINT64, value));
}

static Node *low_word(Graph *graph, Node *x) {
    return with_constant(graph, PRIM_AND, x, UINT32_MAX);
}

static Node *high_word(Graph *graph, Node *x) {
    return with_constant(graph, PRIM_SHIFT_RIGHT, x, WORD_BITS);
}

static Node *word_of(Graph *graph, Node *list, int index) {
    return graph_cast(graph, graph_cast(graph, op_index(graph, list, 0, index), FUSEL_UINT32), FUSEL_UINT64);
}

static Node *mixed(Graph *graph, Node *product, Node *word, Node *key) {
    return graph_binary(graph, PRIM_XOR, graph_binary(graph, PRIM_XOR, high_word(graph, product), word), key);
}

/* A list of four words for each of these offsets from the counter. */
static Node *philox(Graph *graph, RandomStream stream, Node *offsets) {
    static const int64_t multipliers[] = {0xD2511F53, 0xCD9E8D57}, key_steps[] = {0x9E3779B9, 0xBB67AE85};
    Node *words[BLOCK_WORDS], *carry = offsets, *keys[2];
    for (int i = 0; i < BLOCK_WORDS; i++) {
        Node *sum = op_add(graph, word_of(graph, stream.counter, i), carry);
        words[i] = low_word(graph, sum);
        carry = high_word(graph, sum);
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 2; i++)
            keys[i] = low_word(
                graph, with_constant(graph, PRIM_ADD, word_of(graph, stream.key, i), round * key_steps[i]));
        Node *first = with_constant(graph, PRIM_MUL, words[0], multipliers[0]);
        Node *second = with_constant(graph, PRIM_MUL, words[2], multipliers[1]);
        words[0] = mixed(graph, second, words[1], keys[0]);
        words[1] = low_word(graph, second);
        words[2] = mixed(graph, first, words[3], keys[1]);
        words[3] = low_word(graph, first);
    }
    for (int i = 0; i < BLOCK_WORDS; i++) words[i] = graph_cast(graph, words[i], FUSEL_UINT32);
    return op_flatten(graph, op_stack(graph, words, BLOCK_WORDS, 1), 0, 2);
}

Node *op_random_words(Graph *graph, RandomStream stream, int64_t count) {
    return op_slice(graph,
                    philox(graph, stream, graph_iota(graph, FUSEL_UINT64, ceil_div(count, BLOCK_WORDS))), 0,
                    0, count);
}

static Node *words_for(Graph *graph, RandomStream stream, DType dtype, int64_t count) {
    return count < 0 ? NULL : op_random_words(graph, stream, dtype == FUSEL_FLOAT64 ? 2 * count : count);
}

/* A wide list. Each number is a word's low bits, as many as the dtype stores, or for float64 two words'. */
static Node *fractions(Graph *graph, Node *words, DType dtype) {
    if (!words) return NULL;
    if (!dtype_is(dtype, KIND_FLOAT))
        return graph_fail(graph, FUSEL_INVALID, "draws floats, not %s", dtype_name(dtype));
    int bits = dtype == FUSEL_FLOAT64 ? 52 : dtype == FUSEL_FLOAT32 ? 23 : dtype == FUSEL_FLOAT16 ? 10 : 7;
    bool pairs = bits > WORD_BITS;
    int64_t count = words->count / (1 + pairs);
    words = graph_cast(graph, words, pairs ? FUSEL_INT64 : FUSEL_INT32);
    if (pairs)
        words = graph_binary(
            graph, PRIM_OR,
            op_with_scalar(graph, PRIM_SHIFT_LEFT, op_slice_step(graph, words, 0, 0, 2, count), WORD_BITS),
            op_slice_step(graph, words, 0, 1, 2, count));
    Node *whole = graph_cast(graph, op_with_scalar(graph, PRIM_AND, words, ldexp(1, bits) - 1),
                             dtype_info[dtype].computed_as);
    return op_with_scalar(graph, PRIM_MUL, whole, ldexp(1, -bits));
}

Node *op_random_uniform(Graph *graph, RandomStream stream, DType dtype, const Shape *shape) {
    return graph_reshape(
        graph,
        graph_cast(graph, fractions(graph, words_for(graph, stream, dtype, graph_count(graph, shape)), dtype),
                   dtype),
        shape);
}

/* Box and Muller's way: two uniform numbers are a radius and an angle, and give two normal ones. */
static Node *normals(Graph *graph, Node *words, DType dtype) {
    const double least_fraction = 1e-7;
    Node *uniform = fractions(graph, words, dtype_info[dtype].computed_as);
    int64_t pairs = uniform ? uniform->count / 2 : 0;
    Node *first =
        op_with_scalar(graph, PRIM_MAX, op_slice_step(graph, uniform, 0, 0, 2, pairs), least_fraction);
    Node *radius = graph_unary(graph, PRIM_SQRT,
                               op_with_scalar(graph, PRIM_MUL, graph_unary(graph, PRIM_LOG, first), -2));
    Node *angle = op_with_scalar(graph, PRIM_MUL, op_slice_step(graph, uniform, 0, 1, 2, pairs), 2 * M_PI);
    Node *sides[] = {op_mul(graph, graph_unary(graph, PRIM_SIN, angle), radius),
                     op_mul(graph, graph_unary(graph, PRIM_COS, angle), radius)};
    return op_flatten(graph, op_stack(graph, sides, 2, 1), 0, 2);
}

Node *op_random_normal(Graph *graph, RandomStream stream, DType dtype, const Shape *shape) {
    int64_t count = graph_count(graph, shape);
    Node *words = words_for(graph, stream, dtype, count < 0 ? count : round_up(count, 2));
    return graph_reshape(graph, op_slice(graph, normals(graph, words, dtype), 0, 0, count), shape);
}

/* Each group of results has blocks of its own, and takes the first numbers from them that are in bounds. The
 * chance that too few of these are is 2e-15. */
Node *op_random_truncated_normal(Graph *graph, RandomStream stream, DType dtype, const Shape *shape) {
    enum { TRIED = 16, BOUND = 2, BLOCKS_FOR_EACH = 64 };
    int64_t count = graph_count(graph, shape), group = dtype == FUSEL_FLOAT64 ? 2 : 4;
    if (count < 0) return NULL;
    int64_t groups = ceil_div(count, group);
    Node *starts =
        with_constant(graph, PRIM_MUL, graph_iota(graph, FUSEL_UINT64, groups), group * BLOCKS_FOR_EACH);
    Node *offsets =
        op_add(graph, op_expand(graph, starts, AXIS(1)), graph_iota(graph, FUSEL_UINT64, TRIED / group));
    Node *tried =
        graph_reshape(graph, normals(graph, philox(graph, stream, op_flatten(graph, offsets, 0, 2)), dtype),
                      &(Shape){2, {groups, TRIED}});
    Node *outside =
        graph_cast(graph, op_scalar_with(graph, PRIM_LESS_EQUAL, BOUND, graph_unary(graph, PRIM_ABS, tried)),
                   FUSEL_INT32);
    Node *kept = graph_gather(graph, tried, graph_argsort(graph, outside, 1, false, group), 1, false);
    return graph_reshape(graph, op_slice(graph, op_flatten(graph, kept, 0, 2), 0, 0, count), shape);
}
