#include "lower/levels.h"

#include <limits.h>
#include <string.h>

#include "base/numbers.h"
#include "lower/hosted.h"
#include "ops/control.h"

enum {
    SMALL_TENSOR = 64,    /* bind takes one of this many elements apart at little cost */
    LARGEST_SPLAT = 4096, /* that is written out for the host */
    /* Each condition that depends on data can double the plans of its segment. */
    MOST_GUARDED_CONDITIONS = 4,
    NO_LEVEL = -1,
};

/* What is known of a value before any run. */
typedef struct Nature {
    bool varies; /* between runs that have the same shapes */
    bool is_large;
    bool is_read;
    bool is_worked_on; /* read, and not only as the result of a loop's body */
    int bulk_level;    /* the last level whose bulk work bind would have to repeat to read it, or NO_LEVEL */
    bool is_guarded;   /* bind reads it already, to choose a branch */
} Nature;

typedef struct CellUse {
    int cell;
    bool writes;
} CellUse;

/* What a step learns from the steps in its subgraphs, which come before it. */
typedef struct Inside {
    bool is_cut, has_bulk;
    LIST(CellUse) uses; /* of variables that are written; the step's own too */
} Inside;

/* Who has used a variable in one subgraph, since it was last written there. */
typedef struct CellHistory {
    struct CellKey {
        const Subgraph *within;
        int64_t cell;
    } key;
    int writer;
    StepNumbers readers;
} CellHistory;

typedef struct Leveller {
    Context *cx;
    Levels *levels;
    const NodeStep *steps;
    const Wire *wires;
    Nature *natures;    /* by value */
    Inside *insides;    /* by step */
    const bool *hosted; /* by step */
    Map histories;
    bool cuts_for_counts;
    int guards_left;
} Leveller;

static int next_odd(int level) {
    return level | 1;
}

static int next_even(int level) {
    return (level + 1) & ~1;
}

const Tensor *step_literal(const NodeStep *step, bool *is_splat) {
    *is_splat = false;
    if (step->folded) return step->folded;
    if (step->is_refused || strcmp(step->node->origin.op, OP_CONSTANT) != 0) return NULL;
    const Attribute *value = model_attribute(step->node, "value");
    *is_splat = value->splat;
    return !value->splat || shape_count(&value->tensor->shape) <= LARGEST_SPLAT ? value->tensor : NULL;
}

static bool is_literal(const NodeStep *step) {
    bool is_splat;
    return step_literal(step, &is_splat) != NULL;
}

static bool is_written(const Leveller *leveller, int cell) {
    const Selection *selection = leveller->levels->selection;
    int variable = cell - selection->feeds.count;
    return variable >= 0 && selection->variables.items[variable].written;
}

static bool is_small(const Wire *wire) {
    int64_t count = shape_count(&wire_type(wire)->shape);
    return count >= 0 && count <= SMALL_TENSOR;
}

static bool is_written_variable(const Leveller *leveller, int value) {
    return value != NO_VALUE && leveller->wires[value].is_alias &&
           is_written(leveller, leveller->wires[value].cell);
}

static int source_of(const Leveller *leveller, const NodeStep *step, int input) {
    return step->operands[input] == NO_VALUE ? NO_VALUE : leveller->levels->sources[step->operands[input]];
}

/* Order */

/* An edge into a subgraph holds up the node that owns it. One that comes out of it says nothing more. */
static bool add_edge(Leveller *leveller, int from, int to) {
    const Subgraph *within = step_within(&leveller->steps[from]);
    Placing *placings = leveller->levels->steps;
    while (to != NO_STEP && step_within(&leveller->steps[to]) != within) to = leveller->steps[to].owner;
    return to == NO_STEP || to == from || LIST_PUSH(leveller->cx, placings[to].before, from);
}

