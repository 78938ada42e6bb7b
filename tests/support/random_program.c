#include "support/random_program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "support/calls.h"
#include "support/onnx_writer.h"

typedef enum Verb {
    NEGATE,
    SHIFT,
    JOINED,
    SET_FIRST,
    EVENS,
    DISTINCT,
    PLACES,
    RANGE,
    HEAD,
    LISTED,
    BRANCH,
    LOOP
} Verb;
enum { MOST_VALUES = 2048, MOST_STATEMENTS = 5, DEEPEST = 3 };

/* Values are numbered. A branch gives two, and a loop three: its two states and a stack. */
typedef struct Statement {
    Verb verb;
    int x, y, result;
    int choice; /* of a condition */
    struct Routine *routines[2];
} Statement;

typedef struct Routine {
    int parameter; /* the first of two states and the round's number */
    int count;
    Statement statements[MOST_STATEMENTS];
    int results[3];
} Routine;

static Error error;
static Context arena = {.error = &error};

#define TEXT(...) context_format(&arena, __VA_ARGS__)
#define NODES(...) onnx_write_nodes(TEXT(__VA_ARGS__))

/* Drawing */

typedef struct Drawing {
    Random random;
    int values, visible_count, visible[MOST_VALUES];
} Drawing;

static int new_values(Drawing *drawing, int count) {
    for (int i = 0; i < count; i++) drawing->visible[drawing->visible_count++] = drawing->values++;
    return drawing->values - count;
}

/* Recent ones more often, so that little is dead. */
static int pick(Drawing *drawing) {
    int last = drawing->visible_count - 1;
    return drawing->visible[random_between(&drawing->random,
                                           random_one_in(&drawing->random, 3) ? 0 : MAX(last - 2, 0), last)];
}

static Routine *draw_routine(Drawing *drawing, int depth, int parameters) {
    Routine *routine = NEW(&arena, Routine);
    int outside = drawing->visible_count;
    routine->parameter = new_values(drawing, parameters);
    routine->count = (int)random_between(&drawing->random, depth ? 0 : 3, depth ? 3 : MOST_STATEMENTS);
    for (Statement *statement = routine->statements; statement < routine->statements + routine->count;
         statement++) {
        bool nests = depth < DEEPEST && random_one_in(&drawing->random, 3);
        statement->verb = (Verb)(nests ? random_between(&drawing->random, BRANCH, LOOP)
                                       : random_between(&drawing->random, 0, LISTED));
        statement->x = pick(drawing);
        statement->y = pick(drawing);
        statement->choice = (int)random_between(&drawing->random, 0, 2);
        for (int i = 0; nests && i < (statement->verb == BRANCH ? 2 : 1); i++)
            statement->routines[i] = draw_routine(drawing, depth + 1, statement->verb == LOOP ? 3 : 0);
        statement->result = new_values(drawing, !nests ? 1 : statement->verb == BRANCH ? 2 : 3);
    }
    for (int i = 0; i < COUNT_OF(routine->results); i++) routine->results[i] = pick(drawing);
    drawing->visible_count = outside;
    return routine;
}

/* Writing. In a template, # is the statement's own prefix, X and Y its operands, and R its result. */

static Bytes write_template(const Statement *statement, const char *template) {
    const char *text = "";
    for (const char *at = template; *at; at++) {
        int value = *at == 'X' ? statement->x : *at == 'Y' ? statement->y : statement->result;
        bool is_value = strchr("XYR", *at) && strchr(",) ", at[1]);
        text = is_value     ? TEXT("%sv%d", text, value)
               : *at == '#' ? TEXT("%st%d", text, value)
                            : TEXT("%s%c", text, *at);
    }
    return onnx_write_nodes(text);
}

#define SUM_OF_Y "#s = ReduceSum(Y); "
#define NEVER_EMPTY "; #n = Concat(#c, one) axis=0; R = Slice(#n, zero, longest)"

