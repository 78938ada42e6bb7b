/* Compiles the steps of one loop into the micro-ops of one chain. The registers hold one step's block at
 * a time; a block that is needed again later waits in a spill area of the scratch. */
#include "base/numbers.h"
#include "engines/vm/compiler.h"

/* A chain adds terms one after another, so these bound the error of its sums. */
enum { MOST_BLOCKS_FOLDED = 128, MOST_ROWS_ACCUMULATED = 64 };

/* Roughly, in cycles for a block. */
enum { MICRO_OP_COST = 5, DIVISION_COST = 20, FUNCTION_COST = 70 };

typedef struct ChainAccess {
    const VmValue *value;
    bool written;
} ChainAccess;

typedef struct Chain {
    VmCompiler *compiler;
    const ChainLoops *loops;
    const VmValue *shape;
    AxisSet run;
    int block; /* in elements */
    const Step **order;
    const VmValue **left; /* see compile_chain */
    const Step *held;     /* in the registers */
    bool reduces;         /* so where its blocks begin would show in the result */
    bool overwrites;      /* see Instruction.overwrites */
    int64_t cost;         /* roughly, in cycles for a block */
    LIST(MicroOp) micro_ops;
    LIST(ChainAccess) accesses;
} Chain;

static bool is_member(const Chain *chain, const Step *step) {
    return note_of(chain->compiler, step)->chain == chain->compiler->loop;
}

/* Ordering */

static bool leaves_loop(const Chain *chain, const Step *step) {
    const Loop *loop = chain->compiler->loop;
    for (int i = 0; i < loop->results.count; i++)
        if (loop->results.items[i].value == step) return true;
    return false;
}

/* Whether a micro-op can read it from memory at no cost: it is there anyway. */
static bool waits_in_memory(const Chain *chain, const Step *step) {
    return !is_member(chain, step) || note_of(chain->compiler, step)->readers > 1;
}

/* Of two operands that a chain computes, one must wait in a spill area for the other. A plain product need
 * not. */
static bool can_merge(const Chain *chain, const Step *product) {
    return is_member(chain, product) && product->prim == PRIM_MUL &&
           note_of(chain->compiler, product)->readers == 1 && !leaves_loop(chain, product) &&
           waits_in_memory(chain, product->operands[0]) && waits_in_memory(chain, product->operands[1]);
}

/* Moves such a product to just before its reader. */
static void merge_product(Chain *chain, const Step *reader) {
    if (!chain->loops->with_product[reader->prim][FORM_BLOCK]) return;
    const Step *a = reader->operands[0], *b = reader->operands[1];
    const Step *product = can_merge(chain, a) ? a : b;
    if (!can_merge(chain, product) || !is_member(chain, product == a ? b : a)) return;
    Note *moved = note_of(chain->compiler, product);
    for (; moved->turn < note_of(chain->compiler, reader)->turn - 1; moved->turn++) {
        chain->order[moved->turn] = chain->order[moved->turn + 1];
        note_of(chain->compiler, chain->order[moved->turn])->turn--;
    }
    chain->order[moved->turn] = product;
    moved->merged = true;
}

static void order_steps(Chain *chain) {
    const StepList *computed = &chain->compiler->loop->computed;
    for (int i = 0; i < computed->count; i++) {
        const Step *step = chain->order[i] = computed->items[i];
        Note *note = note_of(chain->compiler, step);
        note->turn = i, note->readers = 0, note->merged = false, note->spill = NULL;
        for (int k = 0; k < step->operand_count; k++) note_of(chain->compiler, step->operands[k])->readers++;
    }
    for (int i = 0; i < computed->count; i++) merge_product(chain, chain->order[i]);
}

