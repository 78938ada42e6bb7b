/* Compiles models ahead of time, builds each with gcc and clang into a program that has no libfusel, and
 * holds its results to the vm's. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/text.h"
#include "codegen/paste.h"
#include "compile/compile.h"
#include "support/calls.h"
#include "support/scratch_folder.h"

enum { MOST_TENSORS = 8 };

/* A model with one call, and the inputs of its next run. */
typedef struct Compiled {
    fusel_model *model;
    fusel_call *call;
    fusel_tensor inputs[MOST_TENSORS];
} Compiled;

static Random numbers = {7};

static void shell(const char *command) {
    if (system(context_format(scratch, "{ %s; } >printed 2>&1", command)))
        fail_msg("%s\n%s", command, read_text("printed"));
}

static fusel_tensor filled(fusel_tensor tensor) {
    float *values = tensor.data = NEW_ARRAY(scratch, float, tensor_count(&tensor));
    for (int64_t i = 0; i < tensor_count(&tensor); i++)
        values[i] = (float)random_between(&numbers, -100, 200) / 300;
    return tensor;
}

#define RANDOM(...) filled(TENSOR(NULL, FLOAT32, __VA_ARGS__))

static Bytes bytes_of_tensor(const fusel_tensor *tensor) {
    return (Bytes){tensor->data, (size_t)tensor_count(tensor) * fusel_dtype_size(tensor->dtype)};
}

/* Reads each tensor from the file of its number, runs, writes them all back, and prints any refusal, or that
 * the run wrote to more of the stack than the header states. */
static const char driver[] =
    "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include \"out/model.h\"\n"
    "__attribute__((noinline)) static uintptr_t paint_stack(void) {\n"
    "    volatile char below[2 * MODEL_STACK_BYTES];\n"
    "    for (size_t i = 0; i < sizeof below; i++) below[i] = 'p';\n"
    "    volatile uintptr_t start = (uintptr_t)below;\n"
    "    return start;\n"
    "}\n"
    "int main(int count, char **files) {\n"
    "    void *t[32], *workspace = malloc(MODEL_WORKSPACE_BYTES + 1);\n"
    "    size_t sizes[32];\n"
    "    memset(workspace, 0xff, MODEL_WORKSPACE_BYTES + 1);\n"
    "    for (int i = 1; i < count; i++) {\n"
    "        FILE *file = fopen(files[i], \"rb\");\n"
    "        sizes[i] = fread(t[i] = malloc(1 << 20), 1, 1 << 20, file);\n"
    "        fclose(file);\n"
    "    }\n"
    "    const char *paint = (char *)paint_stack();\n"
    "    const char *refusal = model_run(ARGUMENTS (char *)workspace + 1);\n"
    "    for (int i = 0; i < MODEL_STACK_BYTES; i++) if (paint[i] != 'p') refusal = \"too much stack\";\n"
    "    for (int i = 1; i < count; i++) {\n"
    "        FILE *file = fopen(files[i], \"wb\");\n"
    "        fwrite(t[i], 1, sizes[i], file);\n"
    "        fclose(file);\n"
    "    }\n"
    "    return refusal && fputs(refusal, stdout) < 0;\n"
    "}\n";

static int count_of(const Compiled *compiled, fusel_role role) {
    return fusel_call_count(compiled->call, role);
}

static bool compile_as(const Compiled *compiled, const char *name) {
    Delivery delivery = {name, .folder = "out"};
    return compile_call(scratch, compiled->call, compiled->inputs, (ExtentRanges){0}, delivery);
}

/* Three programs: with the library as it was delivered, and from the source by each compiler. */
static const char *const programs[] = {"./delivered", "./by-gcc", "./by-clang"};

static void compile_and_build(const Compiled *compiled) {
    compile_as(compiled, "model");
    assert_no_error(scratch->error);
    Text source = {.cx = scratch};
    text_put(&source, "#define ARGUMENTS");
    int count = count_of(compiled, FUSEL_INPUTS) + count_of(compiled, FUSEL_VARIABLES) +
                count_of(compiled, FUSEL_OUTPUTS);
    for (int i = 1; i <= count; i++) text_print(&source, " t[%d],", i);
    text_print(&source, "\n%s", driver);
    write_text("driver.c", source.data);
    shell("cc -c driver.c && cc driver.o out/libmodel.so -o delivered");
    shell("gcc -std=c11 -O2 -Wall -Wextra -Werror driver.o out/model.c -lm -o by-gcc");
    shell("clang -O1 -march=native -Wall -Wextra -Werror driver.o out/model.c -lm -o by-clang");
}

