"""The methods of every classifier and regressor."""

import operator
import warnings
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from .._backend.arrays import on_host
from .._config import Config, read_resources
from .._input.cluster import run_on_a_worker
from .._input.source import is_dask
from .._input.target_checks import accuracy, read_responses
from .._input.weights import read_sample_weight
from .._model.explaining.contributions import contributions
from .._model.fit import fit_model
from .._model.learning import operations
from .._model.learning.stream import Stream
from .._model.model import Mapping, Model
from .._model.preparing.reading import Data
from .._settings import parameters
from .._types import Array
from .estimator import Estimator, Transformer


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor(Estimator):
    """Base class of the classifiers and regressors. Its state is a `Model` or a `Stream`."""

    alpha: Any = "auto"
    solver: str = "auto"
    fit_intercept: bool = True
    keep_statistics: bool | str = "auto"
    forgetting_factor: float = 1.0
    validation: str = "auto"
    effort: str = "balanced"
    time_limit: float | None = None
    verbose: bool | str = "auto"

    _transformer: ClassVar[type[Transformer]]
    # The parameter values that `_config_of_updates` last saw, and the config that it read.
    _last_config = ((), None)  # type: tuple[tuple[Any, ...], Config | None]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Draw the hidden layer, solve for the output layer, and return self.

        Rows with one label in `groups` are never split between training and validation.
        """

        def fit_state(config: Config) -> Model:
            """Return the fitted model. For Dask input, the fit runs on a worker."""
            is_warm = config.warm_start and self.__sklearn_is_fitted__()
            data = Data(X, y, sample_weight, groups)
            previous_model = self._solved() if is_warm else None
            job = partial(fit_model, config, data, previous_model)
            return run_on_a_worker(job) if is_dask(X) else job()

        return self._start_afresh(fit_state)

    def prepare(self, X: Any) -> Self:
        """Fix the hidden layer and its scaling from a sample of rows, and return self.

        All earlier learning is forgotten. Copies of a prepared model can learn apart, and be
        merged.
        """
        return self._start_afresh(lambda config: Stream.prepare(config, Data(X)))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, after `prepare`, `fit` or earlier chunks, and return self.

        Without those, it prepares from this chunk. Labels may first appear in any chunk; any in
        `classes` are in `classes_` even before they do.
        """

        data = Data(X, y, sample_weight)
        with self._writing():
            if self.__sklearn_is_fitted__():
                config = self._config_of_updates()
                state = self._state
            else:
                config = self._config()
                state = Stream.prepare(config, data)
            self._state = operations.learn(config, state, data, classes)
        return self

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take out rows that were learned, given as they were then, and return self."""
        data = Data(X, y, sample_weight)
        return self._start_afresh(lambda config: operations.forget(config, self._fitted(), data))

    def merge(self, other: "Predictor") -> Self:
        """Add all that another copy of the same prepared model has learned, and return self.

        `other` is not changed. A file that this model was loaded from, or has merged already, is
        refused.
        """
        if type(other) is not type(self):
            raise ValueError(f"{type(self).__name__} cannot merge with {type(other).__name__}")
        with self._writing():
            self._check_files(other)
            self._update(lambda config: operations.merge(config, self._fitted(), other._fitted()))
            self._files |= other._files
        return self

    def _check_files(self, other: "Predictor") -> None:
        """Raise if either model is a file that the other includes. Warn if both include a third."""
        shared_files = self._files & other._files
        if not shared_files:
            return
        if shared_files & {operations.fingerprint(model._fitted()) for model in (self, other)}:
            raise ValueError(
                "One of these models has the other's file already, so its rows would count twice"
            )
        warnings.warn("Both models have the rows of one file, which now count twice.", stacklevel=3)

    def _was_saved(self, state: Model | Stream, statistics: bool | str) -> None:
        """Remember a file of sums, so that it is not merged with a later one of this model."""
        fingerprint = operations.fingerprint(state) if statistics == "sums" else None
        if fingerprint:
            with self._writing():
                self._files |= {fingerprint}

    def predict(self, X: Any) -> Array:
        """Return each row's class or targets, in the form that y had."""
        model = self._solved()
        return self._apply(model.predict, model.encoding, X)

    def predict_contributions(self, X: Any) -> Any:
        """Return how much each column moves each row's score, as (rows, columns + 1).

        The last column is the baseline, and a row sums to the prediction; or for classes and
        counts, to the score before its link. Several outputs get a last axis. For series, the
        columns are each channel's steps in turn. A linear model of wide sparse input gives a
        sparse matrix, or a list of them.
        """
        model = self._solved()
        return self._apply(partial(contributions, model), model.encoding, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor, on X and y."""
        return self._score(self.predict(X), y, sample_weight)

    @property
    def features_(self) -> Transformer:
        """Return the hidden layer as a fitted transformer."""
        state = self._fitted()
        transformer = self._transformer()
        attribute_names = vars(self).keys() - {"n_rules", "additive"}
        shared_names = transformer.get_params().keys() & attribute_names
        transformer.set_params(**{name: getattr(self, name) for name in shared_names})
        if "n_neurons" in shared_names:
            transformer.set_params(n_neurons=0, activation="relu")
        for block in state.features.blocks:
            transformer.set_params(**block.parameters, precision=state.features.precision)
        transformer._state = Mapping(state.encoding, state.features)
        return transformer

    @property
    def feature_importances_(self) -> Array:
        """Return each column's share of how much the predictions change when it is redrawn."""
        return self._solved().importances(read_resources(self)).copy()

    @property
    def history_(self) -> list[dict[str, Any]]:
        """Return a dict for each stage of the fit, with its name, validation loss and time."""
        return [record._asdict() for record in self._solved().history]

    @property
    def alpha_(self) -> float:
        """Return the penalty that the fit used."""
        return self._solved().solution.alpha

    @property
    def solver_(self) -> str:
        """Return the name of the solver that the fit used."""
        return self._solved().solution.route

    @property
    def validation_(self) -> str:
        """Return how the validation rows were chosen: "random", "time" or "groups"."""
        return self._solved().validation

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        """Return the repr, without the settings that `fastelm.fit` chose and nobody has changed."""
        recipe = vars(self).get("_recipe")
        if not recipe:
            return super().__repr__(N_CHAR_MAX)
        defaults = type(self)().get_params() | recipe
        reprs = {name: repr(value) for name, value in self.get_params().items()}
        changed = (f"{name}={text}" for name, text in reprs.items() if text != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def _config_of_updates(self) -> Config:
        """Return the config, which is read again only if a parameter may have changed."""
        last_values, config = self._last_config
        current_values = tuple(map(vars(self).get, self.__dataclass_fields__))
        if config is None or not all(map(operator.is_, last_values, current_values)):
            config = self._config()
            are_immutable = all(
                value is None or isinstance(value, str | Number) for value in current_values
            )
            # A mutable value can change and keep its identity, so its config is not cached.
            cached_config = config if are_immutable else None
            self._last_config = current_values, cached_config
        return config

    def _solved(self) -> Model:
        """Return the fitted model, solving a stream first if it has no current solution."""
        state = self._fitted()
        if isinstance(state, Model):
            return state
        if state.summary.coding is None:
            raise NotFittedError(f"This {type(self).__name__} has no rows yet: call partial_fit.")
        return state.model_if_solved or state.solved(read_resources(self))

    def _to_save(self, statistics: bool | str) -> Model | Stream:
        """Return the state to write, with or without its statistics as `save` describes."""
        state = self._fitted()
        if parameters.is_auto(statistics):
            if isinstance(state, Stream) or state.is_updated or state.features.is_sparse:
                return state
            statistics = self.keep_statistics is True and bool(state.summary or state.curvature)
        if isinstance(statistics, str):
            parameters.one_of("statistics", statistics, ("auto", "sums"))
            return operations.without_row_inputs(state, read_resources(self))
        if not parameters.flag("statistics", statistics):
            return replace(self._solved(), summary=None, curvature=None)
        can_keep_learning = state.summary or state.features.is_sparse or state.curvature
        if not can_keep_learning:
            raise ValueError("This model has kept no statistics: fit it with keep_statistics=True.")
        return state

    def _score(self, predicted: Any, y: Any, sample_weight: Any) -> float:
        """Return the accuracy or the R² of predictions that are already made."""
        predicted = on_host(predicted)
        weights = read_sample_weight(sample_weight, len(predicted))
        if self._task == "classification":
            return accuracy(y, predicted, weights)
        y = read_responses(y, len(predicted), None, centre=False)[0]
        return r2_score(y, predicted, sample_weight=weights)


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Predictor):
    """Base class of the classifiers, which adds scores, probabilities and class weights."""

    class_weight: Any = None

    _task = "classification"
    score = Predictor.score

    def decision_function(self, X: Any) -> Array:
        """Return scores fitted to ±1, or log-odds: a column for each class, or for two a vector."""
        model = self._solved()
        return self._apply(model.decision_function, model.encoding, X)

    def predict_proba(self, X: Any) -> Array:
        """Return class probabilities, calibrated on out-of-sample scores of the training rows."""
        model = self._solved()
        return self._apply(model.probabilities, model.encoding, X)

    @property
    def classes_(self) -> Array:
        """Return the class labels."""
        return self._solved().labels.classes.copy()

    @property
    def coef_(self) -> Array:
        """Return the output weights, as (outputs, features)."""
        return self._solved().solution.network.coef.T.copy()

    @property
    def intercept_(self) -> Array:
        """Return the intercept of each output."""
        return self._solved().solution.network.intercept.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, Predictor):
    """Base class of the regressors, which adds prediction intervals and quantiles."""

    _task = "regression"
    score = Predictor.score

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return lower and upper bounds that hold the fraction `coverage` of the targets.

        Each is shaped like a prediction. The coverage holds on average over rows like the training
        rows, and for each output separately.
        """
        if not parameters.positive("coverage", coverage) < 1:
            raise ValueError(f"coverage must be between 0 and 1, not {coverage!r}")
        model = self._solved()
        bounds = self._apply(partial(model.interval, coverage), model.encoding, X)
        return bounds[:, 0], bounds[:, 1]

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Return the values that each row's target stays below, with these probabilities.

        They are (rows, quantiles), with a last axis for the outputs if y was 2-D. They are
        calibrated as the intervals are, and follow noise that is skewed.
        """
        levels = parameters.probabilities("quantiles", quantiles)
        model = self._solved()
        return self._apply(partial(model.quantiles, levels), model.encoding, X)

    @property
    def coef_(self) -> Array:
        """Return the output weights, as (outputs, features), or (features,) if y was 1-D."""
        model = self._solved()
        coef = model.solution.network.coef.T.copy()
        return coef[0] if model.responses.flat else coef

    @property
    def alphas_(self) -> Array:
        """Return the penalty of each output."""
        model = self._solved()
        alphas = model.solution.alphas
        if alphas is None:
            return np.full(model.coding.width, model.solution.alpha)
        return alphas.copy()

    @property
    def intercept_(self) -> Array | float:
        """Return the intercept of each output, or a scalar if y was 1-D."""
        model = self._solved()
        intercept = model.solution.network.intercept + model.responses.shift
        return intercept[0] if model.responses.flat else intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
