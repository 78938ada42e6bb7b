/* Host operators: those that run on the host, on whole tensors, between segments. Their results may have
 * sizes that only the data gives, and may be sequences or optionals. */
#ifndef FUSEL_OPS_HOST_HOSTING_H
#define FUSEL_OPS_HOST_HOSTING_H

#include "base/threads.h"
#include "ops/host/value.h"
#include "ops/operator.h"

/* One source node being run. The `attribute_` macros work on it, and it is refused unless its
 * `check` and its `run` together read every attribute. */
struct Hosting {
    Context *cx; /* lasts until the run ends, and counts towards its memory limit */
    const ModelNode *node;
    int input_count, output_count;
    /* Dense, in host memory. NULL for an optional input that is absent, up to the operator's max_inputs. */
    const Tensor **inputs;
    const volatile int *interrupt; /* or NULL */
    const Threads *threads;        /* for host_share, whose work may only read this struct */
    /* For the macros and the functions below: */
    NodeReads *reads;
    Pool *pool;
    Value **operands, **outputs;
    const bool *last_use; /* by input */
    const bool *wanted;   /* by output */
    Value *scratch;       /* a sequence of what host_scratch gave, or none */
};

/* Less work than this does not pay for moving its data to another core. */
enum { NANOSECONDS_PER_WORKER = 20000 };

/* Those that give a pointer give NULL, with the error set, on failure. */

/* Refuses the node as invalid, and returns false. */
PRINTF_LIKE(2) bool host_fail(Hosting *hosting, const char *format, ...);

/* Whether anything reads the output. One that nothing reads need not be set. */
static inline bool host_wants(const Hosting *hosting, int output) {
    return hosting->wanted[output];
}

/* Memory for an output, not zeroed. */
void *host_output(Hosting *hosting, int output, DType dtype, const Shape *shape);
/* Cuts an output that was made with room to spare down to this shape, of no more elements. */
void host_shrink(Hosting *hosting, int output, const Shape *shape);
/* An output is an input's elements from number `first`, in this shape. Nothing is copied. */
void host_forward(Hosting *hosting, int output, int input, int64_t first, const Shape *shape);
/* Memory until the operator returns, not zeroed. */
void *host_scratch(Hosting *hosting, int64_t count, size_t size);
#define HOST_SCRATCH(hosting, Type, count) ((Type *)host_scratch(hosting, count, sizeof(Type)))

/* An input that must be present and hold one integer, or one number. */
bool host_int(Hosting *hosting, int input, int64_t *value);
bool host_float(Hosting *hosting, int input, double *value);
/* An input's elements as `dtype`: its own memory if it has that, and else scratch. */
const void *host_elements_as(Hosting *hosting, int input, DType dtype);
/* Counts a negative axis from the end, and refuses one out of range. */
bool host_axis(Hosting *hosting, int64_t axis, int rank, int *resolved);
/* For an operator that may take long. True, with the error set, if the run is to stop. */
bool host_interrupted(Hosting *hosting);
/* The same for shared work, which sets no error. */
static inline bool host_should_stop(const Hosting *hosting) {
    return hosting->interrupt && *hosting->interrupt;
}

/* Calls `work` for ranges that cover 0 to `count`, on as many threads as the time that all of it is likely to
 * take makes worthwhile. */
typedef void RangeWork(void *argument, int64_t first, int64_t end);
void host_share(const Hosting *hosting, int64_t count, int64_t nanoseconds, RangeWork *work, void *argument);

/* With OP_TAKES_CONTAINERS */

/* Sets `value` to an input, which is taken over if nothing reads it later. */
void host_take(Hosting *hosting, int input, Value *value);
/* Refuses an input that is something else. */
const Sequence *host_sequence(Hosting *hosting, int input);
const Tensor *host_tensor(Hosting *hosting, int input);

#endif
