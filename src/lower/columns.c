#include "lower/columns.h"

#include "base/numbers.h"
#include "ops/operator.h"

enum {
    /* A result with this many readers is shared among columns, which therefore start after it. */
    MANY_READERS = 8,
    /* An operator that reads more columns than this, or longer ones, waits for the next wave. */
    MOST_MERGED = 4,
    LONGEST_MERGED = 48,
    OUTSIDE = -1,
};

/* One of the operators of a run. */
typedef struct Member {
    int wave;
    int parent;    /* in its column, of which one member is its own parent and stands for all */
    int length;    /* of the column that it stands for */
    int place;     /* that column's number in its wave, plus one */
    int followers; /* the operators that read its results, */
    int follower;  /* and the last of them plus one */
} Member;

/* What the run does with a held value. */
typedef struct ValueUse {
    const Action *run; /* the last that has made it; the rest is of that run */
    int maker;
    int last_wave;  /* that reads it */
    bool is_shared; /* another column than its maker's reads it */
} ValueUse;

typedef struct Fanner {
    Context *cx, *scratch;
    Procedure *procedure;
    ValueUse *usages; /* by held number */
    Action *actions;
    Member *members;
} Fanner;

static bool may_fan(const Action *action) {
    return action->kind == ACTION_OPERATOR && !action->node->op->writes &&
           !(action->node->op->flags & (OP_TAKES_CONTAINERS | OP_FILLS_TABLE | OP_CHANGES_TABLE));
}

static int maker_of(const Fanner *fanner, int held) {
    return held != NOT_HELD && fanner->usages[held].run == fanner->actions ? fanner->usages[held].maker
                                                                           : OUTSIDE;
}

static int column_of(const Fanner *fanner, int member) {
    Member *members = fanner->members;
    while (members[member].parent != member) member = members[member].parent;
    return member;
}

static void note_results(const Fanner *fanner, int member) {
    const Action *action = &fanner->actions[member];
    for (int i = 0; i < action->operands.count; i++) {
        int maker = maker_of(fanner, action->operands.held[i]);
        if (maker == OUTSIDE) continue;
        fanner->members[maker].followers += fanner->members[maker].follower != member + 1;
        fanner->members[maker].follower = member + 1;
    }
    for (int i = 0; i < action->output_count; i++)
        fanner->usages[action->outputs[i]] = (ValueUse){fanner->actions, .maker = member};
}

/* It continues the columns of its operands in the last of their waves, or starts one in the wave after. */
static void place_member(const Fanner *fanner, int member) {
    const Operands *operands = &fanner->actions[member].operands;
    Member *members = fanner->members, *own = &members[member];
    int merged[MOST_MERGED], count = 0, length = 1;
    own->parent = member;
    own->length = 1;
    for (int i = 0, maker; i < operands->count; i++)
        if ((maker = maker_of(fanner, operands->held[i])) != OUTSIDE)
            own->wave = MAX(own->wave, members[maker].wave + (members[maker].followers >= MANY_READERS));
    for (int i = 0; i < operands->count; i++) {
        int maker = maker_of(fanner, operands->held[i]), known = 0;
        if (maker == OUTSIDE || members[maker].wave != own->wave) continue;
        int column = column_of(fanner, maker);
        while (known < count && merged[known] != column) known++;
        if (known < count) continue;
        length += members[column].length;
        if (count == MOST_MERGED || (count && length > LONGEST_MERGED)) {
            own->wave++;
            return;
        }
        merged[count++] = column;
    }
    if (!count) return;
    for (int i = 0; i < count; i++) members[merged[i]].parent = merged[0];
    members[merged[0]].length = length;
    own->parent = merged[0];
}

static void note_reads(const Fanner *fanner, int member) {
    const Operands *operands = &fanner->actions[member].operands;
    for (int i = 0; i < operands->count; i++) {
        int maker = maker_of(fanner, operands->held[i]);
        if (maker == OUTSIDE) continue;
        ValueUse *usage = &fanner->usages[operands->held[i]];
        usage->is_shared |= column_of(fanner, maker) != column_of(fanner, member);
        usage->last_wave = MAX(usage->last_wave, fanner->members[member].wave);
    }
}

static bool is_own_variable(const Operands *operands, int held) {
    for (int i = 0; operands->variables && i < operands->count; i++)
        if (operands->held[i] == held) return operands->variables[i] != NO_VARIABLE;
    return false;
}

static bool add_to_column(const Fanner *fanner, Fan *fan, int member) {
    Member *column = &fanner->members[column_of(fanner, member)];
    Wave *wave = &fan->waves.items[column->wave];
    if (!column->place && !LIST_PUSH(fanner->cx, wave->columns, (Body){0})) return false;
    if (!column->place) column->place = wave->columns.count;
    Action action = fanner->actions[member];
    HeldList drops = action.drops;
    action.drops = (HeldList){0};
    for (int i = 0; i < drops.count; i++) {
        const ValueUse *usage = &fanner->usages[drops.items[i]];
        HeldList *list = &action.drops;
        if (maker_of(fanner, drops.items[i]) != OUTSIDE && usage->is_shared)
            list = &fan->waves.items[usage->last_wave].drops;
        if (maker_of(fanner, drops.items[i]) == OUTSIDE && !is_own_variable(&action.operands, drops.items[i]))
            list = &fan->drops;
        if (!LIST_PUSH(fanner->cx, *list, drops.items[i])) return false;
    }
    return LIST_PUSH(fanner->cx, wave->columns.items[column->place - 1].actions, action);
}

static bool add_fan(Fanner *fanner, Action *actions, int count) {
    int *widths = NEW_ARRAY(fanner->scratch, int, count), wave_count = 0, widest = 0;
    fanner->actions = actions;
    fanner->members = NEW_ARRAY(fanner->scratch, Member, count);
    if (!widths || !fanner->members) return false;
    for (int i = 0; i < count; i++) note_results(fanner, i);
    for (int i = 0; i < count; i++) place_member(fanner, i);
    for (int i = 0; i < count; i++) {
        int wave = fanner->members[i].wave;
        note_reads(fanner, i);
        widths[wave] += column_of(fanner, i) == i;
        widest = MAX(widest, widths[wave]);
        wave_count = MAX(wave_count, wave + 1);
    }
    if (widest < FEWEST_COLUMNS) return true;
    Fan *fan = NEW(fanner->cx, Fan);
    for (int i = 0; fan && i < wave_count; i++)
        if (!LIST_PUSH(fanner->cx, fan->waves, (Wave){.number = fanner->procedure->wave_count++}))
            return false;
    for (; fan && fan->action_count < count; fan->action_count++)
        if (!add_to_column(fanner, fan, fan->action_count)) return false;
    actions->fan = fan;
    return fan != NULL;
}

static bool add_fans_within(Fanner *fanner, Body *body) {
    Action *actions = body->actions.items;
    for (int first = 0, end; first < body->actions.count; first = end + 1) {
        for (end = first; end < body->actions.count && may_fan(&actions[end]);) end++;
        if (end - first >= FEWEST_COLUMNS && !add_fan(fanner, actions + first, end - first)) return false;
        for (int i = 0;
             end < body->actions.count && actions[end].bodies && i < actions[end].node->subgraph_count; i++)
            if (!add_fans_within(fanner, &actions[end].bodies[i])) return false;
    }
    return true;
}

bool add_fans(Context *cx, Context *scratch, Procedure *procedure) {
    Fanner fanner = {cx, scratch, procedure, .usages = NEW_ARRAY(scratch, ValueUse, procedure->held_count)};
    return fanner.usages && add_fans_within(&fanner, &procedure->main);
}
