"""Tells each column's kind from its cells, and warns wherever that reading may not be meant."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable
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
from .spellings import (
    FEW_LEVELS,
    MAX_INDICATORS,
    PROBED_CELLS,
    best_date_formats,
    evidence_of_codes,
    is_compact_date,
    parse_or_none,
    parses_nearly_all,
    warning_for_text,
)
from .zones import zone_of

_MAX_LEVELS = 1 << 17  # that are counted at once: as Python strings they take 16 MiB
_BYTES_PER_COUNTED_LEVEL = 320
_BYTES_PER_KEPT_LEVEL = 1024  # twice what a level takes with its target means, to leave room
_SAMPLED_ROWS = 4096  # from which the kind of a column is inferred
_MIN_WORDS_PER_CELL = 2.5  # in a cell, on average: a name or an identifier has fewer
_MIN_UNIQUE_TEXT_SHARE = 0.1  # of the rows: a category knows nothing of a text that comes once
# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{2}|(?<![\w-])[^\W\d_]{2,}(?![\w-])")


class UnreadableColumnError(ValueError, TypeError):
    """Raised for a cell of an unsupported type, for which scikit-learn expects a TypeError."""


def infer_columns(
    frame: Frame, names: Names, pieces: Iterable[Index], memory: MemoryLimit, *, reads_text: bool
) -> tuple[tuple[Column, ...], list[bool]]:
    """Return each column's kind, and whether it has gaps.

    A sample tells the kind, and a pass over the pieces finds its levels, its stray words or its
    span.
    """
    sample = frame.take(sample_rows(frame.shape[0], _SAMPLED_ROWS))
    surveys = [_survey_for(name, sample[j], frame.declared(j)) for j, name in enumerate(names)]
    level_counts = np.zeros(len(names), int)
    for index in pieces:
        for j, (survey, cells) in enumerate(zip(surveys, frame.take(index), strict=True)):
            survey.add(cells)
            if isinstance(survey, _LevelSurvey):
                level_counts[j] = survey.n_levels
                n_levels = level_counts.sum()
                memory.require(_BYTES_PER_COUNTED_LEVEL * n_levels, f"Counting {n_levels:,} levels")
    n_kept = sum(survey.n_repeated for survey in surveys if isinstance(survey, _LevelSurvey))
    memory.require(_BYTES_PER_KEPT_LEVEL * n_kept, f"A table with {n_kept:,} levels")
    kinds: list[Column] = []
    for survey in surveys:
        if reads_text and isinstance(survey, _LevelSurvey) and survey.is_free_text:
            kinds.append(Text())
        else:
            kinds.append(survey.result())
    return tuple(kinds), [survey.gaps for survey in surveys]


class _ValueSurvey:
    """Collects the gaps, stray words and span of a column of numbers, durations or dates."""

    def __init__(self, name: Any, kind: Number) -> None:
        self._name = name
        self._kind = kind
        self.gaps = False
        self._words: dict[str, None] = {}
        self._low, self._high = math.inf, -math.inf
        self._times_of_day: set[float] = set()

    def add(self, cells: Cells) -> None:
        """Record the gaps, stray words and dates in one piece of the column."""
        if isinstance(cells, list | Coded):
            values = np.array([self._value(cell) for cell in counted(self._name, cells)])
        else:
            values = np.asarray(self._kind.values(cells, set()), np.float64)
        is_gap = np.isnan(values)
        self.gaps |= bool(is_gap.any())
        if isinstance(self._kind, Date) and not is_gap.all():
            dates = values[~is_gap]
            self._low = min(self._low, dates.min())
            self._high = max(self._high, dates.max())
            self._times_of_day.update(np.unique(dates % DAY)[:3].tolist())

    def result(self) -> Column:
        """Return the column's kind with what the survey found, and warn of any stray words."""
        kind = replace(self._kind, words=tuple(sorted(self._words)))
        if kind.words:
            _warn(self._name, f"is read as {kind.describe()}")
        if not isinstance(kind, Date):
            return kind
        if self._low > self._high:  # every cell was a gap
            return kind
        days = (self._high - self._low) / DAY
        cycles = covered_cycles(days, has_times_of_day=len(self._times_of_day) > 1)
        return replace(kind, cycles=cycles, span=(float(self._low), float(self._high)))

    def _value(self, cell: Any) -> float:
        """Return a cell's value, or NaN for a gap or a stray word, which is recorded.

        Raise ValueError if there are too many different stray words.
        """
        try:
            return math.nan if is_missing(cell) else self._kind.parse(cell)
        except ValueError:
            self._words[str(cell)] = None
            if len(self._words) > _SAMPLED_ROWS:
                mixture = f"mixes {self._kind.holds} with much else, such as {cell!r}"
                raise ValueError(f"column {self._name!r} {mixture}") from None
            return math.nan


