"""The scikit-learn classes."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._docstrings import documented
from .._estimators.glossary import FILTERS
from .._features.blocks.image import image_shape, read_geometry
from .._settings import parameters
from .._types import Array
from ._layers import ACTIVATIONS, Convolution, Dense, Layer
from ._training import Loss, Network, Schedule, cross_entropy, squared_error

_GLOSSARY = """
    n_neurons : int
    n_filters : int
    activation : "relu", "sigmoid" or "tanh"
    scale : bool
        Whether to standardise the columns.
    alpha : float
        The L2 penalty on each batch's summed loss, as in scikit-learn's MLP.
    learning_rate : float
    batch_size : int
    max_epochs : int
    patience : int or None
        Stop after this many epochs with no lower loss on held-out rows, and restore the best
        weights. None trains on all rows for `max_epochs`.
    validation_fraction : float
        The share of the rows to hold out, rounded down.
    random_state : int, NumPy generator or None
    n_iter_ : int
        The epochs that ran.
    validation_losses_ : list of float
    classes_ : (classes,)
"""


@dataclass(eq=False, repr=False, kw_only=True)
class Baseline(BaseEstimator):
    """Base class of the networks that are trained by Adam with early stopping."""

    alpha: float = 0.01
    learning_rate: float = 0.001
    batch_size: int = 16
    max_epochs: int = 200
    patience: int | None = 3
    validation_fraction: float = 0.1
    random_state: Any = None

    _takes_images: ClassVar[bool] = False
    _learns: ClassVar[tuple[str, ...]] = "n_iter_", "validation_losses_"

    def fit(self, X: Any, y: Any) -> Self:
        """Train from fresh weights, and return self."""
        fresh = copy.copy(self)  # so that a failure leaves this one as it was
        fresh._fit(X, y)
        self.__dict__ = fresh.__dict__
        return self

    def _fit(self, X: Any, y: Any) -> None:
        """Check the parameters and the data, train a new network, and set the fitted attributes."""
        schedule = self._schedule()
        rng = np.random.default_rng(parameters.seed(self.random_state))
        multi_output = self.__sklearn_tags__().target_tags.multi_output
        X, y = validate_data(self, X, y, allow_nd=self._takes_images, multi_output=multi_output)
        self._shape = X.shape[1:]
        layer = self._layer(self._shape)
        targets, outputs, loss = self._read_targets(y)
        self._centre, self._scale = self._scaling(X)
        self._network = Network.drawn(layer, outputs, rng)
        self.n_iter_, self.validation_losses_ = schedule.train(
            self._network, self._scaled(X).astype(np.float32), targets, loss, rng
        )

    def _scores(self, X: Any) -> Array:
        """Check X, and return the network's (rows, outputs) scores in float64."""
        check_is_fitted(self)
        X = validate_data(self, X, allow_nd=self._takes_images, reset=False)
        if X.shape[1:] != self._shape:
            raise ValueError(f"X has images of shape {X.shape[1:]}, not {self._shape} as in fit")
        return self._network.scores(self._scaled(X).astype(np.float64))

    def _scaled(self, X: Array) -> Array:
        """Return X with each row flattened, centred and scaled."""
        return (X.reshape(len(X), -1) - self._centre) / self._scale

    def _schedule(self) -> Schedule:
        """Check the training parameters, and return them as a `Schedule`."""
        if parameters.positive("validation_fraction", self.validation_fraction) >= 1:
            raise ValueError(f"validation_fraction must be below 1, not {self.validation_fraction}")
        return Schedule(
            0.0 if self.alpha == 0 else parameters.positive("alpha", self.alpha),
            parameters.positive("learning_rate", self.learning_rate),
            parameters.count("batch_size", self.batch_size),
            parameters.count("max_epochs", self.max_epochs),
            None if self.patience is None else parameters.count("patience", self.patience),
            self.validation_fraction,
        )

    def _layer(self, shape: tuple[int, ...]) -> Layer:
        """Return the hidden layer for rows of this shape."""
        raise NotImplementedError

    def _scaling(self, X: Array) -> tuple[Any, Any]:
        """Return the centre and the scale for the training rows X."""
        raise NotImplementedError

    def _read_targets(self, y: Array) -> tuple[Array, int, Loss]:
        """Learn how to code y. Return the coded targets, the number of outputs, and the loss."""
        raise NotImplementedError


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(Baseline):
    """A baseline with one dense hidden layer."""

    n_neurons: int = field(default=100, kw_only=False)
    activation: str = "relu"
    scale: bool = True

    def _layer(self, shape: tuple[int, ...]) -> Layer:
        width = parameters.count("n_neurons", self.n_neurons)
        activation = parameters.one_of("activation", self.activation, ACTIVATIONS)
        return Dense((math.prod(shape), width), activation)

    def _scaling(self, X: Array) -> tuple[Any, Any]:
        if not parameters.flag("scale", self.scale):
            return 0, 1
        scaler = StandardScaler().fit(X)
        return scaler.mean_, scaler.scale_


