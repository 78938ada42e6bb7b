#include "ops/host/counts.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/numbers.h"
#include "ops/host/dense.h"

/* Skips eight zeros at a time, and has no branch on a single element. */
static int64_t list_set_bytes(const uint8_t *bytes, int64_t total, int64_t *places) {
    int64_t count = 0, at = 0;
    for (uint64_t word; total - at >= 8; at += 8) {
        memcpy(&word, bytes + at, sizeof word);
        for (int i = 0; word && i < 8; i++) {
            places[count] = at + i;
            count += bytes[at + i] != 0;
        }
    }
    for (; at < total; at++)
        if (bytes[at]) places[count++] = at;
    return count;
}

#define LIST_SET(Type)                                   \
    for (int64_t at = 0; at < total; at++) {             \
        places[*count] = at;                             \
        *count += ((const Type *)tensor->data)[at] != 0; \
    }

int64_t *host_nonzero(Hosting *hosting, int input, int64_t *count) {
    const Tensor *tensor = hosting->inputs[input];
    int64_t total = tensor_count(tensor), *places = HOST_SCRATCH(hosting, int64_t, total + 1);
    *count = 0;
    if (!places) return NULL;
    if (tensor->dtype == FUSEL_FLOAT32) {
        LIST_SET(float)
    } else if (tensor->dtype == FUSEL_INT64) {
        LIST_SET(int64_t)
    } else if (tensor->dtype == FUSEL_INT32) {
        LIST_SET(int32_t)
    } else {
        const uint8_t *truths = host_elements_as(hosting, input, FUSEL_BOOL);
        if (!truths) return NULL;
        *count = list_set_bytes(truths, total, places);
    }
    return places;
}

/* Replaces each number by its quotient, and stores its remainder. Below 2^32, a product with the reciprocal
 * gives the quotient exactly. */
static void divide_all(int64_t *numbers, int64_t count, int64_t divisor, int64_t *remainders, int64_t step) {
    bool is_small = divisor > 1 && divisor <= UINT32_MAX && numbers[count - 1] <= UINT32_MAX;
    uint64_t reciprocal = UINT64_MAX / (uint64_t)divisor + 1;
    for (int64_t i = 0; i < count; i++) {
        int64_t quotient = is_small ? (int64_t)((unsigned __int128)reciprocal * (uint64_t)numbers[i] >> 64)
                                    : numbers[i] / divisor;
        remainders[i * step] = numbers[i] - quotient * divisor;
        numbers[i] = quotient;
    }
}

bool host_coordinates(Hosting *hosting, int input, bool by_axis) {
    const Shape *shape = &hosting->inputs[input]->shape;
    int64_t count, rank = shape->rank, *places = host_nonzero(hosting, input, &count);
    Shape listed = by_axis ? (Shape){2, {rank, count}} : (Shape){2, {count, rank}};
    int64_t *coordinates = places ? host_output(hosting, 0, FUSEL_INT64, &listed) : NULL;
    if (!coordinates || !count || !rank) return coordinates != NULL;
    int64_t element_step = by_axis ? 1 : rank, axis_step = by_axis ? count : 1;
    for (int64_t axis = rank - 1; axis > 0; axis--)
        divide_all(places, count, shape->dims[axis], coordinates + axis * axis_step, element_step);
    for (int64_t i = 0; i < count; i++) coordinates[i * element_step] = places[i];
    return true;
}

/* A tensor as [outer, extent, a run of bytes]. */
typedef struct Slices {
    const char *data;
    DType dtype;
    int64_t outer, extent, inner, run_bytes;
} Slices;

static Slices slices_along(const Tensor *tensor, int axis) {
    const Shape *shape = &tensor->shape;
    int64_t inner = axes_volume(shape->dims, axes_between(axis + 1, shape->rank));
    return (Slices){tensor->data,      tensor->dtype, inner ? axes_volume(shape->dims, ALL_AXES(axis)) : 0,
                    shape->dims[axis], inner,         inner * dtype_size(tensor->dtype)};
}

typedef struct Picking {
    Slices slices;
    const int64_t *picks;
    int64_t count;
    char *to;
} Picking;

#define PICK_RUNS(bytes) \
    for (int64_t i = first; i < end; i++) memcpy(to + i * (bytes), from + picks[i] * (bytes), bytes)

static void pick_range(void *argument, int64_t first, int64_t end) {
    const Picking *picking = argument;
    const int64_t *picks = picking->picks, bytes = picking->slices.run_bytes;
    for (int64_t row = 0; row < picking->slices.outer; row++) {
        const char *from = picking->slices.data + row * picking->slices.extent * bytes;
        char *to = picking->to + row * picking->count * bytes;
        if (bytes == 4) PICK_RUNS(4);
        if (bytes == 8) PICK_RUNS(8);
        for (int64_t i = first; bytes != 4 && bytes != 8 && i < end; i++) {
            prefetch_row(from + picks[MIN(i + ROWS_AHEAD, end - 1)] * bytes, bytes);
            copy_run(to + i * bytes, from + picks[i] * bytes, bytes);
        }
    }
}

