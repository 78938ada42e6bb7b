#include "targets/ascend/operations.h"

#include <string.h>

#include "base/numbers.h"
#include "schedule/layout.h"

#define ONLY(id) (1U << FUSEL_##id)

enum {
    F32 = ONLY(FLOAT32),
    HALVES = ONLY(FLOAT16) | ONLY(BFLOAT16),
    BYTES = ONLY(BOOL) | ONLY(INT8) | ONLY(UINT8),
    SIGNED = ONLY(INT32) | ONLY(INT64),
    INTEGERS = SIGNED | ONLY(UINT64),
    BITS = INTEGERS | ONLY(BOOL),
    WHOLE = BITS | BYTES | ONLY(INT16) | ONLY(UINT16) | ONLY(UINT32),
    SELECTED = F32 | HALVES | ONLY(INT16) | ONLY(UINT16) | ONLY(INT32) | ONLY(UINT32),
    FLOAT8 = ONLY(FLOAT8_E4M3FN) | ONLY(FLOAT8_E5M2),
    ANY = (1U << DTYPE_COUNT) - 1,
};

typedef struct ChipOperation {
    Prim prim;
    unsigned from, to; /* sets of dtypes: of the last operand, and of the result */
    const char *recipe;
} ChipOperation;

/* Parts of recipes. The chips have exp, ln and sqrt, and no other function. Each polynomial interpolates at
 * Chebyshev nodes. */
// clang-format off
#define IF_MASK "h = sel m 1 0; r = cast h"
#define UNLESS_MASK "h = sel m 0 1; r = cast h"
#define SATURATED(x) \
    "m = eq " x " " x "; t = sel m " x " 0; m = lt t 2147483648; t = min t 2147483520; t = max t -2147483648; " \
    "i = cast t; r = sel m i 2147483647"
/* u is x times a polynomial in s, its square. */
#define ODD(x, coefficients) "s = mul " x " " x "; u = poly s " coefficients "; u = mul u " x "; "
#define T_WITH_SIGN "v = mul t -1; n = lt a 0; t = sel n v t; "
#define SMALL_ATANH(x) ODD(x, "0.140788898 0.139825791 0.200122982 0.333331615 1")
#define LOG1P(to, x) \
    "t = add " x " 2; t = div " x " t; " SMALL_ATANH("t") "u = add u u; t = add " x " 1; t = ln t; " \
    "s = abs " x "; m = lt s 0.5; " to " = sel m u t; "
/* v and w are half of exp(a) and of exp(-a), with no early overflow. */
#define HALF_EXPS "t = mul a 0.5; t = exp t; v = mul t 0.5; v = mul v t; w = fill 0.5; w = div w t; w = div w t; "
/* t is erfc(|a|). The square is taken in two parts, of which the larger is exact. */
#define ERFC_OF_SIZE \
    "x = abs a; x = min x 11; u = mul x 0.5; u = add u 1; v = fill 1; v = div v u; u = add v -0.5; " \
    "t = poly u 0.0162295382 -0.0699394122 0.0451694913 0.098042585 -0.102826446 -0.172084421 0.145737916 " \
    "0.558944821 0.687161028 0.510791361; t = mul t v; v = mul x 64; v = floor v; v = mul v 0.015625; " \
    "u = add v x; x = sub v x; u = mul u x; u = exp u; t = mul t u; v = mul v v; v = mul v -1; v = exp v; " \
    "t = mul t v; "
/* u is sin(a - v pi), negated where w is odd. Three parts of pi have 8 bits, so their multiples are exact. */
#define WAVE \
    "t = mul v 3.140625; x = sub a t; t = mul v 0.000965118408; x = sub x t; t = mul v 2.5331974e-06; " \
    "x = sub x t; t = mul v 1.98418704e-09; x = sub x t; " \
    ODD("x", "-2.38281661e-08 2.75217872e-06 -0.000198407928 0.00833333004 -0.166666672 1") \
    "w = mul w 0.5; t = floor w; w = sub w t; w = mul w -4; w = add w 1; u = mul u w; "
#define SINE "w = mul a 0.318309873; v = rint w; w = mul v 1; " WAVE
#define COSINE "v = mul a 0.318309873; w = floor v; v = add w 0.5; w = add w 1; " WAVE
#define U_IF_REDUCED "t = abs a; m = lt t 1e5; r = sel m u nan"
/* By the reciprocal of a large x, and then half the angle. */
#define ATAN(to, x) \
    "t = abs " x "; m = le t 1; t = fill 1; t = div t " x "; t = sel m " x " t; u = mul t t; u = add u 1; " \
    "u = sqrt u; u = add u 1; t = div t u; " \
    ODD("t", "-0.0602047704 0.105675675 -0.142392293 0.19998166 -0.333333075 1") \
    "u = add u u; n = lt " x " 0; t = sel n -1.57079637 1.57079637; t = sub t u; " to " = sel m u t; "
