#include "fuse/describe_product.h"

#include "base/numbers.h"

_Static_assert(PRODUCT_BATCH_RANK >= MAX_RANK - 2, "a matmul can have every axis");
_Static_assert((int)PRODUCT_SPATIAL_RANK == MAX_SPATIAL_RANK, "a convolution can have every spatial axis");

/* With so few rows or columns a packed element would be used too seldom, or most lanes be idle. */
enum { MOST_DOT_ROWS = 2, MOST_DOT_COLUMNS = 4, LEAST_DOT_DEPTH = 32 };
/* Short dots of whole vectors are quicker, so a few query heads can share keys that are not packed. */
enum { MOST_SHORT_DOT_ROWS = 8, MOST_SHORT_DOT_DEPTH = 256 };
/* With less, Winograd's transforms take what it saves; and so with rounding the factors to bfloat16. */
enum { LEAST_WINOGRAD_CHANNELS = 16, LEAST_WINOGRAD_ROWS = 36, LEAST_BFLOAT16_SIDE = 16 };
enum { ROWS_FOR_A_SMALL_B = 12, ROWS_FOR_A_LARGE_B = 48, FEWEST_TASKS = 8 };
/* Reading `b` costs about as much as so many more rows, and finishing an element as so many more terms. */
enum { ROWS_TO_READ_B = 8, ROWS_TO_TRANSFORM_B = 64, TERMS_TO_FINISH = 12 };

static Product product_with_unit_axes(void) {
    Product product = {.columns_per_channel = 1};
    for (int axis = 0; axis < PRODUCT_DEPTH_RANK; axis++) product.depth_axes[axis].extent = 1;
    for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++)
        product.spatial[axis].extent = product.spatial[axis].places = 1;
    return product;
}

/* Matrices of `a` that follow each other and share their `b` are one taller matrix. */
static void fold_batch_into_rows(Product *product) {
    for (; product->batch_rank > 0; product->batch_rank--) {
        int64_t last = product->batch_rank - 1, a_stride = product->batch[last].a_stride;
        if (product->batch[last].b_stride != 0) return;
        if (product->rows == 1) product->a_row_stride = a_stride;
        if (a_stride != product->rows * product->a_row_stride) return;
        product->rows *= product->batch[last].extent;
    }
}

static int method_for_matrices(const Product *product) {
    bool runs_along_depth = product->a_depth_stride == 1 && product->depth >= LEAST_DOT_DEPTH &&
                            product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride == 1;
    bool like_keys = product->depth <= MOST_SHORT_DOT_DEPTH && product->depth % PANEL_COLUMNS == 0;
    bool thin = product->rows <= (like_keys ? MOST_SHORT_DOT_ROWS : MOST_DOT_ROWS) ||
                product->columns <= MOST_DOT_COLUMNS;
    return runs_along_depth && thin ? PRODUCT_BY_DOTS : PRODUCT_BY_TILES;
}

static Product describe_matmul(const Node *node, const int64_t *a_strides, const int64_t *b_strides) {
    const Node *a = node->inputs[0], *b = node->inputs[1];
    int row = a->shape.rank - 2, column = row + 1;
    Product product = product_with_unit_axes();
    product.rows = a->shape.dims[row];
    product.depth = product.depth_axes[PRODUCT_SPATIAL_RANK].extent = a->shape.dims[column];
    product.columns = product.c_row_stride = b->shape.dims[column];
    product.a_row_stride = a_strides[row];
    product.a_depth_stride = product.depth > 1 ? a_strides[column] : 1;
    product.depth_axes[PRODUCT_SPATIAL_RANK].b_stride = b_strides[row];
    product.b_column_stride = b_strides[column];
    for (int axis = 0; axis < row; axis++) {
        if (a->shape.dims[axis] == 1) continue;
        product.batch[product.batch_rank].extent = a->shape.dims[axis];
        product.batch[product.batch_rank].a_stride = a_strides[axis];
        product.batch[product.batch_rank++].b_stride = b_strides[axis];
    }
    fold_batch_into_rows(&product);
    product.c_batch_stride = product.rows * product.columns;
    product.method = method_for_matrices(&product);
    return product;
}

/* A filter of one place that visits evenly spaced pixels sees the image as a matrix. */
static Product as_matrices_if_pointwise(Product convolution) {
    Product product = convolution;
    int64_t rows = 1;
    for (int axis = PRODUCT_SPATIAL_RANK - 1; axis >= 0; axis--) {
        int64_t places = product.spatial[axis].places, step = product.spatial[axis].step;
        int64_t stride = step * product.spatial[axis].a_stride;
        if (places > 1 && rows == 1) product.a_row_stride = stride;
        if (product.depth_axes[axis].extent > 1 || product.spatial[axis].pad ||
            (places - 1) * step >= product.spatial[axis].extent ||
            (places > 1 && stride != rows * product.a_row_stride))
            return convolution;
        rows *= places;
        product.spatial[axis] = product_with_unit_axes().spatial[axis];
    }
    if (rows < product.rows && convolution.a_row_stride != rows * product.a_row_stride) return convolution;
    product.method = method_for_matrices(&product);
    return product;
}

