"""Learning from rows that come a chunk at a time, or on other machines."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from .._backend import Backend, open_backend
from .._backend.threads import serial_blas
from .._features.base import FeatureMap
from .._features.sample import InputSample
from .._input import parameters
from .._input.memory import MemoryLimit
from .._input.rows import Rows, spread
from .._input.schema import Schema
from .._input.targets import Labels, Responses, read_labels
from .._solvers.plan import Planner, triangle_bytes
from .._statistics.stream import Stream
from .._statistics.training import Job
from .._types import Array
from .model import Model
from .predictors import Predictor

_ROWS_TO_SCALE, _ROWS_TO_ROUND = 8, 256  # the least that say enough of the data
_SATURATION_MEMORY = 256  # rows
_OFTEN = 0.01  # of the features


@dataclass(frozen=True, eq=False)
class Streaming:
    """The state of an estimator whose solve waits until a result is asked for."""

    schema: Schema
    stream: Stream
    declared: Array | None = None  # classes that stay even if no row has them
    saturation: float = 0.0  # the share of recent features that were beyond their range
    solved: list[Model] = field(default_factory=list, init=False, repr=False)

    @property
    def features(self) -> FeatureMap:
        return self.stream.features


class StreamingPredictor(Predictor):
    def prepare(self, X: Any) -> Self:
        """Fix the hidden layer and its scaling from a sample of rows, and forget all learning.

        Copies of a prepared model can learn apart, and be merged.
        """
        return self._adopt(self._prepared_from(*self._open_afresh(X)))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, after `prepare`, `fit` or earlier chunks.

        Without those, it prepares from this chunk. Labels may first appear in any chunk; any in
        `classes` are in `classes_` even before they do.
        """
        if self.__sklearn_is_fitted__():
            state, (backend, rows) = self._streaming(), self._open_like_fit(X)
        else:
            backend, rows, schema = self._open_afresh(X)
            state = self._prepared_from(backend, rows, schema)
        job = self._chunk(backend, rows, y, sample_weight).augmented(state.schema.augment)
        declared = state.declared
        if classes is not None and isinstance(job.coding, Responses):
            raise ValueError("classes is for classifiers: give sample_weight by name")
        if isinstance(job.coding, Labels) and not job.coding.multilabel:
            if classes is not None:
                given = read_labels(list(classes), len(classes))[1].classes
                declared = given if declared is None else np.union1d(declared, given)
            if declared is not None:
                job.coding = job.coding.union(Labels(declared, multilabel=False))
        if _weighs_nothing(job):
            return self._adopt(replace(state, declared=declared))
        stream = state.stream
        if (factor := self._forgetting_factor()) != stream.forgetting_factor:
            stream = replace(stream.settled(backend), forgetting_factor=factor)
        stream = stream.added(job)
        return self._adopt(Streaming(state.schema, stream, declared, _watch_saturation(state, job)))

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take out rows that were learned, given as they were then."""
        state = self._streaming()
        if state.stream.forgetting_factor != 1:
            raise ValueError(
                "forget cannot know what weight a row has left under a forgetting_factor"
            )
        job = self._chunk(*self._open_like_fit(X), y, sample_weight).augmented(state.schema.augment)
        return (
            self
            if _weighs_nothing(job)
            else self._adopt(replace(state, stream=state.stream.without(job)))
        )

    def merge(self, other: "StreamingPredictor") -> Self:
        """Add all that another copy of the same prepared model has learned. It is not changed."""
        if type(other) is not type(self):
            raise ValueError(f"{type(self).__name__} cannot merge with {type(other).__name__}")
        ours, theirs = self._streaming(), other._streaming()
        if vars(ours.schema) != vars(theirs.schema) or not ours.features.equals(theirs.features):
            raise ValueError(
                "These models have different feature maps, so their statistics do not add. "
                "Prepare one model, and give each part of the data a copy of it."
            )
        declared = [each.declared for each in (ours, theirs) if each.declared is not None]
        stream = ours.stream.merged(theirs.stream, open_backend(self.device, None, self.n_jobs))
        return self._adopt(
            replace(
                ours,
                stream=stream,
                declared=np.unique(np.concatenate(declared)) if declared else None,
            )
        )

    def set_params(self, **params: Any) -> Self:
        """A stream is solved again, with the new parameters, when a result is next asked for."""
        if self.__sklearn_is_fitted__() and isinstance(self._mapped(), Streaming):
            self._adopt(replace(self._mapped()))
        return super().set_params(**params)

    def _fitted(self) -> Model:
        state = self._mapped()
        if isinstance(state, Model):
            return state
        if state.stream.coding is None:
            raise NotFittedError(f"This {type(self).__name__} has no rows yet: call partial_fit.")
        if not state.solved:
            backend = open_backend(self.device, None, self.n_jobs)
            with serial_blas():
                training = state.stream.training(backend, state.declared)
                training.memory = self._memory(backend)
                solution = self._stream_solver(state.features).solve(training)
            state.solved.append(Model(state.schema, training.coding, solution))
        return state.solved[0]

    def _state_to_save(self, statistics: bool | str) -> Model | Streaming:
        state = self._mapped()
        if parameters.is_auto(statistics):
            statistics = isinstance(state, Streaming) or self.keep_statistics is True
        if not parameters.flag("statistics", statistics):
            return replace(self._fitted(), stream=None)
        if isinstance(state, Model) and state.stream is None:
            raise ValueError("This model has kept no statistics: fit it with keep_statistics=True.")
        return state

    def _streaming(self) -> Streaming:
        state = self._mapped()
        if isinstance(state, Streaming):
            return state
        if state.stream is None:
            raise ValueError(
                "This model has no statistics of the rows that it was fitted on, so it cannot go "
                "on from them. Fit it with keep_statistics=True, and save it with statistics=True."
            )
        width = state.features.width  # a fit of few rows has needed no Gram matrix so far
        MemoryLimit.read(self.memory_limit).require(
            3 * triangle_bytes(width), f"A stream of {width:,} features"
        )
        return Streaming(state.schema, state.stream)

    def _chunk(self, backend: Backend, rows: Rows, y: Any, sample_weight: Any) -> Job:
        if getattr(self, "class_weight", None) == "balanced":
            raise ValueError("class_weight='balanced' needs all rows at once: give a stream a dict")
        targets = self._read_targets(y, rows.count, sample_weight, whole=False)
        return Job(backend, rows, *targets, self._verbosity(), self._memory(backend))

    def _second_pass(self) -> str | None:
        """The name of a parameter that needs one."""
        return None if self._ridge().solver in ("auto", "cholesky") else "solver"

    def _prepared_from(self, backend: Backend, rows: Rows, schema: Schema) -> Streaming:
        recipe, precision = self._stream_recipe(rows.shape), self._precision()
        if option := self._second_pass():
            raise ValueError(
                f"{option}={getattr(self, option)!r} needs a second pass over the rows, which a "
                "stream has not"
            )
        if precision == "auto":
            # A stream cannot be read again, so rounding must be known to be harmless beforehand.
            harmless = self._tolerates_rounding and rows.count >= _ROWS_TO_ROUND
            precision = (
                "int8"
                if harmless and self._forgetting_factor() == 1 and recipe.extent.can_round
                else "float64"
            )
        job = Job(
            backend,
            rows,
            np.zeros(0),
            Responses(np.zeros(1), True),
            None,
            memory=self._memory(backend),
        )
        needed = Planner(job, recipe.extent, precision).gram_bytes(triangles=3)
        job.memory.require(needed, f"A stream of {recipe.extent.width:,} features")
        if rows.count < _ROWS_TO_SCALE and self._scales_inputs():
            message = f"Only {rows.count} row(s) fix the inputs' scale: call prepare(X) with more."
            warnings.warn(message, stacklevel=3)
        if schema.encoding and () in schema.encoding.categories:
            name = (schema.names or [])[schema.encoding.categories.index(())]
            message = (
                f"No value of column {name!r} repeats in these rows, so the stream ignores it."
            )
            warnings.warn(message, stacklevel=3)
        with serial_blas():
            features = recipe.draw(backend, InputSample.of(backend, rows), precision)
        return Streaming(schema, Stream(features))


def _weighs_nothing(job: Job) -> bool:
    return job.weights is not None and not job.weights.any()


def _watch_saturation(state: Streaming, job: Job) -> float:
    if not state.features.saturates:
        return 0.0
    tile = state.features.encode(job.backend, job.rows, spread(job.rows.count, 64))
    share = float(np.mean(job.backend.to_host(tile.codes) == 127))
    saturation = state.saturation + (share - state.saturation) * min(
        job.rows.count / _SATURATION_MEMORY, 1
    )
    if saturation > _OFTEN >= state.saturation:
        warnings.warn(
            f"{saturation:.0%} of recent 8-bit features are beyond their prepared range: "
            "the stream has drifted. Prepare on rows like these, or use precision='float32'.",
            stacklevel=3,
        )
    return saturation
