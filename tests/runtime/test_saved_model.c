/* A SavedModel through the C API: its keys, its signatures and its variables. */
#include <pthread.h>

#include "base/memory.h"
#include "import/tensorflow/checkpoint/checkpoint.h"
#include "support/scratch_folder.h"
#include "support/text_model.h"

#define FLOAT "attr { key: 'dtype' value { type: DT_FLOAT } }"
#define STRINGS(name, values)                                                                    \
    "node { name: '" name "' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_STRING " \
    "tensor_shape { dim { size: 2 } } " values " } } } }"
#define KEY(role, key, tensor) role " { key: '" key "' value { name: '" tensor "' dtype: DT_FLOAT } }"

/* "w" is the key of an input and of an output, and the name of a variable. */
static const char GRAPH[] =
    "meta_graphs { graph_def {"
    "node { name: 'x' op: 'Placeholder' " FLOAT " }"
    "node { name: 'w' op: 'VarHandleOp' " FLOAT " } node { name: 'total' op: 'VarHandleOp' " FLOAT " }"
    "node { name: 'read' op: 'ReadVariableOp' input: 'w' }"
    "node { name: 'squares' op: 'Square' input: 'read' }"
    "node { name: 'product' op: 'Mul' input: 'x' input: 'squares' }"
    "node { name: 'add' op: 'AssignAddVariableOp' input: 'total' input: 'x' }"
    "node { name: 'sum' op: 'ReadVariableOp' input: 'total' input: '^add' }"
    "node { name: 'reset' op: 'AssignVariableOp' input: 'w' input: 'x' }" STRINGS(
        "names", "string_val: 'stored_w' string_val: 'stored_total'")
        STRINGS("parts",
                "") "node { name: 'stored' op: 'RestoreV2' input: 'names' input: 'names' input: 'parts' }"
                    "node { name: 'set_w' op: 'AssignVariableOp' input: 'w' input: 'stored' }"
                    "node { name: 'set_total' op: 'AssignVariableOp' input: 'total' input: 'stored:1' }"
                    "node { name: 'restore' op: 'NoOp' input: '^set_w' input: '^set_total' } }"
                    "saver_def { restore_op_name: 'restore' }"
                    "signature_def { key: 'serving_default' value {" KEY("inputs", "w", "x:0")
                        KEY("outputs", "w",
                            "product:0") "} }"
                                         "signature_def { key: 'count' value {" KEY("inputs", "Step", "x:0")
                                             KEY("outputs", "total", "sum:0") "} } }";

static int enter(void **state) {
    if (scratch_enter(state)) return 1;
    StoredTensor tensors[] = {{&(StoredAs){.name = "stored_w"}, {FUSEL_FLOAT32, {0}, &(float){3}}},
                              {&(StoredAs){.name = "stored_total"}, {FUSEL_FLOAT32, {0}, &(float){10}}}};
    assert_true(checkpoint_write(scratch, "m/variables/variables", tensors, 2, (RawEntries){0}));
    write_text("m/saved_model.pbtxt", GRAPH);
    return 0;
}

static int leave(void **state) {
    return text_model_release(state) || scratch_leave(state);
}

static void free_model(void *model) {
    fusel_model_free(model);
}

static fusel_model *load(const char *path) {
    fusel_model *model = NULL;
    assert_string_equal(fusel_load(path, NULL, &model) ? fusel_error() : "", "");
    context_defer(scratch, free_model, model);
    return model;
}

TEST(keys_come_before_other_names) {
    fusel_model *model = load("m/saved_model.pbtxt");
    assert_string_equal(fusel_model_name(model, FUSEL_INPUTS, 0), "w");
    assert_int_equal(fusel_model_count(model, FUSEL_OUTPUTS), 1);
    assert_runs(model, "w = float32[] 2", "w = float32[] 18; squares = float32[] 9");
    assert_runs(model, "w = float32[] 2; w:0 = float32[] 5", "w = float32[] 50");
    assert_refuses(model, "", "w", FUSEL_INVALID, "input 'w' is needed");
}

