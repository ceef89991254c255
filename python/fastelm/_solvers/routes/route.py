"""A route is one way to solve a ridge problem. It states its own time and memory."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..._backend import Triangle
from ..._backend.base import BLOCK
from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.holdout import max_validation_rows
from ..._features.drawing.sample import MIN_SAMPLED_ROWS
from ..._features.feature_map import Extent
from ..solution import Solution, Validation

_MAX_KEPT_BYTES = 256 << 20  # of statistics in a model, unless they are asked for: 8,000 features


@dataclass(frozen=True)
class Objective:
    """What the caller asked of the solve of ``Σ wᵢ ‖yᵢ − intercept − hᵢ β‖² + alpha ‖β‖²``."""

    alphas: list[float] | None = None  # the candidates, or None for a free search
    route: str = "auto"
    fit_intercept: bool = True
    keep_statistics: bool | str = False
    # The largest system to diagonalise for alpha. That costs about 18 Cholesky factorisations,
    # which at this size is a quarter of a second.
    max_diagonalised_width: int = 1024

    @property
    def fixed_alpha(self) -> float | None:
        """Return the only candidate for alpha, or None if there is a choice."""
        return self.alphas[0] if self.alphas and len(self.alphas) == 1 else None


class Cost(NamedTuple):
    """The memory and time that a route expects to take."""

    bytes: float  # an upper estimate of the least that the route can work in
    operations: float  # in int8; infinite for a last resort


class Sizes:
    """The sizes of a problem, which are known before its features are drawn.

    `base` is the memory, in bytes, that a fit needs on any route.
    """

    def __init__(self, data: Dataset, extent: Extent, precision: str) -> None:
        self.data = data
        self.extent = extent
        self.memory = data.resources.memory
        self.rows = data.rows.count
        self.width = extent.width
        self.outputs = data.coding.width
        self.code_bytes = np.dtype(precision).itemsize
        self.row_bytes = extent.row_bytes(precision)
        self.tile_rows = min(self.rows, extent.tile_rows(data.backend, precision, self.outputs))

        # A tile and two packings of twice its size; links and targets, with their copies.
        tile = self.tile_rows * (
            5 * self.row_bytes + 160 * extent.float64_width + 25 * self.outputs
        )
        # A piece of the input as it is read and as it is encoded, and the sample of the rows.
        inputs = 4 * min(self.rows * data.rows.size * 8, data.backend.piece_bytes)
        if len(data.rows.shape) == 2:  # however long series are, the sample has a few dozen, twice
            inputs += 8 * data.rows.size * (2 * min(self.rows, MIN_SAMPLED_ROWS) + 48)
        vectors = 8 * self.width * (16 + 12 * self.outputs)
        scores = 6 * 8 * min(self.rows, max_validation_rows(self.outputs)) * self.outputs
        # Weights, a packed copy, and another in float32 to calibrate with.
        weights = extent.weights * (8 + 2 * self.code_bytes)
        self.base = data.per_row_state_bytes + weights + inputs + tile + vectors + scores

    def gram_bytes(self, triangles: int) -> float:
        """Return the bytes of a fit that holds so many triangles the size of HᵀH.

        That includes three panels for the factorisation to work in.
        """
        triangle_bytes = self.data.backend.triangle_bytes(self.width)
        return self.base + triangles * triangle_bytes + 3 * 8 * BLOCK * self.width


class Route(Protocol):
    """One way to solve a ridge problem."""

    name: str  # its value of ``solver=``
    automatic: bool  # whether ``solver="auto"`` considers it
    needs_rows: bool  # False if it works from the statistics, and so leaves them to be kept

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        """Estimate the memory and time that this route takes for a problem of these sizes."""

    def validate(self, design: Design, sizes: Sizes, objective: Objective) -> Validation:
        """Choose alpha, and return it with any validation scores that the choice gave."""

    def solve(
        self, design: Design, sizes: Sizes, objective: Objective, validation: Validation
    ) -> Solution:
        """Return the ridge solution of all the outputs at `validation.alpha`."""


def keeps_statistics(setting: bool | str, width: int) -> bool:
    """Return whether a model of this width keeps its sums under ``keep_statistics=setting``."""
    if setting is True:
        return True
    return bool(setting) and 8 * Triangle.elements(width, BLOCK) <= _MAX_KEPT_BYTES
