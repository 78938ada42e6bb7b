/* String tensors at the edge of a run, and in .npy files. */
#include "base/string_tensor.h"
#include "import/npy.h"
#include "support/scratch_folder.h"
#include "support/text_model.h"

static fusel_string WORDS[] = {{"Ab", 2}, {NULL, 0}, {"c\0d", 3}, {"EF and more", 2}};

static int leave(void **state) {
    return text_model_release(state) || scratch_leave(state);
}

static fusel_status run(const char *nodes, fusel_tensor x, fusel_tensor *y) {
    fusel_call *call = NULL;
    fusel_status status =
        fusel_prepare(text_model(nodes, NULL), NULL, (const char *[]){"y", NULL}, NULL, &call);
    if (!status) status = fusel_run(call, &x, y, NULL);
    fusel_call_free(call);
    if (!status) context_defer(scratch, fusel_free, y->data);
    return status;
}

TEST(strings_are_fed_with_any_strides_and_come_back_in_one_piece) {
    fusel_tensor x = {WORDS, FUSEL_STRING, .rank = 2, .strided = true, .shape = {2, 2}, .strides = {1, 2}},
                 y = {0};
    assert_int_equal(run("x = input string[?,2]; y = StringLower(x)", x, &y), FUSEL_OK);
    const fusel_string *strings = y.data;
    assert_true(y.dtype == FUSEL_STRING && y.rank == 2 && y.shape[1] == 2);
    assert_string_equal(strings[0].data, "ab");
    assert_true(bytes_equal(strings[1], WORDS[2]));
    assert_int_equal(strings[2].size, 0);
    assert_string_equal(strings[3].data, "ef");
}

TEST(no_number_becomes_a_string_and_no_string_a_number) {
    fusel_tensor words = {WORDS, FUSEL_STRING, .rank = 1, .shape = {4}}, y = {0};
    fusel_tensor numbers = {(int64_t[]){8}, FUSEL_INT64, .rank = 1, .shape = {1}};
    assert_int_equal(run("x = input int64[?]; y = Cast(x) DstT=string", numbers, &y), FUSEL_UNSUPPORTED);
    assert_int_equal(run("x = input int64[?]; y = Bitcast(x) type=string", numbers, &y), FUSEL_INVALID);
    assert_int_equal(run("x = input string[?]; y = Cast(x) DstT=uint64", words, &y), FUSEL_UNSUPPORTED);
    assert_int_equal(run("x = input string[?]; y = Neg(x)", words, &y), FUSEL_INVALID);
    assert_int_equal(run("x = input string[?]; y = Identity(x)", numbers, &y), FUSEL_INVALID);
    assert_contains(fusel_error(), "the model declares string");
    words.data = (fusel_string[4]){{NULL, 1}};
    assert_int_equal(run("x = input string[?]; y = Identity(x)", words, &y), FUSEL_MISUSE);
}

TEST(npy_files_hold_text_of_a_fixed_width) {
    Tensor written = {FUSEL_STRING, {1, {4}}, strings_to_handles(scratch, WORDS, 4)}, read;
    ((StringHandle *)written.data)[1] = NULL;
    assert_true(file_commit(scratch, npy_prepare(scratch, "x.npy", &written)));
    assert_true(npy_read(scratch, "x.npy", &read));
    for (int i = 0; i < 4; i++) assert_true(bytes_equal(string_at(read.data, i), string_at(written.data, i)));
#define WIDE(elements)        \
    &(File){.bytes = LITERAL( \
                "\x93NUMPY\1\0\x36\0{'descr': '<U2', 'fortran_order': False, 'shape': ()}\n" elements)}
    assert_true(npy_parse(scratch, WIDE("\xac\x20\0\0\0\0\0\0"), &read));
    assert_true(bytes_are(string_at(read.data, 0), "\xe2\x82\xac"));
    assert_false(npy_parse(scratch, WIDE("\0\xd8\0\0\0\0\0\0"), &read));
    assert_scratch_error(FUSEL_INVALID, "not valid Unicode");
}

int main(void) {
#define STRING_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, leave)
    const struct CMUnitTest tests[] = {
        STRING_TEST(strings_are_fed_with_any_strides_and_come_back_in_one_piece),
        STRING_TEST(no_number_becomes_a_string_and_no_string_a_number),
        STRING_TEST(npy_files_hold_text_of_a_fixed_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