static Product describe_convolution(const Node *node, const int64_t *x_strides,
                                    const int64_t *filter_strides) {
    const Convolution *convolution = node->convolution;
    const Node *x = node->inputs[0], *filter = node->inputs[1];
    int spatial = node->shape.rank - 2, last = spatial + 1;
    int64_t filters = node->shape.dims[last], channels = filter->shape.dims[spatial],
            groups = convolution->groups;
    Product product = product_with_unit_axes();
    product.rows = node->count / filters;
    product.depth = shape_count(&filter->shape) / filters;
    product.a_row_stride = x_strides[0];
    product.a_depth_stride = x_strides[last];
    product.b_column_stride = filter_strides[last];
    product.c_row_stride = filters;
    for (int i = 0, axis = PRODUCT_SPATIAL_RANK - spatial; i <= spatial; i++, axis++) {
        product.depth_axes[axis].extent = filter->shape.dims[i];
        product.depth_axes[axis].b_stride = filter_strides[i];
        if (i == spatial) break;
        product.spatial[axis].extent = x->shape.dims[i + 1];
        product.spatial[axis].a_stride = x_strides[i + 1];
        product.spatial[axis].places = node->shape.dims[i + 1];
        product.spatial[axis].step = convolution->strides[i];
        product.spatial[axis].dilation = convolution->dilations[i];
        product.spatial[axis].pad = convolution->pad_before[i];
    }
    if (channels == 1 && groups > 1) {
        product.method = PRODUCT_DEPTHWISE;
        product.columns = filters;
        product.columns_per_channel = filters / groups;
        return product;
    }
    product.method = PRODUCT_OF_PATCHES;
    product.columns = product.c_batch_stride = filters / groups;
    if (groups == 1) return as_matrices_if_pointwise(product);
    product.batch_rank = 1;
    product.batch[0].extent = groups;
    product.batch[0].a_stride = channels * x_strides[last];
    product.batch[0].b_stride = product.columns * filter_strides[last];
    return product;
}

Product product_describe(const Node *node, const View *a, const View *b) {
    return (node->prim == PRIM_MATMUL ? describe_matmul : describe_convolution)(node, a->strides, b->strides);
}

int64_t product_operand_count(const Product *product, int operand) {
    int64_t count = product->depth * product->columns;
    if (operand == 0) {
        count = product->rows;
        for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++)
            count = count / product->spatial[axis].places * product->spatial[axis].extent;
        count *= product_channels(product);
    }
    for (int axis = 0; axis < product->batch_rank; axis++)
        if (operand ? product->batch[axis].b_stride : product->batch[axis].a_stride)
            count *= product->batch[axis].extent;
    return count;
}

int64_t product_packed_elements(const Product *product) {
    int64_t terms = product_is_of_bytes(product) ? product_quad_terms(product->depth) : product->depth;
    if (product->b_format == PRODUCT_FORMAT_BLOCKS) terms = terms * product->b_bits / 8;
    return terms * round_up(product->columns, PANEL_COLUMNS);
}

static const DType format_dtypes[PRODUCT_FORMAT_COUNT] = {[PRODUCT_FORMAT_FLOAT16] = FUSEL_FLOAT16,
                                                          [PRODUCT_FORMAT_BFLOAT16] = FUSEL_BFLOAT16,
                                                          [PRODUCT_FORMAT_INT8] = FUSEL_INT8,
                                                          [PRODUCT_FORMAT_UINT8] = FUSEL_UINT8,
                                                          [PRODUCT_FORMAT_BLOCKS] = FUSEL_UINT8};

DType product_format_dtype(int64_t format, DType result) {
    return format == PRODUCT_FORMAT_PLAIN ? result : format_dtypes[format];
}

int product_format_of(DType stored) {
    int format = PRODUCT_FORMAT_INT8 - 1;
    while (format != PRODUCT_FORMAT_PLAIN && format_dtypes[format] != stored) format--;
    return format;
}

