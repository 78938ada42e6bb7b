/* Holds the vm's loops to the scalar meaning: every primitive, dtype and length of tail, on each instruction
 * set that the machine has. Each tensor touches a guard page, so a stray byte is a crash. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "explain/explain.h"
#include "graph/vector_forms.h"
#include "kernels/vectors/isa.h"
#include "ops/composites.h"
#include "support/graph_case.h"
#include "targets/targets.h"

enum { SLOTS = 5, SLOT_BYTES = 1 << 20, GUARD_BYTES = 1 << 16, LONGEST_BLOCK = 128 };

/* Around the ends of a vector, a group and a block, at each width. */
static const int64_t lengths[] = {1, 3, 8, 17, 63, 64, 129, 300};

static char *slot_memory[SLOTS];

static int map_guarded_slots(void **state __attribute__((unused))) {
    for (int slot = 0; slot < SLOTS; slot++) {
        char *pages = mmap(NULL, SLOT_BYTES + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED || mprotect(pages + GUARD_BYTES, SLOT_BYTES, PROT_READ | PROT_WRITE))
            return -1;
        slot_memory[slot] = pages + GUARD_BYTES;
    }
    return 0;
}

static void *against_guard(int slot, const Node *node, const void *data, bool at_end) {
    size_t bytes = (size_t)node_bytes(node);
    assert_true(slot < SLOTS && bytes <= SLOT_BYTES);
    char *start = slot_memory[slot] + (at_end ? SLOT_BYTES - bytes : 0);
    return data ? memcpy(start, data, bytes) : memset(start, 0xa5, bytes);
}

static void run_guarded(GraphCase *test, const Executable *executable, bool at_end, void **slots) {
    for (int i = 0; i < test->graph->outputs.count; i++) {
        const GraphOutput *output = &test->graph->outputs.items[i];
        slots[output->slot] = against_guard(output->slot, output->node, NULL, at_end);
    }
    for (int slot = 0; slot < test->slot_count; slot++)
        if (test->inputs[slot])
            slots[slot] = against_guard(slot, test->inputs[slot], test->data[slot], at_end);
    Run run = {.slots = slots, .threads = {.count = 1}, .error = &test->error};
    run.workspace = memory_allocate((size_t)executable->schedule->workspace_bytes);
    run.scratch = memory_allocate((size_t)executable->scratch_bytes);
    engines[0]->run(executable, &run);
    memory_free(run.workspace);
    memory_free(run.scratch);
    assert_no_error(&test->error);
}

/* The second round has no cache to speak of, and so streams and prefetches; and no loop of it is too small
 * for machine code. */
static const Schedule *run_round(GraphCase *test, int round, void **slots) {
    Target *target = context_copy(&test->cx, target_vm(), 1, sizeof *target);
    if (round) target->cache_bytes = 0, target->core_elements = 1;
    Executable executable = {.schedule = schedule_graph(test->graph, target)};
    assert_no_error(&test->error);
    assert_true(engine_prepare(engines[0], &test->cx, &executable, NULL));
    run_guarded(test, &executable, round, slots);
    return executable.schedule;
}

/* Checks the case and ends it. */
static void check(GraphCase *test) {
    for (int round = 0; round < 2; round++) {
        void *slots[MAX_CASE_SLOTS];
        const Schedule *schedule = run_round(test, round, slots);
        const char *difference = case_difference(test, slots);
        if (!difference) continue;
        fputs(explain_schedule(&test->cx, test->graph, schedule, "text"), stderr);
        fail_msg("%s", difference);
    }
    case_end(test);
}

/* The same against the vm without machine code. Only NaNs may differ, in their payload. */
static void check_same_bits(GraphCase *test) {
    for (int round = 0; round < 2; round++) {
        void *slots[MAX_CASE_SLOTS], *interpreted[SLOTS];
        const GraphOutput *outputs = test->graph->outputs.items, *end = outputs + test->graph->outputs.count;
        setenv("FUSEL_MACHINE_CODE", "0", 1);
        run_round(test, round, slots);
        unsetenv("FUSEL_MACHINE_CODE");
        for (const GraphOutput *output = outputs; output < end; output++)
            interpreted[output->slot] =
                context_copy(&test->cx, slots[output->slot], 1, (size_t)node_bytes(output->node));
        const Schedule *schedule = run_round(test, round, slots);
        for (const GraphOutput *output = outputs; output < end; output++)
            for (int64_t i = 0; i < output->node->count; i++) {
                DType dtype = output->node->dtype;
                Scalar a = scalar_load(dtype, slots[output->slot], i);
                Scalar b = scalar_load(dtype, interpreted[output->slot], i);
                if (a.bits == b.bits ||
                    (isnan(scalar_to_double(dtype, a)) && isnan(scalar_to_double(dtype, b))))
                    continue;
                fputs(explain_schedule(&test->cx, test->graph, schedule, "text"), stderr);
                fail_msg("slot %d, element %d: %a, not %a", output->slot, (int)i, scalar_to_double(dtype, a),
                         scalar_to_double(dtype, b));
            }
    }
    case_end(test);
}

