/* Products in bfloat16. The loops run here on a model of the instructions, written from Intel's manual; and
 * the engines run them on whatever this machine has. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "fuse/formats.h"
#include "ops/composites.h"
#include "support/values.h"
#include "targets/targets.h"

#pragma GCC diagnostic ignored "-Wpsabi"
#define LANES 16
#include "kernels/products/bfloat16_units.h"
#include "kernels/vectors/vector_memory.h"

/* The model */

static Bfloat16Unit claimed, faulty;
static bool amx_started;
static uint32_t amx[8][LANES][LANES];

static float flushed(float x) {
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

static float half_of(uint32_t pair, int which) {
    union {
        uint32_t bits;
        float value;
    } half = {which ? pair & 0xffff0000 : pair << 16};
    return flushed(half.value);
}

static float add_pair(float total, uint32_t a, uint32_t b) {
    for (int which = 1; which >= 0; which--)
        total = flushed((float)((double)half_of(a, which) * half_of(b, which) + flushed(total)));
    return total;
}

VECTOR_FUNCTION vbits bfloat16_narrow(vfloat first, vfloat second) {
    vbits rounded[] = {(vbits)vector_round_BFLOAT16(first), (vbits)vector_round_BFLOAT16(second)}, both = {0};
    for (int i = 0; i < 2 * LANES; i++) both[i / 2] |= rounded[i / LANES][i % LANES] >> 16 << i % 2 * 16;
    return both;
}

VECTOR_FUNCTION vfloat bfloat16_add_pairs(vfloat total, vbits a, vbits b) {
    for (int lane = 0; lane < LANES; lane++)
        total[lane] = add_pair(total[lane], a[lane], b[faulty == BFLOAT16_DOTS ? lane ^ 1 : lane]);
    return total;
}

static void amx_start(const AmxShapes *shapes) {
    assert_int_equal(sizeof *shapes, 64);
    for (int i = 0; i < 16; i++)
        assert_int_equal(shapes->rows[i] * shapes->row_bytes[i], i < 8 ? sizeof *amx : 0);
    amx_started = shapes->palette == 1;
}

static void amx_copy(void *to, int64_t to_stride, const void *from, int64_t from_stride) {
    assert_true(amx_started);
    for (int64_t i = 0; i < LANES; i++)
        memcpy((char *)to + i * to_stride, (const char *)from + i * from_stride, VECTOR_BYTES);
}

static void amx_add_product(int total, int a, int b) {
    float sums[LANES][LANES];
    memcpy(sums, amx[total], sizeof sums);
    for (int i = 0; i < LANES; i++)
        for (int k = faulty == BFLOAT16_AMX; k < LANES; k++)
            for (int j = 0; j < LANES; j++) sums[i][j] = add_pair(sums[i][j], amx[a][i][k], amx[b][k][j]);
    memcpy(amx[total], sums, sizeof sums);
}

static Bfloat16Unit bfloat16_find_unit(Bfloat16Unit most) {
    return MIN(claimed, most);
}

#define AMX_START(shapes) amx_start(&(shapes))
#define AMX_END() (amx_started = false)
#define AMX_ZERO(to) memset(amx[to], 0, sizeof *amx)
#define AMX_LOAD(to, from, stride) amx_copy(amx[to], VECTOR_BYTES, from, stride)
#define AMX_STORE(to, stride, from) amx_copy(to, stride, amx[from], VECTOR_BYTES)
#define AMX_ADD_PRODUCT amx_add_product
#define HAS_BFLOAT16_INSTRUCTIONS 1
#include "kernels/products/bfloat16.h"

/* The loops on the model */

static const float *exact_result, *result_start;
static Bfloat16Unit unit_in_use;
static int64_t mended;

static void copy_exact_result(ProductBlock block) {
    for (int64_t i = 0; i < block.rows; i++) {
        float *c = (float *)block.c + i * block.c_stride;
        memcpy(c, exact_result + (c - result_start), (size_t)block.columns * sizeof *c);
    }
    mended += block.rows * block.columns;
}

/* In two parts, which meet within a panel. */
static void multiply_on_model(ProductBlock block) {
    int64_t middle = block.column + block.columns / 3, ends[] = {0, middle, INT32_MAX};
    for (int i = 0; i < 2; i++) {
        ProductBlock part = product_some_columns(block, ends[i], ends[i + 1], sizeof(float));
        bfloat16_multiply(&part, unit_in_use, copy_exact_result);
    }
    assert_false(amx_started);
}

static void check_on_model(GraphCase *test, const Node *node, int precision, Node *expected) {
    while (node->prim == PRIM_VIEW) node = node->inputs[0];
    while (expected->prim == PRIM_VIEW) expected = expected->inputs[0];
    Factor factors[MOST_PRODUCT_OPERANDS];
    Product product = product_find_factors(node, factors);
    product.precision = precision;
    int64_t width = product.c_row_stride, matrix = product.rows * width;
    ProductAxis axes[] = {
        {node->count / matrix, matrix, matrix, 0}, {product.rows, width, width, 0}, {width, 1, 1, 0}};
    ProductTile tile = {.axes = axes, .rank = COUNT_OF(axes), .scratch_is_new = true};
    size_t bytes = (size_t)product_scratch(&product, sizeof(float)).bytes;
    tile.scratch = memset(context_alloc(&test->cx, bytes, 1), 0xff, bytes);
    for (int i = 0; i < 2; i++)
        tile.operands[i] = (const char *)values_of(test, (Node *)factors[i].node) +
                           factors[i].view.offset * dtype_size(factors[i].node->dtype);
    exact_result = values_of(test, expected);
    for (unit_in_use = BFLOAT16_DOTS; unit_in_use <= BFLOAT16_AMX; unit_in_use++) {
        result_start = tile.to = NEW_ARRAY(&test->cx, float, node->count);
        mended = 0;
        product_run_tile(&product, &tile, sizeof(float), multiply_on_model);
        for (int64_t i = 0; i < node->count; i++)
            assert_true(result_start[i] == exact_result[i] ||
                        (isnan(result_start[i]) && isnan(exact_result[i])));
    }
}

/* Small whole numbers, and a little more, which rounding takes off again. */
static Node *off_by_a_little(Graph *graph, Node *x) {
    return op_with_scalar(graph, PRIM_MUL, x, 1 + 0x1p-10);
}

TEST(matmuls_round_their_factors) {
    static const int64_t sizes[][3] = {
        {16, 16, 16}, {33, 401, 17}, {250, 19, 20}, {17, 33, 1100}, {49, 64, 48}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        GraphCase test;
        case_start(&test, (uint64_t)i, 0);
        Graph *graph = test.graph;
        const int64_t m = sizes[i][0], k = sizes[i][1], n = sizes[i][2];
        Node *a = case_input(&test, FUSEL_FLOAT32, SHAPE(m, k));
        Node *b = graph_cast(graph, case_input(&test, i % 2 ? FUSEL_FLOAT32 : FUSEL_FLOAT16, SHAPE(k, n)),
                             FUSEL_FLOAT32);
        Node *rough = off_by_a_little(graph, a);
        if (i == 4) rough = op_move_axis(graph, off_by_a_little(graph, op_move_axis(graph, a, 0, 1)), 0, 1);
        check_on_model(&test, graph_matmul(graph, rough, i % 2 ? off_by_a_little(graph, b) : b),
                       PRODUCT_MAY_ROUND, graph_matmul(graph, a, b));
        assert_int_equal(mended, 0);
        case_end(&test);
    }
}

GRAPH_TEST(convolutions_round_their_factors) {
    Convolution grouped = {2, {1, 2}, {1, 1}, {1, 1}, {1, 0}};
    Node *x = INPUT(1, 90, 5, 9), *filter = INPUT(36, 45, 3, 3);
    check_on_model(test,
                   graph_convolve(graph, off_by_a_little(graph, x), off_by_a_little(graph, filter), &grouped),
                   PRODUCT_MAY_ROUND, graph_convolve(graph, x, filter, &grouped));
}

static Node *widened(Graph *graph, Node *x) {
    return graph_cast(graph, graph_cast(graph, x, FUSEL_BFLOAT16), FUSEL_FLOAT32);
}

/* Row 3 meets a subnormal, and column 40 makes some. */
static Node *product_with_tiny_factors(GraphCase *test) {
    enum { ROWS = 20, DEPTH = 136, COLUMNS = 64 };
    Node *a = INPUT(ROWS, DEPTH), *b = INPUT(DEPTH, COLUMNS);
    float *a_data = test->data[a->slot], *b_data = test->data[b->slot];
    for (int k = 0; k < DEPTH; k++) {
        a_data[3 * DEPTH + k] *= 0x1p-130F;
        a_data[5 * DEPTH + k] *= 0x1p-56F;
        b_data[k * COLUMNS + 40] *= 0x1p-80F;
        b_data[k * COLUMNS + 2] *= 0x1p-56F;
    }
    a_data[7 * DEPTH] = INFINITY, b_data[9] = NAN;
    return graph_matmul(test->graph, widened(test->graph, a), widened(test->graph, b));
}

GRAPH_TEST(unasked_the_instructions_lose_no_subnormal) {
    (void)graph;
    Node *y = product_with_tiny_factors(test);
    check_on_model(test, y, PRODUCT_OF_BFLOAT16S, y);
    assert_int_equal(mended, 64 + 20 * PANEL_COLUMNS);
}

TEST(a_unit_is_used_only_if_it_passes_its_check) {
    for (claimed = BFLOAT16_NONE; claimed <= BFLOAT16_AMX; claimed++)
        assert_int_equal(bfloat16_working_unit(), claimed);
    claimed = faulty = BFLOAT16_AMX;
    assert_int_equal(bfloat16_working_unit(), BFLOAT16_DOTS);
    claimed = faulty = BFLOAT16_DOTS;
    assert_int_equal(bfloat16_working_unit(), BFLOAT16_NONE);
    claimed = BFLOAT16_DOTS, faulty = BFLOAT16_NONE;
    assert_int_equal(bfloat16_unit_for(&(Product){.precision = PRODUCT_IN_FULL}), BFLOAT16_NONE);
    Product product = {.precision = PRODUCT_MAY_ROUND, .rows = 64, .depth = 64};
    assert_int_equal(bfloat16_unit_for(&product), BFLOAT16_DOTS);
    product.rows = 32;
    assert_int_equal(bfloat16_unit_for(&product), BFLOAT16_NONE);
}

/* The engine, on this machine */

static int64_t precision_when_run(GraphCase *test) {
    const Schedule *schedule = case_check(test, engines[0], target_vm(), 2);
    const Nest *nest = &schedule->launches.items[schedule->launches.count - 1].program->nest;
    int i = 0;
    while (nest->steps.items[i]->kind != STEP_PRODUCT) i++;
    return nest->steps.items[i]->product->precision;
}

GRAPH_TEST(float32_may_be_rounded_only_when_asked) {
    case_output(test, graph_matmul(graph, INPUT(40, 100), widened(graph, INPUT(100, 90))));
    assert_int_equal(precision_when_run(test), PRODUCT_IN_FULL);
    graph->rounds_products = true;
    assert_int_equal(precision_when_run(test), PRODUCT_MAY_ROUND);
}

GRAPH_TEST(bfloat16s_need_no_asking) {
    case_output(test, op_with_scalar(graph, PRIM_ADD, product_with_tiny_factors(test), 0));
    assert_int_equal(precision_when_run(test), PRODUCT_OF_BFLOAT16S);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmuls_round_their_factors),
        cmocka_unit_test(convolutions_round_their_factors),
        cmocka_unit_test(unasked_the_instructions_lose_no_subnormal),
        cmocka_unit_test(a_unit_is_used_only_if_it_passes_its_check),
        cmocka_unit_test(float32_may_be_rounded_only_when_asked),
        cmocka_unit_test(bfloat16s_need_no_asking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
