"""A model of the past is validated on later rows, and holds up on still later ones."""

import io
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

import fastelm


def fit(X, y, **params):
    return fastelm.fit(X, y, random_state=0, **params)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def sales(n, seed=0, shops=1, trend=0.0, noise=0.2):
    """Daily rows for some shops, with busy weekends and a trend by the day."""
    rng, day = np.random.default_rng(seed), np.arange(n) // shops
    X = pd.DataFrame({"price": rng.standard_normal(n), "shop": [f"s{k % shops}" for k in range(n)]})
    X["day"] = pd.to_datetime(day, unit="D", origin="2020-01-01")
    y = np.abs(X.price) + (X.day.dt.day_of_week > 4) + trend * day + rng.normal(0, noise, n)
    return X, y.to_numpy()


def dated_table(seed):
    """A table in date order, with a random few of the ways in which the past misleads."""
    rng = np.random.default_rng(seed)
    n, shops = int(rng.choice([300, 1200, 4000])), int(rng.choice([1, 1, 5]))
    trends, steps, unknown_cycle, drifts, follows = rng.random(5) < 0.5
    X, y = sales(n, seed, shops, noise=rng.choice([0.1, 1]))
    day, share = np.arange(n) // shops, np.arange(n) / n
    y = y + trends * 5 * share + steps * 3 * (share > 0.3) + unknown_cycle * 3 * (day % 11 < 3)
    if drifts:
        X["load"] = rng.standard_normal(n) + 4 * share
        y = y + X.load.to_numpy()
    if follows:
        X["delivered"] = X.day + pd.to_timedelta(wait := rng.integers(6, size=n), unit="D")
        y = y + wait / 3
    return X, y


@pytest.mark.parametrize("seed", range(16))
def test_dated_tables_against_a_linear_ridge_and_the_mean(seed):
    X, y = dated_table(seed)
    cut = len(y) * 4 // 5
    numbers = X.drop(columns="shop").apply(pd.to_numeric)
    numbers = StandardScaler().fit_transform(numbers)
    linear = RidgeCV(np.logspace(-3, 4, 15)).fit(numbers[:cut], y[:cut]).predict(numbers[cut:])
    model = fit(X[:cut], y[:cut])
    assert model.validation_ == "time"
    least = min(rmse(linear, y[cut:]), rmse(y[:cut].mean(), y[cut:]))
    assert rmse(model.predict(X[cut:]), y[cut:]) < 1.2 * least


@pytest.mark.parametrize("order", ["by date", "newest first", "by shop"])
def test_shops_that_share_their_dates_are_validated_by_time(order):
    X, y = sales(900, shops=6)
    rows = {
        "by date": X.index,
        "newest first": X.index[::-1],
        "by shop": X.shop.argsort(kind="stable"),
    }
    X, y = X.iloc[rows[order]], y[rows[order]]
    model = fastelm.ELMRegressor(20, random_state=0).fit(X, y)
    held = model._fitted().solution.out_of_sample.rows
    assert model.validation_ == "time"
    assert_array_equal(np.sort(held), np.flatnonzero(X.day >= X.day.iloc[held].min()))
    assert len(held) == 180


def test_a_date_that_belongs_to_a_group_of_rows_is_no_order(rng):
    opened = pd.to_datetime(rng.integers(3000, size=60).repeat(10), unit="D")
    X = pd.DataFrame({"opened": opened, "x": rng.standard_normal(600)})
    assert fastelm.ELMRegressor(20).fit(X, X.x + rng.standard_normal(600)).validation_ == "random"


def test_shuffled_rows_follow_their_date_when_asked_and_otherwise_say_so(rng):
    X, y = sales(1000, trend=0.01)
    shuffled = rng.permutation(800)
    asked = fit(X.iloc[shuffled], y[shuffled], validation="time")
    assert rmse(asked.predict(X[800:]), y[800:]) < 0.3
    unasked = fit(X.iloc[shuffled], y[shuffled])
    assert (unasked.validation_, unasked.score(X[:800], y[:800]) > 0.98) == ("random", True)
    with pytest.warns(UserWarning, match="column 'day'.*validation='time'"):
        unasked.predict(X[800:])


@pytest.mark.parametrize("n", [200, 2500])
def test_several_cut_offs_score_only_rows_after_those_that_taught(n):
    X, y = sales(n, shops=2)
    y = y + 10 * (np.arange(n) >= 0.85 * n)  # no fit can know of this before the last cut-off
    held = fit(X, y, n_neurons=64)._fitted().solution.out_of_sample
    assert len(held.rows) == pytest.approx(0.45 * n, abs=2)
    errors = (held.targets - held.scores)[:, 0]
    assert errors[held.rows >= 0.85 * n].mean() > 4


@pytest.fixture(scope="module")
def trending():
    X, y = sales(1500, trend=0.01)
    return fit(X[:1000], y[:1000]), X, y


def test_a_trend_that_has_held_goes_on_for_as_long_again(trending):
    model, X, y = trending
    low, high = model.predict_interval(X[1000:])
    assert rmse(model.predict(X[1000:]), y[1000:]) < 0.25
    assert np.mean((low < y[1000:]) & (y[1000:] < high)) > 0.8
    assert model.feature_importances_[2] > 0.9
    with pytest.warns(UserWarning, match=r"far outside the training range.*'day'"):
        far = model.predict(X[:700].assign(day=X.day[:700] + pd.Timedelta(days=7000)))
    assert far.mean() == pytest.approx(y[:1000].mean() + 15, abs=0.5)


