/* The builder's own operators, against values worked out by hand. */
#include <math.h>

#include "graph/primitives.h"
#include "runtime/call.h"
#include "support/calls.h"

#define EXPECT(builder, type, ...) expect(builder, type, (const double[]){__VA_ARGS__})

static float x_values[] = {1, -2, 3, 4, 0, -6};

/* A builder with the input x, which is fed [[1, -2, 3], [4, 0, -6]], and with a few constants. */
static fusel_builder *start(void) {
    fusel_builder *builder = new_builder();
    fusel_build_input(builder, "x", &ANY_SHAPE(FLOAT32));
    fusel_build_constant(builder, "two", &SCALAR(&(float){2}, FLOAT32));
    fusel_build_constant(builder, "ids", &TENSOR(((int32_t[]){2, -3}), INT32, 2));
    fusel_build_constant(builder, "column", &TENSOR(((int64_t[]){2, 0}), INT64, 2, 1));
    return builder;
}

static fusel_builder *start_with(const char *op, const char *const *inputs) {
    fusel_builder *builder = start();
    fusel_build_node(builder, "y", op, inputs);
    return builder;
}

static fusel_status run(fusel_builder *builder, fusel_tensor *y) {
    fusel_model *model = NULL;
    fusel_call *call = NULL;
    fusel_status status = fusel_builder_finish(builder, NULL, &model);
    if (!status) status = fusel_prepare(model, NAMES("x"), NAMES("y"), NULL, &call);
    if (!status) status = fusel_run(call, &TENSOR(x_values, FLOAT32, 2, 3), y, NULL);
    fusel_call_free(call);
    fusel_model_free(model);
    return status;
}

/* The node y has this type, such as "int64[2,1]", and these elements. */
static void expect(fusel_builder *builder, const char *type, const double *elements) {
    fusel_tensor y = {0};
    assert_ok(run(builder, &y));
    Shape shape = {.rank = y.rank};
    for (int axis = 0; axis < y.rank; axis++) shape.dims[axis] = y.shape[axis];
    assert_contains(type, dtype_name(y.dtype));
    assert_contains(type, shape_text(&shape).text);
    for (int64_t i = 0; i < tensor_count(&y); i++) {
        double element = scalar_to_double(y.dtype, scalar_load(y.dtype, y.data, i));
        if (!(fabs(element - elements[i]) < 1e-5))
            fail_msg("element %d is %g, not %g", (int)i, element, elements[i]);
    }
    fusel_free(y.data);
}

static void expect_refusal(fusel_builder *builder, const char *part) {
    assert_refused(run(builder, &(fusel_tensor){0}), FUSEL_INVALID, part);
}

static fusel_builder *with_int(fusel_builder *builder, const char *key, int64_t value) {
    fusel_build_int(builder, key, value);
    return builder;
}

TEST(elementwise) {
    EXPECT(start_with("abs", NAMES("x")), "float32[2,3]", 1, 2, 3, 4, 0, 6);
    EXPECT(start_with("sub", NAMES("two", "x")), "float32[2,3]", 1, 4, -1, -2, 2, 8);
    EXPECT(start_with("floor_div", NAMES("x", "two")), "float32[2,3]", 0, -1, 1, 2, 0, -3);
    EXPECT(start_with("less", NAMES("x", "two")), "bool[2,3]", 1, 1, 0, 0, 1, 1);
    EXPECT(start_with("leaky_relu", NAMES("x")), "float32[2,3]", 1, -0.02, 3, 4, 0, -0.06);
    expect_refusal(start_with("add", NAMES("x", "column")), "'y'");
    expect_refusal(start_with("cast", NAMES("x")), "dtype");

    fusel_builder *builder = start();
    fusel_build_node(builder, "nonzero", "cast", NAMES("x"));
    fusel_build_dtype(builder, "dtype", FUSEL_BOOL);
    fusel_build_node(builder, "y", "select", NAMES("nonzero", "x", "two"));
    EXPECT(builder, "float32[2,3]", 1, -2, 3, 4, 2, -6);
}

