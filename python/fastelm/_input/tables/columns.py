"""The kinds of column. Each reads its cells as one float64, and may make several inputs of that."""

import hashlib
import math
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ... import _cpu
from ..._onnx.graph import Tensor
from ..._record import Fields, Record
from ..._types import Array
from ..text import Vocabulary
from . import cells as cell_types
from .cells import as_text, composed, is_marker, is_missing, loosely, map_distinct, seconds
from .cycles import CYCLES, DAY, covered_cycles, cycle_inputs
from .frames import Cells, Coded, Instants
from .zones import in_zone, local_seconds


@dataclass(frozen=True)
class Number:
    """A column of numbers, which makes one input.

    Its `words` stood among the values in training, and count as gaps.
    """

    kind: ClassVar[str] = "number"
    holds: ClassVar[str] = "numbers"
    _dtype_kinds: ClassVar[str] = "fiub"
    _passthrough_types: ClassVar[tuple[type, ...]] = (float,)

    words: tuple[str, ...] = ()
    was_text: bool = field(default=False, kw_only=True)  # other words may then come, as gaps too

    @property
    def width(self) -> int:
        """Return the number of inputs that the column makes."""
        return 1

    def parse(self, cell: Any) -> float:
        """Return the value of a cell that is not missing, or raise ValueError if it has none."""
        return cell_types.as_number(cell)

    def values(self, cells: Cells, remarks: set[str]) -> Array | list[float]:
        """Return the value of each cell, with NaN for a gap.

        What may not be meant, such as a new marker of gaps, is added to `remarks`. Any other stray
        cell raises ValueError.
        """
        if isinstance(cells, list | Coded):
            return _read_cells(lambda cell: self.value(cell, remarks), cells)
        typed = cells.utc if isinstance(cells, Instants) else cells
        if typed.dtype.kind in self._dtype_kinds:
            return seconds(typed) if typed.dtype.kind in "mM" else typed
        if not np.isnan(typed).all():
            raise ValueError(f"holds {typed.dtype}, where {self.holds} are expected")
        return [math.nan] * len(typed)

    def value(self, cell: Any, remarks: set[str]) -> float:
        """Return one cell's value, or NaN for a gap. Stray cells are treated as in `values`."""
        if type(cell) in self._passthrough_types:  # nearly every cell
            return cell
        try:
            return math.nan if is_missing(cell) else self.parse(cell)
        except ValueError:
            if str(cell) in self.words:
                return math.nan
            if self.kind == "number" and (flag := cell_types.as_flag(cell)) is not None:
                return flag
            if isinstance(cell, str) and (is_marker(cell) or self.was_text or self.words):
                remarks.add(f"holds cells such as {cell!r}, which count as gaps")
                return math.nan
            what = "text" if isinstance(cell, str) else type(cell).__name__
            raise ValueError(
                f"holds {what}, such as {cell!r}, where {self.holds} are expected"
            ) from None

    def describe(self) -> str:
        """Return a phrase that tells the user how the column is read."""
        if not self.words:
            return self.holds
        return f"{self.holds}, with {list(self.words[:5])} as gaps"

    def write(self) -> Fields:
        """Return the fields that a model file stores for the column."""
        return {"words": list(self.words), "was_text": self.was_text}

    @classmethod
    def read(cls, record: Record) -> Self:
        """Return the column that a model file's record describes."""
        was_text = "was_text" in record and record.value("was_text", bool)
        return cls(record.values("words", str), was_text=was_text)


@dataclass(frozen=True)
class Duration(Number):
    """A column of durations or times of day, which makes one input, in seconds."""

    kind: ClassVar[str] = "duration"
    holds: ClassVar[str] = "durations"
    _dtype_kinds: ClassVar[str] = "m"
    _passthrough_types: ClassVar[tuple[type, ...]] = ()

    def parse(self, cell: Any) -> float:
        return cell_types.as_duration(cell)


