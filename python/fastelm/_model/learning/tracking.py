"""Keeps a stream solved while small chunks and predictions take turns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._backend.threads import serial_blas
from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._input.targets import Labels
from ..._solvers.online import OnlineFactor
from ..._solvers.ridge import Ridge
from ..model import Model

_FEATURES_A_ROW = 32  # with a chunk of more rows than this allows, a new factor is as quick
_LEAST_WIDTH = 64  # a narrower stream is solved afresh in about a millisecond
_MOST_UNASKED = 64  # chunks after which nothing was asked: the rest would be wasted too
_MOST_ROTATIONS = 4096  # before a new factor, so that rounding does not add up


@dataclass(frozen=True, eq=False)
class Tracker:
    """Its alpha and its judges' scores are those of the last full solve."""

    model: Model
    spare_rows: float  # that may come or go before the next full solve
    factor: OnlineFactor | None = None
    rotations: int = 0
    unasked: int = 0

    @classmethod
    def of(cls, model: Model, solver: object, rows: float) -> "Tracker | None":
        solution = model.solution
        if (
            not isinstance(solver, Ridge)
            or solution.route != "cholesky"
            or solution.alphas is not None
        ):
            return None
        spare = rows if solver.fixed_alpha else rows / 2
        return cls(model, spare) if model.features.width >= _LEAST_WIDTH else None

    def takes(self, chunk: Dataset) -> bool:
        coding, count = self.model.coding, chunk.rows.count
        small = count <= min(self.model.features.width / _FEATURES_A_ROW, self.spare_rows)
        if not small or self.unasked >= _MOST_UNASKED or chunk.backend is not chunk.backend.host:
            return False
        return not isinstance(coding, Labels) or coding.union(chunk.coding) is coding

    def updated(self, chunk: Dataset, sign: int, fading: float) -> "Tracker":
        """With no factor if it needs a new one."""
        factor, count = self.factor if self.rotations < _MOST_ROTATIONS else None, chunk.rows.count
        if factor:
            codes = self.model.features.encode(chunk.backend, chunk.rows, slice(None)).joined(
                chunk.backend
            )
            weights = sign * chunk.row_weights(slice(None))
            targets = np.where(weights[:, None], self.model.coding.encode(chunk.y), 0)
            factor = factor.updated(codes, targets, weights, fading)
        return Tracker(
            self.model, self.spare_rows - count, factor, self.rotations + count, self.unasked + 1
        )

    def refactored(
        self, design_of: Callable[[], Design], ridge: Ridge, fading: float
    ) -> "Tracker | None":
        with serial_blas():
            design, alpha = design_of(), self.model.solution.alpha
            if design.data.coding.width != self.model.coding.width:
                return None
            factor = OnlineFactor.of(design, ridge.fit_intercept, alpha, fading < 1)
        return replace(self, factor=factor, rotations=0) if factor else None

    def solved(self) -> "Tracker":
        assert self.factor
        factor = self.factor.solved()
        model = replace(self.model, solution=replace(self.model.solution, network=factor.network))
        if isinstance(model.coding, Labels) and "pieces" in vars(self.model):
            vars(model)["pieces"] = self.model.pieces  # the judges are the same
        return Tracker(model, self.spare_rows, factor, self.rotations)
