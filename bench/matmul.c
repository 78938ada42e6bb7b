/* The default engine's float32 matmul on one thread, beside OpenBLAS if it is installed. The shapes are
 * MiniLM's. */
#include <dlfcn.h>
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "bench.h"
#include "engines/engine.h"

enum { CBLAS_ROW_MAJOR = 101, CBLAS_PLAIN = 111, CBLAS_TRANSPOSED = 112 };
typedef void Sgemm(int order, int a_form, int b_form, int m, int n, int k, float alpha, const float *a,
                   int a_stride, const float *b, int b_stride, float beta, float *c, int c_stride);

typedef struct Trial {
    int m, k, n;
    bool transposed; /* b is stored as [n, k] */
    float *slots[3];
    Sgemm *sgemm;
    Executable executable;
    Run run;
} Trial;

static void run_fusel(void *argument, int step) {
    Trial *trial = argument;
    (void)step;
    engines[0]->run(&trial->executable, &trial->run);
}

static void run_openblas(void *argument, int step) {
    const Trial *t = argument;
    (void)step;
    t->sgemm(CBLAS_ROW_MAJOR, CBLAS_PLAIN, t->transposed ? CBLAS_TRANSPOSED : CBLAS_PLAIN, t->m, t->n, t->k,
             1, t->slots[0], t->k, t->slots[1], t->transposed ? t->k : t->n, 0, t->slots[2], t->n);
}

/* The best of many short rounds, which a busy machine disturbs least. */
static double gigaflops(void (*run)(void *, int), Trial *trial) {
    double flops = 2.0 * trial->m * trial->k * trial->n, best = INFINITY;
    for (int round = 0; round < MAX(1, 2e8 / MAX(flops, 1e7)); round++)
        best = fmin(best, time_steps(run, trial, (int)(5e6 / flops) + 1));
    return flops / best * 1e-9;
}

static double fusel_gigaflops(Trial *trial, bool constant) {
    Error error = {0};
    Context cx = {.error = &error};
    Graph *graph = graph_new(&cx, 0);
    WeightCache *weights = weight_cache_new(&error);
    if (!graph || !weights) return NAN;
    Shape b_shape = {2, {trial->transposed ? trial->n : trial->k, trial->transposed ? trial->k : trial->n}};
    Node *a = graph_input(graph, 0, FUSEL_FLOAT32, &(Shape){2, {trial->m, trial->k}});
    Node *b = constant ? graph_weight(graph, &(Tensor){FUSEL_FLOAT32, b_shape, trial->slots[1]})
                       : graph_input(graph, 1, FUSEL_FLOAT32, &b_shape);
    if (trial->transposed) b = graph_transpose(graph, b, (const int[]){1, 0});
    bool ready = graph_output(graph, graph_matmul(graph, a, b), 2);
    trial->executable = (Executable){.schedule = ready ? schedule_graph(graph, engines[0]->target()) : NULL};
    ready = trial->executable.schedule && engine_prepare(engines[0], &cx, &trial->executable, weights);
    trial->run = (Run){(void *const *)trial->slots,
                       .scratch = memory_allocate((size_t)trial->executable.scratch_bytes),
                       .threads = {.count = 1}, .error = &error};
    double result = ready && trial->run.scratch ? gigaflops(run_fusel, trial) : NAN;
    memory_free(trial->run.scratch);
    weight_cache_free(weights);
    context_release(&cx);
    return result;
}

int main(void) {
    static const int shapes[][4] = {{1, 384, 1536},     {1, 384, 1536, true}, {32, 384, 384},
                                    {32, 384, 1536},    {32, 1536, 384},      {32, 384, 1536, true},
                                    {1024, 384, 384},   {1024, 384, 1536},    {1024, 1536, 384},
                                    {32, 32, 32, true}, {128, 32, 128, true}, {128, 128, 32}};
    enum { LARGEST = 1024 * 1536 };
    setenv("OPENBLAS_NUM_THREADS", "1", true);
    void *openblas = dlopen("libopenblas.so.0", RTLD_NOW);
    Trial trial = {.sgemm = openblas ? (Sgemm *)dlsym(openblas, "cblas_sgemm") : NULL};
    for (int slot = 0; slot < COUNT_OF(trial.slots); slot++) {
        trial.slots[slot] = memory_allocate(LARGEST * sizeof(float));
        if (!trial.slots[slot]) return 1;
        for (int i = 0; i < LARGEST; i++) trial.slots[slot][i] = (float)(i % 97) / 97;
    }
    printf("GFLOPS      m     k     n   constant b   varying b   OpenBLAS\n");
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        trial.m = shapes[i][0], trial.k = shapes[i][1], trial.n = shapes[i][2],
        trial.transposed = shapes[i][3];
        printf("%-7s %5d %5d %5d", trial.transposed ? "a b'" : "a b", trial.m, trial.k, trial.n);
        printf(" %12.1f", fusel_gigaflops(&trial, true));
        printf(" %11.1f", fusel_gigaflops(&trial, false));
        printf(" %10.1f\n", trial.sgemm ? gigaflops(run_openblas, &trial) : NAN);
    }
    for (int slot = 0; slot < COUNT_OF(trial.slots); slot++) memory_free(trial.slots[slot]);
    return 0;
}
