/* Attention with a key and value cache, over 1,000 steps. Each step writes one row of each cache in place,
 * and attends to the rows so far. The result is compared with a plain loop.
 *
 *     cc kv_cache.c $(pkg-config --cflags --libs fusel) -lm */
#include <fusel.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 1000, WIDTH = 64 };

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static float keys[STEPS][WIDTH], values[STEPS][WIDTH];

static void check(fusel_status status) {
    if (status == FUSEL_OK) return;
    fprintf(stderr, "%s\n", fusel_error());
    exit(1);
}

static fusel_tensor floats(float *data, int64_t rows) {
    return (fusel_tensor){.data = data, .dtype = FUSEL_FLOAT32, .rank = 2, .shape = {rows, WIDTH}};
}

static fusel_tensor index_list(int32_t *index) {
    return (fusel_tensor){.data = index, .dtype = FUSEL_INT32, .rank = 1, .shape = {1}};
}

static fusel_model *build_model(void) {
    fusel_tensor cache = floats(NULL, STEPS), row = floats(NULL, 1), one = index_list(&(int32_t){1});
    fusel_builder *builder;
    check(fusel_builder_new(&builder));
    fusel_build_variable(builder, "keys", &cache);
    fusel_build_variable(builder, "values", &cache);
    fusel_build_input(builder, "step", &one);
    fusel_build_input(builder, "query", &row);
    fusel_build_input(builder, "key", &row);
    fusel_build_input(builder, "value", &row);
    fusel_build_constant(builder, "one", &one);
    fusel_build_node(builder, "length", "add", NAMES("step", "one"));

    /* keys[step:length] = key, and the same for the values. */
    fusel_build_node(builder, "new_keys", "StridedSliceAssignV2",
                     NAMES("keys", "key", "step", "length", "one"));
    fusel_build_node(builder, "new_values", "StridedSliceAssignV2",
                     NAMES("values", "value", "step", "length", "one"));

    /* softmax(query @ keys[:length].T) @ values[:length] */
    fusel_build_node(builder, "seen_keys", "slice", NAMES("new_keys", "", "length"));
    fusel_build_node(builder, "seen_values", "slice", NAMES("new_values", "", "length"));
    fusel_build_node(builder, "key_columns", "transpose", NAMES("seen_keys"));
    fusel_build_ints(builder, "axes", (int64_t[]){1, 0}, 2);
    fusel_build_node(builder, "scores", "matmul", NAMES("query", "key_columns"));
    fusel_build_node(builder, "weights", "softmax", NAMES("scores"));
    fusel_build_node(builder, "attended", "matmul", NAMES("weights", "seen_values"));
    fusel_model *model;
    check(fusel_builder_finish(builder, NULL, &model));
    return model;
}

static double total_error(const float *query, const float *attended, int length) {
    double sums[WIDTH] = {0}, total = 0, error = 0;
    for (int row = 0; row < length; row++) {
        double score = 0;
        for (int i = 0; i < WIDTH; i++) score += (double)query[i] * keys[row][i];
        total += exp(score);
        for (int i = 0; i < WIDTH; i++) sums[i] += exp(score) * values[row][i];
    }
    for (int i = 0; i < WIDTH; i++) error += fabs(sums[i] / total - attended[i]);
    return error;
}

int main(void) {
    fusel_model *model = build_model();
    static float key_cache[STEPS][WIDTH], value_cache[STEPS][WIDTH];
    fusel_tensor caches[] = {floats(*key_cache, STEPS), floats(*value_cache, STEPS)};
    check(fusel_variable_bind(model, "keys", &caches[0]));
    check(fusel_variable_bind(model, "values", &caches[1]));
    fusel_call *call;
    check(fusel_prepare(model, NAMES("step", "query", "key", "value"), NAMES("attended"), NULL, &call));

    int wrong_steps = 0;
    for (int32_t step = 0; step < STEPS; step++) {
        float query[WIDTH], attended[WIDTH];
        for (int i = 0; i < WIDTH; i++) {
            query[i] = sinf((float)(step + 3 * i)) / 8;
            keys[step][i] = cosf((float)(7 * step + i));
            values[step][i] = sinf((float)(step * i));
        }
        fusel_tensor inputs[] = {index_list(&step), floats(query, 1), floats(keys[step], 1),
                                 floats(values[step], 1)};
        fusel_tensor output = floats(attended, 1);
        check(fusel_run(call, inputs, &output, NULL));
        wrong_steps += !(total_error(query, attended, step + 1) < 1e-4);
    }
    printf("%d steps, %d of them wrong\n", STEPS, wrong_steps);
    fusel_call_free(call);
    fusel_model_free(model);
    return wrong_steps != 0;
}
