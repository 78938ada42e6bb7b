/* Gives the manual's C samples what they leave out. test_packages.sh cuts each from its page, as PAGE.inc. */
#include <fusel.h>
#include <stdio.h>

static float values[64 * 128], results[64 * 128];

static void load_and_run(void) {
/* The sample frees its result, so this is the moment to look at it. */
#define fusel_free(data) (printf("loaded: %g\n", *(float *)(data)), fusel_free(data))
#include "c-api.inc"
#undef fusel_free
}

static bool build_and_run(void) {
    fusel_builder *builder = NULL;
    if (fusel_builder_new(&builder)) return false;
#include "builder.inc"
    fusel_model *model = NULL;
    fusel_call *call = NULL;
    fusel_tensor x = {.data = values, .dtype = FUSEL_FLOAT32, .rank = 2, .shape = {3, 7}}, y = x;
    y.data = results;
    bool ok = !fusel_builder_finish(builder, NULL, &model) &&
              !fusel_prepare(model, NULL, NULL, NULL, &call) && !fusel_run(call, &x, &y, NULL);
    printf("built: %g\n", results[0]);
    fusel_call_free(call);
    fusel_model_free(model);
    return ok;
}

static void add_index(fusel_builder *builder, const char *name, int32_t value) {
    fusel_build_constant(builder, name,
                         &(fusel_tensor){.data = &value, .dtype = FUSEL_INT32, .rank = 1, .shape = {1}});
}

static bool assign_a_row(void) {
    float rows[3][2] = {0};
    fusel_tensor cache = {.data = rows, .dtype = FUSEL_FLOAT32, .rank = 2, .shape = {3, 2}};
    fusel_tensor row = {.data = values, .dtype = FUSEL_FLOAT32, .rank = 1, .shape = {2}};
    fusel_builder *builder = NULL;
    if (fusel_builder_new(&builder)) return false;
    fusel_build_variable(builder, "cache", &cache);
    fusel_build_input(builder, "row", &row);
    add_index(builder, "begin", 1);
    add_index(builder, "end", 2);
    add_index(builder, "strides", 1);
#include "slice-assignment.inc"
    fusel_model *model = NULL;
    fusel_call *call = NULL;
    bool ok = !fusel_builder_finish(builder, NULL, &model) && !fusel_variable_bind(model, "cache", &cache) &&
              !fusel_prepare(model, NULL, (const char *[]){NULL}, (const char *[]){"store", NULL}, &call) &&
              !fusel_run(call, &row, NULL, NULL);
    printf("assigned: %g %g %g\n", rows[0][0], rows[1][0], rows[2][0]);
    fusel_call_free(call);
    fusel_model_free(model);
    return ok;
}

/* Ahead of the sample, whose own #include would fall inside a function. */
#include "model.h"

static void run_compiled(const float *x, float *y) {
#include "generated-code.inc"
    printf("compiled: %g\n", refusal ? -1 : y[0]);
}

int main(void) {
    values[0] = 1;
    values[1] = 3;
    values[7] = 4;
    load_and_run();
    if (!build_and_run() || !assign_a_row()) return fprintf(stderr, "%s\n", fusel_error());
    run_compiled(values, results);
    return 0;
}
