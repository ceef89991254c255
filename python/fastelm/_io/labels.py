"""Labels that JSON has no type for, as the name of their type and its arguments."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any
from uuid import UUID

from .._input.tables.zones import find_zone


def _from_pandas(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module("pandas"), name)(*arguments)


def _with_zone(moment: Any) -> list[Any]:
    return [moment.isoformat(), moment.tzinfo and str(moment.tzinfo)]


def _datetime(text: str, zone: str | None) -> datetime.datetime:
    moment = datetime.datetime.fromisoformat(text)
    return moment.astimezone(find_zone(zone)) if zone else moment


# By the name of the type: its arguments, and what makes it of them.
_TYPES: dict[str, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "bytes": (lambda label: [label.hex()], bytes.fromhex),
    "Decimal": (lambda label: [str(label)], Decimal),
    "Fraction": (lambda label: [label.numerator, label.denominator], Fraction),
    "UUID": (lambda label: [label.hex], UUID),
    "date": (lambda label: [label.isoformat()], datetime.date.fromisoformat),
    "time": (lambda label: [label.isoformat()], datetime.time.fromisoformat),
    "datetime": (_with_zone, _datetime),
    "timedelta": (lambda d: [d.days, d.seconds, d.microseconds], datetime.timedelta),
    "Timestamp": (_with_zone, lambda *parts: _from_pandas("Timestamp")(_datetime(*parts))),
    "Timedelta": (lambda label: [label.value], _from_pandas("Timedelta")),
    "Period": (lambda label: [str(label.start_time), label.freqstr], _from_pandas("Period")),
    "Interval": (lambda label: [label.left, label.right, label.closed], _from_pandas("Interval")),
}


def write_label(label: Any) -> list[Any] | None:
    """None if its type is not one of those above."""
    name = type(label).__name__
    return [name, *_TYPES[name][0](label)] if name in _TYPES else None


def read_label(name: str, *arguments: Any) -> Any:
    return _TYPES[name][1](*arguments)
