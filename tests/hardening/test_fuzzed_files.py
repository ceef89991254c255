"""A model file with valid checksums but altered contents is refused by `load`, or else it works.

Set FASTELM_FUZZ_TRIALS for a longer run.
"""

import json
import os
import random
import warnings
from contextlib import suppress

import numpy as np
import pytest

import fastelm
from fixtures import FIXTURES, results

TRIALS = int(os.environ.get("FASTELM_FUZZ_TRIALS", "60"))
VALUES = [None, True, 0, -1, 1, 3, 2.5, 2**31, 10**30, float("nan"), "", "int8", [], [1], {}]
VALUES += [{"tuple": []}, {"tuple": [10**9, 10**9, 1]}, {"objects": [1, "a"]}]
ARRAY_CHANGES = [
    np.ravel,
    np.transpose,
    np.asfortranarray,
    np.zeros_like,
    lambda a: a[:0],
    lambda a: a[:-1],
    lambda a: a[::-1],
    lambda a: a[..., None],
    lambda a: np.concatenate([a, a]),
    lambda a: np.zeros(()),
    lambda a: np.full(a.shape, np.nan),
    lambda a: np.full(a.shape, 1e300),
    lambda a: np.ones(a.shape, np.int8),
    lambda a: np.ones(a.shape, complex),
    lambda a: a.astype(str),
    lambda a: a.astype(a.dtype.newbyteorder()),
]


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def altered(path, chance):
    arrays = dict(np.load(path))
    header = json.loads(arrays.pop("header").item())
    if chance.random() < 0.4:
        name, change = chance.choice(sorted(arrays)), chance.randrange(len(ARRAY_CHANGES))
        arrays[name], what = ARRAY_CHANGES[change](arrays[name]), f"{name} by change {change}"
    else:
        everywhere = list(places(header["state"]))
        (node, key), (other, other_key) = chance.choices(everywhere, k=2)
        value = chance.choice(VALUES) if chance.random() < 0.7 else other[other_key]
        node[key], what = json.loads(json.dumps(value)), f"{key} = {value}"
    return arrays | {"header": np.array(json.dumps(header).encode())}, what


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/*.npz")), ids=lambda path: path.stem)
def test_altered(path, tmp_path):
    chance, faults, refused = random.Random(path.stem), [], 0
    for _ in range(TRIALS):
        arrays, what = altered(path, chance)
        np.savez(tmp_path / "altered.npz", **arrays)
        try:
            model = fastelm.load(tmp_path / "altered.npz")
        except ValueError:
            refused += 1
            continue
        try:
            # Other numbers make another model, which may overflow or refuse these rows.
            with warnings.catch_warnings(action="ignore"), suppress(ValueError):
                results(model, resume="stream" in path.stem)
        except Exception as error:
            faults.append(f"{what[:80]}: {error!r:.80}")
    assert not faults, "\n".join(sorted(set(faults)))
    assert refused > TRIALS / 3