#define ONE_PLUS_AND_MINUS "t = add a 1; x = mul a -1; x = add x 1; "

/* The first row that fits a step is the one. Neither chip has arithmetic in float64. */
static const ChipOperation both_chips[] = {
    {PRIM_ADD, F32 | INTEGERS, ANY, "r = add a b"},
    {PRIM_SUB, F32 | INTEGERS, ANY, "r = sub a b"},
    {PRIM_MUL, F32 | INTEGERS, ANY, "r = mul a b"},
    {PRIM_DIV, F32, ANY, "r = div a b"},
    {PRIM_MIN, F32 | SIGNED, ANY, "r = min a b"},
    {PRIM_MAX, F32 | SIGNED, ANY, "r = max a b"},
    {PRIM_NEG, F32 | ONLY(INT32), ANY, "r = mul a -1"},
    {PRIM_ABS, F32, ANY, "r = abs a"},
    {PRIM_ABS, ONLY(INT32), ANY, "i = mul a -1; r = max a i"},
    {PRIM_AND, BITS, ANY, "r = and a b"},
    {PRIM_OR, BITS, ANY, "r = or a b"},
    {PRIM_XOR, BITS, ANY, "r = xor a b"},
    {PRIM_NOT, INTEGERS, ANY, "r = not a"},
    {PRIM_NOT, ONLY(BOOL), ANY, "h = cast a; m = eq h 0; " IF_MASK},
    {PRIM_EQUAL, F32 | ONLY(INT32), ANY, "m = eq a b; " IF_MASK},
    {PRIM_NOT_EQUAL, F32 | ONLY(INT32), ANY, "m = eq a b; " UNLESS_MASK},
    {PRIM_LESS, F32, ANY, "m = lt a b; " IF_MASK},
    {PRIM_LESS_EQUAL, F32, ANY, "m = le a b; " IF_MASK},
    {PRIM_SELECT, SELECTED, ANY, "h = cast a; m = eq h 0; r = sel m c b"},
    {PRIM_SELECT, ANY, ANY, "r = each a b c"},

    {PRIM_FLOOR, F32, ANY, "r = floor a"},
    {PRIM_CEIL, F32, ANY, "r = ceil a"},
    {PRIM_TRUNC, F32, ANY, "r = trunc a"},
    {PRIM_ROUND, F32, ANY, "r = rint a"},
    {PRIM_SQRT, F32, ANY, "r = sqrt a"},
    {PRIM_EXP, F32, ANY, "r = exp a"},
    {PRIM_LOG, F32, ANY, "r = ln a"},
    {PRIM_SIGMOID, F32, ANY, "t = mul a -1; t = exp t; t = add t 1; u = fill 1; r = div u t"},
    {PRIM_EXPM1, F32, ANY,
     "u = poly a 0.00019963074 0.00139977969 0.00833317917 0.0416653045 0.166666672 0.50000006 1; u = mul u a; "
     "t = abs a; m = lt t 0.5; t = exp a; t = add t -1; r = sel m u t"},
    {PRIM_LOG1P, F32, ANY, LOG1P("r", "a")},
    {PRIM_TANH, F32, ANY,
     ODD("a", "-0.0062336335 0.0210382156 -0.053842321 0.133324564 -0.333333105 1") "m = lt s 0.3; "
     "t = add a a; t = exp t; t = add t 1; s = fill -2; t = div s t; t = add t 1; r = sel m u t"},
    {PRIM_SINH, F32, ANY,
     ODD("a", "2.81901885e-06 0.000198357142 0.00833335333 0.166666657 1") "m = lt s 1; "
     HALF_EXPS "t = sub v w; r = sel m u t"},
    {PRIM_COSH, F32, ANY, HALF_EXPS "r = add v w"},
    {PRIM_ASINH, F32, ANY,
     ODD("a", "-0.0130744148 0.0280601978 -0.0443583205 0.0749838054 -0.166666329 1") "m = lt s 0.25; "
     "x = abs a; t = add s 1; t = sqrt t; t = add t x; t = ln t; v = ln x; v = add v 0.693147182; "
     "n = lt x 1e9; t = sel n t v; " T_WITH_SIGN "r = sel m u t"},
    {PRIM_ACOSH, F32, ANY,
     "w = add a -1; x = add a 1; x = sqrt x; t = sqrt w; x = mul x t; x = add x w; " LOG1P("w", "x")
     "t = ln a; t = add t 0.693147182; m = lt a 1e9; r = sel m w t"},
    {PRIM_ATANH, F32, ANY,
     SMALL_ATANH("a") "m = lt s 0.111; " ONE_PLUS_AND_MINUS "t = div t x; t = ln t; t = mul t 0.5; r = sel m u t"},
    {PRIM_ERFC, F32, ANY, ERFC_OF_SIZE "v = mul t -1; v = add v 2; m = lt a 0; r = sel m v t"},
    {PRIM_ERF, F32, ANY,
     ERFC_OF_SIZE "t = mul t -1; t = add t 1; " T_WITH_SIGN
     ODD("a", "7.87587487e-05 -0.00080168643 0.00518908724 -0.0268542115 0.112835944 -0.37612626 1.12837911")
     "m = lt s 1; r = sel m u t"},
    {PRIM_SIN, F32, ANY, SINE U_IF_REDUCED},
    {PRIM_COS, F32, ANY, COSINE U_IF_REDUCED},
    {PRIM_TAN, F32, ANY, SINE "y = mul u 1; " COSINE "u = div y u; " U_IF_REDUCED},
    {PRIM_ATAN, F32, ANY, ATAN("r", "a")},
    {PRIM_ASIN, F32, ANY, ONE_PLUS_AND_MINUS "x = mul x t; x = sqrt x; x = div a x; " ATAN("r", "x")},
    {PRIM_ACOS, F32, ANY, ONE_PLUS_AND_MINUS "x = div x t; x = sqrt x; " ATAN("x", "x") "r = add x x"},
    {PRIM_POW, F32, ANY,
     "x = abs a; t = ln x; t = mul t b; t = exp t; m = eq x 1; t = sel m 1 t; "
     /* An odd power keeps the sign, which the reciprocal shows even of a zero. */
     "v = mul b 0.5; u = floor v; v = sub v u; m = eq v 0.5; u = mul t -1; u = sel m u t; "
     "v = fill 1; v = div v a; v = add v a; m = lt v 0; t = sel m u t; "
     /* A finite number below zero has only whole powers. */
     "v = floor b; m = eq v b; u = sel m t nan; m = lt a 0; u = sel m u t; m = eq x inf; t = sel m t u; "
     "m = eq a 1; t = sel m 1 t; m = eq b 0; r = sel m 1 t"},

    {PRIM_CAST, HALVES | ONLY(INT16) | SIGNED, F32, "r = cast a"},
    {PRIM_CAST, F32, HALVES, "r = cast a"},
    {PRIM_CAST, BYTES, ONLY(FLOAT16), "r = cast a"},
    {PRIM_CAST, ONLY(INT32), ONLY(INT64), "r = cast a"},
    {PRIM_CAST, BYTES, F32 | ONLY(INT32), "h = cast a; r = cast h"},
    {PRIM_CAST, ONLY(INT16), ONLY(INT32), "t = cast a; r = cast t"},
    {PRIM_CAST, HALVES | ONLY(INT16), HALVES, "t = cast a; r = cast t"},
    {PRIM_CAST, F32 | ONLY(INT32), ONLY(BOOL), "m = eq a 0; " UNLESS_MASK},
    {PRIM_CAST, HALVES, ONLY(BOOL), "t = cast a; m = eq t 0; " UNLESS_MASK},
    {PRIM_CAST, F32, ONLY(INT32), SATURATED("a")},
    {PRIM_CAST, HALVES, ONLY(INT32), "x = cast a; " SATURATED("x")},
    {PRIM_CAST, HALVES, WHOLE, "t = cast a; r = each t"},
    {PRIM_CAST, WHOLE, HALVES, "t = each a; r = cast t"},
    {PRIM_CAST, WHOLE | F32, WHOLE | F32, "r = each a"},

    {PRIM_CHECK_FINITE, F32, ANY, "r = each a"},
    {PRIM_REM, F32, ANY, "r = each a b"},
    {PRIM_MOD, F32, ANY, "r = each a b"},
};
// clang-format on

