"""Where a fit's time goes, and how fast each kernel runs inside it."""

import argparse
import time
from collections import Counter
from unittest.mock import patch

import data
from fastelm import ELMClassifier, _cpu
from fastelm._backend import CpuBackend

ROUNDS = 3
# The operations of a call to each method of the backend.
OPERATIONS = {
    "encode": lambda layer, x, out=None: 2 * x.size * len(layer.step) / layer.groups,
    "add_sums": lambda codes, *rest: codes.size * codes.shape[1],
    "sweep": lambda codes, factors, *rest: 4 * codes.size * factors.shape[1],
    "factorise": lambda matrix: matrix.size**3 / 3,
    "substitute": lambda factor, b, transposed=False: factor.size * b.size,
    "map_memory": lambda fresh: 0,
}


def report(title, X, y, neurons, keep_statistics):
    seconds, operations = Counter(), Counter()

    def counted(name, method):
        def call(backend, *args, **kwargs):
            start, result = time.perf_counter(), method(backend, *args, **kwargs)
            seconds[name] += time.perf_counter() - start
            operations[name] += OPERATIONS[name](*args, **kwargs)
            return result

        return call

    model = ELMClassifier(neurons, alpha=10, keep_statistics=keep_statistics).fit(X, y)
    with patch.multiple(CpuBackend, **{n: counted(n, getattr(CpuBackend, n)) for n in OPERATIONS}):
        start = time.perf_counter()
        for _ in range(ROUNDS):
            model.fit(X, y)
        total = time.perf_counter() - start
    print(f"{title}, {model.solver_}, {_cpu.active_kernels()}: {total / ROUNDS:.2f} s")
    for name, spent in seconds.items():
        print(f"  {name:10} {spent / total:4.0%} {operations[name] / spent / 1e9:6.0f} Gop/s")
    print(f"  {'the rest':10} {1 - seconds.total() / total:4.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help=data.DATA_HELP)
    report("wide", *data.wide(parser.parse_args().data)[:2], 4096, keep_statistics=False)
    report("tall", *data.tall()[:2], 1024, keep_statistics=False)
