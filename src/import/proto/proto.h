/* Decodes protocol buffers, binary or text, into C structs that a table describes.
 *
 * protobuf-c is not used: it copies every bytes field, which would double the time and memory that weights
 * take to load; it sets no limit on depth; and it does not read the text form.
 *
 *     typedef struct Dimension { ProtoSeen seen; int64_t size; const char *name; } Dimension;
 *     typedef struct Dimensions { ProtoSeen seen; LIST(Dimension *) dim; } Dimensions;
 *     PROTO_SCHEMA(Dimension, PROTO_FIELD(Dimension, size, 1), PROTO_FIELD(Dimension, name, 2));
 *     PROTO_SCHEMA(Dimensions, PROTO_MESSAGES(Dimensions, dim, 2, Dimension));
 *
 * A struct starts with its ProtoSeen, and its members are named as the fields are in the text form. Fields
 * that a table leaves out are skipped, but see PROTO_CLOSED_SCHEMA. An absent field is zero or NULL, but an
 * absent string is "". */
#ifndef FUSEL_IMPORT_PROTO_PROTO_H
#define FUSEL_IMPORT_PROTO_PROTO_H

#include "base/file.h"
#include "base/numbers.h"

/* Bit n is set if field number n was present. Tables hold only numbers below 64. */
typedef uint64_t ProtoSeen;
#define PROTO_HAS(message, number) (((message)->seen >> (number)&1) != 0)

typedef LIST(int64_t) ProtoInts;
typedef LIST(float) ProtoFloats;
typedef LIST(double) ProtoDoubles;
typedef LIST(const char *) ProtoStrings;
typedef LIST(Bytes) ProtoBytesList;

typedef enum ProtoType {
    PROTO_INT,     /* int64_t, for every varint: signed, unsigned, bool or enum */
    PROTO_FLOAT,   /* float */
    PROTO_DOUBLE,  /* double */
    PROTO_STRING,  /* const char *, copied; one that holds a NUL is refused */
    PROTO_BYTES,   /* Bytes, which point into a binary source */
    PROTO_MESSAGE, /* a pointer to a struct */
    PROTO_LIST = 8 /* added to one of the above: a LIST of them, packed or not */
} ProtoType;

/* What the text form may give a PROTO_INT. */
typedef enum ProtoRange { PROTO_INT64, PROTO_UINT64, PROTO_INT32, PROTO_UINT32 } ProtoRange;

typedef struct ProtoSchema ProtoSchema;
/* Gives the value of an enum's name in the text form; false if there is none. */
typedef bool ProtoEnum(Bytes name, int64_t *value);

typedef struct ProtoField {
    const char *name;
    int number;
    unsigned type;
    size_t offset;
    const ProtoSchema *schema;
    ProtoEnum *enumeration;
    ProtoRange range;
} ProtoField;

struct ProtoSchema {
    size_t size;
    const ProtoField *fields;
    int field_count;
    const char
        *unused; /* the names of all the other fields, with spaces between; NULL if they are not known */
};

// clang-format off
#define PROTO_TYPE_OF(Struct, member) _Generic(((Struct *)0)->member,          \
    int64_t: PROTO_INT,         ProtoInts: PROTO_LIST | PROTO_INT,             \
    float: PROTO_FLOAT,         ProtoFloats: PROTO_LIST | PROTO_FLOAT,         \
    double: PROTO_DOUBLE,       ProtoDoubles: PROTO_LIST | PROTO_DOUBLE,       \
    const char *: PROTO_STRING, ProtoStrings: PROTO_LIST | PROTO_STRING,       \
    Bytes: PROTO_BYTES,         ProtoBytesList: PROTO_LIST | PROTO_BYTES)
#define PROTO_ROW(Struct, member, number, type, ...) \
    {#member, number, type, .offset = offsetof(Struct, member), __VA_ARGS__}
#define PROTO_FIELD(Struct, member, number) PROTO_ROW(Struct, member, number, PROTO_TYPE_OF(Struct, member), )
#define PROTO_ENUM(Struct, member, number, by_name) \
    PROTO_ROW(Struct, member, number, PROTO_TYPE_OF(Struct, member), .enumeration = (by_name))
#define PROTO_RANGED(Struct, member, number, within) \
    PROTO_ROW(Struct, member, number, PROTO_TYPE_OF(Struct, member), .range = (within))
/* For a member `Inner *`, and for a member `LIST(Inner *)`. */
#define PROTO_ONE_MESSAGE(Struct, member, number, Inner) \
    PROTO_ROW(Struct, member, number, PROTO_MESSAGE, .schema = &Inner##_schema)
#define PROTO_MESSAGES(Struct, member, number, Inner) \
    PROTO_ROW(Struct, member, number, PROTO_LIST | PROTO_MESSAGE, .schema = &Inner##_schema)
/* Defines `Struct_schema`. For recursive messages, declare it first: `static const ProtoSchema X_schema;`. */
#define PROTO_SCHEMA(Struct, ...) PROTO_CLOSED_SCHEMA(Struct, NULL, __VA_ARGS__)
/* The text form refuses a name that is neither in the table nor in `unused`: it is probably misspelt. */
#define PROTO_CLOSED_SCHEMA(Struct, unused, ...) PROTO_LINKED_SCHEMA(static, Struct, unused, __VA_ARGS__)
/* The same, for other files too. */
#define PROTO_SHARED_SCHEMA(Struct, unused, ...) PROTO_LINKED_SCHEMA(, Struct, unused, __VA_ARGS__)
#define PROTO_LINKED_SCHEMA(linkage, Struct, unused, ...)       \
    static const ProtoField Struct##_fields[] = {__VA_ARGS__};  \
    linkage const ProtoSchema Struct##_schema = {sizeof(Struct), Struct##_fields, COUNT_OF(Struct##_fields), unused}
// clang-format on

/* Each gives a struct in the context, or NULL with the error set. */
void *proto_decode(Context *cx, const ProtoSchema *schema, Bytes source);
void *proto_parse_text(Context *cx, const ProtoSchema *schema, Bytes source);

#endif
