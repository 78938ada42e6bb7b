/* Pack and Unpack. Codes are the digits of groups, and the groups' bits follow each other through words, the
 * lowest first. All of it happens along the last axis, in int64. */
#include <inttypes.h>

#include "ops/onnx/onnx.h"

enum { MOST_DIGITS = 62 };

typedef struct CodeGroups {
    int axis, size, bits;
    int64_t radix, powers[MOST_DIGITS];
} CodeGroups;

static bool read_groups(Lowering *lowering, CodeGroups *groups) {
    int64_t bits = attribute_int(lowering, "bits", 0), span = 1;
    if (!REQUIRE(lowering, bits >= 0 && bits <= 8, "'bits' is %" PRId64, bits)) return false;
    int64_t size = bits ? 1 : attribute_int(lowering, "group_size", 0);
    groups->radix = bits ? 1 << bits : attribute_int(lowering, "radix", 0);
    bool fits = groups->radix >= 2 && groups->radix <= 256 && size >= 1 && size <= MOST_DIGITS;
    for (int i = 0; fits && i < size; i++) {
        groups->powers[i] = span;
        fits = !__builtin_mul_overflow(span, groups->radix, &span);
    }
    if (!REQUIRE(lowering, fits, "it needs 'bits', or a 'radix' and a 'group_size' that fit 63 bits"))
        return false;
    groups->size = (int)size;
    groups->bits = 64 - __builtin_clzll((uint64_t)span - 1);
    return onnx_axis(lowering, -1, lowering->inputs[0]->shape.rank, &groups->axis);
}

/* The same stream of bits, in `count` fields of another width. A shift by a negative count gives 0. */
static Node *refielded(Graph *graph, Node *x, int from_bits, int to_bits, int64_t count) {
    if (!x) return NULL;
    int last = x->shape.rank - 1;
    int64_t reach = ceil_div(to_bits, from_bits) + (to_bits % from_bits != 0 && from_bits % to_bits != 0);
    Node *starts = op_with_scalar(graph, PRIM_MUL, graph_iota(graph, FUSEL_INT64, count), to_bits);
    Node *sources = op_add(graph, op_expand(graph, graph_iota(graph, FUSEL_INT64, reach), AXIS(1)),
                           op_with_scalar(graph, PRIM_DIV, starts, from_bits));
    Node *shifts = op_sub(graph, op_with_scalar(graph, PRIM_MUL, sources, from_bits), starts);
    Node *parts =
        op_gather(graph, op_pad_axis(graph, x, last, 0, reach, PAD_CONSTANT, NULL), sources, last, 0, false);
    parts = graph_cast(graph, parts, FUSEL_INT64);
    parts = graph_binary(graph, PRIM_OR, graph_binary(graph, PRIM_SHIFT_LEFT, parts, shifts),
                         graph_binary(graph, PRIM_SHIFT_RIGHT, parts, graph_unary(graph, PRIM_NEG, shifts)));
    return graph_binary(graph, PRIM_AND, graph_reduce(graph, PRIM_ADD, parts, AXIS(last), false),
                        graph_int(graph, FUSEL_INT64, INT64_MAX >> (63 - to_bits)));
}

static bool is_word(Lowering *lowering, DType dtype) {
    return REQUIRE(lowering, dtype == FUSEL_UINT8 || dtype == FUSEL_UINT32,
                   "its words are %s, not uint8 or uint32", dtype_name(dtype));
}

Node *onnx_pack(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    DType word = attribute_dtype(lowering, "output_type", FUSEL_UINT8);
    CodeGroups groups;
    if (!read_groups(lowering, &groups) || !is_word(lowering, word) ||
        !REQUIRE(lowering, x->dtype == FUSEL_UINT8, "its codes must be uint8"))
        return NULL;
    int last = x->shape.rank - 1, word_bits = 8 * dtype_size(word);
    int64_t codes = x->shape.dims[groups.axis], count = ceil_div(codes, groups.size);
    Node *digits = op_pad_axis(graph, op_move_axis(graph, x, groups.axis, last), last, 0,
                               count * groups.size - codes, PAD_CONSTANT, NULL);
    digits =
        op_unflatten(graph, graph_cast(graph, digits, FUSEL_INT64), last, (int64_t[]){count, groups.size}, 2);
    Node *numbers = graph_reduce(
        graph, PRIM_ADD, op_mul(graph, digits, graph_ints(graph, FUSEL_INT64, groups.powers, groups.size)),
        AXIS(last + 1), false);
    Node *words = refielded(graph, numbers, groups.bits, word_bits, ceil_div(count * groups.bits, word_bits));
    return op_move_axis(graph, graph_cast(graph, words, word), last, groups.axis);
}

Node *onnx_unpack(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    CodeGroups groups;
    int64_t codes;
    if (!read_groups(lowering, &groups) || !is_word(lowering, x->dtype) ||
        !read_int(lowering, lowering->inputs[1], &codes))
        return NULL;
    int last = x->shape.rank - 1, word_bits = 8 * dtype_size(x->dtype);
    int64_t count = ceil_div(CLAMP(codes, 0, MAX_ELEMENTS), groups.size), words = x->shape.dims[groups.axis];
    if (!REQUIRE(lowering, codes >= 0 && words == ceil_div(count * groups.bits, word_bits),
                 "%" PRId64 " words do not hold %" PRId64 " codes", words, codes))
        return NULL;
    Node *digits = refielded(graph, op_move_axis(graph, x, groups.axis, last), word_bits, groups.bits, count);
    if (groups.size > 1) {
        digits = op_div(graph, op_expand(graph, digits, AXIS(last + 1)),
                        graph_ints(graph, FUSEL_INT64, groups.powers, groups.size));
        digits =
            op_flatten(graph, op_with_scalar(graph, PRIM_REM, digits, (double)groups.radix), last, last + 2);
    }
    return op_move_axis(graph, graph_cast(graph, op_slice(graph, digits, last, 0, codes), FUSEL_UINT8), last,
                        groups.axis);
}