static void assert_close(const fusel_tensor *expected, int file_number) {
    File file;
    assert_true(file_read(scratch, context_format(scratch, "%d", file_number), &file));
    assert_int_equal(file.bytes.size, bytes_of_tensor(expected).size);
    const float *got = (const float *)file.bytes.data, *wanted = expected->data;
    if (expected->dtype != FUSEL_FLOAT32) assert_memory_equal(got, wanted, file.bytes.size);
    for (int64_t i = 0; expected->dtype == FUSEL_FLOAT32 && i < tensor_count(expected); i++)
        if (!(fabsf(got[i] - wanted[i]) <= 2e-5F * (1 + fabsf(wanted[i]))))
            fail_msg("element %d of tensor %d is %g, not %g", (int)i, file_number, got[i], wanted[i]);
}

/* Runs a program on the tensors, and returns its refusal. */
static const char *run_program(const char *program, const fusel_tensor *tensors, int count) {
    Text command = {.cx = scratch};
    text_put(&command, program);
    for (int i = 0; i < count; i++) {
        assert_true(file_write(scratch, context_format(scratch, "%d", i + 1), bytes_of_tensor(&tensors[i])));
        text_print(&command, " %d", i + 1);
    }
    shell(command.data);
    return read_text("printed");
}

static void take_variables(const Compiled *compiled, fusel_tensor *tensors) {
    for (int i = 0; i < count_of(compiled, FUSEL_VARIABLES); i++) {
        tensors[i] = (fusel_tensor){0};
        assert_ok(fusel_variable_get(compiled->model, fusel_call_name(compiled->call, FUSEL_VARIABLES, i),
                                     &tensors[i]));
        context_defer(scratch, fusel_free, tensors[i].data);
    }
}

/* One run of the vm and of each program. Returns the tensors that the programs were given. */
static fusel_tensor *assert_programs_agree(const Compiled *compiled) {
    int inputs = count_of(compiled, FUSEL_INPUTS), given = inputs + count_of(compiled, FUSEL_VARIABLES);
    int count = given + count_of(compiled, FUSEL_OUTPUTS);
    fusel_tensor *before = NEW_ARRAY(scratch, fusel_tensor, count),
                 *after = NEW_ARRAY(scratch, fusel_tensor, count);
    for (int i = 0; i < inputs; i++) before[i] = after[i] = compiled->inputs[i];
    take_variables(compiled, before + inputs);
    assert_ok(fusel_run(compiled->call, compiled->inputs, after + given, NULL));
    take_variables(compiled, after + inputs);
    for (int i = given; i < count; i++) {
        context_defer(scratch, fusel_free, after[i].data);
        before[i] = after[i];
        before[i].data = context_alloc(scratch, bytes_of_tensor(&after[i]).size, 1);
    }
    for (int p = 0; p < COUNT_OF(programs); p++) {
        assert_string_equal(run_program(programs[p], before, count), "");
        for (int i = 0; i < count; i++) assert_close(&after[i], i + 1);
    }
    return before;
}

static void release(void *held) {
    Compiled *compiled = held;
    fusel_call_free(compiled->call);
    fusel_model_free(compiled->model);
}

static Compiled *finish(fusel_builder *builder, const char *const *feeds, const char *const *fetches) {
    Compiled *compiled = NEW(scratch, Compiled);
    compiled->model = finish_model(builder, NULL, NULL);
    compiled->call = prepare_call(compiled->model, feeds, fetches, NULL);
    context_defer(scratch, release, compiled);
    return compiled;
}

#define NODE(name, op, ...) fusel_build_node(builder, name, op, NAMES(__VA_ARGS__))
#define INT(key, value) fusel_build_int(builder, key, value)
#define INTS(key, ...) BUILD_INTS(builder, key, __VA_ARGS__)

static void add_weight(fusel_builder *builder, const char *name, fusel_tensor value) {
    fusel_build_constant(builder, name, &value);
}

static Compiled *row_normalisation(void) {
    fusel_builder *builder = new_builder();
    fusel_build_input(builder, "x", &ANY_SHAPE(FLOAT32));
    NODE("total", "reduce_sum", "x"), INT("axes", -1), INT("keep_axes", 1);
    add_weight(builder, "tiny", SCALAR(&(float){1e-20F}, FLOAT32));
    NODE("divisor", "add", "total", "tiny");
    NODE("y", "div", "x", "divisor");
    Compiled *compiled = finish(builder, NAMES("x"), NAMES("y"));
    compiled->inputs[0] = RANDOM(64, 37);
    return compiled;
}

