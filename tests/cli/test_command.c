/* Runs the built command, through a shell, as a user does. */
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "base/numbers.h"
#include "import/npy.h"
#include "support/shell.h"

#define EXAMPLE(name) " examples/" name " "
#define ROWS EXAMPLE("row_normalise.pbtxt")
#define RUN_ROWS "fusel run" ROWS "--input x=examples/rows.npy "

static void save(const char *path, DType dtype, int64_t count, const void *data) {
    assert_true(file_commit(scratch, npy_prepare(scratch, path, &(Tensor){dtype, {1, {count}}, data})));
}

#define TYPED(name, op, dtype) \
    "node { name: '" name "' op: '" op "' attr { key: 'dtype' value { type: " dtype " } } }"

TEST(run_prints_or_saves_its_results) {
    assert_string_equal(run_script(0, RUN_ROWS),
                        "y: float32 [2,4]\n[[0.125, 0.125, 0.25, 0.5],\n [0.1, 0.2, 0.3, 0.4]]\n");
    assert_string_equal(run_script(0, RUN_ROWS "--fetch sum:0 --fetch=y --fetch y --output-dir out/deep"),
                        "");
    assert_string_equal(list_folder("out/deep"), "sum_0.npy y.npy ");
    Tensor sums;
    assert_true(npy_read(scratch, "out/deep/sum_0.npy", &sums));
    assert_memory_equal(sums.data, ((float[]){8, 10}), 2 * sizeof(float));
    assert_contains(
        run_script(0, "cat" ROWS "| fusel run /dev/stdin --input sum=out/deep/sum_0.npy --fetch divisor"),
        "[[8],\n [10]]");
}

TEST(a_large_result_is_shortened) {
    int16_t values[2000] = {[0] = -1, [1999] = 9};
    save("x.npy", FUSEL_INT16, COUNT_OF(values), values);
    write_text("m", TYPED("x", "Placeholder", "DT_INT16"));
    assert_string_equal(run_script(0, "fusel run m --input x=x.npy --fetch x"),
                        "x: int16 [2000]\n[-1, 0, 0, ..., 0, 0, 9]\n");
}

TEST(inputs_are_converted_within_their_kind) {
    write_text("m", TYPED("f", "Placeholder", "DT_HALF") TYPED("u", "Placeholder", "DT_UINT64")
                        TYPED("i", "Placeholder", "DT_INT8"));
    save("double.npy", FUSEL_FLOAT64, 2, (double[]){0.1, INFINITY});
    save("huge.npy", FUSEL_FLOAT64, 2, (double[]){65519, -65520});
    save("fits.npy", FUSEL_INT64, 2, (int64_t[]){-128, 127});
    save("large.npy", FUSEL_UINT8, 2, (uint8_t[]){1, 128});
    assert_contains(run_script(0, "fusel run m --input f=double.npy --fetch f"), "float16 [2]\n[0.1, inf]");
    assert_contains(run_script(0, "fusel run m --input i=fits.npy --fetch i"), "int8 [2]\n[-128, 127]");
    assert_fails(1, "fusel run m --input i=large.npy --fetch i",
                 "large.npy: input 'i': the model wants int8, and element 1");
    assert_fails(1, "fusel run m --input f=huge.npy --fetch f",
                 "wants float16, and element 1 of this float64");
    assert_fails(1, "fusel run m --input u=fits.npy --fetch u", "element 0 of this int64 does not fit");
    assert_fails(1, "fusel run m --input f=fits.npy --fetch f", "holds int64, but the model wants float16");
}

TEST(a_variable_is_fed_by_name_and_its_file_is_left_alone) {
    write_text("m", "node { name: 'v' op: 'VarHandleOp' attr { key: 'dtype' value { type: DT_INT32 } }"
                    "       attr { key: 'shape' value { shape { dim { size: 2 } } } } }"
                    "node { name: 'double' op: 'f' input: 'v' }"
                    "node { name: 'y' op: 'ReadVariableOp' input: ['v', '^double'] }"
                    "library { function { signature { name: 'f' input_arg { name: 'h' } is_stateful: true }"
                    "  node_def { name: 'r' op: 'ReadVariableOp' input: 'h' }"
                    "  node_def { name: 'w' op: 'AssignAddVariableOp' input: ['h', 'r:value:0'] } } }");
    save("v.npy", FUSEL_INT32, 2, (int32_t[]){1, 2});
    for (int run = 0; run < 2; run++)
        assert_contains(run_script(0, "fusel run m --input v:0=v.npy --target double --fetch y"), "[2, 4]");
    assert_string_equal(run_script(0, "fusel run m --input v:0=v.npy --target double"), "");
    assert_contains(run_script(0, "fusel info m"), "variables:\n  v: int32 [2]");
    assert_fails(1, "fusel run m", "'v'");
}

