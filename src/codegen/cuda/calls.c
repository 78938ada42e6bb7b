/* Launches of the kernels in product_kernels.h and line_kernels.h. */
#include <string.h>

#include "base/numbers.h"
#include "codegen/cuda/call_sizes.h"
#include "codegen/cuda/cuda.h"
#include "codegen/emitter.h"
#include "kernels/describe.h"

enum {
    WANTED_WORKERS = 1 << 16, /* threads that keep a GPU busy */
    SCANNED_RUN = 8,          /* a sector of float32s */
    LONGEST_UNSORTED_SCATTER = 32,
};

typedef struct CallWriter {
    Context *cx;
    GpuKernels *kernels;
    int64_t scratch_bytes; /* taken so far */
} CallWriter;

/* One launch in the making. */
typedef struct CallKernel {
    GpuPointer a, b, result;
    CallShares shares;
    const Product *product; /* or else */
    Lines lines;
} CallKernel;

PRINTF_LIKE(4)
static bool add_kernel(CallWriter *writer, const CallKernel *call, int64_t blocks, const char *format, ...) {
    Context *cx = writer->cx;
    va_list args;
    va_start(args, format);
    const char *body = context_format_list(cx, format, args);
    va_end(args);
    size_t bytes = call->product ? sizeof *call->product : sizeof call->lines;
    const GpuPointer pointers[] = {[FIRST_OWN_POINTER] = call->a, call->b, call->result};
    GpuKernel kernel = {.text = body ? context_format(cx, "{\n    %s;\n}\n", body) : NULL,
                        .support =
                            call->product ? "codegen/cuda/product_kernels.h" : "codegen/cuda/line_kernels.h",
                        .threads = CALL_THREADS,
                        .cluster = 1,
                        .tasks = blocks,
                        .scratch_bytes = writer->scratch_bytes};
    kernel.pointers.count = COUNT_OF(pointers);
    kernel.pointers.items = context_copy(cx, pointers, COUNT_OF(pointers), sizeof *pointers);
    kernel.numbers.count = FIRST_OWN_NUMBER + (int)((sizeof call->shares + bytes) / sizeof(int64_t));
    kernel.numbers.items = NEW_ARRAY(cx, int64_t, kernel.numbers.count);
    if (!context_ok(cx)) return false;
    char *shares = memcpy(kernel.numbers.items + FIRST_OWN_NUMBER, &call->shares, sizeof call->shares);
    memcpy(shares + sizeof call->shares, call->product ? (const void *)call->product : &call->lines, bytes);
    return LIST_PUSH(cx, *writer->kernels, kernel);
}

static GpuPointer take_scratch(CallWriter *writer, int64_t count, int64_t size) {
    GpuPointer taken = {.scratch_offset = CALL_SCRATCH + writer->scratch_bytes};
    writer->scratch_bytes += round_up(count * size, CALL_SCRATCH);
    return taken;
}

static int64_t blocks_for(int64_t workers) {
    return ceil_div(workers, CALL_THREADS);
}

static bool add_product(CallWriter *writer, CallKernel call, const LibraryCall *library) {
    const Product *product = call.product;
    const Node *node = library->node;
    const char *dtype = emit_dtype_id(node->dtype), *stored = emit_dtype_id(call.a.address->buffer->dtype);
    if (product->method == PRODUCT_DEPTHWISE)
        return add_kernel(writer, &call, blocks_for(node->count), "DEPTHWISE_KERNEL(%s)", dtype);
    call.shares = (CallShares){ceil_div(product->columns, SQUARE), .down = ceil_div(product->rows, SQUARE)};
    int64_t matrices = node->count / (product->rows * product->columns);
    return add_kernel(writer, &call, matrices * call.shares.across * call.shares.down,
                      "PRODUCT_KERNEL(%s, %s)", stored, dtype);
}

