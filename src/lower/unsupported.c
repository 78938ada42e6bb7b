/* Tells the user which nodes are not supported, and how to do without them. */
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "lower/driver.h"

/* An error's message has limited room, which the names of the nodes share. */
enum {
    ROOM_FOR_KINDS = 1400,
    ROOM_FOR_OPERATOR = 36,
    SHORTEST_NAME = 12,
    LONGEST_NAME = 100,
    MOST_FEEDS = 6
};

bool is_saver_operator(const char *name) {
    static const char *const savers[] = {"Save",
                                         "SaveV2",
                                         "SaveSlices",
                                         "Restore",
                                         "RestoreV2",
                                         "RestoreSlice",
                                         "MergeV2Checkpoints",
                                         "ShardedFilename",
                                         "ShardedFilespec",
                                         NULL};
    return is_listed(name, savers);
}

/* Where a node lies among the unsupported ones. */
typedef struct Standing {
    bool at_or_below; /* it is one, or reads one, however indirectly */
    bool above;       /* one reads it so */
} Standing;

/* The nodes of one operator, or the inputs and constants of one type. */
typedef struct Obstacle {
    const ModelNode *first;
    const char *type; /* of inputs and constants; else NULL */
    int count;
} Obstacle;

typedef struct Obstacles {
    Context *cx;
    const Model *model;
    const ModelNode *const *nodes;
    int count;
    Standing *standings; /* by index in the model */
    LIST(Obstacle *) kinds;
} Obstacles;

static void find_standings(const Obstacles *obstacles) {
    Standing *standings = obstacles->standings;
    for (int i = 0; i < obstacles->count; i++) {
        const ModelNode *node = obstacles->nodes[i];
        standings[node->index].at_or_below = node_is_unsupported(node);
        for (int k = 0; k < node->input_count; k++)
            if (node->inputs[k].node)
                standings[node->index].at_or_below |= standings[node->inputs[k].node->index].at_or_below;
    }
    for (int i = obstacles->count - 1; i >= 0; i--) {
        const ModelNode *node = obstacles->nodes[i];
        if (!node_is_unsupported(node) && !standings[node->index].above) continue;
        for (int k = 0; k < node->input_count; k++)
            if (node->inputs[k].node) standings[node->inputs[k].node->index].above = true;
    }
}

/* What an input, constant or variable holds that is not supported; NULL for any other node. */
static const char *unsupported_type(const ModelNode *node) {
    if (!node_has_flag(node, OP_FED | OP_VARIABLE) && strcmp(node->origin.op, OP_CONSTANT) != 0) return NULL;
    for (int i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].kind == ATTRIBUTE_UNSUPPORTED) return node->attributes[i].strings[0];
    return NULL;
}

/* An input or constant that leads to another obstacle goes with it, and is left out. */
static bool find_kinds(Obstacles *obstacles) {
    Context *cx = obstacles->cx;
    Map seen = {0};
    for (int i = 0; i < obstacles->count; i++) {
        const ModelNode *node = obstacles->nodes[i];
        if (!node_is_unsupported(node)) continue;
        const char *type = unsupported_type(node), *key = type ? type : node->origin.op;
        if (type && obstacles->standings[node->index].above) continue;
        Obstacle *kind = map_get(&seen, key, strlen(key));
        if (!kind) {
            kind = context_copy(cx, &(Obstacle){node, type, 0}, 1, sizeof *kind);
            if (!kind || !map_put(cx, &seen, key, strlen(key), kind) ||
                !LIST_PUSH(cx, obstacles->kinds, kind))
                return false;
        }
        kind->count++;
    }
    return true;
}

/* The end of a long name tells most. */
static void put_name(Text *text, const char *name, size_t room) {
    size_t length = strlen(name);
    const char *end = name + (length > room ? length - room : 0);
    while (end > name && (*end & 0xc0) == 0x80) end++; /* within a character of UTF-8 */
    text_print(text, "'%s%s'", end > name ? "..." : "", end);
}

static void describe_kind(Text *text, const Obstacle *kind, int room) {
    const ModelNode *node = kind->first;
    if (node->op && !kind->type) {
        text_print(text, "  %s", node->facts->message);
    } else {
        text_put(text, kind->type ? "  tensor " : "  node ");
        put_name(text, node->origin.name, (size_t)room);
        text_print(text, " (%s)", kind->type ? kind->type : node->origin.op);
    }
    if (kind->count > 1) text_print(text, ", and %d more", kind->count - 1);
    text_put(text, "\n");
}

/* The tensors just past the last obstacles: feeding them leaves all of those out. */
static void suggest_feeds(const Obstacles *obstacles, Text *text) {
    Map seen = {0};
    int found = 0;
    for (int i = 0; i < obstacles->count; i++) {
        const ModelNode *reader = obstacles->nodes[i];
        if (node_is_unsupported(reader) || obstacles->standings[reader->index].above) continue;
        for (const Port *port = reader->inputs; port < reader->inputs + reader->input_count; port++) {
            if (!port->node) continue;
            Standing standing = obstacles->standings[port->node->index];
            bool blocked = standing.above ? standing.at_or_below : node_is_unsupported(port->node);
            const size_t key_size = offsetof(Port, index) + sizeof port->index;
            if (!blocked || unsupported_type(port->node) || map_get(&seen, port, key_size)) continue;
            if (!map_put(obstacles->cx, &seen, port, key_size, port->node)) return;
            const char *name =
                found < MOST_FEEDS ? model_port_name(obstacles->cx, obstacles->model, *port) : "";
            if (name && *name)
                text_print(text, "%s'%.300s'", found ? ", " : "  To leave out what comes before, feed ",
                           name);
            found += name != NULL;
        }
    }
    if (found > MOST_FEEDS) text_print(text, " and %d more", found - MOST_FEEDS);
    if (found) text_put(text, ".\n");
}

const char *list_unsupported(Context *cx, const Model *model, const ModelNode *const *nodes, int count) {
    int first = 0;
    while (first < count && !node_is_unsupported(nodes[first])) first++;
    if (first == count) return "";
    Obstacles obstacles = {cx, model, nodes, count, .standings = NEW_ARRAY(cx, Standing, model->nodes.count)};
    if (!obstacles.standings) return NULL;
    find_standings(&obstacles);
    if (!find_kinds(&obstacles)) return NULL;
    Text text = {.cx = cx};
    text_put(&text, "");
    int room = CLAMP(ROOM_FOR_KINDS / MAX(obstacles.kinds.count, 1) - ROOM_FOR_OPERATOR, SHORTEST_NAME,
                     LONGEST_NAME);
    for (int i = 0; i < obstacles.kinds.count; i++) describe_kind(&text, obstacles.kinds.items[i], room);
    suggest_feeds(&obstacles, &text);
    return context_ok(cx) ? text.data : NULL;
}

const char *model_list_unsupported(Context *cx, const Model *model) {
    return list_unsupported(cx, model, (const ModelNode *const *)model->nodes.items, model->nodes.count);
}
