"""An estimator's parameters, checked once. No later step reads the estimator."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from ._backend.layers import ACTIVATIONS, PRECISIONS
from ._features.blocks.additive import AdditiveSpec
from ._features.blocks.dense import INITS, INITS_FROM_DATA, DenseSpec, GivenLayer
from ._features.blocks.identity import DirectLinks
from ._features.blocks.image import ConvolutionSpec, read_window
from ._features.blocks.rules import RulesSpec
from ._features.blocks.series import SeriesSpec
from ._features.feature_map import Extent, FeatureSpec
from ._input.views import AUGMENTS
from ._settings.memory import MemoryLimit
from ._settings.parameters import (
    count,
    count_or_auto,
    flag,
    flag_or_auto,
    is_auto,
    one_of,
    positive,
    seed,
)
from ._settings.resources import Resources
from ._solvers.cascade.solver import Cascade
from ._solvers.losses.functions import LOSSES, names_for
from ._solvers.losses.likelihood import Likelihood
from ._solvers.ridge import Ridge
from ._solvers.solution import Solver

SOLVERS: dict[str, type[Solver]] = {solver.kind: solver for solver in (Ridge, Cascade)}
_MAX_RULES = 100_000
_MAX_REFINEMENTS = 100  # gains end after a few, and each is a fit


@dataclass(frozen=True)
class Config:
    owner: str  # the estimator's name, for messages
    task: str | None  # "classification", "regression", or None for a transformer
    resources: Resources
    precision: str
    scale: bool
    compress_tails: bool
    blocks: tuple[FeatureSpec, ...]  # the hidden layer, then any others
    solver: Solver = field(default_factory=Ridge)
    fit_intercept: bool = True
    class_weight: Any = None
    keep_statistics: bool | str = False
    forgetting_factor: float = 1.0
    n_refine: int = 0
    augment: str | None = None
    grows: bool = False  # whether held-out rows choose the number of stages
    warm_start: bool = False
    validation: str = "auto"
    searches_alpha: bool = False
    bounded: bool = False  # whether predictions are held back outside the training range
    optional_blocks: tuple[type, ...] = ()  # the kinds that held-out rows may drop
    trims_neurons: bool = False
    chooses_activation: bool = False
    time_axis: int | None = None
    reorders_columns: bool = False
    chooses_links: bool = False  # whether held-out rows decide on direct links
    loss: str = "squared"
    effort: str = "balanced"
    time_limit: float | None = None
    seed: int = 0  # of the trees and prototypes
    max_stages: float = 0  # of prototypes, on the features of images or series

    @classmethod
    def read(cls, p: Any, family: str, task: str | None) -> "Config":
        """From the attributes of an estimator of the family "elm", "cascade", "lrf" or "series"."""
        scale = p.scale
        scale = (
            one_of("scale", scale, ("auto", "robust"))
            if isinstance(scale, str)
            else flag("scale", scale)
        )
        if scale == "auto" and _has_own_layer(p):
            scale = False  # the caller's weights are for X as it is
        fields = _read_predictor(p) if task else {}
        fields |= _FAMILIES[family](p, fields.get("solver"))
        if task == "classification":
            fields["class_weight"] = p.class_weight
        if family in ("elm", "cascade"):
            fields["reorders_columns"] = flag("reorder_columns", p.reorder_columns)
        precision = one_of("precision", p.precision, ("auto", *PRECISIONS))
        resources, owner = read_resources(p), type(p).__name__
        config = cls(owner, task, resources, precision, bool(scale), scale == "robust", **fields)
        if config.max_stages and config.promises_one_solve:
            return replace(config, max_stages=0)
        return config

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    @property
    def balances_classes(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced"

    @property
    def layer(self) -> Any:
        """The hidden layer's spec, for the steps that know its family."""
        return self.blocks[0]

    @property
    def ridge(self) -> Ridge:
        return getattr(self.solver, "ridge", self.solver)  # type: ignore[arg-type]

    @property
    def is_linear(self) -> bool:
        return isinstance(self.layer, DirectLinks)

    @property
    def has_rules(self) -> bool:
        return any(isinstance(block, RulesSpec) for block in self.blocks)

    @property
    def required_blocks(self) -> tuple[FeatureSpec, ...]:
        """The blocks that validation may not drop."""
        return tuple(block for block in self.blocks if type(block) not in self.optional_blocks)

    @property
    def is_staged(self) -> bool:
        """Whether the fit has choices to make or rules to grow, and so runs the loop."""
        chooses = self.n_refine or self.optional_blocks or self.chooses_links
        return bool(chooses or self.chooses_activation or self.has_rules or self.max_stages)

    @property
    def searches_freely(self) -> bool:
        """Whether the caller has left both alpha and the solver to the fit."""
        return self.ridge.alphas is None and self.ridge.route == "auto"

    @property
    def promises_one_solve(self) -> bool:
        """Whether the caller has given a setting that speaks of one solve for all the features."""
        exact = self.keep_statistics is True or self.forgetting_factor < 1
        return exact or not self.fit_intercept or not self.searches_freely

    @property
    def blends(self) -> bool:
        """Whether the model may have trees beside its ridge. Under one solve it gets rules."""
        return RulesSpec in self.optional_blocks and not self.promises_one_solve

    def with_layer(self, **changes: Any) -> "Config":
        return replace(self, blocks=(replace(self.layer, **changes), *self.blocks[1:]))

    @property
    def fits_counts(self) -> bool:
        """Whether the loss needs targets that are counts."""
        return self.loss != "auto" and LOSSES[self.loss].is_for_counts

    def extent(self, shape: tuple[int, ...]) -> Extent:
        return Extent.total([block.extent(shape) for block in self.blocks])