/* A chain stores a value as soon as it has made it, so a later step must find the old one elsewhere. */
static bool is_read_too_late(const Chain *chain, const Step *load) {
    const Loop *loop = chain->compiler->loop;
    if (!load_is_overwritten(chain->compiler, load)) return false;
    for (int i = 0; i < loop->results.count; i++) {
        const LoopResult *result = &loop->results.items[i];
        if (!result->taker || result->taker->address.buffer != load->address.buffer ||
            !is_member(chain, result->value))
            continue;
        for (int turn = note_of(chain->compiler, result->value)->turn + 1; turn < loop->computed.count;
             turn++)
            for (int k = 0; k < chain->order[turn]->operand_count; k++)
                if (chain->order[turn]->operands[k] == load) return true;
    }
    return false;
}

static bool take_snapshots(Chain *chain) {
    VmCompiler *compiler = chain->compiler;
    for (int i = 0; compiler->loop->stores && i < compiler->loop->inputs.count; i++) {
        if (!is_read_too_late(chain, compiler->loop->inputs.items[i])) continue;
        Note *note = note_of(compiler, compiler->loop->inputs.items[i]);
        note->value = value_make_room(compiler, value_clone(compiler, note->tensor));
        if (!emit_copy(compiler, section_of(note->tensor), note->value, note->tensor)) return false;
    }
    return true;
}

/* Micro-ops */

/* The number of the access, or -1. */
static int add_access(Chain *chain, const VmValue *value, bool written) {
    if (!value) return -1;
    for (int i = 0; i < chain->accesses.count; i++)
        if (chain->accesses.items[i].value == value) return i;
    return LIST_PUSH(chain->compiler->work, chain->accesses, (ChainAccess){value, written})
               ? chain->accesses.count - 1
               : -1;
}

/* Whether a micro-op's operand moves from block to block is known only with the loops. */
static bool add_micro_op(Chain *chain, MicroOpFunction function, int access) {
    chain->cost += MICRO_OP_COST;
    return access >= 0 && LIST_PUSH(chain->compiler->cx, chain->micro_ops,
                                    (MicroOp){.function = function, .access = access});
}

/* A vector or a block of the scratch for each row of `shape`, that stays put along the run. */
static VmValue *room_for_rows(Chain *chain, AxisSet dropped, int size) {
    VmValue *value = value_clone(chain->compiler, chain->shape);
    if (!value) return NULL;
    value_drop_axes(value, dropped);
    value->size = size;
    value = value_make_room(chain->compiler, value);
    if (value) value->size = 0;
    return value;
}

/* Makes the registers free, by moving their block to a spill area if a later step needs it. */
static bool spill(Chain *chain) {
    Note *note = chain->held ? note_of(chain->compiler, chain->held) : NULL;
    if (!note || note->readers == 0 || note->spill) return true;
    note->spill = room_for_rows(chain, chain->shape->span, chain->block * (int)sizeof(float));
    return add_micro_op(chain, chain->loops->store[FUSEL_FLOAT32], add_access(chain, note->spill, true));
}

typedef struct MicroOpOperand {
    int access; /* -1 on failure */
    OperandForm form;
    DType stored_as;
} MicroOpOperand;

static bool is_scalar(const Chain *chain, const Step *step) {
    return !is_member(chain, step) && step->dtype == FUSEL_FLOAT32 &&
           value_is_constant_on(note_of(chain->compiler, step)->value, chain->run);
}

static MicroOpOperand find_block(Chain *chain, const Step *step) {
    Note *note = note_of(chain->compiler, step);
    if (is_member(chain, step))
        return (MicroOpOperand){add_access(chain, note->spill, true), FORM_BLOCK, FUSEL_FLOAT32};
    const VmValue *dense = input_dense_on(chain->compiler, step, chain->run);
    return (MicroOpOperand){add_access(chain, dense, false), FORM_BLOCK, step->dtype};
}

static MicroOpOperand find_operand(Chain *chain, const Step *step) {
    if (!is_scalar(chain, step)) return find_block(chain, step);
    VmValue *scalar = value_clone(chain->compiler, note_of(chain->compiler, step)->value);
    if (scalar) scalar->size = 0;
    return (MicroOpOperand){add_access(chain, scalar, false), FORM_SCALAR, step->dtype};
}

