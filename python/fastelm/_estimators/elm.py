"""The extreme learning machine: one dense random layer."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from .._backend.layers import ACTIVATIONS
from .._features.dense import INITS, INITS_FROM_DATA, DenseRecipe
from .._input import parameters
from .._input.schema import Schema
from .._statistics.training import Job
from . import trials
from .base import Estimator, Transformer
from .model import Model
from .streaming import StreamingPredictor
from .tasks import Classifier, Regressor


def layer_width(n_inputs: int) -> int:
    return min(max(16 * n_inputs, 512), 4096)


@dataclass(eq=False, repr=False, kw_only=True)
class RandomNeurons(Estimator[Any]):
    n_neurons: int | str = field(default="auto", kw_only=False)
    activation: str = "relu"
    init: str = "gaussian"
    weight_scale: float | str = "auto"

    def _neuron_count(self, auto: int) -> int:
        if parameters.is_auto(self.n_neurons):
            return auto
        return parameters.count("n_neurons", self.n_neurons)

    def _dense_recipe(self, n_inputs: int, n_neurons: int, direct_links: bool) -> DenseRecipe:
        activation = parameters.one_of("activation", self.activation, ACTIVATIONS)
        if parameters.is_auto(self.weight_scale):
            # sigmoid(2z) is tanh(z), shifted.
            weight_scale = 2.0 if activation == "sigmoid" else 1.0
        else:
            weight_scale = parameters.positive("weight_scale", self.weight_scale)
        return DenseRecipe(
            n_inputs=n_inputs,
            n_neurons=n_neurons,
            activation=activation,
            init=parameters.one_of("init", self.init, INITS + INITS_FROM_DATA),
            weight_scale=weight_scale,
            scale_inputs=self._scales_inputs(),
            direct_links=direct_links,
            seed=parameters.seed(self.random_state),
        )


@dataclass(eq=False, repr=False, kw_only=True)
class DenseNetwork(RandomNeurons):
    direct_links: bool = False

    @property
    def n_neurons_(self) -> int:
        return len(self._mapped().features.layer.step)

    def _recipe(self, shape: tuple[int, ...]) -> DenseRecipe:
        n_inputs = math.prod(shape)
        n_neurons = self._neuron_count(auto=layer_width(n_inputs))
        direct_links = parameters.flag("direct_links", self.direct_links)
        return self._dense_recipe(n_inputs, n_neurons, direct_links)


class RandomFeatures(DenseNetwork, Transformer):
    """An ELM's hidden layer as a transformer: ``activation(scaled(X) @ W + b)``.

    The parameters are those of `ELMClassifier`; ``precision="auto"`` means float64 here.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class DensePredictor(DenseNetwork, StreamingPredictor):
    n_refine: int = 0

    _transformer = RandomFeatures

    def _learn(self, job: Job, schema: Schema) -> Model:
        recipe, ridge = self._recipe(job.rows.shape), self._ridge()
        if rounds := self._rounds():
            self._plan(job, recipe, ridge)
            if schema.tails and not trials.tails_help(job, recipe):
                job, schema = (
                    replace(job, rows=job.rows.compressed(None)),
                    replace(schema, tails=None),
                )
            recipe = trials.refined(job, recipe, rounds)
        return self._train(job, schema, recipe, ridge)

    def _rounds(self) -> int:
        return parameters.count("n_refine", self.n_refine, least=0, most=100)

    def _second_pass(self) -> str | None:
        return "n_refine" if self._rounds() else super()._second_pass()


@dataclass(eq=False, repr=False, kw_only=True)
class ELMClassifier(DensePredictor, Classifier):
    """An extreme learning machine for binary, multi-class and multi-label y.

    With H the outputs of a random hidden layer and Y a column of ±1 for each class, it minimises
    ``Σ wᵢ ‖Yᵢ − intercept − Hᵢ β‖² + alpha ‖β‖²``. X may have missing values, and a DataFrame
    may have text and categorical columns.

    Parameters
    ----------
    n_neurons : int or "auto"
        "auto" is 16 for each input column, between 512 and 4,096.
    activation : "relu", "sigmoid", "tanh", "threshold" or "sine"
    init : "gaussian", "uniform", "orthogonal", "anchored" or "pairs"
        "anchored" puts each neuron's bend at a training row, and wires half of them to only a few
        inputs. "pairs" draws each neuron from two rows whose targets differ.
    n_refine : int
        Rounds of redrawing the neurons along the gradients of a small trial fit. The best round
        by out-of-sample error is kept.
    weight_scale : float or "auto"
        The typical deviation of a neuron's weighted sum. "auto" is 1, or 2 for the sigmoid.
    direct_links : bool
        Also wire the scaled inputs straight to the output, as an RVFL network does.
    alpha : float, list of floats or "auto"
        The penalty. 0 gives the minimum-norm solution; a list or "auto" is searched.
    solver : "auto", "cholesky", "dual", "qr", "svd" or "iterative"
    precision : "auto", "int8", "float32" or "float64"
        Of the hidden features. "auto" uses int8 where that costs no accuracy.
    scale : "auto", "robust" or bool
        Whether the model centres and scales its inputs. "auto" does. "robust" first compresses
        columns with heavy tails, unless `n_refine`'s trials find that this hurts.
    fit_intercept : bool
    class_weight : None, "balanced" or dict
    memory_limit : "auto", bytes, or a size like "2GiB"
        What a fit may allocate beyond its input. "auto" is 60% of what is free.
    keep_statistics : "auto" or bool
        Whether `fit` keeps what `partial_fit`, `merge` and `forget` need. "auto": up to 256 MiB.
    forgetting_factor : float in (0, 1]
        Each row weighs this much as the one after it, for streams that drift.
    device : "auto", "cpu" or "cuda"
        "auto" follows X: an array in host memory goes to the GPU only with "cuda".
    n_jobs : int or None
        Threads. None is all that the process may use.
    verbose : "auto" or bool
        "auto" shows a progress bar for long fits in a terminal or notebook.
    random_state : int, NumPy generator or None

    Attributes
    ----------
    coef_ : (outputs, features)
    intercept_ : (outputs,)
    classes_ : (classes,)
    features_ : RandomFeatures
    n_neurons_, alpha_, solver_, precision_
        What "auto" resolved to.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class ELMRegressor(DensePredictor, Regressor):
    """An extreme learning machine for one or several real targets.

    It has the parameters and attributes of `ELMClassifier`, but for those about classes.
    """
