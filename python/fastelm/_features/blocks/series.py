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

LANES, TAPS, POOLINGS = 16, 9, 4  # as in csrc/kernels/kernels.h
_WIDTH = LANES * POOLINGS  # of a group of filters
_FARTHEST = 5  # deviations that a feature may lie from its mean
_STEP = _FARTHEST / 127
_SCALING_ROWS = 48  # these give a feature's deviation to a tenth
_VALUES_A_PIECE = 1 << 15  # they and their copies stay in the L2 cache
_MAX_MIXED = 8  # channels in a group's input
_LEVEL_SHARE = 1 / 8  # of the filters: the others sum to 0, and so see shapes alone
_OPERATIONS = 200  # in the int8 operations that take as long as one filter at one position


@dataclass(frozen=True, eq=False)
class SeriesFilters(HostBlock):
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
        own = np.arange(units.start * _WIDTH, units.stop * _WIDTH)
        groups = {name: getattr(self, name)[units] for name in ("filters", "layouts", "mixes")}
        return own, replace(
            self, step=self.step[own], pooled=self.pooled.take(own, axis=1), **groups
        )

    def to_onnx(self, x: Tensor) -> Tensor:
        centre, scale = self.channels[..., None]
        series = (x.along("Reshape", [-1, len(centre), self.length]) - centre) * (1 / scale)
        pooled = pooled_series(
            series.astype(np.float32), self.length, self.filters, self.layouts, self.mixes
        )
        (mean, deviation), farthest = self.pooled, _FARTHEST / self.step[0]
        codes = ((pooled - mean) * (1 / (deviation * self.step))).apply("Clip", -farthest, farthest)
        return (codes.apply("Round") if self.precision == "int8" else codes).astype(np.float64)

    def write(self) -> Fields:
        names = ("precision", "channels", "filters", "layouts", "mixes", "pooled")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        record.require(len(shape) == 2, "kind")
        filters = record.array("filters", None, TAPS + 1, LANES, dtype=np.float32)
        count, channels = len(filters), record.array("channels", 2, shape[0])
        layouts = record.array("layouts", count, 3, dtype=np.int32)
        pooled = record.array("pooled", 2, count * _WIDTH)
        record.require(min(layouts[:, 0].min(), channels[1].min(), pooled[1].min()) > 0, "scales")
        record.require(layouts[:, 0].max() <= shape[1], "layouts")
        precision, step = record.choice("precision", PRECISIONS), np.full(count * _WIDTH, _STEP)
        mixes = record.array("mixes", count, shape[0])
        return cls(precision, step, channels, filters, layouts, mixes, pooled, shape[1])

    def _compile(self, code_bytes: int) -> _cpu.Layer:
        (centre, scale), (mean, deviation) = self.channels.copy(), self.pooled.copy()
        groups = (
            self.filters.reshape(len(self.filters), -1),
            self.layouts.copy(),
            self.mixes.ravel(),
        )
        gain = 1 / (deviation * self.step)
        return _cpu.series_layer(
            code_bytes, centre, 1 / scale, *groups, mean, gain, _FARTHEST / self.step[0]
        )


def _extent(groups: int, length: int) -> Extent:
    operations = _OPERATIONS * LANES * groups * length
    return Extent(groups * _WIDTH, 0, groups * LANES * TAPS, TAPS, operations, _WIDTH)


