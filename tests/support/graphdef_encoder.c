#include "support/graphdef_encoder.h"

#include "base/text.h"
#include "import/proto/message.h"
#include "import/proto/wire.h"
#include "import/tensorflow/schema.h"
#include "support/testing.h"
#include "support/varint.h"

static size_t put_field(Text *out, const ProtoField *field, WireType type, Bytes value) {
    put_varint(out, (uint64_t)field->number << 3 | type);
    if (type == WIRE_DELIMITED) put_varint(out, value.size);
    if (value.size) text_append(out, value.data, value.size);
    return value.size;
}

static Bytes encode_message(Context *cx, const ProtoSchema *schema, const char *message);

/* Returns the size of the value in memory. */
static size_t put_value(Text *out, const ProtoField *field, const void *value) {
    const char *const *pointer = value;
    switch (proto_element_type(field)) {
    case PROTO_INT:
        put_field(out, field, WIRE_VARINT, (Bytes){0});
        put_varint(out, *(const uint64_t *)value);
        return sizeof(uint64_t);
    case PROTO_FLOAT: return put_field(out, field, WIRE_FIXED32, (Bytes){value, sizeof(float)});
    case PROTO_DOUBLE: return put_field(out, field, WIRE_FIXED64, (Bytes){value, sizeof(double)});
    case PROTO_BYTES: put_field(out, field, WIRE_DELIMITED, *(const Bytes *)value); return sizeof(Bytes);
    case PROTO_STRING: put_field(out, field, WIRE_DELIMITED, (Bytes){*pointer, strlen(*pointer)}); break;
    case PROTO_LIST:
    case PROTO_MESSAGE:
        put_field(out, field, WIRE_DELIMITED, encode_message(out->cx, field->schema, *pointer));
        break;
    }
    return sizeof *pointer;
}

static Bytes encode_message(Context *cx, const ProtoSchema *schema, const char *message) {
    Text out = {.cx = cx};
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->field_count; field++) {
        if (!(*(const ProtoSeen *)message >> field->number & 1)) continue;
        LIST(const char) values = {message + field->offset, 1, 1};
        if (field->type & PROTO_LIST) memcpy(&values, message + field->offset, sizeof values);
        for (int i = 0; i < values.count; i++) values.items += put_value(&out, field, values.items);
    }
    return (Bytes){out.data, out.length};
}

static Bytes encoded;

static void *parse_and_encode(Context *cx, const ProtoSchema *schema, Bytes text) {
    void *message = proto_parse_text(cx, schema, text);
    assert_no_error(cx->error);
    encoded = encode_message(cx, schema, message);
    return message;
}

Bytes encode_graphdef(Context *cx, const char *text) {
    parse_and_encode(cx, &TfGraph_schema, (Bytes){text, strlen(text)});
    return encoded;
}
