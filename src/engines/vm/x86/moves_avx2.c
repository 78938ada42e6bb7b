/* Reads and writes vectors of eight lanes. */
#include "engines/vm/x86/body.h"

void write_avx2_tables(FunctionWriter *w) {
    bool folds = false, widens = false;
    for (int i = 0; i < w->body->count; i++) {
        folds |= w->body->operations[i].kind == OPERATION_FOLD;
        widens |= w->body->operations[i].dtype == FUSEL_BFLOAT16;
    }
    x86_align(w->as, widens ? 4 * AVX2_LANES : 4);
    /* The bytes to pick, for each lane to have its bfloat16 above two of zeros. */
    w->widening_at = x86_here(w->as);
    for (uint32_t i = 0; widens && i < AVX2_LANES; i++) x86_word(w->as, 0x01008080 + i * 0x02020000);
    w->masks_at = x86_here(w->as);
    for (int i = 0; folds && i < 4 * AVX2_LANES; i++)
        x86_word(w->as, i / AVX2_LANES == 1 || i == LANE_FROM_END + AVX2_LANES ? UINT32_MAX : 0);
}

/* Elements that lie two or three apart are picked, two at a time, from quads that reach no further than they
 * do. Any others are loaded one by one. */
static void read_strided(Assembler *as, int reg, X86Operand first, int64_t stride) {
    if (stride == 8 || stride == 12) {
        const int quads[] = {reg, FIRST_TEMPORARY};
        for (int i = 0; i < 2; i++) {
            X86Operand low = x86_moved(first, i * (3 * stride - 12));
            x86_vector(as, VMOVUPS | VEX_HALF, quads[i], 0, low, 0);
            x86_vector(as, VINSERTF128, quads[i], quads[i], x86_moved(low, 4 * stride), 1);
        }
        x86_vector(as, VSHUFPS, reg, reg, x86_register(FIRST_TEMPORARY), stride == 8 ? 0xd8 : 0xcc);
        return;
    }
    x86_vector(as, VBROADCASTSS, reg, 0, first, 0);
    for (int lane = 1; lane < AVX2_LANES; lane++) {
        x86_vector(as, VBROADCASTSS, FIRST_TEMPORARY, 0, x86_moved(first, lane * stride), 0);
        x86_vector(as, VBLENDPS, reg, reg, x86_register(FIRST_TEMPORARY), 1 << lane);
    }
}

void write_avx2_read(FunctionWriter *w, const Operation *read, int reg, RowVector spot) {
    int64_t stride = w->sweep->instruction->accesses[read->access].column_stride;
    int size = dtype_size(read->dtype);
    X86Operand from = access_address(w, read->access, spot, 0);
    bool single = !stride || spot.lanes == LANES_ONE;
    if (read->dtype == FUSEL_BFLOAT16) {
        x86_vector(w->as, single ? VPBROADCASTW & ~VEX_HALF : VBROADCASTF128, reg, 0, from, 0);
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
    x86_vector(as, VPACKUSDW | VEX_HALF, packed, reg, x86_register(packed), 0);
    if (dtype_size(dtype) == 1) x86_vector(as, VPACKUSWB | VEX_HALF, packed, packed, x86_register(packed), 0);
    return packed;
}

void write_avx2_write(FunctionWriter *w, const Operation *write, int reg, RowVector spot) {
    int size = dtype_size(write->dtype);
    bool streams = w->sweep->streams && w->sweep->instruction->accesses[write->access].streams;
    unsigned opcode = streams && spot.lanes == LANES_ALL ? VMOVNTPS : VMOVUPS_STORE;
    if (spot.lanes == LANES_ONE) {
        opcode = size == 4 ? VMOVSS_STORE : size == 2 ? VPEXTRW : VPEXTRB;
    } else {
        reg = pack_lanes(w->as, reg, write->dtype);
        opcode = size == 4 ? opcode : size == 2 ? opcode | VEX_HALF : VMOVQ_STORE;
    }
    x86_vector(w->as, opcode, reg, 0, access_address(w, write->access, spot, 0), 0);
}