static void count_use(Chain *chain, const Step *operand) {
    if (is_member(chain, operand)) note_of(chain->compiler, operand)->readers--;
}

/* Puts an operand in the registers for a step to overwrite. */
static bool take(Chain *chain, const Step *operand) {
    count_use(chain, operand);
    if (!spill(chain)) return false;
    if (operand == chain->held) return true;
    MicroOpOperand found = find_operand(chain, operand);
    return add_micro_op(chain, chain->loops->load[found.stored_as][found.form], found.access);
}

/* An operand that a micro-op reads from memory. */
static MicroOpOperand refer_to(Chain *chain, const Step *operand) {
    count_use(chain, operand);
    return find_operand(chain, operand);
}

static bool add_unary(Chain *chain, const Step *step) {
    const ChainLoops *loops = chain->loops;
    MicroOpFunction function = step->prim != PRIM_CAST                  ? loops->unary[step->prim]
                               : step->operands[0]->dtype == FUSEL_BOOL ? loops->number_from_bool
                                                                        : loops->round_to[step->dtype];
    if (step->dtype == FUSEL_FLOAT16 && !note_of(chain->compiler, step)->readers)
        function = NULL; /* its stores round */
    return take(chain, step->operands[0]) && (!function || add_micro_op(chain, function, 0));
}

/* The operand on that `side` is a merged product. Its micro-op wants a block first, so a scalar goes second.
 */
static bool add_with_product(Chain *chain, const Step *step, int side) {
    Step *const *factors = step->operands[side]->operands;
    if (!take(chain, step->operands[!side])) return false;
    int first = is_scalar(chain, factors[0]);
    count_use(chain, factors[first]);
    MicroOpOperand a = find_block(chain, factors[first]);
    if (a.access < 0) return false;
    MicroOpOperand b = refer_to(chain, factors[!first]);
    const MicroOpFunction *by_form = step->prim == PRIM_SUB && side == 0
                                         ? chain->loops->subtract_from_product
                                         : chain->loops->with_product[step->prim];
    return add_micro_op(chain, by_form[b.form], a.access) && add_micro_op(chain, NULL, b.access);
}

static bool add_binary(Chain *chain, const Step *step) {
    const Step *a = step->operands[0], *b = step->operands[1];
    for (int side = 0; side < 2; side++)
        if (note_of(chain->compiler, step->operands[side])->merged)
            return add_with_product(chain, step, side);
    if (a == b && step->prim == PRIM_MUL) {
        count_use(chain, a);
        return take(chain, a) && add_micro_op(chain, chain->loops->square, 0);
    }
    bool swapped = b == chain->held && a != b;
    bool reversed = swapped && !(prim_info[step->prim].traits & TRAIT_COMMUTES);
    if (!take(chain, swapped ? b : a)) return false;
    MicroOpOperand other = refer_to(chain, swapped ? a : b);
    return add_micro_op(chain,
                        (reversed ? chain->loops->reversed : chain->loops->binary)[step->prim][other.form],
                        other.access);
}

static bool add_select(Chain *chain, const Step *step) {
    if (!take(chain, step->operands[0])) return false;
    MicroOpOperand a = refer_to(chain, step->operands[1]);
    if (a.access < 0) return false;
    MicroOpOperand b = refer_to(chain, step->operands[2]);
    return add_micro_op(chain, chain->loops->select[a.form][b.form], a.access) &&
           add_micro_op(chain, NULL, b.access);
}

static bool add_store(Chain *chain, const VmValue *to) {
    MicroOpFunction stream = to && to->streams ? chain->loops->stream[chain->held->dtype] : NULL;
    return add_micro_op(chain, stream ? stream : chain->loops->store[chain->held->dtype],
                        add_access(chain, to, true));
}

