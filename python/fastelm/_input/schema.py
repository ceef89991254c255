"""What a model knows of its input, and holds later input to."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from .._backend.arrays import on_host
from .._types import Array
from .rows import Names, Rows, spread
from .tables import Encoding, Table
from .tails import Tails

_SAMPLED_VALUES = 1 << 18  # of an array, to find the columns that have gaps or tails
_ROWS_FOR_TAILS = 4096


@dataclass(frozen=True, eq=False)
class Schema:
    shape: tuple[int, ...]  # of one row
    names: Names | None
    encoding: Encoding | None = None  # None if the columns are the inputs
    tails: Tails | None = None  # of the inputs
    augment: str | None = None  # the views of each image that the model learns from
    channel_axis: bool = True  # False if the rows were images of (height, width)

    @classmethod
    def of(cls, rows: Rows) -> "Schema":
        if len(rows.shape) > 1:
            return cls(rows.shape, rows.names, channel_axis=len(rows.source.shape) == 4)
        if isinstance(rows.source, Table):
            encoding = rows.source.learn()
            plain = not any(encoding.flagged) and not encoding.has_categories
            return cls(rows.shape, rows.names, None if plain else encoding)
        gaps = np.isnan(_sample(rows, rows.count))
        if not gaps.any():
            return cls(rows.shape, rows.names)
        return cls(
            rows.shape,
            rows.names,
            Encoding((None,) * rows.size, tuple(map(bool, gaps.sum(axis=0)))),
        )

    def with_tails(self, rows: Rows) -> "Schema":
        """`rows` conform to this schema."""
        if len(rows.shape) > 1:
            return self
        return replace(self, tails=Tails.of(_sample(rows, _ROWS_FOR_TAILS)))

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of a row once it is encoded."""
        return (len(self.encoding.sources),) if self.encoding else self.shape

    def conform(self, rows: Rows, owner: str) -> Rows:
        """Checked and encoded."""
        self._check(rows, owner)
        rows = rows.encoded(self.encoding) if self.encoding else rows
        return rows.compressed(self.tails) if self.tails else rows

    def _check(self, rows: Rows, owner: str) -> None:
        if self.names is not None and rows.names != self.names:
            self._check_names(rows.names, self.names, owner)
        if rows.shape == self.shape:
            return
        if len(rows.shape) == len(self.shape) == 1:
            raise ValueError(
                f"X has {rows.shape[0]} features, but {owner} is expecting {self.shape[0]} "
                "features as input."
            )
        raise ValueError(
            f"Each row of X has shape {rows.shape}, but {owner} was fitted on shape {self.shape}."
        )

    @property
    def has_text_names(self) -> bool:
        return self.names is not None and all(isinstance(name, str) for name in self.names)

    def _check_names(self, given: Names | None, known: Names, owner: str) -> None:
        # Numbered columns are mere positions, unless the same numbers come in another order.
        if not self.has_text_names and (given is None or set(given) != set(known)):
            return
        if given is None:
            message = f"X does not have valid feature names, but {owner} was fitted with them"
            warnings.warn(message, stacklevel=2)
            return
        problem = "Feature names must be in the same order as they were in fit."
        if unseen := [name for name in given if name not in known]:
            problem = f"Feature names unseen at fit time: {unseen[:5]}"
        elif missing := [name for name in known if name not in given]:
            problem = f"Feature names seen at fit time, yet now missing: {missing[:5]}"
        raise ValueError(
            f"The feature names should match those that were passed during fit.\n{problem}"
        )


def _sample(rows: Rows, most: int) -> Array:
    return on_host(rows.take(spread(rows.count, min(max(_SAMPLED_VALUES // rows.size, 32), most))))
