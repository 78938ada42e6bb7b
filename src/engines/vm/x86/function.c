/* Writes the function around a body: its loops over layers, rows and columns, and its prefetches. */
#include <stddef.h>

#include "base/numbers.h"
#include "engines/vm/x86/body.h"

/* The stack frame: these, and then the rows that have no register. */
enum {
    FRAME_INTERVAL = 0,
    FRAME_LAYERS = 8,
    FRAME_ROWS = 16,
    FRAME_BYTES = FRAME_ROWS + 8 * MOST_BODY_ACCESSES
};

/* In operations. Up to here a row is written out whole, and a turn of its loop takes more vectors or rows. */
enum { LONGEST_PLAIN_ROW = 240, LONGEST_TURN = 192, LONGEST_TURN_OF_ROWS = 64 };

static const Gpr saved_registers[] = {RBX, RBP, R12, R13, R14, R15};
static const Gpr row_registers[] = {R11, RBX, RBP, R12, R13, R14, R15};

#define FOR_EACH_OF_KIND(operation, w, wanted)                              \
    for (const Operation *operation = (w)->body->operations;                \
         operation < (w)->body->operations + (w)->body->count; operation++) \
        if (operation->kind == (wanted))
#define IN_PLANE(field) x86_memory(PLANE, offsetof(Plane, field))

/* Prefetches */

/* As prefetch_pieces, for as many as are due. It is called with the function's own frame above it. */
static void write_prefetcher(FunctionWriter *w) {
    Assembler *as = w->as;
    w->prefetcher_at = x86_here(as);
    x86_integer(as, X86_LOAD, RAX, IN_PLANE(ahead.next));
    x86_integer(as, X86_CMP, RAX, IN_PLANE(ahead.end));
    int none_left = x86_jump_forward(as, JUMP_IF_EQUAL);
    x86_immediate(as, X86_ADD_NUMBER, IN_PLANE(ahead.next), sizeof(Piece));
    x86_push(as, RCX);
    x86_integer(as, X86_LOAD_UINT16, RCX, x86_memory(RAX, offsetof(Piece, base)));
    x86_integer(as, X86_LOAD_INT32, RDX, x86_memory(RAX, offsetof(Piece, offset)));
    x86_multiply(as, RDX, x86_register(RDX), CACHE_LINE);
    x86_multiply(as, RCX, x86_register(RCX), sizeof(char *));
    x86_integer(as, X86_ADD, RCX, IN_PLANE(ahead.bases));
    x86_integer(as, X86_ADD, RDX, x86_memory(RCX, 0));
    x86_pop(as, RCX);
    x86_integer(as, X86_LOAD_UINT16, RAX, x86_memory(RAX, offsetof(Piece, lines)));
    int next_line = x86_here(as);
    x86_prefetch(as, x86_memory(RDX, 0));
    x86_immediate(as, X86_ADD_NUMBER, x86_register(RDX), CACHE_LINE);
    x86_immediate(as, X86_SUB_NUMBER, x86_register(RAX), 1);
    x86_jump_back(as, JUMP_IF_GREATER, next_line);
    x86_integer(as, X86_ADD, PREFETCH_DUE, x86_memory(RSP, sizeof(void *) + FRAME_INTERVAL));
    x86_jump_back(as, JUMP_IF_AT_MOST, w->prefetcher_at);
    x86_return(as);
    x86_land(as, none_left);
    x86_set(as, PREFETCH_DUE, INT32_MAX);
    x86_return(as);
}

/* Asks for the part of each stretch that goes with the next few vectors. No branch is there to mispredict. */
static void prefetch_stretches(FunctionWriter *w, int64_t vectors) {
    Assembler *as = w->as;
    x86_integer(as, X86_LOAD, RDX, IN_PLANE(ahead.bases));
    for (const Stretch *stretch = w->sweep->stretches;
         stretch < w->sweep->stretches + w->sweep->stretch_count; stretch++) {
        int64_t bytes_each = ceil_div(stretch->bytes, w->sweep->instruction->vectors);
        x86_multiply(as, RAX, x86_register(PREFETCH_DUE), bytes_each);
        x86_integer(as, X86_ADD, RAX, x86_memory(RDX, stretch->base * (int64_t)sizeof(char *)));
        for (int64_t at = 0; at < vectors * bytes_each; at += CACHE_LINE)
            x86_prefetch(as, x86_memory(RAX, stretch->offset + at));
    }
    x86_immediate(as, X86_ADD_NUMBER, x86_register(PREFETCH_DUE), vectors);
}

