/* The order in which steps run. Steps that can share a chain are brought together: a step's level counts the
 * times that data must pass through memory to reach it, and a chain is the steps of one level and shape. */
#include <string.h>

#include "base/numbers.h"
#include "engines/vm/compiler.h"

static bool find_uses(VmCompiler *compiler, const Step *step) {
    Use *uses = NEW_ARRAY(compiler->work, Use, step->operand_count);
    for (int i = 0; uses && i < step->operand_count; i++) {
        Note *operand = note_of(compiler, step->operands[i]);
        uses[i] = (Use){.reader = step, .operand = i, .next = operand->uses};
        operand->uses = &uses[i];
    }
    return uses != NULL;
}

static void take_earliest_level(VmCompiler *compiler, const Step *step) {
    Note *note = note_of(compiler, step);
    note->level = note->chained;
    for (int i = 0; i < step->operand_count; i++) {
        const Note *operand = note_of(compiler, step->operands[i]);
        bool same_level = step->kind == STEP_BROADCAST || (note->chained && operand->chained);
        note->level = MAX(note->level, operand->level + !same_level);
    }
}

/* A step that only one later chain reads is better computed there, and never stored. */
static void sink_into_readers(VmCompiler *compiler, Note *note) {
    if (!note->chained || !note->uses) return;
    int level = note_of(compiler, note->uses->reader)->level;
    for (const Use *use = note->uses; use; use = use->next) {
        const Note *reader = note_of(compiler, use->reader);
        if (!reader->chained || reader->level != level) return;
    }
    note->level = level;
}

/* A stable counting sort. */
static bool sort_by_level(VmCompiler *compiler, const Step **sorted) {
    const Nest *nest = &compiler->program->nest;
    int *starts = NEW_ARRAY(compiler->work, int, nest->steps.count + 2);
    if (!starts) return false;
    for (int i = 0; i < nest->steps.count; i++) starts[compiler->notes[i].level + 1]++;
    for (int level = 0; level < nest->steps.count; level++) starts[level + 1] += starts[level];
    for (int i = 0; i < nest->steps.count; i++)
        sorted[starts[compiler->notes[i].level]++] = nest->steps.items[i];
    return true;
}

static bool share_chain(const VmCompiler *compiler, const Step *a, const Step *b) {
    return note_of(compiler, a)->chained && note_of(compiler, b)->chained &&
           memcmp(a->extents, b->extents, compiler->axis_count * sizeof *a->extents) == 0;
}

/* Pulls the members of each chain up behind its first. They need nothing else of their level. */
static void gather_chains(VmCompiler *compiler, const Step **sorted, int count) {
    int turn = 0;
    for (int i = 0; i < count; i++) {
        const Step *head = sorted[i];
        if (!head) continue;
        const Note *first = note_of(compiler, head);
        for (int j = i, chain = turn; j < count && (j == i || first->chained); j++) {
            if (!sorted[j]) continue;
            Note *note = note_of(compiler, sorted[j]);
            if (note->level != first->level) break;
            if (j > i && !share_chain(compiler, head, sorted[j])) continue;
            note->chain = chain;
            note->turn = turn;
            compiler->order[turn++] = sorted[j];
            sorted[j] = NULL;
        }
    }
}

/* Whether a micro-op can read it from memory at no cost: it is there anyway. */
static bool waits_in_memory(const VmCompiler *compiler, const Step *step, int chain) {
    const Note *note = note_of(compiler, step);
    return !note->chained || note->chain != chain || note->uses->next;
}

/* Of two operands that a chain computes, one must wait in a spill area for the other. A plain product need
 * not. */
static bool can_merge(const VmCompiler *compiler, const Step *product, int chain) {
    const Note *note = note_of(compiler, product);
    return note->chained && note->chain == chain && product->prim == PRIM_MUL && !note->uses->next &&
           waits_in_memory(compiler, product->operands[0], chain) &&
           waits_in_memory(compiler, product->operands[1], chain);
}

/* Moves such a product to just before its reader. */
static void merge_product(VmCompiler *compiler, const Step *reader) {
    const Note *note = note_of(compiler, reader);
    if (!note->chained || !compiler->loops->chain->with_product[reader->prim][FORM_BLOCK]) return;
    const Step *a = reader->operands[0], *b = reader->operands[1];
    const Step *product = can_merge(compiler, a, note->chain) ? a : b;
    const Note *other = note_of(compiler, product == a ? b : a);
    if (!can_merge(compiler, product, note->chain) || !other->chained || other->chain != note->chain) return;
    Note *moved = note_of(compiler, product);
    for (; moved->turn < note->turn - 1; moved->turn++) {
        compiler->order[moved->turn] = compiler->order[moved->turn + 1];
        note_of(compiler, compiler->order[moved->turn])->turn--;
    }
    compiler->order[moved->turn] = product;
    moved->merged = true;
}

bool order_steps(VmCompiler *compiler) {
    const Nest *nest = &compiler->program->nest;
    int count = nest->steps.count;
    const Step **sorted = NEW_ARRAY(compiler->work, const Step *, count);
    compiler->order = NEW_ARRAY(compiler->work, const Step *, count);
    compiler->notes = NEW_ARRAY(compiler->work, Note, count);
    if (!sorted || !compiler->order || !compiler->notes) return false;
    for (int i = 0; i < count; i++) {
        if (!find_uses(compiler, nest->steps.items[i])) return false;
        compiler->notes[i].chained = step_can_be_chained(compiler->loops->chain, nest->steps.items[i]);
        take_earliest_level(compiler, nest->steps.items[i]);
    }
    for (int i = count - 1; i >= 0; i--) sink_into_readers(compiler, &compiler->notes[i]);
    if (!sort_by_level(compiler, sorted)) return false;
    gather_chains(compiler, sorted, count);
    for (int i = 0; i < count; i++) merge_product(compiler, compiler->order[i]);
    return true;
}

/* A chain stores a value as soon as it has made it. */
static int turn_of_store(const VmCompiler *compiler, const Step *store) {
    const Note *operand = note_of(compiler, store->operands[0]);
    return operand->chained ? operand->turn : note_of(compiler, store)->turn;
}

bool load_is_overwritten(const VmCompiler *compiler, const Step *load) {
    const Nest *nest = &compiler->program->nest;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *store = nest->steps.items[i];
        if (store->kind != STEP_STORE || store->address.buffer != load->address.buffer) continue;
        for (const Use *use = note_of(compiler, load)->uses; use; use = use->next) {
            bool only_passes_on = use->reader->kind == STEP_BROADCAST || use->reader == store;
            if (only_passes_on || note_of(compiler, use->reader)->turn > turn_of_store(compiler, store))
                return true;
        }
    }
    return false;
}