TEST(signatures_share_variables_that_can_be_saved) {
    fusel_model *model = load("m"), *count = NULL;
    assert_int_equal(fusel_model_signature(model, "sum", &count), FUSEL_INVALID);
    assert_contains(fusel_error(), "no signature 'sum'; choose one of 'count', 'serving_default'");
    assert_int_equal(fusel_model_signature(model, "count", &count), FUSEL_OK);
    assert_runs(count, "Step = float32[] 1", "total = float32[] 11");
    assert_runs(model, "", "total = float32[] 11");
    assert_int_equal(fusel_model_save(count, "m"), FUSEL_OK);
    assert_runs(load("m/"), "w = float32[] 1", "total = float32[] 11; w = float32[] 9");
}

static float run_with_one(fusel_call *call) {
    float y = 0;
    fusel_tensor input = {&(float){1}, FUSEL_FLOAT32, .rank = 0}, output = {&y, FUSEL_FLOAT32, .rank = 0};
    return fusel_run(call, &input, &output, NULL) ? -1 : y;
}

static fusel_status set_w(fusel_model *model, float value) {
    return fusel_variable_set(model, "w", &(fusel_tensor){&value, FUSEL_FLOAT32, .rank = 0});
}

TEST(a_steady_variable_is_a_constant_until_it_changes) {
    fusel_model *model = load("m");
    fusel_call *call = NULL;
    float bound = 7;
    assert_int_equal(fusel_prepare(model, NULL, NULL, NULL, &call), FUSEL_OK);
    assert_int_equal(fusel_call_count(call, FUSEL_VARIABLES), 0);
    assert_true(run_with_one(call) == 9);
    assert_int_equal(set_w(model, 4), FUSEL_OK);
    assert_true(run_with_one(call) == 16);
    assert_runs(model, "w = float32[] 5", "^reset");
    assert_true(run_with_one(call) == 25);
    assert_int_equal(fusel_variable_bind(model, "w", &(fusel_tensor){&bound, FUSEL_FLOAT32, .rank = 0}),
                     FUSEL_OK);
    assert_true(run_with_one(call) == 49);
    bound = 8;
    assert_true(run_with_one(call) == 64);
    fusel_call_free(call);
}

enum { LAST_VALUE = 300 };

/* Non-NULL if a run fails, or sees an older value than an earlier run did. */
static void *serve(void *call) {
    for (float before = 0, now; before < LAST_VALUE * LAST_VALUE; before = now)
        if ((now = run_with_one(call)) < before) return call;
    return NULL;
}

TEST(a_steady_variable_is_replaced_while_others_serve) {
    fusel_model *model = load("m");
    fusel_call *call = NULL;
    pthread_t threads[3];
    assert_int_equal(fusel_prepare(model, NULL, NULL, NULL, &call), FUSEL_OK);
    for (int i = 0; i < 3; i++) assert_int_equal(pthread_create(&threads[i], NULL, serve, call), 0);
    for (int value = 4; value <= LAST_VALUE; value++) {
        assert_int_equal(set_w(model, (float)value), FUSEL_OK);
        assert_true(run_with_one(call) == (float)(value * value));
    }
    for (int i = 0; i < 3; i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    fusel_call_free(call);
}

TEST(any_allocation_may_fail) {
    for (int64_t successes = 0, left = -1; left < 0; successes++) {
        fusel_model *model = NULL;
        fusel_call *call = NULL;
        memory_fail_after(successes);
        fusel_status status = fusel_load("m", NULL, &model);
        if (!status) status = fusel_prepare(model, NULL, NULL, NULL, &call);
        if (!status) status = set_w(model, 4);
        if (!status) status = fusel_model_save(model, "copy");
        float y = status ? -1 : run_with_one(call);
        left = memory_fail_after(-1);
        assert_true(status == FUSEL_OK || status == FUSEL_NO_MEMORY);
        if (!status && y != 16) assert_true(left < 0 && run_with_one(call) == 16);
        fusel_call_free(call);
        fusel_model_free(model);
    }
}

int main(void) {
#define MODEL_TEST(name) cmocka_unit_test_setup_teardown(name, enter, leave)
    const struct CMUnitTest tests[] = {
        MODEL_TEST(keys_come_before_other_names),
        MODEL_TEST(signatures_share_variables_that_can_be_saved),
        MODEL_TEST(a_steady_variable_is_a_constant_until_it_changes),
        MODEL_TEST(a_steady_variable_is_replaced_while_others_serve),
        MODEL_TEST(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
