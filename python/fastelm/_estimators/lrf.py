"""LRF-ELM: the extreme learning machine with local receptive fields, for images."""

from dataclasses import dataclass, field

from .._docstrings import documented
from .._types import Array
from .estimator import Estimator, Transformer
from .glossary import COMMON, FILTERS
from .predictors import Classifier, Regressor


@dataclass(eq=False, repr=False, kw_only=True)
class ReceptiveFields(Estimator):
    """The parameters and attributes that the image transformer and predictors share."""

    n_filters: int | str = field(default=10, kw_only=False)
    filter_size: int = 5
    pool_size: int = 5
    pool_stride: int = 2
    padding: int | str = "valid"
    filters: str = "orthogonal"
    pooling: str = "sqrt"

    _family = "lrf"

    @property
    def filters_(self) -> Array:
        """Return the filters, as (filters, size, size, channels)."""
        return self._fitted().features.blocks[0].layer.filters.copy()

    @property
    def n_filters_(self) -> int:
        """Return the number of filters."""
        return len(self.filters_)


@documented(COMMON, FILTERS)
class LRFFeatures(ReceptiveFields, Transformer):
    """An LRF-ELM's hidden layer as a transformer. Features go by row, column, sign and filter.

    Examples
    --------
    >>> import numpy as np
    >>> from fastelm import LRFFeatures
    >>> LRFFeatures(10).fit_transform(np.ones((4, 28, 28))).shape
    (4, 1000)
    """


@dataclass(eq=False, repr=False, kw_only=True)
class ImagePredictor(ReceptiveFields):
    """The parameters and attributes that the image classifier and regressor add."""

    augment: str | None = None
    max_stages: int | str = 0

    _transformer = LRFFeatures

    @property
    def augment_(self) -> str | None:
        """Return the augmentation that the fit used, or None."""
        return self._fitted().encoding.augment


@documented(COMMON, FILTERS)
@dataclass(eq=False, repr=False, kw_only=True)
class LRFELMClassifier(ImagePredictor, Classifier):
    """Random filters, pooling and a ridge solve, to classify images.

    X is (n, height, width) or (n, height, width, channels), uint8 or float.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from fastelm import LRFELMClassifier
    >>> X, y = load_digits().images, load_digits().target
    >>> model = LRFELMClassifier(32, filter_size=3, pool_size=2, random_state=0)
    >>> model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9
    True
    """


@documented(COMMON, FILTERS)
@dataclass(eq=False, repr=False, kw_only=True)
class LRFELMRegressor(ImagePredictor, Regressor):
    """Random filters, pooling and a ridge solve, for one or several real targets.

    X is (n, height, width) or (n, height, width, channels), uint8 or float.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from fastelm import LRFELMRegressor
    >>> X = load_digits().images
    >>> ink = X.sum(axis=(1, 2))
    >>> LRFELMRegressor(filter_size=3, pool_size=2, random_state=0).fit(X, ink).score(X, ink) > 0.9
    True
    """
