/* Reads a forest from a node's attributes. TreeEnsemble numbers its branches and its leaves apart; the two
 * older operators list both together, by the ids of their tree and of the node. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/onnx/ml/forest.h"

/* In the order of TreeEnsemble's numbers. */
typedef enum Comparison { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL_TO, UNEQUAL_TO, MEMBER_OF } Comparison;

typedef struct ForestReader {
    Checking *checking;
    Forest *forest;
    int count; /* of the entries in each list of nodes */
    Ints features, missing_is_true;
    Tensor thresholds;
} ForestReader;

static Ints list_of(const ForestReader *reader, const char *name, int count) {
    Ints list = attribute_ints(reader->checking, name);
    if (list.count != count)
        check_fail(reader->checking, "'%s' has %d entries, but needs %d", name, list.count, count);
    return list;
}

static bool has_numbers(const ForestReader *reader, const Tensor *list, int count, const char *what) {
    return (ml_length(list) == count && (count == 0 || dtype_is(list->dtype, KIND_NUMBER))) ||
           check_fail(reader->checking, "it needs %d %s", count, what);
}

static bool add_leaf(const ForestReader *reader) {
    int32_t own = reader->forest->nodes.count;
    return LIST_PUSH(reader->checking->cx, reader->forest->nodes, (TreeNode){.next = {own, own, own}});
}

static TreeNode branch(Comparison comparison, double threshold, int32_t if_true, int32_t if_false,
                       bool missing_is_true) {
    TreeNode node = {threshold, threshold, .next = {if_false, if_true, missing_is_true ? if_true : if_false}};
    /* Each strict comparison is the other side of one that is not, and a NaN is unequal to everything. */
    if (comparison == BELOW || comparison == ABOVE || comparison == UNEQUAL_TO) {
        node.next[IF_OUTSIDE] = if_true;
        node.next[IF_INSIDE] = if_false;
    }
    if (comparison == UNEQUAL_TO) node.next[IF_MISSING] = if_true;
    if (comparison == AT_MOST || comparison == ABOVE) node.low = -INFINITY;
    if (comparison == AT_LEAST || comparison == BELOW) node.high = INFINITY;
    return node;
}

static bool set_branch(const ForestReader *reader, int entry, Comparison comparison, int64_t if_true,
                       int64_t if_false) {
    int64_t feature = reader->features.items[entry];
    if (feature < 0 || feature > INT32_MAX || MIN(if_true, if_false) < 0 ||
        (if_true == entry && if_false == entry))
        return check_fail(reader->checking, "node %d has no such feature or child", entry);
    TreeNode *node = &reader->forest->nodes.items[entry];
    *node = branch(comparison, ml_number(&reader->thresholds, entry), (int32_t)if_true, (int32_t)if_false,
                   reader->missing_is_true.count && reader->missing_is_true.items[entry]);
    node->feature = (int32_t)feature;
    return true;
}

static bool add_vote(const ForestReader *reader, int64_t node, int64_t target, double weight) {
    if (node < 0 || target < 0 || target >= reader->forest->target_count)
        return check_fail(reader->checking, "a weight has no such leaf or target");
    return LIST_PUSH(reader->checking->cx, reader->forest->votes,
                     (Vote){(int32_t)node, (int32_t)target, weight});
}

/* TreeEnsemble */

/* A set becomes a chain of tests for equality. The sets follow each other, and each ends with a NaN. */
static bool chain_members(const ForestReader *reader, int entry, const Tensor *members, int64_t *next) {
    Forest *forest = reader->forest;
    TreeNode test = forest->nodes.items[entry];
    forest->nodes.items[entry].low = forest->nodes.items[entry].high = NAN;
    for (int32_t last = entry; *next < ml_length(members) && !isnan(ml_number(members, (*next)++));) {
        test.low = test.high = ml_number(members, *next - 1);
        forest->nodes.items[last].next[IF_OUTSIDE] = forest->nodes.count;
        last = forest->nodes.count;
        if (!LIST_PUSH(reader->checking->cx, forest->nodes, test)) return false;
    }
    return true;
}

static int64_t numbered_child(const ForestReader *reader, int64_t number, bool is_leaf, int leaf_count) {
    if (number < 0 || number >= (is_leaf ? leaf_count : reader->count)) return -1;
    return is_leaf ? reader->count + number : number;
}

