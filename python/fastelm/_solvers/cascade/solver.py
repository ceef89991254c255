"""Fits a cascade.

Its stages feed on one another, so leave-one-out has no closed form: the penalty, the number of
stages and the probabilities all come from a cascade grown without some rows.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.holdout import Holdout, OutOfSample, ValidationRows, block_sums
from ..._features.blocks.dense import default_neurons
from ..._features.feature_map import Extent
from ..._features.network import Network
from ..._input.sampling import SAMPLE_ROWS
from ..._record import Fields, Record
from ..._types import Array
from ..penalty.alpha import Search
from ..penalty.paths import Path
from ..ridge import Ridge
from ..routes.route import Sizes
from ..solution import Solution, Stages, Validation
from ..systems.banded import BandedPrimal
from ..systems.primal import Primal
from .stages import StageSolver


class Trial(NamedTuple):
    """The validation results of a cascade that was fitted at one alpha."""

    alpha: float
    errors: Array  # (blocks of validation rows, stages)
    out_of_sample: OutOfSample  # of the stage that would predict: the last, or the best


@dataclass(frozen=True, eq=False)
class Cascade:
    """The `Solver` that fits a ridge for each stage in turn, on earlier stages' outputs too."""

    kind: ClassVar[str] = "cascade"
    needs_rows: ClassVar[bool] = False

    ridge: Ridge  # of each stage
    full: bool  # whether a stage gets all earlier outputs, or only the last
    n_neurons: int | None  # in each stage; None for the default
    kept: Stages | None = None  # earlier stages, which stay as they are
    near: float | None = None  # the penalty that suited fewer stages, to search from

    def stage_size(self, extent: Extent) -> int:
        """Return the number of neurons in each stage."""
        size = self.n_neurons or default_neurons(extent.fan_in, in_a_stage=True)
        if (extent.width - extent.fan_in) % size:
            raise ValueError("n_neurons cannot change during a stream")
        return size

    def plan(self, data: Dataset, extent: Extent, precision: str) -> int | None:
        """Return how many rows of HᵀH to hold at a time, or None for all of them.

        Raise MemoryError if even a band of one stage does not fit.
        """
        size = self.stage_size(extent)
        sizes = Sizes(data, extent, precision)
        memory = data.resources.memory
        columns = extent.width // size * data.coding.width
        # The read-outs, the validation rows' scores after each stage, and a stage's system.
        stage_values = columns * (4 * extent.width + 3 * SAMPLE_ROWS)
        stage_values += 4 * (extent.fan_in + columns) ** 2
        # A warm start needs the whole square, which is two triangles more.
        needed = sizes.gram_bytes(5 if self.kept else 3) + 8 * stage_values
        band = None
        if not memory.allows(needed) and not self.kept and self.ridge.keep_statistics is not True:
            # A row of the band and its copy, and a column of a tile, as factors and digits.
            row_bytes = 16 * extent.width + 24 * sizes.tile_rows
            needed = sizes.base + 8 * stage_values + row_bytes * (size + 2 * extent.fan_in)
            spare_bytes = max(int(memory.bytes - needed), 0)
            band = size * (1 + spare_bytes // (row_bytes * size))
        memory.require(needed, f"A cascade of {extent.width:,} features")
        return band

    @property
    def fixed_alpha(self) -> float | None:
        return self.ridge.fixed_alpha

    def solve(self, design: Design, validation: Validation | None = None) -> Solution:
        alpha, _, held = validation or self.trial(design, may_stop_early=False)
        assert held
        solver = self._stage_solver(design)
        coef = solver.solve(alpha, self._kept_coef(design))
        intercept = np.array([solver.system.network(stage).intercept for stage in coef])
        if self.kept:
            intercept[: len(self.kept.intercept)] = self.kept.intercept
        network = Network(design.features, coef[-1], intercept[-1])
        route = "svd" if solver.used_svd else "cholesky"
        return Solution(network, alpha, route, held, Stages(coef, intercept))

    def trial(self, design: Design, *, may_stop_early: bool) -> Trial:
        """Search for alpha on validation rows, and return the best trial.

        A cascade is scored after its last stage, or if it `may_stop_early`, after its best one.
        """
        left_out, validation_rows = design.holdout.split()
        with design.without(left_out) as rest:
            path = _CascadePath(
                self._stage_solver(rest), design.holdout, validation_rows, may_stop_early
            )
            if self.near is not None or isinstance(path.system, BandedPrimal):
                path.start = self.near or path.start
                path.reach = 10.0
            return path.trial(Search(path, self.ridge.alphas).best())

    def write(self) -> Fields:
        return {**self.ridge.write(), "full": self.full, "n_neurons": self.n_neurons}

    @classmethod
    def read(cls, record: Record) -> Self:
        n_neurons = record.count("n_neurons") if "n_neurons" in record else None
        return cls(Ridge.read(record), record.value("full", bool), n_neurons)

    def _stage_solver(self, design: Design) -> StageSolver:
        """Return the solver of the design's stages, on a banded system if memory is short."""
        features, intercept = design.features, self.ridge.fit_intercept
        band = None
        if not design.streamed:
            band = self.plan(design.data, features.extent, features.precision)
        system = BandedPrimal(design, intercept, band) if band else Primal(design, intercept)
        # Outputs are penalised as inputs to later stages, so real targets go in units of their
        # own deviation. Otherwise the fit would depend on the units of y.
        if design.data.coding.classifies:
            units = np.ones(design.data.coding.width)
        else:
            variances = system.target_variances
            units = np.sqrt(np.where(variances > 1e-300, variances, 1))
        size = self.stage_size(features.extent)
        return StageSolver(system, units, size, full=self.full, by_svd=self.ridge.route == "svd")

    def _kept_coef(self, design: Design) -> Array | None:
        """Return the coefficients of the kept stages, or None if there are none.

        They have zeros for the new neurons, which go between the old ones and the links.
        """
        if self.kept is None:
            return None
        coef, extent = self.kept.coef, design.features.extent
        n_old_neurons = coef.shape[1] - extent.fan_in
        n_added = extent.width - coef.shape[1]
        return np.insert(coef, [n_old_neurons] * n_added, 0, axis=1)


class _CascadePath(Path):
    """A path that fits a whole cascade at each alpha, and remembers the results."""

    per_decade = 1  # each alpha is a whole cascade

    def __init__(
        self,
        solver: StageSolver,
        holdout: Holdout,
        validation_rows: ValidationRows,
        may_stop_early: bool,
    ) -> None:
        super().__init__(solver.system, holdout, validation_rows)
        self._solver = solver
        self._may_stop_early = may_stop_early
        self._trials: dict[float, Trial] = {}

    def trial(self, alpha: float) -> Trial:
        """Return the validation results of the cascade at this alpha, which is fitted only once."""
        if alpha in self._trials:
            return self._trials[alpha]
        coef = self._solver.solve(alpha)
        scores = self.system.scores(self.validation_rows, np.hstack(list(coef)))
        scores = scores.reshape(len(scores), len(coef), -1) + self.system.mean
        losses = self.holdout.data.coding.losses(scores, self.truth.targets[:, None])
        errors = block_sums((losses / self._solver.units**2).sum(axis=2), self.truth.weights)
        stage = np.argmin(errors.sum(axis=0)) if self._may_stop_early else -1
        held = replace(self.truth, scores=scores[:, stage].copy())
        self._trials[alpha] = Trial(alpha, errors, held)
        return self._trials[alpha]

    def scores(self, alphas: Array, outputs: slice) -> Array:
        return np.stack([self.trial(a).out_of_sample.scores[:, outputs] for a in alphas], axis=1)
