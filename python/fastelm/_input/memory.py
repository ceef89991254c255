"""``memory_limit``: how much a fit may allocate, beyond its input."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_AUTO_SHARE = 0.6  # of what is free, which leaves room for other programs and for estimates to err
_ALWAYS_FREE = 64 << 20  # so that small fits need not ask
_CGROUPS = (
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)


@dataclass(frozen=True, eq=False)
class MemoryLimit:
    given: int | None = None  # None for a share of what is free

    @classmethod
    def read(cls, value: Any) -> "MemoryLimit":
        if value == "auto":
            return cls()
        size = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?) *((?:[kmgt]i?)?)b?", str(value).lower())
        if not size or not 1 <= (count := float(size[1]) * _UNITS[size[2]]) < 2**63:
            raise ValueError(
                f"memory_limit must be 'auto', bytes or a size like '2GiB', not {value!r}"
            )
        return cls(int(count))

    @cached_property
    def bytes(self) -> int:
        return self.given or max(int(_AUTO_SHARE * free_memory()), _ALWAYS_FREE)

    def allows(self, size: float) -> bool:
        return (self.given is None and size <= _ALWAYS_FREE) or size <= self.bytes

    def require(self, size: float, what: str) -> None:
        if not self.allows(size):
            source = "memory_limit is" if self.given else "memory_limit='auto' allows"
            raise MemoryError(
                f"{what} needs {_text(size)} of memory, and {source} {_text(self.bytes)}"
            )


def free_memory(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """On this machine, or in this container if that has less."""
    import psutil

    free = psutil.virtual_memory().available
    for limit, usage, field in _CGROUPS:
        if (cgroup / limit).exists() and (most := (cgroup / limit).read_text().strip()).isdigit():
            used = dict(line.split() for line in (cgroup / usage).read_text().splitlines())[field]
            free = min(free, int(most) - int(used))
    return free


def _text(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:.3g} MiB"
