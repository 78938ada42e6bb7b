/* Parsing serialised tf.Example messages. One pass finds and counts each wanted feature of each example. Then
 * the outputs are made, and each feature is decoded for the whole batch. Both passes use the threads. */
#include "ops/tensorflow/features/examples.h"

#include <inttypes.h>

#include "base/map.h"

typedef struct Feature {
    Bytes key;
    DType dtype;
    int number;       /* among those of its form */
    FoundList *found; /* by example */
    int64_t *starts;  /* of each example's values, and the end of the last */
    int64_t longest;
    /* Where it is decoded to. Each example's values follow the last one's, or with a `pitch` start that many
     * elements after them. */
    char *values;
    int64_t pitch;
    Bytes *strings;
    int64_t *indices; /* of a sparse one */
} Feature;

typedef struct ExampleParser {
    Hosting *hosting;
    const ExampleLayout *layout;
    int64_t batch;
    bool batched; /* else there is one example, and no output has an axis for it */
    Map by_key;   /* of FoundList arrays */
    const StringHandle *examples;
    bool *malformed; /* by example */
    Feature *features;
} ExampleParser;

/* The layout */

static Attribute list_attribute(Checking *checking, const char *name, AttributeKind kind) {
    const Attribute *attribute = attribute_of_kind(checking, name, kind);
    return attribute ? *attribute : (Attribute){0};
}

static bool is_variable_length(const Shape *shape) {
    return shape->rank > 0 && shape->dims[0] == FUSEL_UNKNOWN;
}

static bool is_sound(const ExampleLayout *layout, bool has_keys, bool may_vary) {
    bool fits = layout->shapes.count == layout->dtypes[FEATURE_DENSE].count &&
                layout->split_dtypes.count == layout->dtypes[FEATURE_RAGGED].count;
    for (int form = 0; form < FEATURE_FORMS; form++) {
        fits &= !has_keys || layout->keys[form].count == layout->dtypes[form].count;
        for (int i = 0; i < layout->dtypes[form].count; i++) {
            DType dtype = layout->dtypes[form].dtypes[i];
            fits &= dtype == FUSEL_STRING || dtype == FUSEL_FLOAT32 || dtype == FUSEL_INT64;
        }
    }
    for (int i = 0; fits && i < layout->shapes.count; i++) {
        Shape shape = layout->shapes.shapes[i];
        bool varies = may_vary && is_variable_length(&shape);
        if (varies) shape.dims[0] = 1;
        fits = shape.rank < MAX_RANK - !may_vary && shape_count(&shape) >= varies;
    }
    return fits;
}

static bool counts_agree(Checking *checking, const ExampleLayout *layout, const char *sparse,
                         const char *dense) {
    int sparse_count = layout->dtypes[FEATURE_SPARSE].count,
        dense_count = layout->dtypes[FEATURE_DENSE].count;
    return attribute_int(checking, sparse, sparse_count) == sparse_count &&
           attribute_int(checking, dense, dense_count) == dense_count;
}

static bool check_layout(Checking *checking, const ExampleLayout *layout) {
    const ModelNode *node = checking->node;
    const ExampleLayout *lists = layout->lists ?: &(ExampleLayout){0};
    int version = node->op->variant;
    const char *sparse = version == PARSE_V1 ? "Nsparse" : layout->lists ? "Ncontext_sparse" : "num_sparse";
    return (is_sound(layout, version == PARSE_SINGLE, true) && is_sound(lists, false, false) &&
            counts_agree(checking, layout, sparse, "Ndense") &&
            counts_agree(checking, lists, "Nfeature_list_sparse", "Nfeature_list_dense") &&
            node->input_count == layout->first_default + layout->dtypes[FEATURE_DENSE].count &&
            node->output_count ==
                first_output_of(layout, FEATURE_FORMS, false) + first_output_of(lists, FEATURE_FORMS, true) &&
            (!layout->dtypes[FEATURE_RAGGED].count || version == PARSE_V2 || version == PARSE_SEQUENCE)) ||
           check_fail(checking, "its attributes do not agree with each other, or with its inputs");
}

