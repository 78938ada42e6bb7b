/* What a run costs before its kernels: making a plan for a new shape, and finding one that is cached. */
#include "bench.h"
#include "runtime/call.h"

typedef struct Name {
    char text[16];
} Name;

static Name numbered(int number) {
    Name name;
    snprintf(name.text, sizeof name.text, "n%d", number);
    return name;
}

static void add_node(fusel_builder *builder, int number, const char *op, int first, int second) {
    fusel_build_node(builder, numbered(number).text, op,
                     NAMES(numbered(first).text, second < 0 ? NULL : numbered(second).text));
}

/* Each of these adds about `count` operators after the input "n0", and returns the last one's number. */

/* Blocks of ten: a row normalisation, an activation and a residual sum. */
static int build_blocks(fusel_builder *builder, int count) {
    static const struct {
        const char *op;
        int first, second; /* counted from the block's input */
    } block[] = {{"reduce_max", 0, -1}, {"sub", 0, 1}, {"mul", 2, 2},   {"reduce_sum", 3, -1},
                 {"sqrt", 4, -1},       {"div", 2, 5}, {"tanh", 6, -1}, {"mul", 6, 7},
                 {"abs", 8, -1},        {"add", 9, 0}};
    for (int i = 0; i < count; i++) {
        int base = i / 10 * 10, first = block[i % 10].first, second = block[i % 10].second;
        add_node(builder, i + 1, block[i % 10].op, base + first, second < 0 ? -1 : base + second);
        if (block[i % 10].op[0] != 'r') continue;
        fusel_build_ints(builder, "axes", &(int64_t){1}, 1);
        fusel_build_int(builder, "keep_axes", 1);
    }
    return count;
}

static int build_chain(fusel_builder *builder, int count) {
    for (int i = 1; i <= count; i++) add_node(builder, i, i % 2 ? "add" : "mul", i - 1, 0);
    return count;
}

/* The input times many constants, summed in a tree. */
static int build_fan(fusel_builder *builder, int count) {
    int leaves = count / 2, last = 2 * leaves;
    for (int i = 1; i <= leaves; i++) {
        fusel_build_constant(builder, numbered(i).text,
                             &(fusel_tensor){&(float){(float)i + 1}, FUSEL_FLOAT32, .rank = 0});
        add_node(builder, leaves + i, "mul", 0, i);
    }
    for (int next = leaves + 1; next < last; next += 2) add_node(builder, ++last, "add", next, next + 1);
    return last;
}

static void make_plan(void *call, int step) {
    Plan plan;
    check(call_plan(call, &(fusel_tensor){.dtype = FUSEL_FLOAT32, .rank = 2, .shape = {64 + step, 1024}},
                    &plan));
    plan_release(&plan);
}

static void run_warm(void *call, int step) {
    static float data[2][8];
    static fusel_tensor x = {data[0], FUSEL_FLOAT32, .rank = 2, .shape = {1, 8}};
    static fusel_tensor y = {data[1], FUSEL_FLOAT32, .rank = 2, .shape = {1, 8}};
    (void)step;
    check(fusel_run(call, &x, &y, NULL));
}

static void measure(const char *title, int (*build)(fusel_builder *, int), int count,
                    void (*step)(void *, int)) {
    fusel_builder *builder;
    fusel_model *model;
    fusel_call *call;
    check(fusel_builder_new(&builder));
    fusel_build_input(builder, "n0", &(fusel_tensor){.dtype = FUSEL_FLOAT32, .rank = FUSEL_UNKNOWN});
    fusel_build_output(builder, numbered(build(builder, count)).text);
    check(fusel_builder_finish(builder, NULL, &model));
    check(fusel_prepare(model, NULL, NULL, NULL, &call));
    double time = time_steps(step, call, 1 + 900 / count);
    printf("%-16s %7d operators %12.2f us %8.2f us each\n", title, count, time * 1e6, time * 1e6 / count);
    fusel_call_free(call);
    fusel_model_free(model);
}

int main(void) {
    measure("run, plan cached", build_chain, 2, run_warm);
    measure("plan blocks", build_blocks, 30, make_plan);
    for (int count = 1000; count <= 100000; count *= 10) {
        measure("plan blocks", build_blocks, count, make_plan);
        measure("plan a chain", build_chain, count, make_plan);
        measure("plan a fan", build_fan, count, make_plan);
    }
    return 0;
}
