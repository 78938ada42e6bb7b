/* Operators that turn strings into lists: of words, of n-grams, of characters. */
#include "ops/tensorflow/features/features.h"
#include "ops/text/strings.h"

typedef struct Splitter {
    Bytes separator;
    int64_t most;     /* of the second version */
    bool skips_empty; /* of the first */
} Splitter;

/* In the first version any byte of the separator parts two pieces, and with none each byte is a piece. */
static bool split_at_bytes(Context *cx, Bytes string, const Splitter *how, Pieces *pieces) {
    for (size_t at = 0, start = 0; string.size && at <= string.size; at++) {
        bool ends = at == string.size || !how->separator.size ||
                    memchr(how->separator.data, string.data[at], how->separator.size);
        if (!ends) continue;
        bool is_kept = at > start || (how->separator.size && !how->skips_empty);
        if (is_kept && !LIST_PUSH(cx, *pieces, (Bytes){string.data + start, at - start})) return false;
        start = at + (how->separator.size > 0);
    }
    return true;
}

static bool split_at_string(Context *cx, Bytes string, const Splitter *how, Pieces *pieces) {
    int before = pieces->count;
    if (!split_string(cx, string, how->separator, how->most > 0 ? how->most : -1, pieces)) return false;
    /* Unlike Python, TensorFlow gives what is left after the last split at blanks even if that is nothing. */
    bool ends_empty = !how->separator.size && how->most > 0 && pieces->count - before == how->most;
    return !ends_empty || LIST_PUSH(cx, *pieces, (Bytes){"", 0});
}

static bool put_split(Hosting *hosting, Splitter how,
                      bool (*split)(Context *, Bytes, const Splitter *, Pieces *)) {
    const StringHandle *strings = host_strings(hosting, 0);
    int64_t rows = tensor_count(hosting->inputs[0]), longest = 0,
            *ends = HOST_SCRATCH(hosting, int64_t, rows);
    Pieces pieces = {0};
    if (!strings || !ends || !host_expect_rank(hosting, 0, 1) || !host_string(hosting, 1, &how.separator))
        return false;
    for (int64_t row = 0; row < rows; ends[row++] = pieces.count)
        if (!split(hosting->cx, string_of(strings[row]), &how, &pieces)) return false;
    int64_t *index = host_output(hosting, 0, FUSEL_INT64, MATRIX_OF(pieces.count, 2));
    for (int64_t row = 0, start = 0; index && row < rows; start = ends[row++]) {
        longest = MAX(longest, ends[row] - start);
        for (int64_t k = 0; k < ends[row] - start; k++) {
            *index++ = row;
            *index++ = k;
        }
    }
    return index && put_pieces(hosting, 1, pieces) &&
           host_put_list(hosting, 2, FUSEL_INT64, (int64_t[]){rows, longest}, 2);
}

bool tf_string_split(Hosting *hosting) {
    return put_split(hosting, (Splitter){.skips_empty = attribute_int(hosting, "skip_empty", true)},
                     split_at_bytes);
}

bool tf_string_split_v2(Hosting *hosting) {
    return put_split(hosting, (Splitter){.most = attribute_int(hosting, "maxsplit", -1)}, split_at_string);
}

/* N-grams */

typedef struct Grams {
    const char *separator, *left_pad, *right_pad;
    int64_t pad_width; /* negative for as many as a gram can use */
    Text text;
    Pieces pieces;
} Grams;

static bool add_grams(Grams *grams, const StringHandle *words, int64_t count, int64_t width) {
    int64_t pad = grams->pad_width < 0 ? width - 1 : MIN(grams->pad_width, width - 1);
    for (int64_t first = -pad; first + width <= count + pad; first++) {
        for (int64_t i = first; i < first + width; i++) {
            if (i > first) text_put(&grams->text, grams->separator);
            if (i < 0 || i >= count)
                text_put(&grams->text, i < 0 ? grams->left_pad : grams->right_pad);
            else
                text_append(&grams->text, string_of(words[i]).data, string_of(words[i]).size);
        }
        StringHandle gram;
        if (!take_string(&grams->text, &gram) || !LIST_PUSH(grams->text.cx, grams->pieces, string_of(gram)))
            return false;
    }
    return true;
}

