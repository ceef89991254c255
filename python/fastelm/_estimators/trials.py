"""Small, quick fits that choose among recipes by out-of-sample error."""

from dataclasses import replace

import numpy as np

from .._features.anchored import Guide, sparse_neurons
from .._features.dense import DenseRecipe
from .._features.gradients import guide_from
from .._features.image import ImageRecipe
from .._input.rows import spread
from .._input.targets import Labels
from .._solvers.held_out import scored
from .._solvers.precision import first_precision
from .._solvers.ridge import Ridge
from .._solvers.solution import Solution
from .._solvers.system import OutOfSample
from .._statistics.training import Job
from .base import Recipe

_ROWS, _NEURONS = 6000, 512
_IMAGES, _IMAGE_FEATURES = 12_000, 1500
_CLEAR_GAIN = 0.9  # of the error, for leaving heavy tails as they are
_ROUND_STREAM = 0xD6E8FEB86659FD93


def tails_help(job: Job, recipe: DenseRecipe) -> bool:
    """They nearly always do, unless the target is linear in a column with a heavy tail."""
    if isinstance(job.coding, Labels):
        return True
    job, recipe = _small(job, recipe)
    plain = replace(job, rows=job.rows.compressed(None))
    fits = [_fit(each, recipe).out_of_sample for each in (plain, job)]
    squared = [_error(job, held) for held in fits]
    # Left out, the farthest rows may be predicted so badly that they hide a near-perfect fit.
    absolute = [np.abs(held.scores - held.targets).mean() for held in fits]
    return bool(squared[0] > _CLEAR_GAIN * squared[1] and absolute[0] > absolute[1] / 2)


def refined(job: Job, recipe: DenseRecipe, rounds: int) -> DenseRecipe:
    """The best of the recipe, and of `rounds` that each follow the gradients of the one before."""
    whole = job
    job, trial = _small(job, recipe)
    job.inputs = whole.inputs  # so that a guide is for the scaling that the model will have
    # A guide has seen the targets, which flatters the rounds that follow one.
    handicap = 1 + 2 * recipe.n_inputs / job.rows.count
    solution = _fit(job, trial)
    best, least = recipe, _error(job, solution.out_of_sample)
    for _ in range(rounds):
        before = trial.guide or Guide(np.ones(0))
        sparse = sparse_neurons(job.backend, trial.n_neurons, before, trial.seed)
        guide = guide_from(job.backend, solution.network, job.inputs.x, job.rows.count, sparse)
        seed = (trial.seed + _ROUND_STREAM) % 2**64
        trial = replace(trial, init="anchored", guide=guide, seed=seed)
        solution = _fit(job, trial)
        if (error := handicap * _error(job, solution.out_of_sample)) < least:
            best, least = replace(recipe, init="anchored", guide=guide), error
    return best


def best_augment(job: Job, recipe: ImageRecipe) -> str | None:
    """Tries a model that has seen no flips or shifts against ones that have."""
    recipe = recipe.with_width(min(recipe.extent.width, _IMAGE_FEATURES))
    numbers = np.arange(job.rows.count)[job.sample_index(_IMAGES)]
    if len(numbers) < 2:
        return None
    held = np.zeros(len(numbers), bool)
    held[spread(len(numbers), len(numbers) // 2)] = True
    kept, tested = job.subset(numbers[~held]), job.subset(numbers[held])
    errors = {}
    for augment in (None, "flip", "shift"):
        network = _fit(kept, recipe, augment).network
        errors[augment] = _error(job, scored(network, tested.through(network.features))[0])
    return min(errors, key=lambda augment: errors[augment])


def _small(job: Job, recipe: DenseRecipe) -> tuple[Job, DenseRecipe]:
    trial = replace(recipe, n_neurons=min(recipe.n_neurons, _NEURONS), direct_links=False)
    return job.subset(job.sample_index(_ROWS)), trial


def _fit(job: Job, recipe: Recipe, augment: str | None = None) -> Solution:
    ridge, precision = Ridge(None, "auto", True, hurried=True), first_precision(job, recipe.extent)
    views = replace(job, verbose=False).augmented(augment)
    ridge.plan(views, recipe.extent, precision)
    return ridge.solve(views.through(recipe.draw(job.backend, job.inputs, precision)))


def _error(job: Job, held: OutOfSample) -> float:
    return held.error(classes=isinstance(job.coding, Labels))
