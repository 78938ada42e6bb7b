/* A plan for a bucket, which other shapes borrow: extents a little short of its capacity, or batches and
 * lengths with so many rows. Each borrows it only once the call has been lowered for that shape too, and has
 * given the same graph cut short; see graph/live.h and graph/rows.h. Whether it does is thus a function of
 * the run's shapes, and never of what ran before. */
#ifndef FUSEL_RUNTIME_LIVE_PLAN_H
#define FUSEL_RUNTIME_LIVE_PLAN_H

#include "runtime/plan.h"

/* In the order in which they are tried. */
typedef enum BucketKind { BUCKET_OF_ROWS, BUCKET_OF_EXTENTS, BUCKET_KINDS } BucketKind;

/* A plan that has only been lowered, as it asks to borrow another. */
typedef struct Borrower {
    const Arguments *arguments;
    Bucket bucket;
    const Plan *exact;
    RootedGraph graph; /* with its rows joined, if the bucket is of rows */
} Borrower;

/* The bucket follows from the largest feed whose outermost axes the model leaves open. False, with or without
 * an error, if no plan for one of this kind could serve. */
bool borrower_start(Context *scratch, Borrower *borrower, const Plan *exact, const Arguments *arguments,
                    BucketKind kind);
/* The feed's axis that has the bucket's extent or starts its rows, or -1. */
int feed_live_axis(const Arguments *arguments, int slot, Bucket bucket);
/* That the feed has in the bucket's plan. */
Shape feed_shape_in(const Arguments *arguments, int slot, Bucket bucket);

/* Makes one that serves the borrower. False with no error if there is none. The plan holds memory either way.
 */
bool live_plan_make(Plan *plan, const Borrower *borrower, Error *error);
/* Whether one that was made for another serves it too. Any thread may ask. */
bool live_plan_serves(const Plan *plan, const Borrower *borrower, Error *error);

/* That a result of a borrowed plan has in its runs. */
Shape borrowed_result_shape(const Plan *plan, const Node *result);

#endif
