"""A hidden layer with a linear output, and Adam with early stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from .._types import Array
from ._layers import Layer

Loss = Callable[[Array, Array], tuple[float, Array]]  # summed over the rows, and its gradient

# Kingma and Ba's defaults for Adam.
_DECAYS = (0.9, 0.999)  # of the first and second moments
_EPSILON = 1e-8
_PREDICTED_ROWS = 256  # at a time, since a convolution holds all their patches


def cross_entropy(scores: Array, classes: Array) -> tuple[float, Array]:
    """Return the softmax cross-entropy summed over the rows, and its gradient in the scores."""
    log_probabilities = log_softmax(scores, axis=1)
    true_entries = np.arange(len(scores)), classes
    gradient = np.exp(log_probabilities)
    gradient[true_entries] -= 1
    return -float(log_probabilities[true_entries].sum()), gradient


def squared_error(scores: Array, targets: Array) -> tuple[float, Array]:
    """Return half the summed squared error, and its gradient in the scores."""
    residuals = scores - targets
    return float(np.vdot(residuals, residuals)) / 2, residuals


@dataclass(eq=False)
class Network:
    """One hidden layer and a linear output layer, with their weights."""

    layer: Layer
    parameters: list[Array]  # the layer's weights and bias, then the output's

    @classmethod
    def drawn(cls, layer: Layer, outputs: int, rng: np.random.Generator) -> "Network":
        """Return a network with uniformly random float32 weights and biases."""
        parameters = []
        for shape in (layer.shape, (layer.width, outputs)):
            bound = math.sqrt(6 / sum(shape))  # Glorot and Bengio's
            parameters += [rng.uniform(-bound, bound, size) for size in (shape, shape[1])]
        return cls(layer, [array.astype(np.float32) for array in parameters])

    def scores(self, x: Array) -> Array:
        """Return the (rows, outputs) scores of x, in the dtype of x."""
        weights, bias, coef, intercept = (array.astype(x.dtype) for array in self.parameters)
        pieces = np.array_split(x, math.ceil(len(x) / _PREDICTED_ROWS))
        products = [self.layer.forward(piece, weights, bias)[0] @ coef for piece in pieces]
        return np.vstack(products) + intercept

    def gradients(self, x: Array, y: Array, loss: Loss, alpha: float) -> list[Array]:
        """Return the objective's gradient in each of `parameters`.

        The objective is the loss summed over the batch, plus alpha / 2 times the squared weights.
        """
        weights, bias, coef, intercept = self.parameters
        hidden, backward = self.layer.forward(x, weights, bias)
        _, errors = loss(hidden @ coef + intercept, y)
        weights_gradient, bias_gradient = backward(errors @ coef.T)
        weights_gradient += alpha * weights
        coef_gradient = hidden.T @ errors + alpha * coef
        return [weights_gradient, bias_gradient, coef_gradient, errors.sum(axis=0)]


class Adam:
    """The Adam optimiser. It works in place, since on a small batch it is most of the work."""

    def __init__(self, parameters: list[Array], rate: float) -> None:
        self._state = [(array, np.zeros_like(array), np.zeros_like(array)) for array in parameters]
        self._rate = rate
        self._steps = 0

    def step(self, gradients: list[Array]) -> None:
        """Update the parameters in place by one step. This overwrites the gradients."""
        self._steps += 1
        first_decay, second_decay = _DECAYS
        # The moments are plain decaying sums, and the rate makes them means.
        to_mean, to_mean_square = ((1 - decay) / (1 - decay**self._steps) for decay in _DECAYS)
        rate = self._rate * to_mean / math.sqrt(to_mean_square)
        for (values, total, squares), work in zip(self._state, gradients, strict=True):
            total *= first_decay
            total += work
            squares *= second_decay
            squares += np.square(work, out=work)
            np.sqrt(squares, out=work)
            work += _EPSILON / math.sqrt(to_mean_square)
            np.divide(total, work, out=work)
            work *= rate
            values -= work


@dataclass(frozen=True)
class Schedule:
    """The checked settings of mini-batch training with early stopping."""

    alpha: float
    learning_rate: float
    batch_size: int
    max_epochs: int
    patience: int | None
    validation_fraction: float

    def train(
        self, network: Network, x: Array, y: Array, loss: Loss, rng: np.random.Generator
    ) -> tuple[int, list[float]]:
        """Train the network, and leave it at its best epoch.

        Return the number of epochs that ran, and the mean validation loss after each.
        """
        n_validation = 0 if self.patience is None else int(self.validation_fraction * len(x))
        validation_rows, training_rows = np.split(rng.permutation(len(x)), [n_validation])
        adam = Adam(network.parameters, self.learning_rate)
        best_parameters = network.parameters
        losses: list[float] = []
        for epoch in range(1, self.max_epochs + 1):
            rng.shuffle(training_rows)
            for start in range(0, len(training_rows), self.batch_size):
                rows = training_rows[start : start + self.batch_size]
                adam.step(network.gradients(x[rows], y[rows], loss, self.alpha))
            if not all(np.isfinite(array).all() for array in network.parameters):
                raise ValueError("training diverged: scale X, or lower learning_rate")
            if self.patience and n_validation:
                summed_loss = loss(network.scores(x[validation_rows]), y[validation_rows])[0]
                losses.append(summed_loss / n_validation)
                best_epoch = int(np.argmin(losses)) + 1
                if best_epoch == epoch:
                    best_parameters = [array.copy() for array in network.parameters]
                elif epoch - best_epoch >= self.patience:
                    break
        network.parameters = best_parameters
        return epoch, losses
