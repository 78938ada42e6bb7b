/* Holds every engine to the plain evaluator on random graphs.
 * For a longer hunt: test_random_graphs ENGINE FIRST_SEED COUNT. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/gpu_case.h"

static struct {
    const char *engine;
    uint64_t first_seed, count, seed;
} hunt = {.first_seed = 1};

static void check_seed(const Engine *engine, uint64_t seed) {
    static const PassSet passes[] = {
        0, 0, 0, 0, 0, 0, 1 << PASS_FUSE, 1 << PASS_MERGE_AXES, 1 << PASS_FOLD | 1 << PASS_CSE};
    Random random = {~seed};
    bool large = random_one_in(&random, 8);
    GraphCase test;
    case_start(&test, seed, RANDOM_CHOICE(&random, passes));
    test.no_float64 = engine->target()->chip_rules != NULL;
    case_fill_randomly(&test, large ? 70000 : 1500);
    Target target =
        large || random_one_in(&random, 4) ? *engine->target() : with_small_tiles(*engine->target(), &random);
    case_check(&test, engine, &target, (int)random_between(&random, 1, 3));
    case_end(&test);
}

/* Those that build code for each graph get fewer. */
static uint64_t graphs_for(const Engine *engine) {
    if (hunt.engine) return strcmp(engine->name, hunt.engine) == 0 ? hunt.count : 0;
    if (engine->device == FUSEL_CUDA) return has_gpu() ? 40 : 0;
    if (strcmp(engine->name, "native") == 0) return 40;
    return engine == engines[0] ? 1000 : 250;
}

TEST(engines_agree_with_the_evaluator) {
    int graphs = 0;
    for (const Engine *const *engine = engines; *engine; engine++)
        for (hunt.seed = hunt.first_seed; hunt.seed < hunt.first_seed + graphs_for(*engine); hunt.seed++) {
            check_seed(*engine, hunt.seed);
            graphs++;
        }
    hunt.seed = 0;
    if (!graphs) fail_msg("no graph was run: name an engine of this build, and a count above 0");
}

static int name_the_seed(void **state __attribute__((unused))) {
    if (hunt.seed) print_error("the seed was %" PRIu64 "\n", hunt.seed);
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 1 && argc != 4) {
        print_error("usage: test_random_graphs [ENGINE FIRST_SEED COUNT]\n");
        return 2;
    }
    if (argc == 4) {
        hunt.engine = argv[1];
        hunt.first_seed = strtoull(argv[2], NULL, 10);
        hunt.count = strtoull(argv[3], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(engines_agree_with_the_evaluator, name_the_seed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