static void count_towards_prefetch(FunctionWriter *w, int64_t vectors) {
    if (vectors && w->sweep->stretch_count) prefetch_stretches(w, vectors);
    if (!w->sweep->takes_pieces || !vectors) return;
    x86_immediate(w->as, X86_SUB_NUMBER, x86_register(PREFETCH_DUE), vectors * PREFETCH_TICKS);
    int not_yet = x86_jump_forward(w->as, JUMP_IF_GREATER);
    x86_jump_back(w->as, CALL, w->prefetcher_at);
    x86_land(w->as, not_yet);
}

/* Folds. Each has its block in one register and its total in the next. */

static void set_to_identity(FunctionWriter *w, int which) {
    FOR_EACH_OF_KIND (fold, w, OPERATION_FOLD)
        x86_vector(w->as, VBROADCASTSS, fold->reg + which, 0, x86_code(fold->constant_at), 0);
}

static void close_blocks(FunctionWriter *w) {
    FOR_EACH_OF_KIND (fold, w, OPERATION_FOLD)
        x86_vector(w->as, fold->opcode, fold->reg + 1, fold->reg + 1, x86_register(fold->reg), 0);
}

static void start_folds(FunctionWriter *w) {
    FOR_EACH_OF_KIND (fold, w, OPERATION_FOLD) {
        int nans = fold->reg + 2;
        if (fold_seeks_nans(w, fold)) x86_vector(w->as, VXORPS, nans, nans, x86_register(nans), 0);
    }
}

static void end_folds(FunctionWriter *w) {
    FOR_EACH_OF_KIND (fold, w, OPERATION_FOLD) {
        int total = fold->reg + 1;
        if (fold_seeks_nans(w, fold)) x86_vector(w->as, VORPS, total, total, x86_register(total + 1), 0);
        x86_vector(w->as, VMOVUPS_STORE, total, 0, access_address(w, fold->access, (RowVector){0}, 0), 0);
    }
}

/* Rows */

static bool ends_with_a_vector(const FunctionWriter *w) {
    const Sweep *sweep = w->sweep;
    return has_masks(w->body) ||
           (!sweep->overwrites && (sweep->columns == 0 || sweep->columns >= AVX2_LANES));
}

static int vectors_in_a_turn(const FunctionWriter *w) {
    FOR_EACH_OF_KIND (fold, w, OPERATION_FOLD) return BLOCK_VECTORS;
    if (w->body->section) return BLOCK_VECTORS;
    int abreast = w->body->abreast;
    return abreast * CLAMP(LONGEST_TURN / (abreast * w->body->count), 1, BLOCK_VECTORS / abreast);
}

/* One turn of the loop over a row's columns. */
static void write_turn(FunctionWriter *w, int vectors) {
    count_towards_prefetch(w, vectors);
    RowVector spots[BLOCK_VECTORS];
    for (int i = 0; i < vectors; i++)
        spots[i] = (RowVector){true, (int64_t)i * w->as->lanes, LANES_ALL, i == 0, .seeks_nans = i % 2};
    write_vectors(w, spots, vectors);
    close_blocks(w);
    x86_immediate(w->as, X86_ADD_NUMBER, x86_register(COLUMN), (int64_t)vectors * w->as->lanes);
}

/* Up to a block of terms from `column` on, the last of which may end the row. */
static void write_block(FunctionWriter *w, int64_t column) {
    int64_t columns = w->sweep->columns, end = MIN(column + (int64_t)BLOCK_VECTORS * w->as->lanes, columns);
    RowVector spots[MOST_SPOTS];
    int count = 0;
    for (bool is_first = column == 0; column < end; count++) {
        Lanes lanes = column + w->as->lanes <= end ? LANES_ALL
                      : ends_with_a_vector(w)      ? LANES_LAST
                                                   : LANES_ONE;
        int64_t next = column + (lanes == LANES_ONE ? 1 : w->as->lanes);
        spots[count] = (RowVector){false,    lanes == LANES_LAST ? columns - w->as->lanes : column,
                                   lanes,    count == 0,
                                   is_first, count % 2 || next >= end};
        column = next;
    }
    write_vectors(w, spots, count);
}

