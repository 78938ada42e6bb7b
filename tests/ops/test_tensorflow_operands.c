/* Each of TensorFlow's operators on arbitrary operands and attributes. It must refuse them by name, or give
 * results of the types that were inferred at load, and the same ones on the host as in a kernel. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/operator.h"
#include "support/testing.h"

enum { TRIALS = 40, MOST_OPERANDS = 11, MOST_ELEMENTS = 256 };

static const char *const operand_names[MOST_OPERANDS] = {"a", "b", "c", "d", "e", "f",
                                                         "g", "h", "i", "j", "k"};

static int64_t draw_number(Random *random) {
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, -7};
    return random_one_in(random, 25) ? RANDOM_CHOICE(random, extremes) : random_between(random, -1, 3);
}

/* Data comes first and lists of integers after it, often enough for most operators to get past their checks.
 */
static fusel_tensor draw_operand(Random *random, const fusel_tensor *first, uint64_t *elements) {
    static const DType common[] = {FUSEL_FLOAT32, FUSEL_INT64};
    fusel_tensor tensor = {.dtype = first ? FUSEL_INT64 : RANDOM_CHOICE(random, common),
                           .rank = (int)random_between(random, 0, first ? 2 : 4)};
    if (random_one_in(random, 8)) tensor.dtype = (DType)random_between(random, FUSEL_BOOL, FUSEL_FLOAT64);
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.shape[axis] = random_one_in(random, 12) ? 0 : random_between(random, 1, 3);
    if (first && random_one_in(random, 3)) tensor = *first;
    tensor.data = elements;
    for (int i = 0; i < MOST_ELEMENTS; i++)
        scalar_store(tensor.dtype, elements, i, scalar_from_int(tensor.dtype, draw_number(random)));
    return tensor;
}

/* The messages with which the operator under test has refused an attribute that it does not have. */
static char foreign[8192];

static bool may_have(const char *attribute) {
    char quoted[64];
    snprintf(quoted, sizeof quoted, "'%s'", attribute);
    return !strstr(foreign, quoted);
}

static void draw_attributes(Random *random, fusel_builder *builder) {
    static const char *const numbers[] = {"axis",        "batch_dims", "block_size",    "depth_radius",
                                          "is_training", "k",          "keep_dims",     "N",
                                          "num",         "num_split",  "new_axis_mask", "shrink_axis_mask"};
    static const char *const lists[] = {"begin", "end", "ksize", "strides", "dilations", "squeeze_dims"};
    for (int i = 0; i < COUNT_OF(numbers); i++)
        if (random_one_in(random, 2) && may_have(numbers[i]))
            fusel_build_int(builder, numbers[i], draw_number(random));
    for (int i = 0; i < COUNT_OF(lists); i++) {
        int64_t items[] = {1, draw_number(random), 2, 1};
        if (!random_one_in(random, 4) && may_have(lists[i]))
            fusel_build_ints(builder, lists[i], items,
                             random_one_in(random, 2) ? 4 : (int)random_between(random, 0, 2));
    }
    if (may_have("padding"))
        fusel_build_string(builder, "padding", random_one_in(random, 2) ? "SAME" : "VALID");
    if (may_have("data_format"))
        fusel_build_string(builder, "data_format", random_one_in(random, 2) ? "NHWC" : "NCHW");
    if (may_have("mode")) fusel_build_string(builder, "mode", "REFLECT");
    if (may_have("DstT")) fusel_build_dtype(builder, "DstT", FUSEL_FLOAT16);
}

static fusel_model *draw_model(Random *random, const Operator *op, fusel_tensor *operands, const char **feeds,
                               bool on_host) {
    static uint64_t elements[MOST_OPERANDS][MOST_ELEMENTS];
    int count = (int)random_between(random, op->min_inputs,
                                    op->max_inputs == ANY_NUMBER ? MAX(op->min_inputs, 4) : op->max_inputs);
    const char *inputs[MOST_OPERANDS + 1] = {0};
    bool fed = op->writes || random_one_in(random, 2);
    fusel_builder *builder;
    fusel_options *options;
    fusel_model *model;
    assert_int_equal(fusel_builder_new(&builder), FUSEL_OK);
    for (int i = 0; i < count; i++) {
        operands[i] = draw_operand(random, i ? operands : NULL, elements[i]);
        (fed ? fusel_build_input : fusel_build_constant)(builder, operand_names[i], &operands[i]);
        inputs[i] = random_one_in(random, 50) ? "" : operand_names[i];
        feeds[i] = fed ? operand_names[i] : NULL;
    }
    if (on_host && count && *inputs[0]) { /* a host operator that changes nothing */
        fusel_build_node(builder, "hosted", "Bitcast", (const char *[]){inputs[0], NULL});
        fusel_build_dtype(builder, "type", operands[0].dtype);
        inputs[0] = "hosted";
    }
    fusel_build_node(builder, "y", op->name, inputs);
    draw_attributes(random, builder);
    assert_int_equal(fusel_options_new(&options) || fusel_options_set(options, "memory-limit", "1000000"),
                     FUSEL_OK);
    assert_int_equal(fusel_builder_finish(builder, options, &model), FUSEL_OK);
    fusel_options_free(options);
    return model;
}

