/* Segments are alike if they differ only in names: then they lower to the same graph, for any shapes. Each is
 * written out as all that lowering can read of it, and those are compared. */
#include <string.h>

#include "lower/division.h"
#include "lower/driver.h"

enum { MOST_COMPARED_BYTES = 1024 }; /* a larger constant is told by its address */

typedef struct Writing {
    Context *cx;
    LIST(int64_t) words;
} Writing;

static void put_word(Writing *writing, int64_t word) {
    (void)LIST_PUSH(writing->cx, writing->words, word);
}

static void put_bytes(Writing *writing, const void *bytes, size_t size) {
    put_word(writing, (int64_t)size);
    for (size_t at = 0; at < size; at += sizeof(int64_t)) {
        int64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        put_word(writing, word);
    }
}

static void put_shape(Writing *writing, const Shape *shape) {
    put_word(writing, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++) put_word(writing, shape->dims[axis]);
}

static void put_tensor(Writing *writing, const Tensor *tensor, bool is_splat) {
    int64_t bytes = (is_splat ? 1 : shape_count(&tensor->shape)) * dtype_size(tensor->dtype);
    put_word(writing, tensor->dtype * 2 + is_splat);
    put_shape(writing, &tensor->shape);
    if (bytes > 0 && bytes <= MOST_COMPARED_BYTES)
        put_bytes(writing, tensor->data, (size_t)bytes);
    else
        put_word(writing, (intptr_t)tensor->data);
}

static void put_attribute(Writing *writing, const Attribute *attribute) {
    size_t count = (size_t)attribute->count;
    put_bytes(writing, attribute->name, strlen(attribute->name));
    put_word(writing, attribute->kind);
    put_word(writing, attribute->count);
    switch (attribute->kind) {
    case ATTRIBUTE_INTS: put_bytes(writing, attribute->ints, count * sizeof *attribute->ints); break;
    case ATTRIBUTE_FLOATS: put_bytes(writing, attribute->floats, count * sizeof *attribute->floats); break;
    case ATTRIBUTE_DTYPES: put_bytes(writing, attribute->dtypes, count * sizeof *attribute->dtypes); break;
    case ATTRIBUTE_TENSOR: put_tensor(writing, attribute->tensor, attribute->splat); break;
    case ATTRIBUTE_SHAPES:
        for (size_t i = 0; i < count; i++) put_shape(writing, &attribute->shapes[i]);
        break;
    case ATTRIBUTE_STRINGS:
        for (size_t i = 0; i < count; i++)
            put_bytes(writing, attribute->strings[i], strlen(attribute->strings[i]));
        break;
    case ATTRIBUTE_UNSUPPORTED: put_word(writing, (intptr_t)attribute); break;
    }
}

/* TensorFlow's hints start with an underscore, and some hold the names of nodes. */
static bool is_hint(const Selection *segment, const Attribute *attribute) {
    return segment->model->dialect == DIALECT_TENSORFLOW && attribute->name[0] == '_';
}

static void put_step(Writing *writing, const Selection *segment, const NodeStep *step) {
    const ModelNode *node = step->node;
    const int64_t facts[] = {step->folded != NULL, step->first_output, step->owner, step->next,
                             step->only_awaited};
    put_bytes(writing, facts, sizeof facts);
    if (step->folded) {
        put_tensor(writing, step->folded, false);
        return;
    }
    /* A node that draws random numbers, or is refused, is like no other. */
    bool is_single = step->is_refused || (!node_is_pure(node) && !node->subgraphs);
    put_word(writing, is_single ? (intptr_t)node : (intptr_t)node->op);
    put_word(writing, (intptr_t)node->prepared);
    put_word(writing, node->version);
    put_word(writing, node->output_count);
    put_bytes(writing, step->operands, (size_t)step->operand_count * sizeof *step->operands);
    put_bytes(writing, step->firsts, (size_t)node->subgraph_count * sizeof *step->firsts);
    for (int i = 0; i < node->attribute_count; i++)
        if (!is_hint(segment, &node->attributes[i])) put_attribute(writing, &node->attributes[i]);
    put_word(writing, -1);
}

static bool find_like(Context *scratch, Map *seen, Selection *segment) {
    const Wiring *wiring = segment->wiring;
    Writing writing = {.cx = scratch};
    put_word(&writing, segment->feeds.count);
    put_word(&writing, segment->variables.count);
    for (int i = 0; i < segment->variables.count; i++) put_word(&writing, segment->variables.items[i].index);
    put_bytes(&writing, wiring->fetches, (size_t)segment->fetches.count * sizeof *wiring->fetches);
    for (int i = 0; i < wiring->steps.count; i++) put_step(&writing, segment, &wiring->steps.items[i]);
    if (!context_ok(scratch)) return false;
    size_t size = (size_t)writing.words.count * sizeof *writing.words.items;
    segment->like = map_get(seen, writing.words.items, size);
    return segment->like || map_put(scratch, seen, writing.words.items, size, segment);
}

static bool find_in_body(Context *scratch, Map *seen, const Body *body) {
    for (int i = 0; i < body->actions.count; i++) {
        const Action *action = &body->actions.items[i];
        if (action->segment && !find_like(scratch, seen, action->segment)) return false;
        for (int k = 0; action->bodies && k < action->node->subgraph_count; k++)
            if (!find_in_body(scratch, seen, &action->bodies[k])) return false;
    }
    return true;
}

bool find_like_segments(Context *scratch, const Procedure *procedure) {
    Map seen = {0};
    return find_in_body(scratch, &seen, &procedure->main);
}
