#include "lower/division.h"

#include <limits.h>

#include "base/numbers.h"
#include "lower/levels.h"

enum {
    LEAST_WEIGHT = 65,      /* elements of a constant, for bulk work on it to be a layer */
    LEAST_TABLE = 16 << 10, /* and for any other work */
    FEWEST_LAYERS = 2,
    FILTER_RANK = 4, /* of the weight of a convolution of images */
    /* Planning a product takes about a hundredth of the time of so many terms. Cuts would then cost more. */
    TERMS_WORTH_A_PLAN = 1 << 28,
    NO_BRANCH = -1,
};

/* Cut around attention, the odd levels take turns. What several layers read, such as a mask, has a level of
 * its own, which leaves the first layer like the others. */
enum { LEVEL_CYCLE = 6, TRUNK_LEVEL = 1, SHARED_LEVEL = 3, ATTENTION_LEVEL = 5 };

typedef struct StepRole {
    bool holds_weight;   /* it is a weight, or is made from one without the run's data */
    const Shape *weight; /* of the largest constant that it holds or reads, or NULL */
    bool is_layer;       /* it applies a weight to the run's data */
    bool is_product;     /* it is a layer that does bulk work */
    bool is_kept;        /* an output of the call, or of a branch of a condition, comes from it */
    bool adds_bias;      /* it reads a weight of one axis, and so is unlike its peers in other layers */
    bool mixes;          /* it is bulk work on several of the run's values, and on no weight */
    bool is_attention, leads_to_product;
    bool stays;      /* on its level; any other step moves down to its first reader */
    int branch;      /* an earlier step of the same branch, or itself for the first; or NO_BRANCH */
    int feed;        /* the first of open shape that it reads, or NO_VALUE */
    bool is_reduced; /* its branch has done bulk work by then, and may have shed its length */
    bool is_joint;   /* it comes where branches meet, or after */
} StepRole;

typedef struct Divider {
    Context *scratch;
    const Selection *selection;
    const NodeStep *steps;
    int step_count;
    Levels levels;
    StepRole *roles;
    Division division;
    bool is_encoder;
    bool is_inner; /* in a loop or a branch, where only growth is worth more segments */
} Divider;

static bool is_open(const Selection *selection, int feed) {
    return shape_count(&wire_type(&selection->wiring->wires.items[feed])->shape) < 0;
}

static int operand_source(const Divider *divider, const NodeStep *step, int input) {
    return step->operands[input] == NO_VALUE ? NO_VALUE : divider->levels.sources[step->operands[input]];
}

static int64_t literal_count(const NodeStep *step) {
    bool is_splat;
    const Tensor *literal = step_literal(step, &is_splat);
    return literal && !is_splat ? shape_count(&literal->shape) : 0;
}

/* NULL unless it is a constant that is large enough. */
static const Shape *literal_weight(const NodeStep *step) {
    bool is_splat;
    return literal_count(step) >= LEAST_WEIGHT ? &step_literal(step, &is_splat)->shape : NULL;
}

static const Shape *larger_weight(const Shape *a, const Shape *b) {
    return !a || (b && shape_count(b) > shape_count(a)) ? b : a;
}

