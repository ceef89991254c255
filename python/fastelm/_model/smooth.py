"""``activation="auto"``: a function with no noise gets smooth neurons and almost no penalty."""

from dataclasses import replace

import numpy as np

from .._design.holdout import OutOfSample
from .._solvers.ridge import Ridge
from .setup import Setup
from .trials import TRIAL_WIDTH, fit_trial

_QUIET = 2e-3  # of the variance: ReLU neurons that leave more have met noise, or a hard function
_MOST_INPUTS = 16  # with more, no affordable layer resolves a function to many digits
_ROWS = 3000
_SCALES = (1.0, 2.0, 4.0, 8.0, 16.0)  # of the weights: a finer function needs larger ones
_CLEAR_GAIN = 0.1  # of the squared error
_LEAST_ALPHA = 1e-26  # for each row and neuron: QR keeps a digit or two at its root
_WIDE = 1024  # QR on more neurons takes seconds, and gains a digit at most


def choose_activation(setup: Setup) -> Setup:
    config, data = setup.config, setup.data
    if (
        not config.chooses_activation
        or config.classifies
        or not setup.trial
        or data.rows.size > _MOST_INPUTS
    ):
        return setup
    bent, coding = setup.trial[0], data.coding
    if bent.error(coding) > _QUIET * replace(bent, scores=0 * bent.scores).error(coding):
        return setup
    asked = config.layer.extent(data.rows.shape).width
    plain = Setup.of(
        config,
        replace(
            data.with_encoding(replace(data.rows.encoding, tails=None)),
            held=data.held if data.rows.folds else None,
        ),
    )
    plain = plain.with_layer(activation="sine", init="gaussian", guide=None)
    some = plain.data.subset(plain.data.sample_index(_ROWS))
    trial = plain.with_blocks(plain.config.layer.with_width(min(asked, TRIAL_WIDTH)))._replace(
        data=some
    )
    try:
        scale, held = _best_scale(trial, None)
        if held.error(coding) > _CLEAR_GAIN * bent.error(coding):
            return setup
        width, solver = min(asked, _WIDE) if config.trims_neurons else asked, config.solver
        if config.searches_alpha and config.ridge.route == "auto":
            finer, exact = _best_scale(
                trial, Ridge([_LEAST_ALPHA * _ROWS * TRIAL_WIDTH], "qr"), scale
            )
            if exact.error(coding) < _CLEAR_GAIN * held.error(coding):
                alpha = _LEAST_ALPHA * float(np.sum(data.row_weights(slice(None)))) * width
                scale, solver = finer, replace(config.ridge, alphas=[alpha], route="qr")
        kept = (block for block in config.blocks[1:] if type(block) not in config.optional_blocks)
        smooth = plain.with_blocks(
            replace(plain.config.layer.with_width(width), weight_scale=scale), *kept
        )
        precision = "float64" if config.precision == "auto" else config.precision
        settled = replace(smooth.config, optional_blocks=(), chooses_links=False, is_smooth=True)
        smooth = smooth._replace(config=replace(settled, solver=solver, precision=precision))
        smooth.plan()
    except MemoryError:  # the fit that was asked for still keeps within the limit
        return setup
    data.resources.say(
        f"Took {width:,} sine neurons in {precision}: the targets seem to have no noise."
    )
    return smooth


def _best_scale(trial: Setup, ridge: Ridge | None, least: float = 0) -> tuple[float, OutOfSample]:
    """Up the scales from half of `least`, until one is worse than the one before."""
    found: list[tuple[float, float, OutOfSample]] = []
    for scale in [least / 2, *(s for s in _SCALES if s >= least)] if least else _SCALES:
        held = fit_trial(trial.with_layer(weight_scale=scale), ridge, "float64").out_of_sample
        found.append((held.error(trial.data.coding), scale, held))
        if len(found) > 1 and found[-1][0] > 1.1 * found[-2][0]:
            break
    return min(found, key=lambda each: each[0])[1:]
