"""Models that grow by prototypes: of images, of series, and of wide tables."""

import copy
import io
import pickle

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss

import fastelm
from fastelm._features.blocks.image import Convolution
from fastelm._model.history import Clock
from fastelm._settings import memory

SMALL = {"n_filters": 16, "random_state": 0}
TRAIN, TEST = slice(2000), slice(2000, 3000)


def bars(count, seed=0):
    """Noisy images with an upright or a level bar in each half, and which of those each has."""
    rng = np.random.default_rng(seed)
    images, upright = rng.integers(0, 110, (count, 12, 12), np.uint8), rng.random((count, 2)) < 0.5
    for image, halves in zip(images, upright, strict=True):
        for top, is_upright in zip((0, 7), halves, strict=True):
            left = rng.integers(8)
            patch = image[top : top + 5, left : left + 5]
            (patch.T if is_upright else patch)[2] += 140
    return images, upright


def clusters(count, n_classes=3):
    """Wide rows around many centres, which belong to the classes at random."""
    rng = np.random.default_rng(0)
    which, mixing = rng.integers(90, size=count), rng.standard_normal((30, 140))
    latent = rng.standard_normal((90, 30))[which] + 0.7 * rng.standard_normal((count, 30))
    return latent @ mixing + rng.standard_normal((count, 140)), which % n_classes


# No sum of pooled features says whether two bars are parallel.
IMAGES, UPRIGHT = bars(4000)
PARALLEL = UPRIGHT[:, 0] == UPRIGHT[:, 1]
NUMBERS = np.c_[1000.0 * PARALLEL, UPRIGHT[:, 0] / 1000] + np.sin(np.arange(4000) ** 2.0)[
    :, None
] * [100, 1e-4]
WIDE, WIDE_CLASSES = clusters(3000)
for shared in (IMAGES, WIDE):
    shared.flags.writeable = False


def has_prototypes(model):
    return model._state.features.has_prototypes


@pytest.fixture(scope="module")
def cases():
    """For each kind: a fitted model, and all its rows and targets."""
    steps = np.arange(24)
    pitches = np.where(UPRIGHT[:3000, :, None], 0.6, 1.5)
    series = np.sin(pitches * steps + np.sin(np.arange(6000) ** 2.0).reshape(-1, 2, 1) * 9)
    series += np.random.default_rng(0).normal(0, 0.5, series.shape)
    jobs = {
        "images": (IMAGES, PARALLEL, {"augment": None, **SMALL}),
        "mirrored": (IMAGES, PARALLEL, {"augment": "flip", **SMALL}),
        "shifted": (IMAGES, PARALLEL, {"augment": "both", **SMALL}),
        "numbers": (IMAGES, NUMBERS, {"augment": "flip", **SMALL}),
        "series": (series, PARALLEL, {"model": "series", "n_filters": 128, "random_state": 0}),
        "table": (WIDE, WIDE_CLASSES, {"random_state": 0}),
        "table of numbers": (WIDE, WIDE_CLASSES + 0.5, {"random_state": 0, "task": "regression"}),
    }
    return {
        name: (fastelm.fit(X[TRAIN], y[TRAIN], **params), X, y)
        for name, (X, y, params) in jobs.items()
    }


@pytest.fixture(
    params=["images", "mirrored", "shifted", "numbers", "series", "table", "table of numbers"]
)
def case(request, cases):
    return cases[request.param]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def test_prototypes_clearly_beat_one_solve(case):
    model, X, y = case
    plain = {"max_stages": 0} if X.ndim > 2 else {"n_neurons": 512, "n_rules": 0}
    one_solve = clone(model).set_params(**plain).fit(X[TRAIN], y[TRAIN])
    assert has_prototypes(model)
    assert not has_prototypes(one_solve)
    assert 1 - model.score(X[TEST], y[TEST]) < 0.8 * (1 - one_solve.score(X[TEST], y[TEST]))
    assert any("prototypes" in record["stage"] for record in model.history_)


def test_it_is_a_linear_read_out_of_its_features(case):
    model, X, _ = case
    linear = model.features_.transform(X[:50]) @ model.coef_.T + model.intercept_
    expected = scores(model, X[:50])
    assert_allclose(
        linear.reshape(expected.shape) / expected.std(0), expected / expected.std(0), atol=1e-5
    )
    assert_allclose(scores(model, X[7:8]), expected[7:8], rtol=1e-9)


def test_a_seed_gives_one_model_whatever_the_threads_and_the_free_memory(case, monkeypatch):
    model, X, y = case
    monkeypatch.setattr(memory, "free_memory", lambda: 1 << 29)
    again = clone(model).set_params(n_jobs=1).fit(X[TRAIN], y[TRAIN])
    assert_allclose(scores(again, X[TEST]), scores(model, X[TEST]), rtol=1e-6)


def test_it_is_saved_whole(case):
    model, X, y = case
    model.save(file := io.BytesIO(), statistics=True)
    learned = copy.deepcopy(model).partial_fit(X[-30:], y[: len(X)][-30:])
    for back in (fastelm.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))):
        assert_array_equal(scores(back, X[TEST]), scores(model, X[TEST]))
        assert_array_equal(back.partial_fit(X[-30:], y[: len(X)][-30:]).coef_, learned.coef_)


