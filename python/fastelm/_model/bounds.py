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
_LATER_MARGIN = 0.01  # of the dates' range: a held-out row of the same table is seldom so far out
_SMOOTH_MARGIN = 0.05  # of a range: so far out, smooth neurons are still better than a trend


@dataclass(frozen=True, eq=False)
class Bounds:
    """Holds some of a network's inputs, and its scores, near their training range.

    The network sees the inputs clipped to that range. Beyond it a linear trend goes on for the
    width of the range. Scores stay within the targets' range, with its width added at each end.
    """

    inputs: Array  # which ones are held
    ends: Array  # the low and high of each
    warns: bool = False  # true if all the inputs are held, and false if only the constant ones are
    trend: Array | None = None  # (inputs, outputs): the slopes of a linear model
    targets: Array | None = None  # the low and high of each output
    date_trend: DateTrend | None = None  # which the network's scores and `targets` leave out
    shuffled_dates: tuple[int, ...] = ()  # inputs that are dates, if no later rows validated them

    @classmethod
    def of_constants(cls, sample: InputSample) -> "Bounds | None":
        """Return bounds on the inputs that never varied, or None if there are none.

        A model knows nothing of those. Pixels are not held.
        """
        columns = sample.columns
        is_constant = columns.low == columns.high
        if len(sample.shape) > 1 or not is_constant.any():
            return None
        inputs = np.flatnonzero(is_constant & ~columns.shares_units)
        if not len(inputs):
            return None
        return cls(inputs, np.array([columns.low, columns.high])[:, inputs])

    @classmethod
    def of_all(
        cls, data: Dataset, sample: InputSample, trend: Array | None, *, smooth: bool
    ) -> "Bounds":
        """Return bounds on every input, at the sample's range, and on the targets."""
        encoding = data.rows.encoding
        ends = np.array([sample.columns.low, sample.columns.high])
        if smooth:  # new rows from the same box lie a little outside the sample's
            ends += _SMOOTH_MARGIN * (ends - ends[::-1])
        raw = _expanded(ends, encoding)
        low, high = raw
        # A pixel that was always dark may be as bright as any other.
        pixels = shares_units(low, high) | (len(sample.shape) > 1)
        raw[1, pixels] = np.maximum(high, np.median(high))[pixels]
        ends[1, pixels] = _compressed(raw, encoding)[1, pixels]
        return cls(np.arange(len(low)), ends, True, trend, data.target_range())

    def widened(self, ends: Array, targets: Array | None) -> "Bounds":
        """Return bounds that also take in these `ends` of the held inputs, and these targets."""
        if self.targets is None:
            targets = None
        elif targets is not None:
            targets = _spanning(self.targets, targets)
        return replace(self, ends=_spanning(self.ends, ends), targets=targets)

    def after(self, data: Dataset) -> "Bounds":
        """Return bounds that also take in these rows and their targets."""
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
        trend = self.date_trend
        if trend is None:
            return scores
        offsets, are_far = trend.offsets(rows)
        if are_far:
            _warn_of_far_values([rows.source.labels[trend.column]])
        return scores + offsets

    def merged(self, other: "Bounds | None") -> "Bounds | None":
        """Return bounds that take in both, or None unless they hold the same inputs."""
        if other is None or not np.array_equal(self.inputs, other.inputs):
            return None
        bounds = self.widened(other.ends, other.targets)
        if self.date_trend and other.date_trend:
            return replace(bounds, date_trend=self.date_trend.merged(other.date_trend))
        return bounds

    def without_varied_inputs(self) -> "Bounds | None":
        """Return the bounds without the inputs that were held for being constant and have since
        varied. Return None if no input is left."""
        if self.warns:
            return self
        constant = self.ends[0] == self.ends[1]
        return Bounds(self.inputs[constant], self.ends[:, constant]) if constant.any() else None

    def trend_ends(self, encoding: Encoding) -> Array:
        """Return the low and high of each held input at which the trend stops.

        The width of a range is taken before its tails are compressed.
        """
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
        scores = np.empty((rows.count, len(network.intercept)))
        far_inputs: set[int] = set()
        later_dates = set(self.shuffled_dates)
        for index in runs(rows.count, piece_bytes // (8 * rows.size)):
            x = rows.take(index)
            given = x if self.warns else x[:, self.inputs]
            lowest, highest = _extremes(rows.xp, given)
            outside = np.flatnonzero((lowest < self.ends[0]) | (highest > self.ends[1]))
            later_dates = {j for j in later_dates if self._are_later(j, lowest[j], highest[j])}
            if len(outside):
                given = backend.to_host(given[:, outside])  # these columns alone leave a GPU
                low, high = self.trend_ends(rows.encoding)[:, outside]
                x = x.astype(np.float64)
                held = given.clip(*self.ends[:, outside])
                kept = np.where(np.isinf(given), given, held)  # infinities stay, to be refused
                x[:, self.inputs[outside]] = rows.xp.asarray(kept)
                is_far = (lowest[outside] < low) | (highest[outside] > high)
                far_inputs.update(outside[is_far].tolist())
            scores[index] = network.scores(backend, rows.holding(index, x), extrapolate=extrapolate)
            if len(outside) and self.trend is not None:
                beyond = np.nan_to_num(given.clip(low, high) - held)
                n_stages = scores.shape[1] // self.trend.shape[1]  # of a cascade
                on_trend = backend.host.product(beyond, self.trend[outside])
                scores[index] += np.tile(on_trend, n_stages)

        if far_inputs and self.warns:
            names = dict.fromkeys(rows.column_name(j) for j in sorted(far_inputs))
            _warn_of_far_values(list(names))
        elif later_dates:
            _warn_of_later_dates(rows.column_name(min(later_dates)))
        return scores

    def _are_later(self, position: int, lowest: float, highest: float) -> bool:
        """Return whether dates from `lowest` to `highest` are clearly past this input's range."""
        low, high = self.ends[:, position]
        return bool(lowest > high and highest > high + _LATER_MARGIN * (high - low))


def _extremes(xp: Any, x: DeviceArray) -> tuple[Array, Array]:
    """Return each column's lowest and highest value but for gaps, found where the rows lie."""
    if xp is np:
        return np.fmin.reduce(x), np.fmax.reduce(x)
    gaps = xp.isnan(x)
    lowest = xp.where(gaps, np.inf, x).min(axis=0)
    highest = xp.where(gaps, -np.inf, x).max(axis=0)
    return on_host(lowest), on_host(highest)


def _warn_of_far_values(names: list[str | int]) -> None:
    """Warn that these columns have values beyond the reach of the trend."""
    warnings.warn(
        f"X has values far outside the training range in column(s) {names[:10]}. The "
        "predictions for those rows are held back, and may be poor.",
        stacklevel=3,
    )


def _warn_of_later_dates(name: str | int) -> None:
    """Warn that a model which was validated on shuffled rows is being asked to forecast."""
    warnings.warn(
        f"By column {name!r}, these rows are later than all that the model learned from, but it "
        "was validated on shuffled rows. To forecast, fit it with validation='time'.",
        stacklevel=3,
    )


def linear_trend(workspace: Workspace) -> Array | None:
    """Return the slopes of a linear model of a sample, as (inputs, outputs).

    Return None if the inputs are too many for the time or the memory.
    """
    data = workspace.data
    needed = 32 * data.rows.size**2  # a Gram matrix and its factor, with as much left for the model
    if data.rows.size > MAX_LINEAR_INPUTS or not data.resources.memory.permits(needed):
        return None
    sampled = workspace._replace(data=data.subset(data.sample_index(_TREND_ROWS)))
    return sampled.probe(DirectLinks()).network.coef / workspace.sample.scaling.scale[:, None]


def extended(ends: Array) -> Array:
    """Return a range with its own width added at each end."""
    return 2 * ends - ends[::-1]


def _spanning(ends: Array, rows: Array) -> Array:
    """Return the low and high of each column over these ends and rows, ignoring gaps."""
    stacked = np.vstack([ends, rows])
    return np.array([np.fmin.reduce(stacked), np.fmax.reduce(stacked)])


def _expanded(ends: Array, encoding: Encoding) -> Array:
    """Return a copy of the ends as they were before any tails were compressed."""
    return encoding.tails.expand(ends) if encoding.tails else ends.copy()


def _compressed(ends: Array, encoding: Encoding) -> Array:
    """Return the ends with their tails compressed, if the encoding does that."""
    return encoding.tails.compress(np, ends) if encoding.tails else ends
