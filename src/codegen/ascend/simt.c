/* A slice assignment as SIMT. The dialect has no threads of a kernel's own, but its strided loads and stores
 * run as threads that each move their own elements. A core moves its share in pieces: whole rows of one
 * plane, or part of one row. */
#include <inttypes.h>

#include "base/numbers.h"
#include "codegen/ascend/writer.h"

enum { ROWS, COLUMNS };

typedef struct SimtPiece {
    const Step *source, *store;
    int axes[2];        /* of the nest, or -1 */
    int64_t extents[2]; /* of the nest */
    Held held;          /* has room for the largest */
    Cutout cutout;      /* the one at hand */
} SimtPiece;

static int64_t stride_on(const Step *step, int axis) {
    return axis >= 0 && (step->span & AXIS(axis)) ? step->address.view.strides[axis] : 0;
}

/* Threads go only forwards, and count in 32 bits. */
static int64_t longest_run(const SimtPiece *piece, int side, int64_t room) {
    int64_t stored = stride_on(piece->store, piece->axes[side]);
    int64_t loaded = piece->source->kind == STEP_LOAD ? stride_on(piece->source, piece->axes[side]) : 1;
    if (MIN(stored, loaded) <= 0) return 1;
    return CLAMP(INT32_MAX / 2 / MAX(stored, loaded), 1, MIN(room, piece->extents[side]));
}

static SimtPiece piece_new(HivmWriter *w) {
    const Nest *nest = &w->program->nest;
    SimtPiece piece = {nest->steps.items[0], nest->steps.items[nest->steps.count - 1],
                       .cutout.axes = ALL_AXES(2)};
    for (int side = ROWS; side <= COLUMNS; side++) {
        piece.axes[side] = MAX(nest->axis_count - 2 + side, -1);
        piece.extents[side] = piece.axes[side] < 0 ? 1 : nest->extents[piece.axes[side]];
    }
    DType dtype = piece.store->dtype;
    int64_t columns = longest_run(&piece, COLUMNS, w->target->tile_elements);
    int64_t pitch = round_up(columns, w->target->boundary / dtype_size(dtype));
    int64_t rows = longest_run(&piece, ROWS, MAX(w->target->tile_elements / pitch, 1));
    piece.held = (Held){.dtype = dtype,
                        .axes = ALL_AXES(2),
                        .dimensions = ALL_AXES(2),
                        .extents = {rows, columns},
                        .padded = {rows, pitch},
                        .strides = {pitch, 1}};
    piece.held.room =
        (Memref){emit_format(w->e, "%%%s", emit_name(w->e, piece.source)), room_type(w, &piece.held)};
    emit_line(w->e, "%s = memref.alloc() : %s", piece.held.room.name, piece.held.room.type);
    return piece;
}

static void make_each_element(HivmWriter *w, const SimtPiece *piece, Cutout cutout) {
    Subscript index[MAX_AXES] = {0};
    int loops = loop_over(w, &cutout, cutout.axes, cutout.starts);
    for (int side = ROWS; side <= COLUMNS; side++)
        if (piece->axes[side] >= 0) index[piece->axes[side]] = cutout.starts[side];
    const Step *source = piece->source;
    held_write(w, &piece->held, cutout.starts,
               source->kind == STEP_IOTA ? iota_element(w, source, index)
                                         : hivm_constant(w, source->dtype, source->scalar));
    emit_close(w->e, loops);
}

/* Finds the piece that starts at this element, and returns its size. */
static Subscript locate_piece(HivmWriter *w, SimtPiece *piece, Subscript element, Subscript end) {
    const Nest *nest = &w->program->nest;
    Subscript rest = element, left = subscript_apply(w, "subi", end, element), *sizes = piece->cutout.sizes;
    for (int axis = nest->axis_count - 1; axis >= 0; axis--) {
        w->starts[axis] = subscript_apply(w, "remsi", rest, fixed(nest->extents[axis]));
        if (axis) rest = subscript_apply(w, "divsi", rest, fixed(nest->extents[axis]));
    }
    for (int side = COLUMNS; side >= ROWS; side--) {
        sizes[side] = fixed(1);
        if (piece->held.extents[side] == 1) continue;
        Subscript to_edge =
            subscript_apply(w, "subi", fixed(piece->extents[side]), w->starts[piece->axes[side]]);
        Subscript most = subscript_apply(w, "minsi", to_edge, fixed(piece->held.extents[side]));
        sizes[side] = subscript_apply(w, "minsi", most, left);
        if (side == COLUMNS) left = subscript_apply(w, "divsi", left, sizes[side]);
    }
    if (sizes[ROWS].name) {
        const char *columns = subscript_name(w, sizes[COLUMNS]);
        const char *whole_rows = hivm_define(w, "arith.cmpi eq, %s, %s : index", columns,
                                             subscript_name(w, fixed(piece->extents[COLUMNS])));
        sizes[ROWS].name = hivm_define(w, "arith.select %s, %s, %s : index", whole_rows, sizes[ROWS].name,
                                       subscript_name(w, fixed(1)));
    }
    return subscript_apply(w, "muli", sizes[ROWS], sizes[COLUMNS]);
}