static const ChipOperation only_950[] = {
    {PRIM_CAST, FLOAT8, F32, "r = cast a"},
    {PRIM_CAST, F32, FLOAT8, "r = cast a"},
};

static bool is_among(DType dtype, unsigned set) {
    return set >> dtype & 1;
}

static DType last_operand_dtype(const Step *step) {
    return step->operands[step->operand_count - 1]->dtype;
}

static const char *find_recipe(const ChipOperation *rows, int count, const Step *step) {
    for (const ChipOperation *row = rows; row < rows + count; row++)
        if (row->prim == step->prim && is_among(last_operand_dtype(step), row->from) &&
            is_among(step->dtype, row->to))
            return row->recipe;
    return NULL;
}

const char *step_recipe(const Target *target, const Step *step) {
    const char *recipe = find_recipe(both_chips, COUNT_OF(both_chips), step);
    if (!recipe && is_ascend950(target)) recipe = find_recipe(only_950, COUNT_OF(only_950), step);
    if (recipe || step->prim == PRIM_CAST || !is_among(last_operand_dtype(step), BITS)) return recipe;
    /* The scalar unit has the rest of the arithmetic on integers. */
    return step->operand_count == 1 ? "r = each a" : "r = each a b";
}

DType register_dtype(const Step *step, char name) {
    if (name <= 'c') return step->operands[name - 'a']->dtype;
    if (name == 'r') return step->dtype;
    if (name == 'm' || name == 'n') return MASK_DTYPE;
    return name == 'h' ? FUSEL_FLOAT16 : name == 'i' ? FUSEL_INT32 : FUSEL_FLOAT32;
}