/* Gives the end of the types. */
static PartialType *give_types(PartialType *type, const ExampleLayout *layout, const Shape *examples,
                               bool are_lists) {
    const Attribute *dtypes = layout->dtypes;
    for (int part = 0; part < 3; part++)
        for (int i = 0; i < dtypes[FEATURE_SPARSE].count; i++)
            *type++ = (PartialType){.dtype = part == 1 ? dtypes[FEATURE_SPARSE].dtypes[i] : FUSEL_INT64,
                                    .shape = unknown_dims(part ? 1 : 2)};
    for (int i = 0; i < dtypes[FEATURE_DENSE].count; i++, type++) {
        const Shape *own = &layout->shapes.shapes[i];
        type->dtype = dtypes[FEATURE_DENSE].dtypes[i];
        if (examples->rank != 0 && examples->rank != 1) continue;
        type->shape = *examples;
        if (are_lists) type->shape.dims[type->shape.rank++] = FUSEL_UNKNOWN;
        for (int axis = 0; axis < own->rank; axis++) type->shape.dims[type->shape.rank++] = own->dims[axis];
    }
    for (int i = 0; are_lists && i < dtypes[FEATURE_DENSE].count; i++)
        *type++ = (PartialType){.dtype = FUSEL_INT64, .shape = *examples};
    for (int part = 0; part < 2 + are_lists; part++)
        for (int i = 0; i < dtypes[FEATURE_RAGGED].count; i++)
            *type++ =
                (PartialType){.dtype = (part ? &layout->split_dtypes : &dtypes[FEATURE_RAGGED])->dtypes[i],
                              .shape = unknown_dims(1)};
    return type;
}

static ExampleLayout *read_layout(Checking *checking, const char *prefix, const char *dense_types) {
    static const char *const names[] = {"sparse_types", "ragged_value_types", "ragged_split_types",
                                        "dense_shapes", "sparse_keys",        "dense_keys"};
    ExampleLayout *layout = NEW(checking->cx, ExampleLayout);
    if (!layout) return NULL;
    Attribute *lists[] = {&layout->dtypes[FEATURE_SPARSE], &layout->dtypes[FEATURE_RAGGED],
                          &layout->split_dtypes,           &layout->shapes,
                          &layout->keys[FEATURE_SPARSE],   &layout->keys[FEATURE_DENSE]};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *name = context_format(checking->cx, "%s%s", prefix, names[i]);
        AttributeKind kind = strstr(names[i], "types")  ? ATTRIBUTE_DTYPES
                             : strstr(names[i], "keys") ? ATTRIBUTE_STRINGS
                                                        : ATTRIBUTE_SHAPES;
        if (name) *lists[i] = list_attribute(checking, name, kind);
    }
    layout->dtypes[FEATURE_DENSE] = list_attribute(checking, dense_types, ATTRIBUTE_DTYPES);
    return layout;
}

bool tf_check_parse_example(Checking *checking) {
    int version = checking->node->op->variant;
    bool has_lists = version == PARSE_SEQUENCE;
    ExampleLayout *layout =
        has_lists ? read_layout(checking, "context_", "Tcontext_dense") : read_layout(checking, "", "Tdense");
    if (!layout) return false;
    layout->lists = has_lists ? read_layout(checking, "feature_list_", "feature_list_dense_types") : NULL;
    layout->first_default =
        version == PARSE_V1 ? 2 + layout->dtypes[FEATURE_SPARSE].count + layout->dtypes[FEATURE_DENSE].count
                            : checking->node->op->min_inputs;
    if (!context_ok(checking->cx) || !check_layout(checking, layout)) return false;
    checking->node->prepared = layout;
    const Shape *examples = &input_type(checking, 0)->shape;
    PartialType *rest = give_types(checking->node->types, layout, examples, false);
    if (has_lists) give_types(rest, layout->lists, examples, true);
    return true;
}

/* Finding features */

static bool read_key(const ExampleParser *parser, FeatureForm form, int number, Bytes *key) {
    Hosting *hosting = parser->hosting;
    const ExampleLayout *layout = parser->layout;
    if (hosting->node->op->variant == PARSE_SINGLE) {
        *key = (Bytes){layout->keys[form].strings[number], strlen(layout->keys[form].strings[number])};
        return true;
    }
    if (hosting->node->op->variant == PARSE_V1)
        return host_string(
            hosting, 2 + (form == FEATURE_DENSE ? layout->dtypes[FEATURE_SPARSE].count : 0) + number, key);
    int input = 2 + (int)form;
    if (!host_expect_like(hosting, input, FUSEL_STRING, LIST_OF(layout->dtypes[form].count))) return false;
    *key = string_at(hosting->inputs[input]->data, number);
    return true;
}

static bool find_entry(const ExampleParser *parser, Bytes entry, int64_t example) {
    Bytes parts[2];
    if (!split_entry(entry, parts)) return false;
    FoundList *found = map_get(&parser->by_key, parts[0].data, parts[0].size);
    return !found || find_list(parts[1], &found[example]);
}

