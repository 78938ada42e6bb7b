/* The feature lists of serialised tf.SequenceExample messages. Each step of a list is a Feature. */
#include <inttypes.h>

#include "base/map.h"
#include "ops/tensorflow/features/examples.h"

enum { FIRST_KEYS = 5, MAY_BE_MISSING = 8 }; /* among the inputs */
enum { FEATURE_LISTS = 2 };                  /* the field of an example */

typedef struct FeatureList {
    Hosting *hosting;
    Bytes key;
    DType dtype;
    int64_t batch;
    bool batched;
    int output, output_step; /* its first, and from one of its outputs to the next */
    const Bytes *messages;   /* by example; with no data where it is missing */
    LIST(FoundList) steps;   /* of all examples */
    int64_t *starts;         /* of each example's steps, and the end of the last */
    int64_t value_count, most_steps, most_values;
} FeatureList;

static bool refuse(const FeatureList *list, int64_t example, const char *cause) {
    return host_fail(list->hosting, "feature list '%.*s' of example %" PRId64 " %s",
                     (int)MIN(list->key.size, 300), list->key.data, example, cause);
}

/* Field 1 of FeatureLists is an entry of its map. */
static bool find_messages(const Map *by_key, Bytes message, int64_t example, bool is_map) {
    for (WireField field; message.size;) {
        Bytes parts[2];
        if (!take_field(&message, &field)) return false;
        if (field.number != (is_map ? 1 : FEATURE_LISTS)) continue;
        if (field.type != WIRE_DELIMITED ||
            !(is_map ? split_entry(field.value, parts) : find_messages(by_key, field.value, example, true)))
            return false;
        Bytes *messages = is_map ? map_get(by_key, parts[0].data, parts[0].size) : NULL;
        if (messages) messages[example] = parts[1];
    }
    return true;
}

static bool find_steps(FeatureList *list) {
    list->starts = HOST_SCRATCH(list->hosting, int64_t, list->batch + 1);
    if (!list->starts) return false;
    list->starts[0] = 0;
    for (int64_t i = 0; i < list->batch; i++) {
        Bytes rest = list->messages[i];
        for (WireField field; rest.size;) {
            FoundList step = {0};
            if (!take_field(&rest, &field) ||
                (field.number == 1 &&
                 (field.type != WIRE_DELIMITED || !find_list(field.value, &step) || step.count < 0)))
                return refuse(list, i, "is malformed");
            if (step.kind && list_dtype(step.kind) != list->dtype)
                return refuse(list, i, "has values of another type");
            if (field.number == 1 && !LIST_PUSH(list->hosting->cx, list->steps, step)) return false;
            list->value_count += step.count;
            list->most_values = MAX(list->most_values, step.count);
        }
        list->starts[i + 1] = list->steps.count;
        list->most_steps = MAX(list->most_steps, list->starts[i + 1] - list->starts[i]);
    }
    return true;
}

/* Each example's values follow the last one's, or with a `pitch` start that many elements after them. */
static bool decode_steps(const FeatureList *list, char *to, int64_t pitch) {
    Bytes *strings = NEW_ARRAY(list->hosting->cx, Bytes, list->dtype == FUSEL_STRING ? list->value_count : 0);
    if (!to || !strings) return false;
    for (int64_t i = 0, at = 0; i < list->batch; i++) {
        if (pitch) at = i * pitch;
        for (int64_t step = list->starts[i]; step < list->starts[i + 1]; step++) {
            FoundList found = list->steps.items[step];
            decode_list(found,
                        list->dtype == FUSEL_STRING ? (void *)strings : to + at * dtype_size(list->dtype));
            for (int64_t k = 0; list->dtype == FUSEL_STRING && k < found.count; k++)
                ((StringHandle *)to)[at + k] = strings++;
            at += found.count;
        }
    }
    return true;
}

static bool put_values(const FeatureList *list, int output) {
    return decode_steps(list, host_output(list->hosting, output, list->dtype, LIST_OF(list->value_count)), 0);
}

static bool put_sparse(const FeatureList *list) {
    int rank = 2 + list->batched;
    int64_t dims[] = {list->batch, list->most_steps, list->most_values};
    int64_t *index =
        host_output(list->hosting, list->output, FUSEL_INT64, MATRIX_OF(list->value_count, rank));
    for (int64_t i = 0; index && i < list->batch; i++)
        for (int64_t step = list->starts[i]; step < list->starts[i + 1]; step++)
            for (int64_t k = 0; k < list->steps.items[step].count; k++, index += rank) {
                index[0] = i;
                index[rank - 2] = step - list->starts[i];
                index[rank - 1] = k;
            }
    return index && put_values(list, list->output + list->output_step) &&
           host_put_list(list->hosting, list->output + 2 * list->output_step, FUSEL_INT64,
                         dims + !list->batched, rank);
}

