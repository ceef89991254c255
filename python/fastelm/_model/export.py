"""Exports a model as an ONNX graph: its input, its read-out and its outputs."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .._features.concat import Concat
from .._features.network import Network
from .._features.scales.quantization import HIGHEST_CODE
from .._input.encoding import Encoding
from .._input.tables.columns import Category, Date
from .._input.targets import Labels
from .._input.views import mirrors, view_pixels
from .._onnx.graph import Graph, Tensor
from .._settings import parameters
from .._solvers.uncertainty.calibration import Pieces
from .._types import Array
from .model import Mapping, Model

_MAX_EXACT_INTEGER = 2**24  # in float32
_MAX_ROUNDING = 1e-4  # of a column's range: a coarser rounding moves rows across thresholds


def to_onnx(state: Mapping | Model, name: str, dtype: Any) -> Any:
    """Return an ONNX model, for input of this dtype, that answers as the fitted state does."""
    dtype = parameters.one_of("dtype", np.dtype(dtype).name, ("float32", "float64", "uint8"))
    encoding = state.encoding
    if encoding.sparse and (encoding.sparse.buckets or encoding.sparse.outsize):
        raise ValueError("to_onnx does not take models of hashed or rescaled sparse input")
    if encoding.vocabulary or encoding.text_columns:
        raise ValueError("to_onnx does not take models of raw text")
    if dtype == "float32" and isinstance(state, Model):
        _warn_if_float32_is_coarse(state)

    graph = Graph()
    real = np.result_type(dtype, np.float32)
    columns: list[Tensor] = []
    if encoding.columns:
        x, columns = _read_columns(graph, encoding, real)
    elif encoding.time_axis:
        x = _read_series(graph, encoding, dtype)
    else:
        x = _read_array(graph, encoding, dtype)
    x = _tamed(x, encoding)
    fill = state.features.blocks[0].fill
    if fill is not None:
        x = x.replaced(x.is_nan(), fill)

    if isinstance(state, Mapping):
        _output_features(x, state, real)
    else:
        _output_predictions(x, columns, state, real)
    return graph.model(name)


def _output_features(x: Tensor, mapping: Mapping, real: Any) -> None:
    """Give the graph a transformer's output, the features of the inputs x."""
    features = mapping.features
    codes = _mean_with_mirrors(x, mapping, lambda x: _codes(x, features), features.width)
    values = _unless_gaps(codes * features.step + features.offset, x, mapping.encoding)
    x.graph.output("features", values.astype(real), ("rows", features.width))


def _output_predictions(x: Tensor, columns: list[Tensor], model: Model, real: Any) -> None:
    """Give the graph a predictor's outputs for the inputs x. A trend reads its date's column."""
    coding = model.coding
    scores = _mean_with_mirrors(x, model, lambda x: _bounded_scores(x, model), coding.width)
    scores = _unless_gaps(scores, x, model.encoding)
    if model.bounds and (trend := model.bounds.date_trend):
        dates = columns[trend.column].clipped([0], trend.reach[:, None], 1)
        scores += (dates.replaced(dates.is_nan(), trend.centre) - trend.centre) * trend.slopes
        scores += trend.levels
    if isinstance(coding, Labels):
        _output_classes(scores, coding, model.pieces, real)
    else:
        predictions = coding.decode_onnx(scores).astype(real)
        _output_columns("prediction", predictions, coding.width, coding.flat)


def _warn_if_float32_is_coarse(model: Model) -> None:
    """Warn of columns whose values float32 would round enough to change the answers."""
    encoding = model.encoding
    if model.importance_sample is None:
        return
    values = model.importance_sample.inputs.astype(np.float64)
    if encoding.tails:
        values = encoding.tails.expand(values)
    values = values[:, : len(encoding.plain)]
    size, spread = np.abs(values).max(axis=0), np.ptp(values, axis=0)
    is_whole = (values == values.round()).all(axis=0)
    loses_integers = is_whole & (size > _MAX_EXACT_INTEGER)
    is_coarse = size / _MAX_EXACT_INTEGER > _MAX_ROUNDING * spread
    lost = np.flatnonzero((loses_integers | is_coarse) & (spread > 0))
    if len(lost):
        names = encoding.names or range(math.prod(encoding.shape))
        columns = [names[encoding.plain[j]] for j in lost[:10]]
        warnings.warn(
            f"float32 cannot hold the digits of column(s) {columns}, so the graph may give other "
            "answers. Pass dtype='float64'.",
            stacklevel=4,
        )


