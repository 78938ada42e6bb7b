/* Fails each allocation in turn through load, prepare, plan and run. The step that meets the failure must say
 * so, and then succeed when it is tried again. Under ASan, leaks count too. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "support/calls.h"
#include "support/onnx_writer.h"

static int64_t failing_allocation;
static bool failure_seen;

/* Checks a step's status, and says whether the step met the failure. */
static bool must_repeat(fusel_status status, const char *step) {
    int64_t left = memory_fail_after(-1);
    memory_fail_after(left);
    bool met = left < 0 && !failure_seen;
    failure_seen |= met;
    if (status != (met ? FUSEL_NO_MEMORY : FUSEL_OK))
        fail_msg("allocation %d: %s gave status %d: %s", (int)failing_allocation, step, status,
                 status ? fusel_error() : "");
    return met;
}

#define STEP(call) while (must_repeat(call, #call))

static void sweep(void (*scenario)(void)) {
    failure_seen = true;
    for (failing_allocation = 0; failure_seen; failing_allocation++) {
        failure_seen = false;
        memory_fail_after(failing_allocation);
        scenario();
        memory_fail_after(-1);
    }
    assert_true(failing_allocation > 10);
}

/* Runs and explains the default call, and frees the model. */
static void run_whole(fusel_model *model, const fusel_tensor *inputs, float expected_first) {
    fusel_call *call;
    fusel_tensor output = {0};
    STEP(fusel_prepare(model, NULL, NULL, NULL, &call));
    STEP(fusel_run(call, inputs, &output, NULL)) assert_null(output.data);
    assert_true(fabsf(*(float *)output.data - expected_first) <=
                1e-4F); /* assert_float_equal lets NaN pass */
    fusel_free(output.data);
    for (const char *const *format = NAMES("text", "json"); *format; format++) {
        char *text;
        STEP(fusel_explain(call, inputs, *format, &text));
        fusel_free(text);
    }
    fusel_call_free(call);
    fusel_model_free(model);
}

static float ones[4 * 1024];

static void graphdef_scenario(void) {
    fusel_model *model;
    STEP(fusel_load(SOURCE_DIR "/examples/layer_norm.pbtxt", NULL, &model));
    fusel_tensor inputs[3];
    for (int i = 0; i < 3; i++) {
        bool is_x = strcmp(fusel_model_name(model, FUSEL_INPUTS, i), "x") == 0;
        inputs[i] = is_x ? TENSOR(ones, FLOAT32, 4, 1024) : TENSOR(ones, FLOAT32, 1024);
    }
    run_whole(model, inputs, 1);
}

static Bytes onnx_model;

static void onnx_scenario(void) {
    fusel_model *model;
    STEP(fusel_load_bytes(onnx_model.data, onnx_model.size, NULL, &model));
    run_whole(model, &TENSOR(ones, FLOAT32, 64, 2), 0.5F);
}

/* table[argmax(scores)] = row, and a variable that takes its first value. */
static fusel_status build_tables(fusel_model **model) {
    fusel_builder *builder;
    fusel_status status = fusel_builder_new(&builder);
    if (status) return status;
    fusel_build_variable(builder, "table", &ANY_SHAPE(INT32));
    fusel_build_variable(builder, "last_row", &ANY_SHAPE(INT32));
    fusel_build_input(builder, "scores", &ANY_SHAPE(INT32));
    fusel_build_input(builder, "row", &ANY_SHAPE(INT32));
    fusel_build_node(builder, "sums", "cumsum", NAMES("scores"));
    fusel_build_node(builder, "best", "argmax", NAMES("sums"));
    fusel_build_int(builder, "keep_axes", 1);
    fusel_build_node(builder, "position", "cast", NAMES("best"));
    fusel_build_dtype(builder, "dtype", FUSEL_INT32);
    build_row_write(builder, "write", "table", "position", "row");
    fusel_build_node(builder, "keep", "Assign", NAMES("last_row", "row"));
    return fusel_builder_finish(builder, NULL, model);
}

static void variable_scenario(void) {
    fusel_model *model;
    fusel_call *call;
    int32_t table[] = {1, 2, 3, 4, 5, 6};
    fusel_tensor fetched = {0}, kept = {0};
    STEP(build_tables(&model));
    STEP(fusel_variable_set(model, "table", &TENSOR(table, INT32, 3, 2)));
    STEP(fusel_variable_bind(model, "table", &TENSOR(table, INT32, 3, 2)));
    STEP(fusel_prepare(model, NAMES("scores", "row"), NAMES("write"), NAMES("keep"), &call));
    fusel_tensor inputs[] = {TENSOR(((int32_t[]){1, 1, -1}), INT32, 3), TENSOR(table + 1, INT32, 2)};
    STEP(fusel_run(call, inputs, &fetched, NULL)) {
        assert_memory_equal(table, ((int32_t[]){1, 2, 3, 4, 5, 6}), sizeof table);
        assert_int_equal(fusel_variable_get(model, "last_row", &kept), FUSEL_INVALID);
    }
    assert_memory_equal(fetched.data, ((int32_t[]){1, 2, 2, 3, 5, 6}), sizeof table);
    STEP(fusel_variable_get(model, "last_row", &kept));
    assert_memory_equal(kept.data, ((int32_t[]){2, 3}), 2 * sizeof *table);
    fusel_free(fetched.data);
    fusel_free(kept.data);
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(a_graphdef_survives_each_failure) {
    sweep(graphdef_scenario);
}

TEST(an_onnx_model_with_weights_survives_each_failure) {
    Bytes weights = onnx_write_initialiser(onnx_write_tensor("w", "float32[2,2] 1 2 2 1"));
    Bytes nodes = onnx_write_nodes("p = MatMul(a, w); s = Shape(a); r = Reshape(p, s); y = Softmax(r)");
    onnx_model = onnx_write_model(
        18, JOIN(onnx_write_input("a", "float32[n,2]"), weights, nodes, onnx_write_output("y")));
    sweep(onnx_scenario);
}

TEST(variables_survive_each_failure) {
    sweep(variable_scenario);
}

int main(void) {
    for (int i = 0; i < COUNT_OF(ones); i++) ones[i] = 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graphdef_survives_each_failure),
        cmocka_unit_test_teardown(an_onnx_model_with_weights_survives_each_failure, onnx_writer_release),
        cmocka_unit_test(variables_survive_each_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
