/* Holds the engines to a plain interpreter on random loops, branches and counts.
 * For a longer hunt: test_random_programs ENGINE FIRST_SEED COUNT. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "support/calls.h"
#include "support/random_program.h"

static struct {
    const char *engine;
    uint64_t first_seed, count;
    int runs;
} hunts[] = {
    {"vm", 1, 300, 6}, {"sim-ascend950", 301, 40, 3}, {"sim-ascend-a2", 341, 40, 3}, {"native", 381, 2, 1}};
static int hunt_count = COUNT_OF(hunts);

TEST(engines_agree_with_the_interpreter) {
    for (int i = 0; i < hunt_count; i++)
        for (uint64_t seed = hunts[i].first_seed; seed < hunts[i].first_seed + hunts[i].count; seed++)
            random_program_check(seed, hunts[i].engine, hunts[i].runs);
}

/* A step that meets the failure must say so, and succeed when it is tried again. */
#define RETRIED(step)                                          \
    do {                                                       \
        fusel_status status = (step);                          \
        if (status) assert_int_equal(status, FUSEL_NO_MEMORY); \
        if (status) assert_ok(step);                           \
    } while (0)

static void run_short_of_memory(const RandomProgram *program, Numbers *inputs, const Numbers *expected) {
    fusel_model *model;
    fusel_call *call;
    fusel_tensor feeds[2], outputs[2] = {0};
    char *text;
    for (int i = 0; i < 2; i++) feeds[i] = TENSOR(inputs[i].items, INT64, inputs[i].count);
    RETRIED(fusel_load_bytes(program->model.data, program->model.size, NULL, &model));
    RETRIED(fusel_prepare(model, NAMES("a", "b"), NULL, NULL, &call));
    RETRIED(fusel_run(call, feeds, outputs, NULL));
    RETRIED(fusel_explain(call, feeds, "text", &text));
    for (int i = 0; i < 2; i++) {
        assert_memory_equal(outputs[i].data, expected[i].items, (size_t)expected[i].count * sizeof(int64_t));
        fusel_free(outputs[i].data);
    }
    fusel_free(text);
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(any_allocation_may_fail) {
    Numbers inputs[2] = {{3, {1, 4, 2}}, {2, {-3, 6}}}, expected[2];
    int64_t failures = 0;
    for (uint64_t seed = 1; failures < 1000; seed++) {
        RandomProgram program = random_program(seed);
        random_program_evaluate(&program, inputs, expected);
        for (int64_t failing = 0, left = -1; left < 0; failing++, failures++) {
            memory_fail_after(failing);
            run_short_of_memory(&program, inputs, expected);
            left = memory_fail_after(-1);
        }
    }
}

int main(int argc, char **argv) {
    if (argc == 4) {
        hunts[0].engine = argv[1];
        hunts[0].first_seed = strtoull(argv[2], NULL, 10);
        hunts[0].count = strtoull(argv[3], NULL, 10);
        hunt_count = 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(engines_agree_with_the_interpreter, random_program_release),
        cmocka_unit_test_teardown(any_allocation_may_fail, random_program_release)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
