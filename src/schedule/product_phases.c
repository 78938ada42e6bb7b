/* Splits a nest in two at its products. The stores stay in the second, which computes again whatever it
 * needs that does not come from a product; but a product's own store may be what hands it over. */
#include "schedule/products.h"

typedef struct Half {
    bool after_product;   /* or is one */
    bool after_reduction; /* that follows the products; or is one */
    bool early;           /* the first nest needs it */
    bool handed_over;     /* through memory */
    bool late;            /* the second nest needs it */
    Address memory;
    Step *copy;
} Half;

static void mark_early(const Nest *nest, Half *halves) {
    for (int i = nest->steps.count - 1; i >= 0; i--)
        for (int k = 0; halves[i].early && k < nest->steps.items[i]->operand_count; k++)
            halves[nest->steps.items[i]->operands[k]->index].early = true;
}

/* Whether the step stores a product in its own order, to memory that nothing else in the nest touches. */
static bool can_hand_over(const Nest *nest, const Step *store) {
    const Step *product = store->operands[0];
    if (product->kind != STEP_PRODUCT || store->span != product->span || store->address.buffer->updated)
        return false;
    FOR_EACH_AXIS (axis, store->span)
        if (store->address.view.strides[axis] != product->address.view.strides[axis]) return false;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *other = nest->steps.items[i];
        if (other != store && step_has_address(other) && other->address.buffer == store->address.buffer)
            return false;
    }
    return true;
}

static void reuse_stores(const Nest *nest, Half *halves) {
    int stores = 0;
    for (int i = 0; i < nest->steps.count; i++) stores += nest->steps.items[i]->kind == STEP_STORE;
    for (int i = 0; i < nest->steps.count && stores > 1; i++) {
        const Step *step = nest->steps.items[i];
        Half *value = step->kind == STEP_STORE ? &halves[step->operands[0]->index] : NULL;
        if (!value || !value->handed_over || value->memory.buffer || !can_hand_over(nest, step)) continue;
        value->memory = step->address;
        halves[i].late = false;
        stores--;
    }
}

static void mark_late(const Nest *nest, Half *halves) {
    for (int i = nest->steps.count - 1; i >= 0; i--) {
        const Step *step = nest->steps.items[i];
        Half *half = &halves[i];
        half->late |= step->kind == STEP_STORE;
        half->handed_over |= half->late && half->early && half->after_product && step->kind != STEP_BROADCAST;
        for (int k = 0; half->late && !half->handed_over && k < step->operand_count; k++)
            halves[step->operands[k]->index].late = true;
    }
}

/* An epilogue is quantised while its tiles are at hand, so that bytes are handed over. If that goes by its
 * range, the range is found there. */
static void quantise_early(const Nest *nest, Half *halves, const Step *product) {
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        Half *half = &halves[i];
        if (!half->after_product || step->kind == STEP_PRODUCT) continue;
        for (int k = 0; k < step->operand_count; k++)
            half->after_reduction |= halves[step->operands[k]->index].after_reduction;
        bool makes_codes = step->kind == STEP_COMPUTE && step->prim == PRIM_CAST &&
                           dtype_is_byte(step->dtype) && step->span == product->span &&
                           !step_is_partial(step, nest->extents);
        half->early |= !half->after_reduction && (makes_codes || step_finds_range(step)) &&
                       !step_is_only_stored(nest, step);
        half->after_reduction |= step->kind == STEP_REDUCE;
    }
    mark_early(nest, halves);
}

/* The first nest ends with the products, if anything follows them; else with the first of several; else with
 * the `a` of the only one. */
static void choose_halves(const Nest *nest, Half *halves) {
    Step *const *steps = nest->steps.items;
    int count = nest->steps.count, products = 0, first = 0;
    for (int i = 0; i < count; i++) {
        halves[i].after_product = halves[i].early = steps[i]->kind == STEP_PRODUCT;
        if (halves[i].early && !products++) first = i;
        for (int k = 0; k < steps[i]->operand_count; k++)
            halves[i].after_product |= halves[steps[i]->operands[k]->index].after_product;
    }
    mark_early(nest, halves);
    bool has_epilogue = products == 1 && !step_is_computed(steps[first]->operands[0]);
    for (int i = 0; i < count; i++)
        has_epilogue |= steps[i]->kind == STEP_STORE && !halves[steps[i]->operands[0]->index].early;
    if (has_epilogue) {
        quantise_early(nest, halves, steps[first]);
    } else {
        int last = products > 1 ? first : steps[first]->operands[0]->index;
        for (int i = 0; i < count; i++) halves[i].early = i == last;
        halves[last].handed_over = true;
        mark_early(nest, halves);
    }
    mark_late(nest, halves);
    reuse_stores(nest, halves);
}

static bool copy_step(Context *cx, Half *halves, const Step *step, Nest *nest) {
    Step *copy = halves[step->index].copy = nest_append(cx, nest, step_clone(cx, step));
    for (int k = 0; copy && k < step->operand_count; k++)
        copy->operands[k] = halves[step->operands[k]->index].copy;
    return copy;
}

static bool build_halves(Context *cx, const Nest *nest, Half *halves, KernelList *list, Nests *phases) {
    Nest first = nest_like(nest), second = first;
    for (int i = 0; i < nest->steps.count; i++) {
        Half *half = &halves[i];
        if (half->early && !copy_step(cx, halves, nest->steps.items[i], &first)) return false;
        if (!half->handed_over) continue;
        if (!(half->memory.buffer ||
              address_for_step(cx, list, half->copy, nest->axis_count, &half->memory)) ||
            !nest_append(cx, &first, step_storing(cx, half->copy, &half->memory)))
            return false;
    }
    for (int i = 0; i < nest->steps.count; i++) {
        Half *half = &halves[i];
        if (half->handed_over)
            half->copy = nest_append(cx, &second, step_loading(cx, half->copy, &half->memory));
        if (half->handed_over ? !half->copy
                              : half->late && !copy_step(cx, halves, nest->steps.items[i], &second))
            return false;
    }
    return LIST_PUSH(cx, *phases, first) && LIST_PUSH(cx, *phases, second);
}

bool split_at_products(Context *cx, const Nest *nest, KernelList *list, Nests *phases) {
    Context scratch = {.error = cx->error};
    Half *halves = NEW_ARRAY(&scratch, Half, nest->steps.count);
    if (halves) choose_halves(nest, halves);
    bool done = halves && build_halves(cx, nest, halves, list, phases);
    context_release(&scratch);
    return done;
}
