import io
import json
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastelm
from fastelm import ELMClassifier, ELMRegressor, RandomFeatures


@pytest.fixture
def saved(digits, tmp_path):
    ELMClassifier(8, precision="int8").fit(digits[0][:40], digits[2][:40]).save(tmp_path / "m.npz")
    return tmp_path / "m.npz"


def rewrite(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].item())
    change(header, arrays)
    np.savez(path, **arrays | {"header": np.array(json.dumps(header).encode())})


def test_everything_survives(rng, tmp_path):
    X = pd.DataFrame(rng.random((50, 2)), columns=["größe", "b"])
    y = pd.Series(rng.choice(["x", "y", "z"], 50))
    for model, targets, method in [
        (ELMClassifier(9, class_weight={"x": 2}, alpha=[1, 2]), y, "predict"),
        (ELMRegressor(np.int64(9), direct_links=True, precision="float32"), X, "predict"),
        (RandomFeatures(9, precision="int8"), None, "transform"),
    ]:
        model.fit(X, targets).save(tmp_path / "any name")
        loaded = fastelm.load(tmp_path / "any name")
        assert type(loaded) is type(model)
        assert loaded.get_params() == model.get_params()
        assert_array_equal(loaded.feature_names_in_, X.columns)
        assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


def test_file_objects(saved, digits):
    model, file = fastelm.load(saved), io.BytesIO()
    model.save(file)
    file.seek(0)
    with open(saved, "rb") as opened:
        for source in (file, opened):
            assert_array_equal(fastelm.load(source).coef_, model.coef_)
            assert not source.closed
    with pytest.raises(ValueError, match="not a fastelm model"):
        fastelm.load(io.BytesIO(b"nothing"))


@pytest.mark.parametrize("name", ["no folder/model.npz", "m.npz/model.npz", "."])
def test_an_error_names_the_callers_path(saved, name):
    path = saved.parent / name
    with pytest.raises(OSError, match=r"Errno|WinError") as caught:
        fastelm.load(saved).save(path)
    assert (caught.value.filename, caught.value.filename2) == (str(path), None)


def test_a_pickle_names_no_private_class(saved):
    class OnlyTheEstimator(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.startswith("numpy") or name == "ELMClassifier"
            return super().find_class(module, name)

    model = fastelm.load(saved)
    model.note = "kept"
    copy = OnlyTheEstimator(io.BytesIO(pickle.dumps(model))).load()
    assert_array_equal(copy.coef_, model.coef_)
    assert copy.note == "kept"


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ELMRegressor(3).fit([[0], [1]], [0, 1]).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_truncated_or_altered(saved, digits, rng):
    content, expected = saved.read_bytes(), fastelm.load(saved).decision_function(digits[1])
    for length in (0, 3, len(content) // 2, len(content) - 1):
        saved.write_bytes(content[:length])
        with pytest.raises(ValueError, match="not a fastelm model"):
            fastelm.load(saved)
    refused = 0
    for position in rng.integers(len(content), size=300):
        saved.write_bytes(
            content[:position] + bytes([content[position] ^ 16]) + content[position + 1 :]
        )
        try:
            loaded = fastelm.load(saved)
        except ValueError:
            refused += 1
        else:  # the byte was one that zip readers ignore, such as a date
            assert_array_equal(loaded.decision_function(digits[1]), expected)
    assert refused > 200


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda header, _: header.update(version=99), "newer fastelm"),
        (lambda header, _: header.update(version="3"), "version, '3', is not valid"),
        (lambda header, _: header.update(estimator="os.system"), "os.system"),
        (lambda header, _: header.update(estimator="ELMRegressor"), "class_weight"),
        (lambda _, arrays: arrays.update({"state.coding.classes": np.arange(4)}), "solution.coef"),
        (lambda _, arrays: arrays["state.solution.coef"].fill(np.nan), "solution.coef"),
        # These were found by fuzzing.
        (lambda _, arrays: arrays["state.coding.classes"].fill(0), "classes"),
        (lambda header, _: header["state"].update(summary=[]), "summary"),
        (lambda header, _: header["state"]["encoding"].update(shape=[None]), "shape"),
        (lambda header, _: header["state"]["solution"].update(alpha="int8"), "alpha"),
    ],
)
def test_inconsistent(saved, change, complaint):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=complaint):
        fastelm.load(saved)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_foreign_files_run_no_code(tmp_path):
    np.savez(tmp_path / "plain.npz", weights=np.ones(3))
    np.savez(tmp_path / "pickled.npz", header=np.array(Trap(tmp_path / "sprung")))
    for name in ("plain.npz", "pickled.npz"):
        with pytest.raises(ValueError, match="not a fastelm model"):
            fastelm.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_an_absurd_size_is_refused_before_it_is_allocated(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "m.npz", "w") as archive,
        archive.open("header.npy", "w") as file,
    ):
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**9)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="size that it declares"):
        fastelm.load(tmp_path / "m.npz")