static void find_role(Divider *divider, int number) {
    const NodeStep *step = &divider->steps[number];
    StepRole *role = &divider->roles[number];
    Duty duty = divider->levels.steps[number].duty;
    bool reads_weight = false, reads_table = false, is_bulk = node_has_flag(step->node, OP_BULK);
    int data_operands = 0;
    *role = (StepRole){.weight = literal_weight(step), .branch = NO_BRANCH, .feed = NO_VALUE};
    for (int i = 0; i < step->operand_count; i++) {
        int value = operand_source(divider, step, i);
        int maker = value == NO_VALUE ? NO_STEP : divider->levels.makers[value];
        if (maker != NO_STEP) {
            const Shape *literal = literal_weight(&divider->steps[maker]);
            StepRole *earlier = &divider->roles[maker];
            reads_weight |= earlier->holds_weight;
            reads_table |= literal && shape_count(literal) >= LEAST_TABLE;
            role->adds_bias |= duty == DUTY_SEGMENT && literal && literal->rank == 1;
            if (earlier->holds_weight) role->weight = larger_weight(role->weight, earlier->weight);
            data_operands += divider->levels.steps[maker].duty == DUTY_SEGMENT;
            earlier->is_kept |= step->node->subgraphs != NULL;
        } else if (value != NO_VALUE && role->feed == NO_VALUE && is_open(divider->selection, value)) {
            role->feed = value;
        }
    }
    role->holds_weight = literal_weight(step) || node_has_flag(step->node, OP_VARIABLE) ||
                         (duty == DUTY_REPEATED && reads_weight && !node_has_flag(step->node, OP_MEASURES));
    role->is_layer = duty == DUTY_SEGMENT && (is_bulk ? reads_weight : reads_table);
    role->is_product = role->is_layer && is_bulk;
    role->mixes = duty == DUTY_SEGMENT && is_bulk && !reads_weight && data_operands > 1;
}

static bool starts_growth(const Divider *divider, int step) {
    const StepRole *role = &divider->roles[step];
    return node_has_flag(divider->steps[step].node, OP_EXTENDS) && role->feed != NO_VALUE && role->is_kept &&
           divider->levels.steps[step].duty == DUTY_SEGMENT;
}

/* Attention */

static bool has_growth(const Divider *divider) {
    int starts = 0, layers = 0;
    for (int i = 0; i < divider->step_count; i++) {
        starts += starts_growth(divider, i);
        layers += divider->roles[i].is_layer;
    }
    return starts && layers >= FEWEST_LAYERS;
}

static int next_in_cycle(int level, int kind) {
    return level + (kind + LEVEL_CYCLE - level % LEVEL_CYCLE) % LEVEL_CYCLE;
}

/* An encoder's first layer starts a segment, since what comes before it adds each row's position. */
static void level_for_attention(Divider *divider, int number) {
    Placing *placings = divider->levels.steps, *placing = &placings[number];
    StepRole *role = &divider->roles[number];
    int level = 0;
    for (int i = 0; i < placing->before.count; i++) {
        int earlier = placing->before.items[i];
        if (placings[earlier].level > level) role->is_attention = false;
        level = MAX(level, placings[earlier].level);
        role->is_attention |= placings[earlier].level == level && divider->roles[earlier].is_attention;
    }
    role->is_attention = (divider->is_encoder ? role->mixes : starts_growth(divider, number)) ||
                         (role->is_attention && !role->is_layer && placing->duty != DUTY_HOST);
    role->stays = role->is_attention || role->is_layer || role->adds_bias || placing->duty == DUTY_HOST;
    if (divider->is_encoder && role->is_product) level = MAX(level, LEVEL_CYCLE);
    if (placing->duty == DUTY_HOST)
        level = (int)round_up(MAX(level, 1), 2);
    else if (placing->duty != DUTY_NONE)
        level = next_in_cycle(level, role->is_attention ? ATTENTION_LEVEL : TRUNK_LEVEL);
    placing->level = level;
}

/* Encoders */

/* The first whose second axis is open, or NO_VALUE. */
static int find_sequence_feed(const Selection *selection) {
    for (int i = 0; i < selection->feeds.count; i++) {
        const Shape *shape = &wire_type(&selection->wiring->wires.items[i])->shape;
        if (shape->rank == FUSEL_UNKNOWN || (shape->rank > 1 && shape->dims[1] == FUSEL_UNKNOWN)) return i;
    }
    return NO_VALUE;
}

/* As a dynamic quantisation does, for its scale. */
static bool pools_all_rows(const NodeStep *step) {
    for (int i = 0; node_has_flag(step->node, OP_BULK) && i < step->node->output_count; i++)
        if (step->node->types[i].shape.rank == 0) return true;
    return false;
}

