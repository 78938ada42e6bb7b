/* Where pads go, and what happens without them. */
#include <string.h>

#include "engines/sim/sim.h"
#include "ops/composites.h"
#include "schedule/verify.h"
#include "support/values.h"
#include "targets/targets.h"

static const Engine *const chip = &sim_ascend950_engine;

static Program *only_program(GraphCase *test) {
    const Schedule *schedule = case_check(test, chip, chip->target(), 1);
    assert_int_equal(schedule->kernel_count, 1);
    assert_int_equal(schedule->launches.count, 1);
    return schedule->launches.items[0].program;
}

/* The step with this name that reads `operand`, or the first with this name if that is NULL. */
static Step *find(const Program *program, const char *name, const Step *operand) {
    for (int i = 0; i < program->nest.steps.count; i++) {
        Step *step = program->nest.steps.items[i];
        bool reads = !operand;
        for (int k = 0; k < step->operand_count; k++) reads |= step->operands[k] == operand;
        if (reads && strcmp(step_name(step), name) == 0) return step;
    }
    return NULL;
}

static int pads_in(GraphCase *test) {
    return count_steps(case_check(test, chip, chip->target(), 1), STEP_PAD);
}

/* broadcast(b) + sum(x), with the sum fetched too. */
static void build_add_sum(GraphCase *test, Shape shape, AxisSet axes, bool keep) {
    Node *x = case_input(test, FUSEL_FLOAT32, shape), *b = INPUT(1);
    case_name(test, "sum");
    Node *sum = graph_reduce(test->graph, PRIM_ADD, x, axes, keep);
    case_name(test, "y");
    case_output(test, op_add(test->graph, graph_broadcast(test->graph, b, &sum->shape), sum));
    case_output(test, sum);
}

GRAPH_TEST(compact_reduce_pad_for_aligned_broadcast_add) {
    build_add_sum(test, SHAPE(4, 3, 5), AXIS(2), false);
    const Program *program = only_program(test);
    const Step *sum = find(program, "sum", NULL), *pad = find(program, "pad", sum);
    assert_non_null(pad);
    assert_string_equal(pad->origin->name, "sum_pad");
    assert_non_null(find(program, "add", pad));
    assert_non_null(find(program, "store", sum));
    assert_int_equal(program->values[sum->index].layout, LAYOUT_COMPACT);
    assert_memory_equal(program->values[sum->index].strides, INTS(3, 1, 0), 3 * sizeof(int64_t));
    assert_int_equal(program->values[pad->index].layout, LAYOUT_ALIGNED);
    assert_memory_equal(program->values[pad->index].strides, INTS(8, 1, 0), 3 * sizeof(int64_t));
    assert_int_equal(count_steps(schedule_graph(graph, chip->target()), STEP_PAD), 1);
    assert_int_equal(count_steps(schedule_graph(graph, target_cpu()), STEP_PAD), 0);
}

static int pads_for_add_sum(Shape shape, AxisSet axes, bool keep) {
    GraphCase test;
    case_start(&test, 1, 0);
    build_add_sum(&test, shape, axes, keep);
    int pads = pads_in(&test);
    case_end(&test);
    return pads;
}

TEST(scalar_reduce_skips_pad_for_aligned_broadcast_add) {
    assert_int_equal(pads_for_add_sum(SHAPE(6, 9), AXIS(0) | AXIS(1), true), 0);
    /* With unit repeats: in the shape, and where the tile has one row, so that the broadcast stays a step. */
    assert_int_equal(pads_for_add_sum(SHAPE(1, 9), AXIS(1), true), 0);
    assert_int_equal(pads_for_add_sum(SHAPE(1, 3, 5), AXIS(2), false), 0);
    assert_int_equal(pads_for_add_sum(SHAPE(3, 6000), AXIS(1), true), 0);
    assert_int_equal(pads_for_add_sum(SHAPE(3, 60), AXIS(1), true), 1);
}

TEST(an_aligned_tail_needs_no_pad) {
    assert_int_equal(pads_for_add_sum(SHAPE(4, 8, 5), AXIS(2), false), 0);
    assert_int_equal(pads_for_add_sum(SHAPE(4, 12, 5), AXIS(2), false), 1);
}

