"""A date's place in the day, week, month and year, by arithmetic that an ONNX graph can do.

It is that of csrc/input/calendar.h. Every fourth year counts as a leap year, so outside 1901 to
2099 a place is a few days out.
"""

import math
from collections.abc import Callable
from typing import Any

DAY = 86_400  # seconds
CYCLES = ("day", "week", "month", "year")
# A cycle counts once it has come round again, so that it is not just the trend.
MIN_DAYS = {"day": 1.001, "week": 8, "month": 62, "year": 400}
_DAYS_IN_FOUR_YEARS = 1461
_DAYS_FROM_MARCH_1968_TO_1970 = 671

Function = Callable[..., Any]


def covered_cycles(days: float, *, has_times_of_day: bool) -> tuple[str, ...]:
    """Return the cycles that can be learned from dates which span so many days."""
    cycles = CYCLES if has_times_of_day else CYCLES[1:]
    return tuple(cycle for cycle in cycles if days >= MIN_DAYS[cycle])


def cycle_inputs(cycle: str, seconds: Any, floor: Function, sin: Function) -> list[Any]:
    """Return the place in a cycle, from 0 to 1, and its sine and cosine."""
    days = floor(seconds / DAY)
    if cycle == "day":
        place = phase = (seconds - days * DAY) / DAY
    elif cycle == "week":  # from Monday
        place = phase = (days + 3 - floor((days + 3) / 7) * 7) / 7
    elif cycle == "month":  # so that both the 15th and the last day are alike in every month
        day, length = _day_of_month(days, floor)
        place, phase = day / 31, day / length
    else:  # 1969 began four years that end with a leap day
        place = phase = _day_of_year(days + 365, floor)[0] / 366
    # Rounded, or a rule could split two sines that differ only in their last bits.
    waves = (sin((phase + lead) * math.tau) for lead in (0, 0.25))
    return [place, *(floor(wave * 2**16 + 0.5) / 2**16 for wave in waves)]


def _day_of_year(days: Any, floor: Function) -> tuple[Any, Any]:
    """Return the day of the year and the year, from 0, within four years whose last is long."""
    day = days - floor(days / _DAYS_IN_FOUR_YEARS) * _DAYS_IN_FOUR_YEARS
    year = floor(day / 365) - floor(day / (_DAYS_IN_FOUR_YEARS - 1))
    return day - year * 365, year


def _day_of_month(days: Any, floor: Function) -> tuple[Any, Any]:
    """Return the day of the month, from 0, and that month's length.

    From March, every five months have 153 days. February comes last, and is cut short.
    """
    day, year = _day_of_year(days + _DAYS_FROM_MARCH_1968_TO_1970, floor)
    month = floor((day * 5 + 2) / 153)
    start = floor((month * 153 + 2) / 5)
    end = floor((month * 153 + 155) / 5)
    # These flags are 0 or 1, since a graph cannot branch.
    is_february = floor(month / 11)
    is_leap = floor(year / 3)
    return day - start, end - start + is_february * (is_leap - 2)
