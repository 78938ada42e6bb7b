/* Runs row_normalise.pbtxt through the C API.
 *
 *     cc run_model.c $(pkg-config --cflags --libs fusel) -o run_model && ./run_model row_normalise.pbtxt */
#include <fusel.h>
#include <stdio.h>

int main(int count, char **words) {
    if (count != 2) {
        fputs("usage: run_model row_normalise.pbtxt\n", stderr);
        return 2;
    }
    float row[4] = {1, 1, 2, 4}, result[4];
    fusel_tensor x = {.data = row, .dtype = FUSEL_FLOAT32, .rank = 2, .shape = {1, 4}}, y = x;
    y.data = result;
    const char *feeds[] = {"x", NULL}, *fetches[] = {"y", NULL};

    fusel_model *model = NULL;
    fusel_call *call = NULL;
    bool failed = fusel_load(words[1], NULL, &model) || fusel_prepare(model, feeds, fetches, NULL, &call) ||
                  fusel_run(call, &x, &y, NULL);
    if (failed)
        fprintf(stderr, "%s\n", fusel_error());
    else
        printf("%g %g %g %g\n", result[0], result[1], result[2], result[3]);
    fusel_call_free(call);
    fusel_model_free(model);
    return failed;
}
