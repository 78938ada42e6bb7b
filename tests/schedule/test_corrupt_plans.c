/* Spoils a good plan in one way at a time. Every engine must refuse it; and run without the verifier, the
 * engines that keep values at the plan's places must give wrong numbers, which shows that they use them. */
#include "ops/composites.h"
#include "schedule/loops.h"
#include "support/values.h"

/* A product of two computed matrices, each of which passes through the workspace. */
static Schedule *product_plan(GraphCase *test, const Engine *engine) {
    case_name(test, "left");
    Node *a = graph_unary(test->graph, PRIM_NEG, case_input(test, FUSEL_FLOAT32, SHAPE(5, 6)));
    a = op_swap_axes(test->graph, a, 0, 1);
    case_name(test, "right");
    Node *b = graph_unary(test->graph, PRIM_ABS, case_input(test, FUSEL_FLOAT32, SHAPE(5, 7)));
    case_name(test, "product");
    case_output(test, graph_matmul(test->graph, a, b));
    return schedule_graph(test->graph, engine->target());
}

/* A scatter's indices and updates, which do so too. */
static Schedule *scatter_plan(GraphCase *test, const Engine *engine) {
    Graph *graph = test->graph;
    Node *base = case_input(test, FUSEL_FLOAT32, SHAPE(9, 4));
    Node *indices = graph_unary(graph, PRIM_ABS, VALUES(FUSEL_INT64, SHAPE(3, 1), 2, -1, 5));
    Node *updates = graph_unary(graph, PRIM_NEG, case_input(test, FUSEL_FLOAT32, SHAPE(3, 4)));
    case_name(test, "scattered");
    case_output(test, graph_scatter(graph, base, indices, updates, 0, false, PRIM_ADD));
    return schedule_graph(graph, engine->target());
}

/* Both statistics of a row are read at the end, so each has a place until then. */
static Schedule *statistics_plan(GraphCase *test, const Engine *engine) {
    Graph *graph = test->graph;
    Node *x = case_input(test, FUSEL_FLOAT32, SHAPE(8, 64));
    Node *sum = graph_reduce(graph, PRIM_ADD, x, AXIS(1), true);
    Node *largest = graph_reduce(graph, PRIM_MAX, x, AXIS(1), true);
    case_output(test,
                op_sub(graph, op_mul(graph, x, op_add(graph, sum, largest)), op_mul(graph, sum, largest)));
    return schedule_graph(graph, engine->target());
}

static Schedule *long_row_plan(GraphCase *test, const Engine *engine) {
    Node *x = case_input(test, FUSEL_FLOAT32, (Shape){2, {2, 8192}});
    case_output(test, graph_reduce(test->graph, PRIM_ADD, x, AXIS(1), true));
    return schedule_graph(test->graph, engine->target());
}

static LibraryCall *library_call_of(const Schedule *schedule) {
    LibraryCall *call = schedule->launches.items[schedule->launches.count - 1].library;
    assert_non_null(call);
    return call;
}

static void overlap_live_buffers(Schedule *schedule) {
    for (int i = 0; i < schedule->list.buffers.count; i++)
        schedule->list.buffers.items[i]->workspace_offset = 0;
}

static void shrink_workspace(Schedule *schedule) {
    schedule->workspace_bytes = 64;
}

static void run_last_launch_first(Schedule *schedule) {
    Launch *launches = schedule->launches.items, last = launches[schedule->launches.count - 1];
    launches[schedule->launches.count - 1] = launches[0];
    launches[0] = last;
}

static void move_operand_on(Schedule *schedule) {
    library_call_of(schedule)->operands[1].address.view.offset++;
}

static void shorten_result(Schedule *schedule) {
    LibraryCall *call = library_call_of(schedule);
    static Buffer shorter;
    shorter = *call->result;
    shorter.count--;
    call->result = &shorter;
}

static void overwrite_tile_value(Schedule *schedule) {
    Program *program = schedule->launches.items[0].program;
    TileValue *reductions[2] = {0};
    for (int i = 0; i < program->nest.steps.count; i++)
        if (program->nest.steps.items[i]->kind == STEP_REDUCE)
            reductions[!!reductions[0]] = &program->values[i];
    assert_true(reductions[1] && reductions[0]->bytes && reductions[1]->bytes);
    reductions[1]->place = reductions[0]->place;
}

static void shrink_buffer(Schedule *schedule) {
    schedule->launches.items[0].program->buffer_bytes /= 2;
}

static void drop_first_loop(Schedule *schedule) {
    LoopList *loops = &schedule->launches.items[0].program->loops;
    loops->items++, loops->count--;
}