static bool follow_use(Leveller *leveller, int number, CellUse use) {
    struct CellKey key = {step_within(&leveller->steps[number]), use.cell};
    CellHistory *history = map_get(&leveller->histories, &key, sizeof key);
    if (!history) {
        history = context_copy(leveller->cx, &(CellHistory){key, .writer = NO_STEP}, 1, sizeof *history);
        if (!history || !map_put(leveller->cx, &leveller->histories, &history->key, sizeof key, history))
            return false;
    }
    if (history->writer != NO_STEP && !add_edge(leveller, history->writer, number)) return false;
    if (!use.writes) return LIST_PUSH(leveller->cx, history->readers, number);
    history->writer = number;
    while (history->readers.count)
        if (!add_edge(leveller, history->readers.items[--history->readers.count], number)) return false;
    return true;
}

/* The reads and writes of a variable keep the order that they have in the call. */
static bool add_edges(Leveller *leveller, int number) {
    const NodeStep *step = &leveller->steps[number];
    Inside *own = &leveller->insides[number];
    int owner = step->owner;
    for (int i = 0; i < step->after_count; i++)
        if (!add_edge(leveller, step->after[i], number)) return false;
    /* A segment's steps list nothing to come after. */
    for (int i = 0; leveller->levels->selection->segment && i < step->operand_count; i++) {
        int maker = step->operands[i] == NO_VALUE ? NO_STEP : leveller->levels->makers[step->operands[i]];
        if (maker != NO_STEP && !add_edge(leveller, maker, number)) return false;
    }
    for (int i = 0; leveller->levels->steps[number].duty != DUTY_NONE && i < step->operand_count; i++) {
        if (!is_written_variable(leveller, step->operands[i])) continue;
        CellUse use = {leveller->wires[step->operands[i]].cell, operator_writes(step->node->op, i)};
        if (!LIST_PUSH(leveller->cx, own->uses, use)) return false;
    }
    for (int i = 0; i < own->uses.count; i++)
        if (!follow_use(leveller, number, own->uses.items[i]) ||
            (owner != NO_STEP && !LIST_PUSH(leveller->cx, leveller->insides[owner].uses, own->uses.items[i])))
            return false;
    return true;
}

/* Duties */

/* Reading a variable that the call writes takes a copy. */
static bool only_passes_on(const Leveller *leveller, const NodeStep *step) {
    const Operator *op = step->node->op;
    if (op->flags & (OP_VARIABLE | OP_PARAMETER) || (op->outputs == NO_OUTPUTS && op->max_inputs == 0))
        return true;
    if (op->lower != lower_identity || step->folded) return false;
    for (int i = 0; i < step->operand_count && !(op->flags & OP_FORWARDS); i++)
        if (is_written_variable(leveller, step->operands[i])) return false;
    return step->operand_count >= step->node->output_count;
}

static Duty maker_duty(const Leveller *leveller, int value) {
    int maker = leveller->levels->makers[value];
    return maker == NO_STEP ? DUTY_NONE : leveller->levels->steps[maker].duty;
}

static bool is_surely_tensor(const Leveller *leveller, int value) {
    const PartialType *type = wire_type(&leveller->wires[value]);
    Duty duty = maker_duty(leveller, value);
    if (type->dtype == FUSEL_STRING) return false; /* not one that a kernel takes */
    if (duty == DUTY_SEGMENT || duty == DUTY_REPEATED) return true;
    return !type_is_container(type) && (type->dtype || leveller->levels->makers[value] == NO_STEP);
}

/* Whether bind can choose the branch, so that it is planned and fused with what is around it. */
static bool becomes_guard(Leveller *leveller, int number) {
    const NodeStep *step = &leveller->steps[number];
    Nature *condition = &leveller->natures[source_of(leveller, step, 0)];
    if (leveller->insides[number].is_cut || condition->bulk_level != NO_LEVEL) return false;
    for (int i = 1; i < step->operand_count; i++)
        if (!is_surely_tensor(leveller, source_of(leveller, step, i))) return false;
    if (condition->varies && !condition->is_guarded) condition->is_guarded = leveller->guards_left-- > 0;
    return !condition->varies || condition->is_guarded;
}

