/* The runtime on a GPU: where tensors live, streams, faults, and memory running out. */
#include <pthread.h>

#include "base/memory.h"
#include "base/thread_state.h"
#include "engines/cuda/compiler.h"
#include "engines/cuda/constants.h"
#include "engines/cuda/gpu.h"
#include "runtime/call.h"
#include "support/calls.h"
#include "support/gpu_case.h"
#include "support/random_program.h"
#include "support/text_model.h"

static Error error;
static Context cx = {.error = &error};
static StandIn *stand_in;

static void free_call(void *call) {
    fusel_call_free(call);
}

static int release(void **state) {
    if (stand_in) stand_in->byte_limit = 0, stand_in->capturing = NULL;
    context_release(&cx);
    return text_model_release(state);
}

static fusel_model *any_cuda_model(const char *nodes) {
    fusel_options *options = NULL;
    assert_ok(fusel_options_new(&options));
    assert_ok(fusel_options_set(options, "engine", "cuda"));
    fusel_model *model = text_model(nodes, options);
    fusel_options_free(options);
    return model;
}

static fusel_model *cuda_model(const char *nodes) {
    if (!has_gpu()) skip();
    return any_cuda_model(nodes);
}

static fusel_call *call_of(fusel_model *model, const char *const *feeds, const char *const *fetches,
                           const char *const *targets) {
    fusel_call *call = prepare_call(model, feeds, fetches, targets);
    assert_true(context_defer(&cx, free_call, call));
    return call;
}

static size_t tensor_bytes(const fusel_tensor *tensor) {
    return (size_t)tensor_count(tensor) * fusel_dtype_size(tensor->dtype);
}

static fusel_tensor on_gpu(const char *text) {
    fusel_tensor tensor = text_tensor(text);
    tensor.data = copy_to_gpu(&cx, tensor.data, tensor_bytes(&tensor));
    tensor.device = FUSEL_CUDA;
    return tensor;
}

static void assert_on_gpu(fusel_tensor tensor, const char *expected) {
    assert_int_equal(tensor.device, FUSEL_CUDA);
    void *copy = context_alloc(&cx, tensor_bytes(&tensor), 1);
    copy_from_gpu(copy, tensor.data, tensor_bytes(&tensor));
    tensor.data = copy, tensor.device = FUSEL_HOST;
    assert_tensor_is(&tensor, expected);
}

static void assert_variable(fusel_model *model, const char *name, const char *expected) {
    fusel_tensor value = {0};
    assert_ok(fusel_variable_get(model, name, &value));
    assert_tensor_is(&value, expected);
    fusel_free(value.data);
}

static void set_variable(fusel_model *model, const char *name, fusel_tensor value) {
    assert_ok(fusel_variable_set(model, name, &value));
}

/* CU_STREAM_PER_THREAD, which is a stream that nobody has to make. */
static fusel_host with_stream(void) {
    return (fusel_host){sizeof(fusel_host), .stream = (void *)2, .has_stream = true};
}

#define DOUBLED "x = input float32[...]; y = add(x, x)"
#define CACHE                                                                                         \
    "v = variable float32[3,2]; at = input int32[1]; row = input float32[2]; one = const int32[1] 1;" \
    "write = StridedSliceAssign(v, at, at, one, row) shrink_axis_mask=1"
#define LOOKUP                                                                                             \
    "v = variable float32[2]; table = input float32[3]; ids = input int64[2]; found = gather(table, ids);" \
    "seven = const float32[2] 7 7; write = assign(v, seven)"

TEST(without_a_gpu_a_run_is_refused_but_can_be_explained) {
    fusel_model *model = any_cuda_model(DOUBLED);
    char *text = NULL;
    assert_ok(fusel_explain(call_of(model, NAMES("x"), NAMES("y"), NULL), &TENSOR(NULL, FLOAT32, 9), "text",
                            &text));
    assert_contains(text, "add");
    fusel_free(text);
    if (!has_gpu()) assert_refuses(model, "x = float32[1] 1", "y", FUSEL_UNSUPPORTED, "needs an NVIDIA GPU");
}

