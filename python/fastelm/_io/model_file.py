"""The model file: arrays, and a JSON header that says how they fit together.

A pickle holds the same fields as a file. To change what is stored, add a module for a new version,
and have it upgrade the fields of the one before.
"""

import json
from collections import abc
from typing import Any, NamedTuple

import numpy as np

from .._record import Fields, Record
from . import version1, version2, version3
from .archive import File, read_arrays, write_arrays
from .labels import read_label, write_label
from .version3 import State

VERSION = 3


class Saved(NamedTuple):
    estimator: str  # its class's name
    parameters: dict[str, Any]
    version: Any
    fields: Any


def to_fields(state: State) -> Fields:
    """The state in the current format version."""
    return version3.write(state)


def from_fields(saved: Saved, task: str | None) -> State:
    """The state of an estimator for this task, from any format version."""
    fields = saved.fields
    if saved.version == 1:
        fields = version1.upgrade(fields, saved.parameters, task)
    _check_version(saved.version)
    if saved.version <= 2:
        fields = version2.upgrade(fields)
    return version3.read(Record(fields, "state"), task)


def write_file(file: File, estimator: str, parameters: dict[str, Any], state: State) -> None:
    arrays: dict[str, Any] = {}
    header = {"format": "fastelm", "version": VERSION, "estimator": estimator}
    # A parameter's dict may have keys that JSON has not.
    header["parameters"] = {
        name: {"pairs": list(map(list, value.items()))} if isinstance(value, abc.Mapping) else value
        for name, value in parameters.items()
    }
    text = json.dumps(_pack(header | {"state": to_fields(state)}, "", arrays))
    write_arrays(file, {"header": np.array(text.encode()), **arrays})


def read_file(file: Any) -> Saved:
    arrays = read_arrays(file)
    if "header" not in arrays:
        raise ValueError("it has no header")
    header = json.loads(arrays["header"].item(), object_hook=lambda node: _unpack(node, arrays))
    if header["format"] != "fastelm":
        raise ValueError("it is in another format")
    _check_version(header["version"])
    return Saved(header["estimator"], header["parameters"], header["version"], header["state"])


def _check_version(version: Any) -> None:
    if version not in range(1, VERSION + 1):
        raise ValueError(f"its format version is {version}, so it needs a newer fastelm")


def _pack(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """The value as JSON's types. Its arrays go into `arrays`, under their paths."""

    def each(items: Any) -> list[Any]:
        return [_pack(item, f"{path}.{i}", arrays) for i, item in enumerate(items)]

    match value:
        case np.ndarray() if value.dtype.kind in "OT":
            return {"objects": each(value)}
        case np.ndarray():
            path = next((known for known, array in arrays.items() if array is value), path[1:])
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
        case dict():
            return {name: _pack(part, f"{path}.{name}", arrays) for name, part in value.items()}
    if label := write_label(value):
        return {"label": each(label)}
    if not isinstance(value, abc.Iterable):
        raise ValueError(f"A model file cannot hold a {type(value).__name__}: pickle the model")
    return each(value)


def _unpack(node: dict[str, Any], arrays: dict[str, Any]) -> Any:
    match node:
        case {"array": path}:
            return arrays[path]
        case {"objects": items}:
            return np.fromiter(items, object)
        case {"label": parts}:
            return read_label(*parts)
        case {"tuple": items}:
            return tuple(items)
        case {"pairs": pairs}:
            return dict(pairs)
    return node
