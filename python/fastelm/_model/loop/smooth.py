"""``activation="auto"``: a function with no noise gets smooth neurons and almost no penalty."""

from dataclasses import replace

import numpy as np

from ..._design.holdout import OutOfSample
from ..._features.blocks.dense import DenseSpec
from ..._features.blocks.rules import RulesSpec
from ..._solvers.ridge import Ridge
from ..preparing.workspace import PROBE_WIDTH, Workspace

_QUIET = 2e-3  # of the variance: ReLU neurons that leave more have met noise, or a hard function
_MAX_INPUTS = 16  # with more, no affordable layer resolves a function to many digits
_ROWS = 3000
_SCALES = (1.0, 2.0, 4.0, 8.0, 16.0)  # of the weights: a finer function needs larger ones
_WORTH_SINES = 0.5  # of the ReLU neurons' squared error
_WORTH_QR = 0.1  # of the squared error that a Cholesky factor leaves
_MIN_ALPHA = 1e-26  # for each row and neuron: QR keeps a digit or two at its root
_MAX_NEURONS = 1024  # QR on more takes seconds, and gains a digit at most


def smooth_layer(workspace: Workspace, bent: OutOfSample, asked: int) -> Workspace | None:
    """Return a workspace that is set up for sine neurons, or None unless they clearly beat ReLU
    neurons, whose validation scores are `bent`."""
    config, data, coding = workspace.config, workspace.data, workspace.data.coding
    if config.classifies or data.rows.size > _MAX_INPUTS or not isinstance(config.layer, DenseSpec):
        return None
    if bent.error(coding) > _QUIET * replace(bent, scores=0 * bent.scores).error(coding):
        return None
    if any(isinstance(block, RulesSpec) for block in config.required_blocks):
        return None
    plain = workspace._replace(data=replace(data, held=data.held if data.rows.folds else None))
    plain = plain.without_tails()
    some = plain._replace(data=plain.data.subset(plain.data.sample_index(_ROWS)))
    layer = replace(config.layer, activation="sine", init="gaussian")
    narrow = layer.with_width(min(asked, PROBE_WIDTH))
    scale, error = _best_scale(some, narrow, None, _SCALES)
    if error > _WORTH_SINES * bent.error(coding):
        return None

    width, solver = min(asked, _MAX_NEURONS) if config.trims_neurons else asked, config.solver
    if config.searches_alpha and config.ridge.route == "auto":
        by_qr = Ridge([_MIN_ALPHA * _ROWS * PROBE_WIDTH], "qr")
        scales = (scale / 2, *(larger for larger in _SCALES if larger >= scale))
        qr_scale, qr_error = _best_scale(some, narrow, by_qr, scales)
        if qr_error < _WORTH_QR * error:
            alpha = _MIN_ALPHA * float(np.sum(data.row_weights(slice(None)))) * width
            scale, solver = qr_scale, replace(config.ridge, alphas=[alpha], route="qr")
    precision = "float64" if config.precision == "auto" else config.precision
    blocks = (replace(layer.with_width(width), weight_scale=scale), *config.required_blocks[1:])
    data.resources.say(f"Took {width:,} sine neurons: the targets seem to have no noise.")
    return plain._replace(config=replace(config, blocks=blocks, solver=solver, precision=precision))


def _best_scale(
    workspace: Workspace, layer: DenseSpec, ridge: Ridge | None, scales: tuple[float, ...]
) -> tuple[float, float]:
    """Go up the scales until one is clearly worse. Return the best, and its error."""
    errors: dict[float, float] = {}
    for scale in scales:
        fitted = workspace.probe(replace(layer, weight_scale=scale), ridge, "float64")
        errors[scale] = fitted.out_of_sample.error(workspace.data.coding)
        if errors[scale] > 1.1 * min(errors.values()):
            break
    return min(errors.items(), key=lambda item: item[1])