/* Its second product reads whole rows of the first. */
static Schedule *chain_plan(GraphCase *test, const Engine *engine) {
    Node *middle = graph_matmul(test->graph, INPUT(6, 5), INPUT(5, 7));
    case_output(test, graph_matmul(test->graph, middle, INPUT(7, 4)));
    return schedule_graph(test->graph, engine->target());
}

static Step *last_product(const Schedule *schedule) {
    const Nest *nest = &schedule->launches.items[schedule->launches.count - 1].program->nest;
    return nest->steps.items[nest->steps.count - 1]->operands[0];
}

static void move_factor_on(Schedule *schedule) {
    last_product(schedule)->operands[1]->address.view.offset++;
}

static void spread_rows(Schedule *schedule) {
    last_product(schedule)->product->a_row_stride++;
}

static void add_row(Schedule *schedule) {
    last_product(schedule)->product->rows++;
}

static void add_term(Schedule *schedule) {
    last_product(schedule)->product->depth++;
}

static void narrow_format(Schedule *schedule) {
    last_product(schedule)->product->b_format = PRODUCT_FORMAT_FLOAT16;
}

typedef struct Corruption {
    Schedule *(*plan)(GraphCase *, const Engine *);
    void (*spoil)(Schedule *);
    const char *refusal;
} Corruption;

static void assert_refused(const Engine *engine, Corruption corruption) {
    GraphCase test;
    void *results[MAX_CASE_SLOTS];
    case_start(&test, 1, 0);
    Schedule *schedule = corruption.plan(&test, engine);
    assert_no_error(&test.error);
    corruption.spoil(schedule);
    assert_false(case_run(&test, schedule, engine, 1, results));
    assert_int_equal(test.error.status, FUSEL_INTERNAL);
    assert_contains(test.error.message, corruption.refusal);
    case_end(&test);
}

TEST(every_engine_refuses_a_corrupt_plan) {
    static const Corruption corruptions[] = {
        {product_plan, overlap_live_buffers, "while both are live"},
        {scatter_plan, overlap_live_buffers, "while both are live"},
        {product_plan, shrink_workspace, "lies outside the workspace"},
        {product_plan, run_last_launch_first, "is read before it is written"},
        {scatter_plan, move_operand_on, "the scatter has an operand that reaches outside its buffer"},
        {scatter_plan, shorten_result, "the scatter has a result that does not fit its buffer"},
    };
    for (const Engine *const *engine = engines; *engine; engine++)
        for (size_t i = 0; i < sizeof corruptions / sizeof *corruptions; i++)
            assert_refused(*engine, corruptions[i]);
}

TEST(a_corrupt_product_is_refused) {
    static const Corruption corruptions[] = {
        {product_plan, move_factor_on, "reaches outside the buffer of its second operand"},
        {product_plan, spread_rows, "reaches outside the buffer of its first operand"},
        {product_plan, add_row, "does not make each of its elements once"},
        {product_plan, narrow_format, "has its second operand's format wrong"},
        {chain_plan, add_term, "would see only part of its terms"},
    };
    for (size_t i = 0; i < sizeof corruptions / sizeof *corruptions; i++)
        assert_refused(engines[0], corruptions[i]);
}

TEST(every_engine_refuses_a_tile_whose_places_are_wrong) {
    for (const Engine *const *engine = engines; *engine; engine++)
        assert_refused(*engine,
                       (*engine)->target()->shared_bytes
                           ? (Corruption){long_row_plan, shrink_buffer, "overflows its room in shared memory"}
                           : (Corruption){statistics_plan, overwrite_tile_value, "before its last read"});
}

TEST(engines_with_loops_refuse_one_that_reads_what_none_has_made) {
    for (const Engine *const *engine = engines; *engine; engine++)
        if ((*engine)->target()->loop_rules)
            assert_refused(*engine,
                           (Corruption){statistics_plan, drop_first_loop, "before a loop has made it"});
}

TEST(the_verified_places_are_those_that_run) {
    for (const Engine *const *engine = engines; *engine; engine++) {
        if ((*engine)->device != FUSEL_HOST) continue;
        GraphCase test;
        void *results[MAX_CASE_SLOTS];
        case_start(&test, 1, 0);
        Schedule *schedule = statistics_plan(&test, *engine);
        assert_true(case_run(&test, schedule, *engine, 1, results));
        assert_null(case_difference(&test, results));
        overwrite_tile_value(schedule);
        test.unverified = true;
        assert_true(!case_run(&test, schedule, *engine, 1, results) || case_difference(&test, results));
        case_end(&test);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_engine_refuses_a_corrupt_plan), cmocka_unit_test(a_corrupt_product_is_refused),
        cmocka_unit_test(every_engine_refuses_a_tile_whose_places_are_wrong),
        cmocka_unit_test(engines_with_loops_refuse_one_that_reads_what_none_has_made),
        cmocka_unit_test(the_verified_places_are_those_that_run)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
