/* fusel compile */
#include "compile/compile.h"

#include <string.h>

#include "base/thread_state.h"
#include "cli/interrupt.h"
#include "cli/job.h"

bool command_compile(Context *cx, const CommandLine *line) {
    if (!line->output_dir) return error_set(cx->error, FUSEL_MISUSE, "compile needs --output-dir");
    /* The default engine lowers to the same graph, and builds no kernels on the way. */
    CommandLine planned = *line;
    if (line->engine && strcmp(line->engine, "native") == 0) planned.engine = NULL;
    Job *job = job_new(cx, &planned, STAND_IN_RANGES);
    Delivery delivery = {line->name ? line->name : "model", line->output_dir, line->source_only != NULL};
    if (!job) return false;
    OWN_THREAD_STATE(interrupt_catch());
    return compile_call(cx, job->call, job->inputs.items, job->ranges, delivery);
}