def test_the_trend_is_saved_exported_and_kept_by_updates(trending):
    model, X, y = trending
    model.save(file := io.BytesIO(), statistics=True)
    twin = fastelm.load(file)
    assert_array_equal(twin.predict(X), model.predict(X))
    feed = {"price": X.price.to_numpy(), "shop": X.shop.to_numpy(object)}
    feed["day"] = (X.day - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    runtime = onnxruntime.InferenceSession(model.to_onnx("float64").SerializeToString())
    assert_allclose(runtime.run(None, feed)[0], model.predict(X), atol=0.02)
    X, y = sales(2800, 1, trend=0.01)
    twin.partial_fit(X[1000:2000], y[1000:2000])
    assert rmse(twin.predict(X[2000:]), y[2000:]) < 0.3


def test_a_step_is_kept_and_not_taken_for_a_trend():
    X, y = sales(2000)
    y = y + 6 * (np.arange(2000) > 700)
    assert rmse(fit(X[:1500], y[:1500]).predict(X[1500:]), y[1500:]) < 1


def test_an_unknown_cycle_is_not_memorised():
    X, y = sales(1500)
    y = y + 5 * (np.arange(1500) % 11 < 3)
    for cut in (1200, 1202, 1205):  # which end at different places in it
        model = fit(X[:cut], y[:cut], effort="quick")
        assert abs(model.predict(X[cut:]).mean() - y.mean()) < 0.6


def test_the_lag_between_two_dates_counts(rng):
    X, y = sales(1500)
    X["delivered"] = X.day + pd.to_timedelta(wait := rng.integers(10, size=1500), unit="D")
    model = fit(X[:1000], y[:1000] + wait[:1000])
    assert "lag" in model.columns_["delivered"] + model.columns_["day"]
    assert rmse(model.predict(X[1000:]), y[1000:] + wait[1000:]) < 0.4


def test_classes_whose_boundary_moves(rng):
    X, _ = sales(3000, shops=3)
    y = X.price + np.arange(3000) / 1000 + rng.normal(0, 0.2, 3000) > 2
    assert fit(X[:2500], y[:2500]).score(X[2500:], y[2500:]) > 0.85


@pytest.mark.parametrize("horizon", [1, 12])
def test_windows_are_a_sequence_and_keep_up_with_a_ridge(rng, horizon):
    series = rng.standard_normal(5000).cumsum() / 10 + np.sin(np.arange(5000) / 3.82)
    windows = sliding_window_view(series + rng.normal(0, 0.2, 5000), 48 + horizon)
    X, y = windows[:, :48], windows[:, 48:]
    model, linear = fit(X[:3000], y[:3000]), RidgeCV().fit(X[:3000], y[:3000])
    assert model.validation_ == "time"
    with warnings.catch_warnings(action="ignore"):
        ours = rmse(model.predict(X[3000:]), y[3000:])
    assert ours < 1.1 * rmse(linear.predict(X[3000:]).reshape(-1, horizon), y[3000:])


@pytest.mark.parametrize("params", [{}, {"n_rules": 0}])
def test_intervals_follow_the_noise_in_time_and_after_an_update(rng, params):
    X = pd.DataFrame({"when": pd.date_range("2023", periods=4000, freq="h")})
    is_day = X.when.dt.hour.between(8, 19).to_numpy()
    X["x"] = rng.standard_normal(4000)
    y = np.sign(X.x.to_numpy()) + rng.normal(0, np.where(is_day, 1, 0.1))
    model = fit(X[:2000], y[:2000], **params)
    for rows in (slice(2000, 3000), slice(3000, 4000)):
        low, high = model.predict_interval(X[rows])
        assert np.mean((high - low)[is_day[rows]]) > 2 * np.mean((high - low)[~is_day[rows]])
        assert np.mean((low < y[rows]) & (y[rows] < high)) == pytest.approx(0.9, abs=0.06)
        model.partial_fit(X[rows], y[rows])


def test_updates_correct_a_trend_that_has_stopped():
    X, y = sales(1100)
    y = y + np.minimum(np.arange(1100), 100) / 20
    model = fit(X[:100], y[:100])
    with warnings.catch_warnings(action="ignore"):  # of the longer cycles
        for rows in np.split(np.arange(100, 1000), 9):
            model.partial_fit(X.iloc[rows], y[rows])
    assert rmse(model.predict(X[1000:]), y[1000:]) < 1


@pytest.mark.parametrize("stray", ["1970-01-01", "2202-01-01"])
def test_one_stray_date_spoils_no_trend(stray):
    X, y = sales(1100, trend=0.01)
    X.loc[[5, 1000], "day"] = pd.Timestamp(stray)
    model = fit(X[:1000], y[:1000])
    assert rmse(model.predict(X[1001:]), y[1001:]) < 0.3
    assert rmse(model.partial_fit(X[1000:1001], y[1000:1001]).predict(X[1001:]), y[1001:]) < 0.3


def test_weights_that_favour_recent_rows_move_the_cut_offs():
    X, y = sales(3100)
    model = fit(X[:3000], y[:3000], sample_weight=0.98 ** np.arange(3000)[::-1])
    assert rmse(model.predict(X[3000:]), y[3000:]) < 0.6


@pytest.mark.filterwarnings("ignore:y holds")
def test_a_few_yearly_rows_keep_their_trend(rng):
    X = pd.DataFrame({"year": pd.date_range("2010", periods=12, freq="YS")})
    model = fit(X[:10], np.arange(10) + rng.normal(0, 0.1, 10))
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(model.predict(X[10:]), [10, 11], atol=0.7)
