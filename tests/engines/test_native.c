/* What the random graphs do not show of generated kernels: how few there are, and their behaviour at the
 * edges. */
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "codegen/c/cpu.h"
#include "engines/native/native.h"
#include "ops/composites.h"
#include "support/values.h"
#include "targets/targets.h"

#define SUM(x, axes) graph_reduce(test->graph, PRIM_ADD, x, axes, true)

/* Variants */

/* Planning reads no data. */
static Node *unfilled(GraphCase *test, Shape shape) {
    return graph_input(test->graph, test->slot_count++, FUSEL_FLOAT32, &shape);
}

static Node *standardised(GraphCase *test, Shape shape, int axis) {
    Graph *g = test->graph;
    Node *x = unfilled(test, shape), *centred = op_sub(g, x, op_mean(g, x, AXIS(axis), true));
    return op_div(g, centred,
                  graph_unary(g, PRIM_SQRT, op_mean(g, op_mul(g, centred, centred), AXIS(axis), true)));
}

#define GROWING(name, ...)                          \
    static Node *name(GraphCase *test, int64_t n) { \
        MAYBE_UNUSED Graph *g = test->graph;        \
        return __VA_ARGS__;                         \
    }
GROWING(layer_norm, standardised(test, SHAPE(n, 768), 1))
GROWING(short_layer_norm, standardised(test, SHAPE(n, 7), 1))
GROWING(batch_norm, standardised(test, SHAPE(n, 256), 0))
GROWING(column_sum, SUM(unfilled(test, SHAPE(n, 1024)), AXIS(0)))
GROWING(whole_sum, SUM(unfilled(test, SHAPE(n, 300)), AXIS(0) | AXIS(1)))
GROWING(biased, op_add(g, unfilled(test, SHAPE(n, 10)), unfilled(test, SHAPE(10))))
GROWING(growing_softmax,
        op_softmax(g, op_add(g, unfilled(test, SHAPE(12, n, n)), unfilled(test, SHAPE(n))), AXIS(2)))
GROWING(transposed, op_swap_axes(g, unfilled(test, SHAPE(n, 64)), 0, 1))
GROWING(appended,
        graph_concat(g, (Node *[]){unfilled(test, SHAPE(12, n, 64)), unfilled(test, SHAPE(12, 1, 64))}, 2, 1))
GROWING(pooled_few, SUM(unfilled(test, SHAPE(4, n, 384)), AXIS(1)))
GROWING(pooled_many, SUM(unfilled(test, SHAPE(16, n, 384)), AXIS(1)))
GROWING(pooled_batch, SUM(unfilled(test, SHAPE(n, 20, 384)), AXIS(1)))

/* The text of a plan's first kernel. */
static char *first_kernel_text(Context *cx, Node *(*build)(GraphCase *, int64_t), int64_t n) {
    GraphCase test;
    case_start(&test, 1, 0);
    case_name(&test, context_format(&test.cx, "node %d", (int)n));
    case_output(&test, build(&test, n));
    const Schedule *schedule = schedule_graph(test.graph, target_cpu());
    assert_no_error(&test.error);
    Text text = {.cx = cx};
    for (int i = 0; i < schedule->launches.count && schedule->launches.items[i].kernel == 0; i++) {
        CpuKernel kernel;
        assert_true(cpu_emit(&test.cx, schedule->launches.items[i].program, &kernel));
        text_put(&text, kernel.body);
    }
    case_end(&test);
    return text.data;
}

TEST(a_thousand_sizes_need_four_variants_at_most) {
    Node *(*const builders[])(GraphCase *, int64_t) = {
        layer_norm,      short_layer_norm, batch_norm, column_sum, whole_sum,   biased,
        growing_softmax, transposed,       appended,   pooled_few, pooled_many, pooled_batch};
    for (int i = 0; i < COUNT_OF(builders); i++) {
        Error error = {0};
        Context cx = {.error = &error};
        Map seen = {0};
        Text sizes = {.cx = &cx};
        for (int64_t n = 1; n <= 1000; n++) {
            char *text = first_kernel_text(&cx, builders[i], n);
            if (!map_get(&seen, text, strlen(text))) text_print(&sizes, " %d", (int)n);
            assert_true(map_put(&cx, &seen, text, strlen(text), text));
        }
        if (seen.count > 4) fail_msg("graph %d has new variants at%s", i, sizes.data);
        context_release(&cx);
    }
}

