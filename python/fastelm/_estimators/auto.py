"""`fastelm.fit` as estimators, for pipelines and cross-validation."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from .._config import Config
from .._docstrings import documented
from .elm import Differentiable
from .estimator import Transformer
from .glossary import AUTO, COMMON, NEURONS
from .predictors import Classifier, Predictor
from .recipes import estimator_for, with_recipe

_MODEL_OF_BLOCK = {"convolution": "lrf", "series": "series"}


@dataclass(eq=False, repr=False, kw_only=True)
class Auto(Predictor):
    """Base class of the estimators that choose a model and its settings as `fastelm.fit` does."""

    model: str = "auto"
    n_neurons: int | str = "auto"
    loss: str = "auto"

    _family = "elm"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose a model and its settings as `fastelm.fit` does, fit it, and return self."""
        assert self._task
        with self._writing():
            chosen = estimator_for(
                X, self.model, self._task, self._given(), weighted=sample_weight is not None
            )
            self._state = chosen.fit(X, y, sample_weight, groups=groups)._state
            self.__dict__.pop("_files", None)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, and return self.

        The first call is a `fit`, which makes all the choices.
        """
        with self._writing():
            if self.__sklearn_is_fitted__():
                return super().partial_fit(X, y, classes, sample_weight)
            self.fit(X, y, sample_weight)
            if classes is None:
                return self
            # With a weight of 0, this only adds the classes.
            return super().partial_fit(X, y, classes, 0)

    def prepare(self, X: Any) -> NoReturn:
        """Raise ValueError, since the choices need targets."""
        raise ValueError(f"{type(self).__name__} needs targets to make its choices: call fit")

    @property
    def estimator_(self) -> Any:
        """Return the fitted estimator that `fastelm.fit` would have returned."""
        state = self._fitted()
        assert self._task
        model = _MODEL_OF_BLOCK.get(state.features.blocks[0].kind, self.model)
        if model == "auto":
            model = "elm"
        # A file holds no recipe, so it is made again from what the state shows of the data.
        estimator = with_recipe(
            model,
            self._task,
            state.encoding.shape,
            self._given(),
            time_axis=state.encoding.time_axis,
            weighted=state.features.precision != "int8",
        )
        estimator._state = state
        return estimator

    @property
    def features_(self) -> Transformer:
        """Return the chosen estimator's hidden layer as a fitted transformer."""
        return self.estimator_.features_

    def _given(self) -> dict[str, Any]:
        """Return the parameters, other than `model`, that differ from their defaults."""
        defaults = type(self)().get_params()
        values = {name: getattr(self, name) for name in defaults.keys() - {"model"}}
        return {
            name: value
            for name, value in values.items()
            if not np.array_equal(value, defaults[name])
        }

    def _config(self) -> Config:
        """Return the config of the chosen estimator."""
        return self.estimator_._config()


class _WithoutCoef:
    """A descriptor that hides the inherited `coef_`.

    scikit-learn's selectors prefer `coef_`, and would take it to be about the columns of X.
    """

    def __get__(self, instance: Any, owner: Any = None) -> NoReturn:
        raise AttributeError("An Auto estimator has no coef_: see estimator_.coef_")


@documented(COMMON, NEURONS, AUTO)
@dataclass(eq=False, repr=False, kw_only=True)
class AutoELMClassifier(Auto, Classifier):
    """A classifier that needs no tuning: what `fastelm.fit` does, as an estimator.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import cross_val_score
    >>> from fastelm import AutoELMClassifier
    >>> bool(cross_val_score(AutoELMClassifier(), *load_wine(return_X_y=True)).mean() > 0.9)
    True
    """

    coef_ = _WithoutCoef()


@documented(COMMON, NEURONS, AUTO)
@dataclass(eq=False, repr=False, kw_only=True)
class AutoELMRegressor(Auto, Differentiable):
    """A regressor that needs no tuning: what `fastelm.fit` does, as an estimator.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from fastelm import AutoELMRegressor
    >>> model = AutoELMRegressor(random_state=0).fit(*make_friedman1(500, 8, random_state=0))
    >>> sorted(model.feature_importances_.argsort()[-5:].tolist())
    [0, 1, 2, 3, 4]
    """

    coef_ = _WithoutCoef()
