/* What the parsers of tf.Example and of tf.SequenceExample share. */
#ifndef FUSEL_OPS_TENSORFLOW_FEATURES_EXAMPLES_H
#define FUSEL_OPS_TENSORFLOW_FEATURES_EXAMPLES_H

#include "import/proto/wire.h"
#include "ops/tensorflow/features/features.h"

typedef enum FeatureForm { FEATURE_SPARSE, FEATURE_DENSE, FEATURE_RAGGED, FEATURE_FORMS } FeatureForm;

/* What a node's attributes say. Its outputs are in the order of the forms. */
typedef struct ExampleLayout {
    Attribute dtypes[FEATURE_FORMS], shapes, split_dtypes;
    Attribute keys[FEATURE_FORMS];     /* where they are no inputs */
    int first_default;                 /* among the inputs */
    const struct ExampleLayout *lists; /* of a tf.SequenceExample, whose context this is; or NULL */
} ExampleLayout;

/* The numbers of a Feature's fields. */
enum { NO_LIST, BYTES_LIST, FLOAT_LIST, INT64_LIST };

static inline DType list_dtype(int kind) {
    return kind == BYTES_LIST ? FUSEL_STRING : kind == FLOAT_LIST ? FUSEL_FLOAT32 : FUSEL_INT64;
}

typedef struct FoundList {
    Bytes message;
    int kind;
    int64_t count; /* of its values, or -1 if it is malformed */
} FoundList;

/* Where the outputs of a form start. In feature lists, a dense and a ragged feature have one more each. */
static inline int first_output_of(const ExampleLayout *layout, FeatureForm form, bool are_lists) {
    int sizes[] = {3, 1 + are_lists, 2 + are_lists}, first = 0;
    for (int i = 0; i < (int)form; i++) first += sizes[i] * layout->dtypes[i].count;
    return first;
}

/* Sets the outputs that follow those of the context. */
bool parse_feature_lists(Hosting *hosting, const ExampleLayout *context);

/* Nearly all fields of an example are messages or strings with a tag and a length of one byte each. */
static inline bool take_field(Bytes *rest, WireField *field) {
    const uint8_t *at = (const uint8_t *)rest->data;
    if (rest->size < 2 || (at[0] | at[1]) & 0x80 || at[0] < 8 || at[0] % 8 != WIRE_DELIMITED ||
        at[1] > rest->size - 2)
        return wire_take_field(rest, field);
    *field = (WireField){at[0] / 8, WIRE_DELIMITED, {rest->data + 2, at[1]}};
    *rest = (Bytes){rest->data + 2 + at[1], rest->size - 2 - at[1]};
    return true;
}

/* Stores the values as `dtype`, but strings as their Bytes, unless `to` is NULL. Gives their number, or -1.
 */
static inline __attribute__((always_inline)) int64_t decode_list(FoundList list, void *to) {
    int64_t count = 0;
    for (WireField field; list.message.size;) {
        if (!take_field(&list.message, &field)) return -1;
        if (field.number != 1) continue;
        WireType single = list.kind == FLOAT_LIST   ? WIRE_FIXED32
                          : list.kind == INT64_LIST ? WIRE_VARINT
                                                    : WIRE_DELIMITED;
        if (field.type != single && field.type != WIRE_DELIMITED) return -1;
        if (list.kind == BYTES_LIST) {
            if (to) ((Bytes *)to)[count] = field.value;
            count++;
        } else if (list.kind == FLOAT_LIST) {
            if (field.value.size % sizeof(float)) return -1;
            if (to) copy_run((float *)to + count, field.value.data, (int64_t)field.value.size);
            count += (int64_t)(field.value.size / sizeof(float));
        }
        for (uint64_t unused; list.kind == INT64_LIST && field.value.size; count++)
            if (!wire_take_varint(&field.value, to ? (uint64_t *)to + count : &unused)) return -1;
    }
    return count;
}

/* The last field of a oneof counts. */
static inline bool find_list(Bytes feature, FoundList *found) {
    *found = (FoundList){0};
    for (WireField field; feature.size;) {
        if (!take_field(&feature, &field)) return false;
        if (field.number > INT64_LIST) continue;
        if (field.type != WIRE_DELIMITED) return false;
        *found = (FoundList){field.value, (int)field.number, 0};
    }
    found->count = decode_list(*found, NULL);
    return true;
}

/* The key and the value of an entry of a map. */
static inline bool split_entry(Bytes entry, Bytes parts[2]) {
    parts[0] = parts[1] = (Bytes){"", 0};
    for (WireField field; entry.size;) {
        if (!take_field(&entry, &field) || (field.number <= 2 && field.type != WIRE_DELIMITED)) return false;
        if (field.number <= 2) parts[field.number - 1] = field.value;
    }
    return true;
}

#endif
