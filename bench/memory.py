"""Time and peak resident memory of fits. Linux only; each job runs in a process of its own."""

import argparse
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import data
from fastelm import ELMClassifier


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


@contextmanager
def measured(title):
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = resident("VmRSS"), time.perf_counter()
    yield
    seconds, peak = time.perf_counter() - start, resident("VmHWM")
    print(f"{title}: {seconds:.1f} s, peak {peak:.0f} MiB, {peak - before:.0f} MiB of it the fit's")


def wide(folder, repeats=1):
    X, y, _, _ = data.wide(folder)
    X, y = np.tile(X, (repeats, 1)), np.tile(y, repeats)
    with measured(f"{len(X):,} x 784 into 4,096"):
        ELMClassifier(4096, alpha=10, random_state=0).fit(X, y)


JOBS = {"wide": wide, "wide-x10": lambda folder: wide(folder, 10)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="", help=data.DATA_HELP)
    parser.add_argument("--job", choices=JOBS)
    arguments = parser.parse_args()
    if arguments.job:
        JOBS[arguments.job](arguments.data)
    else:
        for job in JOBS:
            subprocess.run([sys.executable, *sys.argv, "--job", job], check=True)
