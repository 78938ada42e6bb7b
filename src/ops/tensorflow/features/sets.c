/* Sets, which lie along the last axis of a dense or a sparse tensor. */
#include <stdlib.h>

#include "ops/tensorflow/features/features.h"

/* The values of two inputs as one list, in scratch. */
static bool join_values(Hosting *hosting, const Tensor *a, const Tensor *b, Tensor *joined) {
    if (a->dtype != b->dtype)
        return host_fail(hosting, "cannot compare %s and %s", dtype_name(a->dtype), dtype_name(b->dtype));
    int64_t count = tensor_count(a) + tensor_count(b);
    char *elements = host_scratch(hosting, count, (size_t)dtype_size(a->dtype));
    if (!elements) return false;
    copy_run(elements, a->data, tensor_bytes(a));
    copy_run(elements + tensor_bytes(a), b->data, tensor_bytes(b));
    *joined = (Tensor){a->dtype, {1, {count}}, elements};
    return true;
}

bool tf_list_difference(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0], *unwanted = hosting->inputs[1];
    DType index_dtype = attribute_dtype(hosting, "out_idx", FUSEL_INT32);
    int64_t *kept = HOST_SCRATCH(hosting, int64_t, tensor_count(x)), count = 0,
            first = tensor_count(unwanted);
    Tensor all;
    Distinct distinct;
    if (!kept || !host_expect_rank(hosting, 0, 1) || !host_expect_rank(hosting, 1, 1) ||
        !join_values(hosting, unwanted, x, &all) ||
        !host_distinct(hosting, &all, 0, DISTINCT_EVERY_NAN, &distinct))
        return false;
    for (int64_t i = 0; i < x->shape.dims[0]; i++)
        if (distinct.firsts[distinct.groups[first + i]] >= first) kept[count++] = i;
    return host_pick(hosting, 0, x, 0, kept, count) && host_put_list(hosting, 1, index_dtype, kept, count);
}

typedef struct SetMember {
    int64_t set;   /* its number, in row-major order */
    int64_t rank;  /* of its value among all */
    int64_t place; /* of that among the values of both operands */
    int sides;     /* bit i: operand i has it */
} SetMember;

typedef struct Sets {
    Shape shape; /* without the last axis */
    Tensor values;
    SetMember *members; /* rising, and each once */
    int64_t count;
} Sets;

/* A dense operand has no indices. */
static bool read_operand(Hosting *hosting, int input, bool is_sparse, SparseTensor *x) {
    const Tensor *dense = hosting->inputs[input];
    *x = (SparseTensor){tensor_count(dense), NULL, dense, dense->shape};
    return (!is_sparse || read_sparse(hosting, input, input + 1, input + 2, x)) &&
           (x->shape.rank >= 2 || host_fail(hosting, "sets must have a rank of at least 2"));
}

static bool add_members(Hosting *hosting, Sets *sets, const SparseTensor *x, const int64_t *ranks, int side) {
    for (int64_t i = 0; i < x->count; i++, sets->count++) {
        int64_t set = x->indices ? 0 : i / x->shape.dims[x->shape.rank - 1];
        for (int axis = 0; x->indices && axis < sets->shape.rank; axis++) {
            int64_t index = x->indices[i * x->shape.rank + axis];
            if ((uint64_t)index >= (uint64_t)x->shape.dims[axis])
                return host_fail(hosting, "an index is out of bounds");
            set = set * x->shape.dims[axis] + index;
        }
        sets->members[sets->count] = (SetMember){set, ranks[sets->count], sets->count, 1 << side};
    }
    return true;
}

static int compare_members(const void *left, const void *right) {
    const SetMember *a = left, *b = right;
    return a->set != b->set ? (a->set > b->set) - (a->set < b->set)
                            : (a->rank > b->rank) - (a->rank < b->rank);
}