static int64_t line_count(const Lines *lines) {
    int64_t count = lines->lanes.extent;
    for (int axis = 0; axis < lines->outer_rank; axis++) count *= lines->outer[axis].extent;
    return count;
}

/* Lines that lie side by side are read well in runs of any length, so they are cut only to get more threads.
 */
static CallShares share_scan(const Lines *lines) {
    int64_t length = lines->along.extent, count = line_count(lines);
    CallShares shares = {.lines = count, .run = SCANNED_RUN, .interleaves = lines->lanes.extent > 1};
    int64_t side_by_side = shares.interleaves ? MIN(power_of_two_from(lines->lanes.extent), WARP) : 1;
    shares.threads = MIN(power_of_two_from(ceil_div(length, SCANNED_RUN)), CALL_THREADS / side_by_side);
    if (side_by_side == WARP && count * shares.threads >= WANTED_WORKERS) {
        shares.threads = power_of_two_from(ceil_div(WANTED_WORKERS, count));
        shares.run = ceil_div(length, shares.threads);
    }
    shares.chunks = ceil_div(length, shares.threads * shares.run);
    return shares;
}

/* The totals of a line's chunks are a shorter line, so this recurses a few times at most. */
static bool add_scan(CallWriter *writer, CallKernel call, Prim combine, DType dtype) {
    DType total = prim_total_dtype(combine, dtype);
    CallShares shares = call.shares = share_scan(&call.lines);
    int64_t blocks = blocks_for(shares.lines * shares.chunks * shares.threads);
    const char *arguments = context_format(writer->cx, "%s, %s, %s_%s", emit_dtype_id(dtype),
                                           emit_dtype_id(total), emit_prim_id(combine), emit_dtype_id(total));
    if (!arguments) return false;
    if (shares.chunks > 1) {
        int64_t count = shares.lines * (shares.chunks - 1);
        CallKernel totals = call;
        totals.result = take_scratch(writer, count, dtype_size(total));
        call.b = take_scratch(writer, count, dtype_size(total));
        CallKernel carries = {totals.result, totals.result, call.b,
                              .lines = {{shares.chunks - 1, {shares.lines, 0, shares.lines}},
                                        .lanes = {shares.lines, {1, 0, 1}}}};
        if (!add_kernel(writer, &totals, blocks, "CHUNK_TOTALS_KERNEL(%s)", arguments) ||
            !add_scan(writer, carries, combine, total))
            return false;
    }
    return add_kernel(writer, &call, blocks, "SCAN_KERNEL(%s)", arguments);
}

/* The passes go to and fro between two parts of the scratch. `type` is that of the result's elements. */
static bool add_sort(CallWriter *writer, CallKernel call, DType dtype, const char *key, const char *type) {
    int64_t length = call.lines.along.extent, count = line_count(&call.lines);
    int64_t run = MIN(power_of_two_from(length), SORTED_AT_ONCE);
    GpuPointer result = call.result, spare = result;
    if (run < length) call.result = take_scratch(writer, count * length, sizeof(SortEntry));
    if (2 * run < length) spare = take_scratch(writer, count * length, sizeof(SortEntry));
    call.shares = (CallShares){.lines = count, .run = run};
    if (!add_kernel(writer, &call, ceil_div(count * round_up(length, run), SORTED_AT_ONCE),
                    "SORT_KERNEL(%s, %s, %s)", emit_dtype_id(dtype), key, run < length ? "SortEntry" : type))
        return false;
    for (; call.shares.run < length; call.shares.run *= 2, spare = call.a) {
        bool last = 2 * call.shares.run >= length;
        call.a = call.result;
        call.result = last ? result : spare;
        if (!add_kernel(writer, &call, blocks_for(count * length), "MERGE_KERNEL(%s)",
                        last ? type : "SortEntry"))
            return false;
    }
    return true;
}

