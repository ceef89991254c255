"""A table as people have it gives what the clean one gives, or a message that names the column."""

import datetime
import io
import pickle
import warnings
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import ELMClassifier, ELMRegressor, RandomFeatures

N = 500
_rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "area": _rng.uniform(20, 2000, N).round(2),
        "city": _rng.choice(["Lyon", "Oslo", "Porto"], N),
        "sold": pd.to_datetime(_rng.integers(18_000, 19_000, N), unit="D"),
    }
)
Y = CLEAN.area / 500 + (CLEAN.city == "Oslo") + 2.0 * (CLEAN.sold.dt.day_of_week > 4)
WHEN = pd.Series(pd.to_datetime(_rng.integers(1.6e9, 1.7e9, N), unit="s"))


def inputs(fitted_on, given=None):
    """The scaled inputs."""
    features = RandomFeatures(1, direct_links=True, reorder_columns=True).fit(fitted_on)
    return features.transform(fitted_on if given is None else given)[:, 1:]


def through_csv(table, read):
    return read(io.BytesIO(table.to_csv(index=False).encode()))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y",
        "%B %d, %Y",
        "%d-%b-%Y",
    ],
)
def test_dates_as_text(read, spelling):
    table = through_csv(CLEAN.assign(sold=CLEAN.sold.dt.strftime(spelling)), read)
    assert_allclose(inputs(table), inputs(CLEAN), atol=1e-9)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("area", CLEAN.area.map(lambda v: f"{v:.2f}".replace(".", ",")), "decimal comma"),
        ("area", CLEAN.area.map("{:,.2f}".format), "separators"),
        ("area", CLEAN.area.map("${:.0f}".format), "units"),
        ("area", CLEAN.area.map("{:.1f} m²".format), "units"),
        ("area", CLEAN.area.map("{:.0f}%".format), "units"),
        ("sold", [f"0{1 + i % 9}/0{1 + i % 7}/2020" for i in range(N)], "%d/%m/%Y or %m/%d/%Y"),
        ("sold", CLEAN.sold.dt.strftime("%a %d %b '%y, %H:%M"), "spelling"),
        ("city", CLEAN.city.where(CLEAN.index % 5 > 0, CLEAN.city.str.upper()), "case or spaces"),
        ("city", [f"a note, number {i}" for i in range(N)], "identifier or free text"),
    ],
)
def test_a_doubtful_reading_is_named(read, column, values, cause):
    with pytest.warns(UserWarning, match=f"'{column}'.*{cause}"):
        inputs(through_csv(CLEAN.assign(**{column: values}), read))


@pytest.mark.parametrize("column", ["area", "sold"])
@pytest.mark.parametrize("marker", ["?", " ", "#DIV/0!", "ask Ann"])
def test_a_marker_is_a_gap(column, marker):
    known = CLEAN.index % 50 != 7
    marked = CLEAN.assign(**{column: CLEAN[column].astype(str).where(known, marker)})
    with pytest.warns(UserWarning, match=f"'{column}' is read as .* as gaps"):
        found = inputs(marked)
    assert_allclose(found, inputs(CLEAN.assign(**{column: CLEAN[column].where(known)})))


def test_a_marker_that_the_sample_misses():
    values = [str(i / 7) for i in range(100_000)]
    values[54_321] = "oops"
    with pytest.warns(UserWarning, match="oops"):
        model = RandomFeatures(1).fit(pd.DataFrame({"x": values}))
    assert model.columns_ == {"x": "numbers, with ['oops'] as gaps; gaps are marked"}


