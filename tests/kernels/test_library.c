/* Library calls on operands of every layout, held to the plain evaluator on each instruction set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "engines/library/library.h"
#include "engines/library/weight_cache.h"
#include "graph/compose.h"
#include "ops/composites.h"
#include "support/values.h"

static Operand operand_of(GraphCase *test, Node *node) {
    Node *base = node->prim == PRIM_VIEW ? node->inputs[0] : node;
    Buffer *buffer = NEW(&test->cx, Buffer);
    *buffer = (Buffer){BUFFER_CONSTANT, .dtype = node->dtype, .count = base->count,
                       .data = values_of(test, base), .lasting = random_one_in(&test->random, 2)};
    return (Operand){{buffer, base == node ? view_dense(&node->shape) : *node->view}, node->shape};
}

static const void *run_call(GraphCase *test, Node *node, WeightCache *weights, int threads) {
    int skipped = node->prim == PRIM_SCATTER;
    size_t bytes = (size_t)node_bytes(node);
    void *result = context_alloc(&test->cx, bytes, 1);
    skipped ? memcpy(result, values_of(test, node->inputs[0]), bytes) : memset(result, 0xff, bytes);
    LibraryCall call = {node, node->input_count - skipped, .result = &(Buffer){.kind = BUFFER_SLOT}};
    for (int i = 0; i < call.operand_count; i++)
        call.operands[i] = operand_of(test, node->inputs[i + skipped]);
    int64_t scratch_bytes = 0;
    PreparedCall *prepared = library_prepare(&test->cx, &call, weights, &scratch_bytes);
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
        WeightCache *weights = weight_cache_new(&test.error);
        for (Isa isa = 0; isa < ISA_COUNT && isa_available(isa); isa++) {
            setenv("FUSEL_ISA", isa_name(isa), true);
            for (int threads = 1; threads <= 3; threads += 2)
                if (memcmp(run_call(&test, node, weights, threads), expected, (size_t)node_bytes(node)) != 0)
                    fail_msg("seed %d differs on %s with %d threads", seed, isa_name(isa), threads);
        }
        weight_cache_free(weights);
        case_end(&test);
    }
}

static const DType numbers[] = {FUSEL_FLOAT32, FUSEL_FLOAT32, FUSEL_FLOAT64,
                                FUSEL_INT32,   FUSEL_INT64,   FUSEL_UINT64};

static Node *random_matmul(GraphCase *test) {
    static const int64_t sizes[] = {1, 1, 2, 3, 7, 16, 33, 70, 125, 401};
    Random *random = &test->random;
    DType dtype = RANDOM_CHOICE(random, numbers);
    int64_t m = RANDOM_CHOICE(random, sizes), k = RANDOM_CHOICE(random, sizes),
            n = RANDOM_CHOICE(random, sizes);
    while (m * k * n > 200000) *(m > n ? &m : &n) /= 2;
    int64_t batches[4];
    for (int i = 0; i < 4; i++) batches[i] = random_one_in(random, 3) ? 2 : 1;
    Node *a = random_operand(test, dtype, SHAPE(batches[0], batches[1], m, k));
    return graph_matmul(test->graph, a, random_operand(test, dtype, SHAPE(batches[2], batches[3], k, n)));
}

static Node *random_convolution(GraphCase *test) {
    static const int64_t channels[][3] = {{1, 3, 5},  {1, 50, 20}, {3, 2, 1}, {2, 20, 17},
                                          {35, 1, 1}, {9, 1, 2},   {1, 1, 1}};
    Random *random = &test->random;
    const int64_t *choice =
        RANDOM_CHOICE(random, channels); /* groups, and the channels and filters of each */
    int spatial = (int)random_between(random, 1, 3);
    Convolution convolution = {.groups = choice[0]};
    Shape image = {spatial + 2, {random_between(random, 1, 2), choice[0] * choice[1]}},
          filter = {spatial + 2, {choice[0] * choice[2], choice[1]}};
    for (int axis = 0; axis < spatial; axis++) {
        filter.dims[axis + 2] = random_between(random, 1, 3);
        convolution.strides[axis] = random_between(random, 1, 2);
        convolution.dilations[axis] = random_between(random, 1, 2);
        convolution.pad_before[axis] = random_between(random, 0, 2);
        convolution.pad_after[axis] = random_between(random, 0, 1);
        image.dims[axis + 2] = (filter.dims[axis + 2] - 1) * convolution.dilations[axis] +
                               random_between(random, 1, axis ? 3 : 9);
    }
    DType dtype = random_one_in(random, 4) ? FUSEL_FLOAT64 : FUSEL_FLOAT32;
    Node *x = random_operand(test, dtype, image);
    return graph_convolve(test->graph, x, random_operand(test, dtype, filter), &convolution);
}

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