/* The lines of a scatter's indices, each once. Gives the scatter the strides that they have when sorted. */
static Lines distinct_indices(Lines *scatter) {
    Lines indices = {scatter->along, .lanes.extent = 1, .kept = scatter->along.extent};
    LineAxis *varying[LINES_RANK];
    for (int axis = 0; axis <= scatter->outer_rank; axis++) {
        LineAxis *line = axis < scatter->outer_rank ? &scatter->outer[axis] : &scatter->lanes;
        if (!line->strides.a) continue;
        varying[indices.outer_rank] = line;
        indices.outer[indices.outer_rank++] = *line;
    }
    int64_t stride = indices.along.extent;
    for (int64_t axis = indices.outer_rank - 1; axis >= 0; stride *= varying[axis--]->extent)
        varying[axis]->strides.a = stride;
    return indices;
}

static bool add_scatter(CallWriter *writer, CallKernel call, const Node *node) {
    const char *dtype = emit_dtype_id(node->dtype);
    const char *combine = node->along.combine == PRIM_NONE
                              ? "SCATTER_OVERWRITES"
                              : context_format(writer->cx, "%s_%s", emit_prim_id(node->along.combine), dtype);
    int64_t length = call.lines.along.extent, count = call.shares.lines = line_count(&call.lines);
    if (!combine) return false;
    if (length <= LONGEST_UNSORTED_SCATTER)
        return add_kernel(writer, &call, blocks_for(count), "SCATTER_KERNEL(%s, %s)", dtype, combine);
    CallKernel sort = {call.a, call.a, .lines = distinct_indices(&call.lines)};
    call.a = sort.result = take_scratch(writer, line_count(&sort.lines) * length, sizeof(SortEntry));
    return add_sort(writer, sort, FUSEL_INT64, "sort_key_unsigned", "SortEntry") &&
           add_kernel(writer, &call, blocks_for(count * length), "SORTED_SCATTER_KERNEL(%s, %s)", dtype,
                      combine);
}

bool cuda_emit_call(Context *cx, const LibraryCall *library, GpuKernels *kernels) {
    const Node *node = library->node;
    CallWriter writer = {cx, .kernels = kernels};
    CallDescription description = library_describe(library);
    CallKernel call = {{.address = &library->operands[0].address},
                       {.address = &library->operands[library->operand_count - 1].address},
                       .result.address =
                           context_copy(cx, &(Address){.buffer = library->result}, 1, sizeof(Address))};
    if (description.is_product) {
        call.product = &description.product;
        return add_product(&writer, call, library);
    }
    call.lines = description.lines;
    if (node->prim == PRIM_SCAN) return add_scan(&writer, call, node->along.combine, node->dtype);
    if (node->prim == PRIM_SCATTER) return add_scatter(&writer, call, node);
    DType dtype = node->inputs[0]->dtype;
    return add_sort(&writer, call, dtype, emit_sort_key(dtype), "int64_t");
}

bool cuda_emit_copy(Context *cx, const Operand *operand, const int *order, GpuKernels *kernels) {
    CallWriter writer = {cx, .kernels = kernels};
    DType dtype = operand->address.buffer->dtype;
    int64_t count = shape_count(&operand->shape), stride = count;
    CallKernel call = {{.address = &operand->address},
                       .result = take_scratch(&writer, count, dtype_size(dtype)),
                       .lines = {.lanes.extent = 1, .outer_rank = operand->shape.rank - 1}};
    for (int i = 0; i < operand->shape.rank; i++) {
        int64_t extent = operand->shape.dims[order[i]];
        LineAxis axis = {extent, {operand->address.view.strides[order[i]], 0, stride /= extent}};
        *(i < call.lines.outer_rank ? &call.lines.outer[i] : &call.lines.along) = axis;
    }
    call.shares.lines = line_count(&call.lines);
    return add_kernel(&writer, &call, blocks_for(count), "COPY_KERNEL(%s)", emit_dtype_id(dtype));
}