/* How many rows are too few for a plan of their own. That is 0 if the layers could share no plan, and for
 * images, which would lose their channels' order at each cut. */
static int64_t most_divided_rows(const Divider *divider, int last_attention) {
    double products = 0, terms = 1;
    for (int i = 0; i < divider->step_count; i++) {
        const Placing *placing = &divider->levels.steps[i];
        const Shape *weight = divider->roles[i].is_product ? divider->roles[i].weight : NULL;
        if (placing->duty != DUTY_SEGMENT || placing->level > last_attention) continue;
        if (pools_all_rows(&divider->steps[i]) || (weight && weight->rank >= FILTER_RANK)) return 0;
        products += divider->roles[i].is_product;
        terms += weight ? (double)shape_count(weight) : 0;
    }
    return (int64_t)(products * TERMS_WORTH_A_PLAN / terms);
}

/* After the last attention, an operator that no earlier layer has may pool the rows, and so starts a segment.
 */
static bool set_head_apart(Divider *divider, int first_attention, int last_attention) {
    Map in_layers = {0};
    Placing *placings = divider->levels.steps;
    for (int i = 0; i < divider->step_count; i++) {
        const ModelNode *node = divider->steps[i].node;
        if (placings[i].duty == DUTY_SEGMENT && placings[i].level > first_attention &&
            placings[i].level < last_attention && !divider->roles[i].is_attention &&
            !map_put(divider->scratch, &in_layers, &node->op, sizeof node->op, divider))
            return false;
    }
    for (int i = 0; i < divider->step_count; i++) {
        const ModelNode *node = divider->steps[i].node;
        if (placings[i].level <= last_attention) continue;
        if (placings[i].duty == DUTY_SEGMENT && !map_get(&in_layers, &node->op, sizeof node->op))
            placings[i].level += LEVEL_CYCLE;
        for (int k = 0; k < placings[i].before.count; k++)
            placings[i].level = MAX(placings[i].level, placings[placings[i].before.items[k]].level);
    }
    return true;
}

/* Leaves `is_encoder` false if the model is none. */
static bool level_for_encoder(Divider *divider) {
    Division *division = &divider->division;
    int first = INT_MAX, last = 0;
    *division = (Division){.sequence_feed = find_sequence_feed(divider->selection)};
    divider->is_encoder = division->sequence_feed != NO_VALUE;
    for (int i = 0; divider->is_encoder && i < divider->step_count; i++) {
        level_for_attention(divider, i);
        int level = divider->levels.steps[i].level;
        if (divider->roles[i].mixes) first = MIN(first, level), last = MAX(last, level);
    }
    division->most_rows = first < last ? most_divided_rows(divider, last) : 0;
    divider->is_encoder = division->most_rows > 0;
    return !divider->is_encoder || set_head_apart(divider, first, last);
}

/* Rankers */

/* Bulk work on a list of open length, such as a top-k of scores, mixes what were rows until then. */
static bool ranks_rows(const Divider *divider, int number) {
    const NodeStep *step = &divider->steps[number];
    if (divider->levels.steps[number].duty != DUTY_SEGMENT || !node_has_flag(step->node, OP_BULK))
        return false;
    const Shape *shape = &wire_type(&divider->selection->wiring->wires.items[step->operands[0]])->shape;
    int long_axes = 0;
    for (int axis = 0; axis < shape->rank; axis++) long_axes += shape->dims[axis] != 1;
    return long_axes == 1 && shape_count(shape) < 0;
}

