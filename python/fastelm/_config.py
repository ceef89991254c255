"""An estimator's parameters, checked once. No later step reads the estimator."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from ._backend.layers import ACTIVATIONS, PRECISIONS
from ._features.blocks.additive import AdditiveSpec
from ._features.blocks.dense import INITS, INITS_FROM_DATA, DenseSpec, GivenLayer
from ._features.blocks.identity import DirectLinks
from ._features.blocks.image import ConvolutionSpec, check_pooling_window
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
_MAX_RULES = 100_000  # the largest n_rules that is accepted
_MAX_REFINEMENTS = 100  # gains end after a few, and each is a fit


@dataclass(frozen=True)
class Config:
    """Holds an estimator's checked parameters, in the terms that a fit uses."""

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
    def read(cls, estimator: Any, family: str, task: str | None) -> "Config":
        """Check an estimator's parameters, and return its config.

        The family is "elm", "cascade", "lrf" or "series". A transformer's task is None.
        """
        scale = _flag_or_word("scale", estimator.scale, ("auto", "robust"))
        if scale == "auto" and _has_own_layer(estimator):
            scale = False  # the caller's weights are for X as it is
        fields = _read_predictor(estimator) if task else {}
        fields |= _FAMILIES[family](estimator, fields.get("solver"))
        if task == "classification":
            fields["class_weight"] = estimator.class_weight
        if family in ("elm", "cascade"):
            fields["reorders_columns"] = flag("reorder_columns", estimator.reorder_columns)
        precision = one_of("precision", estimator.precision, ("auto", *PRECISIONS))
        config = cls(
            owner=type(estimator).__name__,
            task=task,
            resources=read_resources(estimator),
            precision=precision,
            scale=bool(scale),
            compress_tails=scale == "robust",
            **fields,
        )
        if config.max_stages and config.promises_one_solve:
            return replace(config, max_stages=0)
        return config

    @property
    def classifies(self) -> bool:
        """Return whether the task is classification."""
        return self.task == "classification"

    @property
    def balances_classes(self) -> bool:
        """Return whether `class_weight` is "balanced"."""
        return isinstance(self.class_weight, str) and self.class_weight == "balanced"

    @property
    def layer(self) -> Any:
        """Return the hidden layer's spec, for the steps that know its family."""
        return self.blocks[0]

    @property
    def ridge(self) -> Ridge:
        """Return the ridge solver, which is either the solver itself or the one that it wraps."""
        return getattr(self.solver, "ridge", self.solver)  # type: ignore[arg-type]

    @property
    def is_linear(self) -> bool:
        """Return whether the first block is the inputs themselves, with no hidden layer."""
        return isinstance(self.layer, DirectLinks)

    @property
    def has_rules(self) -> bool:
        """Return whether any block is one of rules."""
        return any(isinstance(block, RulesSpec) for block in self.blocks)

    @property
    def required_blocks(self) -> tuple[FeatureSpec, ...]:
        """Return the blocks that validation may not drop."""
        return tuple(block for block in self.blocks if type(block) not in self.optional_blocks)

    @property
    def is_staged(self) -> bool:
        """Return whether the fit has choices to make or rules to grow, and so runs the loop."""
        chooses = self.optional_blocks or self.chooses_links or self.chooses_activation
        return bool(chooses or self.n_refine or self.has_rules or self.max_stages)

    @property
    def searches_freely(self) -> bool:
        """Return whether the caller has left both alpha and the solver to the fit."""
        return self.ridge.alphas is None and self.ridge.route == "auto"

    @property
    def promises_one_solve(self) -> bool:
        """Return whether the caller gave a setting that implies one solve for all the features."""
        exact = self.keep_statistics is True or self.forgetting_factor < 1
        return exact or not self.fit_intercept or not self.searches_freely

    @property
    def blends(self) -> bool:
        """Return whether the model may have trees beside its ridge. One solve gets rules
        instead."""
        return RulesSpec in self.optional_blocks and not self.promises_one_solve

    def with_layer(self, **changes: Any) -> "Config":
        """Return the config with these fields of its hidden layer's spec changed."""
        return replace(self, blocks=(replace(self.layer, **changes), *self.blocks[1:]))

    @property
    def fits_counts(self) -> bool:
        """Return whether the loss needs targets that are counts."""
        return self.loss != "auto" and LOSSES[self.loss].is_for_counts

    def extent(self, shape: tuple[int, ...]) -> Extent:
        """Return the size and cost of all the blocks together, for rows of this shape."""
        return Extent.total([block.extent(shape) for block in self.blocks])


