#include "lower/sole_weights.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "import/onnx/onnx.h"
#include "lower/driver.h"

static bool is_one_of(const ModelNode *node, const char *const *operators, int count) {
    for (int i = 0; node->op && i < count; i++)
        if (strcmp(node->origin.op, operators[i]) == 0) return true;
    return false;
}

/* Whether the operator only multiplies by this input, or passes it on to those that do. */
static bool only_multiplies(const ModelNode *node, int input, const bool *read_otherwise) {
    static const char *const products[] = {"MatMul",        "Gemm",        "Conv",          "Conv2D",
                                           "Conv3D",        "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3",
                                           "MatMulInteger", "ConvInteger", "matmul",        "convolve"};
    static const char *const relays[] = {"Identity", "Transpose", "Cast",      "DequantizeLinear",
                                         OP_INPUT,   OP_UNPACK,   "transpose", "cast"};
    static const char *const linear[] = {"QLinearMatMul", "QLinearConv"};
    if (input == 3) return is_one_of(node, linear, COUNT_OF(linear));
    if (input == 1) return is_one_of(node, products, COUNT_OF(products));
    return input == 0 && is_one_of(node, relays, COUNT_OF(relays)) && !read_otherwise[node->index];
}

typedef struct Stored {
    Bytes bytes;
    bool is_sole;
    NodeFacts *facts;
} Stored;

static int by_address(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)((const Stored *)a)->bytes.data, y = (uintptr_t)((const Stored *)b)->bytes.data;
    return (x > y) - (x < y);
}

static int list_constants(const Model *model, bool *read_otherwise, Stored *stored) {
    int count = 0;
    for (int i = model->nodes.count - 1; i >= 0; i--) {
        const ModelNode *node = model->nodes.items[i];
        for (int k = 0; k < node->input_count; k++) {
            const ModelNode *input = node->inputs[k].node;
            if (input && input->index >= i) return 0; /* a cycle, which this one pass cannot follow */
            if (input) read_otherwise[input->index] |= !only_multiplies(node, k, read_otherwise);
        }
        const Attribute *value = node->input_count ? NULL : model_attribute(node, "value");
        if (!value || value->kind != ATTRIBUTE_TENSOR) continue;
        const Tensor *tensor = value->tensor;
        size_t size =
            (size_t)(value->splat ? 1 : shape_count(&tensor->shape)) * (size_t)dtype_size(tensor->dtype);
        stored[count++] =
            (Stored){{tensor->data, size}, !read_otherwise[i] && size >= LEAST_RECALLED_BYTES, node->facts};
    }
    return count;
}

/* A mapped file is not ours to give back, and variables may bring another fold. */
bool model_find_sole_weights(const Model *model, WeightKeeper *keeper, SoleWeights *weights) {
    if (model->cx->maps_files || model->variables.count || model->saved) return true;
    Context scratch = {.error = model->cx->error};
    bool *read_otherwise = NEW_ARRAY(&scratch, bool, model->nodes.count);
    Stored *stored = NEW_ARRAY(&scratch, Stored, model->nodes.count);
    bool ok = read_otherwise && stored;
    int count = ok ? list_constants(model, read_otherwise, stored) : 0;
    if (count) qsort(stored, (size_t)count, sizeof *stored, by_address);
    uintptr_t reached = 0;
    for (int i = 0; ok && i < count; i++) {
        uintptr_t start = (uintptr_t)stored[i].bytes.data, end = start + stored[i].bytes.size;
        bool apart = start >= reached && (i + 1 == count || end <= (uintptr_t)stored[i + 1].bytes.data);
        ok = !(apart && stored[i].is_sole) || LIST_PUSH(model->cx, *weights, stored[i].bytes);
        if (apart && stored[i].is_sole) stored[i].facts->keeper = keeper;
        reached = MAX(reached, end);
    }
    context_release(&scratch);
    return ok;
}
