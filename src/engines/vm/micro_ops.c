/* Turns a chain into micro-ops. The registers hold one step's block at
 * a time; a block that is needed again later waits in a spill area of the scratch. */
#include "base/numbers.h"
#include "engines/vm/chain.h"

/* Roughly, in cycles for a block. */
enum { MICRO_OP_COST = 5, DIVISION_COST = 20, FUNCTION_COST = 70 };

typedef struct ChainAccess {
    const VmValue *value;
    bool written, accumulates;
} ChainAccess;

typedef struct MicroOpWriter {
    const Chain *chain;
    VmCompiler *compiler;
    const ChainLoops *loops;
    int block; /* in elements */
    const Step **order;
    const Step *held; /* in the registers */
    int64_t cost;     /* roughly, in cycles for a block */
    LIST(MicroOp) micro_ops;
    LIST(ChainAccess) accesses;
} MicroOpWriter;

static bool is_member(const MicroOpWriter *w, const Step *step) {
    return chain_computes(w->chain, step);
}

static LaneType lane_type(DType dtype) {
    return dtype == FUSEL_INT32 || dtype == FUSEL_BOOL ? LANE_INTEGER : LANE_FLOAT;
}

/* Ordering */

static bool leaves_loop(const MicroOpWriter *w, const Step *step) {
    const Loop *loop = w->compiler->loop;
    for (int i = 0; i < loop->results.count; i++)
        if (loop->results.items[i].value == step) return true;
    return false;
}

/* Whether a micro-op can read it from memory at no cost: it is there anyway. */
static bool waits_in_memory(const MicroOpWriter *w, const Step *step) {
    return !is_member(w, step) || note_of(w->compiler, step)->readers > 1;
}

/* Of two operands that a chain computes, one must wait in a spill area for the other. A plain product need
 * not. */
static bool can_merge(const MicroOpWriter *w, const Step *product) {
    return is_member(w, product) && product->prim == PRIM_MUL && product->dtype == FUSEL_FLOAT32 &&
           note_of(w->compiler, product)->readers == 1 && !leaves_loop(w, product) &&
           waits_in_memory(w, product->operands[0]) && waits_in_memory(w, product->operands[1]);
}

/* Moves such a product to just before its reader. */
static void merge_product(MicroOpWriter *w, const Step *reader) {
    if (!w->loops->with_product[reader->prim][FORM_BLOCK]) return;
    const Step *a = reader->operands[0], *b = reader->operands[1];
    const Step *product = can_merge(w, a) ? a : b;
    if (!can_merge(w, product) || !is_member(w, product == a ? b : a)) return;
    Note *moved = note_of(w->compiler, product);
    for (; moved->turn < note_of(w->compiler, reader)->turn - 1; moved->turn++) {
        w->order[moved->turn] = w->order[moved->turn + 1];
        note_of(w->compiler, w->order[moved->turn])->turn--;
    }
    w->order[moved->turn] = product;
    moved->merged = true;
}

static void order_steps(MicroOpWriter *w) {
    const StepList *computed = &w->compiler->loop->computed;
    for (int i = 0; i < computed->count; i++) {
        const Step *step = w->order[i] = computed->items[i];
        Note *note = note_of(w->compiler, step);
        note->turn = i, note->readers = 0, note->merged = false, note->spill = NULL;
        for (int k = 0; k < step->operand_count; k++) note_of(w->compiler, step->operands[k])->readers++;
    }
    for (int i = 0; i < computed->count; i++) merge_product(w, w->order[i]);
}

/* A chain stores a value as soon as it has made it, so a later step must find the old one elsewhere. */
static bool is_read_too_late(const MicroOpWriter *w, const Step *load) {
    const Loop *loop = w->compiler->loop;
    if (!load_is_overwritten(w->compiler, load)) return false;
    for (int i = 0; i < loop->results.count; i++) {
        const LoopResult *result = &loop->results.items[i];
        if (!result->taker || result->taker->address.buffer != load->address.buffer ||
            !is_member(w, result->value))
            continue;
        for (int turn = note_of(w->compiler, result->value)->turn + 1; turn < loop->computed.count; turn++)
            for (int k = 0; k < w->order[turn]->operand_count; k++)
                if (w->order[turn]->operands[k] == load) return true;
    }
    return false;
}

