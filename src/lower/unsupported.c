/* Tells the user which operators are out of scope, and what to do about it. */
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "lower/driver.h"

/* Beyond this many kinds, the names of nodes would crowd operators out of an error message. */
enum { MOST_KINDS_IN_DETAIL = 8 };

typedef struct WayOut {
    const char *marks; /* an operator is of this kind if its name holds one of these words */
    const char *advice;
} WayOut;

static const WayOut ways_out[] = {
    {"Save Restore MergeV2Checkpoints ShardedFilename",
     "Checkpoints are not read or written: freeze the graph, or give each variable its value as an input."},
    {"Quantize Dequantize QLinear Integer NBits FakeQuant",
     "Quantised models are out of scope: take the plain model, often model.onnx, in its place."},
    {"com.microsoft. com.ms. _Fused _Mkl",
     "The model was optimised for one runtime: take the plain export, often model.onnx, in its place."},
    {"String string Lookup HashTable Regex Parse Decode Tokenize Vectorizer LabelEncoder CategoryMapper",
     "Strings are out of scope: do the lookup or parsing outside, and feed the numeric tensor after it."},
    {"Random TruncatedNormal Multinomial Bernoulli",
     "Random operators are out of scope: feed their outputs, or export the model for inference."},
    {"If While Loop Scan Case Switch Merge Enter Exit NextIteration TensorArray TensorList Sequence",
     "Control flow is out of scope: export the model unrolled, or feed the tensors that come out of it."},
    {"NonZero Unique Where NonMaxSuppression Compress DynamicPartition",
     "Shapes that depend on bulk data are out of scope: feed the tensor that follows."},
    {"Iterator Queue Dataset", "Input pipelines are not run: feed the tensors that they yield."},
    {"", "Any tensor can be fed, which leaves out the nodes above it."},
};

static bool has_mark(const char *text, const char *marks) {
    for (size_t length; (length = strcspn(marks, " ")) > 0; marks += length + (marks[length] == ' '))
        if (memmem(text, strlen(text), marks, length)) return true;
    return false;
}

bool is_saver_operator(const char *name) {
    return has_mark(name, ways_out[0].marks);
}

static int find_way_out(const ModelNode *node) {
    const char *cause = node->op ? strrchr(node->facts->message, ':') : node->origin.op;
    int way = 0;
    while (way < COUNT_OF(ways_out) - 1 && !(cause && has_mark(cause, ways_out[way].marks))) way++;
    return way;
}

typedef struct Kind {
    const ModelNode *first;
    int count;
} Kind;

typedef LIST(Kind *) Kinds;

static bool group_by_operator(Context *cx, const ModelNode *const *nodes, int count, Kinds *kinds) {
    Map seen = {0};
    for (int i = 0; i < count; i++) {
        if (!node_is_unsupported(nodes[i])) continue;
        const char *name = nodes[i]->origin.op;
        Kind *kind = map_get(&seen, name, strlen(name));
        if (!kind) {
            kind = NEW(cx, Kind);
            if (!kind || !map_put(cx, &seen, name, strlen(name), kind) || !LIST_PUSH(cx, *kinds, kind))
                return false;
            kind->first = nodes[i];
        }
        kind->count++;
    }
    return true;
}

static void describe_kind(Text *text, const Kind *kind, bool in_detail) {
    const ModelNode *node = kind->first;
    if (!in_detail)
        text_print(text, "  %s", node->origin.op);
    else if (node->op)
        text_print(text, "  %s", node->facts->message);
    else
        text_print(text, "  node '%.100s' (%s)", node->origin.name, node->origin.op);
    if (in_detail && kind->count > 1) text_print(text, ", and %d more like it", kind->count - 1);
    text_put(text, "\n");
}

const char *list_unsupported(Context *cx, const ModelNode *const *nodes, int count) {
    Kinds kinds = {0};
    if (!group_by_operator(cx, nodes, count, &kinds)) return NULL;
    if (kinds.count == 0) return "";
    Text text = {.cx = cx};
    unsigned ways = 0;
    for (int i = 0; i < kinds.count; i++) {
        describe_kind(&text, kinds.items[i], kinds.count <= MOST_KINDS_IN_DETAIL);
        ways |= 1U << find_way_out(kinds.items[i]->first);
    }
    for (int way = 0; way < COUNT_OF(ways_out); way++)
        if (ways >> way & 1) text_print(&text, "  %s\n", ways_out[way].advice);
    return context_ok(cx) ? text.data : NULL;
}

const char *model_list_unsupported(Context *cx, const Model *model) {
    return list_unsupported(cx, (const ModelNode *const *)model->nodes.items, model->nodes.count);
}