/* The first of some `rows` that are written together prefetches for all. */
static void write_row_of_known_length(FunctionWriter *w, int rows) {
    int64_t columns = w->sweep->columns, whole = columns / w->as->lanes, done = 0;
    int turn = vectors_in_a_turn(w);
    if (whole >= 2 * BLOCK_VECTORS ||
        (whole >= BLOCK_VECTORS && whole * w->body->count > LONGEST_PLAIN_ROW)) {
        done = whole - whole % turn;
        set_to_identity(w, 1);
        x86_set(w->as, COLUMN, 0);
        int start = x86_here(w->as);
        write_turn(w, turn);
        x86_immediate(w->as, X86_CMP_NUMBER, x86_register(COLUMN), done * w->as->lanes);
        x86_jump_back(w->as, JUMP_IF_LESS, start);
    }
    if (!w->rows_on) count_towards_prefetch(w, rows * (ceil_div(columns, w->as->lanes) - done));
    for (int64_t column = done * w->as->lanes; column < columns;
         column += (int64_t)BLOCK_VECTORS * w->as->lanes) {
        write_block(w, column);
        if (column) close_blocks(w);
    }
}

/* Repeats what `write` writes while that many columns are left. */
static void write_while_left(FunctionWriter *w, int columns, void (*write)(FunctionWriter *, int columns)) {
    int to_test = x86_jump_forward(w->as, JUMP), start = x86_here(w->as);
    write(w, columns);
    x86_land(w->as, to_test);
    x86_integer(w->as, X86_LEA, RAX, x86_memory(COLUMN, columns));
    x86_integer(w->as, X86_CMP, RAX, x86_register(COLUMN_COUNT));
    x86_jump_back(w->as, JUMP_IF_AT_MOST, start);
}

static void write_turn_of(FunctionWriter *w, int columns) {
    write_turn(w, columns / w->as->lanes);
}

static void write_one_term(FunctionWriter *w, int columns) {
    if (columns > 1 && w->sweep->stretch_count) prefetch_stretches(w, 1);
    RowVector spot = {.indexed = true, .lanes = columns == 1 ? LANES_ONE : LANES_ALL, .seeks_nans = true};
    write_vectors(w, &spot, 1);
    x86_immediate(w->as, X86_ADD_NUMBER, x86_register(COLUMN), columns);
}

/* Without masks, a row that is shorter than a vector is left as it is. */
static void write_last_vector(FunctionWriter *w) {
    Assembler *as = w->as;
    x86_integer(as, X86_CMP, COLUMN, x86_register(COLUMN_COUNT));
    int nothing_left = x86_jump_forward(as, JUMP_IF_EQUAL);
    x86_immediate(as, X86_CMP_NUMBER, x86_register(COLUMN_COUNT), has_masks(w->body) ? 1 : AVX2_LANES);
    int too_short = x86_jump_forward(as, JUMP_IF_LESS);
    x86_integer(as, X86_LOAD, COLUMN, x86_register(COLUMN_COUNT));
    write_vectors(w, &(RowVector){true, -w->as->lanes, LANES_LAST, .seeks_nans = true}, 1);
    x86_land(as, nothing_left);
    x86_land(as, too_short);
}

static void write_row_of_any_length(FunctionWriter *w) {
    Assembler *as = w->as;
    int turn = vectors_in_a_turn(w);
    set_to_identity(w, 1);
    x86_set(as, COLUMN, 0);
    write_while_left(w, turn * w->as->lanes, write_turn_of);
    set_to_identity(w, 0);
    if (turn > 1) write_while_left(w, w->as->lanes, write_one_term);
    if (ends_with_a_vector(w)) write_last_vector(w);
    if (!has_masks(w->body)) write_while_left(w, 1, write_one_term);
    close_blocks(w);
}

/* Planes */

static X86Operand plane_start(int access) {
    return x86_memory(PLANE_STARTS, access * (int64_t)sizeof(char *));
}

