"""The search for alpha, which serves every route and the cascade."""

from collections.abc import Callable

import numpy as np

from ..._design.design import Design
from ..._design.holdout import FOLDS, within_noise
from ..._input.sampling import SAMPLE_ROWS
from ..._types import Array
from ..routes.route import Objective
from ..solution import Validation
from ..systems.system import System
from .paths import CrossValidationPath, HeldOutPath, LeaveOneOutPath, Path

_MIN_GAIN_PER_DECADE = 1e-3  # the share of the error that a decade must gain to look further down
_AMPLE_ROWS_PER_FEATURE = 4  # without a fifth of so many, the variance is only a third higher
_MAX_ERROR_RATIO = 1.01  # to an output's lowest error: if clearly above, it gets its own alpha
_MAX_SOLVES = 4  # these can be a decade apart over all the range that real outputs span
_MAX_SCALE_RATIO = 100  # outputs whose squared errors are within this factor count as in like units


def validate(
    design: Design, objective: Objective, size: int, system_of: Callable[[Design], System]
) -> Validation:
    """Choose alpha for the system of `size` unknowns that `system_of` makes of a design.

    The result has the scores of the validation rows, unless the final fit can leave rows out one at
    a time, which scores more of them.
    """
    holdout, alpha = design.holdout, objective.fixed_alpha
    if holdout.leaves_one_out:
        if alpha is not None:
            return Validation(alpha)
        if _diagonalising_pays(design, size, objective):
            return Search(
                LeaveOneOutPath(system_of(design), holdout), objective.alphas
            ).per_output()
        if holdout.distinct < _AMPLE_ROWS_PER_FEATURE * design.features.width:
            return Search(
                CrossValidationPath(system_of(design), holdout), objective.alphas
            ).per_output()
    left_out, validation_rows = holdout.split()
    with design.without(left_out) as rest:
        path = HeldOutPath(system_of(rest), holdout, validation_rows)
        validation = Search(path, objective.alphas).per_output()
        if holdout.leaves_one_out:
            return validation
        return validation._replace(held=path.out_of_sample(validation))