/* Field 1 of an Example is its Features, and field 1 of that is an entry of its map. */
static bool find_entries(const ExampleParser *parser, Bytes message, int64_t example, bool is_map) {
    for (WireField field; message.size;) {
        if (!take_field(&message, &field)) return false;
        if (field.number != 1) continue;
        if (field.type != WIRE_DELIMITED || !(is_map ? find_entry(parser, field.value, example)
                                                     : find_entries(parser, field.value, example, true)))
            return false;
    }
    return true;
}

static void find_in_examples(void *argument, int64_t first, int64_t end) {
    const ExampleParser *parser = argument;
    for (int64_t i = first; i < end; i++) {
        Bytes next = string_of(parser->examples[MIN(i + 1, end - 1)]);
        for (size_t at = 0; at < MIN(next.size, SMALL_PAGE); at += CACHE_LINE) prefetch(next.data + at);
        parser->malformed[i] = !find_entries(parser, string_of(parser->examples[i]), i, false);
    }
}

/* Decoding them */

PRINTF_LIKE(4)
static bool refuse(const ExampleParser *parser, const Feature *feature, int64_t example, const char *format,
                   ...) {
    va_list args;
    va_start(args, format);
    const char *cause = context_format_list(parser->hosting->cx, format, args);
    va_end(args);
    return cause && host_fail(parser->hosting, "feature '%.*s' of example %" PRId64 " %s",
                              (int)MIN(feature->key.size, 300), feature->key.data, example, cause);
}

static bool count_values(const ExampleParser *parser, Feature *feature) {
    feature->starts[0] = feature->longest = 0;
    for (int64_t i = 0; i < parser->batch; i++) {
        FoundList list = feature->found[i];
        if (list.kind && list_dtype(list.kind) != feature->dtype)
            return refuse(parser, feature, i, "is %s, and must be %s", dtype_name(list_dtype(list.kind)),
                          dtype_name(feature->dtype));
        int64_t count = list.count;
        if (count < 0) return refuse(parser, feature, i, "is malformed");
        feature->starts[i + 1] = feature->starts[i] + count;
        feature->longest = MAX(feature->longest, count);
    }
    return true;
}

static void decode_features(void *argument, int64_t first, int64_t end) {
    const ExampleParser *parser = argument;
    int rank = 1 + parser->batched;
    for (const Feature *feature = parser->features + first; feature < parser->features + end; feature++) {
        int64_t size = dtype_size(feature->dtype);
        for (int64_t i = 0; i < parser->batch; i++) {
            int64_t start = feature->starts[i], count = feature->starts[i + 1] - start;
            char *row = feature->values + (feature->pitch ? i * feature->pitch : start) * size;
            decode_list(feature->found[i], feature->strings ? (void *)(feature->strings + start) : row);
            for (int64_t k = 0; k < count; k++) {
                if (feature->strings) ((StringHandle *)row)[k] = &feature->strings[start + k];
                if (!feature->indices) continue;
                feature->indices[(start + k) * rank] = i;
                feature->indices[(start + k + 1) * rank - 1] = k;
            }
        }
    }
}

static bool make_values(const ExampleParser *parser, Feature *feature, int output, const Shape *shape) {
    if (feature->dtype == FUSEL_STRING)
        feature->strings = NEW_ARRAY(parser->hosting->cx, Bytes, feature->starts[parser->batch]);
    feature->values = host_output(parser->hosting, output, feature->dtype, shape);
    return context_ok(parser->hosting->cx);
}

static bool put_sparse(const ExampleParser *parser, Feature *feature) {
    Hosting *hosting = parser->hosting;
    int all = parser->layout->dtypes[FEATURE_SPARSE].count, rank = 1 + parser->batched;
    int64_t count = feature->starts[parser->batch], dims[] = {parser->batch, feature->longest};
    feature->indices = host_output(hosting, feature->number, FUSEL_INT64, MATRIX_OF(count, rank));
    return make_values(parser, feature, all + feature->number, LIST_OF(count)) &&
           host_put_list(hosting, 2 * all + feature->number, FUSEL_INT64, dims + !parser->batched, rank);
}

static bool put_ragged(const ExampleParser *parser, Feature *feature) {
    Hosting *hosting = parser->hosting;
    int all = parser->layout->dtypes[FEATURE_RAGGED].count,
        output = first_output_of(parser->layout, FEATURE_RAGGED, false) + feature->number;
    return make_values(parser, feature, output, LIST_OF(feature->starts[parser->batch])) &&
           host_put_list(hosting, output + all, parser->layout->split_dtypes.dtypes[feature->number],
                         feature->starts, parser->batch + 1);
}

