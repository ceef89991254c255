import io
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm._backend import hadamard, open_backend
from fastelm._backend.layers import DenseLayer


def encode(layer, x):
    backend = open_backend("auto", x, None)
    return backend.to_host(backend.encode(layer, backend.to_device(x)))


def structured_layer(rng, groups, n_inputs, n_neurons, **changes):
    rows = rng.standard_normal((hadamard.row_count(n_neurons, groups), n_inputs), np.float32)
    layer = DenseLayer(
        precision="int8",
        offset=np.full(n_neurons, 12.8),
        step=np.full(n_neurons, 0.1),
        centre=rng.standard_normal(n_inputs),
        scale=rng.uniform(1, 2, n_inputs),
        weights=rows,
        bias=rng.standard_normal(n_neurons),
        activation="relu",
        input_digits=1,
        groups=groups,
    )
    return replace(layer, **changes)


def test_the_signs_that_saved_models_depend_on():
    rows = np.arange(1.0, 1 + 32 * 18).reshape(32, 18)
    weights = hadamard.written_out(rows, 4, np.arange(100))
    for neuron, number in np.ndindex(weights.shape):
        row, sibling, group = neuron // 64 * 16 + neuron % 16, neuron // 16 % 4, number // 4 % 4
        assert weights[neuron, number] == (-1) ** (sibling & group).bit_count() * rows[row, number]


@pytest.mark.parametrize(
    ("groups", "n_inputs", "n_neurons"),
    [(2, 5, 1), (4, 101, 203), (8, 200, 800), (16, 67, 33), (32, 784, 1700)],
)
@pytest.mark.parametrize(("levels", "digits"), [(8, 1), (127, 2)])
def test_codes_are_those_of_the_written_out_weights(
    instruction_set, rng, groups, n_inputs, n_neurons, levels, digits
):
    layer = structured_layer(
        rng, groups, n_inputs, n_neurons, weight_levels=levels, input_digits=digits
    )
    x = rng.standard_normal((19, n_inputs))
    plain = replace(layer, weights=layer.neuron_weights(), groups=1)
    assert_array_equal(encode(layer, x), encode(plain, x))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-3), ("float64", 1e-10)])
def test_floats_against_numpy(instruction_set, rng, precision, tolerance):
    layer, x = (
        structured_layer(rng, 8, 203, 450, precision=precision),
        rng.standard_normal((9, 203)),
    )
    sums = (x - layer.centre) / layer.scale @ layer.neuron_weights().T + layer.bias
    assert_allclose(encode(layer, x), (sums.clip(0) - layer.offset) / layer.step, atol=tolerance)


@pytest.mark.parametrize("offset", [12.8, 3.0])
def test_a_relu_holds_whether_or_not_zero_has_the_lowest_code(instruction_set, rng, offset):
    layer = structured_layer(rng, 1, 9, 70, offset=np.full(70, offset), input_digits=2)
    x = rng.standard_normal((50, 9))
    exact = encode(replace(layer, precision="float64"), x)
    assert np.abs(encode(layer, x) - exact.clip(-128, 127)).max() < 2


@pytest.mark.parametrize("informative", [slice(0, 6), slice(0, 192, 32)])
def test_as_accurate_as_independent_weights_where_few_inputs_vary(rng, informative):
    X = np.zeros((5000, 200))
    X[:, informative] = z = rng.standard_normal((5000, 6))
    y = z[:, 0] ** 2 + z[:, 1] * z[:, 2] + np.sin(z[:, 3]) + 0.3 * rng.standard_normal(5000)
    errors = {}
    for precision in ("int8", "float64"):
        model = fastelm.ELMRegressor(1024, precision=precision, random_state=0).fit(
            X[:4000], y[:4000]
        )
        errors[model._state.features.blocks[0].layer.groups] = 1 - model.score(X[4000:], y[4000:])
    assert errors[8] < 1.1 * errors[1]


def test_a_saved_model_holds_only_the_shared_rows(rng):
    X, file = rng.standard_normal((300, 784)), io.BytesIO()
    model = fastelm.ELMClassifier(2048, precision="int8", random_state=0).fit(X, X[:, 0] > 0)
    model.save(file)
    assert file.tell() < 2048 * 784 / 2
    file.seek(0)
    assert_array_equal(fastelm.load(file).decision_function(X), model.decision_function(X))


def test_a_warm_cascade_keeps_its_neurons(rng):
    X = rng.standard_normal((400, 100))
    model = fastelm.CascadeELMRegressor(25, n_stages=2, precision="int8", warm_start=True)
    before = model.fit(X, X[:, 0] ** 2).predict(X)
    model.set_params(n_stages=7).fit(X, X[:, 0] ** 2)
    assert model._state.features.blocks[0].layer.groups == 4
    assert_allclose(list(model.staged_predict(X))[1], before, atol=1e-6)
