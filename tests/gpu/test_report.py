"""The parts of the GPU benchmarks that can run without a GPU."""

import runpy
import subprocess
import sys
from pathlib import Path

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


def test_the_recipe_is_timed(cupy, monkeypatch):
    monkeypatch.setattr(gpu_report, "TEST_ROWS", 200)
    monkeypatch.setattr(gpu_report, "RECIPE_SECONDS", 1)
    accuracy, *seconds = gpu_report.measure_recipe(*gpu_report.problem(300, 8))
    assert (accuracy > 0.5, min(seconds) > 0) == (True, True)


def test_a_part_that_hangs_is_stopped_and_leaves_its_lines(tmp_path):
    command = [sys.executable, "-uc", "import time; print('so far'); time.sleep(600)"]
    with open(tmp_path / "report.md", "a") as file:
        assert not gpu_report.run_for(3, command, file)
    assert (tmp_path / "report.md").read_text().split() == [
        "so",
        "far",
        "Stopped",
        "after",
        "3",
        "s.",
    ]


def test_the_hosts_share_is_timed():
    """It has a process of its own, since it replaces the double's functions for good."""
    command = [sys.executable, "-c", "import gpu_host; gpu_host.main([(2000, 16, 128, 3)])"]
    output = subprocess.check_output(command, cwd=Path(gpu_report.__file__).parent, text=True)
    assert "X on the device" in output
    assert "X on the host" in output