/* Edges. A sanitizer does not see into generated code, so tensors end where their mapping does. */

typedef struct Fenced {
    char *mapping;
    size_t size;
} Fenced;

static void unmap(void *fenced) {
    munmap(((Fenced *)fenced)->mapping, ((Fenced *)fenced)->size);
}

static void *fenced_memory(GraphCase *test, int64_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (size_t)round_up(bytes, (int64_t)page);
    Fenced *fenced = NEW(&test->cx, Fenced);
    *fenced = (Fenced){mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                       room + page};
    assert_true(fenced->mapping != MAP_FAILED && context_defer(&test->cx, unmap, fenced));
    assert_int_equal(mprotect(fenced->mapping + room, page, PROT_NONE), 0);
    return fenced->mapping + room - bytes;
}

static void check_fenced(GraphCase *test) {
    void *slots[MAX_CASE_SLOTS];
    for (int slot = 0; slot < test->slot_count; slot++) {
        const Node *node = test->inputs[slot];
        for (int i = 0; !node; i++)
            if (test->graph->outputs.items[i].slot == slot) node = test->graph->outputs.items[i].node;
        int64_t bytes = node_bytes(node);
        slots[slot] = fenced_memory(test, bytes);
        if (test->inputs[slot]) memcpy(slots[slot], test->data[slot], (size_t)bytes);
    }
    Executable executable = {.schedule = schedule_graph(test->graph, target_cpu())};
    if (executable.schedule) native_engine.prepare(&test->cx, &executable, NULL);
    assert_no_error(&test->error);
    Run run = {.slots = slots,
               .threads = {.count = 1},
               .error = &test->error,
               .workspace = fenced_memory(test, round_up(executable.schedule->workspace_bytes, CACHE_LINE)),
               .scratch = fenced_memory(test, round_up(executable.scratch_bytes, CACHE_LINE))};
    assert_true(native_engine.run(&executable, &run));
    const char *difference = case_difference(test, slots);
    if (difference) fail_msg("%s", difference);
    case_end(test);
}

TEST(tails_stay_inside_their_tensors) {
    static const DType dtypes[] = {FUSEL_FLOAT32, FUSEL_BFLOAT16, FUSEL_FLOAT16, FUSEL_FLOAT64, FUSEL_INT8};
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        for (int64_t width = 2; width <= 50; width++) {
            GraphCase storage, *test = &storage;
            case_start(test, (uint64_t)width, 0);
            Node *x = case_input(test, dtypes[i], SHAPE(19, width)),
                 *bias = case_input(test, dtypes[i], SHAPE(width));
            Node *biased = op_add(test->graph, x, bias);
            case_output(test,
                        op_sub(test->graph, biased, graph_reduce(test->graph, PRIM_MAX, x, AXIS(1), true)));
            case_output(test, graph_binary(test->graph, PRIM_LESS, x, bias));
            case_output(test, SUM(biased, AXIS(0)));
            check_fenced(test);
        }
}

/* Large enough to be streamed, with rows that start at every alignment, in results of three widths. */
TEST(streamed_results_are_right_at_any_alignment) {
    GraphCase storage, *test = &storage;
    case_start(test, 1, 0);
    Node *x = op_add(test->graph, INPUT(4201, 1), INPUT(1001));
    case_output(test, x);
    case_output(test, graph_cast(test->graph, x, FUSEL_FLOAT64));
    case_output(test, graph_cast(test->graph, x, FUSEL_BFLOAT16));
    check_fenced(test);
}

/* The next tile's indices are read ahead, to prefetch its rows; the last tile has no next one. */
TEST(a_gather_looks_ahead_within_its_indices) {
    GraphCase storage, *test = &storage;
    case_start(test, 1, 0);
    Node *table = INPUT(9, 40), *indices = case_input(test, FUSEL_INT32, SHAPE(333, 1));
    case_output(test, graph_gather(test->graph, table, indices, 0, true));
    check_fenced(test);
}