static bool take_snapshots(MicroOpWriter *w) {
    VmCompiler *compiler = w->compiler;
    for (int i = 0; compiler->loop->stores && i < compiler->loop->inputs.count; i++) {
        if (!is_read_too_late(w, compiler->loop->inputs.items[i])) continue;
        Note *note = note_of(compiler, compiler->loop->inputs.items[i]);
        note->value = value_make_room(compiler, value_clone(compiler, note->tensor));
        if (!emit_copy(compiler, section_of(note->tensor), note->value, note->tensor)) return false;
    }
    return true;
}

/* Micro-ops */

/* The number of the access, or -1. */
static int add_access(MicroOpWriter *w, const VmValue *value, bool written) {
    if (!value) return -1;
    for (int i = 0; i < w->accesses.count; i++)
        if (w->accesses.items[i].value == value) return i;
    return LIST_PUSH(w->compiler->work, w->accesses, (ChainAccess){.value = value, .written = written})
               ? w->accesses.count - 1
               : -1;
}

/* Whether a micro-op's operand moves from block to block is known only with the loops. */
static bool add_micro_op(MicroOpWriter *w, MicroOpFunction function, int access) {
    w->cost += MICRO_OP_COST;
    return access >= 0 &&
           LIST_PUSH(w->compiler->cx, w->micro_ops, (MicroOp){.function = function, .access = access});
}

static const VmValue *spill_area(MicroOpWriter *w) {
    return value_for_rows(w->compiler, w->chain->shape, w->chain->shape->span, w->block * (int)sizeof(float));
}

/* Makes the registers free, by moving their block to a spill area if a later step needs it. */
static bool spill(MicroOpWriter *w) {
    Note *note = w->held ? note_of(w->compiler, w->held) : NULL;
    if (!note || note->readers == 0 || note->spill) return true;
    note->spill = spill_area(w);
    return add_micro_op(w, w->loops->store[FUSEL_FLOAT32], add_access(w, note->spill, true));
}

typedef struct MicroOpOperand {
    int access; /* -1 on failure */
    OperandForm form;
    DType stored_as;
} MicroOpOperand;

static bool is_scalar(const MicroOpWriter *w, const Step *step) {
    return !is_member(w, step) && dtype_size(step->dtype) == 4 &&
           value_is_constant_on(note_of(w->compiler, step)->value, w->chain->run);
}

static MicroOpOperand find_block(MicroOpWriter *w, const Step *step) {
    Note *note = note_of(w->compiler, step);
    if (is_member(w, step))
        return (MicroOpOperand){add_access(w, note->spill, true), FORM_BLOCK, FUSEL_FLOAT32};
    const VmValue *dense = input_dense_on(w->compiler, step, w->chain->run);
    return (MicroOpOperand){add_access(w, dense, false), FORM_BLOCK, step->dtype};
}

static MicroOpOperand find_operand(MicroOpWriter *w, const Step *step) {
    if (!is_scalar(w, step)) return find_block(w, step);
    VmValue *scalar = value_clone(w->compiler, note_of(w->compiler, step)->value);
    if (scalar) scalar->size = 0;
    return (MicroOpOperand){add_access(w, scalar, false), FORM_SCALAR, step->dtype};
}

static void count_use(MicroOpWriter *w, const Step *operand) {
    if (is_member(w, operand)) note_of(w->compiler, operand)->readers--;
}

/* Puts an operand in the registers for a step to overwrite. */
static bool take(MicroOpWriter *w, const Step *operand) {
    count_use(w, operand);
    if (!spill(w)) return false;
    if (operand == w->held) return true;
    MicroOpOperand found = find_operand(w, operand);
    return add_micro_op(w, w->loops->load[found.stored_as][found.form], found.access);
}

/* An operand that a micro-op reads from memory. */
static MicroOpOperand refer_to(MicroOpWriter *w, const Step *operand) {
    count_use(w, operand);
    return find_operand(w, operand);
}

