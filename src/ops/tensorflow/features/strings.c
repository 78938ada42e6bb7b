/* Operators that turn each string or number into another, join strings, or report them. */
#include "ops/text/strings.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/tensorflow/features/features.h"
#include "ops/text/regex.h"

static Bytes text_attribute(Hosting *hosting, const char *name) {
    const char *text = attribute_string(hosting, name, "");
    return (Bytes){text, strlen(text)};
}

/* Numbers */

typedef struct NumberFormat {
    char flag[2], conversion;
    int width, precision;
} NumberFormat;

static void print_element(Text *text, const Tensor *x, int64_t i, const NumberFormat *how) {
    Scalar value = scalar_load(x->dtype, x->data, i);
    char format[12];
    if (!dtype_is(x->dtype, KIND_NUMBER)) {
        const char *truth = value.bits ? "true" : "false";
        Bytes string = x->dtype == FUSEL_STRING ? string_at(x->data, i) : (Bytes){truth, strlen(truth)};
        int spare =
            x->dtype == FUSEL_STRING && (size_t)how->width > string.size ? how->width - (int)string.size : 0;
        if (spare && *how->flag != '-') text_print(text, "%*s", spare, "");
        text_append(text, string.data, string.size);
        if (spare && *how->flag == '-') text_print(text, "%*s", spare, "");
    } else if (dtype_is(x->dtype, KIND_FLOAT)) {
        stpcpy(stpcpy(stpcpy(format, "%"), how->flag), (char[]){'*', '.', '*', how->conversion, 0});
        text_print(text, format, how->width, how->precision, scalar_to_double(x->dtype, value));
    } else {
        stpcpy(stpcpy(stpcpy(format, "%"), how->flag),
               dtype_is(x->dtype, KIND_SIGNED) ? "*" PRId64 : "*" PRIu64);
        text_print(text, format, how->width, scalar_to_int(x->dtype, value));
    }
}

bool tf_as_string(Hosting *hosting) {
    enum { WIDEST = 1 << 16 };
    const Tensor *x = hosting->inputs[0];
    Bytes fill = text_attribute(hosting, "fill");
    bool scientific = attribute_int(hosting, "scientific", false),
         shortest = attribute_int(hosting, "shortest", false);
    int64_t width = attribute_int(hosting, "width", -1), precision = attribute_int(hosting, "precision", -1);
    if (fill.size > 1 || !strchr(" +-0#", *fill.data) || width > WIDEST || precision > WIDEST ||
        (scientific && shortest))
        return host_fail(hosting, "its fill, width, precision or notation is not valid");
    NumberFormat format = {{*fill.data},
                           shortest     ? 'g'
                           : scientific ? 'e'
                                        : 'f',
                           (int)MAX(width, 0),
                           (int)MAX(precision, -1)};
    StringHandle *to = host_output(hosting, 0, FUSEL_STRING, &x->shape);
    Text text = {.cx = hosting->cx};
    for (int64_t i = 0, count = tensor_count(x); to && i < count; i++) {
        print_element(&text, x, i, &format);
        if (!take_string(&text, &to[i])) return false;
    }
    return to != NULL;
}

bool tf_check_string_to_number(Checking *checking) {
    DType dtype = attribute_dtype(checking, "out_type", FUSEL_FLOAT32);
    checking->node->types[0] = (PartialType){.dtype = dtype, .shape = input_type(checking, 0)->shape};
    return dtype_is(dtype, KIND_NUMBER) || check_fail(checking, "its out_type is no number");
}

bool tf_string_to_number(Hosting *hosting) {
    DType dtype = hosting->node->types[0].dtype;
    const StringHandle *strings = host_strings(hosting, 0);
    void *to = strings ? host_output(hosting, 0, dtype, &hosting->inputs[0]->shape) : NULL;
    for (int64_t i = 0, count = tensor_count(hosting->inputs[0]); to && i < count; i++) {
        Bytes string = string_of(strings[i]);
        Scalar number;
        if (!parse_number(hosting->cx, string, dtype, &number))
            return host_fail(hosting, "'%.*s' is no valid %s", (int)MIN(string.size, 100), string.data,
                             dtype_name(dtype));
        scalar_store(dtype, to, i, number);
    }
    return to != NULL;
}

/* Each string by itself */

