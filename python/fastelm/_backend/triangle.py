"""Half of a square matrix, in the layout of Triangle in csrc/core/matrix.h."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array, DeviceArray
from .arrays import aligned


@dataclass(frozen=True, eq=False)
class Triangle:
    """The lower triangle, as row-major panels of `block` rows, each as wide as its last row.

    What a panel holds above the diagonal is unspecified.
    """

    data: DeviceArray
    size: int
    block: int

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, data=aligned(state["data"]))

    @staticmethod
    def elements(size: int, block: int) -> int:
        """Return the number of values stored for `size` rows, in panels of `block` rows."""
        full_panels, last_rows = divmod(size, block)
        return block * block * full_panels * (full_panels + 1) // 2 + last_rows * size

    @property
    def is_rough(self) -> bool:
        """Return whether the values are rounded to float32."""
        return self.data.dtype == np.float32

    def panels(self) -> Iterator[tuple[int, DeviceArray]]:
        """Yield the number of each panel's first row, and a view of the panel."""
        start = 0
        for first in range(0, self.size, self.block):
            width = min(first + self.block, self.size)
            stop = start + (width - first) * width
            yield first, self.data[start:stop].reshape(width - first, width)
            start = stop

    def band(self, first: int, count: int) -> DeviceArray:
        """Return a view of up to `count` rows of one panel, from row `first`.

        Its columns go as far as the diagonal of the last row.
        """
        top = first - first % self.block
        start = self.elements(top, self.block)
        width = min(top + self.block, self.size)
        panel = self.data[start : start + (width - top) * width].reshape(-1, width)
        return panel[first - top : first - top + count, : first + count]

    def add_diagonal(self, values: DeviceArray) -> None:
        """Add one value to each element of the diagonal, in place."""
        start = 0
        for first, panel in self.panels():
            rows, width = panel.shape
            self.data[start + first : start + rows * width : width + 1] += values[first:width]
            start += rows * width

    def add_last_rows(self, rows: DeviceArray) -> None:
        """Add `rows`, which are as wide as the whole matrix, to as many rows at the bottom."""
        top = self.size - len(rows)
        for first, panel in self.panels():
            width = panel.shape[1]
            if width > top:
                panel[max(top - first, 0) :] += rows[max(first - top, 0) : width - top, :width]

    def submatrix(self, columns: Array) -> Array:
        """Return ``full[np.ix_(columns, columns)]`` of a symmetric matrix that is on the host.

        `columns` must be in increasing order.
        """
        lower = np.zeros((len(columns), len(columns)))
        for first, panel in self.panels():
            start, stop = np.searchsorted(columns, [first, panel.shape[1]])
            lower[start:stop, :stop] = panel[np.ix_(columns[start:stop] - first, columns[:stop])]
        return np.tril(lower) + np.tril(lower, -1).T
