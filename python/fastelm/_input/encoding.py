"""How a model turns the caller's columns into its inputs."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _cpu
from .._backend.arrays import on_host
from .._settings.memory import MemoryLimit
from .._types import Array, DeviceArray, Index
from .sampling import SAMPLE_ROWS, sample_rows
from .series_guard import SeriesGuard
from .source import Source
from .sparse import SparseInput
from .tables.columns import Category, Column, Date, Number, Text
from .tables.frames import Names
from .tables.inference import infer_columns
from .tables.reader import warn_of_new_levels
from .tails import Limits, Tails
from .text import Vocabulary, read_texts

_SAMPLED_VALUES = 1 << 18  # to find gaps and tails: 2 MiB, which takes a few milliseconds
_MAX_NEW_LEVEL_SHARE = 0.05  # of the rows at prediction: fewer new levels are the usual turnover
_SAMPLED_IMAGES = 16  # to find the brightest pixel
_MIN_BYTE_BRIGHTNESS = 15  # images that reach beyond this are not merely standardised


def survey_sample(count: int, size: int) -> Index:
    """Return a sample of `count` rows of `size` values each, small enough to survey quickly."""
    affordable_rows = max(_SAMPLED_VALUES // size, 32)
    return sample_rows(count, min(affordable_rows, 16 * SAMPLE_ROWS))


class Folds(NamedTuple):
    """Holds the out-of-fold target means and text scores that the training rows see."""

    of_rows: Array  # the fold of each row
    means: dict[int, Array]  # by column: (folds, levels, means)
    text_scores: dict[int, Array]  # by column: (rows, scores), from fits without each row

    def subset(self, index: Index) -> "Folds":
        """Return the folds of some rows."""
        scores = {j: column_scores[index] for j, column_scores in self.text_scores.items()}
        return Folds(self.of_rows[index], self.means, scores)


@dataclass(frozen=True)
class Encoding:
    """Turns the columns of X into a model's inputs, as they were learned in training.

    The inputs are the columns of numbers and durations, then what each date and category expands
    to, then an indicator of where each flagged column is missing.
    """

    shape: tuple[int, ...]  # of one row
    names: Names | None = None
    channel_axis: bool = True  # False for images of (height, width), or series of (time,)
    columns: tuple[Column, ...] = ()  # empty if all are plain numbers
    flagged: tuple[int, ...] = ()
    limits: Limits | None = None  # of the inputs
    tails: Tails | None = None  # of the inputs, once they are clipped
    augment: str | None = None  # the views of each image that the model learns from
    by_name: bool = False  # whether columns may come in another order
    brightest: float | None = None  # of some training images' pixels
    time_axis: int | None = None  # of X, if it holds series
    sparse: SparseInput | None = None
    series: SeriesGuard | None = None
    vocabulary: Vocabulary | None = None  # makes sparse rows, if X is a sequence of texts

    @classmethod
    def learn(
        cls, source: Source, memory: MemoryLimit | None = None, *, reads_text: bool = False
    ) -> "Encoding":
        """Return the encoding of a source, with each column's kind and a flag for those with gaps.

        Limits and tails are found later, from the inputs.
        """
        if len(source.shape) == 2:
            guard = SeriesGuard.of(source.array, source.series_names)
            series = source.array
            return cls(
                source.shape,
                channel_axis=series.has_channel_axis,
                time_axis=series.time_axis,
                series=guard,
            )
        if len(source.shape) > 1:
            channel_axis = len(source.array.shape) == 4
            return cls(source.shape, channel_axis=channel_axis, brightest=_brightest(source))
        columns: tuple[Column, ...] = ()
        if source.needs_parsing:
            columns, gaps = infer_columns(
                source.frame,
                source.labels,
                source.pieces(),
                memory or MemoryLimit(),
                reads_text=reads_text,
            )
        else:
            sample = on_host(source.read(survey_sample(source.count, source.shape[0])))
            gaps = list(np.isnan(sample).sum(axis=0) > 0)
        columns = () if set(columns) == {Number()} else columns
        flagged = tuple(j for j, gap in enumerate(gaps) if gap)
        return cls(source.shape, source.names, columns=columns, flagged=flagged)

    @cached_property
    def plain(self) -> list[int]:
        """Return the positions of the columns that are inputs as they are."""
        expanded = {j for j, _ in self.expanded}
        return [j for j in range(math.prod(self.shape)) if j not in expanded]

    @cached_property
    def expanded(self) -> list[tuple[int, Date | Category | Text]]:
        """Return (position, column) for each column that makes inputs other than its own value."""
        return [
            (j, column)
            for j, column in enumerate(self.columns)
            if isinstance(column, Date | Category | Text)
        ]

    @cached_property
    def text_columns(self) -> dict[int, Text]:
        """Return the columns of free text, by their positions."""
        return {j: column for j, column in self.expanded if isinstance(column, Text)}

    @cached_property
    def origins(self) -> Array:
        """Return the position of the column that each input comes from."""
        expanded_origins = [j for j, column in self.expanded for _ in range(column.width)]
        return np.array([*self.plain, *expanded_origins, *self.flagged], int)

    @cached_property
    def input_shape(self) -> tuple[int, ...]:
        """Return the shape of one row's inputs."""
        if self.sparse:
            return (self.sparse.buckets or self.shape[0],)
        return (len(self.origins),) if self.columns or self.flagged else self.shape

    @property
    def date_inputs(self) -> tuple[int, ...]:
        """Return the position of the first input of each date column."""
        dates = (j for j, column in self.expanded if isinstance(column, Date))
        return tuple(int(np.argmax(self.origins == j)) for j in dates)

    @property
    def has_target_means(self) -> bool:
        """Return whether any input was learned from y: a target mean, or the score of a text."""
        has_means = any(isinstance(column, Category) and column.means for column in self.columns)
        return has_means or bool(self.text_columns)

    @property
    def has_text_names(self) -> bool:
        """Return whether the columns have names, and all of those are strings."""
        return self.names is not None and all(isinstance(name, str) for name in self.names)

    def describe(self) -> dict[Any, str]:
        """Return how each column is read, by its name. Raise AttributeError if X was no table."""
        if len(self.shape) > 1 or self.vocabulary:
            raise AttributeError("columns_ needs a fit on a table")
        kinds = self.columns or (Number(),) * self.shape[0]
        flagged = set(self.flagged)
        descriptions = {}
        for j, name in enumerate(self.names or range(self.shape[0])):
            suffix = "; gaps are marked" if j in flagged else ""
            descriptions[name] = kinds[j].describe() + suffix
        return descriptions

    def apply(
        self, xp: Any, block: DeviceArray, texts: dict[float, str], folds: Folds | None = None
    ) -> DeviceArray:
        """Return the inputs for a block of values, with NaN for a gap or an unknown category."""
        if self.series:
            return self.series.without_fills(block)
        if self.expanded or self.flagged:
            block = xp.asarray(self._expand(on_host(block), texts, folds))
        return self.tame(xp, block)

    def tame(self, xp: Any, block: DeviceArray) -> DeviceArray:
        """Return inputs with their outliers clipped and their tails compressed."""
        block = self.limits.clip(xp, block) if self.limits else block
        return self.tails.compress(xp, block) if self.tails else block

    def open(self, X: Any, memory: MemoryLimit, owner: str, *, learning: bool = False) -> Source:
        """Return new X as a source that is read as the training rows were, checked by `admit`."""
        if self.vocabulary:
            X = self.vocabulary.transform(read_texts(X))
        names = self.series.names if self.series and self.series.names else None
        source = Source(X, memory, time_axis=self.time_axis, series_names=names)
        if self.time_axis and getattr(X, "ndim", 0) == 2 and source.shape[1] != self.shape[1]:
            # A matrix of another width is more often a slip than series of another length.
            mismatch = self._mismatch_message(source.shape[1:], self.shape[1:], owner)
            raise ValueError(f"{mismatch} Pass series of another length as a list.")
        return self.admit(source, owner, learning=learning)

    def admit(self, source: Source, owner: str, *, learning: bool = False) -> Source:
        """Return the source, set to be read as the training rows were.

        Raise ValueError if it has other columns, and warn if its values are of another sort.
        `owner` names the estimator in messages, and `learning` says that the rows will be trained
        on.
        """
        if self.names is not None and source.names != self.names:
            source = self._match_columns(source, self.names, owner)
        if self.time_axis and source.shape[0] == self.shape[0]:
            if learning and source.shape[1] > self.shape[1]:
                raise ValueError(
                    f"X has series of {source.shape[1]} steps, but this stream takes at most "
                    f"{self.shape[1]}: prepare it on series as long as its longest."
                )
            if self.series:
                self.series.check(source.array)
            return source.lengthened(self.shape[1]) if learning else source
        if source.shape != self.shape:
            raise ValueError(self._mismatch_message(source.shape, self.shape, owner))
        if self.brightest is not None and source.partitions is None:
            _check_brightness(self.brightest, source)
        source = source.with_columns(self.columns)
        if self.expanded and source.partitions is None:
            values = on_host(source.read(sample_rows(source.count, SAMPLE_ROWS)))
            # A level that a stream drops is lost for good, however rare.
            max_share = 0 if learning else _MAX_NEW_LEVEL_SHARE
            warn_of_new_levels(values, source.labels, self.expanded, max_share)
        return source

    @staticmethod
    def _mismatch_message(given: tuple[int, ...], fitted: tuple[int, ...], owner: str) -> str:
        """Return the message for rows whose shape is not the one in training."""
        if len(given) == len(fitted) == 1:
            expected = f"{owner} is expecting {fitted[0]} features as input."
            return f"X has {given[0]} features, but {expected}"
        return f"Each row of X has shape {given}, but {owner} was fitted on shape {fitted}."

    @cached_property
    def _expansion(self) -> _cpu.Expansion:
        """Return the compiled routine that expands the columns' values into inputs."""
        expansion = _cpu.Expansion(self.shape[0], self.plain, list(self.flagged))
        for number, column in self.expanded:
            column.add_to(expansion, number)
        return expansion

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_expansion"}

    def _expand(self, block: Array, texts: dict[float, str], folds: Folds | None) -> Array:
        """Return the inputs of some rows' values. With `folds`, each sees its own target means."""
        inputs = self._expansion.expand(np.ascontiguousarray(block, np.float64))
        for j, text in self.text_columns.items():
            if folds and j in folds.text_scores:
                scores = folds.text_scores[j]
            else:
                scores = text.scores([texts.get(value, "") for value in block[:, j].tolist()])
            start = int(np.argmax(self.origins == j))
            inputs[:, start : start + text.width] = scores
        if folds is None:
            return inputs
        end = len(self.plain)
        for j, column in self.expanded:
            end += column.width
            if isinstance(column, Category) and j in folds.means and column.means:
                codes = np.fmin(block[:, j], len(column.levels) + 1).astype(int)
                inputs[:, end - len(column.means) : end] = folds.means[j][folds.of_rows, codes]
        return inputs

    def _match_columns(self, source: Source, fitted: Names, owner: str) -> Source:
        """Return the source with its columns in the fitted order, if they may be matched by name.

        Columns that records lack become gaps. Any other difference goes to `_check_names`.
        """
        given = source.names or []
        if source.is_unordered and set(given) < set(fitted):
            lacking = [name for name in fitted if name not in given]
            unflagged = [name for name in lacking if fitted.index(name) not in self.flagged]
            if unflagged:
                warnings.warn(
                    f"X lacks {unflagged[:5]}, which had no gaps in training. They count as gaps.",
                    stacklevel=2,
                )
            source = source.with_gaps_for(lacking)
            given = [*given, *lacking]
        is_permutation = len(set(given)) == len(given) == len(fitted) and set(given) == set(fitted)
        if is_permutation and (self.by_name or source.is_unordered):
            positions = {name: j for j, name in enumerate(given)}
            return source.reordered([positions[name] for name in fitted])
        self._check_names(source.names, fitted, owner)
        return source

    def _check_names(self, given: Names | None, fitted: Names, owner: str) -> None:
        """Raise ValueError for names that differ from the fitted ones, or warn if X has none."""
        # Numbered columns are mere positions, unless the same numbers come in another order.
        if not self.has_text_names and (given is None or set(given) != set(fitted)):
            return
        if given is None:
            message = f"X does not have valid feature names, but {owner} was fitted with them"
            warnings.warn(message, stacklevel=2)
            return
        unseen = [name for name in given if name not in fitted]
        if unseen:
            problem = f"Feature names unseen at fit time: {unseen[:5]}"
        elif missing := [name for name in fitted if name not in given]:
            problem = f"Feature names seen at fit time, yet now missing: {missing[:5]}"
        else:
            problem = "Feature names must be in the same order as they were in fit."
        raise ValueError(
            f"The feature names should match those that were passed during fit.\n{problem}"
        )


def _brightest(source: Source) -> float | None:
    """Return the brightest pixel in a sample of the images, or None if it is not finite."""
    brightest = float(np.max(on_host(source.read(sample_rows(source.count, _SAMPLED_IMAGES)))))
    return brightest if math.isfinite(brightest) else None


def _check_brightness(learned: float, source: Source) -> None:
    """Warn if these images seem scaled to 0-1 and the training ones to 0-255, or the reverse."""
    if not (_MIN_BYTE_BRIGHTNESS < learned <= 255 or 0 < learned <= 1):
        return
    given = _brightest(source) or 0
    # Whole numbers up to 1 may be a dark image.
    is_dimmer = learned > 1 and 0 < given <= 1 and source.dtype.kind == "f"
    is_brighter = learned <= 1 and given > _MIN_BYTE_BRIGHTNESS
    if is_dimmer or is_brighter:
        warnings.warn(
            f"These images reach {given:.3g}, but those of the fit reached {learned:.3g}. One "
            "seems to be scaled to 0-1 and the other to 0-255: scale them alike.",
            stacklevel=2,
        )