static Graph *start(GraphCase *test, const char *name) {
    static uint64_t seed;
    case_start(test, ++seed, 0);
    case_name(test, name);
    return test->graph;
}

static Scalar awkward_value(Random *random, DType dtype) {
    static const double edges[] = {0,      -0.0,      1,     -1,    0.5,      -2.5,      31,
                                   64,     255,       65504, 65520, 6e-8,     0x1p31,    -0x1p31,
                                   0x1p63, 8388607.5, 1e-40, 3e38,  INFINITY, -INFINITY, NAN};
    uint64_t bits = random_bits(random);
    if (dtype == FUSEL_BOOL || bits % 3 == 0) return scalar_from_double(dtype, RANDOM_CHOICE(random, edges));
    if (bits % 3 == 1) return scalar_from_double(dtype, (double)random_between(random, -4000, 4000) / 400);
    return scalar_load(dtype, &bits, 0);
}

static Node *awkward_input(GraphCase *test, DType dtype, Shape shape) {
    Node *input = case_input(test, dtype, shape);
    for (int64_t i = 0; i < input->count; i++)
        scalar_store(dtype, test->data[input->slot], i, awkward_value(&test->random, dtype));
    return input;
}

/* Replaces the elements on which the primitive would fault. */
static void avoid_faults(GraphCase *test, Prim prim, Node *a, Node *b) {
    for (int64_t i = 0; prim_can_fault(prim, a->dtype) && i < MAX(a->count, b->count); i++) {
        int64_t in_a = i % a->count, in_b = i % b->count;
        Scalar operands[] = {scalar_load(a->dtype, test->data[a->slot], in_a),
                             scalar_load(a->dtype, test->data[b->slot], in_b)};
        bool faulted = false;
        prim_apply(prim, a->dtype, a->dtype, operands, &faulted);
        if (!faulted) continue;
        scalar_store(a->dtype, test->data[a->slot], in_a, scalar_from_int(a->dtype, 0));
        scalar_store(a->dtype, test->data[b->slot], in_b, scalar_from_int(a->dtype, INT32_MAX));
    }
}

/* Either zero may win a minimum or maximum, so one operand has none. */
static void avoid_tied_zeros(GraphCase *test, Prim prim, const Node *b) {
    if ((prim != PRIM_MIN && prim != PRIM_MAX) || !dtype_is(b->dtype, KIND_FLOAT)) return;
    for (int64_t i = 0; i < b->count; i++)
        if (scalar_to_double(b->dtype, scalar_load(b->dtype, test->data[b->slot], i)) == 0)
            scalar_store(b->dtype, test->data[b->slot], i, scalar_from_int(b->dtype, 1));
}

/* A negation first leaves that operand in the registers of a chain. */
static void check_primitive(Prim prim, DType dtype, int64_t length_a, int64_t length_b, bool negate_b) {
    GraphCase test;
    Graph *graph = start(&test, prim_info[prim].name);
    Node *a = awkward_input(&test, dtype, (Shape){1, {length_a}});
    Node *b = prim_info[prim].arity == 2 ? awkward_input(&test, dtype, (Shape){1, {length_b}}) : a;
    avoid_faults(&test, prim, a, b);
    avoid_tied_zeros(&test, prim, b);
    if (negate_b) b = graph_unary(graph, PRIM_NEG, b);
    int slot = case_output(&test, prim_info[prim].arity == 2 ? graph_binary(graph, prim, a, b)
                                                             : graph_unary(graph, prim, a));
    test.approximate[slot] =
        (prim_is_polynomial(prim) && dtype == FUSEL_FLOAT32) || prim_is_wide_function(prim, dtype);
    check(&test);
}

