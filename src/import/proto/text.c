/* The text form of protocol buffers. */
#include "import/proto/message.h"
#include "import/proto/text_scanner.h"

/* Where values go. With no field they are only skipped. */
typedef struct Destination {
    void *message;
    const ProtoField *field;
    int depth;
} Destination;

static bool parse_fields(Scanner *scanner, const ProtoSchema *schema, void *message, int closer, int depth);

static bool parse_message(Scanner *scanner, Destination to) {
    int closer = scan_accept(scanner, '{') ? '}' : scan_accept(scanner, '<') ? '>' : 0;
    if (!closer) return scan_expected(scanner, "'{'");
    if (!to.field) return parse_fields(scanner, NULL, NULL, closer, to.depth + 1);
    void *inner = proto_add_message(scanner->cx, to.message, to.field);
    return inner && parse_fields(scanner, to.field->schema, inner, closer, to.depth + 1);
}

static bool skip_value(Scanner *scanner, Destination to) {
    int next = scan_peek(scanner);
    if (next == '{' || next == '<') return parse_message(scanner, to);
    if (next == '"' || next == '\'') return scan_string(scanner, &(Bytes){0});
    scan_accept(scanner, '-');
    return scan_word(scanner).size || scan_expected(scanner, "a value");
}

static bool boolean_by_name(Bytes name, int64_t *value) {
    *value = bytes_are(name, "true") || bytes_are(name, "True") || bytes_are(name, "t");
    return *value || bytes_are(name, "false") || bytes_are(name, "False") || bytes_are(name, "f");
}

static bool parse_digits(Scanner *scanner, const ProtoField *field, int64_t *value) {
    static const struct {
        int64_t lowest;
        uint64_t highest;
    } ranges[] = {[PROTO_INT64] = {INT64_MIN, INT64_MAX},
                  [PROTO_UINT64] = {0, UINT64_MAX},
                  [PROTO_INT32] = {INT32_MIN, INT32_MAX},
                  [PROTO_UINT32] = {0, UINT32_MAX}};
    const char *start = scanner->at;
    if (!scan_integer(scanner, value)) return false;
    if (*start == '-' ? *value >= ranges[field->range].lowest
                      : (uint64_t)*value <= ranges[field->range].highest)
        return true;
    scanner->at = start;
    return error_set(scanner->cx->error, FUSEL_INVALID, "this number does not fit in '%s'", field->name);
}

static bool parse_integer(Scanner *scanner, const ProtoField *field, int64_t *value) {
    int next = scan_peek(scanner);
    if (next == '-' || (next >= '0' && next <= '9')) return parse_digits(scanner, field, value);
    Scanner after = *scanner;
    ProtoEnum *by_name = field->enumeration ? field->enumeration : boolean_by_name;
    if (!by_name(scan_word(&after), value))
        return scan_expected(scanner, field->enumeration ? "a known name" : "an integer, true or false");
    *scanner = after;
    return true;
}

static bool parse_number(Scanner *scanner, Destination to) {
    ProtoType type = proto_element_type(to.field);
    void *place = proto_add(scanner->cx, to.message, to.field, 1);
    if (!place) return false;
    if (type == PROTO_INT) return parse_integer(scanner, to.field, place);
    if (type == PROTO_DOUBLE) return scan_real(scanner, place);
    double value = 0;
    if (!scan_real(scanner, &value)) return false;
    *(float *)place = (float)value;
    return true;
}

static bool parse_value(Scanner *scanner, Destination to) {
    if (!to.field) return skip_value(scanner, to);
    Bytes text;
    switch (proto_element_type(to.field)) {
    case PROTO_MESSAGE: return parse_message(scanner, to);
    case PROTO_STRING:
    case PROTO_BYTES:
        return scan_string(scanner, &text) && proto_add_bytes(scanner->cx, to.message, to.field, text);
    case PROTO_INT:
    case PROTO_FLOAT:
    case PROTO_DOUBLE:
    case PROTO_LIST: break;
    }
    return parse_number(scanner, to);
}

/* One value, or a list in brackets. */
static bool parse_values(Scanner *scanner, Destination to) {
    bool may_be_list = !to.field || to.field->type & PROTO_LIST;
    if (!may_be_list || !scan_accept(scanner, '[')) return parse_value(scanner, to);
    if (scan_accept(scanner, ']')) return true;
    do {
        if (!parse_value(scanner, to)) return false;
    } while (scan_accept(scanner, ','));
    return scan_accept(scanner, ']') || scan_expected(scanner, "',' or ']'");
}

/* "[package.extension]" or "[host/package.Type]". */
static bool skip_extension_name(Scanner *scanner) {
    do scan_word(scanner);
    while (scan_accept(scanner, '/'));
    return scan_accept(scanner, ']') || scan_expected(scanner, "']'");
}

static bool is_among(Bytes name, const char *words) {
    for (size_t length = 0; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length == name.size && memcmp(words, name.data, length) == 0) return true;
    }
    return false;
}

static bool refuse_name(Scanner *scanner, Bytes name, const char *cause) {
    scanner->at = name.data;
    return error_set(scanner->cx->error, FUSEL_INVALID, "'%.*s' %s", (int)MIN(name.size, 100), name.data,
                     cause);
}

static bool parse_name(Scanner *scanner, const ProtoSchema *schema, const char *expected, Destination *to) {
    if (scan_accept(scanner, '[')) return skip_extension_name(scanner);
    Bytes name = scan_word(scanner);
    if (!name.size) return scan_expected(scanner, expected);
    for (int i = 0; schema && !to->field && i < schema->field_count; i++)
        if (bytes_are(name, schema->fields[i].name)) to->field = &schema->fields[i];
    if (!to->field)
        return !schema || !schema->unused || is_among(name, schema->unused) ||
               refuse_name(scanner, name, "is not a field of this message");
    bool seen = *(ProtoSeen *)to->message >> to->field->number & 1;
    return !seen || to->field->type & PROTO_LIST || refuse_name(scanner, name, "is given twice");
}

static bool parse_fields(Scanner *scanner, const ProtoSchema *schema, void *message, int closer, int depth) {
    if (!proto_check_depth(scanner->cx, depth)) return false;
    const char *expected = closer == '}' ? "a field or '}'" : closer == '>' ? "a field or '>'" : "a field";
    while (!scan_accept(scanner, closer)) {
        Destination to = {.message = message, .depth = depth};
        if (!parse_name(scanner, schema, expected, &to)) return false;
        bool colon = scan_accept(scanner, ':');
        int next = scan_peek(scanner);
        if (!colon && next != '{' && next != '<' && next != '[') return scan_expected(scanner, "':' or '{'");
        if (!parse_values(scanner, to)) return false;
        if (!scan_accept(scanner, ',')) scan_accept(scanner, ';');
    }
    return true;
}

void *proto_parse_text(Context *cx, const ProtoSchema *schema, Bytes source) {
    Scanner scanner = {cx, source.data, source.data, source.data + source.size};
    void *message = proto_new(cx, schema);
    if (!message || parse_fields(&scanner, schema, message, END_OF_TEXT, 0)) return message;
    scan_locate_error(&scanner);
    return NULL;
}
