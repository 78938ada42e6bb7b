#include "import/npy.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/string_tensor.h"
#include "base/text.h"
#include "base/utf8.h"
#include "import/format.h"
#include "import/proto/text_scanner.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = sizeof MAGIC - 1, VERSION_SIZE = 2, DATA_BOUNDARY = 64 };

typedef struct Header {
    DType dtype;
    Shape shape;
    bool big_endian, column_major;
    int64_t width, unit; /* of strings: the characters in each, and the bytes in a character */
} Header;

/* "f4", "b1"... */
static void type_code(DType dtype, char code[3]) {
    static const char letters[] = {
        [KIND_BOOL] = 'b', [KIND_SIGNED] = 'i', [KIND_UNSIGNED] = 'u', [KIND_FLOAT] = 'f'};
    code[0] = dtype == FUSEL_BFLOAT16 || dtype_is_tiny(dtype) ? 'V' : letters[dtype_info[dtype].kind];
    code[1] = (char)('0' + dtype_size(dtype));
    code[2] = '\0';
}

/* The header is a Python dictionary, whose tokens the protobuf scanner reads as well. */

/* "S12" or "U12" */
static bool parse_string_code(Bytes code, Header *header) {
    if (code.size < 2 || code.size > 10 || (*code.data != 'S' && *code.data != 'U')) return false;
    for (size_t i = 1; i < code.size; i++) {
        if (code.data[i] < '0' || code.data[i] > '9') return false;
        header->width = header->width * 10 + code.data[i] - '0';
    }
    header->dtype = FUSEL_STRING;
    header->unit = *code.data == 'S' ? 1 : 4;
    return header->width > 0;
}

static bool parse_dtype(Scanner *scanner, Header *header) {
    Error *error = scanner->cx->error;
    if (scan_peek(scanner) == '[')
        return error_set(error, FUSEL_UNSUPPORTED, "it is an array of records; save each field by itself");
    Bytes text;
    if (!scan_string(scanner, &text)) return false;
    header->big_endian = bytes_start_with(text, ">");
    size_t has_order = text.size && strchr("<>|=", text.data[0]);
    header->width = 0;
    Bytes given = {text.data + has_order, text.size - has_order};
    if (parse_string_code(given, header)) return true;
    header->dtype = NPY_ANY_TINY;
    if (bytes_are(given, "V1") || bytes_are(given, "f1"))
        return true; /* ml_dtypes saves one type as the second */
    for (header->dtype = FUSEL_BOOL; header->dtype < FUSEL_STRING; header->dtype++) {
        char code[3];
        type_code(header->dtype, code);
        if (bytes_are(given, code)) return true;
    }
    return error_set(
        error, FUSEL_UNSUPPORTED,
        "its dtype '%.*s' is not bool, an integer, a float of up to 64 bits, or text of a fixed width",
        (int)MIN(text.size, 40), text.data);
}

static bool parse_order(Scanner *scanner, Header *header) {
    Bytes word = scan_word(scanner);
    header->column_major = bytes_are(word, "True");
    return header->column_major || bytes_are(word, "False") || scan_expected(scanner, "True or False");
}

static bool parse_dimension(Scanner *scanner, int64_t *dimension) {
    Scanner digits = *scanner;
    Bytes word = scan_word(scanner);
    /* Python 2 ends a long integer with L. */
    digits.end = scanner->at - (word.size && word.data[word.size - 1] == 'L');
    return scan_peek(&digits) == END_OF_TEXT ? scan_expected(scanner, "a dimension")
                                             : scan_integer(&digits, dimension);
}

static bool parse_shape(Scanner *scanner, Header *header) {
    Shape *shape = &header->shape;
    if (!scan_accept(scanner, '(')) return scan_expected(scanner, "'('");
    for (shape->rank = 0; !scan_accept(scanner, ')'); scan_accept(scanner, ',')) {
        if (shape->rank == MAX_RANK)
            return error_set(scanner->cx->error, FUSEL_UNSUPPORTED, "its rank is above %d", MAX_RANK);
        if (!parse_dimension(scanner, &shape->dims[shape->rank++])) return false;
    }
    return true;
}

