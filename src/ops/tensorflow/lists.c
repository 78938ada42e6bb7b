/* Tensor lists, tensor arrays and optionals. An array's operators take its handle first and its flow last,
 * and otherwise what a list's take. The handle holds only whether the array may grow. */
#include <inttypes.h>
#include <string.h>

#include "import/tensorflow/links.h"
#include "ops/host/sequences.h"
#include "ops/tensorflow/on_host.h"

static bool of_array(const ModelNode *node) {
    return node->op->variant == OF_ARRAY;
}

static int list_input(const Hosting *hosting) {
    return of_array(hosting->node) ? hosting->input_count - 1 : 0;
}

/* A loop keeps the lists and optionals that its gradient needs in lists of variants. */
static bool holds_variants(NodeReader reader) {
    return tf_is_variant(node_take_attribute(reader, "element_dtype"));
}

static DType element_dtype(NodeReader reader) {
    if (holds_variants(reader)) return FUSEL_NO_DTYPE;
    return node_dtype(reader, of_array(reader.node) ? "dtype" : "element_dtype", FUSEL_NO_DTYPE);
}

#define ELEMENT_DTYPE(at) element_dtype(READER(at))

/* Element shapes */

static bool narrow_shape(Hosting *hosting, Shape *shape, const Shape *other) {
    if (!shapes_compatible(shape, other))
        return host_fail(hosting, "elements of shape %s do not fit the shape %s", shape_text(shape).text,
                         shape_text(other).text);
    if (shape->rank == FUSEL_UNKNOWN) *shape = *other;
    for (int axis = 0; axis < other->rank; axis++)
        shape->dims[axis] = MAX(shape->dims[axis], other->dims[axis]);
    return true;
}

/* What an input, or an array's attribute, says of it. A scalar stands for an unknown rank. */
static bool narrow_by_given(Hosting *hosting, int input, Shape *shape) {
    if (of_array(hosting->node)) {
        const Attribute *given = attribute_of_kind(hosting, "element_shape", ATTRIBUTE_SHAPES);
        return !given || given->count != 1 || narrow_shape(hosting, shape, given->shapes);
    }
    const int64_t *dims = host_elements_as(hosting, input, FUSEL_INT64);
    if (!dims || hosting->inputs[input]->shape.rank == 0) return dims != NULL;
    if (tensor_count(hosting->inputs[input]) >= MAX_RANK)
        return host_fail(hosting, "its elements have a rank above the limit of %d", MAX_RANK - 1);
    Shape given = {.rank = (int)tensor_count(hosting->inputs[input])};
    for (int axis = 0; axis < given.rank; axis++) given.dims[axis] = MAX(dims[axis], FUSEL_UNKNOWN);
    return narrow_shape(hosting, shape, &given);
}

/* What an item that was never set reads as. The items that were set tell what the list's shape leaves open.
 */
static bool make_zeros(Hosting *hosting, const Sequence *list, int shape_input, Value *zeros) {
    Shape shape = list->shape;
    if (!narrow_by_given(hosting, shape_input, &shape)) return false;
    for (int64_t i = 0; i < list->count && shape_count(&shape) < 0; i++)
        if (value_is_tensor(&list->items[i]) && !narrow_shape(hosting, &shape, &list->items[i].tensor.shape))
            return false;
    if (shape_count(&shape) < 0 || !list->dtype)
        return host_fail(hosting,
                         "reads an element that was never set, and whose shape %s is not fully known",
                         shape_text(&shape).text);
    void *elements = value_allocate(hosting->pool, zeros, list->dtype, &shape);
    if (elements) memset(elements, 0, (size_t)tensor_bytes(&zeros->tensor));
    return elements != NULL;
}

/* Making lists */

static Sequence *start_list(Hosting *hosting, int output, int shape_input, int64_t count) {
    if (count < 0) host_fail(hosting, "a list cannot have %" PRId64 " elements", count);
    if (count < 0 || !sequence_new(hosting->pool, hosting->outputs[output], count)) return NULL;
    Sequence *list = sequence_resize(hosting->pool, hosting->outputs[output], count);
    if (!list) return NULL;
    list->dtype = ELEMENT_DTYPE(hosting);
    list->depth = holds_variants(READER(hosting));
    return narrow_by_given(hosting, shape_input, &list->shape) ? list : NULL;
}

bool tf_list_empty(Hosting *hosting) {
    return start_list(hosting, 0, 0, 0) != NULL;
}

bool tf_list_reserve(Hosting *hosting) {
    int64_t count;
    return host_int(hosting, 1, &count) && start_list(hosting, 0, 0, count);
}

