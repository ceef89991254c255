"""Which blocks of features a dense model gets, and how much each is penalised."""

from dataclasses import replace

import numpy as np

from .._design.design import Design
from .._design.holdout import OutOfSample, block_sums, within_noise
from .._features.additive import AdditiveSpec
from .._features.concat import Concat
from .._features.dense import DenseSpec
from .._features.host_block import HostBlock
from .._features.rules import RulesSpec
from .._solvers import precision
from .._solvers.alpha import Search
from .._solvers.paths import HeldOutPath
from .._solvers.penalties import Weighing, weigh_blocks
from .._solvers.primal import RoughPrimal
from .._solvers.route import Sizes
from .._solvers.solution import Validation
from .._types import Array
from . import boosting
from .judging import reserve_judges
from .setup import Setup
from .trials import TRIAL_WIDTH, fit_trial, small_trial

_LEAST_ROWS = 250  # a fifth of fewer cannot tell whether rules help
_MOST_INPUTS = 1024  # under "auto": with more, single inputs seldom say much
_MOST_ROWS = 50_000  # to weigh the blocks on
_BEHIND, _WORTH_BLENDING = 1.1, 0.96  # times a narrow layer's error: a wide one gains as much
_FEW_JUDGES = 400  # so few cannot tell that neurons are idle, and so few rows make width cheap
# Where each kind's penalty tends to be best, over the ratio of noise to signal.
_NEURONS, _STARTS = 100.0, {"additive": 30.0, "rules": 1000.0}
_BUSY = 0.15  # of their number: neurons with fewer degrees of freedom gain nothing from more
_NEEDED = 1.03  # times the error, without the neurons


def reserve_for_rules(setup: Setup) -> Setup:
    """Early, where trials would hold out a fifth of the rows anyway, so that theirs compare."""
    config, data = setup.config, setup.data
    if (
        config.optional_blocks
        and len(config.blocks) > len(config.optional_blocks)
        and (data.weighed_count < _LEAST_ROWS or data.rows.size > _MOST_INPUTS)
    ):
        return _without_optional(setup, "the table is too short or too wide to judge them")
    if not config.has_rules or data.weighed_count < 4 * TRIAL_WIDTH:
        return setup
    return reserve_judges(setup)


def add_rules(setup: Setup) -> Setup:
    """Grows the rules, on rows that will not judge. Those that are optional may be dropped."""
    config, data = setup.config, setup.data
    spec = next((block for block in config.blocks if isinstance(block, RulesSpec)), None)
    if spec is None:
        return setup
    if data.rows.size > boosting.MOST_INPUTS:
        raise ValueError(
            f"n_rules takes at most {boosting.MOST_INPUTS:,} inputs, not {data.rows.size:,}"
        )
    judged = reserve_judges(setup) if len(data.y) and config.task else setup
    forest = boosting.grow_rules(judged.data, setup.sample.scaling.fill, spec.count, spec.seed)
    if forest.rules is None:
        return setup.with_blocks(*(block for block in config.blocks if block is not spec))
    if RulesSpec in config.optional_blocks and isinstance(config.layer, DenseSpec):
        trial = small_trial(judged)
        held = (
            setup.trial[0]
            if setup.trial and data.held is not None
            else fit_trial(trial).out_of_sample
        )
        assert held.rows is not None
        alone, blended = _beside_neurons(
            forest, held, trial.data.rows.originals(held.rows), config.classifies
        )
        if alone > _BEHIND and blended > _WORTH_BLENDING:
            return _without_optional(
                setup, f"trees have {alone:.2f} times the neurons' held-out error"
            )
    grown = replace(spec, grown=forest.rules)
    blocks = (grown if block is spec else block for block in config.blocks)
    return judged.with_blocks(*blocks)._replace(unexplained=forest.unexplained)


def _beside_neurons(
    forest: boosting.Forest, held: OutOfSample, rows: Array, classes: bool
) -> tuple[float, float]:
    """The squared error of the trees, and of the best blend, over that of the neurons."""
    _, ours, theirs = np.intersect1d(forest.judges, rows, return_indices=True)
    scores, targets = held.scores[theirs], held.targets[theirs]
    trees = forest.scores[ours] - targets
    neurons = (scores.clip(-1, 1) if classes else scores) - targets
    units = 1 if classes else np.abs(neurons).sum(axis=0).clip(1e-300)
    trees, neurons = (
        (each / units * held.weights[theirs, None] ** 0.5).ravel() for each in (trees, neurons)
    )
    apart, error = neurons - trees, max(neurons @ neurons, 1e-300)
    blend = neurons - np.clip(neurons @ apart / max(apart @ apart, 1e-300), 0, 1) * apart
    return trees @ trees / error, blend @ blend / error