TEST(a_model_that_only_writes_needs_a_target) {
    write_text("m", TYPED("v", "VarHandleOp", "DT_INT32") TYPED(
                        "x", "Placeholder",
                        "DT_INT32") "node { name: 'set' op: 'AssignVariableOp' input: 'v' input: 'x' }");
    save("x.npy", FUSEL_INT32, 2, (int32_t[]){1, 2});
    assert_fails(2, "fusel run m --input x=x.npy", "--target");
    assert_fails(1, "fusel run m --input x=x.npy --fetch set", "can be run as a target");
    assert_contains(run_script(0, "fusel run m --input x=x.npy --target set --fetch v"), "[1, 2]");
}

TEST(info_lists_every_invalid_node_and_fails) {
    write_text("m", TYPED("x", "Placeholder", "DT_FLOAT") "node { name: 'a' op: 'Add' input: 'x' }"
                                                          "node { name: 'b' op: 'Neg' }");
    const char *printed = run_script(1, "fusel info m");
    assert_contains(printed, "fusel: m: node '");
    assert_contains(printed, "  node 'a' (Add): takes 2 inputs, has 1");
    assert_contains(printed, "  node 'b' (Neg): takes 1 inputs, has 0");
}

TEST(names_stay_inside_the_folder_and_never_share_a_file) {
    write_text("m",
               TYPED("x", "Placeholder", "DT_FLOAT") "node { name: '../caf\xc3\xa9' op: 'Neg' input: 'x' }"
                                                     "node { name: '.._caf_' op: 'Abs' input: 'x' }");
    assert_fails(1, "fusel run m --input x=examples/rows.npy --output-dir out",
                 "would both be saved as out/.._caf_.npy");
    run_script(0, "fusel run m --input x=examples/rows.npy --fetch ../caf\xc3\xa9 --output-dir out");
    assert_string_equal(list_folder("out"), ".._caf_.npy ");
}

TEST(failures_have_their_exit_codes_and_write_nothing) {
    write_text("m", TYPED("x", "Placeholder", "DT_FLOAT") "node { name: 'a' op: 'Cholesky' input: 'x' }"
                                                          "node { name: 'b' op: 'Svd' input: 'a' }");
    assert_fails(1, "fusel run absent --output-dir out", "absent: cannot open it");
    assert_fails(1, "fusel run" ROWS "--output-dir out", "'x'");
    assert_fails(1, RUN_ROWS "--fetch y --fetch z --output-dir out", "'z'");
    assert_fails(3, "fusel run m --input x=examples/rows.npy --output-dir out", "Cholesky");
    assert_fails(3, "fusel bench" ROWS "--shape x=1000x1000 --memory-limit 1000", "limit");
    assert_contains(run_script(0, "fusel info m"), "Svd");
    static const char *const misuses[] = {
        "fusel",
        "fusel walk",
        "fusel run",
        "fusel ops extra",
        "fusel ops --format pdf",
        RUN_ROWS "--colour",
        RUN_ROWS "--fetch",
        RUN_ROWS "--input x",
        RUN_ROWS "--shape x=2x4",
        RUN_ROWS "--threads many",
        RUN_ROWS "--engine steam",
        RUN_ROWS "--disable-pass verify",
        RUN_ROWS "--input x:0=examples/rows.npy",
        "fusel explain" ROWS "--shape x=2,4",
        "fusel explain" ROWS "--shape x=2x4 --format pdf",
    };
    for (int i = 0; i < COUNT_OF(misuses); i++) assert_fails(2, misuses[i], "fusel --help");
    assert_fails(2, "fusel info" ROWS "--colour", "its options are --signature, --engine, --weights");
}

TEST(a_full_disk_leaves_no_file) {
    Tensor x = {FUSEL_FLOAT32, {2, {1, 100000}}, NEW_ARRAY(scratch, float, 100000)};
    assert_true(file_commit(scratch, npy_prepare(scratch, "x.npy", &x)));
    assert_fails(1, "ulimit -f 100; fusel run" ROWS "--input x=x.npy --fetch sum --fetch y --output-dir out",
                 "out/y.npy: cannot write it");
    assert_fails(1, RUN_ROWS ">/dev/full", "cannot write to the standard output");
}

