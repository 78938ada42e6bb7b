#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "runtime/call.h"
#include "support/calls.h"

/* sum = reduce(x + bias, axis) and twice = x + x, with the nodes added out of order. */
static fusel_builder *sum_builder(void) {
    fusel_builder *builder = new_builder();
    fusel_build_node(builder, "sum", "Sum", NAMES("biased", "axis"));
    fusel_build_input(builder, "x", &TENSOR(NULL, FLOAT32, FUSEL_UNKNOWN, FUSEL_UNKNOWN));
    fusel_build_input(builder, "axis", &SCALAR(NULL, INT32));
    fusel_build_constant(builder, "bias", &SCALAR(&(float){1}, FLOAT32));
    fusel_build_node(builder, "biased", "add", NAMES("x", "bias"));
    fusel_build_node(builder, "twice", "add", NAMES("x", "x"));
    fusel_build_output(builder, "sum");
    fusel_build_output(builder, "twice");
    return builder;
}

static float six[] = {1, 2, 3, 4, 5, 6};

TEST(a_model_and_a_call_list_their_tensors) {
    fusel_model *model = finish_model(sum_builder(), NULL, NULL);
    assert_int_equal(fusel_model_count(model, FUSEL_INPUTS), 2);
    assert_string_equal(fusel_model_name(model, FUSEL_INPUTS, 1), "axis");
    assert_string_equal(fusel_model_name(model, FUSEL_OUTPUTS, 0), "sum");
    assert_null(fusel_model_name(model, FUSEL_OUTPUTS, 2));
    fusel_tensor type;
    assert_ok(fusel_model_describe(model, "twice:0", &type));
    assert_true(type.dtype == FUSEL_FLOAT32 && type.rank == 2 && type.shape[1] == FUSEL_UNKNOWN);
    assert_refused(fusel_model_describe(model, "thrice", &type), FUSEL_INVALID, "'thrice'");

    fusel_call *call = prepare_call(model, NULL, NAMES("twice"), NULL);
    assert_int_equal(fusel_call_count(call, FUSEL_INPUTS), 1);
    assert_string_equal(fusel_call_name(call, FUSEL_INPUTS, 0), "x");
    assert_string_equal(fusel_call_name(call, FUSEL_OUTPUTS, 0), "twice");
    assert_null(fusel_call_name(call, FUSEL_VARIABLES, 0));
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(one_plan_serves_allocated_and_given_outputs) {
    fusel_model *model = finish_model(sum_builder(), NULL, NULL);
    fusel_call *call = prepare_call(model, NULL, NULL, NULL);
    fusel_tensor inputs[] = {TENSOR(six, FLOAT32, 2, 3), SCALAR(&(int32_t){1}, INT32)}, outputs[2] = {0};
    assert_ok(fusel_run(call, inputs, outputs, NULL));
    assert_true(outputs[0].rank == 1 && outputs[0].shape[0] == 2);
    assert_memory_equal(outputs[0].data, ((float[]){9, 18}), 2 * sizeof(float));

    memset(outputs[0].data, 0, 2 * sizeof(float));
    memory_fail_after(0);
    assert_ok(fusel_run(call, inputs, outputs, NULL));
    assert_int_equal(memory_fail_after(-1), 0);
    assert_memory_equal(outputs[0].data, ((float[]){9, 18}), 2 * sizeof(float));
    assert_int_equal(call_plans_made(call), 1);

    outputs[0].shape[0] = 1;
    assert_refused(fusel_run(call, inputs, outputs, NULL), FUSEL_INVALID,
                   "output 'sum' is memory for float32 [1], and cannot take float32 [2]");
    fusel_free(outputs[0].data);
    fusel_free(outputs[1].data);
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(bad_tensors_are_refused_by_name) {
    fusel_model *model = finish_model(sum_builder(), NULL, NULL);
    fusel_call *call = prepare_call(model, NULL, NAMES("twice"), NULL);
    fusel_tensor output = {0}, far = TENSOR(six, FLOAT32, 2, 3), on_device = far;
    far.strided = true;
    far.strides[1] = INT64_MIN;
    on_device.device = FUSEL_CUDA;
    assert_refused(fusel_run(call, &TENSOR(NULL, FLOAT32, 2, 3), &output, NULL), FUSEL_MISUSE,
                   "input 'x' has no data");
    assert_refused(fusel_run(call, &TENSOR(six, NO_DTYPE, 2, 3), &output, NULL), FUSEL_MISUSE, "dtype");
    assert_refused(fusel_run(call, &TENSOR((char *)six + 1, FLOAT32, 1, 1), &output, NULL), FUSEL_MISUSE,
                   "aligned");
    assert_refused(fusel_run(call, &TENSOR(six, FLOAT32, 2, -3), &output, NULL), FUSEL_INVALID, "negative");
    assert_refused(fusel_run(call, &TENSOR(six, FLOAT32, INT64_MAX, 2), &output, NULL), FUSEL_INVALID,
                   "too large");
    assert_refused(fusel_run(call, &TENSOR(six, FLOAT32, 6), &output, NULL), FUSEL_INVALID, "'x'");
    assert_refused(fusel_run(call, &far, &output, NULL), FUSEL_INVALID, "strides");
    assert_refused(fusel_run(call, &on_device, &output, NULL), FUSEL_UNSUPPORTED, "host memory");
    assert_refused(fusel_run(call, NULL, &output, NULL), FUSEL_MISUSE, "fusel_run");
    assert_int_equal(output.dtype, FUSEL_NO_DTYPE);
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(options_refuse_what_they_do_not_know) {
    fusel_options *options;
    assert_ok(fusel_options_new(&options));
    assert_refused(fusel_options_set(options, "engine", "steam"), FUSEL_MISUSE, "vm");
    assert_refused(fusel_options_set(options, "disable-pass", "verify"), FUSEL_MISUSE, "fuse");
    assert_refused(fusel_options_set(options, "threads", "0"), FUSEL_MISUSE, "whole number");
    assert_refused(fusel_options_set(options, "memory-limit", "1G"), FUSEL_MISUSE, "whole number");
    assert_refused(fusel_options_set(options, "precision", "half"), FUSEL_MISUSE, "float32 or bfloat16");
    assert_refused(fusel_options_set(options, "colour", "red"), FUSEL_MISUSE, "'colour'");
    fusel_options_free(options);
}

TEST(the_builder_keeps_its_first_error) {
    fusel_model *model;
    fusel_builder *builder = sum_builder();
    fusel_build_node(builder, "twice", "neg", NAMES("x"));
    fusel_build_output(builder, NULL);
    assert_refused(fusel_builder_finish(builder, NULL, &model), FUSEL_INVALID, "'twice' is defined twice");
    assert_null(model);
    builder = sum_builder();
    fusel_build_node(builder, "y", "neg", NAMES("z"));
    assert_refused(fusel_builder_finish(builder, NULL, &model), FUSEL_INVALID,
                   "node 'y' (neg): there is no input named 'z'");
    builder = new_builder();
    fusel_build_int(builder, "axis", 0);
    assert_refused(fusel_builder_finish(builder, NULL, &model), FUSEL_MISUSE, "before any node");
}

TEST(an_error_names_the_file_once) {
    static const char text[] =
        "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"
        "node { name: 'y' op: 'Neg' input: 'x' }";
    char path[] = "/tmp/fusel-api-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    close(file);
    fusel_model *model;
    assert_ok(fusel_load(path, NULL, &model));
    unlink(path);
    fusel_call *call = prepare_call(model, NULL, NULL, NULL);
    assert_refused(fusel_run(call, &TENSOR(six, INT32, 6), &(fusel_tensor){0}, NULL), FUSEL_INVALID, "'x'");
    assert_memory_equal(fusel_error(), path, strlen(path));
    fusel_call_free(call);
    fusel_model_free(model);
    assert_refused(fusel_load(path, NULL, &model), FUSEL_INVALID, path);
    assert_null(strstr(strstr(fusel_error(), path) + 1, path));
}

TEST(the_memory_limit_refuses_before_allocating) {
    fusel_model *model = finish_model(sum_builder(), "memory-limit", "1000");
    fusel_call *call = prepare_call(model, NULL, NAMES("twice"), NULL);
    fusel_tensor x = TENSOR(six, FLOAT32, 1, 251), y = {0};
    x.strided = true;
    assert_refused(fusel_run(call, &x, &y, NULL), FUSEL_NO_MEMORY, "past the limit of 1000");
    x.shape[1] = 200;
    assert_ok(fusel_run(call, &x, &y, NULL));
    fusel_free(y.data);
    fusel_call_free(call);
    fusel_model_free(model);
}

enum { LARGE = 1 << 20 };

static void *lend(void *user, int output, const fusel_tensor *type, size_t bytes) {
    assert_true(output == 0 && type->shape[1] == LARGE && bytes == LARGE * sizeof(float));
    return user;
}

static void in_turn(void *host, int wanted, fusel_work *work, void *argument) {
    *(int *)host = wanted;
    for (int worker = wanted - 1; worker >= 0; worker--) work(argument, worker, wanted);
}

TEST(a_host_lends_memory_and_threads_and_can_interrupt) {
    static float x[LARGE] = {[LARGE - 1] = 4}, lent[LARGE];
    int workers = 0, interrupt = 0;
    fusel_options *options;
    fusel_model *model;
    assert_ok(fusel_options_new(&options));
    assert_ok(fusel_options_set_parallel_for(options, in_turn, &workers));
    assert_ok(fusel_builder_finish(sum_builder(), options, &model));
    fusel_options_free(options);
    fusel_call *call = prepare_call(model, NULL, NAMES("twice"), NULL);
    fusel_host host = {sizeof host, lent, lend, .threads = 3, .interrupt = &interrupt};
    fusel_tensor input = TENSOR(x, FLOAT32, 1, LARGE), output = {0};
    assert_ok(fusel_run(call, &input, &output, &host));
    assert_true(output.data == lent && lent[LARGE - 1] == 8 && workers == 3);
    interrupt = 1;
    assert_int_equal(fusel_run(call, &input, &output, &host), FUSEL_INTERRUPTED);
    interrupt = 0;
    host.user = NULL;
    assert_refused(fusel_run(call, &input, &(fusel_tensor){0}, &host), FUSEL_NO_MEMORY, "the host");
    assert_refused(fusel_run(call, &input, &output, &(fusel_host){0}), FUSEL_MISUSE, "size");
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(a_plan_needs_data_only_where_a_shape_depends_on_it) {
    fusel_model *model = finish_model(sum_builder(), NULL, NULL);
    fusel_call *call = prepare_call(model, NULL, NAMES("sum"), NULL);
    fusel_tensor inputs[] = {TENSOR(NULL, FLOAT32, 4, 7), SCALAR(NULL, INT32)};
    Plan plan;
    assert_refused(call_plan(call, inputs, &plan), FUSEL_INVALID,
                   "node 'sum' (Sum): needs the values of 'axis'");
    inputs[1].data = &(int32_t){1};
    assert_ok(call_plan(call, inputs, &plan));
    assert_int_equal(plan.schedule->kernel_count, 1);
    plan_release(&plan);
    fusel_call_free(call);
    fusel_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_and_a_call_list_their_tensors),
        cmocka_unit_test(one_plan_serves_allocated_and_given_outputs),
        cmocka_unit_test(bad_tensors_are_refused_by_name),
        cmocka_unit_test(options_refuse_what_they_do_not_know),
        cmocka_unit_test(the_builder_keeps_its_first_error),
        cmocka_unit_test(an_error_names_the_file_once),
        cmocka_unit_test(the_memory_limit_refuses_before_allocating),
        cmocka_unit_test(a_host_lends_memory_and_threads_and_can_interrupt),
        cmocka_unit_test(a_plan_needs_data_only_where_a_shape_depends_on_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
