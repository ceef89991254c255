import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastelm
from fastelm import SeriesELMClassifier, SeriesELMRegressor, SeriesFeatures

_rng = np.random.default_rng(0)
Y = np.arange(200) % 2
X = np.sin(np.outer(0.3 + 0.1 * Y, np.arange(90)) + _rng.uniform(0, 7, (200, 1))) + _rng.normal(
    0, 0.3, (200, 90)
)
NOT_FOR_SERIES = {
    "check_sample_weight_equivalence_on_dense_data": "the filters come from the rows",
    "check_sample_weight_equivalence_on_sparse_data": "scikit-learn 1.6 ignores the tag",
}


@parametrize_with_checks(
    [SeriesELMClassifier(64), SeriesELMRegressor(64), SeriesFeatures(16)],
    expected_failed_checks=lambda _: NOT_FOR_SERIES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def learns(given, **params):
    return (
        fastelm.fit(given[:120], Y[:120], random_state=0, **params).score(given[120:], Y[120:])
        > 0.95
    )


def test_layouts(device):
    assert learns(X, model="series", n_filters=128)
    assert learns([x[: 60 + i % 30] for i, x in enumerate(X)], n_filters=128)
    assert learns(np.where(_rng.random(X.shape) < 0.1, np.nan, X), model="series", n_filters=128)
    windows = np.stack([1e6 * _rng.random(X.shape), X, np.ones_like(X)], axis=1)
    with pytest.warns(UserWarning, match=r"series of \(n, channels, time\)"):
        assert learns(windows, n_filters=256)
    with pytest.warns(UserWarning, match=r"series of \(n, time, channels\)"):
        assert learns(windows.transpose(0, 2, 1), n_filters=256)


def test_a_doubtful_shape_and_constant_features_are_told():
    with pytest.warns(UserWarning, match="may hold images or series") as caught:
        fastelm.fit(X[:, :80].repeat(4, axis=1).reshape(200, 10, 32)[:20], Y[:20])
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="features are constant"):
        fastelm.fit(X[:, None], Y, model="lrf", n_filters=4, augment=None)


def test_a_gap_is_bridged_by_a_line():
    model, gappy, filled = SeriesFeatures(32).fit(X), X[:3].copy(), X[:3].copy()
    gappy[:, 40], filled[:, 40] = np.nan, (X[:3, 39] + X[:3, 41]) / 2
    assert_allclose(model.transform(gappy), model.transform(filled), atol=1e-3)


def test_streams_and_memory_limits_give_the_same_model():
    params = {"n_filters": 512, "alpha": 10, "precision": "float64", "random_state": 0}
    ragged = [x[: 90 - i % 30] for i, x in enumerate(X)]
    whole, stream = (
        SeriesELMClassifier(**params).fit(ragged, Y),
        SeriesELMClassifier(**params).prepare(ragged),
    )
    for run in (slice(5), slice(5, 9), slice(9, None)):
        stream.partial_fit(ragged[run], Y[run])
    assert_allclose(stream.coef_, whole.coef_, atol=1e-8)
    assert_allclose(
        SeriesELMClassifier(**params, memory_limit="12MiB").fit(ragged, Y).decision_function(X) > 0,
        Y,
    )
    with pytest.raises(ValueError, match="as long as its longest"):
        stream.partial_fit(list(np.tile(X, 2)), Y)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ([X[0], np.full(5, np.nan)], "Series 1 of X is empty"),
        ([X[0], np.full(5, np.inf)], "infinity in series 1"),
        ([X[:2], X[:3]], "different numbers of channels"),
    ],
)
def test_bad_series(given, complaint):
    with pytest.raises(ValueError, match=complaint):
        SeriesELMClassifier(16).fit(given, [0, 1])
