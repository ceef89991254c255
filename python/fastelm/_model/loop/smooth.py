"""``activation="auto"``: a function with no noise gets smooth neurons and almost no penalty."""

from dataclasses import replace

import numpy as np

from ..._design.holdout import OutOfSample
from ..._features.blocks.dense import DenseSpec
from ..._features.blocks.rules import RulesSpec
from ..._solvers.ridge import Ridge
from ..preparing.workspace import PROBE_WIDTH, Workspace

# Of the variance: ReLU neurons that leave more have met noise, or a hard function.
_MAX_RELATIVE_ERROR = 2e-3
_MAX_INPUTS = 16  # with more, no affordable layer resolves a function to many digits
_PROBE_ROWS = 3000  # on which the scales are tried
_WEIGHT_SCALES = (1.0, 2.0, 4.0, 8.0, 16.0)  # a finer function needs larger ones
_MAX_SINE_ERROR_RATIO = 0.5  # to the ReLU neurons' squared error, for sines to be taken
_MAX_QR_ERROR_RATIO = 0.1  # to the squared error that a Cholesky factor leaves, for QR to be taken
_MIN_ALPHA = 1e-26  # for each row and neuron: QR keeps a digit or two at its root
_MAX_NEURONS = 1024  # QR on more takes seconds, and gains a digit at most


def smooth_layer(
    workspace: Workspace, relu_scores: OutOfSample, asked_width: int
) -> Workspace | None:
    """Return a workspace that is set up for sine neurons, or None unless they are clearly better.

    They are compared with ReLU neurons, whose validation scores are `relu_scores`.
    """
    config, data, coding = workspace.config, workspace.data, workspace.data.coding
    if config.classifies or data.rows.size > _MAX_INPUTS or not isinstance(config.layer, DenseSpec):
        return None
    relu_error = relu_scores.error(coding)
    baseline_error = replace(relu_scores, scores=0 * relu_scores.scores).error(coding)
    if relu_error > _MAX_RELATIVE_ERROR * baseline_error:
        return None
    if any(isinstance(block, RulesSpec) for block in config.required_blocks):
        return None
    plain = workspace._replace(data=replace(data, held=data.held if data.rows.folds else None))
    plain = plain.without_tails()
    subset = plain._replace(data=plain.data.subset(plain.data.sample_index(_PROBE_ROWS)))
    layer = replace(config.layer, activation="sine", init="gaussian")
    narrow = layer.with_width(min(asked_width, PROBE_WIDTH))
    scale, error = _best_scale(subset, narrow, None, _WEIGHT_SCALES)
    if error > _MAX_SINE_ERROR_RATIO * relu_error:
        return None

    width = min(asked_width, _MAX_NEURONS) if config.trims_neurons else asked_width
    solver = config.solver
    if config.searches_alpha and config.ridge.route == "auto":
        by_qr = Ridge([_MIN_ALPHA * _PROBE_ROWS * PROBE_WIDTH], "qr")
        scales = (scale / 2, *(larger for larger in _WEIGHT_SCALES if larger >= scale))
        qr_scale, qr_error = _best_scale(subset, narrow, by_qr, scales)
        if qr_error < _MAX_QR_ERROR_RATIO * error:
            alpha = _MIN_ALPHA * float(np.sum(data.row_weights(slice(None)))) * width
            scale = qr_scale
            solver = replace(config.ridge, alphas=[alpha], route="qr")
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