static const char *const templates[] = {
    [NEGATE] = "R = Neg(X)",
    [SHIFT] = SUM_OF_Y "#a = Add(X, #s); R = Mod(#a, big)",
    [JOINED] = "#c = Concat(X, Y) axis=0; R = Slice(#c, zero, longest)",
    [SET_FIRST] = SUM_OF_Y "#m = Mod(#s, big); R = ScatterElements(X, zero, #m)",
    [EVENS] = "#m = Mod(X, two); #e = Equal(#m, zero); #c = Compress(X, #e)" NEVER_EMPTY,
    [DISTINCT] = "R = Unique(X)",
    [PLACES] = "#m = Mod(X, two); #p = NonZero(#m); #c = Squeeze(#p, zero)" NEVER_EMPTY,
    [RANGE] = SUM_OF_Y "#m = Mod(#s, four); #e = Squeeze(#m); #c = Range(none, #e, unit)" NEVER_EMPTY,
    [HEAD] = SUM_OF_Y "#m = Mod(#s, four); #e = Add(#m, one); R = Slice(X, zero, #e)",
    [LISTED] =
        "#l = SequenceConstruct(X); #i = SequenceInsert(#l, Y, none); #c = ConcatFromSequence(#i) axis=0; "
        "R = Slice(#c, zero, longest)",
};

/* From bulk work, from a shape, and from one element. */
static const char *const numbers[] = {"#s = ReduceSum(Y)", "#s = Shape(Y)", "#s = Slice(Y, zero, one)"};

static Bytes write_statements(const Routine *routine);

static Bytes write_graph(const char *name, Bytes graph) {
    enum { GRAPH = 5 };
    return wire_bytes(5, JOIN(wire_text(1, name), wire_bytes(6, graph), wire_int(20, GRAPH)));
}

static Bytes write_results(const Routine *routine) {
    return JOIN(onnx_write_output(TEXT("v%d", routine->results[0])),
                onnx_write_output(TEXT("v%d", routine->results[1])));
}

static Bytes write_branch(const Statement *statement) {
    Routine *const *cases = statement->routines;
    int result = statement->result;
    Bytes node = JOIN(wire_text(1, TEXT("t%de", result)), wire_text(2, TEXT("v%d", result)),
                      wire_text(2, TEXT("v%d", result + 1)), wire_text(4, "If"),
                      write_graph("then_branch", JOIN(write_statements(cases[0]), write_results(cases[0]))),
                      write_graph("else_branch", JOIN(write_statements(cases[1]), write_results(cases[1]))));
    return JOIN(write_template(statement, "#m = Mod(#s, two); #e = Equal(#m, zero)"), wire_bytes(1, node));
}

/* It stacks the sums of its third result, and stops after one that 7 divides. */
static Bytes write_loop(const Statement *statement) {
    const Routine *body = statement->routines[0];
    int first = body->parameter, r = statement->result;
    Bytes graph =
        JOIN(onnx_write_input(TEXT("t%di", r), "int64[]"), onnx_write_input(TEXT("t%dg", r), "bool[]"),
             onnx_write_input(TEXT("v%d", first), "int64[?]"),
             onnx_write_input(TEXT("v%d", first + 1), "int64[?]"),
             NODES("v%d = Unsqueeze(t%di, zero); t%dr = ReduceSum(v%d) keepdims=0", first + 2, r, r,
                   body->results[2]),
             write_statements(body),
             write_template(statement, "#q = Mod(#r, seven); #o = Cast(#q) to=9; #u = Cast(#r) to=7"),
             onnx_write_output(TEXT("t%do", r)), write_results(body), onnx_write_output(TEXT("t%du", r)));
    Bytes node = JOIN(wire_text(1, TEXT("t%dm", r)), wire_text(1, "yes"),
                      wire_text(1, TEXT("v%d", statement->x)), wire_text(1, TEXT("v%d", statement->y)),
                      wire_text(2, TEXT("v%d", r)), wire_text(2, TEXT("v%d", r + 1)),
                      wire_text(2, TEXT("t%dk", r)), wire_text(4, "Loop"), write_graph("body", graph));
    return JOIN(write_template(statement, "#m = Mod(#s, four)"), wire_bytes(1, node),
                NODES("t%dn = Concat(t%dk, one) axis=0; v%d = Mod(t%dn, big)", r, r, r + 2, r));
}