@pytest.mark.parametrize("name", ["images", "mirrored", "numbers", "table", "table of numbers"])
def test_onnx_agrees(cases, name):
    """A code on the edge between two values may go either way, which moves a score a little."""
    model, X, _ = cases[name]
    for exported, expected in (
        (model, scores(model, X[:200])),
        (model.features_, model.features_.transform(X[:200])),
    ):
        session = onnxruntime.InferenceSession(exported.to_onnx(X.dtype).SerializeToString())
        errors = np.abs(session.run(None, {"X": X[:200]})[-1] - expected) / expected.std()
        assert np.median(errors) < 1e-5
        assert errors.mean() < 1e-3


def test_a_model_that_saw_mirror_images_answers_alike_for_both(cases):
    model = cases["mirrored"][0]
    assert_allclose(scores(model, IMAGES[:50, :, ::-1]), scores(model, IMAGES[:50]), rtol=1e-9)


@pytest.mark.parametrize("name", ["images", "mirrored", "series", "table"])
def test_probabilities_are_calibrated(cases, name):
    model, X, y = cases[name]
    chances = model.predict_proba(X[TEST])
    assert abs(chances.max(axis=1).mean() - model.score(X[TEST], y[TEST])) < 0.04
    assert log_loss(y[TEST], chances) < log_loss(y[TEST], chances * 0 + chances.mean(axis=0)) * 0.7


def test_intervals_cover(rng):
    images, upright = bars(14_000)
    y = (upright[:, 0] == upright[:, 1]) + rng.normal(0, 0.1, 14_000)
    model = fastelm.fit(images[:10_000], y[:10_000], augment="flip", **SMALL)
    low, high = model.predict_interval(images[10_000:])
    assert has_prototypes(model)
    assert_allclose(np.mean((low <= y[10_000:]) & (y[10_000:] <= high)), 0.9, atol=0.03)


def test_the_gradient_is_that_of_the_predictions(cases):
    model, X, _ = cases["table of numbers"]
    slopes = model.gradient(X[:100])
    move = slopes / np.linalg.norm(slopes, axis=1, keepdims=True) * 3
    rise = (model.predict(X[:100] + move) - model.predict(X[:100] - move)) / 2
    assert_allclose(np.median(rise / np.sum(slopes * move, axis=1)), 1, atol=0.1)


def test_more_rows_do_no_harm_and_rows_of_no_weight_do_nothing(case):
    model, X, y = case
    more, rest, before = slice(2000, 2400), slice(2400, 3000), model.coef_
    learner = copy.deepcopy(model).partial_fit(X[more], y[more], sample_weight=np.zeros(400))
    assert_array_equal(learner.coef_, before)
    learner.partial_fit(X[2000:2001], y[2000:2001]).partial_fit(X[more], y[more])
    assert not np.array_equal(learner.coef_, before)
    assert learner.score(X[rest], y[rest]) > model.score(X[rest], y[rest]) - 0.02
    with pytest.warns(UserWarning, match="prototypes cannot forget"):
        learner.forget(X[more], y[more])
    assert learner.merge(model).score(X[rest], y[rest]) > model.score(X[rest], y[rest]) - 0.02


def test_it_learns_a_new_class():
    dotted = IMAGES[3000:3600].copy()
    dotted[:, ::2, ::2] = 255
    rows, labels = np.concatenate([dotted[:400], IMAGES[3600:]]), np.r_[[2] * 400, PARALLEL[3600:]]
    model = fastelm.fit(IMAGES[TRAIN], PARALLEL[TRAIN] * 1, augment=None, **SMALL)
    before = model.score(IMAGES[TEST], PARALLEL[TEST] * 1)
    model.partial_fit(rows, labels)
    assert np.mean(model.predict(dotted[400:]) == 2) > 0.9
    assert model.score(IMAGES[TEST], PARALLEL[TEST] * 1) > before - 0.03


@pytest.mark.parametrize("weights", ["few levels", "many levels"])
def test_weights_decide_between_rows_that_disagree(rng, weights):
    is_wrong = np.arange(3000) % 2 == 1
    weights = np.where(is_wrong, 0.02, 1) * (
        1 if weights == "few levels" else rng.uniform(1, 2, 3000)
    )
    y = PARALLEL[:3000] ^ is_wrong
    model = fastelm.fit(IMAGES[:3000], y, sample_weight=weights, augment=None, **SMALL)
    assert model.score(IMAGES[3000:], PARALLEL[3000:]) > 0.85


def test_validation_rows_teach_in_the_end(cases):
    """Wrong labels that only the last rows have are learned, though those are held out."""
    y = PARALLEL[TRAIN] ^ (np.arange(2000) >= 1950)
    model = fastelm.fit(IMAGES[TRAIN], y, validation="time", augment=None, **SMALL)
    signs = np.where(y[1950:], 1, -1)
    unseen = scores(cases["images"][0], IMAGES[TEST]) * np.where(PARALLEL[TEST], -1, 1)
    assert np.mean(signs * scores(model, IMAGES[1950:2000])) > unseen.mean() + 0.2


