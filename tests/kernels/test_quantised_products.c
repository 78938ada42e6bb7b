/* Products of codes, held to the plain evaluator on each instruction set. The loops for bytes also run in
 * plain C at the width of AVX-512: with a dot product as x86 and as Arm define it, without, and on a model of
 * AMX. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "fuse/formats.h"
#include "graph/quantised.h"
#include "kernels/vectors/isa.h"
#include "ops/quantisation.h"
#include "support/values.h"

static uint8_t row_flip;
static bool has_byte_dots;
#pragma GCC diagnostic ignored "-Wpsabi" /* no vector crosses into another file */
#define LANES 16
#define DOT_ROW_FLIP row_flip
#define PRODUCT_HAS_BYTE_DOTS() has_byte_dots
#define PRODUCT_CLIPS_BYTES true
#include "kernels/products/amx.h"

static bool has_amx;
static AmxShapes amx_shapes;
static uint8_t amx[8][16][64];

static void amx_copy(int number, void *to, int64_t to_stride, const void *from, int64_t from_stride) {
    assert_int_equal(amx_shapes.palette, 1);
    for (int64_t i = 0; i < amx_shapes.rows[number]; i++)
        memcpy((char *)to + i * to_stride, (const char *)from + i * from_stride,
               amx_shapes.row_bytes[number]);
}

static void amx_add_bytes(int total, int a, int b, bool is_signed) {
    assert_int_equal(amx_shapes.rows[total], amx_shapes.rows[a]);
    assert_int_equal(amx_shapes.row_bytes[a], 4 * amx_shapes.rows[b]);
    for (int i = 0; i < amx_shapes.rows[total]; i++) {
        uint32_t sums[LANES];
        memcpy(sums, amx[total][i], sizeof sums);
        for (int k = 0; k < amx_shapes.row_bytes[a]; k++) {
            int code = is_signed ? (int8_t)amx[a][i][k] : amx[a][i][k];
            for (int j = 0; j < LANES; j++)
                sums[j] += (uint32_t)(code * (int8_t)amx[b][k / 4][4 * j + k % 4]);
        }
        memcpy(amx[total][i], sums, sizeof sums);
    }
}

#define amx_multiplies_bytes() has_amx
#define AMX_START(shapes) (amx_shapes = (shapes), memset(amx, 0, sizeof amx))
#define AMX_END() (amx_shapes.palette = 0)
#define AMX_LOAD(to, from, stride) amx_copy(to, amx[to], sizeof **amx, from, stride)
#define AMX_LOAD_ONCE AMX_LOAD
#define AMX_ZERO(to) memset(amx[to], 0, sizeof *amx)
#define AMX_STORE(to, stride, from) amx_copy(from, to, stride, amx[from], sizeof **amx)
#define AMX_ADD_SIGNED_BYTES(total, a, b) amx_add_bytes(total, a, b, true)
#define AMX_ADD_UNSIGNED_BYTES(total, a, b) amx_add_bytes(total, a, b, false)
#define HAS_AMX_INSTRUCTIONS 1
#include "kernels/products/bytes.h"
#include "kernels/products/coded_rows.h"

/* One in so many is at an end of its range, where a pair of products overflows an int16. The others are
 * within `spread` of `middle`. */
typedef struct CodeSpread {
    int extreme, middle, spread;
} CodeSpread;

static const CodeSpread anywhere = {2, 0, 128};

static Node *random_codes(GraphCase *test, DType dtype, Shape shape, CodeSpread how) {
    static const uint8_t extremes[] = {0, 0x7f, 0x80, 0xff};
    int64_t count = shape_count(&shape);
    uint8_t *codes = NEW_ARRAY(&test->cx, uint8_t, count);
    for (int64_t i = 0; i < count; i++)
        codes[i] = how.extreme && random_one_in(&test->random, how.extreme)
                       ? RANDOM_CHOICE(&test->random, extremes)
                       : (uint8_t)(how.middle + random_between(&test->random, -how.spread, how.spread));
    if (count == 1 || random_one_in(&test->random, 2))
        return graph_weight(test->graph, &(Tensor){dtype, shape, codes});
    Node *input = case_input(test, dtype, shape);
    memcpy(test->data[input->slot], codes, (size_t)count);
    return input;
}

