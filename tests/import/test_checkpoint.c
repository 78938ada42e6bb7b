/* Checkpoints that fusel writes and reads back. tests/python holds both sides to TensorFlow's own. */
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "import/tensorflow/checkpoint/crc32c.h"
#include "import/tensorflow/checkpoint/entry.h"
#include "support/scratch_folder.h"

static const int32_t COUNTING[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

static const StoredAs *stored_as(const char *name, const char *partition) {
    StoredAs *stored = NEW(scratch, StoredAs);
    assert_true(stored_as_parse(scratch, name, partition, stored));
    return stored;
}

/* NULL on failure. */
static const int32_t *read_back(const char *name, const char *partition, Tensor *type) {
    Checkpoint *checkpoint = checkpoint_open(scratch, "c");
    const StoredAs *stored = stored_as(name, partition);
    if (!checkpoint || !checkpoint_describe(checkpoint, stored, type)) return NULL;
    int32_t *elements = NEW_ARRAY(scratch, int32_t, shape_count(&type->shape));
    return checkpoint_read(checkpoint, stored, type, elements) ? elements : NULL;
}

/* COUNTING as 3x4, in a block of three columns and one of one. */
static void write_in_columns(void) {
    static const int32_t left[] = {0, 1, 2, 4, 5, 6, 8, 9, 10}, right[] = {3, 7, 11};
    StoredTensor tensors[] = {{stored_as("t", "3 4 -:0,3"), {FUSEL_INT32, {2, {3, 3}}, left}},
                              {stored_as("t", "3 4 -:3,1"), {FUSEL_INT32, {2, {3, 1}}, right}}};
    assert_true(checkpoint_write(scratch, "c", tensors, 2, (RawEntries){0}));
}

TEST(the_checksum_is_castagnolis) {
    assert_int_equal(crc32c_extend(0, "123456789", 9), 0xe3069283);
    assert_int_equal(crc32c_extend(crc32c_extend(0, "1", 1), "23456789", 8), 0xe3069283);
}

TEST(a_tensor_is_read_in_other_blocks_than_it_was_written_in) {
    Tensor type;
    write_in_columns();
    assert_memory_equal(read_back("t", "", &type), COUNTING, sizeof COUNTING);
    assert_memory_equal(read_back("t", "3 4 1,2:-", &type), COUNTING + 4, 8 * sizeof(int32_t));
    assert_string_equal(shape_text(&type.shape).text, "[2,4]");
    assert_null(read_back("u", "", &type));
    assert_scratch_error(FUSEL_INVALID, "c.index: the checkpoint lacks 'u'");
    assert_null(read_back("t", "4 3 0,1:-", &type));
    assert_scratch_error(FUSEL_INVALID, "has the shape [3,4], but the model declares [4,3]");
}

TEST(blocks_must_cover_a_tensor_once) {
    Tensor type;
    StoredTensor tensors[] = {{stored_as("t", "4 0,2"), {FUSEL_INT32, {1, {2}}, COUNTING}},
                              {stored_as("t", "4 1,2"), {FUSEL_INT32, {1, {2}}, COUNTING}}};
    for (int count = 1; count <= 2; count++) {
        assert_true(checkpoint_write(scratch, "c", tensors, count, (RawEntries){0}));
        assert_null(read_back("t", "", &type));
        assert_scratch_error(FUSEL_INVALID, count == 1 ? "lacks a partition" : "partitions that overlap");
    }
}

TEST(no_damage_gives_other_values) {
    Tensor type;
    write_in_columns();
    for (const char *const *path = (const char *[]){"c.index", "c.data-00000-of-00001", NULL}; *path;
         path++) {
        File sound;
        assert_true(file_read(scratch, *path, &sound));
        for (size_t at = 0; at < 2 * sound.bytes.size; at++) {
            char *copy = context_copy(scratch, sound.bytes.data, sound.bytes.size, 1);
            copy[at / 2] = (char)(copy[at / 2] ^ 1 << at % 8);
            assert_true(file_write(scratch, *path, (Bytes){copy, at % 2 ? at / 2 : sound.bytes.size}));
            const int32_t *elements = read_back("t", "", &type);
            if (elements) /* the footer has padding */
                assert_memory_equal(elements, COUNTING, sizeof COUNTING);
            else
                assert_scratch_error(FUSEL_INVALID, *path);
        }
        assert_true(file_write(scratch, *path, sound.bytes));
    }
}

TEST(a_new_checkpoint_takes_the_names_and_permissions_of_the_old) {
    struct stat status;
    write_in_columns();
    assert_int_equal(chmod("c.data-00000-of-00001", 0600), 0);
    write_in_columns();
    assert_string_equal(list_folder("."), "c.data-00000-of-00001 c.index ");
    assert_int_equal(stat("c.data-00000-of-00001", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

/* The child does nothing but save, so that is what the kill interrupts. */
TEST(a_kill_leaves_one_checkpoint_whole) {
    const StoredAs *stored = stored_as("t", "");
    for (int32_t round = 0; round < 40; round++) {
        int started[2];
        assert_int_equal(pipe(started), 0);
        pid_t child = fork();
        if (child == 0)
            for (int32_t n = 0;; n++) {
                Context cx = {.error = &(Error){0}};
                StoredTensor tensor = {stored, {FUSEL_INT32, {1, {2}}, (int32_t[]){n, n + round}}};
                if (!checkpoint_write(&cx, "c", &tensor, 1, (RawEntries){0})) _exit(1);
                if (n == 0 && write(started[1], "", 1) != 1) _exit(1);
                context_release(&cx);
            }
        close(started[1]);
        assert_int_equal(read(started[0], &(char){0}, 1), 1);
        close(started[0]);
        usleep(37 * (unsigned)round);
        int status = 0;
        kill(child, SIGKILL);
        waitpid(child, &status, 0);
        assert_true(WIFSIGNALED(status));
        const int32_t *elements = read_back("t", "", &(Tensor){0});
        assert_non_null(elements);
        assert_int_equal(elements[1] - elements[0], round);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_checksum_is_castagnolis),
        SCRATCH_TEST(a_tensor_is_read_in_other_blocks_than_it_was_written_in),
        SCRATCH_TEST(blocks_must_cover_a_tensor_once),
        SCRATCH_TEST(no_damage_gives_other_values),
        SCRATCH_TEST(a_new_checkpoint_takes_the_names_and_permissions_of_the_old),
        SCRATCH_TEST(a_kill_leaves_one_checkpoint_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
