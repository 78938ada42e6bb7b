/* fusel explain */
#include <stdio.h>

#include "cli/job.h"

bool command_explain(Context *cx, const CommandLine *line) {
    if (line->profile) return print_profile(cx, line);
    Job *job = job_new(cx, line, STAND_IN_SHAPE);
    const char *format = line->format ? line->format : "text";
    char *text = NULL;
    if (!job || !succeeded(cx, fusel_explain(job->call, job->inputs.items, format, &text))) return false;
    fputs(text, stdout);
    fusel_free(text);
    return true;
}
