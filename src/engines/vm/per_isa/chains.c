/* The stages of chains, and the loop that drives them.
 *
 * A stage takes the block as eight vector arguments and ends by calling the next stage with them. Compilers
 * make that call a jump, so the block stays in registers from the first load to the last store, and one
 * dispatch pays for eight vectors of work. */

#include "engines/simd/vector_math.h"
#include "engines/simd/vector_reduce.h"
#include "engines/vm/loops.h"

enum { BLOCK = BLOCK_VECTORS * LANES };

/* A whole block, or the last of a row as it lies in the staging area. */
typedef struct Portion {
    int count;           /* of its lanes that are real */
    int64_t first_block; /* the number of the block that starts a row */
} Portion;

#define STAGE_PARAMETERS                                                                                \
    const Stage *stage, char *const *at, int64_t block, int64_t row, const Portion *portion, vfloat v0, \
        vfloat v1, vfloat v2, vfloat v3, vfloat v4, vfloat v5, vfloat v6, vfloat v7
typedef void RunStage(STAGE_PARAMETERS);

#define OPERAND(stage) (at[(stage)->access] + block * (stage)->block_stride + row * (stage)->row_stride)
#define JUMP(function, stage) \
    ((RunStage *)(function))(stage, at, block, row, portion, v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7])

#define EACH_VECTOR UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++)

/* The statements work on the block `v`, and on `operand`. */
#define STAGE(name, ...)                                            \
    static __attribute__((noinline)) void name(STAGE_PARAMETERS) {  \
        vfloat v[BLOCK_VECTORS] = {v0, v1, v2, v3, v4, v5, v6, v7}; \
        char *operand __attribute__((unused)) = OPERAND(stage);     \
        __VA_ARGS__;                                                \
        JUMP(stage[1].function, stage + 1);                         \
    }
/* A chain can end only with a stage that writes. */
#define WRITING_STAGE(name, ...) STAGE(name, __VA_ARGS__; if (!stage[1].function) return )

/* Leaves an unusual case to a stage of its own, so that the usual one needs no stack. */
#define DIVERT_IF(condition, other)           \
    if (__builtin_expect(condition, false)) { \
        JUMP(other, stage);                   \
        return;                               \
    }

#define READ_BLOCK(from) vector_load((from) + i * VECTOR_BYTES)
#define READ_SCALAR(from) vector_load_splat(from)

/* Loads and stores */

STAGE(load_block, EACH_VECTOR v[i] = READ_BLOCK(operand))
STAGE(load_scalar, EACH_VECTOR v[i] = READ_SCALAR(operand))
STAGE(load_FLOAT16, EACH_VECTOR v[i] = vector_widen_FLOAT16(((const vhalves *)operand)[i]))
STAGE(load_BFLOAT16, EACH_VECTOR v[i] = vector_widen_BFLOAT16(((const vhalves *)operand)[i]))
STAGE(load_BOOL, EACH_VECTOR v[i] = (vfloat)vector_widen_BOOL(((const vbytes *)operand)[i]))
WRITING_STAGE(store_BOOL, vector_store_bools(operand, v); vector_store_bools(operand + VECTOR_BYTES, v + 4))

/* Vector i of the block as it lies in memory. */
#define PACKED_FLOAT32 v[i]
#define PACKED_FLOAT16 \
    vector_join_halves(vector_narrow_FLOAT16(v[2 * i]), vector_narrow_FLOAT16(v[2 * i + 1]))