/* Spills get a register first, then accesses that move along a row, and those that move from row to row. */
static void find_room_for_rows(FunctionWriter *w) {
    const Instruction *instruction = w->sweep->instruction;
    int taken = 0;
    for (int need = 3; need >= 0; need--)
        for (int i = 0; i < instruction->access_count; i++) {
            const Access *access = &instruction->accesses[i];
            bool spills = w->body->spill_count && i == w->body->spill_access;
            if ((spills ? 3 : access->column_stride ? 2 : access->row_stride != 0) != need) continue;
            w->rows[i] = taken < COUNT_OF(row_registers) ? x86_register((int)row_registers[taken++])
                                                         : x86_memory(RSP, FRAME_ROWS + 8 * i);
        }
}

/* Leaves in RDX where the row of that index starts, `ahead` indices further on. */
static void find_gathered_row(FunctionWriter *w, const Operation *read, int ahead) {
    X86Operand index =
        access_address(w, read->gather.indices, (RowVector){0}, ahead * (int64_t)sizeof(int64_t));
    x86_multiply(w->as, RDX, index, read->gather.stride);
    x86_integer(w->as, X86_ADD, RDX, plane_start(read->access));
}

static void start_gathers(FunctionWriter *w) {
    FOR_EACH_OF_KIND (read, w, OPERATION_READ) {
        if (read->gather.ahead) {
            int64_t bytes = w->sweep->columns ? w->sweep->columns * dtype_size(read->dtype) : INT32_MAX;
            bytes = MIN(bytes, MOST_GATHERED_BYTES);
            find_gathered_row(w, read, read->gather.ahead);
            for (int64_t at = 0; at < bytes + CACHE_LINE - 1; at += CACHE_LINE)
                x86_prefetch(w->as, x86_memory(RDX, MIN(at, bytes - 1)));
        }
        if (!read->gather.stride) continue;
        find_gathered_row(w, read, 0);
        x86_integer(w->as, X86_STORE, RDX, w->rows[read->access]);
    }
}

/* Loads or stores the sums that stay in registers for a whole plane. */
static void move_held_sums(FunctionWriter *w, VectorOpcode move) {
    int64_t columns = w->sweep->columns;
    FOR_EACH_OF_KIND (sum, w, OPERATION_ACCUMULATE) {
        for (int i = columns % w->as->lanes && ends_with_a_vector(w) ? 0 : 1; i < sum->register_count; i++) {
            RowVector spot = {.column = i ? (int64_t)(i - 1) * w->as->lanes : columns - w->as->lanes};
            unsigned mask = move == VMOVUPS ? ZEROING(TAIL_MASK) : MERGING(TAIL_MASK);
            x86_vector(w->as, !i && has_masks(w->body) ? move | mask : move, sum->reg + i, 0,
                       access_address(w, sum->access, spot, 0), 0);
        }
    }
}

/* In a short row, to move on and to prefetch would take as long as the body. */
static int rows_in_a_turn(const FunctionWriter *w) {
    enum { MOST_ROWS = 4, FARTHEST_ROW = 1 << 20 };
    const Instruction *instruction = w->sweep->instruction;
    int64_t operations = ceil_div(w->sweep->columns, w->as->lanes) * w->body->count;
    if (!operations || operations > LONGEST_TURN_OF_ROWS / 2) return 1;
    for (int i = 0; i < instruction->access_count; i++)
        if (magnitude(instruction->accesses[i].row_stride) > FARTHEST_ROW) return 1;
    Extent rows = instruction->loops[ROWS];
    int most = operations > LONGEST_TURN_OF_ROWS / MOST_ROWS ? 2 : MOST_ROWS;
    return rows.axis < 0 && rows.scale < most ? (int)rows.scale : most;
}

static void write_rows(FunctionWriter *w, int rows) {
    const Instruction *instruction = w->sweep->instruction;
    for (; w->rows_on < rows; w->rows_on++) {
        start_gathers(w);
        write_invariants(w, SCOPE_ROW);
        start_folds(w);
        if (w->sweep->columns)
            write_row_of_known_length(w, rows);
        else
            write_row_of_any_length(w);
        end_folds(w);
    }
    w->rows_on = 0;
    for (int i = 0; i < instruction->access_count; i++) {
        int64_t stride = row_stride_of(w, &instruction->accesses[i]);
        if (stride) x86_immediate(w->as, X86_ADD_NUMBER, w->rows[i], rows * stride);
    }
}

