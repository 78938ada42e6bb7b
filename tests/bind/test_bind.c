#include <string.h>

#include "bind/program.h"
#include "graph/evaluate.h"
#include "support/testing.h"

static Error error;
static Context cx = {.error = &error};
static int32_t fed[6];
static void *slots[] = {fed};
static int64_t positions[8];

/* A graph whose one input is `fed`, as a [2,3] tensor. */
static Graph *start(PassSet disabled, Node **input) {
    context_release(&cx);
    error_clear(&error);
    Graph *graph = graph_new(&cx, disabled);
    static const Origin origin = {.name = "node", .op = "Op"};
    graph->origin = &origin;
    assert_true(bind_start(graph, slots));
    *input = graph_input(graph, 0, FUSEL_INT32, &(Shape){2, {2, 3}});
    return graph;
}

static bool replay(const Graph *graph) {
    Scalar *registers = NEW_ARRAY(&cx, Scalar, bind_register_count(graph->bind));
    return bind_replay(graph->bind, &(Replay){slots, registers, positions, &error});
}

static Node *part(Graph *graph, Node *x, int64_t offset, int64_t count) {
    return graph_view(graph, x, &(Shape){1, {count}}, &(View){.offset = offset, .strides = {1}});
}

static Node *list(Graph *graph, int64_t value) {
    return graph_ints(graph, FUSEL_INT32, &value, 1);
}

/* Takes [2,3] tensors to another. */
static Node *random_operation(Graph *graph, Random *random, Node *a, Node *b) {
    static const Prim prims[] = {PRIM_ADD, PRIM_MUL, PRIM_MAX, PRIM_MIN};
    Prim prim = RANDOM_CHOICE(random, prims);
    int axis = (int)random_between(random, 0, 1);
    switch (random_between(random, 0, 6)) {
    case 0: return graph_binary(graph, PRIM_SUB, a, graph_reduce(graph, prim, b, AXIS(axis), true));
    case 1: return graph_reshape(graph, graph_transpose(graph, a, (int[]){1, 0}), &a->shape);
    case 2:
        return graph_view(graph, graph_concat(graph, (Node *[]){a, b}, 2, axis), &a->shape,
                          &(View){.offset = 11, .strides = {-5, -2}});
    case 3:
        return graph_select(graph, graph_binary(graph, PRIM_LESS, a, b), b,
                            graph_iota(graph, FUSEL_INT32, 3));
    case 4: return graph_scan(graph, prim, a, axis, false);
    case 5:
        return graph_update_view(graph, a, &(View){.offset = 4 + axis, .strides = {-2}},
                                 part(graph, b, 1, 3));
    default: return graph_binary(graph, prim, a, b);
    }
}

static const void *evaluate(Node *node) {
    const void *result = NULL;
    assert_true(graph_evaluate(&cx, &node, 1, &(Feeds){slots, NULL}, &result));
    return result;
}

TEST(a_plan_holds_exactly_when_what_was_read_is_the_same) {
    Random random = {7};
    for (int trial = 0; trial < 300; trial++) {
        Node *nodes[6];
        Graph *graph = start(trial % 2 ? 1U << PASS_FOLD : 0, &nodes[0]);
        for (int i = 1; i < 6; i++)
            nodes[i] =
                random_operation(graph, &random, nodes[i - 1], nodes[random_between(&random, 0, i - 1)]);
        Node *read = part(graph, nodes[5], random_between(&random, 0, 4), 2);
        const void *recorded = bind_read(graph, read);
        assert_no_error(&error);
        assert_memory_equal(recorded, evaluate(read), 2 * sizeof *fed);
        for (int run = 0; run < 10; run++) {
            fed[random_between(&random, 0, 5)] = (int32_t)random_between(&random, -2, 2);
            assert_int_equal(replay(graph), memcmp(recorded, evaluate(read), 2 * sizeof *fed) == 0);
        }
    }
}

TEST(a_long_chain_needs_no_deep_stack) {
    Node *x;
    Graph *graph = start(0, &x);
    fed[0] = 5;
    Node *sum = part(graph, x, 0, 1), *one = list(graph, 1);
    for (int i = 0; i < 50000; i++) sum = graph_binary(graph, PRIM_ADD, sum, one);
    assert_int_equal(*(const int32_t *)bind_read(graph, sum), 50005);
    assert_true(replay(graph));
    fed[0] = 6;
    assert_false(replay(graph));
}

