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

_ONE_TILE = [slice(None)]  # the indices of a single tile that has every row


@dataclass(frozen=True, eq=False)
class Network:
    """Features and their linear read-out: ``scores = features @ coef + intercept``."""

    features: Concat
    coef: Array  # (features, outputs)
    intercept: Array

    def scores(self, backend: Backend, rows: Rows, *, extrapolate: bool = False) -> Array:
        """Return the scores of the rows, as (rows, outputs), on the host.

        If `extrapolate`, rows whose 8-bit features saturate are scored in floating point.
        """
        if self.features.is_sparse:
            return rows.take_sparse(slice(None)) @ self.coef + self.intercept
        watch_saturation = extrapolate and self.features.blocks[0].saturates
        products, highest = backend.queued(partial(self._products, backend, rows, watch_saturation))
        scores = backend.to_host(products)
        scores += self.for_codes[1]
        if watch_saturation:
            saturated = np.flatnonzero(backend.to_host(highest) == HIGHEST_CODE)
            if len(saturated):
                scores[saturated] = self.dequantized.scores(backend, rows.subset(saturated))
        return scores

    @cached_property
    def for_codes(self) -> tuple[Array, Array]:
        """Return the coefficients and intercept that give the same scores from the codes."""
        constant = np.einsum("j,jk->k", self.features.offset, self.coef)
        return self.features.step[:, None] * self.coef, self.intercept + constant

    @cached_property
    def dequantized(self) -> "Network":
        """Return the same network with its features in floating point."""
        return replace(self, features=self.features.dequantized("float32"))

    def _products(
        self, backend: Backend, rows: Rows, watch_saturation: bool
    ) -> tuple[DeviceArray, DeviceArray]:
        """Return the codes times their coefficients, and each row's highest hidden code.

        The second is None unless `watch_saturation`.
        """
        features = self.features
        coef = backend.to_device(self.for_codes[0])
        count = rows.count
        total = backend.xp.zeros((count, coef.shape[1]))
        highest = backend.xp.empty(count, np.int8) if watch_saturation else None
        if count > 1:
            tiles = runs(count, features.tile_rows(backend, 2 * coef.shape[1]))
        else:  # for one row, sizing the tiles would be a tenth of the call
            tiles = _ONE_TILE
        for index in tiles:
            tile = features.encode(backend, rows, index)
            tile.add_product(backend, coef, total[index])
            if highest is not None:
                highest[index] = tile.parts[0][:, features.columns[0]].max(axis=1)
            del tile  # before the next is made
        return total, highest
