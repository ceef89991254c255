"""The primal system a band of rows at a time, for a cascade whose HᵀH does not fit in memory."""

import numpy as np

from ..._design.design import Design
from ..._types import Array
from .primal import Primal


class BandedPrimal(Primal):
    """Each band takes a pass over the design's rows. It cannot be factored."""

    def __init__(self, design: Design, fit_intercept: bool, band_rows: int) -> None:
        backend, width, outputs = design.backend, design.features.width, design.data.coding.width
        cross, diagonal = np.zeros((width, outputs + 1)), np.zeros(width)
        totals, squares = np.zeros(outputs + 1), np.zeros(outputs)
        for index in design.passing("summing"):
            tile = design.tile(index)
            targets = design.data.targets(index)
            weights = design.data.some_weights(index)
            weighted = (
                np.column_stack([targets, np.ones(len(targets))])
                * design.data.row_weights(index)[:, None]
            )
            totals += weighted.sum(axis=0)
            squares += np.einsum("ik,ik->k", weighted[:, :-1], targets)
            for own, part in tile.columns():
                cross[own] += backend.product(part.T, weighted)
                diagonal[own] += backend.to_host(backend.moments(part, weights))[1]
        self._take(design, fit_intercept, diagonal, cross, totals, squares)
        self._band_rows, self._first, self._band = band_rows, 0, np.zeros((0, 0))

    def rows(self, start: int, stop: int) -> Array:
        if not self._first <= start <= stop <= self._first + len(self._band):
            self._band = np.zeros((0, 0))
            self._first, self._band = (
                start,
                self._sum(start, min(max(start + self._band_rows, stop), self.size)),
            )
        return self._band[start - self._first : stop - self._first, :stop].copy()

    def _sum(self, start: int, stop: int) -> Array:
        backend, design = self.backend, self.design
        columns = backend.xp.zeros((stop, stop - start))
        for index in design.passing("fitting"):
            tile = design.tile(index)
            weights = backend.to_device(design.data.row_weights(index)[:, None])
            parts = [(own, part) for own, part in tile.columns() if own.start < stop]
            pieces = [
                part[:, max(start - own.start, 0) : stop - own.start] * weights
                for own, part in parts
            ]
            weighted = backend.xp.concatenate(pieces, axis=1)
            for own, part in parts:
                backend.add_product(part[:, : stop - own.start].T, weighted, columns[own])
        return self._centred(backend.to_host(columns).T, start)
