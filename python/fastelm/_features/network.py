"""A feature map with its linear read-out: all that prediction needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._backend import Backend
from .._input.rows import Rows
from .._types import Array, Index
from .base import FeatureMap, Tile


@dataclass(frozen=True, eq=False)
class Network:
    """``scores = features @ coef + intercept``."""

    features: FeatureMap
    coef: Array  # (features, outputs)
    intercept: Array

    def tile_scores(self, backend: Backend, tile: Tile) -> Array:
        coef, intercept = self.for_codes
        scores = tile.times(backend, coef)
        scores += intercept
        return scores

    def scores(self, backend: Backend, rows: Rows, *, extrapolate: bool = False) -> Array:
        """If `extrapolate`, rows whose 8-bit features saturate are scored in floating point."""
        if rows.count == 1:
            return self._some_scores(backend, rows, slice(None), extrapolate)
        scores = np.empty((rows.count, len(self.intercept)))
        for index in rows.slices(self.features.tile_rows(backend, rows)):
            scores[index] = self._some_scores(backend, rows, index, extrapolate)
        return scores

    @cached_property
    def for_codes(self) -> tuple[Array, Array]:
        """The coefficients and intercept that give the same scores from the features' codes."""
        constant = np.einsum("j,jk->k", self.features.offset, self.coef)
        return self.features.step[:, None] * self.coef, self.intercept + constant

    @cached_property
    def unrounded(self) -> "Network":
        return replace(self, features=self.features.unrounded("float32"))

    def _some_scores(self, backend: Backend, rows: Rows, index: Index, extrapolate: bool) -> Array:
        tile = self.features.encode(backend, rows, index)
        scores = self.tile_scores(backend, tile)
        if extrapolate and self.features.saturates:
            beyond = np.flatnonzero(backend.to_host(tile.codes.max(axis=1)) == 127)
            if len(beyond):
                numbers = np.asarray(rows.numbers(index))[beyond]
                scores[beyond] = self.unrounded._some_scores(backend, rows, numbers, False)
        return scores
