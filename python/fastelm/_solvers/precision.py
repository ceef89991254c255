"""``precision="auto"``: 8-bit features wherever they cost no accuracy."""

from dataclasses import replace

import numpy as np

from .._features.base import Extent
from .._input.targets import Labels
from .._statistics.sums import has_few_levels
from .._statistics.training import Job, Training
from .solution import Solution
from .system import Accuracy

_SMALL = 2e9  # multiplications: float64 does these in a few hundredths of a second
_CHECKED_ROWS = 512

# Rounding adds noise to the scores, and also holds the fit back as a penalty would, by about as
# much again. Noise of 1% of the squared error so costs about 1% of its root.
_HARMLESS_NOISE = 0.01
_HARMLESS_NOISE_FOR_CLASSES = 0.04  # most of their squared error is far from any boundary


def first_precision(job: Job, extent: Extent) -> str:
    n_rows, width = job.rows.count, extent.width
    small = n_rows * width * (min(n_rows, width) + extent.operations) <= _SMALL
    if small and job.memory.allows(32 * n_rows * width):
        return "float64"
    return "int8" if extent.can_round and has_few_levels(job.weights) else "float32"


def is_precise_enough(training: Training, solution: Solution) -> bool:
    """Compares what rounding does to the scores of some rows with the model's own error."""
    features, backend, network = training.features, training.backend, solution.network
    if features.precision == "float64":
        return True
    index = training.sample_index(_CHECKED_ROWS)
    if features.precision == "int8":
        rows = training.rows.subset(index)
        unrounded = replace(network, features=features.unrounded("float32"))  # not kept
        noise = np.mean(
            (network.scores(backend, rows) - unrounded.scores(backend, rows)) ** 2, axis=0
        )
    else:
        # Sums in float32 need a penalty of about this much, which acts as noise in the features.
        codes = backend.to_host(training.sample(_CHECKED_ROWS).tile.codes)
        accuracy = Accuracy.of("float32")
        variance = accuracy.epsilon / accuracy.tolerance * features.width**0.5 * np.mean(codes**2)
        noise = variance * (network.coef**2).sum(axis=0)
    error = solution.out_of_sample.mean_squares()
    if isinstance(training.coding, Labels):
        return bool(noise.sum() <= _HARMLESS_NOISE_FOR_CLASSES * error.sum())
    return bool(np.all(noise <= _HARMLESS_NOISE * error))
