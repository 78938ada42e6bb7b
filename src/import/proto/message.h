/* How the binary and the text decoder fill a struct. Each is NULL or false with the error set on failure. */
#ifndef FUSEL_IMPORT_PROTO_MESSAGE_H
#define FUSEL_IMPORT_PROTO_MESSAGE_H

#include "import/proto/proto.h"

static inline ProtoType proto_element_type(const ProtoField *field) {
    return field->type & ~(unsigned)PROTO_LIST;
}

void *proto_new(Context *cx, const ProtoSchema *schema);
/* The place of a field's next `count` values: the member itself, or the end of its list. */
void *proto_add(Context *cx, void *message, const ProtoField *field, size_t count);
/* The struct to fill for a field of messages. A single message that comes twice is merged. */
void *proto_add_message(Context *cx, void *message, const ProtoField *field);
/* For a field of strings or of bytes. */
bool proto_add_bytes(Context *cx, void *message, const ProtoField *field, Bytes value);
bool proto_check_depth(Context *cx, int depth);
/* No list of messages may be longer than a model's nodes. */
bool proto_check_count(Context *cx, const ProtoField *field, int count);

#endif
