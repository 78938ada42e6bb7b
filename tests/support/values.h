/* Small tensors written out in a test, and the values that the plain evaluator must make of them. */
#ifndef FUSEL_TESTS_VALUES_H
#define FUSEL_TESTS_VALUES_H

#include "support/graph_case.h"

#define INTS(...) ((const int64_t[]){__VA_ARGS__})
#define SHAPE(...) ((Shape){sizeof INTS(__VA_ARGS__) / sizeof(int64_t), {__VA_ARGS__}})
#define SCALAR_SHAPE ((Shape){0})
#define DOUBLES(...) (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double)

/* A test with a fresh `test` and its `graph`. */
#define GRAPH_TEST(name)                                    \
    static void name##_body(GraphCase *test, Graph *graph); \
    TEST(name) {                                            \
        GraphCase test;                                     \
        case_start(&test, 1, 0);                            \
        name##_body(&test, test.graph);                     \
        case_end(&test);                                    \
    }                                                       \
    static void name##_body(GraphCase *test, Graph *graph)

/* Inputs, so that nothing is folded. COUNTING holds 0, 1, 2..., and INPUT small random whole numbers. */
#define VALUES(dtype, shape, ...) values_input(test, dtype, shape, DOUBLES(__VA_ARGS__))
#define FLOATS(...) \
    VALUES(FUSEL_FLOAT32, SHAPE(sizeof((double[]){__VA_ARGS__}) / sizeof(double)), __VA_ARGS__)
#define COUNTING(...) values_input(test, FUSEL_FLOAT32, SHAPE(__VA_ARGS__), NULL, 0)
#define INPUT(...) case_input(test, FUSEL_FLOAT32, SHAPE(__VA_ARGS__))
Node *values_input(GraphCase *test, DType dtype, Shape shape, const double *values, size_t count);

/* NULL, with the case's error set, if the node is NULL or faults. */
const void *values_of(GraphCase *test, Node *node);

/* Within a millionth of each value. NaNs, infinities and the sign of a zero must match. */
#define assert_values(node, shape, ...) \
    assert_values_at(test, node, shape, DOUBLES(__VA_ARGS__), __FILE__, __LINE__)
void assert_values_at(GraphCase *test, Node *node, Shape shape, const double *values, size_t count,
                      const char *file, int line);

/* Building or running the node fails with this in the message. The error is then cleared. */
#define assert_node_refused(node, part)             \
    do {                                            \
        assert_null(values_of(test, node));         \
        assert_contains(test->error.message, part); \
        error_clear(&test->error);                  \
    } while (0)

#endif
