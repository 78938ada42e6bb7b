/* The operators whose results have a size that only the data gives. */
#include <inttypes.h>

#include "ops/host/counts.h"
#include "ops/onnx/on_host.h"

bool onnx_nonzero(Hosting *hosting) {
    return host_coordinates(hosting, 0, true);
}

bool onnx_check_nonzero(Checking *checking) {
    checking->node->types[0] = (PartialType){
        .dtype = FUSEL_INT64, .shape = {2, {input_type(checking, 0)->shape.rank, FUSEL_UNKNOWN}}};
    return true;
}

/* With no attribute "axis", the first input counts as a list. */
static bool find_slices(Hosting *hosting, Tensor *tensor, int *axis) {
    *tensor = *hosting->inputs[0];
    if (!model_attribute(hosting->node, "axis")) tensor->shape = (Shape){1, {tensor_count(tensor)}};
    return host_axis(hosting, attribute_int(hosting, "axis", 0), tensor->shape.rank, axis);
}

static void infer_slices(Checking *checking) {
    check_same_rank(checking);
    if (!model_attribute(checking->node, "axis")) checking->node->types[0].shape = unknown_dims(1);
}

bool onnx_compress(Hosting *hosting) {
    const Tensor *condition = hosting->inputs[1];
    Tensor x;
    int axis;
    int64_t count;
    if (condition->dtype != FUSEL_BOOL || condition->shape.rank != 1)
        return host_fail(hosting, "its condition is %s%s, where a list of truth values is needed",
                         dtype_name(condition->dtype), shape_text(&condition->shape).text);
    const int64_t *picks = find_slices(hosting, &x, &axis) ? host_nonzero(hosting, 1, &count) : NULL;
    if (!picks) return false;
    while (count && picks[count - 1] >= x.shape.dims[axis]) count--;
    return host_pick(hosting, 0, &x, axis, picks, count);
}

bool onnx_check_compress(Checking *checking) {
    infer_slices(checking);
    return true;
}

bool onnx_unique(Hosting *hosting) {
    Tensor x;
    Distinct distinct;
    int axis;
    return find_slices(hosting, &x, &axis) &&
           host_distinct(hosting, &x, axis, attribute_int(hosting, "sorted", true) ? DISTINCT_SORTED : 0,
                         &distinct) &&
           host_pick(hosting, 0, &x, axis, distinct.firsts, distinct.count) &&
           host_put_list(hosting, 1, FUSEL_INT64, distinct.firsts, distinct.count) &&
           host_put_list(hosting, 2, FUSEL_INT64, distinct.groups, x.shape.dims[axis]) &&
           host_put_list(hosting, 3, FUSEL_INT64, distinct.sizes, distinct.count);
}

bool onnx_check_unique(Checking *checking) {
    infer_slices(checking);
    for (int i = 1; i < checking->node->op->outputs; i++)
        checking->node->types[i] = (PartialType){.dtype = FUSEL_INT64, .shape = unknown_dims(1)};
    return true;
}

enum { BOXES, SCORES, MOST_BOXES, MOST_OVERLAP, LEAST_SCORE };

static bool read_suppression(Hosting *hosting, Suppression *suppression) {
    const Shape *boxes = &hosting->inputs[BOXES]->shape, *scores = &hosting->inputs[SCORES]->shape;
    double most_overlap = 0, least_score = 0;
    *suppression = (Suppression){.centred = attribute_int(hosting, "center_point_box", false),
                                 .has_least_score = hosting->inputs[LEAST_SCORE] != NULL};
    if (boxes->rank != 3 || scores->rank != 3 || boxes->dims[2] != 4 || boxes->dims[0] != scores->dims[0] ||
        boxes->dims[1] != scores->dims[2])
        return host_fail(hosting, "boxes %s and scores %s are not [batch,boxes,4] and [batch,classes,boxes]",
                         shape_text(boxes).text, shape_text(scores).text);
    if ((hosting->inputs[MOST_BOXES] && !host_int(hosting, MOST_BOXES, &suppression->most)) ||
        (hosting->inputs[MOST_OVERLAP] && !host_float(hosting, MOST_OVERLAP, &most_overlap)) ||
        (hosting->inputs[LEAST_SCORE] && !host_float(hosting, LEAST_SCORE, &least_score)))
        return false;
    if (!(most_overlap >= 0 && most_overlap <= 1))
        return host_fail(hosting, "its iou_threshold is %g, outside 0 to 1", most_overlap);
    suppression->count = boxes->dims[1];
    suppression->most = CLAMP(suppression->most, 0, suppression->count);
    suppression->most_overlap = (float)most_overlap;
    suppression->least_score = (float)least_score;
    suppression->boxes = host_elements_as(hosting, BOXES, FUSEL_FLOAT32);
    suppression->scores = host_elements_as(hosting, SCORES, FUSEL_FLOAT32);
    return suppression->boxes && suppression->scores;
}

bool onnx_non_max_suppression(Hosting *hosting) {
    Suppression all;
    if (!read_suppression(hosting, &all)) return false;
    const int64_t *dims = hosting->inputs[SCORES]->shape.dims;
    void *room = host_suppression_room(hosting, all.count);
    int64_t *kept = HOST_SCRATCH(hosting, int64_t, all.most);
    if (!room || !kept || !host_output(hosting, 0, FUSEL_INT64, &(Shape){2, {0, 3}})) return false;
    for (int64_t list = 0; all.most && list < dims[0] * dims[1]; list++) {
        Suppression one = all;
        one.boxes += list / dims[1] * all.count * 4;
        one.scores += list * all.count;
        int64_t count = host_suppress(hosting, &one, room, kept);
        for (int64_t i = 0; i < count; i++) {
            int64_t *row = value_add_row(hosting->pool, hosting->outputs[0], count);
            if (!row) return false;
            row[0] = list / dims[1], row[1] = list % dims[1], row[2] = kept[i];
        }
        if (count < 0) return false;
    }
    return true;
}

bool onnx_check_non_max_suppression(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = FUSEL_INT64, .shape = {2, {FUSEL_UNKNOWN, 3}}};
    return true;
}
