"""The random hidden layer of an ELM."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend import Backend
from .._backend.layers import ACTIVATIONS, DenseLayer
from .._types import Array
from .anchored import Guide, anchor, from_pairs, guided_weights
from .base import Extent, FeatureMap
from .rounding import with_precision
from .sample import InputSample
from .scaling import centre_and_scale

INITS = ("gaussian", "uniform", "orthogonal")
INITS_FROM_DATA = ("anchored", "pairs")

_BIAS_SPREAD = 0.6  # beside the spread of weights @ x
_BIAS_STREAM = 0x9E3779B97F4A7C15  # keeps the biases' draws apart from the weights'
_PER_NEURON = ("weights", "bias", "offset", "step")
_NARROW = 64  # up to this many inputs, rounding each to two bytes costs little


def random_weights(backend: Backend, n_neurons: int, n_inputs: int, init: str, seed: int) -> Array:
    """A row for each neuron, with entries of variance 1."""
    weights = backend.draw(n_neurons, n_inputs, seed, uniform=init == "uniform")
    if init == "orthogonal":
        backend.host.orthonormalise(weights)
        weights *= math.sqrt(n_inputs)
    return weights


def input_digits(n_inputs: int) -> int:
    return 2 if n_inputs <= _NARROW else 1


@dataclass(frozen=True)
class DenseRecipe:
    """How to draw a layer, with every "auto" resolved."""

    n_inputs: int
    n_neurons: int
    activation: str
    init: str
    weight_scale: float  # the typical deviation of weights @ x
    scale_inputs: bool
    direct_links: bool
    seed: int
    kept: DenseLayer | None = None  # a fitted layer, whose neurons and scaling come first
    guide: Guide | None = None  # for "anchored"

    @property
    def extent(self) -> Extent:
        return Extent.dense(self.n_inputs, self.n_neurons, self.direct_links)

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> FeatureMap:
        if self.scale_inputs:
            centre, scale, spread = centre_and_scale(sample)
        else:
            centre, scale, spread = np.zeros(self.n_inputs), *np.ones((2, self.n_inputs))
        if self.kept:
            centre, scale, spread = (
                self.kept.centre,
                self.kept.scale,
                spread * scale / self.kept.scale,
            )
        if self.init in INITS:
            weights, bias = self._blind(backend, spread)
        else:
            weights, bias = self._placed(backend, sample, (sample.x - centre) / scale, spread)
        layer = DenseLayer(
            precision="float64",
            offset=np.zeros(self.n_neurons),
            step=np.ones(self.n_neurons),
            centre=centre,
            scale=scale,
            weights=weights,
            bias=bias,
            activation=self.activation,
            input_digits=input_digits(self.n_inputs),
        )
        precision = self.kept.precision if self.kept else precision
        layer = with_precision(backend, layer, precision, sample, ACTIVATIONS[self.activation])
        if self.kept:
            merged: dict[str, Any] = {}
            for name in _PER_NEURON:
                old = getattr(self.kept, name)
                merged[name] = np.concatenate([old, getattr(layer, name)[len(old) :]])
            layer = replace(layer, **merged)
        return FeatureMap(layer, self.direct_links)

    def _blind(self, backend: Backend, spread: Array) -> tuple[Array, Array]:
        variance = max(float((spread * spread).sum()), 1.0)
        weights = random_weights(backend, self.n_neurons, self.n_inputs, self.init, self.seed)
        weights *= self.weight_scale / math.sqrt(variance)
        bias = backend.draw(self.n_neurons, 1, self.seed ^ _BIAS_STREAM)[:, 0].astype(np.float64)
        return weights, bias * (_BIAS_SPREAD * self.weight_scale)

    def _placed(
        self, backend: Backend, sample: InputSample, z: Array, spread: Array
    ) -> tuple[Array, Array]:
        if self.init == "anchored":
            gaussian = backend.draw(self.n_neurons, self.n_inputs, self.seed)
            guide = self.guide or Guide(spread + 1e-9)
            weights = guided_weights(backend, gaussian, guide, self.seed)
            weights, bias = anchor(backend, weights, z, self.seed)
        elif sample.y is None:
            raise ValueError(
                "init='pairs' needs the targets before it draws, which takes a second pass over "
                "the rows. Fit a classifier or regressor on a first batch; partial_fit goes on "
                "from it."
            )
        else:
            weights, bias = from_pairs(backend, self.n_neurons, z, sample, self.seed)
        return (weights * self.weight_scale).astype(np.float32), bias * self.weight_scale
