/* What the commands share: the model, and the call and inputs that the command line describes. All of it is
 * freed with the context. */
#ifndef FUSEL_CLI_JOB_H
#define FUSEL_CLI_JOB_H

#include "base/map.h"
#include "base/shape.h"
#include "cli/cli.h"
#include "compile/compile.h"

/* What a command makes of an input for which it has only a shape. */
typedef enum StandIn { NO_STAND_IN, STAND_IN_SHAPE, STAND_IN_RANGES, STAND_IN_DATA } StandIn;

typedef struct Job {
    Context *cx;
    const CommandLine *line;
    StandIn stand_in;
    fusel_model *model;
    fusel_call *call;
    Map given; /* keyed by the Port of each feed and variable */
    Words feeds, fetches;
    LIST(fusel_tensor) inputs; /* one for each feed */
    fusel_tensor *outputs;     /* one for each fetch; zeroed until the first run */
    fusel_profile *profile;    /* or NULL */
    ExtentRanges ranges;
} Job;

/* NULL on failure. */
fusel_model *load_model(Context *cx, const CommandLine *line);
/* Loads the model, reads the inputs, sets the variables and prepares the call. With a stand-in, an input
 * whose shape the model states in full need not be given. NULL on failure. */
Job *job_new(Context *cx, const CommandLine *line, StandIn stand_in);
/* Later runs write to the outputs of the first. `interrupt` may be NULL. */
bool job_run(Job *job, const volatile int *interrupt);

#endif
