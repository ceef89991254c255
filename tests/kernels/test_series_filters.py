import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import SeriesFeatures


def reference(block, series):
    z, pooled = (series - block.channels[0, :, None]) / block.channels[1, :, None], []
    for filters, (dilation, differenced, padded), mix in zip(
        block.filters, block.layouts, block.mixes, strict=True
    ):
        line = np.diff(mix @ z, int(differenced))
        if padded or len(line) <= 8 * dilation:
            line = np.pad(line, 4 * dilation)
        count = len(line) - 8 * dilation
        sums = line[np.arange(count)[:, None] + dilation * np.arange(9)] @ filters[:9] - filters[9]
        on = sums > 0
        some, places = on.sum(axis=0).clip(1), (2 * np.arange(count) + 1) / count - 1
        longest = [max(map(len, "".join(".#"[int(v)] for v in own).split("."))) for own in on.T]
        pooled += [
            on.mean(axis=0),
            (sums * on).sum(axis=0) / some,
            places @ on / some,
            np.divide(longest, count),
        ]
    return ((np.concatenate(pooled) - block.pooled[0]) / block.pooled[1]).clip(-5, 5)


@pytest.mark.parametrize(("channels", "length"), [(1, 150), (3, 20)])
def test_against_plain_loops(instruction_set, go_portable, rng, channels, length):
    X = rng.standard_normal((12, channels, length)).cumsum(axis=2)
    model = SeriesFeatures(128, random_state=0).fit(X)
    given = [X[0], X[1, :, : length - 7], np.tile(X[2], 2)]
    found = model.transform(given)
    assert_allclose(
        found, [reference(model._state.features.blocks[0], x) for x in given], atol=1e-3
    )
    go_portable()
    assert_array_equal(model.transform(given), found)