TEST(a_closed_pipe_ends_the_command) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    const char *command = context_format(scratch, RUN_ROWS ">&%d", ends[1]);
    signal(SIGPIPE, SIG_IGN);
    assert_fails(1, command, "cannot write to the standard output");
    signal(SIGPIPE, SIG_DFL);
    run_script(128 + SIGPIPE, command);
    close(ends[1]);
}

/* The command is stopped first, to see that its file is begun and not finished. A miss is tried again. */
TEST(a_kill_during_a_write_leaves_the_old_file) {
    write_text("m", "node { name: 'y' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_INT8"
                    "       tensor_shape { dim { size: 100000000 } } } } } }");
    const char *printed = run_script(
        0,
        "mkdir out; written() { for open in /proc/$!/fd/*; do"
        "  case $(readlink $open) in \"$(pwd -P)\"/out/*) stat -Lc %s $open; return;; esac; done; echo 0; };"
        "state() { cut -d' ' -f3 /proc/$!/stat || echo Z; };"
        "for try in $(seq 50); do"
        "  echo old >out/y.npy; size=0; fusel run m --fetch y --output-dir out &"
        "  while [ ${size:-0} = 0 ] && [ $(state) != Z ]; do kill -STOP $!;"
        "    until state | grep -q [TZ]; do :; done; size=$(written); [ $size != 0 ] || { kill -CONT $!; "
        "sleep 0.005; };"
        "  done; kill -KILL $!; wait;"
        "  if [ $size -gt 0 ] && [ $size -lt 100000000 ]; then echo killed in the middle; break; fi;"
        "done");
    assert_contains(printed, "killed in the middle");
    assert_string_equal(read_text("out/y.npy"), "old\n");
}

TEST(an_output_never_replaces_what_was_read) {
    run_script(0, "mkdir same hard soft; cp examples/rows.npy same/y.npy; ln same/y.npy hard/y.npy;"
                  "ln -s ../same/y.npy soft/y.npy; cp" ROWS "same/sum.npy; cp" ROWS "same/model.h");
    static const char *const commands[] = {
        "fusel run" ROWS "--input x=same/y.npy --output-dir same",
        "fusel run" ROWS "--input x=same/y.npy --output-dir hard",
        "fusel run" ROWS "--input x=same/y.npy --output-dir soft",
        "fusel run" ROWS "--input x=soft/y.npy --output-dir new/../same",
        "fusel run" ROWS "--input x=/dev/stdin --output-dir same <same/y.npy",
        "fusel run same/sum.npy --input x=examples/rows.npy --fetch sum --output-dir same",
        "fusel compile same/model.h --shape x=1x1 --output-dir same",
    };
    for (int i = 0; i < COUNT_OF(commands); i++) assert_fails(1, commands[i], "would replace the input");
    run_script(0, "cmp examples/rows.npy same/y.npy && cmp" ROWS "same/sum.npy && cmp" ROWS "same/model.h");
    assert_string_equal(list_folder("same"), "model.h sum.npy y.npy ");
}

TEST(a_signal_stops_a_long_run) {
    write_text("m",
               "node { name: 'n' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_INT64 int64_val: "
               "100000000000 } } } }"
               "node { name: '0' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_INT64 } } } }"
               "node { name: '1' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_INT64 int64_val: "
               "1 } } } }"
               "node { name: 'all' op: 'Range' input: ['0', 'n', '1'] }"
               "node { name: 'squares' op: 'Square' input: 'all' }"
               "node { name: 'y' op: 'Max' input: ['squares', '0'] }");
    /* The signal waits until it would be caught. The shell would have a background job ignore it. */
    const char *printed = run_script(
        128 + SIGINT,
        "ulimit -t 20; env --default-signal=INT fusel run m --threads 1 --output-dir out &"
        "while grep -qE '^Name:.(sh|env)$' /proc/$!/status || grep -qx 'SigCgt:.*[014589cd]' /proc/$!/status "
        "&&"
        "      ! grep -q '^State:.Z' /proc/$!/status; do sleep 0.02; done; sleep 0.1; kill -INT $!; "
        "wait $!");
    assert_contains(printed, "fusel: m: interrupted");
    assert_string_equal(list_folder("out"), "");
}

