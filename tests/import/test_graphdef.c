#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"
#include "import/import.h"
#include "support/graphdef_encoder.h"
#include "support/scratch_folder.h"

static Model *import_text(const char *text) {
    return import_bytes(scratch, text, strlen(text));
}

static Model *import_encoded(const char *text) {
    Bytes binary = encode_graphdef(scratch, text);
    return import_bytes(scratch, binary.data, binary.size);
}

static const Attribute *attribute_of(const Model *model, const char *node, const char *name) {
    assert_no_error(scratch->error);
    return model_attribute(model_find(model, node).node, name);
}

/* "name=Op(input:0 ^control) " for each node, in order. */
static const char *outline(const Model *model) {
    assert_no_error(scratch->error);
    Text text = {.cx = scratch};
    for (int i = 0; i < model->nodes.count; i++) {
        const ModelNode *node = model->nodes.items[i];
        text_print(&text, "%s=%s(", node->origin.name, node->origin.op);
        for (int k = 0; k < node->input_count; k++)
            text_print(&text, "%s%s:%d", k ? " " : "", node->inputs[k].node->origin.name,
                       node->inputs[k].index);
        for (int k = 0; k < node->control_count; k++)
            text_print(&text, " ^%s", node->controls[k]->origin.name);
        text_put(&text, ") ");
    }
    return text.data;
}

static void assert_outline(const char *graph, const char *expected) {
    assert_string_equal(outline(import_text(graph)), expected);
    assert_string_equal(outline(import_encoded(graph)), expected);
}

TEST(nodes_come_in_any_order_with_ports_and_controls) {
    assert_outline("node { name: 'y' op: 'Add' input: ['s:1', '^w', 's'] } node { name: 'w' op: 'NoOp' }"
                   "node { name: 's' op: 'Split' input: 'x:0' } node { name: 'x' op: 'Placeholder' }",
                   "x=Placeholder() s=Split(x:0) w=NoOp() y=Add(s:1 s:0 ^w) ");
    assert_outline("node { name: 'a' op: 'Neg' input: 'b' } node { name: 'b' op: 'Neg' input: 'a' }",
                   "b=Neg(a:0) a=Neg(b:0) ");
}

/* Field numbers are written out here, since the encoder shares its tables with the reader. */
#define BINARY_GRAPH "\x0a\x12\x0a\x01x\x12\x01P\x2a\x0a\x0a\x01T\x12\x05\x0a\x03\x32\x01\x09"

TEST(formats_are_told_by_content) {
    const Bytes files[] = {
        LITERAL(BINARY_GRAPH),
        LITERAL("\x0a\x03\x0a\x01v\x12\x14" BINARY_GRAPH),
        LITERAL("\x12\x14" BINARY_GRAPH),
        LITERAL("\n# x\rnode{name:'x' op:'P'}"),
        LITERAL("\xef\xbb\xbfnode{name:'x'\r\nop:'P'}\r\n"),
        LITERAL("meta_info_def { tags: 'serve' } graph_def { node { name: 'x' op: 'P' } } saver_def {}"),
        LITERAL("\xff\xfen\0o\0d\0e\0{\0n\0a\0m\0e\0:\0'\0x\0'\0o\0p\0:\0'\0P\0'\0}\0"),
        LITERAL("\xfe\xff\0n\0o\0d\0e\0{\0n\0a\0m\0e\0:\0'\0x\0'\0o\0p\0:\0'\0P\0'\0}"),
    };
    for (int i = 0; i < COUNT_OF(files); i++)
        assert_string_equal(outline(import_bytes(scratch, files[i].data, files[i].size)), "x=P() ");
    assert_int_equal(attribute_of(import_bytes(scratch, files[0].data, files[0].size), "x", "T")->dtypes[0],
                     FUSEL_INT64);
}

