/* Writes a body's operations for some vectors of a row. */
#include "base/numbers.h"
#include "engines/vm/x86/body.h"

/* A vector loaded from the table of masks, this many words on and `n` more, has: */
enum { LAST_LANES = 0 /* its last n lanes set */, LANE_FROM_END = 15 /* only the nth from the end */ };

void write_pool(FunctionWriter *w) {
    bool folds = false, widens = false;
    for (int i = 0; i < w->body->count; i++) {
        folds |= w->body->operations[i].kind == OPERATION_FOLD;
        widens |= w->body->operations[i].dtype == FUSEL_BFLOAT16;
    }
    x86_align(w->as, widens ? 4 * X86_LANES : 4);
    /* The bytes to pick, for each lane to have its bfloat16 above two of zeros. */
    w->widening_at = x86_here(w->as);
    for (uint32_t i = 0; widens && i < X86_LANES; i++) x86_word(w->as, 0x01008080 + i * 0x02020000);
    w->masks_at = x86_here(w->as);
    for (int i = 0; folds && i < 4 * X86_LANES; i++)
        x86_word(w->as, i / X86_LANES == 1 || i == LANE_FROM_END + X86_LANES ? UINT32_MAX : 0);
    for (Operation *operation = w->body->operations; operation < w->body->operations + w->body->count;
         operation++)
        if (operation->kind == OPERATION_CONSTANT || operation->kind == OPERATION_FOLD)
            operation->constant_at = x86_word(w->as, operation->bits);
}

X86Operand access_address(FunctionWriter *w, int access, RowVector spot, int64_t beyond) {
    int64_t stride = w->sweep->instruction->accesses[access].column_stride;
    X86Operand row = w->rows[access];
    if (row.kind != IN_REGISTER) x86_integer(w->as, X86_LOAD, RAX, row);
    X86Operand address =
        x86_memory(row.kind == IN_REGISTER ? (Gpr)row.base : RAX, spot.column * stride + beyond);
    if (!spot.indexed || !stride) return address;
    bool scales = stride == 1 || stride == 2 || stride == 4 || stride == 8;
    if (!scales) x86_multiply(w->as, RDX, x86_register(COLUMN), stride);
    address.index = scales ? COLUMN : RDX;
    address.scale = scales ? (int)stride : 1;
    return address;
}

static X86Operand moved(X86Operand address, int64_t bytes) {
    address.offset += (int32_t)bytes;
    return address;
}

/* Elements that lie two or three apart are picked, two at a time, from quads that reach no further than they
 * do. Any others are loaded one by one. */
static void read_strided(Assembler *as, int reg, X86Operand first, int64_t stride) {
    if (stride == 8 || stride == 12) {
        const int quads[] = {reg, FIRST_TEMPORARY};
        for (int i = 0; i < 2; i++) {
            X86Operand low = moved(first, i * (3 * stride - 12));
            x86_vector(as, VMOVUPS | VEX_128, quads[i], 0, low, 0);
            x86_vector(as, VINSERTF128, quads[i], quads[i], moved(low, 4 * stride), 1);
        }
        x86_vector(as, VSHUFPS, reg, reg, x86_register(FIRST_TEMPORARY), stride == 8 ? 0xd8 : 0xcc);
        return;
    }
    x86_vector(as, VBROADCASTSS, reg, 0, first, 0);
    for (int lane = 1; lane < X86_LANES; lane++) {
        x86_vector(as, VBROADCASTSS, FIRST_TEMPORARY, 0, moved(first, lane * stride), 0);
        x86_vector(as, VBLENDPS, reg, reg, x86_register(FIRST_TEMPORARY), 1 << lane);
    }
}

/* A byte ends in the low bits of its lane, and a half as the float32 of the same value. */
static void write_read(FunctionWriter *w, const Operation *read, int reg, RowVector spot) {
    int64_t stride = w->sweep->instruction->accesses[read->access].column_stride;
    int size = dtype_size(read->dtype);
    X86Operand from = access_address(w, read->access, spot, 0);
    bool single = !stride || spot.lanes == LANES_ONE;
    if (read->dtype == FUSEL_BFLOAT16) {
        x86_vector(w->as, single ? VPBROADCASTW & ~VEX_128 : VBROADCASTF128, reg, 0, from, 0);
        x86_vector(w->as, VPSHUFB, reg, reg, x86_code(w->widening_at), 0);
        return;
    }
    if (single) {
        x86_vector(w->as,
                   size == 4   ? VBROADCASTSS
                   : size == 2 ? VPBROADCASTW
                               : VPBROADCASTB,
                   reg, 0, from, 0);
        from = x86_register(reg);
    } else if (stride != size) {
        read_strided(w->as, reg, from, stride);
    } else if (size == 4) {
        x86_vector(w->as, VMOVUPS, reg, 0, from, 0);
    }
    if (size < 4) x86_vector(w->as, size == 1 ? VPMOVZXBD : VCVTPH2PS, reg, 0, from, 0);
}

