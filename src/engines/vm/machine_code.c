#include "engines/vm/machine_code.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "engines/vm/x86/body.h"

static atomic_bool refused;

bool machine_code_allowed(void) {
    const char *setting = getenv("FUSEL_MACHINE_CODE");
    return !refused && !(setting && strcmp(setting, "0") == 0);
}

static void unmap(void *argument) {
    const MachineCode *code = argument;
    munmap(code->start, code->bytes);
}

/* No page is ever both writable and executable. */
bool machine_code_install(Context *cx, MachineCode *code) {
    const uint8_t *assembled = code->assembler->bytes.items;
    code->bytes = (size_t)code->assembler->bytes.count;
    code->vector_bytes = 4 * code->assembler->lanes;
    code->assembler = NULL;
    if (!code->bytes) return true;
    code->start =
        mmap(NULL, code->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (code->start == MAP_FAILED || !context_defer(cx, unmap, code)) return false;
    memcpy(code->start, assembled, code->bytes);
    if (mprotect(code->start, code->bytes, PROT_READ | PROT_EXEC) == 0) return true;
    if (errno != ENOMEM) refused = true;
    return false;
}

/* Nothing describes the function to a sanitizer that checks the types of indirect calls. */
#if defined(__clang__)
__attribute__((no_sanitize("function")))
#endif
static void
enter(const Instruction *instruction, Plane *plane, int entry) {
    union {
        char *address;
        PlaneFunction *function;
    } code = {instruction->machine_code->start + entry};
    code.function(instruction, plane);
}

void call_machine_code(const Instruction *instruction, Plane *plane) {
    enter(instruction, plane, instruction->entry);
}

static bool starts_a_vector(const Instruction *instruction, uintptr_t address) {
    return (address & (uintptr_t)(instruction->machine_code->vector_bytes - 1)) == 0;
}

/* Sets the plane to some columns of one row. Returns whether all that streams is aligned there. */
static bool select_columns(const Instruction *instruction, Plane *plane, char *const *row, int64_t first,
                           int64_t end) {
    uintptr_t streamed = 0;
    for (int i = 0; i < instruction->access_count; i++) {
        plane->at[i] = row[i] + first * instruction->accesses[i].column_stride;
        if (instruction->accesses[i].streams) streamed |= (uintptr_t)plane->at[i];
    }
    plane->columns = end - first;
    return starts_a_vector(instruction, streamed);
}

/* The middle of a long row streams as it is made. Its ends are bounced, and are a vector at least. */
static void stream_row(const Instruction *instruction, Plane *plane, char *const *row, int64_t columns) {
    int leader = 0;
    while (!instruction->accesses[leader].streams) leader++;
    int vector_bytes = instruction->machine_code->vector_bytes;
    int64_t group = vector_bytes / 2; /* elements that are whole vectors, at any size that streams */
    int64_t head = (int64_t)(-(uintptr_t)row[leader] & (uintptr_t)(vector_bytes - 1)) /
                   instruction->accesses[leader].column_stride;
    if (head) head += group;
    int64_t tail = (columns - head) & (group - 1), end = columns - (tail ? tail + group : 0);
    if (end <= head || !select_columns(instruction, plane, row, head, end)) head = end = columns;
    const int64_t cuts[] = {0, head, end, columns};
    for (int part = 0; part < 3; part++) {
        if (cuts[part] == cuts[part + 1]) continue;
        select_columns(instruction, plane, row, cuts[part], cuts[part + 1]);
        if (part == 1)
            enter(instruction, plane, instruction->streaming_entry);
        else
            instruction->bounce.run(instruction, plane);
    }
}

static void stream_long_rows(const Instruction *instruction, Plane *plane) {
    char *row[MOST_BODY_ACCESSES];
    int64_t rows = plane->rows, columns = plane->columns;
    memcpy(row, plane->at, (size_t)instruction->access_count * sizeof *row);
    plane->rows = 1;
    for (int64_t left = rows; left > 0; left--) {
        stream_row(instruction, plane, row, columns);
        for (int i = 0; i < instruction->access_count; i++) row[i] += instruction->accesses[i].row_stride;
    }
    plane->rows = rows, plane->columns = columns;
}

void run_machine_code(const Instruction *instruction, Plane *plane) {
    uintptr_t streamed = 0;
    int64_t layers = instruction->layered ? plane->layers : 1;
    for (int i = 0; i < instruction->access_count; i++) {
        const Access *access = &instruction->accesses[i];
        if (access->streams) streamed |= (uintptr_t)plane->at[i];
        if (access->accumulates)
            memset(plane->at[i], 0, (size_t)(layers * plane->columns * access->column_stride));
    }
    if (!streamed)
        enter(instruction, plane, instruction->entry);
    else if (instruction->rows_stay_aligned && starts_a_vector(instruction, streamed))
        enter(instruction, plane, instruction->streaming_entry);
    else if (instruction->bounce.loop == COLUMNS)
        stream_long_rows(instruction, plane);
    else
        instruction->bounce.run(instruction, plane);
}
