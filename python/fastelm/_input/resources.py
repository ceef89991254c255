"""The device, threads and memory that a call may use. They do not change a fitted model."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._backend import Backend, open_backend
from .memory import MemoryLimit


class Resources(NamedTuple):
    device: str
    n_jobs: int | None
    memory: MemoryLimit
    verbose: bool | str = False

    def open(self, X: Any = None) -> Backend:
        """The backend for X, with its tiles sized to the memory limit."""
        backend = open_backend(self.device, X, self.n_jobs)
        if self.memory.given:
            backend.fit_within(self.memory.given)
        return backend

    def within(self, backend: Backend) -> "Resources":
        """With an automatic memory limit, and the backend's tiles, that also suit its device."""
        if self.memory.given or (free := backend.free_bytes()) is None:
            return self
        backend.fit_within(free)
        return self._replace(memory=MemoryLimit(on_device=free))

    def say(self, choice: str) -> None:
        """What a fit chose and why, under ``verbose=True``."""
        if self.verbose is True:
            print(f"fastelm: {choice}")

    def progress(self, slices: list[slice], purpose: str) -> Iterator[slice]:
        """Yields the slices, with a progress bar if `verbose` asks for one."""
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        automatic = self.verbose == "auto"
        if len(slices) < 2 or not (watched if automatic else self.verbose):
            yield from slices
            return
        from tqdm import tqdm

        options = {"unit_scale": True, "delay": 2 * automatic, "leave": not automatic}
        with tqdm(desc=purpose, total=slices[-1].stop, **options) as bar:
            for index in slices:
                yield index
                bar.update(index.stop - index.start)