/* `axis` may have a zero for each index, unless it is -1. */
static Node *random_centred(GraphCase *test, Shape shape, int axis) {
    Random *random = &test->random;
    DType dtype = random_one_in(random, 2) ? FUSEL_INT8 : FUSEL_UINT8;
    int last = shape.rank - 1, moved = (int)random_between(random, 0, last);
    Shape stored = shape, zeros = shape;
    stored.dims[moved] = shape.dims[last];
    stored.dims[last] = shape.dims[moved];
    for (int i = 0; i <= last; i++) zeros.dims[i] = i == axis && random_one_in(random, 2) ? shape.dims[i] : 1;
    if (axis < 0 && random_one_in(random, 2)) { /* as activations are */
        int zero = (int)random_between(random, 0, 0xff) ^ (dtype == FUSEL_INT8 ? 0x80 : 0);
        Node *near = random_codes(test, dtype, stored, (CodeSpread){40, zero, 2});
        return op_centre(test->graph, op_swap_axes(test->graph, near, moved, last),
                         random_codes(test, dtype, zeros, (CodeSpread){0, zero, 0}));
    }
    Node *codes = op_swap_axes(test->graph, random_codes(test, dtype, stored, anywhere), moved, last);
    return op_centre(test->graph, codes,
                     random_one_in(random, 3) ? NULL : random_codes(test, dtype, zeros, anywhere));
}

static Node *random_matmul(GraphCase *test) {
    static const int64_t sizes[][3] = {{1, 401, 70},  {7, 67, 33},  {250, 18, 17}, {13, 1550, 5},
                                       {20, 30, 130}, {37, 96, 48}, {18, 900, 32}};
    const int64_t *size = RANDOM_CHOICE(&test->random, sizes);
    int64_t batch = random_between(&test->random, 1, 2);
    Node *a = random_centred(test, SHAPE(batch, size[0], size[1]), -1);
    return graph_matmul(
        test->graph, a,
        random_centred(test, SHAPE(random_between(&test->random, 1, batch), size[1], size[2]), 2));
}

static Node *random_convolution(GraphCase *test) {
    static const int64_t channels[][3] = {{1, 3, 20}, {1, 50, 6}, {2, 17, 9}}; /* groups, channels, filters */
    Random *random = &test->random;
    const int64_t *choice = RANDOM_CHOICE(random, channels);
    Convolution convolution = {.groups = choice[0]};
    for (int axis = 0; axis < 2; axis++) {
        convolution.strides[axis] = random_between(random, 1, 2);
        convolution.dilations[axis] = random_between(random, 1, 2);
        convolution.pad_before[axis] = random_between(random, 0, 2);
        convolution.pad_after[axis] = random_between(random, 0, 1);
    }
    Node *x = random_centred(test, SHAPE(1, choice[0] * choice[1], 8, 13), -1);
    Shape filter = SHAPE(choice[0] * choice[2], choice[1], 3, random_between(random, 2, 6));
    return graph_convolve(test->graph, x, random_centred(test, filter, choice[0] == 1 ? 0 : -1),
                          &convolution);
}

static Node *random_depthwise(GraphCase *test) {
    static const int64_t sizes[][4] = {
        {3, 3, 1, 32}, {3, 3, 2, 40}, {2, 5, 1, 83},  {5, 5, 2, 17},
        {1, 7, 1, 48}, {2, 4, 3, 37}, {12, 11, 1, 19}}; /* the filter, a stride, channels */
    const int64_t *size = RANDOM_CHOICE(&test->random, sizes);
    Convolution convolution = {.groups = size[3]};
    for (int axis = 0; axis < 2; axis++) {
        convolution.strides[axis] = size[2];
        convolution.dilations[axis] = size[axis] < 4 && random_one_in(&test->random, 4) ? 2 : 1;
        convolution.pad_before[axis] = convolution.pad_after[axis] = random_between(&test->random, 0, 2);
    }
    DType dtype = random_one_in(&test->random, 2) ? FUSEL_INT8 : FUSEL_UINT8;
    Node *x =
        op_centre(test->graph, random_codes(test, dtype, SHAPE(1, MAX(size[0], 5), 16, size[3]), anywhere),
                  random_codes(test, dtype, SHAPE(1, 1, 1, 1), anywhere));
    return graph_convolve(test->graph, op_move_axis(test->graph, x, 3, 1),
                          random_centred(test, SHAPE(size[3], 1, size[0], size[1]), 0), &convolution);
}

