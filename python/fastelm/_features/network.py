"""Features with their linear read-out: all that prediction needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._backend import Backend
from .._input.rows import Rows
from .._input.sampling import row_numbers, runs
from .._types import Array, Index
from .concat import Concat
from .quantization import HIGHEST_CODE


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
        if rows.count == 1:  # skips the arithmetic of tiles, which is a tenth of this call
            return self._some_scores(backend, rows, slice(None), extrapolate)
        scores = np.empty((rows.count, len(self.intercept)))
        for index in runs(rows.count, self.features.tile_rows(backend, 2 * len(self.intercept))):
            scores[index] = self._some_scores(backend, rows, index, extrapolate)
        return scores

    @cached_property
    def for_codes(self) -> tuple[Array, Array]:
        """The coefficients and intercept that give the same scores from the features' codes."""
        constant = np.einsum("j,jk->k", self.features.offset, self.coef)
        return self.features.step[:, None] * self.coef, self.intercept + constant

    @cached_property
    def dequantized(self) -> "Network":
        return replace(self, features=self.features.dequantized("float32"))

    def _some_scores(self, backend: Backend, rows: Rows, index: Index, extrapolate: bool) -> Array:
        tile, (coef, intercept) = self.features.encode(backend, rows, index), self.for_codes
        scores = tile.times(backend, coef)
        scores += intercept
        if extrapolate and self.features.blocks[0].saturates:
            highest = tile.parts[0][:, self.features.columns[0]].max(axis=1)
            beyond = np.flatnonzero(backend.to_host(highest) == HIGHEST_CODE)
            if len(beyond):
                numbers = row_numbers(index, rows.count)[beyond]
                scores[beyond] = self.dequantized._some_scores(backend, rows, numbers, False)
        return scores
