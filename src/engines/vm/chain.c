/* Decides how a chain walks its tile, and where its results go. */
#include "engines/vm/chain.h"

#include "base/numbers.h"
#include "graph/vector_forms.h"

/* A chain adds terms one after another, so these bound the error of its sums. */
enum { MOST_BLOCKS_FOLDED = 128, MOST_ROWS_ACCUMULATED = 128 };

/* `shortest` is the fewest elements of a row for which reducing within the chain pays. */
static bool can_fold(const Chain *chain, const Step *taker, int64_t shortest) {
    int64_t length = value_count(chain->shape, chain->run);
    if (taker->kind != STEP_REDUCE || (chain->run & ~taker->axes) || length < shortest ||
        !reduction_has_vector_form(taker->prim, taker->dtype) || keeps_order(chain->compiler, taker))
        return false;
    bool rounds = taker->dtype == FUSEL_FLOAT32 && (taker->prim == PRIM_ADD || taker->prim == PRIM_MUL);
    return !rounds || length <= (int64_t)MOST_BLOCKS_FOLDED * BLOCK_VECTORS * chain->loops->lanes;
}

/* The axis of the plane's rows, if the taker sums along it and the chain can; else -1. */
static int accumulated_axis(const Chain *chain, const Step *taker, int64_t shortest) {
    const VmValue *shape = chain->shape;
    int axis = last_axis(shape->span & ~chain->run);
    if (taker->kind != STEP_REDUCE || taker->dtype != FUSEL_FLOAT32 || taker->prim != PRIM_ADD) return -1;
    if (keeps_order(chain->compiler, taker)) return -1;
    if (shape->ragged & chain->run || value_count(shape, chain->run) < shortest) return -1;
    int most = MOST_ROWS_ACCUMULATED / (step_accumulates(chain->compiler->program, taker) ? 2 : 1);
    return axis >= 0 && taker->axes & AXIS(axis) && shape->extents[axis] <= most ? axis : -1;
}

/* The choice of a run for machine code. A short one wastes lanes, and a long one may need dense copies. Costs
 * are in cycles for a tile, roughly. */

#define OPERATION_CYCLES (machine_code_has_masks(chain) ? 0.55 : 0.35)

/* Of a row that machine code reduces as it goes. */
static int shortest_reduced_row(const Chain *chain) {
    return machine_code_has_masks(chain) ? 4 : chain->loops->lanes;
}

/* Of a pass by a prebuilt loop over this many of the tile's elements. */
static double pass_cost(const Chain *chain, double elements) {
    double row = (double)chain->shape->extents[last_axis(chain->shape->span)];
    return 2 * elements / chain->loops->lanes + 1.5 * elements / MAX(row, 4);
}

static bool is_read_by_shuffles(const VmValue *value, AxisSet run) {
    return machine_code_reads(value, run) && !value_is_dense_on(value, run) &&
           !value_is_constant_on(value, run);
}

static double input_cost(const Chain *chain, const VmValue *value, double vectors) {
    if (is_read_by_shuffles(value, chain->run))
        return vectors *
               (machine_code_has_masks(chain) && value_count(value, chain->run) < chain->loops->lanes ? 12
                                                                                                      : 3);
    if (machine_code_reads(value, chain->run)) return 0;
    AxisSet copied = value->span & ~value_repeated_axes(value, chain->run);
    double elements = (double)value_count(value, copied);
    /* A copy that serves every tile still takes their room in the nearest cache. */
    return pass_cost(chain, elements) * (value->varies ? 1 : 0.1) + 0.5 * elements / chain->loops->lanes;
}

/* Machine code with masks divides by what stays the same along a row without the divider. */
static double division_cost(const Chain *chain, const Step *divisor, double vectors) {
    if (!machine_code_has_masks(chain)) return vectors * OPERATION_CYCLES * 8;
    if (chain_computes(chain, divisor) ||
        !value_is_constant_on(note_of(chain->compiler, divisor)->value, chain->run))
        return 11 * vectors;
    return 4 * vectors + 2 * (double)value_count(chain->shape, ~chain->run);
}

static double step_cost(const Chain *chain, const Step *step, double vectors) {
    if (step->kind == STEP_GATHER && !machine_code_gathers(chain, step))
        return 2 * pass_cost(chain, (double)value_count(chain->shape, chain->shape->span));
    if (step->prim == PRIM_DIV) return division_cost(chain, step->operands[1], vectors);
    return vectors * OPERATION_CYCLES * (prim_is_polynomial(step->prim) ? 22 : 1);
}

static double result_cost(const Chain *chain, const LoopResult *result, double rows) {
    const Step *taker = result->taker;
    int shortest = shortest_reduced_row(chain);
    if (!taker) return 0;
    if (can_fold(chain, taker, shortest)) return 2.5 * rows;
    if (accumulated_axis(chain, taker, shortest) >= 0) return 2 * rows;
    const VmValue *to = taker->kind == STEP_REDUCE ? NULL : sink_value(chain->compiler, result);
    if (to && value_is_dense_on(to, chain->run)) return 0;
    return pass_cost(chain, (double)value_count(chain->shape, chain->shape->span));
}

