/* Builds small models from text through the C API, and runs them. What it hands out lives until
 * text_model_release.
 *
 * A tensor is "float32[2,1] 0.5 -inf", and a type "int64[2,?]" or "int64[...]". Nodes are separated by ";":
 *   "x = input TYPE; v = variable TYPE; k = const TENSOR; y = Op(x, k, ^v) n=1 f=0.5 l=[1,2] s='a' t=int8" */
#ifndef FUSEL_TESTS_TEXT_MODEL_H
#define FUSEL_TESTS_TEXT_MODEL_H

#include "fusel.h"

/* Also for a type, which has no data. */
fusel_tensor text_tensor(const char *text);
/* Floats may differ by rounding. */
void assert_tensor_is(const fusel_tensor *actual, const char *expected);

/* Fails the test if the model cannot be built. `options` may be NULL. */
fusel_model *text_model(const char *nodes, const fusel_options *options);

/* `feeds` and `expected` are lists of "name = TENSOR; ...". In `expected`, "name" alone is fetched and not
 * compared, and "^name" is a target. After FUSEL_OK, any difference has failed the test. */
fusel_status text_run(fusel_model *model, const char *feeds, const char *expected);
#define assert_runs(model, feeds, expected) \
    assert_string_equal(text_run(model, feeds, expected) ? fusel_error() : "", "")
#define assert_refuses(model, feeds, fetches, status, message)     \
    do {                                                           \
        assert_int_equal(text_run(model, feeds, fetches), status); \
        assert_contains(fusel_error(), message);                   \
    } while (0)

/* A cmocka teardown. */
int text_model_release(void **state);

#endif
