/* Matmul and convolution as steps. Whatever reads one is its epilogue. Its `b` is in memory; so is its `a`,
 * unless the group can compute whole rows of that on the way, which is what chains products. */
#include "base/numbers.h"
#include "fuse/describe_product.h"
#include "fuse/formats.h"
#include "fuse/fusion.h"

enum {
    LONGEST_HELD_ROW = 4096, /* of a chain's result */
    SIBLING_CANDIDATES = 4,
};

static bool is_weight(const Factor *factor) {
    return factor->node->prim == PRIM_CONSTANT && factor->node->constant.lasting && !factor->view.term_count;
}

enum { MATRICES, ROWS, COLUMNS };

static AxisSet axes_along(const Demand *demand, const Coordinates *at, int dim) {
    AxisSet axes = 0;
    FOR_EACH_AXIS (axis, demand->step.span) axes |= at->dim[axis] == dim ? AXIS(axis) : 0;
    return axes;
}

/* Moves an operand on by so many numbers, which may share bytes. */
static void skip_numbers(Factor *factor, int64_t count, int64_t bits) {
    factor->view.offset += bits && bits < 8 ? count / (8 / bits) : count;
}

static bool starts_on_bytes(const Product *product, int64_t column) {
    return (column * product->b_column_stride * product->b_bits |
            column * product->b_zero.column_stride * product->b_zero.bits |
            column * product->b_scale.column_stride * product->b_scale.bits) %
               8 ==
           0;
}

/* If the demand asks once for each row of a range of columns, narrows the product and the map to those. */
static bool take_columns(Demand *demand, const Coordinates *at, int64_t matrices, Product *product,
                         Factor *factors) {
    int64_t width = axes_volume(demand->step.extents, axes_along(demand, at, COLUMNS));
    bool narrows = width < product->c_row_stride;
    if (narrows && (product->method == PRODUCT_DEPTHWISE || product->columns < product->c_row_stride ||
                    !starts_on_bytes(product, at->start[COLUMNS])))
        return false;
    const int64_t strides[] = {[MATRICES] = product->rows * width, [ROWS] = width, [COLUMNS] = 1};
    View *map = &demand->step.address.view, before = *map;
    map->offset = 0;
    FOR_EACH_AXIS (axis, demand->step.span) map->strides[axis] = at->step[axis] * strides[at->dim[axis]];
    bool in_a_run = true;
    FOR_EACH_AXIS (axis, axes_along(demand, at, COLUMNS)) in_a_run &= map->strides[axis] < width;
    if (!in_a_run || !demand_covers(demand, matrices * strides[MATRICES])) {
        *map = before;
        return false;
    }
    if (!narrows) return true;
    product->columns = product->c_row_stride = width;
    product->c_batch_stride = strides[MATRICES];
    int64_t start = at->start[COLUMNS];
    skip_numbers(&factors[1], start * product->b_column_stride, product->b_bits);
    skip_numbers(&factors[product->b_zero.operand], start * product->b_zero.column_stride,
                 product->b_zero.bits);
    skip_numbers(&factors[product->b_scale.operand], start * product->b_scale.column_stride,
                 product->b_scale.bits);
    return true;
}

/* Whether `a` is better computed by the product's group, some whole rows at a time. */
static bool worth_chaining(const Fusion *fusion, const Demand *demand, const Node *node,
                           const Product *product) {
    const Group *group = demand->group;
    const Node *a = node->inputs[0], *source = without_reshapes(a);
    const NodeFusion *value = value_of(fusion, source);
    if (product_reads_image(product) || product->a_format || product->depth == 1 || group->sealed ||
        group->axis_count == MAX_AXES || product->columns < node->shape.dims[node->shape.rank - 1])
        return false;
    /* A filter of one place may skip pixels. */
    if (a->count / product->depth != node->count / product->columns) return false;
    if ((!prim_is_elementwise(source->prim) && !prim_is_product(source->prim)) || value->needs_memory ||
        value->readers > 1 || value_of(fusion, a)->readers > 1 || (int)value->epoch != group->epoch)
        return false;
    if (demand->step.span & group->depths) return true;
    return product->columns <= LONGEST_HELD_ROW && product_divides_by_rows(product);
}

