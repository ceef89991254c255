"""Every decision about precision. "auto" means 8-bit features wherever they cost no accuracy."""

import warnings
from dataclasses import replace

import numpy as np

from .._design.dataset import Dataset
from .._design.design import Design
from .._design.statistics import has_few_levels
from .._features.feature_map import Extent
from .._input.targets import Labels
from .solution import Solution, Solver, Validation
from .systems.system import SINGLE

_SMALL = 2e9  # multiplications: float64 does these in a few hundredths of a second
_CHECKED_ROWS = 512  # these give the rounding noise to 6%
_ROWS_TO_CALIBRATE = 256  # with fewer, over 1 in 256 later rows would pass a neuron's range

# Rounding adds noise to the scores, and also holds the fit back as a penalty would, by about as
# much again. Noise of 1% of the squared error so costs about 1% of its root.
_HARMLESS_NOISE = 0.01
_HARMLESS_NOISE_FOR_CLASSES = 0.04  # most of their squared error is far from any boundary


def for_fit(asked: str, data: Dataset, extent: Extent) -> str:
    """The precision to try first; `solve_precisely` may go on to float64."""
    if asked != "auto":
        return asked
    n_rows, width = data.rows.count, extent.width
    small = n_rows * (width * min(n_rows, width) + extent.operations) <= _SMALL
    if small and data.resources.memory.permits(32 * n_rows * width):
        return "float64"
    return for_stage(asked, data, extent)


def for_stage(asked: str, data: Dataset, extent: Extent) -> str:
    """The same for a stage of the loop. There are many, so even small ones start in 8 bits."""
    if asked != "auto":
        return asked
    return "int8" if extent.can_quantize and has_few_levels(data.weights) else "float32"


def for_stream(asked: str, n_rows: int, extent: Extent, *, classes: bool, drifts: bool) -> str:
    """A stream cannot be read again, so rounding must be known to be harmless beforehand."""
    harmless = classes and not drifts and n_rows >= _ROWS_TO_CALIBRATE and extent.can_quantize
    return asked if asked != "auto" else "int8" if harmless else "float64"


def for_transformer(asked: str) -> str:
    """There are no targets by which to judge the rounding."""
    return "float64" if asked == "auto" else asked


def for_given_features(precision: str, *, searching: bool) -> str:
    """The caller's own H stays as it is, unless float32 sums would hold an automatic alpha up."""
    return "auto" if precision == "float32" and searching else precision


def for_series(*, classes: bool, weighted: bool) -> str:
    """What `fastelm.fit` asks for on series: a boundary gains more from width than from digits."""
    return "int8" if classes and not weighted else "auto"


def extrapolates(asked: str, *, classes: bool) -> bool:
    """Whether rows with saturated codes are predicted in floating point. A class survives
    saturation, but a number that levels off would be a wrong answer."""
    return asked == "auto" and not classes


def solve_precisely(
    solver: Solver, design: Design, asked: str, known: Validation | None = None
) -> tuple[Design, Solution]:
    """Solves, and under "auto" again in float64 if rounding the features turns out to matter."""
    solution = solver.solve(design, known)
    if asked != "auto" or _is_precise_enough(design, solution):
        return design, solution
    try:
        solver.plan(design.data, design.features.extent, "float64")
    except MemoryError as error:
        message = f"Rounding costs this model accuracy, but float64 does not fit. {error}"
        warnings.warn(message, stacklevel=2)
        return design, solution
    design.sums.clear()
    design.shared.clear()
    exact = Design(design.data, design.features.dequantized("float64"))
    exact.holdout = design.holdout
    return exact, solver.solve(exact)


def _is_precise_enough(design: Design, solution: Solution) -> bool:
    """Compares what rounding does to the scores of some rows with the model's own error."""
    features, backend, network = design.features, design.backend, solution.network
    if features.precision == "float64":
        return True
    # The rows that lie farthest out are among these, since they are the ones that saturate.
    index, counts = design.holdout.sample(
        _CHECKED_ROWS, rare=_CHECKED_ROWS * max(len(design.data.strata), 1)
    )
    if features.precision == "int8":
        rows = design.data.rows.subset(index)
        exact = replace(network, features=features.dequantized("float32"))
        squares = (network.scores(backend, rows) - exact.scores(backend, rows)) ** 2
        noise = np.average(squares, 0, counts * np.ones(rows.count))
    else:
        # Sums in float32 need a penalty of about this much, which acts as noise in the features.
        codes = backend.to_host(
            design.tile(design.data.sample_index(min(_CHECKED_ROWS, design.tile_rows))).parts[0]
        )
        variance = SINGLE.epsilon / SINGLE.tolerance * features.width**0.5 * np.mean(codes**2)
        noise = variance * (network.coef**2).sum(axis=0)
    error = solution.out_of_sample.mean_squares()
    if isinstance(design.data.coding, Labels):
        return bool(noise.sum() <= _HARMLESS_NOISE_FOR_CLASSES * error.sum())
    return bool(np.all(noise <= _HARMLESS_NOISE * error))
