/* Lists the pieces of the next tile that the plan wants prefetched, and says which instruction asks for how
 * many. */
#include "base/numbers.h"
#include "engines/vm/compiler.h"

enum {
    MOST_STRETCHES = 256,   /* of one tensor in a tile */
    PIECES_AT_ONCE = 4,     /* asking for many more stalls the processor */
    SHORT_ROW_VECTORS = 16, /* rows of no more are reduced a vector of them at a time; see reduce_rows */
};

typedef struct TensorPieces {
    LIST(Piece) list;
    int taken;
} TensorPieces;

static bool list_pieces(VmCompiler *compiler, const VmValue *value, TensorPieces *pieces) {
    int64_t first, bytes;
    AxisSet apart = measure_stretch(value, &first, &bytes);
    int64_t count = value_count(value, apart), lines = ceil_div(bytes, CACHE_LINE);
    for (int64_t i = 0; i < count && count <= MOST_STRETCHES; i++) {
        int64_t offset = first, rest = i;
        FOR_EACH_AXIS_INNER_FIRST (axis, apart) {
            offset += rest % value->extents[axis] * value->strides[axis];
            rest /= value->extents[axis];
        }
        for (int64_t line = 0; line < lines; line += PIECE_LINES) {
            Piece piece = {(uint16_t)value->base, (uint16_t)MIN(PIECE_LINES, lines - line),
                           (int32_t)(offset / CACHE_LINE + line)};
            if (!LIST_PUSH(compiler->work, pieces->list, piece)) return false;
        }
    }
    return true;
}

/* Memory delivers more from several streams at once than from one after another. */
static bool interleave(VmCompiler *compiler, TensorPieces *tensors, int count) {
    int64_t rounds = 0;
    for (int i = 0; i < count; i++) rounds = MAX(rounds, tensors[i].list.count);
    for (int64_t round = 1; round <= rounds; round++)
        for (TensorPieces *tensor = tensors; tensor < tensors + count; tensor++) {
            if (tensor->taken * rounds >= round * tensor->list.count) continue;
            if (!LIST_PUSH(compiler->cx, compiler->code->pieces, tensor->list.items[tensor->taken]))
                return false;
            tensor->taken++;
        }
    return true;
}

/* The turns of some loops together; bit i of `loops` stands for loop i. */
static int64_t count_turns(const VmCompiler *compiler, const Instruction *instruction, unsigned loops) {
    int64_t turns = 1;
    for (int loop = 0; loop < instruction->loop_count; loop++)
        if (loops >> loop & 1) turns *= full_length(compiler, instruction->loops[loop]);
    return turns;
}

/* A prebuilt loop takes some turns together, each of that many elements. A slice must not part them, or the
 * order of a sum would depend on the pace. */
static int slice_multiple(const VmCompiler *compiler, const Instruction *instruction, int64_t elements) {
    int lanes = compiler->loops->chain->lanes;
    if (instruction->is_chain) return 1;
    if (instruction->sliced_loop == COLUMNS || instruction->transposes) return SLICE_MULTIPLE;
    return elements <= SHORT_ROW_VECTORS * lanes ? lanes : 1;
}

/* Returns the pieces that the instruction will ask for in all: about `pieces`, if it can. */
static int64_t set_pace(const VmCompiler *compiler, Instruction *instruction, int64_t pieces) {
    if (instruction->machine_code) {
        instruction->prefetch_interval = MAX(instruction->vectors * PREFETCH_TICKS / pieces, 1);
        return pieces;
    }
    unsigned sliced = 1U << instruction->sliced_loop, outer = ~0U << (PLANE_LOOPS + instruction->layered);
    int64_t planes = count_turns(compiler, instruction, outer),
            whole = count_turns(compiler, instruction, sliced);
    if (instruction->is_chain) {
        int64_t blocks = ceil_div(count_turns(compiler, instruction, 1 << COLUMNS), block_length(compiler));
        whole = blocks * count_turns(compiler, instruction, 1 << ROWS);
    }
    int at_once = instruction->is_chain ? PIECES_AT_ONCE / 2 : PIECES_AT_ONCE; /* its slices cost less */
    int64_t length = ceil_div(whole, ceil_div(pieces, planes * at_once));
    instruction->slice_length = round_up(
        length, slice_multiple(compiler, instruction, count_turns(compiler, instruction, ~outer & ~sliced)));
    int64_t slices = planes * ceil_div(whole, instruction->slice_length);
    instruction->pace = (int)ceil_div(pieces, slices);
    return instruction->pace * slices;
}

/* Each instruction asks for pieces in proportion to the time that it takes. */
static void share_out_pieces(VmCompiler *compiler, int64_t pieces) {
    Instructions *list = &compiler->code->sections[SECTION_TILE];
    int64_t cost = 0;
    for (int i = 0; i < list->count; i++) cost += list->items[i].cost;
    for (int i = 0; i < list->count && pieces > 0; cost -= list->items[i++].cost) {
        int64_t share = list->items[i].cost ? pieces * list->items[i].cost / cost : 0;
        if (share) pieces -= set_pace(compiler, &list->items[i], share);
    }
}

bool plan_prefetches(VmCompiler *compiler) {
    const Nest *nest = &compiler->program->nest;
    if (!compiler->code->cut || !compiler->program->prefetches || prefetch_by_stretches(compiler))
        return true;
    TensorPieces *tensors = NEW_ARRAY(compiler->work, TensorPieces, nest->steps.count);
    if (!tensors) return false;
    int count = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (compiler->program->values[i].prefetched &&
            !list_pieces(compiler, note_of(compiler, step)->tensor, &tensors[count++]))
            return false;
    }
    if (!interleave(compiler, tensors, count)) return false;
    share_out_pieces(compiler, compiler->code->pieces.count);
    return true;
}
