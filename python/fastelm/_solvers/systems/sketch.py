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
_COARSENING = 128 // SMALL_CODE  # what 8-bit codes are divided by, to make small ones
# A column is a rare one if its variances in the sample and in all rows differ by over this factor.
_MAX_VARIANCE_RATIO = 2
_PILOT_COLUMNS = 1024  # their pivots stand for all: a 64th of the work at the usual widths
_SHRINKAGE = 0.4  # pivots, times the features over the rows: from 0.4 to 1 all save a pass or two
_MAX_WEIGHT_LEVELS = 32  # with up to so many different weights, the rows of each are summed apart

Operator = Callable[[Array], Array]


class Preconditioner(NamedTuple):
    """An approximate solve of the normal equations, and a first guess at their solution."""

    solve: Operator  # roughly, by HᵀH + alpha I
    start: Array  # the coefficients to iterate from


class Sketch(Protocol):
    """The system of a sample of the rows, which stands in for that of all of them."""

    def validate(self, objective: Objective) -> Validation:
        """Return the alpha for all the rows, as estimated from the sample."""

    def preconditioner(self, centring: Centring, validation: Validation) -> Preconditioner:
        """Return a preconditioner for all the rows at `validation.alpha`."""


class PrimalSketch:
    """HᵀH as estimated from at least as many rows as features, with the means of all the rows."""

    def __init__(self, design: Design, count: int, split: Split, objective: Objective) -> None:
        self._design = design
        self._validation_rows = split.validation_rows
        self._objective = objective
        self._rows, self._weights = _draw_rows(design.data, count, split.left_out)
        self.ratio = max(design.data.nonzero_weight_count / len(self._rows), 1)

    @cached_property
    def statistics(self) -> Statistics:
        """Return the sums of all the rows, as the sample estimates them."""
        design = self._design
        sample = _sum_rows(
            design, self._rows, self._weights, is_kept=bool(self._objective.keep_statistics)
        )
        return _estimate_statistics(design, sample, design.moments())

    def validate(self, objective: Objective) -> Validation:
        """Choose alpha on the sample, and return its equivalent for all the rows.

        The sample's sums are scaled up, and alpha with them. All the rows then want about the
        sample's alpha, but lose less by one too small than by one too large.
        """
        path = HeldOutPath(self._system(), self._design.holdout, self._validation_rows)
        candidate_of = {alpha * self.ratio: alpha for alpha in objective.alphas or ()}
        alpha, alphas, _ = Search(path, list(candidate_of)).per_output()
        excess = self.ratio**1.5
        return Validation(
            candidate_of.get(alpha, alpha / excess), None if alphas is None else alphas / excess
        )

    def preconditioner(self, centring: Centring, validation: Validation) -> Preconditioner:
        """Return the sample's own solve. If nothing else needs the sums, it takes their memory."""
        system = self._system()
        penalties = self.shrinkage + max(validation.alpha, 100 * system.min_alpha)
        factor = None
        if validation.alphas is None and not self._objective.keep_statistics:
            factor = system.factorise(penalties, overwrite=True)
            del self.statistics
        factor = factor or _factorise(self._system(), penalties)
        return Preconditioner(factor.solve, factor.solve(system.rhs))

    @cached_property
    def shrinkage(self) -> Array:
        """Return what to add to the diagonal, (features,), for the directions that are missed.

        A small sample misses much of the weakest directions, whose strength the pivots tell. Only
        rounded codes get it: in floats it could hide a far weaker one.
        """
        features, backend = self._design.features, self._design.backend
        size = min(_PILOT_COLUMNS, features.width // 4)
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
        """Return the primal system of the estimated sums."""
        return RoughPrimal(self._design, self._objective.fit_intercept, self.statistics)


class DualSketch:
    """HHᵀ of a sample of fewer rows than features. Held in 8 bits, it has eight times the rank of a
    Nyström approximation of the same size."""

    def __init__(self, design: Design, count: int, fit_intercept: bool) -> None:
        self._n_rows = design.count
        self._fit_intercept = fit_intercept
        self._weight = design.data.row_weights(slice(None)).sum()
        self._sample = design.subset(design.data.sample_index(count))

    def validate(self, objective: Objective) -> Validation:
        sample = self._sample
        alpha, alphas, _ = validate(sample, objective, sample.count, self._system)
        if objective.alphas is not None or sample.count == self._n_rows:
            return Validation(alpha, alphas)
        # The best penalty hardly depends on the number of rows, if it counts what acts as one: the
        # part of each row that the others miss. That part shrinks as rows are added.
        shortfall = 1 - (sample.count / self._n_rows) ** 0.5
        added = max(_unexplained(self._system(sample), alpha) - alpha, 0) * shortfall
        return Validation(alpha + added, None if alphas is None else alphas + added)

    def preconditioner(self, centring: Centring, validation: Validation) -> Preconditioner:
        sample, system = self._sample, self._system(self._sample)
        ratio = self._weight / system.weight
        weights = sample.data.row_weights(slice(None))
        penalty = max(validation.alpha / ratio, 100 * system.min_alpha)  # two digits to spare
        if ratio > 1 + 1e-3:
            penalty = _unexplained(system, penalty)  # stands in for the directions that it misses
        factor = _factorise(system, penalty)

        def by_woodbury(residual: Array) -> Array:
            """Solve by the sample's scaled HᵀH + alpha I, through Woodbury's identity."""
            scores = centring.times(sample, slice(None), residual)
            scores -= system.leverage * (weights @ scores)  # the sample has a mean of its own
            explained = system.transposed_times(factor.solve(np.sqrt(weights)[:, None] * scores))
            return (residual - explained[0]) / (penalty * ratio)

        return Preconditioner(by_woodbury, system.network(factor.solve(system.rhs)).coef)

    def _system(self, design: Design) -> Dual:
        """Return the dual system of a design, holding all its features at once."""
        return Dual(design, self._fit_intercept, design.features.width)


def _draw_rows(data: Dataset, count: int, left_out: Array) -> tuple[Array, Array]:
    """Return about `count` rows that are not `left_out`, and their weights in the sample.

    Rows are drawn in proportion to their weight, and all the rare ones are taken. Each stands for a
    power of two times the typical one's weight, so that they are summed in a few sets.
    """
    if data.nonzero_weight_count <= count:
        rows = row_numbers(data.sample_index(count), data.rows.count)
        rows = np.setdiff1d(rows, left_out, assume_unique=True)
        return rows, data.row_weights(rows)
    oversampling = data.nonzero_weight_count / (data.nonzero_weight_count - len(left_out))
    count = int(count * min(oversampling, 1.25))
    if data.weights is None:
        rows = row_numbers(sample_rows(data.rows.count, count), data.rows.count)
        total = data.rows.count
    else:
        edges = np.cumsum(data.weights)
        jitter = np.random.default_rng(0).random(count)
        rows = np.searchsorted(edges, (np.arange(count) + jitter) * (edges[-1] / count))
        total = edges[-1]

    small_strata = [stratum for stratum in data.strata if len(stratum) <= count // 4]
    rare = np.concatenate([rows[:0], *small_strata])
    rows, times_drawn = np.unique(rows[~np.isin(rows, rare)], return_counts=True)
    rows = np.append(rows, rare)
    shares = np.append(times_drawn, data.row_weights(rare) * count / total)
    order = np.argsort(rows)
    order = order[~np.isin(rows[order], left_out)]
    return rows[order], 2 ** np.log2(shares[order]).round().clip(-6)


def _sum_rows(design: Design, rows: Array, weights: Array, *, is_kept: bool) -> Statistics:
    """Return the sums of some rows. Those of coarse codes are rough too, unless they are kept."""
    backend, features = design.backend, design.features
    coarse = _is_coarse(design)
    levels = np.unique(weights)

    def batches() -> Iterator[Batch]:
        """Yield the rows in batches, each of one weight if there are few different weights."""
        if len(levels) <= _MAX_WEIGHT_LEVELS:
            masks = [weights == level for level in levels]
        else:
            masks = [weights > 0]
        for mask in masks:
            pieces = zip(design.pieces(rows[mask]), design.pieces(weights[mask]), strict=True)
            for piece, shares in pieces:
                codes, *others = design.transient_tile(piece).parts
                if coarse:
                    codes >>= _COARSENING.bit_length() - 1
                yield Batch(Tile([codes, *others]), design.data.device_targets(piece), shares)

    # Float32 has the digits for coarse codes, but not the range for any float or weight.
    rough = coarse and not is_kept and len(features.parts) == 1 and design.data.weights is None

    def summed() -> Statistics:
        """Return the sums of all the batches."""
        zeros = Statistics.zeros(backend, features.width, design.data.coding.width, rough=rough)
        return zeros.add(backend, batches())

    return backend.queued(summed)


def _is_coarse(design: Design) -> bool:
    """Return whether the sample is summed from small codes, with their low bits dropped."""
    return design.features.precision == "int8" and design.features.width >= COARSE_WIDTH


def _estimate_statistics(design: Design, sample: Statistics, moments: Moments) -> Statistics:
    """Return an estimate of all the rows' sums, which overwrites the sample's Gram matrix.

    It has the sample's covariances at the weight of all the rows, about those rows' own means.
    Columns that are so rare that the sample gets their variance wrong are given the true one.
    """
    backend = design.backend
    weight, sample_weight = moments.totals[-1], sample.totals[-1]
    cross = backend.to_host(sample.cross)
    mean, sample_mean = moments.codes / weight, cross[:, -1] / sample_weight
    scale = np.full(len(mean), np.sqrt(weight / sample_weight))
    if _is_coarse(design):
        _, n_codes = design.features.parts[0]
        scale[:n_codes] *= _COARSENING

    # Each column's sum of squares about its mean.
    sample_scatter = (backend.diagonal(sample.gram) - sample_weight * sample_mean**2).clip(0)
    estimated = scale**2 * sample_scatter
    true = (moments.code_squares - weight * mean**2).clip(0)
    too_large = estimated > _MAX_VARIANCE_RATIO * true
    too_small = true > _MAX_VARIANCE_RATIO * estimated
    scale[too_large] *= np.sqrt(true[too_large] / estimated[too_large])

    # The outer product of the sample's mean is removed, and that of the true mean added.
    added = np.sqrt(weight) * mean
    removed = scale * np.sqrt(sample_weight) * sample_mean
    gram = backend.assemble(
        sample.gram, scale, added + removed, (removed - added) / 2, 0, sample.gram
    )
    gram.add_diagonal(backend.to_device(np.where(too_small, true - estimated, 0)))

    cross_scale = scale * np.sqrt(weight / sample_weight)
    cross = (cross - np.outer(sample_mean, sample.totals)) * cross_scale[:, None]
    cross = backend.to_device(cross + np.outer(mean, moments.totals))
    count = design.data.nonzero_weight_count
    return replace(
        sample, gram=gram, cross=cross, totals=moments.totals, squares=moments.squares, count=count
    )


def _factorise(system: System, penalties: float | Array) -> Factor:
    """Return the system's factor at these penalties, or if that fails, at 100 times them."""
    for growth in (1, 100):
        factor = system.factorise(growth * penalties)
        if factor:
            return factor
    raise np.linalg.LinAlgError("the features are too close to collinear to iterate: raise alpha")


def _unexplained(system: System, penalty: float) -> float:
    """Return how much of a row's square the other rows miss, plus the penalty.

    The estimate comes from the last pivots of the dual system's factor.
    """
    factor = system.factorise(penalty)
    if factor is None:
        return penalty
    pivots = system.backend.diagonal(factor.lower)[-max(system.size // 8, 2) : -1]
    return float(np.mean(pivots**2)) if len(pivots) else penalty
