"""Cascade ELM: a chain of small random layers, each trained on the outputs of those before."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._backend.arrays import like
from .._config import read_resources
from .._docstrings import documented
from .._input.rows import Rows
from .._types import Array
from .elm import Differentiable, RandomFeatures, RandomNeurons
from .glossary import CASCADE, COMMON, NEURONS
from .predictors import Classifier, Predictor


@dataclass(eq=False, repr=False, kw_only=True)
class CascadeNetwork(RandomNeurons, Predictor):
    """The parameters and methods that the cascade classifier and regressor share."""

    topology: str = "full"
    n_stages: int | str = "auto"
    warm_start: bool = False
    extrapolation: str = "free"

    _family = "cascade"
    _transformer = RandomFeatures

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Return an iterator over the predictions after each stage."""
        model = self._solved()
        resources = read_resources(self)
        source = model.encoding.open(X, resources.memory, type(self).__name__)
        stages = model.staged_predict(resources.open(X), Rows(source, model.encoding))
        return (like(X, predicted) for predicted in stages)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Return an iterator over the `score` after each stage."""
        return (self._score(predicted, y, sample_weight) for predicted in self.staged_predict(X))

    @property
    def n_stages_(self) -> int:
        """Return the number of fitted stages."""
        return len(self._solved().stages.coef)

    @property
    def n_neurons_(self) -> int:
        """Return the number of neurons in one stage."""
        model = self._solved()
        return model.features.blocks[0].extent.width // len(model.stages.coef)


@documented(COMMON, NEURONS, CASCADE)
@dataclass(eq=False, repr=False, kw_only=True)
class CascadeELMClassifier(CascadeNetwork, Classifier):
    """A cascade of ELMs, folded into one linear read-out that predicts as fast as a plain ELM.

    Each stage is a ridge regression on its own random neurons, the inputs, and what earlier stages
    output.

    Examples
    --------
    >>> from fastelm import CascadeELMClassifier, datasets
    >>> X, y = datasets.make_two_spirals(random_state=0)
    >>> model = CascadeELMClassifier(4, n_stages=20, activation="tanh", random_state=0).fit(X, y)
    >>> first, *_, last = model.staged_score(X, y)
    >>> first < 0.8 < last
    True
    """


@documented(COMMON, NEURONS, CASCADE)
@dataclass(eq=False, repr=False, kw_only=True)
class CascadeELMRegressor(CascadeNetwork, Differentiable):
    """A cascade of ELMs for one or several real targets, folded into one linear read-out.

    Examples
    --------
    >>> from fastelm import CascadeELMRegressor, datasets
    >>> X, y = datasets.make_sine(random_state=0)
    >>> CascadeELMRegressor(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """
