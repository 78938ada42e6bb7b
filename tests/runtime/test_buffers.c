/* Tensors are laid at random over one small pool, so that they are strided and overlap in every way. A run
 * must act as if it read all its inputs first, and leave the rest of the pool alone. */
#include <string.h>

#include "runtime/call.h"
#include "support/calls.h"

enum { POOL = 160 };

static int32_t pool[POOL];

static fusel_tensor random_shape(Random *random) {
    fusel_tensor type = {.dtype = FUSEL_INT32, .rank = (int)random_between(random, 1, 3)};
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] = random_between(random, !random_one_in(random, 30), 4);
    return type;
}

static fusel_tensor place_at_random(Random *random, fusel_tensor tensor) {
    int64_t below = 0, above = tensor_count(&tensor) - 1;
    tensor.strided = !random_one_in(random, 3);
    if (tensor.strided) above = 0;
    for (int axis = 0; axis < tensor.rank && tensor.strided; axis++) {
        tensor.strides[axis] = random_between(random, -9, 16);
        int64_t reach = tensor.shape[axis] ? tensor.strides[axis] * (tensor.shape[axis] - 1) : 0;
        *(reach < 0 ? &below : &above) += reach;
    }
    tensor.data = pool + random_between(random, -below, POOL - 1 - above);
    return tensor;
}

static int64_t place_in_pool(const fusel_tensor *tensor, int64_t index) {
    return (int32_t *)tensor->data - pool + tensor_place(tensor, index);
}

/* Adds the tensor's elements to `uses`, and returns whether any was there already. */
static bool mark(const fusel_tensor *tensor, bool *uses) {
    bool repeated = false;
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        repeated |= uses[place_in_pool(tensor, i)];
        uses[place_in_pool(tensor, i)] = true;
    }
    return repeated;
}

static void fill_pool(Random *random) {
    for (int i = 0; i < POOL; i++) pool[i] = (int32_t)random_between(random, -99, 99);
}

TEST(overlap_is_decided_exactly) {
    Random random = {3};
    for (int trial = 0; trial < 20000; trial++) {
        fusel_tensor tensors[2];
        Region regions[2];
        bool uses[2][POOL] = {{false}}, shared = false;
        for (int i = 0; i < 2; i++) {
            Error error = {0};
            Subject subject = {"input", "x"};
            tensors[i] = place_at_random(&random, random_shape(&random));
            assert_true(region_from_tensor(&regions[i], &tensors[i], DATA_REQUIRED, subject, &error));
            assert_int_equal(region_check_writable(&regions[i], subject, &error),
                             !mark(&tensors[i], uses[i]));
        }
        for (int i = 0; i < POOL; i++) shared |= uses[0][i] && uses[1][i];
        assert_int_equal(regions_overlap(&regions[0], &regions[1]), shared);
    }
}

static fusel_model *two_results_model(void) {
    fusel_builder *builder = new_builder();
    fusel_build_input(builder, "a", &ANY_SHAPE(INT32));
    fusel_build_input(builder, "b", &ANY_SHAPE(INT32));
    fusel_build_input(builder, "axis", &SCALAR(NULL, INT32));
    fusel_build_node(builder, "backwards", "reverse", NAMES("a"));
    fusel_build_node(builder, "difference", "sub", NAMES("backwards", "b"));
    fusel_build_node(builder, "total", "Sum", NAMES("b", "axis"));
    fusel_build_int(builder, "keep_dims", 1);
    fusel_build_node(builder, "shifted", "add", NAMES("a", "total"));
    return finish_model(builder, NULL, NULL);
}

enum { DIFFERENCE, SHIFTED, SAME_AS_A };

static int32_t expected_element(int result, const fusel_tensor *inputs, int64_t index) {
    const fusel_tensor *a = &inputs[0], *b = &inputs[1];
    if (result == DIFFERENCE)
        return pool[place_in_pool(a, tensor_count(a) - 1 - index)] - pool[place_in_pool(b, index)];
    int32_t sum = pool[place_in_pool(a, index)], axis = *(int32_t *)inputs[2].data;
    int64_t stride = 1;
    for (int inner = axis + 1; inner < b->rank; inner++) stride *= b->shape[inner];
    int64_t first = index - index / stride % b->shape[axis] * stride;
    for (int64_t i = 0; result == SHIFTED && i < b->shape[axis]; i++)
        sum += pool[place_in_pool(b, first + i * stride)];
    return sum;
}

static void run_at_random(Random *random, fusel_call *call, const int *results, int result_count) {
    fusel_tensor type = random_shape(random), outputs[2];
    int32_t axis = (int32_t)random_between(random, 0, type.rank - 1), expected[POOL];
    fusel_tensor inputs[] = {place_at_random(random, type), place_at_random(random, type),
                             SCALAR(&axis, INT32)};
    if (random_one_in(random, 8)) inputs[1] = inputs[0];
    fill_pool(random);
    memcpy(expected, pool, sizeof pool);
    bool written[POOL] = {false}, written_twice = false;
    for (int i = 0; i < result_count; i++) {
        outputs[i] =
            random_one_in(random, 4) ? inputs[random_between(random, 0, 1)] : place_at_random(random, type);
        written_twice |= mark(&outputs[i], written);
    }
    fusel_status status = fusel_run(call, inputs, outputs, NULL);
    if (written_twice && status == FUSEL_INVALID) {
        assert_memory_equal(pool, expected, sizeof pool);
        return;
    }
    assert_ok(status);
    int32_t actual[POOL];
    memcpy(actual, pool, sizeof pool);
    memcpy(pool, expected, sizeof pool);
    for (int i = 0; i < result_count; i++)
        for (int64_t index = 0; index < tensor_count(&type); index++) {
            int64_t place = place_in_pool(&outputs[i], index);
            expected[place] = expected_element(results[i], inputs, index);
            assert_int_equal(actual[place], expected[place]);
        }
    assert_memory_equal(actual, expected, sizeof pool);
}

TEST(one_model_runs_with_changing_shapes_strides_axes_and_fetches) {
    static const char *const names[] = {"difference", "shifted", "a"};
    static const struct {
        int count, results[2];
    } fetches[] = {{1, {DIFFERENCE}},
                   {1, {SHIFTED}},
                   {1, {SAME_AS_A}},
                   {2, {SHIFTED, DIFFERENCE}},
                   {2, {SAME_AS_A, SHIFTED}}};
    enum { CALLS = sizeof fetches / sizeof *fetches };
    fusel_model *model = two_results_model();
    fusel_call *calls[CALLS];
    for (int i = 0; i < CALLS; i++) {
        const char *second = fetches[i].count > 1 ? names[fetches[i].results[1]] : NULL;
        calls[i] =
            prepare_call(model, NAMES("a", "b", "axis"), NAMES(names[fetches[i].results[0]], second), NULL);
    }
    Random random = {11};
    for (int trial = 0; trial < 6000; trial++)
        run_at_random(&random, calls[trial % CALLS], fetches[trial % CALLS].results,
                      fetches[trial % CALLS].count);
    for (int i = 0; i < CALLS; i++) fusel_call_free(calls[i]);
    fusel_model_free(model);
}

TEST(a_row_is_written_into_bound_memory_that_the_row_may_overlap) {
    fusel_builder *builder = new_builder();
    fusel_build_variable(builder, "table", &ANY_SHAPE(INT32));
    fusel_build_input(builder, "position", &TENSOR(NULL, INT32, 1));
    fusel_build_input(builder, "row", &ANY_SHAPE(INT32));
    build_row_write(builder, "write", "table", "position", "row");
    fusel_model *model = finish_model(builder, NULL, NULL);
    fusel_call *call = prepare_call(model, NAMES("position", "row"), NO_NAMES, NAMES("write"));
    Random random = {5};
    for (int trial = 0; trial < 1500; trial++) {
        fusel_tensor table = place_at_random(&random, random_shape(&random)), row = table;
        bool repeats = mark(&table, (bool[POOL]){false});
        assert_int_equal(fusel_variable_bind(model, "table", &table), repeats ? FUSEL_INVALID : FUSEL_OK);
        if (repeats || !table.shape[0]) continue;
        memmove(row.shape, row.shape + 1, (size_t)--row.rank * sizeof *row.shape);
        for (int32_t position = 0, expected[POOL]; position < table.shape[0]; position++) {
            row = place_at_random(&random, row);
            fill_pool(&random);
            memcpy(expected, pool, sizeof pool);
            for (int64_t i = 0, count = tensor_count(&row); i < count; i++)
                expected[place_in_pool(&table, position * count + i)] = pool[place_in_pool(&row, i)];
            assert_ok(fusel_run(call, (fusel_tensor[]){TENSOR(&position, INT32, 1), row}, NULL, NULL));
            assert_memory_equal(pool, expected, sizeof pool);
        }
    }
    fusel_call_free(call);
    fusel_model_free(model);
}

TEST(many_outputs_may_be_the_columns_of_one_matrix) {
    enum { COLUMNS = 20, ROWS = POOL / COLUMNS };
    const char *fetches[COLUMNS + 1] = {NULL};
    fusel_tensor outputs[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) {
        fetches[i] = "backwards";
        outputs[i] = (fusel_tensor){pool + i,        FUSEL_INT32,     .rank = 1,
                                    .strided = true, .shape = {ROWS}, .strides = {COLUMNS}};
    }
    for (int i = 0; i < POOL; i++) pool[i] = i;
    fusel_model *model = two_results_model();
    fusel_call *call = prepare_call(model, NULL, fetches, NULL);
    assert_ok(fusel_run(call, &TENSOR(pool, INT32, ROWS), outputs, NULL));
    for (int i = 0; i < POOL; i++) assert_int_equal(pool[i], ROWS - 1 - i / COLUMNS);
    outputs[3].data = pool + 7;
    assert_refused(fusel_run(call, &TENSOR(pool, INT32, ROWS), outputs, NULL), FUSEL_INVALID,
                   "both are written");
    fusel_call_free(call);
    fusel_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlap_is_decided_exactly),
        cmocka_unit_test(one_model_runs_with_changing_shapes_strides_axes_and_fetches),
        cmocka_unit_test(a_row_is_written_into_bound_memory_that_the_row_may_overlap),
        cmocka_unit_test(many_outputs_may_be_the_columns_of_one_matrix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
