"""The device, threads and memory that a call may use. They do not change a fitted model."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._backend import Backend, open_backend
from .memory import MemoryLimit


class Resources(NamedTuple):
    """Holds the device, the threads, the memory limit and the verbosity of one call."""

    device: str
    n_jobs: int | None
    memory: MemoryLimit
    verbose: bool | str = False

    def open(self, X: Any = None) -> Backend:
        """Return the backend for X, with its tiles sized to the memory limit."""
        backend = open_backend(self.device, X, self.n_jobs)
        if self.memory.given:
            backend.fit_within(self.memory.given)
        return backend

    def within(self, backend: Backend) -> "Resources":
        """Return resources whose automatic memory limit also suits the backend's device.

        The backend's tiles are sized to suit it too. A limit that the caller gave is left as it is.
        """
        if self.memory.given:
            return self
        free = backend.free_bytes()
        if free is None:
            return self
        backend.fit_within(free)
        return self._replace(memory=MemoryLimit(on_device=free))

    def say(self, choice: str) -> None:
        """Print what a fit chose and why, if ``verbose=True``."""
        if self.verbose is True:
            print(f"fastelm: {choice}")

    @contextmanager
    def stage_bar(self) -> Iterator[Callable[[str, float], None]]:
        """Give a function to call after each stage, with its description and validation loss."""
        if not self._shows_bars:
            yield lambda stage, loss: None
            return
        with self._bar(desc="growing", unit=" stages") as bar:

            def show(stage: str, loss: float) -> None:
                """Advance the bar by one stage, and show its validation loss."""
                bar.set_postfix_str(f"validation loss {loss:.4g} after {stage}", refresh=False)
                bar.update()

            yield show

    def progress(self, slices: list[slice], purpose: str) -> Iterator[slice]:
        """Yield the slices, with a progress bar if `verbose` asks for one."""
        if len(slices) < 2 or not self._shows_bars:
            yield from slices
            return
        with self._bar(desc=purpose, total=slices[-1].stop, unit_scale=True) as bar:
            for index in slices:
                yield index
                bar.update(index.stop - index.start)

    @property
    def _shows_bars(self) -> bool:
        """Return whether to show progress bars, which "auto" does in a notebook or a terminal."""
        if self.verbose != "auto":
            return bool(self.verbose)
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

    def _bar(self, **options: Any) -> Any:
        """Return a tqdm progress bar with these options.

        Under "auto", it shows only once the work has proved long, and then goes again.
        """
        from tqdm import tqdm

        automatic = self.verbose == "auto"
        return tqdm(delay=2 if automatic else 0, leave=not automatic, **options)