TEST(reductions) {
    EXPECT(start_with("reduce_sum", NAMES("x")), "float32[]", 0);
    EXPECT(with_int(start_with("reduce_max", NAMES("x")), "axes", 0), "float32[3]", 4, 0, 3);
    EXPECT(with_int(with_int(start_with("mean", NAMES("x")), "axes", -1), "keep_axes", 1), "float32[2,1]",
           2. / 3, -2. / 3);
    EXPECT(start_with("variance", NAMES("x")), "float32[]", 11);
    EXPECT(with_int(start_with("argmin", NAMES("x")), "axis", 1), "int64[2]", 1, 2);
    EXPECT(with_int(start_with("cumsum", NAMES("x")), "axis", 1), "float32[2,3]", 1, -1, 2, 4, 4, -2);
    EXPECT(with_int(start_with("softmax", NAMES("x")), "axes", 0), "float32[2,3]", 0.047426, 0.119203,
           0.999877, 0.952574, 0.880797, 0.000123);
    expect_refusal(with_int(start_with("mean", NAMES("x")), "axes", 2), "axis");
}

TEST(normalize_also_gives_its_statistics) {
    EXPECT(with_int(start_with("normalize", NAMES("x", "", "two")), "axes", 0), "float32[2,3]", 1, 1, 3, 3, 3,
           1);
    fusel_builder *builder = start();
    fusel_build_node(builder, "norm", "normalize", NAMES("x"));
    BUILD_INTS(builder, "axes", 0);
    fusel_build_node(builder, "y", "concat", NAMES("norm:1", "norm:2", "norm:3"));
    EXPECT(builder, "float32[3,3]", 2.5, -1, -1.5, 2.25, 1, 20.25, 1 / 1.5, 1, 1 / 4.5);
}

TEST(shapes_come_from_attributes_and_from_tensors) {
    EXPECT(start_with("shape", NAMES("x")), "int64[2]", 2, 3);
    EXPECT(with_int(start_with("reshape", NAMES("x")), "shape", -1), "float32[6]", 1, -2, 3, 4, 0, -6);
    EXPECT(with_int(start_with("iota", NO_NAMES), "shape", 3), "int64[3]", 0, 1, 2);
    expect_refusal(with_int(start_with("broadcast", NAMES("two")), "shape", -1), "negative");

    fusel_builder *builder = start();
    fusel_build_node(builder, "width", "shape", NAMES("x"));
    fusel_build_int(builder, "axis", -1);
    fusel_build_node(builder, "y", "broadcast", NAMES("two", "width"));
    BUILD_INTS(builder, "shape", 1);
    EXPECT(builder, "float32[1,3]", 2, 2, 2);
}

TEST(views) {
    fusel_builder *builder = start_with("transpose", NAMES("x"));
    BUILD_INTS(builder, "axes", 1, 0);
    EXPECT(builder, "float32[3,2]", 1, 4, -2, 0, 3, -6);
    EXPECT(start_with("reverse", NAMES("x")), "float32[2,3]", -6, 0, 4, 3, -2, 1);
    expect_refusal(start_with("concat", NAMES("x", "")), "input 1 is not optional");
    expect_refusal(start_with("Einsum", NAMES("x", "")), "input 1 is not optional");
    EXPECT(with_int(start_with("reshape", NAMES("x", "")), "shape", 6), "float32[6]", 1, -2, 3, 4, 0, -6);
}

TEST(slices_follow_pythons_rules) {
    EXPECT(with_int(start_with("slice", NAMES("x")), "begin", -1), "float32[1,3]", 4, 0, -6);
    EXPECT(with_int(with_int(start_with("slice", NAMES("x")), "end", 2), "axes", 1), "float32[2,2]", 1, -2, 4,
           0);
    EXPECT(with_int(with_int(start_with("slice", NAMES("x")), "begin", 1), "drop_axes", 1), "float32[3]", 4,
           0, -6);
    expect_refusal(with_int(with_int(start_with("slice", NAMES("x")), "begin", 2), "drop_axes", 1), "'y'");
    expect_refusal(start_with("slice", NAMES("x")), "begin");

    fusel_builder *builder = start_with("update_slice", NAMES("x", "two"));
    BUILD_INTS(builder, "begin", 1, -1);
    BUILD_INTS(builder, "steps", 1, -2);
    EXPECT(builder, "float32[2,3]", 1, -2, 3, 2, 0, 2);
}