bool tf_array_new(Hosting *hosting) {
    int64_t count;
    ignore_attribute(hosting, "clear_after_read");
    ignore_attribute(hosting, "identical_element_shapes");
    ignore_attribute(hosting, "tensor_array_name");
    return host_int(hosting, 0, &count) && start_list(hosting, 1, 0, count) &&
           host_put_int(hosting, 0, FUSEL_BOOL, attribute_int(hosting, "dynamic_size", false));
}

static const Tensor *rows_input(Hosting *hosting, int input) {
    const Tensor *rows = host_tensor(hosting, input);
    if (!rows || rows->shape.rank > 0) return rows;
    host_fail(hosting, "input %d is a scalar, which has no rows", input);
    return NULL;
}

static bool set_row(Hosting *hosting, Sequence *list, int64_t at, int input, int64_t row) {
    Value item;
    value_share_row(&item, hosting->operands[input], row);
    bool done = host_set_item(hosting, list, at, &item);
    value_drop(hosting->pool, &item);
    return done;
}

/* A tensor of variants is a list already. */
static bool pass_variants(Hosting *hosting) {
    if (!host_sequence(hosting, 0)) return false;
    host_take(hosting, 0, hosting->outputs[0]);
    return true;
}

bool tf_list_from_tensor(Hosting *hosting) {
    if (holds_variants(READER(hosting))) return pass_variants(hosting);
    const Tensor *rows = rows_input(hosting, 0);
    Sequence *list = rows ? start_list(hosting, 0, 1, rows->shape.dims[0]) : NULL;
    for (int64_t i = 0; list && i < list->count; i++)
        if (!set_row(hosting, list, i, 0, i)) return false;
    return list != NULL;
}

bool tf_list_split(Hosting *hosting) {
    const Tensor *rows = rows_input(hosting, 0);
    const int64_t *lengths = rows ? host_elements_as(hosting, 2, FUSEL_INT64) : NULL;
    Sequence *list = lengths ? start_list(hosting, 0, 1, tensor_count(hosting->inputs[2])) : NULL;
    if (!list) return false;
    list->dtype = rows->dtype;
    int64_t start = 0, i = 0;
    for (; i < list->count && lengths[i] >= 0 && lengths[i] <= rows->shape.dims[0] - start;
         start += lengths[i++])
        if (!host_cut(hosting, hosting->operands[0], 0, start, lengths[i], &list->items[i])) return false;
    return (i == list->count && start == rows->shape.dims[0]) ||
           host_fail(hosting, "the lengths do not add up to %" PRId64, rows->shape.dims[0]);
}

/* Reading */

static bool require_index(Hosting *hosting, int64_t index, int64_t count) {
    return (index >= 0 && index < count) ||
           host_fail(hosting, "index %" PRId64 " is out of range for a list of %" PRId64, index, count);
}

static const Sequence *read_list(Hosting *hosting) {
    const Sequence *list = host_sequence(hosting, list_input(hosting));
    DType dtype = ELEMENT_DTYPE(hosting);
    if (!list || !dtype || dtype == list->dtype) return list;
    host_fail(hosting, "reads %s from a list of %s", dtype_name(dtype), dtype_name(list->dtype));
    return NULL;
}

bool tf_list_length(Hosting *hosting) {
    const Sequence *list = read_list(hosting);
    return list && host_put_int(hosting, 0, FUSEL_INT32, list->count);
}

bool tf_list_element_shape(Hosting *hosting) {
    const Sequence *list = read_list(hosting);
    DType dtype = attribute_dtype(hosting, "shape_type", FUSEL_INT32);
    if (!list || list->shape.rank == FUSEL_UNKNOWN)
        return list && host_put_int(hosting, 0, dtype, FUSEL_UNKNOWN);
    void *dims = host_output(hosting, 0, dtype, &(Shape){1, {list->shape.rank}});
    for (int axis = 0; dims && axis < list->shape.rank; axis++)
        scalar_store(dtype, dims, axis, scalar_from_int(dtype, list->shape.dims[axis]));
    return dims != NULL;
}

static bool read_item(Hosting *hosting, const Sequence *list, int64_t index, int shape_input, Value *item) {
    if (!require_index(hosting, index, list->count)) return false;
    if (!list->items[index].tensor.dtype) return make_zeros(hosting, list, shape_input, item);
    value_share(item, &list->items[index]);
    return true;
}

bool tf_list_get(Hosting *hosting) {
    const Sequence *list = read_list(hosting);
    int64_t index;
    return list && host_int(hosting, 1, &index) && read_item(hosting, list, index, 2, hosting->outputs[0]);
}