static void assert_sums_are_accurate(Shape shape, AxisSet axes) {
    GraphCase storage, *test = &storage;
    case_start(test, 1, 0);
    Node *x = case_input(test, FUSEL_FLOAT32, shape), *sum = SUM(x, axes);
    for (int64_t i = 0; i < x->count; i++) ((float *)test->data[0])[i] = 0.1F;
    int slot = case_output(test, sum);
    void *one[MAX_CASE_SLOTS], *three[MAX_CASE_SLOTS];
    const Schedule *schedule = schedule_graph(test->graph, target_cpu());
    assert_true(schedule && case_run(test, schedule, &native_engine, 1, one) &&
                case_run(test, schedule, &native_engine, 3, three));
    assert_memory_equal(one[slot], three[slot], (size_t)sum->count * sizeof(float));
    double exact = (double)0.1F * (double)x->count / (double)sum->count;
    for (int64_t i = 0; i < sum->count; i++)
        assert_true(fabs(((float *)one[slot])[i] - exact) <= 2e-6 * exact);
    case_end(test);
}

/* Equal terms are the worst case: their errors all lean one way. */
TEST(sums_are_blocked_along_any_axis) {
    assert_sums_are_accurate(SHAPE(2000000), AXIS(0));
    assert_sums_are_accurate(SHAPE(20, 60000), AXIS(1));
    assert_sums_are_accurate(SHAPE(40000, 40), AXIS(0));
    assert_sums_are_accurate(SHAPE(500000, 3), AXIS(0));
    assert_sums_are_accurate(SHAPE(20000, 2, 33), AXIS(0) | AXIS(2));
    assert_sums_are_accurate(SHAPE(100000, 2, 3), AXIS(0) | AXIS(2));
}

TEST(only_lanes_in_use_can_fault) {
    GraphCase storage, *test = &storage;
    case_start(test, 1, 0);
    Node *a = case_input(test, FUSEL_INT32, SHAPE(37)), *b = case_input(test, FUSEL_INT32, SHAPE(37));
    for (int i = 0; i < 37; i++) ((int32_t *)test->data[1])[i] = i + 1;
    case_name(test, "quotient");
    case_output(test, op_div(test->graph, a, b));
    const Schedule *schedule = case_check(test, &native_engine, target_cpu(), 1);
    void *results[MAX_CASE_SLOTS];
    ((int32_t *)test->data[1])[36] = 0;
    assert_false(case_run(test, schedule, &native_engine, 1, results));
    assert_contains(test->error.message, "node 'quotient' (Test): integer division by zero");
    case_end(test);
}

/* Every cast, on the values at which rounding, saturation and wrapping happen. */
TEST(casts_agree_with_their_scalar_meaning) {
    static const double edges[] = {
        0,        -0.0,      1,        -1,         0.5,          -1.5,          127,
        128,      -129,      255.9,    256,        32767,        -32769,        65519,
        65520,    65536,     16777217, 2147483647, 2147483648.0, -2147483649.0, 4294967295.0,
        9.3e18,   -9.3e18,   2e19,     1.00390625, 1e-7,         1e-40,         1e300,
        INFINITY, -INFINITY, NAN};
    for (DType from = FUSEL_BOOL; from <= FUSEL_FLOAT64; from++) {
        GraphCase storage, *test = &storage;
        case_start(test, 1, 0);
        Node *x = case_input(test, from, SHAPE(COUNT_OF(edges)));
        for (int i = 0; i < COUNT_OF(edges); i++)
            scalar_store(from, test->data[0], i, scalar_from_double(from, edges[i]));
        for (DType to = FUSEL_BOOL; to <= FUSEL_FLOAT64; to++)
            case_output(test, graph_cast(test->graph, x, to));
        check_fenced(test);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thousand_sizes_need_four_variants_at_most),
        cmocka_unit_test(tails_stay_inside_their_tensors),
        cmocka_unit_test(streamed_results_are_right_at_any_alignment),
        cmocka_unit_test(a_gather_looks_ahead_within_its_indices),
        cmocka_unit_test(sums_are_blocked_along_any_axis),
        cmocka_unit_test(only_lanes_in_use_can_fault),
        cmocka_unit_test(casts_agree_with_their_scalar_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