def test_stray_cells_at_prediction():
    model = ELMRegressor(20).fit(CLEAN, Y)
    with pytest.warns(UserWarning, match="'area' holds .* gaps"):
        marked = model.predict(CLEAN[:2].assign(area=["n/a", "50"]))
    assert_array_equal(marked, model.predict(CLEAN[:2].assign(area=[np.nan, 50])))
    for rows in (CLEAN, CLEAN[:1]):
        for column, value in [("area", "1,5"), ("area", WHEN[0]), ("sold", 18_000)]:
            with pytest.raises(ValueError, match=f"column '{column}'"):
                model.predict(rows.assign(**{column: [value] * len(rows)}))


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.astype("M8[ns]"),
        lambda t: t.dt.to_period("s"),
        lambda t: t.astype(str),
        lambda t: t.astype(object),
        lambda t: t.dt.tz_localize("UTC"),
        lambda t: t.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
    ],
)
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_the_unit_and_the_library_do_not_matter(form, library):
    table = pd.DataFrame({"when": form(WHEN), "wait": WHEN.diff()})
    if library != "pandas" and not isinstance(table.when.dtype, pd.PeriodDtype):
        table = pa.table(table)
        if library == "polars" and "+" not in str(table.schema[0].type):
            table = pl.from_arrow(table)
    expected = inputs(pd.DataFrame({"when": WHEN, "wait": WHEN.diff().dt.total_seconds()}))
    assert_allclose(inputs(table), expected, atol=1e-9)


def test_cycles_follow_the_calendar_of_the_training_zone():
    local = WHEN.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo")
    table, elsewhere = local.to_frame("t"), local.dt.tz_convert("Asia/Tokyo").to_frame("t")
    found = inputs(table, elsewhere)
    assert_allclose(found[:1], inputs(table, elsewhere[:1]))
    hours = local.dt.hour + local.dt.minute / 60 + local.dt.second / 3600
    places = {1: hours, 4: local.dt.day_of_week, 7: local.dt.day, 10: local.dt.day_of_year}
    for j, truth in places.items():
        assert np.corrcoef(found[:, j], truth)[0, 1] == pytest.approx(1, abs=1e-12)


def test_only_cycles_that_the_data_spans():
    days = pd.DataFrame({"day": [datetime.date(2020, 1, 1 + i) for i in range(30)]})
    assert RandomFeatures(1).fit(days).columns_ == {"day": "dates: a trend, the cycle of the week"}


def test_a_level_is_the_same_in_any_type_case_or_spacing():
    codes = CLEAN.city.map({"Lyon": 1, "Oslo": 2, "Porto": 3})
    table = CLEAN.assign(code=codes.astype("category"))
    for later in (codes, codes.astype("f"), codes.astype(float).astype(str), codes.map(Decimal)):
        given = table.assign(code=later, city=" " + table.city.str.upper())
        assert_array_equal(inputs(table, given), inputs(table))


def test_bins_keep_their_order():
    bins = pd.cut(CLEAN.area, np.arange(0, 2001, 200)).to_frame()
    assert np.corrcoef(inputs(bins)[:, -1], bins.area.cat.codes)[0, 1] == pytest.approx(1)
    assert_array_equal(
        inputs(bins, bins.mask(bins.index.to_frame().values == 0))[1:], inputs(bins)[1:]
    )


@pytest.mark.parametrize("noise", [0, 1])
def test_thousands_of_levels(rng, noise):
    shop, effects = rng.integers(2000, size=30_000), rng.standard_normal(2000)
    table, y = (
        pd.DataFrame({"shop": shop}, dtype="category"),
        effects[shop] + rng.normal(0, noise, len(shop)),
    )
    model = ELMRegressor(100, random_state=0).fit(table[:20_000], y[:20_000])
    assert model.score(table[20_000:], effects[shop[20_000:]]) > 0.98 - 0.1 * noise
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.predict(table))


def test_target_means_of_noise_teach_nothing(rng):
    table, y = (
        pd.DataFrame({"shop": rng.integers(1000, size=9000)}, dtype="category"),
        rng.normal(size=9000),
    )
    model = ELMRegressor(100, random_state=0).fit(table[:4000], y[:4000])
    low, high = model.predict_interval(table[4000:])
    assert model.score(table[4000:], y[4000:]) > -0.01
    assert np.mean((low < y[4000:]) & (y[4000:] < high)) == pytest.approx(0.9, abs=0.03)