TEST(a_start_moves_while_the_count_and_step_stay) {
    Node *x;
    Graph *graph = start(0, &x);
    fed[0] = 7;
    Node *begin = part(graph, x, 0, 1);
    SliceOperands operands = {begin, graph_binary(graph, PRIM_SUB, begin, list(graph, 4)), list(graph, -2),
                              .axes = NULL};
    ResolvedSlice slice;
    assert_true(bind_slice(graph, &operands, &(Shape){2, {10, 3}}, &slice));
    assert_int_equal(bind_position_count(graph->bind), 1);
    for (fed[0] = 4; fed[0] < 10; fed[0]++) {
        assert_true(replay(graph));
        assert_int_equal(slice.dense.axes[0].start + positions[slice.dense.axes[0].position], fed[0]);
    }
    fed[0] = 12;
    assert_false(replay(graph));
    assert_no_error(&error);
}

TEST(a_replay_refuses_in_the_words_of_a_recording) {
    Error refusals[2][2];
    for (int divisor = 0; divisor < 2; divisor++) {
        for (int replaying = 0; replaying < 2; replaying++) {
            Node *x;
            Graph *graph = start(0, &x);
            Node *index = graph_binary(graph, PRIM_DIV, list(graph, 8), part(graph, x, 0, 1));
            ResolvedSlice slice;
            fed[0] = replaying ? 4 : divisor;
            SliceOperands operands = {index, index, .masks.shrink_axis = 1};
            assert_int_equal(bind_slice(graph, &operands, &(Shape){1, {5}}, &slice), replaying);
            fed[0] = divisor;
            assert_false(replaying && replay(graph));
            refusals[divisor][replaying] = error;
        }
        assert_string_equal(refusals[divisor][0].message, refusals[divisor][1].message);
    }
    assert_contains(refusals[0][0].message, "division by zero");
    assert_contains(refusals[1][0].message, "out of range");
}

TEST(a_read_through_an_update_costs_only_what_it_reads) {
    Node *input;
    Graph *graph = start(0, &input);
    bind_limit_memory(graph, 1024);
    Node *large = graph_iota(graph, FUSEL_INT32, 1 << 30);
    large = graph_update_view(graph, large, &(View){.offset = 1000}, part(graph, input, 2, 1));
    fed[2] = 7;
    const int32_t *read = bind_read(graph, part(graph, large, 999, 3));
    assert_no_error(&error);
    assert_memory_equal(read, ((int32_t[]){999, 7, 1001}), 3 * sizeof *read);
}

TEST(unfolded_constants_record_nothing) {
    Node *x;
    Graph *graph = start(1U << PASS_FOLD, &x);
    Node *sums = graph_scan(graph, PRIM_ADD, graph_iota(graph, FUSEL_INT32, 4), 0, false);
    assert_memory_equal(bind_read(graph, graph_unary(graph, PRIM_NEG, sums)), ((int32_t[]){0, -1, -3, -6}),
                        16);
    assert_int_equal(graph->bind->steps.count, 0);
}

TEST(an_input_without_data_is_named) {
    Node *x;
    Graph *graph = start(0, &x);
    assert_true(bind_start(graph, (void *[]){NULL}));
    assert_null(bind_read(graph, graph_scan(graph, PRIM_ADD, x, 0, false)));
    assert_contains(error.message, "needs the values of 'node'");
}

TEST(a_read_keeps_to_the_memory_limit) {
    Node *x;
    Graph *graph = start(0, &x);
    bind_limit_memory(graph, 1 << 20);
    Node *huge = graph_iota(graph, FUSEL_INT64, INT64_C(1) << 32);
    assert_null(bind_read(graph, graph_reduce(graph, PRIM_MAX, huge, AXIS(0), false)));
    assert_contains(error.message, "memory limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_holds_exactly_when_what_was_read_is_the_same),
        cmocka_unit_test(a_long_chain_needs_no_deep_stack),
        cmocka_unit_test(a_start_moves_while_the_count_and_step_stay),
        cmocka_unit_test(a_replay_refuses_in_the_words_of_a_recording),
        cmocka_unit_test(a_read_through_an_update_costs_only_what_it_reads),
        cmocka_unit_test(unfolded_constants_record_nothing),
        cmocka_unit_test(an_input_without_data_is_named),
        cmocka_unit_test(a_read_keeps_to_the_memory_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
