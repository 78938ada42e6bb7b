/* A graph with data for its inputs, and a way to hold an engine to the plain evaluator on it. */
#ifndef FUSEL_TESTS_GRAPH_CASE_H
#define FUSEL_TESTS_GRAPH_CASE_H

#include "engines/engine.h"
#include "support/testing.h"

enum { MAX_CASE_SLOTS = 64, MAX_CASE_POSITIONS = 64 };

typedef struct GraphCase {
    Error error;
    Context cx;
    Graph *graph;
    Random random;
    int slot_count, position_count;
    Node *inputs[MAX_CASE_SLOTS]; /* by slot; NULL for a plain output */
    void *data[MAX_CASE_SLOTS];
    bool approximate[MAX_CASE_SLOTS]; /* the output went through the vector maths */
    double tolerance;                 /* of those, as a part of the result */
    bool keeps_nan_bits;              /* otherwise any NaN matches any other */
    int64_t positions[MAX_CASE_POSITIONS];
    bool no_float64, no_library_calls; /* in a random graph, which is for an Ascend chip */
    bool unverified;                   /* runs go round the verifier, to show what it guards against */
} GraphCase;

void case_start(GraphCase *test, uint64_t seed, PassSet disabled);
void case_end(GraphCase *test);
/* Gives the nodes made from now on this name. */
void case_name(GraphCase *test, const char *name);
/* An input that holds small whole numbers, whose sums are exact in any order. */
Node *case_input(GraphCase *test, DType dtype, Shape shape);
/* The same as a weight of the model. */
Node *case_weight(GraphCase *test, DType dtype, Shape shape);
/* Returns the slot. */
int case_output(GraphCase *test, Node *node);

/* Fills a new case with a random graph: awkward tails, unit axes, every dtype, every kind of step, and
 * updates in place. Its results do not depend on the order of a sum. */
void case_fill_randomly(GraphCase *test, int64_t max_elements);

/* Tiny tiles give small tensors all the phases, chunks and edges of large ones. */
Target with_small_tiles(Target target, Random *random);

/* Runs on copies of the inputs, each in memory of exactly its size, and gives what each slot then holds.
 * False, with the case's error set, if the engine refuses. */
bool case_run(GraphCase *test, const Schedule *schedule, const Engine *engine, int threads, void **results);
/* NULL if every slot holds what the evaluator says; else what differs. */
const char *case_difference(GraphCase *test, void *const *results);
/* Schedules for the target, runs, compares, and fails the test with the plan if anything is amiss. */
const Schedule *case_check(GraphCase *test, const Engine *engine, const Target *target, int threads);

/* The steps of this kind in all phases. */
int count_steps(const Schedule *schedule, StepKind kind);

#endif
