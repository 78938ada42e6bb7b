#include "import/proto/wire.h"

#include <string.h>

#include "base/bounds.h"
#include "import/proto/message.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fixed-width values are copied as they are");

bool wire_take_varint(Bytes *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && rest->size; shift += 7) {
        uint8_t byte = (uint8_t)*rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

bool wire_take_field(Bytes *rest, WireField *field) {
    uint64_t tag = 0, size = 0;
    *field = (WireField){0};
    if (!wire_take_varint(rest, &tag) || tag >> 3 == 0) return false;
    *field = (WireField){.number = tag >> 3, .type = tag & 7};
    Bytes after = *rest;
    switch (field->type) {
    case WIRE_VARINT:
        if (!wire_take_varint(&after, &size)) return false;
        size = rest->size - after.size;
        break;
    case WIRE_DELIMITED:
        if (!wire_take_varint(rest, &size)) return false;
        break;
    case WIRE_FIXED64: size = 8; break;
    case WIRE_FIXED32: size = 4; break;
    default: return false; /* the number comes from the file */
    }
    field->value = (Bytes){rest->data, MIN(size, rest->size)};
    *rest = (Bytes){rest->data + field->value.size, rest->size - field->value.size};
    return field->value.size == size;
}

void wire_put_varint(Text *text, uint64_t value) {
    for (; value >= 0x80; value >>= 7) text_append(text, &(char){(char)(value | 0x80)}, 1);
    text_append(text, &(char){(char)value}, 1);
}

void wire_put_number(Text *message, int number, uint64_t value) {
    wire_put_varint(message, (uint64_t)number << 3 | WIRE_VARINT);
    wire_put_varint(message, value);
}

void wire_put_bytes(Text *message, int number, Bytes value) {
    wire_put_varint(message, (uint64_t)number << 3 | WIRE_DELIMITED);
    wire_put_varint(message, value.size);
    text_append(message, value.data, value.size);
}

static bool damaged(Context *cx, const char *cause, const char *name) {
    return error_set(cx->error, FUSEL_INVALID, "the file is damaged or cut short: %s '%s'", cause, name);
}

static bool decode_varints(Context *cx, void *message, const ProtoField *field, Bytes source) {
    size_t count = 0;
    for (size_t i = 0; i < source.size; i++) count += (uint8_t)source.data[i] < 0x80;
    uint64_t *values = proto_add(cx, message, field, count);
    if (!values || !file_note_spent(cx, source)) return false;
    size_t done = 0;
    while (done < count && wire_take_varint(&source, &values[done])) done++;
    return (done == count && !source.size) || damaged(cx, "a number is malformed in", field->name);
}

static bool decode_fixed(Context *cx, void *message, const ProtoField *field, Bytes source, size_t size) {
    if (source.size % size) return damaged(cx, "a number is incomplete in", field->name);
    void *values = proto_add(cx, message, field, source.size / size);
    return values && memcpy(values, source.data, source.size) && file_note_spent(cx, source);
}

static bool decode_message(Context *cx, const ProtoSchema *schema, void *message, Bytes source,
                           const char *name, int depth);

static bool decode_field(Context *cx, void *message, const ProtoField *field, WireField wire, int depth) {
    static const WireType expected[] = {
        [PROTO_INT] = WIRE_VARINT,       [PROTO_FLOAT] = WIRE_FIXED32,   [PROTO_DOUBLE] = WIRE_FIXED64,
        [PROTO_STRING] = WIRE_DELIMITED, [PROTO_BYTES] = WIRE_DELIMITED, [PROTO_MESSAGE] = WIRE_DELIMITED,
    };
    ProtoType type = proto_element_type(field);
    bool packed = field->type & PROTO_LIST && wire.type == WIRE_DELIMITED;
    if (wire.type != expected[type] && !packed) return damaged(cx, "the wrong type is in", field->name);
    switch (type) {
    case PROTO_INT: return decode_varints(cx, message, field, wire.value);
    case PROTO_FLOAT: return decode_fixed(cx, message, field, wire.value, sizeof(float));
    case PROTO_DOUBLE: return decode_fixed(cx, message, field, wire.value, sizeof(double));
    case PROTO_MESSAGE: {
        void *inner = proto_add_message(cx, message, field);
        return inner && decode_message(cx, field->schema, inner, wire.value, field->name, depth + 1);
    }
    case PROTO_STRING:
    case PROTO_BYTES:
    case PROTO_LIST: break;
    }
    return proto_add_bytes(cx, message, field, wire.value);
}

static const ProtoField *find_field(const ProtoSchema *schema, uint64_t number) {
    for (int i = 0; i < schema->field_count; i++)
        if ((uint64_t)schema->fields[i].number == number) return &schema->fields[i];
    return NULL;
}

/* Refuses too long a list before any memory is spent on it. An entry takes two bytes or more. */
static bool check_counts(Context *cx, const ProtoSchema *schema, Bytes source) {
    if (source.size / 2 <= MAX_NODES) return true;
    int counts[8 * sizeof(ProtoSeen)] = {0};
    for (WireField wire; source.size && wire_take_field(&source, &wire);) {
        const ProtoField *field = find_field(schema, wire.number);
        if (field && field->schema && !proto_check_count(cx, field, ++counts[field->number])) return false;
    }
    return true;
}

static bool decode_message(Context *cx, const ProtoSchema *schema, void *message, Bytes source,
                           const char *name, int depth) {
    if (!proto_check_depth(cx, depth) || !check_counts(cx, schema, source)) return false;
    while (source.size) {
        WireField wire;
        bool whole = wire_take_field(&source, &wire);
        const ProtoField *field = find_field(schema, wire.number);
        if (!whole) return damaged(cx, "reading stopped in", field ? field->name : name);
        if (field && !decode_field(cx, message, field, wire, depth)) return false;
    }
    return true;
}

void *proto_decode(Context *cx, const ProtoSchema *schema, Bytes source) {
    void *message = proto_new(cx, schema);
    return message && decode_message(cx, schema, message, source, "model", 0) ? message : NULL;
}