static bool admits_step(const Target *target, const Step *step, Error *error) {
    if (step->kind == STEP_COMPUTE ? step_recipe(target, step) != NULL
                                   : step->kind != STEP_REDUCE || is_among(step->dtype, F32 | BITS))
        return true;
    const char *from = dtype_name(last_operand_dtype(step));
    if (step->prim == PRIM_CAST)
        return error_at(error, FUSEL_UNSUPPORTED, step->origin,
                        "%s has no cast from %s to %s; engine vm can run it", target->name, from,
                        dtype_name(step->dtype));
    return error_at(error, FUSEL_UNSUPPORTED, step->origin, "%s has no %s in %s; engine vm can run it",
                    target->name, step_name(step), from);
}

/* Of a value with the step's extents and layout. A mask is counted as bytes, since its rows are padded too.
 */
static int64_t bytes_like(const Program *program, const Target *target, const Step *step, DType dtype) {
    const TileValue *value = &program->values[step->index];
    int64_t strides[MAX_AXES], elements = 1;
    if (dtype == MASK_DTYPE) dtype = FUSEL_BOOL;
    reader_strides(program, target, step, dtype, strides);
    FOR_EACH_AXIS (axis, step->span) elements = MAX(elements, value->repeats[axis] * strides[axis]);
    return round_up(elements * dtype_size(dtype), target->boundary);
}

static int64_t recipe_bytes(const Program *program, const Target *target, const Step *step) {
    const char *recipe = step_recipe(target, step);
    int64_t bytes = 0;
    for (const char *name = "himnstuvwxy"; *name; name++)
        if (strstr(recipe, (char[]){*name, ' ', '=', 0}))
            bytes += bytes_like(program, target, step, register_dtype(step, *name));
    return bytes;
}

/* What a step needs beside its operands and its result, while it runs. */
static int64_t scratch_bytes(const Program *program, const Target *target, const Step *step) {
    int64_t own = program->values[step->index].bytes;
    switch (step->kind) {
    /* The vendor's compiler may not overwrite an operand where the scheduler would. */
    case STEP_COMPUTE: return own + recipe_bytes(program, target, step);
    /* It goes an axis at a time, and the vendor's routine folds each row in halves. */
    case STEP_REDUCE: {
        int64_t source = program->values[step->operands[0]->index].bytes;
        return source * MIN(__builtin_popcount(step->axes), 2) + (step_accumulates(program, step) ? own : 0);
    }
    /* It too goes an axis at a time, and bytes are repeated as float16. */
    case STEP_BROADCAST: return step->operands[0]->span ? own * (dtype_size(step->dtype) == 1 ? 5 : 1) : 0;
    case STEP_RESHAPE:
    case STEP_PAD: return own * (dtype_size(step->dtype) == 1 ? 4 : 1);
    case STEP_LOAD:
    case STEP_SCALAR:
    case STEP_IOTA:
    case STEP_GATHER:
    case STEP_FACTOR:
    case STEP_PRODUCT:
    case STEP_CONCAT:
    case STEP_STORE: break;
    }
    return 0;
}

/* A core with several tiles keeps a second buffer for each value that is loaded or stored. */
static int64_t reserved_bytes(const Program *program, const Target *target) {
    enum { SMALL_BUFFERS = 4 << 10 }; /* those of the vendor's routines that do not grow with the tile */
    const Tiling *tiling = &program->tiling;
    if (tiling->simt.threads) return 0;
    int64_t scratch = 0, moved = 0;
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        scratch = MAX(scratch, scratch_bytes(program, target, step));
        if (step->kind == STEP_LOAD || step->kind == STEP_GATHER) moved += program->values[i].bytes;
        if (step->kind == STEP_STORE) moved += program->values[step->operands[0]->index].bytes;
    }
    bool several_tiles = tiling->task_count > tiling->cores || tiling->chunk_tiles > 1;
    return SMALL_BUFFERS + scratch + (several_tiles ? moved : 0);
}

const ChipRules ascend_rules = {admits_step, reserved_bytes};
