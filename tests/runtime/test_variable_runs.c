#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "runtime/call.h"
#include "support/calls.h"

#define ASSERT_HOLDS(model, name, ...) \
    assert_holds(model, name, (int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}))

static void assert_holds(fusel_model *model, const char *name, const int32_t *expected, size_t bytes) {
    fusel_tensor value = {0};
    assert_ok(fusel_variable_get(model, name, &value));
    assert_int_equal(tensor_count(&value) * sizeof *expected, bytes);
    assert_memory_equal(value.data, expected, bytes);
    fusel_free(value.data);
}

/* "write" is table[position] = value, and follows "count", which is steps += 1. */
static fusel_model *table_model(void) {
    fusel_builder *builder = new_builder();
    fusel_build_variable(builder, "table", &TENSOR(NULL, INT32, FUSEL_UNKNOWN));
    fusel_build_variable(builder, "steps", &TENSOR(NULL, INT32, 1));
    fusel_build_input(builder, "position", &TENSOR(NULL, INT32, 1));
    fusel_build_input(builder, "value", &ANY_SHAPE(INT32));
    fusel_build_constant(builder, "one", &TENSOR(&(int32_t){1}, INT32, 1));
    fusel_build_node(builder, "count", "AssignAdd", NAMES("steps", "one"));
    fusel_build_node(builder, "late_value", "Identity", NAMES("value", "^count"));
    build_row_write(builder, "write", "table", "position", "late_value");
    fusel_build_node(builder, "next", "add", NAMES("position", "one"));
    build_row_write(builder, "write_next", "table", "next", "value");
    build_row_write(builder, "append", "table", "count", "value");
    fusel_build_node(builder, "replace", "Assign", NAMES("table", "value"));
    fusel_build_int(builder, "validate_shape", 0);
    fusel_build_node(builder, "quotient", "div", NAMES("value", "table"));
    fusel_build_node(builder, "late_quotient", "div", NAMES("value", "write"));
    fusel_model *model = finish_model(builder, NULL, NULL);
    assert_ok(fusel_variable_set(model, "steps", &TENSOR(&(int32_t){0}, INT32, 1)));
    return model;
}

static fusel_model *filled_table_model(void) {
    fusel_model *model = table_model();
    assert_ok(fusel_variable_set(model, "table", &TENSOR(((int32_t[]){1, 2, 0, 4}), INT32, 4)));
    return model;
}

static fusel_status run_with(fusel_call *call, int32_t position, int32_t value) {
    fusel_tensor output = {0};
    fusel_status status =
        fusel_run(call, (fusel_tensor[]){TENSOR(&position, INT32, 1), SCALAR(&value, INT32)}, &output, NULL);
    fusel_free(output.data);
    return status;
}

#define FEEDS NAMES("position", "value")

TEST(a_variable_is_set_read_and_bound) {
    fusel_model *model = table_model();
    int32_t memory[] = {1, 2, 3, 4};
    fusel_tensor forwards = TENSOR(memory, INT32, 4), backwards = TENSOR(memory + 3, INT32, 4);
    backwards.strided = true;
    backwards.strides[0] = -1;
    assert_refused(fusel_variable_get(model, "table", &forwards), FUSEL_INVALID,
                   "variable 'table' has no value");
    assert_refused(fusel_variable_set(model, "value", &forwards), FUSEL_INVALID, "no variable named 'value'");
    assert_refused(fusel_variable_set(model, "steps", &forwards), FUSEL_INVALID, "declared as int32 [1]");
    assert_refused(fusel_variable_bind(model, "table", &TENSOR(memory, FLOAT32, 4)), FUSEL_INVALID,
                   "float32");
    assert_ok(fusel_variable_set(model, "table:0", &backwards));
    memory[0] = 9;
    ASSERT_HOLDS(model, "table", 4, 3, 2, 1);
    assert_ok(fusel_variable_bind(model, "table", &backwards));
    assert_ok(fusel_variable_get(model, "table", &forwards));
    ASSERT_HOLDS(model, "table", 9, 2, 3, 4);
    fusel_model_free(model);
}

TEST(an_assignment_gives_a_first_value_or_a_new_shape) {
    fusel_model *model = table_model();
    fusel_call *write = prepare_call(model, FEEDS, NO_NAMES, NAMES("write"));
    fusel_call *replace = prepare_call(model, NAMES("value"), NO_NAMES, NAMES("replace"));
    assert_refused(run_with(write, 0, 7), FUSEL_INVALID, "'table'");
    ASSERT_HOLDS(model, "steps", 0);
    int32_t values[] = {5, 6, 7}, memory[2] = {0};
    for (int64_t length = 3; length >= 0; length--) {
        assert_ok(fusel_run(replace, &TENSOR(values, INT32, length), NULL, NULL));
        assert_holds(model, "table", values, (size_t)length * sizeof *values);
    }
    assert_ok(fusel_variable_set(model, "table", &TENSOR(memory, INT32, 2)));
    assert_ok(fusel_run(replace, &TENSOR(values, INT32, 3), NULL, NULL));
    assert_ok(fusel_variable_bind(model, "table", &TENSOR(memory, INT32, 2)));
    assert_refused(fusel_run(replace, &TENSOR(values, INT32, 3), NULL, NULL), FUSEL_INVALID,
                   "cannot take int32 [3]");
    assert_ok(fusel_run(replace, &TENSOR(values, INT32, 2), NULL, NULL));
    assert_memory_equal(memory, values, sizeof memory);
    fusel_call_free(write);
    fusel_call_free(replace);
    fusel_model_free(model);
}

