/* `fusel compile` and then `make check`, as on a machine with the chip, but with a mock for AscendCL and with
 * vendor.py for the compiler. check_ascend_host VENDOR_COMMAND a2|950 */
#include "ascend/models.h"
#include "support/shell.h"

static const char *vendor, *engine;

static void compile(const char *arguments) {
    write_int32("i.npy", 4);
    run_script(0,
               context_format(scratch, "fusel compile %s --engine %s --output-dir out", arguments, engine));
    run_script(0, "mkdir lib64 && ln -s '" SOURCE_DIR "/tests/ascend/mock' include && "
                  "cc -D_GNU_SOURCE -shared -fPIC -Iinclude include/ascendcl.c -o lib64/libascendcl.so -ldl");
}

/* make exits with 2 whenever a command fails, and names that command's own code. */
static const char *make_check(int code) {
    return run_script(code,
                      context_format(scratch,
                                     "MAKEFLAGS= make -C out check ASCEND_HOME_PATH=\"$PWD\" BISHENGIR='%s' "
                                     "CFLAGS='-Wall -Wextra -Werror'",
                                     vendor));
}

static void set_int32(const char *path, int32_t value) {
    assert_true(file_write(scratch, path, (Bytes){(const char *)&value, sizeof value}));
}

TEST(rows_that_take_several_phases_are_right_and_a_wrong_result_shows) {
    compile("examples/row_normalise.pbtxt --shape x=3x70001");
    assert_contains(make_check(0), "output0 'y', float32[3,70001]: right");
    run_script(0, "cp out/samples/model_input0.bin out/samples/model_output0_expected.bin");
    const char *printed = make_check(2);
    assert_contains(printed, "WRONG in 210003 of 210003 elements");
    assert_contains(printed, "Error 1");
}

TEST(an_assignment_follows_its_index) {
    compile(ASSIGN_ROW);
    assert_contains(make_check(0), "variable0 'table', float32[6,3,5]: right");
    set_int32("out/samples/model_input0.bin", -2);
    make_check(0);
    set_int32("out/samples/model_input0.bin", 1);
    assert_contains(make_check(2), "WRONG in 30 of 90 elements; element 15 is");
    set_int32("out/samples/model_input0.bin", 6);
    assert_contains(make_check(2), "the inputs are refused: node 'assign'");
}

TEST(a_fault_names_its_node) {
    write_text("gather.pbtxt",
               PLACEHOLDER("table", "DT_HALF") PLACEHOLDER(
                   "i", "DT_INT32") "node { name: 'lookup' op: 'Gather' input: 'table' input: 'i' }");
    compile("gather.pbtxt --shape i= --shape table=5x16");
    assert_contains(make_check(0), "output0 'lookup', float16[16]: right");
    set_int32("out/samples/model_input0.bin", 5);
    assert_contains(make_check(2), "node 'lookup' (Gather): ");
}

int main(int argc, char **argv) {
    if (argc != 3) {
        print_error("usage: check_ascend_host VENDOR_COMMAND a2|950\n");
        return 2;
    }
    vendor = argv[1];
    engine = strcmp(argv[2], "950") == 0 ? "sim-ascend950" : "sim-ascend-a2";
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(rows_that_take_several_phases_are_right_and_a_wrong_result_shows),
        SCRATCH_TEST(an_assignment_follows_its_index),
        SCRATCH_TEST(a_fault_names_its_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