TEST(host_tensors_are_copied_with_their_strides) {
    fusel_call *call = call_of(cuda_model(DOUBLED), NAMES("x"), NAMES("y"), NULL);
    float data[40], results[40] = {0};
    for (int i = 0; i < 40; i++) data[i] = (float)i;
    fusel_tensor x = TENSOR(&data[39], FLOAT32, 20), y = TENSOR(results, FLOAT32, 20);
    x.strided = y.strided = true, x.strides[0] = -2, y.strides[0] = 2;
    assert_ok(fusel_run(call, &x, &y, NULL));
    for (int i = 0; i < 40; i++) assert_true(results[i] == (i % 2 ? 0 : 2 * data[39 - i]));
    x = TENSOR(data, FLOAT32, 40);
    assert_ok(fusel_run(call, &x, &x, NULL));
    assert_true(data[39] == 78);
}

TEST(device_tensors_are_used_in_place_at_any_alignment_and_overlap) {
    fusel_call *call = call_of(cuda_model(DOUBLED), NAMES("x"), NAMES("y"), NULL);
    fusel_tensor all = on_gpu("float32[9] 1 2 3 4 5 6 7 8 9"), x = all, y = all;
    x.shape[0] = y.shape[0] = 8;
    int64_t copies = stand_in ? stand_in->copies : 0;
    assert_ok(fusel_run(call, &x, &y, NULL));
    if (stand_in) assert_int_equal(stand_in->copies, copies);
    assert_on_gpu(all, "float32[9] 2 4 6 8 10 12 14 16 9");
    y.data = (float *)all.data + 1;
    assert_ok(fusel_run(call, &x, &y, NULL));
    assert_on_gpu(all, "float32[9] 2 4 8 12 16 20 24 28 32");
}

TEST(variables_stay_on_the_device_and_take_values_from_anywhere) {
    fusel_model *model = cuda_model(
        CACHE "; u = variable float32[?]; any = input float32[?]; grow = Assign(u, any) validate_shape=0");
    set_variable(model, "v", text_tensor("float32[3,2] 0 0 0 0 0 0"));
    assert_runs(model, "at = int32[1] 2; row = float32[2] 1 2", "^write");
    int64_t copies = stand_in ? stand_in->copies : 0;
    assert_runs(model, "at = int32[1] 0; row = float32[2] 3 4", "^write");
    if (stand_in) assert_int_equal(stand_in->copies, copies);
    assert_variable(model, "v", "float32[3,2] 3 4 0 0 1 2");

    fusel_tensor turned = on_gpu("float32[3,2] 1 2 3 4 5 6");
    turned.strided = true, turned.strides[0] = 1, turned.strides[1] = 3;
    set_variable(model, "v", turned);
    assert_runs(model, "at = int32[1] 1; row = float32[2] 8 9", "^write");
    assert_ok(fusel_variable_get(model, "v", &turned));
    turned.strided = false;
    assert_on_gpu(turned, "float32[3,2] 1 8 3 4 9 6");

    assert_runs(model, "any = float32[1] 1", "^grow");
    assert_runs(model, "any = float32[2] 5 6", "^grow");
    assert_variable(model, "u", "float32[2] 5 6");
}

TEST(a_variable_can_be_bound_to_either_memory) {
    fusel_model *model = cuda_model(CACHE);
    fusel_tensor host = text_tensor("float32[3,2] 1 1 1 1 1 1"), device = on_gpu("float32[3,2] 2 2 2 2 2 2");
    assert_ok(fusel_variable_bind(model, "v", &host));
    assert_runs(model, "at = int32[1] 1; row = float32[2] 8 9", "^write");
    assert_ok(fusel_variable_bind(model, "v", &device));
    assert_runs(model, "at = int32[1] 2; row = float32[2] 8 9", "^write");
    assert_tensor_is(&host, "float32[3,2] 1 1 8 9 1 1");
    assert_on_gpu(device, "float32[3,2] 2 2 2 2 8 9");
}

