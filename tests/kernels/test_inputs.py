import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import _cpu
from fastelm._backend import NotFiniteError, open_backend
from fastelm._input.tables.cycles import CYCLES, DAY, cycle_inputs


def test_a_category_expands_to_indicators_and_a_row_of_its_table(rng):
    values, table = rng.choice([0, 1, 2, 3, 4, 5, np.nan], (50, 2)), rng.standard_normal((7, 2))
    expansion = _cpu.Expansion(2, [0], [1])
    expansion.add_category(1, 3, table)
    codes = values[:, [1]]
    indicators = np.where(codes < 5, codes == np.arange(3), np.nan)
    looked_up = table[np.nan_to_num(codes[:, 0], nan=6).astype(int)]
    expected = np.column_stack([values[:, 0], indicators, looked_up, np.isnan(codes)])
    assert_array_equal(expansion.expand(values), expected)


def test_a_date_expands_as_its_exported_graph_does(rng):
    values = np.floor(rng.uniform(-2e9, 4e9, (5000, 2)))
    values[0] = np.nan
    expansion = _cpu.Expansion(2, [], [])
    expansion.add_date(0, 1, 0.0, 1e9, 5.0, [0, 1, 2, 3])
    expected = [(values[:, 0].clip(0, 1e9) - 5 - values[:, 1]) / DAY]
    for cycle in CYCLES:
        expected += cycle_inputs(cycle, values[:, 0], np.floor, np.sin)
    assert_allclose(expansion.expand(values), np.transpose(expected), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("value", "outside"), [(1, False), (np.nan, False), (-1, True), (np.inf, True)]
)
def test_values_outside_a_range(value, outside):
    x = np.full((3, 4), 0.5, np.float32)
    x[2, 3] = value
    assert _cpu.any_outside(x, np.repeat([[0.0], [1.0]], 4, axis=1)) == outside


@pytest.mark.parametrize("dtype", ["float64", "float32", "uint8"])
def test_rounding_columns(instruction_set, rng, dtype):
    x = rng.uniform(0, 255, (70, 83)).astype(dtype)
    centre, scale, offset, gain = terms = rng.uniform(1, 100, (4, 83))
    backend = open_backend("auto", x, None)
    codes = backend.xp.empty(x.shape, np.int8)
    backend.round_columns(backend.to_device(x), terms, codes)
    expected = np.rint(((x - centre) / scale - offset) * gain).clip(-128, 127)
    assert_array_equal(backend.to_host(codes), expected)
    with pytest.raises(NotFiniteError):
        backend.round_columns(backend.to_device(np.where(x > 250, np.inf, x)), terms, codes)