TEST(every_reduction_is_padded_in_every_operand_position) {
    static const Prim combines[] = {PRIM_ADD, PRIM_MIN, PRIM_MAX, PRIM_MUL, PRIM_AND, PRIM_OR};
    for (int c = 0; c < 6; c++)
        for (int position = 0; position < 3; position++) {
            GraphCase test;
            case_start(&test, 1, 0);
            DType dtype = position == 0 || c >= 4 ? FUSEL_BOOL : FUSEL_INT32;
            Node *x = case_input(&test, c >= 4 ? FUSEL_BOOL : FUSEL_INT32, SHAPE(4, 3, 5));
            Node *operands[] = {case_input(&test, FUSEL_BOOL, SHAPE(3)), case_input(&test, dtype, SHAPE(3)),
                                case_input(&test, dtype, SHAPE(4, 1))};
            operands[position] =
                graph_cast(test.graph, graph_reduce(test.graph, combines[c], x, AXIS(2), false), dtype);
            case_output(&test, graph_select(test.graph, operands[0], operands[1], operands[2]));
            assert_int_equal(pads_in(&test), 1);
            case_end(&test);
        }
}

GRAPH_TEST(the_pad_follows_the_reduction_and_spares_its_other_readers) {
    Node *sum = graph_reduce(graph, PRIM_ADD, INPUT(4, 3, 5), AXIS(2), false);
    case_output(test,
                op_add(graph, graph_unary(graph, PRIM_ABS, graph_unary(graph, PRIM_NEG, sum)), INPUT(3)));
    case_output(test, op_mul(graph, sum, sum));
    const Program *program = only_program(test);
    const Step *reduction = find(program, "sum", NULL);
    assert_non_null(find(program, "neg", find(program, "pad", reduction)));
    assert_int_equal(program->values[find(program, "mul", reduction)->index].layout, LAYOUT_COMPACT);
}

GRAPH_TEST(a_gather_that_meets_an_aligned_step_is_a_conflict) {
    Node *rows = op_gather(graph, INPUT(9, 3), case_input(test, FUSEL_INT64, SHAPE(4)), 0, 0, true);
    case_output(test, op_add(graph, rows, INPUT(3)));
    const Program *program = only_program(test);
    assert_non_null(find(program, "add", find(program, "pad", find(program, "gather", NULL))));
    graph->disabled = 1 << PASS_CONFLICT_PAD;
    assert_false(verify_schedule(schedule_graph(graph, chip->target()), &test->error));
    assert_contains(test->error.message, "(gather -> add)");
}

GRAPH_TEST(a_reshape_that_changes_an_aligned_tail_is_a_step) {
    Node *shifted = op_add(graph, INPUT(4, 3), INPUT(3));
    case_output(test, op_add(graph, graph_reshape(graph, shifted, &SHAPE(4, 3, 1)), INPUT(4, 1, 1)));
    Program *program = only_program(test);
    Step *reshape = find(program, "reshape", NULL), *reader = find(program, "add", reshape);
    reader->operands[reader->operands[1] == reshape] = reshape->operands[0];
    assert_false(verify_program(program, chip->target(), &test->error));
    assert_contains(test->error.message, "(add -> add)");
}

GRAPH_TEST(a_sum_reads_rows_that_start_on_the_boundary) {
    case_output(test, graph_reduce(graph, PRIM_ADD, INPUT(6, 9), AXIS(1), false));
    const Program *program = only_program(test);
    assert_memory_equal(program->values[find(program, "load", NULL)->index].strides, INTS(16, 1),
                        2 * sizeof(int64_t));
    assert_int_equal(program->values[find(program, "sum", NULL)->index].layout, LAYOUT_COMPACT);
    graph->disabled = 1 << PASS_INFER_ALIGNMENT;
    const Schedule *packed = schedule_graph(graph, chip->target());
    assert_false(verify_schedule(packed, &test->error));
    assert_contains(test->error.message, "written 9 apart but read 16 apart");
    error_clear(&test->error);
    test->unverified = true;
    assert_false(case_run(test, packed, chip, 1, (void *[MAX_CASE_SLOTS]){0}));
    assert_contains(test->error.message, "the sum makes an unwritten read");
}