/* The variant is true for upper case. */
bool tf_change_case(Hosting *hosting) {
    Bytes encoding = text_attribute(hosting, "encoding");
    if (encoding.size && !bytes_are(encoding, "utf-8"))
        return host_fail(hosting, "its encoding must be utf-8, or none");
    return rewrite_strings(hosting, change_case, &(CaseRule){hosting->node->op->variant, !encoding.size});
}

static bool strip(Hosting *hosting, Bytes string, const void *how, Text *result) {
    (void)hosting, (void)how;
    string = strip_blanks(string);
    text_append(result, string.data, string.size);
    return true;
}

bool tf_string_strip(Hosting *hosting) {
    return rewrite_strings(hosting, strip, NULL);
}

static bool counts_characters(Hosting *hosting) {
    return strcmp(attribute_string(hosting, "unit", "BYTE"), "BYTE") != 0;
}

/* The bytes that the first `count` units take, or with more than there are, all. Sets `count` to those taken.
 */
static size_t measure(Bytes string, bool characters, int64_t *count) {
    size_t at = 0;
    int64_t taken = 0;
    for (; taken < *count && at < string.size; taken++)
        for (at++; characters && at < string.size && (string.data[at] & 0xc0) == 0x80;) at++;
    *count = taken;
    return at;
}

static int64_t length_of(Bytes string, bool characters) {
    int64_t count = (int64_t)string.size;
    if (characters) measure(string, true, &count);
    return count;
}

bool tf_string_length(Hosting *hosting) {
    bool characters = counts_characters(hosting);
    const StringHandle *strings = host_strings(hosting, 0);
    int32_t *to = strings ? host_output(hosting, 0, FUSEL_INT32, &hosting->inputs[0]->shape) : NULL;
    for (int64_t i = 0, count = tensor_count(hosting->inputs[0]); to && i < count; i++)
        to[i] = (int32_t)length_of(string_of(strings[i]), characters);
    return to != NULL;
}

bool tf_substr(Hosting *hosting) {
    bool characters = counts_characters(hosting);
    Shape shape = hosting->inputs[0]->shape;
    Tensor bounds[2];
    for (int i = 0; i < 2; i++) {
        bounds[i] =
            (Tensor){FUSEL_INT64, hosting->inputs[1 + i]->shape, host_indices(hosting, 1 + i, ANY_RANK)};
        if (!bounds[i].data || !widen_shape(&shape, &bounds[i].shape))
            return host_fail(hosting, "its inputs do not broadcast");
    }
    const void *strings =
        host_strings(hosting, 0) ? host_broadcast(hosting, hosting->inputs[0], &shape) : NULL;
    const int64_t *starts = host_broadcast(hosting, &bounds[0], &shape),
                  *lengths = host_broadcast(hosting, &bounds[1], &shape);
    StringHandle *to = host_output(hosting, 0, FUSEL_STRING, &shape);
    for (int64_t i = 0, count = shape_count(&shape); context_ok(hosting->cx) && i < count; i++) {
        Bytes string = string_at(strings, i);
        int64_t whole = length_of(string, characters), start = starts[i] < 0 ? starts[i] + whole : starts[i];
        int64_t length = lengths[i] < 0 ? whole : lengths[i];
        if (start < 0 || start > whole)
            return host_fail(hosting, "position %" PRId64 " is out of range for string %" PRId64, starts[i],
                             i);
        size_t skipped = measure(string, characters, &start);
        string = (Bytes){string.data + skipped, string.size - skipped};
        to[i] = string_copy(hosting->cx, (Bytes){string.data, measure(string, characters, &length)});
    }
    return context_ok(hosting->cx);
}

/* Regular expressions. The variant says whether one must match a whole string. */

bool tf_check_regex(Checking *checking) {
    ModelNode *node = checking->node;
    if (node->input_count == 1) {
        const char *pattern = attribute_string(checking, "pattern", "");
        node->prepared =
            regex_compile(checking->cx, &node->origin, (Bytes){pattern, strlen(pattern)}, node->op->variant);
    }
    return infer_outputs(checking, node->op->variant ? "b=" : "s=") && context_ok(checking->cx);
}

static const Regex *find_regex(Hosting *hosting) {
    const ModelNode *node = hosting->node;
    Bytes pattern;
    if (node->prepared || !host_string(hosting, 1, &pattern)) return node->prepared;
    return regex_compile(hosting->cx, &node->origin, pattern, node->op->variant);
}

typedef struct Replacement {
    Matcher *matcher;
    Bytes rewrite;
    bool every;
} Replacement;

