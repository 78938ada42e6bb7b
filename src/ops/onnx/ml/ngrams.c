/* TfIdfVectorizer. The pool's n-grams form a trie, whose edges are in one table. */
#include <inttypes.h>
#include <string.h>

#include "ops/onnx/ml/ml.h"

typedef struct Gram {
    struct GramEdge {
        const struct Gram *parent; /* NULL for a first token */
        int64_t token;
    } edge;
    int64_t column; /* of the result, or -1 if it only leads to longer n-grams */
    float weight;
} Gram;

typedef struct NgramPool {
    KeyIndex tokens;
    Map grams;
    int64_t shortest, longest, most_skipped, columns;
    bool counts;    /* or else only marks those that it finds */
    Tensor weights; /* by n-gram of the pool; empty for ones */
} NgramPool;

static Gram *find_gram(const NgramPool *vocabulary, const Gram *parent, int64_t token) {
    return map_get(&vocabulary->grams, &(struct GramEdge){parent, token}, sizeof(struct GramEdge));
}

static bool add_gram(Context *cx, NgramPool *vocabulary, const Tensor *pool, int64_t first, int length,
                     Gram whole) {
    Gram *gram = NULL;
    for (int64_t at = first; at < first + length; at++) {
        struct GramEdge edge = {gram, ml_find_key(&vocabulary->tokens, pool, at)};
        gram = find_gram(vocabulary, edge.parent, edge.token);
        if (gram) continue;
        gram = context_copy(cx, &(Gram){edge, -1, 0}, 1, sizeof *gram);
        if (!gram || !map_put(cx, &vocabulary->grams, &gram->edge, sizeof edge, gram)) return false;
    }
    if (gram) *gram = (Gram){gram->edge, whole.column, whole.weight};
    return true;
}

/* "ngram_counts" holds where the n-grams of each length start in the pool. */
static bool add_pool(Checking *checking, NgramPool *vocabulary) {
    Tensor pool = ML_LIST(checking, "pool_int64s", "pool_strings");
    Ints starts = attribute_ints(checking, "ngram_counts"),
         columns = attribute_ints(checking, "ngram_indexes");
    const Tensor *weights = &vocabulary->weights;
    if (weights->dtype && (weights->dtype != FUSEL_FLOAT64 || ml_length(weights) != columns.count))
        return check_fail(checking, "it needs a weight for each n-gram");
    if (!ml_index_keys(checking->cx, &pool, &vocabulary->tokens)) return false;
    for (int i = 0; i < columns.count; i++) {
        if (columns.items[i] < 0 || columns.items[i] >= MAX_ELEMENTS)
            return check_fail(checking, "'ngram_indexes' holds %" PRId64, columns.items[i]);
        vocabulary->columns = MAX(vocabulary->columns, columns.items[i] + 1);
    }
    for (int length = 1, added = 0; length <= starts.count; length++) {
        int64_t start = starts.items[length - 1],
                end = length < starts.count ? starts.items[length] : ml_length(&pool);
        if (start < 0 || end < start || end > ml_length(&pool) || (end - start) % length != 0 ||
            (end - start) / length > columns.count - added)
            return check_fail(checking, "its n-grams of length %d do not fit its pool and its indexes",
                              length);
        for (int64_t at = start; at < end; at += length, added++) {
            Gram whole = {.column = columns.items[added],
                          .weight = weights->dtype ? (float)ml_number(weights, added) : 1};
            if (!add_gram(checking->cx, vocabulary, &pool, at, length, whole)) return false;
        }
    }
    return true;
}

bool ml_check_ngrams(Checking *checking) {
    const char *mode = attribute_string(checking, "mode", "");
    NgramPool *vocabulary = NEW(checking->cx, NgramPool);
    if (!vocabulary) return false;
    *vocabulary = (NgramPool){.shortest = attribute_int(checking, "min_gram_length", 0),
                              .longest = attribute_int(checking, "max_gram_length", 0),
                              .most_skipped = attribute_int(checking, "max_skip_count", 0),
                              .counts = strcmp(mode, "IDF") != 0,
                              .weights = ML_LIST(checking, "weights")};
    checking->node->prepared = vocabulary;
    checking->node->types[0] =
        (PartialType){.dtype = FUSEL_FLOAT32, .shape = unknown_dims(input_type(checking, 0)->shape.rank)};
    if (!is_listed(mode, (const char *const[]){"TF", "IDF", "TFIDF", NULL}))
        return check_fail(checking, "'%.100s' is not a valid mode", mode);
    if (strcmp(mode, "TF") == 0) vocabulary->weights = (Tensor){0};
    if (vocabulary->shortest < 1 || vocabulary->longest < vocabulary->shortest ||
        vocabulary->most_skipped < 0)
        return check_fail(checking, "its lengths or its skips are out of range");
    return add_pool(checking, vocabulary);
}

/* A single token has nothing to skip, so it is counted once. */
static void count_spaced(const NgramPool *vocabulary, const int64_t *tokens, int64_t count, int64_t step,
                         float *row) {
    int64_t shortest = MAX(vocabulary->shortest, step > 1 ? 2 : 1);
    for (int64_t start = 0; start < count; start++) {
        const Gram *gram = NULL;
        for (int64_t length = 1, at = start; length <= vocabulary->longest && at < count;
             length++, at += step) {
            gram = find_gram(vocabulary, gram, tokens[at]);
            if (!gram) break;
            if (length >= shortest && gram->column >= 0)
                row[gram->column] = gram->weight + (vocabulary->counts ? row[gram->column] : 0);
        }
    }
}

bool ml_count_ngrams(Hosting *hosting) {
    const NgramPool *vocabulary = hosting->node->prepared;
    Shape shape = hosting->inputs[0]->shape;
    if (shape.rank != 1 && shape.rank != 2)
        return host_fail(hosting, "its input is %s, but must have 1 or 2 axes", shape_text(&shape).text);
    int64_t rows = shape.rank == 2 ? shape.dims[0] : 1, count = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = vocabulary->columns;
    const int64_t *tokens = ml_find_keys(hosting, &vocabulary->tokens, 0);
    float *row = tokens ? host_output(hosting, 0, FUSEL_FLOAT32, &shape) : NULL;
    for (int64_t i = 0; row && i < rows && vocabulary->columns; i++, row += vocabulary->columns) {
        memset(row, 0, (size_t)vocabulary->columns * sizeof *row);
        for (int64_t skipped = 0;
             skipped <= MIN(vocabulary->most_skipped, count) && !host_interrupted(hosting); skipped++)
            count_spaced(vocabulary, tokens + i * count, count, skipped + 1, row);
    }
    return context_ok(hosting->cx);
}
