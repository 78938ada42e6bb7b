/* Tensors past 2^31 elements, on which any 32-bit index shows. Skipped except under `make test-large`. */
#include <stdlib.h>
#include <string.h>

#include "support/calls.h"
#include "support/text_model.h"

#define ROWS INT64_C(32771)
#define COLUMNS INT64_C(65539)
#define COUNT (ROWS * COLUMNS)

/* x is zero, and so takes no memory, but for these. The last two lie past 2^31. */
static const struct {
    int64_t row, column;
    uint8_t value;
} marks[] = {{0, 1, 3}, {ROWS - 2, 7, 9}, {ROWS - 1, COLUMNS - 1, 5}};

static uint8_t *x;
static fusel_tensor y;

static void run(const char *nodes) {
    if (!getenv("FUSEL_TEST_LARGE")) skip();
    x = calloc(COUNT, 1);
    assert_non_null(x);
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        x[marks[i].row * COLUMNS + marks[i].column] = marks[i].value;
    fusel_call *call = prepare_call(text_model(nodes, NULL), NAMES("x"), NAMES("y"), NULL);
    assert_ok(fusel_run(call, &TENSOR(x, UINT8, ROWS, COLUMNS), &y, NULL));
    fusel_call_free(call);
}

static int release(void **state) {
    free(x);
    fusel_free(y.data);
    x = NULL;
    y = (fusel_tensor){0};
    return text_model_release(state);
}

/* The marks are where these steps put them, and all else is the background. */
static void assert_marks(int64_t first, int64_t row_step, int64_t column_step, uint8_t background) {
    uint8_t *elements = y.data;
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        uint8_t *element = &elements[first + marks[i].row * row_step + marks[i].column * column_step];
        assert_int_equal(*element, marks[i].value + background);
        *element = background;
    }
    assert_int_equal(elements[0], background);
    assert_true(memcmp(elements, elements + 1, (size_t)tensor_count(&y) - 1) == 0);
}

#define X "x = input uint8[?,?];"
#define FLAT X "all = const int64[1] -1; axis = const int32[] 0; flat = Reshape(x, all);"

TEST(elementwise) {
    run(X "one = const uint8[] 1; y = AddV2(x, one)");
    assert_marks(0, COLUMNS, 1, 1);
}

TEST(transposed) {
    run(X "order = const int32[2] 1 0; y = Transpose(x, order)");
    assert_marks(0, 1, ROWS, 0);
}

TEST(padded) {
    run(X "sizes = const int32[2,2] 1 0 0 2; y = Pad(x, sizes)");
    assert_marks(COLUMNS + 2, COLUMNS + 2, 1, 0);
}

TEST(reduced_along_rows) {
    run(X "axis = const int32[] 1; y = Max(x, axis)");
    assert_marks(0, 1, 0, 0);
}

TEST(reduced_along_columns) {
    run(X "axis = const int32[] 0; y = Max(x, axis)");
    assert_marks(0, 0, 1, 0);
}

TEST(searched) {
    run(FLAT "y = ArgMax(flat, axis)");
    assert_int_equal(*(int64_t *)y.data, marks[1].row * COLUMNS + marks[1].column);
}

TEST(gathered_by_32_bit_indices) {
    run(X "places = const int32[2,2] 32770 65538 32769 7; y = GatherNd(x, places)");
    assert_tensor_is(&y, "uint8[2] 5 9");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(elementwise, release),
        cmocka_unit_test_teardown(transposed, release),
        cmocka_unit_test_teardown(padded, release),
        cmocka_unit_test_teardown(reduced_along_rows, release),
        cmocka_unit_test_teardown(reduced_along_columns, release),
        cmocka_unit_test_teardown(searched, release),
        cmocka_unit_test_teardown(gathered_by_32_bit_indices, release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