static bool replace(Hosting *hosting, Bytes string, const void *how, Text *result) {
    const Replacement *replacement = how;
    (void)hosting;
    return matcher_replace(replacement->matcher, string, replacement->rewrite, replacement->every, result);
}

bool tf_regex_replace(Hosting *hosting) {
    Replacement replacement = {&(Matcher){0}, text_attribute(hosting, "rewrite"),
                               attribute_int(hosting, "replace_global", true)};
    const Regex *regex = find_regex(hosting);
    return regex && (hosting->input_count == 1 || host_string(hosting, 2, &replacement.rewrite)) &&
           matcher_start(replacement.matcher, hosting->cx, &hosting->node->origin, regex) &&
           rewrite_strings(hosting, replace, &replacement);
}

bool tf_regex_full_match(Hosting *hosting) {
    const Regex *regex = find_regex(hosting);
    return regex && match_strings(hosting, regex);
}

/* Joining */

static void append_part(Text *text, Bytes separator, bool is_first, Bytes part) {
    if (!is_first) text_append(text, separator.data, separator.size);
    text_append(text, part.data, part.size);
}

bool tf_string_join(Hosting *hosting) {
    const Tensor **parts = hosting->inputs;
    Bytes separator = text_attribute(hosting, "separator");
    const Shape *shape = &parts[0]->shape;
    ignore_attribute(hosting, "N");
    for (int k = 0; k < hosting->input_count; k++) {
        if (!shape->rank) shape = &parts[k]->shape;
        if (!host_expect_like(hosting, k, FUSEL_STRING, parts[k]->shape.rank ? shape : &(Shape){0}))
            return false;
    }
    StringHandle *to = host_output(hosting, 0, FUSEL_STRING, shape);
    Text text = {.cx = hosting->cx};
    for (int64_t i = 0, count = shape_count(shape); to && i < count; i++) {
        for (int k = 0; k < hosting->input_count; k++)
            append_part(&text, separator, k == 0, string_at(parts[k]->data, parts[k]->shape.rank ? i : 0));
        if (!take_string(&text, &to[i])) return false;
    }
    return to != NULL;
}

/* The axes are joined in the order in which they are listed, so the first changes fastest. */
bool tf_reduce_join(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    Bytes separator = text_attribute(hosting, "separator");
    bool keeps = attribute_int(hosting, "keep_dims", false);
    Shape axes, moved = {.rank = x->shape.rank}, shape = {0};
    int64_t strides[MAX_RANK], moved_strides[MAX_RANK];
    AxisSet reduced = 0;
    if (!host_strings(hosting, 0) || !host_shape(hosting, 1, INT64_MIN, &axes)) return false;
    shape_strides(&x->shape, strides);
    for (int i = 0, axis; i < axes.rank; i++) {
        if (!host_axis(hosting, axes.dims[i], x->shape.rank, &axis) || reduced & AXIS(axis))
            return host_fail(hosting, "an axis is listed twice");
        reduced |= AXIS(axis);
        moved.dims[moved.rank - 1 - i] = x->shape.dims[axis];
        moved_strides[moved.rank - 1 - i] = strides[axis];
    }
    for (int axis = 0, kept = 0; axis < x->shape.rank; axis++) {
        if (keeps || !(reduced & AXIS(axis)))
            shape.dims[shape.rank++] = reduced & AXIS(axis) ? 1 : x->shape.dims[axis];
        if (reduced & AXIS(axis)) continue;
        moved.dims[kept] = x->shape.dims[axis];
        moved_strides[kept++] = strides[axis];
    }
    StringHandle *parts = HOST_SCRATCH(hosting, StringHandle, tensor_count(x)),
                 *to = host_output(hosting, 0, FUSEL_STRING, &shape);
    if (!parts || !to) return false;
    copy_strided(parts, x->data, sizeof(StringHandle), &moved, moved_strides);
    Text text = {.cx = hosting->cx};
    for (int64_t i = 0, count = shape_count(&shape), length = axes_volume(x->shape.dims, reduced); i < count;
         i++) {
        for (int64_t k = 0; k < length; k++) append_part(&text, separator, k == 0, string_of(*parts++));
        if (!take_string(&text, &to[i])) return false;
    }
    return true;
}