static bool fits(const fusel_tensor *type, const fusel_tensor *result) {
    Shape declared = {.rank = type->rank}, actual = {.rank = result->rank};
    memcpy(declared.dims, type->shape, sizeof declared.dims);
    memcpy(actual.dims, result->shape, sizeof actual.dims);
    return (!type->dtype || type->dtype == result->dtype) && shapes_compatible(&declared, &actual);
}

static fusel_status run_drawn(Random *random, const Operator *op, bool on_host, fusel_tensor *result) {
    const char *feeds[MOST_OPERANDS + 1] = {0}, *y[] = {"y", NULL};
    fusel_tensor operands[MOST_OPERANDS], type;
    fusel_model *model = draw_model(random, op, operands, feeds, on_host);
    fusel_call *call = NULL;
    fusel_status status = fusel_prepare(model, feeds, y + (op->outputs == NO_OUTPUTS), y, &call);
    if (status == FUSEL_OK) status = fusel_run(call, operands, result, NULL);
    bool refused = status == FUSEL_INVALID || status == FUSEL_UNSUPPORTED;
    if (status != FUSEL_OK && status != FUSEL_NO_MEMORY &&
        !(refused && (on_host || strstr(fusel_error(), "'y'"))))
        fail_msg("%s: %s", op->name, fusel_error());
    if (result->dtype && (fusel_model_describe(model, "y", &type) || !fits(&type, result)))
        fail_msg("%s gives a result that does not fit its inferred type", op->name);
    fusel_call_free(call);
    fusel_model_free(model);
    return status;
}

static bool are_equal(const fusel_tensor *first, const fusel_tensor *second) {
    Tensor a = tensor_from_public(first), b = tensor_from_public(second);
    bool equal = a.dtype == b.dtype && shape_equal(&a.shape, &b.shape);
    for (int64_t i = 0; equal && i < shape_count(&a.shape); i++) {
        Scalar x = scalar_load(a.dtype, a.data, i), y = scalar_load(b.dtype, b.data, i);
        double u = scalar_to_double(a.dtype, x), v = scalar_to_double(b.dtype, y);
        equal = x.bits == y.bits ||
                (dtype_is(a.dtype, KIND_FLOAT) && !(fabs(u - v) > 1e-6 * fabs(u)) && isnan(u) == isnan(v));
    }
    return equal;
}

static bool runs_or_refuses(Random *random, const Operator *op) {
    fusel_tensor result = {0}, hosted = {0};
    fusel_status on_host =
        op->run && op->lower ? run_drawn(&(Random[]){*random}[0], op, true, &hosted) : FUSEL_NO_MEMORY;
    bool has_no_host_form = on_host == FUSEL_NO_MEMORY || (on_host && strstr(fusel_error(), "'hosted'"));
    fusel_status status = run_drawn(random, op, false, &result);
    if (!status && !has_no_host_form && (on_host || !are_equal(&result, &hosted)))
        fail_msg("%s gives another result on the host: %s", op->name, on_host ? fusel_error() : "no error");
    fusel_free(result.data);
    fusel_free(hosted.data);
    return status == FUSEL_OK;
}

static bool note_foreign_attribute(void) {
    const char *refusal = strstr(fusel_error(), "attribute '");
    if (!refusal || !strstr(refusal, "is not supported with this operator")) return false;
    size_t length = strlen(foreign);
    assert_true(length + strlen(refusal) < sizeof foreign);
    memcpy(foreign + length, refusal, strlen(refusal) + 1);
    return true;
}

TEST(every_operator_runs_or_refuses) {
    const OperatorTable *table = &tensorflow_operators;
    Random random = {1};
    int runs = 0;
    for (const Operator *op = table->rows; op < table->rows + table->count; op++) {
        foreign[0] = '\0';
        for (int i = 0; i < (op->run && op->lower ? 4 * TRIALS : TRIALS); i++) {
            Random start = random;
            bool ran = runs_or_refuses(&random, op);
            runs += ran;
            if (ran || !note_foreign_attribute()) continue;
            random = start;
            i--;
        }
    }
    assert_true(runs > table->count * TRIALS / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_operator_runs_or_refuses)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
