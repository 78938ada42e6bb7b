/* Describes a member of the strided slice family, and checks what can be checked without values. */
#include "ops/tensorflow/slice_family.h"

#include "ops/tensorflow/tensorflow.h"

enum { MAX_TARGET_RANK = 8 }; /* TensorFlow's own limit on an assignment */

const char *const spec_part_names[SPEC_PARTS] = {"begin", "end", "strides", "axes"};

bool is_slice_member(const ModelNode *node) {
    Lower *lower = node->op ? node->op->lower : NULL;
    return lower == tf_strided_slice || lower == tf_strided_slice_grad || lower == tf_slice_assign;
}

static SliceMasks read_masks(NodeReader reader) {
    return (SliceMasks){.begin = (uint32_t)node_int(reader, "begin_mask", 0),
                        .end = (uint32_t)node_int(reader, "end_mask", 0),
                        .ellipsis = (uint32_t)node_int(reader, "ellipsis_mask", 0),
                        .new_axis = (uint32_t)node_int(reader, "new_axis_mask", 0),
                        .shrink_axis = (uint32_t)node_int(reader, "shrink_axis_mask", 0)};
}

bool slice_roles(NodeReader reader, SliceRoles *roles) {
    Context *cx = reader.cx;
    const ModelNode *node = reader.node;
    SliceMember member = (SliceMember)node->op->variant;
    if (member == SLICE_ASSIGN_V2) {
        bool has_axes = node->input_count > 5 && node->inputs[5].node;
        *roles = (SliceRoles){member, .value = 1, .spec = {2, 3, 4, has_axes ? 5 : NO_INPUT}};
        return true;
    }
    *roles = (SliceRoles){member, .value = member == SLICE_READ ? NO_INPUT : 4, .spec = {1, 2, 3, NO_INPUT},
                          .masks = read_masks(reader)};
    if (member != SLICE_ASSIGN_D) return context_ok(cx);
    roles->value = 1;
    for (int part = 0; part < SPEC_AXES; part++) {
        roles->spec[part] = NO_INPUT;
        roles->attributes[part] = node_ints(reader, spec_part_names[part]);
        if (!roles->attributes[part].present)
            return error_at(cx->error, FUSEL_INVALID, &node->origin, "attribute '%s' is missing",
                            spec_part_names[part]);
    }
    return context_ok(cx);
}

/* Refuses a dtype that differs from the one agreed so far. */
static bool agree(Checking *checking, DType *agreed, DType dtype, const char *what) {
    if (*agreed == FUSEL_NO_DTYPE) *agreed = dtype;
    return dtype == FUSEL_NO_DTYPE || dtype == *agreed ||
           check_fail(checking, "%s is %s, and must be %s", what, dtype_name(dtype), dtype_name(*agreed));
}

static PartialType spec_type(const SliceRoles *roles, const PartialType *inputs, int part) {
    if (roles->spec[part] != NO_INPUT) return inputs[roles->spec[part]];
    Ints list = roles->attributes[part];
    return (PartialType){.shape = {1, {list.present ? list.count : FUSEL_UNKNOWN}}};
}

static bool check_spec(Checking *checking, const SliceRoles *roles, const PartialType *inputs,
                       int64_t *length) {
    DType index = attribute_dtype(checking, "Index", FUSEL_NO_DTYPE);
    *length = FUSEL_UNKNOWN;
    for (int part = 0; part < SPEC_PARTS; part++) {
        const char *name = spec_part_names[part];
        PartialType type = spec_type(roles, inputs, part);
        if (type.dtype != FUSEL_NO_DTYPE && type.dtype != FUSEL_INT32 && type.dtype != FUSEL_INT64)
            return check_fail(checking, "%s is %s, and must be int32 or int64", name, dtype_name(type.dtype));
        if (part != SPEC_AXES && !agree(checking, &index, type.dtype, name)) return false;
        if (!shapes_compatible(&type.shape, &(Shape){1, {*length}}))
            return check_fail(checking, "%s has shape %s, and must have %s", name,
                              shape_text(&type.shape).text, shape_text(&(Shape){1, {*length}}).text);
        if (type.shape.rank == 1) *length = MAX(*length, type.shape.dims[0]);
    }
    if (__builtin_popcount(roles->masks.ellipsis) > 1)
        return check_fail(checking, "ellipsis_mask is %#x, but a spec has at most one ellipsis",
                          roles->masks.ellipsis);
    return slice_check_length(MAX(*length, 0), &checking->node->origin, checking->cx->error);
}

/* The entries of a spec that are an index, a range or a new axis. */
typedef struct EntryCounts {
    int indices, ranges, new_axes;
} EntryCounts;

