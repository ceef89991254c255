"""The loop that grows a model of a table: its effort, its validation, and what it returns."""

import copy
import io
import itertools
import pickle
import threading
import time

import dask.array as da
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

import fastelm
from fastelm import AutoELMClassifier, AutoELMRegressor, ELMRegressor
from fastelm._model import history
from fastelm._settings import memory

pytestmark = pytest.mark.filterwarnings("ignore:X has values far outside")


def fit(X, y, **params):
    return fastelm.fit(X, y, **{"random_state": 0, **params})


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def mixed(n, seed=0):
    """Steps, which suit trees, beside an oblique wave, which suits neurons."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 6))
    y = (X[:, 0] > 0.3) * (X[:, 1] < 0.2) * 2 + np.sin(2 * X[:, 2:5].sum(axis=1))
    y += (np.floor(9 * X[:, 0]) % 2) * (np.floor(7 * X[:, 1]) % 3) / 3  # too many for a few rules
    return X, y + rng.normal(0, 0.1, n)


def classes_of(y, count):
    return np.digitize(y, np.linspace(-0.5, 1.5, count + 1)[1:-1])


@pytest.fixture(scope="module")
def regressor():
    return fit(*mixed(4000))


@pytest.fixture(scope="module", params=[2, 4])
def classifier(request):
    X, y = mixed(4000)
    return fit(X, classes_of(y, request.param))


def test_more_effort_is_more_accurate_and_the_blend_beats_neurons_alone(regressor):
    (X, y), (X_test, y_test) = mixed(4000), mixed(4000, 1)
    others = [fit(X, y, **p) for p in ({"effort": "thorough"}, {"effort": "quick"}, {"n_rules": 0})]
    thorough, quick, neurons, balanced = (
        rmse(m.predict(X_test), y_test) for m in (*others, regressor)
    )
    assert thorough < balanced < min(quick, neurons)
    assert balanced < 0.25


def test_it_runs_on_8_bit_codes_on_any_device(device):
    model = fit(*mixed(2000), effort="quick")
    assert (model.precision_, model.n_rules_ > 0) == ("int8", True)
    assert model.score(*mixed(500, 1)) > 0.9


@pytest.mark.parametrize(
    "params", [{"effort": "max"}, {"effort": None}, {"time_limit": 0}, {"time_limit": "5s"}]
)
def test_bad_settings_are_named(params):
    with pytest.raises((ValueError, TypeError), match=next(iter(params))):
        fit(*mixed(50), **params)


def test_the_history_ends_at_the_error_of_new_rows(regressor):
    records = pd.DataFrame(regressor.history_)
    assert records.seconds.is_monotonic_increasing
    assert records.stage.str.contains("trees").any()
    X, y = mixed(4000, 1)
    assert records.validation_loss.iloc[-1] == pytest.approx(
        rmse(regressor.predict(X), y) ** 2, rel=0.35
    )
    assert_array_equal(
        fastelm.plot.history(regressor).lines[0].get_ydata(), records.validation_loss
    )
    assert len(ELMRegressor(20).fit(X, y).history_) == 1


def test_a_time_limit_returns_the_best_model_so_far(monkeypatch, regressor):
    ticks = itertools.count()  # a second passes whenever the clock is read
    monkeypatch.setattr(history.Clock, "elapsed", property(lambda clock: next(ticks)))
    model = fit(*mixed(4000), time_limit=60)
    assert 1 < len(model.history_) < len(regressor.history_)
    assert model.history_[-1]["seconds"] <= 60
    assert model.score(*mixed(500, 1)) > 0.8
    assert len(fit(*mixed(4000), time_limit=1e-9).history_) == 1
    with pytest.warns(UserWarning, match="time_limit cannot"):
        ELMRegressor(20, time_limit=1e-9).fit(*mixed(100))


def test_verbose_shows_the_loss_and_ends_with_the_choice(capsys):
    fit(*mixed(2000), verbose=True, effort="quick")
    said, bar = capsys.readouterr()
    assert "validation loss" in bar
    assert "Without the trees, the validation loss is" in said.splitlines()[-1]


def test_repr_shows_what_the_caller_passed(regressor):
    assert repr(regressor) == "ELMRegressor(random_state=0)"
    model = fit(*mixed(100), effort="quick", n_rules=0).set_params(n_refine=1)
    assert repr(model) == "ELMRegressor(effort='quick', n_refine=1, n_rules=0, random_state=0)"


@pytest.mark.filterwarnings("ignore:X of shape .* is read as series")
@pytest.mark.parametrize(
    ("model", "row_shape"),
    [("auto", None), ("cascade", None), ("auto", (12, 12)), ("auto", (2, 40)), ("auto", (40, 2))],
)
def test_an_auto_estimator_clones_to_the_same_model(rng, model, row_shape):
    X, y = mixed(2000)
    if row_shape:
        X = rng.standard_normal((150, *row_shape))
        y = X.std(axis=(1, 2))
    auto = AutoELMRegressor(model=model, effort="quick", random_state=0).fit(X, y)
    auto.save(file := io.BytesIO())
    for each in (auto, fastelm.load(io.BytesIO(file.getvalue()))):
        assert_array_equal(clone(each.estimator_).fit(X, y).predict(X), auto.predict(X))


def test_an_auto_fit_waits_for_another_writer():
    X, y = mixed(50)
    auto = AutoELMClassifier(effort="quick")
    writer = threading.Thread(target=auto.fit, args=(X, y > 0))
    with auto._writing():
        writer.start()
        time.sleep(0.5)
        assert not auto.__sklearn_is_fitted__()
    writer.join()
    assert auto.__sklearn_is_fitted__()


def test_neither_threads_nor_free_memory_change_the_model(monkeypatch, classifier):
    X, y = mixed(4000)
    monkeypatch.setattr(memory, "free_memory", lambda: 300 << 20)
    again = fit(X, classes_of(y, len(classifier.classes_)), n_jobs=1)
    assert_array_equal(again.predict_proba(X), classifier.predict_proba(X))


@pytest.mark.parametrize(("n", "columns"), [(150, 300), (600, 100), (2500, 200)])
def test_no_stage_learns_the_validation_rows_noise(rng, n, columns):
    X, y = rng.standard_normal((n + 2000, columns)), rng.standard_normal(n + 2000)
    model = fit(X[:n], y[:n])
    low, high = model.predict_interval(X[n:])
    assert model.history_[-1]["validation_loss"] > 0.85 * y[:n].var()
    assert model.score(X[n:], y[n:]) > -0.05
    assert np.mean((low < y[n:]) & (y[n:] < high)) > 0.84


def test_few_groups_are_cross_validated_whole(rng):
    groups = np.r_[np.arange(2400) % 12, 12 + np.arange(2000)]
    X = np.c_[rng.standard_normal(4400), rng.standard_normal((2012, 4))[groups]]
    y = X[:, 0] + rng.standard_normal(2012)[groups]
    model = fit(X[:2400], y[:2400], groups=groups[:2400])
    assert model.validation_ == "groups"
    assert len(model._fitted().solution.out_of_sample.scores) == 2400
    assert model.score(X[2400:], y[2400:]) > fit(X[:2400], y[:2400]).score(X[2400:], y[2400:]) + 0.1


def test_sparse_rows_of_a_group_are_held_out_together(rng):
    groups = np.arange(1500) // 10
    X = sparse.random(150, 2000, 0.01, "csr", random_state=0)[groups]
    y = rng.standard_normal(150)[groups]
    model = ELMRegressor(0, direct_links=True).fit(X, y, groups=groups)
    assert model.history_[0]["validation_loss"] > 0.5 * y.var()


def test_the_latest_rows_teach_the_trees_too(rng):
    X = np.c_[np.arange(4000), rng.random((4000, 2))]
    y = (X[:, 1] > 0.5) * (X[:, 2] > 0.5) * 5 + (X[:, 0] > 3600) * 1.0 + rng.normal(0, 0.05, 4000)
    model = fit(X, y, validation="time")
    assert rmse(model.predict(X[3700:]), y[3700:]) < 0.4


def test_a_quiet_output_is_as_good_beside_a_noisy_one(rng):
    X = rng.standard_normal((6000, 5))
    quiet = (X[:, 0] > 0.3) * (X[:, 1] < 0.2) + rng.normal(0, 0.02, 6000)
    both = np.c_[quiet, 1e3 * (X[:, 3] + rng.normal(0, 5, 6000))]
    together, alone = (fit(X[:3000], y[:3000]).predict(X[3000:]) for y in (both, quiet))
    assert rmse(together[:, 0], quiet[3000:]) < 1.3 * rmse(alone, quiet[3000:])
    assert rmse(together[:, 1], both[3000:, 1]) < 1.03 * 5e3


def test_a_rare_class_is_ranked_nearly_as_by_its_true_odds(rng):
    X = rng.standard_normal((60_000, 6))
    odds = -5 + 2 * (X[:, 0] > 1) + 1.5 * (X[:, 1] > 0) * (X[:, 2] > 0) + X[:, 3] / 2
    y = rng.logistic(size=len(X)) < odds
    chances = fit(X[:30_000], y[:30_000]).predict_proba(X[30_000:])[:, 1]
    assert roc_auc_score(y[30_000:], chances) > roc_auc_score(y[30_000:], odds[30_000:]) - 0.02
    assert chances.mean() == pytest.approx(y.mean(), rel=0.1)


def test_probabilities_have_the_validation_loss(classifier):
    X, y = mixed(4000, 1)
    found = log_loss(classes_of(y, len(classifier.classes_)), classifier.predict_proba(X))
    assert classifier.loss_ == "log"
    assert found == pytest.approx(classifier.history_[-1]["validation_loss"], rel=0.3)


def test_several_labels_and_the_squared_loss():
    (X, y), (X_test, y_test) = mixed(3000), mixed(1000, 1)
    assert fit(X, y[:, None] > [0, 1]).score(X_test, y_test[:, None] > [0, 1]) > 0.8
    squared = fit(X, y > 1.5, loss="squared")
    assert squared.loss_ == "squared"
    assert squared.score(X_test, y_test > 1.5) > fit(X, y > 1.5).score(X_test, y_test > 1.5) - 0.02


def test_a_given_alpha_gets_rules_in_one_solve():
    model = fit(*mixed(3000), alpha=1.0, n_neurons=100)
    assert 0 < model.n_rules_ < len(model.coef_)
    assert model.score(*mixed(500, 1)) > fit(*mixed(3000), n_rules=0).score(*mixed(500, 1))


def test_the_gradient_takes_in_the_trees(rng):
    X = rng.uniform(-1, 1, (4000, 3))
    model = fit(X, 3 * X[:, 0] + 4 * (np.floor(6 * X[:, 1]) % 2) * (X[:, 2] > 0))
    assert model.n_rules_ > 0
    assert np.median(model.gradient(X / 2)[:, 0]) == pytest.approx(3, rel=0.1)


def test_a_dask_array_gives_the_same_model(regressor):
    X, y = mixed(4000)
    assert_allclose(fit(da.from_array(X, 900), y).predict(X), regressor.predict(X), atol=1e-6)


def test_files_pickles_and_onnx_agree(classifier, regressor):
    X = mixed(300, 1)[0]
    X[::7, 1] = np.nan
    for model, method, output in ((classifier, "predict_proba", 1), (regressor, "predict", 0)):
        model.save(file := io.BytesIO())
        expected, pickled = getattr(model, method)(X), pickle.dumps(model)
        assert len(pickled) < 8e6
        for twin in (fastelm.load(io.BytesIO(file.getvalue())), pickle.loads(pickled)):
            assert_array_equal(getattr(twin, method)(X), expected)
            assert twin.history_ == model.history_
        runtime = onnxruntime.InferenceSession(model.to_onnx("float64").SerializeToString())
        assert_allclose(runtime.run(None, {"X": X})[output], expected, atol=0.02)


def test_a_saved_calibration_does_not_follow_the_code(monkeypatch):
    X, y = mixed(300)
    model = fastelm.ELMClassifier(20).fit(X, y > 0)
    saved, expected = pickle.dumps(model), model.predict_proba(X)
    monkeypatch.setattr(fastelm._solvers.uncertainty.calibration, "fit_pieces", None)
    assert_array_equal(pickle.loads(saved).predict_proba(X), expected)


def test_an_update_keeps_the_loss_and_follows_new_rows(classifier):
    (X, y), count = mixed(6000, 1), len(classifier.classes_)
    labels, model = classes_of(y, count), copy.deepcopy(classifier)
    before = model.predict_proba(X)
    assert_array_equal(
        model.partial_fit(X[:5], labels[:5], sample_weight=0).predict_proba(X), before
    )
    assert np.abs(model.partial_fit(X[:1], labels[:1]).predict_proba(X) - before).mean() < 0.005
    model.partial_fit(X[:3000], labels[:3000])
    assert model.loss_ == "log"
    assert log_loss(labels[3000:], model.predict_proba(X[3000:])) < log_loss(
        labels[3000:], before[3000:]
    )


def test_a_new_class_is_learned(classifier):
    X, y = mixed(21_000, 1)  # these must outweigh the first rows, which had other labels there
    labels = np.where(X[:, 2] > 0.6, 9, classes_of(y, len(classifier.classes_)))
    model = copy.deepcopy(classifier).partial_fit(X[:1], labels[:1], classes=[9])
    assert_allclose(model.predict_proba(X)[:, :-1], classifier.predict_proba(X), atol=0.1)
    model.partial_fit(X[1000:], labels[1000:])
    assert np.mean(model.predict(X[:1000])[labels[:1000] == 9] == 9) > 0.7


def test_updates_add_merge_and_are_forgotten(regressor):
    X, y = mixed(4000, 1)
    y, model = y + X[:, 5], copy.deepcopy(regressor)
    whole = copy.deepcopy(model).partial_fit(X, y)
    assert np.polyfit(X[:, 5], whole.predict(X) - model.predict(X), 1)[0] == pytest.approx(
        0.5, abs=0.1
    )
    merged = copy.deepcopy(model).merge(whole)  # which has the first rows twice
    assert np.polyfit(X[:, 5], merged.predict(X) - model.predict(X), 1)[0] == pytest.approx(
        0.33, abs=0.1
    )

    model.partial_fit(X[:1500], y[:1500]).partial_fit(X[1500:], y[1500:])
    assert rmse(model.predict(X), whole.predict(X)) < 0.01
    with pytest.warns(UserWarning, match="trees cannot forget"):
        model.forget(X, y)
    assert rmse(model.predict(X), regressor.predict(X)) < 0.01
    with pytest.raises(ValueError, match="has not seen"):
        model.forget(*mixed(5000, 2))
    with pytest.raises(ValueError, match="different feature maps"):
        model.merge(fit(X, y, effort="quick"))


def test_only_statistics_that_were_kept_can_go_on(regressor):
    X, y = mixed(100, 1)
    for statistics in ("auto", True):
        regressor.save(file := io.BytesIO(), statistics=statistics)
        loaded = fastelm.load(io.BytesIO(file.getvalue()))
        if statistics is True:
            expected = copy.deepcopy(regressor).partial_fit(X, y).predict(X)
            assert_array_equal(loaded.partial_fit(X, y).predict(X), expected)
        else:
            with pytest.raises(ValueError, match="no statistics"):
                loaded.partial_fit(X, y)


def test_a_constant_output_leaves_the_others_their_trees(regressor):
    (X, y), (X_test, y_test) = mixed(4000), mixed(2000, 1)
    both = fit(X, np.c_[y, 0 * y], task="regression").predict(X_test)
    assert rmse(both[:, 0], y_test) < 1.2 * rmse(regressor.predict(X_test), y_test)
    assert_allclose(both[:, 1], 0, atol=1e-12)


@pytest.mark.parametrize("positives", [1, 2, 5])
def test_a_class_of_a_few_rows_keeps_its_odds(rng, positives):
    X, y = rng.standard_normal((6000, 4)), np.zeros(3000, bool)
    y[rng.choice(3000, positives, replace=False)] = True
    chances = fit(X[:3000], y, effort="quick").predict_proba(X[3000:])[:, 1]
    assert 0.3 * y.mean() < chances.mean() < 3 * y.mean()


@pytest.mark.parametrize("row", range(10))
def test_one_wild_target_does_not_choose_the_model(row):
    (X, y), (X_test, y_test) = mixed(2500), mixed(1000, 1)
    y[row] = 1000
    assert np.median(np.abs(fit(X, y, effort="quick").predict(X_test) - y_test)) < y_test.std()


def test_flags_that_a_sample_misses_can_still_be_split_on(rng):
    flags = np.zeros((60_000, 12))
    flags[rng.choice(60_000, 120, replace=False), np.arange(120) % 12] = 1
    X = np.c_[flags, rng.random((60_000, 2))]
    y = 5 * flags.sum(axis=1) + np.floor(8 * X[:, 12]) % 2 + rng.normal(0, 0.1, 60_000)
    forest = fit(X, y, effort="quick")._fitted().features.blocks[-1]
    assert_array_equal(forest.thresholds[:12, 0], 0.5)


def test_a_sum_of_steps_and_curves_gets_rules_beside_its_neurons(rng):
    X = rng.standard_normal((6500, 6))
    y = 2 * (X[:, 0] > 0.3) * (X[:, 1] < 0.2) + np.sin(X[:, 2:5].sum(axis=1))
    model = fit(X[:2500], y[:2500] + rng.normal(0, 0.2, 2500))
    assert rmse(model.predict(X[2500:]), y[2500:]) < 0.17


@pytest.mark.filterwarnings("ignore:This model's trees cannot forget")
def test_forgetting_never_spoils_a_model_with_trees(classifier):
    count, (X, y), (X_test, y_test) = len(classifier.classes_), mixed(4000), mixed(9000, 1)
    labels, later = classes_of(y, count), classes_of(y_test, count)
    least = classifier.score(X_test[8000:], later[8000:]) - 0.03
    most_gone = copy.deepcopy(classifier).forget(X[:3800], labels[:3800])
    assert most_gone.score(X_test[8000:], later[8000:]) > least
    X, labels, window = np.r_[X, X_test], np.r_[labels, later], copy.deepcopy(classifier)
    for start in range(0, 8000, 500):
        new, gone = slice(start + 4000, start + 4500), slice(start, start + 500)
        window.partial_fit(X[new], labels[new]).forget(X[gone], labels[gone])
    assert window.score(X_test[8000:], later[8000:]) > least


def test_intervals_follow_the_noise_of_new_rows(rng, regressor):
    X, y = mixed(38_000, 1)
    y += rng.normal(0, 1, len(y))
    low, high = copy.deepcopy(regressor).partial_fit(X[2000:], y[2000:]).predict_interval(X[:2000])
    assert np.mean((low < y[:2000]) & (y[:2000] < high)) == pytest.approx(0.9, abs=0.04)


def test_what_trees_cannot_follow_is_refused_or_gets_one_solve(regressor):
    X, y = mixed(2000)
    with pytest.raises(ValueError, match="keeps the alpha"):
        copy.deepcopy(regressor).set_params(alpha=1e9).partial_fit(X, y)
    drifting = fit(X, y, forgetting_factor=0.999, effort="quick").partial_fit(X, -y)
    assert drifting.score(X, -y) > 0.5


def test_trees_need_no_neurons():
    model = ELMRegressor(0, n_rules="auto", random_state=0).fit(*mixed(3000))
    assert (model.n_neurons_, model.score(*mixed(500, 1)) > 0.9) == (0, True)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_hold_with_a_few_hundred_groups_of_copies(seed):
    X, y = mixed(2200, seed)
    groups = np.arange(200).repeat(10)
    low, high = fit(X[groups], y[groups], groups=groups).predict_interval(X[200:])
    assert np.mean((low < y[200:]) & (y[200:] < high)) > 0.84
