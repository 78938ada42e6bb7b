#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/numbers.h"
#include "base/parallel_read.h"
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
    Context mapping = {.error = scratch->error, .maps_files = true};
    assert_true(file_read(&mapping, "large", &file));
    context_release(&mapping);
    assert_int_equal(file.bytes.size, MAX_STREAM_BYTES + 1);
    assert_false(read_output("cat large", &file));
    assert_scratch_error(FUSEL_UNSUPPORTED, "past the limit of 256 MiB");
}

enum { LARGE = 5 << 20 };

static const char *write_large(void) {
    char *data = context_alloc(scratch, LARGE, 1);
    for (int i = 0; i < LARGE; i++) data[i] = (char)(i % 251);
    assert_true(file_write(scratch, "large", (Bytes){data, LARGE}));
    return data;
}

TEST(threads_share_the_reading_of_a_large_file) {
    const char *data = write_large();
    char *to = context_alloc(scratch, LARGE + 1, 1);
    int descriptor = open("large", O_RDONLY);
    parallel_read_lend(&(Threads){.count = 3});
    assert_int_equal(parallel_read(descriptor, to, LARGE + 1), 0);
    File file;
    assert_true(file_read(scratch, "large", &file));
    assert_int_equal(parallel_read(descriptor, to, LARGE), LARGE);
    parallel_read_lend(NULL);
    close(descriptor);
    assert_memory_equal(to, data, LARGE);
    assert_int_equal(file.bytes.size, LARGE);
    assert_memory_equal(file.bytes.data, data, LARGE);
}

static int resident_pages(const File *file) {
    unsigned char resident[LARGE / 4096] = {0};
    int count = 0;
    assert_int_equal(mincore((void *)file->bytes.data, LARGE, resident), 0);
    for (int i = 0; i < COUNT_OF(resident); i++) count += resident[i] & 1;
    return count;
}

TEST(what_was_read_outlives_its_file) {
    const char *data = write_large();
    File file;
    assert_true(file_read(scratch, "large", &file));
    assert_int_equal(truncate("large", 0), 0);
    assert_int_equal(memcmp(file.bytes.data, data, LARGE), 0);
}

TEST(a_part_that_is_moved_to_align_it_is_held_once) {
    File file;
    assert_true(file_from_bytes(scratch, (Bytes){write_large(), LARGE}, &file));
    assert_true(resident_pages(&file) > 64);
    assert_non_null(file_aligned_part(scratch, &file, (Bytes){file.bytes.data + 1, LARGE - 1}, 4));
    assert_true(resident_pages(&file) <= 2);
}

TEST(parts_that_overlap_all_have_their_bytes) {
    enum { PARTS = 6 };
    const char *data = write_large();
    for (uint64_t seed = 0; seed < 12; seed++) {
        Random random = {seed};
        Context cx = {.error = scratch->error, .maps_files = seed % 4 == 0};
        File file;
        assert_true(file_read(&cx, "large", &file));
        assert_int_equal(file.mapped, cx.maps_files);
        Bytes parts[PARTS];
        int64_t offsets[PARTS];
        for (int i = 0; i < PARTS; i++) {
            offsets[i] = random_between(&random, 0, LARGE / 2);
            Bytes part = {file.bytes.data + offsets[i],
                          (size_t)random_between(&random, 1, LARGE >> (1 + i % 3 * 4))};
            parts[i] = (Bytes){file_aligned_part(&cx, &file, part, 2), part.size};
            assert_int_equal((uintptr_t)parts[i].data % 2, 0);
            assert_int_equal(parts[i].data == part.data, offsets[i] % 2 == 0);
        }
        for (int i = 0; i < PARTS; i++)
            assert_int_equal(memcmp(parts[i].data, data + offsets[i], parts[i].size), 0);
        context_release(&cx);
    }
}

TEST(a_file_that_changes_while_it_is_read_is_refused) {
    write_large();
    pid_t writer = fork();
    if (writer == 0)
        for (off_t size = LARGE;;)
            if (truncate("large", ++size)) _exit(1);
    for (int attempt = 0; attempt < 5000 && context_ok(scratch); attempt++) {
        Context cx = {.error = scratch->error};
        file_read(&cx, "large", &(File){0});
        context_release(&cx);
    }
    kill(writer, SIGKILL);
    waitpid(writer, NULL, 0);
    assert_scratch_error(FUSEL_INVALID, "large: it changed while it was being read");
}

TEST(files_of_two_versions_are_refused) {
    Context cx = {.error = scratch->error};
    write_text("graph", "old");
    assert_true(file_read(&cx, "graph", &(File){0}));
    write_text("graph", "new");
    write_text("weights", "new");
    assert_true(files_check_consistent(&cx, NULL));
    assert_true(file_read(&cx, "weights", &(File){0}));
    assert_false(files_check_consistent(&cx, NULL));
    context_release(&cx);
    assert_scratch_error(FUSEL_INVALID, "graph: it changed");
}

TEST(a_file_takes_the_permissions_of_the_one_it_replaces) {
    static const mode_t modes[] = {0600, 0640, 0666, 0400};
    write_text("kept", "");
    for (int i = 0; i < COUNT_OF(modes); i++) {
        struct stat status;
        assert_int_equal(chmod("kept", modes[i]), 0);
        write_text("kept", "new");
        assert_int_equal(stat("kept", &status), 0);
        assert_int_equal(status.st_mode & ACCESSPERMS, modes[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_staged_file_has_its_name_only_once_it_is_committed),
        SCRATCH_TEST(a_kill_leaves_nothing_of_a_staged_file),
        SCRATCH_TEST(more_files_can_be_staged_than_can_be_open),
        SCRATCH_TEST(failures_name_the_path),
        SCRATCH_TEST(a_pipe_is_read_to_its_end),
        SCRATCH_TEST(only_a_plain_file_may_pass_the_limit_on_streams),
        SCRATCH_TEST(threads_share_the_reading_of_a_large_file),
        SCRATCH_TEST(what_was_read_outlives_its_file),
        SCRATCH_TEST(a_part_that_is_moved_to_align_it_is_held_once),
        SCRATCH_TEST(parts_that_overlap_all_have_their_bytes),
        SCRATCH_TEST(a_file_that_changes_while_it_is_read_is_refused),
        SCRATCH_TEST(files_of_two_versions_are_refused),
        SCRATCH_TEST(a_file_takes_the_permissions_of_the_one_it_replaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