TEST(every_primitive_has_its_scalar_meaning) {
    for (Prim prim = PRIM_NONE + 1; prim < PRIM_CAST; prim++)
        for (DType dtype = FUSEL_BOOL; dtype < FUSEL_STRING; dtype++) {
            if (dtype_info[dtype].computed_as != dtype || !dtype_is(dtype, prim_info[prim].kinds)) continue;
            if (prim == PRIM_CHECK_INDEX && dtype != FUSEL_INT64) continue;
            for (int i = 0; i < COUNT_OF(lengths); i++)
                check_primitive(prim, dtype, lengths[i], lengths[i], false);
            if (prim_info[prim].arity != 2 || dtype_size(dtype) != 4) continue;
            check_primitive(prim, dtype, 300, 1, false);
            check_primitive(prim, dtype, 1, 300, true);
            check_primitive(prim, dtype, 300, 300, true);
        }
}

TEST(every_cast_has_its_scalar_meaning) {
    for (DType from = FUSEL_BOOL; from < FUSEL_STRING; from++)
        for (DType to = FUSEL_BOOL; to < FUSEL_STRING; to++) {
            GraphCase test;
            Graph *graph = start(&test, dtype_name(from));
            case_output(&test, graph_cast(graph, awkward_input(&test, from, (Shape){1, {333}}), to));
            check(&test);
        }
}

/* Each half, and the float32 values on and beside the ties above it. */
TEST(halves_convert_exactly) {
    for (DType half = FUSEL_FLOAT16; half <= FUSEL_BFLOAT16; half++) {
        GraphCase test;
        Graph *graph = start(&test, dtype_name(half));
        Node *halves = case_input(&test, half, (Shape){1, {1 << 16}});
        Node *floats = case_input(&test, FUSEL_FLOAT32, (Shape){1, {1 << 16}});
        for (uint32_t bits = 0; bits < 1 << 16; bits++) {
            uint32_t exact = (uint32_t)scalar_cast((Scalar){bits}, half, FUSEL_FLOAT32).bits;
            ((uint16_t *)test.data[0])[bits] = (uint16_t)bits;
            ((uint32_t *)test.data[1])[bits] = exact + (half == FUSEL_FLOAT16 ? 0xfff : 0x7fff) + bits % 3;
        }
        case_output(&test, graph_cast(graph, halves, FUSEL_FLOAT32));
        case_output(&test, graph_cast(graph, floats, half));
        check(&test);
    }
}

TEST(every_tail_of_every_size_stays_inside) {
    static const DType dtypes[] = {FUSEL_UINT8, FUSEL_FLOAT16, FUSEL_BFLOAT16, FUSEL_FLOAT32, FUSEL_FLOAT64};
    for (int d = 0; d < COUNT_OF(dtypes); d++)
        for (int64_t length = 1; length <= 2 * LONGEST_BLOCK + 1; length += length <= LONGEST_BLOCK ? 1 : 8) {
            GraphCase test;
            Graph *graph = start(&test, "tail");
            Shape shape = {1, {length}};
            Node *x = awkward_input(&test, dtypes[d], shape), *y = awkward_input(&test, dtypes[d], shape);
            case_output(&test,
                        graph_select(graph, case_input(&test, FUSEL_BOOL, shape), op_add(graph, x, y), y));
            case_output(&test, graph_binary(graph, PRIM_LESS, x, y));
            check(&test);
        }
}

/* With `computed`, a chain makes the operand. Terms of 1 and -1 keep products exact. */
static void check_reduction(Prim combine, DType dtype, Shape shape, AxisSet axes, bool computed) {
    GraphCase test;
    Graph *graph = start(&test, prim_reduction_name(combine));
    Node *x = case_input(&test, dtype, shape);
    for (int64_t i = 0; combine == PRIM_MUL && i < x->count; i++)
        scalar_store(dtype, test.data[0], i, scalar_from_int(dtype, random_one_in(&test.random, 2) ? 1 : -1));
    if (combine == PRIM_MIN || combine == PRIM_MAX)
        scalar_store(dtype, test.data[0], random_between(&test.random, 0, x->count - 1),
                     scalar_from_double(dtype, NAN));
    if (computed)
        x = op_with_scalar(graph, combine == PRIM_MUL ? PRIM_MUL : PRIM_ADD, x, combine == PRIM_MIN ? 9 : -1);
    case_output(&test, graph_reduce(graph, combine, x, axes, false));
    check(&test);
}