/* Sets apart all from such work on, if it comes after the last product. Returns whether there is any. */
static bool level_for_ranker(Divider *divider) {
    Placing *placings = divider->levels.steps;
    StepRole *roles = divider->roles;
    int products = 0;
    bool has_head = false;
    for (int i = divider->step_count - 1; i >= 0; i--) {
        products += roles[i].is_product;
        roles[i].leads_to_product |= roles[i].is_product;
        for (int k = 0; k < placings[i].before.count; k++)
            roles[placings[i].before.items[k]].leads_to_product |= roles[i].leads_to_product;
    }
    for (int i = 0; i < divider->step_count; i++) {
        bool starts_head = !roles[i].leads_to_product && ranks_rows(divider, i);
        has_head |= starts_head;
        roles[i].stays = true;
        placings[i].level = TRUNK_LEVEL + starts_head * LEVEL_CYCLE;
        for (int k = 0; k < placings[i].before.count; k++)
            placings[i].level = MAX(placings[i].level, placings[placings[i].before.items[k]].level);
    }
    return has_head && products >= FEWEST_LAYERS;
}

/* Branches */

static int branch_of(StepRole *roles, int step) {
    int first = roles[step].branch;
    while (first != NO_BRANCH && roles[first].branch != first) first = roles[first].branch;
    return roles[step].branch = first;
}

/* Branches become one where they meet, unless one of them has been reduced. */
static void follow_branches(Divider *divider, int number) {
    const Placing *placing = &divider->levels.steps[number];
    StepRole *roles = divider->roles, *role = &roles[number];
    int first = NO_BRANCH;
    bool has_several = false;
    for (int i = 0; i < placing->before.count; i++) {
        int earlier = placing->before.items[i], branch = branch_of(roles, earlier);
        role->is_joint |= roles[earlier].is_joint;
        if (branch == NO_BRANCH) continue;
        role->is_reduced |= roles[earlier].is_reduced;
        has_several |= first != NO_BRANCH && branch != first;
        first = first == NO_BRANCH ? branch : MIN(first, branch);
    }
    role->is_joint |= has_several && role->is_reduced;
    if (role->is_joint) return;
    for (int i = 0; i < placing->before.count; i++) {
        int branch = branch_of(roles, placing->before.items[i]);
        if (branch != NO_BRANCH) roles[branch].branch = first;
    }
    bool starts = first == NO_BRANCH && role->feed != NO_VALUE && placing->duty == DUTY_SEGMENT;
    role->branch = starts ? number : first;
    role->is_reduced |=
        role->branch != NO_BRANCH && node_has_flag(divider->steps[number].node, OP_BULK) && !role->is_layer;
}

typedef struct Branch {
    bool is_reduced, is_joined;
    int level; /* 0 unless it is set apart */
} Branch;

static void describe_branches(Divider *divider, Branch *branches) {
    for (int i = 0; i < divider->step_count; i++) {
        const StepNumbers *before = &divider->levels.steps[i].before;
        int own = branch_of(divider->roles, i);
        if (own != NO_BRANCH) branches[own].is_reduced |= divider->roles[i].is_reduced;
        for (int k = 0; divider->roles[i].is_joint && k < before->count; k++) {
            int branch = branch_of(divider->roles, before->items[k]);
            if (branch != NO_BRANCH) branches[branch].is_joined = true;
        }
    }
}

/* A branch that ends with its length is apart only between host operators, whose values are in memory anyway.
 */
static bool level_for_branches(Divider *divider, Context *cx) {
    Branch *branches = NEW_ARRAY(divider->scratch, Branch, divider->step_count);
    if (!branches) return false;
    for (int i = 0; i < divider->step_count; i++)
        if (divider->steps[i].owner == NO_STEP) follow_branches(divider, i);
    describe_branches(divider, branches);
    int level = 1;
    for (int i = 0; i < divider->step_count; i++) {
        bool is_apart = branches[i].is_joined ? branches[i].is_reduced : divider->selection->segment != 0;
        if (divider->roles[i].branch != i || !is_apart) continue;
        branches[i].level = level += 2;
        if (!LIST_PUSH(cx, divider->division.branch_feeds, divider->roles[i].feed)) return false;
    }
    for (int i = 0; i < divider->step_count; i++) {
        StepRole *role = &divider->roles[i];
        int own = role->branch == NO_BRANCH ? 0 : branches[role->branch].level;
        role->stays = own || role->is_joint;
        divider->levels.steps[i].level = role->is_joint ? level + 2 : MAX(own, 1);
    }
    return true;
}