#define PACKED_BFLOAT16 vector_join_upper_halves(v[2 * i], v[2 * i + 1])
#define PUT_BLOCK(put, to, T, vectors) \
    UNROLLED for (int i = 0; i < (vectors); i++) put((char *)(to) + i * VECTOR_BYTES, PACKED_##T)

/* A partial block goes to the staging area, which must stay in the cache. */
#define DEFINE_STORES(T, vectors)                                                                            \
    WRITING_STAGE(store_##T, PUT_BLOCK(vector_store, operand, T, vectors))                                   \
    WRITING_STAGE(stream_unaligned_##T, vfloat packed[vectors]; PUT_BLOCK(vector_store, packed, T, vectors); \
                  stream_pieces(operand, (char *)packed, sizeof packed))                                     \
    WRITING_STAGE(stream_##T, DIVERT_IF(portion->count < BLOCK, store_##T);                                  \
                  DIVERT_IF((uintptr_t)operand % VECTOR_BYTES, stream_unaligned_##T);                        \
                  PUT_BLOCK(vector_stream, operand, T, vectors))
DEFINE_STORES(FLOAT32, BLOCK_VECTORS)
DEFINE_STORES(FLOAT16, BLOCK_VECTORS / 2)
DEFINE_STORES(BFLOAT16, BLOCK_VECTORS / 2)

/* Arithmetic */

#define UNARY_STAGES(X) X(NEG) X(ABS) X(FLOOR) X(CEIL) X(TRUNC) X(ROUND)
#define FUNCTION_STAGES(X) X(EXP) X(LOG) X(SIGMOID) X(TANH) X(ERF)
#define ORDERED_STAGES(X) X(SUB) X(LESS) X(LESS_EQUAL)
#define COMBINING_STAGES(X) X(ADD) X(MUL) X(MIN) X(MAX)
#define BINARY_STAGES(X) ORDERED_STAGES(X) COMBINING_STAGES(X) X(EQUAL) X(NOT_EQUAL)

/* Slow work is done on one vector if that holds all the real lanes, as with the statistics of a tile's rows.
 * The statement works on the first `count` vectors. */
#define SLOW_STAGE(name, statement)                     \
    STAGE(short_##name, const int count = 1; statement) \
    STAGE(name, const int count = BLOCK_VECTORS; DIVERT_IF(portion->count <= LANES, short_##name); statement)
#define FAST_STAGE(name, statement) STAGE(name, const int count = BLOCK_VECTORS; statement)
#define SET_EACH(value) UNROLLED for (int i = 0; i < count; i++) v[i] = (vfloat)(value)

#define BINARY(KIND, id)                                               \
    KIND(block_##id, SET_EACH(vector_##id(v[i], READ_BLOCK(operand)))) \
    KIND(scalar_##id, SET_EACH(vector_##id(v[i], READ_SCALAR(operand))))
#define REVERSED(KIND, id)                                                      \
    KIND(reversed_block_##id, SET_EACH(vector_##id(READ_BLOCK(operand), v[i]))) \
    KIND(reversed_scalar_##id, SET_EACH(vector_##id(READ_SCALAR(operand), v[i])))
#define DEFINE_UNARY(id) FAST_STAGE(unary_##id, SET_EACH(vector_##id(v[i])))
#define DEFINE_FUNCTION(id) SLOW_STAGE(unary_##id, vectors_##id(v, count))
#define DEFINE_BINARY(id) BINARY(FAST_STAGE, id)
#define DEFINE_REVERSED(id) REVERSED(FAST_STAGE, id)
UNARY_STAGES(DEFINE_UNARY)
FUNCTION_STAGES(DEFINE_FUNCTION)
BINARY_STAGES(DEFINE_BINARY)
ORDERED_STAGES(DEFINE_REVERSED)
SLOW_STAGE(unary_SQRT, SET_EACH(vector_SQRT(v[i])))
BINARY(SLOW_STAGE, DIV)
REVERSED(SLOW_STAGE, DIV)

STAGE(square, EACH_VECTOR v[i] *= v[i])
STAGE(round_FLOAT16, EACH_VECTOR v[i] = vector_round_FLOAT16(v[i]))
STAGE(round_with_nans, EACH_VECTOR v[i] = vector_round_BFLOAT16(v[i]))
STAGE(round_BFLOAT16, DIVERT_IF(vectors_hold_nan(v, BLOCK_VECTORS), round_with_nans);
      EACH_VECTOR v[i] = vector_round_number_BFLOAT16(v[i]))
STAGE(number_from_bool, EACH_VECTOR v[i] = (vfloat)((vbits)v[i] & (vbits)vector_splat(1.0F)))

#define DEFINE_SELECT(A, B)                                              \
    STAGE(select_##A##_##B, stage++; const char *other = OPERAND(stage); \
          EACH_VECTOR v[i] = vector_select((vint)v[i], READ_##A(operand), READ_##B(other)))
DEFINE_SELECT(BLOCK, BLOCK)
DEFINE_SELECT(BLOCK, SCALAR)
DEFINE_SELECT(SCALAR, BLOCK)
DEFINE_SELECT(SCALAR, SCALAR)

/* The block's lanes from `count` on are left out. */
VECTOR_FUNCTION void fold(Combine how, const vfloat v[BLOCK_VECTORS], int count, bool first, char *total) {
    vfloat terms[BLOCK_VECTORS];
    EACH_VECTOR terms[i] = __builtin_constant_p(count) ? v[i]
                                                       : vector_select(vector_first_lanes(count - i * LANES),
                                                                       v[i], vector_identity(how));
    vfloat low =
        vector_combine(how, vector_combine(how, terms[0], terms[1]), vector_combine(how, terms[2], terms[3]));
    vfloat high =
        vector_combine(how, vector_combine(how, terms[4], terms[5]), vector_combine(how, terms[6], terms[7]));
    vfloat all = vector_combine(how, low, high);
    vector_store(total, first ? all : vector_combine(how, vector_load(total), all));
}

#define DEFINE_FOLD(id)                                                                          \
    WRITING_STAGE(fold_part_##id,                                                                \
                  fold(COMBINE_##id, v, portion->count, block == portion->first_block, operand)) \
    WRITING_STAGE(fold_##id, DIVERT_IF(portion->count < BLOCK, fold_part_##id);                  \
                  fold(COMBINE_##id, v, BLOCK, block == 0, operand))
COMBINING_STAGES(DEFINE_FOLD)

WRITING_STAGE(accumulate,
              EACH_VECTOR vector_store(operand + i * VECTOR_BYTES, row ? READ_BLOCK(operand) + v[i] : v[i]))

/* The driver */

VECTOR_FUNCTION void run_block(const Stage *stage, char *const *at, int64_t block, int64_t row,
                               const Portion *portion) {
    vfloat v[BLOCK_VECTORS];
    EACH_VECTOR v[i] = vector_anything(); /* the first stage is a load */
    JUMP(stage->function, stage);
}

/* Spare lanes are zero: stray bytes might be subnormal, which is slow. */
static inline void pad_block(char *to, const char *from, int bytes) {
    EACH_VECTOR vector_store(to + i * VECTOR_BYTES, (vfloat){0});
    if (bytes % 4) {
        copy_bytes(to, from, bytes);
        return;
    }
    for (; bytes > VECTOR_BYTES; bytes -= VECTOR_BYTES, to += VECTOR_BYTES, from += VECTOR_BYTES)
        vector_store(to, vector_load(from));
    vector_store(to, vector_load_first(from, bytes / 4));
}

/* Stages always move whole blocks, so `count` columns from `done` on go through the staging area. */
static void run_partial_block(const Instruction *instruction, const Plane *plane, int64_t row, int64_t done,
                              int count) {
    Portion portion = {count, done ? -1 : 0};
    char **staged = plane->at + instruction->access_count;
    for (int i = 0; i < instruction->access_count; i++) {
        const Access *access = &instruction->accesses[i];
        int size = (int)access->column_stride;
        char *place = plane->at[i] + row * access->row_stride + done * size;
        staged[i] = size ? plane->staging + i * BLOCK * sizeof(float) : place;
        if (size && !access->written) pad_block(staged[i], place, count * size);
    }
    run_block(instruction->stages, staged, 0, 0, &portion);
    for (int i = 0; i < instruction->access_count; i++) {
        const Access *access = &instruction->accesses[i];
        int64_t size = access->column_stride;
        char *place = plane->at[i] + row * access->row_stride + done * size;
        if (access->streams)
            stream_pieces(place, staged[i], count * size);
        else if (size && access->written)
            copy_bytes(place, staged[i], count * size);
    }
}

/* Returns the number of blocks until it is due again. */
static __attribute__((noinline)) int64_t look_ahead_of_slice(const Instruction *instruction, Plane *plane) {
    look_ahead(&plane->ahead, instruction->pace);
    return instruction->slice_length;
}

/* Runs the columns before a streamed row's first aligned vector, and returns how many that were. The rest of
 * the row is then at `shifted`. */
static int run_row_head(const Instruction *instruction, const Plane *plane, int64_t row, char **shifted) {
    const Access *streamed = instruction->aligned;
    const char *start = plane->at[streamed - instruction->accesses] + row * streamed->row_stride;
    int head = (int)((int64_t)(-(uintptr_t)start % VECTOR_BYTES) / streamed->column_stride);
    if (head == 0 || head >= plane->columns) return 0;
    run_partial_block(instruction, plane, row, 0, head);
    for (int i = 0; i < instruction->access_count; i++)
        shifted[i] = plane->at[i] + head * instruction->accesses[i].column_stride;
    return head;
}

static void run_chain(const Instruction *instruction, Plane *plane) {
    static const Portion whole = {BLOCK, 0};
    const Stage *stages = instruction->stages;
    char **shifted = plane->at + 2 * instruction->access_count;
    int64_t due = instruction->pace ? 1 : INT64_MAX;
    for (int64_t row = 0; row < plane->rows; row++) {
        int head = instruction->aligned ? run_row_head(instruction, plane, row, shifted) : 0;
        char *const *at = head ? shifted : plane->at;
        uint64_t columns = plane->columns - head;
        for (int64_t block = 0; block < (int64_t)(columns / BLOCK); block++) {
            if (--due == 0) due = look_ahead_of_slice(instruction, plane);
            run_block(stages, at, block, row, &whole);
        }
        int rest = (int)(columns % BLOCK);
        if (rest == 0) continue;
        if (--due == 0) due = look_ahead_of_slice(instruction, plane);
        run_partial_block(instruction, plane, row, plane->columns - rest, rest);
    }
}

#define F(stage) ((StageFunction)(stage))
#define AS_UNARY(id) [PRIM_##id] = F(unary_##id),
#define AS_BINARY(id) [PRIM_##id] = {F(block_##id), F(scalar_##id)},
#define AS_REVERSED(id) [PRIM_##id] = {F(reversed_block_##id), F(reversed_scalar_##id)},
#define AS_FOLD(id) [PRIM_##id] = F(fold_##id),
#define BY_HALF_TYPE(name) [FUSEL_FLOAT16] = F(name##_FLOAT16), [FUSEL_BFLOAT16] = F(name##_BFLOAT16)

const ChainLoops PER_ISA(chain_loops) = {
    .lanes = LANES,
    .run = run_chain,

    .load = {[FUSEL_FLOAT32] = {F(load_block), F(load_scalar)},
             [FUSEL_FLOAT16] = {F(load_FLOAT16)},
             [FUSEL_BFLOAT16] = {F(load_BFLOAT16)},
             [FUSEL_BOOL] = {F(load_BOOL)}},
    .store = {[FUSEL_FLOAT32] = F(store_FLOAT32), BY_HALF_TYPE(store), [FUSEL_BOOL] = F(store_BOOL)},
    .stream = {[FUSEL_FLOAT32] = F(stream_FLOAT32), BY_HALF_TYPE(stream)},
    .unary = {UNARY_STAGES(AS_UNARY) FUNCTION_STAGES(AS_UNARY) AS_UNARY(SQRT)},
    .binary = {BINARY_STAGES(AS_BINARY) AS_BINARY(DIV)},
    .reversed = {ORDERED_STAGES(AS_REVERSED) AS_REVERSED(DIV)},
    .square = F(square),
    .select = {{F(select_BLOCK_BLOCK), F(select_BLOCK_SCALAR)},
               {F(select_SCALAR_BLOCK), F(select_SCALAR_SCALAR)}},
    .round_to = {BY_HALF_TYPE(round)},
    .number_from_bool = F(number_from_bool),
    .fold = {COMBINING_STAGES(AS_FOLD)},
    .accumulate = F(accumulate),

};
