import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

from fastelm import datasets

EXACT = {"noise": 0, "random_state": 0}


@pytest.mark.parametrize("name", datasets.__all__)
def test_is_seeded_and_checks_its_arguments(name):
    make = getattr(datasets, name)
    (X, y), again, other = (make(51, random_state=seed) for seed in (1, 1, 2))
    assert (len(X), y.shape) == (51, (51,))
    assert_array_equal(X, again[0])
    assert not np.array_equal(X, other[0])
    for bad in ({"n_samples": 0}, {"noise": -1}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            make(**bad)


def test_hyperspheres():
    X, y = datasets.make_hyperspheres(100, 7, **EXACT)
    assert_allclose(np.linalg.norm(X, axis=1), np.where(y, 1, 0.5))
    assert y.sum() == 50


@pytest.mark.parametrize("dimensions", [2, 3, 8, 20, 1000])
def test_no_plane_separates_the_hypercube(dimensions):
    X, y = datasets.make_hypercube(2048, dimensions, **EXACT)
    assert_array_equal(np.abs(X), 1)
    count = min(2**dimensions, 256)
    assert len(np.unique(X, axis=0)) == len(np.unique(np.column_stack([X, y]), axis=0)) == count
    assert_array_equal([X[y == 0].sum(axis=0), X[y == 1].sum(axis=0)], 0)


def test_spirals():
    X, y = datasets.make_spirals(200, 3, **EXACT)
    angle = X[:, 2] / np.where(y, 3.6, 1.2)
    assert_allclose(
        X[:, 0] + 1j * X[:, 1], (angle + 0.5 * np.where(y, 3.75, 1)) * np.exp(1j * angle)
    )
    X, y = datasets.make_spirals(200, 2, **EXACT)
    points = X[:, 0] + 1j * X[:, 1]
    radii = np.abs(points) * (1 - 2 * y)
    far = np.abs(points) > 1
    assert_allclose(points[far], (radii * np.exp(1j * np.abs(radii - 0.5)))[far])
    with pytest.raises(ValueError, match="2 or 3"):
        datasets.make_spirals(10, 4)


@pytest.mark.parametrize(
    ("make", "degree"), [(datasets.make_linear, 1), (datasets.make_quadratic, 2)]
)
def test_polynomials(make, degree):
    X, y = make(200, 4, **EXACT)
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    line = LinearRegression().fit(terms, y)
    assert_allclose(line.predict(terms), y, atol=1e-8)
    assert 1e-3 < np.abs(line.coef_).min() < np.abs(line.coef_).max() < 5


def test_curves():
    for name, curve in {"sine": np.sin, "cosine": np.cos, "sinc": lambda x: np.sin(x) / x}.items():
        X, y = getattr(datasets, f"make_{name}")(**EXACT)
        assert_allclose(y, curve(X[:, 0]), atol=1e-12)
