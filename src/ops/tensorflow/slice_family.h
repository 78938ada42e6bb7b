/* The operators that share TensorFlow's slice rule, and where each keeps its operands. */
#ifndef FUSEL_OPS_SLICE_FAMILY_H
#define FUSEL_OPS_SLICE_FAMILY_H

#include "ops/operator.h"

/* The variants of the family's rows. */
typedef enum SliceMember {
    SLICE_READ,            /* StridedSlice */
    SLICE_GRADIENT,        /* StridedSliceGrad, whose target is only a shape */
    SLICE_UPDATE,          /* TensorStridedSliceUpdate */
    SLICE_ASSIGN,          /* StridedSliceAssign */
    SLICE_ASSIGN_RESOURCE, /* ResourceStridedSliceAssign */
    SLICE_ASSIGN_V2,       /* StridedSliceAssignV2 */
    SLICE_ASSIGN_D,        /* StridedSliceAssignD */
} SliceMember;

enum { SPEC_BEGIN, SPEC_END, SPEC_STRIDES, SPEC_AXES, SPEC_PARTS };
enum { NO_INPUT = -1 };

/* "begin", "end", "strides" and "axes", which are also the names of StridedSliceAssignD's attributes. */
extern const char *const spec_part_names[SPEC_PARTS];

/* Inputs are given by number, or as NO_INPUT. */
typedef struct SliceRoles {
    SliceMember member;
    int target, value;
    int spec[SPEC_PARTS];
    Ints attributes[SPEC_PARTS]; /* the spec, where it is not among the inputs */
    SliceMasks masks;
} SliceRoles;

bool is_slice_member(const ModelNode *node);
/* For a member of the family with the right number of inputs. False if an attribute is invalid. */
bool slice_roles(NodeReader reader, SliceRoles *roles);
/* The checks made at load. Also gives the slice's rank, which may be unknown. */
bool slice_check_node(Checking *checking, SliceRoles *roles, int *slice_rank);
/* Checks the operands, and applies the slice rule through bind. */
bool tf_resolve_slice(Lowering *lowering, const SliceRoles *roles, const Shape *shape, ResolvedSlice *slice);
/* Repeats the checks made at load, now that every dtype and shape is known. */
bool tf_check_slice_operands(Lowering *lowering, const SliceRoles *roles);

#endif
