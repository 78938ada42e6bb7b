#include "import/tensorflow/results.h"

#define SPARSE_AND_DENSE                                                                       \
    "sparse_indices*sparse_types", "sparse_values*sparse_types", "sparse_shapes*sparse_types", \
        "dense_values*Tdense"
#define CANDIDATES "sampled_candidates", "true_expected_count", "sampled_expected_count"
#define SET "result_indices", "result_values", "result_shape"

/* The operators that have more than one name; every other one that fusel runs has a single result, or a
 * single list of them. After a star comes the attribute that gives a list's length, by its value or by its
 * own. */
static const struct NamedResults {
    const char *op_prefix;
    const char *results[15];
} named_results[] = {
    {"BroadcastGradientArgs", {"r0", "r1"}},
    {"FusedBatchNormGrad", {"x_backprop", "scale_backprop", "offset_backprop"}},
    {"FusedBatchNorm",
     {"y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"}},
    {"Merge", {"output", "value_index"}},
    {"NonMaxSuppressionV4", {"selected_indices", "valid_outputs"}},
    {"SoftmaxCrossEntropyWithLogits", {"loss", "backprop"}},
    {"SparseSoftmaxCrossEntropyWithLogits", {"loss", "backprop"}},
    {"Switch", {"output_false", "output_true"}},
    {"TensorArrayConcat", {"value", "lengths"}},
    {"TensorArrayV3", {"handle", "flow"}},
    {"TensorListConcat", {"tensor", "lengths"}},
    {"TensorListPopBack", {"output_handle", "tensor"}},
    {"TopK", {"values", "indices"}},
    {"Unique", {"y", "idx", "count"}},
    {"ParseExample",
     {SPARSE_AND_DENSE, "ragged_values*ragged_value_types", "ragged_row_splits*ragged_value_types"}},
    {"ParseSequenceExampleV2",
     {"context_sparse_indices*context_sparse_types", "context_sparse_values*context_sparse_types",
      "context_sparse_shapes*context_sparse_types", "context_dense_values*Tcontext_dense",
      "context_ragged_values*context_ragged_value_types",
      "context_ragged_row_splits*context_ragged_value_types",
      "feature_list_sparse_indices*feature_list_sparse_types",
      "feature_list_sparse_values*feature_list_sparse_types",
      "feature_list_sparse_shapes*feature_list_sparse_types",
      "feature_list_dense_values*feature_list_dense_types",
      "feature_list_dense_lengths*feature_list_dense_types",
      "feature_list_ragged_values*feature_list_ragged_value_types",
      "feature_list_ragged_outer_splits*feature_list_ragged_value_types",
      "feature_list_ragged_inner_splits*feature_list_ragged_value_types"}},
    {"ComputeAccidentalHits", {"indices", "ids", "weights"}},
    {"LogUniformCandidateSampler", {CANDIDATES}},
    {"UniformCandidateSampler", {CANDIDATES}},
    {"DenseToDenseSetOperation", {SET}},
    {"DenseToSparseSetOperation", {SET}},
    {"SparseToSparseSetOperation", {SET}},
    {"ListDiff", {"out", "idx"}},
    {"LookupTableExport", {"keys", "values"}},
    {"DecodeCSV", {"output*OUT_TYPE"}},
    {"RaggedTensorFromVariant", {"output_nested_splits*output_ragged_rank", "output_dense_values"}},
    {"SparseSplit", {"output_indices*num_split", "output_values*num_split", "output_shape*num_split"}},
    {"ParseSingleExample", {SPARSE_AND_DENSE}},
    {"RaggedCross", {"output_values", "output_row_splits"}},
    {"RaggedFillEmptyRowsGrad", {"d_values", "d_default_value"}},
    {"RaggedFillEmptyRows",
     {"output_value_rowids", "output_values", "empty_row_indicator", "reverse_index_map"}},
    {"RaggedGather", {"output_nested_splits*OUTPUT_RAGGED_RANK", "output_dense_values"}},
    {"RaggedRange", {"rt_nested_splits", "rt_dense_values"}},
    {"RaggedTensorToSparse", {"sparse_indices", "sparse_values", "sparse_dense_shape"}},
    {"DenseCountSparseOutput", {"output_indices", "output_values", "output_dense_shape"}},
    {"SparseAdd", {"sum_indices", "sum_values", "sum_shape"}},
    {"SparseFillEmptyRowsGrad", {"d_values", "d_default_value"}},
    {"SparseFillEmptyRows", {"output_indices", "output_values", "empty_row_indicator", "reverse_index_map"}},
    {"SparseReshape", {"output_indices", "output_shape"}},
    {"SparseSegment", {"output", "sorted_unique_indices"}},
    {"Sparse", {"output_indices", "output_values", "output_shape"}},
    {"StatelessRandomGetKeyCounter", {"key", "counter", "alg"}},
    {"StringNGrams", {"ngrams", "ngrams_splits"}},
    {"StringSplit", {"indices", "values", "shape"}},
    {"UnicodeDecode", {"row_splits", "char_values", "char_to_byte_starts"}},
};

/* The first row that matches. */
static const struct NamedResults *find_row(const char *op) {
    for (const struct NamedResults *row = named_results; row < named_results + COUNT_OF(named_results); row++)
        if (*op == *row->op_prefix && strncmp(op, row->op_prefix, strlen(row->op_prefix)) == 0) return row;
    return NULL;
}

static int result_length(const TfNode *node, const char *result) {
    const char *star = strchr(result, '*');
    for (int i = node->attr.count - 1; star && i >= 0; i--) {
        const TfValue *value = node->attr.items[i]->value;
        if (value && strcmp(node->attr.items[i]->key, star + 1) == 0)
            return (int)CLAMP(value->list ? value->list->type.count : value->i, 0, MAX_OUTPUTS);
    }
    return !star;
}

int tf_result_position(const TfNode *node, Bytes result) {
    const struct NamedResults *row = find_row(node->op);
    for (int i = 0, position = 0; row && row->results[i]; position += result_length(node, row->results[i++]))
        if (strcspn(row->results[i], "*") == result.size &&
            memcmp(row->results[i], result.data, result.size) == 0)
            return position;
    return 0;
}

int tf_listed_output_count(const TfNode *node) {
    const struct NamedResults *row = find_row(node->op);
    int count = 0;
    for (int i = 0; row && strchr(row->results[0], '*') && row->results[i]; i++)
        count += result_length(node, row->results[i]);
    return MIN(count, MAX_OUTPUTS);
}