static Bytes write_statements(const Routine *routine) {
    Bytes all = {"", 0};
    for (const Statement *statement = routine->statements; statement < routine->statements + routine->count;
         statement++)
        all = statement->verb < BRANCH
                  ? JOIN(all, write_template(statement, templates[statement->verb]))
                  : JOIN(all, write_template(statement, numbers[statement->choice]),
                         statement->verb == BRANCH ? write_branch(statement) : write_loop(statement));
    return all;
}

RandomProgram random_program(uint64_t seed) {
    static const char *const constants[][2] = {
        {"zero", "int64[1] 0"},   {"one", "int64[1] 1"}, {"two", "int64[1] 2"}, {"four", "int64[1] 4"},
        {"big", "int64[1] 1009"}, {"none", "int64[] 0"}, {"unit", "int64[] 1"}, {"longest", "int64[1] 12"},
        {"seven", "int64[] 7"},   {"yes", "bool[] 1"}};
    Drawing *drawing = NEW(&arena, Drawing);
    drawing->random = (Random){seed};
    const Routine *main = draw_routine(drawing, 0, 2);
    Bytes graph =
        JOIN(onnx_write_input("a", "int64[?]"), onnx_write_input("b", "int64[?]"), write_statements(main),
             NODES("v0 = Identity(a); v1 = Identity(b); p = Identity(v%d); q = Identity(v%d)",
                   main->results[0], main->results[1]),
             onnx_write_output("p"), onnx_write_output("q"));
    for (int i = 0; i < COUNT_OF(constants); i++)
        graph = JOIN(graph, onnx_write_initialiser(onnx_write_tensor(constants[i][0], constants[i][1])));
    return (RandomProgram){onnx_write_model(18, graph), main};
}

/* Evaluating */

static int64_t modulo(int64_t number, int64_t divisor) {
    return (number % divisor + divisor) % divisor;
}

static int64_t sum_of(const Numbers *list) {
    int64_t sum = 0;
    for (int i = 0; i < list->count; i++) sum += list->items[i];
    return sum;
}

static void append(Numbers *list, int64_t item) {
    if (list->count < LONGEST_LIST) list->items[list->count++] = item;
}

