/* The strided slice family against a naive model that goes index by index, through the C API. */
#include <string.h>

#include "base/numbers.h"
#include "runtime/call.h"
#include "support/testing.h"
#include "support/text_model.h"

enum { TRIALS = 300, SLOW_TRIALS = 4, LONGEST = 5, MOST_AXES = 4, MOST_ELEMENTS = 1024 };
enum { BEGIN, END, ELLIPSIS, NEW_AXIS, SHRINK, MASKS };

typedef struct Member {
    const char *op;
    const char *inputs[7];
} Member;

enum { READ, GRADIENT, UPDATE, ASSIGN, ASSIGN_RESOURCE, ASSIGN_V2, ASSIGN_D, MEMBERS };
static const Member members[MEMBERS] = {
    {"StridedSlice", {"x", "begin", "end", "strides"}},
    {"StridedSliceGrad", {"shape", "begin", "end", "strides", "value"}},
    {"TensorStridedSliceUpdate", {"x", "begin", "end", "strides", "value"}},
    {"StridedSliceAssign", {"x", "begin", "end", "strides", "value"}},
    {"ResourceStridedSliceAssign", {"x", "begin", "end", "strides", "value"}},
    {"StridedSliceAssignV2", {"x", "value", "begin", "end", "strides", "axes"}},
    {"StridedSliceAssignD", {"x", "value"}},
};

typedef struct Trial {
    int member, length;
    bool spec_is_fed;
    int64_t begin[LONGEST], end[LONGEST], strides[LONGEST], axes[LONGEST], masks[MASKS];
    fusel_tensor x, value;
    uint64_t x_bits[MOST_ELEMENTS], value_bits[MOST_ELEMENTS];
} Trial;

/* The naive model: the slice's shape, and which element of x each of its own is. */
typedef struct Picked {
    int rank;
    int64_t shape[LONGEST + MOST_AXES];
    int count, elements[MOST_ELEMENTS];
} Picked;

static bool has(const Trial *trial, int mask, int entry) {
    return trial->masks[mask] >> entry & 1;
}

/* Steps through the indices as a Python slice does. */
static int list_range(const Trial *trial, int entry, int64_t size, int64_t *indices) {
    int64_t step = trial->strides[entry], low = step > 0 ? 0 : -1, high = step > 0 ? size : size - 1;
    int64_t from = trial->begin[entry], to = trial->end[entry];
    from =
        has(trial, BEGIN, entry) ? (step > 0 ? low : high) : CLAMP(from < 0 ? from + size : from, low, high);
    to = has(trial, END, entry) ? (step > 0 ? high : low) : CLAMP(to < 0 ? to + size : to, low, high);
    int count = 0;
    for (int64_t index = from; step > 0 ? index < to : index > to; index += step) indices[count++] = index;
    return count;
}

/* Narrows the next axis by an entry, or takes it whole for entry -1. False if the entry is invalid. */
static bool pick_axis(const Trial *trial, int entry, int64_t size, Picked *picked) {
    int64_t indices[MOST_ELEMENTS];
    int count = 0;
    bool shrinks = entry >= 0 && has(trial, SHRINK, entry);
    if (entry < 0) {
        for (; count < size; count++) indices[count] = count;
    } else if (shrinks) {
        indices[count++] = trial->begin[entry] < 0 ? trial->begin[entry] + size : trial->begin[entry];
        if (trial->strides[entry] <= 0 || indices[0] < 0 || indices[0] >= size) return false;
    } else {
        if (trial->strides[entry] == 0) return false;
        count = list_range(trial, entry, size, indices);
    }
    if (!shrinks) picked->shape[picked->rank++] = count;
    picked->count *= count;
    for (int i = picked->count - 1; i >= 0; i--)
        picked->elements[i] = (int)(picked->elements[i / count] * size + indices[i % count]);
    return true;
}

static bool pick_by_axes(const Trial *trial, Picked *picked) {
    int rank = trial->x.rank, used = 0;
    for (int axis = 0; axis < rank; axis++) {
        int entry = trial->length - 1;
        while (entry >= 0 && trial->axes[entry] != axis && trial->axes[entry] != axis - rank) entry--;
        used += entry >= 0;
        if (!pick_axis(trial, entry, trial->x.shape[axis], picked)) return false;
    }
    return used == trial->length;
}

