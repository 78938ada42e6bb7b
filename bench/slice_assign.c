/* Slice assignment through the C API: one row at a moving position, and a large slice against a copy. */
#include <string.h>

#include "bench.h"
#include "runtime/call.h"

enum { WIDTH = 128, ROW_BYTES = WIDTH * sizeof(float) };

typedef struct Writer {
    fusel_model *model;
    fusel_call *call;
    fusel_tensor inputs[2];
    int32_t position, rows;
    float *table;
    Threads threads;
} Writer;

static float *touched_memory(size_t bytes) {
    Error error = {0};
    float *memory = storage_allocate((int64_t)bytes, &error);
    if (!memory) exit(1);
    return memset(memory, 1, bytes);
}

/* table[position : position + height] = value, with the end computed from the fed position. */
static void open_writer(Writer *writer, int32_t rows, int32_t height) {
    fusel_tensor list = {.data = &writer->position, .dtype = FUSEL_INT32, .rank = 1, .shape = {1}};
    fusel_tensor value = {touched_memory((size_t)height * ROW_BYTES), FUSEL_FLOAT32, .rank = 2,
                          .shape = {height, WIDTH}};
    *writer =
        (Writer){.inputs = {list, value}, .rows = rows, .table = touched_memory((size_t)rows * ROW_BYTES)};
    fusel_tensor table = {writer->table, FUSEL_FLOAT32, .rank = 2, .shape = {rows, WIDTH}};
    fusel_builder *builder;
    check(fusel_builder_new(&builder));
    fusel_build_variable(builder, "table", &table);
    fusel_build_input(builder, "begin", &list);
    fusel_build_input(builder, "value", &value);
    list.data = &height;
    fusel_build_constant(builder, "height", &list);
    list.data = &(int32_t){1};
    fusel_build_constant(builder, "stride", &list);
    fusel_build_node(builder, "end", "add", NAMES("begin", "height"));
    fusel_build_node(builder, "write", "StridedSliceAssign",
                     NAMES("table", "begin", "end", "stride", "value"));
    check(fusel_builder_finish(builder, NULL, &writer->model));
    check(fusel_variable_bind(writer->model, "table", &table));
    check(fusel_prepare(writer->model, NAMES("begin", "value"), NAMES(NULL), NAMES("write"), &writer->call));
}

static void close_writer(Writer *writer) {
    fusel_call_free(writer->call);
    fusel_model_free(writer->model);
    fusel_free(writer->table);
    fusel_free(writer->inputs[1].data);
}

static void move_position(Writer *writer, int step) {
    writer->position = step % (writer->rows - (int32_t)writer->inputs[1].shape[0] + 1);
}

static void write_slice(void *argument, int step) {
    Writer *writer = argument;
    move_position(writer, step);
    check(fusel_run(writer->call, writer->inputs, NULL, NULL));
}

static void copy_slice(void *argument, int step) {
    Writer *writer = argument;
    move_position(writer, step);
    Copy copy = {(char *)writer->table + (int64_t)writer->position * ROW_BYTES, writer->inputs[1].data,
                 writer->inputs[1].shape[0] * ROW_BYTES};
    copy_in_parallel(&writer->threads, &copy);
}

static void measure(const char *title, int32_t rows, int32_t height) {
    Writer writer;
    open_writer(&writer, rows, height);
    writer.threads.count = height > 1 ? threads_available() : 1;
    int batch = height > 1 ? 1 : 10000;
    double run = time_steps(write_slice, &writer, batch), copy = time_steps(copy_slice, &writer, batch);
    printf("%-28s %10.3f us   copy %10.3f us   %5.2fx   plans made: %d\n", title, run * 1e6, copy * 1e6,
           run / copy, (int)call_plans_made(writer.call));
    close_writer(&writer);
}

int main(void) {
    enum { MIB = (1 << 20) / ROW_BYTES };
    measure("one row into 1 MiB", MIB, 1);
    measure("one row into 1 GiB", 1024 * MIB, 1);
    measure("128 MiB of rows into 256 MiB", 256 * MIB, 128 * MIB);
    return 0;
}