static int compare_items(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static Numbers apply(Verb verb, Numbers x, const Numbers *y) {
    Numbers result = {0};
    int64_t sum = sum_of(y);
    if (verb == DISTINCT) qsort(x.items, (size_t)x.count, sizeof *x.items, compare_items);
    for (int i = 0; verb == LISTED && i < y->count; i++) append(&result, y->items[i]);
    for (int i = 0; verb == RANGE && i < modulo(sum, 4); i++) append(&result, i);
    for (int i = 0; verb != RANGE && i < x.count; i++) {
        int64_t item = x.items[i];
        bool is_odd = modulo(item, 2);
        if ((verb == EVENS && is_odd) || (verb == PLACES && !is_odd) ||
            (verb == HEAD && i > modulo(sum, 4)) || (verb == DISTINCT && i && item == x.items[i - 1]))
            continue;
        if (verb == NEGATE || verb == PLACES) item = verb == NEGATE ? -item : i;
        if (verb == SHIFT || (verb == SET_FIRST && i == 0))
            item = modulo(sum + (verb == SHIFT ? item : 0), 1009);
        append(&result, item);
    }
    for (int i = 0; verb == JOINED && i < y->count; i++) append(&result, y->items[i]);
    if (verb == EVENS || verb == PLACES || verb == RANGE) append(&result, 1);
    return result;
}

static void evaluate(const Routine *routine, Numbers *values);

static void evaluate_loop(const Statement *statement, int64_t limit, Numbers *values) {
    const Routine *body = statement->routines[0];
    Numbers states[2] = {values[statement->x], values[statement->y]}, stack = {0};
    for (int64_t round = 0, sum = 1; round < limit && modulo(sum, 7); round++) {
        memcpy(&values[body->parameter], states, sizeof states);
        values[body->parameter + 2] = (Numbers){1, {round}};
        evaluate(body, values);
        for (int i = 0; i < 2; i++) states[i] = values[body->results[i]];
        sum = sum_of(&values[body->results[2]]);
        append(&stack, modulo(sum, 1009));
    }
    append(&stack, 1);
    memcpy(&values[statement->result], states, sizeof states);
    values[statement->result + 2] = stack;
}

static void evaluate(const Routine *routine, Numbers *values) {
    for (const Statement *statement = routine->statements; statement < routine->statements + routine->count;
         statement++) {
        const Numbers *y = &values[statement->y];
        int64_t number = (int64_t[]){sum_of(y), y->count, y->items[0]}[statement->choice];
        if (statement->verb == LOOP) {
            evaluate_loop(statement, modulo(number, 4), values);
        } else if (statement->verb == BRANCH) {
            const Routine *taken = statement->routines[modulo(number, 2)];
            evaluate(taken, values);
            for (int i = 0; i < 2; i++) values[statement->result + i] = values[taken->results[i]];
        } else {
            values[statement->result] = apply(statement->verb, values[statement->x], y);
        }
    }
}

void random_program_evaluate(const RandomProgram *program, const Numbers inputs[2], Numbers outputs[2]) {
    static Numbers values[MOST_VALUES];
    memcpy(values, inputs, 2 * sizeof *inputs);
    evaluate(program->main, values);
    for (int i = 0; i < 2; i++) outputs[i] = values[program->main->results[i]];
}

static void check_run(const RandomProgram *program, fusel_call *call, Random *random, const char *where) {
    Numbers inputs[2] = {0}, given[2], expected[2];
    fusel_tensor feeds[2], outputs[2] = {0};
    for (int i = 0; i < 2; i++) {
        for (int64_t count = random_between(random, 1, 5); count > 0; count--)
            append(&inputs[i], random_between(random, -9, 9));
        given[i] = inputs[i];
        feeds[i] = TENSOR(given[i].items, INT64, given[i].count);
    }
    random_program_evaluate(program, inputs, expected);
    char *text = NULL;
    if (fusel_run(call, feeds, outputs, NULL) ||
        (random_one_in(random, 8) && fusel_explain(call, feeds, "json", &text)))
        fail_msg("%s: %s", where, fusel_error());
    fusel_free(text);
    for (int i = 0; i < 2; i++) {
        size_t bytes = (size_t)expected[i].count * sizeof(int64_t);
        if (outputs[i].rank != 1 || outputs[i].shape[0] != expected[i].count ||
            memcmp(outputs[i].data, expected[i].items, bytes) != 0)
            fail_msg("%s: output %d is wrong", where, i);
        if (memcmp(given[i].items, inputs[i].items, sizeof given[i].items) != 0)
            fail_msg("%s: input %d has changed", where, i);
        fusel_free(outputs[i].data);
    }
}

void random_program_check(uint64_t seed, const char *engine, int runs) {
    RandomProgram program = random_program(seed);
    Random random = {~seed};
    fusel_options *options;
    fusel_model *model;
    assert_ok(fusel_options_new(&options));
    assert_ok(fusel_options_set(options, "engine", engine));
    assert_ok(fusel_load_bytes(program.model.data, program.model.size, options, &model));
    fusel_call *call = prepare_call(model, NAMES("a", "b"), NULL, NULL);
    for (int run = 0; run < runs; run++)
        check_run(&program, call, &random, TEXT("seed %" PRIu64 " on %s", seed, engine));
    fusel_call_free(call);
    fusel_model_free(model);
    fusel_options_free(options);
    random_program_release(NULL);
}

int random_program_release(void **state) {
    context_release(&arena);
    return onnx_writer_release(state);
}
