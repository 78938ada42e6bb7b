#include "cli/print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/string_tensor.h"
#include "base/utf8.h"
#include "graph/primitives.h"

enum { MOST_SHOWN_WHOLE = 1000, SHOWN_AT_EACH_END = 3 };

void print_name(const char *name) {
    for (; *name; name++) putchar((unsigned char)*name < ' ' || *name == '\x7f' ? '?' : *name);
}

void print_type(const char *name, const Tensor *tensor) {
    print_name(name);
    printf(": %s %s\n", fusel_dtype_name(tensor->dtype), shape_text(&tensor->shape).text);
}

/* With the fewest digits that read back as the same value, but all of those before the point. */
static void print_float(DType dtype, Scalar value) {
    double number = scalar_to_double(dtype, value);
    char text[32] = "nan";
    int fewest = fabs(number) >= 1 && fabs(number) < 1e7 ? (int)log10(fabs(number)) + 1 : 1;
    for (int digits = fewest; !isnan(number) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (scalar_from_double(dtype, strtod(text, NULL)).bits == value.bits) break;
    }
    fputs(text, stdout);
}

/* No byte of it can act on a terminal. */
static void print_string(Bytes string) {
    putchar('"');
    while (string.size) {
        const char *start = string.data;
        int32_t character = take_character(&string);
        bool is_plain = character >= ' ' && character != '"' && character != '\\' &&
                        (character < 0x7f || character > 0x9f);
        for (; start < string.data; start++) printf(is_plain ? "%c" : "\\x%02x", (unsigned char)*start);
    }
    putchar('"');
}

static void print_scalar(DType dtype, Scalar value) {
    switch (dtype_info[dtype].kind) {
    case KIND_STRING: print_string(string_at(&value, 0)); break;
    case KIND_BOOL: fputs(value.bits ? "true" : "false", stdout); break;
    case KIND_SIGNED: printf("%" PRId64, scalar_to_int(dtype, value)); break;
    case KIND_UNSIGNED: printf("%" PRIu64, value.bits); break;
    default: print_float(dtype, value); break;
    }
}

static void print_separator(const Shape *shape, int axis) {
    if (axis == shape->rank - 1)
        fputs(", ", stdout);
    else
        printf(",\n%*s", axis + 1, "");
}

/* `block` numbers the block among those that start at this axis. */
static void print_block(const Tensor *tensor, int axis, int64_t block) {
    if (axis == tensor->shape.rank) {
        print_scalar(tensor->dtype, scalar_load(tensor->dtype, tensor->data, block));
        return;
    }
    int64_t extent = tensor->shape.dims[axis];
    bool shortened = extent > 2 * SHOWN_AT_EACH_END && shape_count(&tensor->shape) > MOST_SHOWN_WHOLE;
    putchar('[');
    for (int64_t i = 0; i < extent; i++) {
        if (i) print_separator(&tensor->shape, axis);
        if (shortened && i == SHOWN_AT_EACH_END) {
            fputs("...", stdout);
            print_separator(&tensor->shape, axis);
            i = extent - SHOWN_AT_EACH_END;
        }
        print_block(tensor, axis + 1, block * extent + i);
    }
    putchar(']');
}

void print_values(const Tensor *tensor) {
    if (shape_count(&tensor->shape))
        print_block(tensor, 0, 0);
    else
        fputs("[]", stdout);
    putchar('\n');
}