def _read_array(graph: Graph, encoding: Encoding, dtype: str) -> Tensor:
    """Give the graph one input, X. Return it flat and in float64, with any flags for gaps."""
    shape = encoding.shape if encoding.channel_axis else encoding.shape[:2]
    x = graph.input("X", dtype, ("rows", *shape)).astype(np.float64)
    x = x.along("Reshape", [-1, math.prod(shape)])
    if not encoding.flagged:
        return x
    return x.beside(x.along("Gather", encoding.flagged, axis=1).is_nan().astype(np.float64))


def _read_series(graph: Graph, encoding: Encoding, dtype: str) -> Tensor:
    """Give the graph an input in the layout of the fit's X, and return it with time last."""
    n_channels, length = encoding.shape
    if not encoding.channel_axis:
        x = graph.input("X", dtype, ("rows", length))
    elif encoding.time_axis == 1:
        x = graph.input("X", dtype, ("rows", length, n_channels)).apply("Transpose", perm=[0, 2, 1])
    else:
        x = graph.input("X", dtype, ("rows", n_channels, length))
    return x.astype(np.float64).along("Reshape", [-1, n_channels * length])


def _unless_gaps(values: Tensor, x: Tensor, encoding: Encoding) -> Tensor:
    """Return the values, or NaN for a series that has gaps, which the graph does not bridge."""
    return values + (x - x).along("ReduceSum", [1]) if encoding.time_axis else values


def _read_columns(graph: Graph, encoding: Encoding, real: Any) -> tuple[Tensor, list[Tensor]]:
    """Give the graph an input for each column, under its name.

    Return the model's inputs, and the columns as they were given.
    """
    names = list(map(str, encoding.names or range(len(encoding.columns))))
    if len(set(names)) < len(names):
        raise ValueError("to_onnx needs the columns to have different names")
    given, gaps = [], []
    for name, column in zip(names, encoding.columns, strict=True):
        if isinstance(column, Category):
            texts = graph.input(name, object, ("rows",))
            given.append(texts)
            gaps.append(texts.look_up({"": 1}, 0).along("Unsqueeze", [1]))
        else:  # float32 would hold a date to two minutes
            values = graph.input(name, np.float64 if isinstance(column, Date) else real, ("rows",))
            given.append(values.astype(np.float64).along("Unsqueeze", [1]))
            gaps.append(given[-1].is_nan())
    parts = [given[j] for j in encoding.plain]
    for j, column in encoding.expanded:
        if isinstance(column, Date):
            origin = 0 if column.follows is None else given[column.follows]
            parts += column.to_onnx(given[j], origin)
        elif isinstance(column, Category):
            parts += column.to_onnx(given[j])
    parts += [gaps[j].astype(np.float64) for j in encoding.flagged]
    return parts[0].beside(*parts[1:]), given


def _tamed(x: Tensor, encoding: Encoding) -> Tensor:
    """Return the inputs with outliers clipped and tails compressed."""
    if limits := encoding.limits:
        width = encoding.input_shape[0]
        slacks = np.full(width, np.inf)
        slacks[list(limits.columns)] = limits.slacks
        held = x.clipped(limits.columns, [limits.lows, limits.highs], width)
        x = held.replaced((x - held).apply("Abs") > slacks, np.nan)
    if tails := encoding.tails:
        width, columns = encoding.input_shape[0], list(tails.columns)
        z = (x.along("Gather", columns, axis=1) - tails.centres) / tails.units
        # Runtimes have Asinh for float32 alone.
        asinh = (z.apply("Abs") + (z * z + 1).apply("Sqrt")).apply("Log") * z.apply("Sign")
        sources = np.arange(width)
        sources[columns] = width + np.arange(len(columns))
        x = x.apply("Concat", asinh, axis=1).along("Gather", sources, axis=1)
    return x


