"""The extreme learning machine: one dense random layer."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .._backend.layers import DenseLayer
from .._docstrings import documented
from .._features.blocks.additive import Additive
from .._features.blocks.dense import Dense
from .._features.blocks.rules import Rules
from .._input.names import InputNames
from .._model.explaining.gradient import gradient
from .._types import Array
from .estimator import Estimator, Transformer
from .glossary import COMMON, NEURONS
from .predictors import Classifier, Regressor


@dataclass(eq=False, repr=False, kw_only=True)
class RandomNeurons(Estimator):
    """The parameters and attributes of every estimator with a dense random layer."""

    n_neurons: int | str = field(default="auto", kw_only=False)
    activation: str = "relu"
    init: Any = "gaussian"
    weight_scale: float | str = "auto"
    reorder_columns: bool = False

    _family = "elm"

    @property
    def columns_(self) -> dict[Any, str]:
        """Return a description in words of how each column was read."""
        return self._fitted().encoding.describe()

    @property
    def hidden_weights_(self) -> Array:
        """Return the neurons' weights on unscaled X, as (columns, neurons)."""
        layer = self._plain_layer()
        return (layer.neuron_weights() / layer.scale).T

    @property
    def hidden_bias_(self) -> Array:
        """Return the neurons' biases, with the centring of X folded in."""
        layer = self._plain_layer()
        return layer.bias - layer.centre @ self.hidden_weights_

    def _plain_layer(self) -> DenseLayer:
        """Return the hidden layer, or raise AttributeError if X does not go into it as it is."""
        encoding = self._fitted().encoding
        block = self._fitted().features.blocks[0]
        if not isinstance(block, Dense):
            raise AttributeError("This model has no hidden layer of neurons")
        if (
            encoding.expanded
            or encoding.flagged
            or encoding.tails
            or encoding.sparse
            or encoding.vocabulary
        ):
            raise AttributeError(
                "This model's neurons have no weights on X itself, since it first encodes "
                "categories, dates, text, gaps or heavy tails. See features_."
            )
        return block.layer

    @property
    def n_neurons_(self) -> int:
        """Return the number of neurons, including any prototypes."""
        blocks = self._fitted().features.blocks
        return sum(len(block.step) for block in blocks if block.kind in ("dense", "prototypes"))


class Differentiable(Regressor):
    """A regressor whose predictions can be differentiated with respect to X."""

    def gradient(self, X: Any) -> Array:
        """Return the slope of each prediction in each column of X, in their own units.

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

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return each feature's name. Rules and ramps say what they test; the rest are numbered."""
        names = super().get_feature_names_out(input_features)
        encoding = self._fitted().encoding
        features = self._fitted().features
        if encoding.sparse:
            return names
        if input_features is not None:
            columns = list(input_features)
        elif encoding.names is not None and encoding.has_text_names:
            columns = encoding.names
        else:
            columns = [f"x{j}" for j in range(self.n_features_in_)]
        name_counts = Counter(names)
        for block, block_columns in zip(features.blocks, features.columns, strict=True):
            if isinstance(block, Additive | Rules):
                input_names = InputNames(encoding, columns, block.fill)
                for j, name in enumerate(block.feature_names(input_names), block_columns.start):
                    name_counts[name] += 1
                    names[j] = name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"
        return names


@dataclass(eq=False, repr=False, kw_only=True)
class DensePredictor(RandomNeurons):
    """The parameters and attributes that `ELMClassifier` and `ELMRegressor` add."""

    direct_links: bool | str = False
    n_rules: int | str = 0
    additive: bool | str = False
    trim_neurons: bool = False
    n_refine: int = 0
    extrapolation: str = "free"
    loss: str = "squared"

    _transformer = RandomFeatures

    @property
    def loss_(self) -> str:
        """Return the name of the loss that the fit minimised."""
        return self._solved().loss

    @property
    def n_rules_(self) -> int:
        """Return the number of rules in the model."""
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
