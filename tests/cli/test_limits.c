/* Files that ask for too much. Each is refused on a small stack, and within a second and a GiB. */
#include "base/bounds.h"
#include "base/text.h"
#include "support/onnx_writer.h"
#include "support/shell.h"

/* ASan needs more of both, so `make test-large` runs this without it. */
#if defined(__SANITIZE_ADDRESS__)
#define ULIMITS "ulimit -s 512; "
#else
#define ULIMITS "ulimit -s 256; ulimit -t 1; ulimit -v 1048576; "
#endif
#define RUN ULIMITS "fusel run m --fetch y --output-dir out"

#define CONST(name, tensor) \
    "node { name: '" name "' op: 'Const' attr { key: 'value' value { tensor { " tensor " } } } }"
#define DIMS(size) " tensor_shape { dim { size: " #size " } } "
#define INTS(name, count, values) CONST(name, "dtype: DT_INT64" DIMS(count) "int64_val: [" values "]")
#define ZERO CONST("0", "dtype: DT_INT32")
#define FILL "node { name: 'y' op: 'Fill' input: ['shape', '0'] }"

static void assert_graph_fails(int code, const char *graph, const char *message) {
    write_text("m", graph);
    assert_fails(code, RUN, message);
}

TEST(a_tiny_file_cannot_claim_a_huge_tensor) {
    assert_graph_fails(1, CONST("y", "dtype: DT_INT8" DIMS(1000000000000) "tensor_content: 'a'"),
                       "but has 1");
    assert_graph_fails(1, CONST("y", "dtype: DT_INT8" DIMS(1000000000000) "int_val: [1, 2]"), "lists only 2");
    assert_graph_fails(3, CONST("y", "dtype: DT_INT8" DIMS(100000000000000)), "past the limit");
    Bytes onnx = onnx_write_model(18, onnx_write_initialiser(onnx_write_header("y", "int8[1000000000000]")));
    assert_true(file_write(scratch, "m", onnx));
    assert_fails(1, RUN, "its shape needs");
    write_text("m", "node { name: 'y' op: 'Placeholder' attr { key: 'dtype' value { type: DT_BOOL } } }");
    assert_true(file_write(
        scratch, "y.npy",
        LITERAL("\x93NUMPY\1\0\x3d\0{'descr':'|b1','fortran_order':True,'shape':(1000000000000,)}")));
    assert_fails(1, RUN " --input y=y.npy", "cut short");
}

TEST(sizes_ranks_and_outputs_are_bounded) {
    assert_graph_fails(1, ZERO INTS("shape", 2, "4294967296, 4294967296") FILL, "too large");
    assert_graph_fails(3, ZERO INTS("shape", 17, "1") FILL, "16");
    assert_graph_fails(1, ZERO INTS("shape", 1000000000000, "1") FILL, "short list");
    assert_graph_fails(1, ZERO INTS("shape", 1000000000, "1") FILL, "short list is needed, of 65536 at most");
    assert_graph_fails(1,
                       ZERO INTS("x", 2000000000, "1") "node { name: 'y' op: 'Split' input: ['0', 'x']"
                                                       "attr { key: 'num_split' value { i: 2000000000 } } }",
                       "cannot be a number of outputs");
}

/* Each node is `op` of the one before, named twice. */
static const char *chain(int length, const char *op, const char *more_inputs) {
    Text text = {.cx = scratch};
    text_put(&text, ZERO INTS("1", 2, "1, 2"));
    for (int i = 1; i < length; i++)
        text_print(&text, "node { name: '%d' op: '%s' input: ['%d', '%d'%s] }", i + 1, op, i, i, more_inputs);
    text_print(&text, "node { name: 'y' op: 'Identity' input: '%d' }", length);
    return text.data;
}

TEST(a_graph_cannot_double_its_way_past_the_limits) {
    assert_graph_fails(1, chain(70, "ConcatV2", ", '0'"), "too large");
    write_text("m", chain(10000, "AddV2", ""));
    run_script(0, RUN);
}

TEST(cycles_and_nesting_end) {
    assert_graph_fails(1, "node { name: 'y' op: 'Neg' input: 'z' } node { name: 'z' op: 'Neg' input: 'y' }",
                       "depends on its own result");
    Text nested = {.cx = scratch};
    text_put(&nested, "node {");
    for (int i = 0; i < 10000; i++) text_put(&nested, "attr { value { func {");
    assert_graph_fails(1, nested.data, "nested past the limit");
}

/* Each function calls the next one twice. The depth is within its limit, and the 2^60 nodes are not. */
TEST(functions_cannot_expand_without_end) {
    Text graph = {.cx = scratch};
    text_put(&graph, "node { name: 'y' op: 'f0' } library {");
    Bytes onnx =
        onnx_write_model(18, JOIN(onnx_write_input("a", "int8[]"), onnx_write_nodes("y = my.F0(a)")));
    for (int i = 0; i < 60; i++) {
        text_print(&graph,
                   "function { signature { name: 'f%d' } node_def { name: 'a' op: 'f%d' input: '^b' }"
                   "           node_def { name: 'b' op: 'f%d' } control_ret { value: 'a' } }",
                   i, i + 1, i + 1);
        const char *body = context_format(scratch, "t = my.F%d(x); y = my.F%d(t)", i + 1, i + 1);
        onnx = JOIN(onnx, onnx_write_function(18, context_format(scratch, "y = my.F%d(x)", i), body));
    }
    text_put(&graph, "}");
    assert_graph_fails(1, graph.data, "inlining");
    assert_true(file_write(scratch, "m", onnx));
    assert_fails(3, RUN, "inlining");
}

TEST(too_many_nodes_are_refused_before_they_are_read) {
    Bytes nodes = {context_alloc(scratch, MAX_NODES + 1, 2), 2 * (MAX_NODES + 1)};
    for (size_t i = 0; i < nodes.size; i += 2) ((char *)nodes.data)[i] = '\n'; /* field 1, empty */
    assert_true(file_write(scratch, "m", nodes));
    assert_fails(3, RUN, "'node' is past the limit of 4194304");
    assert_true(file_write(scratch, "m", onnx_write_model(18, nodes)));
    assert_fails(3, RUN, "'node' is past the limit of 4194304");
}

TEST(a_file_without_an_end_is_refused) {
    assert_fails(3, ULIMITS "fusel info /dev/zero", "/dev/zero: it goes on past the limit of 256 MiB");
    assert_fails(3, ULIMITS "yes 2>/dev/null | fusel run examples/row_normalise.pbtxt --input x=/dev/stdin",
                 "/dev/stdin: it goes on past the limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_tiny_file_cannot_claim_a_huge_tensor),
        SCRATCH_TEST(sizes_ranks_and_outputs_are_bounded),
        SCRATCH_TEST(a_graph_cannot_double_its_way_past_the_limits),
        SCRATCH_TEST(cycles_and_nesting_end),
        SCRATCH_TEST(functions_cannot_expand_without_end),
        SCRATCH_TEST(too_many_nodes_are_refused_before_they_are_read),
        SCRATCH_TEST(a_file_without_an_end_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, onnx_writer_release);
}
