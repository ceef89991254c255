"""Every decision about precision. "auto" means 8-bit features wherever they cost no accuracy."""

import warnings
from dataclasses import replace

import numpy as np

from .._design.dataset import Dataset
from .._design.design import Design
from .._design.statistics import has_few_levels
from .._features.feature_map import Extent
from .._features.network import Network
from .._types import Array
from .solution import Solution, Solver, Validation
from .systems.system import SINGLE

_MAX_SMALL_FIT_OPERATIONS = 2e9  # float64 does so many products in a few hundredths of a second
_CHECKED_ROWS = 512  # these give the rounding noise to 6%
_MIN_CALIBRATION_ROWS = 256  # with fewer, over 1 in 256 later rows would pass a neuron's range

# Rounding adds noise to the scores, and also holds the fit back as a penalty would, by about as
# much again. Noise of 1% of the squared error so costs about 1% of its root.
_HARMLESS_NOISE = 0.01
_HARMLESS_NOISE_FOR_CLASSES = 0.04  # most of their squared error is far from any boundary


def for_fit(asked: str, data: Dataset, extent: Extent) -> str:
    """Return the precision that a fit tries first. `solve_precisely` may go on to float64."""
    if asked != "auto":
        return asked
    n_rows, width = data.rows.count, extent.width
    operations = n_rows * (width * min(n_rows, width) + extent.operations)
    small = operations <= _MAX_SMALL_FIT_OPERATIONS
    if small and data.resources.memory.permits(32 * n_rows * width):
        return "float64"
    return for_stage(asked, data, extent)


def for_stage(asked: str, data: Dataset, extent: Extent) -> str:
    """Return the precision that a stage of the loop tries first.

    There are many stages, so even small ones start in 8 bits.
    """
    if asked != "auto":
        return asked
    return "int8" if extent.can_quantize and has_few_levels(data.weights) else "float32"


def for_stream(asked: str, n_rows: int, extent: Extent, *, classes: bool, drifts: bool) -> str:
    """Return the precision of a stream.

    A stream cannot be read again, so rounding must be known to be harmless beforehand.
    """
    if asked != "auto":
        return asked
    harmless = classes and not drifts and n_rows >= _MIN_CALIBRATION_ROWS and extent.can_quantize
    return "int8" if harmless else "float64"


def for_transformer(asked: str) -> str:
    """Return the precision of a transformer, which has no targets to check rounding against."""
    return "float64" if asked == "auto" else asked


def for_given_features(precision: str, *, searching: bool) -> str:
    """Return the precision to ask for when the caller supplies H.

    That stays as it is, unless float32 sums would hold an automatic alpha up.
    """
    return "auto" if precision == "float32" and searching else precision


def for_series(*, classes: bool, weighted: bool) -> str:
    """Return the precision that `fastelm.fit` asks for on series.

    A boundary between classes gains more from width than from digits.
    """
    return "int8" if classes and not weighted else "auto"


def extrapolates(asked: str, *, classes: bool) -> bool:
    """Return whether rows with saturated codes are predicted in floating point.

    A class survives saturation, but a number that levels off would be a wrong answer.
    """
    return asked == "auto" and not classes


def solve_precisely(
    solver: Solver, design: Design, asked: str, validation: Validation | None = None
) -> tuple[Design, Solution]:
    """Solve, and under "auto" solve again in float64 if rounding the features turns out to matter.

    Return the design that was solved last, and its solution.
    """
    solution = solver.solve(design, validation)
    if asked != "auto" or _is_precise_enough(design, solution):
        return design, solution
    try:
        solver.plan(design.data, design.features.extent, "float64")
    except MemoryError as error:
        message = f"Rounding costs this model accuracy, but float64 does not fit. {error}"
        warnings.warn(message, stacklevel=2)
        return design, solution
    design.sums.clear()
    design.reusable.clear()
    exact = Design(design.data, design.features.dequantized("float64"))
    exact.holdout = design.holdout
    return exact, solver.solve(exact)


def _is_precise_enough(design: Design, solution: Solution) -> bool:
    """Return whether the noise that rounding adds to the scores is small beside their error."""
    if design.features.precision == "float64":
        return True
    if design.features.precision == "int8":
        noise = _int8_noise(design, solution.network)
    else:
        noise = _float32_noise(design, solution.network)
    error = solution.out_of_sample.mean_squares()
    if design.data.coding.classifies:
        return bool(noise.sum() <= _HARMLESS_NOISE_FOR_CLASSES * error.sum())
    return bool(np.all(noise <= _HARMLESS_NOISE * error))


def _int8_noise(design: Design, network: Network) -> Array:
    """Return the mean square of what 8-bit codes change in each output, on a sample of rows."""
    # The rows that lie farthest out are among these, since they are the ones that saturate.
    n_rare = _CHECKED_ROWS * max(len(design.data.strata), 1)
    index, counts = design.holdout.sample(_CHECKED_ROWS, rare=n_rare)
    rows = design.data.rows.subset(index)
    exact = replace(network, features=design.features.dequantized("float32"))
    squares = (network.scores(design.backend, rows) - exact.scores(design.backend, rows)) ** 2
    return np.average(squares, 0, counts * np.ones(rows.count))


def _float32_noise(design: Design, network: Network) -> Array:
    """Estimate the variance that float32 sums add to each output."""
    index = design.data.sample_index(min(_CHECKED_ROWS, design.tile_rows))
    codes = design.backend.to_host(design.tile(index).parts[0])
    # Sums in float32 need a penalty of about this much, which acts as noise in the features.
    variance = SINGLE.epsilon / SINGLE.tolerance * design.features.width**0.5 * np.mean(codes**2)
    return variance * (network.coef**2).sum(axis=0)
