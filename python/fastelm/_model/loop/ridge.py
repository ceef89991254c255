"""The branch of neurons. Each stage is one ridge, which is kept if it beats the best so far.

The first stages are narrow, and make the choices. Then the layer doubles for as long as that helps
the whole model, so that all the stages together take little longer than the last.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._features.blocks.additive import AdditiveSpec
from ..._features.blocks.dense import DenseSpec
from ..._features.blocks.identity import DirectLinks
from ..._features.blocks.rules import RulesSpec
from ..._features.feature_map import FeatureSpec
from ..._features.network import Network
from ..._input.targets import Labels
from ..._settings.memory import MemoryLimit
from ..._solvers import precision
from ..._solvers.penalty.folds import degrees_of_freedom
from ..._solvers.solution import Solution, Solver, Validation
from ..._types import Array
from ..bounds import MAX_LINEAR_INPUTS
from ..history import Clock, Stage
from ..preparing.workspace import Workspace
from .blend import Blend, Blender
from .candidates import Candidate, Candidates, Layout, describe
from .drift import holds_up
from .effort import Effort
from .rules import grow_rules
from .trees import suits_trees
from .validation import Folds

MIN_RIDGE_SHARE = 0.08  # of a blend: with less, other blocks and more rows change nothing
_LEADING_SHARE = 0.75  # of a blend: with more, only better neurons can improve the model
# These compare one ridge's validation error with another's.
_CLEAR_GAIN = 0.9  # more than a stage's own noise
_WORTH_A_ROUND = 0.98  # after a smaller gain, the next is mere noise
_BEYOND_LUCK = 0.95  # for a guide, where the validation rows are few
_FAST_GAIN = 0.8  # from a doubling
NEARLY_LINEAR = 1.1  # a plane that does so well beside neurons is worth having as it is
# These compare a ridge's loss with that of its blend with the trees.
_LEVEL = 1.1  # up to this, the two have met much the same noise
_FAR_BEHIND = 1.5  # beyond this, the neurons are missing something that the trees have found
_NEURONS_A_GAIN = 128  # a doubling must bring the effort's least gain for each so many
_TURN_AFTER_TREES = 0.25  # under a time limit, of the time that has gone so far
_RAMP_HEIGHT, _RULE_HEIGHT = 2.0, 1.0  # beside 512 neurons: a higher block is penalised less
_ROUNDABLE = 0.02  # of the variance: 8-bit links add a hundredth of that
_OFFER_COST = 4  # times a stage's: another block can double the width
# From links that help the neurons to links that leave them nothing.
_LINK_HEIGHTS = (4.0, 64.0, 1024.0)


class RidgeBranch:
    best: Candidate

    def __init__(
        self, workspace: Workspace, folds: Folds, effort: Effort, clock: Clock, blender: Blender
    ) -> None:
        self.folds, self._effort, self._clock, self.blender = folds, effort, clock, blender
        self._config = config = workspace.config
        self._candidates = Candidates(workspace, folds)
        self._has_neurons = isinstance(config.layer, DenseSpec)
        self._rounds_left = config.n_refine if self._has_neurons else 0
        self.asked = config.layer.extent(workspace.data.rows.shape).width
        if self._has_neurons and config.trims_neurons and config.layer.n_neurons is None:
            self.asked = effort.max_neurons
        self.linear: Candidate | None = None

    @property
    def workspace(self) -> Workspace:
        return self._candidates.workspace

    @property
    def blend(self) -> Blend:
        """The best ridge so far, beside any trees."""
        return self.blender(self.best.held)

    @property
    def trend(self) -> Array | None:
        """The slopes of a linear model, as (inputs, outputs), if one has been fitted."""
        if self.linear is None or self._config.classifies:
            return None
        return (
            np.mean([network.coef for network in self.linear.networks], axis=0)
            / self.workspace.sample.scaling.scale[:, None]
        )

    def first_stages(self, blocks: tuple[FeatureSpec, ...]) -> Iterator[Stage]:
        """Settle the encoding that all later stages share, and fit a narrow layer."""
        config, rows = self._config, self.workspace.data.rows
        chooses_tails = config.n_refine and rows.encoding.tails
        is_wide = 4 * rows.encoding.shape[0] > self._effort.narrow
        trends = not config.classifies and (config.bounded or chooses_tails)
        if trends or (config.chooses_links and is_wide):
            self._fit_linear()
        if self.linear and trends and chooses_tails:
            self._choose_tails(self.linear)
        layout = Layout(blocks[0], blocks[1:])
        if self._has_neurons:
            # A guide has a value for each column, and needs several neurons for each.
            narrow = self._effort.narrow
            narrow *= 2 if is_wide or not config.blends else 1
            layout = layout.with_width(min(narrow, self.asked))
        self.best = self._candidates.fit(layout, is_base=bool(config.max_stages))
        yield self._stage(self.best)

    def refining_stages(self) -> Iterator[Stage]:
        """Redraw the neurons along the gradients of the last fit, while that clearly helps."""
        last, margin = self.best, _BEYOND_LUCK if self.folds.crossed else 1
        while self._rounds_left and self.has_time(1) and not self._is_a_wide_plane():
            self._rounds_left -= 1
            before, last = last, self._fit(self._candidates.guided(last))
            if last.error < margin * self.best.error:
                self.best = last
            yield self._stage(last, ", refined")
            if last.error > _WORTH_A_ROUND * before.error:
                return

    def least_losses(self) -> Array:
        """Return each problem's loss under the best ridge, or the linear model if that is less."""
        fitted = filter(None, (self.best, self.linear))
        return np.min([self.blender(each.held, alone=True).losses for each in fitted], axis=0)

    def is_promising(self) -> bool:
        """Return whether more stages may pay. They seldom do if the ridge is not far behind the
        trees, and either adds nothing to them or is held back by noise and not by its size."""
        if self.blender.is_flawless(self.blend):
            return False
        behind = self._behind(self.best)
        if behind > _FAR_BEHIND or self.folds.crossed:
            return True
        if self.blend.ridge_share < MIN_RIDGE_SHARE:
            return False
        if not self.blender.has_trees or behind > _LEVEL:
            return True
        design, alpha = self.best.design, self.best.found.alpha
        freedom = degrees_of_freedom(design, self._config.fit_intercept, alpha)
        return freedom > self._effort.min_freedom * design.features.width

    def offering_stages(self) -> Iterator[Stage]:
        """Offer the neurons other blocks of features, and keep those that help."""
        config, data = self._config, self.workspace.data
        if self.blend.ridge_share < self._effort.min_share:
            return
        yield from self._offer_links()
        room = self._effort.narrow // 2  # more columns would get one ramp each, which is a plane
        if AdditiveSpec in config.optional_blocks and data.rows.encoding.shape[0] <= room:
            yield from self._offer(AdditiveSpec(_RAMP_HEIGHT, room))
        if (
            RulesSpec not in config.optional_blocks
            or self.folds.crossed
            or not self.has_time(_OFFER_COST)
        ):
            return
        # Where trees add much, y may be a sum of steps and curves, which neither branch fits alone
        # and no average of the two does. Then the ridge needs rules for what it gets wrong.
        if self._behind(self.best) > _LEVEL or (not config.blends and suits_trees(data)):
            best = self.best
            fitted = Network(
                best.design.features, best.networks[0].coef, np.zeros(data.coding.width)
            )
            rules = grow_rules(self.workspace, room if config.blends else None, fitted)
            if rules:
                yield from self._offer(RulesSpec(None, rules, _RULE_HEIGHT))

    def _offer_links(self) -> Iterator[Stage]:
        """Neurons only approximate a plane, so one that fits about as well goes in as it is."""
        if not self._config.chooses_links:
            return
        if self.linear is None and self.has_time(1):
            self._fit_linear()
        if self.linear is None or _ratio(self.linear, self.best) > NEARLY_LINEAR:
            return
        held, layout = self.linear.held, self.best.layout
        is_noisy = bool((held.mean_squares() > _ROUNDABLE * held.targets.var(axis=0)).all())
        for height in _LINK_HEIGHTS:
            linked = layout._replace(offered=(DirectLinks(height, may_round=is_noisy),))
            if not (self.has_time(_OFFER_COST) and self._candidates.affords(linked)):
                return
            tried = self._fit(linked)
            ratio = _ratio(tried, self.best)
            if ratio < 1:
                self.best = tried
            yield self._stage(tried)
            if ratio > _WORTH_A_ROUND and _ratio(self.linear, self.best) > 1:
                return

    def _offer(self, spec: FeatureSpec) -> Iterator[Stage]:
        layout = self.best.layout._replace(offered=(*self.best.layout.offered, spec))
        if not (self.has_time(_OFFER_COST) and self._candidates.affords(layout)):
            return
        tried = self._fit(layout)
        clearly = tried.held.clearly_beats(self.best.held, self.workspace.data.coding)
        if clearly or tried.error < _CLEAR_GAIN * self.best.error:
            self.best = tried
        yield self._stage(tried)

    def fallback_stages(self) -> Iterator[Stage]:
        """Under validation by time, fall back to a plane unless the neurons hold up against it."""
        if not (self.folds.in_time and self._config.chooses_links and self._config.trims_neurons):
            return
        if self.linear is None and self.has_time(1):
            self._fit_linear()
        if self.linear and not self.holds_up_against(self.blender(self.linear.held)):
            self.best, self._has_neurons = self.linear, False
            yield self._stage(self.linear, " alone")

    def holds_up_against(self, simpler: Blend) -> bool:
        return holds_up(self.blend, simpler, self.blender.scorer, self.workspace.data, self.folds)

    def widening_stages(self) -> Iterator[Stage]:
        """Double the neurons while that helps the blend, or may come to before they run out."""
        trims, coding = self._config.trims_neurons, self.workspace.data.coding
        most = min(self.asked, self._effort.max_neurons, self._affordable_width())
        last, first = self.best, self.best
        if trims and self._is_a_wide_plane():
            return
        while self._has_neurons and last.width < most:
            at_once = not trims or (self.folds.crossed and not self.folds.in_time)  # it is cheap
            width = most if at_once else min(2 * last.width, most)
            if not self.has_time((width / self.best.width) ** 2):
                return
            layout = self.best.layout
            if layout.guides and self._rounds_left and self.best is not first:
                self._rounds_left -= 1
                layout = self._candidates.guided(self.best)
            before, last = self.best, self._fit(layout.with_width(width), width / self.best.width)
            progresses = self._progresses(before, last, most)
            # A wider layer is no worse on average, so where it is cheap, it needs no proof.
            harmless = at_once and not before.held.clearly_beats(last.held, coding)
            if progresses or harmless or not trims:
                self.best = last
            yield self._stage(last)
            # Neurons that do most of the work get a second chance, since one draw may be unlucky.
            retries = last.width == 2 * before.width and self.blend.ridge_share > _LEADING_SHARE
            if not (progresses or retries):
                return

    def solve(self, solver: Solver, asked_precision: str) -> tuple[Design, Solution]:
        """Solve for the best layout on all the rows, with the validation rows among them."""
        config, data, best = self._config, self.workspace.data, self.best
        layout, known = best.layout, best.found if config.searches_freely else None
        if self._has_neurons and not config.trims_neurons and best.width < self.asked:
            layout, known = layout.with_width(self.asked), None
            if self.folds.crossed:  # no row is left that the guide has not seen
                alpha, alphas, held = best.found
                growth = self.asked / best.width
                known = Validation(
                    growth * alpha, None if alphas is None else growth * alphas, held
                )
        is_sample = best.design.count < data.rows.count
        matters = self.blend.ridge_share >= MIN_RIDGE_SHARE
        if known is None or self.folds.crossed:
            self._release()
            design = self.workspace.draw(layout.blocks())
        elif is_sample and matters and self._can_take_all_rows(solver):
            self._release()
            design = Design(_with_half_the_memory(data), best.design.features)
        else:
            design = best.design
        design, solution = precision.solve_precisely(solver, design, asked_precision, known)
        if design.count < data.rows.count:
            held = replace(solution.out_of_sample, rows=self.folds.scored)
            solution = replace(solution, out_of_sample=held)
        return design, solution

    def _can_take_all_rows(self, solver: Solver) -> bool:
        features, data = self.best.design.features, _with_half_the_memory(self.workspace.data)
        try:
            solver.plan(data, features.extent, features.precision)
        except MemoryError:
            if data.resources.memory.given:
                return False
            raise  # or the model would depend on what memory happens to be free
        return self._clock.allows(self._seconds_for_all_rows)

    def has_time(self, growth: float) -> bool:
        """Return whether a stage that costs `growth` times the best one would end in time, with
        the solve on all the rows that would follow it."""
        return self._clock.allows(growth * (self.best.seconds + self._seconds_for_all_rows))

    def can_spare_time(self) -> bool:
        """Return whether trees may go on, and still leave the neurons their turn."""
        turn = _TURN_AFTER_TREES * self._clock.elapsed
        return self._clock.allows(turn + self._seconds_for_all_rows)

    @property
    def _seconds_for_all_rows(self) -> float:
        rows = self.workspace.data.rows.count / self.best.design.count
        return self.best.seconds * rows if rows > 1 else 0.0

    def _fit(self, layout: Layout, widening: float = 1) -> Candidate:
        """A wider layer wants an alpha that is larger in proportion."""
        return self._candidates.fit(layout, widening * self.best.found.alpha)

    def _release(self) -> None:
        """Free the stages' sums and codes, for a solve that makes its own."""
        for candidate in filter(None, (self.best, self.linear)):
            for design in candidate.designs:
                design.sums.clear()
                design.shared.clear()

    def _fit_linear(self) -> None:
        layout = Layout(DirectLinks(may_round=self._config.classifies))
        if self.workspace.data.rows.size <= MAX_LINEAR_INPUTS and self._candidates.affords(layout):
            self.linear = self._candidates.fit(layout)

    def _choose_tails(self, compressed: Candidate) -> None:
        """Compressing heavy tails nearly always helps, unless y is linear in such a column."""
        candidates = Candidates(self.workspace.without_tails(), self.folds)
        plain = candidates.fit(compressed.layout, compressed.found.alpha)
        # Left out, the farthest rows may be predicted so badly that they hide a near-perfect fit.
        typically = plain.held.typical_error() <= compressed.held.typical_error() / 2
        # Later rows may have another level, and a compressed plane does not carry over to that.
        needed = 1 / _CLEAR_GAIN if self.folds.in_time else _CLEAR_GAIN
        if typically or plain.error <= needed * compressed.error:
            self._candidates, self.linear = candidates, plain

    def _is_a_wide_plane(self) -> bool:
        """Return whether a plane through more inputs than there are neurons does as well as they
        do, and explains most of y. More work on the neurons would then be slow, and gain little."""
        if self.linear is None or self.linear.width < self.best.width:
            return False
        held = self.linear.held
        explains_most = held.mean_squares().sum() < held.targets.var(axis=0).sum() / 2
        return bool(explains_most) and _ratio(self.linear, self.best) < 1 / _WORTH_A_ROUND

    def _progresses(self, narrower: Candidate, wider: Candidate, most: int) -> bool:
        """Return whether a doubling helped the blend, or gained so fast that more would."""
        before, after = self.blender(narrower.held), self.blender(wider.held)
        ratio = wider.error / narrower.error
        measured = 1 - self.blender.scorer.overall(after.losses / before.losses)
        expected = after.ridge_share**2 * (1 - ratio)  # which a few far rows cannot hide
        if max(measured, expected) > self._effort.min_gain * wider.width / _NEURONS_A_GAIN:
            return True
        at_the_most = self._behind(wider) * ratio ** math.log2(most / wider.width)
        return ratio < _FAST_GAIN and at_the_most < _FAR_BEHIND and wider.width < most

    def _behind(self, candidate: Candidate) -> float:
        """Return a ridge's loss over that of its blend with the trees, for the worst output."""
        alone, mixed = self.blender(candidate.held, alone=True), self.blender(candidate.held)
        return float((alone.losses / mixed.losses).max())

    def _affordable_width(self) -> int:
        """A stage and the best one hold some eight triangles, which get half of a given limit.
        So do each fold's weights, with the copies that drawing and packing them takes."""
        limit = self._config.resources.memory.given or math.inf
        a_neuron = 80 * self.workspace.data.rows.size * len(self.best.networks)
        return 2 ** int(np.clip(math.log2(min(math.sqrt(limit / 64), limit / a_neuron)), 0, 31))

    def _stage(self, tried: Candidate, remark: str = "") -> Stage:
        """Report what was tried, and the loss of the best model so far."""
        return Stage(describe(tried.design.features) + remark, self.blend.losses)


def _ratio(candidate: Candidate, other: Candidate) -> float:
    """Return one's error over the other's. For real targets it is the lower of that of the mean
    squares and that of the typical errors, since a few rare rows can hide a near-perfect plane."""
    ratio = candidate.error / other.error
    if isinstance(candidate.design.data.coding, Labels):
        return ratio
    typical = (candidate.held.typical_error() / other.held.typical_error()) ** 2
    return min(ratio, typical / _CLEAR_GAIN)


def _with_half_the_memory(data: Dataset) -> Dataset:
    """A solve fills a given limit with cached codes, but the stages' memory may still be mapped."""
    given = data.resources.memory.given
    if given is None:
        return data
    return replace(data, resources=data.resources._replace(memory=MemoryLimit(given // 2)))
