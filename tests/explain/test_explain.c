#include <string.h>

#include "engines/cuda/cuda.h"
#include "engines/sim/sim.h"
#include "explain/explain.h"
#include "ops/composites.h"
#include "support/values.h"
#include "targets/targets.h"

/* A padded sum that is named `name`, and a matmul of it. */
static const char *explained(GraphCase *test, const char *name, const char *format) {
    Graph *graph = test->graph;
    Node *x = case_input(test, FUSEL_FLOAT32, SHAPE(4, 3, 5)),
         *b = case_input(test, FUSEL_FLOAT32, SHAPE(3, 3));
    case_name(test, name);
    Node *sum = graph_reduce(graph, PRIM_ADD, x, AXIS(2), false);
    case_name(test, "y");
    Node *y = op_add(graph, sum, op_index(graph, b, 0, 0));
    case_name(test, "product");
    case_output(test, graph_matmul(graph, y, b));
    return explain_schedule(&test->cx, graph, schedule_graph(graph, sim_ascend950_engine.target()), format);
}

static void assert_explains(const char *name, const char *format, const char *const *parts,
                            const char *absent) {
    GraphCase test;
    case_start(&test, 1, 0);
    const char *text = explained(&test, name, format);
    for (; *parts; parts++) assert_contains(text, *parts);
    if (absent) assert_null(strstr(text, absent));
    case_end(&test);
}

#define PARTS(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(every_format_says_where_the_pad_is_and_why_kernels_are_apart) {
    for (const char *const *format = PARTS("text", "json", "dot", "html"); *format; format++)
        assert_explains("sum", *format,
                        PARTS("sum_pad", "writes its results packed", "aligned", "[8,1,0]", "[3,1,0]",
                              "[4,3,5]", "a library call reads it", "matmul", "host"),
                        NULL);
}

TEST(bytes_are_counted_fused_and_unfused) {
    /* Fused: x, a row of b and y; then y, b and the product. Unfused, the sum is also written and read. */
    assert_explains(
        "sum", "json",
        PARTS("\"bytes_fused\": 432,", "\"bytes_unfused\": 528,", "\"cores\": 1", "{\"op\": \"pad\""), NULL);
}

GRAPH_TEST(copies_to_outputs_count_fused_and_unfused) {
    Node *y = graph_unary(graph, PRIM_NEG, case_input(test, FUSEL_FLOAT32, SHAPE(10)));
    case_output(test, y);
    case_output(test, y);
    const char *text = explain_schedule(&test->cx, graph, schedule_graph(graph, target_cpu()), "text");
    assert_contains(text, "120 fused, 160 unfused");
}

GRAPH_TEST(json_says_where_a_library_call_runs) {
    Node *x = case_input(test, FUSEL_FLOAT32, SHAPE(3, 3));
    case_output(test, graph_scan(graph, PRIM_ADD, x, 0, false));
    assert_contains(explain_schedule(&test->cx, graph, schedule_graph(graph, target_cpu()), "json"),
                    "\"on_host\": true");
    assert_contains(explain_schedule(&test->cx, graph, schedule_graph(graph, target_cuda()), "json"),
                    "\"on_host\": false");
}

TEST(names_stay_text) {
    const char *name = "</svg><script>\"\\\n&\xff\xc3\xa9";
    assert_explains(name, "html", PARTS("&#60;/svg&#62;&#60;script&#62;&#34;\\?&#38;\xef\xbf\xbd\xc3\xa9"),
                    "<script");
    assert_explains(name, "json", PARTS("\"</svg><script>\\\"\\\\\\u000a&\xef\xbf\xbd\xc3\xa9\""), "\xff");
    assert_explains(name, "dot", PARTS("<script>\\\"\\\\?&#38;"), "<script>\"");
    assert_explains("a\x1b[2J", "text", PARTS("a?[2J"), "\x1b");
}

GRAPH_TEST(an_unknown_format_is_misuse) {
    (void)graph;
    assert_null(explained(test, "sum", "pdf"));
    assert_int_equal(test->error.status, FUSEL_MISUSE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_says_where_the_pad_is_and_why_kernels_are_apart),
        cmocka_unit_test(bytes_are_counted_fused_and_unfused),
        cmocka_unit_test(copies_to_outputs_count_fused_and_unfused),
        cmocka_unit_test(json_says_where_a_library_call_runs),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(an_unknown_format_is_misuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
