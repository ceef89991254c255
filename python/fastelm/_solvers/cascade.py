"""Fits a cascade. Its stages feed on one another, so leave-one-out has no closed form: the penalty,
the number of stages and the probabilities all come from a cascade grown without some rows."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from .._features.base import Extent
from .._features.network import Network
from .._input.targets import Labels
from .._statistics.batch import Batch
from .._statistics.sums import Statistics
from .._statistics.training import Job, Training
from .._types import Array
from .plan import Planner
from .primal import SAMPLE_ROWS, Primal
from .solution import Solution, Stages
from .stages import StageSolver
from .system import OutOfSample

_HELD_OUT_SHARE = 5  # one row in so many
_LEAST_GAIN = 1e-3  # the share of the error that later stages must remove to be worth having


@dataclass(frozen=True, eq=False)
class Trial:
    alpha: float
    errors: Array  # after each stage
    out_of_sample: OutOfSample  # of the last stage

    @property
    def useful_stages(self) -> int:
        return int(np.argmax(self.errors <= (1 + _LEAST_GAIN) * self.errors.min())) + 1


@dataclass(frozen=True, eq=False)
class Cascade:
    alphas: list[float] | None
    solver: str
    fit_intercept: bool
    full: bool  # whether a stage gets all earlier outputs, or only the last
    stage_size: int
    kept: Stages | None = None  # earlier stages, which stay as they are
    near: float | None = None  # the penalty that suited fewer stages, to search from

    def plan(self, job: Job, extent: Extent, precision: str) -> None:
        columns = extent.width // self.stage_size * job.coding.width
        stages = 8 * (
            4 * extent.width * columns
            + 4 * (extent.links + columns) ** 2
            + 3 * SAMPLE_ROWS * columns
        )
        # A warm start needs the whole square, which is two triangles more.
        needed = Planner(job, extent, precision).gram_bytes(5 if self.kept else 3) + stages
        job.memory.require(needed, f"A cascade of {extent.width:,} features")

    def solve(self, training: Training) -> Solution:
        trial = self.trial(training, may_stop_early=False)
        solver = self._stage_solver(training, training.statistics())
        coef = solver.solve(trial.alpha, self._kept_coef(training))
        intercept = np.array([solver.system.network(each).intercept for each in coef])
        if self.kept:
            intercept[: len(self.kept.intercept)] = self.kept.intercept
        name = "svd" if solver.used_svd else "cholesky"
        return Solution(
            Network(training.features, coef[-1], intercept[-1]),
            trial.alpha,
            name,
            trial.out_of_sample,
            Stages(coef, intercept),
        )

    def trial(self, training: Training, *, may_stop_early: bool) -> Trial:
        """The best cascade by the error on held-out rows, after its last stage or its best one."""
        statistics, weights = training.statistics(), training.weights
        n_rows = training.rows.count if weights is None else int(np.count_nonzero(weights))
        n_rows = n_rows if training.has_all_rows else max(round(statistics.count), n_rows)
        held = training.sample(min(max(n_rows // _HELD_OUT_SHARE, 1), SAMPLE_ROWS))
        rest = statistics.copy()
        if len(held) < n_rows:
            rest.add(training.backend, held, sign=-1)
        solver = self._stage_solver(training, rest)
        system = solver.system
        grid = np.maximum(system.typical_diagonal * np.logspace(-10, 0, 11), system.least_alpha)
        alphas = self.alphas or np.unique(grid).tolist()
        attempt = cache(lambda i: _try(solver, alphas[i], held))

        def error(i: int) -> float:
            return attempt(i).errors.min() if may_stop_early else attempt(i).errors[-1]

        if self.near is None:
            return attempt(min(range(len(alphas)), key=error))
        at = int(np.argmin(np.abs(np.array(alphas) - self.near)))
        for step in (1, -1):
            while 0 <= at + step < len(alphas) and error(at + step) < error(at):
                at += step
        return attempt(at)

    def _stage_solver(self, training: Training, statistics: Statistics) -> StageSolver:
        system = Primal(training, statistics, self.fit_intercept)
        # Outputs are penalised as inputs to later stages, so real targets go in units of their
        # own deviation. Otherwise the fit would depend on the units of y.
        units = np.ones(training.coding.width)
        if not isinstance(training.coding, Labels):
            variances = system.target_squares / statistics.totals[-1]
            units = np.sqrt(np.where(variances > 1e-300, variances, 1))
        return StageSolver(
            system, units, self.stage_size, full=self.full, by_svd=self.solver == "svd"
        )

    def _kept_coef(self, training: Training) -> Array | None:
        """With zeros for the new neurons, which go between the old ones and the links."""
        if self.kept is None:
            return None
        coef = self.kept.coef
        neurons, added = len(coef) * self.stage_size, training.features.width - coef.shape[1]
        return np.insert(coef, [neurons] * added, 0, axis=1)


def _try(solver: StageSolver, alpha: float, held: Batch) -> Trial:
    backend, centring = solver.system.backend, solver.system.centring
    coef = solver.solve(alpha)
    scores = centring.times(backend, held.tile, np.hstack(list(coef))).reshape(
        len(held), len(coef), -1
    )
    scores += centring.targets
    errors = np.average(((scores - held.targets[:, None]) ** 2).sum(axis=2), 0, held.row_weights)
    return Trial(alpha, errors, OutOfSample(scores[:, -1].copy(), held.targets, held.row_weights))