static bool add_unary(MicroOpWriter *w, const Step *step) {
    const ChainLoops *loops = w->loops;
    DType from = step->operands[0]->dtype;
    MicroOpFunction function = step->prim != PRIM_CAST ? loops->unary[step->prim]
                               : from == FUSEL_BOOL    ? loops->from_bool[lane_type(step->dtype)]
                               : step->dtype == FUSEL_FLOAT32 && dtype_is(from, KIND_INTEGER)
                                   ? loops->float_from_integer
                                   : loops->round_to[step->dtype];
    if (step->dtype == FUSEL_FLOAT16 && !note_of(w->compiler, step)->readers)
        function = NULL; /* its stores round */
    return take(w, step->operands[0]) && (!function || add_micro_op(w, function, 0));
}

/* The operand on that `side` is a merged product. Its micro-op wants a block first, so a scalar goes second.
 */
static bool add_with_product(MicroOpWriter *w, const Step *step, int side) {
    Step *const *factors = step->operands[side]->operands;
    if (!take(w, step->operands[!side])) return false;
    int first = is_scalar(w, factors[0]);
    count_use(w, factors[first]);
    MicroOpOperand a = find_block(w, factors[first]);
    if (a.access < 0) return false;
    MicroOpOperand b = refer_to(w, factors[!first]);
    const MicroOpFunction *by_form = step->prim == PRIM_SUB && side == 0 ? w->loops->subtract_from_product
                                                                         : w->loops->with_product[step->prim];
    return add_micro_op(w, by_form[b.form], a.access) && add_micro_op(w, NULL, b.access);
}

/* A micro-op reads masks from memory, never bytes; so of two bools that are inputs, one is spilled first. */
static bool add_logic(MicroOpWriter *w, const Step *step) {
    bool swapped = !is_member(w, step->operands[1]) || step->operands[1] == w->held;
    const Step *taken = step->operands[swapped], *other = step->operands[!swapped];
    if (is_member(w, taken) && !is_member(w, other)) taken = other, other = step->operands[swapped];
    int access = -1;
    if (!is_member(w, other)) {
        if (!take(w, other)) return false;
        w->held = NULL;
        access = add_access(w, spill_area(w), true);
        if (!add_micro_op(w, w->loops->store[FUSEL_FLOAT32], access)) return false;
    }
    if (!take(w, taken)) return false;
    if (is_member(w, other)) access = refer_to(w, other).access;
    return add_micro_op(w, w->loops->binary[LANE_INTEGER][step->prim][FORM_BLOCK], access);
}

static bool add_binary(MicroOpWriter *w, const Step *step) {
    const Step *a = step->operands[0], *b = step->operands[1];
    for (int side = 0; side < 2; side++)
        if (note_of(w->compiler, step->operands[side])->merged) return add_with_product(w, step, side);
    if (a->dtype == FUSEL_BOOL) return add_logic(w, step);
    LaneType type = lane_type(a->dtype);
    if (a == b && step->prim == PRIM_MUL && type == LANE_FLOAT) {
        count_use(w, a);
        return take(w, a) && add_micro_op(w, w->loops->square, 0);
    }
    bool swapped = b == w->held && a != b;
    bool reversed = swapped && w->loops->reversed[type][step->prim][FORM_BLOCK];
    if (!take(w, swapped ? b : a)) return false;
    MicroOpOperand other = refer_to(w, swapped ? a : b);
    return add_micro_op(w, (reversed ? w->loops->reversed : w->loops->binary)[type][step->prim][other.form],
                        other.access);
}

static bool add_select(MicroOpWriter *w, const Step *step) {
    if (!take(w, step->operands[0])) return false;
    MicroOpOperand a = refer_to(w, step->operands[1]);
    if (a.access < 0) return false;
    MicroOpOperand b = refer_to(w, step->operands[2]);
    return add_micro_op(w, w->loops->select[a.form][b.form], a.access) && add_micro_op(w, NULL, b.access);
}

static bool add_output(MicroOpWriter *w, const ChainOutput *output) {
    const ChainLoops *loops = w->loops;
    DType dtype = output->value->dtype;
    int access = add_access(w, output->to, true);
    if (access < 0) return false;
    w->accesses.items[access].accumulates = output->kind == OUTPUT_ACCUMULATE;
    switch (output->kind) {
    case OUTPUT_FOLD: return add_micro_op(w, loops->fold[lane_type(dtype)][output->combine], access);
    case OUTPUT_ACCUMULATE: return add_micro_op(w, loops->accumulate, access);
    case OUTPUT_STORE: break;
    }
    bool streams = output->to->streams && loops->stream[dtype];
    return add_micro_op(w, (streams ? loops->stream : loops->store)[dtype], access);
}