TEST(explain_bench_and_info_need_no_data) {
    assert_contains(
        run_script(0, "fusel explain" EXAMPLE("layer_norm.pbtxt") "--shape x=4x1024 --format json"),
        "\"kernels\"");
    const char *printed = run_script(0, "fusel bench" ROWS "--shape x=4x7 --threads 1");
    assert_contains(printed, "3 operators -> 1 kernel, on vm with 1 thread\n");
    assert_contains(printed, "the same 224 bytes");
    assert_contains(run_script(0, "fusel info" ROWS),
                    "inputs:\n  x: float32 [?,?]\noutputs:\n  y: float32 [?,?]\n");
    assert_string_equal(run_script(0, "fusel --version"), "fusel " FUSEL_VERSION_TEXT "\n");
}

TEST(a_profile_names_each_kernels_nodes_in_every_format) {
    const char *printed = run_script(0, "fusel bench" ROWS "--shape x=400x70 --profile");
    assert_contains(printed, "GFLOPS");
    assert_contains(printed, "\n100.0% ");
    assert_contains(printed, "  sum, ");
    assert_contains(run_script(0, "fusel bench" ROWS "--shape x=4x7 --profile --format trace"),
                    "\"ph\": \"X\"");
    assert_contains(run_script(0, "fusel explain" ROWS "--shape x=4x7 --profile --format html"), " µs · ");
    assert_fails(2, "fusel bench" ROWS "--shape x=4x7 --profile --format dot", "text, trace and html");
    assert_fails(2, "fusel bench" ROWS "--shape x=4x7 --profile=yes", "takes no value");
}

TEST(the_manual_matches_the_command) {
    const char *listed = strstr(read_text(SOURCE_DIR "/docs/operators.md"), "## ");
    if (!listed || strcmp(listed, run_script(0, "fusel ops --format markdown")) != 0)
        fail_msg("docs/operators.md is out of date: run `make %s`", "docs");
    const char *page = read_text(SOURCE_DIR "/docs/command-line.md");
    const char *manual = run_script(0, "tr -d '\\\\' <'" SOURCE_DIR "/packaging/fusel.1'");
    char *options = (char *)run_script(0, "fusel run --help | grep -oE '^  --[a-z-]+'");
    for (char *option = strtok(options, " \n"); option; option = strtok(NULL, " \n")) {
        assert_contains(page, option);
        assert_contains(manual, option);
    }
}

/* A command is a line that starts with "$ ", or an indented one that starts with "build/fusel". */
TEST(the_commands_in_the_manual_run) {
    run_script(0, "sed -n 's/^\\$ //p; s|^    build/fusel |fusel |p' '" SOURCE_DIR "/README.md' '" SOURCE_DIR
                  "'/docs/*.md >commands");
    const char *printed = run_script(0, "sh -ex commands");
    assert_contains(printed, "--engine native\ny: float32 [2,4]\n[[0.125, 0.125, 0.25, 0.5]");
    assert_contains(printed, "sum_pad");
    assert_string_equal(list_folder("out"), "sum.npy y.npy ");
    assert_string_equal(list_folder("compiled"), "libmodel.so model.c model.h ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(run_prints_or_saves_its_results),
        SCRATCH_TEST(a_large_result_is_shortened),
        SCRATCH_TEST(inputs_are_converted_within_their_kind),
        SCRATCH_TEST(a_variable_is_fed_by_name_and_its_file_is_left_alone),
        SCRATCH_TEST(a_model_that_only_writes_needs_a_target),
        SCRATCH_TEST(info_lists_every_invalid_node_and_fails),
        SCRATCH_TEST(names_stay_inside_the_folder_and_never_share_a_file),
        SCRATCH_TEST(failures_have_their_exit_codes_and_write_nothing),
        SCRATCH_TEST(a_full_disk_leaves_no_file),
        SCRATCH_TEST(a_closed_pipe_ends_the_command),
        SCRATCH_TEST(a_kill_during_a_write_leaves_the_old_file),
        SCRATCH_TEST(an_output_never_replaces_what_was_read),
        SCRATCH_TEST(a_signal_stops_a_long_run),
        SCRATCH_TEST(explain_bench_and_info_need_no_data),
        SCRATCH_TEST(a_profile_names_each_kernels_nodes_in_every_format),
        SCRATCH_TEST(the_manual_matches_the_command),
        SCRATCH_TEST(the_commands_in_the_manual_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