/* At stride 1, with channels in whole steps of AMX. */
static Node *random_lines(GraphCase *test) {
    static const int64_t sizes[][7] = {/* images, their sides, channels, filters, their sides */
                                       {2, 5, 9, 64, 33, 3, 3},
                                       {1, 7, 7, 128, 16, 3, 3},
                                       {1, 3, 70, 64, 9, 3, 2},
                                       {1, 1, 90, 64, 48, 1, 5}};
    Random *random = &test->random;
    const int64_t *size = RANDOM_CHOICE(random, sizes);
    Convolution convolution = {.groups = 1};
    for (int axis = 0; axis < 2; axis++) {
        convolution.strides[axis] = 1;
        int64_t dilation = convolution.dilations[axis] = random_one_in(random, 4) ? 2 : 1;
        convolution.pad_before[axis] = random_between(random, dilation - 1, dilation + 1);
        convolution.pad_after[axis] = random_between(random, 0, 1) + dilation - 1;
    }
    DType dtype = random_one_in(random, 2) ? FUSEL_INT8 : FUSEL_UINT8;
    Node *x =
        op_centre(test->graph, random_codes(test, dtype, SHAPE(size[0], size[1], size[2], size[3]), anywhere),
                  random_codes(test, dtype, SHAPE(1, 1, 1, 1), anywhere));
    Node *filter = random_codes(test, FUSEL_INT8, SHAPE(size[4], size[3], size[5], size[6]), anywhere);
    return graph_convolve(test->graph, op_move_axis(test->graph, x, 3, 1),
                          op_centre(test->graph, filter, NULL), &convolution);
}

/* Channels last, which Winograd's method needs. */
static Node *convolve_squares(GraphCase *test, Node *x, Node *filter, int64_t pad) {
    Convolution convolution = {.groups = 1};
    for (int axis = 0; axis < 2; axis++) {
        convolution.strides[axis] = convolution.dilations[axis] = 1;
        convolution.pad_before[axis] = convolution.pad_after[axis] = pad;
    }
    return graph_convolve(test->graph, op_move_axis(test->graph, x, 3, 1), filter, &convolution);
}

static Node *random_squares(GraphCase *test) {
    static const int64_t sizes[][5] = {{2, 9, 8, 16, 40}, {1, 8, 8, 128, 17}, {1, 23, 22, 16, 16}};
    const int64_t *size = RANDOM_CHOICE(&test->random, sizes);
    DType dtype = random_one_in(&test->random, 2) ? FUSEL_INT8 : FUSEL_UINT8;
    Node *x =
        op_centre(test->graph, random_codes(test, dtype, SHAPE(size[0], size[1], size[2], size[3]), anywhere),
                  random_codes(test, dtype, SHAPE(1, 1, 1, 1), anywhere));
    return convolve_squares(test, x, random_centred(test, SHAPE(size[4], size[3], 3, 3), 0),
                            random_between(&test->random, 0, 1));
}

/* Every term is as large as it can be, and all have one sign. */
static Node *largest_squares(GraphCase *test) {
    CodeSpread ends[] = {{0, 0, 0}, {0, 0xff, 0}, {0, 0x80, 0}};
    int low = (int)random_between(&test->random, 0, 1), zero = (int)random_between(&test->random, 1, 2);
    Node *x = op_centre(test->graph, random_codes(test, FUSEL_UINT8, SHAPE(1, 6, 6, 224), ends[low]),
                        random_codes(test, FUSEL_UINT8, SHAPE(1, 1, 1, 1), ends[!low]));
    Node *filter = op_centre(test->graph, random_codes(test, FUSEL_UINT8, SHAPE(16, 224, 3, 3), ends[0]),
                             random_codes(test, FUSEL_UINT8, SHAPE(1, 1, 1, 1), ends[zero]));
    return convolve_squares(test, x, filter, 1);
}

/* None is 0, whose sign would show the order of the terms. */
static Node *whole_floats(GraphCase *test, Shape shape, DType dtype) {
    static const double choices[] = {-3, -2, -1, 1, 2, 3};
    Node *input = case_input(test, dtype, shape);
    for (int64_t i = 0; i < input->count; i++)
        scalar_store(dtype, test->data[input->slot], i,
                     scalar_from_double(dtype, RANDOM_CHOICE(&test->random, choices)));
    return input;
}

static Node *random_weight(GraphCase *test, DType dtype, Shape shape) {
    int64_t size = ceil_div(shape_count(&shape) * dtype_bits(dtype), 8);
    uint8_t *bytes = NEW_ARRAY(&test->cx, uint8_t, size);
    for (int64_t i = 0; i < size; i++) bytes[i] = (uint8_t)random_between(&test->random, 0, 0xff);
    if (dtype_is_byte(dtype)) return graph_weight(test->graph, &(Tensor){dtype, shape, bytes});
    return op_unpack(test->graph, graph_weight(test->graph, &(Tensor){FUSEL_UINT8, {1, {size}}, bytes}),
                     dtype, &shape);
}

