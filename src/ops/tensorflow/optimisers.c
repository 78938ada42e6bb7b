#include "ops/tensorflow/optimisers.h"

#include <float.h>
#include <inttypes.h>
#include <tgmath.h>

#include "ops/host/dense.h"
#include "ops/tensorflow/tensorflow.h"

enum { MOST_OPERANDS = 11, MOST_TERMS = 48, BLOCK_LENGTH = 128, MOST_BLOCK_ROWS = 32 };

typedef union Elements {
    float floats[BLOCK_LENGTH];
    double doubles[BLOCK_LENGTH];
} Elements;

/* A value in a rule: a node, or a block of elements. */
typedef union Term {
    Node *node;
    Elements *block;
} Term;

typedef struct Update {
    Graph *graph;         /* NULL on the host, */
    Elements *next_block; /* which takes its terms from here */
    bool is_double;
    Term in[MOST_OPERANDS]; /* without the indices. A rule replaces those that it writes */
    int count;
    bool option; /* the operator's one attribute that changes its rule */
} Update;

#define BLOCK_LOOP(id, value) \
    if (prim == PRIM_##id)    \
        for (int i = 0; i < BLOCK_LENGTH; i++) to[i] = (value)
#define DEFINE_COMBINE(name, Type)                                                                   \
    static void name(Prim prim, Type to[restrict], const Type a[restrict], const Type b[restrict]) { \
        BLOCK_LOOP(ADD, a[i] + b[i]);                                                                \
        BLOCK_LOOP(SUB, a[i] - b[i]);                                                                \
        BLOCK_LOOP(MUL, a[i] * b[i]);                                                                \
        BLOCK_LOOP(DIV, a[i] / b[i]);                                                                \
        BLOCK_LOOP(MIN, a[i] < b[i] || isnan(a[i]) ? a[i] : b[i]);                                   \
        BLOCK_LOOP(MAX, a[i] > b[i] || isnan(a[i]) ? a[i] : b[i]);                                   \
        BLOCK_LOOP(POW, 2 * b[i] == 1 ? sqrt(a[i]) : pow(a[i], b[i]));                               \
        BLOCK_LOOP(SQRT, sqrt(a[i]));                                                                \
        BLOCK_LOOP(NEG, -a[i]);                                                                      \
    }
DEFINE_COMBINE(combine_floats, float)
DEFINE_COMBINE(combine_doubles, double)

static Term filled_block(Update *u, double value) {
    Elements *block = u->next_block++;
    for (int i = 0; u->is_double && i < BLOCK_LENGTH; i++) block->doubles[i] = value;
    for (int i = 0; !u->is_double && i < BLOCK_LENGTH; i++) block->floats[i] = (float)value;
    return (Term){.block = block};
}

/* A unary primitive ignores `b`. */
static Term combine(Update *u, Prim prim, Term a, Term b) {
    if (u->graph)
        return (Term){prim_info[prim].arity == 1 ? graph_unary(u->graph, prim, a.node)
                                                 : graph_binary(u->graph, prim, a.node, b.node)};
    Elements *to = u->next_block++;
    if (u->is_double)
        combine_doubles(prim, to->doubles, a.block->doubles, b.block->doubles);
    else
        combine_floats(prim, to->floats, a.block->floats, b.block->floats);
    return (Term){.block = to};
}

static Term transform(Update *u, Prim prim, Term x) {
    return combine(u, prim, x, x);
}

static Term number(Update *u, double value) {
    if (u->graph) return (Term){u->in[0].node ? graph_float(u->graph, u->in[0].node->dtype, value) : NULL};
    return filled_block(u, value);
}

static Term complement(Update *u, Term x) {
    return combine(u, PRIM_SUB, number(u, 1), x);
}

/* The rules */

#define ADD(a, b) combine(u, PRIM_ADD, a, b)
#define SUB(a, b) combine(u, PRIM_SUB, a, b)
#define MUL(a, b) combine(u, PRIM_MUL, a, b)
#define DIV(a, b) combine(u, PRIM_DIV, a, b)
#define ROOT(a) transform(u, PRIM_SQRT, a)
#define NEGATIVE(a) transform(u, PRIM_NEG, a)

enum { VARIABLE };

static Term decay_towards(Update *u, Term average, Term sample, Term beta) {
    return ADD(average, MUL(SUB(sample, average), complement(u, beta)));
}

static Term clip(Update *u, Term x, Term bound) {
    return combine(u, PRIM_MAX, combine(u, PRIM_MIN, x, bound), NEGATIVE(bound));
}

static void descent(Update *u, Term *in) {
    enum { RATE = 1, GRADIENT };
    in[VARIABLE] = SUB(in[VARIABLE], MUL(in[GRADIENT], in[RATE]));
}

static void momentum(Update *u, Term *in) {
    enum { VELOCITY = 1, RATE, GRADIENT, MOMENTUM };
    Term step = in[VELOCITY] = ADD(MUL(in[VELOCITY], in[MOMENTUM]), in[GRADIENT]);
    if (u->option) step = ADD(MUL(step, in[MOMENTUM]), in[GRADIENT]);
    in[VARIABLE] = SUB(in[VARIABLE], MUL(step, in[RATE]));
}

static void keras_momentum(Update *u, Term *in) {
    enum { VELOCITY = 1, RATE, GRADIENT, MOMENTUM };
    Term push = MUL(in[GRADIENT], in[RATE]), step = in[VELOCITY] = SUB(MUL(in[VELOCITY], in[MOMENTUM]), push);
    in[VARIABLE] = ADD(in[VARIABLE], u->option ? SUB(MUL(step, in[MOMENTUM]), push) : step);
}

static void adagrad(Update *u, Term *in) {
    enum { SQUARES = 1, RATE, EPSILON, WITH_EPSILON = 5 };
    Term gradient = in[u->count - 1];
    if (u->option) in[SQUARES] = ADD(in[SQUARES], MUL(gradient, gradient));
    Term root = ROOT(in[SQUARES]);
    in[VARIABLE] = SUB(
        in[VARIABLE], DIV(MUL(gradient, in[RATE]), u->count == WITH_EPSILON ? ADD(root, in[EPSILON]) : root));
}

static void adadelta(Update *u, Term *in) {
    enum { SQUARE = 1, STEP_SQUARE, RATE, RHO, EPSILON, GRADIENT };
    in[SQUARE] = decay_towards(u, in[SQUARE], MUL(in[GRADIENT], in[GRADIENT]), in[RHO]);
    Term step =
        MUL(DIV(ROOT(ADD(in[STEP_SQUARE], in[EPSILON])), ROOT(ADD(in[SQUARE], in[EPSILON]))), in[GRADIENT]);
    in[STEP_SQUARE] = decay_towards(u, in[STEP_SQUARE], MUL(step, step), in[RHO]);
    in[VARIABLE] = SUB(in[VARIABLE], MUL(step, in[RATE]));
}

/* The centred form also has the mean, before its other slots. */
static void rms_prop(Update *u, Term *in) {
    enum { MEAN = 1, SQUARE = 1, VELOCITY, RATE, RHO, MOMENTUM, EPSILON, GRADIENT, COUNT };
    Term *rest = in + u->count - COUNT;
    Term variance = rest[SQUARE] =
        decay_towards(u, rest[SQUARE], MUL(rest[GRADIENT], rest[GRADIENT]), rest[RHO]);
    if (u->count > COUNT) {
        in[MEAN] = decay_towards(u, in[MEAN], rest[GRADIENT], rest[RHO]);
        variance = SUB(variance, MUL(in[MEAN], in[MEAN]));
    }
    rest[VELOCITY] = ADD(MUL(rest[VELOCITY], rest[MOMENTUM]),
                         DIV(MUL(rest[GRADIENT], rest[RATE]), ROOT(ADD(variance, rest[EPSILON]))));
    in[VARIABLE] = SUB(in[VARIABLE], rest[VELOCITY]);
}

/* With the option, the linear term is kept multiplied by the rate. */
static void ftrl(Update *u, Term *in) {
    enum { SQUARES = 1, LINEAR, GRADIENT, RATE, L1, L2, SHRINKAGE, WITH_SHRINKAGE = 9 };
    Term exponent = NEGATIVE(in[u->count - 1]), before = combine(u, PRIM_POW, in[SQUARES], exponent),
         push = in[GRADIENT];
    in[SQUARES] = ADD(in[SQUARES], MUL(push, push));
    if (u->count == WITH_SHRINKAGE) push = ADD(push, MUL(ADD(in[SHRINKAGE], in[SHRINKAGE]), in[VARIABLE]));
    Term after = combine(u, PRIM_POW, in[SQUARES], exponent), growth = SUB(after, before);
    Term l1 = in[L1], l2 = ADD(in[L2], in[L2]);
    if (u->option) {
        push = MUL(push, in[RATE]);
        l1 = MUL(l1, in[RATE]);
        l2 = MUL(l2, in[RATE]);
    } else {
        growth = DIV(growth, in[RATE]);
        after = DIV(after, in[RATE]);
    }
    in[LINEAR] = ADD(in[LINEAR], SUB(push, MUL(growth, in[VARIABLE])));
    /* Kept from 0, so that a weight with no gradient so far stays 0. */
    in[VARIABLE] = DIV(SUB(clip(u, in[LINEAR], l1), in[LINEAR]),
                       combine(u, PRIM_MAX, ADD(after, l2), number(u, FLT_MIN)));
}

static Term proximal_step(Update *u, Term variable, Term rate, const Term *rest) {
    enum { L1, L2, GRADIENT };
    Term moved = SUB(variable, MUL(rest[GRADIENT], rate));
    return DIV(SUB(moved, clip(u, moved, MUL(rate, rest[L1]))), ADD(number(u, 1), MUL(rate, rest[L2])));
}

static void proximal_descent(Update *u, Term *in) {
    enum { RATE = 1, REST };
    in[VARIABLE] = proximal_step(u, in[VARIABLE], in[RATE], in + REST);
}

static void proximal_adagrad(Update *u, Term *in) {
    enum { SQUARES = 1, RATE, REST, GRADIENT = 5 };
    in[SQUARES] = ADD(in[SQUARES], MUL(in[GRADIENT], in[GRADIENT]));
    in[VARIABLE] = proximal_step(u, in[VARIABLE], DIV(in[RATE], ROOT(in[SQUARES])), in + REST);
}

/* AMSGrad also has the largest square so far, after the other slots. */
static void adam(Update *u, Term *in) {
    enum {
        MEAN = 1,
        SQUARE,
        LARGEST,
        BETA1_POWER = 3,
        BETA2_POWER,
        RATE,
        BETA1,
        BETA2,
        EPSILON,
        GRADIENT,
        COUNT
    };
    const Term *rest = in + u->count - COUNT;
    Term mean = in[MEAN] = decay_towards(u, in[MEAN], rest[GRADIENT], rest[BETA1]);
    Term square = in[SQUARE] = decay_towards(u, in[SQUARE], MUL(rest[GRADIENT], rest[GRADIENT]), rest[BETA2]);
    if (u->count > COUNT) square = in[LARGEST] = combine(u, PRIM_MAX, in[LARGEST], square);
    if (u->option) mean = ADD(MUL(rest[GRADIENT], complement(u, rest[BETA1])), MUL(rest[BETA1], mean));
    Term rate =
        DIV(MUL(rest[RATE], ROOT(complement(u, rest[BETA2_POWER]))), complement(u, rest[BETA1_POWER]));
    in[VARIABLE] = SUB(in[VARIABLE], DIV(MUL(mean, rate), ADD(ROOT(square), rest[EPSILON])));
}

static void adamax(Update *u, Term *in) {
    enum { MEAN = 1, NORM, BETA1_POWER, RATE, BETA1, BETA2, EPSILON, GRADIENT };
    in[MEAN] = decay_towards(u, in[MEAN], in[GRADIENT], in[BETA1]);
    Term size = combine(u, PRIM_MAX, in[GRADIENT], NEGATIVE(in[GRADIENT]));
    in[NORM] = combine(u, PRIM_MAX, MUL(in[BETA2], in[NORM]), size);
    in[VARIABLE] = SUB(in[VARIABLE], MUL(DIV(in[RATE], complement(u, in[BETA1_POWER])),
                                         DIV(in[MEAN], ADD(in[NORM], in[EPSILON]))));
}

#define AS_RULE(id, rule, gradient) {rule, gradient},
static const struct UpdateRule {
    void (*apply)(Update *u, Term *in);
    int gradient;
} rules[] = {UPDATE_RULES(AS_RULE)};

static bool read_option(NodeReader reader, const struct UpdateRule *rule) {
    if (rule->apply == adagrad) return node_int(reader, "update_slots", true);
    return node_int(reader, rule->apply == ftrl ? "multiply_linear_by_lr" : "use_nesterov", false);
}

static bool is_written(const ModelNode *node, int input) {
    return node->op->writes >> input & 1;
}

/* Dense */

Node *tf_apply(Lowering *lowering) {
    const struct UpdateRule *rule = &rules[variant_of(lowering)];
    Update update = {lowering->graph, .count = lowering->input_count,
                     .option = read_option(READER(lowering), rule)};
    for (int i = 0; i < update.count; i++) {
        Node *x = lowering->inputs[i];
        if (is_written(lowering->node, i) || i == rule->gradient
                ? !tf_expect_like(lowering, x, lowering->inputs[VARIABLE], "a gradient or a moment")
                : !tf_expect_rank(lowering, x, 0, "a hyperparameter"))
            return NULL;
        update.in[i].node = op_widen(lowering->graph, x);
    }
    rule->apply(&update, update.in);
    for (int i = 0; is_written(lowering->node, i); i++)
        lowering->updates[i] = op_cast_like(lowering->graph, update.in[i].node, lowering->inputs[i]);
    return lowering->updates[VARIABLE];
}

/* Sparse */

typedef struct SparseUpdate {
    const Hosting *hosting;
    const struct UpdateRule *rule;
    const int64_t *rows; /* by entry of the gradient */
    int64_t count, width;
    bool option;
    double scalars[MOST_OPERANDS];
} SparseUpdate;

/* The same columns of several rows, which fill at most one block. */
typedef struct RowBlock {
    int64_t entries[MOST_BLOCK_ROWS], rows[MOST_BLOCK_ROWS];
    int64_t count, column, length;
} RowBlock;

/* Narrow floats are worked on as float32. */
static void move_block(const Tensor *tensor, const int64_t *rows, const RowBlock *part, Elements *block,
                       bool stores) {
    DType dtype = tensor->dtype;
    int64_t size = dtype_size(dtype), width = row_length(&tensor->shape), bytes = part->length * size;
    for (int64_t k = 0; k < part->count; k++) {
        char *row = (char *)tensor->data + (rows[k] * width + part->column) * size,
             *own = (char *)block + k * bytes;
        if (size >= (int64_t)sizeof(float)) {
            copy_run(stores ? row : own, stores ? own : row, bytes);
            continue;
        }
        float *floats = block->floats + k * part->length;
        for (int64_t i = 0; stores && i < part->length; i++)
            scalar_store(dtype, row, i, scalar_from_double(dtype, floats[i]));
        for (int64_t i = 0; !stores && i < part->length; i++)
            floats[i] = (float)scalar_to_double(dtype, scalar_load(dtype, row, i));
    }
}

static void update_rows(const SparseUpdate *job, const Update *start, RowBlock *part) {
    const Tensor *const *inputs = job->hosting->inputs;
    const ModelNode *node = job->hosting->node;
    for (part->column = 0; part->count && part->column < job->width; part->column += BLOCK_LENGTH) {
        Update update = *start;
        part->length = MIN(BLOCK_LENGTH, job->width - part->column);
        move_block(inputs[job->rule->gradient], part->entries, part, update.in[job->rule->gradient].block,
                   false);
        for (int i = 0; is_written(node, i); i++)
            move_block(inputs[i], part->rows, part, update.in[i].block, false);
        job->rule->apply(&update, update.in);
        for (int i = 0; is_written(node, i); i++)
            move_block(inputs[i], part->rows, part, update.in[i].block, true);
    }
    part->count = 0;
}

/* A row that is named twice is updated twice. So the threads share the rows by classes of their numbers, and
 * a block ends before a row that it may have. */
enum { ROW_CLASSES = 64, HASH_BITS = 11 };

static bool is_among(int64_t row, int64_t first_class, int64_t end) {
    return (uint64_t)row % ROW_CLASSES - (uint64_t)first_class < (uint64_t)(end - first_class);
}

static void update_classes(void *argument, int64_t first, int64_t end) {
    const SparseUpdate *job = argument;
    const Hosting *hosting = job->hosting;
    DType dtype = hosting->inputs[VARIABLE]->dtype;
    Elements blocks[MOST_TERMS];
    Update start = {.next_block = blocks,
                    .is_double = dtype == FUSEL_FLOAT64,
                    .count = hosting->input_count - 1,
                    .option = job->option};
    for (int i = 0; i < start.count; i++) start.in[i] = filled_block(&start, job->scalars[i]);
    int64_t most = CLAMP(BLOCK_LENGTH / job->width, 1, MOST_BLOCK_ROWS),
            bytes = job->width * dtype_size(dtype);
    RowBlock part = {0};
    uint16_t last_blocks[1 << HASH_BITS] = {0}, block = 1; /* by a row's hash */
    for (int64_t entry = -ROWS_AHEAD; entry < job->count; entry++) {
        int64_t ahead = job->rows[MIN(entry + ROWS_AHEAD, job->count - 1)], row = job->rows[MAX(entry, 0)];
        for (int i = 0; is_written(hosting->node, i); i++)
            prefetch_row((const char *)hosting->inputs[i]->data + is_among(ahead, first, end) * ahead * bytes,
                         bytes);
        if (entry < 0) continue;
        uint16_t *last_block = &last_blocks[hash_word(0, (uint64_t)row) >> (64 - HASH_BITS)];
        if (*last_block == block || part.count == most) {
            update_rows(job, &start, &part);
            block++;
        }
        *last_block = block;
        part.entries[part.count] = entry;
        part.rows[part.count] = row;
        part.count += is_among(row, first, end);
    }
    update_rows(job, &start, &part);
}

/* Checks all before anything is written. */
static bool begin_update(Hosting *hosting, SparseUpdate *job) {
    const Tensor *variable = hosting->inputs[VARIABLE];
    Shape gradient = variable->shape;
    if (!dtype_is(variable->dtype, KIND_FLOAT) || !gradient.rank)
        return host_fail(hosting, "its variable has no rows of floats");
    job->count = gradient.dims[0] = tensor_count(hosting->inputs[job->rule->gradient + 1]);
    job->width = row_length(&gradient);
    for (int64_t i = 0; i < job->count; i++)
        if (job->rows[i] < 0 || job->rows[i] >= variable->shape.dims[0])
            return host_fail(hosting, "index %" PRId64 " is out of range for %" PRId64 " rows", job->rows[i],
                             variable->shape.dims[0]);
    for (int i = 0; i < hosting->input_count - 1; i++) {
        int input = i + (i > job->rule->gradient);
        const Shape *shape = is_written(hosting->node, i) ? &variable->shape
                             : i == job->rule->gradient   ? &gradient
                                                          : &(Shape){0};
        job->scalars[i] = 1;
        if (!host_expect_like(hosting, input, variable->dtype, shape) ||
            (!shape->rank && !host_float(hosting, input, &job->scalars[i])))
            return false;
    }
    return true;
}

bool tf_apply_to_rows(Hosting *hosting) {
    const struct UpdateRule *rule = &rules[hosting->node->op->variant];
    SparseUpdate job = {hosting, rule, host_indices(hosting, rule->gradient + 1, 1),
                        .option = read_option(READER(hosting), rule)};
    if (!job.rows || !begin_update(hosting, &job)) return false;
    if (job.width && job.count) host_share(hosting, ROW_CLASSES, job.count * job.width, update_classes, &job);
    if (hosting->output_count) host_forward(hosting, 0, VARIABLE, 0, &hosting->inputs[VARIABLE]->shape);
    return true;
}