static EntryCounts count_entries(SliceMasks masks, int length) {
    uint32_t entries = ((UINT32_C(1) << length) - 1) & ~masks.ellipsis, consuming = entries & ~masks.new_axis;
    return (EntryCounts){.indices = __builtin_popcount(consuming & masks.shrink_axis),
                         .ranges = __builtin_popcount(consuming & ~masks.shrink_axis),
                         .new_axes = __builtin_popcount(entries & masks.new_axis)};
}

/* `inputs` are the types of the node's inputs. Sets the slice's rank, which may be unknown. */
static bool check_types(Checking *checking, const SliceRoles *roles, const PartialType *inputs,
                        int *slice_rank) {
    const PartialType *target = &inputs[roles->target];
    bool has_target = roles->member != SLICE_GRADIENT;
    DType dtype = has_target ? target->dtype : FUSEL_NO_DTYPE;
    int rank = has_target ? target->shape.rank : FUSEL_UNKNOWN;
    int64_t length;
    *slice_rank = FUSEL_UNKNOWN;
    if (!agree(checking, &dtype, attribute_dtype(checking, "T", FUSEL_NO_DTYPE), "attribute 'T'") ||
        (roles->value != NO_INPUT && !agree(checking, &dtype, inputs[roles->value].dtype, "the value")) ||
        !check_spec(checking, roles, inputs, &length))
        return false;
    if (rank == FUSEL_UNKNOWN) return true;
    if (roles->value != NO_INPUT && rank > MAX_TARGET_RANK)
        return error_at(checking->cx->error, FUSEL_UNSUPPORTED, &checking->node->origin,
                        "the target has rank %d, and may have at most %d", rank, MAX_TARGET_RANK);
    if (length == FUSEL_UNKNOWN) return true;
    EntryCounts entries = count_entries(roles->masks, (int)length);
    if (entries.indices + entries.ranges > rank)
        return check_fail(checking, "the spec indexes %d axes of shape %s", entries.indices + entries.ranges,
                          shape_text(&target->shape).text);
    *slice_rank = rank + entries.new_axes - entries.indices;
    return true;
}

enum { MOST_INPUTS = 6 };

bool tf_check_slice_operands(Lowering *lowering, const SliceRoles *roles) {
    PartialType inputs[MOST_INPUTS];
    int slice_rank;
    for (int i = 0; i < lowering->input_count; i++)
        if (lowering->inputs[i])
            inputs[i] = (PartialType){lowering->inputs[i]->dtype, .shape = lowering->inputs[i]->shape};
    return check_types(&(Checking){lowering->cx, (ModelNode *)lowering->node, lowering->reads}, roles, inputs,
                       &slice_rank);
}

bool slice_check_node(Checking *checking, SliceRoles *roles, int *slice_rank) {
    PartialType inputs[MOST_INPUTS];
    for (int i = 0; i < MOST_INPUTS; i++) inputs[i] = *input_type(checking, i);
    return slice_roles(READER(checking), roles) && check_types(checking, roles, inputs, slice_rank);
}

bool tf_check_slice_assign(Checking *checking) {
    SliceRoles roles;
    int slice_rank;
    check_same(checking);
    return slice_check_node(checking, &roles, &slice_rank);
}

bool tf_check_strided_slice_grad(Checking *checking) {
    SliceRoles roles;
    int slice_rank;
    checking->node->types[0] =
        (PartialType){input_type(checking, 4)->dtype, .shape = tf_listed_shape(checking, 0)};
    return slice_check_node(checking, &roles, &slice_rank);
}

/* A constant spec gives the dimensions too. If it is a bad one, bind will say so. */
static void infer_dims(Checking *checking, const SliceRoles *roles, Shape *result) {
    const Shape *shape = &input_type(checking, roles->target)->shape;
    if (shape_count(shape) < 0) return;
    Ints begin = known_ints(checking, roles->spec[SPEC_BEGIN]),
         end = known_ints(checking, roles->spec[SPEC_END]);
    Ints strides = known_ints(checking, roles->spec[SPEC_STRIDES]);
    SliceSpec spec = {.length = begin.count,
                      .begin = begin.items,
                      .end = end.items,
                      .strides = strides.items,
                      .masks = roles->masks};
    ResolvedSlice slice;
    Error ignored;
    error_clear(&ignored);
    if (!begin.present || !end.present || !strides.present ||
        !slice_resolve(&spec, shape, &slice, &checking->node->origin, &ignored))
        return;
    for (int axis = 0; axis < result->rank; axis++) result->dims[axis] = slice.dims[axis];
}

bool tf_check_strided_slice(Checking *checking) {
    PartialType *type = &checking->node->types[0];
    SliceRoles roles;
    int slice_rank;
    if (!slice_check_node(checking, &roles, &slice_rank)) return false;
    *type = (PartialType){input_type(checking, 0)->dtype, .shape = unknown_dims(slice_rank)};
    infer_dims(checking, &roles, &type->shape);
    return true;
}
