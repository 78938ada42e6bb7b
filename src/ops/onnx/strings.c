/* The operators on strings. */
#include <inttypes.h>
#include <math.h>

#include "base/map.h"
#include "graph/primitives.h"
#include "ops/host/elementwise.h"
#include "ops/onnx/on_host.h"
#include "ops/text/regex.h"
#include "ops/text/strings.h"

bool onnx_string_concat(Hosting *hosting) {
    return host_strings(hosting, 0) && host_strings(hosting, 1) &&
           (host_binary_as(hosting, PRIM_ADD) || host_fail(hosting, "its inputs do not broadcast"));
}

bool onnx_check_regex(Checking *checking) {
    const char *pattern = attribute_string(checking, "pattern", "");
    checking->node->prepared =
        regex_compile(checking->cx, &checking->node->origin, (Bytes){pattern, strlen(pattern)}, true);
    return infer_outputs(checking, "b=") && checking->node->prepared;
}

bool onnx_regex_full_match(Hosting *hosting) {
    return match_strings(hosting, hosting->node->prepared);
}

bool onnx_check_string_split(Checking *checking) {
    return infer_outputs(checking, "s? l=");
}

bool onnx_string_split(Hosting *hosting) {
    const Shape *outer = &hosting->inputs[0]->shape;
    const char *delimiter = attribute_string(hosting, "delimiter", "");
    int64_t most = MAX(attribute_int(hosting, "maxsplit", -1), -1), count = shape_count(outer), longest = 0;
    const StringHandle *strings = host_strings(hosting, 0);
    int64_t *lengths = HOST_SCRATCH(hosting, int64_t, count);
    Pieces pieces = {0};
    Shape shape;
    for (int64_t i = 0; context_ok(hosting->cx) && i < count; i++) {
        int before = pieces.count;
        split_string(hosting->cx, string_of(strings[i]), (Bytes){delimiter, strlen(delimiter)}, most,
                     &pieces);
        lengths[i] = pieces.count - before;
        longest = MAX(longest, lengths[i]);
    }
    if (!context_ok(hosting->cx) || !host_join_shapes(hosting, outer, LIST_OF(longest), 0, &shape))
        return false;
    StringHandle *row = host_zeros(hosting, 0, FUSEL_STRING, &shape);
    for (int64_t i = 0; row && i < count; i++, row += longest)
        for (int64_t k = 0; k < lengths[i]; k++) row[k] = pieces.items++;
    void *counts = host_output(hosting, 1, FUSEL_INT64, outer);
    if (counts) copy_run(counts, lengths, count * (int64_t)sizeof *lengths);
    return row && counts;
}

/* Stop words */

static bool in_case(Hosting *hosting, Bytes word, const char *action, StringHandle *result) {
    Text text = {.cx = hosting->cx};
    if (strcmp(action, "NONE") == 0)
        text_append(&text, word.data, word.size);
    else
        change_case(hosting, word, &(CaseRule){.upper = strcmp(action, "UPPER") == 0}, &text);
    return take_string(&text, result);
}

typedef struct StopWords {
    const char *compared; /* the change of case before a word is looked up */
    Map map;
} StopWords;

static bool prepare_stop_words(Checking *checking) {
    const Attribute *words = attribute_of_kind(checking, "stopwords", ATTRIBUTE_STRINGS);
    StopWords stop = {.compared = attribute_int(checking, "is_case_sensitive", false) ? "NONE" : "LOWER"};
    Hosting at_load = {.cx = checking->cx, .node = checking->node};
    for (int i = 0; words && i < words->count; i++) {
        StringHandle key;
        if (!in_case(&at_load, (Bytes){words->strings[i], strlen(words->strings[i])}, stop.compared, &key) ||
            !map_put(checking->cx, &stop.map, string_of(key).data, string_of(key).size, checking->node))
            return false;
    }
    return (checking->node->prepared = context_copy(checking->cx, &stop, 1, sizeof stop)) != NULL;
}

