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
# Ratios of one ridge's validation error to another's.
_CLEAR_GAIN_RATIO = 0.9  # a gain that is more than a stage's own noise
_ANOTHER_ROUND_RATIO = 0.98  # after a smaller gain, the next is mere noise
_CROSSED_GUIDE_RATIO = 0.95  # a guide's gain that is beyond luck, where validation rows are few
_FAST_GAIN_RATIO = 0.8  # a fast gain from one doubling
NEARLY_LINEAR = 1.1  # a plane that does so well beside neurons is worth having as it is

# Ratios of a ridge's loss to that of its blend with the trees.
_SAME_NOISE_RATIO = 1.1  # up to this, the two have met much the same noise
_FAR_BEHIND_RATIO = 1.5  # beyond this, the neurons are missing something that the trees have found

_NEURONS_PER_MIN_GAIN = 128  # a doubling must bring the effort's min_gain for each so many neurons
_TIME_SHARE_AFTER_TREES = 0.25  # of the time so far: kept for the neurons, under a time limit
_MIN_NOISE_TO_ROUND = 0.02  # of the variance: 8-bit links add a hundredth of that
_OFFER_COST = 4  # times a stage's: another block can double the width

# Heights of the offered blocks, beside 512 neurons. A higher block is penalised less.
_RAMP_HEIGHT = 2.0
_RULE_HEIGHT = 1.0
_LINK_HEIGHTS = (4.0, 64.0, 1024.0)  # from helping the neurons to leaving them nothing


