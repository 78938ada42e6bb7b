/* The negative candidates of a sampled softmax, and shuffling. Each draws from its node's own stream. */
#include <float.h>
#include <math.h>

#include "base/map.h"
#include "ops/tensorflow/features/features.h"

static uint64_t start_drawing(const Hosting *hosting) {
    const Tensor *stream = hosting->inputs[hosting->input_count - 1];
    return hash_bytes(0, stream->data, (size_t)tensor_bytes(stream));
}

/* From 0 to below 1. */
static double draw_fraction(uint64_t *state) {
    return (double)(hash_word(hash_word(hash_word(0, ++*state), 0), 0) >> 11) * 0x1p-53;
}

bool tf_shuffle(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    if (!x->shape.rank) {
        host_forward(hosting, 0, 0, 0, &x->shape);
        return true;
    }
    uint64_t state = start_drawing(hosting);
    int64_t *order = HOST_SCRATCH(hosting, int64_t, x->shape.dims[0]);
    for (int64_t i = 0; order && i < x->shape.dims[0]; i++) {
        int64_t other = MIN((int64_t)(draw_fraction(&state) * (double)(i + 1)), i);
        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
    return order && host_pick(hosting, 0, x, 0, order, x->shape.dims[0]);
}

typedef struct Sampler {
    bool is_logarithmic;
    int64_t range, count, tries;
} Sampler;

static bool put_expected(Hosting *hosting, int output, const Sampler *sampler, const int64_t *ids,
                         const Shape *shape) {
    float *counts = host_output(hosting, output, FUSEL_FLOAT32, shape);
    for (int64_t i = 0, count = shape_count(shape); counts && i < count; i++) {
        if (ids[i] < 0 || ids[i] >= sampler->range)
            return host_fail(hosting, "a class is outside its range_max");
        double chance = sampler->is_logarithmic
                            ? log1p(1 / ((double)ids[i] + 1)) / log1p((double)sampler->range)
                            : 1 / (double)sampler->range;
        counts[i] =
            (float)(sampler->tries == sampler->count ? chance * (double)sampler->count
                                                     : -expm1((double)sampler->tries * log1p(-chance)));
    }
    return counts != NULL;
}

static const int64_t *read_true_classes(Hosting *hosting) {
    const int64_t *classes = host_indices(hosting, 0, 2);
    return !classes || attribute_int(hosting, "num_true", 0) == hosting->inputs[0]->shape.dims[1] ||
                   host_fail(hosting, "its num_true does not suit its classes")
               ? classes
               : NULL;
}

/* The variant says whether low classes are likelier. */
bool tf_sample_candidates(Hosting *hosting) {
    Sampler sampler = {hosting->node->op->variant, attribute_int(hosting, "range_max", 0),
                       attribute_int(hosting, "num_sampled", 0), 0};
    bool unique = attribute_int(hosting, "unique", false);
    if (sampler.range < 1 || sampler.count < 1 || (unique && sampler.count > sampler.range))
        return host_fail(hosting, "its num_sampled does not suit its range_max");
    const int64_t *classes = read_true_classes(hosting);
    int64_t *ids = classes ? host_output(hosting, 0, FUSEL_INT64, LIST_OF(sampler.count)) : NULL;
    uint64_t state = start_drawing(hosting);
    Map drawn = {0};
    for (int64_t *id = ids; ids && id < ids + sampler.count; sampler.tries++) {
        double range = (double)MIN(sampler.range, MAX_ELEMENTS), fraction = draw_fraction(&state);
        *id = MIN((int64_t)(sampler.is_logarithmic ? expm1(fraction * log1p(range)) : fraction * range),
                  sampler.range - 1);
        if (host_interrupted(hosting)) return false;
        if (map_get(&drawn, id, sizeof *id)) continue;
        if (unique && !map_put(hosting->cx, &drawn, id, sizeof *id, id)) return false;
        id++;
    }
    return ids && put_expected(hosting, 1, &sampler, classes, &hosting->inputs[0]->shape) &&
           put_expected(hosting, 2, &sampler, ids, LIST_OF(sampler.count));
}

/* Of equal candidates the last counts. */
bool tf_accidental_hits(Hosting *hosting) {
    const int64_t *classes = read_true_classes(hosting), *candidates = host_indices(hosting, 1, 1);
    int64_t total = tensor_count(hosting->inputs[0]), count = 0,
            *rows = HOST_SCRATCH(hosting, int64_t, 2 * total);
    Map places = {0};
    ignore_attribute(hosting, "seed");
    ignore_attribute(hosting, "seed2");
    for (int64_t i = 0; context_ok(hosting->cx) && i < tensor_count(hosting->inputs[1]); i++)
        map_put(hosting->cx, &places, &candidates[i], sizeof *candidates, (void *)&candidates[i]);
    if (!context_ok(hosting->cx)) return false;
    for (int64_t i = 0; i < total; i++) {
        const int64_t *hit = map_get(&places, &classes[i], sizeof *classes);
        if (!hit) continue;
        rows[total + count] = hit - candidates;
        rows[count++] = i / hosting->inputs[0]->shape.dims[1];
    }
    float *weights = host_output(hosting, 2, FUSEL_FLOAT32, LIST_OF(count));
    if (weights) fill_elements(weights, &(float){-FLT_MAX}, sizeof *weights, count);
    return weights && host_put_list(hosting, 0, FUSEL_INT32, rows, count) &&
           host_put_list(hosting, 1, FUSEL_INT64, rows + total, count);
}