/* Both */

/* The levels of a step's first and last readers. */
typedef struct Readers {
    int first, last;
} Readers;

/* Cut around attention, work leaves the trunk only for the sake of that. */
static int level_near_readers(const Divider *divider, int step, Readers readers) {
    const Placing *placing = &divider->levels.steps[step];
    if (!readers.last || placing->duty == DUTY_HOST ||
        (placing->duty == DUTY_SEGMENT && divider->roles[step].stays))
        return placing->level;
    int level = (readers.first - 1) | 1;
    if (placing->duty == DUTY_SEGMENT && !divider->division.branch_feeds.count) {
        if (level % LEVEL_CYCLE == TRUNK_LEVEL) return placing->level;
        if (level % LEVEL_CYCLE == ATTENTION_LEVEL && readers.last >= level + LEVEL_CYCLE)
            level = divider->is_encoder && placing->level == TRUNK_LEVEL
                        ? TRUNK_LEVEL
                        : level - (ATTENTION_LEVEL - SHARED_LEVEL);
    }
    return MAX(placing->level, level);
}

static bool move_to_readers(Divider *divider) {
    Readers *readers = NEW_ARRAY(divider->scratch, Readers, divider->step_count);
    if (!readers) return false;
    for (int i = 0; i < divider->step_count; i++) readers[i].first = INT_MAX;
    for (int i = divider->step_count - 1; i >= 0; i--) {
        Placing *placing = &divider->levels.steps[i];
        placing->level = level_near_readers(divider, i, readers[i]);
        Readers own = {placing->level, placing->level};
        if (placing->duty == DUTY_NONE) own = readers[i];
        if (placing->duty == DUTY_REPEATED) own.last = MAX(own.last, readers[i].last);
        for (int k = 0; k < placing->before.count; k++) {
            Readers *earlier = &readers[placing->before.items[k]];
            *earlier = (Readers){MIN(earlier->first, own.first), MAX(earlier->last, own.last)};
        }
    }
    return true;
}

/* A table that only a branch's lookups read is fed to it, so that branches with other tables are alike. */
static bool feed_tables(Divider *divider) {
    bool *is_needed_whole = NEW_ARRAY(divider->scratch, bool, divider->step_count);
    for (int i = divider->step_count - 1; is_needed_whole && i >= 0; i--) {
        const NodeStep *step = &divider->steps[i];
        Placing *placing = &divider->levels.steps[i];
        bool looks_up = placing->duty == DUTY_SEGMENT && divider->roles[i].branch != NO_BRANCH &&
                        !node_has_flag(step->node, OP_BULK);
        for (int k = 0; placing->duty != DUTY_NONE && k < step->operand_count; k++) {
            int value = operand_source(divider, step, k);
            if (value != NO_VALUE && divider->levels.makers[value] != NO_STEP)
                is_needed_whole[divider->levels.makers[value]] |=
                    !looks_up || operator_reads(step->node->op, k);
        }
        if (!is_needed_whole[i] && literal_count(step) >= LEAST_WEIGHT) placing->duty = DUTY_SEGMENT;
    }
    return is_needed_whole != NULL;
}

/* A segment's own variables are not wired as a call's are. */
static bool may_be_divided(const Selection *selection) {
    const Wiring *wiring = selection->wiring;
    bool has_open_feed = false;
    for (int i = 0; i < selection->feeds.count; i++) has_open_feed |= is_open(selection, i);
    for (int i = 0; has_open_feed && i < wiring->steps.count; i++) {
        const NodeStep *step = &wiring->steps.items[i];
        if (step->node->op && step->node->op->writes) return false;
    }
    return has_open_feed && !(selection->segment && selection->variables.count);
}

