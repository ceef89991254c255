"""The parts of bench/gpu_report.py that can run without a GPU."""

import runpy
import sys

import numpy as np
import pytest

import gpu_report


@pytest.mark.parametrize("on_device", [False, True])
def test_contenders_learn_and_are_timed_by_stage(cupy, monkeypatch, on_device):
    monkeypatch.setattr(gpu_report, "TEST_ROWS", 200)
    monkeypatch.setattr(gpu_report, "ALPHA", 1)
    plain = gpu_report.PlainElm(np.asarray, np.asarray, np.linalg.solve)
    for contender in (gpu_report.Fastelm(cupy), plain):
        parts = gpu_report.problem(500, 16)
        accuracy, *seconds = gpu_report.measure(contender, *parts, 40, on_device, lambda: None)
        assert accuracy > 0.6
        assert min(seconds) > 0


def test_it_skips_where_there_is_no_gpu(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(sys, "argv", ["gpu_report.py", str(tmp_path / "report.md")])
    runpy.run_path(gpu_report.__file__, run_name="__main__")
    assert "Skipped" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
