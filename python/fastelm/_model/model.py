"""What a fit produces. It never changes, so any number of threads may use it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._backend import Backend
from .._backend.arrays import like
from .._design.summary import Summary
from .._features.concat import Concat
from .._features.network import Network
from .._input.cluster import map_partitions
from .._input.encoding import Encoding
from .._input.resources import Resources
from .._input.rows import Rows
from .._input.sampling import runs
from .._input.source import Source
from .._input.targets import Coding, Labels, Responses
from .._solvers import calibration
from .._solvers.solution import Solution, Stages
from .._types import Array
from .bounds import Bounds

_STAGED_COLUMNS = 128  # of scores from one pass: they then take about as long as its features


@dataclass(frozen=True, eq=False)
class Mapping:
    """A fitted transformer."""

    encoding: Encoding
    features: Concat


@dataclass(frozen=True, eq=False)
class Model:
    encoding: Encoding
    coding: Coding
    solution: Solution
    extrapolates: bool  # whether rows that saturate the codes are scored in floating point
    summary: Summary | None = None  # what it needs to learn from more rows, if that was kept
    bounds: Bounds | None = None
    validation: str = "random"
    knots: Array | None = None  # of the calibration; None to choose them from the scores

    @property
    def features(self) -> Concat:
        return self.solution.network.features

    @property
    def labels(self) -> Labels:
        assert isinstance(self.coding, Labels)
        return self.coding

    @property
    def responses(self) -> Responses:
        assert isinstance(self.coding, Responses)
        return self.coding

    @property
    def stages(self) -> Stages:
        network = self.solution.network
        return self.solution.stages or Stages(network.coef[None], network.intercept[None])

    @cached_property
    def pieces(self) -> calibration.Pieces:
        held, labels = self.solution.out_of_sample, self.labels
        knots = calibration.choose_knots(held, labels) if self.knots is None else self.knots
        return calibration.fit_pieces(held, labels, knots)

    def scores(self, backend: Backend, rows: Rows) -> Array:
        return self._scores(self.solution.network, backend, rows)

    def predict(self, backend: Backend, rows: Rows) -> Array:
        return self.coding.decode(self.scores(backend, rows))

    def decision_function(self, backend: Backend, rows: Rows) -> Array:
        scores = self.scores(backend, rows)
        return scores[:, 0] if self.coding.width == 1 else scores

    def probabilities(self, backend: Backend, rows: Rows) -> Array:
        return calibration.probabilities(self.scores(backend, rows), self.pieces, self.labels)

    def staged_predict(self, backend: Backend, rows: Rows) -> Iterator[Array]:
        stages = self.stages
        for run in runs(len(stages.coef), _STAGED_COLUMNS // self.coding.width):
            coef, intercept = stages.coef[run], stages.intercept[run]
            network = Network(self.features, np.hstack(list(coef)), intercept.ravel())
            scores = self._scores(network, backend, rows)
            yield from map(self.coding.decode, np.hsplit(scores, len(coef)))

    def _scores(self, network: Network, backend: Backend, rows: Rows) -> Array:
        if self.bounds is None:
            return network.scores(backend, rows, extrapolate=self.extrapolates)
        scores = self.bounds.scores(network, backend, rows, self.extrapolates)
        if (ends := self.bounds.score_ends(self.coding)) is None:
            return scores
        return scores.reshape(rows.count, -1, self.coding.width).clip(*ends).reshape(scores.shape)


Method = Callable[[Backend, Rows], Array]


def apply(method: Method, encoding: Encoding, X: Any, resources: Resources, owner: str) -> Any:
    """``method`` of X's rows, as the kind of array that X is. For a Dask collection it is lazy."""
    backend, source = resources.open(X), encoding.admit(Source(X, resources.memory), owner)
    if source.partitions is not None:
        return map_partitions(partial(_on_partition, method, encoding, resources), source)
    return like(X, method(backend, Rows(source, encoding)))


def _on_partition(
    method: Method, encoding: Encoding, resources: Resources, source: Source
) -> Array:
    return method(resources.open(), Rows(source, encoding))