TEST(bind_reads_a_device_tensor_anew_in_every_run) {
    fusel_model *model = cuda_model(CACHE);
    fusel_call *call = call_of(model, NAMES("at", "row"), NO_NAMES, NAMES("write"));
    set_variable(model, "v", text_tensor("float32[3,2] 0 0 0 0 0 0"));
    fusel_host host = with_stream();
    assert_ok(fusel_run(call, (fusel_tensor[]){on_gpu("int32[1] 1"), on_gpu("float32[2] 1 2")}, NULL, &host));
    assert_ok(fusel_run(call, (fusel_tensor[]){on_gpu("int32[1] 2"), on_gpu("float32[2] 3 4")}, NULL, &host));
    assert_refused(
        fusel_run(call, (fusel_tensor[]){on_gpu("int32[1] 3"), on_gpu("float32[2] 5 6")}, NULL, &host),
        FUSEL_INVALID, "'write'");
    assert_variable(model, "v", "float32[3,2] 0 0 1 2 3 4");
}

TEST(a_warm_call_on_a_stream_can_be_captured) {
    if (!stand_in) skip();
    fusel_model *model =
        cuda_model("x = input float32[2,2]; k = input float32[]; ids = input int64[2];"
                   "w = const float32[2,2] 1 2 3 4; p = matmul(x, w); s = mul(p, k); y = gather(s, ids)");
    fusel_call *call = call_of(model, NAMES("x", "k", "ids"), NAMES("y"), NULL);
    float factor = 2;
    fusel_tensor inputs[] = {on_gpu("float32[2,2] 1 0 0 1"), SCALAR(&factor, FLOAT32),
                             on_gpu("int64[2] 1 0")};
    fusel_tensor y = on_gpu("float32[2,2] 0 0 0 0");
    fusel_host host = with_stream();
    assert_ok(fusel_run(call, inputs, &y, &host));
    assert_on_gpu(y, "float32[2,2] 6 8 2 4");

    int holders = call->idle->current->holders;
    factor = 10;
    stand_in->capturing = host.stream;
    memory_fail_after(0);
    fusel_status status = fusel_run(call, inputs, &y, &host);
    memory_fail_after(-1);
    stand_in->capturing = NULL;
    assert_ok(status);
    assert_ptr_equal(stand_in->last_stream, host.stream);
    assert_on_gpu(y, "float32[2,2] 6 8 2 4");
    /* So the cache cannot free the constants that a replay reads. */
    assert_int_equal(call->idle->current->holders, holders + 1);
    factor = 0;
    stand_in->replay();
    assert_on_gpu(y, "float32[2,2] 30 40 10 20");
}

static void *lend(void *user, int output, const fusel_tensor *type, size_t bytes) {
    assert_int_equal(type->device, FUSEL_CUDA);
    *(int *)user += output < 0;
    return copy_to_gpu(&cx, context_alloc(&cx, bytes, 1), bytes);
}

TEST(the_hosts_allocator_gives_outputs_and_workspace) {
    fusel_model *model = cuda_model("x = input float32[2,2]; p = matmul(x, x); y = neg(p)");
    int workspaces = 0;
    fusel_host host = with_stream();
    host.allocate = lend, host.user = &workspaces;
    fusel_tensor x = on_gpu("float32[2,2] 1 2 3 4"), y = {0};
    assert_ok(fusel_run(call_of(model, NAMES("x"), NAMES("y"), NULL), &x, &y, &host));
    assert_int_equal(workspaces, 1);
    assert_on_gpu(y, "float32[2,2] -7 -10 -15 -22");
}

TEST(a_fault_names_its_node_and_leaves_variables_alone) {
    fusel_model *model = cuda_model(LOOKUP "; zero = sub(ids, ids); quotient = div(ids, zero)");
    set_variable(model, "v", text_tensor("float32[2] 1 2"));
    assert_refuses(model, "table = float32[3] 4 5 6; ids = int64[2] 0 3", "found; ^write", FUSEL_INVALID,
                   "'found'");
    assert_refuses(model, "ids = int64[2] 0 3", "quotient; ^write", FUSEL_INVALID, "division by zero");
    assert_variable(model, "v", "float32[2] 1 2");
    assert_runs(model, "table = float32[3] 4 5 6; ids = int64[2] 0 2", "found = float32[2] 4 6; ^write");
    assert_variable(model, "v", "float32[2] 7 7");
}

