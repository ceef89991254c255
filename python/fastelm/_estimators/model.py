"""Everything that a fit produces."""

from dataclasses import dataclass
from functools import cached_property

from .._features.base import FeatureMap
from .._input.schema import Schema
from .._input.targets import Coding, Labels
from .._solvers import calibration
from .._solvers.solution import Solution
from .._statistics.stream import Stream
from .._types import Array


@dataclass(frozen=True, eq=False)
class Model:
    """An estimator swaps one in only when it is complete, so a failed fit changes nothing."""

    schema: Schema
    coding: Coding
    solution: Solution
    stream: Stream | None = None  # what it needs to learn from more rows, if that was kept

    @property
    def features(self) -> FeatureMap:
        return self.solution.network.features

    @cached_property
    def slopes(self) -> Array:
        assert isinstance(self.coding, Labels)
        return calibration.fit_slopes(self.solution.out_of_sample, self.coding)