static bool parse_header(Scanner *scanner, Header *header) {
    static const struct {
        const char *key;
        bool (*parse)(Scanner *scanner, Header *header);
    } entries[] = {{"descr", parse_dtype}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    if (!scan_accept(scanner, '{')) return scan_expected(scanner, "'{'");
    unsigned missing = (1U << COUNT_OF(entries)) - 1;
    for (Bytes key; missing; scan_accept(scanner, ',')) {
        if (!scan_string(scanner, &key)) return false;
        int entry = 0;
        while (entry < COUNT_OF(entries) && !bytes_are(key, entries[entry].key)) entry++;
        if (!(missing >> entry & 1) || !scan_accept(scanner, ':'))
            return scan_expected(scanner, "descr, fortran_order and shape, once each");
        if (!entries[entry].parse(scanner, header)) return false;
        missing &= ~(1U << entry);
    }
    return scan_accept(scanner, '}') || scan_expected(scanner, "'}'");
}

static bool refuse_other_file(Context *cx, Bytes bytes) {
    const char *what = "not a .npy file; write one with numpy.save";
    if (bytes_start_with(bytes, "PK\3\4"))
        what = "an archive such as .npz; unzip it, or write each array with numpy.save";
    if (bytes_start_with(bytes, LFS_POINTER_START)) what = LFS_POINTER;
    return error_set(cx->error, FUSEL_INVALID, "it is %s", what);
}

/* Leaves `rest` at the data. */
static bool take_header(Context *cx, Bytes *rest, Header *header) {
    if (!bytes_start_with(*rest, MAGIC)) return refuse_other_file(cx, *rest);
    int version = rest->size > MAGIC_SIZE ? (uint8_t)rest->data[MAGIC_SIZE] : 1;
    if (version < 1 || version > 3)
        return error_set(cx->error, FUSEL_UNSUPPORTED, "version %d of the .npy format is not known", version);
    size_t length_size = version == 1 ? 2 : 4, start = MAGIC_SIZE + VERSION_SIZE + length_size, length = 0;
    if (rest->size >= start) memcpy(&length, rest->data + start - length_size, length_size);
    if (rest->size < start + length) return error_set(cx->error, FUSEL_INVALID, "it ends within its header");
    Scanner scanner = {cx, rest->data + start, rest->data + start, rest->data + start + length};
    *rest = (Bytes){scanner.end, rest->size - start - length};
    if (parse_header(&scanner, header)) return true;
    return cx->error->status == FUSEL_INVALID && error_prefix(cx->error, "its header is damaged");
}

/* Steps through a column-major array in row-major order. */
static int64_t next_column_major(const Shape *shape, const int64_t *strides, int64_t *index, int64_t at) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (++index[axis] < shape->dims[axis]) return at + strides[axis];
        at -= (shape->dims[axis] - 1) * strides[axis];
        index[axis] = 0;
    }
    return at;
}

/* NumPy fills a string up with NULs. Characters of four bytes become UTF-8. */
static StringHandle read_string(Text *text, const Header *header, const char *source) {
    size_t size = 0;
    text->length = 0;
    for (int64_t i = 0; i < header->width; i++) {
        uint32_t character = (uint8_t)source[i];
        if (header->unit > 1) memcpy(&character, source + i * header->unit, sizeof character);
        if (header->unit > 1 && header->big_endian) character = __builtin_bswap32(character);
        if (!is_character(character))
            error_set(text->cx->error, FUSEL_INVALID, "a string is not valid Unicode");
        if (header->unit > 1) put_character(text, character);
        if (character) size = header->unit > 1 ? text->length : (size_t)i + 1;
    }
    return size && context_ok(text->cx)
               ? string_copy(text->cx, (Bytes){header->unit > 1 ? text->data : source, size})
               : NULL;
}

static const void *rearrange(Context *cx, const Header *header, const char *source, int64_t count) {
    DType dtype = header->dtype;
    void *data = context_alloc(cx, (size_t)count, (size_t)dtype_size(dtype));
    Text text = {.cx = cx};
    int64_t strides[MAX_RANK] = {1}, index[MAX_RANK] = {0};
    for (int axis = 1; axis < header->shape.rank; axis++)
        strides[axis] = strides[axis - 1] * header->shape.dims[axis - 1];
    for (int64_t i = 0, at = 0; data && i < count; i++) {
        Scalar value =
            dtype == FUSEL_STRING
                ? (Scalar){(uintptr_t)read_string(&text, header, source + at * header->width * header->unit)}
                : scalar_load(dtype, source, at);
        if (header->big_endian && dtype != FUSEL_STRING)
            value.bits = __builtin_bswap64(value.bits) >> (64 - 8 * dtype_size(dtype));
        if (dtype == FUSEL_BOOL) value.bits = value.bits != 0;
        scalar_store(dtype, data, i, value);
        at = header->column_major ? next_column_major(&header->shape, strides, index, at) : at + 1;
    }
    return context_ok(cx) ? data : NULL;
}

