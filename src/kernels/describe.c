#include "kernels/describe.h"

#include "base/numbers.h"
#include "fuse/describe_product.h"
#include "kernels/products/tile.h"

_Static_assert((int)LINES_RANK >= MAX_RANK, "a call can have every axis");

/* A task is some rows of the result. */
static CallDescription describe_product(const LibraryCall *call) {
    const Node *node = call->node;
    Product product =
        product_describe(node, &call->operands[0].address.view, &call->operands[1].address.view);
    return (CallDescription){.is_product = true,
                             .product = product,
                             .task_count = node->count / (product.rows * product.c_row_stride) *
                                           ceil_div(product.rows, BLOCK_ROWS),
                             .scratch_bytes = product_scratch(&product, dtype_size(node->dtype)).bytes,
                             .task_nanoseconds =
                                 product_work(&product, MIN(product.rows, BLOCK_ROWS), product.c_row_stride) /
                                 TERMS_IN_A_NANOSECOND};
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
    return prim_is_product(call->node->prim) ? describe_product(call) : describe_lines(call);
}
