import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastelm._backend import CpuBackend


def slow_parts(series, is_step, filters, layouts, mixes, amounts):
    """Return the parts of one series, a step and a tap at a time, in float64."""
    length = series.shape[1]
    parts = np.zeros((*series.shape, amounts.shape[-1]))
    for group, (dilation, differenced, _), mix, own in zip(
        filters, layouts, mixes, amounts, strict=True
    ):
        line = mix @ series
        if differenced:
            line = np.diff(line, append=line[-1]) * is_step
        places = np.arange(length)[:, None] + (np.arange(9) - 4) * dilation
        is_inside = (places >= 0) & (places < length)
        windows = line[places.clip(0, length - 1)] * is_inside
        for (*weights, threshold), amount in zip(group.T, own, strict=True):
            excess = (np.maximum(windows @ weights - threshold, 0) + 1e-6) * is_step
            shares = np.outer(excess, np.abs(weights))
            by_step = np.bincount(places[is_inside], shares[is_inside], length) / shares.sum()
            parts += np.einsum("c,t,k->ctk", mix**2 / (mix @ mix), by_step, amount)
    return parts


@pytest.mark.parametrize(("length", "outputs"), [(1, 1), (7, 2), (45, 3)])
def test_it_matches_a_slow_version(rng, length, outputs):
    is_step = np.arange(length) < np.array([[length], [length // 2 + 1]])
    series = rng.standard_normal((2, 3, length)) * is_step[:, None]
    layouts = np.array([[1, 0, 0], [3, 1, 1], [50, 0, 1]])
    groups = rng.standard_normal((3, 10, 16)), layouts, np.triu(rng.standard_normal((3, 3)))
    amounts = rng.standard_normal((2, 3, 16, outputs))
    found = CpuBackend(2).explain_series(series, is_step, groups, amounts)
    for row in range(2):
        expected = slow_parts(series[row], is_step[row], *groups, amounts[row])
        assert_allclose(found[row], expected, atol=1e-4)
