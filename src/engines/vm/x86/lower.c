/* Turns a chain's steps into the operations of a body, and the body into an instruction of the vm. */
#include <math.h>

#include "base/numbers.h"
#include "engines/vm/machine_code.h"
#include "engines/vm/x86/builder.h"
#include "graph/vector_forms.h"

enum {
    MOST_STEPS = 48,
    WIDEST_STRIDE = 32, /* in bytes; a dense copy, which can transpose, is better for a wider one */
    FARTHEST_STRIDE = 1 << 30,
    NONE = -1,
};

typedef struct BodyBuilder {
    Chain *chain;
    X86Body *body;
    int access_count;
    const VmValue *accesses[MOST_BODY_ACCESSES];
    /* By step: its value in a register, and for a half-precision one the float32 that it rounds. */
    struct Lowered {
        int value, unrounded;
    } * by_step;
} BodyBuilder;

bool loop_suits_machine_code(const VmCompiler *compiler) {
    const Nest *nest = &compiler->program->nest;
    const StepList *computed = &compiler->loop->computed;
    int64_t fewest_elements = compiler->target->core_elements / 8; /* that repay the time to write code */
    return compiler->loops->has_machine_code && computed->count <= MOST_STEPS && computed->items[0]->span &&
           axes_volume(nest->extents, ALL_AXES(nest->axis_count)) >= fewest_elements;
}

bool machine_code_has_masks(const Chain *chain) {
    return chain->loops->lanes == AVX512_LANES;
}

bool machine_code_reads(const VmValue *value, AxisSet run) {
    int64_t stride = value->strides[last_axis(run)];
    if (stride && stride != value->size && (value->size != 4 || magnitude(stride) > WIDEST_STRIDE))
        return false;
    FOR_EACH_AXIS_INNER_FIRST (axis, run) {
        if (value->strides[axis] != stride) return false;
        stride *= value->extents[axis];
    }
    return true;
}

bool machine_code_gathers(const Chain *chain, const Step *gather) {
    const VmValue *table = note_of(chain->compiler, gather)->tensor;
    return value_is_dense_on(table, chain->run) && value_is_constant_on(table, table->span & ~chain->run) &&
           value_is_constant_on(note_of(chain->compiler, gather->operands[0])->value, chain->run) &&
           magnitude(gather->index_stride) <= FARTHEST_STRIDE / table->size;
}

static int add_access(BodyBuilder *b, const VmValue *value) {
    b->body->too_large |= !value || b->access_count == MOST_BODY_ACCESSES;
    if (b->body->too_large) return 0;
    b->accesses[b->access_count] = value;
    return b->access_count++;
}

/* Steps */

static int read_input(BodyBuilder *b, const Step *input) {
    VmCompiler *compiler = b->chain->compiler;
    const Step *source = step_source(input);
    if (source->kind == STEP_SCALAR && dtype_size(input->dtype) == 4)
        return constant(b->body, (uint32_t)source->scalar.bits);
    const VmValue *value = note_of(compiler, input)->value;
    if (!machine_code_reads(value, b->chain->run)) value = input_dense_on(compiler, input, b->chain->run);
    bool repeatable = value && !b->chain->overwrites &&
                      (value_is_dense_on(value, b->chain->run) || value_is_constant_on(value, b->chain->run));
    int read = add(b->body, (Operation){OPERATION_READ, .access = add_access(b, value), .dtype = input->dtype,
                                        .repeatable = repeatable});
    if (input->dtype == FUSEL_BOOL) return compare_integers(b->body, VPCMPGTD, read, constant(b->body, 0));
    if (input->dtype == FUSEL_INT8)
        return with_constant(b->body, VPSUBD, with_constant(b->body, VXORPS, read, 0x80), 0x80);
    return read;
}

