"""Small, quick fits that settle a config's "auto" choices by out-of-sample error."""

import math
from dataclasses import replace

import numpy as np

from .._features.anchored import Guide, sparse_neurons
from .._features.dense import Dense, DenseSpec
from .._features.gradients import guide_from
from .._features.image import DEFAULT_FEATURES
from .._input.views import view_count
from .._solvers.ridge import Ridge
from .._solvers.solution import Solution
from .setup import Setup

_ROWS, TRIAL_WIDTH = 6000, 512  # a trial takes a twentieth of the narrowest fit that it guides
_IMAGES, _IMAGE_FEATURES = 12_000, 1500  # the same, for images
_MOST_DIAGONALISED = 300  # above this, trying alphas on held-out rows is the quicker search
_CLEAR_GAIN = 0.9  # of the error, to leave heavy tails as they are: less than a trial's own noise
_WORTH_A_ROUND = 0.99  # of the error before it: after a smaller gain, the next is mere noise
_ROUND_STREAM = 0xD6E8FEB86659FD93  # gives each round other neurons
_MOST_FEATURES = 23_500  # for n_filters="auto": a fit of so many takes about 5 GiB
_MOST_OPERATIONS = 1.8e14  # for the same: about five minutes on two cores


def choose_tails(setup: Setup) -> Setup:
    """Compressing heavy tails nearly always helps, unless the target is linear in such a column."""
    config, data = setup.config, setup.data
    if not config.n_refine or not data.rows.encoding.tails or config.classifies:
        return setup
    setup.plan()
    plain = Setup.of(config, data.with_encoding(replace(data.rows.encoding, tails=None)))
    plain, setup = (
        each._replace(first_trial=fit_trial(small_trial(each))) for each in (plain, setup)
    )
    assert plain.first_trial and setup.first_trial
    ours, theirs = plain.first_trial.out_of_sample, setup.first_trial.out_of_sample
    better = ours.error(data.coding) <= _CLEAR_GAIN * theirs.error(data.coding)
    # Left out, the farthest rows may be predicted so badly that they hide a near-perfect fit.
    return plain if better or ours.typical_error() <= theirs.typical_error() / 2 else setup


def refine_neurons(setup: Setup) -> Setup:
    """The best of the neurons as they are, and of rounds that follow the last one's gradients."""
    config, data, sample, *_ = setup
    if not config.n_refine or not isinstance(config.layer, DenseSpec):
        return setup
    setup.plan()
    trial = small_trial(setup)
    # A guide has seen the targets and has a value for each input, so it gets Akaike's penalty.
    optimism = 1 + 2 * data.rows.size / trial.data.rows.count
    init = "anchored" if config.layer.init == "gaussian" else config.layer.init
    solution = setup.first_trial or fit_trial(trial)
    best = setup._replace(trial=(solution.out_of_sample, 1.0))
    least = solution.out_of_sample.error(data.coding)
    for _ in range(config.n_refine):
        spec, network = trial.config.layer, solution.network
        block = network.features.blocks[0].dequantized("float32")
        assert isinstance(block, Dense)
        sparse = sparse_neurons(
            data.backend, spec.n_neurons, spec.guide or Guide(np.ones(0)), spec.seed
        )
        n_rows = trial.data.rows.count
        # In units of its own error, an output counts for as much as can be learned of it.
        units = (
            1 if config.classifies else solution.out_of_sample.mean_squares().clip(1e-300) ** 0.5
        )
        guide = guide_from(
            data.backend, block.layer, network.coef / units, sample.x, n_rows, sparse
        )
        trial = trial.with_layer(init=init, guide=guide, seed=(spec.seed + _ROUND_STREAM) % 2**64)
        before, solution = solution.out_of_sample.error(data.coding), fit_trial(trial)
        if (error := optimism * solution.out_of_sample.error(data.coding)) < least:
            guided, least = setup.with_layer(init=init, guide=guide), error
            best = guided._replace(trial=(solution.out_of_sample, optimism))
        if error > _WORTH_A_ROUND * optimism * before:
            break
    return best


def choose_augment(setup: Setup) -> Setup:
    """Tries a model that has seen no flips or shifts against ones that have, on the same images."""
    config, data = setup.config, setup.data
    if config.augment != "auto":
        return setup
    setup.plan()
    width = min(config.extent(data.rows.shape).width, _IMAGE_FEATURES)
    some = data.subset(data.sample_index(_IMAGES))
    if some.groups is None:  # as the views will have, so that all trials hold out the same images
        some = replace(some, groups=np.arange(some.rows.count))
    trial = setup.with_layer(n_filters=None, most_features=width)._replace(data=some)
    errors = {
        augment: fit_trial(_with_augment(trial, augment)).out_of_sample.error(data.coding)
        for augment in (None, "flip", "shift")
    }
    return _with_augment(setup, min(errors, key=lambda augment: errors[augment]))


def count_filters(setup: Setup) -> Setup:
    """A feature for each image, as far as time and a memory limit that the caller gave allow."""
    config, data = setup.config, setup.data
    if getattr(config.layer, "n_filters", 1):
        return setup
    extent, images = config.extent(data.rows.shape), data.rows.count
    n_rows = images * view_count(data.rows.encoding.augment)
    half = extent.operations / extent.width / 2
    in_time = math.sqrt(half**2 + _MOST_OPERATIONS / n_rows) - half
    in_memory = math.sqrt((config.resources.memory.given or math.inf) / 12)  # three triangles
    width = min(images, in_time, in_memory, _MOST_FEATURES)
    return setup.with_layer(most_features=int(max(width, DEFAULT_FEATURES)))


def _with_augment(setup: Setup, augment: str | None) -> Setup:
    encoding = replace(setup.data.rows.encoding, augment=augment)
    return setup._replace(data=setup.data.with_encoding(encoding))


def small_trial(setup: Setup) -> Setup:
    """A narrow hidden layer alone, on a sample of the rows."""
    layer, data = setup.config.layer, setup.data
    narrow = layer.with_width(min(layer.extent(data.rows.shape).width, TRIAL_WIDTH))
    return setup.with_blocks(narrow)._replace(data=data.subset(data.sample_index(_ROWS)))


def fit_trial(trial: Setup, ridge: Ridge | None = None, precision: str = "auto") -> Solution:
    """A quiet ridge fit."""
    ridge, data = ridge or Ridge(most_diagonalised=_MOST_DIAGONALISED), trial.data
    config = replace(trial.config, solver=ridge, precision=precision)
    data = replace(data, resources=data.resources._replace(verbose=False))
    return ridge.solve(trial._replace(config=config, data=data).draw())