class RidgeBranch:
    """Fits one ridge after another, and keeps the `best`, and a `linear` model if it fits one.

    Each ``*_stages`` method is a generator that yields a `Stage` after each ridge that it tries.
    `asked` is the width that the caller asked for, or else the default.
    """

    best: Candidate

    def __init__(
        self, workspace: Workspace, folds: Folds, effort: Effort, clock: Clock, blender: Blender
    ) -> None:
        self.folds = folds
        self.blender = blender
        self._effort = effort
        self._clock = clock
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
        """The workspace of the stages, with the encoding that has been chosen."""
        return self._candidates.workspace

    @property
    def blend(self) -> Blend:
        """The blend of the best ridge so far with any trees."""
        return self.blender(self.best.held)

    @property
    def trend(self) -> Array | None:
        """The slopes of a linear model, as (inputs, outputs), if one has been fitted."""
        if self.linear is None or self._config.classifies:
            return None
        coef = np.mean([network.coef for network in self.linear.networks], axis=0)
        return coef / self.workspace.sample.scaling.scale[:, None]

    def first_stages(self, blocks: tuple[FeatureSpec, ...]) -> Iterator[Stage]:
        """Settle the encoding that all later stages share, and fit a narrow layer."""
        config, rows = self._config, self.workspace.data.rows
        chooses_tails = config.n_refine and rows.encoding.tails
        is_wide = 4 * rows.encoding.shape[0] > self._effort.narrow
        needs_trend = not config.classifies and (config.bounded or chooses_tails)
        if needs_trend or (config.chooses_links and is_wide):
            self._fit_linear()
        if self.linear and needs_trend and chooses_tails:
            self._choose_tails(self.linear)
        layout = Layout(blocks[0], blocks[1:])
        if self._has_neurons:
            width = self._effort.narrow
            # A guide has a value for each column, and needs several neurons for each.
            if is_wide or not config.blends:
                width *= 2
            layout = layout.with_width(min(width, self.asked))
        self.best = self._candidates.fit(layout, is_base=bool(config.max_stages))
        yield self._report_stage(self.best)

    def refining_stages(self) -> Iterator[Stage]:
        """Redraw the neurons along the gradients of the last fit, while that clearly helps."""
        last = self.best
        margin = _CROSSED_GUIDE_RATIO if self.folds.crossed else 1
        while self._rounds_left and self.has_time(1) and not self._is_a_wide_plane():
            self._rounds_left -= 1
            before = last
            last = self._fit(self._candidates.guided(before))
            if last.error < margin * self.best.error:
                self.best = last
            yield self._report_stage(last, ", refined")
            if last.error > _ANOTHER_ROUND_RATIO * before.error:
                return

    def lowest_losses(self) -> Array:
        """Return each problem's loss under the best ridge, or the linear model if that is less."""
        candidates = filter(None, (self.best, self.linear))
        losses = [self.blender(candidate.held, alone=True).losses for candidate in candidates]
        return np.min(losses, axis=0)

    def is_promising(self) -> bool:
        """Return whether more stages may pay. They seldom do if the ridge is not far behind the
        trees, and either adds nothing to them or is held back by noise and not by its size."""
        if self.blender.is_flawless(self.blend):
            return False
        lag = self._lag_behind_blend(self.best)
        if lag > _FAR_BEHIND_RATIO or self.folds.crossed:
            return True
        if self.blend.ridge_share < MIN_RIDGE_SHARE:
            return False
        if not self.blender.has_trees or lag > _SAME_NOISE_RATIO:
            return True
        design, alpha = self.best.design, self.best.validation.alpha
        freedom = degrees_of_freedom(design, self._config.fit_intercept, alpha)
        return freedom > self._effort.min_freedom * design.features.width

    def offering_stages(self) -> Iterator[Stage]:
        """Offer the neurons other blocks of features, and keep those that help."""
        config, data = self._config, self.workspace.data
        if self.blend.ridge_share < self._effort.min_share:
            return
        yield from self._offer_links()
        block_width = self._effort.narrow // 2
        # More columns than that would get one ramp each, which is a plane.
        if AdditiveSpec in config.optional_blocks and data.rows.encoding.shape[0] <= block_width:
            yield from self._offer(AdditiveSpec(_RAMP_HEIGHT, block_width))
        may_add_rules = RulesSpec in config.optional_blocks and not self.folds.crossed
        if may_add_rules and self.has_time(_OFFER_COST):
            yield from self._offer_rules(block_width)

    def _offer_rules(self, n_rules: int) -> Iterator[Stage]:
        """Offer rules that are grown on the best ridge's residuals, and keep them if they help.

        Where trees add much, y may be a sum of steps and curves, which neither branch fits alone
        and no average of the two does. Then the ridge needs rules for what it gets wrong.
        """
        config, data, best = self._config, self.workspace.data, self.best
        trees_add_much = self._lag_behind_blend(best) > _SAME_NOISE_RATIO
        if trees_add_much or (not config.blends and suits_trees(data)):
            no_intercept = np.zeros(data.coding.width)
            fitted = Network(best.design.features, best.networks[0].coef, no_intercept)
            rules = grow_rules(self.workspace, n_rules if config.blends else None, fitted)
            if rules:
                yield from self._offer(RulesSpec(None, rules, _RULE_HEIGHT))

    def _offer_links(self) -> Iterator[Stage]:
        """Offer direct links at rising heights, if a linear model does about as well as the best.

        Neurons only approximate a plane, so one that fits about as well goes in as it is.
        """
        if not self._config.chooses_links:
            return
        if self.linear is None and self.has_time(1):
            self._fit_linear()
        if self.linear is None or _error_ratio(self.linear, self.best) > NEARLY_LINEAR:
            return
        held, layout = self.linear.held, self.best.layout
        is_noisy = bool(
            (held.mean_squares() > _MIN_NOISE_TO_ROUND * held.targets.var(axis=0)).all()
        )
        for height in _LINK_HEIGHTS:
            linked = layout._replace(offered=(DirectLinks(height, may_round=is_noisy),))
            if not (self.has_time(_OFFER_COST) and self._candidates.affords(linked)):
                return
            tried = self._fit(linked)
            ratio = _error_ratio(tried, self.best)
            if ratio < 1:
                self.best = tried
            yield self._report_stage(tried)
            if ratio > _ANOTHER_ROUND_RATIO and _error_ratio(self.linear, self.best) > 1:
                return

    def _offer(self, spec: FeatureSpec) -> Iterator[Stage]:
        """Try the best layout with one more block, and keep it if it is clearly better."""
        layout = self.best.layout._replace(offered=(*self.best.layout.offered, spec))
        if not (self.has_time(_OFFER_COST) and self._candidates.affords(layout)):
            return
        tried = self._fit(layout)
        is_clearly_better = tried.held.clearly_beats(self.best.held, self.workspace.data.coding)
        if is_clearly_better or tried.error < _CLEAR_GAIN_RATIO * self.best.error:
            self.best = tried
        yield self._report_stage(tried)

    def fallback_stages(self) -> Iterator[Stage]:
        """Under validation by time, fall back to a plane unless the neurons hold up against it."""
        if not (self.folds.in_time and self._config.chooses_links and self._config.trims_neurons):
            return
        if self.linear is None and self.has_time(1):
            self._fit_linear()
        if self.linear and not self.holds_up_against(self.blender(self.linear.held)):
            self.best = self.linear
            self._has_neurons = False
            yield self._report_stage(self.linear, " alone")

    def holds_up_against(self, simpler: Blend) -> bool:
        """Return whether the current blend beats a simpler one by more than drift could undo."""
        return holds_up(self.blend, simpler, self.blender.scorer, self.workspace.data, self.folds)

    def widening_stages(self) -> Iterator[Stage]:
        """Double the neurons while that helps the blend, or may come to before they run out."""
        trims, coding = self._config.trims_neurons, self.workspace.data.coding
        max_width = min(self.asked, self._effort.max_neurons, self._affordable_width())
        first = last = self.best
        if trims and self._is_a_wide_plane():
            return
        while self._has_neurons and last.width < max_width:
            is_cheap = self.folds.crossed and not self.folds.in_time
            at_once = is_cheap or not trims
            width = max_width if at_once else min(2 * last.width, max_width)
            if not self.has_time((width / self.best.width) ** 2):
                return
            layout = self.best.layout
            if layout.guides and self._rounds_left and self.best is not first:
                self._rounds_left -= 1
                layout = self._candidates.guided(self.best)
            before = self.best
            last = self._fit(layout.with_width(width), width / before.width)
            progresses = self._progresses(before, last, max_width)
            # A wider layer is no worse on average, so where it is cheap, it needs no proof.
            harmless = at_once and not before.held.clearly_beats(last.held, coding)
            if progresses or harmless or not trims:
                self.best = last
            yield self._report_stage(last)
            # Neurons that do most of the work get a second chance, since one draw may be unlucky.
            retries = last.width == 2 * before.width and self.blend.ridge_share > _LEADING_SHARE
            if not (progresses or retries):
                return

    def solve(self, solver: Solver, asked_precision: str) -> tuple[Design, Solution]:
        """Solve for the best layout on all the rows, with the validation rows among them."""
        config, data, best = self._config, self.workspace.data, self.best
        layout = best.layout
        validation = best.validation if config.searches_freely else None
        if self._has_neurons and not config.trims_neurons and best.width < self.asked:
            layout = layout.with_width(self.asked)
            validation = None
            if self.folds.crossed:  # no row is left that the guide has not seen
                alpha, alphas, held = best.validation
                growth = self.asked / best.width
                scaled_alphas = None if alphas is None else growth * alphas
                validation = Validation(growth * alpha, scaled_alphas, held)
        is_sample = best.design.count < data.rows.count
        ridge_matters = self.blend.ridge_share >= MIN_RIDGE_SHARE
        if validation is None or self.folds.crossed:
            self._release_memory()
            design = self.workspace.draw(layout.blocks())
        elif is_sample and ridge_matters and self._can_take_all_rows(solver):
            self._release_memory()
            design = Design(_with_half_the_memory(data), best.design.features)
        else:
            design = best.design
        design, solution = precision.solve_precisely(solver, design, asked_precision, validation)
        if design.count < data.rows.count:
            held = replace(solution.out_of_sample, rows=self.folds.scored)
            solution = replace(solution, out_of_sample=held)
        return design, solution

    def _can_take_all_rows(self, solver: Solver) -> bool:
        """Return whether there is the memory and the time to solve on all the rows."""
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
        neuron_seconds = _TIME_SHARE_AFTER_TREES * self._clock.elapsed
        return self._clock.allows(neuron_seconds + self._seconds_for_all_rows)

    @property
    def _seconds_for_all_rows(self) -> float:
        """The expected time to solve on all the rows, or 0 if the best stage used them all."""
        row_ratio = self.workspace.data.rows.count / self.best.design.count
        return self.best.seconds * row_ratio if row_ratio > 1 else 0.0

    def _fit(self, layout: Layout, widening: float = 1) -> Candidate:
        """Fit a layout that is `widening` times as wide as the best, and return the candidate.

        The search starts from the best alpha times `widening`, since a wider layer wants an alpha
        that is larger in proportion.
        """
        return self._candidates.fit(layout, widening * self.best.validation.alpha)

    def _release_memory(self) -> None:
        """Free the stages' sums and codes, for a solve that makes its own."""
        for candidate in filter(None, (self.best, self.linear)):
            for design in candidate.designs:
                design.sums.clear()
                design.reusable.clear()

    def _fit_linear(self) -> None:
        """Fit a ridge on the inputs alone and store it as `linear`, if that is affordable."""
        layout = Layout(DirectLinks(may_round=self._config.classifies))
        if self.workspace.data.rows.size <= MAX_LINEAR_INPUTS and self._candidates.affords(layout):
            self.linear = self._candidates.fit(layout)

    def _choose_tails(self, compressed: Candidate) -> None:
        """Switch to an encoding with uncompressed tails, if the linear model does better on it.

        Compressing heavy tails nearly always helps, unless y is linear in such a column.
        """
        candidates = Candidates(self.workspace.without_tails(), self.folds)
        plain = candidates.fit(compressed.layout, compressed.validation.alpha)
        # Left out, the farthest rows may be predicted so badly that they hide a near-perfect fit.
        halves_typical_error = plain.held.typical_error() <= compressed.held.typical_error() / 2
        # Later rows may have another level, and a compressed plane does not carry over to that.
        max_ratio = 1 / _CLEAR_GAIN_RATIO if self.folds.in_time else _CLEAR_GAIN_RATIO
        if halves_typical_error or plain.error <= max_ratio * compressed.error:
            self._candidates = candidates
            self.linear = plain

    def _is_a_wide_plane(self) -> bool:
        """Return whether a plane through more inputs than there are neurons does as well as they
        do, and explains most of y. More work on the neurons would then be slow, and gain little."""
        if self.linear is None or self.linear.width < self.best.width:
            return False
        held = self.linear.held
        explains_most = held.mean_squares().sum() < held.targets.var(axis=0).sum() / 2
        return (
            bool(explains_most) and _error_ratio(self.linear, self.best) < 1 / _ANOTHER_ROUND_RATIO
        )

    def _progresses(self, narrower: Candidate, wider: Candidate, max_width: int) -> bool:
        """Return whether a doubling helped the blend, or gained so fast that more would."""
        before, after = self.blender(narrower.held), self.blender(wider.held)
        ratio = wider.error / narrower.error
        measured_gain = 1 - self.blender.scorer.overall(after.losses / before.losses)
        expected_gain = after.ridge_share**2 * (1 - ratio)  # which a few far rows cannot hide
        if (
            max(measured_gain, expected_gain)
            > self._effort.min_gain * wider.width / _NEURONS_PER_MIN_GAIN
        ):
            return True
        lag_at_max_width = self._lag_behind_blend(wider) * ratio ** math.log2(
            max_width / wider.width
        )
        return (
            ratio < _FAST_GAIN_RATIO
            and lag_at_max_width < _FAR_BEHIND_RATIO
            and wider.width < max_width
        )

    def _lag_behind_blend(self, candidate: Candidate) -> float:
        """Return a ridge's loss over that of its blend with the trees, for the worst output."""
        alone, mixed = self.blender(candidate.held, alone=True), self.blender(candidate.held)
        return float((alone.losses / mixed.losses).max())

    def _affordable_width(self) -> int:
        """Return the largest number of neurons, a power of two, that a given memory limit allows.

        A stage and the best one hold some eight triangles, which get half of the limit. So do each
        fold's weights, with the copies that drawing and packing them takes.
        """
        limit = self._config.resources.memory.given or math.inf
        bytes_per_neuron = 80 * self.workspace.data.rows.size * len(self.best.networks)
        max_width = min(math.sqrt(limit / 64), limit / bytes_per_neuron)
        return 2 ** int(np.clip(math.log2(max_width), 0, 31))

    def _report_stage(self, tried: Candidate, remark: str = "") -> Stage:
        """Return a `Stage` that names what was tried, with the loss of the best model so far."""
        return Stage(describe(tried.design.features) + remark, self.blend.losses)


def _error_ratio(candidate: Candidate, other: Candidate) -> float:
    """Return the ratio of one candidate's validation error to another's.

    For real targets it is the lower of the ratios of the mean squares and of the typical errors,
    since a few rare rows can hide a near-perfect plane.
    """
    ratio = candidate.error / other.error
    if candidate.design.data.coding.classifies:
        return ratio
    typical = (candidate.held.typical_error() / other.held.typical_error()) ** 2
    return min(ratio, typical / _CLEAR_GAIN_RATIO)


def _with_half_the_memory(data: Dataset) -> Dataset:
    """Return the data with half of any memory limit that the caller gave.

    A solve fills a given limit with cached codes, but the stages' memory may still be mapped.
    """
    given = data.resources.memory.given
    if given is None:
        return data
    return replace(data, resources=data.resources._replace(memory=MemoryLimit(given // 2)))
