"""What the training series were like, so that unlike ones do not pass in silence."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._record import Fields, Record
from .._types import Array
from .sampling import sample_rows

_SAMPLED_VALUES, _MAX_SAMPLED, _MIN_SAMPLED = 1 << 17, 256, 4
# Times a channel's reach: a value so far out is a fill value. Less will do where the sample has
# shown one, as at most two different values that lie _FILL_JUMP times as far out as all the rest.
_FAR, _FAR_BESIDE_A_FILL, _FILL_JUMP = 1000, 30, 100
_SURELY_A_FILL = 1e7  # times the span of the limits: no change of units goes so far
_OTHER_UNITS, _OTHER_LENGTH = 3, 2  # times the most or the least that training had


@dataclass(frozen=True)
class SeriesGuard:
    """Each array has a low and a high row, and a column for each channel."""

    names: tuple[str, ...]  # of the columns, if the series came in frames
    lengths: tuple[int, int]
    limits: Array = field(compare=False)  # values beyond these count as gaps
    means: Array = field(compare=False)  # of single series
    deviations: Array = field(compare=False)

    @classmethod
    def of(cls, series: Any, names: tuple[str, ...]) -> Self:
        """From `SeriesRows`."""
        some = _sample(series, _MAX_SAMPLED)
        limits = np.array([_limits(channel) for channel in some.swapaxes(0, 1)]).T
        means, deviations = _moments(_without_fills(some, limits))
        lengths = min(series.lengths), max(series.lengths)
        return cls(names, lengths, limits, _ends(means), _ends(deviations))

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
        length, (shortest, longest) = float(np.median(series.lengths)), self.lengths
        if not shortest / _OTHER_LENGTH <= length <= longest * _OTHER_LENGTH:
            warnings.warn(
                f"These series have a length of about {length:.0f}, but those of the fit had "
                f"{shortest} to {longest}. Check their sampling rate, and which axis is time.",
                stacklevel=2,
            )
        means, deviations = (np.median(each, axis=0) for each in _moments(_sample(series, 16)))
        slack = _OTHER_UNITS * (self.deviations[1] + self.means[1] - self.means[0])
        is_unlike = (means < self.means[0] - slack) | (means > self.means[1] + slack)
        is_unlike |= deviations > _OTHER_UNITS * self.deviations[1]
        is_unlike |= (deviations > 0) & (deviations < self.deviations[0] / _OTHER_UNITS)
        if (is_unlike := is_unlike & (slack > 0)).any():
            warnings.warn(
                f"Channel(s) {np.flatnonzero(is_unlike)[:10].tolist()} of these series are on "
                "another scale than any in the fit. Check their units.",
                stacklevel=2,
            )

    def write(self) -> Fields:
        return vars(self) | {"names": list(self.names), "lengths": list(self.lengths)}

    @classmethod
    def read(cls, record: Record, n_channels: int) -> Self:
        lengths = record.values("lengths", int)
        record.require(len(lengths) == 2, "lengths")
        ends = [record.array(name, 2, n_channels) for name in ("limits", "means", "deviations")]
        record.require(all((low <= high).all() for low, high in ends), "limits")
        return cls(record.values("names", str), (lengths[0], lengths[1]), *ends)


def _sample(series: Any, most: int) -> Array:
    count, n_channels, length = series.shape
    affordable = max(_SAMPLED_VALUES // (n_channels * length), _MIN_SAMPLED)
    return series[sample_rows(count, min(most, affordable))]


def _limits(channel: Array) -> tuple[float, float]:
    values = channel[np.isfinite(channel)]
    centre = float(np.median(values)) if len(values) else 0.0
    distances = np.unique(np.abs(values - centre))
    distances = distances[distances > 0]
    if not len(distances):
        return -1e290, 1e290
    reach = _FAR * float(distances[-1].clip(max=1e280))
    for n_fills in (1, 2):
        # A few different values are those of a switch or a count, and none of them is a fill.
        if len(distances) > 8 and distances[-n_fills] / _FILL_JUMP > distances[-n_fills - 1]:
            reach = _FAR_BESIDE_A_FILL * float(distances[-n_fills - 1])
    return centre - reach, centre + reach


def _without_fills(series: Array, limits: Array) -> Array:
    """Return the series themselves if they have none. Infinities stay, to be refused."""
    is_far = (series < limits[0, :, None]) | (series > limits[1, :, None])
    if not is_far.any():
        return series
    is_far &= np.isfinite(series)
    # A fill is one value. Several different ones are a strong signal, or one in other units.
    sizes = np.abs(series)
    least = np.where(is_far, sizes, np.inf).min(axis=2, keepdims=True)
    most = np.where(is_far, sizes, 0).max(axis=2, keepdims=True)
    is_far &= (least == most) | (sizes > _SURELY_A_FILL * (limits[1] - limits[0])[:, None])
    return np.where(is_far, np.nan, series) if is_far.any() else series


def _moments(series: Array) -> tuple[Array, Array]:
    """Return the mean and deviation of each channel of each series, over its finite values."""
    known = np.abs(series) < 1e100
    counts = known.sum(axis=2).clip(1)
    means = np.where(known, series, 0).sum(axis=2) / counts
    squares = np.where(known, series - means[..., None], 0) ** 2
    return means, np.sqrt(squares.sum(axis=2) / counts)


def _ends(values: Array) -> Array:
    return np.array([values.min(axis=0), values.max(axis=0)])