static bool find_roles(Divider *divider) {
    divider->roles = NEW_ARRAY(divider->scratch, StepRole, divider->step_count);
    if (!divider->roles ||
        !find_levels(divider->scratch, divider->selection, CUT_TO_COMPILE, &divider->levels))
        return false;
    for (int i = 0; i < divider->step_count; i++) find_role(divider, i);
    for (int i = 0; i < divider->selection->fetches.count; i++) {
        int maker = divider->levels.makers[divider->levels.sources[divider->selection->wiring->fetches[i]]];
        if (maker != NO_STEP) divider->roles[maker].is_kept = true;
    }
    return true;
}

/* Leaves the procedure NULL if there is nothing to set apart. */
static bool find_division(Divider *divider, Context *cx) {
    if (!find_roles(divider)) return false;
    if (has_growth(divider)) {
        for (int i = 0; i < divider->step_count; i++) level_for_attention(divider, i);
    } else if (divider->levels.is_cut || divider->is_inner) {
        return true;
    } else if (!level_for_branches(divider, cx)) {
        return false;
    } else if (divider->division.branch_feeds.count >= 2) {
        if (!feed_tables(divider)) return false;
    } else {
        if (!level_for_encoder(divider)) return false;
        if (!divider->is_encoder && !level_for_ranker(divider)) return true;
    }
    divider->levels.measures_apart = !divider->division.branch_feeds.count;
    return move_to_readers(divider) &&
           arrange_procedure(cx, divider->scratch, &divider->levels, &divider->division.procedure) &&
           find_like_segments(divider->scratch, divider->division.procedure);
}

static bool divide_selection(Context *cx, Selection *selection, bool is_inner) {
    if (!may_be_divided(selection)) return true;
    Context scratch = {.error = cx->error};
    Divider divider = {&scratch, selection, selection->wiring->steps.items,
                       .step_count = selection->wiring->steps.count, .is_inner = is_inner};
    if (find_division(&divider, cx) && divider.division.procedure)
        selection->division = context_copy(cx, &divider.division, 1, sizeof divider.division);
    context_release(&scratch);
    return context_ok(cx);
}

static bool divide_body(Context *cx, const Body *body, bool is_inner) {
    for (int number = 0; number < body->actions.count; number++) {
        const Action *action = &body->actions.items[number];
        if (action->segment && (action->extends || !is_inner) &&
            !divide_selection(cx, action->segment, is_inner))
            return false;
        for (int i = 0; action->bodies && i < action->node->subgraph_count; i++)
            if (!divide_body(cx, &action->bodies[i], true)) return false;
    }
    return true;
}

bool divide_call(Context *cx, Selection *selection, const Procedure *procedure) {
    return procedure ? divide_body(cx, &procedure->main, false) : divide_selection(cx, selection, false);
}

static bool same_shape(const fusel_tensor *a, const fusel_tensor *b) {
    for (int axis = 0; a->rank == b->rank && axis < CLAMP(a->rank, 0, MAX_RANK); axis++)
        if (a->shape[axis] != b->shape[axis]) return false;
    return a->rank == b->rank;
}

bool division_applies(const Division *division, const fusel_tensor *inputs) {
    if (division->most_rows) {
        const fusel_tensor *feed = &inputs[division->sequence_feed];
        return feed->rank > 1 &&
               (double)feed->shape[0] * (double)feed->shape[1] <= (double)division->most_rows;
    }
    const int *feeds = division->branch_feeds.items;
    for (int i = 1; i < division->branch_feeds.count; i++)
        if (!same_shape(&inputs[feeds[0]], &inputs[feeds[i]])) return true;
    return !division->branch_feeds.count;
}