TEST(a_first_run_leaves_the_capture_of_another_stream_alone) {
    if (!stand_in) skip();
    fusel_model *model =
        cuda_model("x = input float32[2,2]; v = variable float32[2,2]; w = const float32[2,2] 1 2 3 4;"
                   "p = matmul(x, w); y = sub(p, v)");
    set_variable(model, "v", text_tensor("float32[2,2] 1 1 1 1"));
    fusel_tensor x = on_gpu("float32[2,2] 1 0 0 1"), y = on_gpu("float32[2,2] 0 0 0 0");
    fusel_host host = with_stream();
    fusel_call *call = prepare_call(model, NAMES("x"), NAMES("y"), NULL);
    stand_in->capturing = &host;
    fusel_status status = fusel_run(call, &x, &y, &host);
    fusel_call_free(call);
    stand_in->capturing = NULL;
    assert_ok(status);
    assert_on_gpu(y, "float32[2,2] 0 1 2 3");
}

TEST(a_run_that_would_wait_is_refused_before_it_spoils_a_capture) {
    if (!stand_in) skip();
    fusel_call *call = call_of(cuda_model(DOUBLED), NAMES("x"), NAMES("y"), NULL);
    fusel_tensor x = on_gpu("float32[1] 1");
    fusel_host host = with_stream();
    stand_in->capturing = host.stream;
    assert_refused(fusel_run(call, &x, &(fusel_tensor){0}, &host), FUSEL_UNSUPPORTED, "cannot be captured");
}

typedef struct Queued {
    fusel_call *call;
    fusel_tensor x, y;
} Queued;

static void *queue_a_run(void *argument) {
    Queued *queued = argument;
    fusel_host host = with_stream();
    return fusel_run(queued->call, &queued->x, &queued->y, &host) ? NULL : argument;
}

static void queue_in_a_thread(Queued *queued) {
    pthread_t thread;
    void *result = NULL;
    assert_true(!pthread_create(&thread, NULL, queue_a_run, queued) && !pthread_join(thread, &result) &&
                result);
}

TEST(each_threads_own_stream_has_its_own_workspace_but_few_are_kept) {
    fusel_call *call = call_of(cuda_model("x = input float32[2,2]; p = matmul(x, x); y = neg(p)"), NAMES("x"),
                               NAMES("y"), NULL);
    Queued first = {call, on_gpu("float32[2,2] 1 2 3 4"), on_gpu("float32[2,2] 0 0 0 0")};
    Queued second = {call, on_gpu("float32[2,2] 2 0 0 2"), on_gpu("float32[2,2] 0 0 0 0")};
    queue_in_a_thread(&first);
    queue_in_a_thread(&second);
    assert_on_gpu(first.y, "float32[2,2] -7 -10 -15 -22");
    assert_on_gpu(second.y, "float32[2,2] -4 0 0 -4");
    if (!stand_in) return;
    first.call = call_of(
        cuda_model(
            "x = input float32[2,2]; k = const float32[2,2] 1 1 1 1; s = add(x, k); y = cumsum(s) axis=0"),
        NAMES("x"), NAMES("y"), NULL);
    for (int i = 0; i < 20; i++) queue_in_a_thread(&first);
    int64_t held = stand_in->bytes_held, allocations = stand_in->allocations;
    for (int i = 0; i < 20; i++) queue_in_a_thread(&first);
    assert_true(stand_in->allocations > allocations && stand_in->bytes_held == held);
}

