/* What docs/numerics.md promises of the vm: error bounds, special values, equal bits, and faults.
 * `test_vm_numerics STEP` measures the vector maths on every STEP-th float; 1 takes them all. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/vectors/isa.h"
#include "ops/composites.h"
#include "support/graph_case.h"
#include "targets/targets.h"

static uint64_t float_step = 32771;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static const struct Function {
    Prim prim;
    double (*exact)(double);
    double bound; /* in units of the last place */
} functions[] = {
    {PRIM_EXP, exp, 1.1}, {PRIM_LOG, log, 1.3},   {PRIM_SIGMOID, sigmoid, 2.6}, {PRIM_TANH, tanh, 2.7},
    {PRIM_ERF, erf, 3.3}, {PRIM_ERFC, erfc, 6.5}, {PRIM_EXPM1, expm1, 1.8},     {PRIM_LOG1P, log1p, 2.0},
};

/* Returns the contents of the last slot. */
static void *run(GraphCase *test, int threads) {
    void *results[MAX_CASE_SLOTS];
    const Schedule *schedule = schedule_graph(test->graph, target_vm());
    return schedule && case_run(test, schedule, engines[0], threads, results) ? results[test->slot_count - 1]
                                                                              : NULL;
}

/* NaNs, infinities and zeros of the exact function must come out as just that. */
static double error_in_ulps(float got, double exact) {
    float rounded = (float)exact;
    if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded)) return INFINITY;
    if (isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
    return fabs(got - exact) / ldexp(1, MAX(ilogb(exact), -126) - 23);
}

static double worst_error(const struct Function *function, const float *xs, int64_t count) {
    GraphCase test;
    case_start(&test, 1, 0);
    test.inputs[0] = graph_input(test.graph, test.slot_count++, FUSEL_FLOAT32, &(Shape){1, {count}});
    test.data[0] = (void *)xs;
    case_output(&test, graph_unary(test.graph, function->prim, test.inputs[0]));
    const float *ys = run(&test, 1);
    assert_no_error(&test.error);
    double worst = 0;
    for (int64_t i = 0; i < count; i++) worst = fmax(worst, error_in_ulps(ys[i], function->exact(xs[i])));
    case_end(&test);
    return worst;
}

TEST(vector_maths_keeps_its_bounds) {
    static union {
        uint32_t bits[1 << 14];
        float values[1 << 14];
    } batch;
    for (int f = 0; f < COUNT_OF(functions); f++) {
        double worst = 0;
        for (uint64_t bits = 0; bits <= UINT32_MAX;) {
            for (int i = 0; i < COUNT_OF(batch.bits); i++, bits += float_step) batch.bits[i] = (uint32_t)bits;
            worst = fmax(worst, worst_error(&functions[f], batch.values, COUNT_OF(batch.values)));
        }
        print_message("%s: %.3f ULP\n", prim_info[functions[f].prim].name, worst);
        assert_true(worst <= functions[f].bound);
    }
}

TEST(vector_maths_has_the_special_values) {
    static const float specials[] = {0,      -0.0F,   1,         -1,         INFINITY,  -INFINITY,
                                     NAN,    -NAN,    0x1p-149F, -0x1p-149F, 88.72283F, 88.72284F,
                                     -87.4F, -103.9F, -104.1F,   3.4e38F,    -3.4e38F};
    for (int f = 0; f < COUNT_OF(functions); f++)
        assert_true(worst_error(&functions[f], specials, COUNT_OF(specials)) <= functions[f].bound);
}

/* A block of ordinary values takes a shorter way, and where blocks begin may depend on an address. */
TEST(exp_has_the_same_bits_beside_any_neighbours) {
    GraphCase test;
    case_start(&test, 1, 0);
    enum { COUNT = 1 << 16 };
    case_output(&test,
                graph_unary(test.graph, PRIM_EXP, case_input(&test, FUSEL_FLOAT32, (Shape){1, {COUNT}})));
    float *xs = test.data[0];
    for (int i = 0; i < COUNT; i++) xs[i] = 200.0F * (float)i / COUNT - 110.0F;
    const float *alone = run(&test, 1);
    for (int i = 0; i < COUNT; i += 7) xs[i] = -INFINITY;
    const float *mixed = run(&test, 1);
    assert_no_error(&test.error);
    for (int i = 0; i < COUNT; i++) assert_true(mixed[i] == (i % 7 ? alone[i] : 0));
    case_end(&test);
}

TEST(log_has_the_same_bits_beside_any_neighbours) {
    GraphCase test;
    case_start(&test, 1, 0);
    enum { COUNT = 1 << 16 };
    case_output(&test,
                graph_unary(test.graph, PRIM_LOG, case_input(&test, FUSEL_FLOAT32, (Shape){1, {COUNT}})));
    float *xs = test.data[0];
    for (int i = 0; i < COUNT; i++) xs[i] = exp2f(270.0F * (float)i / COUNT - 143.0F);
    const float *alone = run(&test, 1);
    for (int i = 0; i < COUNT; i += 7) xs[i] = 0;
    const float *mixed = run(&test, 1);
    assert_no_error(&test.error);
    for (int i = 0; i < COUNT; i++) assert_true(mixed[i] == (i % 7 ? alone[i] : -INFINITY));
    case_end(&test);
}