/* For the first element of each row of an operand that has the product's rows. */
static Demand *demand_for_rows(Fusion *fusion, const Demand *product, int64_t row_length) {
    const Step *step = &product->step;
    Demand *rows = demand_new(fusion->cx, product->group);
    FOR_EACH_AXIS (axis, rows ? step->span & ~product_column_axes(step) : 0)
        demand_set_axis(rows, axis, step->extents[axis],
                        step->address.view.strides[axis] / step->product->c_row_stride * row_length);
    return rows;
}

static bool add_reach(Fusion *fusion, Demand *demand, const Node *node) {
    Step *step = &demand->step;
    if (!matmul_reach(node) || step->product->method != PRODUCT_BY_TILES ||
        step->product->b_format == PRODUCT_FORMAT_BLOCKS)
        return true;
    Demand *reach = demand_for_rows(fusion, demand, 1);
    if (!reach) return false;
    step->operands[step->operand_count++] = &reach->step;
    step->softmax = node->softmax;
    demand_location(fusion, reach, matmul_reach(node));
    return true;
}

static bool chain(Fusion *fusion, Demand *demand, const Node *node) {
    Step *step = &demand->step;
    Group *group = demand->group;
    int64_t depth = step->product->depth;
    Demand *a = demand_for_rows(fusion, demand, depth);
    if (!a) return false;
    group->extents[group->axis_count] = depth;
    step->axes = AXIS(group->axis_count);
    demand_set_axis(a, group->axis_count++, depth, 1);
    group->depths |= step->axes;
    group->held |= step->axes | product_column_axes(step);
    step->product->a_is_tile = true;
    step->operands[0] = &a->step;
    demand_location(fusion, a, node->inputs[0]);
    return add_reach(fusion, demand, node);
}

static bool set_factor(Fusion *fusion, Demand *reader, int index, const Factor *factor) {
    Demand *demand = demand_new(fusion->cx, reader->group);
    Version *version =
        require_memory(fusion, factor->node, reader->group->turn, "a product reads it many times");
    if (!demand || !version || !demand_become(fusion, demand, STEP_FACTOR, factor->node, 0)) return false;
    const View *view = &factor->view;
    demand->step.address =
        (Address){&version->buffer, {view->offset, .term_count = view->term_count, .terms = view->terms}};
    reader->step.operands[index] = &demand->step;
    return true;
}

/* No tile may repeat a product. So it lacks only axes that tiles hold whole, and no chain sums over its rows.
 */
static bool fits_group(const Demand *demand, const Coordinates *at, const Product *product) {
    const Group *group = demand->group;
    AxisSet columns = axes_along(demand, at, COLUMNS);
    if ((demand_free_axes(demand) & ~group->held) || (demand->step.span & ~columns & group->held))
        return false;
    return !(columns & group->held) || product_divides_by_rows(product);
}

static bool widens_bfloat16(const Node *node) {
    while (node->prim == PRIM_VIEW) node = node->inputs[0];
    return node->prim == PRIM_CAST && node->inputs[0]->dtype == FUSEL_BFLOAT16;
}

static int choose_precision(const Fusion *fusion, const Node *node, const Product *product) {
    if (node->dtype != FUSEL_FLOAT32 || !product_suits_bfloat16(product)) return PRODUCT_IN_FULL;
    if (fusion->graph->rounds_products) return PRODUCT_MAY_ROUND;
    bool both = product->b_format == PRODUCT_FORMAT_BFLOAT16 && widens_bfloat16(node->inputs[0]);
    return both ? PRODUCT_OF_BFLOAT16S : PRODUCT_IN_FULL;
}