TEST(compiled_code_does_not_depend_on_its_caller) {
    fusel_builder *builder = new_builder();
    fusel_build_input(builder, "x", &ANY_SHAPE(FLOAT32));
    fusel_build_input(builder, "keep", &ANY_SHAPE(BOOL));
    NODE("square", "mul", "x", "x");
    NODE("y", "SelectV2", "keep", "square", "x");
    Compiled *compiled = finish(builder, NAMES("x", "keep"), NAMES("y"));
    compiled->inputs[0] = RANDOM(2);
    compiled->inputs[1] = SCALAR(&(bool){true}, BOOL);
    compile_as(compiled, "model");
    assert_no_error(scratch->error);
    write_text("caller.c",
               "#include <fenv.h>\n#include <stdio.h>\n#include \"out/model.h\"\n"
               "static char room[MODEL_WORKSPACE_BYTES];\n"
               "int main(void) {\n"
               "    float x[3] = {0x1p-70F, 0x1.000002p0F}, y[2];\n"
               "    fesetround(FE_UPWARD);\n"
               "    if (model_run(x, &(uint8_t){1}, y, room) || fegetround() != FE_UPWARD) return 1;\n"
               "    fesetenv(FE_DFL_ENV);\n"
               "    printf(\"%a %a\\n\", y[0], y[1]);\n"
               "    puts(model_run(x, &(uint8_t){2}, y, room));\n"
               "    puts(model_run(x, &(uint8_t){1}, x + 1, room));\n"
               "}\n");
    /* Linking with fast maths makes a program flush subnormals from its start. */
    shell("cc -c caller.c && cc -ffast-math caller.o out/libmodel.so -lm -o caller && ./caller");
    assert_string_equal(read_text("printed"), "0x1p-140 0x1.000004p+0\n"
                                              "input1 is bool, but holds a byte other than 0 and 1\n"
                                              "memory that the model writes overlaps another argument\n");
}

TEST(row_normalisation_stands_alone) {
    Compiled *compiled = row_normalisation();
    compile_and_build(compiled);
    assert_programs_agree(compiled);
    assert_string_equal(list_folder("out"), "libmodel.so model.c model.h ");
    assert_contains(read_text("out/model.h"),
                    "input0     \"x\"  float32[64,37]\n *   output0    \"y\"  float32[64,37]");
    assert_contains(read_text("out/model.c"), " *   \"total\" (reduce_sum)\n");
    assert_null(strstr(read_text("out/model.c"), "product_run"));
    shell("! nm -D --undefined-only out/libmodel.so | grep -E 'alloc|mmap|fusel'");
    shell("test \"$(nm -D --defined-only out/libmodel.so | grep -v ' _' | cut -d' ' -f3)\" = model_run");
    shell("cd out && rm libmodel.so && eval \"$(sed -n 's/^ \\*   cc /cc /p' model.h)\" && test -f "
          "libmodel.so");
}

TEST(a_kv_cache_moves_its_position_and_refuses_a_bad_one) {
    fusel_builder *builder = new_builder();
    fusel_tensor cache = RANDOM(12, 40);
    int32_t position = 0;
    fusel_build_variable(builder, "cache", &cache);
    fusel_build_input(builder, "position", &ANY_SHAPE(INT32));
    fusel_build_input(builder, "key", &ANY_SHAPE(FLOAT32));
    build_row_write(builder, "write", "cache", "position", "key");
    NODE("scores", "matmul", "write", "key");
    NODE("weights", "softmax", "scores");
    Compiled *compiled = finish(builder, NAMES("position", "key"), NAMES("weights"));
    assert_ok(fusel_variable_set(compiled->model, "cache", &cache));
    compiled->inputs[0] = TENSOR(&position, INT32, 1);
    compiled->inputs[1] = RANDOM(40);
    compile_and_build(compiled);
    fusel_tensor *tensors = NULL;
    for (position = -12; position < 12; position += 5) {
        compiled->inputs[1] = RANDOM(40);
        tensors = assert_programs_agree(compiled);
    }
    position = 12;
    assert_contains(run_program("./delivered", tensors, 4),
                    "node 'write' (StridedSliceAssign): the slice has an index");
    assert_close(&tensors[2], 3);
}

/* Scaled as a trained layer's are. Larger ones give scores in the hundreds, whose softmax magnifies the
 * rounding in which two vector widths may differ. */
