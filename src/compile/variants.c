#include "compile/variants.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { MOST_NUMBERS = 1 << 26, ENTRIES_IN_A_LINE = 12 };

/* A form is a text with one of these bytes, which no statement has, in place of each word that may vary. */
typedef enum Hole { HOLE_NUMBER = 1, HOLE_CONSTANT, HOLE_KERNEL, HOLE_END } Hole;
#define HOLES "\1\2\3"

static const struct {
    const char *prefix, *member;
} holes[HOLE_END] = {[HOLE_NUMBER] = {"", "number"},
                     [HOLE_CONSTANT] = {"constant_", "constant"},
                     [HOLE_KERNEL] = {"kernel_", "kernel"}};

struct Variant {
    int number, hole_count;
    const char *form;
    LIST(const int64_t *) rows; /* for each case, what fills the holes */
};

/* Reading */

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_';
}

/* Of the comment, string, word or other character that the text starts with. */
static size_t token_length(const char *text) {
    size_t length = 1;
    if (text[0] == '/' && text[1] == '*') return (size_t)(strstr(text + 2, "*/") + 2 - text);
    while (text[0] == '"' && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
    while (is_in_word(text[0]) && is_in_word(text[length])) length++;
    return length + (text[0] == '"');
}

/* HOLE_END for a token that stays as it is. */
static Hole read_hole(const char *token, size_t length, int64_t *value) {
    for (Hole hole = HOLE_NUMBER; hole < HOLE_END; hole++) {
        size_t start = strlen(holes[hole].prefix);
        if (strncmp(token, holes[hole].prefix, start) != 0 || !isdigit((unsigned char)token[start])) continue;
        char *end;
        *value = (int64_t)strtoull(token + start, &end, 0);
        if (end == token + length) return hole;
    }
    return HOLE_END;
}

static Variant *variant_for(Variants *variants, const Text *form, int hole_count) {
    Context *cx = variants->cx;
    Variant *variant = map_get(&variants->by_form, form->data, form->length);
    if (variant || !(variant = NEW(cx, Variant))) return variant;
    *variant =
        (Variant){variants->all.count, hole_count, .form = context_string(cx, form->data, form->length)};
    return variant->form && map_put(cx, &variants->by_form, variant->form, form->length, variant) &&
                   LIST_PUSH(cx, variants->all, variant)
               ? variant
               : NULL;
}

bool variants_add(Variants *variants, Context *scratch, const char *statements) {
    Context *cx = variants->cx;
    if (!statements) return LIST_PUSH(cx, variants->cases, (CasePlace){-1, -1});
    Text form = {.cx = scratch};
    LIST(int64_t) values = {0};
    for (size_t length; *statements; statements += length) {
        int64_t value;
        length = token_length(statements);
        Hole hole = is_in_word(*statements) ? read_hole(statements, length, &value) : HOLE_END;
        text_append(&form, hole == HOLE_END ? statements : &(char){(char)hole},
                    hole == HOLE_END ? length : 1);
        if (hole != HOLE_END && !LIST_PUSH(scratch, values, value)) return false;
    }
    if ((variants->number_count += values.count) > MOST_NUMBERS)
        return error_set(cx->error, FUSEL_UNSUPPORTED,
                         "the ranges have too many sizes for a model this large");
    Variant *variant = context_ok(scratch) ? variant_for(variants, &form, values.count) : NULL;
    const int64_t *row = context_copy(cx, values.items, (size_t)values.count, sizeof *row);
    return variant && row &&
           LIST_PUSH(cx, variants->cases, (CasePlace){variant->number, variant->rows.count}) &&
           LIST_PUSH(cx, variant->rows, row);
}

/* Writing */

void write_variant_support(Text *source) {
    text_put(source, "typedef union Varying {\n    int64_t number;\n    const void *constant;\n"
                     "    int (*kernel)(KERNEL_PARAMETERS);\n} Varying;\n\n");
}

static void write_word(Text *source, Hole hole, int64_t value) {
    text_print(source, value < 0 ? "%s(int64_t)%#" PRIx64 : "%s%" PRIu64, holes[hole].prefix,
               (uint64_t)value);
}

/* The kind of hole, and then its value in each row. Holes that vary alike share one. */
typedef struct NumberColumn {
    int number;
    int64_t words[];
} NumberColumn;

typedef struct NumberTable {
    Context *cx;
    const Variant *variant;
    Map by_words;
    LIST(const NumberColumn *) columns;
    int64_t *words; /* room for one column's */
} NumberTable;

/* NULL if it is the same in every row. */
static const NumberColumn *column_for(NumberTable *table, Hole hole, int at) {
    const Variant *variant = table->variant;
    size_t size = (size_t)(variant->rows.count + 1) * sizeof(int64_t);
    bool varies = false;
    table->words[0] = hole;
    for (int row = 0; row < variant->rows.count; row++) {
        table->words[row + 1] = variant->rows.items[row][at];
        varies |= table->words[row + 1] != table->words[1];
    }
    NumberColumn *column = varies ? map_get(&table->by_words, table->words, size) : NULL;
    if (column || !varies || !(column = context_alloc(table->cx, 1, sizeof *column + size))) return column;
    column->number = table->columns.count;
    memcpy(column->words, table->words, size);
    return map_put(table->cx, &table->by_words, column->words, size, column) &&
                   LIST_PUSH(table->cx, table->columns, column)
               ? column
               : NULL;
}

/* A list with an entry that varies can no longer be static. */
static void fill_line(NumberTable *table, Text *body, const char *form, const char *end, int *at) {
    static const char keyword[] = "static ";
    Text line = {.cx = table->cx};
    bool varies = false;
    while (form < end) {
        size_t plain = MIN(strcspn(form, HOLES "\n") + 1, (size_t)(end - form));
        Hole hole = (Hole)(unsigned char)form[plain - 1];
        text_append(&line, form, plain - (hole < HOLE_END));
        form += plain;
        if (hole >= HOLE_END) continue;
        const NumberColumn *column = column_for(table, hole, *at);
        if (column) text_print(&line, "varying[%d].%s", column->number, holes[hole].member);
        if (!column) write_word(&line, hole, table->variant->rows.items[0][*at]);
        varies |= column != NULL;
        ++*at;
    }
    if (!line.data) return;
    size_t indent = strspn(line.data, " ");
    bool drops_keyword = varies && strncmp(line.data + indent, keyword, strlen(keyword)) == 0;
    text_append(body, line.data, indent);
    text_put(body, line.data + indent + (drops_keyword ? strlen(keyword) : 0));
}

static void write_table(Text *source, const NumberTable *table, const char *name) {
    text_print(source, "static const Varying %s_%d_table[][%d] = {\n", name, table->variant->number,
               MAX(table->columns.count, 1));
    for (int row = 0; row < table->variant->rows.count; row++) {
        text_put(source, table->columns.count ? "    {" : "    {{0}");
        for (int i = 0; i < table->columns.count; i++) {
            Hole hole = (Hole)table->columns.items[i]->words[0];
            text_put(source, i ? ", {" : "{");
            if (hole != HOLE_NUMBER) text_print(source, ".%s = ", holes[hole].member);
            write_word(source, hole, table->columns.items[i]->words[row + 1]);
            text_put(source, "}");
        }
        text_put(source, "},\n");
    }
    text_put(source, "};\n\n");
}

static void write_variant(Text *source, const Variant *variant, const FunctionForm *form) {
    Context scratch = {.error = source->cx->error};
    NumberTable table = {&scratch, variant, .words = NEW_ARRAY(&scratch, int64_t, variant->rows.count + 1)};
    Text body = {.cx = &scratch};
    int at = 0;
    for (const char *line = variant->form, *end; context_ok(&scratch) && *line; line = end) {
        end = line + strcspn(line, "\n");
        end += *end != '\0';
        fill_line(&table, &body, line, end, &at);
    }
    if (context_ok(&scratch)) {
        write_table(source, &table, form->name);
        text_print(source,
                   "static __attribute__((noinline)) %s%s_%d(%s\n    MAYBE_UNUSED const Varying *varying) "
                   "{\n%s%s}\n\n",
                   form->result, form->name, variant->number, form->parameters, form->declarations,
                   body.data);
    }
    context_release(&scratch);
}

void write_variants(Text *source, const Variants *variants, const FunctionForm *form) {
    for (int i = 0; i < variants->all.count; i++) write_variant(source, variants->all.items[i], form);
    text_print(
        source,
        "static %s%s(%s\n    int64_t sizes) {\n    static const struct { int variant, row; } cases[] = {",
        form->result, form->name, form->parameters);
    for (int i = 0; i < variants->cases.count; i++)
        text_print(source, "%s{%d, %d},", i % ENTRIES_IN_A_LINE ? " " : "\n        ",
                   variants->cases.items[i].variant, variants->cases.items[i].row);
    text_put(source, "\n    };\n    switch (cases[sizes].variant) {\n");
    for (int i = 0; i < variants->all.count; i++)
        text_print(source, "    case %d: return %s_%d(%s %s_%d_table[cases[sizes].row]);\n", i, form->name, i,
                   form->arguments, form->name, i);
    text_print(source, "    }\n    return %s;\n}\n\n", form->otherwise);
}