bool settle_product(Fusion *fusion, Demand *demand, const Node *node) {
    Factor factors[MOST_PRODUCT_OPERANDS], *a = &factors[0], *b = &factors[1];
    Product product = product_find_factors(node, factors);
    int64_t matrices = node->count / (product.rows * product.c_row_stride);
    Coordinates at;
    if (step_is_partial(&demand->step, demand->group->extents) ||
        !demand_coordinates(demand, &(Shape){3, {matrices, product.rows, product.c_row_stride}}, &at) ||
        !fits_group(demand, &at, &product) || !take_columns(demand, &at, matrices, &product, factors))
        return false;
    product_choose_method(&product, node->dtype, is_weight(b));
    /* Its tiles are coarser than was assumed. */
    if (product.method == PRODUCT_BY_WINOGRAD && !fits_group(demand, &at, &product)) return false;
    product.precision = choose_precision(fusion, node, &product);
    demand->step.prim = node->prim;
    demand->step.product = context_copy(fusion->graph->cx, &product, 1, sizeof product);
    if (!demand->step.product || !demand_become(fusion, demand, STEP_PRODUCT, node, MOST_PRODUCT_OPERANDS))
        return false;
    demand->step.operand_count = product_factor_count(&product);
    for (int i = 1; i < product_factor_count(&product); i++)
        if (!set_factor(fusion, demand, i, &factors[i])) return false;
    if (worth_chaining(fusion, demand, node, &product)) return chain(fusion, demand, node);
    if (!set_factor(fusion, demand, 0, a)) return false;
    demand->sibling = value_of(fusion, a->node)->products;
    value_of(fusion, a->node)->products = demand;
    return true;
}

static bool are_siblings(const Step *one, const Step *other) {
    const Product *x = one->product, *y = other->product;
    const View *a = &one->operands[0]->address.view, *b = &other->operands[0]->address.view;
    return a->offset == b->offset && view_terms_equal(a, b) && x->method == y->method && x->rows == y->rows &&
           x->depth == y->depth && x->a_row_stride == y->a_row_stride &&
           step_count(one, MAX_AXES) / x->c_row_stride == step_count(other, MAX_AXES) / y->c_row_stride;
}

/* A tile must then have some of the narrow one's columns, and as many of each like part of the wide one. */
static bool widths_go_together(const Product *wide, const Product *narrow) {
    enum { MOST_PARTS = 8, TILE_COLUMNS = 64 };
    int64_t parts = wide->columns / narrow->columns, rows = product_least_tile_rows(wide);
    if (wide->method != PRODUCT_BY_TILES || wide->batch_rank || wide->columns % narrow->columns ||
        parts > MOST_PARTS)
        return false;
    return ceil_div(wide->rows, rows) * (narrow->columns / TILE_COLUMNS) >= ENOUGH_PRODUCT_TASKS ||
           product_work(wide, rows, (parts + 2) * MIN(narrow->columns, TILE_COLUMNS)) <= SMALL_PRODUCT_WORK;
}

/* A demand like the wide product's, for only the first `width` columns of each row. NULL if no axis ends
 * there. */
static Demand *first_columns(Fusion *fusion, Demand *wide, int64_t width) {
    int64_t parts = wide->step.product->columns / width;
    Coordinates at;
    Shape shape = {3, {wide->step.product->rows, parts, width}};
    Demand *first = demand_coordinates(wide, &shape, &at) ? demand_new(fusion->cx, wide->group) : NULL;
    FOR_EACH_AXIS (axis, first ? wide->step.span : 0)
        if (at.dim[axis] != 1)
            demand_set_axis(first, axis, wide->step.extents[axis],
                            at.step[axis] * (at.dim[axis] ? 1 : width));
    return first;
}

static bool merge_pair(Fusion *fusion, Demand *one, Demand *other) {
    if (!are_siblings(&one->step, &other->step) || demand_free_axes(one) || demand_free_axes(other))
        return false;
    if (one->group == other->group) return true;
    int64_t more = one->step.product->c_row_stride - other->step.product->c_row_stride;
    if (!more) return group_merge(one, other, fusion->limits);
    Demand *wide = more > 0 ? one : other, *narrow = more > 0 ? other : one;
    if (!widths_go_together(wide->step.product, narrow->step.product)) return false;
    Demand *first = first_columns(fusion, wide, narrow->step.product->columns);
    return first && group_merge(first, narrow, fusion->limits);
}

void merge_siblings(Fusion *fusion, const Node *node) {
    for (Demand *demand = value_of(fusion, node)->products; demand; demand = demand->sibling) {
        Demand *other = demand->sibling;
        for (int i = 0; other && i < SIBLING_CANDIDATES; i++, other = other->sibling)
            merge_pair(fusion, demand, other);
    }
}
