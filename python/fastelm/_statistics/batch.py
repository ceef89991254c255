"""Some rows, ready to be summed."""

from dataclasses import dataclass

import numpy as np

from .._features.base import Tile
from .._types import Array


@dataclass(frozen=True, eq=False)
class Targets:
    """All that is known of some rows besides their features."""

    targets: Array  # (rows, outputs)
    weights: Array | None
    copies: Array | None  # how many times its own weight leaves with a row: see _input/repeats.py

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def distinct(self) -> float:
        """How many different rows count."""
        if self.weights is None and self.copies is None:
            return len(self)
        return float(((self.row_weights > 0) / (1 if self.copies is None else self.copies)).sum())


@dataclass(frozen=True, eq=False)
class Batch(Targets):
    tile: Tile
