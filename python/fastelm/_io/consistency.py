"""Checks that the parts of a loaded model fit together, so that it fails at once or not at all."""

import dataclasses
import math
import types
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from .._backend import Triangle
from .._backend.cpu import BLOCK
from .._backend.layers import ACTIVATIONS, POOLINGS, PRECISIONS, DenseLayer, ImageLayer
from .._estimators.base import Estimator, Mapping, Transformer
from .._estimators.model import Model
from .._estimators.streaming import Streaming
from .._estimators.tasks import Classifier
from .._features.base import FeatureMap
from .._features.image import check_geometry
from .._input.schema import Schema
from .._input.targets import Coding, Labels, Responses
from .._input.views import AUGMENTS
from .._statistics.stream import Stream


def check_types(record: Any) -> None:
    """Each field of a dataclass against its annotation."""
    hints = get_type_hints(type(record))
    for field in dataclasses.fields(record):
        _require(_is_a(getattr(record, field.name), hints[field.name]), field.name)


def _is_a(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, types.UnionType):
        return any(_is_a(value, part) for part in parts)
    if kind in (tuple, list):
        return isinstance(value, kind) and all(_is_a(item, parts[0]) for item in value)
    if kind in (int, float):
        return type(value) in (int, kind) and abs(value) < (
            2**63 if type(value) is int else math.inf
        )
    return kind is Any or isinstance(value, kind)


def check_estimator(estimator: Estimator[Any]) -> None:
    state = estimator._mapped()
    _require(
        type(state) in ((Mapping,) if isinstance(estimator, Transformer) else (Model, Streaming)),
        "state",
    )
    _check_features(state.features, state.schema)
    kind = Labels if isinstance(estimator, Classifier) else Responses
    if isinstance(state, Model):
        _check_coding(state.coding, kind)
        _check_model(state)
    if stream := getattr(state, "stream", None):
        _require(stream.features.equals(state.features), "statistics")
        _check_stream(stream, kind, math.prod(state.schema.input_shape))


def _check_coding(coding: Any, kind: type) -> None:
    _require(isinstance(coding, kind), "targets")
    if isinstance(coding, Responses):
        _numbers("shift", coding.shift, (coding.width,))
    else:
        _require(coding.classes.ndim == 1 and len(coding.classes) > 0, "classes")
        _require(np.array_equal(np.unique(coding.classes), coding.classes), "classes")


def _can_code(coding: Coding, y: Any) -> bool:
    if isinstance(coding, Labels) and not coding.multilabel:
        return y.ndim == 1 and (y.dtype.kind in "fiub") == (coding.classes.dtype.kind in "fiub")
    return y.dtype.kind in "fiub" and y.ndim <= 2 and math.prod(y.shape[1:]) == coding.width


def _check_stream(stream: Stream, kind: type, n_inputs: int) -> None:
    held = [rows for rows in (stream.sample, *stream.waiting) if rows is not None]
    _require(0 < stream.forgetting_factor <= 1, "forgetting factor")
    if stream.coding is None:
        _require(not held and stream.statistics is None, "statistics")
        return
    _check_coding(stream.coding, kind)
    for rows in held:
        _require(rows.x.shape == (len(rows.y), n_inputs), "rows")
        _require(rows.x.dtype.kind in "fu" and _can_code(stream.coding, rows.y), "rows")
        _numbers("rows", rows.weights, (len(rows),))
        _numbers("rows", rows.counts, (len(rows),), positive=True)
    if statistics := stream.statistics:
        width, outputs = stream.features.width, stream.coding.width
        _require((statistics.gram.size, statistics.gram.block) == (width, BLOCK), "statistics")
        _numbers("statistics", statistics.gram.data, (Triangle.elements(width, BLOCK),))
        _numbers("statistics", statistics.cross, (width, outputs + 1))
        _numbers("statistics", statistics.totals, (outputs + 1,))
        _numbers("statistics", statistics.squares, (outputs,))


def _check_features(features: FeatureMap, schema: Schema) -> None:
    layer = features.layer
    width = len(layer.step)
    _require(layer.precision in PRECISIONS and width > 0, "precision")
    _require(schema.names is None or (len(schema.names),) == schema.shape, "column names")
    if encoding := schema.encoding:
        _require(
            (len(encoding.categories),) == (len(encoding.flagged),) == schema.shape, "encoding"
        )
    if tails := schema.tails:
        count = (len(tails.columns),)
        _require(len(schema.shape) == 1, "tails")
        _require(all(0 <= j < schema.input_shape[0] for j in tails.columns), "tails")
        _numbers("tails", np.array(tails.centres), count)
        _numbers("tails", np.array(tails.units), count, positive=True)
    _require(schema.augment in (None, *(AUGMENTS if len(schema.shape) == 3 else ())), "views")
    _numbers("offset", layer.offset, (width,))
    _numbers("step", layer.step, (width,), positive=True)
    if isinstance(layer, ImageLayer):
        geometry = layer.geometry
        _require(layer.image_shape == schema.shape and not features.direct_links, "image size")
        _require(layer.pooling in POOLINGS and math.prod(geometry.pooled_shape) == width, "pooling")
        _numbers("scale", np.array([layer.scale, abs(layer.centre) + 1]), (2,), positive=True)
        _require(
            0 <= layer.threshold < math.inf and 0 <= layer.contrast_floor < math.inf, "pooling"
        )
        side = geometry.filter_size
        _numbers("filters", layer.filters, (geometry.filters, side, side, geometry.channels))
        check_geometry(geometry)
        return
    assert isinstance(layer, DenseLayer)
    n_inputs = math.prod(schema.input_shape)
    _require(layer.activation in ACTIVATIONS and layer.input_digits in (1, 2), "activation")
    _numbers("centre", layer.centre, (n_inputs,))
    _numbers("scale", layer.scale, (n_inputs,), positive=True)
    _numbers("weights", layer.weights, (width, n_inputs), dtype=np.float32)
    _numbers("bias", layer.bias, (width,))


def _check_model(model: Model) -> None:
    outputs, network = model.coding.width, model.solution.network
    _numbers("coefficients", network.coef, (network.features.width, outputs))
    _numbers("intercept", network.intercept, (outputs,))
    if stages := model.solution.stages:
        _numbers("stages", stages.coef, (len(stages.coef), *network.coef.shape))
        _numbers("stages", stages.intercept, (len(stages.coef), outputs))
    held = model.solution.out_of_sample
    _numbers("calibration weights", held.weights, (max(len(held.weights), 1),), positive=True)
    _numbers("calibration scores", held.scores, (len(held.weights), outputs))
    _numbers("calibration targets", held.targets, held.scores.shape)


def _numbers(
    what: str,
    array: Any,
    shape: tuple[int, ...],
    *,
    dtype: type = np.float64,
    positive: bool = False,
) -> None:
    _require(isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape, what)
    _require(bool(np.isfinite(array).all() and (not positive or (array > 0).all())), what)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"something is wrong with its {what}")
