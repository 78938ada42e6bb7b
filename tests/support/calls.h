/* Shorthand for tests that go through the C API. */
#ifndef FUSEL_TESTS_CALLS_H
#define FUSEL_TESTS_CALLS_H

#include "fusel.h"
#include "support/testing.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_NAMES ((const char *const[]){NULL})

/* A dense tensor; the dimensions come last. */
#define TENSOR(elements, type, ...)                                             \
    ((fusel_tensor){.data = (elements),                                         \
                    .dtype = FUSEL_##type,                                      \
                    .rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                    .shape = {__VA_ARGS__}})
#define SCALAR(element, type) ((fusel_tensor){.data = (element), .dtype = FUSEL_##type})
#define ANY_SHAPE(type) ((fusel_tensor){.dtype = FUSEL_##type, .rank = FUSEL_UNKNOWN})
#define BUILD_INTS(builder, key, ...)                        \
    fusel_build_ints(builder, key, (int64_t[]){__VA_ARGS__}, \
                     sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

#define assert_ok(status) assert_string_equal((status) == FUSEL_OK ? "" : fusel_error(), "")
#define assert_refused(status, expected, part) \
    do {                                       \
        assert_int_equal(status, expected);    \
        assert_contains(fusel_error(), part);  \
    } while (0)

fusel_builder *new_builder(void);
/* With one option, or with none if `key` is NULL. */
fusel_model *finish_model(fusel_builder *builder, const char *key, const char *value);
fusel_call *prepare_call(fusel_model *model, const char *const *feeds, const char *const *fetches,
                         const char *const *targets);
/* Adds a node that assigns `value` to `variable[position]`; `position` is an integer list of one. */
void build_row_write(fusel_builder *builder, const char *name, const char *variable, const char *position,
                     const char *value);

int64_t tensor_count(const fusel_tensor *tensor);
/* How many elements from `data` lies the element that is number `index` in row-major order. */
int64_t tensor_place(const fusel_tensor *tensor, int64_t index);

#endif