bool onnx_check_string_normalizer(Checking *checking) {
    const char *action = attribute_string(checking, "case_change_action", "NONE"),
               *locale = attribute_string(checking, "locale", "");
    if (!is_listed(action, (const char *const[]){"NONE", "LOWER", "UPPER", NULL}))
        return check_fail(checking, "'%.100s' is no change of case", action);
    /* These languages have their own rules for the letter i. */
    if (strncmp(locale, "tr", 2) == 0 || strncmp(locale, "az", 2) == 0 || strncmp(locale, "lt", 2) == 0)
        return error_at(checking->cx->error, FUSEL_UNSUPPORTED, &checking->node->origin,
                        "the locale '%.100s' is not supported", locale);
    return prepare_stop_words(checking) && infer_outputs(checking, "sr");
}

bool onnx_string_normalizer(Hosting *hosting) {
    const StopWords *stop = hosting->node->prepared;
    const char *action = attribute_string(hosting, "case_change_action", "NONE");
    Shape shape = hosting->inputs[0]->shape;
    if (shape.rank != 1 && (shape.rank != 2 || shape.dims[0] != 1))
        return host_fail(hosting, "shape %s is no list of words", shape_text(&shape).text);
    int64_t count = shape_count(&shape), kept = 0;
    const StringHandle *words = host_strings(hosting, 0);
    StringHandle *to = words ? host_zeros(hosting, 0, FUSEL_STRING, LIST_OF(MAX(count, 1))) : NULL;
    for (int64_t i = 0; to && i < count; i++) {
        StringHandle key;
        if (!in_case(hosting, string_of(words[i]), stop->compared, &key)) return false;
        if (!map_get(&stop->map, string_of(key).data, string_of(key).size) &&
            !in_case(hosting, string_of(words[i]), action, &to[kept++]))
            return false;
    }
    shape.dims[shape.rank - 1] = MAX(kept, 1);
    if (to) host_shrink(hosting, 0, &shape);
    return to != NULL;
}

/* Casts */

static void print_number(Text *text, DType dtype, Scalar value) {
    double number = scalar_to_double(dtype, value);
    if (!dtype_is(dtype, KIND_FLOAT))
        text_print(text, dtype == FUSEL_UINT64 ? "%" PRIu64 : "%" PRId64, scalar_to_int(dtype, value));
    else if (isfinite(number))
        text_print(text, "%.8g", number);
    else
        text_put(text, isnan(number) ? "NaN" : number > 0 ? "INF" : "-INF");
}

/* A number that the dtype cannot hold exactly is cast from a double. */
static bool read_number(Hosting *hosting, Bytes string, DType dtype, Scalar *number) {
    if (dtype != FUSEL_BOOL && parse_number(hosting->cx, string, dtype, number)) return true;
    if (!parse_number(hosting->cx, string, FUSEL_FLOAT64, number))
        return host_fail(hosting, "'%.*s' is no number", (int)MIN(string.size, 100), string.data);
    *number = scalar_cast(*number, FUSEL_FLOAT64, dtype);
    return true;
}

/* It declines all but casts to and from strings. */
bool onnx_cast_strings(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    DType dtype =
        hosting->input_count > 1 ? hosting->inputs[1]->dtype : attribute_dtype(hosting, "to", FUSEL_NO_DTYPE);
    if (!dtype || (dtype == FUSEL_STRING) == (x->dtype == FUSEL_STRING)) return false;
    if (dtype_is_tiny(dtype))
        return error_set(hosting->cx->error, FUSEL_UNSUPPORTED,
                         "cannot cast a string to %s; cast it to float32 first", dtype_name(dtype));
    ignore_attribute(hosting, "saturate");
    ignore_attribute(hosting, "round_mode");
    void *to = host_output(hosting, 0, dtype, &x->shape);
    Text text = {.cx = hosting->cx};
    for (int64_t i = 0, count = tensor_count(x); to && i < count; i++) {
        Scalar value = scalar_load(x->dtype, x->data, i);
        if (dtype == FUSEL_STRING) {
            print_number(&text, x->dtype, value);
            if (!take_string(&text, (StringHandle *)to + i)) return false;
        } else {
            if (!read_number(hosting, string_at(x->data, i), dtype, &value)) return false;
            scalar_store(dtype, to, i, value);
        }
    }
    return to != NULL;
}
