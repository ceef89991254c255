"""On a real cluster of two worker processes, on loopback."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification

import fastelm
from fastelm import CascadeELMClassifier, ELMClassifier, ELMRegressor, LRFELMClassifier
from fastelm._backend import CpuBackend
from fastelm._estimators import predictors
from fastelm._input import cluster

X, y = make_classification(20_000, 16, n_informative=8, n_classes=3, random_state=0)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    options |= {
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        Client(workers) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (ELMClassifier(100), X),
        (ELMClassifier(100, n_refine=1, scale="robust"), X**3),
        (LRFELMClassifier(9, filter_size=2, pool_size=2, pool_stride=1), X.reshape(-1, 4, 4)),
        (LRFELMClassifier(9, filter_size=2, pool_size=2, augment="flip"), X.reshape(-1, 4, 4)),
    ],
)
def test_same_bits_as_one_machine(client, model, rows):
    model.set_params(precision="int8", random_state=0)
    spread = da.from_array(rows, chunks=(3000, 3, 3)[: rows.ndim]).persist()
    alone, together = clone(model).fit(rows, y), model.fit(spread, da.from_array(y, 7000))
    assert_array_equal(together.coef_, alone.coef_)
    probabilities = together.predict_proba(spread)
    assert isinstance(probabilities, da.Array)
    assert_array_equal(probabilities.compute(), alone.predict_proba(rows))
    assert together.score(spread, da.from_array(y)) == alone.score(rows, y)


def test_dataframes_weights_and_the_cascade(client):
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    spread = dd.from_pandas(table, npartitions=5)
    params = {
        "model": "cascade",
        "n_stages": 4,
        "alpha": 1,
        "random_state": 0,
        "class_weight": "balanced",
    }
    alone = fastelm.fit(table.drop(columns="y"), y, **params)
    together = fastelm.fit(spread.drop(columns="y"), spread["y"], **params)
    assert isinstance(together, CascadeELMClassifier)
    assert_allclose(together.coef_, alone.coef_, atol=1e-7)
    assert_array_equal(
        together.predict(spread.drop(columns="y")).compute(), alone.predict(table.drop(columns="y"))
    )
    with pytest.raises(ValueError, match="unseen"):
        together.predict(spread[list(table.columns[1:])])


def every_kind_of_column(n):
    rng = np.random.default_rng(0)
    shop, day = rng.integers(500, size=n), np.arange(n) // 10
    table = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.standard_normal(n)),
            "open": rng.random(n) < 0.5,
            "kind": pd.Categorical(rng.choice(["a", "b", "c"], n)),
            "town": rng.choice(["Lyon", "Oslo", None], n),
            "shop": [f"s{k}" for k in shop],
            "day": pd.to_datetime(day, unit="D", origin="2022-01-01", utc=True),
            "wait": pd.to_timedelta(rng.integers(600, size=n), unit="s"),
        }
    )
    target = table["size"].fillna(2) + table.open + (table.kind == "b") + (table.town == "Oslo")
    target += rng.standard_normal(500)[shop] + day / 200 + (table.day.dt.day_of_week > 4)
    return table, target + table.wait.dt.total_seconds() / 300 + rng.normal(0, 0.3, n)


@pytest.mark.parametrize("labelled", [False, True])
def test_the_recipe_gives_the_local_model_for_every_kind_of_column(client, labelled):
    table, target = every_kind_of_column(6000)
    target = target > target.median() if labelled else target
    alone = fastelm.fit(table, target, random_state=0)
    together = fastelm.fit(dd.from_pandas(table, 4), dd.from_pandas(target, 4), random_state=0)
    assert together.columns_ == alone.columns_
    assert_array_equal(together.predict(dd.from_pandas(table, 3)).compute(), alone.predict(table))


@pytest.mark.parametrize("recipe", [False, True])
def test_a_frame_that_stays_spread_gets_the_same_encoding_and_fit(client, recipe, monkeypatch):
    table, target = every_kind_of_column(6000)
    # On the client, so that the limit is that of this process. The sums are still the workers'.
    monkeypatch.setattr(predictors, "run_on_a_worker", lambda job: job())
    monkeypatch.setattr(cluster, "MAX_GATHERED_BYTES", 0)

    def fit(X):
        if recipe:
            return fastelm.fit(X, target, effort="quick", random_state=0)
        return ELMRegressor(100, random_state=0).fit(X, target)

    alone, together = fit(table), fit(dd.from_pandas(table, 4))
    assert "target means" in together.columns_["shop"]
    assert (together.columns_, together.validation_) == (alone.columns_, "time")
    assert_allclose(together.predict_interval(table), alone.predict_interval(table), atol=1e-6)


def test_rows_stay_on_the_cluster(client, monkeypatch):
    monkeypatch.setattr(da.Array, "compute", lambda *_, **__: pytest.fail("computed on the client"))
    model = ELMRegressor(30, random_state=0).fit(da.from_array(X, 4000), da.from_array(X[:, 0]))
    stream = model._fitted().summary
    assert (stream.sample, stream.waiting) == (None, ())
    assert model.partial_fit(X[:500], X[:500, 0]).score(X, X[:, 0]) > 0.8


def test_a_bad_value_is_named(client):
    rows = X.copy()
    rows[12_345, 2] = np.inf
    with pytest.raises(ValueError, match="infinity in column 2, row 12345"):
        ELMClassifier(20).fit(da.from_array(rows, 5000), y)


@pytest.mark.parametrize("fatal_read", [1, 3])  # while rows are sampled, and while they are summed
def test_a_worker_dies_during_the_fit(client, tmp_path, fatal_read):
    def read(block, block_id):
        if block_id[0] == 3:
            with open(tmp_path / "reads", "ab", buffering=0) as reads:
                reads.write(b".")
                if reads.tell() == fatal_read:
                    os._exit(1)
        return block

    client.wait_for_workers(2)
    model = ELMClassifier(100, precision="int8", random_state=0)
    together = clone(model).fit(da.from_array(X, 3000).map_blocks(read, meta=X[:0]), y)
    assert (tmp_path / "reads").stat().st_size > fatal_read
    assert_array_equal(together.coef_, model.fit(X, y).coef_)


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_partitions_keep_to_n_jobs(monkeypatch):
    asked, init = [], CpuBackend.__init__
    monkeypatch.setattr(
        CpuBackend, "__init__", lambda self, n=None: (asked.append(n), init(self, n))[1]
    )
    monkeypatch.setattr(predictors, "run_on_a_worker", lambda job: job())
    with dask.config.set(scheduler="synchronous"):
        rows = da.from_array(X, 4000)
        ELMClassifier(20, n_jobs=1).fit(rows, y).predict(rows).compute()
    assert len(asked) > 10
    assert set(asked) == {1}
