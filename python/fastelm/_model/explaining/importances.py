"""Typical values of each column, and from them, how much a model depends on each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..._features.drawing.sample import InputSample
from ..._input.encoding import Encoding
from ..._input.sampling import sample_rows
from ..._types import Array

_MAX_KEPT_ROWS = 128  # of sorted values
_MIN_KEPT_ROWS = 8  # however many inputs there are
_MAX_KEPT_VALUES = 1 << 16  # over all the inputs
_MAX_SORTED_VALUES = 1 << 18  # so many take a few milliseconds
_MIN_DRAWS = 64  # for each column
_MAX_DRAWS = 2048  # for each column
_TOTAL_DRAWS = 1 << 16  # over all the columns: a second's work


@dataclass(frozen=True, eq=False)
class ImportanceSample:
    """Holds typical values of each column, sorted apart so that no row can be read back.

    They are denser in the tails, so that a rare value is among them.
    """

    inputs: Array
    shares: Array  # of the training rows, that each row of `inputs` stands for

    @classmethod
    def of(cls, sample: InputSample, encoding: Encoding) -> "ImportanceSample | None":
        """Return typical values from a sample of inputs, or None unless it is of a dense table."""
        if len(sample.shape) > 1 or encoding.sparse:
            return None
        n_inputs = sample.x.shape[1]
        count = min(max(_MAX_KEPT_VALUES // n_inputs, _MIN_KEPT_ROWS), _MAX_KEPT_ROWS)
        x = sample.x[sample_rows(len(sample.x), max(_MAX_SORTED_VALUES // n_inputs, count))]
        picks, shares = _strata(len(x), count)
        if len(encoding.origins) == encoding.shape[0]:
            return cls(np.sort(x, axis=0)[picks], shares)
        inputs = np.empty((len(picks), n_inputs), x.dtype)
        for j in range(encoding.shape[0]):
            of_column = encoding.origins == j
            order = _order(x[:, of_column])
            inputs[:, of_column] = x[:, of_column][order[picks]]
        return cls(inputs, shares)

    def typical_rows(self, origins: Array, count: int) -> Array:
        """Return rows in which each column has its training distribution, apart from the others."""
        shares = self.shares / self.shares.sum()
        random = np.random.default_rng(0)
        even_picks = np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count)
        picks = random.permuted(np.tile(even_picks[:, None], int(origins.max()) + 1), axis=0)
        rows = np.take_along_axis(self.inputs, picks[:, origins], axis=0)
        return rows.astype(np.float64, order="C")

    def changes(self, origins: Array, answer: Callable[[Array], Array]) -> Array:
        """Return the mean squared change in the answers when each column alone is drawn again.

        A column's share of the total is Sobol's total index, for columns drawn independently.
        """
        n_columns = int(origins.max()) + 1
        random = np.random.default_rng(0)
        count = min(max(_TOTAL_DRAWS // n_columns, _MIN_DRAWS), _MAX_DRAWS)
        shares = self.shares / self.shares.sum()
        picks = random.choice(len(shares), (count, n_columns), p=shares)
        x = np.take_along_axis(self.inputs, picks[:, origins], axis=0)
        before = answer(x)
        changes = np.zeros(n_columns)
        # The second draw takes every value alike. A pair may come in either order, so this weight
        # makes up for that without ever being large.
        second_picks = random.permutation(np.arange(count) * len(shares) // count)
        for j in range(n_columns):
            of_column = origins == j
            kept = x[:, of_column]
            x[:, of_column] = self.inputs[:, of_column][second_picks]
            squares = np.mean((answer(x) - before) ** 2, axis=1)
            first, second = shares[picks[:, j]], shares[second_picks]
            changes[j] = np.average(squares, weights=first * second / (first + second))
            x[:, of_column] = kept
        return changes


@lru_cache(16)
def _strata(n_rows: int, count: int) -> tuple[Array, Array]:
    """Return a random position in each of at most `count` runs of sorted rows, and its share.

    The runs are shortest at the ends.
    """
    edges = np.unique(np.rint(n_rows * (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2))
    sizes = np.diff(edges)
    picks = edges[:-1] + np.random.default_rng(0).random(len(sizes)) * sizes
    return picks.astype(int), sizes / n_rows


def _order(inputs: Array) -> Array:
    """Return the order of a column's rows: by value, or if it has several inputs, rarest first."""
    keys = inputs @ np.sqrt(2.0 + np.arange(inputs.shape[1]))
    if inputs.shape[1] == 1:
        return np.argsort(keys)
    _, key_numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.lexsort((keys, counts[key_numbers]))
