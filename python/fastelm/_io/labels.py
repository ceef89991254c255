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
    """Return a constructor of the pandas class of this name, which imports pandas when called."""
    return lambda *arguments: getattr(import_module("pandas"), name)(*arguments)


def _write_datetime(moment: Any) -> list[Any]:
    """Return a datetime's ISO text and the name of its time zone, which is None if it has none."""
    return [moment.isoformat(), moment.tzinfo and str(moment.tzinfo)]


def _read_datetime(text: str, zone: str | None) -> datetime.datetime:
    """Return the datetime of this ISO text, in the named time zone if there is one."""
    moment = datetime.datetime.fromisoformat(text)
    return moment.astimezone(find_zone(zone)) if zone else moment


# By the type's name: a function from a label to its arguments, and one from those to the label.
_TYPES: dict[str, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "bytes": (lambda label: [label.hex()], bytes.fromhex),
    "Decimal": (lambda label: [str(label)], Decimal),
    "Fraction": (lambda label: [label.numerator, label.denominator], Fraction),
    "UUID": (lambda label: [label.hex], UUID),
    "date": (lambda label: [label.isoformat()], datetime.date.fromisoformat),
    "time": (lambda label: [label.isoformat()], datetime.time.fromisoformat),
    "datetime": (_write_datetime, _read_datetime),
    "timedelta": (lambda span: [span.days, span.seconds, span.microseconds], datetime.timedelta),
    "Timestamp": (
        _write_datetime,
        lambda *parts: _from_pandas("Timestamp")(_read_datetime(*parts)),
    ),
    "Timedelta": (lambda label: [label.value], _from_pandas("Timedelta")),
    "Period": (lambda label: [str(label.start_time), label.freqstr], _from_pandas("Period")),
    "Interval": (lambda label: [label.left, label.right, label.closed], _from_pandas("Interval")),
}


def write_label(label: Any) -> list[Any] | None:
    """Return the name of the label's type and its arguments, or None if the type is unsupported."""
    name = type(label).__name__
    if name not in _TYPES:
        return None
    to_arguments, _ = _TYPES[name]
    return [name, *to_arguments(label)]


def read_label(name: str, *arguments: Any) -> Any:
    """Return the label that `write_label` gave this type name and these arguments for."""
    _, from_arguments = _TYPES[name]
    return from_arguments(*arguments)
