import numpy as np
import pytest

from study import sensitivity
from study.__main__ import EXPERIMENTS, main


def test_quick_mode_writes_every_report_and_resumes(tmp_path):
    main(["--quick", "--out", str(tmp_path)])
    for name in EXPERIMENTS:
        assert "| --- |" in (tmp_path / f"quick/{name}.md").read_text("utf-8")
        assert (tmp_path / f"quick/{name}.png").stat().st_size > 10_000
    lost, *kept = sorted(tmp_path.glob("quick/runs/equal_size/*.json"))
    written = [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    main(["--quick", "--out", str(tmp_path), "--only", "equal_size"])
    assert lost.exists()
    assert [path.stat().st_mtime_ns for path in kept] == written


def test_variance_indices():
    a, b, c = np.meshgrid([-1, 1], [-1, 1], [-1, 1], indexing="ij")
    found = sensitivity.variance_indices(2.0 * a + b * c)
    assert found == pytest.approx({"C": 0.8, "f": 0, "h": 0, "C, f": 0, "C, h": 0, "f, h": 0.2})


def test_nemenyi_agrees_with_the_table_of_critical_differences():
    """For 2 of 3 levels and 11 sets, that is 2.343 √(2 / 11) = 0.999 ranks at p = 0.05."""
    _, ranks, p = sensitivity.rank_tests(np.tile([3, 2, 1], (11, 1)))
    assert ranks.tolist() == [1, 2, 3]
    assert p[0, 1] == pytest.approx(0.05, abs=1e-3)
