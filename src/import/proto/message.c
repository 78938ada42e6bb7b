#include "import/proto/message.h"

#include <limits.h>
#include <string.h>

#include "base/bounds.h"

static const size_t element_sizes[] = {
    [PROTO_INT] = sizeof(int64_t),   [PROTO_FLOAT] = sizeof(float), [PROTO_DOUBLE] = sizeof(double),
    [PROTO_STRING] = sizeof(char *), [PROTO_BYTES] = sizeof(Bytes), [PROTO_MESSAGE] = sizeof(void *),
};

void *proto_new(Context *cx, const ProtoSchema *schema) {
    char *message = context_alloc(cx, 1, schema->size);
    for (int i = 0; message && i < schema->field_count; i++)
        if (schema->fields[i].type == PROTO_STRING) *(const char **)(message + schema->fields[i].offset) = "";
    return message;
}

/* Unlike LIST_PUSH it starts at the size asked for: most lists hold one item, or come packed in one piece. */
static void *extend_list(Context *cx, void *member, size_t count, size_t size) {
    LIST(char) list;
    memcpy(&list, member, sizeof list);
    size_t used = (size_t)list.count, wanted = used + count;
    if (wanted > INT_MAX / 2) {
        error_set(cx->error, FUSEL_UNSUPPORTED, "a field has more than %d values", INT_MAX / 2);
        return NULL;
    }
    if (!list.items || wanted > (size_t)list.capacity) {
        list.capacity = (int)MAX(wanted, 2 * used);
        char *grown = context_alloc(cx, (size_t)list.capacity, size);
        if (!grown) return NULL;
        list.items = list.items ? memcpy(grown, list.items, used * size) : grown;
    }
    list.count = (int)wanted;
    memcpy(member, &list, sizeof list);
    return list.items + used * size;
}

void *proto_add(Context *cx, void *message, const ProtoField *field, size_t count) {
    *(ProtoSeen *)message |= (ProtoSeen)1 << field->number;
    void *member = (char *)message + field->offset;
    if (!(field->type & PROTO_LIST)) return member;
    return extend_list(cx, member, count, element_sizes[proto_element_type(field)]);
}

void *proto_add_message(Context *cx, void *message, const ProtoField *field) {
    void **place = proto_add(cx, message, field, 1);
    if (field->type & PROTO_LIST) {
        LIST(void *) list;
        memcpy(&list, (char *)message + field->offset, sizeof list);
        if (!proto_check_count(cx, field, list.count)) return NULL;
    }
    if (place && !*place) *place = proto_new(cx, field->schema);
    return place ? *place : NULL;
}

bool proto_add_bytes(Context *cx, void *message, const ProtoField *field, Bytes value) {
    void *place = proto_add(cx, message, field, 1);
    if (!place) return false;
    if (proto_element_type(field) == PROTO_BYTES) {
        *(Bytes *)place = value;
        return true;
    }
    if (value.size && memchr(value.data, '\0', value.size))
        return error_set(cx->error, FUSEL_INVALID, "the field '%s' holds a NUL character", field->name);
    *(const char **)place = context_string(cx, value.data, value.size);
    return context_ok(cx);
}

bool proto_check_depth(Context *cx, int depth) {
    return depth <= MAX_NESTING ||
           error_set(cx->error, FUSEL_INVALID, "messages are nested past the limit of %d", MAX_NESTING);
}

bool proto_check_count(Context *cx, const ProtoField *field, int count) {
    return count <= MAX_NODES ||
           error_set(cx->error, FUSEL_UNSUPPORTED, "the field '%s' is past the limit of %d entries",
                     field->name, MAX_NODES);
}
