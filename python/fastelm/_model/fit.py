"""The whole story of a fit."""

from dataclasses import replace

from .._backend.threads import serial_blas
from .._config import Config
from .._design.summary import Summary
from .._features.concat import Concat
from .._features.sample import InputSample
from .._input.targets import guess_task
from .._solvers import precision
from .._solvers.route import keeps_statistics
from .growth import continue_cascade, grow_cascade
from .model import Mapping, Model
from .reading import Data, read_dataset, read_rows
from .setup import Setup
from .trials import choose_augment, choose_tails, count_filters, refine_neurons

# Each settles one "auto", and does nothing where the config does not ask for it.
_TUNING = choose_tails, refine_neurons, choose_augment, count_filters, grow_cascade


def fit_model(config: Config, data: Data, previous: Model | None = None) -> Model:
    """Fits a model, or with a `previous` one, adds stages to it."""
    dataset = read_dataset(config, data, previous.encoding if previous else None)
    dataset = dataset.faded(config.forgetting_factor)
    with serial_blas():
        setup = Setup.of(config, dataset)
        if previous:
            setup = continue_cascade(setup, previous)
        for tune in _TUNING:
            setup = tune(setup)
        solver, asked = setup.config.solver, setup.config.precision
        design, solution = precision.solve_precisely(solver, setup.draw(), asked)
        summary = None
        if keeps_statistics(config.keep_statistics, design.features.width):
            insist = config.keep_statistics is True
            summary = Summary.after(design, config.forgetting_factor, insist=insist)
    extrapolates = precision.extrapolates(config.precision, classes=config.classifies)
    return Model(design.data.rows.encoding, design.data.coding, solution, extrapolates, summary)


def fit_mapping(config: Config, data: Data) -> Mapping:
    """Draws a transformer's features. Only ``init="pairs"`` looks at y."""
    with serial_blas():
        if data.y is not None and getattr(config.layer, "init", None) == "pairs":
            dataset = read_dataset(replace(config, task=guess_task(data.y)[0]), data)
            backend, rows = dataset.backend, dataset.rows
            sample = dataset.input_sample(scaled=config.scale)
        else:
            backend, rows = read_rows(config, data.X)
            sample = InputSample.of(backend, rows, scaled=config.scale)
        extent = config.extent(rows.shape)
        needed = 16 * extent.weights + 64 * extent.width  # the weights twice, and eight vectors
        config.resources.memory.require(needed, f"A layer of {extent.width:,} features")
        chosen = precision.for_transformer(config.precision)
        return Mapping(rows.encoding, Concat.draw(config.blocks, backend, sample, chosen))
