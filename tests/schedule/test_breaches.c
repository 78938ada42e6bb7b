/* Spoils a good plan in one way at a time. The verifier must refuse it, and so must the simulator. */
#include "engines/sim/sim.h"
#include "ops/composites.h"
#include "schedule/verify.h"
#include "support/values.h"

/* The steps of x + b. */
enum { LOAD_X, LOAD_B, BROADCAST, ADD, STORE };

static void misalign_buffer(Program *program) {
    program->values[LOAD_B].place += 4;
}

static void misalign_rows(Program *program) {
    program->values[BROADCAST].strides[0] = 7;
}

static void overflow_buffer(Program *program) {
    program->values[BROADCAST].place = (248 << 10) - 32;
}

static void share_room(Program *program) {
    program->values[BROADCAST].place = program->values[LOAD_X].place;
}

static void store_rows_together(Program *program) {
    program->nest.steps.items[STORE]->address.view.strides[0] = 0;
}

static void read_past_the_end(Program *program) {
    program->nest.steps.items[LOAD_X]->address.view.offset = 1;
}

TEST(each_breach_is_caught_twice) {
    static const struct {
        void (*spoil)(Program *);
        const char *verifier, *simulator;
    } breaches[] = {
        {misalign_buffer, "is off the 32-byte boundary", "has its buffer at byte"},
        {misalign_rows, "has rows off the 32-byte boundary", "has rows 28 bytes apart"},
        {overflow_buffer, "overflows its room", "overflows the buffer of 253952 bytes"},
        {share_room, "before its last read", "unwritten read"},
        {store_rows_together, "writes an element twice", "which core 0 has written too"},
        {read_past_the_end, "reaches outside its buffer", "touches element 15000 of a tensor of 15000"},
    };
    const Engine *chip = &sim_ascend950_engine;
    for (size_t i = 0; i < sizeof breaches / sizeof *breaches; i++) {
        GraphCase test;
        case_start(&test, 1, 0);
        Node *x = case_input(&test, FUSEL_FLOAT32, SHAPE(3000, 5));
        case_output(&test, op_add(test.graph, x, case_input(&test, FUSEL_FLOAT32, SHAPE(5))));
        const Schedule *schedule = case_check(&test, chip, chip->target(), 1);
        Program *program = schedule->launches.items[0].program;
        assert_int_equal(program->nest.steps.items[BROADCAST]->kind, STEP_BROADCAST);
        breaches[i].spoil(program);

        Error error = {0};
        void *results[MAX_CASE_SLOTS];
        assert_false(verify_program(program, chip->target(), &error));
        assert_contains(error.message, breaches[i].verifier);
        test.unverified = true;
        assert_false(case_run(&test, schedule, chip, 1, results));
        assert_contains(test.error.message, breaches[i].simulator);
        case_end(&test);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_breach_is_caught_twice)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