TEST(gathers_and_scatters) {
    EXPECT(with_int(with_int(start_with("gather", NAMES("x", "ids")), "axis", 1), "wrap", 1), "float32[2,2]",
           3, 1, -6, 4);
    expect_refusal(with_int(start_with("gather", NAMES("x", "ids")), "axis", 1), "range");
    EXPECT(with_int(start_with("gather_elements", NAMES("x", "column")), "axis", 1), "float32[2,1]", 3, 4);
    EXPECT(with_int(start_with("scatter", NAMES("x", "column", "two")), "axis", 1), "float32[2,3]", 2, -2, 2,
           2, 0, 2);
    EXPECT(with_int(with_int(start_with("scatter_elements", NAMES("x", "column", "x")), "axis", 1),
                    "accumulate", 1),
           "float32[2,3]", 1, -2, 4, 8, 0, -6);
}

TEST(matmul) {
    fusel_builder *builder = start();
    fusel_build_node(builder, "turned", "transpose", NAMES("x"));
    BUILD_INTS(builder, "axes", 1, 0);
    fusel_build_node(builder, "y", "matmul", NAMES("x", "turned"));
    EXPECT(builder, "float32[2,2]", 14, -14, -14, 52);
}

TEST(scans_sorts_and_other_ways_to_accumulate) {
    EXPECT(with_int(start_with("cumprod", NAMES("x")), "axis", 1), "float32[2,3]", 1, -2, -6, 4, 0, 0);
    EXPECT(with_int(with_int(start_with("argsort", NAMES("x")), "axis", 1), "descending", 1), "int64[2,3]", 2,
           0, 1, 0, 1, 2);
    const char *ways[] = {"mul", "pow"};
    for (int i = 0; i < 2; i++) {
        fusel_builder *builder = with_int(start_with("scatter", NAMES("x", "column", "two")), "axis", 1);
        fusel_build_string(with_int(builder, "accumulate", 1), "by", ways[i]);
        if (i == 0) EXPECT(builder, "float32[2,3]", 2, -2, 6, 8, 0, -12);
        if (i == 1) expect_refusal(builder, "'pow'");
    }
}

/* Adds x as an image of one channel, its convolution with [[1, 2]], and its maxima over 2 by 2. */
static fusel_builder *start_with_window(const char *op, const char *const *inputs) {
    fusel_builder *builder = start();
    fusel_build_constant(builder, "filter", &TENSOR(((float[]){1, 2}), FLOAT32, 1, 1, 1, 2));
    fusel_build_node(builder, "image", "reshape", NAMES("x"));
    BUILD_INTS(builder, "shape", 1, 1, 2, 3);
    fusel_build_node(builder, "convolved", "convolve", NAMES("image", "filter"));
    fusel_build_node(builder, "pooled", "max_pool", NAMES("image"));
    BUILD_INTS(builder, "sizes", 2, 2);
    fusel_build_node(builder, "y", op, inputs);
    return builder;
}

TEST(convolutions_and_their_gradients) {
    EXPECT(start_with_window("abs", NAMES("convolved")), "float32[1,1,2,2]", 3, 4, 4, 12);
    fusel_builder *builder = start_with_window("convolve_transposed", NAMES("convolved", "filter"));
    BUILD_INTS(builder, "shape", 1, 1, 2, 3);
    EXPECT(builder, "float32[1,1,2,3]", -3, -2, 8, 4, -4, -24);
    builder = start_with_window("filter_gradient", NAMES("image", "convolved"));
    BUILD_INTS(builder, "shape", 1, 1, 1, 2);
    EXPECT(builder, "float32[1,1,1,2]", 5, 90);
    builder = start_with_window("filter_gradient", NAMES("image", "convolved"));
    BUILD_INTS(builder, "shape", 1, 1, 2, 2);
    expect_refusal(builder, "but the gradient is [1,1,2,2]");
    expect_refusal(with_int(start_with_window("convolve", NAMES("image", "filter")), "strides", 1), "2 axes");
}