static bool read_numbered(ForestReader *reader) {
    Checking *checking = reader->checking;
    Ints roots = attribute_ints(checking, "tree_roots"), targets = attribute_ints(checking, "leaf_targetids");
    Ints trues = list_of(reader, "nodes_truenodeids", reader->count),
         true_leaves = list_of(reader, "nodes_trueleafs", reader->count);
    Ints falses = list_of(reader, "nodes_falsenodeids", reader->count),
         false_leaves = list_of(reader, "nodes_falseleafs", reader->count);
    Tensor modes = ML_LIST(checking, "nodes_modes"), weights = ML_LIST(checking, "leaf_weights"),
           members = ML_LIST(checking, "membership_values");
    int64_t aggregate = attribute_int(checking, "aggregate_function", AGGREGATE_SUM), next_member = 0;
    if (aggregate < 0 || aggregate > AGGREGATE_MAX)
        return check_fail(checking, "'aggregate_function' is %" PRId64, aggregate);
    reader->forest->aggregate = (Aggregate)aggregate;
    bool ok = context_ok(checking->cx) && has_numbers(reader, &modes, reader->count, "modes") &&
              has_numbers(reader, &weights, targets.count, "weights") &&
              has_numbers(reader, &members, (int)ml_length(&members), "numbers as members");
    for (int i = 0; ok && i < targets.count; i++)
        ok =
            add_leaf(reader) && add_vote(reader, reader->count + i, targets.items[i], ml_number(&weights, i));
    for (int i = 0; ok && i < reader->count; i++) {
        double mode = ml_number(&modes, i);
        if (!(mode >= AT_MOST && mode <= MEMBER_OF))
            return check_fail(checking, "node %d has the mode %g", i, mode);
        ok = set_branch(reader, i, (Comparison)mode,
                        numbered_child(reader, trues.items[i], true_leaves.items[i], targets.count),
                        numbered_child(reader, falses.items[i], false_leaves.items[i], targets.count)) &&
             (mode != MEMBER_OF || chain_members(reader, i, &members, &next_member));
    }
    for (int i = 0; ok && i < roots.count; i++)
        ok = numbered_child(reader, roots.items[i], false, 0) >= 0
                 ? LIST_PUSH(checking->cx, reader->forest->roots, (int32_t)roots.items[i])
                 : check_fail(checking, "tree %d has no root", i);
    return ok;
}

/* TreeEnsembleRegressor and TreeEnsembleClassifier */

typedef struct TreeNodeId {
    int64_t tree, node;
} TreeNodeId;

typedef struct NodeIds {
    TreeNodeId *ids; /* by entry */
    Map entries;     /* an id -> the same among `ids` */
} NodeIds;

static int64_t entry_of(const NodeIds *ids, int64_t tree, int64_t node) {
    const TreeNodeId *found = map_get(&ids->entries, &(TreeNodeId){tree, node}, sizeof *found);
    return found ? found - ids->ids : -1;
}

/* A tree's first node is its root. */
static bool index_nodes(const ForestReader *reader, Context *scratch, NodeIds *ids) {
    Ints trees = list_of(reader, "nodes_treeids", reader->count),
         nodes = list_of(reader, "nodes_nodeids", reader->count);
    Map seen = {0};
    ids->ids = NEW_ARRAY(scratch, TreeNodeId, reader->count);
    for (int i = 0; context_ok(scratch) && i < reader->count; i++) {
        TreeNodeId *id = &ids->ids[i];
        *id = (TreeNodeId){trees.items[i], nodes.items[i]};
        if (entry_of(ids, id->tree, id->node) >= 0)
            return check_fail(reader->checking, "node %d has the ids of another", i);
        if (!map_put(scratch, &ids->entries, id, sizeof *id, id) ||
            map_get(&seen, &id->tree, sizeof id->tree))
            continue;
        if (!map_put(scratch, &seen, &id->tree, sizeof id->tree, id) ||
            !LIST_PUSH(reader->checking->cx, reader->forest->roots, i))
            return false;
    }
    return context_ok(scratch);
}

static int place_among(const char *word, const char *const *words, int count) {
    int place = 0;
    while (place < count && strcmp(word, words[place]) != 0) place++;
    return place;
}