def test_noise_gets_no_confident_model(rng):
    model = fastelm.fit(IMAGES[TRAIN], rng.random(2000) < 0.5, augment=None, **SMALL)
    assert np.abs(model.predict_proba(IMAGES[TEST]) - 0.5).mean() < 0.05


@pytest.mark.filterwarnings("ignore:The features are constant")
@pytest.mark.parametrize("kind", ["blank", "two images", "one class", "constant", "multilabel"])
def test_degenerate_rows(kind):
    X, y = {
        "blank": (0 * IMAGES[TRAIN], PARALLEL[TRAIN]),
        "two images": (IMAGES[np.arange(2000) % 2], np.arange(2000) % 2 == 0),
        "one class": (IMAGES[TRAIN], np.ones(2000, bool)),
        "constant": (IMAGES[TRAIN], np.full(2000, 0.5)),
        "multilabel": (IMAGES[TRAIN], np.c_[PARALLEL, UPRIGHT][TRAIN]),
    }[kind]
    model = fastelm.fit(X, y, **SMALL)
    assert np.mean(model.predict(X) == y) > (0.45 if kind == "blank" else 0.9)


@pytest.mark.parametrize("limit", ["auto", "24MiB"])
def test_each_image_is_convolved_once(monkeypatch, limit):
    counts, encode = [], Convolution.encode

    def counted(block, backend, x, out):
        counts.append(len(x) * (block.precision == "int8"))
        return encode(block, backend, x, out)

    monkeypatch.setattr(Convolution, "encode", counted)
    images, upright = bars(24_000)
    y = upright[:, 0] == upright[:, 1]
    model = fastelm.fit(images, y, augment=None, memory_limit=limit, effort="quick", **SMALL)
    assert has_prototypes(model)
    # A few more show that the features vary, and under a limit the stages take a sample.
    assert 0.9 * len(images) < sum(counts) <= len(images) + 8


@pytest.mark.parametrize(
    "setting",
    [{"alpha": 1.0}, {"keep_statistics": True}, {"solver": "cholesky"}, {"max_stages": 0}],
)
def test_settings_that_speak_of_one_solve_get_one(setting):
    model = fastelm.fit(IMAGES[TRAIN], PARALLEL[TRAIN], augment=None, **SMALL, **setting)
    assert [record["stage"] for record in model.history_] == ["one solve"]


def test_max_stages_is_a_limit():
    model = fastelm.fit(IMAGES[TRAIN], PARALLEL[TRAIN], augment=None, max_stages=1, **SMALL)
    assert len(model.history_) == 2
    with pytest.raises(ValueError, match="max_stages"):
        fastelm.fit(IMAGES[TRAIN], PARALLEL[TRAIN], max_stages=-1)


def test_with_no_time_it_takes_few_filters_no_views_and_no_stages(monkeypatch):
    monkeypatch.setattr(Clock, "elapsed", 100.0)
    model = fastelm.fit(IMAGES[TRAIN], UPRIGHT[TRAIN, 0], effort="thorough", time_limit=1)
    assert model.augment_ is None
    assert model.coef_.shape[1] < 512
    assert model.score(IMAGES[TEST], UPRIGHT[TEST, 0]) > 0.9


@pytest.mark.parametrize("truth", ["steps", "one direction"])
def test_a_wide_table_that_suits_other_branches_gets_those(rng, truth):
    X = rng.standard_normal((4000, 130))
    along = X.sum(axis=1) / 130**0.5
    y = along + (2.0 * (X[:, 0] > 0) * (X[:, 1] > 0) if truth == "steps" else np.sin(2 * along))
    model = fastelm.fit(X[:3500], y[:3500], random_state=0)
    assert not has_prototypes(model)
    assert model.score(X[3500:], y[3500:]) > 0.85


def test_on_each_device(device):
    tiny = {"filter_size": 3, "pool_size": 4, "pool_stride": 6, "n_filters": 8, "random_state": 0}
    images, y = IMAGES[:1600, :, 2:10], PARALLEL[:1600]
    model = fastelm.fit(images, y, augment=None, max_stages=1, memory_limit="8MiB", **tiny)
    on_cpu = copy.deepcopy(model).set_params(device="cpu")
    assert has_prototypes(model)
    assert_allclose(scores(model, images[:40]), scores(on_cpu, images[:40]), atol=1e-6)
    assert model.score(images[:400], y[:400]) > 0.65


def test_a_layer_whose_gram_matrix_is_past_the_limit_gets_one_solve():
    images, upright = bars(5000)
    model = fastelm.fit(images, upright[:, 0], n_filters=256, augment=None, memory_limit="64MiB")
    assert [record["stage"] for record in model.history_] == ["one solve"]
    assert model.score(IMAGES[TEST], UPRIGHT[TEST, 0]) > 0.95