TEST(a_position_that_is_fed_computed_or_held_needs_one_plan_and_no_memory) {
    static const struct {
        const char *target;
        int32_t expected[4];
    } cases[] = {{"write", {10, 11, 12, 4}}, {"write_next", {1, 10, 11, 12}}, {"append", {1, 10, 11, 12}}};
    for (int i = 0; i < 3; i++) {
        fusel_model *model = filled_table_model();
        fusel_call *call = prepare_call(model, FEEDS, NO_NAMES, NAMES(cases[i].target));
        assert_ok(run_with(call, 0, 10));
        memory_fail_after(0);
        assert_ok(run_with(call, 1, 11));
        assert_ok(run_with(call, 2, 12));
        assert_int_equal(memory_fail_after(-1), 0);
        assert_int_equal(call_plans_made(call), 1);
        assert_holds(model, "table", cases[i].expected, sizeof cases[i].expected);
        fusel_call_free(call);
        fusel_model_free(model);
    }
}

TEST(a_position_out_of_range_changes_nothing_with_or_without_a_cached_plan) {
    fusel_model *model = filled_table_model();
    fusel_call *call = prepare_call(model, FEEDS, NO_NAMES, NAMES("write"));
    char first_refusal[256];
    assert_refused(run_with(call, 4, 7), FUSEL_INVALID, "node 'write' (StridedSliceAssign): slice entry 0");
    snprintf(first_refusal, sizeof first_refusal, "%s", fusel_error());
    assert_ok(run_with(call, -1, 7));
    assert_refused(run_with(call, 4, 8), FUSEL_INVALID, first_refusal);
    ASSERT_HOLDS(model, "table", 1, 2, 0, 7);
    ASSERT_HOLDS(model, "steps", 1);
    assert_ok(run_with(call, 0, 9));
    assert_int_equal(call_plans_made(call), 1);
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(a_data_error_admits_a_write_that_came_before_it) {
    fusel_model *model = filled_table_model();
    fusel_call *independent = prepare_call(model, FEEDS, NAMES("quotient"), NAMES("count"));
    fusel_call *dependent = prepare_call(model, FEEDS, NAMES("late_quotient"), NULL);
    assert_refused(run_with(independent, 0, 7), FUSEL_INVALID, "division by zero");
    assert_null(strstr(fusel_error(), "changed"));
    ASSERT_HOLDS(model, "steps", 0);
    assert_refused(run_with(dependent, 0, 7), FUSEL_INVALID, "have already been changed");
    ASSERT_HOLDS(model, "table", 7, 2, 0, 4);
    fusel_call_free(independent);
    fusel_call_free(dependent);
    fusel_model_free(model);
}

TEST(a_fetched_variable_is_a_copy) {
    fusel_model *model = filled_table_model();
    fusel_call *call = prepare_call(model, FEEDS, NAMES("write"), NULL);
    fusel_tensor inputs[] = {TENSOR(&(int32_t){2}, INT32, 1), SCALAR(&(int32_t){3}, INT32)}, fetched = {0};
    assert_ok(fusel_run(call, inputs, &fetched, NULL));
    assert_ok(run_with(call, 0, 9));
    assert_memory_equal(fetched.data, ((int32_t[]){1, 2, 3, 4}), 4 * sizeof(int32_t));
    ASSERT_HOLDS(model, "table", 9, 2, 3, 4);
    fusel_free(fetched.data);
    fusel_call_free(call);
    fusel_model_free(model);
}

/* Only the end of the mapping can be touched, so this also shows that it costs the slice. */
TEST(a_position_may_lie_past_32_bits) {
    int64_t size = INT64_C(5) << 30, position = size - 3;
    int8_t *memory = mmap(NULL, (size_t)size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) skip();
    assert_int_equal(mprotect(memory + size - HUGE_PAGE, HUGE_PAGE, PROT_READ | PROT_WRITE), 0);
    fusel_builder *builder = new_builder();
    fusel_build_variable(builder, "table", &ANY_SHAPE(INT8));
    fusel_build_input(builder, "position", &TENSOR(NULL, INT64, 1));
    fusel_build_constant(builder, "value", &SCALAR(&(int8_t){7}, INT8));
    fusel_build_node(builder, "updated", "update_slice", NAMES("table", "value", "position"));
    fusel_build_int(builder, "drop_axes", 1);
    fusel_build_node(builder, "write", "assign", NAMES("table", "updated"));
    fusel_model *model = finish_model(builder, "memory-limit", "4096");
    assert_ok(fusel_variable_bind(model, "table", &TENSOR(memory, INT8, size)));
    fusel_call *call = prepare_call(model, NULL, NO_NAMES, NAMES("write"));
    assert_ok(fusel_run(call, &TENSOR(&position, INT64, 1), NULL, NULL));
    assert_memory_equal(memory + size - 4, ((int8_t[]){0, 7, 0, 0}), 4);
    fusel_call_free(call);
    fusel_model_free(model);
    munmap(memory, (size_t)size);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_variable_is_set_read_and_bound),
        cmocka_unit_test(an_assignment_gives_a_first_value_or_a_new_shape),
        cmocka_unit_test(a_position_that_is_fed_computed_or_held_needs_one_plan_and_no_memory),
        cmocka_unit_test(a_position_out_of_range_changes_nothing_with_or_without_a_cached_plan),
        cmocka_unit_test(a_data_error_admits_a_write_that_came_before_it),
        cmocka_unit_test(a_fetched_variable_is_a_copy),
        cmocka_unit_test(a_position_may_lie_past_32_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