class _LevelSurvey:
    """Counts the levels of a column that is read as categories or as free text."""

    def __init__(
        self, name: Any, declared: Declared, warning: str | None = None, numbered: bool = False
    ) -> None:
        self._name = name
        self._declared = declared
        self._warning = warning
        self._numbered = numbered  # whether levels that are whole numbers are ranked by value
        self._counts: Counter[str] = Counter()
        self._n_rows = 0  # that are not gaps
        self.gaps = False

    @property
    def n_levels(self) -> int:
        """Return the number of different levels that have been counted."""
        return len(self._counts)

    @property
    def n_repeated(self) -> int:
        """Return the number of levels that came more than once."""
        return sum(count > 1 for count in self._counts.values())

    @property
    def is_free_text(self) -> bool:
        """Return whether the cells are phrases, too many of them unique to be categories."""
        if self._warning or self._declared.order or self.n_levels <= MAX_INDICATORS:
            return False
        probed = list(islice(self._counts, PROBED_CELLS))
        n_words = sum(len(_WORD.findall(level)) for level in probed)
        are_phrases = n_words >= _MIN_WORDS_PER_CELL * len(probed)
        is_often_new = self.n_levels - self.n_repeated > _MIN_UNIQUE_TEXT_SHARE * self._n_rows
        may_have_overflowed = self.n_levels >= _MAX_LEVELS // 2
        return are_phrases and (is_often_new or may_have_overflowed)

    def add(self, cells: Cells) -> None:
        """Count the levels in one piece of the column, and drop the rarest if they overflow."""
        for cell, count in counted(self._name, cells).items():
            level = "" if is_missing(cell) else as_level(cell)
            if not level.strip():
                self.gaps = True
            else:
                self._counts[level] += count
                self._n_rows += count
        if len(self._counts) > _MAX_LEVELS:
            self._counts = Counter(dict(self._counts.most_common(_MAX_LEVELS // 2)))

    def result(self) -> Column:
        """Return the `Category` of the counted levels, and warn if it may be a misreading."""
        counts, declared = self._counts, self._declared
        min_rows_per_level = 1 if declared.categorical else 2
        has_few_levels = len(counts) <= min(MAX_INDICATORS, self._n_rows / min_rows_per_level)
        # In a column of many levels, nothing can be learned from one that comes once.
        kept = [level for level, count in counts.items() if has_few_levels or count > 1]
        kept.sort(key=lambda level: (-counts[level], level))
        n_kept_rows = sum(map(counts.__getitem__, kept))
        rare_share = 1 - n_kept_rows / self._n_rows if self._n_rows else 1.0
        # Of too many, the commonest come first, so that target means can replace the later ones.
        shown = sorted(kept) if len(kept) <= MAX_INDICATORS else kept[:MAX_INDICATORS]
        order = list(map(as_level, declared.order))
        if self._numbered and all(level.strip().isdecimal() for level in counts):
            order = sorted(counts, key=int)
        ranks = {level: rank for rank, level in enumerate(order)}
        levels = tuple(dict.fromkeys([*shown, *kept, *ranks]))
        warning = self._warning or self._warning_for_levels(rare_share)
        if warning:
            _warn(self._name, warning)
        level_ranks = tuple(ranks[level] for level in levels) if ranks else ()
        return Category(levels, len(shown), level_ranks, rare=rare_share)

    def _warning_for_levels(self, rare_share: float) -> str | None:
        """Return a warning if the levels look like identifiers or near duplicates, else None."""
        if rare_share > 0.5 and len(self._counts) > FEW_LEVELS and not self._declared.order:
            return (
                f"looks like an identifier or free text: {rare_share:.0%} of its values come only "
                "once, and are ignored. Drop it, or turn it into features"
            )
        first_spelling: dict[str, str] = {}
        for level in self._counts:
            key = loosely(level)
            if first_spelling.setdefault(key, level) != level:
                return (
                    "has levels that differ only by case or spaces, such as "
                    f"{first_spelling[key]!r} and {level!r}. They are kept apart: tidy them if "
                    "they are one"
                )
        return None


def _survey_for(name: Any, cells: Cells, declared: Declared) -> _ValueSurvey | _LevelSurvey:
    """Infer a column's kind from a sample of its cells, and return an empty survey for it."""
    if declared.categorical:
        return _LevelSurvey(name, declared)
    if isinstance(cells, Instants):
        return _ValueSurvey(name, Date(zone=cells.zone))
    if not isinstance(cells, list | Coded):
        kind = {"m": Duration(), "M": Date()}.get(cells.dtype.kind, Number())
        return _ValueSurvey(name, kind)

    counts = counted(name, cells)
    distinct = [cell for cell in counts if not is_missing(cell)]
    for cell in distinct:
        if not _is_readable(cell):
            raise _unreadable_error(name, cell)
    if not distinct:  # a sample cannot tell, and categories can hold anything
        return _LevelSurvey(name, declared)

    texts = [cell.strip() for cell in distinct if isinstance(cell, str)]
    evidence = evidence_of_codes(texts, distinct)
    if evidence:
        return _survey_of_codes(name, declared, f"holds {evidence}, so it is read as categories")
    if parses_nearly_all(Number().parse, distinct):
        return _survey_of_numbers(name, declared, distinct, texts, counts.total())
    if parses_nearly_all(Duration().parse, distinct):
        return _ValueSurvey(name, Duration())
    spellings = best_date_formats(distinct, texts)
    if len(spellings) == 1:
        return _ValueSurvey(name, Date(zone=_infer_zone(name, distinct), spelling=spellings[0]))
    return _LevelSurvey(name, declared, warning_for_text(texts, spellings))


def _survey_of_numbers(
    name: Any, declared: Declared, distinct: list[Any], texts: list[str], n_rows: int
) -> _ValueSurvey | _LevelSurvey:
    """Return the survey for cells that parse as numbers, but may be compact dates or codes."""
    are_all_digits = len(texts) == len(distinct) and all(text.isdecimal() for text in texts)
    if are_all_digits and all(map(is_compact_date, texts)):
        return _ValueSurvey(name, Date())
    if any(text.isdecimal() and text[0] == "0" and text != "0" for text in texts):
        reason = "holds numbers with leading zeros, and is read as categories"
        return _survey_of_codes(name, declared, reason)
    if are_all_digits and 4 * len(distinct) <= n_rows:
        reason = (
            "holds whole numbers as text, which may be codes, so it is read as categories in order"
        )
        return _survey_of_codes(name, declared, reason, numbered=True)
    return _ValueSurvey(name, Number(was_text=bool(texts)))


def _survey_of_codes(
    name: Any, declared: Declared, reason: str, numbered: bool = False
) -> _LevelSurvey:
    """Return a survey that reads numeric-looking cells as categories, and warns of the reason."""
    warning = f"{reason}. Give it a numeric or categorical type"
    return _LevelSurvey(name, declared, warning, numbered)


def _infer_zone(name: Any, distinct: list[Any]) -> str | None:
    """Return the time zone of a column of dates, or None if no cell has one.

    Warn if no single zone has all the cells' offsets.
    """
    moments = [moment for cell in distinct if (moment := parse_or_none(as_datetime, cell))]
    zoned = [moment for moment in moments if moment.tzinfo]
    if not zoned:
        return None
    zone, has_all_offsets = zone_of(zoned)
    if not has_all_offsets:
        warning = (
            f"has offsets that no one zone has, so all its times are read on a clock in {zone}"
        )
        _warn(name, f"{warning}. If local times of day matter, give them in a column of their own")
    return zone


def _is_readable(cell: Any) -> bool:
    """Return whether a cell's type can be read as a number, a date, a duration or a level."""
    kinds = (str, bytes, date, time, timedelta, np.datetime64, *NUMBERS)
    if isinstance(cell, kinds) and not isinstance(cell, complex):
        return True
    return type(cell).__name__ in ("Period", "Interval", "UUID")


def counted(name: Any, given: Cells) -> Counter[Any]:
    """Return how often each different cell comes."""
    if isinstance(given, Coded):
        return Counter(dict(zip(given.distinct, np.bincount(given.codes).tolist(), strict=True)))
    cells = as_list(given)
    try:
        return Counter(cells)
    except TypeError:
        unhashable = next(cell for cell in cells if type(cell).__hash__ is None)
        raise _unreadable_error(name, unhashable) from None


def _unreadable_error(name: Any, cell: Any) -> Exception:
    """Return the error that names a column and the unsupported type of one of its cells."""
    return UnreadableColumnError(
        f"column {name!r} has type {type(cell).__name__}, but each cell of the argument must be a "
        "string, a date or a real number. Drop the column, or turn it into those."
    )


def _warn(name: Any, what: str) -> None:
    """Issue a warning about the named column."""
    warnings.warn(f"Column {name!r} {what}.", stacklevel=2)