static bool put_dense(const FeatureList *list, const Shape *own, bool may_be_missing) {
    Hosting *hosting = list->hosting;
    Shape examples = {list->batched, {list->batch}}, shape;
    int64_t *lengths = host_output(hosting, list->output + list->output_step, FUSEL_INT64, &examples);
    for (int64_t i = 0; lengths && i < list->batch; i++) {
        lengths[i] = list->starts[i + 1] - list->starts[i];
        if (!list->messages[i].data && !may_be_missing) return refuse(list, i, "is missing");
        for (int64_t step = list->starts[i]; step < list->starts[i + 1]; step++)
            if (list->steps.items[step].count != shape_count(own))
                return refuse(list, i, "has a step whose values do not make its shape");
    }
    examples.dims[examples.rank++] = list->most_steps;
    return lengths && host_join_shapes(hosting, &examples, own, 0, &shape) &&
           decode_steps(list, host_zeros(hosting, list->output, list->dtype, &shape),
                        list->most_steps * shape_count(own));
}

static bool put_ragged(const FeatureList *list, DType split_dtype) {
    Hosting *hosting = list->hosting;
    int64_t *splits = HOST_SCRATCH(hosting, int64_t, list->steps.count + INT64_C(1));
    if (!splits) return false;
    splits[0] = 0;
    for (int i = 0; i < list->steps.count; i++) splits[i + 1] = splits[i] + list->steps.items[i].count;
    return put_values(list, list->output) &&
           host_put_list(hosting, list->output + list->output_step, split_dtype, list->starts,
                         list->batch + 1) &&
           host_put_list(hosting, list->output + 2 * list->output_step, split_dtype, splits,
                         list->steps.count + INT64_C(1));
}

static bool index_keys(Hosting *hosting, const ExampleLayout *layout, int64_t batch, Map *by_key) {
    for (int form = 0; form < FEATURE_FORMS; form++) {
        if (!host_expect_like(hosting, FIRST_KEYS + form, FUSEL_STRING, LIST_OF(layout->dtypes[form].count)))
            return false;
        for (int i = 0; i < layout->dtypes[form].count; i++) {
            Bytes key = string_at(hosting->inputs[FIRST_KEYS + form]->data, i),
                  *messages = NEW_ARRAY(hosting->cx, Bytes, batch);
            if (!messages || !map_put(hosting->cx, by_key, key.data, key.size, messages)) return false;
        }
    }
    return host_expect_like(hosting, MAY_BE_MISSING, FUSEL_BOOL,
                            LIST_OF(layout->dtypes[FEATURE_DENSE].count));
}

bool parse_feature_lists(Hosting *hosting, const ExampleLayout *context) {
    const ExampleLayout *layout = context->lists;
    const Tensor *examples = hosting->inputs[0];
    const uint8_t *may_be_missing = hosting->inputs[MAY_BE_MISSING]->data;
    int64_t batch = tensor_count(examples);
    Map by_key = {0};
    if (!index_keys(hosting, layout, batch, &by_key)) return false;
    for (int64_t i = 0; i < batch; i++)
        if (!find_messages(&by_key, string_at(examples->data, i), i, false))
            return host_fail(
                hosting, "example %" PRId64 " is not a serialised tf.SequenceExample, or is cut short", i);
    for (int form = 0; form < FEATURE_FORMS; form++) {
        int first =
            first_output_of(context, FEATURE_FORMS, false) + first_output_of(layout, (FeatureForm)form, true);
        for (int i = 0; i < layout->dtypes[form].count; i++) {
            Bytes key = string_at(hosting->inputs[FIRST_KEYS + form]->data, i);
            FeatureList list = {hosting,
                                key,
                                layout->dtypes[form].dtypes[i],
                                batch,
                                examples->shape.rank > 0,
                                first + i,
                                layout->dtypes[form].count,
                                .messages = map_get(&by_key, key.data, key.size)};
            if (!find_steps(&list) ||
                !(form == FEATURE_SPARSE  ? put_sparse(&list)
                  : form == FEATURE_DENSE ? put_dense(&list, &layout->shapes.shapes[i], may_be_missing[i])
                                          : put_ragged(&list, layout->split_dtypes.dtypes[i])))
                return false;
        }
    }
    return true;
}
