/* An element's number is a numeral whose digits are its indices. A view passes through another exactly when
 * none of its moves carries from one digit into the next. */
#include "graph/compose.h"

#include "base/numbers.h"

View view_dense(const Shape *shape) {
    View view = {0};
    shape_strides(shape, view.strides);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == 1) view.strides[axis] = 0;
    return view;
}

bool view_is_dense(const View *view, const Shape *shape) {
    int64_t expected = 1;
    for (int axis = shape->rank - 1; axis >= 0; expected *= shape->dims[axis--])
        if (shape->dims[axis] > 1 && view->strides[axis] != expected) return false;
    return view->term_count == 0;
}

/* Widens [reach[0], reach[1]] by `stride` times every number in [first, last]. False on overflow. */
static bool extend(int64_t reach[2], int64_t stride, int64_t first, int64_t last) {
    int64_t a, b;
    return !__builtin_mul_overflow(stride, first, &a) && !__builtin_mul_overflow(stride, last, &b) &&
           !__builtin_add_overflow(reach[0], MIN(a, b), &reach[0]) &&
           !__builtin_add_overflow(reach[1], MAX(a, b), &reach[1]);
}

bool view_is_inside(const View *view, const Shape *shape, int64_t count) {
    int64_t reach[2] = {view->offset, view->offset};
    for (int axis = 0; axis < shape->rank; axis++)
        if (!extend(reach, view->strides[axis], 0, shape->dims[axis] - 1)) return false;
    for (int i = 0; i < view->term_count; i++)
        if (!extend(reach, view->terms[i].scale, view->terms[i].lowest, view->terms[i].highest)) return false;
    return reach[0] >= 0 && reach[1] < count;
}

static void add_term(HeldView *held, PositionTerm term) {
    if (term.scale) held->terms[held->view.term_count++] = term;
}

void view_of_slice(const Slice *slice, const Shape *shape, HeldView *result) {
    View *view = &result->view;
    *view = view_dense(shape);
    view->terms = result->terms;
    for (int axis = 0; axis < shape->rank; axis++) {
        const struct SliceAxis *part = &slice->axes[axis];
        int64_t stride = view->strides[axis], start = part->start, span = part->step * (part->count - 1);
        int64_t lowest = MAX(-span, 0), highest = shape->dims[axis] - 1 - MAX(span, 0);
        if (part->position >= 0 && lowest == highest)
            start = lowest;
        else if (part->position >= 0)
            add_term(result, (PositionTerm){part->position, stride, lowest - start, highest - start});
        view->offset += start * stride;
        view->strides[axis] = part->count > 1 ? part->step * stride : 0;
    }
}

/* Digits from the least significant up: how many values each takes, and its stride in the result. */
typedef struct Digits {
    int count;
    struct Digit {
        int64_t radix, stride;
        int64_t start;    /* its value at the outer view's first element */
        int64_t reach[2]; /* its least and greatest value */
    } items[MAX_RANK];
} Digits;

/* Follows a move of `stride` elements from `first`, repeated up to `times`; gives the result's stride. */
static int64_t follow(Digits *digits, int64_t first, int64_t stride, int64_t times) {
    if (stride == 0) return 0;
    int64_t moved = 0, rest = first + stride;
    for (struct Digit *digit = digits->items; digit < digits->items + digits->count; digit++) {
        int64_t change = rest % digit->radix - digit->start;
        rest /= digit->radix;
        if (!extend(digit->reach, change, 0, times)) digit->reach[0] = INT64_MIN;
        moved += change * digit->stride;
    }
    return moved;
}

/* Rewrites `outer` in the digits' strides. False if a move carries. */
static bool translate(const View *outer, const Shape *shape, Digits *digits, HeldView *result) {
    View *view = &result->view;
    *view = (View){.terms = result->terms};
    int64_t first = outer->offset;
    for (int i = 0; i < outer->term_count; i++) first += outer->terms[i].scale * outer->terms[i].lowest;
    int64_t rest = first;
    for (struct Digit *digit = digits->items; digit < digits->items + digits->count; digit++) {
        digit->reach[0] = digit->reach[1] = digit->start = rest % digit->radix;
        rest /= digit->radix;
        view->offset += digit->start * digit->stride;
    }
    for (int axis = 0; axis < shape->rank; axis++)
        view->strides[axis] = follow(digits, first, outer->strides[axis], shape->dims[axis] - 1);
    for (int i = 0; i < outer->term_count; i++) {
        PositionTerm term = outer->terms[i];
        term.scale = follow(digits, first, term.scale, term.highest - term.lowest);
        view->offset -= term.scale * term.lowest;
        add_term(result, term);
    }
    for (struct Digit *digit = digits->items; digit < digits->items + digits->count; digit++)
        if (digit->reach[0] < 0 || digit->reach[1] >= digit->radix) return false;
    return true;
}

bool view_compose(const View *outer, const Shape *outer_shape, const View *inner, const Shape *inner_shape,
                  HeldView *result) {
    if (outer->term_count + inner->term_count > MAX_POSITION_TERMS) return false;
    Digits digits;
    digits.count = 0;
    struct Digit *top = NULL;
    for (int axis = inner_shape->rank - 1; axis >= 0; axis--) {
        int64_t extent = inner_shape->dims[axis];
        if (extent == 1) continue;
        /* Where one axis runs on into the next, a carry between them does no harm. */
        if (top && inner->strides[axis] == top->stride * top->radix) {
            top->radix *= extent;
            continue;
        }
        top = &digits.items[digits.count++];
        *top = (struct Digit){.radix = extent, .stride = inner->strides[axis]};
    }
    if (!translate(outer, outer_shape, &digits, result)) return false;
    result->view.offset += inner->offset;
    for (int i = 0; i < inner->term_count; i++) add_term(result, inner->terms[i]);
    return true;
}

Node *view_into_part(const View *view, const Shape *shape, const Node *concat, HeldView *result) {
    int axis = concat->along.axis;
    int64_t row = 1, extent = concat->shape.dims[axis];
    for (int later = axis + 1; later < concat->shape.rank; later++) row *= concat->shape.dims[later];
    Digits digits = {2, {{.radix = extent * row, .stride = 1}, {.radix = concat->count / (extent * row)}}};
    if (view->term_count > MAX_POSITION_TERMS || !translate(view, shape, &digits, result)) return NULL;

    const int64_t *reach = digits.items[0].reach;
    for (int64_t i = 0, start = 0, size; start <= reach[0]; i++, start += size) {
        size = concat->inputs[i]->shape.dims[axis] * row;
        if (reach[1] >= start + size) continue;
        digits.items[1].stride = size;
        translate(view, shape, &digits, result);
        result->view.offset -= start;
        return concat->inputs[i];
    }
    return NULL;
}
