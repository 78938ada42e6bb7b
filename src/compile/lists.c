/* The tensor lists with which TensorFlow's loops read and write rows. One of fixed length is an array. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "compile/procedure.h"
#include "ops/host/value.h"

struct FixedList {
    const char *pointer; /* a variable, which is declared once the items' type is known */
    const char *bytes;   /* the same */
    int64_t count;
    Tensor item; /* with no dtype until one is set */
    bool is_writable;
};

static Tensor whole_type(const FixedList *list) {
    Tensor whole = {list->item.dtype, {list->item.shape.rank + 1, {list->count}}, NULL};
    memcpy(whole.shape.dims + 1, list->item.shape.dims, (size_t)list->item.shape.rank * sizeof(int64_t));
    return whole;
}

static bool make_list(ProcedureWriter *writer, const Action *action, FixedList list) {
    Spot *spot = &writer->spots[action->outputs[0]];
    spot->list = context_copy(writer->module->cx, &list, 1, sizeof list);
    return spot->list != NULL;
}

static bool write_from_tensor(ProcedureWriter *writer, const Action *action) {
    const Spot *rows = operand_spot(writer, &action->operands, 0);
    const Shape *shape = &rows->type.shape;
    if (rows->list || rows->rows || !shape->rank)
        return cannot_compile(writer, action->node, "its tensor has no fixed rows");
    FixedList list = {rows->pointer, .count = shape->dims[0],
                      .item = {rows->type.dtype, .shape.rank = shape->rank - 1}};
    memcpy(list.item.shape.dims, shape->dims + 1, (size_t)list.item.shape.rank * sizeof *shape->dims);
    return make_list(writer, action, list);
}

/* Items that are never set are zeros. */
static bool write_reserve(ProcedureWriter *writer, const Action *action) {
    const Spot *length = operand_spot(writer, &action->operands, 1);
    const char *number = number_in(writer, action->node, length);
    int name = writer->names++;
    FixedList list = {emit_format(writer->e, "list%d", name), emit_format(writer->e, "list%d_bytes", name),
                      .is_writable = true};
    if (!number || !known_number(length, &list.count) || list.count < 0)
        return cannot_compile(writer, action->node, "its length must be a constant, or given with --input");
    emit_line(writer->e, "if (%s != %" PRId64 ") return %s;", number, list.count,
              refusal_literal(writer->module, &action->node->origin,
                              "it has another length than the model was compiled for"));
    emit_line(writer->e, "__builtin_memset(%s, 0, %s);", list.pointer, list.bytes);
    return make_list(writer, action, list) &&
           LIST_PUSH(writer->module->cx, writer->reserved, writer->spots[action->outputs[0]].list);
}

/* Ahead of the other statements, and among them, since each size of a range has its own. */
void declare_lists(ProcedureWriter *writer) {
    Text rest = writer->e->statements;
    writer->e->statements = (Text){.cx = rest.cx};
    for (int i = 0; i < writer->reserved.count; i++) {
        const FixedList *list = writer->reserved.items[i];
        Tensor whole = list->item.dtype ? whole_type(list) : (Tensor){FUSEL_UINT8, {1, {0}}, NULL};
        emit_line(writer->e, "%s *const %s = %s;", dtype_info[whole.dtype].c_type, list->pointer,
                  reserve_spot(writer, &whole));
        emit_line(writer->e, "const int64_t %s = %" PRId64 ";", list->bytes, tensor_bytes(&whole));
    }
    if (rest.data) text_put(&writer->e->statements, rest.data);
}

static FixedList *list_operand(ProcedureWriter *writer, const Action *action, bool needs_type) {
    FixedList *list = operand_spot(writer, &action->operands, 0)->list;
    if (list && (list->item.dtype || !needs_type)) return list;
    cannot_compile(writer, action->node, "it needs a list whose items have a known shape");
    return NULL;
}

/* NULL on failure. */
static const char *item_pointer(ProcedureWriter *writer, const Action *action, const FixedList *list) {
    const char *index = number_in(writer, action->node, operand_spot(writer, &action->operands, 1));
    if (!index) return NULL;
    emit_line(writer->e, "if (%s < 0 || %s >= %" PRId64 ") return %s;", index, index, list->count,
              refusal_literal(writer->module, &action->node->origin, "an index is out of range"));
    return emit_format(writer->e, "(%s + %s * %" PRId64 ")", list->pointer, index, tensor_count(&list->item));
}

static void copy_out(ProcedureWriter *writer, const Action *action, const char *from, Tensor type) {
    Spot *spot = &writer->spots[action->outputs[0]];
    spot->type = type;
    spot->pointer = spot->wanted ? spot->wanted : reserve_spot(writer, &type);
    write_copy(writer, spot->pointer, from, &type);
}

static bool write_get(ProcedureWriter *writer, const Action *action) {
    const FixedList *list = list_operand(writer, action, true);
    const char *item = list ? item_pointer(writer, action, list) : NULL;
    if (item) copy_out(writer, action, item, list->item);
    return item != NULL;
}

static bool write_set(ProcedureWriter *writer, const Action *action) {
    FixedList *list = list_operand(writer, action, false);
    const Spot *value = operand_spot(writer, &action->operands, 2);
    if (!list) return false;
    if (!list->item.dtype && value->type.shape.rank < MAX_RANK)
        list->item = (Tensor){value->type.dtype, value->type.shape, NULL};
    Tensor whole = whole_type(list);
    if (!list->is_writable || !action->operands.last_use[0] || value->list || value->rows ||
        shape_count(&whole.shape) < 0 || value->type.dtype != list->item.dtype ||
        !shape_equal(&value->type.shape, &list->item.shape))
        return cannot_compile(writer, action->node,
                              "its list must be a reserved one, of items of one shape, with no other use");
    const char *item = item_pointer(writer, action, list);
    if (item) write_copy(writer, item, value->pointer, &list->item);
    writer->spots[action->outputs[0]].list = list;
    return item != NULL;
}

static bool write_stack(ProcedureWriter *writer, const Action *action) {
    const FixedList *list = list_operand(writer, action, true);
    if (list) copy_out(writer, action, list->pointer, whole_type(list));
    return list != NULL;
}

bool write_list_operator(ProcedureWriter *writer, const Action *action) {
    static const struct {
        const char *op;
        bool (*write)(ProcedureWriter *, const Action *);
    } rows[] = {{"TensorListFromTensor", write_from_tensor},
                {"TensorListReserve", write_reserve},
                {"TensorListGetItem", write_get},
                {"TensorListSetItem", write_set},
                {"TensorListStack", write_stack}};
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (strcmp(action->node->op->name, rows[i].op) == 0) return rows[i].write(writer, action);
    return cannot_compile(writer, action->node,
                          "it runs on the host, with memory that only the library can give it");
}
