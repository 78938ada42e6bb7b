/* The host's work for operators whose results have a size that only the data gives. Each is false, or gives
 * NULL, with the error set on failure. */
#ifndef FUSEL_OPS_HOST_COUNTS_H
#define FUSEL_OPS_HOST_COUNTS_H

#include "ops/host/hosting.h"

/* The numbers of an input's elements that are not zero, in scratch. */
int64_t *host_nonzero(Hosting *hosting, int input, int64_t *count);
/* Their coordinates, as output 0: a row for each element, or with `by_axis` a row for each axis. */
bool host_coordinates(Hosting *hosting, int input, bool by_axis);
/* An output of the slices of `tensor` that are listed, along the axis. */
bool host_pick(Hosting *hosting, int output, const Tensor *tensor, int axis, const int64_t *picks,
               int64_t count);
/* A list of int32 or int64 as an output, if it is wanted. */
bool host_put_list(Hosting *hosting, int output, DType dtype, const int64_t *items, int64_t count);

/* The distinct slices along an axis. The lists are in scratch. */
typedef struct Distinct {
    int64_t count;
    int64_t *firsts, *sizes; /* for each: where it first occurs, and how often */
    int64_t *groups;         /* for each slice: which of them it is */
} Distinct;

typedef enum DistinctRule {
    DISTINCT_SORTED = 1,    /* rising, with NaN last; else in order of first occurrence */
    DISTINCT_EVERY_NAN = 2, /* no NaN equals another */
} DistinctRule;

bool host_distinct(Hosting *hosting, const Tensor *tensor, int axis, unsigned rules, Distinct *distinct);

/* Boxes as their lowest and highest corners. */
typedef struct Suppression {
    const float *boxes; /* [count, 4]: two corners, or with `centred` a centre and a size */
    const float *scores;
    int64_t count, most;
    bool centred, has_least_score;
    float least_score, most_overlap;
} Suppression;

/* Room to suppress among `count` boxes, again and again. */
void *host_suppression_room(Hosting *hosting, int64_t count);
/* Lists the boxes that no better one overlaps too much, the best first. Gives their number, or -1. */
int64_t host_suppress(Hosting *hosting, const Suppression *suppression, void *room, int64_t *kept);

#endif
