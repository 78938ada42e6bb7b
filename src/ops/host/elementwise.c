#include "ops/host/elementwise.h"

#include "graph/scalar_meaning.h"

/* Loops go by blocks, which compilers turn into vectors. An operand that does not move is one block. */
enum { BLOCK = 16 };
#define EACH_ELEMENT(statement)                                \
    for (int64_t first = 0; first < count; first += BLOCK) {   \
        if (count - first >= BLOCK)                            \
            for (int i = 0; i < BLOCK; i++) statement;         \
        else                                                   \
            for (int i = 0; i < count - first; i++) statement; \
    }

typedef void BinaryLoop(void *restrict to, const void *restrict a, bool a_moves, const void *restrict b,
                        bool b_moves, int64_t count);

#define ORDERED(X, T) X(EQUAL, T, BOOL) X(NOT_EQUAL, T, BOOL) X(LESS, T, BOOL) X(LESS_EQUAL, T, BOOL)
#define NUMERIC(X, T) \
    ORDERED(X, T) X(ADD, T, T) X(SUB, T, T) X(MUL, T, T) X(MIN, T, T) X(MAX, T, T) X(DIV, T, T)
#define WHOLE(X, T) NUMERIC(X, T) X(MOD, T, T) X(FLOOR_DIV, T, T) X(REM, T, T)
#define LOOPS(X)        \
    WHOLE(X, INT32)     \
    WHOLE(X, INT64)     \
    NUMERIC(X, FLOAT32) \
    NUMERIC(X, FLOAT64) X(AND, BOOL, BOOL) X(OR, BOOL, BOOL) X(EQUAL, STRING, BOOL) X(NOT_EQUAL, STRING, BOOL)

typedef StringHandle TYPE_STRING;
#define EQUAL_STRING(a, b) bytes_equal(string_of(a), string_of(b))
#define NOT_EQUAL_STRING(a, b) (!EQUAL_STRING(a, b))

