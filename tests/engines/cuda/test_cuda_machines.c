/* What a process meets only once: its GPUs, NVIDIA's libraries, and a fault that ends its use of the device.
 * Each case runs in a child of its own. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engines/cuda/cuda.h"
#include "engines/cuda/gpu.h"
#include "support/calls.h"
#include "support/gpu_case.h"
#include "support/scratch_folder.h"
#include "support/text_model.h"
#include "targets/targets.h"

enum { SKIPPED = 77 };

static void in_a_child(void (*body)(void)) {
    pid_t child = fork();
    if (!child) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        setenv("STAND_IN_HOST_ONLY", "1", 1);
        body();
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED) skip();
    assert_int_equal(status, 0);
}

#define CHILD(name)                \
    static void name##_body(void); \
    TEST(name) {                   \
        in_a_child(name##_body);   \
    }                              \
    static void name##_body(void)

static fusel_model *cuda_model(const char *nodes) {
    fusel_options *options = NULL;
    assert_ok(fusel_options_new(&options));
    assert_ok(fusel_options_set(options, "engine", "cuda"));
    return text_model(nodes, options);
}

static fusel_model *doubling_on(const char *capability) {
    if (!gpu_stand_in()) _exit(SKIPPED);
    setenv("STAND_IN_CAPABILITY", capability, 1);
    return cuda_model("x = input float32[1]; y = add(x, x)");
}

CHILD(an_old_gpu_gets_the_nvrtc_that_knows_it_and_no_clusters) {
    assert_runs(doubling_on("70"), "x = float32[1] 1", "y = float32[1] 2");
    assert_ptr_equal(cuda_engine.target(), target_cuda_without_clusters());
}

CHILD(an_older_gpu_is_refused) {
    assert_refuses(doubling_on("61"), "x = float32[1] 1", "y", FUSEL_UNSUPPORTED,
                   "needs compute capability 7.0");
}

/* The library path is read when a program starts. */
static const char *message_with_libraries(const char *script) {
    if (!gpu_stand_in()) skip();
    const char *command = context_format(
        scratch,
        "mkdir lib && for name in libcuda.so.1 libnvrtc.so.13; do ln -s " BUILD_DIR
        "/stand_in/$name lib; done; %s\n"
        "LD_LIBRARY_PATH=lib CUDA_HOME=. STAND_IN_HOST_ONLY=1 " BUILD_DIR "/fusel run " SOURCE_DIR
        "/examples/row_normalise.pbtxt "
        "--input x=" SOURCE_DIR "/examples/rows.npy --engine cuda 2>message; test $? = 3 && rm -r lib",
        script);
    assert_int_equal(system(command), 0);
    return read_text("message");
}

TEST(a_library_that_cannot_be_used_says_why) {
    assert_contains(message_with_libraries("rm lib/libcuda.so.1; echo >lib/libcuda.so.1"),
                    "libcuda.so.1: file too short");
    assert_contains(
        message_with_libraries("ln -sf " BUILD_DIR "/stand_in/libstand_in_builtins.so lib/libnvrtc.so.13"),
        "undefined symbol: nvrtcVersion");
    const char *message = message_with_libraries("export STAND_IN_CAPABILITY=70");
    assert_contains(message, "compute capability 7.0");
    assert_contains(message,
                    "NVRTC 13: it cannot build for this GPU. NVRTC 12: libnvrtc.so.12 was not found");
}

static fusel_tensor on_gpu(const char *text, size_t bytes) {
    fusel_tensor tensor = text_tensor(text);
    tensor.data = copy_to_gpu(scratch, tensor.data, bytes);
    tensor.device = FUSEL_CUDA;
    return tensor;
}

CHILD(a_fault_that_nobody_waits_for_fails_the_hosts_own_wait) {
    if (!has_gpu()) _exit(SKIPPED);
    fusel_model *model =
        cuda_model("table = input float32[3]; ids = input int64[2]; found = gather(table, ids)");
    fusel_call *call = prepare_call(model, NAMES("table", "ids"), NAMES("found"), NULL);
    fusel_tensor table = on_gpu("float32[3] 4 5 6", 12), found = on_gpu("float32[2] 0 0", 8);
    fusel_tensor good[] = {table, on_gpu("int64[2] 2 1", 16)},
                 bad[] = {table, on_gpu("int64[2] 1 -1000000000", 16)};
    fusel_host host = {sizeof host, .has_stream = true};
    assert_refused(fusel_run(call, bad, &found, NULL), FUSEL_INVALID, "node 'found'");
    assert_true(gpu_enter(0, scratch->error));
    assert_ok(fusel_run(call, good, &found, &host));
    assert_true(gpu_wait(NULL, scratch->error));
    assert_ok(fusel_run(call, bad, &found, &host));
    assert_false(gpu_wait(NULL, scratch->error));
    assert_refused(fusel_run(call, good, &found, &host), FUSEL_INVALID, "an earlier run failed on the GPU");
    assert_contains(fusel_error(), "node 'found'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_old_gpu_gets_the_nvrtc_that_knows_it_and_no_clusters),
        cmocka_unit_test(an_older_gpu_is_refused),
        SCRATCH_TEST(a_fault_that_nobody_waits_for_fails_the_hosts_own_wait),
        SCRATCH_TEST(a_library_that_cannot_be_used_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
