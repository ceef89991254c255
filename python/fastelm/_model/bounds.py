"""What a model does with rows outside the range that it learned from."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _cpu
from .._backend import Backend
from .._backend.arrays import on_host
from .._design.dataset import Dataset
from .._features.blocks.identity import DirectLinks
from .._features.drawing.sample import InputSample
from .._features.network import Network
from .._features.scales.scaling import shares_units
from .._input.encoding import Encoding
from .._input.rows import Rows
from .._input.sampling import runs
from .._input.targets import Coding, Responses
from .._types import Array, DeviceArray
from .dates.trend import DateTrend
from .preparing.workspace import Workspace

MAX_LINEAR_INPUTS = 4096  # a linear model of more takes as long as the widest default fit
_TREND_ROWS = 6000  # these give each slope to about 1% of the noise
_CLEARLY_LATER = 0.01  # of the dates' range: a held-out row of the same table is seldom so far out
_MARGIN = 0.05  # of a range: so far out, smooth neurons are still better than a trend


@dataclass(frozen=True, eq=False)
class Bounds:
    """The network sees these inputs held to their training range. Beyond it the trend goes on for
    the width of that range, and scores stay within that of the targets' range."""

    inputs: Array  # which ones are held
    ends: Array  # the low and high of each
    warns: bool = False
    trend: Array | None = None  # (inputs, outputs): the slopes of a linear model
    targets: Array | None = None  # the low and high of each output
    date_trend: DateTrend | None = None  # which the network's scores and `targets` leave out
    shuffled_dates: tuple[int, ...] = ()  # inputs that are dates, if no later rows validated them

    @classmethod
    def of_constants(cls, sample: InputSample) -> "Bounds | None":
        """For inputs that never varied, of which a model knows nothing. Pixels are let be."""
        columns = sample.columns
        constant = columns.low == columns.high
        if len(sample.shape) > 1 or not constant.any():
            return None
        inputs = np.flatnonzero(constant & ~columns.shares_units)
        return (
            cls(inputs, np.array([columns.low, columns.high])[:, inputs]) if len(inputs) else None
        )

    @classmethod
    def of_all(
        cls, data: Dataset, sample: InputSample, trend: Array | None, *, smooth: bool
    ) -> "Bounds":
        encoding = data.rows.encoding
        ends = np.array([sample.columns.low, sample.columns.high])
        if smooth:  # new rows from the same box lie a little outside the sample's
            ends += _MARGIN * (ends - ends[::-1])
        low, high = raw = _expanded(ends, encoding)
        # A pixel that was always dark may be as bright as any other.
        pixels = shares_units(low, high) | (len(sample.shape) > 1)
        raw[1, pixels] = np.maximum(high, np.median(high))[pixels]
        ends[1, pixels] = _compressed(raw, encoding)[1, pixels]
        return cls(np.arange(len(low)), ends, True, trend, data.target_range())

    def widened(self, ends: Array, targets: Array | None) -> "Bounds":
        """To take in the `ends` of the held inputs in more rows, and those of their targets."""
        if self.targets is not None and targets is not None:
            targets = _spanning(self.targets, targets)
        targets = None if self.targets is None else targets
        return replace(self, ends=_spanning(self.ends, ends), targets=targets)

    def after(self, data: Dataset) -> "Bounds":
        """Once these rows are learned too."""
        ends = self.ends
        for index in runs(data.rows.count, data.backend.piece_bytes // data.rows.row_bytes):
            x = data.backend.to_host(data.rows.take(index))[:, self.inputs]
            ends = _spanning(ends, x[data.row_weights(index) > 0])
        return self.widened(ends, data.target_range())

    def detrended(self, data: Dataset) -> Dataset:
        """Return the data with the targets that the network is to learn."""
        return self.date_trend.removed_from(data) if self.date_trend else data

    def with_date_trend(self, scores: Array, rows: Rows) -> Array:
        """Return the network's scores for these rows, plus any trend in the date."""
        if (trend := self.date_trend) is None:
            return scores
        offsets, are_far = trend.offsets(rows)
        if are_far:
            _warn_of_far_values([rows.source.labels[trend.column]])
        return scores + offsets

    def merged(self, other: "Bounds | None") -> "Bounds | None":
        if other is None or not np.array_equal(self.inputs, other.inputs):
            return None
        bounds = self.widened(other.ends, other.targets)
        if self.date_trend and other.date_trend:
            return replace(bounds, date_trend=self.date_trend.merged(other.date_trend))
        return bounds

    def still_needed(self) -> "Bounds | None":
        """An input that was held only for being constant is let go once it has varied."""
        if self.warns:
            return self
        constant = self.ends[0] == self.ends[1]
        return Bounds(self.inputs[constant], self.ends[:, constant]) if constant.any() else None

    def trend_ends(self, encoding: Encoding) -> Array:
        """Where the trend stops. The width of a range is taken before its tails are compressed."""
        if not self.warns:
            return self.ends
        return _compressed(extended(_expanded(self.ends, encoding)), encoding)

    def score_ends(self, coding: Coding) -> Array | None:
        """Return the lowest and highest score of each output, if scores are held."""
        if self.targets is None or not isinstance(coding, Responses):
            return None
        return coding.score_range(extended(self.targets))

    def scores(self, network: Network, backend: Backend, rows: Rows, extrapolate: bool) -> Array:
        """Return the network's scores of the rows held to these bounds, plus the trend beyond."""
        piece_bytes = min(backend.piece_bytes, backend.best_tile_bytes)
        if rows.xp is np and 8 * rows.size * rows.count <= piece_bytes:
            x = rows.take(slice(None))
            rows = rows.with_inputs(x)
            if not _cpu.any_outside(x if self.warns else x[:, self.inputs], self.ends):
                return network.scores(backend, rows, extrapolate=extrapolate)
        scores, far = np.empty((rows.count, len(network.intercept))), set[int]()
        later = set(self.shuffled_dates)
        for index in runs(rows.count, piece_bytes // (8 * rows.size)):
            x = rows.take(index)
            given = x if self.warns else x[:, self.inputs]
            lowest, highest = _extremes(rows.xp, given)
            out = np.flatnonzero((lowest < self.ends[0]) | (highest > self.ends[1]))
            later = {j for j in later if self._are_later(j, lowest[j], highest[j])}
            if len(out):
                given = backend.to_host(given[:, out])  # these columns alone leave a GPU
                low, high = self.trend_ends(rows.encoding)[:, out]
                x, held = x.astype(np.float64), given.clip(*self.ends[:, out])
                kept = np.where(np.isinf(given), given, held)  # to be refused
                x[:, self.inputs[out]] = rows.xp.asarray(kept)
                far.update(out[(lowest[out] < low) | (highest[out] > high)].tolist())
            scores[index] = network.scores(backend, rows.holding(index, x), extrapolate=extrapolate)
            if len(out) and self.trend is not None:
                beyond = np.nan_to_num(given.clip(low, high) - held)
                repeats = scores.shape[1] // self.trend.shape[1]  # for the stages of a cascade
                scores[index] += np.tile(backend.host.product(beyond, self.trend[out]), repeats)
        if far and self.warns:
            _warn_of_far_values(list(dict.fromkeys(rows.column_name(j) for j in sorted(far))))
        elif later:
            warnings.warn(
                f"By column {rows.column_name(min(later))!r}, these rows are later than all that "
                "the model learned from, but it was validated on shuffled rows. To forecast, fit "
                "it with validation='time'.",
                stacklevel=2,
            )
        return scores

    def _are_later(self, number: int, lowest: float, highest: float) -> bool:
        low, high = self.ends[:, number]
        return bool(lowest > high and highest > high + _CLEARLY_LATER * (high - low))


def _extremes(xp: Any, x: DeviceArray) -> tuple[Array, Array]:
    """Return each column's lowest and highest value but for gaps, found where the rows lie."""
    if xp is np:
        return np.fmin.reduce(x), np.fmax.reduce(x)
    gaps = xp.isnan(x)
    lowest, highest = xp.where(gaps, np.inf, x).min(axis=0), xp.where(gaps, -np.inf, x).max(axis=0)
    return on_host(lowest), on_host(highest)


def _warn_of_far_values(names: list[str | int]) -> None:
    warnings.warn(
        f"X has values far outside the training range in column(s) {names[:10]}. The "
        "predictions for those rows are held back, and may be poor.",
        stacklevel=3,
    )


def linear_trend(workspace: Workspace) -> Array | None:
    """Return the slopes of a linear model of a sample, as (inputs, outputs)."""
    data = workspace.data
    needed = 32 * data.rows.size**2  # a Gram matrix and its factor, with as much left for the model
    if data.rows.size > MAX_LINEAR_INPUTS or not data.resources.memory.permits(needed):
        return None
    some = workspace._replace(data=data.subset(data.sample_index(_TREND_ROWS)))
    return some.probe(DirectLinks()).network.coef / workspace.sample.scaling.scale[:, None]


def extended(ends: Array) -> Array:
    """A range with its own width added at each end."""
    return 2 * ends - ends[::-1]


def _spanning(ends: Array, rows: Array) -> Array:
    both = np.vstack([ends, rows])
    return np.array([np.fmin.reduce(both), np.fmax.reduce(both)])


def _expanded(ends: Array, encoding: Encoding) -> Array:
    return encoding.tails.expand(ends) if encoding.tails else ends.copy()


def _compressed(ends: Array, encoding: Encoding) -> Array:
    return encoding.tails.compress(np, ends) if encoding.tails else ends
