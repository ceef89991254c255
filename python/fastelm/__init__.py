"""Fast extreme learning machines: a random hidden layer and one ridge solve."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import kernels
from ._installation import __version__, show_config

if _TYPE_CHECKING:
    from . import baselines, datasets, plot
    from ._compare import compare
    from ._estimators.auto import AutoELMClassifier, AutoELMRegressor
    from ._estimators.cascade import CascadeELMClassifier, CascadeELMRegressor
    from ._estimators.elm import ELMClassifier, ELMRegressor, RandomFeatures
    from ._estimators.loading import load
    from ._estimators.lrf import LRFELMClassifier, LRFELMRegressor, LRFFeatures
    from ._estimators.series import SeriesELMClassifier, SeriesELMRegressor, SeriesFeatures
    from ._fit import fit

# These need scikit-learn, which takes a second to import, so they load on first use.
_MODULE_OF = {
    "ELMClassifier": "._estimators.elm",
    "ELMRegressor": "._estimators.elm",
    "RandomFeatures": "._estimators.elm",
    "CascadeELMClassifier": "._estimators.cascade",
    "CascadeELMRegressor": "._estimators.cascade",
    "LRFELMClassifier": "._estimators.lrf",
    "LRFELMRegressor": "._estimators.lrf",
    "LRFFeatures": "._estimators.lrf",
    "AutoELMClassifier": "._estimators.auto",
    "AutoELMRegressor": "._estimators.auto",
    "SeriesELMClassifier": "._estimators.series",
    "SeriesELMRegressor": "._estimators.series",
    "SeriesFeatures": "._estimators.series",
    "compare": "._compare",
    "fit": "._fit",
    "load": "._estimators.loading",
}

__all__ = [
    "AutoELMClassifier",
    "AutoELMRegressor",
    "CascadeELMClassifier",
    "CascadeELMRegressor",
    "ELMClassifier",
    "ELMRegressor",
    "LRFELMClassifier",
    "LRFELMRegressor",
    "LRFFeatures",
    "RandomFeatures",
    "SeriesELMClassifier",
    "SeriesELMRegressor",
    "SeriesFeatures",
    "__version__",
    "baselines",
    "compare",
    "datasets",
    "fit",
    "kernels",
    "load",
    "plot",
    "show_config",
]


def __getattr__(name: str) -> object:
    """Import and return a public name on its first use."""
    if name in ("baselines", "datasets", "plot"):
        return _import_module(f".{name}", __name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fastelm' has no attribute {name!r}")
    globals()[name] = getattr(_import_module(_MODULE_OF[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
