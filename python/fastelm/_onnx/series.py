"""The filters and poolings of csrc/kernels/series.h, for series of one length with no gaps."""

import numpy as np

from .._types import Array
from .graph import Tensor


def pooled_series(
    series: Tensor, length: int, filters: Array, layouts: Array, mixes: Array
) -> Tensor:
    """Return the pooled features, by group, then pooling, then filter.

    `series` is (rows, channels, time), standardised, in float32.
    """
    if length < 2:
        raise ValueError("to_onnx needs series of at least two steps")
    differences = _slice_steps(series, 1, length) - _slice_steps(series, 0, length - 1)
    taps = filters.shape[1] - 1  # the last row holds the thresholds
    lanes = filters.shape[2]
    parts, order = [], []
    # Groups of one layout share a convolution.
    for layout in np.unique(layouts, axis=0):
        groups = np.flatnonzero((layouts == layout).all(axis=1))
        dilation, differenced, padded = layout.tolist()
        dilation = min(dilation, length)
        n_steps = length - 1 if differenced else length
        reach = taps // 2 * dilation
        padding = reach if padded or n_steps <= 2 * reach else 0
        weights = np.einsum("gc,gtf->gfct", mixes[groups], filters[groups, :taps])
        signal = differences if differenced else series
        responses = signal.apply(
            "Conv",
            weights.reshape(-1, *weights.shape[2:]),
            -filters[groups, taps].ravel(),
            dilations=[dilation],
            pads=[padding, padding],
        )
        poolings = _poolings(responses, n_steps + 2 * (padding - reach))
        by_group = [pooling.along("Reshape", [-1, len(groups), lanes]) for pooling in poolings]
        parts.append(by_group[0].apply("Concat", *by_group[1:], axis=2))
        order += groups.tolist()
    pooled = parts[0].beside(*parts[1:]).along("Gather", np.argsort(order), axis=1)
    return pooled.apply("Flatten")


def _poolings(responses: Tensor, n_positions: int) -> list[Tensor]:
    """Return the share of positive responses, their mean, their mean place, and the longest run."""
    passes = (responses > 0).astype(np.float32)
    count = _sum_over_time(passes)
    at_least_one = count.apply("Max", 1)
    places = 2 * np.arange(n_positions) + 1 - n_positions
    return [
        count / n_positions,
        _sum_over_time(responses * passes) / at_least_one,
        _sum_over_time(passes * places) / at_least_one / n_positions,
        _longest_run(passes, n_positions) / n_positions,
    ]


def _longest_run(passes: Tensor, n_positions: int) -> Tensor:
    """Return the length of the longest run of ones in `passes`, along time.

    A run's length is the distance from the last position that failed. ONNX has no running maximum,
    so each step looks twice as far back for that.
    """
    positions = passes.graph.constant(np.arange(1, n_positions + 1), np.float32)
    last_failed = positions - passes * positions
    distance = 1
    while distance < n_positions:
        earlier = _slice_steps(last_failed, 0, n_positions - distance)
        earlier = earlier.along("Pad", [0, 0, distance, 0, 0, 0])
        last_failed = last_failed.apply("Max", earlier)
        distance *= 2
    return (positions - last_failed).along("ReduceMax", [2], keepdims=0)


def _sum_over_time(values: Tensor) -> Tensor:
    """Return the sums of (rows, filters, time) over its last axis."""
    return values.along("ReduceSum", [2], keepdims=0)


def _slice_steps(series: Tensor, start: int, stop: int) -> Tensor:
    """Return ``series[:, :, start:stop]``."""
    starts, ends, axes = (series.graph.constant([number], np.int64) for number in (start, stop, 2))
    return series.apply("Slice", starts, ends, axes)
