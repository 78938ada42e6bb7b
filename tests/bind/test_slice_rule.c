#include <string.h>

#include "bind/slice_rule.h"
#include "support/testing.h"

#define INTS(...) ((const int64_t[]){__VA_ARGS__})

static Error error;
static ResolvedSlice slice;

static bool resolve(Shape shape, SliceSpec spec) {
    error_clear(&error);
    return slice_resolve(&spec, &shape, &slice, &(Origin){.name = "cut", .op = "StridedSlice"}, &error);
}

static const char *shape_of_slice(void) {
    static ShapeText text;
    Shape shape = {.rank = slice.rank};
    memcpy(shape.dims, slice.dims, (size_t)slice.rank * sizeof *shape.dims);
    text = shape_text(&shape);
    return text.text;
}

static void assert_range(int axis, int64_t start, int64_t step, int64_t count) {
    assert_int_equal(slice.dense.axes[axis].start, start);
    assert_int_equal(slice.dense.axes[axis].step, step);
    assert_int_equal(slice.dense.axes[axis].count, count);
}

/* Whether a Python slice takes an index, asked without clamping anything but where the walk begins. */
static bool takes(int64_t index, int64_t size, __int128 begin, __int128 end, __int128 step,
                  SliceMasks masks) {
    if (begin < 0) begin += size;
    if (end < 0) end += size;
    if (step > 0 && (masks.begin || begin < 0)) begin = 0;
    if (step < 0 && (masks.begin || begin >= size)) begin = size - 1;
    bool before_end = masks.end || (step > 0 ? index < end : index > end);
    return before_end && (index - begin) % step == 0 && (index - begin) / step >= 0;
}

TEST(a_range_selects_what_python_does) {
    static const int64_t numbers[] = {
        INT64_MIN, -INT64_MAX, -(INT64_C(1) << 32), -6,       -5, -4, -3, -2, -1, 0, 1, 2, 3, 4,
        5,         6,          INT64_C(1) << 32,    INT64_MAX};
    Random random = {1};
    for (int trial = 0; trial < 100000; trial++) {
        int64_t size = random_between(&random, 0, 5), step = RANDOM_CHOICE(&random, numbers);
        int64_t begin = RANDOM_CHOICE(&random, numbers), end = RANDOM_CHOICE(&random, numbers), taken = 0;
        SliceMasks masks = {.begin = random_one_in(&random, 4), .end = random_one_in(&random, 4)};
        assert_int_equal(resolve((Shape){1, {size}}, (SliceSpec){1, &begin, &end, &step, NULL, masks}),
                         step != 0);
        if (step == 0) continue;
        struct SliceAxis range = slice.dense.axes[0];
        for (int64_t i = 0; i < size; i++) {
            int64_t index = step > 0 ? i : size - 1 - i;
            if (takes(index, size, begin, end, step, masks))
                assert_int_equal(range.start + taken++ * range.step, index);
        }
        assert_int_equal(range.count, taken);
        assert_true(range.count > 1 || range.step == 1);
    }
}

TEST(an_index_is_checked_and_ignores_the_other_masks) {
    SliceMasks masks = {.begin = 1, .end = 1, .shrink_axis = 1};
    assert_true(resolve((Shape){2, {4, 3}}, (SliceSpec){1, INTS(-1), INTS(0), INTS(7), NULL, masks}));
    assert_range(0, 3, 1, 1);
    assert_int_equal(slice.shrunk, AXIS(0));
    assert_string_equal(shape_of_slice(), "[3]");
    assert_false(resolve((Shape){2, {4, 0}}, (SliceSpec){1, INTS(4), INTS(5), INTS(1), NULL, masks}));
    assert_string_equal(error.message, "node 'cut' (StridedSlice): slice entry 0 (begin 4, end 5, stride 1) "
                                       "on shape [4,0]: the index is out of range");
    assert_false(resolve((Shape){1, {4}}, (SliceSpec){1, INTS(-5), INTS(0), INTS(1), NULL, masks}));
    assert_false(resolve((Shape){1, {0}}, (SliceSpec){1, INTS(0), INTS(1), INTS(1), NULL, masks}));
    assert_false(resolve((Shape){1, {4}}, (SliceSpec){1, INTS(1), INTS(0), INTS(-1), NULL, masks}));
    assert_false(resolve((Shape){0}, (SliceSpec){1, INTS(0), INTS(1), INTS(1), NULL, masks}));
}

TEST(an_ellipsis_wins_over_a_new_axis_which_wins_over_an_index) {
    SliceMasks masks = {.ellipsis = 0x04, .new_axis = 0x15, .shrink_axis = 0x17};
    SliceSpec spec = {5, INTS(9, 1, 9, 1, 9), INTS(9, 0, 9, 3, 9), INTS(0, 1, 0, 1, 0), NULL, masks};
    assert_true(resolve((Shape){4, {2, 3, 4, 5}}, spec));
    assert_string_equal(shape_of_slice(), "[1,3,4,2,1]");
    assert_true(resolve((Shape){2, {2, 5}}, spec));
    assert_string_equal(shape_of_slice(), "[1,2,1]");
    assert_false(resolve((Shape){1, {2}}, spec));
    assert_contains(error.message, "entry 3");
}

TEST(mask_bits_past_the_spec_do_nothing_but_for_a_second_ellipsis) {
    SliceSpec spec = {1, INTS(0), INTS(0), INTS(0), NULL, {~0U, ~0U, 0x100, ~0U, ~0U}};
    assert_true(resolve((Shape){2, {2, 3}}, spec));
    assert_string_equal(shape_of_slice(), "[1,2,3]");
    spec.masks.ellipsis = 0x300;
    assert_false(resolve((Shape){2, {2, 3}}, spec));
}

TEST(a_spec_has_up_to_31_entries) {
    static const int64_t zeros[32];
    SliceSpec spec = {0, zeros, zeros, zeros, NULL, {.new_axis = ~0U}};
    for (; spec.length <= 31; spec.length++) {
        assert_true(resolve((Shape){2, {2, 3}}, spec));
        assert_int_equal(slice.rank, spec.length + 2);
    }
    assert_false(resolve((Shape){2, {2, 3}}, spec));
}

TEST(listed_axes_may_be_negative_but_not_repeat) {
    SliceSpec spec = {2, INTS(1, 0), INTS(3, 1), NULL, INTS(-1, 0), {0}};
    assert_true(resolve((Shape){3, {2, 3, 4}}, spec));
    assert_string_equal(shape_of_slice(), "[1,3,2]");
    assert_range(2, 1, 1, 2);
    assert_false(resolve((Shape){1, {4}}, spec));
    assert_contains(error.message, "repeated");
    assert_false(resolve((Shape){0}, spec));
    assert_contains(error.message, "axis is out of range");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_selects_what_python_does),
        cmocka_unit_test(an_index_is_checked_and_ignores_the_other_masks),
        cmocka_unit_test(an_ellipsis_wins_over_a_new_axis_which_wins_over_an_index),
        cmocka_unit_test(mask_bits_past_the_spec_do_nothing_but_for_a_second_ellipsis),
        cmocka_unit_test(a_spec_has_up_to_31_entries),
        cmocka_unit_test(listed_axes_may_be_negative_but_not_repeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