/* A pair replaces its first micro-op. The second stays, to say where its operand is. */
static void pair_micro_ops(MicroOpWriter *w) {
    MicroOp *micro_op = w->micro_ops.items, *last = micro_op + w->micro_ops.count - 1;
    for (; micro_op < last; micro_op++) {
        const MicroOpPair *pair = w->loops->pairs;
        while (pair->both && (pair->first != micro_op[0].function || pair->second != micro_op[1].function))
            pair++;
        if (pair->both) (micro_op++)->function = pair->both;
    }
}

static bool emit_chain(MicroOpWriter *w) {
    VmCompiler *compiler = w->compiler;
    int count = w->accesses.count;
    const VmValue **values = NEW_ARRAY(compiler->work, const VmValue *, count);
    int64_t *row_strides = NEW_ARRAY(compiler->cx, int64_t, round_up(count, POINTER_GROUP));
    if (!values || !row_strides || !add_micro_op(w, NULL, 0)) return false;
    for (int i = 0; i < count; i++) values[i] = w->accesses.items[i].value;
    LoopOrder walk;
    walk_values(&walk, w->chain->shape, values, count);
    Instruction *instruction =
        emit(compiler, section_of(w->chain->shape), w->loops->run, &walk, values, count);
    if (!instruction) return false;
    bool may_move = !w->chain->reduces && full_length(compiler, walk.loops[COLUMNS].extent) >=
                                              (int64_t)BLOCKS_IN_A_LONG_ROW * w->block;
    instruction->aligned = -1;
    for (int i = 0; i < count; i++) {
        row_strides[i] = instruction->accesses[i].row_stride;
        instruction->accesses[i].written = w->accesses.items[i].written;
        instruction->accesses[i].accumulates = w->accesses.items[i].accumulates;
        instruction->accesses[i].streams = values[i]->streams && values[i]->size > 1;
        if (instruction->accesses[i].streams && may_move) instruction->aligned = i;
    }
    for (MicroOp *micro_op = w->micro_ops.items; micro_op < w->micro_ops.items + w->micro_ops.count;
         micro_op++)
        micro_op->moves = instruction->accesses[micro_op->access].column_stride ? -1 : 0;
    pair_micro_ops(w);
    instruction->is_chain = true;
    instruction->overwrites = w->chain->overwrites;
    instruction->row_strides = row_strides;
    instruction->micro_ops = w->micro_ops.items;
    instruction->cost = w->cost * (value_count(w->chain->shape, w->chain->shape->span) / w->block);
    return true;
}

static bool add_gather(MicroOpWriter *w, const Step *step) {
    return spill(w) && add_micro_op(w, w->loops->load[step->dtype][FORM_BLOCK],
                                    add_access(w, gathered_copy(w->compiler, step), false));
}

static bool add_step(MicroOpWriter *w, const Step *step) {
    if (note_of(w->compiler, step)->merged) return true;
    if (!(step->kind == STEP_GATHER  ? add_gather
          : step->operand_count == 1 ? add_unary
          : step->operand_count == 2 ? add_binary
                                     : add_select)(w, step))
        return false;
    w->held = step;
    if (prim_info[step->prim].traits & TRAIT_COSTLY)
        w->cost += step->operand_count == 1 ? FUNCTION_COST : DIVISION_COST;
    for (int i = 0; i < w->chain->outputs.count; i++)
        if (w->chain->outputs.items[i].value == step && !add_output(w, &w->chain->outputs.items[i]))
            return false;
    return true;
}

bool emit_micro_ops(Chain *chain) {
    int count = chain->compiler->loop->computed.count;
    const Step *order[count];
    MicroOpWriter w = {chain, chain->compiler, chain->loops, BLOCK_VECTORS * chain->loops->lanes,
                       .order = order};
    order_steps(&w);
    if (!take_snapshots(&w)) return false;
    for (int i = 0; i < count; i++)
        if (!add_step(&w, order[i])) return false;
    return emit_chain(&w);
}