/* As DequantizeLinear has them, along either axis. All are small whole numbers, so that the sums are exact in
 * any order. A part of the columns may be read. */
static Node *random_blocks_times(GraphCase *test, DType dtype, bool of_codes) {
    static const int64_t row_counts[] = {1, 1, 3, 9, 17}, block_sizes[] = {16, 32, 64, 256, 208};
    static const DType scale_types[] = {FUSEL_FLOAT32, FUSEL_FLOAT16, FUSEL_BFLOAT16};
    Graph *graph = test->graph;
    Random *random = &test->random;
    int64_t block = block_sizes[random_between(random, 0, of_codes ? 3 : 4)];
    int64_t blocks = block == 208 ? 1 : random_between(random, 2, 1 + 512 / block), depth = blocks * block;
    int64_t columns = random_between(random, 33, 70), first = random_one_in(random, 3) ? 4 : 0;
    int axis = (int)random_between(random, 0, 1);
    Shape codes = SHAPE(columns, columns), values = codes,
          a_shape = SHAPE(RANDOM_CHOICE(random, row_counts), blocks, block);
    codes.dims[axis] = depth, values.dims[axis] = blocks;
    Quantisation by = {
        .scale = op_repeat_blocks(
            graph,
            graph_cast(graph, whole_floats(test, values, RANDOM_CHOICE(random, scale_types)), FUSEL_FLOAT32),
            axis, block, depth)};
    if (of_codes && random_one_in(random, 2))
        by.zero = graph_int(graph, FUSEL_INT32, 8);
    else if (of_codes) /* a constant so small would be widened */
        by.zero = op_repeat_blocks(
            graph,
            op_unpack(graph, case_input(test, FUSEL_UINT8, SHAPE(ceil_div(columns * blocks, 2))), dtype,
                      &values),
            axis, block, depth);
    else if (random_one_in(random, 2))
        by.zero = op_repeat_blocks(graph, random_weight(test, dtype, values), axis, block, depth);
    Node *b = op_swap_axes(graph, op_dequantise(graph, random_weight(test, dtype, codes), by), 0, axis);
    Node *a = of_codes ? op_dequantise(graph, random_codes(test, FUSEL_UINT8, a_shape, anywhere),
                                       (Quantisation){whole_floats(test, SHAPE(a_shape.dims[0], blocks, 1),
                                                                   FUSEL_FLOAT32),
                                                      graph_int(graph, FUSEL_UINT8, 128)})
                       : whole_floats(test, a_shape, FUSEL_FLOAT32);
    Node *y = graph_matmul(graph, op_flatten(graph, a, 1, 3), b);
    return first ? op_with_scalar(graph, PRIM_ADD, op_slice(graph, y, 1, first, columns - first), 0) : y;
}

static Node *random_blocks(GraphCase *test) {
    static const DType dtypes[] = {FUSEL_INT8, FUSEL_UINT8, FUSEL_INT4, FUSEL_UINT4, FUSEL_INT2, FUSEL_UINT2};
    return random_blocks_times(test, RANDOM_CHOICE(&test->random, dtypes), false);
}

static Node *random_blocks_of_both(GraphCase *test) {
    return random_blocks_times(test, FUSEL_UINT4, true);
}

static int64_t format_of_product(const Schedule *schedule) {
    for (int i = 0; i < schedule->launches.count; i++) {
        const Nest *nest = &schedule->launches.items[i].program->nest;
        for (int k = 0; k < nest->steps.count; k++)
            if (nest->steps.items[k]->kind == STEP_PRODUCT) return nest->steps.items[k]->product->b_format;
    }
    return PRODUCT_FORMAT_PLAIN;
}

static int blocks_in_lines;

static void multiply_in_plain_c(ProductBlock block) {
    blocks_in_lines +=
        has_amx && product_is_of_bytes(block.product) && amx_suits_codes(&block) && amx_suits_lines(&block);
    if (product_is_of_bytes(block.product))
        product_multiply_bytes(block);
    else if (block.product->a_format)
        product_multiply_coded_rows(block);
    else
        for (int64_t i = 0; i < block.rows;
             i++, block.a += 4 * block.a_row_stride, block.c += 4 * block.c_stride)
            assert_true(product_dot_codes(&block));
}

