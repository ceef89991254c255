"""The extreme learning machine: one dense random layer."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .._docstrings import documented
from .._model.gradient import gradient
from .._types import Array
from .estimator import Estimator, Transformer
from .glossary import COMMON, NEURONS
from .predictors import Classifier, Regressor


@dataclass(eq=False, repr=False, kw_only=True)
class RandomNeurons(Estimator):
    n_neurons: int | str = field(default="auto", kw_only=False)
    activation: str = "relu"
    init: str = "gaussian"
    weight_scale: float | str = "auto"
    reorder_columns: bool = False

    _family = "elm"

    @property
    def columns_(self) -> dict[Any, str]:
        return self._fitted().encoding.describe()

    @property
    def n_neurons_(self) -> int:
        blocks = self._fitted().features.blocks
        return sum(len(block.step) for block in blocks if block.kind in ("dense", "prototypes"))


class Differentiable(Regressor):
    def gradient(self, X: Any) -> Array:
        """The slope of each prediction in each column of X, in their own units.

        It is (rows, columns), or (rows, outputs, columns) if y was 2-D. It takes no account of
        rounding to 8 bits, and is NaN for a column of categories or dates.
        """
        model = self._solved()
        return self._apply(partial(gradient, model), model.encoding, X)


@documented(COMMON, NEURONS)
@dataclass(eq=False, repr=False, kw_only=True)
class RandomFeatures(RandomNeurons, Transformer):
    """An ELM's hidden layer as a transformer: ``activation(scaled(X) @ W + b)``.

    Examples
    --------
    >>> from fastelm import RandomFeatures
    >>> RandomFeatures(100).fit_transform([[0, 1], [2, 3], [4, 5]]).shape
    (3, 100)
    """

    direct_links: bool = False
    n_rules: int = 0
    additive: bool = False


@dataclass(eq=False, repr=False, kw_only=True)
class DensePredictor(RandomNeurons):
    direct_links: bool | str = False
    n_rules: int | str = 0
    additive: bool | str = False
    trim_neurons: bool = False
    n_refine: int = 0
    extrapolation: str = "free"

    _transformer = RandomFeatures

    @property
    def n_rules_(self) -> int:
        return sum(getattr(block, "n_rules", 0) for block in self._fitted().features.blocks)


@documented(COMMON, NEURONS)
@dataclass(eq=False, repr=False, kw_only=True)
class ELMClassifier(DensePredictor, Classifier):
    """An extreme learning machine for binary, multi-class and multi-label y.

    With H the outputs of a random hidden layer and Y a column of ±1 for each class, it minimises
    ``Σ wᵢ ‖Yᵢ − intercept − Hᵢ β‖² + alpha ‖β‖²``. X may have missing values, and a DataFrame
    may have text and categorical columns.

    Examples
    --------
    >>> from fastelm import ELMClassifier, datasets
    >>> X, y = datasets.make_two_spirals(random_state=0)
    >>> ELMClassifier(random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.99
    True
    """

    loss: str = "squared"

    @property
    def loss_(self) -> str:
        return self._solved().loss


@documented(COMMON, NEURONS)
@dataclass(eq=False, repr=False, kw_only=True)
class ELMRegressor(DensePredictor, Differentiable):
    """An extreme learning machine for one or several real targets.

    With H the outputs of a random hidden layer, it minimises
    ``Σ wᵢ ‖yᵢ − intercept − Hᵢ β‖² + alpha ‖β‖²``. X may have missing values, and a DataFrame
    may have text and categorical columns.

    Examples
    --------
    >>> from fastelm import ELMRegressor, datasets
    >>> X, y = datasets.make_sine(random_state=0)
    >>> ELMRegressor(random_state=0).fit(X, y).predict([[1.57]]).round(1)
    array([1.])
    """