class Classifier(ClassifierMixin, Baseline):
    """A baseline with a softmax output, trained on the cross-entropy."""

    _learns = *Baseline._learns, "classes_"

    def predict(self, X: Any) -> Array:
        """Return each row's class."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return the class probabilities, which are the softmax of the outputs."""
        return softmax(self._scores(X), axis=1)

    def _read_targets(self, y: Array) -> tuple[Array, int, Loss]:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return codes, len(self.classes_), cross_entropy


@documented(_GLOSSARY)
class MLPClassifier(Perceptron, Classifier):
    """One dense hidden layer and a softmax, trained by Adam.

    Examples
    --------
    >>> from fastelm import baselines, datasets
    >>> X, y = datasets.make_hyperspheres(random_state=0)
    >>> baselines.MLPClassifier(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """


@documented(_GLOSSARY)
class MLPRegressor(RegressorMixin, Perceptron):
    """One dense hidden layer, trained by Adam on standardised targets.

    Examples
    --------
    >>> from fastelm import baselines, datasets
    >>> X, y = datasets.make_linear(random_state=0)
    >>> baselines.MLPRegressor(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    def predict(self, X: Any) -> Array:
        """Return each row's targets, in the form that y had."""
        scores = self._scores(X)
        return self._targets.inverse_transform(scores).reshape(-1, *self._target_shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_targets(self, y: Array) -> tuple[Array, int, Loss]:
        self._targets = StandardScaler()
        self._target_shape = y.shape[1:]
        targets = self._targets.fit_transform(y.reshape(len(y), -1).astype(np.float64))
        return targets.astype(np.float32), targets.shape[1], squared_error


@documented(FILTERS, _GLOSSARY)
@dataclass(eq=False, repr=False, kw_only=True)
class CNNClassifier(Classifier):
    """An LRF-ELM's network with its filters trained: a convolution, √Σx² pooling, a softmax.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from fastelm.baselines import CNNClassifier
    >>> X, y = load_digits().images, load_digits().target
    >>> CNNClassifier(filter_size=3, pool_size=2, random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    n_filters: int = field(default=10, kw_only=False)
    filter_size: int = 5
    pool_size: int = 5
    pool_stride: int = 2
    padding: int | str = "valid"
    batch_size: int = 128

    _takes_images = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _layer(self, shape: tuple[int, ...]) -> Layer:
        sizes = self.n_filters, self.filter_size, self.pool_size, self.pool_stride, self.padding
        shape = (*shape, 1) if len(shape) == 2 else shape
        return Convolution(read_geometry(image_shape(shape), *sizes))

    def _scaling(self, X: Array) -> tuple[Any, Any]:
        """Return the centre and the scale that map the pixels to [0, 1], as an LRF-ELM does."""
        low, high = np.float32(X.min()), np.float32(X.max())
        span = high - low
        return low, span if span != 0 else 1
