#include "ascend/batch.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ascend/cores.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"
#include "codegen/ascend/hivm.h"
#include "schedule/verify.h"

enum { MOST_TRIALS = 48 };

#define FOLDER BUILD_DIR "/ascend-kernels"

static struct {
    const char *tool;
    const Target *target;
    int count, failures, functions;
    uint64_t seed;
    Trial trials[MOST_TRIALS];
    const Schedule *schedules[MOST_TRIALS];
    HivmFunction *emitted[MOST_TRIALS]; /* by launch */
    void *library;
    int running;
} batch;

static void *symbol(const Trial *trial, int launch, const char *suffix) {
    char name[128];
    snprintf(name, sizeof name, "%s_%d.%s", trial->name, launch, suffix);
    void *found = dlsym(batch.library, name);
    assert_non_null(found);
    return found;
}

static bool prepare(Context *cx, Executable *executable, WeightCache *weights) {
    (void)cx, (void)executable, (void)weights;
    return true;
}

static bool run_converted(const Executable *executable, Run *run) {
    RunOnCores *run_on_cores = (RunOnCores *)dlsym(batch.library, "run_on_cores");
    for (int i = 0; i < executable->schedule->launches.count; i++) {
        const Program *program = executable->schedule->launches.items[i].program;
        const HivmFunction *function = &batch.emitted[batch.running][i];
        int64_t arguments[function->buffers.count + 1 + function->positions.count], *next = arguments;
        int32_t fault = 0;
        for (int k = 0; k < function->buffers.count; k++)
            *next++ = (intptr_t)run_buffer(run, function->buffers.items[k]);
        if (function->faults) *next++ = (intptr_t)&fault;
        for (int k = 0; k < function->positions.count; k++)
            *next++ = run->positions[function->positions.items[k]];
        run_on_cores((PackedKernel *)symbol(&batch.trials[batch.running], i, "packed"), program->tiling.cores,
                     arguments);
        if (!fault) continue;
        const Step *step = program->nest.steps.items[fault - 1];
        return error_at(run->error, FUSEL_INVALID, step->origin, "%s",
                        prim_fault_text(step->prim, step->origin));
    }
    return true;
}

static const char *write_trial(int number) {
    Trial *trial = &batch.trials[number];
    Context *cx = &trial->test.cx;
    const Schedule *schedule = batch.schedules[number] = schedule_graph(trial->test.graph, &trial->target);
    if (!schedule) fail_msg("%s: %s", trial->name, cx->error->message);
    Error refusal = {0};
    if (verify_schedule(schedule, &refusal) == trial->must_be_wrong)
        fail_msg("%s: %s", trial->name, trial->must_be_wrong ? "the verifier passes it" : refusal.message);
    trial->test.unverified = true;
    Text text = {.cx = cx};
    text_put(&text, HIVM_ALIASES);
    batch.emitted[number] = NEW_ARRAY(cx, HivmFunction, schedule->launches.count);
    for (int i = 0; i < schedule->launches.count; i++, batch.functions++) {
        HivmFunction *function = &batch.emitted[number][i];
        hivm_emit(cx, &trial->target, &schedule->launches.items[i],
                  context_format(cx, "%s_%d", trial->name, i), function);
        assert_no_error(cx->error);
        text_put(&text, function->text);
    }
    const char *path = context_format(cx, FOLDER "/%s.mlir", trial->name);
    assert_true(file_make_folder(cx, FOLDER) && file_write(cx, path, (Bytes){text.data, text.length}));
    return path;
}

static const char *problem_of(int number) {
    static const Engine converted = {.name = "converted", .prepare = prepare, .run = run_converted};
    Trial *trial = &batch.trials[batch.running = number];
    void *results[MAX_CASE_SLOTS];
    bool ran = case_run(&trial->test, batch.schedules[number], &converted, 1, results);
    if (trial->fault)
        return !ran && strstr(trial->test.error.message, trial->fault) ? NULL : "its fault was missed";
    const char *difference = ran ? case_difference(&trial->test, results) : trial->test.error.message;
    if (trial->must_be_wrong) return difference ? NULL : "it is right without its pad";
    return difference;
}

static void judge_batch(void) {
    if (!batch.count) return;
    Error error = {0};
    Context cx = {.error = &error};
    Text command = {.cx = &cx};
    const char *library = context_format(&cx, FOLDER "/%s.so", batch.trials[0].name);
    text_print(&command, "%s --target=%s -o '%s'%s", batch.tool, hivm_chip_name(batch.target), library,
               batch.trials[0].must_be_wrong   ? " --only-convert"
               : batch.trials[0].only_compiled ? " --only-compile"
                                               : "");
    for (int i = 0; i < batch.count; i++) text_print(&command, " '%s'", write_trial(i));
    bool accepted = system(command.data) == 0;
    batch.library = dlopen(library, RTLD_NOW);
    remove(library);
    batch.failures += !accepted || !(batch.library || batch.trials[0].only_compiled);
    for (int i = 0; i < batch.count; i++) {
        const char *problem = batch.library ? problem_of(i) : NULL;
        if (problem) print_error(FOLDER "/%s.mlir: %s\n", batch.trials[i].name, problem);
        batch.failures += problem != NULL;
        case_end(&batch.trials[i].test);
    }
    if (batch.library) dlclose(batch.library);
    batch.count = 0;
    context_release(&cx);
}

void batch_start(const char *tool, const Target *target) {
    batch.tool = tool;
    batch.target = target;
}

Trial *batch_add(PassSet disabled, const char *format, ...) {
    if (batch.count == MOST_TRIALS) judge_batch();
    Trial *trial = &batch.trials[batch.count++];
    *trial = (Trial){.target = *batch.target};
    case_start(&trial->test, ++batch.seed, disabled);
    int used = snprintf(trial->name, sizeof trial->name, "%s_", is_ascend950(batch.target) ? "a5" : "a2");
    va_list args;
    va_start(args, format);
    vsnprintf(trial->name + used, sizeof trial->name - (size_t)used, format, args);
    va_end(args);
    return trial;
}

void batch_finish(void) {
    judge_batch();
    int failures = batch.failures;
    print_message("%s: %d functions\n", batch.target->name, batch.functions);
    batch.failures = batch.functions = 0;
    assert_int_equal(failures, 0);
}
