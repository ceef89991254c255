"""The random hidden layer of an ELM."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._backend import Backend, hadamard
from ..._backend.arrays import on_host
from ..._backend.layers import ACTIVATIONS, BYTE_LEVELS, SMALL_WEIGHT, DenseLayer, rounded_rows
from ..._onnx.graph import Tensor
from ..._onnx.layers import dense_codes
from ..._record import Fields, Record
from ..._types import Array
from ..drawing.anchored import Guide, anchor, from_pairs, guided_weights
from ..drawing.sample import InputSample
from ..feature_map import Extent
from ..scales.quantization import calibrate
from ..scales.scaling import Scaling
from .layer_block import LayerBlock

INITS = ("gaussian", "uniform", "orthogonal", "binary")
INITS_FROM_DATA = ("anchored", "pairs")

# Relative to the deviation of weights @ x, so that nearly every neuron bends among the rows.
_BIAS_DEVIATION = 0.6
_BIAS_STREAM = 0x9E3779B97F4A7C15  # keeps the biases' draws apart from the weights'
_MAX_TWO_DIGIT_INPUTS = 64  # up to this many, rounding each input to two bytes costs little
# With more inputs than this, random neurons are far less exact than one byte an input.
_MAX_FINELY_ROUNDED_INPUTS = 16
_ACTIVATION_COST = 150  # the int8 operations that take as long as one activation
_PER_NEURON_FIELDS = ("bias", "offset", "step")  # a layer's vectors with an entry for each neuron


def random_weights(backend: Backend, n_neurons: int, n_inputs: int, init: str, seed: int) -> Array:
    """Return random weights of variance 1, as (neurons, inputs), distributed as `init` says."""
    weights = backend.draw(n_neurons, n_inputs, seed, uniform=init in ("uniform", "binary"))
    if init == "binary":
        return np.copysign(np.float32(1), weights)
    if init == "orthogonal":
        backend.host.orthonormalise(weights)
        weights *= math.sqrt(n_inputs)
    return weights


def input_digits(n_inputs: int) -> int:
    """Return how many bytes each input is rounded to when the precision is int8."""
    return 2 if n_inputs <= _MAX_TWO_DIGIT_INPUTS else 1


def default_neurons(n_inputs: int, *, in_a_stage: bool) -> int:
    """Return how many neurons ``n_neurons="auto"`` means, for a cascade's stage or a layer."""
    stage_size = min(max(n_inputs, 32), 256)
    return stage_size if in_a_stage else 16 * stage_size


