/* The order of the nodes in a file changes neither the pads nor the results. */
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "support/calls.h"

enum { SOURCES = 6, NODES = 20 };

/* Shapes come from [5,3,7] by reducing, so that any two broadcast. */
static const char *random_node(Context *cx, Random *random, int index) {
    static const char *const binary[] = {"AddV2", "Sub", "Mul", "Maximum"}, *const reductions[] = {
                                                                                "Sum", "Max", "Mean"};
    int a = (int)random_between(random, MAX(index - 3, 0), index - 1),
        b = (int)random_between(random, 0, index - 1);
    if (random_one_in(random, 3))
        return context_format(cx,
                              "node { name: 'n%d' op: '%s' input: ['n%d', 'axis%d'] attr { key: 'keep_dims' "
                              "value { b: true } } }\n",
                              index, RANDOM_CHOICE(random, reductions), random_one_in(random, 2) ? 0 : a,
                              random_one_in(random, 2) ? 2 : b % 2);
    return context_format(cx, "node { name: 'n%d' op: '%s' input: ['n%d', 'n%d'] }\n", index,
                          RANDOM_CHOICE(random, binary), a, b);
}

static void random_nodes(Context *cx, Random *random, const char **nodes) {
    for (int i = 0; i < 3; i++) {
        nodes[i] = context_format(cx,
                                  "node { name: 'axis%d' op: 'Const' attr { key: 'value' value { tensor { "
                                  "dtype: DT_INT32 int_val: %d } } } }\n",
                                  i, i);
        nodes[3 + i] = context_format(
            cx, "node { name: 'n%d' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }\n", i);
    }
    for (int i = SOURCES; i < NODES; i++) nodes[i] = random_node(cx, random, i - 3);
}

typedef struct Outcome {
    char *plan;
    fusel_tensor results[2];
} Outcome;

static Outcome run_in_order(Context *cx, const char *const *nodes, float *data) {
    Text text = {.cx = cx};
    for (int i = 0; i < NODES; i++) text_put(&text, nodes[i]);
    fusel_options *options;
    fusel_model *model;
    assert_ok(fusel_options_new(&options));
    assert_ok(fusel_options_set(options, "engine", "sim-ascend950"));
    assert_ok(fusel_load_bytes(text.data, text.length, options, &model));
    fusel_call *call = prepare_call(model, NAMES("n0", "n1", "n2"), NAMES("n16", "n13"), NULL);
    fusel_tensor inputs[] = {TENSOR(data, FLOAT32, 5, 3, 7), TENSOR(data, FLOAT32, 1, 3, 1),
                             TENSOR(data + 9, FLOAT32, 1, 1, 1)};
    Outcome outcome = {0};
    assert_ok(fusel_explain(call, inputs, "json", &outcome.plan));
    assert_ok(fusel_run(call, inputs, outcome.results, NULL));
    fusel_call_free(call);
    fusel_model_free(model);
    fusel_options_free(options);
    return outcome;
}

static void compare_and_free(Outcome a, Outcome b) {
    assert_string_equal(a.plan, b.plan);
    for (int i = 0; i < 2; i++) {
        assert_memory_equal(a.results[i].data, b.results[i].data,
                            (size_t)tensor_count(&a.results[i]) * sizeof(float));
        fusel_free(a.results[i].data);
        fusel_free(b.results[i].data);
    }
    fusel_free(a.plan);
    fusel_free(b.plan);
}

TEST(shuffling_the_nodes_changes_nothing) {
    int padded = 0;
    for (uint64_t seed = 1; seed <= 150; seed++) {
        Context cx = {.error = &(Error){0}};
        Random random = {seed};
        const char *nodes[NODES], *shuffled[NODES] = {0};
        float data[5 * 3 * 7];
        for (int i = 0; i < COUNT_OF(data); i++) data[i] = (float)random_between(&random, -99, 99) / 37;
        random_nodes(&cx, &random, nodes);
        for (int i = 0; i < NODES; i++) {
            int other = (int)random_between(&random, 0, i);
            shuffled[i] = shuffled[other];
            shuffled[other] = nodes[i];
        }
        Outcome first = run_in_order(&cx, nodes, data);
        padded += strstr(first.plan, "\"op\": \"pad\"") != NULL;
        compare_and_free(first, run_in_order(&cx, shuffled, data));
        context_release(&cx);
    }
    assert_true(padded > 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(shuffling_the_nodes_changes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