/* Looking ahead reads past the last index. So they must lie in the scratch, with more of it after them. */
static int read_gathered(BodyBuilder *b, const Step *gather) {
    VmCompiler *compiler = b->chain->compiler;
    Operation read = {OPERATION_READ, .dtype = gather->dtype};
    if (!machine_code_gathers(b->chain, gather)) {
        read.access = add_access(b, gathered_copy(compiler, gather));
        return add(b->body, read);
    }
    const VmValue *table = note_of(compiler, gather)->tensor;
    const VmValue *indices = note_of(compiler, gather->operands[0])->value;
    if (indices->base == BASE_SCRATCH && gather_misses_cache(compiler, gather)) {
        read.gather.ahead = rows_to_prefetch(value_count(table, b->chain->run) * table->size);
        value_for_rows(compiler, b->chain->shape, table->span, read.gather.ahead * (int)sizeof(int64_t));
    }
    read.access = add_access(b, table);
    read.gather.indices = add_access(b, indices);
    read.gather.stride = gather->index_stride * table->size;
    return add(b->body, read);
}

/* What is rounded to half precision is made exact only for a step that reads it. */
static int value_of(BodyBuilder *b, const Step *step) {
    struct Lowered *lowered = &b->by_step[step->index];
    if (lowered->value != NONE) return lowered->value;
    if (lowered->unrounded == NONE) return lowered->value = read_input(b, step);
    if (step->dtype == FUSEL_FLOAT16)
        return lowered->value = unary(b->body, VCVTPH2PS, lowered->unrounded, 0);
    return lowered->value = with_constant(b->body, VANDPS, lowered->unrounded, 0xffff0000);
}

/* Its NaNs are quiet. */
static bool is_arithmetic(const BodyBuilder *b, const Step *step) {
    return chain_computes(b->chain, step) && (step->prim == PRIM_ADD || step->prim == PRIM_SUB ||
                                              step->prim == PRIM_MUL || step->prim == PRIM_DIV);
}

/* Whether the lower half of any NaN of it is zero, so that rounding carries nothing into the upper. */
static bool has_short_nans(const Step *step) {
    const Step *source = step_source(step);
    if (source->kind == STEP_SCALAR) return !isnan(source->scalar.as_FLOAT32);
    return source->kind == STEP_COMPUTE && source->prim == PRIM_CAST &&
           source->operands[0]->dtype == FUSEL_BFLOAT16;
}

/* What rounds the upper half of each lane to even, when it is added. */
static int rounding_carry(X86Body *body, int x) {
    int last_place = constant(body, 0x10000);
    if (has_masks(body)) {
        int half = constant(body, 0x8000), less = constant(body, 0x7fff);
        return blend(body, compare_integers(body, VPTESTMD, x, last_place), half, less);
    }
    int odd = binary(body, VANDPS, x, last_place);
    return with_constant(body, VPADDD, compare_integers(body, VPCMPEQD, odd, constant(body, 0)), 0x8000);
}

/* The upper half of each lane is the nearest bfloat16. */
static int carry_to_bfloat16(BodyBuilder *b, const Step *operand) {
    int x = value_of(b, operand), carry = rounding_carry(b->body, x);
    if (!is_arithmetic(b, operand)) {
        int carried = binary(b->body, VPADDD, x, carry), quiet = with_constant(b->body, VORPS, x, 0x400000);
        return blend(b->body, compare(b->body, COMPARE_UNORDERED, x, x), quiet, carried);
    }
    bool spares_nans = has_short_nans(operand->operands[0]) && has_short_nans(operand->operands[1]);
    return (spares_nans ? binary : unless_nan)(b->body, VPADDD, x, carry);
}

/* A maximum gives its second operand for a NaN, which suits a lowest value of 0. The conversion can round
 * too. */
static int clamp_to_byte(BodyBuilder *b, const Step *operand, DType dtype) {
    bool rounds = chain_computes(b->chain, operand) && operand->prim == PRIM_ROUND;
    int x = value_of(b, rounds ? operand->operands[0] : operand);
    if (dtype == FUSEL_INT8) x = zero_unless(b->body, compare(b->body, COMPARE_ORDERED, x, x), x);
    x = with_constant(b->body, VMAXPS, x,
                      (uint32_t)scalar_from_double(FUSEL_FLOAT32, dtype_extreme(dtype, -1)).bits);
    x = with_constant(b->body, VMINPS, x,
                      (uint32_t)scalar_from_double(FUSEL_FLOAT32, dtype_extreme(dtype, 1)).bits);
    return unary(b->body, rounds ? VCVTPS2DQ : VCVTTPS2DQ, x, 0);
}

