/* The stages of chains.
 *
 * A stage takes the block as eight vector arguments and ends by calling the next stage with them. Compilers
 * make that call a jump, so the block stays in registers from the first load to the last store, and one
 * dispatch pays for eight vectors of work. */
#include "kernels/vectors/vector_math.h"
#include "kernels/vectors/vector_reduce.h"
#include "engines/vm/chain_driver.h"

#define EACH_VECTOR UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++)

/* A stage's operand as one element, and as the block's elements of `size` bytes. */
#define SCALAR_AT(stage) (at[(stage)->access])
#define SIZED_AT(stage, size) (SCALAR_AT(stage) + (column & (stage)->moves) * (size))
#define BLOCK_AT(stage) SIZED_AT(stage, 4)
#define READ_BLOCK(from) vector_load((from) + i * VECTOR_BYTES)
#define READ_SCALAR(from) vector_load_splat(from)

/* Left alone, compilers read a block backwards, and the processor no longer sees a stream to prefetch. */
#define SET_IN_ORDER(value)              \
    EACH_VECTOR {                        \
        vfloat result = (vfloat)(value); \
        KEEP_ORDER(result);              \
        v[i] = result;                   \
    }

#define STAGE_BODY(...)                                         \
    vfloat v[BLOCK_VECTORS] = {v0, v1, v2, v3, v4, v5, v6, v7}; \
    __VA_ARGS__

/* The statements work on the block `v`. `inline_NAME` is for the second stage of a pair. */
#define STAGE(name, ...)                                                           \
    VECTOR_FUNCTION void inline_##name(STAGE_PARAMETERS) {                         \
        STAGE_BODY(__VA_ARGS__);                                                   \
        CALL_STAGE((RunStage *)stage[1].function, stage + 1);                      \
    }                                                                              \
    static __attribute__((noinline)) void name(STAGE_PARAMETERS) {                 \
        inline_##name(stage, at, column, portion, v0, v1, v2, v3, v4, v5, v6, v7); \
    }
/* A chain can end only with a stage that writes. */
#define WRITING_STAGE(name, ...) STAGE(name, __VA_ARGS__; if (!stage[1].function) return )

