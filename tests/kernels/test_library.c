/* Library calls on operands of every layout, held to the plain evaluator on each instruction set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engines/library/library.h"
#include "graph/compose.h"
#include "kernels/vectors/isa.h"
#include "ops/composites.h"
#include "support/values.h"

static Operand operand_of(GraphCase *test, Node *node) {
    Node *base = node->prim == PRIM_VIEW ? node->inputs[0] : node;
    Buffer *buffer = NEW(&test->cx, Buffer);
    *buffer = (Buffer){BUFFER_CONSTANT, .dtype = node->dtype, .count = base->count,
                       .data = values_of(test, base), .lasting = random_one_in(&test->random, 2)};
    return (Operand){{buffer, base == node ? view_dense(&node->shape) : *node->view}, node->shape};
}

static const void *run_call(GraphCase *test, Node *node, int threads) {
    int skipped = node->prim == PRIM_SCATTER;
    size_t bytes = (size_t)node_bytes(node);
    void *result = context_alloc(&test->cx, bytes, 1);
    skipped ? memcpy(result, values_of(test, node->inputs[0]), bytes) : memset(result, 0xff, bytes);
    LibraryCall call = {node, node->input_count - skipped, .result = &(Buffer){.kind = BUFFER_SLOT}};
    for (int i = 0; i < call.operand_count; i++)
        call.operands[i] = operand_of(test, node->inputs[i + skipped]);
    int64_t scratch_bytes = 0;
    PreparedCall *prepared = library_prepare(&test->cx, &call, &scratch_bytes);
    assert_no_error(&test->error);
    scratch_bytes = round_up(scratch_bytes, CACHE_LINE);
    Run run = {.slots = &result,
               .scratch = memory_allocate((size_t)(scratch_bytes * threads)),
               .threads = {.count = threads}};
    library_run(prepared, &run, scratch_bytes);
    memory_free(run.scratch);
    return result;
}

/* Small whole numbers, whose sums are exact in any order, stored with their axes in any order. */
static Node *random_operand(GraphCase *test, DType dtype, Shape shape) {
    Random *random = &test->random;
    int moved = (int)random_between(random, 0, shape.rank - 1), last = shape.rank - 1;
    int64_t extent = shape.dims[moved];
    memmove(&shape.dims[moved], &shape.dims[moved + 1], (size_t)(last - moved) * sizeof extent);
    shape.dims[last] = extent + random_one_in(random, 3);
    Node *x = op_move_axis(
        test->graph, op_slice(test->graph, case_input(test, dtype, shape), last, 0, extent), last, moved);
    return random_one_in(random, 5) ? op_reverse(test->graph, x, AXIS(random_between(random, 0, last))) : x;
}

static void check_calls(int count, Node *(*make)(GraphCase *test)) {
    for (int seed = 0; seed < count; seed++) {
        GraphCase test;
        case_start(&test, (uint64_t)seed, 0);
        Node *node = make(&test);
        assert_no_error(&test.error);
        while (!prim_is_library(node->prim)) node = node->inputs[0];
        const void *expected = values_of(&test, node);
        for (Isa isa = 0; isa < ISA_COUNT && isa_available(isa); isa++) {
            setenv("FUSEL_ISA", isa_name(isa), true);
            for (int threads = 1; threads <= 3; threads += 2)
                if (memcmp(run_call(&test, node, threads), expected, (size_t)node_bytes(node)) != 0)
                    fail_msg("seed %d differs on %s with %d threads", seed, isa_name(isa), threads);
        }
        case_end(&test);
    }
}

static const DType numbers[] = {FUSEL_FLOAT32, FUSEL_FLOAT32, FUSEL_FLOAT64,
                                FUSEL_INT32,   FUSEL_INT64,   FUSEL_UINT64};

static Node *random_line_call(GraphCase *test) {
    static const Prim combines[] = {PRIM_ADD, PRIM_MIN, PRIM_MAX};
    Random *random = &test->random;
    Graph *graph = test->graph;
    DType dtype = RANDOM_CHOICE(random, numbers);
    Prim combine = RANDOM_CHOICE(random, combines);
    Shape shape =
        SHAPE(random_between(random, 2, 4), random_between(random, 2, 9), random_between(random, 2, 150));
    int axis = (int)random_between(random, 0, 2);
    int64_t extent = shape.dims[axis];
    bool backward = random_one_in(random, 2);
    Node *x = random_operand(test, dtype, shape);
    switch (random_between(random, 0, 2)) {
    case 0: return graph_scan(graph, combine, x, axis, backward);
    case 1: return graph_argsort(graph, x, axis, backward, random_between(random, 1, extent));
    default: break;
    }
    shape.dims[axis] = random_between(random, 1, 12);
    Node *indices = op_with_scalar(graph, PRIM_MOD, random_operand(test, FUSEL_INT32, shape), (double)extent);
    return graph_scatter(graph, x, indices, random_operand(test, dtype, shape), axis, false,
                         backward ? PRIM_NONE : combine);
}

/* Many are long enough to be split into shares. */
static Node *random_row_scatter(GraphCase *test) {
    Random *random = &test->random;
    int64_t rows = random_between(random, 2, 300), count = random_between(random, 2, 9000);
    int64_t width = random_between(random, 1, 70);
    Node *places = op_with_scalar(test->graph, PRIM_MUL, graph_iota(test->graph, FUSEL_INT64, count), 7);
    return op_scatter(test->graph, random_operand(test, FUSEL_FLOAT32, SHAPE(rows, width)),
                      op_with_scalar(test->graph, PRIM_MOD, places, (double)rows),
                      random_operand(test, FUSEL_FLOAT32, SHAPE(count, width)), 0, false,
                      random_one_in(random, 2) ? PRIM_NONE : PRIM_ADD);
}

TEST(scans_sorts_and_scatters_agree) {
    check_calls(120, random_line_call);
}

TEST(scatters_of_whole_rows_agree) {
    check_calls(12, random_row_scatter);
}

GRAPH_TEST(a_sort_takes_the_zeros_as_equal_and_nan_as_largest) {
    Node *order = graph_argsort(graph, FLOATS(0.0, -NAN, -0.0, INFINITY, NAN, -1), 0, true, 6);
    assert_memory_equal(run_call(test, order, 1), INTS(1, 4, 3, 0, 2, 5), 6 * sizeof(int64_t));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_sorts_and_scatters_agree),
        cmocka_unit_test(scatters_of_whole_rows_agree),
        cmocka_unit_test(a_sort_takes_the_zeros_as_equal_and_nan_as_largest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
