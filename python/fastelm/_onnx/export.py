"""A model's graph: its input, its read-out and its outputs."""

from typing import Any

import numpy as np

from .._estimators.base import Estimator
from .._estimators.predictors import Predictor
from .._features.network import Network
from .._input import parameters
from .._input.schema import Schema
from .._input.targets import Labels
from .._solvers.calibration import pieces
from .._types import Array
from .features import encode, read_inputs
from .graph import Graph, Tensor


def to_onnx(estimator: Estimator[Any], dtype: Any) -> Any:
    dtype = parameters.one_of("dtype", np.dtype(dtype).name, ("float32", "float64", "uint8"))
    state, graph = estimator._fitted(), Graph()
    x = read_inputs(graph.input("X", dtype, ("rows", *_row_shape(state.schema))), state.schema)
    real = np.result_type(dtype, np.float32)
    if not isinstance(estimator, Predictor):
        features = encode(x, state.features) * state.features.step + state.features.offset
        graph.output("features", features.astype(real), ("rows", state.features.width))
        return graph.model(type(estimator).__name__)

    scores, coding = _scores(x, state.solution.network, estimator._extrapolates()), state.coding
    if isinstance(coding, Labels):
        _output_classes(scores, coding, state.slopes, real)
    else:
        _output_columns(
            "prediction", (scores + coding.shift).astype(real), coding.width, coding.flat
        )
    return graph.model(type(estimator).__name__)


def _row_shape(schema: Schema) -> tuple[int, ...]:
    if schema.encoding and schema.encoding.has_categories:
        known = zip(schema.names or (), schema.encoding.categories, strict=True)
        text = [name for name, categories in known if categories is not None]
        raise ValueError(f"to_onnx needs numeric input, but these columns hold categories: {text}")
    return schema.shape if schema.channel_axis else schema.shape[:2]


def _scores(x: Tensor, network: Network, extrapolate: bool) -> Tensor:
    codes, (coef, intercept) = encode(x, network.features), network.for_codes
    scores = codes @ coef + intercept
    if not (extrapolate and network.features.saturates):
        return scores
    rounded = codes.along("Gather", np.arange(len(network.features.layer.step)), axis=1)
    beyond = rounded.along("ReduceMax", [1]) > 126
    return scores.replaced(beyond, _scores(x, network.unrounded, False))


def _output_classes(scores: Tensor, labels: Labels, slopes: Array, real: Any) -> None:
    graph, count = scores.graph, len(labels.classes)

    def logits(scores: Tensor) -> Tensor:
        first, *rest = (scores.apply("Clip", *ends) * slope for slope, *ends in pieces(slopes))
        return sum(rest, first)

    if labels.multilabel:
        graph.output("label", (scores > 0).astype(np.int64), ("rows", count))
        probabilities = (logits(scores) - logits(-scores)).apply("Sigmoid")
    else:
        rivals = (-scores).apply("Concat", scores, axis=1) if count == 2 else scores
        best = rivals.apply("ArgMax", gives=np.int64, axis=1, keepdims=0)
        graph.output(
            "label", graph.constant(_portable(labels.classes)).apply("Gather", best), ("rows",)
        )
        probabilities = logits(rivals).apply("Softmax", axis=1)
    graph.output("probabilities", probabilities.astype(real), ("rows", count))
    _output_columns("scores", scores.astype(real), labels.width, labels.width == 1)


def _output_columns(name: str, values: Tensor, width: int, flat: bool) -> None:
    if flat:
        values.graph.output(name, values.along("Squeeze", [1]), ("rows",))
    else:
        values.graph.output(name, values, ("rows", width))


def _portable(classes: Array) -> Array:
    if classes.dtype.kind in "OUT":
        return classes.astype(object)
    if classes.dtype.kind not in "fiub":
        raise ValueError(f"ONNX has no type for labels of {classes.dtype}")
    return classes.astype(classes.dtype.newbyteorder("="))