static bool pick(const Trial *trial, Picked *picked) {
    *picked = (Picked){.count = 1};
    if (trial->member == ASSIGN_V2) return pick_by_axes(trial, picked);
    int spare = trial->x.rank, axis = 0;
    for (int entry = 0; entry < trial->length; entry++)
        spare -= !has(trial, ELLIPSIS, entry) && !has(trial, NEW_AXIS, entry);
    if (spare < 0 || __builtin_popcountll((uint64_t)trial->masks[ELLIPSIS]) > 1) return false;
    for (int entry = 0; entry < trial->length; entry++) {
        if (has(trial, ELLIPSIS, entry))
            for (int i = 0; i < spare; i++) pick_axis(trial, -1, trial->x.shape[axis++], picked);
        else if (has(trial, NEW_AXIS, entry))
            picked->shape[picked->rank++] = 1;
        else if (!pick_axis(trial, entry, trial->x.shape[axis++], picked))
            return false;
    }
    while (axis < trial->x.rank) pick_axis(trial, -1, trial->x.shape[axis++], picked);
    return true;
}

/* The element of the value that broadcasts to this element of the slice. */
static int64_t value_element(const fusel_tensor *value, const Picked *picked, int64_t element) {
    int64_t result = 0, stride = 1;
    for (int back = 1; back <= MIN(value->rank, picked->rank); back++) {
        int64_t extent = picked->shape[picked->rank - back], own = value->shape[value->rank - back];
        result += (own == 1 ? 0 : element % extent) * stride;
        stride *= own;
        element /= extent;
    }
    return result;
}

static void expect(const Trial *trial, const Picked *picked, uint64_t *result) {
    DType dtype = trial->x.dtype;
    if (trial->member == GRADIENT)
        memset(result, 0, sizeof trial->x_bits);
    else
        memcpy(result, trial->x_bits, sizeof trial->x_bits);
    for (int i = 0; i < picked->count; i++) {
        if (trial->member == READ)
            scalar_store(dtype, result, i, scalar_load(dtype, trial->x_bits, picked->elements[i]));
        else
            scalar_store(dtype, result, picked->elements[i],
                         scalar_load(dtype, trial->value_bits, value_element(&trial->value, picked, i)));
    }
}

/* Random trials */

static void draw_spec(Random *random, Trial *trial) {
    static const int64_t steps[] = {1, 1, 1, 1, 1, 1, 2, 2, 3, -1, -1, -2, INT64_C(1) << 32};
    trial->length = (int)random_between(random, 0, trial->x.rank + (trial->member != ASSIGN_V2));
    int64_t turn = random_between(random, 0, MOST_AXES);
    for (int i = 0; i < trial->length; i++) {
        trial->strides[i] = random_one_in(random, 40) ? 0 : RANDOM_CHOICE(random, steps);
        trial->begin[i] = random_one_in(random, 20) ? INT64_MIN : random_between(random, -3, 2);
        trial->end[i] = random_one_in(random, 20) ? INT64_MAX : random_between(random, -6, 6);
        trial->axes[i] = (i + turn) % MAX(trial->x.rank, 1) - (random_one_in(random, 2) ? trial->x.rank : 0);
        if (random_one_in(random, 30)) trial->axes[i] = random_between(random, -MOST_AXES, MOST_AXES);
    }
    for (int mask = 0; trial->member != ASSIGN_V2 && mask < MASKS; mask++)
        for (int bit = 0; bit <= trial->length; bit++)
            trial->masks[mask] |= (int64_t)random_one_in(random, mask <= END ? 2 : 6) << bit;
}

static void draw_value(Random *random, Trial *trial, const Picked *picked) {
    bool exact = trial->member == GRADIENT || random_one_in(random, 2);
    int rank = exact ? picked->rank : (int)random_between(random, 0, picked->rank + 1);
    trial->value = (fusel_tensor){.data = trial->value_bits, .dtype = trial->x.dtype, .rank = rank};
    for (int back = 1; back <= rank; back++) {
        bool is_one = back > picked->rank || (!exact && random_one_in(random, 3));
        trial->value.shape[rank - back] = is_one ? 1 : picked->shape[picked->rank - back];
    }
}

