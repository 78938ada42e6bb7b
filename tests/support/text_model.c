#include "support/text_model.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/shape.h"
#include "graph/primitives.h"
#include "support/testing.h"

enum { LONGEST_LIST = 16 };

static Error error;
static Context arena = {.error = &error};

int text_model_release(void **state __attribute__((unused))) {
    context_release(&arena);
    return 0;
}

/* The next word, which ends at any of `ends`. That character is dropped, and so are spaces on both sides. */
static const char *next_word(const char **text, const char *ends) {
    const char *start = *text, *end = start + strcspn(start, ends);
    *text = *end ? end + 1 + strspn(end + 1, " ") : end;
    while (end > start && end[-1] == ' ') end--;
    return context_string(&arena, start, (size_t)(end - start));
}

static DType dtype_named(const char *name) {
    for (int dtype = FUSEL_BOOL; dtype < DTYPE_COUNT; dtype++)
        if (strcmp(name, dtype_name(dtype)) == 0) return dtype;
    fail_msg("'%s' is no dtype", name);
    return FUSEL_NO_DTYPE;
}

static Shape shape_of(const fusel_tensor *tensor) {
    Shape shape = {.rank = tensor->rank};
    memcpy(shape.dims, tensor->shape, sizeof shape.dims);
    return shape;
}

fusel_tensor text_tensor(const char *text) {
    fusel_tensor tensor = {.dtype = dtype_named(next_word(&text, "["))};
    for (const char *dims = next_word(&text, "]"); *dims;) {
        const char *dim = next_word(&dims, ",");
        if (*dim == '.')
            tensor.rank = FUSEL_UNKNOWN;
        else
            tensor.shape[tensor.rank++] = *dim == '?' ? FUSEL_UNKNOWN : strtoll(dim, NULL, 10);
    }
    Shape shape = shape_of(&tensor);
    int64_t count = shape_count(&shape);
    if (!*text && count != 0) return tensor;
    tensor.data = NEW_ARRAY(&arena, Scalar, count);
    for (int64_t i = 0; i < count; i++) {
        const char *word = next_word(&text, " ");
        assert_true(*word);
        Scalar value = dtype_is(tensor.dtype, KIND_FLOAT)
                           ? scalar_from_double(tensor.dtype, strtod(word, NULL))
                           : scalar_from_int(tensor.dtype, strtoll(word, NULL, 10));
        scalar_store(tensor.dtype, tensor.data, i, value);
    }
    assert_string_equal(text, "");
    return tensor;
}

void assert_tensor_is(const fusel_tensor *actual, const char *expected) {
    fusel_tensor wanted = text_tensor(expected);
    Shape shape = shape_of(actual), wanted_shape = shape_of(&wanted);
    DType dtype = actual->dtype;
    if (dtype != wanted.dtype || !shape_equal(&shape, &wanted_shape))
        fail_msg("got %s%s, not %s", dtype_name(dtype), shape_text(&shape).text, expected);
    for (int64_t i = 0; wanted.data && i < shape_count(&shape); i++) {
        Scalar a = scalar_load(dtype, actual->data, i), b = scalar_load(dtype, wanted.data, i);
        double x = scalar_to_double(dtype, a), y = scalar_to_double(dtype, b);
        bool close = isfinite(y) ? fabs(x - y) <= 1e-6 + 1e-5 * fabs(y) : isnan(x) && isnan(y);
        if (a.bits != b.bits && !(dtype_is(dtype, KIND_FLOAT) && close))
            fail_msg("element %d is %.9g, not as in %s", (int)i, x, expected);
    }
}

static void add_attribute(fusel_builder *builder, const char **text) {
    const char *key = next_word(text, "="), *value = next_word(text, " ");
    if (*value == '[') {
        int64_t items[LONGEST_LIST];
        int count = 0;
        for (value++; *value && *value != ']';) items[count++] = strtoll(next_word(&value, ",]"), NULL, 10);
        fusel_build_ints(builder, key, items, count);
    } else if (*value == '\'') {
        fusel_build_string(builder, key, context_string(&arena, value + 1, strlen(value) - 2));
    } else if (isalpha((unsigned char)*value)) {
        fusel_build_dtype(builder, key, dtype_named(value));
    } else if (strchr(value, '.')) {
        fusel_build_float(builder, key, strtod(value, NULL));
    } else {
        fusel_build_int(builder, key, strtoll(value, NULL, 10));
    }
}

static void add_node(fusel_builder *builder, const char *text) {
    const char *name = next_word(&text, "="), *op = next_word(&text, " (");
    void (*declare)(fusel_builder *, const char *, const fusel_tensor *) = NULL;
    if (strcmp(op, "input") == 0) declare = fusel_build_input;
    if (strcmp(op, "variable") == 0) declare = fusel_build_variable;
    if (strcmp(op, "const") == 0) declare = fusel_build_constant;
    if (declare) {
        fusel_tensor tensor = text_tensor(text);
        declare(builder, name, &tensor);
        return;
    }
    const char *inputs[LONGEST_LIST + 1] = {0}, *list = next_word(&text, ")");
    for (int i = 0; *list; i++) inputs[i] = next_word(&list, ",");
    fusel_build_node(builder, name, op, inputs);
    while (*text) add_attribute(builder, &text);
}

static void free_model(void *model) {
    fusel_model_free(model);
}

fusel_model *text_model(const char *nodes, const fusel_options *options) {
    fusel_builder *builder;
    fusel_model *model;
    assert_int_equal(fusel_builder_new(&builder), FUSEL_OK);
    while (*nodes) add_node(builder, next_word(&nodes, ";"));
    if (fusel_builder_finish(builder, options, &model)) fail_msg("%s", fusel_error());
    context_defer(&arena, free_model, model);
    return model;
}

fusel_status text_run(fusel_model *model, const char *feeds, const char *expected) {
    const char *fed[LONGEST_LIST + 1] = {0}, *fetched[LONGEST_LIST + 1] = {0},
                                   *targets[LONGEST_LIST + 1] = {0};
    const char *values[LONGEST_LIST];
    fusel_tensor inputs[LONGEST_LIST], outputs[LONGEST_LIST] = {0};
    int fetch_count = 0;
    for (int i = 0; *feeds; i++) {
        fed[i] = next_word(&feeds, "=");
        inputs[i] = text_tensor(next_word(&feeds, ";"));
    }
    for (int target_count = 0; *expected;) {
        const char *entry = next_word(&expected, ";"), *name = next_word(&entry, "=");
        if (*name == '^') {
            targets[target_count++] = name + 1;
        } else {
            fetched[fetch_count] = name;
            values[fetch_count++] = entry;
        }
    }
    fusel_call *call = NULL;
    fusel_status status = fusel_prepare(model, fed, fetched, targets, &call);
    if (status == FUSEL_OK) status = fusel_run(call, inputs, outputs, NULL);
    fusel_call_free(call);
    for (int i = 0; status == FUSEL_OK && i < fetch_count; i++) {
        if (*values[i]) assert_tensor_is(&outputs[i], values[i]);
        fusel_free(outputs[i].data);
    }
    return status;
}