/* One of fixed length has a whole default, or none. Any other is padded with a single one. */
static bool put_dense(const ExampleParser *parser, Feature *feature) {
    Hosting *hosting = parser->hosting;
    const Tensor *fallback = hosting->inputs[parser->layout->first_default + feature->number];
    Shape own = parser->layout->shapes.shapes[feature->number], shape;
    bool padded = is_variable_length(&own);
    int64_t unit = padded ? row_length(&own) : shape_count(&own), given = tensor_count(fallback);
    if (padded) own.dims[0] = feature->longest / unit;
    if (fallback->dtype != feature->dtype || (padded ? given != 1 : given && given != unit))
        return refuse(parser, feature, 0, "has a default that does not suit it");
    for (int64_t i = 0; i < parser->batch; i++) {
        int64_t count = feature->starts[i + 1] - feature->starts[i];
        if (!feature->found[i].kind && !given && unit)
            return refuse(parser, feature, i, "is missing, and has no default");
        if (feature->found[i].kind && (padded ? count % unit : count != unit))
            return refuse(parser, feature, i, "has %" PRId64 " values, which do not make the shape %s", count,
                          shape_text(&parser->layout->shapes.shapes[feature->number]).text);
    }
    host_join_shapes(hosting, &(Shape){parser->batched, {parser->batch}}, &own, 0, &shape);
    feature->pitch = shape_count(&own);
    if (!make_values(parser, feature, 3 * parser->layout->dtypes[FEATURE_SPARSE].count + feature->number,
                     &shape))
        return false;
    if (given)
        fill_elements(feature->values, fallback->data, tensor_bytes(fallback), shape_count(&shape) / given);
    return true;
}

static bool list_features(ExampleParser *parser, int64_t count) {
    Hosting *hosting = parser->hosting;
    Feature *feature = parser->features = HOST_SCRATCH(hosting, Feature, count);
    FoundList *room = host_scratch(hosting, parser->batch, (size_t)count * sizeof *room);
    int64_t *starts = host_scratch(hosting, parser->batch + 1, (size_t)count * sizeof *starts);
    if (!context_ok(hosting->cx)) return false;
    memset(room, 0, (size_t)(count * parser->batch) * sizeof *room);
    for (int form = 0; form < FEATURE_FORMS; form++) {
        for (int i = 0; i < parser->layout->dtypes[form].count; i++, feature++, room += parser->batch) {
            *feature =
                (Feature){.dtype = parser->layout->dtypes[form].dtypes[i], .number = i, .starts = starts};
            starts += parser->batch + 1;
            if (!read_key(parser, (FeatureForm)form, i, &feature->key)) return false;
            feature->found = map_get(&parser->by_key, feature->key.data, feature->key.size) ?: room;
            if (!map_put(hosting->cx, &parser->by_key, feature->key.data, feature->key.size, feature->found))
                return false;
        }
    }
    return true;
}

bool tf_parse_example(Hosting *hosting) {
    static bool (*const put[])(const ExampleParser *, Feature *) = {put_sparse, put_dense, put_ragged};
    const Shape *shape = &hosting->inputs[0]->shape;
    ExampleParser parser = {hosting, hosting->node->prepared, shape_count(shape), shape->rank > 0,
                            .examples = host_strings(hosting, 0)};
    const Attribute *dtypes = parser.layout->dtypes;
    int64_t count = dtypes[FEATURE_SPARSE].count + dtypes[FEATURE_DENSE].count + dtypes[FEATURE_RAGGED].count,
            bytes = 0;
    parser.malformed = HOST_SCRATCH(hosting, bool, parser.batch);
    if (!context_ok(hosting->cx) || !host_expect_rank(hosting, 0, parser.batched) ||
        !list_features(&parser, count))
        return false;
    for (int64_t i = 0; i < parser.batch; i++) bytes += (int64_t)string_of(parser.examples[i]).size;
    host_share(hosting, parser.batch, 2 * bytes, find_in_examples, &parser);
    for (int64_t i = 0; i < parser.batch; i++)
        if (parser.malformed[i])
            return host_fail(hosting, "example %" PRId64 " is not a serialised tf.Example, or is cut short",
                             i);
    Feature *feature = parser.features;
    for (int form = 0; form < FEATURE_FORMS; form++)
        for (int i = 0; i < dtypes[form].count; i++, feature++)
            if (!count_values(&parser, feature) || !put[form](&parser, feature)) return false;
    host_share(hosting, count, 20 * count * parser.batch, decode_features, &parser);
    return !parser.layout->lists || parse_feature_lists(hosting, parser.layout);
}
