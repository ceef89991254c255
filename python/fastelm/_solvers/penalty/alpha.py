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

_WORTH_DESCENDING = 1e-3  # the share of the error that a decade must gain to look further down
_AMPLE_ROWS = 4  # for each feature: without a fifth of them, the variance is only a third higher
_WORTH_A_SOLVE = 1.01  # times its least error: an output that clearly has more gets its own alpha
_MAX_SOLVES = 4  # these can be a decade apart over all the range that real outputs span
_LIKE_UNITS = 100  # outputs whose squared errors are within this factor


def validate(
    design: Design, objective: Objective, size: int, system_of: Callable[[Design], System]
) -> Validation:
    """Alpha for a system of `size` unknowns, with the scores of held-out rows unless the final fit
    can leave rows out one at a time, which judges more of them."""
    holdout, alpha = design.holdout, objective.fixed_alpha
    if holdout.leaves_one_out:
        if alpha is not None:
            return Validation(alpha)
        if _diagonalising_pays(design, size, objective):
            return Search(LeaveOneOutPath(system_of(design), holdout), objective.alphas).each()
        if holdout.distinct < _AMPLE_ROWS * design.features.width:
            return Search(CrossValidationPath(system_of(design), holdout), objective.alphas).each()
    left_out, validation_rows = holdout.split()
    with design.without(left_out) as rest:
        path = HeldOutPath(system_of(rest), holdout, validation_rows)
        found = Search(path, objective.alphas).each()
        return found if holdout.leaves_one_out else found._replace(held=path.out_of_sample(found))


class Search:
    """Over the candidates, or with none, over a logarithmic grid. That is tried from the path's
    start outwards, for as long as the choice is at an edge."""

    def __init__(self, path: Path, candidates: list[float] | None) -> None:
        self._path, self._listed = path, bool(candidates)
        self._grid = grid = np.array(candidates) if candidates else _grid(path)
        self._width = int(2 * path.per_decade * np.log10(path.reach).clip(max=len(grid))) + 1
        start = int(np.searchsorted(grid, path.start))
        self._low = 0 if candidates else max(start - self._width // 2, 0)
        tried = grid if candidates else grid[self._low : self._low + self._width]
        self._errors = path.errors(tried) if len(grid) > 1 else np.zeros((1, 1, 1))

    def best(self, outputs: Array | slice = slice(None)) -> float:
        """The largest alpha whose error is within noise of the least: it risks least on new rows.
        Among candidates with exact errors, the least wins outright."""
        path, grid = self._path, self._grid
        while True:
            errors, low = self._combined(self._errors[..., outputs]), self._low
            totals, high = np.nan_to_num(errors.sum(axis=0), nan=np.inf), low + errors.shape[1]
            best = len(totals) - 1 - int(np.argmin(totals[::-1]))
            above = totals[min(best + path.per_decade, len(totals) - 1)]
            if not (self._listed and path.exact):
                best += int(
                    np.cumprod(within_noise(errors[:, best + 1 :], errors[:, [best]])).sum()
                )
            if best == 0 and low > 0 and totals[0] < (1 - _WORTH_DESCENDING) * above:
                self._low = max(low - self._width, 0)
                self._errors = np.hstack([path.errors(grid[self._low : low]), self._errors])
            elif best == len(totals) - 1 and high < len(grid):
                self._errors = np.hstack(
                    [self._errors, path.errors(grid[high : high + self._width])]
                )
            else:
                return float(grid[low + best])

    def each(self) -> Validation:
        """The best alpha for all outputs together, and others for those that it suits badly."""
        alpha = shared = self.best()
        outputs = np.arange(self._errors.shape[2])
        if self._listed or len(outputs) == 1:
            return Validation(shared)
        favourites = np.nan_to_num(self._errors.sum(axis=0), nan=np.inf).argmin(axis=0)
        at_the_top = outputs[favourites == self._errors.shape[1] - 1]
        if len(at_the_top):  # these may want far more than has been tried
            self.best(at_the_top)
        alphas = np.full(len(outputs), shared)
        for _ in range(_MAX_SOLVES - 1):
            if len(outputs := self._suffering(alpha, outputs)) == 0:
                break
            # Some may want more and some less, so follow the one that loses most.
            alpha = self.best(outputs[:1])
            content = np.setdiff1d(outputs, self._suffering(alpha, outputs[1:]))
            alphas[content], alpha, outputs = alpha, shared, np.setdiff1d(outputs, content)
        return Validation(shared, alphas if (alphas != shared).any() else None)

    def _suffering(self, alpha: float, outputs: Array) -> Array:
        """The outputs that are clearly worse at alpha than at their best, the worst first."""
        errors = self._errors[..., outputs]
        totals = np.nan_to_num(errors.sum(axis=0), nan=np.inf)
        at = errors[:, int(np.searchsorted(self._grid, alpha)) - self._low]
        least = errors[:, totals.argmin(axis=0), np.arange(len(outputs))]
        losses = at.sum(axis=0) / totals.min(axis=0).clip(1e-300)
        # A larger alpha risks less, so only a smaller one has to be better beyond doubt. That
        # does not hold in time, where the mean that it shrinks toward may be stale.
        wants_more = self._grid[self._low + totals.argmin(axis=0)] > alpha
        wants_more &= not self._path.holdout.data.ordered
        is_proven = ~within_noise(at, least, standard_errors=2)
        clear = (losses > _WORTH_A_SOLVE) & (wants_more | is_proven)
        return outputs[clear][np.argsort(-losses[clear])]

    def _combined(self, errors: Array) -> Array:
        """Each output's errors count relative to its least, so that no output's units decide."""
        least = np.nan_to_num(errors.sum(axis=0), nan=np.inf).min(axis=0).clip(1e-300)
        as_given = self._listed and least.max() / _LIKE_UNITS < least.min()
        return (errors if as_given or len(least) == 1 else errors / least).sum(axis=2)


def _diagonalising_pays(design: Design, size: int, objective: Objective) -> bool:
    """It does where it is quick, and a split would hold out less than a full sample of rows."""
    if size > objective.most_diagonalised or design.count >= FOLDS * SAMPLE_ROWS:
        return False
    # The eigenvectors with their workspace, and the judges in that basis, three times.
    needed = 8 * size * (6 * size + 3 * min(design.count, SAMPLE_ROWS))
    return design.data.resources.memory.permits(2 * needed)


def _grid(path: Path) -> Array:
    """From the least safe alpha to ten times the trace, where all coefficients are nearly 0."""
    most = max(10 * float(path.system.diagonal.sum()), path.start)
    first, last = np.ceil(path.per_decade * np.log10([path.system.least_alpha, most]))
    return 10 ** (np.arange(first, last + 1) / path.per_decade)
