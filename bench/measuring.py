"""Clocks and gauges for the benchmark scripts."""

import re
import time
from contextlib import contextmanager
from pathlib import Path


def timed(fit, *arguments, **params):
    start = time.perf_counter()
    model = fit(*arguments, **params)
    return model, time.perf_counter() - start


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


@contextmanager
def measured(title):
    """Prints the time and the peak resident memory. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = resident("VmRSS"), time.perf_counter()
    yield
    seconds, peak = time.perf_counter() - start, resident("VmHWM")
    print(f"{title}: {seconds:.1f} s, peak {peak:.0f} MiB, {peak - before:.0f} MiB of it the fit's")
