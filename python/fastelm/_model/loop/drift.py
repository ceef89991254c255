"""Whether a gain on the latest rows can be expected to hold on still later ones.

Later rows drift, and neurons and trees bear that worse than a plane does. So under validation by
time, the simpler model stays unless it is clearly beaten.
"""

import numpy as np

from ..._design.dataset import Dataset
from ..._design.holdout import block_sums, within_noise
from ..._types import Array
from .blend import Blend
from .validation import Folds, Scorer

_STANDARD_ERRORS = 2  # by which a gain must exceed zero
_AMPLE_GAIN = 0.25  # of the loss: so large a gain needs no other proof
# Errors that follow one another so closely come from a few spells, however many the rows are. A
# standard error then means little, and a gain must be large.
_SPELL_AUTOCORRELATION = 0.5
_MIN_GAIN_OVER_SPELLS = 0.1


def holds_up(richer: Blend, simpler: Blend, scorer: Scorer, data: Dataset, folds: Folds) -> bool:
    """Return whether the richer model beats the simpler one by more than drift could undo."""
    order = np.argsort(data.times_of(folds.scored), kind="stable")
    targets, shares = scorer.targets[order], scorer.shares[order]
    losses, _ = scorer.loss.evaluate(richer.scores[order], targets)
    simpler_losses, means = scorer.loss.evaluate(simpler.scores[order], targets)
    gain = 1 - scorer.overall(richer.losses / simpler.losses)
    if _autocorrelation(means - targets) > _SPELL_AUTOCORRELATION and gain < _MIN_GAIN_OVER_SPELLS:
        return False
    units = simpler.losses if scorer.separate else 1
    gains = (block_sums(simpler_losses - losses, shares) / units).sum(axis=1)
    return gain > _AMPLE_GAIN or not within_noise(gains, 0 * gains, _STANDARD_ERRORS)


def _autocorrelation(errors: Array) -> float:
    """Return the uncentred correlation of each row's errors with those of the row before."""
    return float(np.sum(errors[1:] * errors[:-1]) / (np.sum(errors**2) + 1e-300))
