/* Kernels that an ONNX file cannot hold, built and run through the C API on both CPU engines, beside a copy
 * of the bytes that they read and write.
 *
 *     bench_c_api [ROWS]
 *
 * ROWS scales the work: 16384 gives tensors of about 64 MiB, and 64 keeps them in the cache. */
#include <string.h>

#include "base/numbers.h"
#include "bench.h"

typedef struct Kernel {
    fusel_builder *builder;
    fusel_tensor inputs[2], output; /* "x" and "y"; and "result", unless that updates x */
    fusel_call *call;
} Kernel;

static size_t bytes_of(const fusel_tensor *tensor) {
    size_t bytes = fusel_dtype_size(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->shape[axis];
    return bytes;
}

/* Touched already, with bytes that are an ordinary number in every float type. */
static void *filled_memory(size_t bytes) {
    void *memory = aligned_alloc(64, (size_t)round_up((int64_t)bytes, 64));
    if (!memory) exit(1);
    return memset(memory, 0x3f, bytes);
}

static void add_inputs(Kernel *kernel, fusel_tensor x, fusel_tensor y) {
    kernel->inputs[0] = x;
    kernel->inputs[1] = y;
    fusel_build_input(kernel->builder, "x", &x);
    fusel_build_input(kernel->builder, "y", &y);
}

/* x[:, begin:end:step] = y */
static void assign_columns(fusel_builder *builder, int64_t begin, int64_t end, int64_t step) {
    fusel_build_node(builder, "updated", "update_slice", NAMES("x", "y"));
    fusel_build_ints(builder, "begin", &begin, 1);
    fusel_build_ints(builder, "end", &end, 1);
    fusel_build_ints(builder, "steps", &step, 1);
    fusel_build_ints(builder, "axes", &(int64_t){1}, 1);
    fusel_build_node(builder, "result", "assign", NAMES("x", "updated"));
}

static void assign_rows(Kernel *kernel, int64_t n) {
    add_inputs(kernel, (fusel_tensor){.dtype = FUSEL_FLOAT32, .rank = 3, .shape = {n, 20, 128}},
               (fusel_tensor){.dtype = FUSEL_FLOAT32, .rank = 3, .shape = {n, 8, 128}});
    assign_columns(kernel->builder, 1, 17, 2);
}

static void assign_narrow(Kernel *kernel, int64_t n) {
    add_inputs(kernel, (fusel_tensor){.dtype = FUSEL_FLOAT32, .rank = 2, .shape = {64 * n, 12}},
               (fusel_tensor){.dtype = FUSEL_FLOAT32, .rank = 2, .shape = {64 * n, 5}});
    assign_columns(kernel->builder, 3, 8, 1);
}

static void rms_norm_bfloat16(Kernel *kernel, int64_t n) {
    fusel_builder *builder = kernel->builder;
    kernel->output = (fusel_tensor){.dtype = FUSEL_BFLOAT16, .rank = 2, .shape = {n / 2, 4096}};
    add_inputs(kernel, kernel->output, (fusel_tensor){.dtype = FUSEL_BFLOAT16, .rank = 1, .shape = {4096}});
    fusel_build_constant(builder, "epsilon",
                         &(fusel_tensor){.data = &(float){1e-6F}, .dtype = FUSEL_FLOAT32});
    fusel_build_node(builder, "wide", "cast", NAMES("x"));
    fusel_build_dtype(builder, "dtype", FUSEL_FLOAT32);
    fusel_build_node(builder, "squares", "mul", NAMES("wide", "wide"));
    fusel_build_node(builder, "mean", "mean", NAMES("squares"));
    fusel_build_ints(builder, "axes", &(int64_t){1}, 1);
    fusel_build_int(builder, "keep_axes", 1);
    fusel_build_node(builder, "padded", "add", NAMES("mean", "epsilon"));
    fusel_build_node(builder, "scale", "rsqrt", NAMES("padded"));
    fusel_build_node(builder, "scaled", "mul", NAMES("wide", "scale"));
    fusel_build_node(builder, "narrow", "cast", NAMES("scaled"));
    fusel_build_dtype(builder, "dtype", FUSEL_BFLOAT16);
    fusel_build_node(builder, "result", "mul", NAMES("narrow", "y"));
}

static void run_kernel(void *argument, int step __attribute__((unused))) {
    Kernel *kernel = argument;
    check(fusel_run(kernel->call, kernel->inputs, &kernel->output, NULL));
}

static void run_copy(void *argument, int step __attribute__((unused))) {
    static Threads threads;
    if (!threads.count) threads.count = threads_available();
    copy_in_parallel(&threads, argument);
}

static fusel_model *finish(Kernel *kernel, const char *engine) {
    fusel_options *options;
    fusel_model *model;
    check(fusel_options_new(&options));
    check(fusel_options_set(options, "engine", engine));
    check(fusel_builder_finish(kernel->builder, options, &model));
    fusel_options_free(options);
    const char *const *result = NAMES("result"), *const *none = NAMES(NULL);
    bool in_place = !kernel->output.dtype;
    check(fusel_prepare(model, NAMES("x", "y"), in_place ? none : result, in_place ? result : none,
                        &kernel->call));
    return model;
}

static void measure(const char *name, void (*build)(Kernel *, int64_t), const char *engine, int64_t rows) {
    Kernel kernel = {0};
    check(fusel_builder_new(&kernel.builder));
    build(&kernel, rows);
    fusel_model *model = finish(&kernel, engine);
    fusel_tensor *tensors[] = {&kernel.inputs[0], &kernel.inputs[1], &kernel.output};
    for (int i = 0; i < COUNT_OF(tensors) && tensors[i]->dtype; i++)
        tensors[i]->data = filled_memory(bytes_of(tensors[i]));
    size_t moved = bytes_of(kernel.output.dtype ? &kernel.output : &kernel.inputs[1]);
    Copy copy = {filled_memory(moved), filled_memory(moved), (int64_t)moved};
    int batch = (int)MAX(1, 8192 / rows);
    double fused = time_steps(run_kernel, &kernel, batch), copied = time_steps(run_copy, &copy, batch);
    printf("%-20s %-8s %10.1f %10.1f %12.2f\n", name, engine, fused * 1e6, copied * 1e6, copied / fused);
    fusel_call_free(kernel.call);
    fusel_model_free(model);
    for (int i = 0; i < COUNT_OF(tensors); i++) free(tensors[i]->data);
    free(copy.to);
    free(copy.from);
}

int main(int argc, char **argv) {
    int64_t rows = argc > 1 ? atoll(argv[1]) : 16384;
    if (rows < 2) {
        fputs("usage: bench_c_api [ROWS], with 2 rows or more\n", stderr);
        return 2;
    }
    printf("%-29s %10s %10s %12s\n", "microseconds", "fusel", "copy", "speed / copy");
    for (const char *const *engine = NAMES("vm", "native"); *engine; engine++) {
        measure("assign_rows", assign_rows, *engine, rows);
        measure("assign_narrow", assign_narrow, *engine, rows);
        measure("rms_norm_bfloat16", rms_norm_bfloat16, *engine, rows);
    }
    return 0;
}