def dense_extent(n_inputs: int, n_neurons: int, groups: int = 1) -> Extent:
    """Return the size of a layer of neurons."""
    operations = n_neurons * (2 * n_inputs // groups + _ACTIVATION_COST)
    return Extent(n_neurons, weights=n_inputs * n_neurons, fan_in=n_inputs, operations=operations)


@dataclass(frozen=True, eq=False)
class Dense(LayerBlock[DenseLayer]):
    """A block of neurons, each an activation of a weighted sum of the scaled inputs."""

    kind: ClassVar[str] = "dense"

    fill: Array

    @property
    def scaling(self) -> Scaling:
        """Return the centre, scale and fill value of each input."""
        return Scaling(self.layer.centre, self.layer.scale, self.fill)

    @property
    def extent(self) -> Extent:
        return dense_extent(len(self.fill), len(self.step), self.layer.groups)

    @property
    def saturates(self) -> bool:
        return self.precision == "int8" and self.layer.activation == "relu"

    @property
    def parameters(self) -> Fields:
        activation = self.layer.activation
        return {"n_neurons": len(self.step), "activation": activation, "direct_links": False}

    def select(self, units: slice) -> tuple[Array, Self]:
        fields = {name: getattr(self.layer, name)[units] for name in _PER_NEURON_FIELDS}
        block = self._changed(**fields, weights=self.layer.neuron_weights(units), groups=1)
        return np.arange(units.start, units.stop), block

    def to_onnx(self, x: Tensor) -> Tensor:
        return dense_codes(x, self.layer)

    def write(self) -> Fields:
        return {
            **self._write_codes(),
            **self.scaling.write(),
            "weights": self.layer.weights,
            "groups": self.layer.groups,
            "bias": self.layer.bias,
            "activation": self.layer.activation,
            "input_digits": self.layer.input_digits,
        }

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        scaling = Scaling.read(record, math.prod(shape))
        bias = record.array("bias", None)
        groups = record.choice("groups", hadamard.GROUP_COUNTS) if "groups" in record else 1
        n_rows = hadamard.row_count(len(bias), groups)
        is_double = record.any_array("weights").dtype == np.float64  # as the caller's own are
        dtype = np.float64 if is_double else np.float32
        weights = record.array("weights", n_rows, math.prod(shape), dtype=dtype)
        layer = DenseLayer(
            **cls._read_codes(record, len(bias)),
            centre=scaling.centre,
            scale=scaling.scale,
            weights=weights,
            groups=groups,
            bias=bias,
            activation=record.choice("activation", ACTIVATIONS),
            input_digits=record.choice("input_digits", (1, 2)),
        )
        return cls(layer, scaling.fill)


@dataclass(frozen=True)
class DenseSpec:
    """The settings from which a `Dense` block is drawn."""

    n_neurons: int | None  # in each stage; None for the default
    activation: str
    init: str
    weight_scale: float  # the typical deviation of weights @ x
    seed: int
    stages: int | None = None  # of a cascade
    kept: Dense | None = None  # a fitted block, whose neurons come first
    guide: Guide | None = None  # the directions of the input that matter

    def stage_size(self, n_inputs: int) -> int:
        """Return the number of neurons in each stage, or in the layer if it has no stages."""
        return self.n_neurons or default_neurons(n_inputs, in_a_stage=self.stages is not None)

    def extent(self, shape: tuple[int, ...]) -> Extent:
        n_inputs = math.prod(shape)
        return dense_extent(n_inputs, self.stage_size(n_inputs) * (self.stages or 1))

    def with_width(self, width: int) -> Self:
        """Return the settings of a fresh layer of `width` neurons, with no stages."""
        return replace(self, n_neurons=width, stages=None, kept=None)

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> Dense:
        """Return the neurons, with their codes calibrated on the sample."""
        n_neurons = self.extent(sample.shape).width
        scaling = sample.scaling
        levels, digits, groups = self._choose_arithmetic(len(scaling.centre), precision)
        if self.init in INITS:
            weights, bias = self._draw_at_random(backend, sample, n_neurons, groups)
        else:
            weights, bias = self._draw_from_data(backend, sample, n_neurons)
        if levels == SMALL_WEIGHT:
            weights, units = rounded_rows(weights, levels)
            weights *= units[:, None]
        layer = DenseLayer(
            weight_levels=levels,
            precision="float64",
            offset=np.zeros(n_neurons),
            step=np.ones(n_neurons),
            centre=scaling.centre,
            scale=scaling.scale,
            weights=weights,
            bias=bias,
            activation=self.activation,
            input_digits=digits,
            groups=groups,
        )
        layer = calibrate(backend, layer, precision, sample, ACTIVATIONS[self.activation])
        if self.kept:
            layer = _with_first_neurons(layer, self.kept.layer)
        return Dense(layer, scaling.fill)

    def _choose_arithmetic(self, n_inputs: int, precision: str) -> tuple[int, int, int]:
        """Return the levels of a weight, the digits of an input and the groups of inputs.

        Over many inputs, draws from 17 values make as good a neuron as any, and so do the same
        draws with some of their signs changed.
        """
        if self.kept:
            layer = self.kept.layer
            return layer.weight_levels, layer.input_digits, layer.groups
        are_independent = self.init in ("gaussian", "uniform", "binary") and not self.guide
        if are_independent and precision == "int8" and n_inputs > _MAX_FINELY_ROUNDED_INPUTS:
            return SMALL_WEIGHT, 1, hadamard.group_count(n_inputs)
        return BYTE_LEVELS, input_digits(n_inputs), 1

    def _draw_at_random(
        self, backend: Backend, sample: InputSample, n_neurons: int, groups: int
    ) -> tuple[Array, Array]:
        """Return random weights and biases, scaled so that sums deviate by `weight_scale`."""
        deviation = sample.deviation
        n_rows = hadamard.row_count(n_neurons, groups)
        weights = random_weights(backend, n_rows, len(deviation), self.init, self.seed)
        variance = float((deviation * deviation).sum())
        if self.guide:
            weights = self.guide.mix(backend, weights).astype(np.float32)
            variance = float(np.mean(weights**2, axis=0) @ deviation**2)
        weights *= self.weight_scale / math.sqrt(max(variance, 1.0))
        bias = backend.draw(n_neurons, 1, self.seed ^ _BIAS_STREAM)[:, 0].astype(np.float64)
        return weights, bias * (_BIAS_DEVIATION * self.weight_scale)

    def _draw_from_data(
        self, backend: Backend, sample: InputSample, n_neurons: int
    ) -> tuple[Array, Array]:
        """Return weights and biases that the sample's rows place, by "anchored" or "pairs"."""
        z = (sample.x - sample.scaling.centre) / sample.scaling.scale
        if self.init == "anchored":
            gaussian = backend.draw(n_neurons, z.shape[1], self.seed)
            guide = self.guide or Guide(sample.deviation + 1e-9)
            weights = guided_weights(backend, gaussian, guide, self.seed)
            weights, bias = anchor(backend, weights, z, self.seed)
        elif sample.y is None:
            raise ValueError(
                "init='pairs' needs y before it draws the neurons, which in a stream takes a "
                "second pass over the rows. Call fit(X, y); partial_fit goes on from it."
            )
        elif self.guide:
            z = self.guide.mix(backend, z)
            weights, bias = from_pairs(backend, n_neurons, z, sample, self.seed)
            weights = self.guide.mix(backend, weights)
        else:
            weights, bias = from_pairs(backend, n_neurons, z, sample, self.seed)
        return (weights * self.weight_scale).astype(np.float32), bias * self.weight_scale


def _with_first_neurons(layer: DenseLayer, kept: DenseLayer) -> DenseLayer:
    """Return `layer` with its first neurons replaced by those of `kept`."""
    merged: dict[str, Any] = {}
    for name in ("weights", *_PER_NEURON_FIELDS):
        kept_values = getattr(kept, name)
        merged[name] = np.concatenate([kept_values, getattr(layer, name)[len(kept_values) :]])
    return replace(layer, **merged)


@dataclass(frozen=True, eq=False)
class GivenLayer:
    """The caller's own weights and biases, which take the place of a `DenseSpec`."""

    weights: Array  # (neurons, inputs)
    bias: Array
    activation: str

    @classmethod
    def checked(cls, init: Any, activation: str, n_neurons: int | None) -> Self:
        """Return the layer of ``init=(weights, bias)``, or raise a ValueError that says why not."""
        try:
            weights, bias = (on_host(part).astype(np.float64, casting="same_kind") for part in init)
        except (TypeError, ValueError):
            raise ValueError(
                "init must be a name, or a pair (weights, bias) of real numbers"
            ) from None
        if weights.ndim != 2 or not weights.size or bias.shape not in ((), weights.shape[1:]):
            raise ValueError(
                "init needs weights of (inputs, neurons) and a bias of (neurons,), but has "
                f"{weights.shape} and {bias.shape}"
            )
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise ValueError("init has weights or biases that are not finite")
        if n_neurons not in (None, weights.shape[1]):
            raise ValueError(
                f"n_neurons is {n_neurons}, but init has weights for {weights.shape[1]}"
            )
        return cls(np.ascontiguousarray(weights.T), bias + np.zeros(weights.shape[1]), activation)

    def extent(self, shape: tuple[int, ...]) -> Extent:
        n_neurons, n_inputs = self.weights.shape
        if math.prod(shape) != n_inputs:
            raise ValueError(
                f"init has weights for {n_inputs} inputs, but X gives {math.prod(shape)}. "
                "A column with gaps, categories or dates gives more than one."
            )
        return dense_extent(n_inputs, n_neurons)

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> Dense:
        """Return the neurons, with their codes calibrated on the sample."""
        n_neurons, n_inputs = self.weights.shape
        scaling = sample.scaling
        layer = DenseLayer(
            precision="float64",
            offset=np.zeros(n_neurons),
            step=np.ones(n_neurons),
            centre=scaling.centre,
            scale=scaling.scale,
            weights=self.weights,
            bias=self.bias,
            activation=self.activation,
            input_digits=input_digits(n_inputs),
        )
        layer = calibrate(backend, layer, precision, sample, ACTIVATIONS[self.activation])
        return Dense(layer, scaling.fill)