static bool stack_nothing(Hosting *hosting, const Sequence *list, int shape_input, bool stacks) {
    Shape row = list->shape, shape = {.rank = 1};
    if (!narrow_by_given(hosting, shape_input, &row)) return false;
    for (int axis = !stacks; axis < row.rank && shape.rank < MAX_RANK; axis++)
        shape.dims[shape.rank++] = row.dims[axis];
    if (row.rank == FUSEL_UNKNOWN || shape_count(&shape) < 0 || !list->dtype)
        return host_fail(hosting, "joins no elements, and their shape %s is not fully known",
                         shape_text(&row).text);
    return host_output(hosting, 0, list->dtype, &shape) != NULL;
}

/* Joins the items with these indices, or with NULL the first `count`. */
static bool join_items(Hosting *hosting, const Sequence *list, const int64_t *indices, int64_t count,
                       int shape_input, bool stacks) {
    ignore_attribute(hosting, "element_shape");
    if (list->depth) return host_fail(hosting, "cannot join the elements of a list of variants");
    if (!count) return stack_nothing(hosting, list, shape_input, stacks);
    Value *items = HOST_SCRATCH(hosting, Value, count), zeros = {0};
    bool ok = items != NULL;
    for (int64_t i = 0; ok && i < count; i++) {
        int64_t index = indices ? indices[i] : i;
        ok = require_index(hosting, index, list->count) &&
             (value_is_tensor(&list->items[index]) || zeros.block ||
              make_zeros(hosting, list, shape_input, &zeros));
        if (ok) items[i] = value_is_tensor(&list->items[index]) ? list->items[index] : zeros;
    }
    ok = ok && host_join(hosting, 0, items, count, 0, stacks);
    value_drop(hosting->pool, &zeros);
    return ok;
}

bool tf_list_stack(Hosting *hosting) {
    const Sequence *list = read_list(hosting);
    int64_t expected = attribute_int(hosting, "num_elements", FUSEL_UNKNOWN);
    if (list && expected != FUSEL_UNKNOWN && expected != list->count)
        return host_fail(hosting, "expects %" PRId64 " elements, and the list has %" PRId64, expected,
                         list->count);
    if (list && holds_variants(READER(hosting))) return pass_variants(hosting);
    return list && join_items(hosting, list, NULL, list->count, 1, true);
}

bool tf_list_gather(Hosting *hosting) {
    const Sequence *list = read_list(hosting);
    const int64_t *indices = list ? host_elements_as(hosting, 1, FUSEL_INT64) : NULL;
    return indices && join_items(hosting, list, indices, tensor_count(hosting->inputs[1]), 2, true);
}

bool tf_list_concat(Hosting *hosting) {
    const Sequence *list = read_list(hosting);
    ignore_attribute(hosting, "element_shape_except0");
    for (int64_t i = 0; list && i < list->count; i++)
        if (!value_is_tensor(&list->items[i]) &&
            (list->shape.rank < 1 || list->shape.dims[0] == FUSEL_UNKNOWN))
            return host_fail(hosting, "element %" PRId64 " was never set, and its length is not known", i);
    if (!list || !join_items(hosting, list, NULL, list->count, 1, false)) return false;
    int64_t *lengths = host_output(hosting, 1, FUSEL_INT64, &(Shape){1, {list->count}});
    for (int64_t i = 0; lengths && i < list->count; i++)
        lengths[i] = (value_is_tensor(&list->items[i]) ? list->items[i].tensor.shape : list->shape).dims[0];
    return lengths != NULL;
}

/* Changing */

static bool may_grow(Hosting *hosting, bool a_list_may) {
    int64_t grows = a_list_may;
    return (!of_array(hosting->node) || host_int(hosting, 0, &grows)) && grows;
}

/* The list in output 0, with room for this index. */
static Sequence *reach(Hosting *hosting, int64_t index, bool grows) {
    int64_t count = value_sequence(hosting->outputs[0])->count;
    if (!require_index(hosting, index, grows && index >= count ? MAX_ELEMENTS : count)) return NULL;
    return sequence_resize(hosting->pool, hosting->outputs[0], MAX(count, index + 1));
}

bool tf_list_set(Hosting *hosting) {
    bool grows = may_grow(hosting, attribute_int(hosting, "resize_if_index_out_of_bounds", false));
    int64_t index;
    if (!read_list(hosting) || !host_int(hosting, 1, &index)) return false;
    host_take(hosting, list_input(hosting), hosting->outputs[0]);
    Sequence *list = reach(hosting, index, grows);
    return list && host_set_item(hosting, list, index, hosting->operands[2]);
}