/* Draws the low bits of each lane together at the start of a register, and returns which. */
static int pack_lanes(Assembler *as, int reg, DType dtype) {
    const int packed = FIRST_TEMPORARY;
    if (dtype_size(dtype) == 4 || dtype == FUSEL_FLOAT16) return reg;
    x86_vector(as, VEXTRACTF128, reg, 0, x86_register(packed), 1);
    x86_vector(as, VPACKUSDW | VEX_128, packed, reg, x86_register(packed), 0);
    if (dtype_size(dtype) == 1) x86_vector(as, VPACKUSWB | VEX_128, packed, packed, x86_register(packed), 0);
    return packed;
}

static void write_write(FunctionWriter *w, const Operation *write, int reg, RowVector spot) {
    int size = dtype_size(write->dtype);
    bool streams = w->sweep->streams && w->sweep->instruction->accesses[write->access].streams;
    unsigned opcode = streams && spot.lanes == LANES_ALL ? VMOVNTPS : VMOVUPS_STORE;
    if (spot.lanes == LANES_ONE) {
        opcode = size == 4 ? VMOVSS_STORE : size == 2 ? VPEXTRW : VPEXTRB;
    } else {
        reg = pack_lanes(w->as, reg, write->dtype);
        opcode = size == 4 ? opcode : size == 2 ? opcode | VEX_128 : VMOVQ_STORE;
    }
    x86_vector(w->as, opcode, reg, 0, access_address(w, write->access, spot, 0), 0);
}

/* The lanes that hold terms, at the end of a row. */
static X86Operand mask_of_terms(FunctionWriter *w, RowVector spot) {
    int64_t columns = w->sweep->columns;
    int table = w->masks_at + 4 * (spot.lanes == LANES_LAST ? LAST_LANES : LANE_FROM_END);
    if (columns)
        return x86_code(table +
                        4 * (int)(spot.lanes == LANES_LAST ? columns % X86_LANES : columns - spot.column));
    x86_integer(w->as, X86_LEA, RAX, x86_code(table));
    x86_integer(w->as, X86_LOAD, RDX, x86_register(COLUMN_COUNT));
    if (spot.lanes == LANES_LAST)
        x86_immediate(w->as, X86_AND_NUMBER, x86_register(RDX), X86_LANES - 1);
    else
        x86_integer(w->as, X86_SUB, RDX, x86_register(COLUMN));
    return (X86Operand){.kind = IN_MEMORY, .base = RAX, .index = RDX, .scale = 4};
}

/* Puts the identity in the other lanes, and returns the register. */
static int masked_terms(FunctionWriter *w, const Operation *fold, int terms, RowVector spot) {
    if (spot.lanes == LANES_ALL) return terms;
    X86Operand mask = mask_of_terms(w, spot);
    if (fold->bits == 0) {
        x86_vector(w->as, VANDPS, FIRST_TEMPORARY, terms, mask, 0);
        return FIRST_TEMPORARY;
    }
    x86_vector(w->as, VMOVUPS, SECOND_TEMPORARY, 0, mask, 0);
    x86_vector(w->as, VBROADCASTSS, FIRST_TEMPORARY, 0, x86_code(fold->constant_at), 0);
    x86_vector(w->as, VBLENDVPS, FIRST_TEMPORARY, FIRST_TEMPORARY, x86_register(terms),
               SECOND_TEMPORARY << 4);
    return FIRST_TEMPORARY;
}

/* A minimum or maximum gives its second operand if either is NaN, so the block shows the last term's. */
static void write_fold(FunctionWriter *w, const Operation *fold, int terms, RowVector spot) {
    int block = fold->reg, nans = fold->reg + 2;
    terms = masked_terms(w, fold, terms, spot);
    if (fold_tracks_nans(fold) && spot.seeks_nans) {
        x86_vector(w->as, VCMPPS, SECOND_TEMPORARY, spot.opens_block ? terms : block, x86_register(terms),
                   COMPARE_UNORDERED);
        x86_vector(w->as, VORPS, nans, nans, x86_register(SECOND_TEMPORARY), 0);
    }
    if (spot.opens_block)
        x86_vector(w->as, VMOVAPS, block, 0, x86_register(terms), 0);
    else
        x86_vector(w->as, fold->opcode, block, block, x86_register(terms), 0);
}

static void write_accumulation(FunctionWriter *w, const Operation *sum, int terms, RowVector spot) {
    int64_t held = spot.lanes == LANES_LAST ? 0 : 1 + spot.column / X86_LANES;
    if (spot.lanes != LANES_ONE && !spot.indexed && held < sum->register_count) {
        x86_vector(w->as, VADDPS, sum->reg + (int)held, sum->reg + (int)held, x86_register(terms), 0);
        return;
    }
    X86Operand total = access_address(w, sum->access, spot, 0);
    x86_vector(w->as, spot.lanes == LANES_ONE ? VBROADCASTSS : VMOVUPS, FIRST_TEMPORARY, 0, total, 0);
    x86_vector(w->as, VADDPS, FIRST_TEMPORARY, FIRST_TEMPORARY, x86_register(terms), 0);
    x86_vector(w->as, spot.lanes == LANES_ONE ? VMOVSS_STORE : VMOVUPS_STORE, FIRST_TEMPORARY, 0, total, 0);
}