static void add_layer_weight(fusel_builder *builder, const char *name) {
    fusel_tensor weight = RANDOM(64, 64);
    for (int64_t i = 0; i < tensor_count(&weight); i++)
        ((float *)weight.data)[i] = (((float *)weight.data)[i] - 0.16F) / 2;
    add_weight(builder, name, weight);
}

static void add_attention(fusel_builder *builder) {
    static const char *const roles[][4] = {
        {"wq", "q", "q3", "qh"}, {"wk", "k", "k3", "kh"}, {"wv", "v", "v3", "vh"}};
    for (int i = 0; i < COUNT_OF(roles); i++) {
        add_layer_weight(builder, roles[i][0]);
        NODE(roles[i][1], "matmul", "normal", roles[i][0]);
        NODE(roles[i][2], "reshape", roles[i][1]), INTS("shape", -1, 4, 16);
        NODE(roles[i][3], "transpose", roles[i][2]), INTS("axes", 1, i == 1 ? 2 : 0, i == 1 ? 0 : 2);
    }
    NODE("scores", "matmul", "qh", "kh");
    NODE("shares", "softmax", "scores"), INT("axes", -1);
    NODE("heads", "matmul", "shares", "vh");
    NODE("joined", "transpose", "heads"), INTS("axes", 1, 0, 2);
    NODE("attended", "reshape", "joined"), INTS("shape", -1, 64);
}

TEST(a_transformer_block_keeps_its_large_weights_apart) {
    fusel_builder *builder = new_builder();
    int64_t tokens[] = {3, 1999, 0, 42, 7, 7, 1000, 5, 11};
    fusel_build_input(builder, "tokens", &ANY_SHAPE(INT64));
    add_weight(builder, "table", RANDOM(2000, 64));
    NODE("x", "gather", "table", "tokens");
    NODE("normal", "normalize", "x"), INT("axes", -1);
    add_attention(builder);
    NODE("residual", "add", "x", "attended");
    add_layer_weight(builder, "w");
    NODE("hidden", "matmul", "residual", "w");
    NODE("active", "gelu", "hidden");
    NODE("y", "normalize", "active"), INT("axes", -1);
    Compiled *compiled = finish(builder, NAMES("tokens"), NAMES("y"));
    compiled->inputs[0] = TENSOR(tokens, INT64, COUNT_OF(tokens));
    compile_and_build(compiled);
    assert_string_equal(list_folder("out"), "libmodel.so model.c model.c.weights model.h ");
    fusel_tensor *tensors = assert_programs_agree(compiled);
    tokens[8] = 2000;
    assert_contains(run_program("./delivered", tensors, 2), "node 'x' (gather): ");
}

/* The start is an argmax, which bind cannot take apart; the length is fed, and must stay as it was. */
TEST(bind_computes_and_guards_what_shapes_depend_on) {
    fusel_builder *builder = new_builder();
    int64_t length = 6;
    fusel_build_input(builder, "x", &ANY_SHAPE(FLOAT32));
    fusel_build_input(builder, "length", &ANY_SHAPE(INT64));
    NODE("head", "slice", "x"), INT("end", 200);
    NODE("begin", "argmax", "head"), INT("keep_axes", 1);
    NODE("end", "add", "begin", "length");
    NODE("window", "slice", "x", "begin", "end");
    NODE("running", "cumsum", "window");
    NODE("places", "iota", "length");
    NODE("y", "scatter", "x", "places", "running"), INT("accumulate", 1);
    Compiled *compiled = finish(builder, NAMES("x", "length"), NAMES("y"));
    compiled->inputs[0] = RANDOM(300);
    compiled->inputs[1] = TENSOR(&length, INT64, 1);
    compile_and_build(compiled);
    compiled->inputs[0] = RANDOM(300);
    fusel_tensor *tensors = assert_programs_agree(compiled);
    length = 7;
    assert_contains(run_program("./delivered", tensors, 3), "the model was compiled for");
}