def read_resources(estimator: Any) -> Resources:
    """Return an estimator's device, threads, memory limit and verbosity."""
    verbose = getattr(estimator, "verbose", False)
    verbose = bool(verbose) if isinstance(verbose, int) else flag_or_auto("verbose", verbose)
    return Resources(
        estimator.device, estimator.n_jobs, MemoryLimit.read(estimator.memory_limit), verbose
    )


def _flag_or_word(name: str, value: Any, words: tuple[str, ...]) -> Any:
    """Return a parameter that must be True, False or one of these words."""
    return one_of(name, value, words) if isinstance(value, str) else flag(name, value)


def _read_predictor(estimator: Any) -> dict[str, Any]:
    """Return the config's fields that every classifier and regressor has."""
    keep_statistics = _flag_or_word(
        "keep_statistics", estimator.keep_statistics, ("auto", "approximate")
    )
    ridge = Ridge.checked(
        estimator.alpha, estimator.solver, estimator.fit_intercept, keep_statistics
    )
    factor = positive("forgetting_factor", estimator.forgetting_factor)
    if factor > 1:
        raise ValueError(f"forgetting_factor must be at most 1, not {factor}")
    return {
        "solver": ridge,
        "fit_intercept": ridge.fit_intercept,
        "keep_statistics": keep_statistics,
        "forgetting_factor": factor,
        "validation": one_of("validation", estimator.validation, ("auto", "random", "time")),
        "effort": one_of("effort", estimator.effort, ("quick", "balanced", "thorough")),
        "time_limit": None
        if estimator.time_limit is None
        else positive("time_limit", estimator.time_limit),
        "searches_alpha": ridge.fixed_alpha is None,
    }


def _read_neurons(estimator: Any, stages: int | None = None, min_neurons: int = 1) -> DenseSpec:
    """Return the spec of the dense neurons that the estimator asks for."""
    activation = one_of("activation", estimator.activation, (*ACTIVATIONS, "auto")).replace(
        "auto", "relu"
    )
    default_scale = 2.0 if activation == "sigmoid" else 1.0  # sigmoid(2z) is tanh(z), shifted
    return DenseSpec(
        None
        if is_auto(estimator.n_neurons)
        else count("n_neurons", estimator.n_neurons, min_neurons),
        activation,
        "gaussian"
        if _has_own_layer(estimator)
        else one_of("init", estimator.init, INITS + INITS_FROM_DATA),
        default_scale
        if is_auto(estimator.weight_scale)
        else positive("weight_scale", estimator.weight_scale),
        seed(estimator.random_state),
        stages,
    )


def _has_own_layer(estimator: Any) -> bool:
    """Return whether `init` gives the caller's own weights and bias."""
    return isinstance(getattr(estimator, "init", None), tuple | list)


def _read_layer(estimator: Any, neurons: DenseSpec) -> DenseSpec | GivenLayer:
    """Return the caller's own layer if `init` is one, and otherwise the neurons to draw."""
    if not _has_own_layer(estimator):
        return neurons
    if not is_auto(estimator.weight_scale) or getattr(estimator, "n_refine", None):
        raise ValueError("weight_scale and n_refine do not apply to init=(weights, bias)")
    return GivenLayer.checked(estimator.init, neurons.activation, neurons.n_neurons)


def _read_elm(estimator: Any, ridge: Ridge | None) -> dict[str, Any]:
    """Return the config's fields for a plain ELM. A transformer has no `ridge`, and no "auto"."""
    read_flag = flag_or_auto if ridge else flag
    links = read_flag("direct_links", estimator.direct_links)
    additive = read_flag("additive", estimator.additive)
    neurons = _read_neurons(estimator, min_neurons=0)
    n_rules = (
        None
        if ridge and is_auto(estimator.n_rules)
        else count("n_rules", estimator.n_rules, 0, _MAX_RULES)
    )
    # Without neurons, the choices that are left to validation need a plane to start from.
    is_open = links == "auto" or additive == "auto" or n_rules is None
    is_linked = links is True or (is_open and neurons.n_neurons == 0)
    offered: list[tuple[Any, Any]] = [
        (_read_layer(estimator, neurons), neurons.n_neurons != 0),
        (AdditiveSpec(), additive),
        (RulesSpec(n_rules), n_rules != 0),
        (DirectLinks(), is_linked),
    ]
    blocks = tuple(spec for spec, is_wanted in offered if is_wanted)
    if not blocks:
        raise ValueError(
            "n_neurons must be at least 1, unless direct_links, n_rules or additive is set"
        )
    if ridge is None:
        return {"blocks": blocks, "seed": neurons.seed}

    optional_blocks: list[type] = []
    if additive == "auto":
        optional_blocks.append(AdditiveSpec)
    if n_rules is None:
        optional_blocks.append(RulesSpec)
    loss, solver = _read_loss(estimator, ridge)
    return {
        "blocks": blocks,
        "seed": neurons.seed,
        "loss": loss,
        "solver": solver,
        "optional_blocks": tuple(optional_blocks),
        "trims_neurons": flag("trim_neurons", estimator.trim_neurons),
        "n_refine": count("n_refine", estimator.n_refine, 0, _MAX_REFINEMENTS),
        "chooses_links": links == "auto" and not is_linked,
        "chooses_activation": is_auto(estimator.activation) and loss in ("squared", "log", "auto"),
        "bounded": _is_bounded(estimator),
    }


