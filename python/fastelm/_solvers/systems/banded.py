"""The primal system a band of rows at a time, for a cascade whose HᵀH does not fit in memory."""

import numpy as np

from ..._design.design import Design
from ..._types import Array
from .primal import Primal


class BandedPrimal(Primal):
    """A primal system that sums a band of rows of A on demand, in a pass over the design.

    It cannot be factored.
    """

    def __init__(self, design: Design, fit_intercept: bool, band_rows: int) -> None:
        backend = design.backend
        width, outputs = design.features.width, design.data.coding.width
        cross = np.zeros((width, outputs + 1))
        diagonal = np.zeros(width)
        totals = np.zeros(outputs + 1)
        squares = np.zeros(outputs)
        for index in design.passing("summing"):
            tile = design.tile(index)
            targets = design.data.targets(index)
            weights = design.data.optional_weights(index)
            weighted = (
                np.column_stack([targets, np.ones(len(targets))])
                * design.data.row_weights(index)[:, None]
            )
            totals += weighted.sum(axis=0)
            squares += np.einsum("ik,ik->k", weighted[:, :-1], targets)
            for span, part in tile.columns():
                cross[span] += backend.product(part.T, weighted)
                diagonal[span] += backend.to_host(backend.moments(part, weights))[1]
        self._set_sums(design, fit_intercept, diagonal, cross, totals, squares)
        self._band_rows = band_rows
        self._first = 0  # the row of A at which the band starts
        self._band = np.zeros((0, 0))

    def rows(self, start: int, stop: int) -> Array:
        if not self._first <= start <= stop <= self._first + len(self._band):
            self._band = np.zeros((0, 0))  # frees the old band before the new one is summed
            band_stop = min(max(start + self._band_rows, stop), self.size)
            self._band = self._sum_band(start, band_stop)
            self._first = start
        return self._band[start - self._first : stop - self._first, :stop].copy()

    def _sum_band(self, start: int, stop: int) -> Array:
        """Return ``A[start:stop, :stop]``, from one pass over the design's rows."""
        backend, design = self.backend, self.design
        columns = backend.xp.zeros((stop, stop - start))
        for index in design.passing("fitting"):
            tile = design.tile(index)
            weights = backend.to_device(design.data.row_weights(index)[:, None])
            parts = [(span, part) for span, part in tile.columns() if span.start < stop]
            pieces = [
                part[:, max(start - span.start, 0) : stop - span.start] * weights
                for span, part in parts
            ]
            weighted = backend.xp.concatenate(pieces, axis=1)
            for span, part in parts:
                backend.add_product(part[:, : stop - span.start].T, weighted, columns[span])
        return self._centred(backend.to_host(columns).T, start)