static bool can_fold(const Chain *chain, const Step *reader) {
    int64_t length = value_count(chain->shape, chain->run);
    return reader->kind == STEP_REDUCE && reader->dtype == FUSEL_FLOAT32 && !(chain->run & ~reader->axes) &&
           length >= chain->block && length <= (int64_t)MOST_BLOCKS_FOLDED * chain->block;
}

/* Leaves the reduction one vector for each row, which it takes for a short innermost axis. */
static bool add_fold(Chain *chain, const Step *reduce, const VmValue **left) {
    chain->reduces = true;
    const VmValue *totals = room_for_rows(chain, chain->run, chain->loops->lanes * (int)sizeof(float));
    VmValue *folded = value_clone(chain->compiler, totals);
    if (!folded) return false;
    int axis = last_axis(chain->run);
    folded->span |= AXIS(axis);
    folded->extents[axis] = chain->loops->lanes;
    folded->strides[axis] = folded->size = sizeof(float);
    *left = folded;
    return add_micro_op(chain, chain->loops->fold[reduce->prim], add_access(chain, totals, true));
}

/* The axis of the plane's rows, if the reader sums along it and the rows fill a block; else -1. */
static int accumulated_axis(const Chain *chain, const Step *reader) {
    const VmValue *shape = chain->shape;
    int axis = last_axis(shape->span & ~chain->run);
    if (reader->kind != STEP_REDUCE || reader->dtype != FUSEL_FLOAT32 || reader->prim != PRIM_ADD) return -1;
    if (shape->ragged & chain->run || value_count(shape, chain->run) < chain->block) return -1;
    return axis >= 0 && reader->axes & AXIS(axis) && shape->extents[axis] <= MOST_ROWS_ACCUMULATED ? axis
                                                                                                   : -1;
}

static bool add_accumulation(Chain *chain, const Step *reduce, const VmValue **left) {
    chain->reduces = true;
    VmValue *totals = value_clone(chain->compiler, chain->shape);
    if (!totals) return false;
    value_drop_axes(totals, AXIS(accumulated_axis(chain, reduce)));
    totals->size = sizeof(float);
    *left = value_make_room(chain->compiler, totals);
    /* Not marked as written: the micro-op itself keeps the spare lanes of a partial block out. */
    return add_micro_op(chain, chain->loops->accumulate, add_access(chain, *left, false));
}

/* Hands the step in the registers on as one result. `*stored` is where the chain has stored it whole. */
static bool deliver_result(Chain *chain, const LoopResult *result, const VmValue **stored,
                           const VmValue **left) {
    VmCompiler *compiler = chain->compiler;
    const Step *taker = result->taker;
    if (can_fold(chain, taker)) return add_fold(chain, taker, left);
    if (accumulated_axis(chain, taker) >= 0) return add_accumulation(chain, taker, left);
    if (taker->kind != STEP_REDUCE) {
        const VmValue *to = sink_value(compiler, result);
        if (!to || to == *stored) return to != NULL;
        if (value_is_dense_on(to, chain->run)) {
            chain->overwrites |= taker->kind == STEP_STORE && stores_in_place(compiler, taker);
            return add_store(chain, to);
        }
    }
    if (!*stored &&
        !add_store(chain, *stored = value_make_room(compiler, value_of_step(compiler, result->value))))
        return false;
    *left = *stored;
    return true;
}

/* A value whose tensor the chain cannot write goes to its place after all. */
static bool keep(Chain *chain, const Step *step) {
    VmCompiler *compiler = chain->compiler;
    const VmValue *kept = kept_value(compiler, step);
    if (kept && !value_is_dense_on(kept, chain->run))
        kept = note_of(compiler, step)->value = value_at_place(compiler, value_of_step(compiler, step), step);
    return add_store(chain, kept);
}

