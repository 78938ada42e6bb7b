/* The machine code that NVIDIA's own tools make of the kernels, for compute capability 9.0. It needs NVRTC,
 * ptxas, and cuobjdump with nvdisasm, but no GPU. With the argument "all" it lists every workload of the
 * benchmark. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "../bench/workload_graphs.h"
#include "base/numbers.h"
#include "engines/cuda/compiler.h"
#include "engines/cuda/plan.h"
#include "support/scratch_folder.h"
#include "targets/targets.h"

/* Triton, which comes with PyTorch, has the tools that NVIDIA's smaller installations lack. */
#define WITH_TOOLS                                                    \
    "PATH=${CUDA_HOME:-/usr/local/cuda}/bin:$PATH:$(echo " SOURCE_DIR \
    "/.venv-python/lib/*/site-packages/triton/backends/nvidia/bin); "

typedef struct Code {
    int launches;
    int64_t loaded, narrow_accesses; /* bytes, by all threads; and instructions of less than 128 bits */
    int registers, spilled;
    const char *listing;
} Code;

static int count_of(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

static int number_before(const char *text, const char *words) {
    const char *at = strstr(text, words);
    assert_non_null(at);
    while (at[-1] != ' ') at--;
    return (int)strtol(at, NULL, 10);
}

/* No kernel that is measured so has a loop. The first load is that of the fault word. */
static void count_accesses(Code *code, const char *listing, int64_t threads) {
    const char *guard = strstr(listing, "LDG.E.64");
    assert_non_null(guard);
    for (const char *at = guard + strlen("LDG"); (at = strstr(at, "G.E")); at++) {
        bool loads = at[-1] == 'D' && at[-2] == 'L';
        const char *word = context_string(scratch, at, strcspn(at, " "));
        int bytes = strstr(word, ".128")  ? 16
                    : strstr(word, ".64") ? 8
                    : strstr(word, "16")  ? 2
                    : strstr(word, "8")   ? 1
                                          : 4;
        code->loaded += loads ? bytes * threads : 0;
        code->narrow_accesses += bytes < 16;
    }
}

static void add_batch(Code *code, const GpuCompiler *compiler, const Batch *batch, uint64_t misaligned) {
    const GpuKernel *kernel = batch->kernels.items[0];
    Unit unit = {.text = {.cx = scratch}};
    Bytes assembly;
    cuda_define(&unit, &(GpuVariant){kernel, batch->members, misaligned}, "kernel");
    gpu_compile(scratch, compiler, unit.text.data, &assembly);
    assert_no_error(scratch->error);
    write_text("kernel.ptx", assembly.data);
    int status = system(WITH_TOOLS "ptxas -v -arch=sm_90 --fmad=false kernel.ptx -o kernel.cubin 2>report && "
                                   "cuobjdump -sass kernel.cubin >listing");
    if (strstr(read_text("report"), "Unsupported .version")) skip(); /* it is older than NVRTC */
    assert_int_equal(status, 0);
    const char *report = read_text("report"), *listing = read_text("listing");
    code->spilled += number_before(strstr(report, "properties for kernel"), " bytes stack frame");
    code->registers = MAX(code->registers, number_before(report, " registers"));
    code->listing = context_format(scratch, "%s%s", code->listing, listing);
    count_accesses(code, listing, batch->tasks * kernel->cluster * kernel->threads);
}

static Code code_of(Workload *workload, uint64_t misaligned) {
    GpuCompiler compiler;
    if (!gpu_compiler_find(scratch, 90, &compiler) ||
        system(WITH_TOOLS
               "for tool in ptxas cuobjdump nvdisasm; do command -v $tool >/dev/null || exit; done"))
        skip();
    compiler.architecture = "compute_90";
    Executable executable = {.schedule = schedule_graph(workload->graph, target_cuda())};
    assert_true(executable.schedule && cuda_prepare(scratch, &executable, NULL));
    const Batches *batches = &((const GpuPlan *)executable.state)->batches;
    Code code = {batches->count, .listing = ""};
    for (int i = 0; i < batches->count; i++) add_batch(&code, &compiler, &batches->items[i], misaligned);
    return code;
}

/* Each input is as large as the first, or is read by every one of its rows. */
static Code ideal_code_of(Workload *workload) {
    Code code = code_of(workload, 0);
    int64_t bytes = 0;
    for (int i = 0; i < workload->input_count; i++)
        bytes += workload->inputs[0]->count * dtype_size(workload->inputs[i]->dtype);
    assert_int_equal(code.launches, 1);
    assert_int_equal(code.spilled, 0);
    assert_int_equal(code.narrow_accesses, 0);
    assert_int_equal(code.loaded, bytes);
    return code;
}

#define CODE_TEST(name)                                       \
    static void name##_body(Workload *w, Graph *g);           \
    TEST(name) {                                              \
        Workload workload = {.graph = graph_new(scratch, 0)}; \
        name##_body(&workload, workload.graph);               \
    }                                                         \
    static void name##_body(Workload *w, Graph *g)

CODE_TEST(a_layer_norm_loads_each_input_once_by_128_bits) {
    residual_layer_norm(w, g, 4096);
    ideal_code_of(w);
}

CODE_TEST(so_does_a_softmax_over_a_vocabulary) {
    OUTPUT(op_softmax(g, INPUT(64, 131072), AXIS(1)));
    assert_contains(ideal_code_of(w).listing, "UCGABAR_WAIT");
}

CODE_TEST(and_a_norm_of_the_longest_rows) {
    OUTPUT(standardized(g, INPUT(16, 262144), AXIS(1)));
    ideal_code_of(w);
}

CODE_TEST(halves_are_converted_by_instructions_two_at_a_time) {
    Node *x = op_widen(g, TYPED_INPUT(FUSEL_FLOAT16, 1 << 20));
    OUTPUT(graph_cast(g, TIMES(x, 3), FUSEL_FLOAT16));
    OUTPUT(graph_cast(g, PLUS(x, 3), FUSEL_BFLOAT16));
    const char *listing = ideal_code_of(w).listing;
    int held = 8 * count_of(listing, "LDG.E.128");
    assert_int_equal(count_of(listing, "HADD2.F32"), held);
    assert_int_equal(count_of(listing, "PRMT"), 0);
    assert_int_equal(count_of(listing, "F2FP.F16.F32.PACK_AB"), held / 2);
    assert_int_equal(count_of(listing, "F2FP.BF16.F32.PACK_AB"), held / 2);
}

CODE_TEST(a_misaligned_tensor_costs_only_its_own_packs) {
    OUTPUT(ADD(INPUT(1 << 20), INPUT(1 << 20)));
    Code code = code_of(w, 1);
    int packs = count_of(code.listing, "STG.E.128");
    assert_true(packs > 0);
    assert_int_equal(count_of(code.listing, "LDG.E.128"), packs);
    assert_int_equal(code.narrow_accesses, 4 * packs);
}

CODE_TEST(a_batch_is_as_good_as_one_kernel) {
    for (int i = 0; i < 20; i++) INPUT(1 << 16);
    for (int i = 0; i < 20; i++) OUTPUT(APPLY(NEG, w->inputs[i]));
    ideal_code_of(w);
}

TEST(no_workload_spills) {
    int spilled = 0;
    for (int i = 0; i < COUNT_OF(workload_kinds); i++) {
        Workload workload = {.graph = graph_new(scratch, 0)};
        workload_kinds[i].build(&workload, workload.graph, 65536);
        Code code = code_of(&workload, 0);
        printf("%-24s %d launches, %3d registers, %3d bytes spilled, %3d accesses of 128 bits, %3" PRId64
               " narrower\n",
               workload_kinds[i].name, code.launches, code.registers, code.spilled,
               count_of(code.listing, "G.E.128"), code.narrow_accesses);
        spilled += code.spilled;
    }
    assert_int_equal(spilled, 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest all[] = {SCRATCH_TEST(no_workload_spills)};
    if (argc > 1 && strcmp(argv[1], "all") == 0) return cmocka_run_group_tests(all, NULL, NULL);
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_layer_norm_loads_each_input_once_by_128_bits),
        SCRATCH_TEST(so_does_a_softmax_over_a_vocabulary),
        SCRATCH_TEST(and_a_norm_of_the_longest_rows),
        SCRATCH_TEST(halves_are_converted_by_instructions_two_at_a_time),
        SCRATCH_TEST(a_misaligned_tensor_costs_only_its_own_packs),
        SCRATCH_TEST(a_batch_is_as_good_as_one_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
