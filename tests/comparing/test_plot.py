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


def labels_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_bars_have_the_names_of_numbered_columns(ax):
    frame = pd.DataFrame(X, columns=[1, 0])
    model = fastelm.ELMRegressor(20, random_state=0).fit(frame, frame[1])
    assert labels_of(plot.importances(model, ax=ax))[-1] == "1"
    extreme_row = frame.nlargest(1, 1)
    assert labels_of(plot.contributions(model, extreme_row, ax=ax))[-1] == "1"


def test_a_texts_contributions_are_named_by_its_terms(ax):
    texts = ["my card was stolen", "my card is new", "it was stolen", "it is new"] * 10
    model = fastelm.fit(texts, ["block", "keep"] * 20, random_state=0)
    names = labels_of(plot.contributions(model, ["stolen"], ax=ax))
    assert {"'stolen'", "'stol'", "absent terms"} <= set(names)
    assert all(name.strip("'") in " stolen " for name in set(names) - {"absent terms"})
    parts = model.predict_contributions(["stolen"])
    assert_allclose(sum(bar.get_width() for bar in ax.patches), parts[0, :-1].sum())


@pytest.mark.parametrize("options", [{"output": 5}, {"output": "a"}, {"most": 0}])
def test_contributions_refuse_a_bad_argument(ax, options):
    model = fastelm.ELMClassifier(20).fit(X, y)
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        plot.contributions(model, X[:1], ax=ax, **options)
