"""Any shape, layout, type and magnitude gives what a clean array gives; nonsense gives an error."""

import inspect
import warnings
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import kernels
from fastelm._backend.layers import PRECISIONS
from fastelm._estimators.loading import ESTIMATORS

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def misaligned(a):
    moved = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


LAYOUTS = [
    np.copy,
    np.asfortranarray,
    misaligned,
    lambda a: np.flip(np.flip(a).copy()),
    lambda a: a.repeat(2, axis=-1)[..., ::2],
    lambda a: a.repeat(3, axis=0)[::3],
    lambda a: a.astype(a.dtype.newbyteorder()),
]
SIZES = st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 47, 48, 49, 65, 130])
REFUSALS = MemoryError, OverflowError, TypeError, ValueError
# Each of the first suits some argument, and none of the rest suits any.
POSSIBLE = [None, True, -1, 0, 2.5, 2**40, 10**400, {}, np.zeros(()), np.ones(3), np.ones((3, 3))]
POSSIBLE += [np.full((6, 6), np.nan), np.full((6, 6), 1e308)]
POSSIBLE += [[[1], [2, 3]]]
NONSENSE = [*POSSIBLE, np.nan, np.inf, "", "x", b"x", [], 1j, object()]
NONSENSE += [np.zeros((0, 3)), np.ones((2,) * 5)]