TEST(names_stay_text_and_constants_keep_their_bits) {
    static const char name[] = "*/ #error \"?\?/\n%s\\\xff /*";
    uint32_t bits[] = {0x7fa00001, 0x80000000, 1, 0xffc12345};
    int32_t divisors[] = {1, 2, 3, 4};
    fusel_builder *builder = new_builder();
    fusel_build_input(builder, "*/ d", &ANY_SHAPE(INT32));
    add_weight(builder, "odd */", TENSOR(bits, FLOAT32, 4));
    add_weight(builder, "signalling", SCALAR(bits, FLOAT32));
    NODE(name, "div", "*/ d", "*/ d");
    NODE("is one", "equal", name, "*/ d");
    NODE("y", "select", "is one", "signalling", "odd */");
    Compiled *compiled = finish(builder, NAMES("*/ d"), NAMES("y"));
    compiled->inputs[0] = TENSOR(divisors, INT32, 4);
    compile_and_build(compiled);
    fusel_tensor tensors[] = {compiled->inputs[0], RANDOM(4)};
    for (int p = 0; p < COUNT_OF(programs); p++) {
        assert_string_equal(run_program(programs[p], tensors, 2), "");
        assert_memory_equal(read_text("2"), bits, sizeof bits);
    }
    divisors[2] = 0;
    assert_string_equal(run_program("./by-gcc", tensors, 2),
                        context_format(scratch, "node '%s' (div): integer division by zero", name));
}

TEST(two_models_link_into_one_program) {
    shell("for name in first second; do '" BUILD_DIR "/fusel' compile '" SOURCE_DIR
          "/examples/row_normalise.pbtxt' --shape x=1x2 --name $name --output-dir out || exit; done");
    write_text("main.c",
               "#include \"out/first.h\"\n#include \"out/second.h\"\n"
               "static char workspace[FIRST_WORKSPACE_BYTES + SECOND_WORKSPACE_BYTES];\n"
               "int main(void) {\n"
               "    float x[] = {1, 3}, y[2], z[2];\n"
               "    return first_run(x, y, workspace) || second_run(y, z, workspace) || z[1] != 0.75f;\n"
               "}\n");
    shell("cc main.c out/first.c out/second.c -lm && ./a.out && cc main.c out/libfirst.so out/libsecond.so "
          "&& ./a.out");
}

TEST(the_source_alone_needs_no_compiler_and_no_c_library) {
    shell("CC=absent '" BUILD_DIR "/fusel' compile '" SOURCE_DIR
          "/examples/layer_norm.pbtxt' --shape x=2x1024 --source-only --output-dir out");
    assert_string_equal(list_folder("out"), "model.c model.h ");
    assert_null(strstr(read_text("out/model.h"), "-mavx"));
    shell("for target in thumbv7em-none-eabihf thumbv6m-none-eabi wasm32; do clang --target=$target -Wall "
          "-Werror "
          "-ffreestanding -nostdlibinc -fsyntax-only out/model.c || exit; done");
}

TEST(a_failure_writes_nothing) {
    Compiled *compiled = row_normalisation();
    assert_false(compile_as(compiled, "../model"));
    assert_scratch_error(FUSEL_MISUSE, "the name '../model' must be");
    setenv("CC", "false", 1);
    assert_false(compile_as(compiled, "model"));
    unsetenv("CC");
    assert_scratch_error(FUSEL_UNSUPPORTED, "the C compiler 'false' failed");
    assert_string_equal(list_folder("."), "");
    assert_true(file_make_folder(scratch, "out/model.h"));
    assert_false(compile_as(compiled, "model"));
    assert_scratch_error(FUSEL_INVALID, "out/model.h: cannot write it");
}

TEST(the_float32_product_is_whole_after_one_of_another_dtype) {
    Unit unit = {.text.cx = scratch};
    for (int is_float = 0; is_float < 2; is_float++) {
        text_print(&unit.text, "#define ELEMENT %s\n#define TYPED(name) name##_%s\n",
                   is_float ? "float" : "uint32_t", is_float ? "float32" : "uint32");
        text_print(&unit.text, "#define MULTIPLY_ADD MULTIPLY_ADD_INTEGERS\n#define IS_FLOAT32 %d\n",
                   is_float);
        paste_again(&unit, "kernels/products/multiply.h");
    }
    write_text("products.c", unit.text.data);
    shell("cc -fsyntax-only -Werror=implicit-function-declaration products.c");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(compiled_code_does_not_depend_on_its_caller),
        SCRATCH_TEST(row_normalisation_stands_alone),
        SCRATCH_TEST(a_kv_cache_moves_its_position_and_refuses_a_bad_one),
        SCRATCH_TEST(a_transformer_block_keeps_its_large_weights_apart),
        SCRATCH_TEST(bind_computes_and_guards_what_shapes_depend_on),
        SCRATCH_TEST(names_stay_text_and_constants_keep_their_bits),
        SCRATCH_TEST(two_models_link_into_one_program),
        SCRATCH_TEST(the_source_alone_needs_no_compiler_and_no_c_library),
        SCRATCH_TEST(a_failure_writes_nothing),
        SCRATCH_TEST(the_float32_product_is_whole_after_one_of_another_dtype),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
