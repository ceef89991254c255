"""An LRF-ELM with one axis, for time series."""

from dataclasses import dataclass, field

from .._docstrings import documented
from .estimator import Estimator, Transformer
from .glossary import COMMON, SERIES
from .predictors import Classifier, Regressor


@dataclass(eq=False, repr=False, kw_only=True)
class DilatedFilters(Estimator):
    """The parameters that the series transformer and predictors share."""

    n_filters: int = field(default=2048, kw_only=False)
    time_axis: int = 2

    _family = "series"


@documented(COMMON, SERIES)
class SeriesFeatures(DilatedFilters, Transformer):
    """Random dilated filters as a transformer: four standardised poolings of each.

    Examples
    --------
    >>> import numpy as np
    >>> from fastelm import SeriesFeatures
    >>> SeriesFeatures(32).fit_transform([np.arange(50), np.arange(70) % 7]).shape
    (2, 128)
    """


@dataclass(eq=False, repr=False, kw_only=True)
class SeriesPredictor(DilatedFilters):
    """The parameters that the series classifier and regressor add."""

    max_stages: int | str = 0

    _transformer = SeriesFeatures


@documented(COMMON, SERIES)
@dataclass(eq=False, repr=False, kw_only=True)
class SeriesELMClassifier(SeriesPredictor, Classifier):
    """Random dilated filters, pooling and a ridge solve, to classify time series.

    X is (n, time), (n, channels, time), or a list of series of different lengths. NaN is a gap.

    Examples
    --------
    >>> import numpy as np
    >>> from fastelm import SeriesELMClassifier
    >>> y = np.arange(60) % 2
    >>> X = np.sin(np.outer(0.3 + 0.1 * y, np.arange(80)) + np.arange(60)[:, None])
    >>> SeriesELMClassifier(random_state=0).fit(X[:40], y[:40]).score(X[40:], y[40:])
    1.0
    """


@documented(COMMON, SERIES)
@dataclass(eq=False, repr=False, kw_only=True)
class SeriesELMRegressor(SeriesPredictor, Regressor):
    """Random dilated filters, pooling and a ridge solve, for real targets of whole series.

    X is (n, time), (n, channels, time), or a list of series of different lengths. NaN is a gap.

    Examples
    --------
    >>> import numpy as np
    >>> from fastelm import SeriesELMRegressor
    >>> pitch = np.random.default_rng(0).uniform(0.2, 0.6, 100)
    >>> X = np.sin(np.outer(pitch, np.arange(80)) + np.arange(100)[:, None])
    >>> SeriesELMRegressor(random_state=0).fit(X[:70], pitch[:70]).score(X[70:], pitch[70:]) > 0.9
    True
    """
