"""Files from every released format version must open, whole, for ever.

To add a version, run this file: it writes tests/fixtures/v<VERSION>. Never rewrite an older one.
"""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastelm
from fastelm._estimators.loading import ESTIMATORS
from fastelm._io.model_file import VERSION
from fixtures import (
    FIXTURES,
    FRAME,
    FRAME_NUMBERS,
    IMAGE_LABELS,
    IMAGES,
    LABELS,
    NOTES,
    NUMBERS,
    SPARSE,
    TABLE,
    WIDE,
    X,
    results,
)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("v*/*.npz")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
@pytest.mark.parametrize("pickled", [False, True])
def test_opens_and_predicts_as_it_did(path, pickled):
    model = (
        pickle.loads(path.with_suffix(".pickle").read_bytes()) if pickled else fastelm.load(path)
    )
    found = results(model, resume="stream" in path.stem)
    assert_allclose(found, np.loadtxt(path.with_suffix(".txt")), atol=1e-5)


def test_every_kind_has_a_file_in_the_current_format():
    assert {path.stem for path in FIXTURES.glob(f"v{VERSION}/*.npz")} >= set(ESTIMATORS)


def write_fixtures(folder):
    folder.mkdir()
    small = {"n_neurons": 5, "n_stages": 2, "n_filters": 2, "filter_size": 2, "pool_size": 2}
    models, seeded = {}, {"random_state": 0}
    for name, kind in ESTIMATORS.items():
        params = {key: value for key, value in small.items() if key in kind().get_params()}
        params |= {"keep_statistics": False} if name.startswith(("Auto", "SeriesELM")) else {}
        params |= {"effort": "quick"} if name.startswith("Auto") else {}
        model = kind(**params, random_state=0, precision="int8" if "Class" in name else "float64")
        models[name] = model.fit(
            X.reshape(40, -1) if "Auto" in name else X, LABELS if "Class" in name else NUMBERS
        )
    stream = fastelm.ELMClassifier(5, alpha=1, direct_links=True, precision="int8", random_state=0)
    stream.partial_fit(X[:30], LABELS[:30]).forget(X[:2], LABELS[:2])
    models["stream"] = stream.partial_fit(X[30:], LABELS[30:], classes=["low", "unseen"])
    models["fit-for-a-stream"] = fastelm.ELMRegressor(5, alpha=1, keep_statistics=True).fit(
        X, NUMBERS
    )
    models["table"] = fastelm.ELMRegressor(5, random_state=0).fit(TABLE, NUMBERS)
    models["robust-table"] = fastelm.fit(
        TABLE.eval("size = size**9"), NUMBERS, n_neurons=5, n_refine=0
    )
    models["patches-stream"] = fastelm.fit(
        X, LABELS, n_filters=2, augment="flip", alpha=1, keep_statistics=True, precision="int8"
    )
    blocks = {"n_rules": 9, "additive": True, "random_state": 0}
    models["rules"] = fastelm.ELMClassifier(5, loss="log", **blocks).fit(X, LABELS)
    models["frame"] = fastelm.ELMRegressor(5, **blocks).fit(FRAME, FRAME_NUMBERS)
    quick = {"n_neurons": 5, "effort": "quick", "random_state": 0}
    models["trees"] = fastelm.fit(FRAME, FRAME_NUMBERS, **quick)
    models["trees-stream"] = fastelm.fit(X, LABELS, model="elm", **quick)
    staged = {"n_filters": 1, "max_stages": 1, "augment": "flip", "random_state": 0}
    models["prototypes-stream"] = fastelm.fit(IMAGES, IMAGE_LABELS, **staged)
    dated = FRAME.sort_values("when").iloc[::5]
    trend = FRAME_NUMBERS[dated.index] + np.arange(len(dated))
    models["date-trend"] = fastelm.fit(dated, trend, **quick)
    models["sparse"] = fastelm.ELMRegressor(0, direct_links=True).fit(SPARSE, NUMBERS)
    models["counts"] = fastelm.fit(FRAME, np.abs(FRAME_NUMBERS), loss="poisson", **quick)
    models["text"] = fastelm.fit(NOTES.note[:40].tolist(), LABELS, keep_statistics=False)
    models["text-column"] = fastelm.fit(NOTES, np.tile(NUMBERS, 5), **quick)
    models["given-layer"] = fastelm.ELMRegressor(init=(X[:4].reshape(16, 4), X[0, 0])).fit(
        X, NUMBERS
    )
    models["hadamard"] = fastelm.ELMRegressor(64, precision="int8", **seeded).fit(WIDE, NUMBERS)
    balanced = fastelm.ELMClassifier(5, alpha=1, class_weight="balanced", **seeded)
    models["sums-stream"] = balanced.partial_fit(X, LABELS)
    statistics = {"trees-stream": True, "prototypes-stream": True, "sums-stream": "sums"}
    for name, model in models.items():
        model.save(folder / f"{name}.npz", statistics=statistics.get(name, "auto"))
        if statistics.get(name) == "sums":  # a pickle would have the rows too
            model = fastelm.load(folder / f"{name}.npz")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.savetxt(folder / f"{name}.txt", results(model, resume="stream" in name), "%.8f")


if __name__ == "__main__":
    write_fixtures(FIXTURES / f"v{VERSION}")
