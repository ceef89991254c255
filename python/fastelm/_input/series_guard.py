"""What the training series were like, so that unlike ones do not pass in silence."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._record import Fields, Record
from .._types import Array
from .sampling import sample_rows

_SAMPLED_VALUES = 1 << 17  # at most, unless that would give too few series
_MAX_SAMPLED_SERIES = 256
_MIN_SAMPLED_SERIES = 4
# A value is a fill value if it lies so many times as far from its channel's median as any sampled.
_FILL_DISTANCE_RATIO = 1000
# Less will do where the sample has itself shown a fill value, which is then left out.
_FILL_DISTANCE_RATIO_IF_SEEN = 30
# The sample shows one if at most two different values lie so many times as far out as the rest.
_MIN_FILL_JUMP = 100
_CERTAIN_FILL_RATIO = 1e7  # times the span of the limits: no change of units goes so far
_MAX_SCALE_RATIO = 3  # to the largest or the smallest scale in training, before a warning
_MAX_LENGTH_RATIO = 2  # to the longest or the shortest series in training, before a warning


@dataclass(frozen=True)
class SeriesGuard:
    """Records the lengths and scales of the training series, to check later ones against.

    Each array has a low and a high row, and a column for each channel.
    """

    names: tuple[str, ...]  # of the columns, if the series came in frames
    lengths: tuple[int, int]
    limits: Array = field(compare=False)  # values beyond these count as gaps
    means: Array = field(compare=False)  # of single series
    deviations: Array = field(compare=False)

    @classmethod
    def of(cls, series: Any, names: tuple[str, ...]) -> Self:
        """Return the guard for the training series, from a sample of their `SeriesRows`."""
        sample = _sample(series, _MAX_SAMPLED_SERIES)
        limits = np.array([_limits(channel) for channel in sample.swapaxes(0, 1)]).T
        means, deviations = _moments(_without_fills(sample, limits))
        lengths = min(series.lengths), max(series.lengths)
        return cls(names, lengths, limits, _column_ranges(means), _column_ranges(deviations))

    def without_fills(self, rows: Array) -> Array:
        """Return flattened series with a gap for each fill value."""
        series = rows.reshape(len(rows), self.limits.shape[1], -1)
        cleaned = _without_fills(series, self.limits)
        if cleaned is not series:
            warnings.warn(
                "X has values very far from all the others of their channel, such as a fill value. "
                "They count as gaps.",
                stacklevel=2,
            )
        return cleaned.reshape(rows.shape)

    def check(self, series: Any) -> None:
        """Warn if most of these `SeriesRows` are unlike all those of training."""
        length = float(np.median(series.lengths))
        shortest, longest = self.lengths
        if not shortest / _MAX_LENGTH_RATIO <= length <= longest * _MAX_LENGTH_RATIO:
            warnings.warn(
                f"These series have a length of about {length:.0f}, but those of the fit had "
                f"{shortest} to {longest}. Check their sampling rate, and which axis is time.",
                stacklevel=2,
            )
        series_means, series_deviations = _moments(_sample(series, 16))
        means = np.median(series_means, axis=0)
        deviations = np.median(series_deviations, axis=0)
        slack = _MAX_SCALE_RATIO * (self.deviations[1] + self.means[1] - self.means[0])
        is_unlike = (means < self.means[0] - slack) | (means > self.means[1] + slack)
        is_unlike |= deviations > _MAX_SCALE_RATIO * self.deviations[1]
        is_unlike |= (deviations > 0) & (deviations < self.deviations[0] / _MAX_SCALE_RATIO)
        is_unlike &= slack > 0
        if is_unlike.any():
            warnings.warn(
                f"Channel(s) {np.flatnonzero(is_unlike)[:10].tolist()} of these series are on "
                "another scale than any in the fit. Check their units.",
                stacklevel=2,
            )

    def write(self) -> Fields:
        """Return the fields that a model file stores for the guard."""
        return vars(self) | {"names": list(self.names), "lengths": list(self.lengths)}

    @classmethod
    def read(cls, record: Record, n_channels: int) -> Self:
        """Return the guard that a model file's record describes."""
        lengths = record.values("lengths", int)
        record.require(len(lengths) == 2, "lengths")
        ranges = [record.array(name, 2, n_channels) for name in ("limits", "means", "deviations")]
        record.require(all((low <= high).all() for low, high in ranges), "limits")
        return cls(record.values("names", str), (lengths[0], lengths[1]), *ranges)


def _sample(series: Any, max_series: int) -> Array:
    """Return a sample of at most `max_series` series, and of fewer if they are large."""
    count, n_channels, length = series.shape
    affordable = max(_SAMPLED_VALUES // (n_channels * length), _MIN_SAMPLED_SERIES)
    return series[sample_rows(count, min(max_series, affordable))]


def _limits(channel: Array) -> tuple[float, float]:
    """Return the low and high limits beyond which a channel's value may be a fill value."""
    values = channel[np.isfinite(channel)]
    centre = float(np.median(values)) if len(values) else 0.0
    distances = np.unique(np.abs(values - centre))
    distances = distances[distances > 0]
    if not len(distances):
        return -1e290, 1e290
    reach = _FILL_DISTANCE_RATIO * float(distances[-1].clip(max=1e280))
    for n_fills in (1, 2):
        # A few different values are those of a switch or a count, and none of them is a fill.
        if len(distances) > 8 and distances[-n_fills] / _MIN_FILL_JUMP > distances[-n_fills - 1]:
            reach = _FILL_DISTANCE_RATIO_IF_SEEN * float(distances[-n_fills - 1])
    return centre - reach, centre + reach


def _without_fills(series: Array, limits: Array) -> Array:
    """Return the series with NaN for each fill value, or the same array if they have none.

    Infinities stay, to be refused.
    """
    is_far = (series < limits[0, :, None]) | (series > limits[1, :, None])
    if not is_far.any():
        return series
    is_far &= np.isfinite(series)
    # A fill is one value. Several different ones are a strong signal, or one in other units.
    sizes = np.abs(series)
    smallest = np.where(is_far, sizes, np.inf).min(axis=2, keepdims=True)
    largest = np.where(is_far, sizes, 0).max(axis=2, keepdims=True)
    is_far &= (smallest == largest) | (
        sizes > _CERTAIN_FILL_RATIO * (limits[1] - limits[0])[:, None]
    )
    return np.where(is_far, np.nan, series) if is_far.any() else series


def _moments(series: Array) -> tuple[Array, Array]:
    """Return the mean and deviation of each channel of each series, over its finite values."""
    is_usable = np.abs(series) < 1e100
    counts = is_usable.sum(axis=2).clip(1)
    means = np.where(is_usable, series, 0).sum(axis=2) / counts
    squares = np.where(is_usable, series - means[..., None], 0) ** 2
    return means, np.sqrt(squares.sum(axis=2) / counts)


def _column_ranges(values: Array) -> Array:
    """Return the minimum and the maximum of each column, as two rows."""
    return np.array([values.min(axis=0), values.max(axis=0)])
