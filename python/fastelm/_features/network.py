"""A feature map with its linear read-out: all that prediction needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import Backend
from .._input.rows import Rows
from .._types import Array
from .base import FeatureMap, Tile

_ONE_TILE = 64  # this few rows are not worth planning tiles for


@dataclass(frozen=True, eq=False)
class Network:
    """``scores = features @ coef + intercept``."""

    features: FeatureMap
    coef: Array  # (features, outputs)
    intercept: Array

    def tile_scores(self, backend: Backend, tile: Tile) -> Array:
        coef, intercept = self._for_codes
        scores = tile.times(backend, coef)
        scores += intercept
        return scores

    def scores(self, backend: Backend, rows: Rows) -> Array:
        if rows.count <= _ONE_TILE:
            return self.tile_scores(backend, self.features.encode(backend, rows, slice(None)))
        scores = np.empty((rows.count, len(self.intercept)))
        for index, tile in self.features.tiles(backend, rows):
            scores[index] = self.tile_scores(backend, tile)
        return scores

    @cached_property
    def _for_codes(self) -> tuple[Array, Array]:
        constant = np.einsum("j,jk->k", self.features.offset, self.coef)
        return self.features.step[:, None] * self.coef, self.intercept + constant