class Search:
    """A search for alpha among the candidates, or with none, on a logarithmic grid.

    The grid is tried a window at a time, from the path's start outwards, for as long as the choice
    is at an edge. `_errors` is (blocks, alphas, outputs), from `_grid[_first]` on.
    """

    def __init__(self, path: Path, candidates: list[float] | None) -> None:
        self._path = path
        self._has_candidates = bool(candidates)
        self._grid = grid = np.array(candidates) if candidates else _grid(path)
        decades = np.log10(path.reach).clip(max=len(grid))
        self._window = int(2 * path.per_decade * decades) + 1
        if candidates:
            self._first = 0
            tried = grid
        else:
            start = int(np.searchsorted(grid, path.start))
            self._first = max(start - self._window // 2, 0)
            tried = grid[self._first : self._first + self._window]
        self._errors = path.errors(tried) if len(grid) > 1 else np.zeros((1, 1, 1))

    def best(self, outputs: Array | slice = slice(None)) -> float:
        """Return the largest alpha whose error on these outputs is within noise of the lowest.

        That one risks least on new rows. Among candidates with exact errors, the lowest wins.
        """
        path, grid = self._path, self._grid
        while True:
            errors = self._combined(self._errors[..., outputs])
            totals = _totals(errors)
            first, stop = self._first, self._first + len(totals)
            last = len(totals) - 1
            best = last - int(np.argmin(totals[::-1]))  # a tie goes to the larger alpha
            a_decade_above = totals[min(best + path.per_decade, last)]
            if not (self._has_candidates and path.exact):
                as_good = within_noise(errors[:, best + 1 :], errors[:, [best]])
                best += int(np.cumprod(as_good).sum())  # up to the first that is worse

            if best == 0 and first > 0 and totals[0] < (1 - _MIN_GAIN_PER_DECADE) * a_decade_above:
                self._first = max(first - self._window, 0)
                below = path.errors(grid[self._first : first])
                self._errors = np.hstack([below, self._errors])
            elif best == last and stop < len(grid):
                above = path.errors(grid[stop : stop + self._window])
                self._errors = np.hstack([self._errors, above])
            else:
                return float(grid[first + best])

    def per_output(self) -> Validation:
        """Return the best alpha for all outputs together, and others for those it suits badly."""
        shared = self.best()
        outputs = np.arange(self._errors.shape[2])
        if self._has_candidates or len(outputs) == 1:
            return Validation(shared)
        favourites = _totals(self._errors).argmin(axis=0)
        at_the_top = outputs[favourites == self._errors.shape[1] - 1]
        if len(at_the_top):  # these may want far more than has been tried
            self.best(at_the_top)
        alphas = np.full(len(outputs), shared)
        for _ in range(_MAX_SOLVES - 1):
            outputs = self._badly_suited(shared, outputs)
            if len(outputs) == 0:
                break
            # Some may want more and some less, so follow the one that loses most.
            alpha = self.best(outputs[:1])
            suited = np.setdiff1d(outputs, self._badly_suited(alpha, outputs[1:]))
            alphas[suited] = alpha
            outputs = np.setdiff1d(outputs, suited)
        return Validation(shared, alphas if (alphas != shared).any() else None)

    def _badly_suited(self, alpha: float, outputs: Array) -> Array:
        """Return the outputs that are clearly worse at alpha than at their best, worst first."""
        errors = self._errors[..., outputs]
        totals = _totals(errors)
        at_alpha = errors[:, int(np.searchsorted(self._grid, alpha)) - self._first]
        at_best = errors[:, totals.argmin(axis=0), np.arange(len(outputs))]
        ratios = at_alpha.sum(axis=0) / totals.min(axis=0).clip(1e-300)
        # A larger alpha risks less, so only a smaller one has to be better beyond doubt. That
        # does not hold in time, where the mean that it shrinks toward may be stale.
        wants_more = self._grid[self._first + totals.argmin(axis=0)] > alpha
        wants_more &= not self._path.holdout.data.ordered
        is_proven = ~within_noise(at_alpha, at_best, standard_errors=2)
        clear = (ratios > _MAX_ERROR_RATIO) & (wants_more | is_proven)
        return outputs[clear][np.argsort(-ratios[clear])]

    def _combined(self, errors: Array) -> Array:
        """Return the errors summed over the outputs, as (blocks, alphas).

        Each output's errors are divided by its lowest total, so that no output's units decide. The
        exception is a choice among candidates for outputs in like units.
        """
        lowest = _totals(errors).min(axis=0).clip(1e-300)
        as_given = self._has_candidates and lowest.max() / _MAX_SCALE_RATIO < lowest.min()
        if as_given or len(lowest) == 1:
            return errors.sum(axis=2)
        return (errors / lowest).sum(axis=2)


def _totals(errors: Array) -> Array:
    """Return the errors summed over their blocks, with infinity where one is unknown."""
    return np.nan_to_num(errors.sum(axis=0), nan=np.inf)


def _diagonalising_pays(design: Design, size: int, objective: Objective) -> bool:
    """Return whether to choose alpha by exact leave-one-out, from an eigendecomposition.

    That pays where it is quick, and a split would hold out less than a full sample of rows.
    """
    if size > objective.max_diagonalised_width or design.count >= FOLDS * SAMPLE_ROWS:
        return False
    # The eigenvectors with their workspace, and the validation rows in that basis, three times.
    needed = 8 * size * (6 * size + 3 * min(design.count, SAMPLE_ROWS))
    return design.data.resources.memory.permits(2 * needed)


def _grid(path: Path) -> Array:
    """Return a logarithmic grid of alphas, from the smallest that is safe to ten times the trace,
    where all coefficients are nearly 0."""
    max_alpha = max(10 * float(path.system.diagonal.sum()), path.start)
    first, last = np.ceil(path.per_decade * np.log10([path.system.min_alpha, max_alpha]))
    return 10 ** (np.arange(first, last + 1) / path.per_decade)