TEST(pools_and_their_gradients) {
    EXPECT(start_with_window("abs", NAMES("pooled:1")), "int64[1,1,1,2]", 3, 2);
    fusel_builder *builder = with_int(start_with_window("average_pool", NAMES("x")), "sizes", 2);
    EXPECT(with_int(with_int(builder, "padding", 1), "strides", 2), "float32[2,2]", 1, 0.5, 4, -3);
    builder = start_with_window("max_pool_gradient", NAMES("pooled", "pooled:1"));
    BUILD_INTS(builder, "shape", 1, 1, 2, 3);
    BUILD_INTS(builder, "sizes", 2, 2);
    EXPECT(builder, "float32[1,1,2,3]", 0, 0, 3, 4, 0, 0);
    expect_refusal(start_with_window("max_pool", NAMES("x")), "sizes");
}

TEST(assign_updates_an_input_at_a_moving_position_with_one_plan) {
    fusel_builder *builder = start();
    fusel_build_input(builder, "row", &SCALAR(NULL, INT64));
    fusel_build_node(builder, "updated", "update_slice", NAMES("x", "two", "row"));
    fusel_build_int(builder, "drop_axes", 1);
    fusel_build_node(builder, "write", "assign", NAMES("x", "updated"));
    fusel_model *model = finish_model(builder, NULL, NULL);
    fusel_call *call = prepare_call(model, NAMES("x", "row"), NO_NAMES, NAMES("write"));

    float x[3][2] = {0};
    for (int64_t row = 0; row < 3; row += 2)
        assert_ok(
            fusel_run(call, (fusel_tensor[]){TENSOR(x, FLOAT32, 3, 2), SCALAR(&row, INT64)}, NULL, NULL));
    assert_memory_equal(x, ((float[]){2, 2, 0, 0, 2, 2}), sizeof x);
    assert_int_equal(call_plans_made(call), 1);
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(assign_gives_a_variable_its_first_value) {
    fusel_builder *builder = start();
    fusel_build_variable(builder, "state", &ANY_SHAPE(FLOAT32));
    fusel_build_node(builder, "y", "assign", NAMES("state", "x"));
    fusel_model *model = finish_model(builder, NULL, NULL);
    fusel_call *call = prepare_call(model, NAMES("x"), NO_NAMES, NAMES("y"));
    assert_ok(fusel_run(call, &TENSOR(x_values, FLOAT32, 2, 3), NULL, NULL));
    float kept[6];
    assert_ok(fusel_variable_get(model, "state", &TENSOR(kept, FLOAT32, 2, 3)));
    assert_memory_equal(kept, x_values, sizeof kept);
    fusel_call_free(call);
    fusel_model_free(model);
    expect_refusal(start_with("assign", NAMES("x", "ids")), "int32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise),
        cmocka_unit_test(reductions),
        cmocka_unit_test(normalize_also_gives_its_statistics),
        cmocka_unit_test(shapes_come_from_attributes_and_from_tensors),
        cmocka_unit_test(views),
        cmocka_unit_test(slices_follow_pythons_rules),
        cmocka_unit_test(gathers_and_scatters),
        cmocka_unit_test(matmul),
        cmocka_unit_test(scans_sorts_and_other_ways_to_accumulate),
        cmocka_unit_test(convolutions_and_their_gradients),
        cmocka_unit_test(pools_and_their_gradients),
        cmocka_unit_test(assign_updates_an_input_at_a_moving_position_with_one_plan),
        cmocka_unit_test(assign_gives_a_variable_its_first_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
