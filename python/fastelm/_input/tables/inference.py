"""Tells each column's kind from its cells, and warns wherever that reading may not be meant."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date, time, timedelta
from itertools import islice
from typing import Any

import numpy as np

from ..._settings.memory import MemoryLimit
from ..._types import Index
from ..sampling import sample_rows
from .cells import NUMBERS, as_datetime, as_level, is_missing, loosely
from .columns import Category, Column, Date, Duration, Number, Text, as_list
from .cycles import DAY, covered_cycles
from .frames import Cells, Coded, Declared, Frame, Instants, Names
from .zones import zone_of

MAX_INDICATORS = 64  # of a column, since each is an input
_MAX_LEVELS = 1 << 17  # that are counted at once: as Python strings they take 16 MiB
# For a level while it is counted; and twice what it takes with its target means, to leave room.
_COUNTED_BYTES, _KEPT_BYTES = 320, 1024
_SAMPLED_ROWS = 4096
_PROBED = 24  # different cells, which must nearly all be of a kind before the rest are tried
_MAX_WORDS = 8  # different ones among numbers or dates: with more, it is not a few markers
_FEW_LEVELS = 16  # such as "36 months": as categories they lose nothing
_MIN_WORDS = 2.5  # in a cell, on average: a name or an identifier has fewer
_MIN_NEW_TEXTS = 0.1  # of the rows, whose text comes once: a category would know nothing of those
# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{2}|(?<![\w-])[^\W\d_]{2,}(?![\w-])")
_DATES: tuple[str, ...] = ("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m")
_DATES += ("%d %b %Y", "%d %B %Y", "%d-%b-%Y")
_DATES += ("%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")
_DATES += tuple(
    mark.join((*order, year))
    for year in ("%Y", "%y")
    for mark in "/.-"
    for order in (("%d", "%m"), ("%m", "%d"))
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DECORATED = re.compile(r"\W{0,4}\d[\d.,'’\s]*(?:\W{0,2}[^\W\d]{1,7}[23²³]?(?:/\w{1,3})?)?\W{0,2}")
_CODE, _FRACTION = re.compile(r"[A-Za-z]{1,3}-?\d[\w.-]*"), re.compile(r"\d+\.\d+")
_DATE_LIKE = re.compile(r"\d+[-/.]\d+[-/.]\d|\d:\d\d|[a-z]{3}.{0,9}\b(19|20)\d\d\b", re.I)


class UnreadableColumnError(ValueError, TypeError):
    """scikit-learn expects the second."""


def infer_columns(
    frame: Frame, names: Names, pieces: Iterable[Index], memory: MemoryLimit, *, reads_text: bool
) -> tuple[tuple[Column, ...], list[bool]]:
    """Each column's kind, and whether it has gaps. A sample tells the kind, and a pass over the
    pieces finds its levels, its stray words or its span."""
    sample = frame.take(sample_rows(frame.shape[0], _SAMPLED_ROWS))
    surveys = [_survey_for(name, sample[j], frame.declared(j)) for j, name in enumerate(names)]
    counts = np.zeros(len(names), int)
    for index in pieces:
        for j, (survey, cells) in enumerate(zip(surveys, frame.take(index), strict=True)):
            survey.add(cells)
            if isinstance(survey, _LevelSurvey):
                counts[j] = survey.n_levels
                memory.require(_COUNTED_BYTES * counts.sum(), f"Counting {counts.sum():,} levels")
    n_kept = sum(survey.n_repeated for survey in surveys if isinstance(survey, _LevelSurvey))
    memory.require(_KEPT_BYTES * n_kept, f"A table with {n_kept:,} levels")
    kinds = tuple(
        Text()
        if reads_text and isinstance(survey, _LevelSurvey) and survey.is_free_text
        else survey.result()
        for survey in surveys
    )
    return kinds, [survey.gaps for survey in surveys]


class _ValueSurvey:
    def __init__(self, name: Any, kind: Number) -> None:
        self._name, self._kind, self.gaps = name, kind, False
        self._words: dict[str, None] = {}
        self._low, self._high = math.inf, -math.inf
        self._times_of_day: set[float] = set()

    def add(self, cells: Cells) -> None:
        if isinstance(cells, list | Coded):
            values = np.array([self._value(cell) for cell in counted(self._name, cells)])
        else:
            values = np.asarray(self._kind.values(cells, set()), np.float64)
        self.gaps |= bool((missing := np.isnan(values)).any())
        if isinstance(self._kind, Date) and len(known := values[~missing]):
            self._low, self._high = min(self._low, known.min()), max(self._high, known.max())
            self._times_of_day.update(np.unique(known % DAY)[:3].tolist())

    def result(self) -> Column:
        kind = replace(self._kind, words=tuple(sorted(self._words)))
        if kind.words:
            _warn(self._name, f"is read as {kind.describe()}")
        if not isinstance(kind, Date):
            return kind
        if self._low > self._high:
            return kind
        days, has_times = (self._high - self._low) / DAY, len(self._times_of_day) > 1
        cycles = covered_cycles(days, has_times_of_day=has_times)
        return replace(kind, cycles=cycles, span=(float(self._low), float(self._high)))

    def _value(self, cell: Any) -> float:
        try:
            return math.nan if is_missing(cell) else self._kind.parse(cell)
        except ValueError:
            self._words[str(cell)] = None
            if len(self._words) > _SAMPLED_ROWS:
                mixture = f"mixes {self._kind.holds} with much else, such as {cell!r}"
                raise ValueError(f"column {self._name!r} {mixture}") from None
            return math.nan


class _LevelSurvey:
    def __init__(
        self, name: Any, declared: Declared, doubt: str | None = None, numbered: bool = False
    ) -> None:
        self._name, self._declared, self._doubt, self._numbered = name, declared, doubt, numbered
        self._counts: Counter[str] = Counter()
        self._rows, self.gaps = 0, False

    @property
    def n_levels(self) -> int:
        return len(self._counts)

    @property
    def n_repeated(self) -> int:
        return sum(count > 1 for count in self._counts.values())

    @property
    def is_free_text(self) -> bool:
        """Whether its cells are phrases, too many of which are new for categories to do."""
        if self._doubt or self._declared.order or self.n_levels <= MAX_INDICATORS:
            return False
        some = list(islice(self._counts, _PROBED))
        n_words = sum(len(_WORD.findall(level)) for level in some)
        is_often_new = self.n_levels - self.n_repeated > _MIN_NEW_TEXTS * self._rows
        return n_words >= _MIN_WORDS * len(some) and (
            is_often_new or self.n_levels >= _MAX_LEVELS // 2
        )

    def add(self, cells: Cells) -> None:
        for cell, count in counted(self._name, cells).items():
            if is_missing(cell) or not (level := as_level(cell)).strip():
                self.gaps = True
            else:
                self._counts[level] += count
                self._rows += count
        if len(self._counts) > _MAX_LEVELS:
            self._counts = Counter(dict(self._counts.most_common(_MAX_LEVELS // 2)))

    def result(self) -> Column:
        counts, declared = self._counts, self._declared
        # In a column of many values, one that comes once can teach nothing.
        few = len(counts) <= min(MAX_INDICATORS, self._rows / (1 if declared.categorical else 2))
        kept = [level for level, count in counts.items() if few or count > 1]
        kept.sort(key=lambda level: (-counts[level], level))
        rare = 1 - sum(map(counts.__getitem__, kept)) / self._rows if self._rows else 1.0
        # Of too many, the commonest come first, so that target means can replace the later ones.
        shown = sorted(kept) if len(kept) <= MAX_INDICATORS else kept[:MAX_INDICATORS]
        order = list(map(as_level, declared.order))
        if self._numbered and all(level.strip().isdecimal() for level in counts):
            order = sorted(counts, key=int)
        ranks = {level: rank for rank, level in enumerate(order)}
        levels = tuple(dict.fromkeys([*shown, *kept, *ranks]))
        if doubt := self._doubt or self._doubt_of(rare):
            _warn(self._name, doubt)
        return Category(levels, len(shown), tuple(ranks[v] for v in levels if ranks), rare=rare)

    def _doubt_of(self, rare: float) -> str | None:
        if rare > 0.5 and len(self._counts) > _FEW_LEVELS and not self._declared.order:
            return (
                f"looks like an identifier or free text: {rare:.0%} of its values come only once, "
                "and are ignored. Drop it, or turn it into features"
            )
        first: dict[str, str] = {}
        for level in self._counts:
            if first.setdefault(key := loosely(level), level) != level:
                return (
                    f"has levels that differ only by case or spaces, such as {first[key]!r} and "
                    f"{level!r}. They are kept apart: tidy them if they are one"
                )
        return None


def _survey_for(name: Any, cells: Cells, declared: Declared) -> _ValueSurvey | _LevelSurvey:
    if declared.categorical:
        return _LevelSurvey(name, declared)
    if isinstance(cells, Instants):
        return _ValueSurvey(name, Date(zone=cells.zone))
    if not isinstance(cells, list | Coded):
        return _ValueSurvey(name, {"m": Duration(), "M": Date()}.get(cells.dtype.kind, Number()))
    counts = counted(name, cells)
    known = [cell for cell in counts if not is_missing(cell)]
    if odd := [cell for cell in known if not _is_readable(cell)]:
        raise _unreadable(name, odd[0])
    if not known:  # a sample cannot tell, and categories can hold anything
        return _LevelSurvey(name, declared)
    texts = [cell.strip() for cell in known if isinstance(cell, str)]
    if doubt := _why_codes(texts, known):
        doubt = f"holds {doubt}, so it is read as categories"
        return _LevelSurvey(name, declared, f"{doubt}. Give it a numeric or categorical type")
    if _mostly(Number().parse, known):
        whole = len(texts) == len(known) and all(text.isdecimal() for text in texts)
        if whole and all(map(_is_compact_date, texts)):
            return _ValueSurvey(name, Date())
        if any(text.isdecimal() and text[0] == "0" != text for text in texts):
            doubt = "holds numbers with leading zeros, and is read as categories"
            return _LevelSurvey(name, declared, f"{doubt}. Give it a numeric or categorical type")
        if whole and 4 * len(known) <= counts.total():
            doubt = "holds whole numbers as text, which may be codes, so it is read as categories"
            doubt += " in order. Give it a numeric or categorical type"
            return _LevelSurvey(name, declared, doubt, numbered=True)
        return _ValueSurvey(name, Number(was_text=bool(texts)))
    if _mostly(Duration().parse, known):
        return _ValueSurvey(name, Duration())
    spellings = _spellings(known, texts)
    if len(spellings) == 1:
        return _ValueSurvey(name, Date(zone=_zone(name, known), spelling=spellings[0]))
    return _LevelSurvey(name, declared, _doubt_of_text(texts, spellings))


def _why_codes(texts: list[str], known: list[Any]) -> str | None:
    """Return why texts that are mostly numbers must be codes, if anything shows that."""
    numbers = [text for text in texts if _tried(Number().parse, text) is not None]
    others = [cell for cell in known if isinstance(cell, NUMBERS)]
    n_numbers = len(numbers) + len(others)
    if not texts or 2 * n_numbers <= len(known):
        return None
    codes = sorted(set(filter(_CODE.fullmatch, texts)) - set(numbers))
    n_whole = sum(text.isdecimal() for text in [*numbers, *map(as_level, others)])
    # One such cell among measurements is a slip.
    if len(codes) > 1 or (codes and 2 * n_whole > n_numbers):
        return f"codes such as {codes[0]!r} among its numbers"
    if len(known) <= MAX_INDICATORS:  # among many, it is one number that is written in two ways
        first: dict[float, str] = {}
        for text in map(loosely, filter(_FRACTION.fullmatch, numbers)):
            if first.setdefault(float(text), text) != text:
                return f"both {first[float(text)]!r} and {text!r}, as versions do"
    return None


def _spellings(known: list[Any], texts: list[str]) -> list[str | None]:
    """Those that read the most cells as dates, and not alike. None is ISO 8601."""
    if _mostly(as_datetime, known):
        return [None]
    if 2 * sum(bool(re.search(r"\d\d", text)) for text in texts) <= len(known):
        return []
    readings, marks = {}, set("".join(texts))
    for spelling in (day + hour for hour in _TIMES for day in _DATES):
        read = Date(spelling=spelling).parse
        if marks.issuperset(re.sub("%.| ", "", spelling)) and _mostly(read, known):
            readings[tuple(_tried(read, cell) for cell in known)] = spelling
    fewest = min((reading.count(None) for reading in readings), default=0)
    return [spelling for reading, spelling in readings.items() if reading.count(None) == fewest]


def _zone(name: Any, known: list[Any]) -> str | None:
    moments = [moment for cell in known if (moment := _tried(as_datetime, cell))]
    zoned = [moment for moment in moments if moment.tzinfo]
    if not zoned:
        return None
    zone, has_all_offsets = zone_of(zoned)
    if not has_all_offsets:
        doubt = f"has offsets that no one zone has, so all its times are read on a clock in {zone}"
        _warn(name, f"{doubt}. If local times of day matter, give them in a column of their own")
    return zone


def _is_compact_date(text: str) -> bool:
    """Whether it reads like 20240131."""
    moment = _tried(as_datetime, text) if len(text) == 8 else None
    return moment is not None and 1900 <= moment.year <= 2100


def _doubt_of_text(texts: list[str], spellings: list[str | None]) -> str | None:
    def most(test: Callable[[str], Any]) -> bool:
        return 2 * sum(bool(test(text)) for text in texts) > len(texts)

    many, example = len(texts) > _FEW_LEVELS, max(texts[:_PROBED], key=len, default="")
    if spellings:
        cause = f"dates that may be {spellings[0]} or {spellings[1]}"
    elif many and most(_DATE_LIKE.search):
        cause = "dates or times in a spelling that is not known"
    elif most(_DECORATED.fullmatch) and (many or most(re.compile(r"\d[.,]\d").search)):
        cause = "numbers with a decimal comma, separators, units or other words"
        example = next((text for text in texts if _tried(float, text) is None), example)
    else:
        return None
    return f"seems to hold {cause}, such as {example!r}. It is read as categories: convert it first"


def _mostly(read: Callable[[Any], Any], known: list[Any]) -> bool:
    """Whether all the different cells can be read, but for a few markers."""
    for cells in (known[:_PROBED], known):
        words, most = 0, min(_MAX_WORDS, len(cells) // 3)
        for cell in cells:
            if (words := words + (_tried(read, cell) is None)) > most:
                return False
    return True


def _tried(read: Callable[[Any], Any], cell: Any) -> Any:
    with suppress(ValueError):
        return read(cell)
    return None


def _is_readable(cell: Any) -> bool:
    kinds = (str, bytes, date, time, timedelta, np.datetime64, *NUMBERS)
    others = ("Period", "Interval", "UUID")
    return (isinstance(cell, kinds) and not isinstance(cell, complex)) or (
        type(cell).__name__ in others
    )


def counted(name: Any, given: Cells) -> Counter[Any]:
    """Return how often each different cell comes."""
    if isinstance(given, Coded):
        return Counter(dict(zip(given.distinct, np.bincount(given.codes).tolist(), strict=True)))
    cells = as_list(given)
    try:
        return Counter(cells)
    except TypeError:
        raise _unreadable(name, next(c for c in cells if type(c).__hash__ is None)) from None


def _unreadable(name: Any, cell: Any) -> Exception:
    return UnreadableColumnError(
        f"column {name!r} has type {type(cell).__name__}, but each cell of the argument must be a "
        "string, a date or a real number. Drop the column, or turn it into those."
    )


def _warn(name: Any, what: str) -> None:
    warnings.warn(f"Column {name!r} {what}.", stacklevel=2)
