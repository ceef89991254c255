"""The branch of prototypes. It goes on from a ridge on one wide block of features.

Each stage makes neurons of the rows that the model still gets wrong, and adds one step on those.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._design.holdout import OutOfSample
from ..._features.blocks.prototypes import Prototypes, firing_threshold
from ..._features.concat import Concat
from ..._features.network import Network
from ..._input.sampling import sample_rows
from ..._input.views import mirrors
from ..._solvers.losses.newton import Codes, Problem, Step, newton_step
from ..._solvers.penalty.folds import refit
from ..._solvers.solution import Solution
from ..._types import Array
from ..history import Clock, Stage
from .candidates import Candidate
from .effort import PrototypeEffort
from .embedding import embed, fit_embedding
from .ridge import RidgeBranch
from .validation import NEVER_HELD

_FEATURES_A_DIMENSION, _MIN_DIMENSIONS = 7, 192  # more dimensions than these add mostly noise
_FIRST_PENALTY, _PENALTY_GROWTH = 0.06, 4.0  # the second follows a stage that did not help
_MAX_BYTES = 512 << 20  # for the rows that stages learn from; and as much for a stage's codes
_THRESHOLD_ROWS = 256  # their pairs give a quantile to a hundredth
_SCORE_COPIES = 10  # of each row's outputs, in float64, that a stage holds at once


class PrototypeBranch:
    def __init__(
        self, ridge: RidgeBranch, first: Candidate, effort: PrototypeEffort, clock: Clock
    ) -> None:
        """Embed the rows, and start from the scores of the `first` ridge."""
        config, data, _ = ridge.workspace
        folds = ridge.folds.only_scored(data)
        self._effort, self._clock, self._blender = effort, clock, ridge.blender
        self._backend, self._random = data.backend, np.random.default_rng(config.seed)
        self.design, self._first = first.design, first
        size = _dimensions(first.design, effort)
        self._embedding = fit_embedding(first.design, first.networks[0], size, config.seed)
        # The model that is returned starts from the ridge that the validation rows taught too.
        self._ridge = refit(first.design, config.fit_intercept, first.found) or first.networks[0]

        scored = [folds.scored]
        if mirrors(data.rows.encoding.augment):
            scored.append(folds.scored + 1)
        wanted = np.concatenate([folds.with_sample(data, _max_rows(data, size)), *scored])
        others = np.setdiff1d(wanted, first.rows)
        designs = [first.design]
        if len(others):
            designs.append(Design(data.subset(others), first.design.features))
        networks = [first.networks[0], self._ridge]
        self._embedded, (scores, taught) = embed(designs, self._embedding, networks)
        if first.design.count > first.design.tile_rows:  # the stages need the room
            first.design.shared.clear()
        some = self._embedded[sample_rows(len(scores), _THRESHOLD_ROWS)]
        self._threshold = firing_threshold(data.backend.to_host(some))

        hinged = config.classifies and config.loss != "squared"
        rows = np.concatenate([first.rows, others])
        order = np.argsort(rows)
        self._scored = order[np.searchsorted(rows, scored, sorter=order)]
        self._taught, self._all_weights = taught - scores, data.row_weights(rows)
        weights = self._all_weights * (folds.of_rows[rows] == NEVER_HELD)
        self._problem = Problem(data.targets(rows), scores, weights, hinged)

        self._width = min(effort.width, _max_width(data), math.ceil(np.count_nonzero(weights) / 2))
        n_kept = min(len(rows), max(_budget(data) // self._width, 1))
        self._room = data.backend.empty_codes(n_kept, self._width, "int8")
        self._max_stages = min(config.max_stages or math.inf, effort.max_stages)
        self._kept: list[tuple[Prototypes, Array, Array]] = []
        self._penalty, self._idle, self._seconds = _FIRST_PENALTY, 0, 0.0
        self.held = self._held(0.0)
        self.losses = self._losses(self.held)

    @property
    def count(self) -> int:
        """The number of neurons so far."""
        return sum(len(block.weights) for block, _, _ in self._kept)

    def stages(self) -> Iterator[Stage]:
        """Add stages until they have brought no progress for a while."""
        scorer = self._blender.scorer
        while len(self._kept) < self._max_stages and self._idle < self._effort.patience:
            if not self._clock.allows(2 * self._seconds):  # the last stage needs its time too
                return
            start, before = time.perf_counter(), self.losses
            if not (found := self._try(self._problem)):
                return
            block, step = found
            losses = self._losses(self._held(step.change))
            helps = losses < before
            if helps.any():
                self._keep(block, step.times(helps))
                self.losses = np.minimum(losses, before)
            else:
                self._penalty *= _PENALTY_GROWTH
            gain = 1 - scorer.overall(self.losses / before)
            self._idle = 0 if gain > self._effort.min_gain else self._idle + 1
            self._seconds = time.perf_counter() - start
            yield Stage(f"{self.count:,} prototypes", self.losses)

    def finish(self) -> Solution:
        """Let the validation rows teach a last stage, and return the model."""
        held, problem = self.held, self._problem
        problem = problem._replace(scores=problem.scores + self._taught, weights=self._all_weights)
        helped = np.any([coef.any(axis=0) for _, coef, _ in self._kept], axis=0)
        if found := self._try(problem):
            self._keep(found[0], found[1].times(helped))

        blocks, coefs, intercepts = zip(*self._kept, strict=True)
        block, ridge = Prototypes.joined(list(blocks)), self._ridge
        coef = np.concatenate(coefs) / block.step[:, None]
        intercept = ridge.intercept + np.sum(intercepts, axis=0) - block.offset @ coef
        features = Concat((*ridge.features.blocks, block))
        network = Network(features, np.vstack([ridge.coef, coef]), intercept)
        loss = "hinge" if problem.hinged else "squared"
        alpha, alphas, _ = self._first.found
        return Solution(network, alpha, "cholesky", held, alphas=alphas, loss=loss)

    def _try(self, problem: Problem) -> tuple[Prototypes, Step] | None:
        """Draw a stage's neurons, and return them with their step."""
        picks = self._draw(problem)
        if not len(picks):
            return None
        embedded = self._backend.to_host(self._embedded[picks])
        block = Prototypes.of(self._embedding, embedded, self._threshold)
        codes = Codes(self._backend, block.layer, self._embedded, self._room)
        step = newton_step(codes, problem, self._penalty)
        return step and (block, step.times(self._effort.rate))

    def _draw(self, problem: Problem) -> Array:
        """Draw different rows, with chances in proportion to their squared residuals."""
        squares = problem.weights[:, None] * problem.residuals() ** 2
        if self._blender.scorer.separate:  # so that no output's units decide
            squares /= squares.sum(axis=0).clip(1e-300)
        chances = squares.sum(axis=1)
        keys = chances / self._random.exponential(size=len(chances))
        picks = self._backend.host.largest(keys, self._width)
        return picks[chances[picks] > 0]

    def _keep(self, block: Prototypes, step: Step) -> None:
        self._kept.append((block, step.coef, step.intercept))
        self.held = self._held(step.change)
        self._problem = self._problem._replace(scores=self._problem.scores + step.change)

    def _losses(self, held: OutOfSample) -> Array:
        """Return each problem's validation loss. Class scores are first scaled to log-odds."""
        scorer = self._blender.scorer
        if scorer.loss.name == "log":
            return self._blender(held, alone=True).losses
        return scorer.losses(held.scores / scorer.units)

    def _held(self, change: Array | float) -> OutOfSample:
        """Return the validation rows' scores after a change: for an image, with its mirror's."""
        scores = (self._problem.scores + change)[self._scored].mean(axis=0)
        return replace(self._first.held, scores=scores)


def _dimensions(design: Design, effort: PrototypeEffort) -> int:
    """Return how many principal axes the embedding has."""
    wanted = max(min(design.features.width, design.count) // _FEATURES_A_DIMENSION, _MIN_DIMENSIONS)
    return min(wanted, effort.max_dimensions)


def _budget(data: Dataset) -> int:
    """Return a share of memory that never depends on what happens to be free."""
    return int(min(_MAX_BYTES, (data.resources.memory.given or math.inf) / 5))


def _max_rows(data: Dataset, n_dimensions: int) -> int:
    return max(_budget(data) // (n_dimensions + 8 * _SCORE_COPIES * data.coding.width), 1)


def _max_width(data: Dataset) -> int:
    """A stage holds two triangles of float64."""
    return max(int(math.sqrt(_budget(data) / 12)), 1)
