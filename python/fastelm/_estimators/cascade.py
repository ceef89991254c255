"""Cascade ELM: a chain of small random layers, each trained on the outputs of those before."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend import Backend
from .._backend.arrays import like
from .._backend.layers import DenseLayer
from .._features.base import FeatureMap
from .._features.dense import DenseRecipe
from .._features.network import Network
from .._input import parameters
from .._input.rows import Rows
from .._input.schema import Schema
from .._input.targets import Labels
from .._solvers.cascade import Cascade
from .._solvers.solution import Solver, Stages
from .._statistics.training import Job
from .._types import Array
from .elm import RandomFeatures, RandomNeurons, layer_width
from .model import Model
from .predictors import Predictor
from .tasks import Classifier, Regressor

_MOST_STAGES, _MOST_NEURONS = 128, 4096  # that "auto" grows to
_MOST_FED = 512  # outputs into a stage of a full cascade, whose cost grows with their cube
_STREAM_STAGES = 16  # a stream's neurons are fixed before it is seen, so it cannot grow
_STAGED_COLUMNS = 128  # of scores computed in one pass


@dataclass(eq=False, repr=False, kw_only=True)
class CascadeNetwork(RandomNeurons, Predictor):
    topology: str = "full"
    n_stages: int | str = "auto"
    warm_start: bool = False

    _transformer = RandomFeatures

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each stage in turn."""
        model, stages = self._fitted(), self._stages()
        backend, rows = self._open_like_fit(X)
        step = max(_STAGED_COLUMNS // model.coding.width, 1)
        for start in range(0, len(stages.coef), step):
            coef, intercept = (
                stages.coef[start : start + step],
                stages.intercept[start : start + step],
            )
            network = Network(model.features, np.hstack(list(coef)), intercept.ravel())
            scores = network.scores(backend, rows, extrapolate=self._extrapolates())
            for stage_scores in np.hsplit(scores, len(coef)):
                yield like(X, model.coding.decode(stage_scores))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each stage in turn."""
        for predicted in self.staged_predict(X):
            yield self._judge(predicted, y, sample_weight)

    @property
    def n_stages_(self) -> int:
        return len(self._stages().coef)

    @property
    def n_neurons_(self) -> int:
        return len(self._fitted().features.layer.step) // self.n_stages_

    @property
    def features_(self) -> Any:
        """The neurons of all stages, and then the scaled inputs, as a fitted transformer."""
        features = super().features_
        return features.set_params(n_neurons=features.n_neurons_, direct_links=True)

    def _stages(self) -> Stages:
        solution = self._fitted().solution
        return solution.stages or Stages(
            solution.network.coef[None], solution.network.intercept[None]
        )

    def _recipe(self, shape: tuple[int, ...]) -> DenseRecipe:
        """Of one stage."""
        n_inputs = math.prod(shape)
        auto = layer_width(n_inputs) // (1 if self.topology == "shallow" else 16)
        return self._dense_recipe(n_inputs, self._neuron_count(auto), direct_links=True)

    def _is_warm(self) -> bool:
        warm = parameters.flag("warm_start", self.warm_start)
        return warm and self._topology() != "shallow" and self.__sklearn_is_fitted__()

    def _open_afresh(self, X: Any) -> tuple[Backend, Rows, Schema]:
        if self._is_warm():
            return *self._open_like_fit(X), self._mapped().schema
        return super()._open_afresh(X)

    def _learn(self, job: Job, schema: Schema) -> Model:
        growing = parameters.is_auto(self.n_stages)
        n_stages = 0 if growing else parameters.count("n_stages", self.n_stages)
        if self._topology() == "shallow":
            return super()._learn(job, schema)

        stage = self._recipe(job.rows.shape)
        cascade = self._cascade(stage.n_neurons)
        least = 1
        if self._is_warm():
            job, stage, cascade = self._continued(job, stage, cascade)
            least = self.n_stages_
        if growing:
            n_stages, alpha = self._grow(job, stage, cascade, least)
            cascade = replace(cascade, alphas=[alpha])
        elif n_stages < least:
            raise ValueError(
                f"warm_start cannot go from {least} stages down to n_stages={n_stages}"
            )
        recipe = replace(stage, n_neurons=n_stages * stage.n_neurons)
        return self._train(job, schema, recipe, cascade)

    def _topology(self) -> str:
        return parameters.one_of("topology", self.topology, ("shallow", "single", "full"))

    def _cascade(self, stage_size: int) -> Cascade:
        ridge, full = self._ridge(), self._topology() == "full"
        solver = parameters.one_of("a cascade's solver", ridge.solver, ("auto", "svd"))
        return Cascade(ridge.alphas, solver, ridge.fit_intercept, full, stage_size)

    def _stream_recipe(self, shape: tuple[int, ...]) -> DenseRecipe:
        stage = self._recipe(shape)
        if self._topology() == "shallow":
            return stage
        n_stages = (
            _STREAM_STAGES
            if parameters.is_auto(self.n_stages)
            else parameters.count("n_stages", self.n_stages)
        )
        return replace(stage, n_neurons=n_stages * stage.n_neurons)

    def _stream_solver(self, features: FeatureMap) -> Solver:
        if self._topology() == "shallow":
            return self._ridge()
        stage_size = self._recipe(self._mapped().schema.input_shape).n_neurons
        if len(features.layer.step) % stage_size:
            raise ValueError("n_neurons cannot change during a stream")
        return self._cascade(stage_size)

    def _grow(
        self, job: Job, stage: DenseRecipe, cascade: Cascade, least: int
    ) -> tuple[int, float]:
        """Doubles the stages on trial until the later half of them adds nothing."""
        most = min(_MOST_STAGES, _MOST_NEURONS // stage.n_neurons)
        if cascade.full:
            most = min(most, max(_MOST_FED // job.coding.width, 8))
        most = max(most, least, 2)
        n_stages = min(max(64 // stage.n_neurons, 8, 2 * least), most)
        while True:
            training = self._draw(
                job, replace(stage, n_neurons=n_stages * stage.n_neurons), cascade
            )
            trial = cascade.trial(training, may_stop_early=True)
            if trial.useful_stages <= n_stages // 2 or n_stages == most:
                return max(trial.useful_stages, least), trial.alpha
            n_stages, cascade = min(2 * n_stages, most), replace(cascade, near=trial.alpha)

    def _continued(
        self, job: Job, stage: DenseRecipe, cascade: Cascade
    ) -> tuple[Job, DenseRecipe, Cascade]:
        model = self._fitted()
        layer, coding = model.features.layer, model.coding
        assert isinstance(layer, DenseLayer)
        same_neurons = (stage.n_neurons, stage.activation) == (self.n_neurons_, layer.activation)
        if not same_neurons or self._precision() not in ("auto", layer.precision):
            raise ValueError("warm_start cannot change n_neurons, activation or precision")
        if coding.width != job.coding.width or (
            isinstance(coding, Labels)
            and isinstance(job.coding, Labels)
            and not np.array_equal(coding.classes, job.coding.classes)
        ):
            raise ValueError("warm_start needs the classes or outputs that y had before")
        alphas = cascade.alphas if cascade.alphas and len(cascade.alphas) == 1 else [self.alpha_]
        return (
            replace(job, coding=coding),
            replace(stage, kept=layer),
            replace(cascade, alphas=alphas, kept=self._stages()),
        )


@dataclass(eq=False, repr=False, kw_only=True)
class CascadeELMClassifier(CascadeNetwork, Classifier):
    """A cascade of ELMs, folded into one linear read-out that predicts as fast as a plain ELM.

    Each stage is a ridge regression on its own random neurons, the inputs, and what earlier stages
    output. The parameters below are its own; it shares the rest with `ELMClassifier`.

    Parameters
    ----------
    n_neurons : int or "auto"
        In each stage. "auto" is one for each input column, between 32 and 256.
    topology : "full", "single" or "shallow"
        A stage gets the outputs of all earlier stages, or of the last. "shallow" is one stage, by
        default as wide as an ELM.
    n_stages : int or "auto"
        "auto" adds stages until the error on held-out rows stops falling, up to 128 of them or
        4,096 neurons in all. With many outputs, a full cascade stops sooner.
    warm_start : bool
        Whether `fit` keeps the stages that are fitted, and adds to them.
    solver : "auto" or "svd"

    Attributes
    ----------
    n_stages_ : int
    coef_ : (outputs, n_stages_ * n_neurons_ + inputs)
    """


@dataclass(eq=False, repr=False, kw_only=True)
class CascadeELMRegressor(CascadeNetwork, Regressor):
    """A cascade of ELMs for one or several real targets. See `CascadeELMClassifier`."""
