/* The scalar meaning of primitives and casts, at the edges of each type. */
#include <math.h>

#include "graph/primitives.h"
#include "graph/scalar_meaning.h"
#include "support/testing.h"

/* Every finite half comes back unchanged, and a value between two neighbours goes to the nearer or the even.
 */
static void check_half_type(DType dtype, uint16_t infinity) {
    for (uint16_t bits = 0; bits < infinity; bits++) {
        double value = scalar_to_double(dtype, (Scalar){bits});
        double below = bits ? scalar_to_double(dtype, (Scalar){bits - 1U}) : 0;
        double above = bits + 1 < infinity ? scalar_to_double(dtype, (Scalar){bits + 1U}) : 2 * value - below;
        double middle = (value + above) / 2;
        assert_true(value < above);
        assert_int_equal(scalar_from_double(dtype, value).bits, bits);
        assert_int_equal(scalar_from_double(dtype, -value).bits, bits | 0x8000);
        assert_int_equal(scalar_from_double(dtype, middle).bits, bits + (bits & 1));
        assert_int_equal(scalar_from_double(dtype, nextafter(middle, 0)).bits, bits);
        assert_int_equal(scalar_from_double(dtype, nextafter(middle, INFINITY)).bits, bits + 1);
    }
    assert_true(scalar_to_double(dtype, (Scalar){infinity}) == INFINITY);
    assert_int_equal(scalar_from_double(dtype, 1e300).bits, infinity);
    assert_true(isnan(scalar_to_double(dtype, scalar_cast((Scalar){0x7f800001}, FUSEL_FLOAT32, dtype))));
}

TEST(halves_round_once_to_even) {
    check_half_type(FUSEL_FLOAT16, 0x7c00);
    check_half_type(FUSEL_BFLOAT16, 0x7f80);
    assert_true(CAST_FLOAT16_FLOAT32(0x7bff) == 65504 && CAST_FLOAT16_FLOAT32(1) == 0x1p-24);
    int64_t just_past_a_tie = (INT64_C(1) << 60) + (INT64_C(1) << 52) + 1;
    assert_true(CAST_BFLOAT16_FLOAT64(CAST_INT64_BFLOAT16(-just_past_a_tie)) == -0x1.02p60);
    assert_true(CAST_BFLOAT16_FLOAT64(CAST_INT64_BFLOAT16(just_past_a_tie - 1)) == 0x1p60);
}

TEST(floats_saturate_as_integers) {
    assert_int_equal(CAST_FLOAT32_INT32(0x1p31F), INT32_MAX);
    assert_int_equal(CAST_FLOAT32_INT32(-INFINITY), INT32_MIN);
    assert_int_equal(CAST_FLOAT64_INT64(0x1p63), INT64_MAX);
    assert_int_equal(CAST_FLOAT64_UINT64(0x1p63), UINT64_C(1) << 63);
    assert_int_equal(CAST_FLOAT32_UINT8(-3.5F), 0);
    assert_int_equal(CAST_FLOAT32_INT8(-3.9F), -3);
    assert_int_equal(CAST_FLOAT32_INT64(NAN), 0);
    assert_int_equal(CAST_FLOAT32_BOOL(NAN), 1);
    assert_int_equal(CAST_FLOAT16_BOOL(0x8000), 0);
    assert_int_equal(CAST_INT32_INT8(200), -56);
}

TEST(integers_wrap_and_divide_as_stated) {
    assert_int_equal(ADD_INT32(INT32_MAX, 1), INT32_MIN);
    assert_int_equal(DIV_INT64(INT64_MIN, -1), INT64_MIN);
    assert_int_equal(MOD_INT32(INT32_MIN, -1), 0);
    assert_true(DIV_INT32(-7, 2) == -3 && REM_INT32(-7, 2) == -1);
    assert_true(FLOOR_DIV_INT32(-7, 2) == -4 && MOD_INT32(-7, 2) == 1 && MOD_INT32(7, -2) == -1);
    assert_true(POW_INT32(-3, 3) == -27 && POW_INT32(2, 32) == 0 && POW_INT32(2, -1) == 0 &&
                POW_INT32(-1, -3) == -1);
    assert_true(SHIFT_LEFT_INT32(1, 32) == 0 && SHIFT_RIGHT_INT32(-8, 99) == -1 &&
                SHIFT_RIGHT_INT64(8, -1) == 0);
}

TEST(floats_keep_nans_and_signs) {
    assert_true(isnan(MAX_FLOAT32(NAN, 1)) && isnan(MAX_FLOAT32(1, NAN)) && isnan(MIN_FLOAT64(1, NAN)));
    assert_true(MOD_FLOAT32(-1, 3) == 2 && signbit(MOD_FLOAT32(6, -3)));
    assert_true(ROUND_FLOAT32(2.5F) == 2 && signbit(ROUND_FLOAT32(-0.5F)));
    assert_true(SIGMOID_FLOAT32(-1000) == 0 && SIGMOID_FLOAT32(INFINITY) == 1 && SIGMOID_FLOAT32(-100) > 0);
}

TEST(a_primitive_faults_exactly_where_the_table_says_it_can) {
    for (Prim prim = PRIM_NONE + 1; prim < PRIM_CAST; prim++) {
        for (DType dtype = FUSEL_BOOL; dtype <= FUSEL_FLOAT64; dtype++) {
            if (!dtype_is(dtype, prim_info[prim].kinds) || dtype_info[dtype].computed_as != dtype) continue;
            bool faulted = false;
            Scalar result = prim_apply(prim, dtype, dtype,
                                       (Scalar[]){scalar_from_double(dtype, INFINITY), {0}}, &faulted);
            assert_int_equal(faulted, prim_can_fault(prim, dtype));
            if (faulted) assert_int_equal(result.bits, 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_round_once_to_even),
        cmocka_unit_test(floats_saturate_as_integers),
        cmocka_unit_test(integers_wrap_and_divide_as_stated),
        cmocka_unit_test(floats_keep_nans_and_signs),
        cmocka_unit_test(a_primitive_faults_exactly_where_the_table_says_it_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