/* Sets each vector from `operand`. `apply_NAME` is for the first stage of a pair. */
#define SIMPLE_STAGE(name, place, value)                                                                \
    VECTOR_FUNCTION void apply_##name(const Stage *stage, char *const *at, int64_t column, vfloat *v) { \
        const char *operand = (place);                                                                  \
        (void)stage, (void)at, (void)column, (void)operand;                                             \
        SET_IN_ORDER(value);                                                                            \
    }                                                                                                   \
    STAGE(name, apply_##name(stage, at, column, v))

/* Leaves an unusual case to a stage of its own, so that the usual one needs no stack. */
#define DIVERT_IF(condition, other)           \
    if (__builtin_expect(condition, false)) { \
        CALL_STAGE(other, stage);             \
        return;                               \
    }

/* Loads and stores */

SIMPLE_STAGE(load_BLOCK, BLOCK_AT(stage), READ_BLOCK(operand))
SIMPLE_STAGE(load_SCALAR, SCALAR_AT(stage), READ_SCALAR(operand))
SIMPLE_STAGE(load_FLOAT16, SIZED_AT(stage, 2), vector_widen_FLOAT16(((const vhalves *)operand)[i]))
SIMPLE_STAGE(load_BFLOAT16, SIZED_AT(stage, 2), vector_widen_BFLOAT16(((const vhalves *)operand)[i]))
SIMPLE_STAGE(load_BOOL, SIZED_AT(stage, 1), vector_widen_BOOL(((const vbytes *)operand)[i]))
WRITING_STAGE(store_BOOL, char *to = SIZED_AT(stage, 1); vector_store_bools(to, v);
              vector_store_bools(to + VECTOR_BYTES, v + 4))

/* Vector i of the block as it lies in memory. */
#define PACKED_FLOAT32 v[i]
#define PACKED_FLOAT16 \
    vector_join_halves(vector_narrow_FLOAT16(v[2 * i]), vector_narrow_FLOAT16(v[2 * i + 1]))
#define PACKED_BFLOAT16 vector_join_upper_halves(v[2 * i], v[2 * i + 1])
#define PUT_BLOCK(put, place, T, size) \
    char *to = (char *)(place);        \
    UNROLLED for (int i = 0; i < BLOCK_VECTORS * (size) / 4; i++) put(to + i * VECTOR_BYTES, PACKED_##T)

/* The staging area must stay in the cache. */
#define DEFINE_STORES(T, size)                                                                               \
    WRITING_STAGE(store_##T, PUT_BLOCK(vector_store, SIZED_AT(stage, size), T, size))                        \
    WRITING_STAGE(                                                                                           \
        stream_pieces_##T, DIVERT_IF(portion->staged, store_##T); vfloat packed[BLOCK_VECTORS * (size) / 4]; \
        PUT_BLOCK(vector_store, packed, T, size); int skipped = portion->first * (size);                     \
        stream_pieces(SIZED_AT(stage, size) + skipped, to + skipped, portion->end * (size)-skipped))         \
    WRITING_STAGE(stream_##T, DIVERT_IF(portion->partial || (uintptr_t)SIZED_AT(stage, size) % VECTOR_BYTES, \
                                        stream_pieces_##T);                                                  \
                  PUT_BLOCK(vector_stream, SIZED_AT(stage, size), T, size))
DEFINE_STORES(FLOAT32, 4)
DEFINE_STORES(FLOAT16, 2)
DEFINE_STORES(BFLOAT16, 2)

/* Arithmetic */

#define UNARY_STAGES(X) X(NEG) X(ABS) X(FLOOR) X(CEIL) X(TRUNC) X(ROUND)
#define FUNCTION_STAGES(X) X(EXP) X(LOG) X(SIGMOID) X(TANH) X(ERF)
#define ORDERED_STAGES(X) X(SUB) X(LESS) X(LESS_EQUAL)
#define COMBINING_STAGES(X) X(ADD) X(MUL) X(MIN) X(MAX)
#define BINARY_STAGES(X) ORDERED_STAGES(X) COMBINING_STAGES(X) X(EQUAL) X(NOT_EQUAL)

/* Those that build on exp hold three values for each vector, too many for sixteen registers. */
VECTOR_FUNCTION int abreast_for(Prim function) {
    return VECTOR_REGISTERS > 16 || function == PRIM_LOG || function == PRIM_ERF ? VECTORS_ABREAST
                                                                                 : VECTORS_ABREAST / 2;
}

/* Slow work is done on one vector if that holds all the real lanes, as with the statistics of a tile's rows.
 * The statement works on the first `count` vectors. */
#define SLOW_STAGE(name, statement)                     \
    STAGE(short_##name, const int count = 1; statement) \
    STAGE(name, const int count = BLOCK_VECTORS; DIVERT_IF(portion->end <= LANES, short_##name); statement)
#define SLOW_SIMPLE_STAGE(name, place, value) \
    SLOW_STAGE(name, const char *operand = (place); UNROLLED for (int i = 0; i < count; i++) v[i] = (value))

#define BINARY(KIND, id)                                                      \
    KIND(id##_BLOCK, BLOCK_AT(stage), vector_##id(v[i], READ_BLOCK(operand))) \
    KIND(id##_SCALAR, SCALAR_AT(stage), vector_##id(v[i], READ_SCALAR(operand)))
#define REVERSED(KIND, id)                                                               \
    KIND(reversed_##id##_BLOCK, BLOCK_AT(stage), vector_##id(READ_BLOCK(operand), v[i])) \
    KIND(reversed_##id##_SCALAR, SCALAR_AT(stage), vector_##id(READ_SCALAR(operand), v[i]))
#define DEFINE_UNARY(id) SIMPLE_STAGE(unary_##id, NULL, vector_##id(v[i]))
#define DEFINE_FUNCTION(id)                                                        \
    SLOW_STAGE(unary_##id, const int abreast = MIN(count, abreast_for(PRIM_##id)); \
               UNROLLED for (int i = 0; i < count; i += abreast) vectors_##id(v + i, abreast))
#define DEFINE_BINARY(id) BINARY(SIMPLE_STAGE, id)
#define DEFINE_REVERSED(id) REVERSED(SIMPLE_STAGE, id)
UNARY_STAGES(DEFINE_UNARY)
FUNCTION_STAGES(DEFINE_FUNCTION)
BINARY_STAGES(DEFINE_BINARY)
ORDERED_STAGES(DEFINE_REVERSED)
SLOW_STAGE(unary_SQRT, UNROLLED for (int i = 0; i < count; i++) v[i] = vector_SQRT(v[i]))
BINARY(SLOW_SIMPLE_STAGE, DIV)
REVERSED(SLOW_SIMPLE_STAGE, DIV)

SIMPLE_STAGE(square, NULL, v[i] * v[i])
SIMPLE_STAGE(round_FLOAT16, NULL, vector_round_FLOAT16(v[i]))
SIMPLE_STAGE(round_with_nans, NULL, vector_round_BFLOAT16(v[i]))
STAGE(round_BFLOAT16, DIVERT_IF(vector_any(vectors_nan_lanes(v, BLOCK_VECTORS)), round_with_nans);
      EACH_VECTOR v[i] = vector_round_number_BFLOAT16(v[i]))
SIMPLE_STAGE(number_from_bool, NULL, (vbits)v[i] & (vbits)vector_splat(1.0F))

/* Stages with two operands, `a` and `b`. The next Stage only says where the second is. */
#define TERNARY_STAGE(name, A, B, value)                                                             \
    STAGE(name##_##A##_##B, const char *first = A##_AT(stage), *second = B##_AT(stage + 1); stage++; \
          SET_IN_ORDER(({                                                                            \
              vfloat a = READ_##A(first), b = READ_##B(second);                                      \
              value;                                                                                 \
          })))
#define DEFINE_SELECT(A, B) TERNARY_STAGE(select, A, B, vector_select((vint)v[i], a, b))
DEFINE_SELECT(BLOCK, BLOCK)
DEFINE_SELECT(BLOCK, SCALAR)
DEFINE_SELECT(SCALAR, BLOCK)
DEFINE_SELECT(SCALAR, SCALAR)

#define DEFINE_WITH_PRODUCT(name, value) \
    TERNARY_STAGE(name, BLOCK, BLOCK, value) TERNARY_STAGE(name, BLOCK, SCALAR, value)
DEFINE_WITH_PRODUCT(add_product, v[i] + a * b)
DEFINE_WITH_PRODUCT(subtract_product, v[i] - a * b)
DEFINE_WITH_PRODUCT(subtract_from_product, a *b - v[i])
DEFINE_WITH_PRODUCT(multiply_by_product, v[i] * (a * b))

/* Reductions */

/* Vector i of the block, with the identity in the lanes that are not real. */
VECTOR_FUNCTION vfloat real_terms(Combine how, const vfloat *v, int i, const Portion *portion) {
    vint real =
        vector_first_lanes(portion->end - i * LANES) & ~vector_first_lanes(portion->first - i * LANES);
    return vector_select(real, v[i], vector_identity(how));
}

VECTOR_FUNCTION void fold(Combine how, const vfloat terms[BLOCK_VECTORS], bool starts_row, char *total) {
    vfloat all = vectors_combine_eight(how, terms);
    vector_store(total, starts_row ? all : vector_combine(how, vector_load(total), all));
}

#define DEFINE_FOLD(id)                                                             \
    WRITING_STAGE(fold_part_##id, vfloat terms[BLOCK_VECTORS];                      \
                  EACH_VECTOR terms[i] = real_terms(COMBINE_##id, v, i, portion);   \
                  fold(COMBINE_##id, terms, portion->starts_row, SCALAR_AT(stage))) \
    WRITING_STAGE(fold_##id, DIVERT_IF(portion->partial, fold_part_##id);           \
                  fold(COMBINE_##id, v, column == 0, SCALAR_AT(stage)))
COMBINING_STAGES(DEFINE_FOLD)

/* In the first row of a plane the totals hold nothing yet, but for the lanes that an earlier block has set.
 */
WRITING_STAGE(
    accumulate_part, char *totals = BLOCK_AT(stage); EACH_VECTOR {
        vfloat before = READ_BLOCK(totals), after = portion->starts_plane ? v[i] : before + v[i];
        vector_store(totals + i * VECTOR_BYTES,
                     vector_select(vector_first_lanes(portion->first - i * LANES), before, after));
    })
WRITING_STAGE(accumulate, DIVERT_IF(portion->partial, accumulate_part);
              DIVERT_IF(portion->starts_plane, store_FLOAT32); char *totals = BLOCK_AT(stage);
              EACH_VECTOR vector_store(totals + i * VECTOR_BYTES, READ_BLOCK(totals) + v[i]))

/* Pairs: two common stages in one function, which saves a dispatch. */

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

#define DEFINE_PAIR(first, second)                        \
    static void first##_then_##second(STAGE_PARAMETERS) { \
        STAGE_BODY(apply_##first(stage, at, column, v));  \
        CALL_STAGE(inline_##second, stage + 1);           \
    }
PAIRS(DEFINE_PAIR)

#define F(stage) ((StageFunction)(stage))
#define AS_PAIR(first, second) {F(first), F(second), F(first##_then_##second)},
static const StagePair pairs[] = {PAIRS(AS_PAIR){0}};

#define BY_FORM(name) \
    { F(name##_BLOCK), F(name##_SCALAR) }
#define AS_UNARY(id) [PRIM_##id] = F(unary_##id),
#define AS_BINARY(id) [PRIM_##id] = BY_FORM(id),
#define AS_REVERSED(id) [PRIM_##id] = BY_FORM(reversed_##id),
#define AS_FOLD(id) [PRIM_##id] = F(fold_##id),
#define BY_HALF_TYPE(name) [FUSEL_FLOAT16] = F(name##_FLOAT16), [FUSEL_BFLOAT16] = F(name##_BFLOAT16)

const ChainLoops PER_ISA(chain_loops) = {
    .lanes = LANES,
    .run = run_chain,
    .load = {[FUSEL_FLOAT32] = BY_FORM(load),
             [FUSEL_FLOAT16] = {F(load_FLOAT16)},
             [FUSEL_BFLOAT16] = {F(load_BFLOAT16)},
             [FUSEL_BOOL] = {F(load_BOOL)}},
    .store = {[FUSEL_FLOAT32] = F(store_FLOAT32), BY_HALF_TYPE(store), [FUSEL_BOOL] = F(store_BOOL)},
    .stream = {[FUSEL_FLOAT32] = F(stream_FLOAT32), BY_HALF_TYPE(stream)},
    .unary = {UNARY_STAGES(AS_UNARY) FUNCTION_STAGES(AS_UNARY) AS_UNARY(SQRT)},
    .binary = {BINARY_STAGES(AS_BINARY) AS_BINARY(DIV)},
    .reversed = {ORDERED_STAGES(AS_REVERSED) AS_REVERSED(DIV)},
    .with_product = {[PRIM_ADD] = BY_FORM(add_product_BLOCK),
                     [PRIM_SUB] = BY_FORM(subtract_product_BLOCK),
                     [PRIM_MUL] = BY_FORM(multiply_by_product_BLOCK)},
    .subtract_from_product = BY_FORM(subtract_from_product_BLOCK),
    .square = F(square),
    .select = {BY_FORM(select_BLOCK), BY_FORM(select_SCALAR)},
    .round_to = {BY_HALF_TYPE(round)},
    .number_from_bool = F(number_from_bool),
    .fold = {COMBINING_STAGES(AS_FOLD)},
    .accumulate = F(accumulate),
    .pairs = pairs,
};
