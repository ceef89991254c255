import copy
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import fastelm
from fastelm import ELMClassifier, ELMRegressor


def saved(model, statistics="sums"):
    model.save(file := io.BytesIO(), statistics=statistics)
    return file.getvalue()


def load(content):
    return fastelm.load(io.BytesIO(content))


@pytest.mark.parametrize("alpha", [1.0, "auto"])
@pytest.mark.parametrize("kind", [ELMRegressor, ELMClassifier])
def test_sums_hold_no_inputs_and_still_merge_and_learn(rng, kind, alpha):
    X = rng.standard_normal((1500, 4))
    y = np.digitize(X[:, 0] * X[:, 1], [-0.3, 0.3])
    blank = kind(50, alpha=alpha, precision="float64", random_state=0).prepare(X[:500])
    files = [
        saved(copy.deepcopy(blank).partial_fit(X[i : i + 500], y[i : i + 500])) for i in (0, 500)
    ]
    assert not any(value.tobytes() in b"".join(files) for value in X.ravel())
    merged = load(files[0]).merge(load(files[1])).partial_fit(X[1000:1010], y[1000:1010])
    whole = blank.set_params(alpha=merged.alpha_).partial_fit(X[:1010], y[:1010])
    assert_allclose(merged.coef_, whole.coef_, atol=1e-7)


@pytest.mark.parametrize("n_rows", [20, 600])
def test_the_sums_of_a_fit(rng, n_rows):
    X = rng.standard_normal((n_rows, 4))
    model = ELMRegressor(50, alpha=1, keep_statistics=n_rows > 50 or "auto").fit(X, X[:, 0] ** 2)
    assert not any(value.tobytes() in saved(model) for value in X.ravel())
    loaded = load(saved(model)).partial_fit(X, X[:, 1])
    assert_allclose(loaded.coef_, model.partial_fit(X, X[:, 1]).coef_, atol=1e-8)
    with pytest.raises(ValueError, match="no sums"):
        saved(model.set_params(keep_statistics=False).fit(X, X[:, 0]))


def test_a_file_is_merged_only_once(rng):
    X = rng.standard_normal((300, 4))
    blank = ELMRegressor(20, alpha=1).prepare(X)
    a, b, c = (saved(copy.deepcopy(blank).partial_fit(part, part[:, 0])) for part in np.split(X, 3))
    total = load(saved(blank)).merge(load(a)).merge(load(b))
    before = total.coef_
    for model, file in ((total, a), (load(a), a), (load(saved(total)), b), (load(b), saved(total))):
        with pytest.raises(ValueError, match="count twice"):
            model.merge(load(file))
    assert_allclose(total.coef_, before, rtol=0)
    with pytest.warns(UserWarning, match="count twice"):
        total.merge(load(a).merge(load(c)))


def test_a_site_remembers_the_sums_that_it_sent(rng):
    X = rng.standard_normal((200, 4))
    site = ELMRegressor(20, alpha=1).partial_fit(X[:100], X[:100, 0])
    monday = saved(site)
    tuesday = saved(site.partial_fit(X[100:], X[100:, 0]))
    for model, file in ((load(monday), tuesday), (load(tuesday), monday), (site, tuesday)):
        with pytest.raises(ValueError, match="count twice"):
            model.merge(load(file))


def test_a_balanced_stream_learns_classes_from_five_rows():
    X, y = load_digits(return_X_y=True)
    old = np.flatnonzero(y[:1200] < 6)
    new = np.concatenate([np.flatnonzero(y == digit)[:5] for digit in range(6, 10)])
    scores = {}
    for weight in (None, "balanced"):
        model = ELMClassifier(500, class_weight=weight, random_state=0).partial_fit(X[old], y[old])
        scores[weight] = load(saved(model.partial_fit(X[new], y[new]), True)).score(
            X[1200:], y[1200:]
        )
    seen = np.append(old, new)
    means = [X[seen][y[seen] == digit].mean(axis=0) for digit in range(10)]
    nearest = np.mean(cdist(X[1200:], means).argmin(axis=1) == y[1200:])
    assert scores["balanced"] > max(scores[None] + 0.02, nearest - 0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_balance_is_that_of_the_rows_where_classes_have_one_spread(rng, n_classes):
    y = rng.choice(n_classes, 20_000, p=[0.95, 0.05] if n_classes == 2 else [0.85, 0.1, 0.05])
    X = rng.standard_normal((n_classes, 4))[y] + rng.standard_normal((20_000, 4))
    params = {"direct_links": True, "alpha": 1, "class_weight": "balanced"}
    stream, batch = (
        ELMClassifier(0, **params).partial_fit(X, y),
        ELMClassifier(0, **params).fit(X, y),
    )
    assert np.mean(stream.predict(X) == batch.predict(X)) > 0.98


def test_balance_does_not_depend_on_the_order_or_the_sites(rng):
    X = rng.standard_normal((900, 4))
    y, order = np.digitize(X[:, 0], [1, 2]), np.argsort(X[:, 0])
    whole = ELMClassifier(80, alpha=1, class_weight="balanced", precision="float64").prepare(X)
    sites = [copy.deepcopy(whole).partial_fit(X[part], y[part]) for part in np.split(order, 2)]
    assert_allclose(sites[1].merge(sites[0]).coef_, whole.partial_fit(X, y).coef_, atol=1e-7)