/* Repeats that many rows while as many are left. */
static void write_turns_of_rows(FunctionWriter *w, int rows) {
    x86_immediate(w->as, X86_SUB_NUMBER, x86_register(ROWS_LEFT), rows);
    int too_few = x86_jump_forward(w->as, JUMP_IF_LESS), start = x86_here(w->as);
    write_rows(w, rows);
    x86_immediate(w->as, X86_SUB_NUMBER, x86_register(ROWS_LEFT), rows);
    x86_jump_back(w->as, JUMP_IF_AT_LEAST, start);
    x86_land(w->as, too_few);
    x86_immediate(w->as, X86_ADD_NUMBER, x86_register(ROWS_LEFT), rows);
}

static void write_plane(FunctionWriter *w) {
    Assembler *as = w->as;
    const Instruction *instruction = w->sweep->instruction;
    for (int i = 0; i < instruction->access_count; i++) {
        bool held = w->rows[i].kind == IN_REGISTER;
        x86_integer(as, X86_LOAD, held ? (Gpr)w->rows[i].base : RAX, plane_start(i));
        if (!held) x86_integer(as, X86_STORE, RAX, w->rows[i]);
    }
    write_invariants(w, SCOPE_PLANE);
    move_held_sums(w, VMOVUPS);
    x86_integer(as, X86_LOAD, ROWS_LEFT, IN_PLANE(rows));
    int rows = rows_in_a_turn(w);
    if (rows > 1) write_turns_of_rows(w, rows);
    write_turns_of_rows(w, 1);
    move_held_sums(w, VMOVUPS_STORE);
}

static void write_layers(FunctionWriter *w) {
    Assembler *as = w->as;
    const Instruction *instruction = w->sweep->instruction;
    x86_integer(as, X86_LOAD, RAX, IN_PLANE(layers));
    x86_integer(as, X86_STORE, RAX, x86_memory(RSP, FRAME_LAYERS));
    int next_layer = x86_here(as);
    write_plane(w);
    for (int i = 0; i < instruction->access_count; i++) {
        int64_t stride = instruction->accesses[i].outer_strides[0];
        if (stride) x86_immediate(as, X86_ADD_NUMBER, plane_start(i), stride);
    }
    x86_immediate(as, X86_SUB_NUMBER, x86_memory(RSP, FRAME_LAYERS), 1);
    x86_jump_back(as, JUMP_IF_GREATER, next_layer);
}

int write_function(Assembler *as, X86Body *body, const Sweep *sweep) {
    FunctionWriter w = {.as = as, .body = body, .sweep = sweep};
    assign_registers(body, sweep);
    find_room_for_rows(&w);
    write_pool(&w);
    if (sweep->takes_pieces) write_prefetcher(&w);
    x86_align(as, 16);
    int entry = x86_here(as);
    x86_entry(as);
    for (int i = 0; i < COUNT_OF(saved_registers); i++) x86_push(as, saved_registers[i]);
    x86_immediate(as, X86_SUB_NUMBER, x86_register(RSP), FRAME_BYTES);
    x86_integer(as, X86_LOAD, RAX, x86_memory(RDI, offsetof(Instruction, prefetch_interval)));
    x86_integer(as, X86_STORE, RAX, x86_memory(RSP, FRAME_INTERVAL));
    x86_integer(as, X86_LOAD, PLANE_STARTS, IN_PLANE(at));
    x86_integer(as, X86_LOAD, COLUMN_COUNT, IN_PLANE(columns));
    x86_integer(as, X86_LOAD, PREFETCH_DUE, IN_PLANE(prefetch_due));
    if (has_masks(body)) x86_load_mask(as, TAIL_MASK, mask_of_terms(&w, (RowVector){.lanes = LANES_LAST}));
    (sweep->instruction->layered ? write_layers : write_plane)(&w);
    x86_integer(as, X86_STORE, PREFETCH_DUE, IN_PLANE(prefetch_due));
    x86_immediate(as, X86_ADD_NUMBER, x86_register(RSP), FRAME_BYTES);
    for (int i = COUNT_OF(saved_registers) - 1; i >= 0; i--) x86_pop(as, saved_registers[i]);
    x86_leave_vectors(as);
    x86_return(as);
    return entry;
}