static Nature joint_nature(const Leveller *leveller, const NodeStep *step) {
    Nature joint = {.bulk_level = NO_LEVEL};
    for (int i = 0; i < step->operand_count; i++) {
        int value = source_of(leveller, step, i);
        joint.varies |= is_written_variable(leveller, step->operands[i]); /* so may its shape */
        if (value == NO_VALUE || node_has_flag(step->node, OP_MEASURES)) continue;
        const Nature *nature = &leveller->natures[value];
        joint.varies |= nature->varies;
        joint.is_large |= nature->is_large;
        int maker = leveller->levels->makers[value];
        if (maker != NO_STEP && step_within(&leveller->steps[maker]) == step_within(step))
            joint.bulk_level = MAX(joint.bulk_level, nature->bulk_level);
    }
    return joint;
}

static Duty choose_duty(Leveller *leveller, int number, Nature joint) {
    const NodeStep *step = &leveller->steps[number];
    const Operator *op = step->node->op;
    if (step->is_refused) return DUTY_SEGMENT;
    if (is_literal(step)) return DUTY_REPEATED;
    if (only_passes_on(leveller, step)) return DUTY_NONE;
    if (op->flags & OP_BRANCHES) return becomes_guard(leveller, number) ? DUTY_SEGMENT : DUTY_HOST;
    if (!op->lower || (leveller->hosted[number] && leveller->cuts_for_counts)) return DUTY_HOST;
    bool is_read = false;
    for (int i = 0; i < step->node->output_count; i++)
        is_read |= leveller->natures[step->first_output + i].is_read;
    bool is_cheap = !(op->flags & OP_BULK && joint.is_large);
    return is_read && is_cheap && !joint.varies && node_is_pure(step->node) ? DUTY_REPEATED : DUTY_SEGMENT;
}

/* Levels */

/* A shape may depend on bulk work only once a segment has done that work. */
static int first_level_for_reads(Leveller *leveller, int number) {
    const NodeStep *step = &leveller->steps[number];
    int level = 0;
    for (int i = 0; leveller->cuts_for_counts && i < step->operand_count; i++) {
        int value = source_of(leveller, step, i);
        if (!operator_reads(step->node->op, i) || value == NO_VALUE) continue;
        if (leveller->natures[value].bulk_level == NO_LEVEL) continue;
        if (step->owner != NO_STEP) leveller->insides[step->owner].is_cut = true;
        if (step_within(&leveller->steps[leveller->levels->makers[value]]) == step_within(step))
            level = MAX(level, leveller->natures[value].bulk_level + 2);
    }
    return level;
}

/* A round is quickest in one segment, so a loop's body starts on the host. Elsewhere, the work that needs no
 * host operator comes first, in a segment that no count can make stale. */
static int first_level(Leveller *leveller, int number) {
    const NodeStep *step = &leveller->steps[number];
    const Placing *placing = &leveller->levels->steps[number];
    int level = 0;
    for (int i = 0; i < placing->before.count; i++)
        level = MAX(level, leveller->levels->steps[placing->before.items[i]].level);
    if (placing->duty == DUTY_NONE || is_literal(step)) return level;
    if (placing->duty != DUTY_HOST) return next_odd(MAX(level, first_level_for_reads(leveller, number)));
    bool in_loop = false;
    for (const Subgraph *within = step->node->within; within; within = within->owner->within)
        in_loop |= node_has_flag(within->owner, OP_LOOPS);
    return next_even(MAX(level, !in_loop));
}

static void describe_outputs(Leveller *leveller, int number, Nature joint) {
    const NodeStep *step = &leveller->steps[number];
    Levels *levels = leveller->levels;
    Duty duty = levels->steps[number].duty;
    for (int i = 0; i < step->node->facts->output_room; i++) {
        int value = step->first_output + i;
        const Wire *wire = &leveller->wires[value];
        Nature *nature = &leveller->natures[value];
        bool is_fed = wire->cell != NO_CELL && wire->cell < levels->selection->feeds.count;
        levels->makers[value] = number;
        levels->sources[value] = is_fed ? wire->cell : value;
        if (duty == DUTY_NONE && i < step->operand_count)
            levels->sources[value] = source_of(leveller, step, i);
        if (duty == DUTY_NONE || duty == DUTY_HOST || wire->is_alias)
            joint =
                (Nature){!wire->is_alias || is_written(leveller, wire->cell), true, .bulk_level = NO_LEVEL};
        *nature = (Nature){joint.varies || step->is_refused,
                           (joint.is_large || is_literal(step)) && !is_small(wire), nature->is_read,
                           nature->is_worked_on, .bulk_level = joint.bulk_level};
    }
}