@dataclass(frozen=True)
class Date(Number):
    """A column of dates, whose value is seconds since 1970 on the clock of its zone.

    Its inputs are the date in days; then for each cycle, the place in it, with its sine and cosine.
    """

    kind: ClassVar[str] = "date"
    holds: ClassVar[str] = "dates"
    _dtype_kinds: ClassVar[str] = "M"
    _passthrough_types: ClassVar[tuple[type, ...]] = ()

    zone: str | None = None  # whose clock and calendar count
    spelling: str | None = None  # a format for strptime, for text that is not in ISO 8601
    cycles: tuple[str, ...] = ()
    span: tuple[float, ...] = ()  # the first and last date in training
    held: tuple[float, ...] = ()  # the range to which the first input is clipped, if any
    follows: int | None = None  # a date column: the first input is then the lag behind that

    @property
    def width(self) -> int:
        """Return the number of inputs that the column makes."""
        return 1 + 3 * len(self.cycles)

    def parse(self, cell: Any) -> float:
        return local_seconds(cell_types.as_datetime(cell, self.spelling), self.zone)

    def value(self, cell: Any, remarks: set[str]) -> float:
        try:
            moment = None if is_missing(cell) else cell_types.as_datetime(cell, self.spelling)
        except ValueError:
            moment = None
        if moment is None:
            return super().value(cell, remarks)
        self._check_zone(remarks, is_zoned=moment.tzinfo is not None)
        return local_seconds(moment, self.zone)

    def values(self, cells: Cells, remarks: set[str]) -> Array | list[float]:
        if isinstance(cells, Instants):
            self._check_zone(remarks, is_zoned=True)
            return in_zone(seconds(cells.utc), self.zone or cells.zone)
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "M" and not np.isnat(cells).all():
            self._check_zone(remarks, is_zoned=False)
        return super().values(cells, remarks)

    def missed_cycles(self, values: Array) -> list[str]:
        """Return the cycles that the column lacks, though its span and these dates cover them."""
        dates = np.append(self.span, values[~np.isnan(values)])
        lacks_span = bool(self.cycles) and not self.span  # as in format version 2
        if not len(dates) or lacks_span:
            return []
        has_times = bool(np.ptp(dates % DAY))
        covered = covered_cycles(np.ptp(dates) / DAY, has_times_of_day=has_times)
        return [cycle for cycle in covered if cycle not in self.cycles]

    def add_to(self, expansion: _cpu.Expansion, number: int) -> None:
        """Have the expansion write this column's inputs next."""
        earliest, latest = self.held or (-math.inf, math.inf)
        origin = earliest if self.held else 0.0
        follows = -1 if self.follows is None else self.follows
        cycles = [CYCLES.index(cycle) for cycle in self.cycles]
        expansion.add_date(number, follows, earliest, latest, origin, cycles)

    def to_onnx(self, values: Tensor, followed: Tensor | float) -> list[Tensor]:
        """Return the column's inputs as nodes of a graph."""
        held = values
        if self.held:
            held = values.clipped([0], np.array(self.held)[:, None], 1) - self.held[0]
        inputs = [(held - followed) / DAY]
        for cycle in self.cycles:
            inputs += cycle_inputs(cycle, values, Tensor.floor, lambda x: x.apply("Sin"))
        return inputs

    def _check_zone(self, remarks: set[str], *, is_zoned: bool) -> None:
        """Add a remark if the cells have a zone and the column has none, or the reverse."""
        if is_zoned and self.zone is None:
            remarks.add(
                "has times with a zone, but the model has none for it. Each is read by its own "
                "clock: convert them to the one that it learned from"
            )
        elif not is_zoned and self.zone is not None:
            remarks.add(f"has times with no zone, which are taken to be in {self.zone}")

    def describe(self) -> str:
        """Return a phrase that tells the user how the column is read."""
        first = "a trend" if self.follows is None else "its lag behind the main date"
        parts = ", ".join([first, *(f"the cycle of the {cycle}" for cycle in self.cycles)])
        zone = f" in {self.zone}" if self.zone else ""
        return f"{super().describe()}{zone}: {parts}"

    def write(self) -> Fields:
        """Return the fields that a model file stores for the column."""
        calendar = {"zone": self.zone, "spelling": self.spelling, "cycles": list(self.cycles)}
        use = {"span": list(self.span), "held": list(self.held), "follows": self.follows}
        return super().write() | calendar | use

    @classmethod
    def read(cls, record: Record) -> Self:
        """Return the column that a model file's record describes."""
        zone, spelling = (record.value(name, str, type(None)) for name in ("zone", "spelling"))
        cycles = record.values("cycles", str)
        record.require(set(cycles) <= set(CYCLES), "cycles")
        span, held = _read_ends(record, "span"), _read_ends(record, "held")
        follows = record.count("follows", 0) if "follows" in record else None
        return cls(record.values("words", str), zone, spelling, cycles, span, held, follows)


