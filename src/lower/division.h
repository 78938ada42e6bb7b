/* A division cuts a call into segments where nothing needs the host, so that a length which changes plans
 * only the little that it reaches. Four kinds of work are set apart:
 *
 *   what reads a growing input, up to the next products with weights: a decoder's attention
 *   branches that each start from inputs of their own, and then meet: a request's ragged features
 *   an encoder's attention, likewise; what lies between treats each row alone, and has a live extent
 *   a ranker's choice among its scores, before which each row is treated alone too
 *
 * Segments that are alike share their plans. The cuts follow from the model, and whether they are used from
 * the shapes of the run at hand, so no result depends on what ran before. A poor cut costs only time. */
#ifndef FUSEL_LOWER_DIVISION_H
#define FUSEL_LOWER_DIVISION_H

#include "lower/procedure.h"

typedef struct Division {
    const Procedure *procedure;
    LIST(int) branch_feeds; /* the first feed of each branch; none if it is cut around attention */
    int sequence_feed;      /* an encoder's, whose first two axes count the rows of a run */
    int64_t most_rows;      /* with more, an encoder runs whole; 0 for any other model */
} Division;

/* Sets the division of the call, or those of the segments of its procedure, where there is one to make. */
bool divide_call(Context *cx, Selection *selection, const Procedure *procedure);
/* Branches whose inputs have one size are likely to change together, and are better fused. */
bool division_applies(const Division *division, const fusel_tensor *inputs);

/* likeness.c */

/* Sets `like` in each of the procedure's segments that has an earlier one like it. */
bool find_like_segments(Context *scratch, const Procedure *procedure);

#endif
