#include "support/graph_case.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "explain/explain.h"
#include "graph/evaluate.h"
#include "support/gpu_case.h"

void case_start(GraphCase *test, uint64_t seed, PassSet disabled) {
    *test = (GraphCase){.cx = {.error = &test->error}, .random = {seed}, .tolerance = 1e-6};
    test->graph = graph_new(&test->cx, disabled);
    case_name(test, "node");
}

void case_end(GraphCase *test) {
    context_release(&test->cx);
}

void case_name(GraphCase *test, const char *name) {
    test->graph->origin = context_copy(&test->cx, &(Origin){.name = name, .op = "Test"}, 1, sizeof(Origin));
}

static void *small_numbers(GraphCase *test, DType dtype, int64_t count) {
    void *data = context_alloc(&test->cx, (size_t)count, (size_t)dtype_size(dtype));
    for (int64_t i = 0; i < count; i++) {
        int64_t value =
            dtype == FUSEL_BOOL ? random_one_in(&test->random, 2) : random_between(&test->random, -8, 8);
        scalar_store(dtype, data, i, scalar_from_int(dtype, value));
    }
    return data;
}

Node *case_input(GraphCase *test, DType dtype, Shape shape) {
    int slot = test->slot_count++;
    assert_true(slot < MAX_CASE_SLOTS);
    Node *node = test->inputs[slot] = graph_input(test->graph, slot, dtype, &shape);
    assert_no_error(&test->error);
    test->data[slot] = small_numbers(test, dtype, node->count);
    return node;
}

Node *case_weight(GraphCase *test, DType dtype, Shape shape) {
    return graph_weight(test->graph,
                        &(Tensor){dtype, shape, small_numbers(test, dtype, shape_count(&shape))});
}

int case_output(GraphCase *test, Node *node) {
    assert_true(test->slot_count < MAX_CASE_SLOTS);
    graph_output(test->graph, node, test->slot_count);
    assert_no_error(&test->error);
    return test->slot_count++;
}

/* Not from the arena and not zeroed, so that ASan sees an overrun and an unwritten element shows. */
static void *dirty_memory(GraphCase *test, size_t bytes) {
    void *memory = memory_allocate(bytes);
    assert_true(memory && context_defer(&test->cx, memory_free, memory));
    return memset(memory, 0xa5, bytes);
}

static void release_weights(void *weights) {
    weight_cache_free(weights);
}

bool case_run(GraphCase *test, const Schedule *schedule, const Engine *engine, int threads, void **results) {
    size_t bytes[MAX_CASE_SLOTS] = {0};
    for (int i = 0; i < test->graph->outputs.count; i++) {
        const GraphOutput *output = &test->graph->outputs.items[i];
        bytes[output->slot] = (size_t)node_bytes(output->node);
    }
    for (int slot = 0; slot < test->slot_count; slot++) {
        if (test->inputs[slot]) bytes[slot] = (size_t)node_bytes(test->inputs[slot]);
        results[slot] = dirty_memory(test, bytes[slot]);
        if (test->inputs[slot]) memcpy(results[slot], test->data[slot], bytes[slot]);
    }
    WeightCache *weights = weight_cache_new(&test->error);
    assert_true(weights && context_defer(&test->cx, release_weights, weights));
    Executable executable = {.schedule = schedule};
    if (!(test->unverified ? engine->prepare(&test->cx, &executable, weights)
                           : engine_prepare(engine, &test->cx, &executable, weights)))
        return false;
    if (engine->device == FUSEL_CUDA) return case_run_on_gpu(test, engine, &executable, results, bytes);
    Run run = {
        .slots = results, .positions = test->positions, .threads = {.count = threads}, .error = &test->error};
    run.workspace = dirty_memory(test, (size_t)schedule->workspace_bytes);
    run.scratch = dirty_memory(test, (size_t)(round_up(executable.scratch_bytes, CACHE_LINE) * threads));
    return engine->run(&executable, &run);
}

static bool elements_match(const GraphCase *test, DType dtype, Scalar got, Scalar wanted, bool approximate) {
    if (got.bits == wanted.bits) return true;
    double a = scalar_to_double(dtype, got), b = scalar_to_double(dtype, wanted);
    if (isnan(a) && isnan(b)) return !test->keeps_nan_bits;
    return approximate && isfinite(b) && fabs(a - b) <= test->tolerance * fabs(b) + 1e-37;
}

static const char *slot_difference(GraphCase *test, int slot, const Node *node, const void *got,
                                   const void *wanted) {
    for (int64_t i = 0; i < node->count; i++) {
        Scalar a = scalar_load(node->dtype, got, i), b = scalar_load(node->dtype, wanted, i);
        if (!elements_match(test, node->dtype, a, b, test->approximate[slot]))
            return context_format(&test->cx, "slot %d ('%s', %s%s): element %" PRId64 " is %g, not %g", slot,
                                  node->origin->name, dtype_name(node->dtype), shape_text(&node->shape).text,
                                  i, scalar_to_double(node->dtype, a), scalar_to_double(node->dtype, b));
    }
    return NULL;
}

const char *case_difference(GraphCase *test, void *const *results) {
    Node *nodes[MAX_CASE_SLOTS];
    const void *wanted[MAX_CASE_SLOTS];
    memcpy(nodes, test->inputs, sizeof nodes);
    for (int i = 0; i < test->graph->outputs.count; i++)
        nodes[test->graph->outputs.items[i].slot] = test->graph->outputs.items[i].node;
    if (!graph_evaluate(&test->cx, nodes, test->slot_count, &(Feeds){test->data, test->positions}, wanted))
        return test->error.message;
    for (int slot = 0; slot < test->slot_count; slot++) {
        const char *difference = slot_difference(test, slot, nodes[slot], results[slot], wanted[slot]);
        if (difference) return difference;
    }
    return NULL;
}

const Schedule *case_check(GraphCase *test, const Engine *engine, const Target *target, int threads) {
    void *results[MAX_CASE_SLOTS];
    const Schedule *schedule = schedule_graph(test->graph, target);
    bool ran = schedule && case_run(test, schedule, engine, threads, results);
    const char *problem = ran ? case_difference(test, results) : test->error.message;
    if (!problem) return schedule;
    Error error = {0};
    test->cx.error = &error;
    if (schedule) fputs(explain_schedule(&test->cx, test->graph, schedule, "text"), stderr);
    test->cx.error = &test->error;
    fail_msg("on %s: %s", engine->name, problem);
    return NULL;
}

int count_steps(const Schedule *schedule, StepKind kind) {
    int count = 0;
    for (int k = 0; k < schedule->launches.count; k++) {
        const Program *program = schedule->launches.items[k].program;
        for (int i = 0; program && i < program->nest.steps.count; i++)
            count += program->nest.steps.items[i]->kind == kind;
    }
    return count;
}