static void print_quoted(Text *text, Bytes string) {
    static const char special[] = "\n\r\t\"'\\", letters[] = "nrt\"'\\";
    text_put(text, "\"");
    for (const char *at = string.data; at < string.data + string.size; at++) {
        const char *named = memchr(special, *at, sizeof special - 1);
        if (named)
            text_print(text, "\\%c", letters[named - special]);
        else if ((unsigned char)*at < ' ' || *at == 0x7f)
            text_print(text, "\\%03o", *at);
        else
            text_append(text, at, 1);
    }
    text_put(text, "\"");
}

/* The digits that every number of its width keeps, if they give this one back; or else enough for any. */
static int digits_to_show(const Tensor *x, int64_t i) {
    if (!dtype_is(x->dtype, KIND_FLOAT)) return 0;
    double value = scalar_to_double(x->dtype, scalar_load(x->dtype, x->data, i));
    bool is_double = x->dtype == FUSEL_FLOAT64;
    char digits[32];
    snprintf(digits, sizeof digits, "%.*g", is_double ? DBL_DIG : FLT_DIG, value);
    if (is_double) return strtod(digits, NULL) == value ? DBL_DIG : DBL_DECIMAL_DIG;
    return strtof(digits, NULL) == value ? FLT_DIG : FLT_DECIMAL_DIG;
}

/* `block` numbers it among those that start at this axis. Only the `edge` first and last of an axis are
 * shown. */
static void print_block(Text *text, const Tensor *x, int axis, int64_t block, int64_t edge) {
    if (axis == x->shape.rank) {
        if (x->dtype == FUSEL_STRING)
            print_quoted(text, string_at(x->data, block));
        else if (x->dtype == FUSEL_BOOL)
            text_put(text, ((const uint8_t *)x->data)[block] ? "1" : "0");
        else
            print_element(text, x, block,
                          &(NumberFormat){.conversion = 'g', .precision = digits_to_show(x, block)});
        return;
    }
    text_put(text, "[");
    for (int64_t i = 0, extent = tensor_count(x) ? x->shape.dims[axis] : 0; i < extent; i++) {
        for (int k = axis + 1; i && k < x->shape.rank; k++) text_put(text, "\n");
        if (i) text_print(text, "%*s", axis + 1 < x->shape.rank ? axis + 1 : 1, "");
        if (i != edge || extent - edge <= edge) {
            print_block(text, x, axis + 1, block * extent + i, edge);
            continue;
        }
        text_put(text, "...");
        i = extent - edge - 1;
    }
    text_put(text, "]");
}

bool tf_string_format(Hosting *hosting) {
    Bytes mark = {attribute_string(hosting, "placeholder", "%s"), 0};
    const char *template = attribute_string(hosting, "template", "%s");
    int64_t edge = attribute_int(hosting, "summarize", 3);
    Pieces pieces = {0};
    Text text = {.cx = hosting->cx};
    mark.size = strlen(mark.data);
    if (!mark.size || !split_string(hosting->cx, (Bytes){template, strlen(template)}, mark, -1, &pieces) ||
        pieces.count != hosting->input_count + 1)
        return host_fail(hosting, "its template does not have a place for each input");
    for (int i = 0; i < pieces.count; i++) {
        text_append(&text, pieces.items[i].data, pieces.items[i].size);
        if (i < hosting->input_count) print_block(&text, hosting->inputs[i], 0, 0, edge);
    }
    StringHandle *to = host_output(hosting, 0, FUSEL_STRING, &(Shape){0});
    return to && take_string(&text, to);
}

/* Its message is its other inputs, as TensorFlow shows them. */
bool tf_assert(Hosting *hosting) {
    int64_t most = attribute_int(hosting, "summarize", 3), holds;
    if (!host_int(hosting, 0, &holds) || holds) return context_ok(hosting->cx);
    Text text = {.cx = hosting->cx};
    text_put(&text, "assertion failed:");
    for (int k = 1; k < hosting->input_count; k++) {
        const Tensor *x = hosting->inputs[k];
        int64_t count = tensor_count(x), shown = MIN(count, most < 0 ? 100 : most);
        text_put(&text, " [");
        for (int64_t i = 0; i < shown; i++) {
            if (i) text_put(&text, " ");
            print_element(&text, x, i, &(NumberFormat){.conversion = 'g', .precision = -1});
        }
        text_put(&text, shown < count ? "...]" : "]");
    }
    return context_ok(hosting->cx) && host_fail(hosting, "%s", text.data);
}
