"""Eight minutes on a GPU: fits beside CuPy and PyTorch, then the device tests, in one report.

It works offline. It needs a built fastelm, CuPy and pytest, and uses PyTorch if that is installed.
"""

import argparse
import io
import math
import subprocess
import sys
import time
import traceback
from collections import Counter
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

import fastelm
from fastelm._backend.devices import gpu_problem

CASES = [(1_000_000, 784, 16_384), (60_000, 784, 4096), (5_000_000, 32, 1024)]
RECIPE_SHAPES, RECIPE_SECONDS = [(200_000, 32), (60_000, 784), (60_000, 28, 28)], 15
DEADLINES = (
    150,
    180,
    220,
    280,
    470,
)  # seconds from the start: for each case, the recipe, the tests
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
    """The cells of a row: accuracy, total seconds, seconds by stage, and seconds to predict."""
    watch, totals = Stopwatch(synchronize), []
    X, y = map(contender.move, (X, y)) if on_device else (X, y)
    for watch.on in (False, False, True):  # a warm-up, the total, and the stages
        start = time.perf_counter()
        predict = contender.fit(X, y, neurons, watch)
        synchronize()
        totals.append(time.perf_counter() - start)
    X_test = contender.move(X_test)
    for _ in range(2):
        start = time.perf_counter()
        predicted = contender.back(predict(X_test))
    predicting = time.perf_counter() - start
    stages = [watch.seconds[stage] for stage in ("project", "Gram", "solve")]
    return [np.mean(predicted == y_test), totals[1], *stages, totals[-1] - sum(stages), predicting]


def measure_recipe(X, y, X_test, y_test):
    """The accuracy of `fastelm.fit`, and its seconds to fit and to predict."""
    start = time.perf_counter()
    model = fastelm.fit(X, y, device="cuda", time_limit=RECIPE_SECONDS, random_state=0)
    fitted = time.perf_counter()
    accuracy = np.mean(model.predict(X_test) == y_test)
    return [accuracy, fitted - start, time.perf_counter() - fitted]


def row(names, measuring, *arguments):
    """A row of a table, or else what went wrong: the other figures are still wanted."""
    try:
        cells = measuring(*arguments)
    except Exception:
        return f"\n{names} failed:\n\n```text\n{traceback.format_exc()}```\n"
    return f"| {names} | {' | '.join(f'{cell:.4f}' for cell in cells)} |"


def fit_lines(rows, columns, neurons):
    import cupy

    yield f"\n## {rows:,} x {columns} into {neurons:,}\n"
    yield "| | X is on the | Accuracy | Seconds | Project | Gram | Solve | The rest | To predict |"
    yield "| --- " * 9 + "|"
    parts, wait = problem(rows, columns), cupy.cuda.Device().synchronize
    for name, contender in contenders():
        # Only fastelm has a path of its own for rows on the host.
        for place in ("device", "host") if name == "fastelm" else ("device",):
            arguments = contender, *parts, neurons, place == "device", wait
            yield row(f"{name} | {place}", measure, *arguments)


def recipe_lines():
    yield "\n## `fastelm.fit`\n\n| X | Accuracy | Seconds | To predict |\n" + "| --- " * 4 + "|"
    for shape in RECIPE_SHAPES:
        X, y, X_test, y_test = problem(shape[0], math.prod(shape[1:]))
        X, X_test = (each.reshape(-1, *shape[1:]) for each in (X, X_test))
        yield row(" x ".join(map(str, shape)), measure_recipe, X, y, X_test, y_test)


def run_tests():
    """The device tests print their own lines. Returns their exit status."""
    import pytest

    print("\n## Tests\n\n```text", flush=True)
    parallel = ["-n", "8"] if find_spec("xdist") else []
    folder = Path(__file__).parents[1] / "tests"
    status = pytest.main(["-q", "--tb=short", "-k", "cuda or gpu", *parallel, str(folder)])
    print("```")
    return status


def run_part(number):
    """The largest fit comes first, since the aim is set on it."""
    if number > len(CASES):
        return run_tests()
    for line in fit_lines(*CASES[number]) if number < len(CASES) else recipe_lines():
        print(line, flush=True)
    return 0


def run_for(seconds, command, file):
    """Run a command with its output going straight to the file. Says whether it succeeded."""
    output = {"stdout": file, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, **output) as process:
        try:
            return process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
    print(f"\nStopped after {seconds:.0f} s.\n", file=file, flush=True)
    return False


def report(file):
    """Each part has a process of its own, so that one that hangs or crashes loses no other."""
    with redirect_stdout(io.StringIO()) as config:
        fastelm.show_config()
    print(f"# fastelm on a GPU\n\n```text\n{config.getvalue()}```", file=file, flush=True)
    start, succeeded = time.perf_counter(), []
    for number, deadline in enumerate(DEADLINES):
        command = [sys.executable, "-u", __file__, "--part", str(number)]
        succeeded.append(run_for(deadline - (time.perf_counter() - start), command, file))
    return all(succeeded)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", nargs="?", default="gpu-report.md")
    parser.add_argument("--part", type=int, help="print one part of the report")
    options = parser.parse_args()
    if why := gpu_problem():
        print(f"Skipped. {why}")
    elif options.part is not None:
        sys.exit(run_part(options.part))
    else:
        Path(options.report).write_text("")
        with open(options.report, "a", encoding="utf-8") as file:
            succeeded = report(file)
        print(Path(options.report).read_text("utf-8"))
        sys.exit(None if succeeded else "Some parts failed, or ran out of time.")
