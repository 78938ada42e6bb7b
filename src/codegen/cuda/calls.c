/* Launches of the kernels in call_kernels.h. */
#include <string.h>

#include "base/numbers.h"
#include "codegen/cuda/call_sizes.h"
#include "codegen/cuda/cuda.h"
#include "codegen/emitter.h"
#include "kernels/describe.h"

enum {
    WANTED_WORKERS = 1 << 16, /* threads that keep a GPU busy */
    SHORTEST_SHARE = 8,       /* of a line, for each thread that works on it */
};

typedef struct CallWriter {
    Context *cx;
    const Node *node;
    CallDescription description;
    GpuPointer a, b, result;
    GpuKernels *kernels;
} CallWriter;

static bool add_kernel(const CallWriter *writer, const char *body, int64_t blocks, int64_t first,
                       int64_t second) {
    Context *cx = writer->cx;
    const CallDescription *description = &writer->description;
    size_t bytes = description->is_product ? sizeof description->product : sizeof description->lines;
    const int64_t leading[] = {[GUARD_NUMBER] = 0, first, second};
    const GpuPointer pointers[] = {[FIRST_OWN_POINTER] = writer->a, writer->b, writer->result};
    GpuKernel kernel = {.text = body ? context_format(cx, "{\n    %s;\n}\n", body) : NULL,
                        .support = "codegen/cuda/call_kernels.h",
                        .threads = CALL_THREADS,
                        .blocks = blocks};
    kernel.pointers.count = COUNT_OF(pointers);
    kernel.pointers.items = context_copy(cx, pointers, COUNT_OF(pointers), sizeof *pointers);
    kernel.numbers.count = (int)((sizeof leading + bytes) / sizeof(int64_t));
    kernel.numbers.items = NEW_ARRAY(cx, int64_t, kernel.numbers.count);
    if (!context_ok(cx)) return false;
    memcpy(kernel.numbers.items, leading, sizeof leading);
    memcpy(kernel.numbers.items + COUNT_OF(leading),
           description->is_product ? (const void *)&description->product : &description->lines, bytes);
    return LIST_PUSH(cx, *writer->kernels, kernel);
}

static int64_t blocks_for(int64_t workers) {
    return ceil_div(workers, CALL_THREADS);
}

static bool add_product(const CallWriter *writer) {
    const Product *product = &writer->description.product;
    const char *dtype = emit_dtype_id(writer->node->dtype);
    if (product->method == PRODUCT_DEPTHWISE)
        return add_kernel(writer, context_format(writer->cx, "DEPTHWISE_KERNEL(%s)", dtype),
                          blocks_for(writer->node->count), 0, 0);
    int64_t across = ceil_div(product->columns, SQUARE), down = ceil_div(product->rows, SQUARE);
    int64_t matrices = writer->node->count / (product->rows * product->columns);
    return add_kernel(writer, context_format(writer->cx, "PRODUCT_KERNEL(%s)", dtype),
                      matrices * across * down, across, down);
}

static int64_t line_count(const Lines *lines) {
    int64_t count = lines->lanes.extent;
    for (int axis = 0; axis < lines->outer_rank; axis++) count *= lines->outer[axis].extent;
    return count;
}

/* A power of two. */
static int64_t threads_for_each_line(const Lines *lines, int64_t most) {
    int64_t threads = 1, count = line_count(lines);
    while (2 * threads <= MIN(most, lines->along.extent / SHORTEST_SHARE) && threads * count < WANTED_WORKERS)
        threads *= 2;
    return threads;
}

static bool add_scan(const CallWriter *writer) {
    const Node *node = writer->node;
    const Lines *lines = &writer->description.lines;
    const char *total = emit_dtype_id(prim_total_dtype(node->along.combine, node->dtype));
    const char *body = context_format(writer->cx, "SCAN_KERNEL(%s, %s, %s_%s)", emit_dtype_id(node->dtype),
                                      total, emit_prim_id(node->along.combine), total);
    int64_t threads = threads_for_each_line(lines, CALL_THREADS), count = line_count(lines);
    return add_kernel(writer, body, blocks_for(count * threads), count, threads);
}

static bool add_scatter(const CallWriter *writer) {
    const Node *node = writer->node;
    const Lines *lines = &writer->description.lines;
    const char *dtype = emit_dtype_id(node->dtype);
    const char *body = node->along.combine == PRIM_NONE
                           ? context_format(writer->cx, "SCATTER_KERNEL(%s, SCATTER_OVERWRITES)", dtype)
                           : context_format(writer->cx, "SCATTER_KERNEL(%s, %s_%s)", dtype,
                                            emit_prim_id(node->along.combine), dtype);
    int64_t owners = threads_for_each_line(lines, node->shape.dims[node->along.axis]),
            count = line_count(lines);
    return add_kernel(writer, body, blocks_for(count * owners), count, owners);
}

/* The passes go to and fro between two halves of the scratch. */
static bool add_sort(CallWriter *writer, int64_t scratch_start) {
    const Lines *lines = &writer->description.lines;
    DType dtype = writer->node->inputs[0]->dtype;
    const char *body =
        context_format(writer->cx, "MERGE_KERNEL(%s, %s)", emit_dtype_id(dtype), emit_sort_key(dtype));
    int64_t count = line_count(lines), elements = count * lines->along.extent;
    int64_t half = elements * (int64_t)sizeof(int64_t);
    GpuPointer result = writer->result;
    for (int64_t width = 1, pass = 0; width == 1 || width < lines->along.extent; width *= 2, pass++) {
        bool last = 2 * width >= lines->along.extent;
        writer->result = last ? result : (GpuPointer){.scratch_offset = scratch_start + pass % 2 * half};
        if (!add_kernel(writer, body, blocks_for(elements), count, width)) return false;
        writer->kernels->items[writer->kernels->count - 1].scratch_bytes = scratch_start + 2 * half;
        writer->b = writer->result;
    }
    return true;
}

bool cuda_emit_call(Context *cx, const LibraryCall *call, int64_t scratch_start, GpuKernels *kernels) {
    CallWriter writer = {
        cx,
        call->node,
        library_describe(call),
        {.address = &call->operands[0].address},
        {.address = &call->operands[call->operand_count - 1].address},
        {.address = context_copy(cx, &(Address){.buffer = call->result}, 1, sizeof(Address))},
        kernels};
    switch (call->node->prim) {
    case PRIM_SCAN: return add_scan(&writer);
    case PRIM_SCATTER: return add_scatter(&writer);
    case PRIM_ARGSORT: return add_sort(&writer, scratch_start);
    case PRIM_MATMUL:
    case PRIM_CONVOLVE: return add_product(&writer);
    case FUSED_CASES:
    case NO_PRIMITIVE_CASES: break;
    }
    return error_at(cx->error, FUSEL_INTERNAL, call->node->origin, "it is not a library call");
}
