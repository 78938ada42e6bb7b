/* Views compose, and updates lift through views, without changing a value. */
#include <string.h>

#include "base/numbers.h"
#include "ops/composites.h"
#include "support/values.h"

/* Some starts move. Their position is the lowest index taken. */
static Slice random_slice(GraphCase *test, const Shape *shape) {
    Random *random = &test->random;
    Slice slice = slice_whole(shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (random_one_in(random, 2)) continue;
        int64_t extent = shape->dims[axis], step = random_between(random, 1, 2);
        int64_t count = random_between(random, 1, ceil_div(extent, step)), span = (count - 1) * step;
        int64_t lowest = random_between(random, 0, extent - 1 - span);
        bool backward = random_one_in(random, 4), moves = random_one_in(random, 3);
        if (moves) test->positions[test->position_count] = lowest;
        slice.axes[axis] =
            (struct SliceAxis){(moves ? 0 : lowest) + (backward ? span : 0), backward ? -step : step, count,
                               moves ? test->position_count++ : -1};
    }
    return slice;
}

static Shape random_reshape(Random *random, int64_t count) {
    Shape shape = {.rank = (int)random_between(random, 1, 3)};
    for (int axis = 1; axis < shape.rank; axis++) {
        int64_t extent = random_between(random, 1, 6);
        count /= shape.dims[axis] = count % extent ? 1 : extent;
    }
    shape.dims[0] = count;
    return shape;
}

/* An input with the node's values: no rewrite can see through it. */
static Node *opaque(GraphCase *test, Node *node) {
    const void *values = values_of(test, node);
    assert_no_error(&test->error);
    Node *input = case_input(test, node->dtype, node->shape);
    memcpy(test->data[input->slot], values, (size_t)node_bytes(node));
    return input;
}

static void assert_same(GraphCase *test, Node *a, Node *b) {
    assert_no_error(&test->error);
    assert_true(shape_equal(&a->shape, &b->shape));
    assert_memory_equal(values_of(test, a), values_of(test, b), (size_t)node_bytes(a));
}

static Node *random_step(GraphCase *test, Random random, const Slice *slice, Node *x) {
    Graph *graph = test->graph;
    int axis = (int)random_between(&random, 0, x->shape.rank - 1);
    Shape shape = random_reshape(&random, x->count);
    switch (random_between(&random, 0, 6)) {
    case 0: return graph_reshape(graph, x, &shape);
    case 1:
    case 2: return op_move_axis(graph, x, axis, 0);
    case 3: return op_tile(graph, x, INTS(1, 2, 1));
    case 4: return graph_concat(graph, (Node *[]){x, graph_unary(graph, PRIM_NEG, x)}, 2, axis);
    default: return graph_slice(graph, x, slice);
    }
}

TEST(a_chain_of_views_reads_what_its_steps_do_one_by_one) {
    for (uint64_t seed = 0; seed < 2000; seed++) {
        GraphCase chain, *test = &chain;
        case_start(test, seed, 0);
        Node *composed = COUNTING(4, 3, 6), *stepwise = composed;
        for (int step = 0; step < 6; step++) {
            Slice slice = random_slice(test, &composed->shape);
            Random choice = {random_bits(&test->random)};
            composed = random_step(test, choice, &slice, composed);
            stepwise = opaque(test, random_step(test, choice, &slice, stepwise));
            assert_same(test, composed, stepwise);
        }
        case_end(test);
    }
}

TEST(nested_updates_write_what_they_do_one_by_one) {
    enum { DEPTH = 3 };
    for (uint64_t seed = 0; seed < 2000; seed++) {
        GraphCase nest, *test = &nest;
        case_start(test, seed, 0);
        Node *parts[DEPTH + 1] = {COUNTING(4, 6, 6)}, *bases[DEPTH];
        Slice slices[DEPTH];
        for (int i = 0; i < DEPTH; i++) {
            Shape shape = random_one_in(&test->random, 2) ? random_reshape(&test->random, parts[i]->count)
                                                          : parts[i]->shape;
            bases[i] = graph_reshape(test->graph, parts[i], &shape);
            slices[i] = random_slice(test, &shape);
            parts[i + 1] = graph_slice(test->graph, bases[i], &slices[i]);
        }
        Node *lifted = op_with_scalar(test->graph, PRIM_ADD, parts[DEPTH], 1000), *stepwise = lifted;
        for (int i = DEPTH - 1; i >= 0; i--) {
            lifted = graph_reshape(test->graph, graph_update_slice(test->graph, bases[i], &slices[i], lifted),
                                   &parts[i]->shape);
            stepwise = graph_update_slice(test->graph, bases[i], &slices[i], opaque(test, stepwise));
            stepwise = graph_reshape(test->graph, stepwise, &parts[i]->shape);
        }
        assert_same(test, lifted, stepwise);
        case_end(test);
    }
}

GRAPH_TEST(views_that_undo_each_other_vanish) {
    Node *x = COUNTING(2, 3, 4), *turned = op_move_axis(graph, x, 0, 2);
    assert_ptr_equal(op_move_axis(graph, turned, 2, 0), x);
    assert_ptr_equal(graph_reshape(graph, op_flatten(graph, turned, 0, 3), &turned->shape), turned);
    assert_ptr_equal(op_slice(graph, graph_concat(graph, (Node *[]){COUNTING(2, 1, 4), x}, 2, 1), 1, 1, 3),
                     x);
}

GRAPH_TEST(a_nested_update_at_a_moving_position_is_one_update) {
    Node *x = COUNTING(3, 4), *value = VALUES(FUSEL_FLOAT32, SHAPE(1, 2), -1, -2);
    Slice row = {2, {{0, 1, 1, .position = 0}, {0, 1, 4, -1}}},
          pair = {2, {{0, 1, 1, -1}, {0, 1, 2, .position = 1}}};
    Node *updated = graph_update_slice(graph, x, &row,
                                       graph_update_slice(graph, graph_slice(graph, x, &row), &pair, value));
    assert_ptr_equal(updated->inputs[0], x);
    assert_ptr_equal(updated->inputs[1], value);
    test->positions[0] = 1;
    test->positions[1] = 2;
    assert_values(updated, SHAPE(3, 4), 0, 1, 2, 3, 4, 5, -1, -2, 8, 9, 10, 11);
}

GRAPH_TEST(a_reshape_between_nested_updates_does_not_keep_them_apart) {
    Node *x = COUNTING(2, 2, 3), *value = VALUES(FUSEL_FLOAT32, SHAPE(2, 1), -1, -2);
    Slice plane = {3, {{1, 1, 1, -1}, {0, 1, 2, -1}, {0, 1, 3, -1}}},
          column = {2, {{0, 1, 2, -1}, {2, 1, 1, -1}}};
    Node *inner = graph_update_slice(graph, op_index(graph, x, 0, 1), &column, value);
    Node *updated = graph_update_slice(graph, x, &plane, op_expand(graph, inner, AXIS(0)));
    assert_ptr_equal(updated->inputs[1], value);
    assert_values(updated, SHAPE(2, 2, 3), 0, 1, 2, 3, 4, 5, 6, 7, -1, 9, 10, -2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_of_views_reads_what_its_steps_do_one_by_one),
        cmocka_unit_test(nested_updates_write_what_they_do_one_by_one),
        cmocka_unit_test(views_that_undo_each_other_vanish),
        cmocka_unit_test(a_nested_update_at_a_moving_position_is_one_update),
        cmocka_unit_test(a_reshape_between_nested_updates_does_not_keep_them_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