@dataclass(frozen=True)
class SeriesSpec:
    n_filters: int
    seed: int

    def extent(self, shape: tuple[int, ...]) -> Extent:
        return _extent(-(-self.n_filters // LANES), shape[-1])

    def with_width(self, width: int) -> Self:
        return replace(self, n_filters=max(width // POOLINGS, 1))

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> SeriesFilters:
        random, count = np.random.default_rng(self.seed), -(-self.n_filters // LANES)
        rows = np.ascontiguousarray(sample.x[sample_rows(len(sample.x), _SCALING_ROWS)])
        series = rows.reshape(len(rows), *sample.shape)
        centre, scale = _channel_moments(series)
        lengths = np.array([np.flatnonzero(~np.isnan(one).all(axis=0))[-1] + 1 for one in series])
        layouts = _layouts(count, float(np.median(lengths)))
        mixes = _mixes(random, count, len(scale))
        weights = random.standard_normal((count, TAPS, LANES))
        weights -= weights.mean(axis=1, keepdims=True) * (
            random.random((count, 1, LANES)) > _LEVEL_SHARE
        )
        windows = _random_windows(random, series, (centre, scale), lengths, layouts, mixes)
        thresholds = (weights * windows).sum(axis=1)
        # Or the window that gave a threshold would lie on it, and rounding would decide its side.
        thresholds *= 1 + random.normal(0, 0.01, thresholds.shape)
        filters = np.concatenate([weights, thresholds[:, None]], axis=1).astype(np.float32)
        width, channels = count * _WIDTH, np.array([centre, scale])
        unscaled = np.repeat([[0.0], [1e20]], width, axis=1)
        raw = SeriesFilters(
            "float32",
            np.full(width, 1e-20),
            channels,
            filters,
            layouts,
            mixes,
            unscaled,
            sample.shape[1],
        )
        pooled = raw.encode(backend.host, rows, None)
        deviation = pooled.std(axis=0, dtype=np.float64).reshape(count, POOLINGS, LANES)
        # A feature that hardly varied in the sample must not drown the rest when it does.
        deviation = np.maximum(
            deviation, np.median(deviation, axis=(0, 2), keepdims=True) / 8 + 1e-6
        )
        moments = np.array([pooled.mean(axis=0, dtype=np.float64), deviation.ravel()])
        return replace(raw, precision=precision, step=np.full(width, _STEP), pooled=moments)


def _channel_moments(series: Array) -> tuple[Array, Array]:
    """Return each channel's centre and scale. Series may be huge, so few are read at a time."""
    pieces = [series[run] for run in runs(len(series), _VALUES_A_PIECE // series[0].size)]
    counts = sum(np.count_nonzero(~np.isnan(piece), axis=(0, 2)) for piece in pieces)
    counts = np.maximum(counts, 1)
    centre = sum(np.nansum(piece, axis=(0, 2), dtype=np.float64) for piece in pieces) / counts
    squares = sum(np.nansum((piece - centre[:, None]) ** 2, axis=(0, 2)) for piece in pieces)
    scale = np.sqrt(squares / counts)
    return centre, np.where(scale > 1e-14 * np.abs(centre), scale, 1)


def _layouts(count: int, length: float) -> Array:
    """Dilations are spread evenly in their logarithm, up to that which spans a typical series."""
    groups, widest = np.arange(count), max((length - 1) / (TAPS - 1), 1)
    dilations = widest ** ((groups + 0.5) / count)
    return np.column_stack([dilations, groups % 2, groups // 2 % 2]).astype(np.int32)


def _mixes(random: np.random.Generator, count: int, channels: int) -> Array:
    sizes = np.floor(2 ** random.uniform(0, math.log2(min(channels, _MAX_MIXED) + 1), (count, 1)))
    ranks = random.random((count, channels)).argsort(axis=1)
    return (ranks < sizes) * random.choice([-1, 1], ranks.shape) / np.sqrt(sizes)


def _random_windows(
    random: np.random.Generator,
    series: Array,
    moments: tuple[Array, Array],
    lengths: Array,
    layouts: Array,
    mixes: Array,
) -> Array:
    """What each filter sees at one place of one series. Its response there is a random quantile."""
    dilations, differenced, padded = layouts.T[:, :, None, None]
    rows = random.integers(len(series), size=(len(layouts), 1, LANES))
    ends, reach = lengths[rows] - differenced, TAPS // 2 * dilations
    cut = reach * ((padded == 0) & (ends > 2 * reach))
    middles = cut + (random.random(rows.shape) * (ends - 2 * cut)).astype(int)
    places = middles + (np.arange(TAPS)[:, None] - TAPS // 2) * dilations
    channels = np.argsort(mixes == 0, axis=1, kind="stable")[:, :_MAX_MIXED]  # those that it mixes
    rows, mixes = rows[..., None], np.take_along_axis(mixes, channels, axis=1)
    channels = channels[:, None, None]
    centre, scale = (each[channels] for each in moments)

    def standardised(places: Array) -> Array:
        found = series[rows, channels, places.clip(0, series.shape[2] - 1)[..., None]]
        return np.nan_to_num((found - centre) / scale)

    here, after = standardised(places), standardised(places + 1)
    values = np.where(differenced[..., None], after - here, here)
    return np.einsum("gtlc,gc->gtl", values, mixes) * ((places >= 0) & (places < ends))
