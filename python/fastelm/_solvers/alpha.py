"""The search for alpha, which serves every route and the cascade."""

from collections.abc import Callable

import numpy as np

from .._design.design import Design
from .._design.holdout import FOLDS, OutOfSample, within_noise
from .._input.sampling import SAMPLE_ROWS
from .paths import CrossValidationPath, HeldOutPath, LeaveOneOutPath, Path
from .route import Objective
from .system import System

_WORTH_DESCENDING = 1e-3  # the share of the error that a decade must gain to look further down
_AMPLE_ROWS = 4  # for each feature: without a fifth of them, the variance is only a third higher


def search(path: Path, candidates: list[float] | None) -> float:
    """The largest alpha whose error is within noise of the least: it risks least on new rows.

    With no candidates, a logarithmic grid is tried from the path's start outwards, for as long as
    the choice is at an edge. Among candidates with exact errors, the least wins outright.
    """
    if candidates and len(candidates) == 1:
        return candidates[0]
    grid = np.array(candidates) if candidates else _grid(path)
    width = int(2 * path.per_decade * np.log10(path.reach).clip(max=len(grid))) + 1
    low = 0 if candidates else max(int(np.searchsorted(grid, path.start)) - width // 2, 0)
    errors = path.errors(grid if candidates else grid[low : low + width]).sum(axis=2)
    while True:
        totals, high = np.nan_to_num(errors.sum(axis=0), nan=np.inf), low + errors.shape[1]
        best = len(totals) - 1 - int(np.argmin(totals[::-1]))
        above = totals[min(best + path.per_decade, len(totals) - 1)]
        if not (candidates and path.exact):
            best += int(np.cumprod(within_noise(errors[:, best + 1 :], errors[:, best])).sum())
        if best == 0 and low > 0 and totals[0] < (1 - _WORTH_DESCENDING) * above:
            lower = grid[max(low - width, 0) : low]
            errors, low = np.hstack([path.errors(lower).sum(axis=2), errors]), low - len(lower)
        elif best == len(totals) - 1 and high < len(grid):
            errors = np.hstack([errors, path.errors(grid[high : high + width]).sum(axis=2)])
        else:
            return float(grid[low + best])


def validate(
    design: Design, objective: Objective, size: int, system_of: Callable[[Design], System]
) -> tuple[float, OutOfSample | None]:
    """Alpha for a system of `size` unknowns, and the scores of held-out rows. Those are None if
    the final fit can leave rows out one at a time, which judges more of them."""
    holdout, alpha = design.holdout, objective.fixed_alpha
    if holdout.leaves_one_out and alpha is not None:
        return alpha, None
    if holdout.leaves_one_out and _diagonalising_pays(design, size, objective):
        return search(LeaveOneOutPath(system_of(design), holdout), objective.alphas), None
    if holdout.leaves_one_out and holdout.distinct < _AMPLE_ROWS * design.features.width:
        return search(CrossValidationPath(system_of(design), holdout), objective.alphas), None
    left_out, judges = holdout.split()
    with design.without(left_out) as rest:
        path = HeldOutPath(system_of(rest), holdout, judges)
        alpha = search(path, objective.alphas)
        return alpha, None if holdout.leaves_one_out else path.out_of_sample(alpha)


def _diagonalising_pays(design: Design, size: int, objective: Objective) -> bool:
    """It does where it is quick, and a split would hold out less than a full sample of rows."""
    if size > objective.most_diagonalised or design.count >= FOLDS * SAMPLE_ROWS:
        return False
    # The eigenvectors with their workspace, and the judges in that basis, three times.
    needed = 8 * size * (6 * size + 3 * min(design.count, SAMPLE_ROWS))
    return design.data.resources.memory.allows(2 * needed)


def _grid(path: Path) -> np.ndarray:
    """From the least safe alpha to ten times the trace, where all coefficients are nearly 0."""
    least = path.system.least_alpha
    most = max(10 * float(path.system.diagonal.sum()), path.start)
    first, last = np.ceil(path.per_decade * np.log10([least, most]))
    return 10 ** (np.arange(first, last + 1) / path.per_decade)