def _read_loss(estimator: Any, ridge: Ridge) -> tuple[str, Solver]:
    """Return the name of the estimator's loss, and the solver for it."""
    loss = one_of("loss", estimator.loss, (*names_for(estimator._task), "auto"))
    if loss == "auto" and estimator._task == "regression":
        loss = "squared"
    if loss == "squared":
        return loss, ridge
    if loss != "auto":
        return loss, Likelihood(ridge, loss)
    if ridge.keep_statistics is True:  # exact sums are those of the squared loss
        return loss, ridge
    return loss, Likelihood(ridge, optional=True)


def _is_bounded(estimator: Any) -> bool:
    """Return whether predictions are to be held back outside the training range."""
    return one_of("extrapolation", estimator.extrapolation, ("free", "bounded")) == "bounded"


def _read_cascade(estimator: Any, ridge: Ridge | None) -> dict[str, Any]:
    """Return the config's fields for a cascade. A shallow one is neurons and direct links."""
    topology = one_of("topology", estimator.topology, ("shallow", "single", "full"))
    n_stages = count_or_auto("n_stages", estimator.n_stages)
    warm_start = flag("warm_start", estimator.warm_start)
    if topology == "shallow" or ridge is None:
        return {
            "blocks": (_read_layer(estimator, _read_neurons(estimator)), DirectLinks()),
            "bounded": _is_bounded(estimator),
        }
    if _has_own_layer(estimator):
        raise ValueError("A cascade draws each stage's neurons, so init cannot be (weights, bias)")
    one_of("a cascade's solver", ridge.route, ("auto", "svd"))
    neurons = _read_neurons(estimator, n_stages or 1)
    classifies = hasattr(estimator, "class_weight")
    return {
        "blocks": (neurons, DirectLinks(may_round=classifies)),  # classes bear the rounding
        "solver": Cascade(ridge, topology == "full", neurons.n_neurons),
        "grows": n_stages is None,
        "warm_start": warm_start,
        "bounded": _is_bounded(estimator),
    }


def _read_lrf(estimator: Any, ridge: Ridge | None) -> dict[str, Any]:
    """Return the config's fields for a model of images, with local receptive fields."""
    spec = ConvolutionSpec(
        count_or_auto("n_filters", estimator.n_filters),
        count("filter_size", estimator.filter_size),
        check_pooling_window(estimator.pool_size, estimator.pool_stride, estimator.padding),
        one_of("filters", estimator.filters, ("orthogonal", "patches")),
        one_of("pooling", estimator.pooling, ("sqrt", "rectified")),
        seed(estimator.random_state),
    )
    if ridge is None:
        return {"blocks": (spec,)}
    augments = ("auto", *filter(None, AUGMENTS))
    augment = None if estimator.augment is None else one_of("augment", estimator.augment, augments)
    return {"blocks": (spec,), "augment": augment, **_read_stages(estimator, spec.seed)}


def _read_series(estimator: Any, ridge: Ridge | None) -> dict[str, Any]:
    """Return the config's fields for a model of time series."""
    spec = SeriesSpec(count("n_filters", estimator.n_filters), seed(estimator.random_state))
    fields = {"blocks": (spec,), "time_axis": count("time_axis", estimator.time_axis, 1, 2)}
    if ridge is None:
        return fields
    return fields | _read_stages(estimator, spec.seed)


def _read_stages(estimator: Any, seed: int) -> dict[str, Any]:
    """Return the config's fields for the stages of prototypes on images or series."""
    max_stages = (
        math.inf if is_auto(estimator.max_stages) else count("max_stages", estimator.max_stages, 0)
    )
    return {"max_stages": max_stages, "seed": seed, "loss": "auto"}


_FAMILIES = {"elm": _read_elm, "cascade": _read_cascade, "lrf": _read_lrf, "series": _read_series}
