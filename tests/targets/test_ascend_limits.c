/* The Ascend chips' limits on slice assignment, and the const-to-attr pass. */
#include <string.h>

#include "base/numbers.h"
#include "lower/hook.h"
#include "runtime/model.h"
#include "support/calls.h"
#include "targets/ascend/hooks.h"

/* By default v[1:3, 0:4] = value on a float32 [4,4], which every chip takes. */
typedef struct Assign {
    const char *op;
    fusel_tensor variable, value;
    int64_t begin[2], end[2], strides[2];
    int length, shrink_mask;
    bool fed_begin, int32_spec;
} Assign;

static int64_t memory[16], values[16];

static Assign assign_of(DType dtype) {
    Assign assign = {"StridedSliceAssign",
                     TENSOR(memory, FLOAT32, 4, 4),
                     TENSOR(values, FLOAT32, 2, 4),
                     {1, 0},
                     {3, 4},
                     {1, 1},
                     2,
                     0,
                     false,
                     false};
    assign.variable.dtype = assign.value.dtype = dtype;
    return assign;
}

static void build_spec(fusel_builder *builder, const Assign *assign, const char *name, const int64_t *list) {
    int32_t narrow[] = {(int32_t)list[0], (int32_t)list[1]};
    fusel_tensor spec = assign->int32_spec ? TENSOR(narrow, INT32, assign->length)
                                           : TENSOR((void *)list, INT64, assign->length);
    if (assign->fed_begin && list == assign->begin)
        fusel_build_input(builder, name, &spec);
    else
        fusel_build_constant(builder, name, &spec);
}

static fusel_model *model_of(const Assign *assign, const char *engine, const char *disabled) {
    fusel_builder *builder = new_builder();
    fusel_build_variable(builder, "v", &assign->variable);
    fusel_build_input(builder, "value", &assign->value);
    build_spec(builder, assign, "begin", assign->begin);
    build_spec(builder, assign, "end", assign->end);
    build_spec(builder, assign, "strides", assign->strides);
    bool v2 = strstr(assign->op, "V2") != NULL;
    fusel_build_node(builder, "assign", assign->op,
                     v2 ? NAMES("v", "value", "begin", "end", "strides")
                        : NAMES("v", "begin", "end", "strides", "value"));
    if (!v2) fusel_build_int(builder, "shrink_axis_mask", assign->shrink_mask);
    fusel_options *options;
    fusel_model *model;
    assert_ok(fusel_options_new(&options));
    assert_ok(fusel_options_set(options, "engine", engine));
    if (disabled) assert_ok(fusel_options_set(options, "disable-pass", disabled));
    assert_ok(fusel_builder_finish(builder, options, &model));
    fusel_options_free(options);
    assert_ok(fusel_variable_bind(model, "v", &assign->variable));
    return model;
}

/* Runs it, and gives the plan too if that is asked for. */
static fusel_status run_on(const Assign *assign, const char *engine, const char *disabled, char **plan) {
    fusel_model *model = model_of(assign, engine, disabled);
    fusel_call *call = prepare_call(model, assign->fed_begin ? NAMES("value", "begin") : NAMES("value"),
                                    NO_NAMES, NAMES("assign"));
    int32_t narrow[] = {(int32_t)assign->begin[0], (int32_t)assign->begin[1]};
    fusel_tensor inputs[] = {assign->value, assign->int32_spec
                                                ? TENSOR(narrow, INT32, assign->length)
                                                : TENSOR((void *)assign->begin, INT64, assign->length)};
    if (plan) assert_ok(fusel_explain(call, inputs, "text", plan));
    fusel_status status = fusel_run(call, inputs, NULL, NULL);
    fusel_call_free(call);
    fusel_model_free(model);
    return status;
}

static void assert_limit(Assign assign, const char *limit) {
    assert_ok(run_on(&assign, "vm", NULL, NULL));
    for (int chip = 0; chip < 2; chip++) {
        assert_refused(run_on(&assign, chip ? "sim-ascend950" : "sim-ascend-a2", NULL, NULL),
                       FUSEL_UNSUPPORTED, limit);
        assert_contains(fusel_error(), "node 'assign'");
        assert_contains(fusel_error(), "engine vm can run it");
    }
}

TEST(dtypes_differ_between_the_two_operators) {
    for (DType dtype = FUSEL_BOOL; dtype <= FUSEL_FLOAT64; dtype++) {
        bool common = dtype == FUSEL_FLOAT16 || dtype == FUSEL_BFLOAT16 || dtype == FUSEL_FLOAT32 ||
                      dtype == FUSEL_INT32;
        Assign assign = assign_of(dtype);
        if (common || dtype == FUSEL_INT16)
            assert_ok(run_on(&assign, "sim-ascend950", NULL, NULL));
        else
            assert_limit(assign, "\"dtype\"");
        assign.op = "StridedSliceAssignV2";
        assign.fed_begin = true;
        if (common || dtype == FUSEL_INT8 || dtype == FUSEL_INT64 || dtype == FUSEL_FLOAT64)
            assert_ok(run_on(&assign, "sim-ascend950", NULL, NULL));
        else
            assert_limit(assign, "\"dtype\"");
    }
}

#define CHANGED(...) (assign = assign_of(FUSEL_FLOAT32), __VA_ARGS__, assign)

