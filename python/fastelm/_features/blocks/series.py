"""Random dilated filters along time, each pooled in four ways over the whole series.

Thresholds from the filters' own responses, differenced series and these poolings are as in
MiniRocket (Dempster et al., 2021) and MultiRocket (Tan et al., 2022).
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ... import _cpu
from ..._backend import Backend
from ..._backend.layers import PRECISIONS
from ..._input.sampling import runs, sample_rows
from ..._onnx.graph import Tensor
from ..._onnx.series import pooled_series
from ..._record import Fields, Record
from ..._types import Array
from ..drawing.sample import InputSample
from ..feature_map import Extent
from .host_block import HostBlock

# These three are as in csrc/kernels/kernels.h.
LANES = 16  # filters in a group
TAPS = 9  # weights in a filter
POOLINGS = 4  # features from a filter

_GROUP_WIDTH = LANES * POOLINGS  # the features from a group of filters
_MAX_DEVIATIONS = 5  # how far a feature may lie from its mean
_CODE_STEP = _MAX_DEVIATIONS / 127  # the deviations that one code stands for
_SCALING_ROWS = 48  # these give a feature's deviation to a tenth
_VALUES_PER_PIECE = 1 << 15  # they and their copies stay in the L2 cache
_MAX_MIXED_CHANNELS = 8  # in one group's input
_LEVEL_SHARE = 1 / 8  # of the filters see the level: the others sum to 0, and so see shapes alone
_FILTER_COST = 200  # the int8 operations that take as long as one filter at one position


@dataclass(frozen=True, eq=False)
class SeriesFilters(HostBlock):
    """A block of pooled and standardised responses of filters along a series.

    Filters come in groups of `LANES`, which share a layout and a mix of the channels.
    """

    kind: ClassVar[str] = "series"
    fill: ClassVar[None] = None

    channels: Array  # the centre of each, and its scale
    filters: Array  # (groups, TAPS + 1, LANES): the weights, and last the thresholds
    layouts: Array  # of each group: its dilation, and whether its input is differenced, and padded
    mixes: Array  # (groups, channels)
    pooled: Array  # each feature's mean and deviation, before it is standardised
    length: int  # of the longest training series

    @property
    def extent(self) -> Extent:
        return _extent(len(self.filters), self.length)

    @property
    def parameters(self) -> Fields:
        return {"n_filters": LANES * len(self.filters)}

    def select(self, units: slice) -> tuple[Array, Self]:
        columns = np.arange(units.start * _GROUP_WIDTH, units.stop * _GROUP_WIDTH)
        block = replace(
            self,
            step=self.step[columns],
            pooled=self.pooled.take(columns, axis=1),
            filters=self.filters[units],
            layouts=self.layouts[units],
            mixes=self.mixes[units],
        )
        return columns, block

    def to_onnx(self, x: Tensor) -> Tensor:
        centre, scale = self.channels[..., None]
        series = (x.along("Reshape", [-1, len(centre), self.length]) - centre) * (1 / scale)
        pooled = pooled_series(
            series.astype(np.float32), self.length, self.filters, self.layouts, self.mixes
        )
        mean, deviation = self.pooled
        max_code = _MAX_DEVIATIONS / self.step[0]
        codes = (pooled - mean) * (1 / (deviation * self.step))
        codes = codes.apply("Clip", -max_code, max_code)
        if self.precision == "int8":
            codes = codes.apply("Round")
        return codes.astype(np.float64)

    def write(self) -> Fields:
        names = ("precision", "channels", "filters", "layouts", "mixes", "pooled")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        record.require(len(shape) == 2, "kind")
        filters = record.array("filters", None, TAPS + 1, LANES, dtype=np.float32)
        n_groups = len(filters)
        channels = record.array("channels", 2, shape[0])
        layouts = record.array("layouts", n_groups, 3, dtype=np.int32)
        pooled = record.array("pooled", 2, n_groups * _GROUP_WIDTH)
        record.require(min(layouts[:, 0].min(), channels[1].min(), pooled[1].min()) > 0, "scales")
        record.require(layouts[:, 0].max() <= shape[1], "layouts")
        precision = record.choice("precision", PRECISIONS)
        step = np.full(n_groups * _GROUP_WIDTH, _CODE_STEP)
        mixes = record.array("mixes", n_groups, shape[0])
        return cls(precision, step, channels, filters, layouts, mixes, pooled, shape[1])

    def _compile(self, code_bytes: int) -> _cpu.Layer:
        centre, scale = self.channels.copy()
        mean, deviation = self.pooled.copy()
        groups = (
            self.filters.reshape(len(self.filters), -1),
            self.layouts.copy(),
            self.mixes.ravel(),
        )
        gain = 1 / (deviation * self.step)
        return _cpu.series_layer(
            code_bytes, centre, 1 / scale, *groups, mean, gain, _MAX_DEVIATIONS / self.step[0]
        )


def _extent(n_groups: int, length: int) -> Extent:
    """Return the size of `n_groups` groups of filters on series of this length."""
    operations = _FILTER_COST * LANES * n_groups * length
    return Extent(
        width=n_groups * _GROUP_WIDTH,
        weights=n_groups * LANES * TAPS,
        fan_in=TAPS,
        operations=operations,
        unit_width=_GROUP_WIDTH,
    )


@dataclass(frozen=True)
class SeriesSpec:
    """The settings from which a `SeriesFilters` block is drawn."""

    n_filters: int
    seed: int

    @property
    def _n_groups(self) -> int:
        """Return the number of groups that hold `n_filters` filters, rounded up."""
        return -(-self.n_filters // LANES)

    def extent(self, shape: tuple[int, ...]) -> Extent:
        return _extent(self._n_groups, shape[-1])

    def with_width(self, width: int) -> Self:
        """Return a copy with as many filters as give about `width` features."""
        return replace(self, n_filters=max(width // POOLINGS, 1))

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> SeriesFilters:
        random = np.random.default_rng(self.seed)
        n_groups = self._n_groups
        rows = np.ascontiguousarray(sample.x[sample_rows(len(sample.x), _SCALING_ROWS)])
        series = rows.reshape(len(rows), *sample.shape)
        centre, scale = _channel_moments(series)
        lengths = np.array([_unpadded_length(row) for row in series])
        layouts = _group_layouts(n_groups, float(np.median(lengths)))
        mixes = _random_mixes(random, n_groups, len(scale))

        weights = random.standard_normal((n_groups, TAPS, LANES))
        sums_to_zero = random.random((n_groups, 1, LANES)) > _LEVEL_SHARE
        weights -= np.where(sums_to_zero, weights.mean(axis=1, keepdims=True), 0)
        windows = _random_windows(random, series, (centre, scale), lengths, layouts, mixes)
        thresholds = (weights * windows).sum(axis=1)
        # Without jitter, rounding would decide the side of the window that gave the threshold.
        thresholds *= 1 + random.normal(0, 0.01, thresholds.shape)
        filters = np.concatenate([weights, thresholds[:, None]], axis=1).astype(np.float32)

        # The tiny step cancels the huge deviation, so this block gives the pooled values unclipped.
        width = n_groups * _GROUP_WIDTH
        unscaled = SeriesFilters(
            precision="float32",
            step=np.full(width, 1e-20),
            channels=np.array([centre, scale]),
            filters=filters,
            layouts=layouts,
            mixes=mixes,
            pooled=np.repeat([[0.0], [1e20]], width, axis=1),
            length=sample.shape[1],
        )
        moments = _pooled_moments(unscaled.encode(backend.host, rows, None))
        step = np.full(width, _CODE_STEP)
        return replace(unscaled, precision=precision, step=step, pooled=moments)


def _unpadded_length(series: Array) -> int:
    """Return the length of one series, (channels, time), up to its last step that has a value."""
    has_value = ~np.isnan(series).all(axis=0)
    return int(np.flatnonzero(has_value)[-1]) + 1


def _pooled_moments(pooled: Array) -> Array:
    """Return the mean and the deviation that standardise each pooled feature, as (2, features)."""
    deviation = pooled.std(axis=0, dtype=np.float64).reshape(-1, POOLINGS, LANES)
    # A feature that hardly varied in the sample must not drown the rest when it does.
    min_deviation = np.median(deviation, axis=(0, 2), keepdims=True) / 8 + 1e-6
    deviation = np.maximum(deviation, min_deviation)
    return np.array([pooled.mean(axis=0, dtype=np.float64), deviation.ravel()])


def _channel_moments(series: Array) -> tuple[Array, Array]:
    """Return each channel's centre and scale. Series may be huge, so few are read at a time."""
    pieces = [series[run] for run in runs(len(series), _VALUES_PER_PIECE // series[0].size)]
    counts = sum(np.count_nonzero(~np.isnan(piece), axis=(0, 2)) for piece in pieces)
    counts = np.maximum(counts, 1)
    centre = sum(np.nansum(piece, axis=(0, 2), dtype=np.float64) for piece in pieces) / counts
    squares = sum(np.nansum((piece - centre[:, None]) ** 2, axis=(0, 2)) for piece in pieces)
    scale = np.sqrt(squares / counts)
    return centre, np.where(scale > 1e-14 * np.abs(centre), scale, 1)


def _group_layouts(n_groups: int, length: float) -> Array:
    """Return each group's dilation, and whether it is differenced and padded, as (groups, 3).

    Dilations are spread evenly in their logarithm, up to that which spans a series of `length`.
    """
    groups = np.arange(n_groups)
    max_dilation = max((length - 1) / (TAPS - 1), 1)
    dilations = max_dilation ** ((groups + 0.5) / n_groups)
    return np.column_stack([dilations, groups % 2, groups // 2 % 2]).astype(np.int32)


def _random_mixes(random: np.random.Generator, n_groups: int, n_channels: int) -> Array:
    """Return a unit vector for each group, with random signs on a few random channels."""
    max_exponent = math.log2(min(n_channels, _MAX_MIXED_CHANNELS) + 1)
    n_mixed = np.floor(2 ** random.uniform(0, max_exponent, (n_groups, 1)))
    ranks = random.random((n_groups, n_channels)).argsort(axis=1)
    signs = random.choice([-1, 1], ranks.shape)
    return np.where(ranks < n_mixed, signs, 0) / np.sqrt(n_mixed)


def _random_windows(
    random: np.random.Generator,
    series: Array,
    moments: tuple[Array, Array],
    lengths: Array,
    layouts: Array,
    mixes: Array,
) -> Array:
    """Return the values under each filter's taps at a random place, as (groups, TAPS, LANES).

    Each filter gets its own series and place, so its response there is a random quantile.
    """
    dilations, differenced, padded = layouts.T[:, :, None, None]
    rows = random.integers(len(series), size=(len(layouts), 1, LANES))
    ends = lengths[rows] - differenced
    reach = TAPS // 2 * dilations
    margins = np.where((padded == 0) & (ends > 2 * reach), reach, 0)
    middles = margins + (random.random(rows.shape) * (ends - 2 * margins)).astype(int)
    places = middles + (np.arange(TAPS)[:, None] - TAPS // 2) * dilations

    # Only the channels that a group mixes are read.
    channels = np.argsort(mixes == 0, axis=1, kind="stable")[:, :_MAX_MIXED_CHANNELS]
    mixes = np.take_along_axis(mixes, channels, axis=1)
    channels = channels[:, None, None]
    centre, scale = (moment[channels] for moment in moments)

    def standardised(places: Array) -> Array:
        """Return the standardised values at these places, with 0 for a gap."""
        steps = places.clip(0, series.shape[2] - 1)
        raw = series[rows[..., None], channels, steps[..., None]]
        return np.nan_to_num((raw - centre) / scale)

    here, after = standardised(places), standardised(places + 1)
    values = np.where(differenced[..., None], after - here, here)
    is_inside = (places >= 0) & (places < ends)
    return np.einsum("gtlc,gc->gtl", values, mixes) * is_inside