@st.composite
def arrays(draw, *shape):
    """Read-only, so that any write to an input fails."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    dtype = np.dtype(draw(st.sampled_from(["f8", "f4", "f2", "u1", "i1", "i2", "i8", "?"])))
    reach = {"f8": 60, "f4": 8}.get(dtype.str[1:], 0)
    values = rng.uniform(0 if dtype.kind == "u" else -9, 9, shape)
    values *= 10.0 ** draw(st.integers(-reach, reach))
    array = draw(st.sampled_from(LAYOUTS))(
        values > 0 if dtype.kind == "b" else values.astype(dtype)
    )
    array.flags.writeable = False
    return array


def clean(array):
    return np.array(array, np.float64, order="C")


def assert_near(found, expected, scale):
    assert_allclose(found, expected, rtol=0, atol=1e-5 * np.max(scale))


@given(st.data(), SIZES, SIZES, SIZES)
def test_project(data, n, d, width):
    X, weights = data.draw(arrays(n, d)), data.draw(arrays(d, width))
    expected = np.maximum(clean(X) @ clean(weights), 0)
    assert_near(kernels.project(X, weights), expected, abs(clean(X)) @ abs(clean(weights)))


@given(st.data(), SIZES, SIZES, SIZES)
def test_gram(data, n, width, outputs):
    H, Y = data.draw(arrays(n, width)), data.draw(arrays(n, outputs))
    for found, right in zip(kernels.gram(H, Y), (clean(H), clean(Y)), strict=True):
        assert_near(found, clean(H).T @ right, abs(clean(H)).T @ abs(right))


@given(st.data(), SIZES, SIZES, st.sampled_from(["auto", "qr", "svd"]))
def test_ridge(data, n, width, solver):
    H, y = data.draw(arrays(n, width)), data.draw(arrays(n))
    alpha = np.sum(clean(H) ** 2) / width or 1
    expected = np.linalg.solve(clean(H).T @ clean(H) + alpha * np.eye(width), clean(H).T @ clean(y))
    found = kernels.ridge(H, y, alpha, fit_intercept=False, solver=solver).coef
    assert_near(found, expected, 10 * abs(clean(H)).T @ abs(clean(y)) / alpha)


@given(st.data(), st.integers(5, 20), st.integers(5, 20), SIZES, st.integers(1, 5))
def test_convolve_and_pool(data, height, width, count, size):
    images = data.draw(arrays(2, height, width, 3))
    patches = sliding_window_view(clean(images), (size, size), (1, 2))
    pooled = np.sqrt((patches**2).sum(axis=(4, 5)))[:, ::2, ::2]
    assert_near(kernels.sqrt_pool(images, size, 2), pooled, pooled)

    filters = data.draw(st.sampled_from(LAYOUTS))(kernels.orthogonal_filters(count, size, 3))
    expected = np.einsum("nyxcij,fijc->nyxf", patches, filters)
    assert_near(kernels.convolve(images, filters), expected, 10 * pooled)


@given(SIZES, SIZES, st.sampled_from(["gaussian", "uniform", "orthogonal"]), st.integers(0, 2**70))
def test_a_neuron_does_not_depend_on_those_after_it(d, width, init, seed):
    some, more = (kernels.random_weights(d, w, init=init, random_state=seed) for w in (width, 200))
    assert_allclose(some, more[:, :width], atol=1e-4)


def small(kind, **params):
    sizes = {"n_neurons": 9, "n_stages": 2, "n_filters": 3, "filter_size": 2, "pool_size": 2}
    known = kind().get_params()
    sizes["model"] = "elm"
    return kind(**{k: v for k, v in sizes.items() if k in known} | {"random_state": 0} | params)


def outputs(model, X):
    methods = "transform", "predict", "predict_proba"
    return [getattr(model, name)(X) for name in methods if hasattr(model, name)]


@pytest.mark.filterwarnings("ignore:The features are constant")
@pytest.mark.parametrize("kind", ESTIMATORS.values())
@given(st.data(), SIZES, st.integers(5, 9), st.sampled_from(PRECISIONS))
def test_estimators(kind, data, n, side, precision):
    X, y = data.draw(arrays(n, side, 6)), np.arange(n) % 3
    found, expected = (
        outputs(small(kind, precision=precision).fit(rows, y), rows) for rows in (X, clean(X))
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert np.isfinite(ours).all()
        assert_allclose(ours, theirs, atol=1e-6)


def with_nonsense(function, arguments, names):
    """What each call that is not plainly refused returns, by its argument. Other errors escape."""
    accepted = {}
    for name in names:
        for number, value in enumerate(NONSENSE):
            try:
                with warnings.catch_warnings(action="ignore"), suppress(*REFUSALS):
                    accepted[name, number] = function(**arguments | {name: value})
            except Exception as error:
                error.add_note(f"with {name}={value!r:.80}")
                raise
    assert [(name, n) for name, n in accepted if n >= len(POSSIBLE)] == []
    return accepted.values()


SQUARE, IMAGES = np.eye(6), np.arange(6.0**3).reshape(6, 6, 6)
CALLS = {
    "random_weights": {"n_inputs": 3, "n_neurons": 4},
    "orthogonal_filters": {"n_filters": 3, "filter_size": 2},
    "project": {"X": SQUARE, "weights": SQUARE},
    "gram": {"H": SQUARE, "Y": SQUARE},
    "ridge": {"H": SQUARE, "Y": SQUARE},
    "convolve": {"images": IMAGES, "filters": IMAGES[:, :2, :2]},
    "sqrt_pool": {"maps": IMAGES, "pool_size": 2},
}


@pytest.mark.parametrize("name", kernels.__all__)
def test_nonsense_to_a_kernel(name):
    function = getattr(kernels, name)
    assert np.isfinite(function(**CALLS[name])[0]).all()
    for result in with_nonsense(function, CALLS[name], inspect.signature(function).parameters):
        assert not np.isnan(result[0]).any()


@pytest.mark.parametrize("kind", ESTIMATORS.values())
def test_nonsense_to_an_estimator(kind):
    def fit(X, y, **params):
        return outputs(small(kind, **params).fit(X, y), X)

    arguments = {"X": IMAGES, "y": np.arange(6) % 2}
    used = ["X"] if hasattr(kind, "transform") else arguments
    for results in with_nonsense(fit, arguments, [*used, *kind().get_params()]):
        assert all(np.isfinite(result).all() for result in results)

    model = small(kind).fit(**arguments)
    before = outputs(model, IMAGES)
    for value in NONSENSE:
        with pytest.raises(REFUSALS):
            outputs(model, value)
    assert_array_equal(outputs(model, IMAGES)[0], before[0])