/* Of the loads of the inputs. Those that are the same in each short row stay in registers, if there is room.
 */
static double load_cost(const Chain *chain, double rows, int64_t turns, double vector_cycles) {
    const StepList *inputs = &chain->compiler->loop->inputs;
    int axis = last_axis(chain->shape->span & ~chain->run);
    int64_t spare = machine_code_has_masks(chain) ? 24 : 10;
    double cost = 0;
    for (int i = 0; i < inputs->count; i++) {
        const VmValue *value = note_of(chain->compiler, inputs->items[i])->value;
        bool repeats = axis < 0 || !value->strides[axis];
        if (value_is_constant_on(value, chain->run))
            cost += repeats ? 0 : rows * OPERATION_CYCLES;
        else if (!repeats || turns >= BLOCK_VECTORS || (spare -= turns) < 0)
            cost += rows * (double)turns * vector_cycles;
    }
    return cost;
}

static double run_cost(const Chain *chain) {
    const Loop *loop = chain->compiler->loop;
    int64_t length = value_count(chain->shape, chain->run), lanes = chain->loops->lanes;
    double rows = (double)value_count(chain->shape, ~chain->run);
    bool ends_with_a_vector = machine_code_has_masks(chain) || (length >= lanes && !chain->overwrites);
    int64_t turns = ends_with_a_vector ? ceil_div(length, lanes) : length / lanes + length % lanes;
    double vectors = rows * (double)turns;
    double access_cycles = OPERATION_CYCLES * (rows > 1 && length % lanes ? 1.5 : 1); /* across two lines */
    double cost =
        load_cost(chain, rows, turns, access_cycles) + vectors * access_cycles * loop->results.count + rows;
    for (int i = 0; i < loop->computed.count; i++) cost += step_cost(chain, loop->computed.items[i], vectors);
    for (int i = 0; i < loop->inputs.count; i++)
        cost += input_cost(chain, note_of(chain->compiler, loop->inputs.items[i])->value, vectors);
    for (int i = 0; i < loop->results.count; i++)
        if (chain_computes(chain, loop->results.items[i].value))
            cost += result_cost(chain, &loop->results.items[i], rows);
    return cost;
}

static AxisSet cheapest_run(Chain trial) {
    AxisSet best = trial.run = 0;
    double least = 0;
    FOR_EACH_AXIS_INNER_FIRST (axis, trial.shape->span) {
        trial.run |= AXIS(axis);
        double cost = run_cost(&trial);
        if (!best || cost < least) best = trial.run, least = cost;
        if (trial.shape->ragged & AXIS(axis)) break;
    }
    return best;
}

/* Outputs. Each of these returns what is left to copy or reduce, or NULL on failure. */

static const VmValue *add_output(Chain *chain, ChainOutput output) {
    chain->reduces |= output.kind != OUTPUT_STORE;
    return output.to && LIST_PUSH(chain->compiler->work, chain->outputs, output) ? output.to : NULL;
}

static const VmValue *add_store(Chain *chain, const Step *value, const VmValue *to) {
    return add_output(chain, (ChainOutput){.value = value, .kind = OUTPUT_STORE, .to = to});
}

/* Leaves the reduction one vector for each row, which it takes for a short innermost axis. */
static const VmValue *add_fold(Chain *chain, const LoopResult *result) {
    int size = dtype_size(result->value->dtype), axis = last_axis(chain->run);
    const VmValue *totals =
        value_for_rows(chain->compiler, chain->shape, chain->run, chain->loops->lanes * size);
    VmValue *folded = value_clone(chain->compiler, totals);
    if (!folded || !add_output(chain, (ChainOutput){result->value, OUTPUT_FOLD, result->taker->prim, totals}))
        return NULL;
    folded->span |= AXIS(axis);
    folded->extents[axis] = chain->loops->lanes;
    folded->strides[axis] = folded->size = size;
    return folded;
}

/* Where the rows are all that the taker sums, it is left nothing to do. */
static bool add_accumulation(Chain *chain, const LoopResult *result, int axis, const VmValue **left) {
    VmCompiler *compiler = chain->compiler;
    const Step *taker = result->taker;
    bool completes = taker->axes == AXIS(axis) && !step_accumulates(compiler->program, taker);
    VmValue *totals = value_of_step(compiler, completes ? taker : result->value);
    if (!totals) return false;
    value_drop_axes(totals, AXIS(axis));
    if (completes)
        note_of(compiler, taker)->value = value_at_place(compiler, totals, taker);
    else
        *left = value_make_room(compiler, totals);
    return add_output(chain, (ChainOutput){result->value, OUTPUT_ACCUMULATE, PRIM_ADD, totals});
}

/* Where the chain stores the value whole, for the instructions that follow. */
static const VmValue *stored_whole(Chain *chain, const Step *value) {
    for (int i = 0; i < chain->outputs.count; i++) {
        const ChainOutput *output = &chain->outputs.items[i];
        if (output->value == value && output->kind == OUTPUT_STORE && !output->to->streams &&
            (output->to->base < FIRST_TRACK || output->to == note_of(chain->compiler, value)->value))
            return output->to;
    }
    return add_store(chain, value, value_make_room(chain->compiler, value_of_step(chain->compiler, value)));
}