TEST(a_warm_plan_is_one_graph_that_follows_its_addresses) {
    fusel_model *model =
        cuda_model("x = input float32[4]; a = cumsum(x) axis=0; b = cumsum(a) axis=0; y = neg(b)");
    int64_t graphs = stand_in ? stand_in->graphs_held : 0;
    fusel_call *call = prepare_call(model, NAMES("x"), NAMES("y"), NULL);
    fusel_tensor x = on_gpu("float32[4] 1 1 1 1"), y = on_gpu("float32[4] 0 0 0 0"),
                 other = on_gpu("float32[4] 2 0 0 0");
    fusel_tensor z = on_gpu("float32[4] 0 0 0 0");
    fusel_host host = with_stream();
    for (int i = 0; i < 3; i++) assert_ok(fusel_run(call, &other, &y, &host));
    StandIn before = stand_in ? *stand_in : (StandIn){0};
    assert_ok(fusel_run(call, &x, &y, &host));
    assert_ok(fusel_run(call, &other, &z, &host));
    assert_ok(fusel_run(call, &other, &z, &host));
    assert_on_gpu(y, "float32[4] -1 -3 -6 -10");
    assert_on_gpu(z, "float32[4] -2 -4 -6 -8");
    fusel_call_free(call);
    if (!stand_in) return;
    assert_int_equal(stand_in->launches, before.launches);
    assert_int_equal(stand_in->graph_launches - before.graph_launches, 3);
    assert_int_equal(stand_in->node_changes - before.node_changes, 1 + 2);
    assert_int_equal(stand_in->graphs_held, graphs);
}

TEST(an_interrupt_stops_nvrtc) {
    GpuCompiler compiler;
    if (!has_gpu()) skip();
    assert_true(gpu_compiler_find(&cx, gpu_architecture(0), &compiler));
    if (!compiler.nvrtc->nvrtcSetFlowCallback) skip();
    ThreadState previous = thread_state_enter(&(int){1});
    bool built = gpu_compile(&cx, &compiler, "", &(Bytes){0});
    thread_state_leave(&previous);
    assert_false(built);
    assert_int_equal(error.status, FUSEL_INTERRUPTED);
    error_clear(&error);
}

TEST(a_run_follows_its_tensors_to_their_gpu) {
    if (!stand_in) skip();
    fusel_call *call = call_of(cuda_model("x = input float32[2]; w = const float32[2] 1 2; y = add(x, w)"),
                               NAMES("x"), NAMES("y"), NULL);
    fusel_tensor first = on_gpu("float32[2] 1 1"), second = first;
    second.data = gpu_allocate(second.device_index = 1, 8, &error);
    assert_true(gpu_copy_now(1, second.data, (float[]){5, 5}, 8, &error));
    float results[2];
    assert_ok(fusel_run(call, &first, &TENSOR(results, FLOAT32, 2), NULL));
    assert_ok(fusel_run(call, &second, &TENSOR(results, FLOAT32, 2), NULL));
    assert_true(results[0] == 6 && results[1] == 7);
    assert_refused(fusel_run(call, &first, &second, NULL), FUSEL_INVALID,
                   "is on GPU 1, and input 'x' on GPU 0");
    gpu_free(1, second.data);
    second.device_index = STAND_IN_GPUS;
    assert_refused(fusel_run(call, &second, &second, NULL), FUSEL_INVALID, "there is no GPU 2");
}

TEST(plans_share_weights_and_sizes_share_kernels) {
    if (!stand_in) skip();
    fusel_model *model =
        cuda_model("x = input float32[?,8]; w = const float32[8] 1 2 3 4 5 6 7 8; y = mul(x, w)");
    fusel_call *call = call_of(model, NAMES("x"), NAMES("y"), NULL);
    fusel_tensor x = TENSOR(copy_to_gpu(&cx, context_alloc(&cx, 8000, 4), 32000), FLOAT32, 2, 8);
    x.device = FUSEL_CUDA;
    StandIn before = *stand_in;
    for (; x.shape[0] <= 1000; x.shape[0] += 7) assert_ok(fusel_run(call, &x, &x, NULL));
    assert_int_equal(stand_in->allocations - before.allocations, 1);
    assert_in_range(stand_in->builds - before.builds, 0, 2);
}

static fusel_status run_everything(fusel_model *model) {
    fusel_call *call = NULL;
    fusel_tensor inputs[] = {TENSOR(((float[]){4, 5, 6}), FLOAT32, 3), TENSOR(((int64_t[]){0, 2}), INT64, 2)};
    float found[2] = {0};
    fusel_status status = fusel_prepare(model, NAMES("table", "ids"), NAMES("found"), NAMES("write"), &call);
    if (!status) status = fusel_run(call, inputs, &TENSOR(found, FLOAT32, 2), NULL);
    fusel_call_free(call);
    assert_true(status ? status == FUSEL_NO_MEMORY : found[1] == 6);
    return status;
}