def read_resources(p: Any) -> Resources:
    verbose = getattr(p, "verbose", False)
    verbose = bool(verbose) if isinstance(verbose, int) else flag_or_auto("verbose", verbose)
    return Resources(p.device, p.n_jobs, MemoryLimit.read(p.memory_limit), verbose)


def _read_predictor(p: Any) -> dict[str, Any]:
    keep = p.keep_statistics
    keep = (
        one_of("keep_statistics", keep, ("auto", "approximate"))
        if isinstance(keep, str)
        else flag("keep_statistics", keep)
    )
    ridge = Ridge.checked(p.alpha, p.solver, p.fit_intercept, keep)
    if (factor := positive("forgetting_factor", p.forgetting_factor)) > 1:
        raise ValueError(f"forgetting_factor must be at most 1, not {factor}")
    return {
        "solver": ridge,
        "fit_intercept": ridge.fit_intercept,
        "keep_statistics": keep,
        "forgetting_factor": factor,
        "validation": one_of("validation", p.validation, ("auto", "random", "time")),
        "effort": one_of("effort", p.effort, ("quick", "balanced", "thorough")),
        "time_limit": None if p.time_limit is None else positive("time_limit", p.time_limit),
        "searches_alpha": ridge.fixed_alpha is None,
    }


def _read_neurons(p: Any, stages: int | None = None, least: int = 1) -> DenseSpec:
    activation = one_of("activation", p.activation, (*ACTIVATIONS, "auto")).replace("auto", "relu")
    default_scale = 2.0 if activation == "sigmoid" else 1.0  # sigmoid(2z) is tanh(z), shifted
    return DenseSpec(
        None if is_auto(p.n_neurons) else count("n_neurons", p.n_neurons, least),
        activation,
        "gaussian" if _has_own_layer(p) else one_of("init", p.init, INITS + INITS_FROM_DATA),
        default_scale if is_auto(p.weight_scale) else positive("weight_scale", p.weight_scale),
        seed(p.random_state),
        stages,
    )


def _has_own_layer(p: Any) -> bool:
    return isinstance(getattr(p, "init", None), tuple | list)


def _read_layer(p: Any, neurons: DenseSpec) -> DenseSpec | GivenLayer:
    """Return the caller's own layer if `init` is one, and otherwise the neurons to draw."""
    if not _has_own_layer(p):
        return neurons
    if not is_auto(p.weight_scale) or getattr(p, "n_refine", None):
        raise ValueError("weight_scale and n_refine do not apply to init=(weights, bias)")
    return GivenLayer.checked(p.init, neurons.activation, neurons.n_neurons)