def _mean_with_mirrors(
    x: Tensor, state: Mapping | Model, function: Callable[[Tensor], Tensor], width: int
) -> Tensor:
    """Return function(x), which has this width. For a model with prototypes that saw flips,
    return its mean over each image and its mirror, as `Rows.mean_with_mirrors` does."""
    encoding = state.encoding
    if not (state.features.has_prototypes and mirrors(encoding.augment)):
        return function(x)
    pixels = view_pixels(encoding.shape, "flip")
    views = x.along("Gather", pixels.ravel(), axis=1).along("Reshape", [-1, pixels.shape[1]])
    return function(views).along("Reshape", [-1, 2, width]).along("ReduceMean", [1], keepdims=0)


def _codes(x: Tensor, features: Concat) -> Tensor:
    """Return the codes of all the blocks, side by side."""
    if features.has_prototypes:
        base = features.blocks[0].to_onnx(x).astype(np.float64)
        return base.beside(features.blocks[1].to_onnx(base))
    first, *others = (block.to_onnx(x) for block in features.blocks)
    return first.beside(*others)


def _bounded_scores(x: Tensor, model: Model) -> Tensor:
    """Return the network's scores of the inputs, within the model's bounds if it has any."""
    network = model.solution.network
    bounds = model.bounds
    width = math.prod(model.encoding.input_shape)
    if bounds is None:
        return _scores(x, network, model.extrapolates)
    held = x.clipped(bounds.inputs, bounds.ends, width)
    scores = _scores(held, network, model.extrapolates)
    if bounds.trend is not None:
        beyond = x.clipped(bounds.inputs, bounds.trend_ends(model.encoding), width) - held
        scores += beyond @ bounds.trend
    ends, outputs = bounds.score_ends(model.coding), model.coding.width
    return scores if ends is None else scores.clipped(range(outputs), ends, outputs)


def _scores(x: Tensor, network: Network, extrapolate: bool) -> Tensor:
    """Return the network's scores. With `extrapolate`, rows that saturate the codes are scored
    in floating point."""
    codes = _codes(x, network.features)
    coef, intercept = network.for_codes
    scores = codes @ coef + intercept
    layer = network.features.blocks[0]
    if not (extrapolate and layer.saturates):
        return scores
    highest = codes.along("Gather", np.arange(layer.extent.width), axis=1).along("ReduceMax", [1])
    return scores.replaced(highest > HIGHEST_CODE - 1, _scores(x, network.dequantized, False))


def _output_classes(scores: Tensor, labels: Labels, pieces: Pieces, real: Any) -> None:
    """Give the graph a classifier's outputs: "label", "probabilities" and "scores"."""
    graph, n_classes = scores.graph, len(labels.classes)

    def logits(scores: Tensor) -> Tensor:
        """Return the calibrated logits of these scores."""
        first, *rest = (scores.apply("Clip", *ends) * slope for slope, *ends in pieces)
        return sum(rest, first)

    if labels.multilabel:
        graph.output("label", (scores > 0).astype(np.int64), ("rows", n_classes))
        probabilities = (logits(scores) - logits(-scores)).apply("Sigmoid")
    else:
        class_scores = (-scores).apply("Concat", scores, axis=1) if n_classes == 2 else scores
        best = class_scores.apply("ArgMax", gives=np.int64, axis=1, keepdims=0)
        classes = graph.constant(_portable(labels.classes))
        graph.output("label", classes.apply("Gather", best), ("rows",))
        probabilities = logits(class_scores).apply("Softmax", axis=1)
    graph.output("probabilities", probabilities.astype(real), ("rows", n_classes))
    _output_columns("scores", scores.astype(real), labels.width, labels.width == 1)


def _output_columns(name: str, values: Tensor, width: int, flat: bool) -> None:
    """Give the graph an output of this width, or a vector if it is `flat`."""
    if flat:
        values.graph.output(name, values.along("Squeeze", [1]), ("rows",))
    else:
        values.graph.output(name, values, ("rows", width))


def _portable(classes: Array) -> Array:
    """Return the labels in a type that ONNX has. Raise ValueError if there is none."""
    if classes.dtype.kind in "OUT":
        return np.array([str(label) for label in classes], object)
    if classes.dtype.kind not in "fiub":
        raise ValueError(f"ONNX has no type for labels of {classes.dtype}")
    return classes.astype(classes.dtype.newbyteorder("="))