/* Of the value that v[:, 1:1 + 5 * step:step] = value stores from the buffer of an A2. */
static void assert_stored_strides(int64_t step, const int64_t *strides) {
    GraphCase test;
    case_start(&test, 1, 0);
    Node *variable = case_input(&test, FUSEL_FLOAT32, SHAPE(4, 12));
    Slice slice = slice_whole(&variable->shape);
    slice.axes[1] = (struct SliceAxis){1, step, 5, NO_POSITION};
    Node *value = case_input(&test, FUSEL_FLOAT32, SHAPE(4, 5));
    graph_output(test.graph, graph_update_slice(test.graph, variable, &slice, value), variable->slot);
    const Program *program =
        case_check(&test, &sim_ascend_a2_engine, target_ascend_a2(), 1)->launches.items[0].program;
    const Step *stored = find(program, "store", NULL)->operands[0];
    assert_memory_equal(program->values[stored->index].strides, strides, 2 * sizeof *strides);
    case_end(&test);
}

TEST(each_burst_of_a_store_starts_on_the_boundary) {
    assert_stored_strides(1, INTS(8, 1));
    assert_stored_strides(2, INTS(40, 8));
}

GRAPH_TEST(a_load_of_several_bursts_must_have_aligned_rows) {
    case_output(test, graph_unary(graph, PRIM_NEG, op_slice(graph, INPUT(4, 12), 1, 0, 5)));
    Program *program = only_program(test);
    assert_int_equal(program->values[0].strides[0], 8);
    program->values[0].layout = LAYOUT_COMPACT;
    program->values[0].strides[0] = 5;
    assert_false(verify_program(program, chip->target(), &test->error));
    assert_contains(test->error.message, "has bursts off the 32-byte boundary");
}

static int64_t spare_bytes(int64_t rows) {
    GraphCase test;
    case_start(&test, 1, 0);
    Node *x = case_input(&test, FUSEL_FLOAT32, SHAPE(rows, 4096));
    case_output(&test, graph_reduce(test.graph, PRIM_MAX, x, AXIS(1), false));
    const Program *program = schedule_graph(test.graph, chip->target())->launches.items[0].program;
    assert_int_equal(program->values[0].bytes, 32 << 10);
    int64_t spare = program->buffer_bytes - program->values[0].bytes;
    case_end(&test);
    return spare;
}

TEST(the_budget_has_room_for_scratch_and_for_a_second_buffer) {
    assert_in_range(spare_bytes(64), 32 << 10, 40 << 10);
    assert_in_range(spare_bytes(640), 64 << 10, 72 << 10);
}

GRAPH_TEST(float64_is_moved_but_never_computed) {
    Node *x = case_input(test, FUSEL_FLOAT64, SHAPE(4, 3));
    case_output(
        test, graph_select(graph, case_input(test, FUSEL_BOOL, SHAPE(3)), x, op_reverse(graph, x, AXIS(0))));
    case_check(test, chip, chip->target(), 1);
    case_output(test, graph_cast(graph, x, FUSEL_FLOAT32));
    assert_null(schedule_graph(graph, chip->target()));
    assert_int_equal(test->error.status, FUSEL_UNSUPPORTED);
    assert_contains(test->error.message, "node 'node' (Test): ascend950 has no cast from float64 to float32");
}

GRAPH_TEST(a_dtype_that_the_target_cannot_pad_is_refused) {
    Target target = *chip->target();
    target.pad_dtypes &= ~(1U << FUSEL_FLOAT32);
    build_add_sum(test, SHAPE(4, 3, 5), AXIS(2), false);
    assert_null(schedule_graph(graph, &target));
    assert_int_equal(test->error.status, FUSEL_UNSUPPORTED);
    assert_contains(test->error.message,
                    "node 'sum' (Test): its result needs a pad, and ascend950 cannot pad float32");
}

GRAPH_TEST(without_the_pass_the_verifier_names_the_edge) {
    graph->disabled = 1 << PASS_COMPACT_REDUCE_PAD;
    build_add_sum(test, SHAPE(4, 3, 5), AXIS(2), false);
    assert_false(verify_schedule(schedule_graph(graph, chip->target()), &test->error));
    assert_contains(
        test->error.message,
        "on the edge sum -> y (sum -> add), elements along axis 0 are written 3 apart but read 8 apart");
}

/* Makes the readers of `from` read `to`; the operands of `to` itself stay. */
static void rewire(Program *program, const Step *from, Step *to) {
    for (int i = 0; i < program->nest.steps.count; i++) {
        Step *step = program->nest.steps.items[i];
        for (int k = 0; step != to && k < step->operand_count; k++)
            if (step->operands[k] == from) step->operands[k] = to;
    }
}

