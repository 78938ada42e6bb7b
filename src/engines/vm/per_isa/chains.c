/* The micro-ops of chains.
 *
 * A micro-op takes the block as eight vector arguments and ends by calling the next micro-op with them.
 * Compilers make that call a jump, so the block stays in registers from the first load to the last store, and
 * one dispatch pays for eight vectors of work. */
#include "engines/vm/chain_driver.h"
#include "graph/vector_forms.h"
#include "kernels/vectors/vector_math.h"
#include "kernels/vectors/vector_reduce.h"

#define EACH_VECTOR UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++)

/* A micro-op's operand as one element, and as the block's elements of `size` bytes. */
#define SCALAR_AT(micro_op) (at[(micro_op)->access])
#define SIZED_AT(micro_op, size) (SCALAR_AT(micro_op) + (column & (micro_op)->moves) * (size))
#define BLOCK_AT(micro_op) SIZED_AT(micro_op, 4)
#define READ_BLOCK(from) vector_load((from) + i * VECTOR_BYTES)
#define READ_SCALAR(from) vector_load_splat(from)

/* Left alone, compilers read a block backwards, and the processor no longer sees a stream to prefetch. */
#define SET_IN_ORDER(value)              \
    EACH_VECTOR {                        \
        vfloat result = (vfloat)(value); \
        KEEP_ORDER(result);              \
        v[i] = result;                   \
    }

#define MICRO_OP_BODY(...)                                      \
    vfloat v[BLOCK_VECTORS] = {v0, v1, v2, v3, v4, v5, v6, v7}; \
    __VA_ARGS__

/* The statements work on the block `v`. `inline_NAME` is for the second micro-op of a pair. */
#define MICRO_OP(name, ...)                                                           \
    VECTOR_FUNCTION void inline_##name(MICRO_OP_PARAMETERS) {                         \
        MICRO_OP_BODY(__VA_ARGS__);                                                   \
        CALL_MICRO_OP((RunMicroOp *)micro_op[1].function, micro_op + 1);              \
    }                                                                                 \
    static __attribute__((noinline)) void name(MICRO_OP_PARAMETERS) {                 \
        inline_##name(micro_op, at, column, portion, v0, v1, v2, v3, v4, v5, v6, v7); \
    }
/* A chain can end only with a micro-op that writes. */
#define WRITING_MICRO_OP(name, ...) MICRO_OP(name, __VA_ARGS__; if (!micro_op[1].function) return )

