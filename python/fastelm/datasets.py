"""Generated problems from the two papers. Each function returns X and y, in random order.

Friedman's three problems are in `sklearn.datasets`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._docstrings import documented
from ._settings import parameters
from ._types import Array

__all__ = [
    "make_cosine",
    "make_hypercube",
    "make_hyperspheres",
    "make_linear",
    "make_quadratic",
    "make_sinc",
    "make_sine",
    "make_spirals",
    "make_two_spirals",
]

_Data = tuple[Array, Array]
_GLOSSARY = """
    n_samples : int
    n_features : int
    n_vertices : int
    noise : float
        The deviation of the Gaussian noise that is added to X for classes, and otherwise to y.
    random_state : int, NumPy generator or None
"""


@documented(_GLOSSARY)
def make_hyperspheres(
    n_samples: int = 2000, n_features: int = 2, *, noise: float = 0.1, random_state: Any = None
) -> _Data:
    """Return two classes on concentric spheres, of radius 0.5 and 1.

    Examples
    --------
    >>> from fastelm.datasets import make_hyperspheres
    >>> X, y = make_hyperspheres(100, 3)
    >>> X.shape, y.shape
    ((100, 3), (100,))
    """
    rng = _generator(n_samples, n_features, noise, random_state)
    y = _balanced_labels(rng, n_samples)
    X = rng.standard_normal((n_samples, n_features))
    radii = (1 + y) / 2
    X *= (radii / np.linalg.norm(X, axis=1))[:, None]
    return rng.normal(X, noise), y


@documented(_GLOSSARY)
def make_hypercube(
    n_samples: int = 2000,
    n_features: int = 2,
    *,
    n_vertices: int = 256,
    noise: float = 0.1,
    random_state: Any = None,
) -> _Data:
    """XOR in any dimension: two classes on up to `n_vertices` corners of the cube from -1 to 1.

    Opposite corners are used together and share a class, so no plane separates the classes.

    Examples
    --------
    >>> from fastelm.datasets import make_hypercube
    >>> X, y = make_hypercube(100, 5)
    >>> X.shape, y.shape
    ((100, 5), (100,))
    """
    rng = _generator(n_samples, parameters.count("n_features", n_features, 2), noise, random_state)
    n_vertices = parameters.count("n_vertices", n_vertices, 4)
    n_pairs = min(n_vertices // 2, 2 ** (int(n_features) - 1))
    corners = rng.choice([-1.0, 1.0], (n_pairs, n_features))
    # The first columns spell different numbers whose top bit is 0, so no two corners are the same
    # or opposite.
    n_bits = min(n_features, 62)
    numbers = rng.choice(2 ** (n_bits - 1), n_pairs, replace=False)
    digits = (numbers[:, None] >> np.arange(n_bits)) & 1
    corners[:, :n_bits] = 2 * digits - 1
    pairs, flipped = np.divmod(rng.permutation(n_samples) % (2 * n_pairs), 2)
    signs = 1 - 2 * flipped[:, None]
    return rng.normal(corners[pairs] * signs, noise), pairs % 2


@documented(_GLOSSARY)
def make_spirals(
    n_samples: int = 2000, n_features: int = 2, *, noise: float = 0.1, random_state: Any = None
) -> _Data:
    """Return two classes on Archimedean spirals of 1.5 turns, or in 3-D on conical ones of 5.

    Examples
    --------
    >>> from fastelm.datasets import make_spirals
    >>> X, y = make_spirals(100, 3)
    >>> X.shape, y.shape
    ((100, 3), (100,))
    """
    rng = _generator(n_samples, n_features, noise, random_state)
    if n_features not in (2, 3):
        raise ValueError(f"n_features must be 2 or 3, not {n_features}")
    y = _balanced_labels(rng, n_samples)
    along = np.sqrt(rng.random(n_samples))  # the root spreads the points evenly along an arm
    if n_features == 2:
        angle = 3 * np.pi * along
        return rng.normal(_from_polar(np.where(y, -angle, angle) + 0.5, angle), noise), y
    angle = 10 * np.pi * along
    radius = angle + np.where(y, 1.875, 0.5)
    height = angle * np.where(y, 3.6, 1.2)
    return rng.normal(np.column_stack([_from_polar(radius, angle), height]), noise), y


@documented(_GLOSSARY)
def make_two_spirals(
    n_samples: int = 2000, *, noise: float = 0.2, random_state: Any = None
) -> _Data:
    """Return the cascade paper's problem: two interlocked arms of 1.6 turns.

    Examples
    --------
    >>> from fastelm.datasets import make_two_spirals
    >>> X, y = make_two_spirals(100)
    >>> X.shape, y.shape
    ((100, 2), (100,))
    """
    rng = _generator(n_samples, 2, noise, random_state)
    y = _balanced_labels(rng, n_samples)
    angle = np.pi * (0.5 + 3.2 * np.sqrt(rng.random(n_samples)))
    return rng.normal(_from_polar(angle * (2 * y - 1), angle), noise), y


@documented(_GLOSSARY)
def make_linear(
    n_samples: int = 2000, n_features: int = 1, *, noise: float = 0.1, random_state: Any = None
) -> _Data:
    """Return a linear function with coefficients from -5 to 5, of inputs from -2π to 2π.

    Examples
    --------
    >>> from fastelm.datasets import make_linear
    >>> X, y = make_linear(100, 4)
    >>> X.shape, y.shape
    ((100, 4), (100,))
    """
    rng = _generator(n_samples, n_features, noise, random_state)
    X = _inputs(rng, n_samples, n_features)
    coef = rng.uniform(-5, 5, n_features)
    intercept = rng.uniform(-5, 5)
    return X, rng.normal(X @ coef + intercept, noise)


@documented(_GLOSSARY)
def make_quadratic(
    n_samples: int = 2000, n_features: int = 1, *, noise: float = 0.1, random_state: Any = None
) -> _Data:
    """Return a function like `make_linear`'s, with a term for every product of two inputs as well.

    Examples
    --------
    >>> from fastelm.datasets import make_quadratic
    >>> X, y = make_quadratic(100, 4)
    >>> X.shape, y.shape
    ((100, 4), (100,))
    """
    rng = _generator(n_samples, n_features, noise, random_state)
    X, y = make_linear(n_samples, n_features, noise=noise, random_state=rng)
    products = np.triu(rng.uniform(-5, 5, (n_features, n_features)))
    return X, y + (X @ products * X).sum(axis=1)


@documented(_GLOSSARY)
def make_sine(n_samples: int = 2000, *, noise: float = 0.1, random_state: Any = None) -> _Data:
    """Return samples of sin x, from -2π to 2π.

    Examples
    --------
    >>> from fastelm.datasets import make_sine
    >>> X, y = make_sine(100)
    >>> X.shape, y.shape
    ((100, 1), (100,))
    """
    return _curve(np.sin, n_samples, noise, random_state)


@documented(_GLOSSARY)
def make_cosine(n_samples: int = 2000, *, noise: float = 0.1, random_state: Any = None) -> _Data:
    """Return samples of cos x, from -2π to 2π.

    Examples
    --------
    >>> from fastelm.datasets import make_cosine
    >>> X, y = make_cosine(100)
    >>> X.shape, y.shape
    ((100, 1), (100,))
    """
    return _curve(np.cos, n_samples, noise, random_state)


@documented(_GLOSSARY)
def make_sinc(n_samples: int = 2000, *, noise: float = 0.1, random_state: Any = None) -> _Data:
    """Return samples of sin x / x, from -2π to 2π.

    Examples
    --------
    >>> from fastelm.datasets import make_sinc
    >>> X, y = make_sinc(100)
    >>> X.shape, y.shape
    ((100, 1), (100,))
    """
    return _curve(lambda x: np.sinc(x / np.pi), n_samples, noise, random_state)


def _curve(function: Callable[[Array], Array], count: int, noise: float, seed: Any) -> _Data:
    """Return one column of uniform inputs, and `function` of them with Gaussian noise."""
    rng = _generator(count, 1, noise, seed)
    X = _inputs(rng, count, 1)
    return X, rng.normal(function(X[:, 0]), noise)


def _generator(n_samples: int, n_features: int, noise: float, seed: Any) -> np.random.Generator:
    """Check the arguments that every problem shares, and return a seeded generator."""
    parameters.count("n_samples", n_samples)
    parameters.count("n_features", n_features)
    if noise != 0:
        parameters.positive("noise", noise)
    return np.random.default_rng(parameters.seed(seed))


def _balanced_labels(rng: np.random.Generator, count: int) -> Array:
    """Return `count` labels in random order, of which half are 0 and half are 1."""
    return rng.permutation(count) % 2


def _inputs(rng: np.random.Generator, count: int, columns: int) -> Array:
    """Return a (count, columns) array that is uniform from -2π to 2π."""
    return rng.uniform(-2 * np.pi, 2 * np.pi, (count, columns))


def _from_polar(radius: Array, angle: Array) -> Array:
    """Return the (n, 2) Cartesian coordinates of points given in polar coordinates."""
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
