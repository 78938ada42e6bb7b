/* The operators of ai.onnx.ml, which hold classical models in their attributes. */
#ifndef FUSEL_OPS_ONNX_ML_H
#define FUSEL_OPS_ONNX_ML_H

#include "ops/host/hosting.h"
#include "ops/onnx/onnx.h"

/* lists.c */

/* The first of these attributes that has entries, as a list: of int64, float64 or strings, or else a tensor's
 * own. `names` ends with NULL. With none, the dtype is FUSEL_NO_DTYPE. Strings last as long as the reader's
 * context. */
Tensor ml_list(NodeReader reader, const char *const *names);
#define ML_LIST(at, ...) ml_list(READER(at), (const char *const[]){__VA_ARGS__, NULL})

static inline int64_t ml_length(const Tensor *list) {
    return list->shape.dims[0];
}

static inline double ml_number(const Tensor *list, int64_t index) {
    return scalar_to_double(list->dtype, scalar_load(list->dtype, list->data, index));
}

/* Finds an element's place in a list of keys. Integers, floats and strings are each compared among
 * themselves. */
typedef struct KeyIndex {
    Map places;
    unsigned kind;
} KeyIndex;

/* Of equal keys, the last counts. NaN equals NaN. */
bool ml_index_keys(Context *cx, const Tensor *keys, KeyIndex *index);
/* The place of one element, or -1 if it is no key. Integer keys take floats truncated. */
int64_t ml_find_key(const KeyIndex *index, const Tensor *x, int64_t element);
/* The same for all of an input, in scratch. */
int64_t *ml_find_keys(Hosting *hosting, const KeyIndex *index, int input);

/* scores.c. Scores are [samples, targets or classes]. */
Lower ml_linear_regressor, ml_linear_classifier, ml_svm_regressor, ml_svm_classifier, ml_tree_ensemble,
    ml_tree_regressor, ml_tree_classifier;
Check ml_check_regressor, ml_check_classifier;

/* coupling.c: from [samples, pairs of classes] to [samples, classes]. */
HostRun ml_couple_pairs;

/* trees.c: the prelude of the three ensembles, which gives their raw scores in float64. */
extern const Prelude ml_forest;

/* features.c */
Lower ml_binarizer, ml_scaler, ml_normalizer, ml_imputer, ml_array_feature_extractor, ml_feature_vectorizer,
    ml_map_columns;

/* encoders.c */
HostRun ml_encode, ml_one_hot;
Check ml_check_label_encoder, ml_check_category_mapper, ml_check_one_hot;

/* ngrams.c: TfIdfVectorizer, which is among the standard operators. */
HostRun ml_count_ngrams;
Check ml_check_ngrams;

#endif
