"""Typical values of each column, and from them, how much a model depends on each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._features.sample import InputSample
from .._input.encoding import Encoding
from .._types import Array

_ROWS, _MOST_VALUES = 128, 1 << 16  # a value that one row in fifty has is then nearly sure to show
_LEAST_DRAWS, _MOST_DRAWS = 64, 2048  # for each column
_DRAWS = 1 << 16  # in all: a second's work


@dataclass(frozen=True, eq=False)
class Profile:
    """Some rows' inputs. Each column's are in an order of their own, so no row can be read back."""

    inputs: Array

    @classmethod
    def of(cls, sample: InputSample, encoding: Encoding) -> "Profile | None":
        if len(sample.shape) > 1 or encoding.sparse:
            return None
        count = min(max(_MOST_VALUES // sample.x.shape[1], 8), _ROWS)
        x = sample.x[:: -(-len(sample.x) // count)]
        if len(encoding.origins) == encoding.shape[0]:
            return cls(np.sort(x, axis=0))
        keys = np.zeros((encoding.shape[0], len(x)))
        np.add.at(keys, encoding.origins, x.T * np.sqrt(2.0 + np.arange(x.shape[1]))[:, None])
        return cls(np.take_along_axis(x, keys.argsort(axis=1)[encoding.origins].T, axis=0))

    def changes(self, origins: Array, answer: Callable[[Array], Array]) -> Array:
        """Return the mean squared change in the answers when each column alone is drawn again.
        Its share is Sobol's total index, for columns that are drawn independently."""
        n_columns, random = int(origins.max()) + 1, np.random.default_rng(0)
        count = min(max(_DRAWS // n_columns, _LEAST_DRAWS), _MOST_DRAWS)
        picks = random.integers(len(self.inputs), size=(count, n_columns))[:, origins]
        x = np.take_along_axis(self.inputs, picks, axis=0)
        before, changes = answer(x), np.zeros(n_columns)
        for j in range(n_columns):
            own = origins == j
            x[:, own] = np.roll(x[:, own], 1, axis=0)
            changes[j] = np.mean((answer(x) - before) ** 2)
            x[:, own] = np.roll(x[:, own], -1, axis=0)
        return changes
