#include "kernels/describe.h"

#include "base/numbers.h"

_Static_assert(PRODUCT_BATCH_RANK >= MAX_RANK - 2 && (int)LINES_RANK >= MAX_RANK,
               "a call can have every axis");
_Static_assert((int)PRODUCT_SPATIAL_RANK == MAX_SPATIAL_RANK, "a convolution can have every spatial axis");

/* With so few rows or columns a packed element would be used too seldom, or most lanes be idle. */
enum { MOST_DOT_ROWS = 2, MOST_DOT_COLUMNS = 4, LEAST_DOT_DEPTH = 32 };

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

static Product describe_matmul(const Operand *a, const Operand *b) {
    const int64_t *a_strides = a->address.view.strides, *b_strides = b->address.view.strides;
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
    bool runs_along_depth =
        product.a_depth_stride == 1 && b_strides[row] == 1 && product.depth >= LEAST_DOT_DEPTH;
    bool thin = product.rows <= MOST_DOT_ROWS || product.columns <= MOST_DOT_COLUMNS;
    product.method = runs_along_depth && thin ? PRODUCT_BY_DOTS : PRODUCT_BY_TILES;
    return product;
}

static Product describe_convolution(const Node *node, const Operand *x, const Operand *filter) {
    const Convolution *convolution = node->convolution;
    const int64_t *x_strides = x->address.view.strides, *filter_strides = filter->address.view.strides;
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
    product.batch_rank = 1;
    product.batch[0].extent = groups;
    product.batch[0].a_stride = channels * x_strides[last];
    product.batch[0].b_stride = product.columns * filter_strides[last];
    return product;
}

static CallDescription describe_product(const LibraryCall *call) {
    const Operand *a = &call->operands[0], *b = &call->operands[1];
    CallDescription description = {.is_product = true};
    Product *product = &description.product;
    *product =
        call->node->prim == PRIM_MATMUL ? describe_matmul(a, b) : describe_convolution(call->node, a, b);
    product->row_blocks = ceil_div(product->rows, BLOCK_ROWS);
    product->column_tasks = ceil_div(product->columns, TASK_COLUMNS);
    description.task_count =
        call->node->count / (product->rows * product->columns) * product->row_blocks * product->column_tasks;

    int64_t rows = MIN(product->rows, BLOCK_ROWS), scratch = product_scratch_for_b(product);
    if (product_packs_a(product)) scratch += rows * (product_block_depth(product) + PACKED_ROW_PAD);
    description.scratch_bytes = scratch * dtype_size(call->node->dtype);
    /* Some 32 terms a nanosecond; reading `b` costs about as much as four more rows. */
    description.task_nanoseconds =
        (double)(rows + 4) * (double)(product->depth + 8) * (product->method == PRODUCT_DEPTHWISE ? 8 : 1);
    return description;
}

/* Each share reads all the indices, so there are only as many as give threads enough to do. */
static void share_rows(CallDescription *description) {
    enum { ENOUGH_TASKS = 8, SHORTEST_SHARED_NANOSECONDS = 100000 };
    description->lines.shares = 1;
    while (description->task_count < ENOUGH_TASKS &&
           description->task_nanoseconds > SHORTEST_SHARED_NANOSECONDS) {
        description->lines.shares *= 2;
        description->task_count *= 2;
        description->task_nanoseconds /= 2;
    }
}

static CallDescription describe_lines(const LibraryCall *call) {
    const Node *node = call->node;
    const Operand *a = &call->operands[0], *b = &call->operands[call->operand_count - 1];
    bool sorts = node->prim == PRIM_ARGSORT;
    CallDescription description = {.task_count = 1};
    Lines *lines = &description.lines;
    *lines = (Lines){
        .lanes.extent = 1, .backward = node->along.backward, .kept = node->shape.dims[node->along.axis]};
    int64_t dense[MAX_RANK];
    shape_strides(&node->shape, dense);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        LineAxis line = {a->shape.dims[axis],
                         {a->address.view.strides[axis], b->address.view.strides[axis], dense[axis]}};
        if (axis == node->along.axis) {
            lines->along = line;
        } else if (line.extent > 1 && dense[axis] == 1 && !sorts) {
            lines->lanes = line;
            description.task_count *= ceil_div(line.extent, TASK_LANES);
        } else if (line.extent > 1) {
            lines->outer[lines->outer_rank++] = line;
            description.task_count *= line.extent;
        }
    }
    description.scratch_bytes = sorts ? lines->kept * (int64_t)sizeof(SortEntry) : 0;
    description.task_nanoseconds =
        (double)lines->along.extent * (double)MIN(lines->lanes.extent, TASK_LANES) +
        (sorts ? 50 * (double)lines->kept : 0);
    if (node->prim == PRIM_SCATTER && lines->lanes.strides.a == 0) share_rows(&description);
    return description;
}

CallDescription library_describe(const LibraryCall *call) {
    Prim prim = call->node->prim;
    return prim == PRIM_MATMUL || prim == PRIM_CONVOLVE ? describe_product(call) : describe_lines(call);
}