/* Returns whether the spec is valid. Elements are any bits, NaN payloads among them. */
static bool draw_trial(Random *random, int member, Trial *trial, Picked *picked) {
    *trial = (Trial){.member = member, .spec_is_fed = member != ASSIGN_D && random_one_in(random, 2)};
    trial->x = (fusel_tensor){.data = trial->x_bits,
                              .dtype = (DType)random_between(random, FUSEL_BOOL, FUSEL_FLOAT64),
                              .rank = (int)random_between(random, 0, MOST_AXES)};
    for (int axis = 0; axis < trial->x.rank; axis++)
        trial->x.shape[axis] = random_one_in(random, 30) ? 0 : random_between(random, 1, 5);
    uint64_t legal = trial->x.dtype == FUSEL_BOOL ? UINT64_C(0x0101010101010101) : UINT64_MAX;
    for (int i = 0; i < MOST_ELEMENTS; i++) {
        trial->x_bits[i] = random_bits(random) & legal;
        trial->value_bits[i] = random_bits(random) & legal;
    }
    draw_spec(random, trial);
    bool valid = pick(trial, picked);
    draw_value(random, trial, picked);
    return valid;
}

static fusel_tensor list_of(const int64_t *items, int length) {
    return (fusel_tensor){.data = (void *)items, .dtype = FUSEL_INT64, .rank = 1, .shape = {length}};
}

static const char *const feed_names[] = {"value", "x", "begin", "end", "strides", "axes"};
enum { FEED_X = 1, FEED_SPEC = 2, FEEDS = COUNT_OF(feed_names) };

static fusel_model *build(const Trial *trial, const fusel_tensor *operands, const char *engine) {
    static const char *const mask_names[MASKS] = {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask",
                                                  "shrink_axis_mask"};
    fusel_builder *builder;
    fusel_options *options;
    fusel_model *model;
    fusel_tensor shape = list_of(trial->x.shape, trial->x.rank);
    assert_int_equal(fusel_builder_new(&builder), FUSEL_OK);
    assert_int_equal(fusel_options_new(&options), FUSEL_OK);
    assert_int_equal(fusel_options_set(options, "engine", engine), FUSEL_OK);
    fusel_build_constant(builder, "shape", &shape);
    fusel_build_input(builder, "value", &trial->value);
    (trial->member >= ASSIGN ? fusel_build_variable : fusel_build_input)(builder, "x", &trial->x);
    for (int i = FEED_SPEC; i < FEEDS; i++)
        (trial->spec_is_fed ? fusel_build_input : fusel_build_constant)(builder, feed_names[i], &operands[i]);
    fusel_build_node(builder, "y", members[trial->member].op, members[trial->member].inputs);
    for (int mask = 0; mask < MASKS; mask++)
        if (trial->masks[mask]) fusel_build_int(builder, mask_names[mask], trial->masks[mask]);
    for (int i = FEED_SPEC; trial->member == ASSIGN_D && i < FEEDS - 1; i++)
        fusel_build_ints(builder, feed_names[i], operands[i].data, trial->length);
    assert_int_equal(fusel_builder_finish(builder, options, &model), FUSEL_OK);
    fusel_options_free(options);
    return model;
}