bool tf_string_n_grams(Hosting *hosting) {
    enum { WIDEST = 1 << 10 };
    Grams grams = {attribute_string(hosting, "separator", ""), attribute_string(hosting, "left_pad", ""),
                   attribute_string(hosting, "right_pad", ""), attribute_int(hosting, "pad_width", 0),
                   .text.cx = hosting->cx};
    Ints widths = attribute_ints(hosting, "ngram_widths");
    bool keeps_short = attribute_int(hosting, "preserve_short_sequences", false),
         valid = grams.pad_width <= WIDEST;
    for (int k = 0; k < widths.count; k++) valid &= widths.items[k] > 0 && widths.items[k] <= WIDEST;
    if (!valid) return host_fail(hosting, "a width is not between 1 and %d", WIDEST);
    int64_t rows = 0;
    const StringHandle *words = host_strings(hosting, 0);
    const int64_t *splits = read_splits(hosting, 1, tensor_count(hosting->inputs[0]), &rows);
    int64_t *own = words && splits ? NEW_ARRAY(hosting->cx, int64_t, rows + 1) : NULL;
    for (int64_t row = 0; own && row < rows; own[++row] = grams.pieces.count) {
        int64_t count = splits[row + 1] - splits[row];
        for (int k = 0; k < widths.count && tensor_count(hosting->inputs[0]); k++)
            if (!add_grams(&grams, words + splits[row], count, widths.items[k])) return false;
        if (keeps_short && count && grams.pieces.count == own[row] &&
            !add_grams(&grams, words + splits[row], count, count + 2 * MAX(grams.pad_width, 0)))
            return false;
    }
    return own && put_pieces(hosting, 0, grams.pieces) &&
           host_put_list(hosting, 1, hosting->inputs[1]->dtype, own, rows + 1);
}

/* Characters */

/* What becomes of bytes or numbers that are no character. */
typedef struct Mending {
    bool refuses, drops;
    int64_t replacement;
} Mending;

static bool read_mending(Hosting *hosting, const char *encoding_attribute, Mending *mending) {
    const char *errors = attribute_string(hosting, "errors", "replace"),
               *encoding = attribute_string(hosting, encoding_attribute, "");
    *mending = (Mending){strcmp(errors, "strict") == 0, strcmp(errors, "ignore") == 0,
                         attribute_int(hosting, "replacement_char", 0xfffd)};
    if (!is_character(mending->replacement))
        return host_fail(hosting, "its replacement_char is no character");
    return strcasecmp(encoding, "UTF-8") == 0 || strcasecmp(encoding, "UTF8") == 0 ||
           error_at(hosting->cx->error, FUSEL_UNSUPPORTED, &hosting->node->origin, "only UTF-8 is supported");
}

bool tf_check_unicode_decode(Checking *checking) {
    infer_outputs(checking, "l1 i1 l1");
    checking->node->types[0].dtype = attribute_dtype(checking, "Tsplits", FUSEL_INT64);
    return true;
}

bool tf_unicode_decode(Hosting *hosting) {
    Mending mending;
    bool mends_controls = attribute_int(hosting, "replace_control_characters", false);
    const StringHandle *strings = host_strings(hosting, 0);
    if (!strings || !read_mending(hosting, "input_encoding", &mending)) return false;
    int64_t rows = tensor_count(hosting->inputs[0]), most = 0, count = 0;
    for (int64_t row = 0; row < rows; row++) most += (int64_t)string_of(strings[row]).size;
    int64_t *splits = NEW_ARRAY(hosting->cx, int64_t, rows + 1);
    int64_t *characters = HOST_SCRATCH(hosting, int64_t, most),
            *offsets = HOST_SCRATCH(hosting, int64_t, most);
    if (!context_ok(hosting->cx)) return false;
    for (int64_t row = 0; row < rows; splits[++row] = count) {
        for (Bytes rest = string_of(strings[row]); rest.size;) {
            offsets[count] = rest.data - string_of(strings[row]).data;
            int32_t character = take_character(&rest);
            if (character < 0 && mending.refuses) return host_fail(hosting, "a string is not valid UTF-8");
            bool is_bad = character < (mends_controls ? ' ' : 0);
            if (!is_bad || !mending.drops) characters[count++] = is_bad ? mending.replacement : character;
        }
    }
    return host_put_list(hosting, 0, hosting->node->types[0].dtype, splits, rows + 1) &&
           host_put_list(hosting, 1, FUSEL_INT32, characters, count) &&
           (hosting->output_count < 3 || host_put_list(hosting, 2, FUSEL_INT64, offsets, count));
}

bool tf_unicode_encode(Hosting *hosting) {
    Mending mending;
    int64_t rows = 0;
    const int64_t *characters = host_indices(hosting, 0, 1),
                  *splits = read_splits(hosting, 1, tensor_count(hosting->inputs[0]), &rows);
    if (!characters || !splits || !read_mending(hosting, "output_encoding", &mending)) return false;
    StringHandle *to = host_output(hosting, 0, FUSEL_STRING, LIST_OF(rows));
    Text text = {.cx = hosting->cx};
    for (int64_t row = 0; to && row < rows; row++) {
        for (int64_t i = splits[row]; i < splits[row + 1]; i++) {
            bool is_bad = !is_character(characters[i]);
            if (is_bad && mending.refuses) return host_fail(hosting, "a number is no character");
            if (!is_bad || !mending.drops)
                put_character(&text, (uint32_t)(is_bad ? mending.replacement : characters[i]));
        }
        if (!take_string(&text, &to[row])) return false;
    }
    return to != NULL;
}