TEST(rows_and_columns_of_every_width_reduce) {
    static const Prim combines[] = {PRIM_ADD, PRIM_MUL, PRIM_MIN, PRIM_MAX};
    static const DType others[] = {FUSEL_FLOAT64, FUSEL_INT32, FUSEL_INT64, FUSEL_UINT64};
    for (int64_t width = 1; width < 700; width += width < 34 ? 1 : 47)
        for (int c = 0; c < COUNT_OF(combines); c++) {
            Shape shape = {2, {width < 34 ? 37 : 5, width}};
            for (int axis = 0; axis < 2; axis++) {
                check_reduction(combines[c], FUSEL_FLOAT32, shape, AXIS(axis), width % 2);
                check_reduction(combines[c], others[width % 4], shape, AXIS(axis), width % 8 == 1);
            }
            /* Whole vectors of rows end at the guard. */
            if (width <= 8)
                check_reduction(combines[c], FUSEL_FLOAT32, (Shape){2, {32, width}}, AXIS(1), false);
            /* Several narrow rows share a vector, and some may be left over. */
            for (int64_t rows = 120; width <= 8 && rows < 123; rows++)
                check_reduction(combines[c], FUSEL_FLOAT32, (Shape){2, {rows, width}}, AXIS(0), rows % 2);
            check_reduction(c % 2 ? PRIM_AND : PRIM_OR, FUSEL_BOOL, shape, AXIS(c / 2), false);
        }
}

TEST(equal_columns_have_equal_sums) {
    for (int64_t width = 2; width < 150; width += 3) {
        GraphCase test;
        Graph *graph = start(&test, "equal columns");
        Node *x = case_input(&test, FUSEL_FLOAT32, (Shape){2, {width < 9 ? 83 : 23, width}});
        float *terms = test.data[0];
        for (int64_t i = 0; i < x->count; i++) terms[i] = 1 / (float)(3 + i - i % width);
        Node *sums = graph_reduce(graph, PRIM_ADD, x, AXIS(0), false);
        case_output(&test, graph_binary(graph, PRIM_EQUAL, sums, op_slice(graph, sums, 0, 0, 1)));
        check(&test);
    }
}

/* Rows that fill a block are reduced within the chain that makes them, along any of the axes. */
TEST(chains_reduce_what_they_make) {
    static const Shape shapes[] = {{3, {3, 7, LONGEST_BLOCK}},
                                   {3, {2, 75, 2 * LONGEST_BLOCK}},
                                   {3, {37, 3, 64}},
                                   {3, {2, 5, 4 * LONGEST_BLOCK + 9}}};
    for (int s = 0; s < COUNT_OF(shapes); s++)
        for (AxisSet axes = 1; axes <= ALL_AXES(3); axes++) {
            check_reduction(PRIM_ADD, FUSEL_FLOAT32, shapes[s], axes, true);
            check_reduction(PRIM_MAX, FUSEL_FLOAT32, shapes[s], axes, true);
        }
}

TEST(a_sum_of_negative_zeros_is_positive) {
    GraphCase test;
    Graph *graph = start(&test, "zeros");
    Node *x = case_input(&test, FUSEL_FLOAT32, (Shape){2, {3, 4 * LONGEST_BLOCK + 9}});
    memset(test.data[x->slot], 0, (size_t)node_bytes(x));
    case_output(&test, graph_reduce(graph, PRIM_ADD, graph_unary(graph, PRIM_NEG, x), AXIS(0), false));
    check(&test);
}

static Node *block_or_scalar(GraphCase *test, int choice, Shape shape) {
    return awkward_input(test, FUSEL_FLOAT32, choice % 2 ? (Shape){0} : shape);
}

/* Two steps in one micro-op must round twice, and a merged product must keep its side. */
TEST(paired_micro_ops_mean_the_same_as_apart) {
    static const Prim prims[] = {PRIM_ADD, PRIM_SUB, PRIM_MUL};
    Shape shape = {1, {LONGEST_BLOCK + 5}};
    for (int first = 0; first < 2 * COUNT_OF(prims); first++)
        for (int second = 0; second < 2 * COUNT_OF(prims); second++)
            for (int how = 0; how < 3; how++) {
                GraphCase test;
                Graph *graph = start(&test, "pair");
                Node *x = graph_unary(graph, PRIM_NEG, awkward_input(&test, FUSEL_FLOAT32, shape));
                x = graph_binary(graph, prims[first / 2], x, block_or_scalar(&test, first, shape));
                Node *y = block_or_scalar(&test, second, shape);
                if (how) y = op_mul(graph, y, awkward_input(&test, FUSEL_FLOAT32, shape));
                case_output(&test,
                            graph_binary(graph, prims[second / 2], how == 2 ? y : x, how == 2 ? x : y));
                check(&test);
            }
}