TEST(each_limit_is_refused_by_name) {
    Assign assign;
    assert_limit(CHANGED(assign.length = assign.variable.rank = assign.value.rank = 0), "\"variable rank\"");
    assert_limit(CHANGED(assign.variable.shape[1] = assign.value.shape[1] = 0), "\"variable not empty\"");
    assert_limit((assign = assign_of(FUSEL_INT16), assign.fed_begin = true, assign), "\"constant spec\"");
    assert_limit((assign = assign_of(FUSEL_INT16), assign.int32_spec = true, assign), "\"int64 spec\"");
    assert_limit(CHANGED(assign.op = "StridedSliceAssignV2", assign.int32_spec = true), "\"int64 spec\"");
    assert_limit(CHANGED(assign.begin[0] = 3, assign.end[0] = 1, assign.strides[0] = -1),
                 "\"strides above 0\"");
    assert_limit(CHANGED(assign.strides[1] = 9, assign.value.shape[1] = 1), "\"stride 1 on the last axis\"");
    assert_limit(
        CHANGED(assign.shrink_mask = 1, assign.strides[0] = 2, assign.value = TENSOR(values, FLOAT32, 4)),
        "\"stride 1 on a shrunk axis\"");
    assert_limit(CHANGED(assign.value.shape[0] = 1), "\"value of the slice's shape\"");
    assert_limit(CHANGED(assign.op = "TensorStridedSliceUpdate", assign.value.rank = 0),
                 "\"value of the slice's shape\"");
}

TEST(validity_comes_before_limits) {
    Assign assign = assign_of(FUSEL_UINT8);
    assign.value.shape[1] = 3;
    assert_refused(run_on(&assign, "sim-ascend950", NULL, NULL), FUSEL_INVALID, "does not fit");
    assert_refused(run_on(&assign, "sim-ascend-a2", NULL, NULL), FUSEL_INVALID,
                   "(StridedSliceAssign): a value of shape [2,3] does not fit");
}

TEST(limits_that_need_no_values_are_listed_before_any_run) {
    Assign assign = assign_of(FUSEL_UINT8);
    assign.value = TENSOR(NULL, UINT8, FUSEL_UNKNOWN);
    fusel_model *model = model_of(&assign, "sim-ascend950", NULL);
    Context cx = {.error = &(Error){0}};
    const char *limits = model_list_limits(&cx, model->source, &ascend_simt_hook);
    assert_contains(limits, "\"dtype\": uint8");
    assert_contains(limits, "the value has rank 1, and the slice rank 2");
    assert_string_equal(model_list_limits(&cx, model->source, NULL), "");
    context_release(&cx);
    fusel_model_free(model);
}

static void assert_plan_has(Assign assign, const char *engine, const char *part) {
    char *plan;
    assert_ok(run_on(&assign, engine, NULL, &plan));
    assert_contains(plan, part);
    fusel_free(plan);
}

TEST(the_950_uses_simt_and_the_a2_attributes_and_tiles) {
    Assign assign;
    assert_plan_has(assign_of(FUSEL_FLOAT32), "sim-ascend950", "SIMT by rows on 1 core of 8 threads");
    assert_plan_has(CHANGED(assign.begin[0] = 0, assign.end[0] = assign.value.shape[0] = 4), "sim-ascend950",
                    "SIMT");
    assert_plan_has(assign_of(FUSEL_FLOAT32), "sim-ascend-a2", "assign (StridedSliceAssignD)");
    assert_plan_has(assign_of(FUSEL_FLOAT32), "sim-ascend-a2", ", tile [");
    assign = assign_of(FUSEL_FLOAT32);
    assert_refused(run_on(&assign, "sim-ascend-a2", "const-to-attr", NULL), FUSEL_UNSUPPORTED, "\"SIMT\"");
}

/* v[i].assign(value), as TensorFlow writes it. */
static Assign row_assignment(int64_t row) {
    Assign assign = assign_of(FUSEL_INT32);
    assign.value = TENSOR(values, INT32, 4);
    assign.length = assign.shrink_mask = 1;
    assign.fed_begin = assign.int32_spec = true;
    assign.begin[0] = row;
    assign.end[0] = row + 1;
    return assign;
}

TEST(a_fed_int32_index_becomes_v2_and_keeps_its_meaning) {
    static const int32_t row[] = {1, 2, 3, 4};
    for (int chip = 0; chip < 2; chip++) {
        const char *engine = chip ? "sim-ascend950" : "sim-ascend-a2";
        memset(memory, 0, sizeof memory);
        memcpy(values, row, sizeof row);
        assert_plan_has(row_assignment(-1), engine, "assign (StridedSliceAssignV2)");
        assert_memory_equal(memory, ((int32_t[16]){[12] = 1, 2, 3, 4}), 16 * sizeof *row);
        Assign outside = row_assignment(4);
        assert_refused(run_on(&outside, engine, NULL, NULL), FUSEL_INVALID, "out of range");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dtypes_differ_between_the_two_operators),
        cmocka_unit_test(each_limit_is_refused_by_name),
        cmocka_unit_test(a_fed_int32_index_becomes_v2_and_keeps_its_meaning),
        cmocka_unit_test(validity_comes_before_limits),
        cmocka_unit_test(limits_that_need_no_values_are_listed_before_any_run),
        cmocka_unit_test(the_950_uses_simt_and_the_a2_attributes_and_tiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