static void check_in_plain_c(GraphCase *test, const Node *node) {
    while (node->prim == PRIM_VIEW) node = node->inputs[0];
    Factor factors[MOST_PRODUCT_OPERANDS];
    Product product = product_find_factors(node, factors);
    assert_true(product.b_format >= PRODUCT_FORMAT_INT8);
    assert_int_equal(product.a_format != PRODUCT_FORMAT_PLAIN,
                     node->dtype == FUSEL_INT32 || is_dequantised(node->inputs[0]));
    if (product_is_of_bytes(&product))
        product.keeps_b = product_suits_byte_winograd(&product) || random_one_in(&test->random, 2);
    else if (!product.a_format && (product.method != PRODUCT_BY_DOTS || !codes_follow_each_other(&product)))
        return;
    int64_t width = product.c_row_stride, matrix = product.rows * width;
    ProductAxis axes[] = {
        {node->count / matrix, matrix, matrix, 0}, {product.rows, width, width, 0}, {width, 1, 1, 0}};
    ProductTile tile = {.axes = axes, .rank = COUNT_OF(axes), .scratch_is_new = true};
    tile.scratch = context_alloc(&test->cx, (size_t)product_scratch(&product, sizeof(int32_t)).bytes, 1);
    for (int i = 0; i < product_factor_count(&product); i++)
        tile.operands[i] = (const char *)values_of(test, (Node *)factors[i].node) +
                           factors[i].view.offset * dtype_size(factors[i].node->dtype);
    const void *expected = values_of(test, (Node *)node);
    for (int machine = 0; machine < 4; machine++) {
        has_byte_dots = machine > 0, has_amx = machine == 3;
        row_flip = machine == 2 ? 0x80 : 0;
        int32_t *results = NEW_ARRAY(&test->cx, int32_t, node->count);
        for (int64_t row = 0, count; row < product.rows; row += count) {
            count = row ? product.rows - row : random_between(&test->random, 1, product.rows);
            axes[1].extent = count, tile.first = row * width, tile.to = results + tile.first;
            product_run_tile(&product, &tile, sizeof(int32_t), multiply_in_plain_c);
        }
        assert_memory_equal(results, expected, (size_t)node_bytes(node));
    }
}

static void check_products(int count, Node *(*make)(GraphCase *test)) {
    const Engine *const *vm = engines;
    while (strcmp((*vm)->name, "vm") != 0) vm++;
    for (int seed = 0; seed < count; seed++) {
        GraphCase test;
        case_start(&test, (uint64_t)seed, 0);
        Node *node = make(&test);
        int slot = case_output(&test, node);
        const void *expected = values_of(&test, node);
        if (node->prim != PRIM_ADD) check_in_plain_c(&test, node);
        Target target = *(*vm)->target();
        if (seed % 2) target.product_work = 0, target.core_elements = 1;
        const Schedule *schedule = schedule_graph(test.graph, &target);
        assert_no_error(&test.error);
        assert_true(format_of_product(schedule) >= PRODUCT_FORMAT_INT8);
        for (Isa isa = 0; isa < ISA_COUNT && isa_available(isa); isa++) {
            setenv("FUSEL_ISA", isa_name(isa), true);
            void *results[MAX_CASE_SLOTS];
            if (!case_run(&test, schedule, *vm, 1 + seed % 3, results))
                fail_msg("seed %d: %s", seed, test.error.message);
            if (memcmp(results[slot], expected, (size_t)node_bytes(node)) != 0)
                fail_msg("seed %d on %s: %s", seed, isa_name(isa), case_difference(&test, results));
        }
        case_end(&test);
    }
}

TEST(matmuls_of_bytes_are_exact) {
    check_products(50, random_matmul);
}

TEST(convolutions_of_bytes_are_exact) {
    check_products(30, random_convolution);
    check_products(24, random_depthwise);
}

TEST(padded_lines_stand_for_patches) {
    blocks_in_lines = 0;
    check_products(24, random_lines);
    assert_true(blocks_in_lines >= 8);
}

TEST(winograd_on_bytes_is_exact) {
    check_products(12, random_squares);
    check_products(6, largest_squares);
}

TEST(blocks_of_codes_are_decoded_in_the_product) {
    check_products(60, random_blocks);
}

TEST(blocks_of_both_factors_are_summed_as_integers) {
    check_products(20, random_blocks_of_both);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmuls_of_bytes_are_exact),
        cmocka_unit_test(convolutions_of_bytes_are_exact),
        cmocka_unit_test(padded_lines_stand_for_patches),
        cmocka_unit_test(winograd_on_bytes_is_exact),
        cmocka_unit_test(blocks_of_codes_are_decoded_in_the_product),
        cmocka_unit_test(blocks_of_both_factors_are_summed_as_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
