import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reference
from fastelm._backend.cpu import CpuBackend
from fastelm.kernels import project, random_weights

# Either side of the edges of a word, a tile, a strip and a task.
SHAPES = [(1, 1, 1), (7, 3, 47), (8, 4, 48), (9, 65, 49), (129, 130, 193), (300, 33, 400)]


def layer(rng, rows, inputs, neurons):
    weights = rng.standard_normal((inputs, neurons)) / np.sqrt(inputs)
    return rng.standard_normal((rows, inputs)), weights, rng.standard_normal(neurons)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 5e-6)])
def test_floating_point(instruction_set, rng, shape, activation, dtype, tolerance):
    X, weights, bias = (each.astype(dtype) for each in layer(rng, *shape))
    H = project(X, weights, bias, activation=activation)
    assert H.dtype == dtype
    assert_allclose(H, reference.project(X, weights, bias, activation), rtol=0, atol=tolerance)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_rounded(instruction_set, rng, shape, activation):
    X, weights, bias = layer(rng, *shape)
    rounded = reference.round_rows(X, 127 * 254 if shape[1] <= 64 else 127)
    exact = reference.project(rounded, reference.round_rows(weights.T, 127).T, bias, activation)
    codes = project(X, weights, bias, activation=activation, step=0.01, offset=0.5)
    assert codes.dtype == np.int8
    # float32 may settle a near tie the other way, for an input or for the feature.
    misses = np.abs(codes - ((exact - 0.5) / 0.01).clip(-128, 127)) > 0.51
    assert misses.mean() < 1e-3


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
@pytest.mark.parametrize("inputs", [5, 200])
def test_every_instruction_set_gives_the_same_codes(
    instruction_set, go_portable, rng, activation, inputs
):
    arguments = layer(rng, 500, inputs, 300)
    codes = project(*arguments, activation=activation, step=0.01)
    go_portable()
    assert_array_equal(codes, project(*arguments, activation=activation, step=0.01, n_jobs=1))


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_activations_far_from_zero(instruction_set, activation):
    z = np.concatenate([np.linspace(-100, 100, 4001), [-1e4, 1e4]])[:, None]
    expected = reference.ACTIVATIONS[activation](z)
    assert_allclose(project(z, [[1.0]], activation=activation), expected, rtol=0, atol=2e-15)


def test_out_is_filled_and_checked(device, rng):
    X, weights, bias = layer(rng, 20, 5, 5)
    out = np.empty((20, 5))
    assert project(X, weights, bias, out=out) is out
    assert_array_equal(out, project(X, weights, bias))
    for bad in (np.empty((20, 5), "f"), np.empty((21, 5)), np.empty((20, 5), order="F"), X):
        with pytest.raises(ValueError, match="out must"):
            project(X, weights, bias, out=bad)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"X": [[1.0, np.nan]]}, "X contains NaN in column 1"),
        ({"X": [[1.0]]}, "1 columns, but weights has 2 rows"),
        ({"weights": [[np.inf], [1]]}, "weights contains infinity"),
        ({"bias": [1, 2]}, "bias must be"),
        ({"step": 0}, "step must be positive"),
        ({"activation": "gelu"}, "activation must be one of"),
        (
            {"X": np.ones((1, 131072)), "weights": np.ones((131072, 1)), "step": 1},
            "at most 131,071",
        ),
    ],
)
def test_bad_arguments(device, change, complaint):
    with pytest.raises(ValueError, match=complaint):
        project(**{"X": [[1.0, 2.0]], "weights": [[1.0], [1.0]]} | change)


@pytest.mark.parametrize(
    ("init", "law"), [("gaussian", stats.norm()), ("uniform", stats.uniform(-(3**0.5), 12**0.5))]
)
def test_weights_follow_their_distribution(device, init, law):
    weights = random_weights(300, 400, init=init, random_state=0)
    assert stats.kstest(weights.ravel(), law.cdf).pvalue > 0.01
    assert np.abs(np.corrcoef(weights) - np.eye(300)).max() < 0.3


@pytest.mark.parametrize("init", ["gaussian", "uniform", "orthogonal"])
def test_a_neuron_depends_only_on_the_seed_and_its_number(instruction_set, go_portable, init):
    few = random_weights(37, 50, init=init, random_state=1)
    go_portable()
    assert_array_equal(few, random_weights(37, 9000, init=init, random_state=1)[:, :50])
    assert not np.isin(few, random_weights(37, 50, init=init, random_state=2)).all()


def test_orthogonal_weights(device):
    weights = random_weights(20, 50, init="orthogonal", random_state=0)
    for run in np.split(weights, [20, 40], axis=1):
        assert_allclose(run.T @ run, 20 * np.eye(run.shape[1]), atol=1e-4)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 1), (3000, 37)])
def test_survey_of_rows(rng, dtype, shape):
    x = (rng.random(shape) * 200).astype(dtype)
    if dtype != "u1":
        x[::7, 0] = np.nan
    centre, gain = rng.random((2, shape[1]))
    ends = np.tile([[90.0], [110.0]], shape[1])
    expected = np.vstack([ends, x])
    distances = CpuBackend().survey_rows(x, centre, gain, ends)
    assert_allclose(distances, np.nansum(((x - centre) * gain) ** 2, axis=1), rtol=1e-6)
    assert_array_equal(ends, [np.nanmin(expected, axis=0), np.nanmax(expected, axis=0)])
