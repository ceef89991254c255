"""The ridge system of a sample of the rows, which chooses alpha and preconditions the whole."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..._backend.layers import SMALL_CODE
from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.holdout import Split
from ..._design.statistics import Batch, Moments, Statistics
from ..._features.concat import Tile
from ..._input.sampling import row_numbers, sample_rows
from ..._types import Array
from ..penalty.alpha import Search, validate
from ..penalty.paths import HeldOutPath
from ..routes.route import Objective
from ..solution import Validation
from .dual import Dual
from .primal import ROUGH_NOISE, RoughPrimal
from .system import Centring, Factor, System

COARSE_WIDTH = 2048  # from here the sample's Gram matrix is much of a fit, and takes small codes
_COARSENING = 128 // SMALL_CODE
_MISJUDGED = 2  # a column's variance in the sample, against all rows: beyond this, it is a rare one
_PILOT = 1024  # columns whose pivots stand for all: a 64th of the work at the usual widths
_SHRINKAGE = 0.4  # pivots, times the features over the rows: from 0.4 to 1 all save a pass or two

Operator = Callable[[Array], Array]


class Preconditioner(NamedTuple):
    solve: Operator  # roughly, by HᵀH + alpha I
    start: Array  # the coefficients to iterate from


class Sketch(Protocol):
    def validate(self, objective: Objective) -> Validation: ...

    def preconditioner(self, centring: Centring, known: Validation) -> Preconditioner: ...


class PrimalSketch:
    """HᵀH as a sample of at least as many rows as features has it, with all the rows' means."""

    def __init__(self, design: Design, count: int, split: Split, objective: Objective) -> None:
        self._design, self._validation_rows, self._objective = (
            design,
            split.validation_rows,
            objective,
        )
        self._rows, self._weights = _draw(design.data, count, split.left_out)
        self.ratio = max(design.data.weighed_count / len(self._rows), 1)

    @cached_property
    def statistics(self) -> Statistics:
        """The sums of all the rows, as the sample estimates them."""
        design = self._design
        sample = _sum(
            design, self._rows, self._weights, is_kept=bool(self._objective.keep_statistics)
        )
        return _estimate(design, sample, design.moments())

    def validate(self, objective: Objective) -> Validation:
        """These sums are scaled up, and alpha with them. All the rows then want about the sample's
        alpha, but lose less by one too small than by one too large."""
        path = HeldOutPath(self._system(), self._design.holdout, self._validation_rows)
        scaled = {alpha * self.ratio: alpha for alpha in objective.alphas or ()}
        alpha, alphas, _ = Search(path, list(scaled)).each()
        excess = self.ratio**1.5
        return Validation(
            scaled.get(alpha, alpha / excess), None if alphas is None else alphas / excess
        )

    def preconditioner(self, centring: Centring, known: Validation) -> Preconditioner:
        """Return the sample's own solve. If nothing else needs the sums, it takes their memory."""
        system = self._system()
        penalties = self.shrinkage + max(known.alpha, 100 * system.least_alpha)
        factor = None
        if known.alphas is None and not self._objective.keep_statistics:
            factor = system.factorise(penalties, overwrite=True)
            del self.statistics
        factor = factor or _factorise(self._system(), penalties)
        return Preconditioner(factor.solve, factor.solve(system.rhs))

    @cached_property
    def shrinkage(self) -> Array:
        """For the diagonal. A small sample misses much of the weakest directions, whose strength
        the pivots tell. Only rounded codes get it: in floats it could hide a far weaker one."""
        features, backend = self._design.features, self._design.backend
        size = min(_PILOT, features.width // 4)
        if features.precision != "int8" or size < 16 or self.ratio < 1.5:
            return np.zeros(features.width)
        sums = backend.to_host(self.statistics.cross[:size, -1]).copy()
        weight = self.statistics.totals[-1]
        corner = backend.moved(self.statistics.gram, size)
        noise = ROUGH_NOISE * backend.diagonal(corner).max()
        backend.assemble(
            corner, np.ones(size), sums, sums / weight / 2, noise + 1e-9 * weight, corner
        )
        if not backend.factorise(corner):
            return np.zeros(features.width)
        pivot = np.median(backend.diagonal(corner)[-size // 4 :] ** 2)
        amount = _SHRINKAGE * features.width / len(self._rows) * pivot * features.step**2
        return np.minimum(amount, self._system().diagonal.clip(0) / 10) * features.rounded

    def _system(self) -> RoughPrimal:
        return RoughPrimal(self._design, self._objective.fit_intercept, self.statistics)


class DualSketch:
    """HHᵀ of a sample of fewer rows than features. Held in 8 bits, it has eight times the rank of a
    Nyström approximation of the same size."""

    def __init__(self, design: Design, count: int, fit_intercept: bool) -> None:
        self._rows, self._fit_intercept = design.count, fit_intercept
        self._weight = design.data.row_weights(slice(None)).sum()
        self._sample = design.subset(design.data.sample_index(count))

    def validate(self, objective: Objective) -> Validation:
        sample = self._sample
        alpha, alphas, _ = validate(sample, objective, sample.count, self._system)
        if objective.alphas is not None or sample.count == self._rows:
            return Validation(alpha, alphas)
        # The best penalty hardly depends on the number of rows, if it counts what acts as one: the
        # part of each row that the others miss. That part shrinks as rows are added.
        shortfall = 1 - (sample.count / self._rows) ** 0.5
        added = max(_unexplained(self._system(sample), alpha) - alpha, 0) * shortfall
        return Validation(alpha + added, None if alphas is None else alphas + added)

    def preconditioner(self, centring: Centring, known: Validation) -> Preconditioner:
        sample, system = self._sample, self._system(self._sample)
        ratio, weights = self._weight / system.weight, sample.data.row_weights(slice(None))
        penalty = max(known.alpha / ratio, 100 * system.least_alpha)  # two digits to spare
        if ratio > 1 + 1e-3:
            penalty = _unexplained(system, penalty)  # stands in for the directions that it misses
        factor = _factorise(system, penalty)

        def by_woodbury(residual: Array) -> Array:
            scores = centring.times(sample, slice(None), residual)
            scores -= system.leverage * (weights @ scores)  # the sample has a mean of its own
            explained = system.transposed_times(factor.solve(np.sqrt(weights)[:, None] * scores))
            return (residual - explained[0]) / (penalty * ratio)

        return Preconditioner(by_woodbury, system.network(factor.solve(system.rhs)).coef)

    def _system(self, design: Design) -> Dual:
        return Dual(design, self._fit_intercept, design.features.width)


def _draw(data: Dataset, count: int, left_out: Array) -> tuple[Array, Array]:
    """Rows drawn in proportion to their weight, and all the rare ones. Each stands for a power of
    two times the typical one's weight, so that they are summed in a few sets."""
    if data.weighed_count <= count:
        rows = row_numbers(data.sample_index(count), data.rows.count)
        rows = np.setdiff1d(rows, left_out, assume_unique=True)
        return rows, data.row_weights(rows)
    count = int(count * min(data.weighed_count / (data.weighed_count - len(left_out)), 1.25))
    if data.weights is None:
        rows = row_numbers(sample_rows(data.rows.count, count), data.rows.count)
        total = data.rows.count
    else:
        edges, jitter = np.cumsum(data.weights), np.random.default_rng(0).random(count)
        rows = np.searchsorted(edges, (np.arange(count) + jitter) * (edges[-1] / count))
        total = edges[-1]
    rare = np.concatenate([rows[:0], *(each for each in data.strata if len(each) <= count // 4)])
    rows, times = np.unique(rows[~np.isin(rows, rare)], return_counts=True)
    rows, shares = np.append(rows, rare), np.append(times, data.row_weights(rare) * count / total)
    order = np.argsort(rows)
    order = order[~np.isin(rows[order], left_out)]
    return rows[order], 2 ** np.log2(shares[order]).round().clip(-6)


def _sum(design: Design, rows: Array, weights: Array, *, is_kept: bool) -> Statistics:
    """Return the sums of some rows. Those of coarse codes are rough too, unless they are kept."""
    backend, features = design.backend, design.features
    coarse, levels = _is_coarse(design), np.unique(weights)

    def batches() -> Iterator[Batch]:
        for chosen in (
            [weights == level for level in levels] if len(levels) <= 32 else [weights > 0]
        ):
            for piece, shares in zip(
                *map(design.pieces, (rows[chosen], weights[chosen])), strict=True
            ):
                codes, *others = design.passing_tile(piece).parts
                if coarse:
                    codes >>= _COARSENING.bit_length() - 1
                yield Batch(Tile([codes, *others]), design.data.device_targets(piece), shares)

    # Float32 has the digits for coarse codes, but not the range for any float or weight.
    rough = coarse and not is_kept and len(features.parts) == 1 and design.data.weights is None

    def summed() -> Statistics:
        zeros = Statistics.zeros(backend, features.width, design.data.coding.width, rough=rough)
        return zeros.add(backend, batches())

    return backend.queued(summed)


def _is_coarse(design: Design) -> bool:
    return design.features.precision == "int8" and design.features.width >= COARSE_WIDTH


def _estimate(design: Design, sample: Statistics, moments: Moments) -> Statistics:
    """The sample's covariances at the weight of all the rows, about those rows' own means. Columns
    that are so rare that the sample misjudges them get their true variance."""
    backend, weight, own_weight = design.backend, moments.totals[-1], sample.totals[-1]
    cross, mean = backend.to_host(sample.cross), moments.codes / weight
    scale = np.full(len(mean), np.sqrt(weight / own_weight))
    scale[: design.features.parts[0][1]] *= _COARSENING if _is_coarse(design) else 1
    own_mean = cross[:, -1] / own_weight
    found = scale**2 * (backend.diagonal(sample.gram) - own_weight * own_mean**2).clip(0)
    true = (moments.code_squares - weight * mean**2).clip(0)
    too_large = found > _MISJUDGED * true
    scale[too_large] *= np.sqrt(true[too_large] / found[too_large])
    # The outer product of one mean goes, and that of the other comes.
    theirs, ours = np.sqrt(weight) * mean, scale * np.sqrt(own_weight) * own_mean
    gram = backend.assemble(sample.gram, scale, theirs + ours, (ours - theirs) / 2, 0, sample.gram)
    gram.add_diagonal(backend.to_device((true - found) * (true > _MISJUDGED * found)))
    cross = (cross - np.outer(own_mean, sample.totals)) * (scale * np.sqrt(weight / own_weight))[
        :, None
    ]
    cross = backend.to_device(cross + np.outer(mean, moments.totals))
    count = design.data.weighed_count
    return replace(
        sample, gram=gram, cross=cross, totals=moments.totals, squares=moments.squares, count=count
    )


def _factorise(system: System, penalties: float | Array) -> Factor:
    for growth in (1, 100):
        if factor := system.factorise(growth * penalties):
            return factor
    raise np.linalg.LinAlgError("the features are too close to collinear to iterate: raise alpha")


def _unexplained(system: System, penalty: float) -> float:
    """How much of a row's square the other rows miss, plus the penalty, from the last pivots."""
    if (factor := system.factorise(penalty)) is None:
        return penalty
    pivots = system.backend.diagonal(factor.lower)[-max(system.size // 8, 2) : -1]
    return float(np.mean(pivots**2)) if len(pivots) else penalty
