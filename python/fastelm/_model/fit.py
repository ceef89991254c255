"""The whole story of a fit."""

import warnings
from dataclasses import replace

from .._backend.threads import serial_blas
from .._config import Config
from .._design.design import Design
from .._design.summary import Summary
from .._features.concat import Concat
from .._features.sample import InputSample
from .._input.targets import guess_task
from .._solvers import logistic, precision
from .._solvers.approximate import approximate_statistics
from .._solvers.route import keeps_statistics
from .._solvers.solution import Solution
from .blocks import add_rules, reserve_for_rules, weigh_features
from .bounds import Bounds
from .growth import continue_cascade, grow_cascade
from .judging import add_target_means, choose_judges
from .linear import fit_linear_part
from .model import Mapping, Model
from .profile import Profile
from .reading import Data, in_canonical_order, read_dataset, read_unlabelled
from .setup import Setup
from .smooth import choose_activation
from .sparse import fit_sparse_linear
from .spread import fit_spread
from .trials import choose_augment, choose_tails, count_filters, refine_neurons

# Each settles one "auto", and does nothing where the config does not ask for it.
_TUNING = (
    choose_judges,
    add_target_means,
    reserve_for_rules,
    choose_tails,
    refine_neurons,
    choose_activation,
    add_rules,
    weigh_features,
    fit_linear_part,
    choose_augment,
    count_filters,
    grow_cascade,
)


def fit_model(config: Config, data: Data, previous: Model | None = None) -> Model:
    """Fits a model, or with a `previous` one, adds stages to it."""
    dataset = read_dataset(config, data, previous.encoding if previous else None)
    dataset = dataset.faded(config.forgetting_factor)
    if config.optional_blocks and config.validation != "time":
        dataset = in_canonical_order(dataset)
    with serial_blas():
        if linear := fit_sparse_linear(config, dataset):
            return linear
        if previous:
            setup = continue_cascade(Setup.of(config, dataset), previous)
        else:
            setup = Setup.learn(config, dataset)
        for tune in _TUNING:
            setup = tune(setup)
        solver, asked = setup.config.solver, setup.config.precision
        design, known = setup.begun or (setup.draw(), None)
        design, solution = precision.solve_precisely(solver, design, asked, known)
        spread = fit_spread(design, solution, setup.sample) if config.searches_alpha else None
        _warn_if_constant(design, setup.sample)
        summary = _summarise(config, design, solution)
    dataset, bounds = setup.data, _bounds(setup, previous)
    extrapolates = precision.extrapolates(asked, classes=config.classifies)
    return Model(
        dataset.rows.encoding,
        dataset.coding,
        solution,
        extrapolates,
        summary,
        bounds,
        dataset.validation,
        logistic.KNOTS if solution.squared else None,
        spread,
        Profile.of(setup.sample, dataset.rows.encoding),
    )


def fit_mapping(config: Config, data: Data) -> Mapping:
    """Draws a transformer's features. Only rules and ``init="pairs"`` look at y."""
    if data.y is not None and (getattr(config.layer, "init", None) == "pairs" or config.has_rules):
        dataset = read_dataset(replace(config, task=guess_task(data.y)[0]), data)
    else:
        dataset = read_unlabelled(config, data.X)
    extent = config.extent(dataset.rows.shape)
    needed = 16 * extent.weights + 64 * extent.width  # the weights twice, and eight vectors
    config.resources.memory.require(needed, f"A layer of {extent.width:,} features")
    with serial_blas():
        setup = add_rules(Setup.learn(config, dataset))
        chosen = precision.for_transformer(config.precision)
        features = Concat.draw(setup.config.blocks, dataset.backend, setup.sample, chosen)
    return Mapping(setup.data.rows.encoding, features)


def _warn_if_constant(design: Design, sample: InputSample) -> None:
    if design.count < 2 or (
        len(sample.shape) == 1 and (sample.columns.low < sample.columns.high).any()
    ):
        return
    for count in (8, 512):
        rows = design.data.sample_index(min(count, design.tile_rows))
        codes = design.backend.to_host(design.tile(rows).joined(design.backend))
        if (codes != codes[0]).any():
            return
    hint = " If X holds time series, pass model='series'." * (len(sample.shape) == 3)
    warnings.warn(
        f"The features are constant, so the model has learned only a mean.{hint}", stacklevel=2
    )


def _summarise(config: Config, design: Design, solution: Solution) -> Summary | None:
    keep, factor = config.keep_statistics, config.forgetting_factor
    if not keeps_statistics(keep, design.features.width):
        return None
    if (
        keep == "approximate"
        and not solution.squared
        and (sums := approximate_statistics(design, solution, config.fit_intercept))
    ):
        return Summary.of_estimate(design, sums, factor)
    summary = Summary.after(design, factor, with_rows=keep is True)
    if summary and design.data.rows.folds:  # `forget` will see other target means than the fit did
        return replace(summary, approximate=True, horizon=0.0)
    return summary


def _bounds(setup: Setup, previous: Model | None) -> Bounds | None:
    earlier = previous.bounds if previous else None
    if setup.config.bounded:
        bounds = Bounds.of_all(setup.data, setup.sample, setup.trend, smooth=setup.config.is_smooth)
        return bounds.merged(earlier) or bounds
    if previous is None:
        return Bounds.of_constants(setup.sample)
    return earlier and replace(earlier, warns=False).after(setup.data).still_needed()
