import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastelm
from fastelm import LRFELMClassifier, LRFELMRegressor, LRFFeatures
from fastelm._features.blocks import image

SMALL = {"filter_size": 3, "pool_size": 2, "pool_stride": 1, "random_state": 0}


@pytest.fixture
def pictures(digits):
    X, X_test, y, y_test = digits
    return np.uint8(X.reshape(-1, 8, 8)), np.uint8(X_test.reshape(-1, 8, 8)), y, y_test


class RowsAsImages:
    """scikit-learn checks only tables, so each row becomes an image one pixel high."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = True
        for kind in filter(None, (tags.classifier_tags, tags.regressor_tags)):
            kind.poor_score = True  # a filter of one pixel only takes its magnitude
        return tags


class Classifier(RowsAsImages, LRFELMClassifier): ...


class Regressor(RowsAsImages, LRFELMRegressor): ...


class Features(RowsAsImages, LRFFeatures):
    def fit(self, X, y=None):
        super().fit(X).transform(X)  # refuses NaN, as a fit on real images does
        return self


ONE_PIXEL = {"n_filters": 2, "filter_size": 1, "pool_size": 1, "pool_stride": 1}


@parametrize_with_checks(
    [Classifier(alpha=0.1, **ONE_PIXEL), Regressor(alpha=0.1, **ONE_PIXEL), Features(**ONE_PIXEL)]
)
def test_scikit_learn_checks(device, estimator, check, monkeypatch):
    monkeypatch.setattr(image, "image_shape", lambda shape: (1, *shape, 1))
    check(estimator)


@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
def test_learns_and_survives_saving(device, pictures, tmp_path, precision):
    X, X_test, y, y_test = pictures
    model = LRFELMClassifier(16, precision=precision, **SMALL).fit(X, y)
    assert model.score(X_test, y_test) > 0.97
    model.save(tmp_path / "model.npz")
    expected = model.predict_proba(X_test)
    assert_array_equal(fastelm.load(tmp_path / "model.npz").predict_proba(X_test), expected)
    assert_array_equal(model.predict_proba(np.float64(X_test[..., None])), expected)


def test_is_ridge_on_its_features(device, pictures, rng):
    X, _, y, _ = pictures
    weights = rng.random(len(y))
    model = LRFELMRegressor(8, precision="int8", **SMALL).fit(X, y, weights)
    ridge = Ridge(model.alpha_).fit(model.features_.transform(X), y, weights)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-6)


def test_both_published_forms(device, rng):
    X = rng.integers(256, size=(3, 32, 32, 2), dtype=np.uint8)
    assert LRFFeatures().fit_transform(X).shape == (3, 12 * 12 * 10)
    original = LRFFeatures(48, filter_size=4, pool_size=7, pool_stride=1, padding="same")
    assert original.fit_transform(X).shape == (3, 29 * 29 * 48)


@pytest.mark.too_large_to_emulate
def test_fit_picks_it_for_images(device, pictures):
    X, X_test, y, y_test = pictures
    model = fastelm.fit(X, y, random_state=0)
    assert isinstance(model, LRFELMClassifier)
    assert model.score(X_test, y_test) > 0.97
    assert fastelm.fit(X, y, model="elm", random_state=0).score(X_test, y_test) > 0.97


@pytest.mark.parametrize(
    ("shape", "params", "complaint"),
    [
        ((4, 4, 30), {}, "filter_size=5 is larger than the images, which are 4 x 30"),
        ((4, 8, 8), {}, "pool_size=5 is too large"),
        ((4, 3, 32, 32), {}, "channels-first"),
        ((4, 784), {}, "must hold images"),
        ((4, 20, 20), {"padding": 5}, "padding=5 must be less"),
        ((4, 20, 20), {"padding": "same", "pool_size": 4}, "odd pool_size"),
    ],
)
def test_bad_geometry(device, shape, params, complaint):
    with pytest.raises(ValueError, match=complaint):
        LRFELMClassifier(**params).fit(np.zeros(shape), [0, 1, 0, 1])


def test_another_size_at_prediction(device, rng):
    model = LRFELMClassifier().fit(rng.random((4, 12, 16)), [0, 1, 0, 1])
    with pytest.raises(ValueError, match=r"shape \(16, 12, 1\), but .* \(12, 16, 1\)"):
        model.predict(np.zeros((1, 16, 12)))