bool host_pick(Hosting *hosting, int output, const Tensor *tensor, int axis, const int64_t *picks,
               int64_t count) {
    Shape shape = tensor->shape;
    shape.dims[axis] = count;
    Picking picking = {slices_along(tensor, axis), picks, count,
                       host_output(hosting, output, tensor->dtype, &shape)};
    if (picking.to && count)
        host_share(hosting, count, picking.slices.outer * count * (1 + picking.slices.run_bytes / 8),
                   pick_range, &picking);
    return picking.to != NULL;
}

bool host_put_list(Hosting *hosting, int output, DType dtype, const int64_t *items, int64_t count) {
    if (!host_wants(hosting, output)) return true;
    if (dtype != FUSEL_INT32 && dtype != FUSEL_INT64)
        return host_fail(hosting, "indices must be int32 or int64");
    void *list = host_output(hosting, output, dtype, &(Shape){1, {count}});
    if (list && dtype == FUSEL_INT64) memcpy(list, items, (size_t)count * sizeof *items);
    for (int64_t i = 0; list && dtype == FUSEL_INT32 && i < count; i++)
        ((int32_t *)list)[i] = (int32_t)items[i];
    return list != NULL;
}

/* Distinct slices */

#define NAN_KEY UINT64_MAX
#define SIGN_BIT (UINT64_C(1) << 63)

/* Keys are equal, and ordered, as the numbers are. */
static inline uint64_t key_of(DType dtype, const void *data, int64_t at) {
    if (dtype == FUSEL_INT64) return (uint64_t)((const int64_t *)data)[at] ^ SIGN_BIT;
    if (dtype == FUSEL_INT32) return (uint64_t)(int64_t)((const int32_t *)data)[at] ^ SIGN_BIT;
    Scalar element = scalar_load(dtype, data, at);
    if (dtype_is(dtype, KIND_SIGNED)) return (uint64_t)scalar_to_int(dtype, element) ^ SIGN_BIT;
    if (!dtype_is(dtype, KIND_FLOAT)) return element.bits;
    Scalar wide = {.as_FLOAT64 = scalar_to_double(dtype, element) + 0.0}; /* which makes -0 positive */
    if (wide.as_FLOAT64 != wide.as_FLOAT64) return NAN_KEY;
    return wide.bits & SIGN_BIT ? ~wide.bits : wide.bits | SIGN_BIT;
}

/* The keys of each slice, one slice after another. */
typedef struct SliceKeys {
    uint64_t *keys;
    int64_t length;
} SliceKeys;

static int compare_strings(const void *a, const void *b, void *handles) {
    return bytes_compare(string_at(handles, *(const int64_t *)a), string_at(handles, *(const int64_t *)b));
}

/* Equal strings may have different handles, so each is replaced by the first one that spells it. */
static bool merge_strings(Hosting *hosting, uint64_t *keys, int64_t count) {
    Context scratch = {.error = hosting->cx->error};
    Map firsts = {0};
    for (int64_t i = 0; i < count && context_ok(&scratch); i++) {
        Bytes string = string_at(keys, i);
        const uint64_t *first = map_get(&firsts, string.data, string.size);
        if (first)
            keys[i] = *first;
        else
            map_put(&scratch, &firsts, string.data, string.size, &keys[i]);
    }
    context_release(&scratch);
    return context_ok(hosting->cx);
}

/* Or, where their order counts, by its rank among them. */
static bool rank_strings(Hosting *hosting, uint64_t *keys, int64_t count) {
    int64_t *order = HOST_SCRATCH(hosting, int64_t, count);
    uint64_t *handles = HOST_SCRATCH(hosting, uint64_t, count);
    if (!order || !handles) return false;
    memcpy(handles, keys, (size_t)count * sizeof *keys);
    for (int64_t i = 0; i < count; i++) order[i] = i;
    qsort_r(order, (size_t)count, sizeof *order, compare_strings, handles);
    for (int64_t i = 0, rank = 0; i < count; i++) {
        rank += i && compare_strings(&order[i - 1], &order[i], handles);
        keys[order[i]] = (uint64_t)rank;
    }
    return true;
}

static bool find_keys(Hosting *hosting, const Slices *slices, bool ordered, SliceKeys *found) {
    found->length = slices->outer * slices->inner;
    uint64_t *key = found->keys = HOST_SCRATCH(hosting, uint64_t, slices->extent * found->length);
    if (!key) return false;
    if (found->length == 1) {
        for (int64_t slice = 0; slice < slices->extent; slice++)
            *key++ = key_of(slices->dtype, slices->data, slice);
    } else {
        for (int64_t slice = 0; slice < slices->extent; slice++)
            for (int64_t row = 0; row < slices->outer; row++)
                for (int64_t i = 0; i < slices->inner; i++)
                    *key++ = key_of(slices->dtype, slices->data,
                                    (row * slices->extent + slice) * slices->inner + i);
    }
    return slices->dtype != FUSEL_STRING ||
           (ordered ? rank_strings : merge_strings)(hosting, found->keys, key - found->keys);
}

