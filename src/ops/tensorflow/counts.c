/* The operators whose results have a size that only the data gives. */
#include <string.h>

#include "ops/host/counts.h"
#include "ops/host/sequences.h"
#include "ops/tensorflow/on_host.h"

bool tf_where(Hosting *hosting) {
    return host_coordinates(hosting, 0, false);
}

bool tf_check_where(Checking *checking) {
    checking->node->types[0] = (PartialType){
        .dtype = FUSEL_INT64, .shape = {2, {FUSEL_UNKNOWN, input_type(checking, 0)->shape.rank}}};
    return true;
}

/* Only the second version has an axis, which may be an empty list. */
bool tf_unique(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    DType index_dtype = attribute_dtype(hosting, "out_idx", FUSEL_INT32);
    bool has_axis = hosting->input_count > 1 && tensor_count(hosting->inputs[1]) > 0;
    int64_t listed = 0;
    int axis;
    Distinct distinct;
    if (!has_axis && x->shape.rank != 1)
        return host_fail(hosting, "takes a list, and is given shape %s", shape_text(&x->shape).text);
    return (!has_axis || host_int(hosting, 1, &listed)) && host_axis(hosting, listed, x->shape.rank, &axis) &&
           host_distinct(hosting, x, axis, DISTINCT_EVERY_NAN, &distinct) &&
           host_pick(hosting, 0, x, axis, distinct.firsts, distinct.count) &&
           host_put_list(hosting, 1, index_dtype, distinct.groups, x->shape.dims[axis]) &&
           (hosting->output_count < 3 ||
            host_put_list(hosting, 2, index_dtype, distinct.sizes, distinct.count));
}

bool tf_check_unique(Checking *checking) {
    for (int i = 1; i < checking->node->output_count; i++)
        checking->node->types[i] = (PartialType){.dtype = attribute_dtype(checking, "out_idx", FUSEL_INT32),
                                                 .shape = unknown_dims(1)};
    return check_same_rank(checking);
}

enum { BOXES, SCORES, MOST_BOXES, MOST_OVERLAP, LEAST_SCORE };

static bool read_suppression(Hosting *hosting, Suppression *suppression) {
    const Shape *boxes = &hosting->inputs[BOXES]->shape, *scores = &hosting->inputs[SCORES]->shape;
    double most_overlap = 0, least_score = -__builtin_inf();
    *suppression = (Suppression){.has_least_score = true};
    if (boxes->rank != 2 || scores->rank != 1 || boxes->dims[1] != 4 || boxes->dims[0] != scores->dims[0])
        return host_fail(hosting, "boxes %s and scores %s are not [boxes,4] and [boxes]",
                         shape_text(boxes).text, shape_text(scores).text);
    if (!host_int(hosting, MOST_BOXES, &suppression->most) ||
        !host_float(hosting, MOST_OVERLAP, &most_overlap) ||
        (hosting->input_count > LEAST_SCORE && !host_float(hosting, LEAST_SCORE, &least_score)))
        return false;
    if (suppression->most < 0 || !(most_overlap >= 0 && most_overlap <= 1))
        return host_fail(hosting, "its max_output_size is negative, or its iou_threshold outside 0 to 1");
    suppression->count = boxes->dims[0];
    suppression->most_overlap = (float)most_overlap;
    suppression->least_score = (float)least_score;
    suppression->boxes = host_elements_as(hosting, BOXES, FUSEL_FLOAT32);
    suppression->scores = host_elements_as(hosting, SCORES, FUSEL_FLOAT32);
    return suppression->boxes && suppression->scores;
}

bool tf_non_max_suppression(Hosting *hosting) {
    Suppression suppression;
    if (!read_suppression(hosting, &suppression)) return false;
    bool pads = attribute_int(hosting, "pad_to_max_output_size", false);
    int64_t most = pads ? suppression.most : MIN(suppression.most, suppression.count);
    void *room = host_suppression_room(hosting, suppression.count);
    int64_t *kept = HOST_SCRATCH(hosting, int64_t, most);
    if (!room || !kept) return false;
    memset(kept, 0, (size_t)most * sizeof *kept);
    int64_t count = host_suppress(hosting, &suppression, room, kept);
    return count >= 0 && host_put_list(hosting, 0, FUSEL_INT32, kept, pads ? most : count) &&
           (hosting->output_count < 2 || host_put_int(hosting, 1, FUSEL_INT32, count));
}

bool tf_check_non_max_suppression(Checking *checking) {
    for (int i = 0; i < checking->node->output_count; i++)
        checking->node->types[i] = (PartialType){.dtype = FUSEL_INT32, .shape = unknown_dims(i == 0)};
    return true;
}
