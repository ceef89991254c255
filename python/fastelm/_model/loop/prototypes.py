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
from .embedding import Embedded, embed, fit_embedding
from .ridge import RidgeBranch
from .validation import NEVER_HELD

_FEATURES_PER_DIMENSION = 7  # of the embedding: more dimensions add mostly noise
_MIN_DIMENSIONS = 192  # of the embedding, however few the features are
_FIRST_PENALTY = 0.06  # of a stage's Newton step
_PENALTY_GROWTH = 4.0  # after a stage that did not help
_MAX_BYTES = 512 << 20  # for the rows that stages learn from; and as much for a stage's codes
_THRESHOLD_ROWS = 256  # their pairs give a quantile to a hundredth
_SCORE_COPIES = 10  # of each row's outputs, in float64, that a stage holds at once


class PrototypeBranch:
    """Adds stages of prototypes to a ridge, and tracks their validation scores and losses."""

    def __init__(
        self, ridge: RidgeBranch, first: Candidate, effort: PrototypeEffort, clock: Clock
    ) -> None:
        """Embed the rows, and start from the scores of the `first` ridge."""
        config, data, _ = ridge.workspace
        folds = ridge.folds.only_scored(data)
        self._effort = effort
        self._clock = clock
        self._blender = ridge.blender
        self._backend = data.backend
        self._random = np.random.default_rng(config.seed)
        self._first = first
        self.design = first.design

        n_dimensions = _dimensions(first.design, effort)
        self._embedding = fit_embedding(first.design, first.networks[0], n_dimensions, config.seed)
        # The model that is returned starts from a ridge that is fitted to the validation rows too.
        refitted = refit(first.design, config.fit_intercept, first.validation)
        self._ridge = refitted or first.networks[0]

        scored = [folds.scored]
        if mirrors(data.rows.encoding.augment):
            scored.append(folds.scored + 1)
        sampled_rows = folds.with_sample(data, _max_rows(data, n_dimensions))
        extra_rows = np.setdiff1d(np.concatenate([sampled_rows, *scored]), first.rows)
        self._embedded, (scores, refit_scores) = self._embed_rows(data, extra_rows)
        sample = self._embedded[sample_rows(len(scores), _THRESHOLD_ROWS)]
        self._threshold = firing_threshold(data.backend.to_host(sample))

        hinged = config.classifies and config.loss != "squared"
        rows = np.concatenate([first.rows, extra_rows])
        order = np.argsort(rows)
        self._scored = order[np.searchsorted(rows, scored, sorter=order)]
        self._refit_change = refit_scores - scores
        self._all_weights = data.row_weights(rows)
        weights = self._all_weights * (folds.of_rows[rows] == NEVER_HELD)
        self._problem = Problem(data.targets(rows), scores, weights, hinged)

        n_training_rows = np.count_nonzero(weights)
        self._width = min(effort.width, _max_width(data), math.ceil(n_training_rows / 2))
        n_cached = min(len(rows), max(_budget_bytes(data) // self._width, 1))
        self._code_buffer = data.backend.empty_codes(n_cached, self._width, "int8")
        self._max_stages = min(config.max_stages or math.inf, effort.max_stages)
        self._kept_stages: list[tuple[Prototypes, Array, Array]] = []
        self._penalty = _FIRST_PENALTY
        self._idle_stages = 0
        self._stage_seconds = 0.0
        self.held = self._validation_scores(0.0)
        self.losses = self._losses(self.held)

    def _embed_rows(self, data: Dataset, extra_rows: Array) -> Embedded:
        """Embed the first ridge's rows, then the extra ones, and score them by both ridges."""
        design = self._first.design
        designs = [design]
        if len(extra_rows):
            designs.append(Design(data.subset(extra_rows), design.features))
        embedded = embed(designs, self._embedding, [self._first.networks[0], self._ridge])
        if design.count > design.tile_rows:  # the stages need the room
            design.reusable.clear()
        return embedded

    @property
    def count(self) -> int:
        """The number of neurons so far."""
        return sum(len(block.weights) for block, _, _ in self._kept_stages)

    def stages(self) -> Iterator[Stage]:
        """Add stages until they have brought no progress for a while."""
        scorer = self._blender.scorer
        while (
            len(self._kept_stages) < self._max_stages and self._idle_stages < self._effort.patience
        ):
            if not self._clock.allows(2 * self._stage_seconds):  # the last stage needs its time too
                return
            start = time.perf_counter()
            before = self.losses
            proposal = self._propose_stage(self._problem)
            if not proposal:
                return
            block, step = proposal
            losses = self._losses(self._validation_scores(step.change))
            helps = losses < before
            if helps.any():
                self._keep(block, step.times(helps))
                self.losses = np.minimum(losses, before)
            else:
                self._penalty *= _PENALTY_GROWTH
            gain = 1 - scorer.overall(self.losses / before)
            self._idle_stages = 0 if gain > self._effort.min_gain else self._idle_stages + 1
            self._stage_seconds = time.perf_counter() - start
            yield Stage(f"{self.count:,} prototypes", self.losses)

    def finish(self) -> Solution:
        """Add a last stage that is fitted to the validation rows too, and return the solution."""
        held, problem = self.held, self._problem
        problem = problem._replace(
            scores=problem.scores + self._refit_change, weights=self._all_weights
        )
        helped = np.any([coef.any(axis=0) for _, coef, _ in self._kept_stages], axis=0)
        proposal = self._propose_stage(problem)
        if proposal:
            last_block, last_step = proposal
            self._keep(last_block, last_step.times(helped))

        blocks, coefs, intercepts = zip(*self._kept_stages, strict=True)
        block = Prototypes.joined(list(blocks))
        ridge = self._ridge
        coef = np.concatenate(coefs) / block.step[:, None]
        intercept = ridge.intercept + np.sum(intercepts, axis=0) - block.offset @ coef
        features = Concat((*ridge.features.blocks, block))
        network = Network(features, np.vstack([ridge.coef, coef]), intercept)
        loss = "hinge" if problem.hinged else "squared"
        alpha, alphas, _ = self._first.validation
        return Solution(network, alpha, "cholesky", held, alphas=alphas, loss=loss)

    def _propose_stage(self, problem: Problem) -> tuple[Prototypes, Step] | None:
        """Draw a stage's neurons, and return them with their step, or None if there is none."""
        picks = self._draw_rows(problem)
        if not len(picks):
            return None
        embedded = self._backend.to_host(self._embedded[picks])
        block = Prototypes.of(self._embedding, embedded, self._threshold)
        codes = Codes(self._backend, block.layer, self._embedded, self._code_buffer)
        step = newton_step(codes, problem, self._penalty)
        if not step:
            return None
        return block, step.times(self._effort.rate)

    def _draw_rows(self, problem: Problem) -> Array:
        """Draw different rows, with chances in proportion to their squared residuals."""
        squares = problem.weights[:, None] * problem.residuals() ** 2
        if self._blender.scorer.separate:  # so that no output's units decide
            squares /= squares.sum(axis=0).clip(1e-300)
        chances = squares.sum(axis=1)
        keys = chances / self._random.exponential(size=len(chances))
        picks = self._backend.host.largest(keys, self._width)
        return picks[chances[picks] > 0]

    def _keep(self, block: Prototypes, step: Step) -> None:
        """Add a stage to the model, and update the training and validation scores."""
        self._kept_stages.append((block, step.coef, step.intercept))
        self.held = self._validation_scores(step.change)
        self._problem = self._problem._replace(scores=self._problem.scores + step.change)

    def _losses(self, held: OutOfSample) -> Array:
        """Return each problem's validation loss. Class scores are first scaled to log-odds."""
        scorer = self._blender.scorer
        if scorer.loss.name == "log":
            return self._blender(held, alone=True).losses
        return scorer.losses(held.scores / scorer.units)

    def _validation_scores(self, change: Array | float) -> OutOfSample:
        """Return the validation rows' scores after a change: for an image, with its mirror's."""
        scores = (self._problem.scores + change)[self._scored].mean(axis=0)
        return replace(self._first.held, scores=scores)


def _dimensions(design: Design, effort: PrototypeEffort) -> int:
    """Return how many principal axes the embedding has."""
    max_rank = min(design.features.width, design.count)
    wanted = max(max_rank // _FEATURES_PER_DIMENSION, _MIN_DIMENSIONS)
    return min(wanted, effort.max_dimensions)


def _budget_bytes(data: Dataset) -> int:
    """Return the bytes that one part of the branch may take, whatever memory is free."""
    return int(min(_MAX_BYTES, (data.resources.memory.given or math.inf) / 5))


def _max_rows(data: Dataset, n_dimensions: int) -> int:
    """Return how many rows fit in the budget, with their embedding and scores."""
    row_bytes = n_dimensions + 8 * _SCORE_COPIES * data.coding.width
    return max(_budget_bytes(data) // row_bytes, 1)


def _max_width(data: Dataset) -> int:
    """Return the widest stage that fits in the budget. It holds two triangles of float64."""
    return max(int(math.sqrt(_budget_bytes(data) / 12)), 1)