GRAPH_TEST(past_the_pass_and_the_verifier_the_simulator_sees_an_unwritten_read) {
    Node *x = VALUES(FUSEL_FLOAT32, SHAPE(3, 2), 1, 1, 1, 3, 2, 6);
    Node *sum = graph_reduce(graph, PRIM_ADD, x, AXIS(1), true);
    int y = case_output(test, op_div(graph, x, op_with_scalar(graph, PRIM_ADD, sum, 1e-20)));
    const Schedule *schedule = case_check(test, chip, chip->target(), 1);
    Program *program = schedule->launches.items[0].program;
    Step *pad = find(program, "pad", NULL);
    rewire(program, pad, pad->operands[0]);
    /* Nothing else lies behind the sum, as in a buffer with room to spare. */
    program->values[pad->operands[0]->index].place = program->buffer_bytes;

    void *results[MAX_CASE_SLOTS];
    test->unverified = true;
    assert_false(case_run(test, schedule, chip, 1, results));
    assert_contains(test->error.message, "the add makes an unwritten read");
    error_clear(&test->error);

    Engine trusting = *chip;
    trusting.run = sim_run_trusting;
    assert_true(case_run(test, schedule, &trusting, 1, results));
    assert_true(((float *)results[y])[0] == 0.5F);
    assert_true(((float *)results[y])[2] >= 1e19F); /* 1 / (0 + 1e-20), not 1 / 4 */
    assert_non_null(case_difference(test, results));
}

static int check_that_each_pad_is_needed(Program *program, const Target *target) {
    int pads = 0;
    for (int i = 0; i < program->nest.steps.count; i++) {
        Step *reader = program->nest.steps.items[i];
        for (int k = 0; k < reader->operand_count; k++) {
            Step *pad = reader->operands[k];
            if (pad->kind != STEP_PAD) continue;
            Error error = {0};
            assert_int_not_equal(pad->operands[0]->kind, STEP_PAD);
            reader->operands[k] = pad->operands[0];
            assert_false(verify_program(program, target, &error));
            assert_contains(error.message, "apart but read");
            reader->operands[k] = pad;
            pads++;
        }
    }
    return pads;
}

TEST(on_random_graphs_every_plan_verifies_and_needs_each_of_its_pads) {
    int pads = 0;
    for (uint64_t seed = 1; seed <= 1500; seed++) {
        GraphCase test;
        case_start(&test, seed, 0);
        test.no_float64 = true;
        case_fill_randomly(&test, 600);
        const Target *target = (seed % 2 ? &sim_ascend_a2_engine : chip)->target();
        const Schedule *schedule = schedule_graph(test.graph, target);
        assert_no_error(&test.error);
        for (int i = 0; i < schedule->launches.count; i++)
            if (schedule->launches.items[i].program)
                pads += check_that_each_pad_is_needed(schedule->launches.items[i].program, target);
        case_end(&test);
    }
    assert_true(pads > 300);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compact_reduce_pad_for_aligned_broadcast_add),
        cmocka_unit_test(scalar_reduce_skips_pad_for_aligned_broadcast_add),
        cmocka_unit_test(an_aligned_tail_needs_no_pad),
        cmocka_unit_test(every_reduction_is_padded_in_every_operand_position),
        cmocka_unit_test(the_pad_follows_the_reduction_and_spares_its_other_readers),
        cmocka_unit_test(a_gather_that_meets_an_aligned_step_is_a_conflict),
        cmocka_unit_test(a_reshape_that_changes_an_aligned_tail_is_a_step),
        cmocka_unit_test(a_sum_reads_rows_that_start_on_the_boundary),
        cmocka_unit_test(each_burst_of_a_store_starts_on_the_boundary),
        cmocka_unit_test(a_load_of_several_bursts_must_have_aligned_rows),
        cmocka_unit_test(the_budget_has_room_for_scratch_and_for_a_second_buffer),
        cmocka_unit_test(float64_is_moved_but_never_computed),
        cmocka_unit_test(a_dtype_that_the_target_cannot_pad_is_refused),
        cmocka_unit_test(without_the_pass_the_verifier_names_the_edge),
        cmocka_unit_test(past_the_pass_and_the_verifier_the_simulator_sees_an_unwritten_read),
        cmocka_unit_test(on_random_graphs_every_plan_verifies_and_needs_each_of_its_pads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