TEST(sums_have_the_same_bits_on_any_number_of_threads) {
    static const struct {
        Shape shape;
        AxisSet axes;
    } sums[] = {{{2, {3, 100003}}, AXIS(1)},
                {{2, {3001, 130}}, AXIS(0)},
                {{2, {70001, 5}}, AXIS(0)},
                {{2, {613, 617}}, ALL_AXES(2)},
                {{3, {67, 31, 129}}, AXIS(0) | AXIS(2)}};
    static const int thread_counts[] = {2, 3, 7};
    for (int s = 0; s < COUNT_OF(sums); s++) {
        GraphCase test;
        case_start(&test, s, 0);
        Node *inexact =
            op_with_scalar(test.graph, PRIM_MUL, case_input(&test, FUSEL_FLOAT32, sums[s].shape), 0.1);
        Node *sum = graph_reduce(test.graph, PRIM_ADD, inexact, sums[s].axes, false);
        case_output(&test, sum);
        const void *alone = run(&test, 1);
        assert_no_error(&test.error);
        for (int i = 0; i < COUNT_OF(thread_counts); i++)
            assert_memory_equal(run(&test, thread_counts[i]), alone, sum->count * sizeof(float));
        case_end(&test);
    }
}

/* Equal terms are the worst case, since their rounding errors do not cancel. Added one after another, 10^8 of
 * them would be wrong by 80%. The input is a broadcast, so that it needs no memory. */
TEST(long_sums_stay_accurate) {
    static const struct {
        Shape shape;
        int axis;
    } sums[] = {{{2, {1, 100000000}}, 1},
                {{2, {2, 60000}}, 1},
                {{2, {64, 250000}}, 1},
                {{2, {1000000, 3}}, 0},
                {{2, {100000, 130}}, 0}};
    for (int s = 0; s < COUNT_OF(sums); s++) {
        GraphCase test;
        case_start(&test, s, 0);
        Node *term = case_input(&test, FUSEL_FLOAT32, (Shape){0});
        *(float *)test.data[0] = 0.1F;
        Node *terms = graph_broadcast(test.graph, term, &sums[s].shape);
        case_output(&test, graph_reduce(test.graph, PRIM_ADD, terms, AXIS(sums[s].axis), false));
        const float *sum = run(&test, 2);
        assert_no_error(&test.error);
        double exact = (double)0.1F * (double)sums[s].shape.dims[sums[s].axis];
        assert_true(fabs(*sum - exact) <= 1.5e-6 * exact);
        case_end(&test);
    }
}

/* The first division faults only in the last thread's share, and the second in every share. */
TEST(a_fault_names_the_same_node_on_any_number_of_threads) {
    enum { COUNT = 100001 };
    for (int threads = 1; threads <= 3; threads++) {
        GraphCase test;
        case_start(&test, 1, 0);
        Node *x = case_input(&test, FUSEL_INT32, (Shape){1, {COUNT}}),
             *y = case_input(&test, FUSEL_INT32, x->shape);
        for (int i = 0; i < COUNT; i++) ((int32_t *)test.data[y->slot])[i] = i < COUNT - 1;
        case_name(&test, "first");
        Node *quotient = op_div(test.graph, x, y);
        case_name(&test, "second");
        case_output(&test, op_div(test.graph, quotient, x));
        assert_null(run(&test, threads));
        assert_int_equal(test.error.status, FUSEL_INVALID);
        assert_string_equal(test.error.message, "node 'first' (Test): integer division by zero");
        case_end(&test);
    }
}

TEST(an_unknown_instruction_set_is_refused) {
    Error error = {0};
    Isa isa;
    setenv("FUSEL_ISA", "mmx", 1);
    assert_false(isa_choose(&isa, &error));
    assert_int_equal(error.status, FUSEL_UNSUPPORTED);
    assert_contains(error.message, "'mmx'");
    assert_contains(error.message, isa_name(0));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_maths_keeps_its_bounds),
        cmocka_unit_test(vector_maths_has_the_special_values),
        cmocka_unit_test(exp_has_the_same_bits_beside_any_neighbours),
        cmocka_unit_test(log_has_the_same_bits_beside_any_neighbours),
        cmocka_unit_test(sums_have_the_same_bits_on_any_number_of_threads),
        cmocka_unit_test(long_sums_stay_accurate),
        cmocka_unit_test(a_fault_names_the_same_node_on_any_number_of_threads),
        cmocka_unit_test(an_unknown_instruction_set_is_refused),
    };
    if (argc > 1) float_step = MAX(strtoull(argv[1], NULL, 10), 1);
    int failures = 0;
    for (Isa isa = 0; isa < ISA_COUNT && isa_available(isa); isa++) {
        setenv("FUSEL_ISA", isa_name(isa), 1);
        print_message("on %s\n", isa_name(isa));
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures;
}
