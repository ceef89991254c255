"""Recognises codes, dates and numbers by how the cells of a column are spelled."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .cells import NUMBERS, as_datetime, as_level, loosely
from .columns import Date, Number

MAX_INDICATORS = 64  # of a column, since each is an input
PROBED_CELLS = 24  # different cells, which must nearly all be of a kind before the rest are tried
MAX_STRAY_WORDS = 8  # different ones among numbers or dates: with more, it is not a few markers
FEW_LEVELS = 16  # such as "36 months": as categories they lose nothing
_DATE_FORMATS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"),
    *(
        separator.join((*order, year))
        for year in ("%Y", "%y")
        for separator in "/.-"
        for order in (("%d", "%m"), ("%m", "%d"))
    ),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DECORATED_NUMBER = re.compile(
    r"\W{0,4}\d[\d.,'’\s]*(?:\W{0,2}[^\W\d]{1,7}[23²³]?(?:/\w{1,3})?)?\W{0,2}"
)
_CODE = re.compile(r"[A-Za-z]{1,3}-?\d[\w.-]*")
_FRACTION = re.compile(r"\d+\.\d+")
_DECIMAL_MARK = re.compile(r"\d[.,]\d")
_DATE_LIKE = re.compile(r"\d+[-/.]\d+[-/.]\d|\d:\d\d|[a-z]{3}.{0,9}\b(19|20)\d\d\b", re.I)


def evidence_of_codes(texts: list[str], distinct: list[Any]) -> str | None:
    """Return why texts that are mostly numbers must be codes, if anything shows that."""
    numeric_texts = [text for text in texts if parse_or_none(Number().parse, text) is not None]
    typed_numbers = [cell for cell in distinct if isinstance(cell, NUMBERS)]
    n_numbers = len(numeric_texts) + len(typed_numbers)
    if not texts or 2 * n_numbers <= len(distinct):
        return None
    codes = sorted(set(filter(_CODE.fullmatch, texts)) - set(numeric_texts))
    n_whole = sum(text.isdecimal() for text in [*numeric_texts, *map(as_level, typed_numbers)])
    # One such cell among measurements is a slip.
    if len(codes) > 1 or (codes and 2 * n_whole > n_numbers):
        return f"codes such as {codes[0]!r} among its numbers"
    if len(distinct) <= MAX_INDICATORS:  # among many, it is one number that is written in two ways
        first_spelling: dict[float, str] = {}
        for text in map(loosely, filter(_FRACTION.fullmatch, numeric_texts)):
            if first_spelling.setdefault(float(text), text) != text:
                return f"both {first_spelling[float(text)]!r} and {text!r}, as versions do"
    return None


def best_date_formats(distinct: list[Any], texts: list[str]) -> list[str | None]:
    """Return the formats that parse the most cells as dates, where None stands for ISO 8601.

    Of formats that give the same dates, only one is returned.
    """
    if parses_nearly_all(as_datetime, distinct):
        return [None]
    n_with_digits = sum(1 for text in texts if re.search(r"\d\d", text))
    if 2 * n_with_digits <= len(distinct):
        return []
    characters = set("".join(texts))
    formats_by_dates = {}
    for spelling in (day + hour for hour in _TIME_FORMATS for day in _DATE_FORMATS):
        parse = Date(spelling=spelling).parse
        separators = re.sub("%.| ", "", spelling)
        if characters.issuperset(separators) and parses_nearly_all(parse, distinct):
            dates = tuple(parse_or_none(parse, cell) for cell in distinct)
            formats_by_dates[dates] = spelling
    min_failures = min((dates.count(None) for dates in formats_by_dates), default=0)
    return [
        spelling
        for dates, spelling in formats_by_dates.items()
        if dates.count(None) == min_failures
    ]


def is_compact_date(text: str) -> bool:
    """Return whether a text is a date written like 20240131."""
    moment = parse_or_none(as_datetime, text) if len(text) == 8 else None
    return moment is not None and 1900 <= moment.year <= 2100


def warning_for_text(texts: list[str], spellings: list[str | None]) -> str | None:
    """Return a warning if texts that are read as categories look like dates or numbers.

    Return None otherwise. `spellings` are the date formats that fit them equally well, if any.
    """

    def most_match(test: Callable[[str], Any]) -> bool:
        """Return whether more than half of the texts pass a test."""
        return 2 * sum(1 for text in texts if test(text)) > len(texts)

    are_many = len(texts) > FEW_LEVELS
    example = max(texts[:PROBED_CELLS], key=len, default="")
    if spellings:
        cause = f"dates that may be {spellings[0]} or {spellings[1]}"
    elif are_many and most_match(_DATE_LIKE.search):
        cause = "dates or times in a spelling that is not known"
    elif most_match(_DECORATED_NUMBER.fullmatch) and (are_many or most_match(_DECIMAL_MARK.search)):
        cause = "numbers with a decimal comma, separators, units or other words"
        example = next((text for text in texts if parse_or_none(float, text) is None), example)
    else:
        return None
    return f"seems to hold {cause}, such as {example!r}. It is read as categories: convert it first"


def parses_nearly_all(read: Callable[[Any], Any], distinct: list[Any]) -> bool:
    """Return whether `read` accepts all the distinct cells, but for a few markers of gaps."""
    for cells in (distinct[:PROBED_CELLS], distinct):
        max_failures = min(MAX_STRAY_WORDS, len(cells) // 3)
        n_failures = 0
        for cell in cells:
            if parse_or_none(read, cell) is None:
                n_failures += 1
            if n_failures > max_failures:
                return False
    return True


def parse_or_none(read: Callable[[Any], Any], cell: Any) -> Any:
    """Return ``read(cell)``, or None if that raises ValueError."""
    with suppress(ValueError):
        return read(cell)
    return None
