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

_MAX_REMARKS = 3  # for a column


class Table:
    dtype = np.dtype(np.float64)

    def __init__(
        self,
        frame: Frame,
        names: Names,
        columns: Sequence[Column] = (),
        order: Sequence[int] | None = None,
    ) -> None:
        """`order` says where each column is in the frame."""
        self._frame, self._names, self.shape = frame, names, frame.shape
        self._columns = columns or (Number(),) * len(names)
        self._order = order or range(len(names))
        self._warned: set[int] = set()
        self.texts: dict[float, str] = {}  # by their values, of the free text that has been read

    def __getitem__(self, index: Index) -> Array:
        numbers = range(self.shape[0])[index] if isinstance(index, slice) else index
        if len(numbers) == 1:  # the arithmetic of pieces would take as long as the cells
            return np.array(self._read(index), np.float64).T
        block = np.empty((len(numbers), self.shape[1]))
        for run in pieces(self._frame, len(numbers)):
            some = numbers[run]
            rows = slice(some.start, some.stop) if isinstance(some, range) else some
            block[run] = np.array(self._read(rows), np.float64).T
        return block

    def _read(self, index: Index) -> list[Array | list[float]]:
        """Return the values of some rows, by column. Errors and warnings name the column."""
        cells, remarks = self._frame.take(index), set[str]()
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
        pairs = zip(np.asarray(values).tolist(), as_list(cells), strict=True)
        self.texts.update((value, as_text(cell)) for value, cell in pairs if not math.isnan(value))

    def _warn(self, number: int, remarks: set[str]) -> None:
        if number not in self._warned:
            self._warned.add(number)
            for remark in sorted(remarks)[:_MAX_REMARKS]:
                warnings.warn(f"Column {self._names[number]!r} {remark}.", stacklevel=2)
        remarks.clear()


def pieces(frame: Frame, n_rows: int) -> list[slice]:
    """Even a wide table is read in long runs, since each column of a run has an overhead."""
    return runs(n_rows, max(frame.piece_cells // frame.shape[1], 4096))


def warn_of_new_levels(
    values: Array, names: Names, columns: Sequence[tuple[int, Column]], share: float
) -> None:
    """If clearly more than a `share` of the rows have them, beyond what training led to expect."""
    for j, column in columns:
        if isinstance(column, Category):
            new = np.count_nonzero(values[:, j] == len(column.levels))
            expected = len(values) * column.rare
            if new > share * len(values) + 2 * expected + 3 * expected**0.5:
                warnings.warn(
                    f"Column {names[j]!r} has levels that the model does not know in "
                    f"{new / len(values):.0%} of these rows. They count as an average level.",
                    stacklevel=2,
                )