/* Set apart, it needs no plan for each length, and neither does the rest of the body. */
static bool only_appends(const Leveller *leveller, const NodeStep *step) {
    if (!leveller->cuts_for_counts || step->is_refused || !node_has_flag(step->node, OP_EXTENDS) ||
        node_has_flag(step->node, OP_BULK) || step->owner == NO_STEP ||
        !node_has_flag(leveller->steps[step->owner].node, OP_LOOPS))
        return false;
    /* A part that is worked out from shapes may be empty in the round that the host learns from. */
    for (int i = 0; i < step->operand_count; i++) {
        int part = source_of(leveller, step, i);
        if (part != NO_VALUE && maker_duty(leveller, part) == DUTY_REPEATED &&
            !is_literal(&leveller->steps[leveller->levels->makers[part]]))
            return false;
    }
    const Nature *result = &leveller->natures[step->first_output];
    int first = leveller->levels->makers[source_of(leveller, step, 0)];
    return result->is_read && !result->is_worked_on && first != NO_STEP &&
           node_has_flag(leveller->steps[first].node, OP_PARAMETER);
}

static bool place_early(Leveller *leveller, int number) {
    const NodeStep *step = &leveller->steps[number];
    Placing *placing = &leveller->levels->steps[number];
    Nature joint = joint_nature(leveller, step);
    placing->duty = choose_duty(leveller, number, joint);
    placing->appends = placing->duty == DUTY_SEGMENT && only_appends(leveller, step);
    if (placing->appends) placing->duty = DUTY_HOST;
    if (!add_edges(leveller, number)) return false;
    placing->level = first_level(leveller, number);
    bool is_bulk = node_has_flag(step->node, OP_BULK) && joint.is_large && joint.varies;
    placing->is_early = placing->duty == DUTY_SEGMENT && (is_bulk || leveller->insides[number].has_bulk);
    if (placing->is_early) joint.bulk_level = placing->level;
    joint.varies |= placing->duty == DUTY_SEGMENT && !node_is_pure(step->node) && !step->node->subgraphs;
    describe_outputs(leveller, number, joint);

    bool is_cut = placing->duty == DUTY_HOST || placing->level > 1;
    leveller->levels->is_cut |= is_cut;
    if (step->owner == NO_STEP) return true;
    leveller->insides[step->owner].is_cut |= is_cut;
    leveller->insides[step->owner].has_bulk |= placing->is_early;
    return true;
}

/* Light work moves down to its readers, to be fused there. A write moves as far as it can, so that a run
 * which is refused on the way has changed nothing. */
static bool place_late(Leveller *leveller) {
    const Wiring *wiring = leveller->levels->selection->wiring;
    int *latest = NEW_ARRAY(leveller->cx, int, wiring->steps.count), last = 0;
    if (!latest) return false;
    for (int i = 0; i < wiring->steps.count; i++) {
        latest[i] = INT_MAX;
        if (leveller->steps[i].owner == NO_STEP) last = MAX(last, leveller->levels->steps[i].level);
    }
    for (int i = wiring->steps.count - 1; i >= 0; i--) {
        Placing *placing = &leveller->levels->steps[i];
        int bound = latest[i];
        if (placing->duty == DUTY_HOST || placing->is_early) bound = placing->level;
        if (bound == INT_MAX && placing->duty != DUTY_NONE)
            bound = leveller->steps[i].writes && leveller->steps[i].owner == NO_STEP ? next_odd(last)
                                                                                     : placing->level;
        if (placing->duty == DUTY_SEGMENT || placing->duty == DUTY_REPEATED) {
            placing->level = MAX(placing->level, next_odd(bound - 1));
            bound = placing->level;
        }
        for (int k = 0; k < placing->before.count; k++)
            latest[placing->before.items[k]] = MIN(latest[placing->before.items[k]], bound);
    }
    return true;
}