@dataclass(frozen=True)
class Category:
    """A column of categories, whose value is a level's position in `levels`.

    An unknown level has the position past the last. The inputs are an indicator for each of the
    first levels, then the level's rank, then its target means.
    """

    kind: ClassVar[str] = "category"

    levels: tuple[str, ...]
    shown: int  # how many have indicators
    ranks: tuple[int, ...] = ()
    means: tuple[tuple[float, ...], ...] = ()  # for each input: of each level, and of unknown ones
    rare: float = 0.0  # the share of the training rows whose level is unknown
    exact: bool = False  # whether text must match to the letter, as in format version 1

    @property
    def width(self) -> int:
        """Return the number of inputs that the column makes."""
        n_ranks = 1 if self.ranks else 0
        return (self.shown or 1) + n_ranks + len(self.means)

    def values(self, cells: Cells, remarks: set[str]) -> Array | list[float]:
        """Return the code of each cell's level, with NaN for a gap."""
        return _read_cells(lambda cell: self.value(cell, remarks), cells)

    def value(self, cell: Any, remarks: set[str]) -> float:
        """Return the code of a cell's level: NaN for a gap, and ``len(levels)`` if unknown."""
        if type(cell) is str and cell in self._codes:  # nearly every cell
            return self._codes[cell]
        if is_missing(cell):
            return math.nan
        text = as_text(cell)
        code: float | None = self._codes.get(text)
        if code is None and not self.exact:
            # An identifier's values are not worth the time that matching them loosely takes.
            key = loosely(text) if self.rare < 0.5 else composed(text).strip()
            code = self._loose_codes.get(key)
        return len(self.levels) if code is None else code

    def add_to(self, expansion: _cpu.Expansion, number: int) -> None:
        """Have the expansion write this column's inputs next."""
        expansion.add_category(number, self.shown or 1, self._tables[1])

    def to_onnx(self, texts: Tensor) -> list[Tensor]:
        """Return the column's inputs as nodes of a graph, from texts in which "" is a gap."""
        decomposed = {
            unicodedata.normalize("NFD", text): code for text, code in self._codes.items()
        }
        codes_by_text = {"": len(self.levels) + 1} | decomposed | self._codes
        codes = texts.look_up(codes_by_text, len(self.levels))
        rows = texts.graph.constant(self._indicator_rows, np.int64).apply("Gather", codes)
        indicators, others = map(texts.graph.constant, self._tables)
        parts = [indicators.apply("Gather", rows), others.apply("Gather", codes)]
        return parts if self._tables[1].size else parts[:1]

    def describe(self) -> str:
        """Return a phrase that tells the user how the column is read."""
        if not self.levels:
            return "ignored: no value repeats"
        description = f"{len(self.levels):,} categories"
        if self.ranks:
            description += ", in order"
        if self.means:
            description += ", with target means"
        return description

    def write(self) -> Fields:
        """Return the fields that a model file stores for the column."""
        return {
            "levels": list(self.levels),
            "shown": self.shown,
            "ranks": list(self.ranks),
            "means": np.array(self.means) if self.means else None,
            "rare": self.rare,
            "exact": self.exact,
        }

    @classmethod
    def read(cls, record: Record) -> Self:
        """Return the column that a model file's record describes."""
        levels, ranks = record.values("levels", str), record.values("ranks", int)
        shown = record.count("shown", 0)
        record.require(shown <= min(len(levels), 4096), "shown")
        record.require(len(ranks) in (0, len(levels)), "ranks")
        means = record.array("means", None, len(levels) + 1).tolist() if "means" in record else ()
        rare = record.number("rare", minimum=0)
        exact = record.value("exact", bool)
        return cls(levels, shown, ranks, tuple(map(tuple, means)), rare, exact)

    @cached_property
    def _codes(self) -> dict[str, int]:
        """Return each level's code, by its exact text."""
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _loose_codes(self) -> dict[str, float]:
        """Return each level's code, by its `loosely` key.

        Of levels with one key, the first wins.
        """
        loose = {loosely(level): code for level, code in reversed(self._codes.items())}
        return {**loose, "": math.nan}

    @cached_property
    def _indicator_rows(self) -> Array:
        """Return each code's row in the table of indicators.

        A gap's code follows the unknown level's.
        """
        return np.append(np.arange(len(self.levels)).clip(max=self.shown), [self.shown + 1] * 2)

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        """Return two lookup tables: the indicators, and the rank with the target means.

        The first is indexed by `_indicator_rows`, and the second by code.
        """
        indicators = np.eye(self.shown + 2, self.shown or 1)
        indicators[-1] = np.nan
        others = [[*self.ranks, np.nan, np.nan]] if self.ranks else []
        others += [[*means, np.nan] for means in self.means]
        return indicators, np.array(others, float).reshape(-1, len(self.levels) + 2).T.copy()


