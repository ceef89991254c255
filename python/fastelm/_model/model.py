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
    def slopes(self) -> Array:
        return calibration.fit_slopes(self.solution.out_of_sample, self.labels)

    def scores(self, backend: Backend, rows: Rows) -> Array:
        return self.solution.network.scores(backend, rows, extrapolate=self.extrapolates)

    def predict(self, backend: Backend, rows: Rows) -> Array:
        return self.coding.decode(self.scores(backend, rows))

    def decision_function(self, backend: Backend, rows: Rows) -> Array:
        scores = self.scores(backend, rows)
        return scores[:, 0] if self.coding.width == 1 else scores

    def probabilities(self, backend: Backend, rows: Rows) -> Array:
        return calibration.probabilities(self.scores(backend, rows), self.slopes, self.labels)

    def staged_predict(self, backend: Backend, rows: Rows) -> Iterator[Array]:
        stages = self.stages
        for run in runs(len(stages.coef), _STAGED_COLUMNS // self.coding.width):
            coef, intercept = stages.coef[run], stages.intercept[run]
            network = Network(self.features, np.hstack(list(coef)), intercept.ravel())
            scores = network.scores(backend, rows, extrapolate=self.extrapolates)
            yield from map(self.coding.decode, np.hsplit(scores, len(coef)))


Method = Callable[[Backend, Rows], Array]


def apply(method: Method, encoding: Encoding, X: Any, resources: Resources, owner: str) -> Any:
    """``method`` of X's rows, as the kind of array that X is. For a Dask collection it is lazy."""
    backend, source = resources.open(X), Source(X)
    encoding.check(source, owner)
    if source.partitions is not None:
        return map_partitions(partial(_on_partition, method, encoding, resources), source)
    return like(X, method(backend, Rows(source, encoding)))


def _on_partition(
    method: Method, encoding: Encoding, resources: Resources, source: Source
) -> Array:
    return method(resources.open(), Rows(source, encoding))
