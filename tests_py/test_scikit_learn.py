"""scikit-learn's estimators and metrics, with its dispatch to the array API turned on."""
# ruff: noqa: E501

import pytest
import sklearn
from library_cases import cases, check
from sklearn import (
    decomposition,
    discriminant_analysis,
    linear_model,
    metrics,
    model_selection,
    pipeline,
    preprocessing,
)

NAMES = {"metrics": metrics, "LDA": discriminant_analysis.LinearDiscriminantAnalysis} | {
    name: getattr(module, name)
    for module in (decomposition, linear_model, model_selection, pipeline, preprocessing)
    for name in module.__all__
    if name in vars(module)
}


@pytest.fixture(autouse=True)
def _dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@cases("""
    (s := StandardScaler().fit(gaps)).transform(gaps), s.inverse_transform(X), s.mean_, s.scale_
    MinMaxScaler(clip=True).fit_transform(X), MaxAbsScaler().fit_transform(X), Normalizer().fit_transform(X)
    (m := PCA(2, svd_solver="full").fit(X)).transform(X), m.components_, m.explained_variance_ratio_
    PCA(0.9, whiten=True, svd_solver="covariance_eigh").fit_transform(X)
    (m := Ridge(solver="svd").fit(X, y, p)).predict(X), m.coef_, m.intercept_
    (m := LDA().fit(X, labels)).predict_proba(X), m.predict(X), m.transform(X)
    train_test_split(X, y, random_state=0, stratify=labels)
    metrics.confusion_matrix(labels, guesses), metrics.f1_score(labels, guesses, average=None), metrics.roc_curve(flags, p)
    metrics.pairwise.euclidean_distances(X[:5], X[5:9]), metrics.pairwise.cosine_similarity(X), metrics.pairwise.rbf_kernel(X)
""")
def test_arrays_come_back(source):
    check(source, NAMES)


@pytest.mark.parametrize("target", ["flags", "labels"])
def test_logistic_regression(target):
    fit = f"(m := LogisticRegression(tol=1e-12, max_iter=1000).fit(X, {target}))"
    check(f"{fit}.predict_proba(X), m.predict(X), m.coef_", NAMES, rtol=1e-5)  # as close as the optimizer comes


@cases("""
    metrics.accuracy_score(labels, guesses), metrics.precision_score(labels, guesses, average="macro"), metrics.log_loss(flags, p)
    metrics.r2_score(y, z), metrics.mean_squared_error(y, z), metrics.mean_absolute_error(y, z), metrics.max_error(y, z)
    list(cross_val_score(make_pipeline(StandardScaler(), Ridge(solver="svd")), X, y, cv=3, error_score="raise"))
""")
def test_scores_are_floats(source):
    check(source, NAMES, float)
