/* Reads and writes vectors of sixteen lanes. A mask keeps the end of a row to its own elements. */
#include "base/numbers.h"
#include "engines/vm/x86/body.h"

enum { LANES = AVX512_LANES, VECTOR_BYTES = 4 * LANES };

/* Strided elements are picked from a few vectors that reach no further than they do. All is in elements. */
typedef struct StridedSpan {
    int step, lowest, length, vectors;
} StridedSpan;

static bool is_strided(const FunctionWriter *w, const Operation *read) {
    int64_t stride = w->sweep->instruction->accesses[read->access].column_stride;
    return stride && stride != dtype_size(read->dtype);
}

static StridedSpan span_of(const FunctionWriter *w, const Operation *read) {
    int step = (int)w->sweep->instruction->accesses[read->access].column_stride / 4;
    int length = (LANES - 1) * (int)magnitude(step) + 1;
    return (StridedSpan){step, MIN((LANES - 1) * step, 0), length, MAX((int)ceil_div(length, LANES), 2)};
}

static int start_of_vector(StridedSpan span, int vector) {
    return span.lowest + MIN(vector * LANES, span.length - LANES);
}

/* The offsets of the elements; then, for each vector after the first, what to keep and what to take of it. */
static void write_picks(Assembler *as, StridedSpan span) {
    for (int lane = 0; lane < LANES; lane++) x86_word(as, (uint32_t)(lane * span.step));
    for (int vector = 1; vector < span.vectors; vector++)
        for (int lane = 0; lane < LANES; lane++) {
            int at = lane * span.step, within = at - start_of_vector(span, vector);
            int kept = vector == 1 ? (at - span.lowest) % LANES : lane;
            x86_word(as, (uint32_t)(within >= 0 && within < LANES ? LANES + within : kept));
        }
}

/* A bfloat16 is the upper half of its lane. It is picked from half a vector, whose other half is zero. */
static void write_picks_of_halves(Assembler *as, bool widens) {
    for (uint32_t lane = 0; lane < LANES; lane++)
        x86_word(as, widens ? lane << 16 | LANES : (4 * lane + 3) << 16 | (4 * lane + 1));
}

static void pick_halves(Assembler *as, const Operation *move, int result, int source) {
    x86_vector(as, VMOVUPS, FIRST_TEMPORARY, 0, x86_code(move->constant_at), 0);
    x86_vector(as, VPERMW, result, FIRST_TEMPORARY, x86_register(source), 0);
}

void write_avx512_tables(FunctionWriter *w) {
    for (Operation *move = w->body->operations; move < w->body->operations + w->body->count; move++) {
        bool reads = move->kind == OPERATION_READ;
        if (move->dtype != FUSEL_BFLOAT16 && !(reads && is_strided(w, move))) continue;
        x86_align(w->as, VECTOR_BYTES);
        move->constant_at = x86_here(w->as);
        if (move->dtype == FUSEL_BFLOAT16)
            write_picks_of_halves(w->as, reads);
        else
            write_picks(w->as, span_of(w, move));
    }
    x86_align(w->as, 4);
    w->masks_at = x86_here(w->as);
    for (int count = 0; count < LANES; count++) x86_word(w->as, 0xffff0000 >> count);
}

/* In a long enough row, the lanes before the tail can be read and written again. */
static unsigned mask_for(const FunctionWriter *w, RowVector spot) {
    return spot.lanes == LANES_LAST && (w->sweep->overwrites || w->sweep->columns < LANES) ? TAIL_MASK : 0;
}

static void read_strided(Assembler *as, int reg, X86Operand first, StridedSpan span, int picks_at) {
    x86_vector(as, VMOVUPS, reg, 0, x86_moved(first, 4 * (int64_t)span.lowest), 0);
    for (int vector = 1; vector < span.vectors; vector++) {
        x86_vector(as, VMOVUPS, FIRST_TEMPORARY, 0, x86_code(picks_at + vector * VECTOR_BYTES), 0);
        x86_vector(as, VPERMT2PS, reg, FIRST_TEMPORARY,
                   x86_moved(first, 4 * (int64_t)start_of_vector(span, vector)), 0);
    }
}

static void read_strided_tail(Assembler *as, int reg, X86Operand first, int offsets_at) {
    X86Operand each = {.kind = IN_MEMORY, .base = RAX, .index = FIRST_TEMPORARY, .scale = 4};
    x86_integer(as, X86_LEA, RAX, first);
    x86_vector(as, VMOVUPS, FIRST_TEMPORARY, 0, x86_code(offsets_at), 0);
    x86_vector(as, VXORPS, reg, reg, x86_register(reg), 0);
    x86_load_mask(as, TEMPORARY_MASK, x86_register(TAIL_MASK));
    x86_vector(as, VGATHERDPS | MERGING(TEMPORARY_MASK), reg, 0, each, 0);
}

void write_avx512_read(FunctionWriter *w, const Operation *read, int reg, RowVector spot) {
    int size = dtype_size(read->dtype);
    X86Operand from = access_address(w, read->access, spot, 0);
    unsigned mask = mask_for(w, spot) ? ZEROING(TAIL_MASK) : 0;
    if (!w->sweep->instruction->accesses[read->access].column_stride) {
        x86_vector(w->as,
                   size == 4   ? VBROADCASTSS
                   : size == 2 ? VPBROADCASTW
                               : VPBROADCASTB,
                   reg, 0, from, 0);
        from = x86_register(reg), mask = 0;
    } else if (is_strided(w, read) && mask) {
        read_strided_tail(w->as, reg, from, read->constant_at);
    } else if (is_strided(w, read)) {
        read_strided(w->as, reg, from, span_of(w, read), read->constant_at);
    } else if (size == 4) {
        x86_vector(w->as, VMOVUPS | mask, reg, 0, from, 0);
    }
    if (size == 4) return;
    unsigned widen = size == 1 ? VPMOVZXBD : read->dtype == FUSEL_FLOAT16 ? VCVTPH2PS : VMOVDQU16 | VEX_HALF;
    x86_vector(w->as, widen | mask, reg, 0, from, 0);
    if (read->dtype == FUSEL_BFLOAT16) pick_halves(w->as, read, reg, reg);
}

void write_avx512_write(FunctionWriter *w, const Operation *write, int reg, RowVector spot) {
    int size = dtype_size(write->dtype);
    bool streams = w->sweep->streams && w->sweep->instruction->accesses[write->access].streams;
    if (write->dtype == FUSEL_BFLOAT16) {
        pick_halves(w->as, write, FIRST_TEMPORARY, reg);
        reg = FIRST_TEMPORARY;
    }
    unsigned opcode = streams && spot.lanes == LANES_ALL ? VMOVNTPS
                      : size == 4                        ? VMOVUPS_STORE
                      : size == 2                        ? VMOVDQU16_STORE
                                                         : VPMOVDB;
    x86_vector(w->as, opcode | (size == 2 ? VEX_HALF : 0) | MERGING(mask_for(w, spot)), reg, 0,
               access_address(w, write->access, spot, 0), 0);
}
