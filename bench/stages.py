"""Where a fit's time goes, and how fast each kernel runs inside it."""

import argparse
import cProfile
import pstats

import data
from fastelm import ELMClassifier

ROUNDS = 5


def report(title, X, y, neurons):
    model = ELMClassifier(neurons, alpha=10, random_state=0).fit(X, y)
    with cProfile.Profile() as profile:
        for _ in range(ROUNDS):
            model.fit(X, y)
    stats = pstats.Stats(profile)
    rest = total = stats.total_tt / ROUNDS
    operations = {
        "encode": 2 * X.size * neurons,
        "add_gram": len(X) * neurons**2,
        "factorise": neurons**3 / 3,
    }
    print(f"{title}: {total:.2f} s")
    for kernel, count in operations.items():
        spent = (
            sum(row[2] for key, row in stats.stats.items() if f"_cpu.{kernel}" in key[2]) / ROUNDS
        )
        print(f"  {kernel:10} {spent / total:4.0%} {count / spent / 1e9:6.0f} Gop/s")
        rest -= spent
    print(f"  {'the rest':10} {rest / total:4.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help=data.DATA_HELP)
    report("wide", *data.wide(parser.parse_args().data)[:2], 4096)
    report("tall", *data.tall()[:2], 1024)