/* A value whose tensor the chain cannot write goes to its place after all. */
static bool keep(Chain *chain, const Step *step) {
    VmCompiler *compiler = chain->compiler;
    const VmValue *kept = kept_value(compiler, step);
    if (kept && !value_is_dense_on(kept, chain->run))
        kept = note_of(compiler, step)->value = value_at_place(compiler, value_of_step(compiler, step), step);
    return add_store(chain, step, kept);
}

static bool hand_on(Chain *chain, const LoopResult *result, int64_t shortest, const VmValue **left) {
    const Step *taker = result->taker;
    int axis = accumulated_axis(chain, taker, shortest);
    if (can_fold(chain, taker, shortest)) return (*left = add_fold(chain, result));
    if (axis >= 0) return add_accumulation(chain, result, axis, left);
    if (taker->kind != STEP_REDUCE) {
        const VmValue *to = sink_value(chain->compiler, result);
        if (!to || to == note_of(chain->compiler, result->value)->value) return to != NULL;
        if (value_is_dense_on(to, chain->run)) return add_store(chain, result->value, to);
    }
    return (*left = stored_whole(chain, result->value));
}

static bool plan_outputs(Chain *chain, int64_t shortest, const VmValue **left) {
    const Loop *loop = chain->compiler->loop;
    for (int i = 0; i < loop->results.count; i++)
        if (!loop->results.items[i].taker && !keep(chain, loop->results.items[i].value)) return false;
    for (int i = 0; i < loop->results.count; i++) {
        const LoopResult *result = &loop->results.items[i];
        if (result->taker && chain_computes(chain, result->value) &&
            !hand_on(chain, result, shortest, &left[i]))
            return false;
    }
    return true;
}

static bool has_taker(const Chain *chain, StepKind kind) {
    const Loop *loop = chain->compiler->loop;
    for (int i = 0; i < loop->results.count; i++) {
        const Step *taker = loop->results.items[i].taker;
        if (taker && taker->kind == kind && chain_computes(chain, loop->results.items[i].value) &&
            (kind != STEP_STORE || stores_in_place(chain->compiler, taker)))
            return true;
    }
    return false;
}

/* Has the chain walk the tile as machine code would. Where there is none, only a reduction, whose bits it
 * decides, is worth walking so. */
static bool shape_for_machine_code(Chain *chain) {
    const VmCompiler *compiler = chain->compiler;
    if (!loop_suits_machine_code(compiler) || (!compiler->machine_code && !has_taker(chain, STEP_REDUCE)))
        return false;
    chain->run = cheapest_run(*chain);
    return true;
}

const VmValue *gathered_copy(VmCompiler *compiler, const Step *gather) {
    const VmValue *copy = value_make_room(compiler, value_of_step(compiler, gather));
    return emit_addressed(compiler, gather, copy) ? copy : NULL;
}

/* A gather that is only to be copied needs no chain, and goes straight to its one taker if it can. */
static bool gather_alone(VmCompiler *compiler, const Step *gather, const VmValue **left) {
    const Loop *loop = compiler->loop;
    const LoopResult *only = loop->results.count == 1 ? loop->results.items : NULL;
    if (only && only->taker && only->taker->kind != STEP_REDUCE) {
        const VmValue *sink = sink_value(compiler, only);
        if (!sink || (!sink->streams && value_is_dense_on(sink, choose_run(sink, 1))))
            return emit_addressed(compiler, gather, sink);
    }
    const VmValue *to = compiler->program->values[gather->index].bytes
                            ? kept_value(compiler, gather)
                            : value_make_room(compiler, value_of_step(compiler, gather));
    for (int i = 0; i < loop->results.count; i++)
        if (loop->results.items[i].value == gather && loop->results.items[i].taker) left[i] = to;
    return emit_addressed(compiler, gather, to);
}

bool compile_chain(VmCompiler *compiler, const VmValue **left) {
    const Step *first = compiler->loop->computed.items[0];
    Chain chain = {
        .compiler = compiler, .loops = compiler->loops->chain, .shape = value_of_step(compiler, first)};
    if (!chain.shape) return false;
    chain.overwrites = has_taker(&chain, STEP_STORE);
    chain.run = choose_run(chain.shape, block_length(compiler));
    bool shaped = shape_for_machine_code(&chain), emitted = false;
    if (compiler->loop->computed.count == 1 && first->kind == STEP_GATHER &&
        !(shaped && has_taker(&chain, STEP_REDUCE)))
        return gather_alone(compiler, first, left);
    if (!plan_outputs(&chain, shaped ? shortest_reduced_row(&chain) : block_length(compiler), left))
        return false;
    if (shaped && compiler->machine_code && !emit_machine_code(&chain, &emitted)) return false;
    return emitted || emit_micro_ops(&chain);
}
