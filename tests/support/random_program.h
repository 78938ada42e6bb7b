/* Random ONNX models of nested loops, branches, counts and sequences, and what they must give. Every value is
 * a short list of int64, so the results are exact. What this hands out lives until random_program_release. */
#ifndef FUSEL_TESTS_RANDOM_PROGRAM_H
#define FUSEL_TESTS_RANDOM_PROGRAM_H

#include "base/file.h"
#include "support/testing.h"

enum { LONGEST_LIST = 12 };

typedef struct Numbers {
    int count; /* at least 1 */
    int64_t items[2 * LONGEST_LIST];
} Numbers;

typedef struct RandomProgram {
    Bytes model; /* with the inputs "a" and "b", and two outputs */
    const struct Routine *main;
} RandomProgram;

RandomProgram random_program(uint64_t seed);
void random_program_evaluate(const RandomProgram *program, const Numbers inputs[2], Numbers outputs[2]);
/* Runs one on several inputs of several sizes, and fails the test on any difference. */
void random_program_check(uint64_t seed, const char *engine, int runs);
/* A cmocka teardown. */
int random_program_release(void **state);

#endif
