"""The linear part of a model: its trend outside the training range, and its direct links."""

from .._design.holdout import OutOfSample
from .._features.identity import DirectLinks
from .setup import Setup
from .trials import fit_trial, small_trial

_MOST_INPUTS = 4096  # a linear trial on more takes as long as the widest default fit
_CLEAR_GAIN = 0.97  # of the linear error: neurons that gain less are mostly imitating a plane
_GAINS = (4.0, 64.0, 1024.0)  # from links that help the neurons to links that leave them nothing


def fit_linear_part(setup: Setup) -> Setup:
    """Neurons only approximate a plane, so one that fits as well as they do goes in as it is."""
    config, data = setup.config, setup.data
    trends = config.bounded and not config.classifies
    if not (trends or config.chooses_links) or data.rows.size > _MOST_INPUTS:
        return setup
    setup.plan()
    trial = small_trial(setup)
    try:
        linear = fit_trial(trial.with_blocks(DirectLinks()))
        if trends:
            setup = setup._replace(trend=linear.network.coef / setup.sample.scaling.scale[:, None])
        if config.chooses_links:
            setup = _choose_links(setup, trial, linear.out_of_sample)
    except MemoryError:  # the fit that was asked for still keeps within the limit
        pass
    return setup


def _choose_links(setup: Setup, trial: Setup, linear: OutOfSample) -> Setup:
    def judged(*links: DirectLinks) -> OutOfSample:
        return fit_trial(trial.with_blocks(trial.config.layer, *links)).out_of_sample

    def beats(ours: OutOfSample, theirs: OutOfSample, margin: float) -> bool:
        typically = setup.config.classifies or ours.typical_error() < theirs.typical_error()
        return typically and ours.error(coding) < margin * theirs.error(coding)

    coding, shape = setup.data.coding, setup.data.rows.shape
    neurons, optimism = setup.trial or (judged(), 1.0)
    if beats(neurons, linear, _CLEAR_GAIN / optimism):
        return setup
    gain, best = _GAINS[-1], linear
    for other in _GAINS[:-1]:
        if beats(held := judged(DirectLinks(other)), best, 1):
            gain, best = other, held
    # More neurons take a penalty that is larger in proportion.
    gain *= (setup.config.extent(shape).width / trial.config.extent(shape).width) ** 0.5
    linked = setup.with_blocks(*setup.config.blocks, DirectLinks(gain))
    linked.plan()
    return linked