/* The instruction replaces one of its operands. */
static void write_multiply_add(Assembler *as, int reg, const int from[3]) {
    if (reg == from[2]) {
        x86_vector(as, VFMADD231PS, reg, from[0], x86_register(from[1]), 0);
        return;
    }
    if (reg != from[0] && reg != from[1]) x86_vector(as, VMOVAPS, reg, 0, x86_register(from[0]), 0);
    x86_vector(as, VFMADD213PS, reg, reg == from[1] ? from[0] : from[1], x86_register(from[2]), 0);
}

static void write_operation(FunctionWriter *w, const Operation *operation, int reg, const int from[3],
                            RowVector spot) {
    Assembler *as = w->as;
    switch (operation->kind) {
    case OPERATION_CONSTANT: x86_vector(as, VBROADCASTSS, reg, 0, x86_code(operation->constant_at), 0); break;
    case OPERATION_RELOAD: break; /* see write_abreast */
    case OPERATION_READ: write_read(w, operation, reg, spot); break;
    case OPERATION_UNARY:
        x86_vector(as, operation->opcode, reg, 0, x86_register(from[0]), operation->immediate);
        break;
    case OPERATION_BINARY:
        x86_vector(as, operation->opcode, reg, from[0], x86_register(from[1]), operation->immediate);
        break;
    case OPERATION_SHIFT: x86_shift_lanes(as, reg, from[0], operation->immediate); break;
    case OPERATION_BLEND: x86_vector(as, VBLENDVPS, reg, from[0], x86_register(from[1]), from[2] << 4); break;
    case OPERATION_MULTIPLY_ADD: write_multiply_add(as, reg, from); break;
    case OPERATION_CURVE:
        x86_vector(as, VMULPS, FIRST_TEMPORARY, from[0], x86_register(from[0]), 0);
        write_multiply_add(as, reg, (int[]){FIRST_TEMPORARY, from[1], from[0]});
        break;
    case OPERATION_NARROW: x86_vector(as, VCVTPS2PH, from[0], 0, x86_register(reg), 0); break;
    case OPERATION_WRITE: write_write(w, operation, from[0], spot); break;
    case OPERATION_FOLD: write_fold(w, operation, from[0], spot); break;
    case OPERATION_ACCUMULATE: write_accumulation(w, operation, from[0], spot); break;
    }
}

void write_invariants(FunctionWriter *w, Scope scope) {
    for (const Operation *operation = w->body->operations; operation < w->body->operations + w->body->count;
         operation++)
        if (operation->scope == scope)
            write_operation(w, operation, operation->reg, (int[3]){0}, (RowVector){0});
}

/* No operation has more than two constants, and one that has any needs no temporary of its own. */
static void write_abreast(FunctionWriter *w, const Operation *operation, const RowVector *spots, int first,
                          int count) {
    const X86Body *body = w->body;
    int from[3] = {0}, apart[3] = {0}, temporary = FIRST_TEMPORARY;
    for (int k = 0; k < operation->operand_count; k++) {
        const Operation *operand = &body->operations[operation->operands[k]];
        from[k] = operand->scope == SCOPE_USE ? temporary++ : operand->reg;
        apart[k] = operand->scope == SCOPE_VECTOR ? body->registers_apart : 0;
        if (operand->scope == SCOPE_USE) write_operation(w, operand, from[k], from, spots[0]);
    }
    for (int i = 0; i < count; i++) {
        int reg = operation->reg + i * body->registers_apart;
        int64_t spilled =
            (int64_t)(operation->spill - 1) * SPILL_BYTES + (int64_t)(first + i) * 4 * X86_LANES;
        write_operation(w, operation, reg, from, spots[first + i]);
        if (operation->spill)
            x86_vector(w->as, operation->kind == OPERATION_RELOAD ? VMOVUPS : VMOVUPS_STORE, reg, 0,
                       access_address(w, body->spill_access, (RowVector){0}, spilled), 0);
        for (int k = 0; k < operation->operand_count; k++) from[k] += apart[k];
    }
}

void write_vectors(FunctionWriter *w, const RowVector *spots, int count) {
    const Operation *operations = w->body->operations;
    for (int start = 0, end; start < w->body->count; start = end) {
        for (end = start; end < w->body->count && operations[end].section == operations[start].section;)
            end++;
        for (int groups = (int)ceil_div(count, w->body->abreast), first = 0; groups > 0; groups--) {
            int size = (int)ceil_div(count - first, groups);
            for (int i = start; i < end; i++)
                if (operations[i].scope == SCOPE_VECTOR) write_abreast(w, &operations[i], spots, first, size);
            first += size;
        }
    }
}
