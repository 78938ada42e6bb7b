#include "support/values.h"

#include <math.h>

#include "graph/evaluate.h"

Node *values_input(GraphCase *test, DType dtype, Shape shape, const double *values, size_t count) {
    int slot = test->slot_count;
    Node *input = case_input(test, dtype, shape);
    if (values) assert_int_equal(count, input->count);
    for (int64_t i = 0; i < input->count; i++)
        scalar_store(dtype, test->data[slot], i, scalar_from_double(dtype, values ? values[i] : (double)i));
    return input;
}

const void *values_of(GraphCase *test, Node *node) {
    const void *result = NULL;
    Feeds feeds = {test->data, test->positions};
    return node && graph_evaluate(&test->cx, &node, 1, &feeds, &result) ? result : NULL;
}

static bool is_close(double actual, double expected) {
    if (isnan(expected)) return isnan(actual);
    if (expected == 0 || isinf(expected)) return actual == expected && !signbit(actual) == !signbit(expected);
    return fabs(actual - expected) <= 1e-6 * fabs(expected);
}

void assert_values_at(GraphCase *test, Node *node, Shape shape, const double *values, size_t count,
                      const char *file, int line) {
    const void *data = values_of(test, node);
    _assert_string_equal(test->error.message, "", file, line);
    _assert_string_equal(shape_text(&node->shape).text, shape_text(&shape).text, file, line);
    _assert_int_equal(count, (size_t)node->count, file, line);
    for (size_t i = 0; i < count; i++) {
        double actual = scalar_to_double(node->dtype, scalar_load(node->dtype, data, (int64_t)i));
        if (is_close(actual, values[i])) continue;
        print_error("element %zu is %.9g, not %.9g\n", i, actual, values[i]);
        _fail(file, line);
    }
}
