"""The model file: arrays, and a JSON header that says how they fit together.

docs/model-file.md describes the format. The kinds below and their field names are part of it: to
change one, raise VERSION and migrate older headers in `load`.
"""

import dataclasses
import json
import os
from collections import abc
from typing import Any

import numpy as np

from .._backend import Triangle
from .._backend.layers import DenseLayer, ImageLayer
from .._estimators.base import Estimator, Mapping
from .._estimators.cascade import CascadeELMClassifier, CascadeELMRegressor
from .._estimators.elm import ELMClassifier, ELMRegressor, RandomFeatures
from .._estimators.lrf import LRFELMClassifier, LRFELMRegressor, LRFFeatures
from .._estimators.model import Model
from .._estimators.streaming import Streaming
from .._features.base import FeatureMap
from .._features.network import Network
from .._input.schema import Schema
from .._input.tables import Encoding
from .._input.tails import Tails
from .._input.targets import Labels, Responses
from .._solvers.solution import Solution, Stages
from .._solvers.system import OutOfSample
from .._statistics.raw_rows import RawRows
from .._statistics.stream import Stream
from .._statistics.sums import Statistics
from .archive import read_arrays, write_arrays
from .consistency import check_estimator, check_types

VERSION = 1

_ESTIMATORS: dict[str, type[Estimator[Any]]] = {
    kind.__name__: kind
    for kind in (
        ELMClassifier,
        ELMRegressor,
        RandomFeatures,
        CascadeELMClassifier,
        CascadeELMRegressor,
        LRFELMClassifier,
        LRFELMRegressor,
        LRFFeatures,
    )
}
_KINDS: dict[str, type] = {
    "model": Model,
    "mapping": Mapping,
    "schema": Schema,
    "encoding": Encoding,
    "tails": Tails,
    "labels": Labels,
    "responses": Responses,
    "solution": Solution,
    "network": Network,
    "feature_map": FeatureMap,
    "dense_layer": DenseLayer,
    "image_layer": ImageLayer,
    "stages": Stages,
    "streaming": Streaming,
    "stream": Stream,
    "statistics": Statistics,
    "triangle": Triangle,
    "raw_rows": RawRows,
    "out_of_sample": OutOfSample,
}
_NAME_OF = {kind: name for name, kind in _KINDS.items()}


def save(estimator: Estimator[Any], state: Any, path: str | os.PathLike[str]) -> None:
    kind = next(cls for cls in type(estimator).__mro__ if cls in _ESTIMATORS.values())
    arrays: dict[str, Any] = {}
    header = {
        "format": "fastelm",
        "version": VERSION,
        "estimator": kind.__name__,
        "parameters": {
            name: _to_json(getattr(estimator, name), f"parameters.{name}", arrays)
            for name in kind().get_params()
        },
        "state": _to_json(state, "state", arrays),
    }
    write_arrays(path, {"header": np.array(json.dumps(header).encode()), **arrays})


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that its `save` method wrote. No code from the file runs.

    Raises ValueError if the file is damaged, is not a model, or is from a newer fastelm.
    """
    with open(path, "rb") as file:
        try:
            arrays = read_arrays(file)
            if "header" not in arrays:
                raise ValueError("it has no header")
            estimator = _restore(json.loads(arrays["header"].item()), arrays)
        except MemoryError:
            raise
        except Exception as error:  # damage can surface as nearly any exception of zipfile or json
            raise ValueError(f"{path} is not a fastelm model that can be read: {error}") from error
    estimator._leave_missing_gpu()
    return estimator


def _restore(header: dict[str, Any], arrays: dict[str, Any]) -> Estimator[Any]:
    if header["format"] != "fastelm":
        raise ValueError("it is in another format")
    if header["version"] not in range(1, VERSION + 1):
        raise ValueError(f"its format version is {header['version']}, so it needs a newer fastelm")
    parameters = {name: _from_json(value, arrays) for name, value in header["parameters"].items()}
    estimator = _ESTIMATORS[header["estimator"]](**parameters)
    check_estimator(estimator._adopt(_from_json(header["state"], arrays)))
    return estimator


def _to_json(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    def each(items: Any) -> list[Any]:
        return [_to_json(item, f"{path}.{i}", arrays) for i, item in enumerate(items)]

    match value:
        case np.ndarray() if value.dtype.kind in "OT":
            return {"objects": each(value)}
        case np.ndarray():
            path = next((known for known, array in arrays.items() if array is value), path)
            arrays[path] = value
            return {"array": path}
        case np.generic():
            return value.item()
        case np.random.RandomState() | np.random.Generator():
            return None  # the weights that it drew are saved
        case None | bool() | int() | float() | str():
            return value
        case tuple():
            return {"tuple": each(value)}
        case abc.Mapping():
            return {"pairs": each(map(list, value.items()))}
        case abc.Iterable():
            return each(value)
    names = [field.name for field in dataclasses.fields(value) if field.init]
    fields = {name: _to_json(getattr(value, name), f"{path}.{name}", arrays) for name in names}
    return {"kind": _NAME_OF[type(value)], **fields}


def _from_json(value: Any, arrays: dict[str, Any]) -> Any:
    match value:
        case {"kind": kind, **parts}:
            fields = {str(name): _from_json(part, arrays) for name, part in parts.items()}
            check_types(record := _KINDS[kind](**fields))
            return record
        case {"array": path}:
            return arrays[path]
        case {"objects": items}:
            return np.array(_from_json(items, arrays), object)
        case {"tuple": items}:
            return tuple(_from_json(items, arrays))
        case {"pairs": pairs}:
            return dict(_from_json(pairs, arrays))
        case list():
            return [_from_json(item, arrays) for item in value]
    return value
