#include "base/numbers.h"
#include "base/text.h"
#include "import/npy.h"
#include "support/scratch_folder.h"

static bool parse(int version, const char *header, Bytes data, Tensor *tensor) {
    Text file = {.cx = scratch};
    uint32_t length = (uint32_t)strlen(header);
    text_append(&file, (char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', (char)version, 0}, 8);
    text_append(&file, (const char *)&length, version == 1 ? 2 : 4);
    text_put(&file, header);
    text_append(&file, data.data, data.size);
    return npy_parse(scratch, &(File){.bytes = {file.data, file.length}}, tensor);
}

#define HEADER(descr, order, shape) "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }\n"

TEST(every_version_byte_order_and_axis_order_is_read) {
    const struct {
        int version;
        const char *header, *type;
        Bytes given, expected;
    } cases[] = {
        {1, HEADER("'<f2'", "False", "()"), "float16 []", LITERAL("ab"), LITERAL("ab")},
        {2, HEADER("'>i4'", "False", "(2,)"), "int32 [2]", LITERAL("abcdefgh"), LITERAL("dcbahgfe")},
        {3, HEADER("'|u1'", "True", "(2, 3, 2)"), "uint8 [2,3,2]", LITERAL("agciekbhdjfl"),
         LITERAL("abcdefghijkl")},
        {1, HEADER("'>u2'", "True", "(2L, 2L)"), "uint16 [2,2]", LITERAL("AaCcBbDd"), LITERAL("aAbBcCdD")},
        {1, HEADER("'|V2'", "False", "(1,)"), "bfloat16 [1]", LITERAL("ab"), LITERAL("ab")},
        {1, HEADER("'|b1'", "False", "(3,)"), "bool [3]", LITERAL("\0\2\xff"), LITERAL("\0\1\1")},
        {1, HEADER("'<f8'", "True", "(3, 0)"), "float64 [3,0]", LITERAL(""), LITERAL("")},
        {1, "{\"shape\":(1,),\"descr\":\"i8\",\"fortran_order\":False}", "int64 [1]", LITERAL("abcdefgh"),
         LITERAL("abcdefgh")},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Tensor tensor;
        parse(cases[i].version, cases[i].header, cases[i].given, &tensor);
        assert_no_error(scratch->error);
        assert_string_equal(
            context_format(scratch, "%s %s", dtype_name(tensor.dtype), shape_text(&tensor.shape).text),
            cases[i].type);
        assert_int_equal((uintptr_t)tensor.data % (size_t)dtype_size(tensor.dtype), 0);
        assert_memory_equal(tensor.data, cases[i].expected.data, cases[i].expected.size);
    }
}

TEST(wrong_and_foreign_files_are_refused) {
    const struct {
        const char *header;
        fusel_status status;
        const char *message;
    } cases[] = {
        {HEADER("'<f4'", "False", "(2,)"), FUSEL_INVALID, "float32 [2] takes 8 bytes, and 4 are there"},
        {HEADER("'>f4'", "True", "(1000000, 1000000)"), FUSEL_INVALID, "cut short"},
        {HEADER("'<f4'", "False", "(4294967296, 4294967296)"), FUSEL_INVALID, "too large"},
        {HEADER("'<f4'", "False", "(-1,)"), FUSEL_INVALID, "header is damaged"},
        {"{'descr': '<f4', 'shape': (1,)}", FUSEL_INVALID, "header is damaged"},
        {HEADER("'<f4'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), FUSEL_UNSUPPORTED, "rank"},
        {HEADER("'|O'", "False", "(1,)"), FUSEL_UNSUPPORTED, "dtype '|O'"},
        {HEADER("[('a', '<f4')]", "False", "(1,)"), FUSEL_UNSUPPORTED, "records"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_false(parse(1, cases[i].header, LITERAL("abcd"), &(Tensor){0}));
        assert_scratch_error(cases[i].status, cases[i].message);
    }
    write_text("x.npz", "PK\3\4");
    assert_false(npy_read(scratch, "x.npz", &(Tensor){0}));
    assert_scratch_error(FUSEL_INVALID, "x.npz: it is an archive such as .npz");
}

TEST(what_is_written_has_numpys_layout_and_reads_back) {
    static const uint64_t data[2] = {0x0001, 7};
    for (DType dtype = FUSEL_BOOL; dtype < FUSEL_STRING; dtype++) {
        Tensor written = {dtype, {1, {2}}, data}, read;
        assert_true(file_commit(scratch, npy_prepare(scratch, "x.npy", &written)) &&
                    npy_read(scratch, "x.npy", &read));
        assert_true(read.dtype == dtype && shape_equal(&read.shape, &written.shape));
        assert_memory_equal(read.data, data, 2 * (size_t)dtype_size(dtype));
    }
    const char *file = read_text("x.npy");
    assert_memory_equal(file, "\x93NUMPY\1\0\x76\0{'descr': '<f8', 'fortran_order': False, 'shape': (2,), } ",
                        68);
    assert_int_equal(file[127], '\n');
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_version_byte_order_and_axis_order_is_read),
        SCRATCH_TEST(wrong_and_foreign_files_are_refused),
        SCRATCH_TEST(what_is_written_has_numpys_layout_and_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