static bool gather_sets(Hosting *hosting, const SparseTensor *a, const SparseTensor *b, Sets *sets) {
    Shape other = b->shape;
    Distinct distinct;
    *sets = (Sets){a->shape, .members = HOST_SCRATCH(hosting, SetMember, a->count + b->count)};
    sets->shape.rank--;
    other.rank--;
    if (!shape_equal(&sets->shape, &other) || shape_count(&other) < 0)
        return host_fail(hosting, "sets of shapes %s and %s do not suit each other",
                         shape_text(&a->shape).text, shape_text(&b->shape).text);
    if (!sets->members || !join_values(hosting, a->values, b->values, &sets->values) ||
        !host_distinct(hosting, &sets->values, 0, DISTINCT_SORTED, &distinct) ||
        !add_members(hosting, sets, a, distinct.groups, 0) ||
        !add_members(hosting, sets, b, distinct.groups, 1))
        return false;
    qsort(sets->members, (size_t)sets->count, sizeof *sets->members, compare_members);
    int64_t count = 0;
    for (int64_t i = 0; i < sets->count; i++) {
        if (!count || compare_members(&sets->members[count - 1], &sets->members[i]))
            sets->members[count++] = sets->members[i];
        sets->members[count - 1].sides |= sets->members[i].sides;
    }
    sets->count = count;
    return true;
}

/* The variant says which operands are sparse, a bit for each. */
bool tf_set_operation(Hosting *hosting) {
    static const char *const operations[] = {"union", "a-b", "b-a",
                                             "intersection"}; /* by the sides that they keep */
    const char *operation = attribute_string(hosting, "set_operation", "");
    int sparse = hosting->node->op->variant, sides = 0;
    while (sides < COUNT_OF(operations) && strcmp(operation, operations[sides]) != 0) sides++;
    if (sides == COUNT_OF(operations)) return host_fail(hosting, "its set_operation is not valid");
    SparseTensor a, b;
    Sets sets;
    if (!read_operand(hosting, 0, sparse & 1, &a) ||
        !read_operand(hosting, sparse & 1 ? 3 : 1, sparse & 2, &b) || !gather_sets(hosting, &a, &b, &sets))
        return false;
    int64_t last = sets.shape.rank, count = 0, *picks = HOST_SCRATCH(hosting, int64_t, sets.count);
    int64_t *index = host_output(hosting, 0, FUSEL_INT64, MATRIX_OF(sets.count, last + 1));
    if (!picks || !index) return false;
    a.shape.dims[last] = 0;
    for (int64_t i = 0, previous = -1; i < sets.count; i++) {
        SetMember member = sets.members[i];
        if (sides && member.sides != sides) continue;
        index[last] = member.set == previous ? index[-1] + 1 : 0;
        a.shape.dims[last] = MAX(a.shape.dims[last], index[last] + 1);
        previous = member.set;
        for (int64_t axis = last - 1; axis >= 0; member.set /= a.shape.dims[axis--])
            index[axis] = member.set % a.shape.dims[axis];
        picks[count++] = member.place;
        index += last + 1;
    }
    host_shrink(hosting, 0, MATRIX_OF(count, last + 1));
    return host_pick(hosting, 1, &sets.values, 0, picks, count) &&
           host_put_list(hosting, 2, FUSEL_INT64, a.shape.dims, a.shape.rank);
}

bool tf_set_size(Hosting *hosting) {
    SparseTensor x;
    Sets sets;
    if (!read_operand(hosting, 0, true, &x) ||
        !gather_sets(hosting, &x,
                     &(SparseTensor){.values = &(Tensor){x.values->dtype, .shape.rank = 1}, .shape = x.shape},
                     &sets))
        return false;
    int32_t *sizes = host_zeros(hosting, 0, FUSEL_INT32, &sets.shape);
    for (int64_t i = 0; sizes && i < sets.count; i++) sizes[sets.members[i].set]++;
    return sizes != NULL;
}
