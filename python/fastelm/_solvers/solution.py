"""What every solver takes and returns."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from .._design.dataset import Dataset
from .._design.design import Design
from .._design.holdout import OutOfSample
from .._features.feature_map import Extent
from .._features.network import Network
from .._record import Fields, Record
from .._types import Array


@dataclass(frozen=True, eq=False)
class Stages:
    """The read-out of each stage of a cascade, in terms of the features alone."""

    coef: Array  # (stages, features, outputs)
    intercept: Array  # (stages, outputs)


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted network, with the alpha and route that gave it, and its validation scores."""

    network: Network
    alpha: float
    route: str
    out_of_sample: OutOfSample
    stages: Stages | None = None
    alphas: Array | None = None  # of each output, if some did not take `alpha`
    loss: str = "squared"


class Validation(NamedTuple):
    """The alpha that the validation rows chose, and their scores at it."""

    alpha: float
    alphas: Array | None = None  # of each output, if `alpha` does not suit them all
    held: OutOfSample | None = None  # None if the solve is to find these itself

    def by_alpha(self) -> list[tuple[float, Array | slice]]:
        """Return each alpha with its outputs. The first is for all, and the others override it."""
        if self.alphas is None:
            return [(self.alpha, slice(None))]
        others = set(self.alphas.tolist()) - {self.alpha}
        overrides = [(alpha, np.flatnonzero(self.alphas == alpha)) for alpha in others]
        return [(self.alpha, slice(None)), *overrides]


class Solver(Protocol):
    """A loss and a way to minimise it."""

    kind: ClassVar[str]  # its name in a model file

    @property
    def needs_rows(self) -> bool:
        """Return whether it needs the rows themselves, and not only their statistics."""

    def plan(self, data: Dataset, extent: Extent, precision: str) -> object:
        """Check before any work that the solve fits in memory, and raise MemoryError if not.

        What it returns is for the solver's own use.
        """

    @property
    def fixed_alpha(self) -> float | None:
        """Return the alpha that the caller fixed, or None if there is one to choose."""

    def solve(self, design: Design, validation: Validation | None = None) -> Solution:
        """Fit the design's targets. If `validation` is given, take alpha from it, with no
        search."""

    def write(self) -> Fields:
        """Return the fields that describe this solver in a model file."""

    @classmethod
    def read(cls, record: Record) -> Self:
        """Return the solver that `write` described."""