/* One chain's result may take the room of another's, but not while a later chain needs that. */
TEST(values_between_chains_keep_their_rooms) {
    for (int needed_later = 0; needed_later < 2; needed_later++) {
        GraphCase test;
        Graph *graph = start(&test, "rooms");
        Node *first =
            op_with_scalar(graph, PRIM_ADD, case_input(&test, FUSEL_FLOAT32, (Shape){2, {19, 600}}), 1);
        Node *second = op_sub(graph, first, graph_reduce(graph, PRIM_MAX, first, AXIS(1), true));
        Node *third = op_mul(graph, second, graph_reduce(graph, PRIM_ADD, second, AXIS(1), true));
        case_output(&test, needed_later ? op_add(graph, third, first) : third);
        check(&test);
    }
}

/* Terms are kept small and the sign of a zero is dropped, so that their order does not show. */
static Node *exact_total(GraphCase *test, Node *x) {
    Graph *graph = test->graph;
    AxisSet axes = (AxisSet)random_between(&test->random, 1, ALL_AXES(x->shape.rank));
    Node *total =
        random_one_in(&test->random, 3)
            ? graph_reduce(graph, PRIM_MAX, x, axes, true)
            : graph_reduce(graph, PRIM_ADD,
                           op_with_scalar(graph, PRIM_MIN, op_with_scalar(graph, PRIM_MAX, x, -8), 8), axes,
                           true);
    return op_with_scalar(graph, PRIM_ADD, total, 0);
}

static Node *any_chained_step(GraphCase *test, Node *const *values, int count) {
    static const Prim prims[] = {PRIM_ADD, PRIM_SUB, PRIM_MUL};
    Graph *graph = test->graph;
    Random *random = &test->random;
    Node *recent = values[count - random_between(random, 1, 3)];
    Node *a = values[random_between(random, 0, count - 1)], *b = values[random_between(random, 0, count - 1)];
    Prim prim = RANDOM_CHOICE(random, prims);
    DType half = random_one_in(random, 2) ? FUSEL_FLOAT16 : FUSEL_BFLOAT16;
    switch (random_between(random, 0, 6)) {
    case 0: return graph_binary(graph, prim, recent, op_mul(graph, a, b));
    case 1: return graph_binary(graph, prim, op_mul(graph, a, b), recent);
    case 2: return graph_select(graph, graph_binary(graph, PRIM_LESS, a, recent), recent, b);
    case 3: return graph_cast(graph, graph_cast(graph, recent, half), FUSEL_FLOAT32);
    case 4: return op_sub(graph, recent, exact_total(test, a));
    default: return graph_binary(graph, prim, a, recent);
    }
}

/* Products, spills, rooms, totals and updates in place all meet in rows that end in a partial block. */
TEST(random_chains_agree_with_the_evaluator) {
    static const int64_t heights[] = {1, 2, 3, 7}, widths[] = {5, 33, 70, 131, 263, 517, 1031};
    static const DType stored[] = {FUSEL_FLOAT32, FUSEL_FLOAT16, FUSEL_BFLOAT16};
    enum { INPUTS = 3, MOST_VALUES = 14, ROUNDS = 200 };
    for (int round = 0; round < ROUNDS; round++) {
        GraphCase test;
        Graph *graph = start(&test, "chains");
        Random *random = &test.random;
        Shape shape = {3, {0}}, smaller;
        for (int axis = 0; axis < 2; axis++) shape.dims[axis] = RANDOM_CHOICE(random, heights);
        shape.dims[2] = RANDOM_CHOICE(random, widths);
        smaller = shape;
        smaller.dims[random_between(random, 0, 2)] = 1;
        Node *values[MOST_VALUES];
        for (int i = 0; i < INPUTS; i++)
            values[i] =
                graph_broadcast(graph, case_input(&test, FUSEL_FLOAT32, i == 2 ? smaller : shape), &shape);
        int count = (int)random_between(random, INPUTS + 1, MOST_VALUES);
        for (int i = INPUTS; i < count; i++) values[i] = any_chained_step(&test, values, i);
        case_output(&test, graph_cast(graph, values[count - 1], RANDOM_CHOICE(random, stored)));
        case_output(&test, exact_total(&test, values[random_between(random, INPUTS, count - 1)]));
        for (int slot = 0; slot < 2; slot++)
            if (random_one_in(random, 2))
                graph_output(graph, values[random_between(random, INPUTS, count - 1)], slot);
        check(&test);
    }
}

