#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/numbers.h"
#include "support/scratch_folder.h"

TEST(a_staged_file_has_its_name_only_once_it_is_committed) {
    Context cx = {.error = scratch->error};
    write_text("kept", "old");
    assert_non_null(file_prepare(&cx, "kept", &LITERAL("dropped"), 1));
    PendingFile *pending = file_prepare(&cx, "new", (Bytes[]){LITERAL("a"), LITERAL("b")}, 2);
    assert_int_not_equal(access("new", F_OK), 0);
    assert_true(file_commit(&cx, pending));
    context_release(&cx);
    assert_string_equal(list_folder("."), "kept new ");
    assert_string_equal(read_text("kept"), "old");
    assert_string_equal(read_text("new"), "ab");
}

TEST(a_kill_leaves_nothing_of_a_staged_file) {
    int unnamed = open(".", O_WRONLY | O_TMPFILE, 0600), status = 0;
    if (unnamed < 0) skip();
    close(unnamed);
    write_text("kept", "older");
    write_text("kept", "old");
    if (fork() == 0) {
        if (file_prepare(scratch, "kept", &LITERAL("a"), 1) && file_prepare(scratch, "new", &LITERAL("b"), 1))
            raise(SIGKILL);
        _exit(1);
    }
    wait(&status);
    assert_true(WIFSIGNALED(status));
    assert_string_equal(list_folder("."), "kept ");
    assert_string_equal(read_text("kept"), "old");
}

/* The later ones have temporary names, as all do on a file system that has no unnamed files. */
TEST(more_files_can_be_staged_than_can_be_open) {
    enum { COUNT = 100 };
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT / 2, limit.rlim_max}), 0);
    Context cx = {.error = scratch->error};
    PendingFile *pending[COUNT];
    for (int i = 0; i < COUNT; i++)
        pending[i] = file_prepare(&cx, context_format(&cx, "%02d", i), &LITERAL("x"), 1);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_no_error(cx.error);
    assert_true(file_commit(&cx, pending[0]) && file_commit(&cx, pending[COUNT - 1]));
    context_release(&cx);
    assert_string_equal(list_folder("."), "00 99 ");
    assert_string_equal(read_text("99"), "x");
}

TEST(failures_name_the_path) {
    assert_false(file_read(scratch, "absent", &(File){0}));
    assert_scratch_error(FUSEL_INVALID, "absent: cannot open it: No such file");
    assert_true(file_make_folder(scratch, "a/b/"));
    assert_false(file_write(scratch, "a/b", LITERAL("x")));
    assert_scratch_error(FUSEL_INVALID, "a/b: cannot write it: Is a directory");
    assert_string_equal(list_folder("a"), "b ");
}

static bool read_output(const char *command, File *file) {
    FILE *output = popen(command, "r");
    assert_non_null(output);
    bool ok = file_read(scratch, context_format(scratch, "/dev/fd/%d", fileno(output)), file);
    pclose(output);
    return ok;
}

TEST(a_pipe_is_read_to_its_end) {
    static const int sizes[] = {0, 4095, 4096, 4097, 8192, 5000000};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        File file;
        assert_true(read_output(context_format(scratch, "yes 012345 | head -c %d", sizes[i]), &file));
        assert_int_equal(file.bytes.size, sizes[i]);
        assert_false(file.mapped);
        for (int at = 0; at < sizes[i]; at++) assert_int_equal(file.bytes.data[at], "012345\n"[at % 7]);
    }
}

TEST(only_a_plain_file_may_pass_the_limit_on_streams) {
    File file;
    assert_true(read_output(context_format(scratch, "head -c %d /dev/zero", MAX_STREAM_BYTES), &file));
    assert_int_equal(file.bytes.size, MAX_STREAM_BYTES);
    write_text("large", "");
    assert_int_equal(truncate("large", MAX_STREAM_BYTES + 1), 0);
    assert_true(file_read(scratch, "large", &file));
    assert_int_equal(file.bytes.size, MAX_STREAM_BYTES + 1);
    assert_false(read_output("cat large", &file));
    assert_scratch_error(FUSEL_UNSUPPORTED, "past the limit of 256 MiB");
}

TEST(a_part_of_a_mapped_file_is_copied_only_to_align_it) {
    enum { SIZE = 5 << 20 };
    char *data = context_alloc(scratch, SIZE, 1);
    for (int i = 0; i < SIZE; i++) data[i] = (char)(i % 251);
    File file;
    assert_true(file_write(scratch, "large", (Bytes){data, SIZE}) && file_read(scratch, "large", &file));
    assert_true(file.mapped);
    const char *mapped = file.bytes.data;
    assert_ptr_equal(file_aligned_part(scratch, &file, (Bytes){mapped + 4, SIZE - 4}, 4), mapped + 4);
    const char *copy = file_aligned_part(scratch, &file, (Bytes){mapped + 1, SIZE - 1}, 4);
    assert_int_equal((uintptr_t)copy % 4, 0);
    assert_int_equal(memcmp(copy, data + 1, SIZE - 1), 0);
    assert_int_equal(memcmp(mapped, data, SIZE), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_staged_file_has_its_name_only_once_it_is_committed),
        SCRATCH_TEST(a_kill_leaves_nothing_of_a_staged_file),
        SCRATCH_TEST(more_files_can_be_staged_than_can_be_open),
        SCRATCH_TEST(failures_name_the_path),
        SCRATCH_TEST(a_pipe_is_read_to_its_end),
        SCRATCH_TEST(only_a_plain_file_may_pass_the_limit_on_streams),
        SCRATCH_TEST(a_part_of_a_mapped_file_is_copied_only_to_align_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
