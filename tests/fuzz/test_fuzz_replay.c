/* Runs the fuzz targets without libFuzzer: on inputs that once showed a fault, and on damaged copies of the
 * examples. */
#include <glob.h>

#include "fuzz/targets.h"
#include "support/graphdef_encoder.h"
#include "support/scratch_folder.h"

typedef fusel_status FuzzTarget(const uint8_t *data, size_t size);

/* From an exact copy, so that reading past the end is seen. */
static fusel_status replay(FuzzTarget *target, Bytes bytes) {
    fusel_status status = target(context_copy(scratch, bytes.data, bytes.size, 1), bytes.size);
    if (status == FUSEL_INTERNAL) fail_msg("%s", fusel_error());
    return status;
}

static Bytes read_bytes(const char *path) {
    File file;
    assert_true(file_read(scratch, path, &file));
    return file.bytes;
}

TEST(past_findings_stay_fixed) {
    glob_t found;
    assert_int_equal(glob(SOURCE_DIR "/tests/fuzz/findings/*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        Bytes bytes = read_bytes(found.gl_pathv[i]);
        replay(fuzz_npy, bytes);
        replay(fuzz_text, bytes);
        replay(fuzz_example, bytes);
        replay(fuzz_checkpoint, bytes);
        replay(fuzz_model, bytes);
    }
    globfree(&found);
}

static void damage(FuzzTarget *target, Bytes sound) {
    Random random = {1};
    assert_int_equal(replay(target, sound), FUSEL_OK);
    for (size_t at = 0; at < sound.size; at++) {
        char *copy = context_copy(scratch, sound.data, sound.size, 1);
        copy[at] = (char)(copy[at] ^ 1 << random_between(&random, 0, 7));
        replay(target, (Bytes){copy, sound.size});
        replay(target, (Bytes){sound.data, at});
    }
}

TEST(examples_cut_short_or_with_a_bit_flipped_do_no_harm) {
    const char *graph = read_text(SOURCE_DIR "/examples/row_normalise.pbtxt");
    damage(fuzz_npy, read_bytes(SOURCE_DIR "/examples/rows.npy"));
    damage(fuzz_example, read_bytes(SOURCE_DIR "/tests/fuzz/example.pb"));
    damage(fuzz_model, bytes_of_text(graph));
    damage(fuzz_model, encode_graphdef(scratch, graph));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(past_findings_stay_fixed),
        SCRATCH_TEST(examples_cut_short_or_with_a_bit_flipped_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