static void lower_cast(BodyBuilder *b, const Step *step) {
    const Step *operand = step->operands[0];
    struct Lowered *lowered = &b->by_step[step->index];
    int x = value_of(b, operand);
    if (step->dtype == FUSEL_FLOAT16)
        lowered->unrounded = add(b->body, (Operation){OPERATION_NARROW, .operand_count = 1, .operands = {x}});
    else if (step->dtype == FUSEL_BFLOAT16)
        lowered->unrounded = carry_to_bfloat16(b, operand);
    else if (dtype_is_byte(step->dtype))
        lowered->value = clamp_to_byte(b, operand, step->dtype);
    else if (operand->dtype == FUSEL_BOOL)
        lowered->value = with_constant(b->body, VANDPS, x, step->dtype == FUSEL_INT32 ? 1 : 0x3f800000);
    else
        lowered->value = step->dtype == FUSEL_FLOAT32 && dtype_is(operand->dtype, KIND_INTEGER)
                             ? unary(b->body, VCVTDQ2PS, x, 0)
                             : x;
}

/* By primitive, for those that are one instruction. */
static const VectorOpcode float_opcodes[PRIM_COUNT] = {
    [PRIM_ADD] = VADDPS, [PRIM_SUB] = VSUBPS, [PRIM_MUL] = VMULPS,
    [PRIM_DIV] = VDIVPS, [PRIM_MIN] = VMINPS, [PRIM_MAX] = VMAXPS};
static const VectorOpcode integer_opcodes[PRIM_COUNT] = {
    [PRIM_ADD] = VPADDD,  [PRIM_SUB] = VPSUBD, [PRIM_MUL] = VPMULLD, [PRIM_MIN] = VPMINSD,
    [PRIM_MAX] = VPMAXSD, [PRIM_AND] = VANDPS, [PRIM_OR] = VORPS,    [PRIM_XOR] = VXORPS};

static int lower_floats(BodyBuilder *b, Prim prim, int x, int y) {
    static const int immediates[PRIM_COUNT] = {
        [PRIM_FLOOR] = ROUND_DOWN,    [PRIM_CEIL] = ROUND_UP,
        [PRIM_TRUNC] = ROUND_TO_ZERO, [PRIM_ROUND] = ROUND_TO_EVEN,
        [PRIM_EQUAL] = COMPARE_EQUAL, [PRIM_NOT_EQUAL] = COMPARE_NOT_EQUAL,
        [PRIM_LESS] = COMPARE_LESS,   [PRIM_LESS_EQUAL] = COMPARE_LESS_EQUAL};
    if (prim_info[prim].traits & TRAIT_YIELDS_BOOL) return compare(b->body, immediates[prim], x, y);
    if (prim_is_polynomial(prim)) return add_polynomial(b->body, prim, x);
    if (immediates[prim]) return unary(b->body, VROUNDPS, x, immediates[prim]);
    if (prim == PRIM_NEG) return with_constant(b->body, VXORPS, x, 0x80000000);
    if (prim == PRIM_ABS) return with_constant(b->body, VANDPS, x, 0x7fffffff);
    if (prim == PRIM_SQRT) return unary(b->body, VSQRTPS, x, 0);
    b->body->too_large |= !float_opcodes[prim];
    return (prim == PRIM_MIN || prim == PRIM_MAX ? unless_nan : binary)(b->body, float_opcodes[prim], x, y);
}

/* Masks too. */
static int lower_integers(BodyBuilder *b, Prim prim, int x, int y) {
    if (prim == PRIM_NOT) return with_constant(b->body, VXORPS, x, UINT32_MAX);
    if (prim == PRIM_NOT_EQUAL)
        return with_constant(b->body, VXORPS, compare_integers(b->body, VPCMPEQD, x, y), UINT32_MAX);
    if (prim == PRIM_LESS_EQUAL)
        return with_constant(b->body, VXORPS, compare_integers(b->body, VPCMPGTD, x, y), UINT32_MAX);
    if (prim == PRIM_EQUAL) return compare_integers(b->body, VPCMPEQD, x, y);
    if (prim == PRIM_LESS) return compare_integers(b->body, VPCMPGTD, y, x);
    b->body->too_large |= !integer_opcodes[prim];
    return binary(b->body, integer_opcodes[prim], x, y);
}