TEST(matmuls_agree) {
    check_calls(100, random_matmul);
}

TEST(convolutions_agree) {
    check_calls(50, random_convolution);
}

TEST(scans_sorts_and_scatters_agree) {
    check_calls(120, random_line_call);
}

TEST(scatters_of_whole_rows_agree) {
    check_calls(12, random_row_scatter);
}

GRAPH_TEST(a_sort_takes_the_zeros_as_equal_and_nan_as_largest) {
    Node *order = graph_argsort(graph, FLOATS(0.0, -NAN, -0.0, INFINITY, NAN, -1), 0, true, 6);
    assert_memory_equal(run_call(test, order, NULL, 1), INTS(1, 4, 3, 0, 2, 5), 6 * sizeof(int64_t));
}

GRAPH_TEST(a_product_has_the_same_bits_on_any_number_of_threads_packed_or_not) {
    Node *a = graph_unary(graph, PRIM_SIN, COUNTING(131, 500)),
         *b = graph_unary(graph, PRIM_COS, COUNTING(500, 70));
    Node *product = graph_matmul(graph, a, b);
    WeightCache *weights = weight_cache_new(&test->error);
    const void *alone = run_call(test, product, NULL, 1);
    for (int threads = 2; threads <= 7; threads++)
        assert_memory_equal(run_call(test, product, weights, threads), alone,
                            (size_t)product->count * sizeof(float));
    weight_cache_free(weights);
}

/* The packed copy that a product of 8 rows with the first `columns` of the weight would read, or NULL. */
static const void *packed_columns(GraphCase *test, WeightCache *weights, Buffer *weight, int64_t columns) {
    static const ProductRoutines *const routines[ISA_COUNT] = {EACH_ISA(product_routines)};
    Node *a = case_input(test, FUSEL_FLOAT32, SHAPE(8, 128));
    Operand b = {{weight, {.strides = {128, 1}}}, SHAPE(128, columns)};
    LibraryCall call = {
        graph_matmul(test->graph, a, COUNTING(128, columns)), 2, {operand_of(test, a), b}, NULL};
    Product product = library_describe(&call).product;
    const void *packed = NULL;
    assert_true(weight_cache_pack(weights, routines[0], &b, &product, &packed, &test->error));
    return packed;
}

GRAPH_TEST(a_weight_is_packed_once_and_its_slices_do_not_pile_up) {
    Buffer *weight = operand_of(test, op_reverse(graph, COUNTING(128, 128), AXIS(0))).address.buffer;
    weight->lasting = true;
    WeightCache *weights = weight_cache_new(&test->error);
    const void *whole = packed_columns(test, weights, weight, 128);
    assert_non_null(whole);
    int slices = 0;
    for (int64_t columns = 127; columns > 110; columns--)
        slices += packed_columns(test, weights, weight, columns) != NULL;
    assert_int_equal(slices, 2);
    assert_ptr_equal(packed_columns(test, weights, weight, 128), whole);
    weight_cache_free(weights);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmuls_agree),
        cmocka_unit_test(convolutions_agree),
        cmocka_unit_test(scans_sorts_and_scatters_agree),
        cmocka_unit_test(scatters_of_whole_rows_agree),
        cmocka_unit_test(a_sort_takes_the_zeros_as_equal_and_nan_as_largest),
        cmocka_unit_test(a_product_has_the_same_bits_on_any_number_of_threads_packed_or_not),
        cmocka_unit_test(a_weight_is_packed_once_and_its_slices_do_not_pile_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