def weigh_features(setup: Setup) -> Setup:
    """Fits all the blocks beside a narrow layer, with a penalty for each. If that is the model
    that is wanted, its sums and its judges' scores go on to the real fit."""
    config = setup.config
    specs = [spec for spec in config.blocks if isinstance(spec, AdditiveSpec | RulesSpec)]
    links = config.blocks[1 + len(specs) :]
    if (
        not isinstance(config.layer, DenseSpec)
        or not specs
        or not (config.searches_alpha or config.optional_blocks)
    ):
        return setup
    setup.plan()
    judged, asked = reserve_judges(setup), config.layer.extent(setup.data.rows.shape).width
    trial = judged.with_blocks(config.layer.with_width(min(asked, TRIAL_WIDTH)), *specs)
    if not (whole := setup.data.rows.count <= _MOST_ROWS):
        trial = trial._replace(data=trial.data.sampled_with_judges(_MOST_ROWS))
    try:
        design, weighing, known = _weigh(trial, setup.unexplained)
    except MemoryError:  # the fit that was asked for still keeps within the limit
        return setup
    assert known.held
    narrow, say = trial.config.layer.n_neurons, setup.data.resources.say
    few = len(known.held.scores) < _FEW_JUDGES
    widens = (
        few
        or not config.trims_neurons
        or (
            weighing.parameters > _BUSY * narrow
            and weighing.without_first > _NEEDED * weighing.error
        )
    )
    if config.optional_blocks and widens and not _beats_neurons(trial, known.held):
        return _without_optional(setup, "they do no better than the neurons on held-out rows")
    width = asked if widens else narrow
    if not widens and config.optional_blocks:
        precise = precision.beside_rules(config.precision, design, setup.unexplained)
        judged = judged._replace(config=replace(config, precision=precise))
    # More neurons take a penalty that is larger in proportion.
    gains = np.sqrt(weighing.penalties[0] / weighing.penalties[1:] * width / narrow)
    specs = [replace(spec, gain=spec.gain * gain) for spec, gain in zip(specs, gains, strict=True)]
    sizes = ", ".join(f"{len(b.step):,} {b.kind} features" for b in design.features.blocks[1:])
    say(
        f"Took {sizes} and {width:,} neurons: without the neurons, the held-out error is "
        f"{weighing.without_first / weighing.error - 1:.1%} higher."
    )
    judged = judged.with_blocks(config.layer.with_width(width), *specs, *links)
    # Ramps hold a plane, so direct links would add nothing.
    judged = judged._replace(config=replace(judged.config, chooses_links=False))
    return (
        judged._replace(begun=(design, known))
        if whole and width == narrow and not links
        else judged
    )


def _weigh(trial: Setup, unexplained: float) -> tuple[Design, Weighing, Validation]:
    """The design comes back with its blocks scaled so that one alpha serves them all."""
    design, config = trial.draw(), trial.config
    sizes = Sizes(design.data, design.features.extent, design.features.precision)
    sizes.memory.require(sizes.gram_bytes(3), "Weighing the blocks")
    design.cache(
        design.count * sizes.memory.allows(sizes.gram_bytes(3) + sizes.rows * sizes.row_bytes)
    )
    (left_out, judges), ridge, blocks = design.holdout.split(), config.ridge, design.features.blocks
    ratio = np.clip(unexplained / max(1 - unexplained, 0.02), 1e-3, None)
    unit = ratio * np.mean(trial.data.row_weights(judges.rows))
    gains = [getattr(spec, "gain", 1.0) for spec in config.blocks]
    start = unit * np.array(
        [_STARTS.get(b.kind, _NEURONS) * g**2 for b, g in zip(blocks, gains, strict=True)]
    )
    with design.without(left_out) as rest:
        weighing = weigh_blocks(
            RoughPrimal(rest, ridge.fit_intercept), design.holdout, judges, start
        )
        alpha, *others = weighing.penalties.tolist()
        scaled = [
            b.scaled((alpha / own) ** 0.5)
            for b, own in zip(blocks[1:], others, strict=True)
            if isinstance(b, HostBlock)
        ]
        features = Concat((blocks[0], *scaled))
        path = HeldOutPath(
            RoughPrimal(rest.rescaled(features), ridge.fit_intercept), design.holdout, judges
        )
        path.start, several = alpha, not config.classifies and design.data.coding.width > 1
        found = Search(path, ridge.alphas or (None if several else [alpha])).each()
        known = found._replace(held=path.out_of_sample(found))
        del path
    return design.rescaled(features), weighing, known


def _beats_neurons(trial: Setup, held: OutOfSample) -> bool:
    alone = fit_trial(trial.with_blocks(trial.config.layer)).out_of_sample
    ours, theirs = (
        block_sums(trial.data.coding.losses(each.scores, each.targets), each.weights)
        for each in (held, alone)
    )
    units = 1 if trial.config.classifies else theirs.sum(axis=0).clip(1e-300)
    return not within_noise(
        (theirs / units).sum(axis=1), (ours / units).sum(axis=1), standard_errors=1
    )


def _without_optional(setup: Setup, why: str) -> Setup:
    config = setup.config
    setup.data.resources.say(f"Took no optional rules or ramps: {why}.")
    blocks = tuple(block for block in config.blocks if type(block) not in config.optional_blocks)
    sees_targets = setup.data.rows.folds or any(isinstance(block, RulesSpec) for block in blocks)
    data = setup.data if sees_targets else replace(setup.data, held=None)
    return setup._replace(config=replace(config, blocks=blocks, optional_blocks=()), data=data)