static int compare_slices(const void *a, const void *b, void *context) {
    const SliceKeys *all = context;
    const uint64_t *first = all->keys + *(const int64_t *)a * all->length;
    const uint64_t *second = all->keys + *(const int64_t *)b * all->length;
    for (int64_t i = 0; i < all->length; i++)
        if (first[i] != second[i]) return first[i] < second[i] ? -1 : 1;
    return 0;
}

static bool group_slices(Hosting *hosting, SliceKeys *all, int64_t extent, bool nan_is_alone,
                         Distinct *distinct) {
    int64_t room = 16;
    while (room < 2 * extent) room *= 2;
    int64_t *table = HOST_SCRATCH(hosting, int64_t, room); /* a group's number plus one, or 0 */
    if (!table) return false;
    memset(table, 0, (size_t)room * sizeof *table);
    for (int64_t slice = 0; slice < extent; slice++) {
        uint64_t hash = 0;
        bool is_alone = false;
        for (const uint64_t *key = all->keys + slice * all->length;
             key < all->keys + (slice + 1) * all->length; key++) {
            hash = hash_word(hash_word(hash, *key), 0);
            is_alone |= nan_is_alone && *key == NAN_KEY;
        }
        int64_t at = (int64_t)(hash & (uint64_t)(room - 1));
        while (!is_alone && table[at] && compare_slices(&distinct->firsts[table[at] - 1], &slice, all))
            at = (at + 1) & (room - 1);
        int64_t group = is_alone || !table[at] ? distinct->count : table[at] - 1;
        if (group == distinct->count) {
            distinct->firsts[distinct->count] = slice;
            distinct->sizes[distinct->count++] = 0;
        }
        if (!is_alone) table[at] = group + 1;
        distinct->sizes[group]++;
        distinct->groups[slice] = group;
    }
    return true;
}

/* The same for single keys, as ids are. Whether a key is new cannot be foreseen, so no branch asks that. */
static bool group_keys(Hosting *hosting, const uint64_t *keys, int64_t extent, Distinct *distinct) {
    int64_t room = 16, count = 0;
    while (room < 4 * extent) room *= 2;
    uint32_t *table = HOST_SCRATCH(hosting, uint32_t, room);       /* a group's number plus one, or 0 */
    uint64_t *known = HOST_SCRATCH(hosting, uint64_t, extent + 1); /* by that; the first is the key at hand */
    if (!table || !known) return false;
    memset(table, 0, (size_t)room * sizeof *table);
    memset(distinct->sizes, 0, (size_t)extent * sizeof *distinct->sizes);
    for (int64_t slice = 0; slice < extent; slice++) {
        uint64_t key = known[0] = known[count + 1] = keys[slice], at = hash_word(hash_word(0, key), 0);
        while (known[table[at &= (uint64_t)room - 1]] != key) at++;
        int64_t is_new = table[at] == 0;
        distinct->firsts[count] = slice;
        count += is_new;
        table[at] |= (uint32_t)(count & -is_new);
        distinct->groups[slice] = table[at] - 1;
        distinct->sizes[table[at] - 1]++;
    }
    distinct->count = count;
    return true;
}

static bool sort_groups(Hosting *hosting, SliceKeys *all, int64_t extent, Distinct *distinct) {
    int64_t *ranks = HOST_SCRATCH(hosting, int64_t, distinct->count);
    if (!ranks) return false;
    qsort_r(distinct->firsts, (size_t)distinct->count, sizeof(int64_t), compare_slices, all);
    for (int64_t i = 0; i < distinct->count; i++) {
        ranks[distinct->groups[distinct->firsts[i]]] = i;
        distinct->sizes[i] = 0;
    }
    for (int64_t slice = 0; slice < extent; slice++) {
        distinct->groups[slice] = ranks[distinct->groups[slice]];
        distinct->sizes[distinct->groups[slice]]++;
    }
    return true;
}

bool host_distinct(Hosting *hosting, const Tensor *tensor, int axis, unsigned rules, Distinct *distinct) {
    Slices slices = slices_along(tensor, axis);
    SliceKeys all;
    int64_t *lists = HOST_SCRATCH(hosting, int64_t, 3 * slices.extent);
    if (!lists || !find_keys(hosting, &slices, rules & DISTINCT_SORTED, &all)) return false;
    *distinct = (Distinct){0, lists, lists + slices.extent, lists + 2 * slices.extent};
    bool nan_is_alone = rules & DISTINCT_EVERY_NAN && dtype_is(tensor->dtype, KIND_FLOAT);
    bool is_simple = all.length == 1 && !nan_is_alone && slices.extent < UINT32_MAX;
    return (is_simple ? group_keys(hosting, all.keys, slices.extent, distinct)
                      : group_slices(hosting, &all, slices.extent, nan_is_alone, distinct)) &&
           (!(rules & DISTINCT_SORTED) || sort_groups(hosting, &all, slices.extent, distinct));
}
