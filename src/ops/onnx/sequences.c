/* Sequences and optionals. */
#include <inttypes.h>
#include <string.h>

#include "ops/host/sequences.h"
#include "ops/onnx/on_host.h"

/* Counts a negative position from the end. An absent one is the highest, which is `count` for an insertion.
 */
static bool read_position(Hosting *hosting, int input, bool inserts, int64_t *position) {
    const Sequence *sequence = host_sequence(hosting, 0);
    if (!sequence) return false;
    int64_t highest = sequence->count - !inserts, listed = inserts ? highest : -1;
    if (hosting->inputs[input] && !host_int(hosting, input, &listed)) return false;
    *position = listed < 0 ? listed + sequence->count : listed;
    return (*position >= 0 && *position <= highest) ||
           host_fail(hosting, "position %" PRId64 " is out of range for a sequence of %" PRId64, listed,
                     sequence->count);
}

static Sequence *start_sequence(Hosting *hosting, int64_t count) {
    return sequence_new(hosting->pool, hosting->outputs[0], count)
               ? sequence_resize(hosting->pool, hosting->outputs[0], count)
               : NULL;
}

bool onnx_sequence_empty(Hosting *hosting) {
    Sequence *sequence = start_sequence(hosting, 0);
    if (sequence) sequence->dtype = attribute_dtype(hosting, "dtype", FUSEL_FLOAT32);
    return sequence != NULL;
}

bool onnx_sequence_construct(Hosting *hosting) {
    Sequence *sequence = start_sequence(hosting, hosting->input_count);
    for (int i = 0; sequence && i < hosting->input_count; i++)
        if (!host_set_item(hosting, sequence, i, hosting->operands[i])) return false;
    return sequence != NULL;
}

bool onnx_sequence_length(Hosting *hosting) {
    const Sequence *sequence = host_sequence(hosting, 0);
    return sequence && host_put_int(hosting, 0, FUSEL_INT64, sequence->count);
}

bool onnx_sequence_at(Hosting *hosting) {
    int64_t at;
    if (!read_position(hosting, 1, false, &at)) return false;
    value_share(hosting->outputs[0], &value_sequence(hosting->operands[0])->items[at]);
    return true;
}

bool onnx_sequence_insert(Hosting *hosting) {
    int64_t at;
    Sequence *sequence = read_position(hosting, 2, true, &at) ? host_edit_sequence(hosting, 0, 0, 1) : NULL;
    if (!sequence) return false;
    for (int64_t i = sequence->count - 1; i > at; i--)
        value_move(&sequence->items[i], &sequence->items[i - 1]);
    return host_set_item(hosting, sequence, at, hosting->operands[1]);
}

bool onnx_sequence_erase(Hosting *hosting) {
    int64_t at;
    Sequence *sequence = read_position(hosting, 1, false, &at) ? host_edit_sequence(hosting, 0, 0, 0) : NULL;
    if (!sequence) return false;
    value_drop(hosting->pool, &sequence->items[at]);
    for (int64_t i = at + 1; i < sequence->count; i++)
        value_move(&sequence->items[i - 1], &sequence->items[i]);
    return sequence_resize(hosting->pool, hosting->outputs[0], sequence->count - 1) != NULL;
}

/* The sizes are listed, or else all `each` but for a shorter last one. */
static bool read_sizes(Hosting *hosting, int64_t extent, const int64_t **sizes, int64_t *each,
                       int64_t *count) {
    const Tensor *split = hosting->inputs[1];
    *sizes = NULL;
    *each = 1;
    if (!split || split->shape.rank == 0) {
        if (split && !host_int(hosting, 1, each)) return false;
        if (*each < 1) return host_fail(hosting, "cannot split into parts of %" PRId64, *each);
        *count = extent / *each + (extent % *each != 0);
        return true;
    }
    *count = tensor_count(split);
    if (!(*sizes = host_elements_as(hosting, 1, FUSEL_INT64))) return false;
    int64_t left = extent;
    for (int64_t i = 0; i < *count && left >= 0; i++) left = (*sizes)[i] < 0 ? -1 : left - (*sizes)[i];
    return left == 0 || host_fail(hosting, "the sizes of the parts do not add up to %" PRId64, extent);
}

bool onnx_split_to_sequence(Hosting *hosting) {
    if (!host_tensor(hosting, 0)) return false;
    const Shape *shape = &hosting->inputs[0]->shape;
    bool drops_axis = !attribute_int(hosting, "keepdims", true) && !hosting->inputs[1];
    const int64_t *sizes;
    int64_t each, count = 0;
    int axis;
    if (!host_axis(hosting, attribute_int(hosting, "axis", 0), shape->rank, &axis) ||
        !read_sizes(hosting, shape->dims[axis], &sizes, &each, &count))
        return false;
    Sequence *sequence = start_sequence(hosting, count);
    if (!sequence) return false;
    sequence->dtype = hosting->inputs[0]->dtype;
    for (int64_t i = 0, start = 0, size; i < count; i++, start += size) {
        Shape *part = &sequence->items[i].tensor.shape;
        size = sizes ? sizes[i] : MIN(each, shape->dims[axis] - start);
        if (!host_cut(hosting, hosting->operands[0], axis, start, size, &sequence->items[i])) return false;
        if (drops_axis)
            memmove(part->dims + axis, part->dims + axis + 1,
                    (size_t)(--part->rank - axis) * sizeof(int64_t));
    }
    return true;
}

bool onnx_concat_from_sequence(Hosting *hosting) {
    const Sequence *sequence = host_sequence(hosting, 0);
    if (!model_attribute(hosting->node, "axis")) return host_fail(hosting, "attribute 'axis' is missing");
    return sequence &&
           host_join(hosting, 0, sequence->items, sequence->count, attribute_int(hosting, "axis", 0),
                     attribute_int(hosting, "new_axis", false));
}

bool onnx_check_sequence(Checking *checking) {
    PartialType *type = &checking->node->types[0];
    type->is_sequence = true;
    type->dtype = checking->node->input_count ? input_type(checking, 0)->dtype
                                              : attribute_dtype(checking, "dtype", FUSEL_FLOAT32);
    return true;
}

bool onnx_check_sequence_length(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = FUSEL_INT64};
    return true;
}

/* Optionals. One that holds something is that thing. */

static bool holds_element(const Hosting *hosting) {
    return hosting->inputs[0] && hosting->inputs[0]->dtype != FUSEL_NOTHING;
}

bool onnx_optional(Hosting *hosting) {
    ignore_attribute(hosting, "type");
    if (hosting->inputs[0])
        host_take(hosting, 0, hosting->outputs[0]);
    else
        hosting->outputs[0]->tensor.dtype = FUSEL_NOTHING;
    return true;
}

bool onnx_optional_has_element(Hosting *hosting) {
    return host_put_int(hosting, 0, FUSEL_BOOL, holds_element(hosting));
}

bool onnx_optional_get_element(Hosting *hosting) {
    if (!holds_element(hosting)) return host_fail(hosting, "the optional is empty");
    host_take(hosting, 0, hosting->outputs[0]);
    return true;
}

bool onnx_check_optional(Checking *checking) {
    check_same(checking);
    checking->node->types[0].is_optional = true;
    return true;
}

bool onnx_check_optional_has_element(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = FUSEL_BOOL};
    return true;
}

bool onnx_check_optional_get_element(Checking *checking) {
    check_same(checking);
    checking->node->types[0].is_optional = false;
    return true;
}
