/* The ONNX importer: tensors, declarations, functions, external data, and files that must be refused. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "import/import.h"
#include "runtime/call.h"
#include "support/onnx_writer.h"
#include "support/scratch_folder.h"

#define TENSORS(...) ((const char *[]){__VA_ARGS__, NULL})
#define NO_FEEDS ((const char *[]){NULL})

/* A model with the output y. */
static Bytes model_of(Bytes sources, const char *nodes) {
    return onnx_write_model(18, JOIN(sources, onnx_write_nodes(nodes), onnx_write_output("y")));
}

/* A model whose output is this initialiser. */
static Bytes model_of_tensor(Bytes tensor) {
    return model_of(onnx_write_initialiser(tensor), "");
}

static fusel_status run(Bytes bytes, const char *const *feeds, const char *expected) {
    fusel_model *model = NULL;
    fusel_status status = fusel_load_bytes(bytes.data, bytes.size, NULL, &model);
    if (status == FUSEL_OK) status = onnx_run(model, feeds, TENSORS(expected));
    fusel_model_free(model);
    return status;
}

static void assert_gives(Bytes bytes, const char *const *feeds, const char *expected) {
    if (run(bytes, feeds, expected) != FUSEL_OK) fail_msg("%s", fusel_error());
}

static void assert_refused(Bytes bytes, fusel_status status, const char *message) {
    assert_int_equal(run(bytes, NO_FEEDS, NULL), status);
    assert_contains(fusel_error(), message);
}

/* Tensors and declarations */

static void assert_typed_field(const char *expected, Bytes data) {
    assert_gives(model_of_tensor(JOIN(onnx_write_header("y", expected), data)), NO_FEEDS, expected);
}

TEST(typed_fields_hold_every_dtype) {
    assert_typed_field("float32[2] 1.5 -2", wire_bytes(4, (Bytes){(char *)(float[]){1.5F, -2}, 8}));
    assert_typed_field("float64[] 0.1", wire_bytes(10, (Bytes){(char *)(double[]){0.1}, 8}));
    assert_typed_field("int8[2] -3 4", JOIN(wire_int(5, -3), wire_int(5, 4)));
    assert_typed_field("float16[1] -1", wire_int(5, 0xbc00));
    assert_typed_field("bfloat16[1] 1", wire_int(5, 0x3f80));
    assert_typed_field("bool[1] 1", wire_int(5, 256));
    assert_typed_field("bool[1] 1", wire_text(9, "\x02"));
    assert_typed_field("int64[1] -5000000000", wire_int(7, -5000000000));
    assert_typed_field("uint32[1] 4000000000", wire_int(11, 4000000000));
    assert_typed_field("int32[3,0]", (Bytes){0});
}

TEST(a_tensor_must_hold_what_its_shape_claims) {
    assert_refused(model_of_tensor(JOIN(onnx_write_header("y", "int64[1000000000000]"), wire_int(7, 1))),
                   FUSEL_INVALID, "node 'y' (Const): has 1 values, but its shape needs 1000000000000");
    assert_refused(model_of_tensor(JOIN(onnx_write_header("y", "int32[2]"), wire_text(9, "abcd"))),
                   FUSEL_INVALID, "has 4 bytes of data, but its shape needs 8");
    assert_refused(model_of_tensor(onnx_write_header("y", "int8[4294967296,4294967296]")), FUSEL_INVALID,
                   "too large");
    assert_refused(model_of_tensor(onnx_write_header("y", "int8[-2,0]")), FUSEL_INVALID, "negative");
}

TEST(a_feed_overrides_an_initialiser) {
    Bytes initialiser = onnx_write_initialiser(onnx_write_tensor("a", "int32[1] 5"));
    Bytes listed = model_of(JOIN(onnx_write_input("a", "int32[n]"), initialiser), "y = Neg(a)");
    assert_gives(listed, NO_FEEDS, "int32[1] -5");
    assert_gives(listed, TENSORS("int32[2] 1 2"), "int32[2] -1 -2");
    assert_gives(model_of(initialiser, "y = Neg(a)"), TENSORS("int32[1] 7"), "int32[1] -7");
}

