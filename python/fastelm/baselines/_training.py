"""A hidden layer with a linear output, and Adam with early stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from .._types import Array
from ._layers import Layer

Loss = Callable[[Array, Array], tuple[float, Array]]  # summed over the rows, and its gradient

_DECAYS, _EPSILON = (0.9, 0.999), 1e-8  # Kingma and Ba's
_PREDICTED_ROWS = 256  # at a time, since a convolution holds all their patches


def cross_entropy(scores: Array, classes: Array) -> tuple[float, Array]:
    logs, truth = log_softmax(scores, axis=1), (np.arange(len(scores)), classes)
    gradient = np.exp(logs)
    gradient[truth] -= 1
    return -float(logs[truth].sum()), gradient


def squared_error(scores: Array, targets: Array) -> tuple[float, Array]:
    misses = scores - targets
    return float(np.vdot(misses, misses)) / 2, misses


@dataclass(eq=False)
class Network:
    layer: Layer
    parameters: list[Array]  # the layer's weights and bias, then the output's

    @classmethod
    def drawn(cls, layer: Layer, outputs: int, rng: np.random.Generator) -> "Network":
        parameters = []
        for shape in (layer.shape, (layer.width, outputs)):
            bound = math.sqrt(6 / sum(shape))  # Glorot and Bengio's
            parameters += [rng.uniform(-bound, bound, size) for size in (shape, shape[1])]
        return cls(layer, [each.astype(np.float32) for each in parameters])

    def scores(self, x: Array) -> Array:
        weights, bias, coef, intercept = (each.astype(x.dtype) for each in self.parameters)
        pieces = np.array_split(x, math.ceil(len(x) / _PREDICTED_ROWS))
        return (
            np.vstack([self.layer.forward(p, weights, bias)[0] @ coef for p in pieces]) + intercept
        )

    def gradients(self, x: Array, y: Array, loss: Loss, alpha: float) -> list[Array]:
        """Of the loss summed over the batch, plus alpha / 2 times the squared weights."""
        weights, bias, coef, intercept = self.parameters
        hidden, backward = self.layer.forward(x, weights, bias)
        _, errors = loss(hidden @ coef + intercept, y)
        of_weights, of_bias = backward(errors @ coef.T)
        of_weights += alpha * weights
        return [of_weights, of_bias, hidden.T @ errors + alpha * coef, errors.sum(axis=0)]


class Adam:
    """Works in place, and overwrites the gradients: on a small batch, this is most of the work."""

    def __init__(self, parameters: list[Array], rate: float) -> None:
        self._state = [(each, np.zeros_like(each), np.zeros_like(each)) for each in parameters]
        self._rate, self._steps = rate, 0

    def step(self, gradients: list[Array]) -> None:
        self._steps += 1
        first, second = _DECAYS
        # The moments are plain decaying sums, and the rate makes them means.
        to_mean, to_mean_square = ((1 - decay) / (1 - decay**self._steps) for decay in _DECAYS)
        rate = self._rate * to_mean / math.sqrt(to_mean_square)
        for (values, total, squares), work in zip(self._state, gradients, strict=True):
            total *= first
            total += work
            squares *= second
            squares += np.square(work, out=work)
            np.sqrt(squares, out=work)
            work += _EPSILON / math.sqrt(to_mean_square)
            np.divide(total, work, out=work)
            work *= rate
            values -= work


@dataclass(frozen=True)
class Schedule:
    alpha: float
    learning_rate: float
    batch_size: int
    max_epochs: int
    patience: int | None
    validation_fraction: float

    def train(
        self, network: Network, x: Array, y: Array, loss: Loss, rng: np.random.Generator
    ) -> tuple[int, list[float]]:
        """Leaves the network at its best epoch. Returns the epochs, and each's held-out loss."""
        count = 0 if self.patience is None else int(self.validation_fraction * len(x))
        held, kept = np.split(rng.permutation(len(x)), [count])
        adam, best = Adam(network.parameters, self.learning_rate), network.parameters
        losses: list[float] = []
        for epoch in range(1, self.max_epochs + 1):
            rng.shuffle(kept)
            for start in range(0, len(kept), self.batch_size):
                rows = kept[start : start + self.batch_size]
                adam.step(network.gradients(x[rows], y[rows], loss, self.alpha))
            if not all(np.isfinite(each).all() for each in network.parameters):
                raise ValueError("training diverged: scale X, or lower learning_rate")
            if self.patience and count:
                losses.append(loss(network.scores(x[held]), y[held])[0] / count)
                best_epoch = int(np.argmin(losses)) + 1
                if best_epoch == epoch:
                    best = [each.copy() for each in network.parameters]
                elif epoch - best_epoch >= self.patience:
                    break
        network.parameters = best
        return epoch, losses
