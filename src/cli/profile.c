/* --profile, for bench and explain */
#include <stdio.h>

#include "base/clock.h"
#include "cli/job.h"

enum { FEWEST_RUNS = 5, MOST_RUNS = 100 };
static const double ENOUGH_SECONDS = 0.5;

static void free_profile(void *profile) {
    fusel_profile_free(profile);
}

bool print_profile(Context *cx, const CommandLine *line) {
    Job *job = job_new(cx, line, STAND_IN_DATA);
    if (!job || !job_run(job, NULL) || !succeeded(cx, fusel_profile_new(&job->profile)) ||
        !context_defer(cx, free_profile, job->profile))
        return false;
    double end = clock_seconds() + ENOUGH_SECONDS;
    for (int run = 0; run < FEWEST_RUNS || (run < MOST_RUNS && clock_seconds() < end); run++)
        if (!job_run(job, NULL)) return false;
    char *text = NULL;
    if (!succeeded(cx, fusel_profile_report(job->profile, line->format ? line->format : "text", &text)))
        return false;
    fputs(text, stdout);
    fusel_free(text);
    return true;
}
