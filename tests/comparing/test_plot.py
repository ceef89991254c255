import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastelm
from fastelm import plot

X, y = fastelm.datasets.make_hyperspheres(300, noise=0.02, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("rows", [X, pd.DataFrame(X, columns=["a", "b"])])
def test_decision_regions(ax, rows):
    labels = np.where(y, "outer", "inner")
    model = fastelm.ELMClassifier(50, random_state=0).fit(rows, labels)
    assert plot.decision_regions(model, rows, labels, ax=ax) is ax
    regions = ax.images[0].get_array()
    assert_allclose([regions[150, 150], regions[150, 45]], [to_rgba("C0"), to_rgba("C1")])
    with pytest.raises(ValueError, match="two columns"):
        plot.decision_regions(model, X[:, :1], y, ax=ax)


@pytest.mark.parametrize("kind", [fastelm.ELMClassifier, fastelm.ELMRegressor])
def test_alpha_curve(ax, kind):
    training, held_out = plot.alpha_curve(kind(50), X, y, [1e6, 0.1], ax=ax).lines
    assert 0 <= training.get_ydata()[0] <= held_out.get_ydata()[0] < 0.2 < held_out.get_ydata()[1]


def test_cascade_growth(ax):
    model = fastelm.CascadeELMClassifier(1, n_stages=6, random_state=0).fit(X, y)
    (line,) = plot.cascade_growth(model, X, y, label="training", ax=ax).lines
    assert line.get_xydata()[-1].tolist() == [6, model.score(X, y)]


@pytest.mark.parametrize(("channels", "width"), [(1, 17), (2, 32), (3, 17)])
def test_filters(ax, rng, channels, width):
    model = fastelm.LRFFeatures(5).fit(rng.random((3, 12, 12, channels)))
    sheet, first = plot.filters(model, ax=ax).images[0].get_array(), model.filters_[0]
    assert sheet.shape == (11, width, 3)
    assert_allclose(sheet[:5, :5, 0], 0.5 + first[..., 0] / np.abs(first).max() / 2)


def test_score_against_time(ax):
    result = fastelm.compare(X, y, {"small": fastelm.ELMClassifier(2)}, n_repeats=1)
    point = plot.score_against_time(result, ax=ax).lines[0].get_xydata()
    assert_allclose(point, [[np.median(result.seconds["small"]), result.scores["small"].mean()]])


def test_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"fastelm\[plot\]"):
        plot.cascade_growth(fastelm.CascadeELMClassifier(1, n_stages=2).fit(X, y), X, y)