/* Sums of these show the order of their terms, and extremes which zero has won. */
static Node *inexact_input(GraphCase *test, Shape shape, bool zeros) {
    Node *input = case_input(test, FUSEL_FLOAT32, shape);
    for (int64_t i = 0; i < input->count; i++)
        ((float *)test->data[input->slot])[i] =
            (float)random_between(&test->random, -99999, 99999) * (zeros ? 0.0F : 1.1e-3F);
    return input;
}

TEST(machine_code_gives_the_bits_of_the_interpreter) {
    static const Prim combines[] = {PRIM_ADD, PRIM_ADD, PRIM_ADD, PRIM_MAX, PRIM_MIN};
    for (int round = 0; round < 400; round++) {
        GraphCase test;
        Graph *graph = start(&test, "bits");
        Random *random = &test.random;
        int64_t width = random_between(random, 1, round % 40 ? round % 4 ? 80 : 700 : 9000);
        Shape shape = {3,
                       {random_between(random, 1, 4), random_between(random, 1, width > 80 ? 3 : 70), width}};
        Shape smaller = shape, wider = shape;
        smaller.dims[random_between(random, 0, 2)] = 1;
        int64_t step = width > 80 || random_one_in(random, 2) ? 1 : random_between(random, 2, 9);
        wider.dims[2] = (width - 1) * step + 1;
        Prim combine = RANDOM_CHOICE(random, combines);
        Node *x = inexact_input(&test, shape, combine != PRIM_ADD && random_one_in(random, 2));
        Node *y = op_slice_step(graph, inexact_input(&test, wider, false), 2, 0, step, width);
        Node *terms = op_mul(graph, graph_binary(graph, PRIM_MAX, op_mul(graph, y, x), x),
                             inexact_input(&test, smaller, false));
        for (int i = 0; i < 2; i++) {
            AxisSet axes = (AxisSet)random_between(random, 1, ALL_AXES(3));
            if (i && random_one_in(random, 2))
                case_output(&test,
                            graph_cast(graph, terms, random_one_in(random, 2) ? FUSEL_BFLOAT16 : x->dtype));
            else
                case_output(&test, graph_reduce(graph, combine, terms, axes, false));
        }
        if (random_one_in(random, 4)) graph_output(graph, op_add(graph, terms, x), x->slot);
        check_same_bits(&test);
    }
}

/* The pace of the prefetches differs, and with it the slices of a reduction. */
TEST(slices_keep_the_order_of_a_sum) {
    for (int i = 0; i < 24; i++) {
        GraphCase test;
        Graph *graph = start(&test, "slices");
        Shape shape = i % 2 ? (Shape){3, {4, 50, 65 + i / 2}} : (Shape){2, {100, 120 + 2 * i}};
        Node *x = inexact_input(&test, shape, false),
             *y = op_mul(graph, x, inexact_input(&test, shape, false));
        case_output(&test, graph_reduce(graph, PRIM_ADD, i % 2 ? y : x, AXIS(i % 2 ? 0 : 1), false));
        case_output(&test, graph_cast(graph, y, FUSEL_BFLOAT16));
        check_same_bits(&test);
    }
}

TEST(machine_code_has_the_same_functions) {
    for (Prim prim = PRIM_NONE + 1; prim < PRIM_CAST; prim++) {
        if (!prim_is_polynomial(prim)) continue;
        GraphCase test;
        Graph *graph = start(&test, prim_info[prim].name);
        Node *x = awkward_input(&test, FUSEL_FLOAT32, (Shape){1, {100003}});
        for (int i = 0; i < 50000; i++) ((float *)test.data[0])[i] = (float)(i - 25000) * 0.0047F;
        case_output(&test, graph_unary(graph, prim, x));
        check_same_bits(&test);
    }
}

