"""The model file: arrays, and a JSON header that says how they fit together.

A pickle holds the same fields as a file. To change what is stored, add a module for a new version,
and have it upgrade the fields of the one before.
"""

import json
from collections import Counter, abc
from typing import Any, NamedTuple

import numpy as np

from .._record import Fields, Record
from . import version1, version2, version3
from .archive import File, read_arrays, write_arrays
from .labels import read_label, write_label
from .version3 import State

VERSION = 3
_MAX_USES_PER_ARRAY = 4  # on average: blocks share their fill, and little else


class Saved(NamedTuple):
    """The contents of a model file or pickle, in the format version that it was written in."""

    estimator: str  # its class's name
    parameters: dict[str, Any]
    version: Any
    fields: Any
    files: Any = ()  # the fingerprints of earlier files whose rows it has


def to_fields(state: State) -> Fields:
    """Return the fields that store the state in the current format version."""
    return version3.write(state)


def from_fields(saved: Saved, task: str | None) -> State:
    """Return the state of an estimator for this task, from the fields of any format version."""
    fields = saved.fields
    if saved.version == 1:
        fields = version1.upgrade(fields, saved.parameters, task)
    _check_version(saved.version)
    if saved.version <= 2:
        fields = version2.upgrade(fields)
    return version3.read(Record(fields, "state"), task)


def write_file(
    file: File,
    estimator: str,
    parameters: dict[str, Any],
    state: State,
    solved: Any,
    files: frozenset[str],
) -> None:
    """Write a model file of an estimator's class name, parameters and state.

    `solved` is the present model of a state that is a stream, and otherwise None. `files` holds the
    fingerprints of earlier files whose rows the state has.
    """
    arrays: dict[str, Any] = {}
    header = {"format": "fastelm", "version": VERSION, "estimator": estimator}
    # A parameter's dict may have keys that JSON has not.
    header["parameters"] = {
        name: {"pairs": list(map(list, value.items()))} if isinstance(value, abc.Mapping) else value
        for name, value in parameters.items()
    }
    header["files"] = sorted(files)
    fields = to_fields(state)
    if solved:
        fields["read_out"] = version3.write_read_out(solved)
    text = json.dumps(_pack(header | {"state": fields}, "", arrays))
    write_arrays(file, {"header": np.array(text.encode()), **arrays})


def read_file(file: Any) -> Saved:
    """Return the contents of an open model file. Raise a ValueError if its header is unusable."""
    arrays = read_arrays(file)
    if "header" not in arrays:
        raise ValueError("it has no header")
    uses: Counter[str] = Counter()
    header = json.loads(
        arrays["header"].item(), object_hook=lambda node: _unpack(node, arrays, uses)
    )
    # Each use of an array may be copied, so a small file could otherwise ask for gigabytes.
    used_bytes = sum(count * arrays[path].nbytes for path, count in uses.items())
    stored_bytes = sum(array.nbytes for array in arrays.values())
    if used_bytes > _MAX_USES_PER_ARRAY * stored_bytes:
        raise ValueError("it repeats its arrays too often")
    if header["format"] != "fastelm":
        raise ValueError("it is in another format")
    _check_version(header["version"])
    files = Record(header, "header").values("files", str) if "files" in header else ()
    return Saved(
        header["estimator"], header["parameters"], header["version"], header["state"], files
    )


def _check_version(version: Any) -> None:
    """Raise a ValueError unless this release can read the format version."""
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"its format version is {version}, so it needs a newer fastelm")
    if version not in range(1, VERSION + 1):
        raise ValueError(f"its format version, {version!r}, is not valid")


def _pack(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Return the value in JSON's types, and put its arrays into `arrays` under their paths."""

    def pack_items(items: Any) -> list[Any]:
        """Return the items packed, each under its position in this path."""
        return [_pack(item, f"{path}.{i}", arrays) for i, item in enumerate(items)]

    match value:
        case np.ndarray() if value.dtype.kind in "OT":
            return {"objects": pack_items(value)}
        case np.ndarray():
            # An array that is used twice is stored once, under its first path.
            path = next((stored for stored, array in arrays.items() if array is value), path[1:])
            arrays[path] = value
            return {"array": path}
        case np.generic():
            return value.item()
        case np.random.RandomState() | np.random.Generator():
            return None  # the weights that it drew are saved
        case None | bool() | int() | float() | str():
            return value
        case tuple():
            return {"tuple": pack_items(value)}
        case dict():
            return {name: _pack(part, f"{path}.{name}", arrays) for name, part in value.items()}
    label = write_label(value)
    if label:
        return {"label": pack_items(label)}
    if not isinstance(value, abc.Iterable):
        raise ValueError(f"A model file cannot hold a {type(value).__name__}: pickle the model")
    return pack_items(value)


def _unpack(node: dict[str, Any], arrays: dict[str, Any], uses: Counter[str]) -> Any:
    """Return the value that a JSON object stands for, and count each array's use in `uses`."""
    match node:
        case {"array": path}:
            uses[path] += 1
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
