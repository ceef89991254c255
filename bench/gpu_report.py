"""The first hour on a GPU: the device tests, then fits beside CuPy and PyTorch, in one report.

It works offline. It needs a built fastelm, CuPy and pytest, and uses PyTorch if that is installed.
"""

import argparse
import io
import subprocess
import sys
import time
import traceback
from collections import Counter
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np

import fastelm
from fastelm._backend.devices import gpu_problem

CASES = [(60_000, 784, 4096), (5_000_000, 32, 1024), (1_000_000, 784, 16_384)]
CLASSES, ALPHA, TILE, TEST_ROWS = 10, 1000, 32_768, 10_000
STAGES = {"encode": "project", "add_sums": "Gram", "factorise": "solve", "substitute": "solve"}


class Stopwatch:
    """Seconds by stage. It waits for the device around each, so it is off for the total."""

    def __init__(self, synchronize):
        self.synchronize, self.seconds, self.on = synchronize, Counter(), False

    @contextmanager
    def __call__(self, stage):
        if self.on:
            self.synchronize()
        start = time.perf_counter()
        yield
        if self.on:
            self.synchronize()
            self.seconds[stage] += time.perf_counter() - start


class Fastelm:
    def __init__(self, cupy):
        self.move, self.back = cupy.asarray, lambda array: array.get()

    def fit(self, X, y, neurons, watch):
        from fastelm._backend.cuda.backend import CudaBackend

        timed = {name: watch(stage)(getattr(CudaBackend, name)) for name, stage in STAGES.items()}
        with patch.multiple(CudaBackend, **timed):
            model = fastelm.ELMClassifier(neurons, alpha=ALPHA, device="cuda", random_state=0)
            return model.fit(X, y).predict


class PlainElm:
    """What one would write in float32, with either library's arrays."""

    def __init__(self, move, back, solve):
        self.move, self.back, self.solve = move, back, solve

    def fit(self, X, y, neurons, watch):
        rng, move = np.random.default_rng(0), self.move
        if not hasattr(self, "drawn") or self.drawn[0].shape != (X.shape[1], neurons):
            # On the warm-up, since either library would draw them on the device in no time.
            weights = rng.standard_normal((X.shape[1], neurons), np.float32) / X.shape[1] ** 0.5
            parts = weights, 0.6 * rng.standard_normal(neurons), ALPHA * np.eye(neurons)
            self.drawn = [move(part.astype(np.float32)) for part in (*parts, np.eye(CLASSES))]
        (weights, bias, gram, one_hot), cross = self.drawn, 0

        def hidden(rows):
            return (rows @ weights + bias).clip(0, None)

        for start in range(0, len(X), TILE):
            with watch("project"):
                tile = hidden(move(X[start : start + TILE]))
            with watch("Gram"):
                gram = gram + tile.T @ tile
                cross = cross + tile.T @ one_hot[move(y[start : start + TILE])]
        with watch("solve"):
            coef = self.solve(gram, cross)
        return lambda rows: (hidden(rows) @ coef).argmax(1)


def torch_elm(device):
    import torch

    def solve(gram, cross):
        return torch.cholesky_solve(cross, torch.linalg.cholesky(gram))

    return PlainElm(lambda a: torch.as_tensor(a, device=device), lambda a: a.cpu().numpy(), solve)


def contenders():
    import cupy
    from cupyx.lapack import posv

    yield "fastelm", Fastelm(cupy)
    yield "CuPy", PlainElm(cupy.asarray, cupy.asnumpy, posv)
    cupy.get_default_memory_pool().free_all_blocks()
    if find_spec("torch"):
        import torch

        for name, tf32 in (("PyTorch", False), ("PyTorch, TF32", True)):
            torch.backends.cuda.matmul.allow_tf32 = tf32
            yield name, torch_elm("cuda")
        torch.cuda.empty_cache()


def problem(rows, columns):
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=rows + TEST_ROWS)
    X = rng.standard_normal((len(y), columns), np.float32)
    X += (3 / columns**0.5 * rng.standard_normal((CLASSES, columns), np.float32))[y]
    return X[:rows], y[:rows], X[rows:], y[rows:]


def measure(contender, X, y, X_test, y_test, neurons, on_device, synchronize):
    """The cells of a row: accuracy, total seconds, and seconds by stage."""
    watch, totals = Stopwatch(synchronize), []
    X, y = map(contender.move, (X, y)) if on_device else (X, y)
    for watch.on in (False, False, False, True):
        start = time.perf_counter()
        predict = contender.fit(X, y, neurons, watch)
        synchronize()
        totals.append(time.perf_counter() - start)
    accuracy = np.mean(contender.back(predict(contender.move(X_test))) == y_test)
    stages = [watch.seconds[stage] for stage in ("project", "Gram", "solve")]
    return [accuracy, min(totals[1:3]), *stages, totals[-1] - sum(stages)]


def report():
    """Its lines, as they come, so that a run that is cut short leaves those so far."""
    import cupy

    with redirect_stdout(io.StringIO()) as config:
        fastelm.show_config()
    yield f"# fastelm on a GPU\n\n```text\n{config.getvalue()}```\n\n## Tests\n"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", "cuda or gpu", "tests"]
    tests = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    yield f"```text\n{tests.stdout[-20_000:]}{tests.stderr[-5000:]}```"

    for rows, columns, neurons in CASES:
        yield f"\n## {rows:,} x {columns} into {neurons:,}\n"
        yield "| | X is on the | Accuracy | Seconds | Project | Gram | Solve | The rest |"
        yield "| --- " * 8 + "|"
        parts = problem(rows, columns)
        for name, contender in contenders():
            for place in ("device", "host"):
                try:
                    wait = cupy.cuda.Device().synchronize
                    cells = measure(contender, *parts, neurons, place == "device", wait)
                    yield f"| {name} | {place} | {' | '.join(f'{c:.4f}' for c in cells)} |"
                except Exception:  # the other figures are still wanted
                    yield f"\n{name} failed:\n\n```text\n{traceback.format_exc()}```\n"
    if tests.returncode:
        sys.exit("Some device tests failed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", nargs="?", default="gpu-report.md")
    path = parser.parse_args().report
    if why := gpu_problem():
        print(f"Skipped. {why}")
    else:
        with open(path, "w", encoding="utf-8") as file:
            for line in report():
                print(line, flush=True)
                print(line, file=file, flush=True)
