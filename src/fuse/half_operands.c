/* For a target whose library multiplies halves as they are, a matmul looks through the casts that widen both
 * of its operands. The products are exact either way, and are summed as float32s. */
#include "fuse/factors.h"
#include "fuse/fusion.h"

bool take_half_operands(Fusion *fusion, LibraryCall *call, int turn) {
    const Node *node = call->node;
    if (!fusion->limits->multiplies_halves || node->prim != PRIM_MATMUL) return false;
    Factor halves[] = {factor_of_halves(node->inputs[0]), factor_of_halves(node->inputs[1])};
    if (halves[0].node->dtype == node->dtype || halves[0].node->dtype != halves[1].node->dtype) return false;
    for (int i = 0; i < 2; i++) {
        Version *version = require_memory(fusion, halves[i].node, turn, "a library call reads it");
        call->operands[i] =
            (Operand){{version ? &version->buffer : NULL, halves[i].view}, node->inputs[i]->shape};
    }
    call->operand_count = 2;
    return true;
}