static const char *as_int32(HivmWriter *w, Subscript x) {
    return hivm_define(w, "arith.index_cast %s : index to i32", subscript_name(w, x));
}

/* The piece's own start is in its memref, where it may take 64 bits. */
static void move_piece(HivmWriter *w, const SimtPiece *piece, const Step *step, Memref tile) {
    Cutout from_start = {.axes = AXIS(0), .sizes = {fixed(1)}};
    const char *strides[2], *counts[2];
    for (int side = ROWS; side <= COLUMNS; side++) {
        int64_t stride = piece->held.extents[side] > 1 ? stride_on(step, piece->axes[side]) : 1;
        strides[side] = hivm_constant(w, FUSEL_INT32, scalar_from_int(FUSEL_INT32, stride));
        counts[side] = as_int32(w, piece->cutout.sizes[side]);
        from_start.sizes[0].constant += stride * (piece->held.extents[side] - 1);
    }
    Memref tensor =
        tensor_view(w, step, &from_start, (int64_t[]){1}, address_offset(w, step, from_start.starts));
    const char *filler = step == piece->store ? ""
                                              : emit_format(w->e, " other(%s : %s)",
                                                            hivm_constant(w, step->dtype, (Scalar){0}),
                                                            element_type(w, step->dtype));
    const char *attributes = emit_format(w->e,
                                         " offset(%s : i32)%s strides([%s, %s : i32, i32]) numels([%s, %s : "
                                         "i32, i32]) {hivm.vf_mode = #hivm.vf_mode<SIMT>}",
                                         hivm_constant(w, FUSEL_INT32, (Scalar){0}), filler, strides[ROWS],
                                         strides[COLUMNS], counts[ROWS], counts[COLUMNS]);
    if (step == piece->store)
        write_unary(w, "stride_store", tile, tensor, attributes);
    else
        write_unary(w, "stride_load", tensor, tile, attributes);
    emit_line(w->e, "hivm.hir.pipe_barrier[<PIPE_ALL>]");
}

void write_simt(HivmWriter *w, Subscript core) {
    const Tiling *tiling = &w->program->tiling;
    SimtPiece piece = piece_new(w);
    Subscript first, end, unit = fixed(tiling->simt.unit);
    share_of_core(w, core, tiling->task_count / tiling->simt.unit, &first, &end);
    first = subscript_apply(w, "muli", first, unit);
    end = subscript_apply(w, "muli", end, unit);
    if (piece.source->kind == STEP_SCALAR) {
        write_heading(w, piece.source);
        make_each_element(w, &piece, full_cutout(&piece.held));
    }
    emit_open(w->e, "scf.while (%%element = %s) : (index) -> index", subscript_name(w, first));
    emit_line(w->e, "scf.condition(%s) %%element : index",
              hivm_define(w, "arith.cmpi slt, %%element, %s : index", subscript_name(w, end)));
    emit_close_with(w->e, "} do { ^next(%element: index):");
    w->e->depth++;
    Subscript element = {.name = "%element"}, size = locate_piece(w, &piece, element, end);
    Memref tile = held_view(w, &piece.held, &piece.cutout);
    if (piece.source->kind != STEP_SCALAR) write_heading(w, piece.source);
    if (piece.source->kind == STEP_LOAD) move_piece(w, &piece, piece.source, tile);
    if (piece.source->kind == STEP_IOTA) make_each_element(w, &piece, piece.cutout);
    write_heading(w, piece.store);
    move_piece(w, &piece, piece.store, tile);
    emit_line(w->e, "scf.yield %s : index", subscript_apply(w, "addi", element, size).name);
    emit_close(w->e, 1);
}
