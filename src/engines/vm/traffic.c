/* Plans the traffic with memory of a Program that outgrows the cache: which stores stream past it, and which
 * instruction asks for how many pieces of the next tile. */
#include "base/numbers.h"
#include "engines/vm/compiler.h"

enum {
    SHORTEST_STREAM = 4 * CACHE_LINE, /* in a shorter stretch, too many lines are only partly written */
    MOST_STRETCHES = 256,             /* of one tensor in a tile */
    PIECES_AT_ONCE = 4,               /* asking for many more stalls the processor */
    SLICE_MULTIPLE = 32,              /* of elements: whole vectors, and whole strips of a reduction */
};

static int64_t program_traffic(const Program *program) {
    int64_t bytes = 0;
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        if (step->address.buffer)
            bytes += step_count(step, program->nest.axis_count) * dtype_size(step->dtype);
    }
    return bytes;
}

AxisSet streamed_run(const VmValue *value) {
    AxisSet run = 0;
    FOR_EACH_AXIS_INNER_FIRST (axis, value->span) {
        run |= AXIS(axis);
        if (!value_is_dense_on(value, run)) break;
        if (value_count(value, run) * value->size >= SHORTEST_STREAM) return run;
    }
    return 0;
}

/* A smaller result may still be in the cache when it is read. */
bool worth_streaming(const VmCompiler *compiler, const Step *store, const VmValue *value) {
    int64_t bytes = step_count(store, compiler->axis_count) * value->size;
    return bytes >= compiler->target->cache_bytes / 2 && streamed_run(value) &&
           !stores_in_place(compiler, store);
}

/* Takes the axes that leave no whole line untouched into one stretch, and returns the others. */
static AxisSet measure_stretch(const VmValue *value, int64_t *offset, int64_t *bytes) {
    AxisSet apart = value->span;
    *offset = 0, *bytes = value->size;
    for (AxisSet before = 0; apart != before;) {
        before = apart;
        FOR_EACH_AXIS_INNER_FIRST (axis, before) {
            if (magnitude(value->strides[axis]) >= *bytes + CACHE_LINE) continue;
            int64_t reach = (value->extents[axis] - 1) * value->strides[axis];
            *offset += MIN(reach, 0);
            *bytes += magnitude(reach);
            apart &= ~AXIS(axis);
        }
    }
    return apart;
}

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

static bool is_prefetched(const VmCompiler *compiler, const Step *step) {
    if (!(step->span & compiler->code->cut)) return false;
    /* Less than this stays in the cache from one tile that needs it to the next. */
    if (step_count(step, compiler->axis_count) * dtype_size(step->dtype) <
        compiler->target->cache_bytes / 256)
        return false;
    if (step->kind != STEP_STORE) return step->kind == STEP_LOAD;
    return !note_of(compiler, step)->tensor->streams && !stores_in_place(compiler, step);
}

/* The turns of some loops together; bit i of `loops` stands for loop i. */
static int64_t count_turns(const VmCompiler *compiler, const Instruction *instruction, unsigned loops) {
    int64_t turns = 1;
    for (int loop = 0; loop < instruction->loop_count; loop++)
        if (loops >> loop & 1) turns *= full_length(compiler, instruction->loops[loop]);
    return turns;
}

/* Returns the pieces that the instruction will ask for in all: about `pieces`, if it can. */
static int64_t set_pace(const VmCompiler *compiler, Instruction *instruction, int64_t pieces) {
    unsigned sliced = 1U << instruction->sliced_loop, outer = ~0U << (PLANE_LOOPS + instruction->layered);
    int64_t planes = count_turns(compiler, instruction, outer),
            whole = count_turns(compiler, instruction, sliced);
    if (instruction->is_chain) {
        int64_t blocks = ceil_div(count_turns(compiler, instruction, 1 << COLUMNS), block_length(compiler));
        whole = blocks * count_turns(compiler, instruction, 1 << ROWS);
    }
    int at_once = instruction->is_chain ? PIECES_AT_ONCE / 2 : PIECES_AT_ONCE; /* its slices cost less */
    int64_t length = ceil_div(whole, ceil_div(pieces, planes * at_once));
    bool packs_turns = instruction->sliced_loop == COLUMNS || instruction->transposes ||
                       count_turns(compiler, instruction, ~outer & ~sliced) < 4 * SLICE_MULTIPLE;
    instruction->slice_length =
        packs_turns && !instruction->is_chain ? round_up(length, SLICE_MULTIPLE) : length;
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

bool plan_lookahead(VmCompiler *compiler) {
    const Nest *nest = &compiler->program->nest;
    if (!compiler->code->cut || program_traffic(compiler->program) < compiler->target->cache_bytes)
        return true;
    TensorPieces *tensors = NEW_ARRAY(compiler->work, TensorPieces, nest->steps.count);
    if (!tensors) return false;
    int count = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (is_prefetched(compiler, step) &&
            !list_pieces(compiler, note_of(compiler, step)->tensor, &tensors[count++]))
            return false;
    }
    if (!interleave(compiler, tensors, count)) return false;
    share_out_pieces(compiler, compiler->code->pieces.count);
    return true;
}