static void lower_step(BodyBuilder *b, const Step *step) {
    if (step->kind == STEP_GATHER) {
        b->by_step[step->index].value = read_gathered(b, step);
        return;
    }
    if (step->prim == PRIM_CAST) {
        lower_cast(b, step);
        return;
    }
    int x[3] = {0};
    for (int k = 0; k < step->operand_count; k++) x[k] = value_of(b, step->operands[k]);
    b->by_step[step->index].value = step->prim == PRIM_SELECT ? blend(b->body, x[0], x[1], x[2])
                                    : step->operands[0]->dtype == FUSEL_FLOAT32
                                        ? lower_floats(b, step->prim, x[0], x[1])
                                        : lower_integers(b, step->prim, x[0], x[1]);
}

/* As a write takes it; see MoveWriter. */
static int stored_form(BodyBuilder *b, const Step *step) {
    const struct Lowered *lowered = &b->by_step[step->index];
    if (step->dtype == FUSEL_INT8) return with_constant(b->body, VANDPS, lowered->value, 0xff);
    if (step->dtype == FUSEL_FLOAT16) return lowered->unrounded;
    if (step->dtype == FUSEL_BFLOAT16)
        return has_masks(b->body) ? lowered->unrounded : shift(b->body, SHIFT_RIGHT, lowered->unrounded, 16);
    return step->dtype == FUSEL_BOOL ? shift(b->body, SHIFT_RIGHT, lowered->value, 31) : lowered->value;
}

static void lower_output(BodyBuilder *b, const ChainOutput *output) {
    static const OperationKind kinds[] = {[OUTPUT_STORE] = OPERATION_WRITE,
                                          [OUTPUT_FOLD] = OPERATION_FOLD,
                                          [OUTPUT_ACCUMULATE] = OPERATION_ACCUMULATE};
    DType dtype = output->value->dtype;
    Operation operation = {kinds[output->kind], .operand_count = 1,
                           .operands = {stored_form(b, output->value)}, .access = add_access(b, output->to),
                           .dtype = dtype};
    if (output->kind == OUTPUT_FOLD) {
        operation.opcode = (dtype == FUSEL_FLOAT32 ? float_opcodes : integer_opcodes)[output->combine];
        operation.bits = (uint32_t)prim_identity(output->combine, dtype).bits;
    }
    add(b->body, operation);
}

/* What the loop overwrites is read before anything is written. */
static void build_body(BodyBuilder *b) {
    const Chain *chain = b->chain;
    const Loop *loop = chain->compiler->loop;
    for (int i = 0; i < loop->inputs.count; i++)
        b->by_step[loop->inputs.items[i]->index] = (struct Lowered){NONE, NONE};
    for (int i = 0; i < loop->computed.count; i++) {
        const Step *step = loop->computed.items[i];
        b->by_step[step->index] = (struct Lowered){NONE, NONE};
        for (int k = 0; chain->overwrites && k < step->operand_count; k++)
            if (load_is_overwritten(chain->compiler, step->operands[k])) value_of(b, step->operands[k]);
    }
    for (int i = 0; i < loop->computed.count; i++) {
        lower_step(b, loop->computed.items[i]);
        for (int k = 0; k < chain->outputs.count; k++)
            if (chain->outputs.items[k].value == loop->computed.items[i])
                lower_output(b, &chain->outputs.items[k]);
    }
}

/* The instruction */

/* Each must fit the 32 bits that an instruction has for it. */
static bool strides_fit(const BodyBuilder *b) {
    for (int i = 0; i < b->access_count; i++)
        FOR_EACH_AXIS (axis, b->chain->shape->span)
            if (magnitude(b->accesses[i]->strides[axis]) > FARTHEST_STRIDE) return false;
    return value_count(b->chain->shape, b->chain->shape->span) <= FARTHEST_STRIDE / WIDEST_STRIDE;
}

/* Whether each row of each access that streams is whole vectors, if the first starts on one. */
static bool rows_stay_aligned(const Instruction *instruction, int64_t lanes) {
    bool aligned = true;
    for (const Access *access = instruction->accesses;
         access < instruction->accesses + instruction->access_count; access++) {
        int64_t row = instruction->loops[COLUMNS].axis < 0 ? instruction->loops[COLUMNS].scale : 0;
        if (access->streams) aligned &= (access->row_stride | row * access->column_stride) % (4 * lanes) == 0;
    }
    return aligned;
}

