"""Format version 1, as the fields of version 2.

Its files and pickles mirror the classes of that release: as JSON objects, or as their instances.
"""

import sys
from collections import namedtuple
from types import ModuleType
from typing import Any

import numpy as np

from .._record import Fields

_KNOTS = (-1.0, -0.75, -0.4, 0.2)  # of every calibration
_PICKLED_NAMES = {
    "_backend.layers": "DenseLayer ImageLayer",
    "_backend.triangle": "Triangle",
    "_estimators.base": "Mapping",
    "_estimators.model": "Model",
    "_estimators.streaming": "Streaming",
    "_features.base": "FeatureMap Extent",
    "_features.network": "Network",
    "_input.schema": "Schema",
    "_input.tables": "Encoding",
    "_input.tails": "Tails",
    "_input.targets": "Labels Responses",
    "_solvers.solution": "Solution Stages",
    "_solvers.system": "OutOfSample",
    "_statistics.raw_rows": "RawRows",
    "_statistics.stream": "Stream",
    "_statistics.sums": "Statistics",
}


def provide_pickled_names() -> None:
    """Give each name that is gone an empty class, for `pickle` to fill with the old fields.

    Call it once the pipeline is imported, so that no module that still exists is hidden.
    """
    for path, names in _PICKLED_NAMES.items():
        module = sys.modules.setdefault(f"fastelm.{path}", ModuleType(f"fastelm.{path}"))
        for name in set(names.split()) - set(vars(module)):
            setattr(module, name, _Extent if name == "Extent" else type(name, (), {}))


_Extent = namedtuple("_Extent", "width links weights fan_in operations least_block")


def upgrade(old: Any, parameters: dict[str, Any], task: str | None) -> Fields:
    """Return the fields in version 2 of a version 1 mapping, model or stream."""
    state = _as_fields(old)
    solution, stream = state.get("solution"), state.get("stream")
    if solution:
        features = solution["network"]["features"]
    elif stream:
        features = stream["features"]
    else:
        features = state["features"]
    fields = {
        "encoding": _upgrade_encoding(state["schema"]),
        "blocks": _upgrade_blocks(features),
        "extrapolates": task == "regression" and parameters["precision"] == "auto",
        "summary": stream and _upgrade_summary(stream),
    }
    if solution:
        solution |= solution["network"] | {"route": solution["solver"]}
        return fields | {
            "coding": state["coding"],
            "solution": solution,
            "validation": "random",
            "knots": np.array(_KNOTS),
        }
    if stream:
        solver = _upgrade_solver(_as_fields(parameters))
        return fields | {
            "solver": solver,
            "declared": state.get("declared"),
            "saturation": state.get("saturation", 0.0),
        }
    return fields


def _as_fields(value: Any) -> Any:
    """Return the value with fastelm's objects as dicts, tuples as lists, and plain scalars."""
    match value:
        case np.generic():
            return value.item()
        case list() | tuple():
            return [_as_fields(item) for item in value]
        case dict():
            return {name: _as_fields(part) for name, part in value.items()}
        case _ if type(value).__module__.startswith("fastelm"):
            return _as_fields(vars(value))
    return value


def _upgrade_encoding(schema: Fields) -> Fields:
    """Return the fields of the encoding that a version 1 schema stands for."""
    schema = {"encoding": None, "tails": None, "channel_axis": True} | schema
    table = schema["encoding"] or {"categories": [], "flagged": []}
    columns = []
    if any(levels is not None for levels in table["categories"]):
        columns = [_upgrade_column(levels) for levels in table["categories"]]
    flagged = [j for j, is_flagged in enumerate(table["flagged"]) if is_flagged]
    tails = schema["tails"]
    if tails:
        tails = tails | {name: np.array(tails[name], float) for name in ("centres", "units")}
    return schema | {"columns": columns, "by_name": False, "flagged": flagged, "tails": tails}


def _upgrade_column(levels: list[str] | None) -> Fields:
    """Return the fields of a category with these levels, or of a number if they are None."""
    if levels is None:
        return {"kind": "number", "words": []}
    # How often a level was unknown in training was not kept, so none is warned of.
    return {
        "kind": "category",
        "levels": list(map(str, levels)),
        "shown": len(levels),
        "ranks": [],
        "rare": 1.0,
        "exact": True,
    }


def _upgrade_blocks(features: Fields) -> list[Fields]:
    """Return the fields of each block of a version 1 feature map: its layer, and any links."""
    layer = features["layer"] | {"weight_levels": 127}
    if "filters" in layer:
        return [{"threshold": 0.0, "contrast_floor": 0.0} | layer | {"kind": "convolution"}]
    layer = layer | {"fill": layer["centre"]}
    kinds = ("dense", "identity") if features["direct_links"] else ("dense",)
    return [layer | {"kind": kind} for kind in kinds]


def _upgrade_summary(stream: Fields) -> Fields:
    """Return the fields of the summary that a version 1 stream stands for."""
    statistics, sample = stream["statistics"], stream["sample"]
    return stream | {
        "unsampled": 0.0,
        "approximate": False,
        "horizon": 0.0 if statistics else 1.0,
        "statistics": statistics and statistics | {"gram": statistics["gram"]["data"]},
        "sample": sample if sample and len(sample["x"]) else None,
    }


def _upgrade_solver(parameters: Fields) -> Fields:
    """Return the fields of a stream's solver, from the estimator's parameters.

    A version 1 stream was solved with whatever its parameters were at the time.
    """
    alpha = parameters["alpha"]
    topology = parameters.get("topology", "shallow")
    n_neurons = parameters.get("n_neurons")
    return {
        "kind": "ridge" if topology == "shallow" else "cascade",
        "alpha": np.asarray(alpha).tolist(),
        "route": parameters["solver"],
        "fit_intercept": parameters["fit_intercept"],
        "full": topology == "full",
        "n_neurons": None if n_neurons == "auto" else n_neurons,
    }
