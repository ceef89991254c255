"""Time zones. A column of zoned times is read on one zone's clock, however they are written."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from ..._types import Array

_EPOCH = datetime(1970, 1, 1)
_CONVERTIBLE_RANGE = -6e10, 2.5e11  # seconds: well within the years 1 to 9999
_OFFSET_STEP = 900  # seconds: zones change their offsets only on a quarter of an hour
# Many zones agree over a few years. Of those, these are the likeliest to be meant.
_LARGE_ZONES = (
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "Australia/Sydney",
)


def local_seconds(moment: datetime, zone: str | None) -> float:
    """Return seconds since 1970 as a clock in the zone shows them; with none, the moment's own."""
    if moment.tzinfo is not None and zone and _can_convert(moment):
        moment = moment.astimezone(find_zone(zone))
    if moment.tzinfo is None and 1 <= moment.year <= 9999:  # pandas' own arithmetic is far slower
        return datetime.__sub__(moment, _EPOCH).total_seconds()
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds()


def in_zone(utc: Array, zone: str) -> Array:
    """Convert seconds since 1970 in UTC to seconds as a clock in the zone shows them."""
    steps, step_of_row = np.unique(
        np.nan_to_num(utc).clip(*_CONVERTIBLE_RANGE) // _OFFSET_STEP, return_inverse=True
    )
    clock = find_zone(zone)
    epoch = _EPOCH.replace(tzinfo=UTC)
    # Not datetime.fromtimestamp, which refuses times before 1970 on Windows.
    moments = (epoch + timedelta(seconds=step * _OFFSET_STEP) for step in steps.tolist())
    offsets = [_offset(moment.astimezone(clock)).total_seconds() for moment in moments]
    return utc + np.array(offsets)[step_of_row]


def find_zone(name: str) -> tzinfo:
    """Return the zone that has this name, or raise ValueError if there is none."""
    zone = named_zone(name)
    if zone is None:
        raise ValueError(f"the time zone {name!r} is not known: convert to a named one")
    return zone


@cache
def named_zone(name: str) -> tzinfo | None:
    """Return the zone of a name such as "Europe/Oslo" or "UTC+01:00", or of a zone's file.

    Return None if the name is not known.
    """
    if name in ("UTC", "tzutc()"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC)?([+-]\d\d:?\d\d(:\d\d)?)", name):
        return datetime.strptime(offset[1], "%z").tzinfo
    try:
        return ZoneInfo(name.rpartition("zoneinfo/")[2].rstrip("')"))
    except (KeyError, OSError, ValueError):
        return None


def zone_of(moments: list[datetime]) -> tuple[str, bool]:
    """Return the name of a zone for some zoned times, and whether it has all their offsets.

    Text gives offsets and no zone. Where those vary, as in summer time, it is one that has them.
    """
    names = {str(moment.tzinfo) for moment in moments}
    if len(names) == 1:
        name = names.pop()
        if named_zone(name):
            return name, True
    moments = list(filter(_can_convert, moments)) or moments[:1]
    offsets = Counter(map(_offset, moments))
    commonest = str(timezone(offsets.most_common(1)[0][0]))
    if len(offsets) == 1:
        return commonest, True
    matching = (name for name in _zone_names() if _has_offsets(named_zone(name), moments))
    match = next(matching, None)
    return match or commonest, match is not None


def _zone_names() -> Iterable[str]:
    """Yield the names of all regional zones, with the likeliest first."""
    yield from _LARGE_ZONES
    yield from sorted(name for name in available_timezones() if "/" in name)


def _has_offsets(zone: tzinfo | None, moments: list[datetime]) -> bool:
    """Return whether a zone has, at each of these moments, the offset that the moment carries."""
    if zone is None:
        return False
    return all(_offset(moment.astimezone(zone)) == _offset(moment) for moment in moments)


def _can_convert(moment: datetime) -> bool:
    """Return whether a moment has a time in every zone, which one such as 9999-12-31 may not."""
    return datetime.min.year < moment.year < datetime.max.year


def _offset(moment: datetime) -> timedelta:
    """Return a moment's offset from UTC, which is zero if it has no zone."""
    return moment.utcoffset() or timedelta()