@dataclass(frozen=True, eq=False)
class Text:
    """A column of free text, whose value is a hash and whose inputs are a linear model's scores."""

    kind: ClassVar[str] = "text"

    vocabulary: Vocabulary | None = None  # until the model is fitted, the one input is 0
    # Of shape (terms + 1, scores): the last row is the intercept.
    coef: Array = field(default_factory=lambda: np.zeros((1, 1), np.float32))

    @property
    def width(self) -> int:
        """Return the number of inputs that the column makes."""
        return self.coef.shape[1]

    def values(self, cells: Cells, remarks: set[str]) -> Array | list[float]:
        """Return the hash of each cell's text, with NaN for a gap."""
        return _read_cells(lambda cell: self.value(cell, remarks), cells)

    def value(self, cell: Any, remarks: set[str]) -> float:
        """Return a 48-bit hash of a cell's text, scaled to [0, 1), or NaN if it is blank."""
        text = "" if is_missing(cell) else as_text(cell)
        if not text.strip():
            return math.nan
        digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    def scores(self, texts: list[str]) -> Array:
        """Return the linear model's scores for these texts, as (texts, width)."""
        if self.vocabulary is None:
            return np.zeros((len(texts), 1))
        return self.vocabulary.transform(texts) @ self.coef[:-1] + self.coef[-1]

    def add_to(self, expansion: _cpu.Expansion, number: int) -> None:
        """Have the expansion leave room for this column's inputs next."""
        expansion.add_category(number, 0, np.zeros((2, self.width)))

    def describe(self) -> str:
        """Return a phrase that tells the user how the column is read."""
        n_terms = len(self.vocabulary.hashes) if self.vocabulary else 0
        return f"free text: the scores of a linear model of {n_terms:,} terms"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Text):
            return NotImplemented
        return self.vocabulary == other.vocabulary and np.array_equal(self.coef, other.coef)

    def __hash__(self) -> int:
        return hash(self.vocabulary)

    def write(self) -> Fields:
        """Return the fields that a model file stores for the column."""
        vocabulary = self.vocabulary.write() if self.vocabulary else None
        return {"vocabulary": vocabulary, "coef": self.coef}

    @classmethod
    def read(cls, record: Record) -> Self:
        """Return the column that a model file's record describes."""
        if "vocabulary" not in record:
            return cls()
        vocabulary = Vocabulary.read(record["vocabulary"])
        coef = record.array("coef", len(vocabulary.hashes) + 1, None, dtype=np.float32)
        return cls(vocabulary, coef)


Column = Number | Category | Text
KINDS: dict[str, Any] = {kind.kind: kind for kind in (Number, Duration, Date, Category, Text)}


def _read_ends(record: Record, name: str) -> tuple[float, ...]:
    """Return a record's finite (low, high) pair, or an empty tuple if it has none."""
    ends = record.values(name, float) if name in record else ()
    is_a_range = len(ends) == 2 and -math.inf < ends[0] <= ends[1] < math.inf
    record.require(not ends or is_a_range, name)
    return ends


def _read_cells(read: Callable[[Any], float], cells: Cells) -> Array | list[float]:
    """Return ``read(cell)`` for every cell, with one call for each distinct cell."""
    if isinstance(cells, Coded):
        return np.array([read(cell) for cell in cells.distinct], np.float64)[cells.codes]
    return map_distinct(read, as_list(cells))


def as_list(cells: Cells) -> list[Any]:
    """Return cells of any form as a list of Python objects."""
    if isinstance(cells, list):
        return cells
    if isinstance(cells, Coded):
        return [cells.distinct[code] for code in cells.codes.tolist()]
    typed = cells.utc if isinstance(cells, Instants) else cells
    dtype = f"{typed.dtype.kind}8[us]" if typed.dtype.kind in "mM" else object
    return typed.astype(dtype).tolist()