static bool scatter_rows(Hosting *hosting, int rows_at, int indices_at, bool grows) {
    const Tensor *rows = rows_input(hosting, rows_at);
    const int64_t *indices = rows ? host_elements_as(hosting, indices_at, FUSEL_INT64) : NULL;
    if (!indices) return false;
    if (tensor_count(hosting->inputs[indices_at]) != rows->shape.dims[0])
        return host_fail(hosting, "has %" PRId64 " indices for %" PRId64 " rows",
                         tensor_count(hosting->inputs[indices_at]), rows->shape.dims[0]);
    for (int64_t i = 0; i < rows->shape.dims[0]; i++) {
        Sequence *list = reach(hosting, indices[i], grows);
        if (!list || !set_row(hosting, list, indices[i], rows_at, i)) return false;
    }
    return true;
}

bool tf_list_scatter(Hosting *hosting) {
    bool grows = may_grow(hosting, true), is_array = of_array(hosting->node);
    if (!read_list(hosting)) return false;
    host_take(hosting, list_input(hosting), hosting->outputs[0]);
    return scatter_rows(hosting, is_array ? 2 : 1, is_array ? 1 : 2, grows);
}

bool tf_list_scatter_new(Hosting *hosting) {
    int64_t count = FUSEL_UNKNOWN;
    return (hosting->input_count < 4 || host_int(hosting, 3, &count)) &&
           start_list(hosting, 0, 2, count == FUSEL_UNKNOWN ? 0 : count) &&
           scatter_rows(hosting, 0, 1, count == FUSEL_UNKNOWN);
}

bool tf_list_push(Hosting *hosting) {
    Sequence *list = read_list(hosting) ? host_edit_sequence(hosting, 0, 0, 1) : NULL;
    return list && host_set_item(hosting, list, list->count - 1, hosting->operands[1]);
}

bool tf_list_pop(Hosting *hosting) {
    const Sequence *list = read_list(hosting);
    return list && read_item(hosting, list, list->count - 1, 1, hosting->outputs[1]) &&
           host_edit_sequence(hosting, 0, 0, -1);
}

bool tf_list_resize(Hosting *hosting) {
    const Sequence *list = read_list(hosting);
    int64_t count;
    if (!list || !host_int(hosting, 1, &count)) return false;
    if (count < 0) return host_fail(hosting, "a list cannot have %" PRId64 " elements", count);
    return host_edit_sequence(hosting, 0, 0, count - list->count) != NULL;
}

bool tf_array_close(Hosting *hosting) {
    (void)hosting;
    return true;
}

/* Checks */

bool tf_check_list(Checking *checking) {
    checking->node->types[0].is_sequence = true;
    checking->node->types[0].dtype = ELEMENT_DTYPE(checking);
    return true;
}

bool tf_check_array_new(Checking *checking) {
    tf_check_list(checking);
    checking->node->types[1] = checking->node->types[0];
    checking->node->types[0] = (PartialType){.dtype = FUSEL_BOOL};
    return true;
}

bool tf_check_list_contents(Checking *checking) {
    checking->node->types[0].dtype = ELEMENT_DTYPE(checking);
    return true;
}

bool tf_check_list_pop(Checking *checking) {
    checking->node->types[1].dtype = ELEMENT_DTYPE(checking);
    return tf_check_list(checking);
}

bool tf_check_list_length(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = FUSEL_INT32};
    return true;
}

/* Optionals, in which a branch passes on what its gradient needs. Each holds one value. */

bool tf_optional_of(Hosting *hosting) {
    ignore_attribute(hosting, "Toutput_types");
    host_take(hosting, 0, hosting->outputs[0]);
    return true;
}

bool tf_optional_none(Hosting *hosting) {
    hosting->outputs[0]->tensor.dtype = FUSEL_NOTHING;
    return true;
}

bool tf_optional_has_value(Hosting *hosting) {
    return host_put_int(hosting, 0, FUSEL_BOOL, hosting->inputs[0]->dtype != FUSEL_NOTHING);
}

bool tf_optional_value(Hosting *hosting) {
    ignore_attribute(hosting, "output_types");
    ignore_attribute(hosting, "output_shapes");
    if (hosting->inputs[0]->dtype == FUSEL_NOTHING) return host_fail(hosting, "the optional is empty");
    host_take(hosting, 0, hosting->outputs[0]);
    return true;
}

bool tf_check_optional(Checking *checking) {
    checking->node->types[0].is_optional = true;
    return true;
}
