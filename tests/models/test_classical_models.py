"""Models that scikit-learn fits and skl2onnx writes with ai.onnx.ml, beside ONNX Runtime."""

import numpy as np
import pytest
from peer import RANDOM, assert_agrees, floats, on_fusel, on_onnxruntime
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import ensemble, feature_extraction, impute, linear_model, preprocessing, svm, tree
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

import fusel.onnxruntime

X = floats(300, 6)
SIGNAL = X @ floats(6) + np.sin(3 * X[:, 0])
HOLES = np.where(RANDOM.random(X.shape) < 0.1, np.nan, X)


def check(estimator, x, y=None):
    estimator.fit(x[:200], None if y is None else y[:200])
    has_map = is_classifier(estimator) and not isinstance(estimator, svm.LinearSVC)
    model = to_onnx(estimator, x[:1], options={"zipmap": False} if has_map else None)
    for rows in (x[200:], x[:1], x[:0]):
        case = model.SerializeToString(), {"X": rows}
        results = on_fusel(*case)
        if len(rows) == 0:
            assert [len(result) for result in results] == [0] * len(results)
            continue
        for got, wanted in zip(results, on_onnxruntime(*case), strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, 1e-4, 1e-4, strict=True)
            else:
                assert got.tolist() == wanted.tolist()


@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2, 5, 9]])
@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(),
        ensemble.RandomForestClassifier(11, min_samples_leaf=3, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=10),
        linear_model.LogisticRegression(),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVC(probability=True, random_state=0),
        svm.SVC(kernel="poly", degree=2),
        make_pipeline(
            preprocessing.StandardScaler(), preprocessing.Normalizer(), linear_model.SGDClassifier()
        ),
    ],
    ids=str,
)
def test_classifiers(estimator, labels):
    check(estimator, X, np.array(labels)[np.argsort(np.argsort(SIGNAL)) * len(labels) // len(X)])


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesRegressor(10),
        ensemble.GradientBoostingRegressor(n_estimators=10),
        linear_model.Ridge(),
        svm.SVR(),
        svm.SVR(kernel="sigmoid"),
    ],
    ids=str,
)
def test_regressors(estimator):
    check(estimator, X, SIGNAL)


@pytest.mark.parametrize("labels", [["no", "yes", "ñ"], [1, -2, 5]])
def test_maps_are_dicts(labels):
    samples = [{"a": float(row[0]), "bcd"[i % 3]: float(row[1])} for i, row in enumerate(X)]
    pipeline = make_pipeline(feature_extraction.DictVectorizer(), linear_model.LogisticRegression())
    pipeline.fit(samples, labels * 100)
    declared = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
    model = to_onnx(pipeline, initial_types=[("X", declared)]).SerializeToString()
    session, sample = fusel.onnxruntime.InferenceSession(model), samples[0] | {"unknown": 3.0}
    label, (chances,) = on_onnxruntime(model, {"X": sample})
    for got in (on_fusel(model, {"X": sample}), session.run(None, {"X": sample})):
        assert got[0].tolist() == label.tolist() and got[1] == [pytest.approx(chances, 1e-5)]
    assert on_fusel(model, {"X": samples})[0].tolist() == pipeline.predict(samples).tolist()
    with pytest.raises(fusel.InvalidError, match="keys of 'X'"):
        on_fusel(model, {"X": {1: 2.0}})


def test_missing_values():
    check(ensemble.RandomForestRegressor(5), HOLES, SIGNAL)
    check(make_pipeline(impute.SimpleImputer(), preprocessing.Binarizer(threshold=0.2)), HOLES)


@pytest.mark.parametrize("categories", [[4, 7, 9], ["a", "b", "c"]])
def test_encoders(categories):
    x = np.array(categories)[RANDOM.integers(0, 3, (300, 2))]
    check(preprocessing.OneHotEncoder(sparse_output=False), x)
    check(preprocessing.OrdinalEncoder(), x)


@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_every_comparison_and_aggregate(mode, aggregate):
    assert_agrees(
        "ai.onnx.ml.TreeEnsembleRegressor",
        [np.float32([[0], [1], [2], [np.nan], [np.inf]])],
        aggregate_function=aggregate,
        n_targets=2,
        base_values=[0.5, 100.0],
        nodes_treeids=[0, 0, 0, 1, 1, 1],
        nodes_nodeids=[0, 1, 2] * 2,
        nodes_featureids=[0] * 6,
        nodes_values=[1.0] * 6,
        nodes_modes=[f"BRANCH_{mode}", "LEAF", "LEAF"] * 2,
        nodes_truenodeids=[1, 0, 0] * 2,
        nodes_falsenodeids=[2, 0, 0] * 2,
        nodes_missing_value_tracks_true=[0, 0, 0, 1, 0, 0],
        target_treeids=[0, 0, 1, 1, 1, 1],
        target_nodeids=[1, 2, 1, 1, 2, 2],
        target_ids=[0, 0, 0, 1, 0, 1],
        target_weights=[1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
    )


@pytest.mark.parametrize("transform", ["SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_transforms(transform):
    weights = {"coefficients": [0.1, 0.0, 0.0, 0.2, 0.3, 0.3], "intercepts": [0.0, 0.2, 0.1], "targets": 3}
    x = np.float32([[1, 1.5], [0 if transform == "SOFTMAX_ZERO" else 2, 0.5]])
    assert_agrees("ai.onnx.ml.LinearRegressor", [x], post_transform=transform, **weights)


def test_feature_vectorizer():
    assert_agrees("ai.onnx.ml.FeatureVectorizer", [floats(2, 3), floats(2, 2)], inputdimensions=[2, 4])


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_weighted_ngrams(mode):
    pool = {
        "pool_int64s": [1, 2, 1, 2, 2, 0, 1, 2, 0],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [4, 0, 1, 3, 2],
    }
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    x = RANDOM.integers(0, 3, (3, 12))
    assert_agrees("TfIdfVectorizer", [x], mode=mode, weights=[1.0, 2.0, 3.0, 4.0, 5.0], **pool, **lengths)
