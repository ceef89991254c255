"""How a model turns the caller's columns into its inputs."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._backend.arrays import on_host
from .._types import Array, DeviceArray, Index
from .sampling import SAMPLE_ROWS, sample_rows
from .source import Names, Source
from .tables import Categories, Table
from .tails import Limits, Tails

_SAMPLED_VALUES = 1 << 18  # to find gaps and tails: 2 MiB, which takes a few milliseconds


def small_sample(count: int, size: int) -> Index:
    return sample_rows(count, min(max(_SAMPLED_VALUES // size, 32), 16 * SAMPLE_ROWS))


@dataclass(frozen=True)
class Encoding:
    """The inputs are the numeric columns, then an indicator for each category of the others (one
    if a column has none), then an indicator of where each flagged column is missing."""

    shape: tuple[int, ...]  # of one row
    names: Names | None = None
    channel_axis: bool = True  # False if the rows were images of (height, width)
    categories: Categories = ()  # empty if all columns are numeric
    flagged: tuple[int, ...] = ()
    limits: Limits | None = None  # of the inputs
    tails: Tails | None = None  # of the inputs, once they are clipped
    augment: str | None = None  # the views of each image that the model learns from

    @classmethod
    def learn(cls, source: Source) -> "Encoding":
        """The categories and flags. Limits and tails are found later, from the inputs."""
        if len(source.shape) > 1:
            return cls(source.shape, source.names, channel_axis=len(source.array.shape) == 4)
        categories: Categories = ()
        if isinstance(source.array, Table):
            categories, gaps = source.array.survey()
        else:
            gaps = np.isnan(on_host(source.read(small_sample(source.count, source.shape[0])))).sum(
                axis=0
            )
        flagged = tuple(gaps.nonzero()[0].tolist())
        return cls(source.shape, source.names, categories=categories, flagged=flagged)

    @cached_property
    def columns(self) -> Array:
        """The column that each input comes from."""
        kinds = list(enumerate(self.categories or (None,) * math.prod(self.shape)))
        numeric = [j for j, known in kinds if known is None]
        text = [j for j, known in kinds if known is not None for _ in known or ("",)]
        return np.array([*numeric, *text, *self.flagged], int)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.columns),) if self.categories or self.flagged else self.shape

    @property
    def has_text_names(self) -> bool:
        return self.names is not None and all(isinstance(name, str) for name in self.names)

    def apply(self, xp: Any, block: DeviceArray) -> DeviceArray:
        """The inputs of some rows. A missing value or an unknown category is NaN."""
        if self.categories or self.flagged:
            block = xp.asarray(self._expand(on_host(block)))
        block = self.limits.clip(xp, block) if self.limits else block
        return self.tails.compress(xp, block) if self.tails else block

    def check(self, source: Source, owner: str) -> None:
        """Raises ValueError unless the source has the columns that were learned."""
        if self.names is not None and source.names != self.names:
            self._check_names(source.names, self.names, owner)
        if source.shape == self.shape:
            return
        if len(source.shape) == len(self.shape) == 1:
            raise ValueError(
                f"X has {source.shape[0]} features, but {owner} is expecting {self.shape[0]} "
                "features as input."
            )
        raise ValueError(
            f"Each row of X has shape {source.shape}, but {owner} was fitted on shape {self.shape}."
        )

    def _expand(self, block: Array) -> Array:
        parts = [block[:, [known is None for known in self.categories] or slice(None)]]
        for j, known in enumerate(self.categories):
            if known is not None:
                codes = block[:, j, None]
                indicators = codes == np.arange(len(known) or 1)
                parts.append(np.where(codes < len(known), indicators, np.nan))
        parts.append(np.isnan(block[:, list(self.flagged)]))
        return np.ascontiguousarray(np.hstack(parts), np.float64)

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