bool npy_parse(Context *cx, const File *file, Tensor *tensor) {
    Bytes rest = file->bytes;
    Header header = {0};
    if (!take_header(cx, &rest, &header)) return false;
    int64_t count = shape_count(&header.shape), bytes = 0;
    if (count < 0 || __builtin_mul_overflow(count,
                                            header.dtype == FUSEL_STRING ? header.width * header.unit
                                                                         : dtype_size(header.dtype),
                                            &bytes))
        return error_set(cx->error, FUSEL_INVALID, "its shape %s is too large",
                         shape_text(&header.shape).text);
    if (rest.size < (size_t)bytes)
        return error_set(cx->error, FUSEL_INVALID,
                         "it is cut short: %s %s takes %" PRId64 " bytes, and %zu are there",
                         dtype_name(header.dtype), shape_text(&header.shape).text, bytes, rest.size);
    *tensor = (Tensor){.dtype = header.dtype, .shape = header.shape};
    if (header.big_endian || header.column_major || header.dtype == FUSEL_BOOL ||
        header.dtype == FUSEL_STRING)
        tensor->data = rearrange(cx, &header, rest.data, count);
    else
        tensor->data =
            file_aligned_part(cx, file, (Bytes){rest.data, (size_t)bytes}, (size_t)dtype_size(header.dtype));
    return tensor->data != NULL;
}

bool npy_read(Context *cx, const char *path, Tensor *tensor) {
    File file;
    return file_read(cx, path, &file) && (npy_parse(cx, &file, tensor) || error_prefix(cx->error, path));
}

/* Begins the header, and gives the elements as the file holds them. */
static Bytes lay_out(Text *header, const char *path, const Tensor *tensor) {
    size_t count = (size_t)shape_count(&tensor->shape), width = 1;
    char code[3];
    if (tensor->dtype != FUSEL_STRING) {
        type_code(tensor->dtype, code);
        text_print(header, "{'descr': '%c%s'", dtype_size(tensor->dtype) == 1 ? '|' : '<', code);
        return (Bytes){tensor->data, count * (size_t)dtype_size(tensor->dtype)};
    }
    for (size_t i = 0; i < count; i++) {
        Bytes string = string_at(tensor->data, (int64_t)i);
        width = MAX(width, string.size);
        if (string.size && !string.data[string.size - 1])
            error_set(header->cx->error, FUSEL_UNSUPPORTED,
                      "%s: a .npy file cannot hold a string that ends with a NUL", path);
    }
    text_print(header, "{'descr': '|S%zu'", width);
    char *padded = context_alloc(header->cx, count, width);
    for (int64_t i = 0; padded && i < (int64_t)count; i++)
        memcpy(padded + (size_t)i * width, string_at(tensor->data, i).data, string_at(tensor->data, i).size);
    return (Bytes){padded, count * width};
}

PendingFile *npy_prepare(Context *cx, const char *path, const Tensor *tensor) {
    Text header = {.cx = cx};
    Bytes elements = lay_out(&header, path, tensor);
    text_put(&header, ", 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        text_print(&header, "%s%" PRId64, axis ? ", " : "", tensor->shape.dims[axis]);
    text_put(&header, tensor->shape.rank == 1 ? ",), }" : "), }");
    uint16_t length = 0;
    size_t unpadded = MAGIC_SIZE + VERSION_SIZE + sizeof length + header.length + 1;
    text_print(&header, "%*s\n", (int)(-unpadded % DATA_BOUNDARY), "");
    length = (uint16_t)header.length;
    Bytes parts[] = {
        {MAGIC "\1\0", MAGIC_SIZE + VERSION_SIZE},
        {(const char *)&length, sizeof length},
        {header.data, header.length},
        elements,
    };
    return context_ok(cx) ? file_prepare(cx, path, parts, COUNT_OF(parts)) : NULL;
}