/* Sets each vector from `operand`. `apply_NAME` is for the first micro-op of a pair. */
#define SIMPLE_MICRO_OP(name, address, value)                                                                \
    VECTOR_FUNCTION void apply_##name(const MicroOp *micro_op, char *const *at, int64_t column, vfloat *v) { \
        const char *operand = (address);                                                                     \
        (void)micro_op, (void)at, (void)column, (void)operand;                                               \
        SET_IN_ORDER(value);                                                                                 \
    }                                                                                                        \
    MICRO_OP(name, apply_##name(micro_op, at, column, v))

/* Leaves an unusual case to a micro-op of its own, so that the usual one needs no stack. */
#define DIVERT_IF(condition, other)           \
    if (__builtin_expect(condition, false)) { \
        CALL_MICRO_OP(other, micro_op);       \
        return;                               \
    }

/* Loads and stores */

SIMPLE_MICRO_OP(load_BLOCK, BLOCK_AT(micro_op), READ_BLOCK(operand))
SIMPLE_MICRO_OP(load_SCALAR, SCALAR_AT(micro_op), READ_SCALAR(operand))
SIMPLE_MICRO_OP(load_FLOAT16, SIZED_AT(micro_op, 2), vector_widen_FLOAT16(((const vhalves *)operand)[i]))
SIMPLE_MICRO_OP(load_BFLOAT16, SIZED_AT(micro_op, 2), vector_widen_BFLOAT16(((const vhalves *)operand)[i]))
SIMPLE_MICRO_OP(load_BOOL, SIZED_AT(micro_op, 1), vector_widen_BOOL(((const vbytes *)operand)[i]))
WRITING_MICRO_OP(store_BOOL, char *to = SIZED_AT(micro_op, 1); vector_store_bools(to, v);
                 vector_store_bools(to + VECTOR_BYTES, v + 4))
SIMPLE_MICRO_OP(load_UINT8, SIZED_AT(micro_op, 1), vector_widen_UINT8(((const vbytes *)operand)[i]))
SIMPLE_MICRO_OP(load_INT8, SIZED_AT(micro_op, 1),
                (vector_widen_UINT8(((const vbytes *)operand)[i]) ^ 0x80) - 0x80)
WRITING_MICRO_OP(store_bytes, char *to = SIZED_AT(micro_op, 1); vector_store_bytes(to, v);
                 vector_store_bytes(to + VECTOR_BYTES, v + 4))

/* Vector i of the block as it lies in memory. */
#define PACKED_FLOAT32 v[i]
#define PACKED_FLOAT16 \
    vector_join_halves(vector_narrow_FLOAT16(v[2 * i]), vector_narrow_FLOAT16(v[2 * i + 1]))
#define PACKED_BFLOAT16 vector_join_upper_halves(v[2 * i], v[2 * i + 1])
#define PUT_BLOCK(put, address, T, size) \
    char *to = (char *)(address);        \
    UNROLLED for (int i = 0; i < BLOCK_VECTORS * (size) / 4; i++) put(to + i * VECTOR_BYTES, PACKED_##T)

/* The bounce buffer must stay in the cache. */
#define DEFINE_STORES(T, size)                                                                             \
    WRITING_MICRO_OP(store_##T, PUT_BLOCK(vector_store, SIZED_AT(micro_op, size), T, size))                \
    WRITING_MICRO_OP(stream_pieces_##T, DIVERT_IF(portion->bounced, store_##T);                            \
                     vfloat packed[BLOCK_VECTORS * (size) / 4]; PUT_BLOCK(vector_store, packed, T, size);  \
                     int skipped = portion->first * (size); stream_pieces(                                 \
                         SIZED_AT(micro_op, size) + skipped, to + skipped, portion->end * (size)-skipped)) \
    WRITING_MICRO_OP(stream_##T,                                                                           \
                     DIVERT_IF(portion->partial || (uintptr_t)SIZED_AT(micro_op, size) % VECTOR_BYTES,     \
                               stream_pieces_##T);                                                         \
                     PUT_BLOCK(vector_stream, SIZED_AT(micro_op, size), T, size))
DEFINE_STORES(FLOAT32, 4)
DEFINE_STORES(FLOAT16, 2)
DEFINE_STORES(BFLOAT16, 2)

/* Arithmetic */

/* All but erf hold three values for each vector, too many for sixteen registers. */
VECTOR_FUNCTION int abreast_for(Prim function) {
    return VECTOR_REGISTERS > 16 || function == PRIM_ERF ? VECTORS_ABREAST : VECTORS_ABREAST / 2;
}

/* Slow work is done on one vector if that holds all the real lanes, as with the statistics of a tile's rows.
 * The statement works on the first `count` vectors. */
#define SLOW_MICRO_OP(name, statement)                     \
    MICRO_OP(short_##name, const int count = 1; statement) \
    MICRO_OP(name, const int count = BLOCK_VECTORS; DIVERT_IF(portion->end <= LANES, short_##name); statement)
#define SLOW_SIMPLE_MICRO_OP(name, address, value)       \
    SLOW_MICRO_OP(name, const char *operand = (address); \
                  UNROLLED for (int i = 0; i < count; i++) v[i] = (value))

#define BINARY(KIND, id)                                                         \
    KIND(id##_BLOCK, BLOCK_AT(micro_op), vector_##id(v[i], READ_BLOCK(operand))) \
    KIND(id##_SCALAR, SCALAR_AT(micro_op), vector_##id(v[i], READ_SCALAR(operand)))
#define REVERSED(KIND, id)                                                                  \
    KIND(reversed_##id##_BLOCK, BLOCK_AT(micro_op), vector_##id(READ_BLOCK(operand), v[i])) \
    KIND(reversed_##id##_SCALAR, SCALAR_AT(micro_op), vector_##id(READ_SCALAR(operand), v[i]))
#define DEFINE_UNARY(id) SIMPLE_MICRO_OP(unary_##id, NULL, vector_##id(v[i]))
#define DEFINE_FUNCTION(id)                                                           \
    SLOW_MICRO_OP(unary_##id, const int abreast = MIN(count, abreast_for(PRIM_##id)); \
                  UNROLLED for (int i = 0; i < count; i += abreast) vectors_##id(v + i, abreast))
#define DEFINE_BINARY(id) BINARY(SIMPLE_MICRO_OP, id)
#define DEFINE_REVERSED(id) REVERSED(SIMPLE_MICRO_OP, id)
#define DEFINE_INT32_BINARY(id) BINARY(SIMPLE_MICRO_OP, id##_INT32)
#define DEFINE_INT32_REVERSED(id) REVERSED(SIMPLE_MICRO_OP, id##_INT32)
VECTOR_BINARIES(DEFINE_INT32_BINARY)
VECTOR_BITWISE(DEFINE_INT32_BINARY)
VECTOR_ORDERED(DEFINE_INT32_REVERSED)
SIMPLE_MICRO_OP(unary_NOT, NULL, ~(vbits)v[i])
VECTOR_UNARIES(DEFINE_UNARY)
VECTOR_POLYNOMIALS(DEFINE_FUNCTION)
VECTOR_BINARIES(DEFINE_BINARY)
VECTOR_ORDERED(DEFINE_REVERSED)
SLOW_MICRO_OP(unary_SQRT, UNROLLED for (int i = 0; i < count; i++) v[i] = vector_SQRT(v[i]))
BINARY(SLOW_SIMPLE_MICRO_OP, DIV)
REVERSED(SLOW_SIMPLE_MICRO_OP, DIV)

SIMPLE_MICRO_OP(square, NULL, v[i] * v[i])
SIMPLE_MICRO_OP(round_FLOAT16, NULL, vector_round_FLOAT16(v[i]))
SIMPLE_MICRO_OP(round_with_nans, NULL, vector_round_BFLOAT16(v[i]))
MICRO_OP(round_BFLOAT16, DIVERT_IF(vector_any(vectors_nan_lanes(v, BLOCK_VECTORS)), round_with_nans);
         EACH_VECTOR v[i] = vector_round_number_BFLOAT16(v[i]))
SIMPLE_MICRO_OP(round_INT8, NULL, vector_clamp_to_integer(v[i], INT8_MIN, INT8_MAX))
SIMPLE_MICRO_OP(round_UINT8, NULL, vector_clamp_to_integer(v[i], 0, UINT8_MAX))
SIMPLE_MICRO_OP(float_from_bool, NULL, (vbits)v[i] & (vbits)vector_splat(1.0F))
SIMPLE_MICRO_OP(integer_from_bool, NULL, (vbits)v[i] >> 31)
SIMPLE_MICRO_OP(float_from_integer, NULL, __builtin_convertvector((vint)v[i], vfloat))

/* Micro-ops with two operands, `a` and `b`. The next MicroOp only says where the second is. */
#define TERNARY_MICRO_OP(name, A, B, value)                                                          \
    MICRO_OP(name##_##A##_##B, const char *first = A##_AT(micro_op), *second = B##_AT(micro_op + 1); \
             micro_op++; SET_IN_ORDER(({                                                             \
                 vfloat a = READ_##A(first), b = READ_##B(second);                                   \
                 value;                                                                              \
             })))
#define DEFINE_SELECT(A, B) TERNARY_MICRO_OP(select, A, B, vector_select((vint)v[i], a, b))
DEFINE_SELECT(BLOCK, BLOCK)
DEFINE_SELECT(BLOCK, SCALAR)
DEFINE_SELECT(SCALAR, BLOCK)
DEFINE_SELECT(SCALAR, SCALAR)

#define DEFINE_WITH_PRODUCT(name, value) \
    TERNARY_MICRO_OP(name, BLOCK, BLOCK, value) TERNARY_MICRO_OP(name, BLOCK, SCALAR, value)
DEFINE_WITH_PRODUCT(add_product, v[i] + a * b)
DEFINE_WITH_PRODUCT(subtract_product, v[i] - a * b)
DEFINE_WITH_PRODUCT(subtract_from_product, a *b - v[i])
DEFINE_WITH_PRODUCT(multiply_by_product, v[i] * (a * b))

/* Reductions */

VECTOR_FUNCTION void fold(Combine how, vfloat block, bool starts_row, char *total) {
    vector_store(total, starts_row ? block : vector_combine(how, vector_load(total), block));
}

/* The terms of a partial block, as OUTPUT_FOLD has them. Before the block is room for lanes that are masked.
 */
VECTOR_FUNCTION vfloat combine_portion(Combine how, const vfloat *v, const Portion *portion) {
    vfloat lanes[1 + BLOCK_VECTORS] = {0};
    EACH_VECTOR lanes[1 + i] = v[i];
    const float *next = (const float *)(lanes + 1) + portion->first;
    vfloat pair[2] = {vector_identity(how)};
    int left = portion->end - portion->first;
    for (; left >= LANES; left -= LANES, next += LANES) {
        pair[1] = vector_load(next);
        pair[0] = vectors_combine(how, pair, 2);
    }
    pair[1] = vector_select(vector_first_lanes(LANES - left), vector_identity(how),
                            vector_load(next + left - LANES));
    return vectors_combine(how, pair, 2);
}

#define DEFINE_FOLD(id)                                                                               \
    WRITING_MICRO_OP(fold_part_##id, fold(COMBINE_##id, combine_portion(COMBINE_##id, v, portion),    \
                                          portion->starts_row, SCALAR_AT(micro_op)))                  \
    WRITING_MICRO_OP(fold_##id, DIVERT_IF(portion->partial, fold_part_##id);                          \
                     fold(COMBINE_##id, vectors_combine(COMBINE_##id, v, BLOCK_VECTORS), column == 0, \
                          SCALAR_AT(micro_op)))
#define DEFINE_INT32_FOLD(id) DEFINE_FOLD(id##_INT32)
VECTOR_COMBINING(DEFINE_FOLD)
VECTOR_INT32_COMBINING(DEFINE_INT32_FOLD)

/* In the first row of a plane the totals hold nothing yet, but for the lanes that an earlier block has set.
 * A sum starts from +0, so it is never -0. */
WRITING_MICRO_OP(
    accumulate_part, char *totals = BLOCK_AT(micro_op); EACH_VECTOR {
        vfloat before = READ_BLOCK(totals), after = portion->starts_plane ? 0.0F + v[i] : before + v[i];
        vector_store(totals + i * VECTOR_BYTES,
                     vector_select(vector_first_lanes(portion->first - i * LANES), before, after));
    })
WRITING_MICRO_OP(accumulate_first, char *totals = BLOCK_AT(micro_op);
                 EACH_VECTOR vector_store(totals + i * VECTOR_BYTES, 0.0F + v[i]))
WRITING_MICRO_OP(accumulate, DIVERT_IF(portion->partial, accumulate_part);
                 DIVERT_IF(portion->starts_plane, accumulate_first); char *totals = BLOCK_AT(micro_op);
                 EACH_VECTOR vector_store(totals + i * VECTOR_BYTES, READ_BLOCK(totals) + v[i]))

/* Pairs: two common micro-ops in one function, which saves a dispatch. */

// clang-format off
#define PAIRS_AFTER(X, first)                                                                         \
    X(first, ADD_BLOCK) X(first, SUB_BLOCK) X(first, MUL_BLOCK) X(first, square)                      \
    X(first, ADD_SCALAR) X(first, SUB_SCALAR) X(first, MUL_SCALAR)                                    \
    X(first, store_FLOAT32) X(first, stream_FLOAT32) X(first, fold_ADD) X(first, accumulate)
#define PAIRS(X)                                                                                      \
    PAIRS_AFTER(X, load_BLOCK) PAIRS_AFTER(X, square)                                                 \
    PAIRS_AFTER(X, ADD_BLOCK) PAIRS_AFTER(X, SUB_BLOCK) PAIRS_AFTER(X, MUL_BLOCK)                     \
    PAIRS_AFTER(X, ADD_SCALAR) PAIRS_AFTER(X, SUB_SCALAR) PAIRS_AFTER(X, MUL_SCALAR)
// clang-format on

#define DEFINE_PAIR(first, second)                             \
    static void first##_then_##second(MICRO_OP_PARAMETERS) {   \
        MICRO_OP_BODY(apply_##first(micro_op, at, column, v)); \
        CALL_MICRO_OP(inline_##second, micro_op + 1);          \
    }
PAIRS(DEFINE_PAIR)

#define F(micro_op) ((MicroOpFunction)(micro_op))
#define AS_PAIR(first, second) {F(first), F(second), F(first##_then_##second)},
static const MicroOpPair pairs[] = {PAIRS(AS_PAIR){0}};

#define BY_FORM(name) \
    { F(name##_BLOCK), F(name##_SCALAR) }
#define AS_UNARY(id) [PRIM_##id] = F(unary_##id),
#define AS_BINARY(id) [PRIM_##id] = BY_FORM(id),
#define AS_REVERSED(id) [PRIM_##id] = BY_FORM(reversed_##id),
#define AS_FOLD(id) [PRIM_##id] = F(fold_##id),
#define AS_INT32_BINARY(id) [PRIM_##id] = BY_FORM(id##_INT32),
#define AS_INT32_REVERSED(id) [PRIM_##id] = BY_FORM(reversed_##id##_INT32),
#define AS_INT32_FOLD(id) [PRIM_##id] = F(fold_##id##_INT32),
#define BY_HALF_TYPE(name) [FUSEL_FLOAT16] = F(name##_FLOAT16), [FUSEL_BFLOAT16] = F(name##_BFLOAT16)

const ChainLoops PER_ISA(chain_loops) = {
    .lanes = LANES,
    .run = run_chain,
    .load = {[FUSEL_FLOAT32] = BY_FORM(load),
             [FUSEL_INT32] = BY_FORM(load),
             [FUSEL_FLOAT16] = {F(load_FLOAT16)},
             [FUSEL_BFLOAT16] = {F(load_BFLOAT16)},
             [FUSEL_INT8] = {F(load_INT8)},
             [FUSEL_UINT8] = {F(load_UINT8)},
             [FUSEL_BOOL] = {F(load_BOOL)}},
    .store = {[FUSEL_FLOAT32] = F(store_FLOAT32),
              [FUSEL_INT32] = F(store_FLOAT32),
              BY_HALF_TYPE(store),
              [FUSEL_INT8] = F(store_bytes),
              [FUSEL_UINT8] = F(store_bytes),
              [FUSEL_BOOL] = F(store_BOOL)},
    .stream = {[FUSEL_FLOAT32] = F(stream_FLOAT32), [FUSEL_INT32] = F(stream_FLOAT32), BY_HALF_TYPE(stream)},
    .unary = {VECTOR_UNARIES(AS_UNARY) VECTOR_POLYNOMIALS(AS_UNARY) AS_UNARY(SQRT) AS_UNARY(NOT)},
    .binary = {{VECTOR_BINARIES(AS_BINARY) AS_BINARY(DIV)},
               {VECTOR_BINARIES(AS_INT32_BINARY) VECTOR_BITWISE(AS_INT32_BINARY)}},
    .reversed = {{VECTOR_ORDERED(AS_REVERSED) AS_REVERSED(DIV)}, {VECTOR_ORDERED(AS_INT32_REVERSED)}},
    .with_product = {[PRIM_ADD] = BY_FORM(add_product_BLOCK),
                     [PRIM_SUB] = BY_FORM(subtract_product_BLOCK),
                     [PRIM_MUL] = BY_FORM(multiply_by_product_BLOCK)},
    .subtract_from_product = BY_FORM(subtract_from_product_BLOCK),
    .square = F(square),
    .select = {BY_FORM(select_BLOCK), BY_FORM(select_SCALAR)},
    .round_to = {BY_HALF_TYPE(round), [FUSEL_INT8] = F(round_INT8), [FUSEL_UINT8] = F(round_UINT8)},
    .from_bool = {F(float_from_bool), F(integer_from_bool)},
    .float_from_integer = F(float_from_integer),
    .fold = {{VECTOR_COMBINING(AS_FOLD)}, {VECTOR_INT32_COMBINING(AS_INT32_FOLD)}},
    .accumulate = F(accumulate),
    .pairs = pairs,
};
