#include "targets/ascend/hooks.h"

#include <string.h>

#include "graph/draft.h"
#include "lower/hook.h"
#include "targets/ascend/limits.h"

static bool is_assignment(const ModelNode *node) {
    return is_slice_member(node) && node->op->variant != SLICE_READ && node->op->variant != SLICE_GRADIENT;
}

static bool has_spec_inputs(const SliceRoles *roles) {
    return roles->spec[SPEC_BEGIN] != NO_INPUT;
}

static void judge_at_load(Context *cx, const ModelNode *node, Error *limit) {
    Checking checking = {.cx = cx, .node = (ModelNode *)node};
    Assignment assignment = {0};
    const SliceRoles *roles = &assignment.roles;
    if (!is_assignment(node) || !slice_check_node(&checking, &assignment.roles, &assignment.slice_rank))
        return;
    assignment.variable = *input_type(&checking, roles->target);
    assignment.value = *input_type(&checking, roles->value);
    assignment.strides = roles->attributes[SPEC_STRIDES];
    for (int part = 0; has_spec_inputs(roles) && part < SPEC_AXES; part++) {
        const ModelNode *source = node->inputs[roles->spec[part]].node;
        assignment.spec_varies |= source->op && (source->op->flags & OP_FED) && !source->input_count;
        assignment.spec_dtype = input_type(&checking, roles->spec[part])->dtype;
    }
    if (has_spec_inputs(roles) && roles->spec[SPEC_AXES] == NO_INPUT)
        assignment.strides = known_ints(&checking, roles->spec[SPEC_STRIDES]);
    recast_as_v2(&assignment);
    judge_assignment(cx, &node->origin, &assignment, limit);
}

static Node *spec_input(const Lowering *lowering, const SliceRoles *roles, int part) {
    return roles->spec[part] == NO_INPUT ? NULL : lowering->inputs[roles->spec[part]];
}

/* Also proves the spec valid, before anything is rewritten. */
static bool describe(Lowering *lowering, Assignment *assignment, ResolvedSlice *slice) {
    const SliceRoles *roles = &assignment->roles;
    if (!slice_roles(READER(lowering), &assignment->roles)) return false;
    const Node *variable = lowering->inputs[roles->target], *value = lowering->inputs[roles->value];
    if (!tf_resolve_slice(lowering, roles, &variable->shape, slice)) return false;
    assignment->variable = (PartialType){variable->dtype, .shape = variable->shape};
    assignment->value = (PartialType){value->dtype, .shape = value->shape};
    assignment->slice = slice;
    assignment->slice_rank = slice->rank;
    assignment->strides = roles->attributes[SPEC_STRIDES];
    if (!has_spec_inputs(roles)) return true;
    for (int part = 0; part < SPEC_AXES; part++)
        assignment->spec_varies |= !node_constant_source(spec_input(lowering, roles, part));
    assignment->spec_dtype = spec_input(lowering, roles, SPEC_BEGIN)->dtype;
    return read_ints(lowering, spec_input(lowering, roles, SPEC_STRIDES), &assignment->strides) &&
           read_ints(lowering, spec_input(lowering, roles, SPEC_AXES), &assignment->axes);
}

static const Operator *operator_with_attributes(void) {
    const Operator *op = tensorflow_operators.rows;
    while (strcmp(op->name, "StridedSliceAssignD") != 0) op++;
    return op;
}

/* The const-to-attr pass. It works on a call and not on the Model, since a call may feed a constant. */
static Node *lower_with_attributes(Lowering *lowering, const SliceRoles *roles) {
    const ModelNode *source = lowering->node;
    ModelNode *node = context_copy(lowering->cx, source, 1, sizeof *source);
    Attribute *attributes = NEW_ARRAY(lowering->cx, Attribute, SPEC_AXES + source->attribute_count);
    if (!node || !attributes) return NULL;
    for (int part = 0; part < SPEC_AXES; part++) {
        Ints list;
        if (!read_ints(lowering, spec_input(lowering, roles, part), &list)) return NULL;
        attributes[part] = (Attribute){spec_part_names[part], ATTRIBUTE_INTS, list.count, .ints = list.items};
    }
    for (int i = 0; i < source->attribute_count; i++) attributes[SPEC_AXES + i] = source->attributes[i];
    node->op = operator_with_attributes();
    node->origin.op = node->op->name;
    node->attributes = attributes;
    node->attribute_count += SPEC_AXES;
    Lowering rewritten = *lowering;
    rewritten.node = node;
    rewritten.reads = NULL; /* describing the assignment has read the source node */
    rewritten.inputs = (Node *[]){lowering->inputs[roles->target], lowering->inputs[roles->value]};
    rewritten.input_count = 2;
    lowering->graph->origin = &node->origin;
    return node->op->lower(&rewritten);
}

/* V2 has no masks, and clamps an index where TensorFlow refuses it. So the host still applies the source's
 * own slice rule, in bind, and the kernel gets what that gives: int64 bounds on every axis. */
static Node *lower_as_v2(Lowering *lowering) {
    Origin *origin = context_copy(lowering->cx, &lowering->node->origin, 1, sizeof *origin);
    if (!origin) return NULL;
    origin->op = "StridedSliceAssignV2";
    lowering->graph->origin = origin;
    return lowering->node->op->lower(lowering);
}

static Node *lower_for_chip(Lowering *lowering, Error *limit, bool has_simt) {
    const ModelNode *node = lowering->node;
    if (!is_assignment(node)) return node->op->lower(lowering);
    Assignment assignment = {0};
    ResolvedSlice slice;
    if (!describe(lowering, &assignment, &slice)) return NULL;
    bool becomes_v2 = recast_as_v2(&assignment);
    SliceMember member = assignment.roles.member;
    bool needs_rewrite = !has_simt && member != SLICE_ASSIGN_V2 && member != SLICE_ASSIGN_D;
    bool rewrites = needs_rewrite && !assignment.spec_varies &&
                    pass_enabled(lowering->graph->disabled, PASS_CONST_TO_ATTR);
    assignment.lacks_simt = needs_rewrite && !rewrites;
    judge_assignment(lowering->cx, &node->origin, &assignment, limit);
    lowering->graph->keeps_updates = true;
    /* A call that will be refused is not rewritten, so that the message has the model's own operator. */
    if (!(rewrites || becomes_v2) || limit->status) return node->op->lower(lowering);
    return becomes_v2 ? lower_as_v2(lowering) : lower_with_attributes(lowering, &assignment.roles);
}

static Node *lower_with_simt(Lowering *lowering, Error *limit) {
    return lower_for_chip(lowering, limit, true);
}

static Node *lower_with_tiles(Lowering *lowering, Error *limit) {
    return lower_for_chip(lowering, limit, false);
}

const ModelHook ascend_simt_hook = {lower_with_simt, judge_at_load};
const ModelHook ascend_tile_hook = {lower_with_tiles, judge_at_load};
