/* Each limit is a function that says how it is passed, or gives NULL where it is kept or not yet known. */
#include "targets/ascend/limits.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"

#define DTYPE(id) (1U << FUSEL_##id)

static bool is_v2(const Assignment *assignment) {
    return assignment->roles.member == SLICE_ASSIGN_V2;
}

static DType assigned_dtype(const Assignment *assignment) {
    return assignment->variable.dtype ? assignment->variable.dtype : assignment->value.dtype;
}

static bool takes_dtype(const Assignment *assignment, bool v2) {
    unsigned common = DTYPE(FLOAT16) | DTYPE(FLOAT32) | DTYPE(BFLOAT16) | DTYPE(INT32);
    unsigned allowed = common | (v2 ? DTYPE(INT8) | DTYPE(INT64) | DTYPE(FLOAT64) : DTYPE(INT16));
    return !assigned_dtype(assignment) || (allowed >> assigned_dtype(assignment) & 1);
}

bool recast_as_v2(Assignment *assignment) {
    bool past_limit = assignment->spec_varies || assignment->spec_dtype == FUSEL_INT32;
    if (is_v2(assignment) || !past_limit || !takes_dtype(assignment, true)) return false;
    assignment->roles.member = SLICE_ASSIGN_V2;
    assignment->spec_dtype = FUSEL_INT64;
    return true;
}

static const char *limit_dtype(Context *cx, const Assignment *assignment) {
    if (takes_dtype(assignment, is_v2(assignment))) return NULL;
    return context_format(cx, "%s is not float16, float32, bfloat16, int32%s",
                          dtype_name(assigned_dtype(assignment)),
                          is_v2(assignment) ? ", int8, int64 or float64" : " or int16");
}

/* TensorFlow itself stops at rank 8. */
static const char *limit_rank(Context *cx, const Assignment *assignment) {
    int rank = assignment->variable.shape.rank;
    return rank != 0 ? NULL : context_format(cx, "the variable has rank %d, not 1 to 8", rank);
}

static const char *limit_not_empty(Context *cx, const Assignment *assignment) {
    const Shape *shape = &assignment->variable.shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == 0)
            return context_format(cx, "the variable has shape %s", shape_text(shape).text);
    return NULL;
}

static const char *limit_constant_spec(Context *cx, const Assignment *assignment) {
    (void)cx;
    return assignment->spec_varies && !is_v2(assignment) ? "begin, end or strides is fed or computed" : NULL;
}

static const char *limit_int64_spec(Context *cx, const Assignment *assignment) {
    DType dtype = assignment->spec_dtype;
    return !dtype || dtype == FUSEL_INT64 ? NULL : context_format(cx, "the spec is %s", dtype_name(dtype));
}

typedef enum Where { ON_ANY_AXIS, ON_LAST_AXIS, ON_SHRUNK_AXIS } Where;

/* Looks in the dense spec for a stride outside [least, most]. */
static const char *find_stride(Context *cx, const Assignment *assignment, Where where, int64_t least,
                               int64_t most) {
    int rank = assignment->variable.shape.rank;
    if (!assignment->strides.present || rank < 0) return NULL;
    SliceSpec spec = {.length = assignment->strides.count,
                      .axes = assignment->axes.items,
                      .masks = assignment->roles.masks};
    AxisRange ranges[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) ranges[axis].entry = -1;
    if ((spec.axes ? slice_match_listed_axes(&spec, rank, ranges) : slice_match_in_order(&spec, rank, ranges))
            .cause)
        return NULL;
    for (int axis = where == ON_LAST_AXIS ? MAX(rank - 1, 0) : 0; axis < rank; axis++) {
        int entry = ranges[axis].entry;
        if (entry < 0 || (where == ON_SHRUNK_AXIS && !slice_bit(spec.masks.shrink_axis, entry))) continue;
        int64_t stride = assignment->strides.items[entry];
        if (stride < least || stride > most)
            return context_format(cx, "entry %d has stride %" PRId64 " on axis %d", entry, stride, axis);
    }
    return NULL;
}

static const char *limit_positive_strides(Context *cx, const Assignment *assignment) {
    return find_stride(cx, assignment, ON_ANY_AXIS, 1, INT64_MAX);
}

static const char *limit_last_stride(Context *cx, const Assignment *assignment) {
    return find_stride(cx, assignment, ON_LAST_AXIS, INT64_MIN, 1);
}

static const char *limit_shrunk_stride(Context *cx, const Assignment *assignment) {
    return find_stride(cx, assignment, ON_SHRUNK_AXIS, INT64_MIN, 1);
}

static const char *limit_value_shape(Context *cx, const Assignment *assignment) {
    const Shape *value = &assignment->value.shape;
    if (value->rank < 0 || assignment->slice_rank < 0) return NULL;
    if (value->rank != assignment->slice_rank)
        return context_format(cx, "the value has rank %d, and the slice rank %d", value->rank,
                              assignment->slice_rank);
    for (int axis = 0; assignment->slice && axis < value->rank; axis++)
        if (value->dims[axis] != assignment->slice->dims[axis])
            return context_format(cx, "the value has shape %s, and the slice %" PRId64 " elements on axis %d",
                                  shape_text(value).text, assignment->slice->dims[axis], axis);
    return NULL;
}

static const char *limit_simt(Context *cx, const Assignment *assignment) {
    (void)cx;
    if (!assignment->lacks_simt || assignment->spec_varies) return NULL;
    return "the chip has none, and the const-to-attr pass is turned off";
}

static const struct {
    const char *name;
    const char *(*passed)(Context *, const Assignment *);
} limits[] = {
    {"dtype", limit_dtype},
    {"variable rank", limit_rank},
    {"variable not empty", limit_not_empty},
    {"constant spec", limit_constant_spec},
    {"int64 spec", limit_int64_spec},
    {"strides above 0", limit_positive_strides},
    {"stride 1 on the last axis", limit_last_stride},
    {"stride 1 on a shrunk axis", limit_shrunk_stride},
    {"value of the slice's shape", limit_value_shape},
    {"SIMT", limit_simt},
};

void judge_assignment(Context *cx, const Origin *origin, const Assignment *assignment, Error *limit) {
    Text passed = {.cx = cx};
    for (int i = 0; i < COUNT_OF(limits); i++) {
        const char *how = limits[i].passed(cx, assignment);
        if (how) text_print(&passed, "the Ascend limit \"%s\": %s; ", limits[i].name, how);
    }
    if (passed.data) error_at(limit, FUSEL_UNSUPPORTED, origin, "%sengine vm can run it", passed.data);
}
