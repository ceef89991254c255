"""Reads any rows of a frame as float64: one value for each column."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from ..._types import Array, Index
from ..sampling import runs
from .cells import as_text
from .columns import Category, Column, Number, Text, as_list
from .frames import Cells, Frame, Names
from .inference import counted

_MAX_WARNINGS_PER_COLUMN = 3
_MIN_ROWS_PER_PIECE = 4096  # even of a wide table, since each column of a piece has an overhead


class Table:
    """Presents a frame as a float64 array, by reading each cell as its column's kind says."""

    dtype = np.dtype(np.float64)

    def __init__(
        self,
        frame: Frame,
        names: Names,
        columns: Sequence[Column] = (),
        order: Sequence[int] | None = None,
    ) -> None:
        """Wrap a frame. `order` gives the position in the frame of each of the `columns`."""
        self._frame = frame
        self._names = names
        self.shape = frame.shape
        self._columns = columns or (Number(),) * len(names)
        self._order = order or range(len(names))
        self._warned: set[int] = set()
        self.texts: dict[float, str] = {}  # the free text that has been read, by its hash

    def __getitem__(self, index: Index) -> Array:
        """Return the values of these rows, as (rows, columns)."""
        numbers = range(self.shape[0])[index] if isinstance(index, slice) else index
        if len(numbers) == 1:  # the arithmetic of pieces would take as long as the cells
            return np.array(self._read(index), np.float64).T
        block = np.empty((len(numbers), self.shape[1]))
        for run in pieces(self._frame, len(numbers)):
            piece = numbers[run]
            rows = slice(piece.start, piece.stop) if isinstance(piece, range) else piece
            block[run] = np.array(self._read(rows), np.float64).T
        return block

    def _read(self, index: Index) -> list[Array | list[float]]:
        """Return the values of some rows, by column. Errors and warnings name the column."""
        cells = self._frame.take(index)
        remarks: set[str] = set()
        values: list[Array | list[float]] = []
        try:
            for column, place in zip(self._columns, self._order, strict=True):
                match cells[place]:
                    case list([cell]):
                        values.append([column.value(cell, remarks)])
                    case several:
                        values.append(column.values(several, remarks))
                if type(column) is Text:
                    self._keep_texts(values[-1], cells[place])
                if remarks:
                    self._warn(len(values) - 1, remarks)
        except ValueError as error:
            raise ValueError(f"column {self._names[len(values)]!r} {error}") from None
        except TypeError:
            counted(self._names[len(values)], cells[place])  # names a cell that is a list or a dict
            raise
        return values

    def _keep_texts(self, values: Array | list[float], cells: Cells) -> None:
        """Store each cell of free text in `texts`, under the hash that is its value."""
        pairs = zip(np.asarray(values).tolist(), as_list(cells), strict=True)
        self.texts.update((value, as_text(cell)) for value, cell in pairs if not math.isnan(value))

    def _warn(self, number: int, remarks: set[str]) -> None:
        """Issue a column's remarks as warnings, unless it has had some already, and clear them."""
        if number not in self._warned:
            self._warned.add(number)
            for remark in sorted(remarks)[:_MAX_WARNINGS_PER_COLUMN]:
                warnings.warn(f"Column {self._names[number]!r} {remark}.", stacklevel=2)
        remarks.clear()


def pieces(frame: Frame, n_rows: int) -> list[slice]:
    """Return the slices in which to read so many rows of a frame."""
    return runs(n_rows, max(frame.piece_cells // frame.shape[1], _MIN_ROWS_PER_PIECE))


def warn_of_new_levels(
    values: Array, names: Names, columns: Sequence[tuple[int, Column]], share: float
) -> None:
    """Warn of each category column in which too many rows have levels that are not known.

    That is clearly more than a `share` of the rows, beyond what training led to expect.
    """
    for j, column in columns:
        if isinstance(column, Category):
            n_new = np.count_nonzero(values[:, j] == len(column.levels))
            n_expected = len(values) * column.rare
            max_new = share * len(values) + 2 * n_expected + 3 * n_expected**0.5
            if n_new > max_new:
                warnings.warn(
                    f"Column {names[j]!r} has levels that the model does not know in "
                    f"{n_new / len(values):.0%} of these rows. They count as an average level.",
                    stacklevel=2,
                )
