/* Gives each value of a body a vector register, from the operation that sets it to the last that reads it. */
#include "base/numbers.h"
#include "engines/vm/x86/body.h"

static bool has_result(const Operation *operation) {
    return operation->kind < OPERATION_WRITE;
}

/* Each operand may be a constant that has no register of its own. */
static int temporaries(const X86Body *body) {
    return has_masks(body) ? MOST_OPERANDS : 2;
}

static int usable_registers(const X86Body *body) {
    return (has_masks(body) ? 32 : 16) - temporaries(body);
}

/* Those that live within one vector take the lowest registers. Returns how many. */
static int assign_brief_registers(X86Body *body) {
    int last_reader[MOST_OPERATIONS], count = 0;
    for (int i = 0; i < body->count; i++) {
        last_reader[i] = i;
        for (int k = 0; k < body->operations[i].operand_count && body->operations[i].scope != SCOPE_NEVER;
             k++)
            last_reader[body->operations[i].operands[k]] = i;
    }
    uint64_t taken = (UINT64_C(1) << temporaries(body)) - 1;
    for (int i = 0; i < body->count && count <= usable_registers(body); i++) {
        Operation *operation = &body->operations[i];
        for (int k = 0; k < operation->operand_count; k++) {
            const Operation *operand = &body->operations[operation->operands[k]];
            if (operand->scope == SCOPE_VECTOR && last_reader[operation->operands[k]] == i)
                taken &= ~(UINT64_C(1) << operand->reg);
        }
        if (!has_result(operation) || operation->scope != SCOPE_VECTOR) continue;
        operation->reg = __builtin_ctzll(~taken);
        if (last_reader[i] > i) taken |= UINT64_C(1) << operation->reg;
        count = MAX(count, operation->reg + 1 - temporaries(body));
    }
    return count;
}

static int least_registers(const Operation *operation) {
    if (operation->kind == OPERATION_FOLD) return 2 + fold_tracks_nans(operation);
    return operation->kind == OPERATION_ACCUMULATE;
}

/* What nothing reads is left out, as a comparison is that guards have taken over. */
static void set_narrowest_scopes(X86Body *body) {
    bool is_read[MOST_OPERATIONS] = {0};
    for (int i = body->count - 1; i >= 0; i--) {
        Operation *operation = &body->operations[i];
        bool needed = is_read[i] || !has_result(operation) || operation->spill;
        operation->scope = !needed                                 ? SCOPE_NEVER
                           : operation->kind == OPERATION_CONSTANT ? SCOPE_USE
                                                                   : SCOPE_VECTOR;
        operation->register_count = least_registers(operation);
        operation->held = false, operation->divisor_mask = 0;
        for (int k = 0; needed && k < operation->operand_count; k++) is_read[operation->operands[k]] = true;
    }
}

static int spare_registers(X86Body *body) {
    set_narrowest_scopes(body);
    body->registers_apart = assign_brief_registers(body);
    int spare = usable_registers(body) - body->registers_apart;
    for (int i = 0; i < body->count; i++) spare -= body->operations[i].register_count;
    return spare;
}

bool fits_registers(X86Body *body) {
    return spare_registers(body) >= 0;
}

static Scope widest_scope(const Operation *operation, const Sweep *sweep) {
    if (operation->kind == OPERATION_CONSTANT) return SCOPE_PLANE;
    if (operation->kind != OPERATION_READ || operation->spill) return SCOPE_VECTOR;
    const Access *access = &sweep->instruction->accesses[operation->access];
    return access->column_stride ? SCOPE_VECTOR : access->row_stride ? SCOPE_ROW : SCOPE_PLANE;
}

/* Returns the registers that are still spare. */
static int hold_reciprocals(X86Body *body, const Sweep *sweep, int spare) {
    int mask = TAIL_MASK + 1;
    for (int i = 0; i < body->count && spare >= 2 && mask < MASK_REGISTERS; i++) {
        if (body->operations[i].kind != OPERATION_BINARY || body->operations[i].opcode != VDIVPS) continue;
        Operation *divisor = &body->operations[body->operations[i].operands[1]];
        if (divisor->divisor_mask || widest_scope(divisor, sweep) == SCOPE_VECTOR) continue;
        divisor->scope = widest_scope(divisor, sweep);
        divisor->divisor_mask = mask++;
        spare -= divisor->register_count = 2;
    }
    return spare;
}

/* The row must be written out whole, and end with a vector. */
static void hold_rows(X86Body *body, const Sweep *sweep, int spare) {
    int64_t registers = sweep->columns / body->lanes + 1;
    if (!sweep->columns || registers > BLOCK_VECTORS ||
        (!has_masks(body) && (sweep->overwrites || registers == 1)))
        return;
    for (Operation *read = body->operations; read < body->operations + body->count && spare >= registers;
         read++) {
        if (read->kind != OPERATION_READ || read->scope != SCOPE_VECTOR || read->spill || read->gather.stride)
            continue;
        const Access *access = &sweep->instruction->accesses[read->access];
        if (access->row_stride || !access->column_stride) continue;
        read->scope = SCOPE_PLANE, read->held = true;
        spare -= read->register_count = (int)registers;
    }
}

/* A sum in memory waits for its own store, which shows in a short row. So those come first. */
void assign_registers(X86Body *body, const Sweep *sweep) {
    enum { MOST_VECTORS_HELD = 6, SHORT_BODY = 12 };
    int spare = spare_registers(body), vectors = (int)(MIN(sweep->columns, INT16_MAX) / body->lanes);
    Operation *operations = body->operations, *end = operations + body->count;
    for (Operation *sum = operations; vectors <= MOST_VECTORS_HELD && sum < end; sum++) {
        int more = sum->kind == OPERATION_ACCUMULATE && !sweep->overwrites ? MIN(vectors, spare) : 0;
        sum->register_count += more;
        spare -= more;
    }
    if (has_masks(body)) spare = hold_reciprocals(body, sweep, spare);
    int wanted = body->count > SHORT_BODY ? body->lanes / 2 : 1;
    if (sweep->columns && !sweep->overwrites && vectors) wanted = MIN(wanted, vectors + 1);
    for (body->abreast = 1; body->abreast < wanted && spare >= body->registers_apart; body->abreast++)
        spare -= body->registers_apart;
    for (Operation *operation = operations; spare > 0 && operation < end; operation++) {
        if (operation->scope == SCOPE_NEVER || operation->divisor_mask) continue;
        operation->scope = widest_scope(operation, sweep);
        operation->register_count += operation->scope != SCOPE_VECTOR;
        spare -= operation->scope != SCOPE_VECTOR;
    }
    hold_rows(body, sweep, spare);
    body->registers_apart = assign_brief_registers(body);
    int next = temporaries(body) + body->abreast * body->registers_apart;
    for (Operation *operation = operations; operation < end; next += operation++->register_count)
        if (operation->register_count) operation->reg = next;
}
