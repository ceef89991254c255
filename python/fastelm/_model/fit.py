"""The whole story of a fit."""

from dataclasses import replace

from .._backend.threads import serial_blas
from .._config import Config
from .._design.design import Design
from .._design.summary import Summary
from .._features.concat import Concat
from .._input.targets import guess_task
from .._solvers import precision
from .._solvers.approximate import approximate_statistics
from .._solvers.route import keeps_statistics
from .._solvers.solution import Solution
from .bounds import Bounds
from .growth import continue_cascade, grow_cascade
from .judging import add_target_means, choose_judges
from .linear import fit_linear_part
from .model import Mapping, Model
from .reading import Data, read_dataset, read_unlabelled
from .setup import Setup
from .trials import choose_augment, choose_tails, count_filters, refine_neurons

# Each settles one "auto", and does nothing where the config does not ask for it.
_TUNING = (
    choose_judges,
    add_target_means,
    choose_tails,
    refine_neurons,
    fit_linear_part,
    choose_augment,
    count_filters,
    grow_cascade,
)


def fit_model(config: Config, data: Data, previous: Model | None = None) -> Model:
    """Fits a model, or with a `previous` one, adds stages to it."""
    dataset = read_dataset(config, data, previous.encoding if previous else None)
    dataset = dataset.faded(config.forgetting_factor)
    with serial_blas():
        if previous:
            setup = continue_cascade(Setup.of(config, dataset), previous)
        else:
            setup = Setup.learn(config, dataset)
        for tune in _TUNING:
            setup = tune(setup)
        solver, asked = setup.config.solver, setup.config.precision
        design, solution = precision.solve_precisely(solver, setup.draw(), asked)
        summary = _summarise(config, design, solution)
    dataset, bounds = setup.data, _bounds(setup, previous)
    extrapolates = precision.extrapolates(config.precision, classes=config.classifies)
    return Model(
        dataset.rows.encoding,
        dataset.coding,
        solution,
        extrapolates,
        summary,
        bounds,
        dataset.validation,
    )


def fit_mapping(config: Config, data: Data) -> Mapping:
    """Draws a transformer's features. Only ``init="pairs"`` looks at y."""
    if data.y is not None and getattr(config.layer, "init", None) == "pairs":
        dataset = read_dataset(replace(config, task=guess_task(data.y)[0]), data)
    else:
        dataset = read_unlabelled(config, data.X)
    extent = config.extent(dataset.rows.shape)
    needed = 16 * extent.weights + 64 * extent.width  # the weights twice, and eight vectors
    config.resources.memory.require(needed, f"A layer of {extent.width:,} features")
    with serial_blas():
        setup, chosen = Setup.learn(config, dataset), precision.for_transformer(config.precision)
        features = Concat.draw(config.blocks, dataset.backend, setup.sample, chosen)
    return Mapping(setup.data.rows.encoding, features)


def _summarise(config: Config, design: Design, solution: Solution) -> Summary | None:
    keep, factor = config.keep_statistics, config.forgetting_factor
    if not keeps_statistics(keep, design.features.width):
        return None
    if keep == "approximate" and (
        sums := approximate_statistics(design, solution, config.fit_intercept)
    ):
        return Summary.of_estimate(design, sums, factor)
    summary = Summary.after(design, factor, with_rows=keep is True)
    if summary and design.data.rows.folds:  # `forget` will see other target means than the fit did
        return replace(summary, approximate=True, horizon=0.0)
    return summary


def _bounds(setup: Setup, previous: Model | None) -> Bounds | None:
    earlier = previous.bounds if previous else None
    if setup.config.bounded:
        bounds = Bounds.of_all(setup.data, setup.sample, setup.trend)
        return bounds.merged(earlier) or bounds
    if previous is None:
        return Bounds.of_constants(setup.sample)
    return earlier and replace(earlier, warns=False).after(setup.data).still_needed()