/* A dividend whose quotient by that odd 24-bit divisor is as near to a tie as any can be. */
static float nearly_tied_dividend(uint32_t divisor, int side) {
    uint32_t inverse = divisor;
    for (int i = 0; i < 4; i++) inverse *= 2 - divisor * inverse;
    uint64_t tie = (inverse * (uint32_t)side) % (1 << 24) + (1 << 24),
             nearest = tie * divisor - (uint64_t)side;
    return (float)nearest;
}

TEST(a_divisor_for_each_row_gives_rounded_quotients) {
    enum { HEIGHT = 2000, WIDTH = 53 };
    GraphCase test;
    Graph *graph = start(&test, "quotients");
    Node *x = awkward_input(&test, FUSEL_FLOAT32, (Shape){2, {HEIGHT, WIDTH}});
    Node *divisors = awkward_input(&test, FUSEL_FLOAT32, (Shape){2, {HEIGHT, 1}});
    float *rows = test.data[x->slot], *each = test.data[divisors->slot];
    for (int64_t row = HEIGHT / 4; row < HEIGHT; row++) {
        uint32_t digits = (uint32_t)random_between(&test.random, 1 << 23, (1 << 24) - 1) | 1;
        int scale = (int)random_between(&test.random, -170, 70);
        if (row >= HEIGHT / 2) each[row] = ldexpf((float)digits, (int)random_between(&test.random, -70, 20));
        for (int i = 0; i < WIDTH; i++)
            rows[row * WIDTH + i] = (i % 3 ? ldexpf(nearly_tied_dividend(digits, i % 8 * 2 - 7), scale) : 0) *
                                    (i % 2 ? 1.0F : -1.0F);
    }
    case_output(&test, graph_binary(graph, PRIM_DIV, x, divisors));
    check_same_bits(&test);
}

/* Rows are summed, weighted, stored or joined as they are read from their table. */
static void gather_bags(GraphCase *test, int64_t width, int64_t bag, int how, bool exact) {
    Graph *graph = test->graph;
    Shape table_shape = {2, {29, width}}, bags = {2, {width > 200 ? 1 : 9, bag}};
    Node *table =
        exact ? case_input(test, FUSEL_FLOAT32, table_shape) : inexact_input(test, table_shape, false);
    Node *indices = case_input(test, FUSEL_INT64, bags);
    for (int64_t i = 0; i < indices->count; i++)
        ((int64_t *)test->data[indices->slot])[i] = random_between(&test->random, -29, 28);
    Node *rows = op_gather(graph, table, indices, 0, 0, true);
    if (how & 1) rows = op_mul(graph, rows, case_input(test, FUSEL_FLOAT32, (Shape){2, {bag, 1}}));
    if (how & 2) case_output(test, rows);
    case_output(test, how < 4   ? graph_reduce(graph, PRIM_ADD, rows, AXIS(1), false)
                      : how < 8 ? op_sub(graph, rows, graph_reduce(graph, PRIM_ADD, rows, AXIS(2), true))
                                : graph_concat(graph, (Node *[]){rows, rows}, 2, 2));
}

TEST(chains_read_gathered_rows) {
    static const int64_t widths[] = {7, 8, 13, 24, 70, 150, 701}, bags[] = {1, 5, 20, 130};
    for (int w = 0; w < COUNT_OF(widths); w++)
        for (int how = 0; how < 10; how++) {
            GraphCase test;
            int64_t bag = bags[(w + how) % (widths[w] < 100 ? 4 : 3)];
            start(&test, "gathered rows");
            gather_bags(&test, widths[w], bag, how, true);
            check(&test);
            start(&test, "bits of gathered rows");
            gather_bags(&test, widths[w], bag, how, false);
            check_same_bits(&test);
        }
}

TEST(parts_of_one_element_are_interleaved) {
    for (int count = 2; count <= 9; count++)
        for (int64_t rows = 5; rows < 4000; rows = rows * 5 + 2) {
            GraphCase test;
            Graph *graph = start(&test, "interleave");
            Node *x = case_input(&test, FUSEL_FLOAT32, (Shape){2, {rows, count}}), *parts[9];
            for (int i = 0; i < count; i++) {
                parts[i] = op_slice(graph, x, 1, count - 1 - i, 1);
                if (i % 3) parts[i] = op_with_scalar(graph, PRIM_MUL, parts[i], i + 1);
            }
            Node *joined = graph_concat(graph, parts, count, 1);
            case_output(&test, joined);
            case_output(&test, op_add(graph, joined, x));
            check(&test);
        }
}

