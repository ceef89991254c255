"""One instant is one instant, however it is written, and the calendar is the real one."""

import datetime
import io
import zoneinfo

import dateutil.parser
import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm._input.tables import zones
from fastelm._input.tables.cycles import cycle_inputs

WHEN = pd.Series(pd.date_range("2023-01-01", periods=1500, freq="7h", tz="America/New_York"))
SPELLINGS = {
    "named": lambda when: when,
    "two offsets in text": lambda when: when.map(pd.Timestamp.isoformat),
    "dateutil offsets": lambda when: when.astype(str).map(dateutil.parser.parse),
    "dateutil file": lambda when: when.dt.tz_convert(dateutil.tz.gettz("America/New_York")),
    "UTC": lambda when: when.dt.tz_convert("UTC"),
    "UTC in text": lambda when: when.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "dateutil UTC": lambda when: when.dt.tz_convert(dateutil.tz.tzutc()),
    "the machine's": lambda when: when.dt.tz_convert(dateutil.tz.tzlocal()),
    "fixed": lambda when: when.dt.tz_convert(dateutil.tz.tzoffset(None, 19800)),
}


def features(column):
    layer = fastelm.RandomFeatures(0, direct_links=True, scale=False)
    return layer.fit(pd.DataFrame({"when": column}))


def inputs(layer, column):
    return layer.transform(pd.DataFrame({"when": column}))


@pytest.mark.parametrize("fitted", SPELLINGS)
def test_every_spelling_of_an_instant_is_read_alike(fitted):
    layer = features(SPELLINGS[fitted](WHEN))
    layer.save(file := io.BytesIO())
    layer, expected = fastelm.load(file), inputs(layer, WHEN)
    for spell in SPELLINGS.values():
        assert_array_equal(inputs(layer, spell(WHEN)), expected)
        assert_array_equal(inputs(layer, spell(WHEN[700:701])), expected[700:701])
    assert_array_equal(layer.transform(pl.from_pandas(WHEN.to_frame("when"))), expected)


@pytest.mark.parametrize("spelling", ["two offsets in text", "dateutil offsets"])
def test_offsets_with_summer_time_keep_the_local_hour(spelling):
    later = WHEN + pd.Timedelta(days=1000)
    found = inputs(features(SPELLINGS[spelling](WHEN)), later.dt.tz_convert("UTC"))
    assert_allclose(24 * found[:, 1], later.dt.hour)


def test_offsets_of_many_places_are_read_on_one_clock():
    texts = [t.tz_convert(("Asia/Tokyo", "UTC", "UTC")[i % 3]).isoformat() for i, t in WHEN.items()]
    with pytest.warns(UserWarning, match="'when' has offsets that no one zone has"):
        layer = features(texts)
    assert_array_equal(inputs(layer, texts), inputs(layer, WHEN))


def test_naive_and_zoned_times_do_not_mix_in_silence():
    naive = WHEN.dt.tz_localize(None)
    for given in (WHEN, WHEN[:1], WHEN.astype(str)):
        with pytest.warns(UserWarning, match="'when' has times with a zone"):
            inputs(features(naive), given)
    for given in (naive, naive[:1], naive.astype(str)):
        with pytest.warns(UserWarning, match="'when' has times with no zone.*New_York"):
            inputs(features(WHEN), given)
    with pytest.warns(UserWarning, match="'when' has times with no zone"):
        features([*WHEN[:700].astype(str), *naive[700:].astype(str)])


def test_zoned_times_before_1970():
    early = pd.Series(pd.date_range("1931-01-01", periods=900, freq="11h", tz="Europe/London"))
    assert_allclose(24 * inputs(features(early), early)[:, 1], early.dt.hour)


def test_utc_and_offsets_need_no_zone_database(monkeypatch):
    def missing(name):
        raise zoneinfo.ZoneInfoNotFoundError(name)

    monkeypatch.setattr(zones, "ZoneInfo", missing)
    monkeypatch.setattr(zones, "named_zone", zones.named_zone.__wrapped__)
    utc, texts = WHEN.dt.tz_convert("UTC"), WHEN.map(pd.Timestamp.isoformat)
    assert_allclose(24 * inputs(features(utc), texts)[:, 1], utc.dt.hour)
    with pytest.warns(UserWarning, match="no one zone"):
        layer = features(texts)
    assert_array_equal(inputs(layer, utc), inputs(layer, texts))


def test_the_day_of_the_month_is_the_calendars():
    days = pd.date_range("1901-01-01", "2099-12-31")
    seconds = (days - pd.Timestamp(0)).total_seconds().to_numpy()
    place, sine, _ = cycle_inputs("month", seconds, np.floor, np.sin)
    assert_allclose(31 * place + 1, days.day)
    assert_allclose(sine, np.sin(2 * np.pi * (days.day - 1) / days.days_in_month), atol=1e-4)


def test_eight_digits_of_text_are_a_date():
    days = [datetime.date(2021, 1, 1) + datetime.timedelta(i) for i in range(500)]
    texts = [day.strftime("%Y%m%d") for day in days]
    assert_array_equal(inputs(features(texts), texts), inputs(features(days), days))
    assert features([str(10_000_000 + 7919 * i) for i in range(500)]).columns_["when"] == "numbers"