def test_columns_are_matched_by_name_under_fit():
    model, turned = fastelm.fit(CLEAN, Y, n_neurons=30), CLEAN[["sold", "area", "city"]]
    expected = model.predict(CLEAN)
    for given in (
        turned,
        pl.from_pandas(turned),
        turned.to_dict("records"),
        dd.from_pandas(turned, 3),
    ):
        assert_allclose(np.asarray(model.predict(given)), expected)
    assert_allclose(model.predict(turned[:1]), expected[:1])
    with pytest.raises(ValueError, match="same order"):
        ELMRegressor(3).fit(CLEAN, Y).predict(turned)


def test_dask_frames_object_arrays_and_repeated_names():
    expected = ELMRegressor(30, alpha=1, random_state=0).fit(CLEAN, Y).coef_
    for table in (dd.from_pandas(CLEAN, 4), CLEAN.to_numpy(), CLEAN.set_axis(list("aab"), axis=1)):
        assert_allclose(
            ELMRegressor(30, alpha=1, random_state=0).fit(table, Y).coef_, expected, atol=1e-8
        )


def test_a_frame_that_is_read_by_the_tile():
    table, y = pd.concat([CLEAN] * 200), np.tile(Y, 200)
    whole, tiled = (
        ELMRegressor(8, alpha=1, precision="float64", memory_limit=limit, random_state=0).fit(
            table, y
        )
        for limit in ("auto", "16MiB")
    )
    assert_allclose(tiled.predict(table), whole.predict(table), atol=1e-8)


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut([1, 2, 3], 3),
        [Decimal("1.5"), Decimal(2), Decimal(3)],
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        pd.date_range("2020", periods=3, tz="Europe/Oslo"),
        pd.period_range("2020", periods=3, freq="M"),
        [(1, "a"), (1, "b"), (2, "a")],
        [b"a", b"b", b"c"],
    ],
)
def test_labels_of_any_type_survive_a_file(labels):
    y, file = pd.Series(labels).repeat(10), io.BytesIO()
    X = np.repeat(np.eye(3), 10, axis=0)
    ELMClassifier(20, random_state=0).fit(X, y).save(file)
    model = fastelm.load(file)
    assert [(type(v), v) for v in model.predict(X)] == [(type(v), v) for v in y]
    assert model.score(X, y) == 1


def test_counts_are_not_classes(rng):
    X = rng.standard_normal((5000, 2))
    with pytest.warns(UserWarning, match="guessed regression"):
        fastelm.fit(X, rng.geometric(0.1, 5000).clip(max=40) - 1, n_neurons=8)
    assert len(fastelm.fit(X, np.arange(5000) % 100, n_neurons=8).classes_) == 100


def test_an_index_in_another_order():
    with pytest.warns(UserWarning, match="X and y have the same index in different orders"):
        ELMRegressor(3).fit(CLEAN[::-1], Y)
    with warnings.catch_warnings(action="error"):
        ELMRegressor(3).fit(CLEAN[::-1], Y[::-1])


def test_images_on_another_scale(rng):
    images = rng.integers(256, size=(20, 12, 12), dtype=np.uint8)
    for learned, given in [(images, images / 255), (images / 255, images)]:
        with pytest.warns(UserWarning, match="0-255"):
            fastelm.LRFFeatures().fit(learned).transform(given)


def test_tensors_that_need_detaching(rng):
    class Tensor:
        """What PyTorch does."""

        def __init__(self, dtype, attached):
            self.dtype, self.attached, self.shape = dtype, attached, values.shape

        def detach(self):
            return Tensor(self.dtype, False)

        def float(self):
            return Tensor("torch.float32", self.attached)

        def __array__(self, dtype=None, copy=None):
            assert (self.dtype, self.attached) == ("torch.float32", False)
            return values

    values = rng.random((30, 2), np.float32)
    assert_array_equal(inputs(Tensor("torch.bfloat16", True)), inputs(values))