static bool suits_winograd(const Product *product) {
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent;
    for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++) {
        bool flat = product->depth_axes[axis].extent == 1 && product->spatial[axis].extent == 1 &&
                    product->spatial[axis].places == 1 && !product->spatial[axis].pad;
        bool slides = product->depth_axes[axis].extent == 3 && product->spatial[axis].step == 1 &&
                      product->spatial[axis].dilation == 1 && product->spatial[axis].places >= 4;
        if (!(axis ? slides : flat)) return false;
    }
    return product->method == PRODUCT_OF_PATCHES && !product->batch_rank && product->a_depth_stride == 1 &&
           product->b_format == PRODUCT_FORMAT_PLAIN && product->rows >= LEAST_WINOGRAD_ROWS &&
           channels % PANEL_COLUMNS == 0 && channels <= MOST_WINOGRAD_CHANNELS &&
           MIN(channels, product->columns) >= LEAST_WINOGRAD_CHANNELS;
}

/* A vector has whole groups, whose channels fit in one load, or a part of one. Groups that fill a vector gain
 * only if a pixel serves several taps. */
static void choose_groups(Product *product) {
    enum { FILLS_A_VECTOR = 8, WIDEST_GROUP = 32 };
    int64_t channels = product->depth_axes[PRODUCT_SPATIAL_RANK].extent;
    bool is_batch = product->method == PRODUCT_OF_PATCHES && product->batch_rank;
    int64_t filters = is_batch ? product->columns : product->columns_per_channel;
    if (filters < 2 || filters > WIDEST_GROUP || (filters & (filters - 1)) || channels > filters ||
        product->a_depth_stride != 1 || product->b_format != PRODUCT_FORMAT_PLAIN ||
        product->depth > MIN(MOST_GROUPED_DEPTH, MOST_GROUPED_TAPS * channels))
        return;
    if (is_batch && filters >= FILLS_A_VECTOR && !product_slides_by_three(product)) return;
    product->method = PRODUCT_BY_GROUPS;
    product->columns = product->c_row_stride;
    product->columns_per_channel = filters;
    product->batch_rank = 0;
    product->batch[0].extent = product->batch[0].a_stride = product->batch[0].b_stride = 0;
}

void product_choose_method(Product *product, DType dtype, bool b_is_weight) {
    if (product->b_format == PRODUCT_FORMAT_BLOCKS) return;
    if (b_is_weight && product->method == PRODUCT_BY_DOTS && product->columns > MOST_DOT_COLUMNS)
        product->method = PRODUCT_BY_TILES;
    if (dtype == FUSEL_FLOAT32 && suits_winograd(product)) product->method = PRODUCT_BY_WINOGRAD;
    if (dtype == FUSEL_FLOAT32) choose_groups(product);
}

/* Terms are rounded a vector at a time, which a first layer's few channels do not fill. */
bool product_suits_bfloat16(const Product *product) {
    enum { LEAST_B_ELEMENTS = 3 << 10 };
    bool has_runs = !product_reads_image(product) ||
                    (product->a_depth_stride == 1 && product_channels(product) >= LEAST_BFLOAT16_SIDE);
    return has_runs && (double)product->depth * (double)product->columns >= LEAST_B_ELEMENTS &&
           product->method != PRODUCT_BY_DOTS && !product_has_groups_in_columns(product) &&
           product->b_format < PRODUCT_FORMAT_INT8 &&
           MIN(MIN(product->rows, product->columns), product->depth) >= LEAST_BFLOAT16_SIDE;
}

double product_work(const Product *product, int64_t rows, int64_t columns) {
    double terms = (double)product->depth * (product->method == PRODUCT_DEPTHWISE     ? 2
                                             : product->a_format                      ? 0.3
                                             : product->method == PRODUCT_BY_WINOGRAD ? 0.35
                                                                                      : 1);
    int64_t for_b = product->method == PRODUCT_BY_WINOGRAD ? ROWS_TO_TRANSFORM_B : ROWS_TO_READ_B;
    return (double)(rows + ceil_div(rows, product->rows) * for_b) *
           (double)round_up(columns, PANEL_COLUMNS / 2) * (terms + TERMS_TO_FINISH);
}

int64_t product_least_tile_rows(const Product *product) {
    return MIN(product->rows, product_b_is_small(product) ? ROWS_FOR_A_SMALL_B : ROWS_FOR_A_LARGE_B);
}

/* Many matrices, as in attention, may each be large; there it is memory that counts. */
bool product_divides_by_rows(const Product *product) {
    int64_t matrices = product_reads_image(product) ? 1 : product_batch_count(product);
    int64_t rows = product_least_tile_rows(product), tasks = matrices * ceil_div(product->rows, rows);
    if (product->method == PRODUCT_BY_WINOGRAD) {
        rows = product_rows_in_a_line_of_squares(product);
        tasks = ceil_div(product->rows, rows);
    }
    double work = product_work(product, rows, product->c_row_stride);
    if (tasks >= ENOUGH_PRODUCT_TASKS || (double)tasks * work <= SMALL_PRODUCT_WORK) return true;
    return tasks >= FEWEST_TASKS && (matrices > 1 || work <= SMALL_PRODUCT_WORK);
}
