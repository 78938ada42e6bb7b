/* What `fusel compile` writes for an Ascend chip, and what it refuses. `make test-ascend` has the files
 * judged. */
#include "ascend/models.h"
#include "support/shell.h"

static const char *const chips[] = {"sim-ascend-a2", "sim-ascend950"};

static const char *command(int chip, const char *arguments) {
    return context_format(scratch, "fusel compile %s --engine %s --output-dir out", arguments, chips[chip]);
}

static void assert_in_order(const char *text, const char *const *parts) {
    for (; *parts; parts++) {
        assert_contains(text, *parts);
        text = strstr(text, *parts);
    }
}

TEST(a_reader_sees_sum_pad_add) {
    for (int chip = 0; chip < 2; chip++) {
        run_script(0, command(chip, "examples/row_normalise.pbtxt --shape x=6x9 --fetch y --fetch sum"));
        assert_string_equal(list_folder("out"), "Makefile model_host.c model_kernel0.mlir samples ");
        const char *text = read_text("out/model_kernel0.mlir");
        assert_in_order(text,
                        (const char *[]){"%load_0 = memref.alloc() : memref<6x16xf32, #ub>", "sum \"sum\"",
                                         "memref<6xf32, #ub>", "hivm.hir.vreduce <sum>", "pad \"sum_pad\"",
                                         "memref<6x8xf32, #ub>", "hivm.hir.vadd", "hivm.hir.vdiv", NULL});
        assert_contains(text, "hivm.hir.store ins(%sum_1 : memref<6xf32, #ub>)");
        run_script(0, "cc -Wall -Wextra -Werror -fsyntax-only -I'" SOURCE_DIR
                      "/tests/ascend/mock' out/model_host.c");
    }
}

TEST(an_assignment_is_in_place_as_tiles_or_as_simt) {
    write_int32("i.npy", 4);
    for (int chip = 0; chip < 2; chip++) {
        run_script(0, command(chip, ASSIGN_ROW));
        assert_string_equal(
            list_folder("out/samples"),
            "model_input0.bin model_input1.bin model_variable0.bin model_variable0_expected.bin ");
        assert_in_order(read_text("out/model_kernel1.mlir"),
                        (const char *[]){"%position", "store \"assign\"",
                                         chip ? "hivm.hir.stride_store" : "hivm.hir.store", NULL});
    }
}

TEST(what_no_kernel_can_do_is_refused_by_name) {
    write_text("m.pbtxt",
               PLACEHOLDER("x", "DT_FLOAT") PLACEHOLDER("wide", "DT_DOUBLE") PLACEHOLDER(
                   "on", "DT_BOOL") "node { name: 'product' op: 'MatMul' input: 'x' input: 'x' }\n"
                                    "node { name: 'twice' op: 'AddV2' input: 'wide' input: 'wide' }\n"
                                    "node { name: 'found' op: 'Where' input: 'on' }");
    assert_true(file_make_folder(scratch, "out"));
    for (int chip = 0; chip < 2; chip++) {
        assert_fails(3, command(chip, "m.pbtxt --shape x=4x4 --fetch product"),
                     "node 'product' (MatMul): fusel writes no Ascend kernel for a matmul");
        assert_fails(3, command(chip, "m.pbtxt --shape wide=4 --fetch twice"), "has no add in float64");
        assert_fails(3, command(chip, "m.pbtxt --shape on=4 --fetch found"), "must be one plan");
        assert_fails(3, command(chip, "examples/row_normalise.pbtxt --shape x=1..6x9"), "no range of sizes");
    }
}

TEST(a_name_stays_in_its_comment) {
    write_text("m.pbtxt",
               PLACEHOLDER("x", "DT_FLOAT") "node { name: 'a\\nreturn \"*/' op: 'Neg' input: 'x' }");
    run_script(0, command(0, "m.pbtxt --shape x=4"));
    assert_contains(read_text("out/model_kernel0.mlir"), "neg \"a\\012return \\042\\052/\"\n");
    run_script(0, "cc -Wall -Werror -fsyntax-only -I'" SOURCE_DIR "/tests/ascend/mock' out/model_host.c");
}

TEST(a_makefile_of_the_user_is_kept) {
    assert_true(file_make_folder(scratch, "out"));
    write_text("out/Makefile", "mine:\n");
    assert_contains(run_script(2, command(0, "examples/row_normalise.pbtxt --shape x=6x9")),
                    "not written by fusel");
    assert_string_equal(list_folder("out"), "Makefile ");
    assert_string_equal(read_text("out/Makefile"), "mine:\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_reader_sees_sum_pad_add),
        SCRATCH_TEST(an_assignment_is_in_place_as_tiles_or_as_simt),
        SCRATCH_TEST(what_no_kernel_can_do_is_refused_by_name),
        SCRATCH_TEST(a_name_stays_in_its_comment),
        SCRATCH_TEST(a_makefile_of_the_user_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
