"""``memory_limit``: how much a fit may allocate, beyond its input."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

_BYTES_PER_UNIT = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BYTES_PER_UNIT |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_AUTO_SHARE = 0.6  # of what is free, which leaves room for other programs and for estimates to err
_DEVICE_SHARE = 0.85  # the same on a GPU, which other programs seldom share
_MIN_AUTO_BYTES = 64 << 20  # always allowed, so that small fits need not ask what is free
# For version 2 and version 1: the folder, the limit's file, and the field of memory.stat.
_CGROUPS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


@dataclass(frozen=True, eq=False)
class MemoryLimit:
    """Says how many bytes a call may allocate: a given number, or a share of what is free."""

    given: int | None = None  # None for a share of what is free
    on_device: int | None = None  # what is free on the GPU, if the fit is on one

    @classmethod
    def read(cls, value: Any) -> "MemoryLimit":
        """Return the limit for a `memory_limit` of "auto", bytes, or a size such as "2GiB"."""
        if value == "auto":
            return cls()
        match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?) *((?:[kmgt]i?)?)b?", str(value).lower())
        n_bytes = float(match[1]) * _BYTES_PER_UNIT[match[2]] if match else 0
        if not 1 <= n_bytes < 2**63:
            raise ValueError(
                f"memory_limit must be 'auto', bytes or a size like '2GiB', not {value!r}"
            )
        return cls(int(n_bytes))

    @cached_property
    def bytes(self) -> int:
        """Return the limit in bytes. An automatic one is measured once, when first needed."""
        if self.given:
            return self.given
        on_device = math.inf if self.on_device is None else _DEVICE_SHARE * self.on_device
        return max(int(min(_AUTO_SHARE * free_memory(), on_device)), _MIN_AUTO_BYTES)

    def allows(self, size: float) -> bool:
        """Return whether so many bytes fit within the limit, whether it is given or automatic."""
        return (self.given is None and size <= _MIN_AUTO_BYTES) or size <= self.bytes

    def permits(self, size: float) -> bool:
        """Return whether so many bytes fit within the caller's limit, or True if there is none.

        A choice that changes the model asks this, so that it never depends on what happens to be
        free.
        """
        return self.given is None or size <= self.given

    def allows_a_copy(self, size: float) -> bool:
        """Return whether input of this size may be copied whole and leave the fit seven eighths."""
        return self.allows(8 * size)

    def require(self, size: float, what: str) -> None:
        """Raise a MemoryError that names `what`, unless so many bytes fit within the limit."""
        if not self.allows(size):
            source = "memory_limit is" if self.given else "memory_limit='auto' allows"
            needed = _format_bytes(size)
            limit = _format_bytes(self.bytes)
            raise MemoryError(f"{what} needs {needed} of memory, and {source} {limit}")


def free_memory(root: Path = Path("/")) -> int:
    """Return the bytes that are free on this machine, or under a cgroup's limit if that is less.

    The limits are those of this process's cgroup and of each one above it.
    """
    import psutil

    free = psutil.virtual_memory().available
    for line in _read_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for kind in _CGROUPS.keys() & controllers.split(","):
            folder, limit_file, field = _CGROUPS[kind]
            process_group = PurePosixPath(path.lstrip("/"))
            for ancestor in (process_group, *process_group.parents):
                group = root / "sys/fs/cgroup" / folder / ancestor
                limit = _read_or_empty(group / limit_file)
                if limit.isdigit():
                    lines = _read_or_empty(group / "memory.stat").splitlines()
                    usage = dict(map(str.split, lines))
                    used = usage.get(field) or psutil.Process().memory_info().rss
                    free = min(free, int(limit) - int(used))
    return free


def _read_or_empty(path: Path) -> str:
    """Return a file's stripped text, or "" if it cannot be read.

    A file may be absent in a container that sees only its own part of the tree.
    """
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _format_bytes(size: float) -> str:
    """Return a number of bytes as text, in GiB or MiB."""
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:.3g} MiB"
