#include "import/tensorflow/hoisting.h"

#include "import/tensorflow/links.h"

/* A helper with the attributes of `like`. */
static ModelNode *add_like(Model *model, const ModelNode *like, Subgraph *within, const char *op,
                           const Port *inputs, int count) {
    ModelNode *node = context_ok(model->cx) ? model_add_helper(model, like, within, op, inputs, count) : NULL;
    if (!node) return NULL;
    node->attributes = like->attributes;
    node->attribute_count = like->attribute_count;
    return node;
}

/* As the shape of a list's elements, a scalar stands for any. */
static ModelNode *add_open_shape(Model *model, const ModelNode *like) {
    static const int32_t unknown = FUSEL_UNKNOWN;
    static const Tensor scalar = {FUSEL_INT32, .data = &unknown};
    ModelNode *node = model_add_helper(model, like, like->within, OP_CONSTANT, NULL, 0);
    if (!node) return NULL;
    node->attributes = context_copy(model->cx, &(Attribute){"value", ATTRIBUTE_TENSOR, 1, .tensor = &scalar},
                                    1, sizeof(Attribute));
    node->attribute_count = node->attributes != NULL;
    return node;
}

/* The products of all steps are held at once, which a loop over wide ones is often there to avoid. */
static bool stays_small(const ModelNode *product) {
    enum { ANY_WIDTH = 1024, MOST_WIDENING = 16 };
    Port weights = product->inputs[1];
    const Shape *matrix = &weights.node->types[weights.index].shape;
    return matrix->rank == 2 && matrix->dims[1] != FUSEL_UNKNOWN &&
           (matrix->dims[1] <= ANY_WIDTH || matrix->dims[1] / MOST_WIDENING <= matrix->dims[0]);
}

/* matmul(get(list(x), i), w) = get(list(matmul(x, w)), i) */
bool tf_hoist_product(Model *model, ModelNode *product) {
    const ModelNode *get = tf_maker(product, 0, "TensorListGetItem", 3, 0);
    const ModelNode *list = tf_maker(get, 0, "TensorListFromTensor", 2, 0);
    if (!list || !product->within || get->within != product->within ||
        list->within != product->within->owner->within || !strstr(product->within->owner->origin.op, "While"))
        return true;
    const ModelNode *read = tf_maker(product, 1, "ReadVariableOp", 1, 0);
    bool reads_within = read && read->within == product->within;
    Port matrix = reads_within ? tf_operand(read, 0) : tf_operand(product, 1);
    if (!matrix.node || matrix.node->within == product->within) return true;
    const ModelNode *variable = (reads_within ? tf_origin_of(read, 0) : tf_origin_of(product, 1)).node;
    bool may_change = reads_within || tf_may_be_variable(variable);

    Port open = {add_open_shape(model, list), 0};
    Port products = {model_add_helper(model, product, list->within, OP_PRODUCT_OF_STEPS,
                                      (Port[]){list->inputs[0], matrix}, 2),
                     0};
    Port steps = {add_like(model, list, list->within, list->origin.op, (Port[]){products, open}, 2), 0};
    ModelNode *step =
        add_like(model, get, get->within, get->origin.op, (Port[]){steps, get->inputs[1], open}, 3);
    if (!step) return false;
    product->shortcut =
        context_copy(model->cx, &(Shortcut){product, step, may_change ? variable : NULL, stays_small}, 1,
                     sizeof(Shortcut));
    return product->shortcut != NULL;
}
