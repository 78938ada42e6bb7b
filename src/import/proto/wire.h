/* The binary form of protocol buffers, one field at a time. */
#ifndef FUSEL_IMPORT_PROTO_WIRE_H
#define FUSEL_IMPORT_PROTO_WIRE_H

#include "base/file.h"
#include "base/text.h"

typedef enum WireType { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_DELIMITED = 2, WIRE_FIXED32 = 5 } WireType;

typedef struct WireField {
    uint64_t number;
    WireType type;
    Bytes value; /* as it is encoded, but without a length before it */
} WireField;

/* Takes a field off the front of `rest`. False if it is malformed or cut short; `field` then has what
 * there was of it. */
bool wire_take_field(Bytes *rest, WireField *field);
bool wire_take_varint(Bytes *rest, uint64_t *value);

void wire_put_varint(Text *text, uint64_t value);
/* Each adds a field. */
void wire_put_number(Text *message, int number, uint64_t value);
void wire_put_bytes(Text *message, int number, Bytes value);

#endif
