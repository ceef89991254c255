"""A source seen through an encoding: the inputs of any subset of its rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend.arrays import on_host
from .._backend.layers import Shifts
from .._copying import copy_with
from .._types import Array, DeviceArray, Index
from .encoding import Encoding, Folds
from .sampling import row_numbers
from .source import Source
from .views import as_shifts, make_views, mirrors, view_count


class Rows:
    """Gives a model's inputs for any rows of a source, by applying an encoding as they are read."""

    def __init__(self, source: Source, encoding: Encoding | None = None) -> None:
        self.source = source.with_columns(encoding.columns if encoding else ())
        self.encoding = encoding or Encoding(source.shape)
        self.count = source.count
        # Series may have another length than those in training.
        self.shape = source.shape if self.encoding.time_axis else self.encoding.input_shape
        self.xp = source.xp
        self.partitions = source.partitions
        self.views = 1  # consecutive rows that come from one image
        self._picks: Array | None = None  # of a subset: its numbers among all rows and views
        self._inputs: DeviceArray | None = None  # of all these rows, if they are cached
        self.folds: Folds | None = None

    @classmethod
    def of(cls, X: Any, **options: Any) -> "Rows":
        """Return the rows of an array, with no encoding. The options are those of `Source`."""
        return cls(Source(X, **options))

    @property
    def size(self) -> int:
        """Return the number of inputs in a row."""
        return math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        """Return the number of bytes that one row's inputs take."""
        encoding = self.encoding
        encoded = encoding.tails or encoding.flagged or encoding.limits or encoding.columns
        itemsize = 8 if encoded or encoding.sparse else self.source.dtype.itemsize
        return self.size * itemsize

    @property
    def is_ready(self) -> bool:
        """Return whether the inputs are already in host memory, so that reading them is free."""
        is_an_array = isinstance(self.source.array, np.ndarray)
        is_plain = is_an_array and not self._is_encoded and not self.encoding.sparse
        return self.xp is np and (is_plain or self._inputs is not None)

    @property
    def _is_encoded(self) -> bool:
        """Return whether the encoding expands, flags, clips or compresses any column."""
        encoding = self.encoding
        return bool(encoding.tails or encoding.flagged or encoding.limits or encoding.expanded)

    def take(self, index: Index) -> DeviceArray:
        """Return these rows' inputs, flattened, as an array that the kernels read in place."""
        if self._inputs is not None:
            return self._inputs[index]
        if self.views == 1:
            index = index if self._picks is None else self._picks[index]
            if self.encoding.sparse:
                return self.encoding.sparse.hashed(self.source, index)
            folds = self.folds.subset(index) if self.folds else None
            return self.encoding.apply(self.xp, self.source.read(index), self.source.texts, folds)
        originals, view_of_row = np.divmod(self._numbers(index), self.views)
        distinct, image_of_row = np.unique(originals, return_inverse=True)
        is_contiguous = distinct[-1] - distinct[0] == len(distinct) - 1
        images = self.source.read(
            slice(distinct[0], distinct[-1] + 1) if is_contiguous else distinct
        )
        views = make_views(
            on_host(images), image_of_row, view_of_row, self.shape, self.encoding.augment
        )
        return self.xp.asarray(views)

    def take_sparse(self, index: Index) -> Any:
        """Return these rows of sparse input as a scaled CSR array, with no hashing."""
        assert self.encoding.sparse
        source_index = index if self._picks is None else self._picks[index]
        return self.encoding.sparse.read(self.source, source_index)

    def padded_images(self, index: Index) -> tuple[slice, Array, Shifts] | None:
        """Return the padded images behind a run of shifted views, or None for any other rows.

        The result is the part of the run that has all the views of its images, those images with a
        margin, and the shifts.
        """
        if self.views == 1 or self._picks is not None or not isinstance(index, slice):
            return None
        (start, stop, _) = index.indices(self.count)
        shifts = as_shifts(self.shape, self.encoding.augment)
        first = -(-start // self.views)  # rounded up
        last = stop // self.views
        if shifts is None or first >= last:
            return None
        images = on_host(self.source.read(slice(first, last))).reshape(-1, *self.shape)
        margins = (shifts.margin, shifts.margin)
        padded = np.pad(images, [(0, 0), margins, margins, (0, 0)], "edge")
        covered = slice(first * self.views - start, last * self.views - start)
        return covered, padded.reshape(len(padded), -1), shifts

    def subset(self, index: Index) -> "Rows":
        """Return a `Rows` of only these rows."""
        rows = copy_with(self)
        rows._picks = self._numbers(index)
        rows.count = len(rows._picks)
        rows.partitions = None
        rows._inputs = None if self._inputs is None else self._inputs[index]
        return rows

    def holding(self, index: Index, inputs: DeviceArray) -> "Rows":
        """Return a subset with these inputs cached. Errors still name the rows of the source."""
        rows = self.subset(index)
        rows._inputs = inputs
        return rows

    def with_inputs(self, inputs: DeviceArray) -> "Rows":
        """Return the same rows, with their inputs held ready."""
        return copy_with(self, _inputs=inputs)

    def kept(self, max_bytes: int) -> "Rows":
        """Return the rows with their inputs cached, if those need encoding and fit `max_bytes`."""
        size = self.count * self.row_bytes
        if not self._is_encoded or size > max_bytes or self.partitions is not None:
            return self
        return self.with_inputs(self.take(slice(None)))

    def originals(self, index: Index) -> Array:
        """Return the numbers that these rows have in the source."""
        return self._numbers(index) // self.views

    def with_encoding(self, encoding: Encoding, folds: Folds | None = None) -> "Rows":
        """Return the same rows under another encoding, which has the same levels and flags."""
        rows = copy_with(self)
        rows.encoding = encoding
        rows.shape = encoding.input_shape
        rows._inputs = None
        rows.folds = folds or self.folds
        return rows

    def tamed(self, **limits_or_tails: Any) -> "Rows":
        """Return the same rows with `limits` or `tails` added to their encoding.

        Limits must be added before tails. Cached inputs are not expanded again.
        """
        rows = self.with_encoding(replace(self.encoding, **limits_or_tails))
        if self._inputs is not None:
            rows._inputs = Encoding(self.shape, **limits_or_tails).tame(self.xp, self._inputs)
        return rows

    def columns(self, index: Index) -> Array:
        """Return these rows on the host, with each date and category as one number.

        Equal rows are equal here too, whatever target means they see.
        """
        if self.encoding.expanded:
            return self.source_values(index)
        return on_host(self.take(index))

    def source_values(self, index: Index) -> Array:
        """Return some rows of a table on the host, as they are before any encoding."""
        return on_host(self.source.read(index if self._picks is None else self._picks[index]))

    def column(self, number: int) -> Array:
        """Return one column of a table, as it is before any encoding."""
        values = self.source.read_columns([number])[0]
        return values if self._picks is None else values[self._picks]

    def augmented(self) -> "Rows":
        """Return a `Rows` with a row for each view that the encoding makes of each image."""
        rows = copy_with(self)
        rows.views = views = view_count(self.encoding.augment)
        rows.count *= views
        if self._picks is not None:
            rows._picks = (self._picks[:, None] * views + np.arange(views)).ravel()
        return rows

    def mean_with_mirrors(self, function: Callable[["Rows"], DeviceArray]) -> DeviceArray:
        """Return ``function(rows)``, averaged over each image and its mirror image.

        If the encoding does not mirror images, nothing is averaged.
        """
        if not mirrors(self.encoding.augment):
            return function(self)
        both = function(self.with_encoding(replace(self.encoding, augment="flip")).augmented())
        return (both[0::2] + both[1::2]) / 2

    def non_finite_error(self, index: Index) -> ValueError:
        """Return an error that names the NaN, infinity or huge value that a layer refused here."""
        numbers = np.unique(self.originals(index))
        rows = self.encoding.apply(np, on_host(self.source.read(numbers)), self.source.texts)
        sizes = np.abs(rows.astype(np.float64))
        if (sizes > 1e30).any():  # near the end of float32: blame that, and otherwise a NaN
            sizes[np.isnan(sizes)] = 0
        i, j = np.unravel_index(np.argmax(sizes), rows.shape)
        value = rows[i, j]
        row = self.source.first_row + numbers[i]
        what = f"a value too large to compute with ({value:g})"
        if not np.isfinite(value):
            what = "NaN" if np.isnan(value) else "infinity"
        if len(self.shape) == 2:
            empty = np.isnan(rows).all(axis=1)
            if empty.any() and np.isnan(value):
                first_empty = self.source.first_row + numbers[empty][0]
                return ValueError(f"Series {first_empty} of X is empty, or all NaN")
            where = f"series {row}"
        elif len(self.shape) > 1:
            where = f"image {row}, at {tuple(map(int, np.unravel_index(j, self.shape)))}"
        else:
            where = f"column {self.column_name(int(j))!r}, row {row}"
        return ValueError(f"{self.source.name} contains {what} in {where}")

    def column_name(self, number: int) -> str | int:
        """Return the name or position of the column that an input comes from."""
        if len(self.shape) > 1 or self.encoding.sparse:
            return number
        column = int(self.encoding.origins[number])
        names = self.source.names
        return names[column] if names else column

    def _numbers(self, index: Index) -> Array:
        """Return the numbers that these rows have among all the source's rows and views."""
        return row_numbers(index, self.count) if self._picks is None else self._picks[index]