/* An assignment's result is its variable, even after a refusal. */
static fusel_status run_trial(const Trial *trial, const char *engine, fusel_tensor *result) {
    fusel_tensor operands[FEEDS] = {trial->value,
                                    trial->x,
                                    list_of(trial->begin, trial->length),
                                    list_of(trial->end, trial->length),
                                    list_of(trial->strides, trial->length),
                                    list_of(trial->axes, trial->length)};
    fusel_model *model = build(trial, operands, engine);
    bool assigns = trial->member >= ASSIGN;
    const char *fed[FEEDS + 1] = {0}, *y[] = {"y", NULL};
    for (int i = 0, count = 0; i < (trial->spec_is_fed ? FEEDS : FEED_SPEC); i++) {
        if (i == FEED_X && assigns) continue;
        operands[count] = operands[i];
        fed[count++] = feed_names[i];
    }
    if (assigns) assert_int_equal(fusel_variable_set(model, "x", &trial->x), FUSEL_OK);
    fusel_call *call = NULL;
    fusel_status status = fusel_prepare(model, fed, y + assigns, y, &call);
    if (status == FUSEL_OK) status = fusel_run(call, operands, result, NULL);
    if (assigns) assert_int_equal(fusel_variable_get(model, "x", result), FUSEL_OK);
    fusel_call_free(call);
    fusel_model_free(model);
    return status;
}

/* Returns whether the engine ran the trial: all but the first may have limits, or lack their hardware. */
static bool check_trial(const Trial *trial, const Picked *picked, bool valid, const Engine *engine) {
    static uint64_t expected[MOST_ELEMENTS];
    fusel_tensor result = {0};
    fusel_status status = run_trial(trial, engine->name, &result);
    bool declined = valid && status == FUSEL_UNSUPPORTED && engine != engines[0];
    if (!declined && status != (valid ? FUSEL_OK : FUSEL_INVALID))
        fail_msg("on %s, status %d for a spec that is %svalid: %s", engine->name, status, valid ? "" : "in",
                 fusel_error());
    expect(trial, status == FUSEL_OK ? picked : &(Picked){0}, expected);
    if (result.dtype) {
        size_t bytes = fusel_dtype_size(trial->x.dtype);
        assert_int_equal(result.rank, trial->member == READ ? picked->rank : trial->x.rank);
        for (int axis = 0; axis < result.rank; axis++) {
            assert_int_equal(result.shape[axis],
                             (trial->member == READ ? picked->shape : trial->x.shape)[axis]);
            bytes *= (size_t)result.shape[axis];
        }
        assert_memory_equal(result.data, expected, bytes);
    }
    fusel_free(result.data);
    return status == FUSEL_OK;
}

static void agrees_with_the_naive_model(void **state) {
    static Trial trial;
    static Picked picked;
    int member = (int)((const Member *)*state - members);
    for (const Engine *const *engine = engines; *engine; engine++) {
        bool compiles = strcmp((*engine)->name, "native") == 0 || strcmp((*engine)->name, "cuda") == 0;
        Random random = {(uint64_t)member + 1};
        int moved = 0;
        for (int i = 0; i < TRIALS && !(compiles && moved == SLOW_TRIALS); i++) {
            bool valid = draw_trial(&random, member, &trial, &picked);
            moved += check_trial(&trial, &picked, valid, *engine) && picked.count > 1;
        }
        if (engine == engines) assert_in_range(moved, TRIALS / 5, TRIALS);
    }
}

/* Particular cases */

#define SPEC "b = input int32[1]; e = input int32[1]; s = const int32[1] 1; "

TEST(checks_at_load_pass_unknowns_through_and_refuse_what_is_known) {
    fusel_model *model = text_model(
        SPEC "v = variable int8[?,3]; any = variable int8[...]; x = input int8[...]; f = input float32[];"
             "two = input int32[2]; long = input int32[32]; deep = variable int8[1,1,1,1,1,1,1,1,1];"
             "y = StridedSliceAssign(v, b, e, s, x); z = StridedSliceAssign(any, b, e, s, x);"
             "row = StridedSlice(v, b, e, s) shrink_axis_mask=1; dtype = StridedSliceAssign(v, b, e, s, f);"
             "lengths = StridedSliceAssign(v, b, two, s, x); length = StridedSliceAssign(any, long, long, "
             "long, x);"
             "ellipses = StridedSliceAssign(v, b, e, s, x) ellipsis_mask=6; rank = StridedSliceAssign(deep, "
             "b, e, s, x)",
        NULL);
    static const char *const described[][2] = {{"y", "int8[?,3]"}, {"z", "int8[...]"}, {"row", "int8[?]"}};
    for (int i = 0; i < COUNT_OF(described); i++) {
        fusel_tensor type;
        assert_int_equal(fusel_model_describe(model, described[i][0], &type), FUSEL_OK);
        assert_tensor_is(&type, described[i][1]);
    }
    assert_refuses(model, "", "dtype", FUSEL_INVALID, "the value is float32, and must be int8");
    assert_refuses(model, "", "lengths", FUSEL_INVALID, "end has shape [2], and must have [1]");
    assert_refuses(model, "", "length", FUSEL_INVALID, "has 32 entries");
    assert_refuses(model, "", "ellipses", FUSEL_INVALID, "at most one ellipsis");
    assert_refuses(model, "", "rank", FUSEL_UNSUPPORTED, "has rank 9");
}