#define AS_LOOP(id, T, Result)                                                           \
    static void loop_##id##_##T(void *restrict to, const void *restrict a, bool a_moves, \
                                const void *restrict b, bool b_moves, int64_t count) {   \
        EACH_ELEMENT(((TYPE_##Result *)to)[first + i] =                                  \
                         id##_##T(((const TYPE_##T *)a)[first * a_moves + i],            \
                                  ((const TYPE_##T *)b)[first * b_moves + i]))           \
    }
LOOPS(AS_LOOP)

#define AS_ENTRY(id, T, Result) [PRIM_##id][FUSEL_##T] = loop_##id##_##T,
static BinaryLoop *const loops[PRIM_COUNT][DTYPE_COUNT] = {LOOPS(AS_ENTRY)};

static const void *operand_elements(Hosting *hosting, const Tensor *tensor, const Shape *shape,
                                    Scalar block[BLOCK]) {
    if (tensor_count(tensor) != 1) return host_broadcast(hosting, tensor, shape);
    int64_t size = dtype_size(tensor->dtype);
    for (int64_t i = MIN(shape_count(shape), BLOCK) - 1; i >= 0; i--)
        copy_run((char *)block + i * size, tensor->data, size);
    return block;
}

static bool apply_binary(Hosting *hosting, Prim prim, const Tensor *a, const Tensor *b) {
    Shape shape = a->shape;
    if (!loops[prim][a->dtype] || a->dtype != b->dtype || !widen_shape(&shape, &b->shape)) return false;
    for (int64_t i = 0, count = prim_can_fault(prim, a->dtype) ? tensor_count(b) : 0; i < count; i++)
        if (scalar_load(b->dtype, b->data, i).bits == 0) return false;
    Scalar blocks[2][BLOCK];
    const void *left = operand_elements(hosting, a, &shape, blocks[0]);
    const void *right = operand_elements(hosting, b, &shape, blocks[1]);
    void *to =
        host_output(hosting, 0, prim_info[prim].traits & TRAIT_YIELDS_BOOL ? FUSEL_BOOL : a->dtype, &shape);
    if (!left || !right || !to) return false;
    loops[prim][a->dtype](to, left, left != blocks[0], right, right != blocks[1], shape_count(&shape));
    return true;
}

static bool add_strings(Hosting *hosting, const Tensor *a, const Tensor *b) {
    Shape shape = a->shape;
    if (b->dtype != FUSEL_STRING || !widen_shape(&shape, &b->shape)) return false;
    const void *left = host_broadcast(hosting, a, &shape), *right = host_broadcast(hosting, b, &shape);
    StringHandle *to = host_output(hosting, 0, FUSEL_STRING, &shape);
    for (int64_t i = 0, count = shape_count(&shape); context_ok(hosting->cx) && i < count; i++) {
        Bytes first = string_at(left, i), second = string_at(right, i);
        Bytes *sum = context_alloc(hosting->cx, sizeof *sum + first.size + second.size, 1);
        if (sum) memcpy(mempcpy(sum + 1, first.data, first.size), second.data, second.size);
        if (sum) *sum = (Bytes){(const char *)(sum + 1), first.size + second.size};
        to[i] = sum;
    }
    return context_ok(hosting->cx);
}

bool host_binary_as(Hosting *hosting, Prim prim) {
    if (prim == PRIM_ADD && hosting->inputs[0]->dtype == FUSEL_STRING)
        return add_strings(hosting, hosting->inputs[0], hosting->inputs[1]);
    return apply_binary(hosting, prim, hosting->inputs[0], hosting->inputs[1]);
}

bool host_binary(Hosting *hosting) {
    return host_binary_as(hosting, (Prim)hosting->node->op->variant);
}

bool host_binary_swapped(Hosting *hosting) {
    return apply_binary(hosting, (Prim)hosting->node->op->variant, hosting->inputs[1], hosting->inputs[0]);
}

bool host_unary(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    float *to = x->dtype == FUSEL_FLOAT32 ? host_output(hosting, 0, x->dtype, &x->shape) : NULL;
    for (int64_t i = 0, count = tensor_count(x); to && i < count; i++) {
        Scalar operand = {.as_FLOAT32 = ((const float *)x->data)[i]};
        to[i] = prim_apply((Prim)hosting->node->op->variant, x->dtype, x->dtype, &operand, &(bool){false})
                    .as_FLOAT32;
    }
    return to != NULL;
}

bool host_zeros_like(Hosting *hosting) {
    return host_zeros(hosting, 0, hosting->inputs[0]->dtype, &hosting->inputs[0]->shape) != NULL;
}

/* Each condition chooses `bytes` bytes. Neighbours that agree are copied together. */
static void choose_runs(char *to, const uint8_t *conditions, int64_t count, const char *if_true,
                        const char *if_false, int64_t bytes) {
    for (int64_t first = 0, end; first < count; first = end) {
        const uint8_t *other = memchr(conditions + first, !conditions[first], (size_t)(count - first));
        end = other ? other - conditions : count;
        copy_run(to + first * bytes, (conditions[first] ? if_true : if_false) + first * bytes,
                 (end - first) * bytes);
    }
}

static bool can_select(const Hosting *hosting) {
    return hosting->inputs[0]->dtype == FUSEL_BOOL && hosting->inputs[1]->dtype == hosting->inputs[2]->dtype;
}

bool host_select(Hosting *hosting) {
    const Tensor **in = hosting->inputs;
    Shape shape = in[0]->shape;
    if (!can_select(hosting) || !widen_shape(&shape, &in[1]->shape) || !widen_shape(&shape, &in[2]->shape))
        return false;
    const void *wide[3];
    for (int i = 0; i < 3; i++) wide[i] = host_broadcast(hosting, in[i], &shape);
    char *to = host_output(hosting, 0, in[1]->dtype, &shape);
    if (!context_ok(hosting->cx)) return false;
    choose_runs(to, wide[0], shape_count(&shape), wide[1], wide[2], dtype_size(in[1]->dtype));
    return true;
}

bool host_select_rows(Hosting *hosting) {
    const Tensor **in = hosting->inputs;
    const Shape *shape = &in[1]->shape, *own = &in[0]->shape;
    bool by_row = own->rank == 1 && shape->rank > 0 && own->dims[0] == shape->dims[0];
    if (!can_select(hosting) || !shape_equal(shape, &in[2]->shape) || !tensor_count(in[1]) ||
        !(own->rank == 0 || by_row || shape_equal(own, shape)))
        return false;
    char *to = host_output(hosting, 0, in[1]->dtype, shape);
    int64_t count = tensor_count(in[0]);
    if (to) choose_runs(to, in[0]->data, count, in[1]->data, in[2]->data, tensor_bytes(in[1]) / count);
    return to != NULL;
}

#define CASTS_FROM(X, From) X(From, BOOL) X(From, INT32) X(From, INT64) X(From, FLOAT32)
#define AS_CAST(From, To)                                                            \
    if (from_dtype == FUSEL_##From && dtype == FUSEL_##To) {                         \
        EACH_ELEMENT(((TYPE_##To *)to)[first + i] =                                  \
                         CAST_##From##_##To(((const TYPE_##From *)from)[first + i])) \
        return;                                                                      \
    }

void cast_elements(void *restrict to, DType dtype, const void *restrict from, DType from_dtype,
                   int64_t count) {
    CASTS_FROM(AS_CAST, BOOL)
    CASTS_FROM(AS_CAST, INT32)
    CASTS_FROM(AS_CAST, INT64)
    CASTS_FROM(AS_CAST, FLOAT32)
    for (int64_t i = 0; i < count; i++)
        scalar_store(dtype, to, i, scalar_cast(scalar_load(from_dtype, from, i), from_dtype, dtype));
}

bool host_cast(Hosting *hosting, DType dtype) {
    const Tensor *x = hosting->inputs[0];
    if (dtype == x->dtype) {
        host_forward(hosting, 0, 0, 0, &x->shape);
        return true;
    }
    if (!dtype_is(dtype, KIND_ANY) || !dtype_is(x->dtype, KIND_ANY)) return false;
    void *to = host_output(hosting, 0, dtype, &x->shape);
    if (to) cast_elements(to, dtype, x->data, x->dtype, tensor_count(x));
    return to != NULL;
}
