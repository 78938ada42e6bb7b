/* Turns the value of a TensorFlow attribute into an Attribute. */
#ifndef FUSEL_IMPORT_TENSORFLOW_ATTRIBUTE_H
#define FUSEL_IMPORT_TENSORFLOW_ATTRIBUTE_H

#include "base/string_tensor.h"
#include "import/tensorflow/schema.h"

typedef struct TfConverter {
    Context *cx;
    const File *file;
    int64_t filled_bytes; /* so far, towards MAX_FILLED_BYTES */
    const Origin *origin; /* of the node at hand */
} TfConverter;

/* Sets all but the attribute's name. */
bool tf_convert_attribute(TfConverter *converter, TfValue *value, Attribute *attribute);
/* Strings that are packed as their lengths, `gap` other bytes, and their characters. NULL if they are cut
 * short, which sets no error. */
const StringHandle *tf_unpack_strings(Context *cx, Bytes packed, int64_t count, size_t gap);

#endif
