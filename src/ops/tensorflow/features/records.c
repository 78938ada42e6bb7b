/* Features that come as lines of CSV, as raw bytes or in base64. */
#include <inttypes.h>
#include <limits.h>

#include "ops/tensorflow/features/features.h"
#include "ops/text/strings.h"

typedef struct CsvReader {
    Hosting *hosting;
    char delimiter;
    bool quotes;
    Bytes missing;
    Ints selected;
    void **columns;
    int64_t record;
} CsvReader;

static bool refuse(const CsvReader *reader, int64_t field, const char *cause) {
    return host_fail(reader->hosting, "field %" PRId64 " of record %" PRId64 " %s", field, reader->record,
                     cause);
}

/* Takes a field off the front, and leaves its delimiter. Two quotes within quotes stand for one. */
static bool take_cell(const CsvReader *reader, Bytes *rest, Bytes *cell) {
    const char *at = rest->data, *end = at + rest->size;
    if (!reader->quotes || at == end || *at != '"') {
        for (; at < end && *at != reader->delimiter; at++)
            if ((reader->quotes && *at == '"') || *at == '\n' || *at == '\r') return false;
        *cell = (Bytes){rest->data, (size_t)(at - rest->data)};
    } else {
        Text text = {.cx = reader->hosting->cx};
        for (at++; at < end && (*at != '"' || (at + 1 < end && at[1] == '"')); at += 1 + (*at == '"'))
            text_append(&text, at, 1);
        if (at == end || (++at < end && *at != reader->delimiter)) return false;
        *cell = (Bytes){text.data ?: "", text.length};
    }
    *rest = (Bytes){at, (size_t)(end - at)};
    return true;
}

static bool store_cell(const CsvReader *reader, int column, int64_t field, Bytes cell) {
    Context *cx = reader->hosting->cx;
    const Tensor *fallback = reader->hosting->inputs[1 + column];
    Scalar value;
    if (!cell.size || bytes_equal(cell, reader->missing)) {
        if (tensor_count(fallback) != 1) return refuse(reader, field, "is missing, and has no default");
        value = scalar_load(fallback->dtype, fallback->data, 0);
    } else if (fallback->dtype == FUSEL_STRING) {
        value.bits = (uintptr_t)context_copy(cx, &cell, 1, sizeof cell);
    } else if (!parse_number(cx, cell, fallback->dtype, &value)) {
        return refuse(reader, field, "is not a valid number of its type");
    }
    scalar_store(fallback->dtype, reader->columns[column], reader->record, value);
    return context_ok(cx);
}

static bool read_record(const CsvReader *reader, Bytes rest) {
    int column = 0, count = reader->hosting->output_count;
    for (int64_t field = 0; field || rest.size; field++) {
        Bytes cell;
        if (!take_cell(reader, &rest, &cell)) return refuse(reader, field, "has a stray quote or line break");
        if (column == count) return refuse(reader, field, "is one too many");
        if ((!reader->selected.count || reader->selected.items[column] == field) &&
            !store_cell(reader, column++, field, cell))
            return false;
        if (!rest.size || (reader->selected.count && column == count)) break;
        rest = (Bytes){rest.data + 1, rest.size - 1};
    }
    return column == count || host_fail(reader->hosting, "record %" PRId64 " has %d of the %d fields",
                                        reader->record, column, count);
}

bool tf_decode_csv(Hosting *hosting) {
    const char *delimiter = attribute_string(hosting, "field_delim", ","),
               *missing = attribute_string(hosting, "na_value", "");
    CsvReader reader = {hosting,
                        *delimiter,
                        attribute_int(hosting, "use_quote_delim", true),
                        {missing, strlen(missing)},
                        attribute_ints(hosting, "select_cols"),
                        .columns = HOST_SCRATCH(hosting, void *, hosting->output_count)};
    const StringHandle *records = host_strings(hosting, 0);
    if (strlen(delimiter) != 1 || (reader.selected.count && reader.selected.count != hosting->output_count))
        return host_fail(hosting, "its field_delim or select_cols is not valid");
    for (int i = 0; context_ok(hosting->cx) && i < hosting->output_count; i++) {
        if (!dtype_is(hosting->inputs[1 + i]->dtype, KIND_NUMBER | KIND_STRING))
            return host_fail(hosting, "column %d has no valid type", i);
        reader.columns[i] =
            host_output(hosting, i, hosting->inputs[1 + i]->dtype, &hosting->inputs[0]->shape);
    }
    for (int64_t count = tensor_count(hosting->inputs[0]); context_ok(hosting->cx) && reader.record < count;
         reader.record++)
        read_record(&reader, string_of(records[reader.record]));
    return context_ok(hosting->cx);
}