def _read_elm(p: Any, ridge: Ridge | None) -> dict[str, Any]:
    links = (flag_or_auto if ridge else flag)("direct_links", p.direct_links)
    additive = (flag_or_auto if ridge else flag)("additive", p.additive)
    neurons = _read_neurons(p, least=0)
    n_rules = None if ridge and is_auto(p.n_rules) else count("n_rules", p.n_rules, 0, _MAX_RULES)
    wanted: list[tuple[Any, Any]] = [
        (AdditiveSpec(), additive),
        (RulesSpec(n_rules), n_rules != 0),
    ]
    # Without neurons, the choices that are left to validation need a plane to start from.
    is_open = links == "auto" or additive == "auto" or n_rules is None
    linked = links is True or (is_open and neurons.n_neurons == 0)
    wanted = [(_read_layer(p, neurons), neurons.n_neurons != 0), *wanted, (DirectLinks(), linked)]
    if not (blocks := tuple(spec for spec, asked in wanted if asked)):
        raise ValueError(
            "n_neurons must be at least 1, unless direct_links, n_rules or additive is set"
        )
    if ridge is None:
        return {"blocks": blocks, "seed": neurons.seed}
    loss = one_of("loss", p.loss, (*names_for(p._task), "auto"))
    # Exact sums are those of the squared loss.
    if loss == "auto" and p._task == "regression":
        loss = "squared"
    is_squared = loss == "squared" or (loss == "auto" and ridge.keep_statistics is True)
    likelihood = Likelihood(ridge, optional=True) if loss == "auto" else Likelihood(ridge, loss)
    return {
        "blocks": blocks,
        "seed": neurons.seed,
        "loss": loss,
        "solver": ridge if is_squared else likelihood,
        "optional_blocks": (AdditiveSpec,) * (additive == "auto")
        + (RulesSpec,) * (n_rules is None),
        "trims_neurons": flag("trim_neurons", p.trim_neurons),
        "n_refine": count("n_refine", p.n_refine, 0, _MAX_REFINEMENTS),
        "chooses_links": links == "auto" and not linked,
        "chooses_activation": is_auto(p.activation) and loss in ("squared", "log", "auto"),
        "bounded": _is_bounded(p),
    }


def _is_bounded(p: Any) -> bool:
    return one_of("extrapolation", p.extrapolation, ("free", "bounded")) == "bounded"


def _read_cascade(p: Any, ridge: Ridge | None) -> dict[str, Any]:
    topology = one_of("topology", p.topology, ("shallow", "single", "full"))
    n_stages, warm = count_or_auto("n_stages", p.n_stages), flag("warm_start", p.warm_start)
    if topology == "shallow" or ridge is None:
        return {
            "blocks": (_read_layer(p, _read_neurons(p)), DirectLinks()),
            "bounded": _is_bounded(p),
        }
    if _has_own_layer(p):
        raise ValueError("A cascade draws each stage's neurons, so init cannot be (weights, bias)")
    one_of("a cascade's solver", ridge.route, ("auto", "svd"))
    neurons = _read_neurons(p, n_stages or 1)
    return {
        "blocks": (neurons, DirectLinks(may_round=hasattr(p, "class_weight"))),  # classes bear it
        "solver": Cascade(ridge, topology == "full", neurons.n_neurons),
        "grows": n_stages is None,
        "warm_start": warm,
        "bounded": _is_bounded(p),
    }


def _read_lrf(p: Any, ridge: Ridge | None) -> dict[str, Any]:
    spec = ConvolutionSpec(
        count_or_auto("n_filters", p.n_filters),
        count("filter_size", p.filter_size),
        read_window(p.pool_size, p.pool_stride, p.padding),
        one_of("filters", p.filters, ("orthogonal", "patches")),
        one_of("pooling", p.pooling, ("sqrt", "rectified")),
        seed(p.random_state),
    )
    if ridge is None:
        return {"blocks": (spec,)}
    augments = ("auto", *filter(None, AUGMENTS))
    augment = None if p.augment is None else one_of("augment", p.augment, augments)
    return {"blocks": (spec,), "augment": augment, **_read_stages(p, spec.seed)}


def _read_series(p: Any, ridge: Ridge | None) -> dict[str, Any]:
    spec = SeriesSpec(count("n_filters", p.n_filters), seed(p.random_state))
    fields = {"blocks": (spec,), "time_axis": count("time_axis", p.time_axis, 1, 2)}
    return fields | _read_stages(p, spec.seed) if ridge else fields


def _read_stages(p: Any, seed: int) -> dict[str, Any]:
    most = math.inf if is_auto(p.max_stages) else count("max_stages", p.max_stages, 0)
    return {"max_stages": most, "seed": seed, "loss": "auto"}


_FAMILIES = {"elm": _read_elm, "cascade": _read_cascade, "lrf": _read_lrf, "series": _read_series}
