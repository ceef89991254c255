"""``memory_limit``: how much a fit may allocate, beyond its input."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_AUTO_SHARE = 0.6  # of what is free, which leaves room for other programs and for estimates to err
_DEVICE_SHARE = 0.85  # the same on a GPU, which other programs seldom share
_ALWAYS_FREE = 64 << 20  # so that small fits need not ask
# For version 2 and version 1: the folder, the limit's file, and the field of memory.stat.
_CGROUPS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


@dataclass(frozen=True, eq=False)
class MemoryLimit:
    given: int | None = None  # None for a share of what is free
    on_device: int | None = None  # what is free on the GPU, if the fit is on one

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
        if self.given:
            return self.given
        on_device = math.inf if self.on_device is None else _DEVICE_SHARE * self.on_device
        return max(int(min(_AUTO_SHARE * free_memory(), on_device)), _ALWAYS_FREE)

    def allows(self, size: float) -> bool:
        return (self.given is None and size <= _ALWAYS_FREE) or size <= self.bytes

    def permits(self, size: float) -> bool:
        """Whether a limit that the caller gave has room. A choice that changes the model asks
        this, so that it never depends on what happens to be free."""
        return self.given is None or size <= self.given

    def allows_a_copy(self, size: float) -> bool:
        """Whether input of this size may be converted whole: that leaves the fit seven eighths."""
        return self.allows(8 * size)

    def require(self, size: float, what: str) -> None:
        if not self.allows(size):
            source = "memory_limit is" if self.given else "memory_limit='auto' allows"
            raise MemoryError(
                f"{what} needs {_text(size)} of memory, and {source} {_text(self.bytes)}"
            )


def free_memory(root: Path = Path("/")) -> int:
    """On this machine, or under the limit of this process's cgroup or one above it, if less."""
    import psutil

    free = psutil.virtual_memory().available
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for kind in _CGROUPS.keys() & controllers.split(","):
            folder, limit_file, field = _CGROUPS[kind]
            own = PurePosixPath(path.lstrip("/"))
            for group in (root / "sys/fs/cgroup" / folder / each for each in (own, *own.parents)):
                if (limit := _read(group / limit_file)).isdigit():
                    usage = dict(map(str.split, _read(group / "memory.stat").splitlines()))
                    used = usage.get(field) or psutil.Process().memory_info().rss
                    free = min(free, int(limit) - int(used))
    return free


def _read(path: Path) -> str:
    """Empty if there is no such file, as in a container that sees only its own part of the tree."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _text(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:.3g} MiB"