static void write_functions(const VmCompiler *compiler, const UnwrittenCode *code) {
    Assembler *as = compiler->machine_code->assembler;
    Instruction *instruction = unwritten_instruction(compiler, code);
    Extent columns = instruction->loops[COLUMNS];
    Sweep sweep = {instruction,         columns.axis < 0 ? columns.scale : 0,
                   code->overwrites,    .takes_pieces = instruction->prefetch_interval != 0,
                   code->stretch_count, code->stretches};
    bool streams = instruction->bounce.run;
    bool cuts_rows = streams && instruction->bounce.loop == COLUMNS;
    instruction->rows_stay_aligned = streams && rows_stay_aligned(instruction, as->lanes);
    if (cuts_rows) sweep.columns = 0;
    if (cuts_rows || instruction->rows_stay_aligned) {
        Sweep direct = sweep;
        direct.streams = true;
        instruction->streaming_entry = write_function(as, code->body, &direct);
    }
    instruction->entry = write_function(as, code->body, &sweep);
}

bool write_machine_code(VmCompiler *compiler) {
    for (int i = 0; i < compiler->unwritten.count; i++)
        write_functions(compiler, &compiler->unwritten.items[i]);
    return context_ok(compiler->cx);
}

static bool keep_body(const BodyBuilder *b) {
    VmCompiler *compiler = b->chain->compiler;
    Section section = section_of(b->chain->shape);
    X86Body *body = context_copy(compiler->work, b->body, 1, sizeof *body);
    if (body)
        body->operations =
            context_copy(compiler->work, body->operations, (size_t)body->count, sizeof(Operation));
    return body && body->operations &&
           LIST_PUSH(compiler->work, compiler->unwritten,
                     (UnwrittenCode){section, compiler->code->sections[section].count - 1, body,
                                     .overwrites = b->chain->overwrites});
}

static bool emit_body(BodyBuilder *b) {
    const Chain *chain = b->chain;
    VmCompiler *compiler = chain->compiler;
    LoopOrder walk;
    walk_values(&walk, chain->shape, b->accesses, b->access_count);
    Instruction *instruction =
        emit(compiler, section_of(chain->shape), run_machine_code, &walk, b->accesses, b->access_count);
    if (!instruction) return false;
    bool streams = false;
    for (const Operation *operation = b->body->operations; operation < b->body->operations + b->body->count;
         operation++) {
        if (operation->kind < OPERATION_WRITE) continue;
        Access *access = &instruction->accesses[operation->access];
        access->written = true;
        access->accumulates = operation->kind == OPERATION_ACCUMULATE;
        access->streams = b->accesses[operation->access]->streams && dtype_size(operation->dtype) > 1;
        streams |= access->streams;
    }
    instruction->machine_code = compiler->machine_code;
    int64_t columns = full_length(compiler, walk.loops[COLUMNS].extent);
    instruction->layered = !streams && walk.count > LAYERS;
    if (streams) plan_bounce(compiler, instruction, call_machine_code, !chain->reduces);
    instruction->vectors =
        value_count(chain->shape, chain->shape->span) / columns * ceil_div(columns, b->body->lanes);
    instruction->cost = instruction->vectors * (b->body->count + (streams ? 9 : 0)) / 3;
    return keep_body(b);
}

bool emit_machine_code(Chain *chain, bool *emitted) {
    struct Lowered by_step[chain->compiler->program->nest.steps.count];
    Operation operations[MOST_OPERATIONS];
    X86Body body = {.lanes = chain->loops->lanes, .operations = operations};
    BodyBuilder b = {chain, &body, .by_step = by_step};
    build_body(&b);
    if (body.spill_count)
        body.spill_access = add_access(&b, value_for_rows(chain->compiler, chain->shape, chain->shape->span,
                                                          body.spill_count * SPILL_BYTES));
    if (!context_ok(chain->compiler->cx)) return false;
    *emitted = !body.too_large && strides_fit(&b) && fits_registers(&body);
    return !*emitted || emit_body(&b);
}