TEST(only_fixed_dimensions_bind_a_feed) {
    Bytes model = model_of(onnx_write_input("a", "int8[batch,?,-1,2]"), "y = Shape(a)");
    assert_gives(model, TENSORS("int8[3,0,5,2]"), "int64[4] 3 0 5 2");
    assert_int_equal(run(model, TENSORS("int8[3,0,5,4]"), NULL), FUSEL_INVALID);
}

static void assert_described(const char *nodes, DType dtype, const char *shape) {
    Bytes bytes =
        model_of(JOIN(onnx_write_input("a", "float32[n,3,4]"), onnx_write_input("b", "int64[2]")), nodes);
    fusel_model *model = NULL;
    fusel_tensor type = {0};
    if (fusel_load_bytes(bytes.data, bytes.size, NULL, &model) || fusel_model_describe(model, "y", &type))
        fail_msg("%s", fusel_error());
    fusel_model_free(model);
    Shape described = {.rank = type.rank};
    memcpy(described.dims, type.shape, sizeof described.dims);
    assert_int_equal(type.dtype, dtype);
    assert_string_equal(shape_text(&described).text, shape);
}

TEST(results_are_described_before_a_run) {
    assert_described("t = Transpose(a) perm=[0,2,1]; y = MatMul(a, t)", FUSEL_FLOAT32, "[?,3,3]");
    assert_described("t = Gather(a, b) axis=-2; y = Cast(t) to=6", FUSEL_INT32, "[?,2,4]");
    assert_described("s = Shape(a); t = Concat(s, b) axis=-1; y = Reshape(a, t)", FUSEL_FLOAT32,
                     "[?,?,?,?,?]");
    assert_described("k = Constant() value_ints=[-1,0]; y = Unsqueeze(a, k)", FUSEL_FLOAT32, "[1,?,3,4,1]");
    assert_described("k = Constant() value_ints=[-1]; y = ReduceMax(a, k)", FUSEL_FLOAT32, "[?,3,1]");
    assert_described("y = ArgMax(a) keepdims=0", FUSEL_INT64, "[3,4]");
}

