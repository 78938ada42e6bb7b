#include <unistd.h>

#include "support/scratch_folder.h"

TEST(a_staged_file_has_its_name_only_once_it_is_committed) {
    Context cx = {.error = scratch->error};
    write_text("kept", "old");
    assert_non_null(file_stage(&cx, "kept", &LITERAL("dropped"), 1));
    StagedFile *staged = file_stage(&cx, "new", (Bytes[]){LITERAL("a"), LITERAL("b")}, 2);
    assert_int_not_equal(access("new", F_OK), 0);
    assert_true(file_commit(&cx, staged));
    context_release(&cx);
    assert_string_equal(list_folder("."), "kept new ");
    assert_string_equal(read_text("kept"), "old");
    assert_string_equal(read_text("new"), "ab");
}

TEST(failures_name_the_path) {
    assert_false(file_read(scratch, "absent", &(File){0}));
    assert_scratch_error(FUSEL_INVALID, "absent: cannot open it: No such file");
    assert_true(file_make_folder(scratch, "a/b/"));
    assert_false(file_write(scratch, "a/b", LITERAL("x")));
    assert_scratch_error(FUSEL_INVALID, "a/b: cannot write it: Is a directory");
    assert_string_equal(list_folder("a"), "b ");
}

TEST(a_pipe_is_read_to_its_end) {
    int ends[2];
    const char *text = context_format(scratch, "%*s", 20000, "end");
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], text, strlen(text)), strlen(text));
    close(ends[1]);
    assert_string_equal(read_text(context_format(scratch, "/dev/fd/%d", ends[0])), text);
    close(ends[0]);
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
        SCRATCH_TEST(failures_name_the_path),
        SCRATCH_TEST(a_pipe_is_read_to_its_end),
        SCRATCH_TEST(a_part_of_a_mapped_file_is_copied_only_to_align_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
