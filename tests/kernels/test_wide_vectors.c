/* The shuffles of the vector headers at the width of AVX-512, as plain C, so that any machine checks them. */
#define LANES 16
#pragma GCC diagnostic ignored "-Wpsabi" /* no vector leaves this file */

#include <stdlib.h>

#include "kernels/vectors/vector_copy.h"
#include "kernels/vectors/vector_reduce.h"
#include "support/testing.h"

enum { ROWS = 5 * LANES, WIDEST = 2 * LANES + 3 };

/* Each is its own index, so that sums are exact and a misplaced element shows. */
static float *numbered(int count) {
    float *numbers = malloc(count * sizeof *numbers);
    assert_non_null(numbers);
    for (int i = 0; i < count; i++) numbers[i] = (float)i;
    return numbers;
}

/* Not inlined, so that it learns its sizes at run time, as it does in the library. */
static void (*const volatile copy)(PlaneCopy) = copy_plane;

/* The steps count elements. Neither side has an element to spare. */
static void check_copy(int columns, int row_step, int column_step) {
    int first = column_step < 0 ? columns - 1 : 0;
    float *from = numbered((ROWS - 1) * row_step + (columns - 1) * abs(column_step) + 1);
    float *to = calloc((size_t)ROWS * columns, sizeof *to);
    assert_non_null(to);
    copy((PlaneCopy){.to = (char *)to,
                     .from = (char *)(from + first),
                     .to_row = 4L * columns,
                     .to_column = 4,
                     .from_row = 4L * row_step,
                     .from_column = 4L * column_step,
                     .rows = ROWS,
                     .columns = columns,
                     .size = 4});
    for (int i = 0; i < ROWS * columns; i++)
        assert_int_equal((int)to[i], first + i / columns * row_step + i % columns * column_step);
    free(to);
    free(from);
}

TEST(planes_are_copied_from_any_steps) {
    for (int columns = 1; columns <= WIDEST; columns++) {
        for (int step = -1; step <= 5; step++) check_copy(columns, 6 * columns, step);
        check_copy(columns, 0, 1);
        check_copy(columns, 1, ROWS);
    }
}

TEST(rows_of_any_length_are_totalled) {
    for (int length = 1; length <= WIDEST; length++) {
        float *terms = numbered(ROWS * length), totals[ROWS];
        reduce_rows(COMBINE_ADD, (char *)totals, (char *)terms, 4L * length, ROWS, length, true);
        for (int row = 0; row < ROWS; row++)
            assert_int_equal((int)totals[row], row * length * length + length * (length - 1) / 2);
        free(terms);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planes_are_copied_from_any_steps),
        cmocka_unit_test(rows_of_any_length_are_totalled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
