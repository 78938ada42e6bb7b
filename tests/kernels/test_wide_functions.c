/* The error bounds and special values of the functions that work in float64 lanes, against long double. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "engines/native/native.h"
#include "kernels/vectors/isa.h"
#include "support/graph_case.h"

enum { COUNT = 20001 };

static long double exact_value(Prim prim, long double x, long double y) {
    if (prim == PRIM_SIGMOID) return x < 0 ? expl(x) / (1 + expl(x)) : 1 / (1 + expl(-x));
    if (prim == PRIM_POW) return powl(x, y);
    return (prim == PRIM_EXP    ? expl
            : prim == PRIM_LOG  ? logl
            : prim == PRIM_TANH ? tanhl
            : prim == PRIM_ERF  ? erfl
            : prim == PRIM_SIN  ? sinl
                                : cosl)(x);
}

static const struct Function {
    Prim prim;
    DType dtype;
    double bound; /* in units of the last place */
} functions[] = {
    {PRIM_EXP, FUSEL_FLOAT64, 1.1},  {PRIM_LOG, FUSEL_FLOAT64, 1.3}, {PRIM_SIGMOID, FUSEL_FLOAT64, 2.6},
    {PRIM_TANH, FUSEL_FLOAT64, 2.7}, {PRIM_ERF, FUSEL_FLOAT64, 1.5}, {PRIM_SIN, FUSEL_FLOAT32, 0.6},
    {PRIM_COS, FUSEL_FLOAT32, 0.6},  {PRIM_POW, FUSEL_FLOAT32, 0.6},
};

/* Special values, any bits, numbers of every ordinary size, whole ones, and those next to a multiple of pi
 * / 2. */
static Scalar argument(Random *random, DType dtype) {
    static const double specials[] = {0,   -0.0,   1,     -1,     2,      -3,     0.5,    INFINITY, -INFINITY,
                                      NAN, 5e-324, 1e-45, 709.78, 709.79, -745.1, -745.2, 3.4e38,   0x1p20};
    uint64_t bits = random_bits(random);
    double fraction = (double)(bits >> 11) * 0x1p-52 - 1;
    switch (random_between(random, 0, 7)) {
    case 0: return scalar_from_double(dtype, RANDOM_CHOICE(random, specials));
    case 1: return scalar_load(dtype, &bits, 0);
    case 2: return scalar_from_double(dtype, round(fraction * 20));
    case 3: return scalar_from_double(dtype, round(fraction * 6e5) * 1.5707963267948966);
    default: return scalar_from_double(dtype, ldexp(fraction, (int)random_between(random, -3, 10)));
    }
}

/* NaNs, infinities and zeros of the exact function must come out as just that. */
static double error_in_ulps(DType dtype, double got, long double exact) {
    bool wide = dtype == FUSEL_FLOAT64;
    double rounded = wide ? (double)exact : (double)(float)exact;
    if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded)) return INFINITY;
    if (isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
    int last_place = wide ? MAX(ilogbl(exact), -1022) - 52 : MAX(ilogbl(exact), -126) - 23;
    return (double)(fabsl(got - exact) / ldexpl(1, last_place));
}

static void check_engine(const Engine *engine) {
    GraphCase test;
    case_start(&test, 1, 0);
    Node *inputs[2][2];
    for (int i = 0; i < 4; i++) {
        DType dtype = i / 2 ? FUSEL_FLOAT64 : FUSEL_FLOAT32;
        inputs[i / 2][i % 2] = case_input(&test, dtype, (Shape){1, {COUNT}});
        for (int k = 0; k < COUNT; k++) scalar_store(dtype, test.data[i], k, argument(&test.random, dtype));
    }
    for (const struct Function *f = functions; f < functions + COUNT_OF(functions); f++) {
        Node **x = inputs[f->dtype == FUSEL_FLOAT64];
        case_output(&test, f->prim == PRIM_POW ? graph_binary(test.graph, f->prim, x[0], x[1])
                                               : graph_unary(test.graph, f->prim, x[0]));
    }
    void *results[MAX_CASE_SLOTS];
    assert_true(case_run(&test, schedule_graph(test.graph, engine->target()), engine, 1, results));
    for (const struct Function *f = functions; f < functions + COUNT_OF(functions); f++)
        for (int k = 0, first = f->dtype == FUSEL_FLOAT64 ? 2 : 0; k < COUNT; k++) {
            double x = scalar_to_double(f->dtype, scalar_load(f->dtype, test.data[first], k));
            double y = scalar_to_double(f->dtype, scalar_load(f->dtype, test.data[first + 1], k));
            double got = scalar_to_double(f->dtype, scalar_load(f->dtype, results[4 + f - functions], k));
            double error = error_in_ulps(f->dtype, got, exact_value(f->prim, x, y));
            if (error > f->bound)
                fail_msg("on %s, %s(%a, %a) is %a, off by %g ULP", engine->name, prim_info[f->prim].name, x,
                         y, got, error);
        }
    case_end(&test);
}

TEST(they_keep_their_bounds_on_each_instruction_set) {
    for (Isa isa = 0; isa < ISA_COUNT && isa_available(isa); isa++) {
        setenv("FUSEL_ISA", isa_name(isa), 1);
        check_engine(engines[0]);
    }
    unsetenv("FUSEL_ISA");
}

TEST(they_keep_them_in_generated_code) {
    check_engine(&native_engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(they_keep_their_bounds_on_each_instruction_set),
                                       cmocka_unit_test(they_keep_them_in_generated_code)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
