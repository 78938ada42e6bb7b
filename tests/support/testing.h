/* What every test includes: cmocka, and seeded random numbers. */
#ifndef FUSEL_TESTS_TESTING_H
#define FUSEL_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Fails with the error's own message. */
#define assert_no_error(error) assert_string_equal((error)->message, "")
#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)
void assert_contains_at(const char *text, const char *part, const char *file, int line);

/* Starts as `(Random){seed}`, and gives the same numbers everywhere. */
typedef struct Random {
    uint64_t state;
} Random;

uint64_t random_bits(Random *random);
/* In [low, high]. */
int64_t random_between(Random *random, int64_t low, int64_t high);
bool random_one_in(Random *random, int chances);
#define RANDOM_CHOICE(random, array) ((array)[random_bits(random) % (sizeof(array) / sizeof *(array))])

#endif