TEST(running_out_of_either_memory_is_an_error_and_leaks_nothing) {
    if (!stand_in) skip();
    int64_t held = stand_in->bytes_held, refusals = 0;
    fusel_model *model = cuda_model(LOOKUP);
    set_variable(model, "v", text_tensor("float32[2] 1 2"));
    for (stand_in->byte_limit = held + 4; run_everything(model); stand_in->byte_limit += 4, refusals++)
        assert_variable(model, "v", "float32[2] 1 2");
    assert_true(refusals > 2);
    stand_in->byte_limit = 0;
    for (int64_t successes = 0, left = -1; left < 0; successes++) {
        memory_fail_after(successes);
        run_everything(model);
        left = memory_fail_after(-1);
    }
    text_model_release(state);
    assert_int_equal(stand_in->bytes_held, held);
}

static void *run_many(void *call) {
    for (int length = 1; length <= 60; length++) {
        float x[60], y[60];
        for (int i = 0; i < length; i++) x[i] = (float)(i + length);
        if (fusel_run(call, &TENSOR(x, FLOAT32, length), &TENSOR(y, FLOAT32, length), NULL) ||
            y[length - 1] != 2 * x[length - 1])
            return NULL;
    }
    return call;
}

TEST(new_weights_at_an_old_address_are_uploaded) {
    if (!has_gpu()) skip();
    float weight = 1, seen = 0;
    Buffer buffer = {.kind = BUFFER_CONSTANT, .dtype = FUSEL_FLOAT32, .count = 1, .data = &weight};
    const char *old = constant_on_device(&cx, &buffer, 1, 0);
    assert_ptr_equal(constant_on_device(&cx, &buffer, 1, 0), old);
    weight = 2;
    copy_from_gpu(&seen, constant_on_device(&cx, &buffer, 2, 0), sizeof seen);
    assert_true(seen == 2);
}

TEST(threads_share_a_call) {
    fusel_call *call = call_of(cuda_model(DOUBLED), NAMES("x"), NAMES("y"), NULL);
    pthread_t threads[4];
    void *results[4];
    for (int i = 0; i < 4; i++) assert_int_equal(pthread_create(&threads[i], NULL, run_many, call), 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], &results[i]);
    for (int i = 0; i < 4; i++) assert_ptr_equal(results[i], call);
}

#define ROW(name) cmocka_unit_test_teardown(name, release)

TEST(loops_branches_and_counts_pass_through_the_host) {
    if (!has_gpu()) skip();
    for (uint64_t seed = 1; seed <= 2; seed++) random_program_check(seed, "cuda", 1);
}

int main(void) {
    stand_in = gpu_stand_in();
    const struct CMUnitTest tests[] = {
        ROW(without_a_gpu_a_run_is_refused_but_can_be_explained),
        ROW(host_tensors_are_copied_with_their_strides),
        ROW(device_tensors_are_used_in_place_at_any_alignment_and_overlap),
        ROW(variables_stay_on_the_device_and_take_values_from_anywhere),
        ROW(a_variable_can_be_bound_to_either_memory),
        ROW(bind_reads_a_device_tensor_anew_in_every_run),
        ROW(a_warm_call_on_a_stream_can_be_captured),
        ROW(the_hosts_allocator_gives_outputs_and_workspace),
        ROW(a_fault_names_its_node_and_leaves_variables_alone),
        ROW(a_first_run_leaves_the_capture_of_another_stream_alone),
        ROW(a_run_that_would_wait_is_refused_before_it_spoils_a_capture),
        ROW(each_threads_own_stream_has_its_own_workspace_but_few_are_kept),
        ROW(a_warm_plan_is_one_graph_that_follows_its_addresses),
        ROW(an_interrupt_stops_nvrtc),
        ROW(a_run_follows_its_tensors_to_their_gpu),
        ROW(plans_share_weights_and_sizes_share_kernels),
        ROW(running_out_of_either_memory_is_an_error_and_leaks_nothing),
        ROW(new_weights_at_an_old_address_are_uploaded),
        ROW(threads_share_a_call),
        ROW(loops_branches_and_counts_pass_through_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