static Node *move(GraphCase *test, int how, Node *x) {
    Graph *graph = test->graph;
    int64_t rows = x->shape.dims[0], width = x->shape.dims[1];
    switch (how) {
    case 0: return op_swap_axes(graph, x, 0, 1);
    case 1: return op_reverse(graph, x, AXIS(0));
    case 2: return op_reverse(graph, x, AXIS(1));
    case 3: return op_slice_step(graph, x, 1, 0, 2, (width + 1) / 2);
    case 4: return graph_broadcast(graph, case_input(test, x->dtype, (Shape){2, {rows, 1}}), &x->shape);
    case 5: return graph_concat(graph, (Node *[]){x, op_slice(graph, x, 1, width / 2, 1), x}, 3, 1);
    case 6: return op_slice_step(graph, x, 1, (width - 1) % 3, 3, (width + 2) / 3);
    case 7: return op_slice_step(graph, x, 1, (width - 1) % 4, 4, (width + 3) / 4);
    case 8: return op_slice(graph, x, 1, width - 1, 1);
    case 9: return graph_broadcast(graph, op_slice(graph, x, 0, rows - 1, 1), &(Shape){2, {3 * rows, width}});
    default: return op_gather(graph, x, case_input(test, FUSEL_INT64, (Shape){1, {rows}}), 0, 0, true);
    }
}

TEST(long_rows_stream_from_any_alignment) {
    for (DType dtype = FUSEL_FLOAT16; dtype <= FUSEL_FLOAT32; dtype++) {
        GraphCase test;
        Graph *graph = start(&test, "stream");
        Node *x = case_input(&test, dtype, (Shape){2, {9, dtype == FUSEL_FLOAT32 ? 1601 : 8201}});
        Node *sum = op_add(graph, x, case_input(&test, dtype, (Shape){2, {9, 1}}));
        /* A row that is reduced is not cut into tiles. */
        sum = op_sub(graph, sum, graph_reduce(graph, PRIM_MAX, x, AXIS(1), true));
        case_output(&test, sum);
        case_output(&test, op_mul(graph, sum, x));
        check(&test);
    }
}

TEST(rows_of_every_width_move) {
    static const DType dtypes[] = {FUSEL_UINT8, FUSEL_INT16, FUSEL_INT32, FUSEL_INT64};
    for (int64_t width = 1; width < 140; width += width < 34 ? 1 : 31)
        for (int d = 0; d < COUNT_OF(dtypes); d++)
            for (int how = 0; how < 11; how++) {
                GraphCase test;
                start(&test, "move");
                case_output(&test,
                            move(&test, how, awkward_input(&test, dtypes[d], (Shape){2, {35, width}})));
                check(&test);
            }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_primitive_has_its_scalar_meaning),
        cmocka_unit_test(every_cast_has_its_scalar_meaning),
        cmocka_unit_test(halves_convert_exactly),
        cmocka_unit_test(every_tail_of_every_size_stays_inside),
        cmocka_unit_test(rows_and_columns_of_every_width_reduce),
        cmocka_unit_test(equal_columns_have_equal_sums),
        cmocka_unit_test(chains_reduce_what_they_make),
        cmocka_unit_test(a_sum_of_negative_zeros_is_positive),
        cmocka_unit_test(paired_micro_ops_mean_the_same_as_apart),
        cmocka_unit_test(values_between_chains_keep_their_rooms),
        cmocka_unit_test(random_chains_agree_with_the_evaluator),
        cmocka_unit_test(machine_code_gives_the_bits_of_the_interpreter),
        cmocka_unit_test(slices_keep_the_order_of_a_sum),
        cmocka_unit_test(machine_code_has_the_same_functions),
        cmocka_unit_test(a_divisor_for_each_row_gives_rounded_quotients),
        cmocka_unit_test(chains_read_gathered_rows),
        cmocka_unit_test(parts_of_one_element_are_interleaved),
        cmocka_unit_test(long_rows_stream_from_any_alignment),
        cmocka_unit_test(rows_of_every_width_move),
    };
    int failures = 0;
    for (Isa isa = 0; isa < ISA_COUNT && isa_available(isa); isa++) {
        setenv("FUSEL_ISA", isa_name(isa), 1);
        print_message("on %s\n", isa_name(isa));
        failures += cmocka_run_group_tests(tests, map_guarded_slots, NULL);
    }
    return failures;
}