bool tf_check_decode_csv(Checking *checking) {
    ModelNode *node = checking->node;
    ignore_attribute(checking, "OUT_TYPE");
    if (node->output_count != node->input_count - 1)
        return check_fail(checking, "it needs a default for each column");
    for (int i = 0; i < node->output_count; i++)
        node->types[i] = (PartialType){.dtype = input_type(checking, 1 + i)->dtype,
                                       .shape = input_type(checking, 0)->shape};
    return true;
}

bool tf_decode_raw(Hosting *hosting) {
    DType dtype = hosting->node->types[0].dtype;
    const StringHandle *strings = host_strings(hosting, 0);
    int64_t count = tensor_count(hosting->inputs[0]),
            bytes = strings && count ? (int64_t)string_of(*strings).size : 0;
    int64_t size = dtype_size(dtype), last = attribute_int(hosting, "little_endian", true) ? 0 : size - 1;
    for (int64_t i = 0; strings && i < count; i++)
        if ((int64_t)string_of(strings[i]).size != bytes || bytes % size)
            return host_fail(
                hosting, "string %" PRId64 " differs in length from the first, or ends within an element", i);
    Shape shape;
    char *to =
        strings && host_join_shapes(hosting, &hosting->inputs[0]->shape, LIST_OF(bytes / size), 0, &shape)
            ? host_output(hosting, 0, dtype, &shape)
            : NULL;
    for (int64_t i = 0; to && i < count; i++) {
        if (!last) copy_run(to + i * bytes, string_of(strings[i]).data, bytes);
        for (int64_t k = 0; last && k < bytes; k++) to[i * bytes + k] = string_of(strings[i]).data[k ^ last];
    }
    return to != NULL;
}

bool tf_check_decode_raw(Checking *checking) {
    DType dtype = checking->node->types[0].dtype = attribute_dtype(checking, "out_type", FUSEL_NO_DTYPE);
    return dtype_is(dtype, KIND_NUMBER) || error_at(checking->cx->error, FUSEL_UNSUPPORTED,
                                                    &checking->node->origin, "it decodes only numbers");
}

/* Base64, in its form for URLs */

enum { DIGIT_BITS = 6, DIGIT_MASK = 63, GROUP_DIGITS = 4 };
static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static bool encode_base64(Hosting *hosting, Bytes string, const void *pads, Text *result) {
    unsigned bits = 0, held = 0;
    (void)hosting;
    for (size_t i = 0; i < string.size; i++) {
        bits = bits << CHAR_BIT | (uint8_t)string.data[i];
        for (held += CHAR_BIT; held >= DIGIT_BITS; held -= DIGIT_BITS)
            text_append(result, &base64_digits[bits >> (held - DIGIT_BITS) & DIGIT_MASK], 1);
    }
    if (held) text_append(result, &base64_digits[bits << (DIGIT_BITS - held) & DIGIT_MASK], 1);
    if (*(const bool *)pads) text_append(result, "===", -result->length % GROUP_DIGITS);
    return true;
}

bool tf_encode_base64(Hosting *hosting) {
    return rewrite_strings(hosting, encode_base64, &(bool){attribute_int(hosting, "pad", false)});
}

static bool decode_base64(Hosting *hosting, Bytes string, const void *how, Text *result) {
    size_t size = string.size;
    unsigned bits = 0, held = 0;
    (void)how;
    while (size && string.size % GROUP_DIGITS == 0 && size + 2 > string.size && string.data[size - 1] == '=')
        size--;
    for (size_t i = 0; i < size; i++) {
        const char *digit = memchr(base64_digits, string.data[i], DIGIT_MASK + 1);
        if (!digit || size % GROUP_DIGITS == 1)
            return host_fail(hosting, "'%.*s' is no base64", (int)MIN(string.size, 100), string.data);
        bits = bits << DIGIT_BITS | (unsigned)(digit - base64_digits);
        held += DIGIT_BITS;
        if (held >= CHAR_BIT) text_append(result, &(char){(char)(bits >> (held -= CHAR_BIT))}, 1);
    }
    return true;
}

bool tf_decode_base64(Hosting *hosting) {
    return rewrite_strings(hosting, decode_base64, NULL);
}
