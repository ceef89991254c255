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
    """Gives each name that is gone an empty class, for `pickle` to fill with the old fields.

    Call it once the pipeline is imported, so that no module that still exists is hidden.
    """
    for path, names in _PICKLED_NAMES.items():
        module = sys.modules.setdefault(f"fastelm.{path}", ModuleType(f"fastelm.{path}"))
        for name in set(names.split()) - set(vars(module)):
            setattr(module, name, _Extent if name == "Extent" else type(name, (), {}))


_Extent = namedtuple("_Extent", "width links weights fan_in operations least_block")


def upgrade(old: Any, parameters: dict[str, Any], task: str | None) -> Fields:
    state = _as_fields(old)
    solution, stream = state.get("solution"), state.get("stream")
    features = (solution["network"] if solution else stream or state)["features"]
    fields = {
        "encoding": _encoding(state["schema"]),
        "blocks": _blocks(features),
        "extrapolates": task == "regression" and parameters["precision"] == "auto",
        "summary": stream and _summary(stream),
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
        solver = _solver(_as_fields(parameters))
        return fields | {
            "solver": solver,
            "declared": state.get("declared"),
            "saturation": state.get("saturation", 0.0),
        }
    return fields


def _as_fields(value: Any) -> Any:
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


def _encoding(schema: Fields) -> Fields:
    schema = {"encoding": None, "tails": None, "channel_axis": True} | schema
    columns, tails = schema["encoding"] or {"categories": [], "flagged": []}, schema["tails"]
    has_categories = any(known is not None for known in columns["categories"])
    return schema | {
        "columns": [_column(known) for known in columns["categories"] if has_categories],
        "by_name": False,
        "flagged": [j for j, flagged in enumerate(columns["flagged"]) if flagged],
        "tails": tails
        and tails | {name: np.array(tails[name], float) for name in ("centres", "units")},
    }


def _column(levels: list[str] | None) -> Fields:
    if levels is None:
        return {"kind": "number", "words": []}
    # How often a level was unknown in training was not kept, so none is warned of.
    known = {"levels": list(map(str, levels)), "shown": len(levels), "ranks": []}
    return {"kind": "category", **known, "rare": 1.0, "exact": True}


def _blocks(features: Fields) -> list[Fields]:
    layer = features["layer"] | {"weight_levels": 127}
    if "filters" in layer:
        return [{"threshold": 0.0, "contrast_floor": 0.0} | layer | {"kind": "convolution"}]
    layer = layer | {"fill": layer["centre"]}
    return [
        layer | {"kind": kind} for kind in ("dense", "identity")[: 1 + features["direct_links"]]
    ]


def _summary(stream: Fields) -> Fields:
    statistics, sample = stream["statistics"], stream["sample"]
    return stream | {
        "unsampled": 0.0,
        "approximate": False,
        "horizon": 0.0 if statistics else 1.0,
        "statistics": statistics and statistics | {"gram": statistics["gram"]["data"]},
        "sample": sample if sample and len(sample["x"]) else None,
    }


def _solver(parameters: Fields) -> Fields:
    """A version 1 stream was solved with whatever its parameters were at the time."""
    alpha, topology = parameters["alpha"], parameters.get("topology", "shallow")
    n_neurons = parameters.get("n_neurons")
    return {
        "kind": "ridge" if topology == "shallow" else "cascade",
        "alpha": np.asarray(alpha).tolist(),
        "route": parameters["solver"],
        "fit_intercept": parameters["fit_intercept"],
        "full": topology == "full",
        "n_neurons": None if n_neurons == "auto" else n_neurons,
    }
