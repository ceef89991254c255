"""Features with their linear read-out: all that prediction needs."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .._backend import Backend
from .._input.rows import Rows
from .._input.sampling import runs
from .._types import Array, DeviceArray
from .concat import Concat
from .scales.quantization import HIGHEST_CODE

_ALL = [slice(None)]


@dataclass(frozen=True, eq=False)
class Network:
    """``scores = features @ coef + intercept``."""

    features: Concat
    coef: Array  # (features, outputs)
    intercept: Array

    def scores(self, backend: Backend, rows: Rows, *, extrapolate: bool = False) -> Array:
        """If `extrapolate`, rows whose 8-bit features saturate are scored in floating point."""
        if self.features.is_sparse:
            return rows.take_sparse(slice(None)) @ self.coef + self.intercept
        watched = extrapolate and self.features.blocks[0].saturates
        products, highest = backend.queued(partial(self._products, backend, rows, watched))
        scores = backend.to_host(products)
        scores += self.for_codes[1]
        if watched and len(beyond := np.flatnonzero(backend.to_host(highest) == HIGHEST_CODE)):
            scores[beyond] = self.dequantized.scores(backend, rows.subset(beyond))
        return scores

    @cached_property
    def for_codes(self) -> tuple[Array, Array]:
        """The coefficients and intercept that give the same scores from the features' codes."""
        constant = np.einsum("j,jk->k", self.features.offset, self.coef)
        return self.features.step[:, None] * self.coef, self.intercept + constant

    @cached_property
    def dequantized(self) -> "Network":
        return replace(self, features=self.features.dequantized("float32"))

    def _products(
        self, backend: Backend, rows: Rows, watched: bool
    ) -> tuple[DeviceArray, DeviceArray]:
        """The codes times their coefficients; and if `watched`, each row's highest hidden code."""
        features, coef, count = self.features, backend.to_device(self.for_codes[0]), rows.count
        total = backend.xp.zeros((count, coef.shape[1]))
        highest = backend.xp.empty(count, np.int8) if watched else None
        # For one row, the arithmetic of tiles would be a tenth of the call.
        tiles = runs(count, features.tile_rows(backend, 2 * coef.shape[1])) if count > 1 else _ALL
        for index in tiles:
            tile = features.encode(backend, rows, index)
            tile.add_product(backend, coef, total[index])
            if highest is not None:
                highest[index] = tile.parts[0][:, features.columns[0]].max(axis=1)
            del tile  # before the next is made
        return total, highest