TEST(a_moving_slice_or_range_needs_no_new_plan) {
    Bytes bytes =
        model_of(JOIN(onnx_write_input("a", "int64[1]"), onnx_write_input("b", "int64[5]")),
                 "two = Constant() value_ints=[2]; one = Constant() value_int=1; end = Add(a, two); "
                 "s = Slice(b, a, end); r = Range(a, end, one); y = Add(s, r)");
    fusel_model *model = NULL;
    fusel_call *call = NULL;
    if (fusel_load_bytes(bytes.data, bytes.size, NULL, &model) ||
        fusel_prepare(model, NULL, NULL, NULL, &call))
        fail_msg("%s", fusel_error());
    for (int64_t start = 0, table[] = {0, 10, 20, 30, 40}, result[2]; start < 4; start++) {
        fusel_tensor inputs[] = {{.data = &start, .dtype = FUSEL_INT64, .rank = 1, .shape = {1}},
                                 {.data = table, .dtype = FUSEL_INT64, .rank = 1, .shape = {5}}};
        fusel_tensor output = {.data = result, .dtype = FUSEL_INT64, .rank = 1, .shape = {2}};
        assert_int_equal(fusel_run(call, inputs, &output, NULL), FUSEL_OK);
        assert_int_equal(result[1], 11 * (start + 1));
    }
    assert_int_equal(call_plans_made(call), 1);
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(an_output_may_be_an_input_and_be_listed_twice) {
    Bytes graph = JOIN(onnx_write_input("a", "int8[1]"), onnx_write_output("a"), onnx_write_output("a"));
    assert_gives(onnx_write_model(18, graph), TENSORS("int8[1] 3"), "int8[1] 3");
}

TEST(nodes_need_no_order_and_may_share_names_with_tensors) {
    Bytes named_a =
        wire_bytes(1, JOIN(wire_text(1, "b"), wire_text(2, "y"), wire_text(3, "a"), wire_text(4, "Neg")));
    Bytes model = model_of(JOIN(named_a, onnx_write_input("a", "int8[1]")), "b = Add(a, a)");
    assert_gives(model, TENSORS("int8[1] 3"), "int8[1] -6");
}

TEST(names_are_defined_once) {
    assert_refused(model_of((Bytes){0}, "y = Neg(x)"), FUSEL_INVALID, "node 'y' (Neg): nothing defines 'x'");
    assert_refused(model_of(onnx_write_input("a", "int8[]"), ""), FUSEL_INVALID, "the output 'y'");
    assert_refused(model_of(onnx_write_input("y", "int8[]"), "y = Neg(y)"), FUSEL_INVALID, "defined twice");
    assert_refused(model_of((Bytes){0}, "x = Neg(y); y = Neg(x)"), FUSEL_INVALID, "its own result");
}

TEST(what_is_out_of_scope_is_refused_only_where_needed) {
    Bytes sparse = wire_bytes(15, wire_bytes(1, onnx_write_tensor("sparse", "int8[1] 1")));
    Bytes sources =
        JOIN(sparse, onnx_write_initialiser(onnx_write_header("text", "string[0]")),
             onnx_write_initialiser(onnx_write_header("deep", "int8[0,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]")));
    assert_gives(model_of(sources, "y = Constant() value_int=1; z = Unheard(y)"), NO_FEEDS, "int64[] 1");
    assert_refused(model_of(sources, "y = Neg(sparse)"), FUSEL_UNSUPPORTED, "a sparse tensor");
    assert_gives(model_of(sources, "y = Cast(text) to=1"), NO_FEEDS, "float32[0]");
    assert_refused(model_of(sources, "y = Neg(deep)"), FUSEL_UNSUPPORTED, "a rank of 17");
}

/* Functions */

static Bytes model_with_functions(void) {
    return JOIN(
        model_of(onnx_write_input("a", "float32[1]"),
                 "p = my.Leak(a); q = my.Leak(a) slope=0.5; r = my.Outer(a) k=0.25; "
                 "s, = my.Pair(a); y = Concat(p, q, r, s) axis=0"),
        onnx_write_function(18, "y = my.Leak(x) slope=2.0", "y = LeakyRelu(x) alpha=@slope"),
        onnx_write_function(18, "y = my.Outer(x)", "t = my.Leak(x) slope=@k; y = my.Leak(t) slope=@absent"),
        onnx_write_function(18, "y, x = my.Pair(x, low)", "y = Clip(x, low)"));
}

TEST(functions_take_attributes_defaults_and_absent_operands) {
    assert_gives(model_with_functions(), TENSORS("float32[1] -4"), "float32[4] -8 -2 -2 -4");
}

TEST(the_highest_of_several_opsets_counts) {
    Bytes graph = JOIN(onnx_write_input("a", "float32[1,2,1]"), onnx_write_nodes("y = Softmax(a)"),
                       onnx_write_output("y"));
    Bytes model =
        JOIN(onnx_write_model(11, graph), wire_bytes(8, JOIN(wire_text(1, "ai.onnx"), wire_int(2, 13))));
    assert_gives(model, TENSORS("float32[1,2,1] 0 0"), "float32[1,2,1] 1 1");
}

TEST(a_function_has_its_own_opset) {
    Bytes model = JOIN(model_of(onnx_write_input("a", "float32[2,2]"), "y = my.Old(a)"),
                       onnx_write_function(11, "y = my.Old(x)", "y = Softmax(x) axis=0"));
    assert_gives(model, TENSORS("float32[2,2] 1 1 1 1"), "float32[2,2] 0.25 0.25 0.25 0.25");
}

TEST(functions_cannot_grow_without_end) {
    Bytes caller = model_of(onnx_write_input("a", "int8[]"), "y = my.F0(a)"), doubling = {0};
    assert_refused(JOIN(caller, onnx_write_function(18, "y = my.F0(x)", "y = my.F0(x)")), FUSEL_INVALID,
                   "calls itself");
    assert_refused(JOIN(caller, onnx_write_function(18, "y = my.F0(x)", "y = Neg(a)")), FUSEL_INVALID,
                   "node 'y/y' (Neg): nothing defines 'a'");
    for (int level = 0; level < 40; level++) {
        char signature[32], body[64];
        snprintf(signature, sizeof signature, "y = my.F%d(x)", level);
        snprintf(body, sizeof body, "t = my.F%d(x); y = my.F%d(t)", level + 1, level + 1);
        doubling = JOIN(doubling, onnx_write_function(18, signature, body));
    }
    assert_refused(JOIN(caller, doubling), FUSEL_UNSUPPORTED, "inlining");
}

TEST(a_failed_allocation_or_a_cut_file_is_an_error) {
    Bytes bytes = model_with_functions();
    Error error = {0};
    Context cx = {.error = &error};
    for (int64_t successes = 0, left = -1; left < 0; successes++) {
        error_clear(&error);
        memory_fail_after(successes);
        bool loaded = import_bytes(&cx, bytes.data, bytes.size);
        left = memory_fail_after(-1);
        assert_int_equal(error.status, left < 0 ? FUSEL_NO_MEMORY : FUSEL_OK);
        assert_int_equal(loaded, left >= 0);
        context_release(&cx);
    }
    for (size_t size = 0; size < bytes.size; size++) {
        error_clear(&error);
        bool loaded = import_bytes(&cx, bytes.data, size);
        assert_int_equal(error.status, loaded ? FUSEL_OK : FUSEL_INVALID);
        context_release(&cx);
    }
}

/* External data. These tests run in a fresh folder, with the model in model/. */

static void write_file(const char *path, Bytes contents) {
    assert_true(file_write(scratch, path, contents));
}

static int enter_folder(void **state) {
    if (scratch_enter(state) || mkdir("model", 0777) || mkdir("model-blobs", 0777)) return -1;
    write_file("model/data", (Bytes){"\1\0\2\0\0\3", 6});
    write_file("model-blobs/data", (Bytes){"\7\0\10\0", 4});
    return 0;
}

static int leave_folder(void **state) {
    return scratch_leave(state) || onnx_writer_release(state);
}

static Bytes external_model(const char *type, const char *location, const char *offset) {
    return model_of_tensor(JOIN(onnx_write_header("y", type), wire_int(14, 1),
                                wire_bytes(13, JOIN(wire_text(1, "location"), wire_text(2, location))),
                                wire_bytes(13, JOIN(wire_text(1, "offset"), wire_text(2, offset)))));
}

static void assert_file_gives(const char *path, const char *expected) {
    fusel_model *model = NULL;
    if (fusel_load(path, NULL, &model) || onnx_run(model, NO_FEEDS, TENSORS(expected)))
        fail_msg("%s", fusel_error());
    fusel_model_free(model);
}

static void assert_location_refused(const char *location, const char *offset, const char *message) {
    fusel_model *model = NULL;
    write_file("model/m.onnx", external_model("int16[2]", location, offset));
    assert_int_equal(fusel_load("model/m.onnx", NULL, &model), FUSEL_INVALID);
    assert_contains(fusel_error(), message);
}

TEST(external_data_may_start_anywhere) {
    write_file("model/m.onnx", external_model("int16[2]", "./data", "0"));
    assert_file_gives("model/m.onnx", "int16[2] 1 2");
    write_file("model/m.onnx", external_model("int16[2]", "data", "1"));
    assert_int_equal(chdir("model"), 0);
    assert_file_gives("m.onnx", "int16[2] 512 0");
}

TEST(external_data_stays_in_the_folder_and_in_the_file) {
    char absolute[PATH_MAX];
    assert_non_null(realpath("model/data", absolute));
    assert_false(symlink("../model-blobs/data", "model/link") || symlink("..", "model/up") ||
                 mkfifo("model/pipe", 0666));
    assert_location_refused(absolute, "0", "outside the model's folder");
    assert_location_refused("../model-blobs/data", "0", "outside the model's folder");
    assert_location_refused("link", "0", "a link that leads outside");
    assert_location_refused("up/model-blobs/data", "0", "a link that leads outside");
    assert_location_refused("pipe", "0", "not a plain file");
    assert_location_refused("missing", "0", "cannot read the external data 'missing'");
    assert_location_refused("data", "3", "needs 4 bytes from offset 3, but 'data' has only 6");
    assert_location_refused("data", "99999999999999999999999", "has only 6");
    assert_location_refused("data", "-2", "the offset of its external data is '-2'");
    assert_refused(external_model("int16[2]", "model/data", "0"), FUSEL_INVALID, "has no folder");
}

TEST(a_model_and_its_data_may_be_links_into_one_folder) {
    write_file("model-blobs/m", external_model("int16[2]", "link", "0"));
    assert_false(symlink("../model-blobs/m", "model/m.onnx") || symlink("../model-blobs/data", "model/link"));
    assert_file_gives("model/m.onnx", "int16[2] 7 8");
}

TEST(aligned_external_data_is_used_where_it_lies) {
    enum { SIZE = 1 << 20 };
    assert_int_equal(truncate("model/data", SIZE), 0);
    write_file("model/m.onnx", external_model("int16[500000]", "data", "2"));
    Error error = {0};
    Context cx = {.error = &error};
    const Model *model = import_file(&cx, "model/m.onnx");
    assert_no_error(&error);
    const Tensor *tensor = model_attribute(model_find(model, "y").node, "value")->tensor;
    assert_int_equal((uintptr_t)tensor->data % (uintptr_t)sysconf(_SC_PAGESIZE), 2);
    assert_int_equal(*(const int16_t *)tensor->data, 2);
    assert_true(cx.bytes < SIZE / 10);
    context_release(&cx);
}

#define IN_MEMORY(test) cmocka_unit_test_teardown(test, onnx_writer_release)
#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_MEMORY(typed_fields_hold_every_dtype),
        IN_MEMORY(a_tensor_must_hold_what_its_shape_claims),
        IN_MEMORY(a_feed_overrides_an_initialiser),
        IN_MEMORY(only_fixed_dimensions_bind_a_feed),
        IN_MEMORY(results_are_described_before_a_run),
        IN_MEMORY(a_moving_slice_or_range_needs_no_new_plan),
        IN_MEMORY(an_output_may_be_an_input_and_be_listed_twice),
        IN_MEMORY(nodes_need_no_order_and_may_share_names_with_tensors),
        IN_MEMORY(names_are_defined_once),
        IN_MEMORY(what_is_out_of_scope_is_refused_only_where_needed),
        IN_MEMORY(functions_take_attributes_defaults_and_absent_operands),
        IN_MEMORY(a_function_has_its_own_opset),
        IN_MEMORY(the_highest_of_several_opsets_counts),
        IN_MEMORY(functions_cannot_grow_without_end),
        IN_MEMORY(a_failed_allocation_or_a_cut_file_is_an_error),
        IN_FOLDER(external_data_may_start_anywhere),
        IN_FOLDER(external_data_stays_in_the_folder_and_in_the_file),
        IN_FOLDER(a_model_and_its_data_may_be_links_into_one_folder),
        IN_FOLDER(aligned_external_data_is_used_where_it_lies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
