"""What a backend is told about a layer. In each, a feature is ``offset + step * code``."""

import math
from dataclasses import dataclass, field
from typing import Any

from .._types import Array

# With the range of each, in the order of Activation in csrc/math/activation.h.
ACTIVATIONS = {
    "relu": (0.0, math.inf),
    "sigmoid": (0.0, 1.0),
    "tanh": (-1.0, 1.0),
    "threshold": (0.0, 1.0),
    "sine": (-1.0, 1.0),
}
PRECISIONS = ("int8", "float32", "float64")
MAX_ROUNDED_INPUTS = 131_071  # more could overflow a 32-bit sum of 8-bit products


@dataclass(frozen=True, eq=False)
class Layer:
    precision: str
    offset: Array
    step: Array
    # Each backend's packed copy of the weights: built on first use, and never saved.
    compiled: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "compiled": {}}


@dataclass(frozen=True, eq=False)
class DenseLayer(Layer):
    """``activation(weights @ ((x - centre) / scale) + bias)``, with a row of weights a neuron."""

    centre: Array
    scale: Array
    weights: Array
    bias: Array
    activation: str
    input_digits: int  # how many bytes an input is rounded to when the precision is int8
