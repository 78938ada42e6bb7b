/* For a target whose library multiplies halves as they are, a matmul looks through the casts that widen both
 * of its operands. The products are exact either way, and are summed as float32s. */
#include <string.h>

#include "fuse/fusion.h"
#include "graph/compose.h"

/* The halves that `operand` widens, and the view that makes it of them; or NULL. */
static const Node *halves_of(const Node *operand, View *view) {
    *view = operand->prim == PRIM_VIEW ? *operand->view : view_dense(&operand->shape);
    const Node *cast = operand->prim == PRIM_VIEW ? without_reshapes(operand->inputs[0]) : operand;
    if (cast->prim != PRIM_CAST || cast->dtype != FUSEL_FLOAT32) return NULL;
    const Node *halves = cast->inputs[0];
    if (halves->dtype != FUSEL_FLOAT16 && halves->dtype != FUSEL_BFLOAT16) return NULL;
    HeldView deeper;
    if (halves->prim != PRIM_VIEW ||
        !view_compose(view, &operand->shape, halves->view, &halves->shape, &deeper) || deeper.view.term_count)
        return without_reshapes(halves);
    *view = (View){.offset = deeper.view.offset};
    memcpy(view->strides, deeper.view.strides, (size_t)operand->shape.rank * sizeof *view->strides);
    return without_reshapes(halves->inputs[0]);
}

bool take_half_operands(Fusion *fusion, LibraryCall *call, int turn) {
    const Node *node = call->node;
    if (!fusion->limits->multiplies_halves || node->prim != PRIM_MATMUL) return false;
    View views[2];
    const Node *halves[] = {halves_of(node->inputs[0], &views[0]), halves_of(node->inputs[1], &views[1])};
    if (!halves[0] || !halves[1] || halves[0]->dtype != halves[1]->dtype) return false;
    for (int i = 0; i < 2; i++) {
        Version *version = require_memory(fusion, halves[i], turn, "a library call reads it");
        call->operands[i] = (Operand){{version ? &version->buffer : NULL, views[i]}, node->inputs[i]->shape};
    }
    call->operand_count = 2;
    return true;
}