static bool stays_on_host(const Wire *wire) {
    return type_is_container(wire_type(wire)) || wire_type(wire)->dtype == FUSEL_STRING;
}

/* Its own readers come later, and have been noted. */
static void note_readings(Leveller *leveller, const NodeStep *step) {
    for (int i = 0; i < step->operand_count; i++) {
        if (step->operands[i] == NO_VALUE) continue;
        Nature *nature = &leveller->natures[step->operands[i]];
        nature->is_read = true;
        if (step->node->op->lower == lower_identity && i < step->node->output_count)
            nature->is_worked_on |= leveller->natures[step->first_output + i].is_worked_on;
        else
            nature->is_worked_on |=
                !node_has_flag(step->node, OP_LOOPS) || i < step->node->subgraphs->first_result;
    }
}

static void describe_edge(Leveller *leveller) {
    Levels *levels = leveller->levels;
    const Selection *selection = levels->selection;
    const Wiring *wiring = selection->wiring;
    for (int i = 0; i < selection->feeds.count; i++) {
        levels->makers[i] = NO_STEP;
        levels->sources[i] = i;
        leveller->natures[i] = (Nature){true, !is_small(&leveller->wires[i]), .bulk_level = NO_LEVEL};
        levels->is_cut |= stays_on_host(&leveller->wires[i]);
    }
    for (int i = 0; i < selection->fetches.count; i++) {
        leveller->natures[wiring->fetches[i]].is_read = true;
        levels->is_cut |= wire_type(&leveller->wires[wiring->fetches[i]])->dtype == FUSEL_STRING;
    }
    for (int i = wiring->steps.count - 1; i >= 0; i--) note_readings(leveller, &leveller->steps[i]);
}

/* The first step that changes a feed, or NULL. */
static const NodeStep *find_feed_writer(const Selection *selection) {
    const Wiring *wiring = selection->wiring;
    for (const NodeStep *step = wiring->steps.items; step < wiring->steps.items + wiring->steps.count; step++)
        for (int i = 0; i < step->operand_count; i++)
            if (operator_writes(step->node->op, i) && step->operands[i] != NO_VALUE &&
                wiring->wires.items[step->operands[i]].cell < selection->feeds.count)
                return step;
    return NULL;
}

bool find_levels(Context *cx, const Selection *selection, CutRule rule, Levels *levels) {
    const Wiring *wiring = selection->wiring;
    const NodeStep *feed_writer = find_feed_writer(selection);
    *levels = (Levels){selection, NEW_ARRAY(cx, Placing, wiring->steps.count),
                       NEW_ARRAY(cx, int, wiring->wires.count), NEW_ARRAY(cx, int, wiring->wires.count),
                       .is_cut = false};
    Leveller leveller = {.cx = cx,
                         .levels = levels,
                         .steps = wiring->steps.items,
                         .wires = wiring->wires.items,
                         .natures = NEW_ARRAY(cx, Nature, wiring->wires.count),
                         .insides = NEW_ARRAY(cx, Inside, wiring->steps.count),
                         .hosted = choose_hosted(cx, selection),
                         .cuts_for_counts = rule == CUT_TO_RUN && !feed_writer,
                         .guards_left = rule == CUT_TO_RUN ? MOST_GUARDED_CONDITIONS : 0};
    if (!context_ok(cx)) return false;
    describe_edge(&leveller);
    for (int i = 0; i < wiring->steps.count; i++)
        if (!place_early(&leveller, i)) return false;
    if (levels->is_cut && feed_writer)
        return error_at(
            cx->error, FUSEL_UNSUPPORTED, &feed_writer->node->origin,
            "cannot write to an input in a call that has loops, branches on data or host operators");
    return !levels->is_cut || place_late(&leveller);
}