TEST(the_value_is_held_against_the_slice_unless_that_is_empty) {
    fusel_model *model = text_model(SPEC "x = const int8[3] 1 2 3; value = input int8[...];"
                                         "y = TensorStridedSliceUpdate(x, b, e, s, value)",
                                    NULL);
    assert_runs(model, "b = int32[1] 1; e = int32[1] 3; value = int8[1,1,2] 8 9", "y = int8[3] 1 8 9");
    assert_runs(model, "b = int32[1] 2; e = int32[1] 1; value = int8[2,1] 8 9", "y = int8[3] 1 2 3");
    assert_refuses(
        model, "b = int32[1] 1; e = int32[1] 3; value = int8[2,1] 8 9", "y", FUSEL_INVALID,
        "node 'y' (TensorStridedSliceUpdate): a value of shape [2,1] does not fit a slice of shape [2]");
}

TEST(new_axes_may_take_the_slice_past_the_largest_rank) {
    fusel_model *model =
        text_model("x = const int8[2] 1 2; value = const int8[2] 8 9; length = const int32[1] 31;"
                   "zero = const int32[] 0; b = Fill(length, zero);"
                   "y = TensorStridedSliceUpdate(x, b, b, b, value) new_axis_mask=-1",
                   NULL);
    assert_runs(model, "", "y = int8[2] 8 9");
}

TEST(a_moving_position_keeps_its_plan_and_is_checked_on_every_run) {
    fusel_model *model =
        text_model("v = variable int8[4]; at = input int32[]; b = Pack(at); one = const int32[1] 1;"
                   "old = Slice(v, b, one); new = Neg(old); e = Add(b, one);"
                   "y = StridedSliceAssign(v, b, e, one, new) shrink_axis_mask=1",
                   NULL);
    int32_t position;
    fusel_tensor at = {.data = &position, .dtype = FUSEL_INT32}, v = text_tensor("int8[4] 1 2 3 4");
    fusel_call *call;
    assert_int_equal(fusel_variable_bind(model, "v", &v), FUSEL_OK);
    assert_int_equal(fusel_prepare(model, NULL, (const char *[]){NULL}, (const char *[]){"y", NULL}, &call),
                     FUSEL_OK);
    for (position = 1; position < 4; position++) assert_int_equal(fusel_run(call, &at, NULL, NULL), FUSEL_OK);
    assert_int_equal(call_plans_made(call), 1);
    assert_int_equal(fusel_run(call, &at, NULL, NULL), FUSEL_INVALID);
    assert_tensor_is(&v, "int8[4] 1 -2 -3 -4");
    fusel_call_free(call);
}

int main(void) {
    enum { PARTICULAR = 4 };
    struct CMUnitTest tests[PARTICULAR + MEMBERS] = {
        cmocka_unit_test(checks_at_load_pass_unknowns_through_and_refuse_what_is_known),
        cmocka_unit_test(the_value_is_held_against_the_slice_unless_that_is_empty),
        cmocka_unit_test(new_axes_may_take_the_slice_past_the_largest_rank),
        cmocka_unit_test(a_moving_position_keeps_its_plan_and_is_checked_on_every_run),
    };
    for (int i = 0; i < MEMBERS; i++)
        tests[PARTICULAR + i] = (struct CMUnitTest){members[i].op, agrees_with_the_naive_model,
                                                    .initial_state = (void *)&members[i]};
    return cmocka_run_group_tests(tests, NULL, text_model_release);
}