static bool read_branches(const ForestReader *reader, const NodeIds *ids) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    const Attribute *modes = attribute_of_kind(reader->checking, "nodes_modes", ATTRIBUTE_STRINGS);
    Ints trues = list_of(reader, "nodes_truenodeids", reader->count),
         falses = list_of(reader, "nodes_falsenodeids", reader->count);
    if (!modes || modes->count != reader->count)
        return check_fail(reader->checking, "it needs %d modes", reader->count);
    for (int i = 0; context_ok(reader->checking->cx) && i < reader->count; i++) {
        int mode = place_among(modes->strings[i], names, COUNT_OF(names));
        int64_t tree = ids->ids[i].tree;
        if (mode < COUNT_OF(names))
            set_branch(reader, i, (Comparison)mode, entry_of(ids, tree, trues.items[i]),
                       entry_of(ids, tree, falses.items[i]));
        else if (strcmp(modes->strings[i], "LEAF") != 0)
            check_fail(reader->checking, "node %d has the mode '%.100s'", i, modes->strings[i]);
    }
    return context_ok(reader->checking->cx);
}

static bool read_votes(const ForestReader *reader, const NodeIds *ids, bool classifies) {
    Checking *checking = reader->checking;
    Ints targets = attribute_ints(checking, classifies ? "class_ids" : "target_ids");
    Ints trees = list_of(reader, classifies ? "class_treeids" : "target_treeids", targets.count);
    Ints nodes = list_of(reader, classifies ? "class_nodeids" : "target_nodeids", targets.count);
    Tensor weights = classifies ? ML_LIST(checking, "class_weights_as_tensor", "class_weights")
                                : ML_LIST(checking, "target_weights_as_tensor", "target_weights");
    bool ok = context_ok(checking->cx) && has_numbers(reader, &weights, targets.count, "weights");
    for (int i = 0; ok && i < targets.count; i++)
        ok = add_vote(reader, entry_of(ids, trees.items[i], nodes.items[i]), targets.items[i],
                      ml_number(&weights, i));
    return ok;
}

static bool read_by_ids(ForestReader *reader, bool classifies) {
    static const char *const names[] = {"AVERAGE", "SUM", "MIN", "MAX"};
    const char *name = classifies ? "SUM" : attribute_string(reader->checking, "aggregate_function", "SUM");
    int aggregate = place_among(name, names, COUNT_OF(names));
    if (aggregate == COUNT_OF(names))
        return check_fail(reader->checking, "'%.100s' is not a valid aggregate_function", name);
    reader->forest->aggregate = (Aggregate)aggregate;
    Context scratch = {.error = reader->checking->cx->error};
    NodeIds ids = {0};
    bool ok = index_nodes(reader, &scratch, &ids) && read_branches(reader, &ids) &&
              read_votes(reader, &ids, classifies);
    context_release(&scratch);
    return ok;
}

static bool check_forest(Checking *checking) {
    Tensor labels = ML_LIST(checking, "classlabels_int64s", "classlabels_strings");
    ForestReader reader = {
        checking, NEW(checking->cx, Forest), .features = attribute_ints(checking, "nodes_featureids"),
        .missing_is_true = attribute_ints(checking, "nodes_missing_value_tracks_true"),
        .thresholds = ML_LIST(checking, "nodes_splits", "nodes_values_as_tensor", "nodes_values")};
    ignore_attribute(checking, "nodes_hitrates");
    ignore_attribute(checking, "nodes_hitrates_as_tensor");
    reader.count = reader.features.count;
    if (reader.missing_is_true.count) list_of(&reader, "nodes_missing_value_tracks_true", reader.count);
    if (!context_ok(checking->cx) || !has_numbers(&reader, &reader.thresholds, reader.count, "thresholds"))
        return false;
    int64_t targets = reader.forest->target_count =
        labels.dtype ? ml_length(&labels) : attribute_int(checking, "n_targets", 1);
    if (targets < 1 || targets > INT32_MAX)
        return check_fail(checking, "it has %" PRId64 " targets", targets);
    checking->node->prepared = reader.forest;
    checking->node->types[0] = (PartialType){.dtype = FUSEL_FLOAT64, .shape = {2, {FUSEL_UNKNOWN, targets}}};
    for (int i = 0; i < reader.count; i++)
        if (!add_leaf(&reader)) return false;
    bool ok = model_attribute(checking->node, "tree_roots") ? read_numbered(&reader)
                                                            : read_by_ids(&reader, labels.dtype);
    return ok && forest_finish(checking, reader.forest);
}

const Prelude ml_forest = {{"forest", 1, 1, .check = check_forest, .run = forest_run}, NULL};