static bool deliver(Chain *chain, const Step *step) {
    const Loop *loop = chain->compiler->loop;
    const VmValue *stored = NULL;
    for (int i = 0; i < loop->results.count; i++) {
        if (loop->results.items[i].value != step || loop->results.items[i].taker) continue;
        if (!keep(chain, step)) return false;
        stored = note_of(chain->compiler, step)->value;
    }
    for (int i = 0; i < loop->results.count; i++) {
        const LoopResult *result = &loop->results.items[i];
        if (result->value == step && result->taker &&
            !deliver_result(chain, result, &stored, &chain->left[i]))
            return false;
    }
    return true;
}

/* A pair replaces its first micro-op. The second stays, to say where its operand is. */
static void pair_micro_ops(Chain *chain) {
    MicroOp *micro_op = chain->micro_ops.items, *last = micro_op + chain->micro_ops.count - 1;
    for (; micro_op < last; micro_op++) {
        const MicroOpPair *pair = chain->loops->pairs;
        while (pair->both && (pair->first != micro_op[0].function || pair->second != micro_op[1].function))
            pair++;
        if (pair->both) (micro_op++)->function = pair->both;
    }
}

static bool emit_chain(Chain *chain) {
    VmCompiler *compiler = chain->compiler;
    int count = chain->accesses.count;
    const VmValue **values = NEW_ARRAY(compiler->work, const VmValue *, count);
    int64_t *row_strides = NEW_ARRAY(compiler->cx, int64_t, round_up(count, POINTER_GROUP));
    if (!values || !row_strides || !add_micro_op(chain, NULL, 0)) return false;
    for (int i = 0; i < count; i++) values[i] = chain->accesses.items[i].value;
    LoopOrder walk;
    walk_values(&walk, chain->shape, values, count);
    Instruction *instruction =
        emit(compiler, section_of(chain->shape), chain->loops->run, &walk, values, count);
    if (!instruction) return false;
    bool may_move = !chain->reduces && full_length(compiler, walk.loops[COLUMNS].extent) >=
                                           (int64_t)BLOCKS_IN_A_LONG_ROW * chain->block;
    instruction->aligned = -1;
    for (int i = 0; i < count; i++) {
        row_strides[i] = instruction->accesses[i].row_stride;
        instruction->accesses[i].written = chain->accesses.items[i].written;
        instruction->accesses[i].streams = values[i]->streams && values[i]->size > 1;
        if (instruction->accesses[i].streams && may_move) instruction->aligned = i;
    }
    for (MicroOp *micro_op = chain->micro_ops.items;
         micro_op < chain->micro_ops.items + chain->micro_ops.count; micro_op++)
        micro_op->moves = instruction->accesses[micro_op->access].column_stride ? -1 : 0;
    pair_micro_ops(chain);
    instruction->is_chain = true;
    instruction->overwrites = chain->overwrites;
    instruction->row_strides = row_strides;
    instruction->micro_ops = chain->micro_ops.items;
    instruction->cost = chain->cost * (value_count(chain->shape, chain->shape->span) / chain->block);
    return true;
}

bool compile_chain(VmCompiler *compiler, const VmValue **left) {
    int count = compiler->loop->computed.count;
    const Step *order[count];
    Chain chain = {.compiler = compiler,
                   .loops = compiler->loops->chain,
                   .shape = value_of_step(compiler, compiler->loop->computed.items[0]),
                   .block = block_length(compiler),
                   .order = order,
                   .left = left};
    if (!chain.shape) return false;
    chain.run = choose_run(chain.shape, chain.block);
    order_steps(&chain);
    if (!take_snapshots(&chain)) return false;
    for (int i = 0; i < count; i++) {
        const Step *step = order[i];
        if (note_of(compiler, step)->merged) continue;
        if (!(step->operand_count == 1   ? add_unary
              : step->operand_count == 2 ? add_binary
                                         : add_select)(&chain, step))
            return false;
        chain.held = step;
        if (prim_info[step->prim].traits & TRAIT_COSTLY)
            chain.cost += step->operand_count == 1 ? FUNCTION_COST : DIVISION_COST;
        if (!deliver(&chain, step)) return false;
    }
    return emit_chain(&chain);
}
