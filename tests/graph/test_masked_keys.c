/* How far each row of attention reaches, and that every engine is right whether it uses that or not. */
#include <math.h>

#include "base/numbers.h"
#include "engines/native/native.h"
#include "engines/sim/sim.h"
#include "engines/vm/vm.h"
#include "ops/composites.h"
#include "support/values.h"
#include "targets/targets.h"

enum { HEADS = 2, QUERIES = 130, KEYS = 270, WIDTH = 8 };
enum { QUERY_SLOT, KEY_SLOT, VALUE_SLOT, MASK_SLOT };

static Node *causal_attention(GraphCase *test) {
    Graph *graph = test->graph;
    Node *q = INPUT(HEADS, QUERIES, WIDTH), *k = INPUT(HEADS, WIDTH, KEYS), *v = INPUT(HEADS, KEYS, WIDTH);
    Node *mask = INPUT(QUERIES, KEYS);
    for (int i = 0; i < QUERIES * KEYS; i++)
        ((float *)test->data[MASK_SLOT])[i] = i % KEYS > i / KEYS ? -INFINITY : 0;
    for (int i = 0; i < v->count; i++) ((float *)test->data[VALUE_SLOT])[i] = (float)(1 + i % 13);
    Node *scores = op_with_scalar(graph, PRIM_MUL, graph_matmul(graph, q, k), 1 / 64.0);
    return graph_matmul(graph, op_softmax(graph, op_add(graph, scores, mask), AXIS(2)), v);
}

static bool skips_keys(const Schedule *schedule) {
    bool skips = false;
    for (int i = 0; i < schedule->launches.count; i++)
        skips |= schedule->launches.items[i].program && schedule->launches.items[i].program->shortener;
    return skips;
}

GRAPH_TEST(a_row_reaches_to_the_block_of_its_last_key_unless_a_hidden_one_may_count) {
    Node *reach = (Node *)matmul_reach(causal_attention(test));
    ((float *)test->data[QUERY_SLOT])[5 * WIDTH] = 1e9f;
    ((float *)test->data[VALUE_SLOT])[HEADS * KEYS * WIDTH - 1] = NAN;
    const int32_t *found = values_of(test, graph_reshape(graph, reach, &SHAPE(HEADS, QUERIES)));
    for (int row = 0; row < QUERIES; row++) {
        assert_int_equal(found[row], row == 5 ? KEYS : round_up(row + 1, 32));
        assert_int_equal(found[QUERIES + row], KEYS);
    }
}

TEST(the_engines_that_chain_products_end_their_tiles_there) {
    const Engine *tried[] = {&vm_engine, &native_engine, &sim_ascend950_engine};
    for (size_t i = 0; i < COUNT_OF(tried); i++) {
        GraphCase test;
        case_start(&test, 1, 0);
        test.approximate[case_output(&test, causal_attention(&test))] = true;
        test.tolerance = 1e-5;
        const Target *target = tried[i]->target();
        assert_int_equal(skips_keys(case_check(&test, tried[i], target, 3)),
                         tried[i] != &sim_ascend950_engine);
        case_end(&test);
    }
}

TEST(a_target_that_calls_a_library_computes_no_reach) {
    int reductions[2];
    for (int is_on = 0; is_on < 2; is_on++) {
        GraphCase test;
        case_start(&test, 1, is_on ? 0 : 1 << PASS_SKIP_MASKED_KEYS);
        case_output(&test, causal_attention(&test));
        reductions[is_on] = count_steps(schedule_graph(test.graph, target_cuda()), STEP_REDUCE);
        case_end(&test);
    }
    assert_int_equal(reductions[1], reductions[0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_reaches_to_the_block_of_its_last_key_unless_a_hidden_one_may_count),
        cmocka_unit_test(the_engines_that_chain_products_end_their_tiles_there),
        cmocka_unit_test(a_target_that_calls_a_library_computes_no_reach),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