TEST(what_is_not_a_model_is_named_with_a_way_out) {
    const struct {
        Bytes file;
        const char *message;
    } cases[] = {
        {LITERAL(""), "model: it is empty"},
        {LITERAL("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
        {LITERAL("saved_model_schema_version: 1"), "no graph of this SavedModel"},
        {LITERAL("\x89HDF\r\n"), "Keras"},
        {LITERAL("PK\3\4....metadata.json"), "Keras"},
        {LITERAL("PK\3\4....arr_0.npy"), ".npz"},
        {LITERAL("PK\3\4....model/data.pkl"), "torch.onnx.export"},
        {LITERAL("\x1c\0\0\0TFL3"), "TensorFlow Lite"},
        {LITERAL("<!DOCTYPE html>"), "web page"},
        {LITERAL("ir_version: 9"), "onnx.save"},
        {LITERAL("<\n   ir_version: 10,\n   opset_import: [\"\" : 18]\n>\nhtml () => () {}"), "onnx.save"},
        {LITERAL("\r\n{\r\n  \"ir_version\": \"10\""), "onnx.save"},
        {LITERAL("{\"irVersion\": \"10\""), "onnx.save"},
        {LITERAL("\n<!DOCTYPE html>"), "web page"},
        {LITERAL("\x07\x07\x07"), "not a SavedModel, a GraphDef"},
        {LITERAL("node { name: 'x' op: 'P' }\x1b[0m"),
         "line 1, column 27: expected a field, found a control"},
        {LITERAL("size: 3"), "line 1, column 1: 'size' is not a field"},
        {LITERAL("version: 3"), "no nodes"},
        {{BINARY_GRAPH, 15}, "cut short"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_true(file_write(scratch, "model", cases[i].file));
        assert_null(import_file(scratch, "model"));
        assert_scratch_error(FUSEL_INVALID, cases[i].message);
    }
    assert_null(import_file(scratch, "."));
    assert_scratch_error(FUSEL_INVALID, "a folder with no saved_model.pb");
}

static const char *constant(const char *tensor) {
    return context_format(
        scratch, "node { name: 'c' op: 'Const' attr { key: 'value' value { tensor { %s } } } }", tensor);
}

#define DIM(size) " tensor_shape { dim { size: " #size " } } "

TEST(tensors_come_in_every_encoding) {
    const struct {
        const char *text;
        Bytes data;
        bool splat;
    } cases[] = {
        {"dtype: DT_FLOAT float_val: 1", LITERAL("\0\0\x80\x3f"), false},
        {"dtype: DT_DOUBLE" DIM(1000000000000) "double_val: 2", LITERAL("\0\0\0\0\0\0\0\x40"), true},
        {"dtype: DT_INT32" DIM(7), LITERAL("\0\0\0\0"), true},
        {"dtype: DT_INT8" DIM(4) "int_val: [1, -2]", LITERAL("\1\xfe\xfe\xfe"), false},
        {"dtype: DT_INT16" DIM(7) "int_val: [1, 2, 772]", LITERAL("\1\0\2\0\4\3\4\3\4\3\4\3\4\3"), false},
        {"dtype: DT_UINT16" DIM(2) "int_val: [65535, 1, 9]", LITERAL("\xff\xff\1\0"), false},
        {"dtype: DT_INT64 int64_val: -2", LITERAL("\xfe\xff\xff\xff\xff\xff\xff\xff"), false},
        {"dtype: DT_UINT32 uint32_val: 4294967295", LITERAL("\xff\xff\xff\xff"), false},
        {"dtype: DT_UINT64 uint64_val: 9223372036854775808", LITERAL("\0\0\0\0\0\0\0\x80"), false},
        {"dtype: DT_HALF half_val: 15360", LITERAL("\0\x3c"), false},
        {"dtype: DT_BFLOAT16 half_val: 16256", LITERAL("\x80\x3f"), false},
        {"dtype: DT_BOOL" DIM(2) "bool_val: [false, true]", LITERAL("\0\1"), false},
        {"dtype: DT_BOOL" DIM(2) "tensor_content: '\\7\\0'", LITERAL("\1\0"), false},
        {"dtype: DT_INT16" DIM(2) "tensor_content: 'abcd'", LITERAL("abcd"), false},
        {"dtype: DT_FLOAT" DIM(0), LITERAL(""), false},
    };
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        const char *graph = constant(cases[i / 2].text);
        const Attribute *value =
            attribute_of(i % 2 ? import_encoded(graph) : import_text(graph), "c", "value");
        int size = dtype_size(value->tensor->dtype);
        assert_int_equal(value->splat, cases[i / 2].splat);
        assert_int_equal((value->splat ? 1 : shape_count(&value->tensor->shape)) * size,
                         cases[i / 2].data.size);
        assert_int_equal((uintptr_t)value->tensor->data % (size_t)size, 0);
        assert_memory_equal(value->tensor->data, cases[i / 2].data.data, cases[i / 2].data.size);
    }
}

TEST(text_that_would_lose_a_value_is_refused_at_its_place) {
    const char *const cases[][2] = {
        {"node { name: 'a' op: 'Neg'\n  inputs: 'x' }", "line 2, column 3: 'inputs' is not a field"},
        {"node { attr { key: 'k' valu { } } }", "'valu' is not a field"},
        {"node { attr { key: 'k' value { list { int: 1 } } } }", "'int' is not a field"},
        {"node { dev: 'a part of a real name' }", "'dev' is not a field"},
        {"library { function { control_rets { } } }", "'control_rets' is not a field"},
        {constant("dtype: DT_FLOAT float_vals: 1"), "'float_vals' is not a field"},
        {constant("dtype: DT_FLOAT tensor_shape { dim { sise: 2 } }"), "'sise' is not a field"},
        {constant("dtype: DT_INT32 int_val: 2147483648"), "does not fit in 'int_val'"},
        {constant("dtype: DT_INT32 int_val: -2147483649"), "does not fit in 'int_val'"},
        {constant("dtype: DT_UINT64 uint64_val: -1"), "does not fit in 'uint64_val'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(import_text(cases[i][0]));
        assert_scratch_error(FUSEL_INVALID, cases[i][1]);
    }
    assert_string_equal(
        outline(import_text("node { name: 'x' op: 'P' device: '' experimental_type { any: 1 } }"
                            "debug_info { files: 'f' } versions { min_consumer: 1 }")),
        "x=P() ");
}

TEST(wrong_graphs_are_refused_by_name) {
    const char *const cases[][2] = {
        {constant("dtype: DT_FLOAT" DIM(1000000000000) "tensor_content: 'abcd'"),
         "node 'c' (Const): a tensor of float32"},
        {constant("dtype: DT_FLOAT" DIM(1000000000000) "float_val: [1, 2]"), "lists only 2 values"},
        {constant("dtype: DT_FLOAT" DIM(9000000000000000000)), "too large"},
        {constant("dtype: DT_FLOAT" DIM(-2)), "dimension -2"},
        {constant("dtype: DT_FLAOT"), "found 'DT_FLAOT'"},
        {constant("float_val: 1"), "no dtype"},
        {"node { name: 'a' op: 'Neg' input: 'b' }", "node 'a' (Neg): it needs 'b'"},
        {"node { name: 'a' op: 'NoOp' } node { name: 'a' op: 'NoOp' }", "'a' is defined twice"},
        {"node { name: 'a' }", "lacks its name or its op"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(import_text(cases[i][0]));
        assert_scratch_error(FUSEL_INVALID, cases[i][1]);
    }
}

TEST(attributes_keep_their_kinds_and_mark_what_is_out_of_scope) {
    const Model *model = import_encoded(
        "node { name: 'n' op: 'X' attr { key: 'i' value { i: 1 } } attr { key: 'i' value { i: 0 } }"
        "attr { key: 'f' value { list { f: [0.5, 2] } } } attr { key: 's' value { s: 'SAME' } }"
        "attr { key: 'none' value { list {} } } attr { key: 'ref' value { type: 101 } }"
        "attr { key: 'text' value { tensor { dtype: DT_COMPLEX64 scomplex_val: 1 } } }"
        "attr { key: 'shape' value { shape { dim { size: -1 } dim { size: 3 } } } } }");
    assert_true(attribute_of(model, "n", "i")->count == 1 && attribute_of(model, "n", "i")->ints[0] == 0);
    assert_true(attribute_of(model, "n", "f")->floats[1] == 2);
    assert_string_equal(attribute_of(model, "n", "s")->strings[0], "SAME");
    assert_int_equal(attribute_of(model, "n", "none")->count, 0);
    assert_int_equal(attribute_of(model, "n", "ref")->dtypes[0], FUSEL_FLOAT32);
    assert_int_equal(attribute_of(model, "n", "text")->kind, ATTRIBUTE_UNSUPPORTED);
    assert_string_equal(shape_text(attribute_of(model, "n", "shape")->shapes).text, "[?,3]");
}

TEST(an_old_placeholder_with_no_dimensions_has_any_shape) {
#define EMPTY_SHAPE "node { name: 'x' op: 'Placeholder' attr { key: 'shape' value { shape {} } } }"
    assert_int_equal(
        attribute_of(import_text(EMPTY_SHAPE "versions { producer: 21 }"), "x", "shape")->shapes->rank,
        FUSEL_UNKNOWN);
    assert_int_equal(
        attribute_of(import_text(EMPTY_SHAPE "versions { producer: 22 }"), "x", "shape")->shapes->rank, 0);
}

static const char nested_calls[] =
    "node { name: 'x' op: 'Placeholder' }"
    "node { name: 'c' op: 'PartitionedCall' input: 'x'"
    "  attr { key: 'f' value { func { name: 'outer' attr { key: 'U' value { type: DT_HALF } } } } } }"
    "library {"
    "  function { signature { name: 'outer' input_arg { name: 'a' } output_arg { name: 'r' } }"
    "    node_def { name: 'in' op: 'inner' input: 'a' attr { key: 'T' value { placeholder: 'U' } } }"
    "    node_def { name: 'unused' op: 'Neg' input: 'a' } ret { key: 'r' value: 'in:second:0' } }"
    "  function { signature { name: 'inner' input_arg { name: 'a' } output_arg { name: 'first' }"
    "                         output_arg { name: 'second' } attr { name: 'S' default_value { b: true } } }"
    "    node_def { name: 'top' op: 'TopKV2' input: ['a', 'a'] attr { key: 'T' value { placeholder: 'T' } }"
    "               attr { key: 'sorted' value { placeholder: 'S' } } }"
    "    ret { key: 'second' value: 'top:indices:0' } ret { key: 'first' value: 'a' } } }";

TEST(calls_are_inlined_with_their_attributes) {
    assert_outline(
        nested_calls,
        "x=Placeholder() c/in/top=TopKV2(x:0 x:0) c/in=IdentityN(x:0 c/in/top:1) c=IdentityN(c/in:1) ");
    const Model *model = import_text(nested_calls);
    assert_int_equal(attribute_of(model, "c/in/top", "T")->dtypes[0], FUSEL_FLOAT16);
    assert_int_equal(attribute_of(model, "c/in/top", "sorted")->ints[0], 1);
}

TEST(a_body_runs_after_the_calls_controls_and_before_the_call_is_done) {
    assert_outline(
        "node { name: 'v' op: 'VarHandleOp' } node { name: 'before' op: 'NoOp' }"
        "node { name: 'c' op: 'f' input: ['v', '^before'] }"
        "library { function { signature { name: 'f' input_arg { name: 'h' } is_stateful: true }"
        "  node_def { name: 'r' op: 'ReadVariableOp' input: 'h' }"
        "  node_def { name: 'w' op: 'AssignAddVariableOp' input: ['h', 'r:value:0'] }"
        "  control_ret { key: 'r' value: 'r' } } }",
        "v=VarHandleOp() before=NoOp() c/^start=IdentityN(v:0 ^before) c/r=ReadVariableOp(v:0 ^c/^start) "
        "c/w=AssignAddVariableOp(v:0 c/r:0 ^c/^start) c=NoOp( ^c/w ^c/r ^c/^start) ");
}

/* Function i calls function i + 1 twice. The last calls `innermost`. */
static const char *doubling_calls(int depth, const char *innermost) {
    Text text = {.cx = scratch};
    text_put(&text, "node { name: 'c' op: 'f0' } library {");
    for (int i = 0; i < depth; i++) {
        const char *callee = i + 1 < depth ? context_format(scratch, "f%d", i + 1) : innermost;
        text_print(
            &text,
            "function { signature { name: 'f%d' } control_ret { value: 'a' } control_ret { value: 'b' }"
            "node_def { name: 'a' op: '%s' } node_def { name: 'b' op: '%s' } }",
            i, callee, callee);
    }
    text_put(&text, "}");
    return text.data;
}

TEST(inlining_is_limited) {
    assert_int_equal(import_text(doubling_calls(4, "NoOp"))->nodes.count, 31);
    assert_null(import_text(doubling_calls(40, "NoOp")));
    assert_scratch_error(FUSEL_INVALID, "inlining functions would pass the limit");
    assert_null(import_text("node { name: 'c' op: 'f' } library { function { signature { name: 'f' }"
                            "node_def { name: 'a' op: 'f' } control_ret { value: 'a' } } }"));
    assert_scratch_error(FUSEL_INVALID, "recursive");
}

TEST(a_long_chain_in_reverse_order_needs_no_recursion) {
    enum { LENGTH = 100000 };
    Text text = {.cx = scratch};
    for (int i = LENGTH; i > 0; i--) text_print(&text, "node{name:'%d'op:'Neg'input:'%d'}", i, i - 1);
    text_put(&text, "node{name:'0'op:'Placeholder'}");
    assert_int_equal(model_find(import_text(text.data), "100000").node->index, LENGTH);
}

TEST(every_failed_allocation_is_an_error) {
    for (int64_t successes = 0;; successes++) {
        Context cx = {.error = scratch->error};
        memory_fail_after(successes);
        const Model *model = import_bytes(&cx, nested_calls, strlen(nested_calls));
        bool failed = memory_fail_after(-1) < 0;
        context_release(&cx);
        assert_int_equal(model == NULL, failed);
        if (!failed) break;
        assert_scratch_error(FUSEL_NO_MEMORY, "out of memory");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(nodes_come_in_any_order_with_ports_and_controls),
        SCRATCH_TEST(formats_are_told_by_content),
        SCRATCH_TEST(what_is_not_a_model_is_named_with_a_way_out),
        SCRATCH_TEST(tensors_come_in_every_encoding),
        SCRATCH_TEST(text_that_would_lose_a_value_is_refused_at_its_place),
        SCRATCH_TEST(wrong_graphs_are_refused_by_name),
        SCRATCH_TEST(attributes_keep_their_kinds_and_mark_what_is_out_of_scope),
        SCRATCH_TEST(an_old_placeholder_with_no_dimensions_has_any_shape),
        SCRATCH_TEST(calls_are_inlined_with_their_attributes),
        SCRATCH_TEST(a_body_runs_after_the_calls_controls_and_before_the_call_is_done),
        SCRATCH_TEST(inlining_is_limited),
        SCRATCH_TEST(a_long_chain_in_reverse_order_needs_no_recursion),
        SCRATCH_TEST(every_failed_allocation_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
