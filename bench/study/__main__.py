"""Runs the two papers' experiments, and writes their tables and figures."""

import argparse
import json
from pathlib import Path

import matplotlib
from tqdm import tqdm

from data import DATA_HELP

from . import cascades, equal_size, images, sensitivity, tuned
from .sets import Sets

EXPERIMENTS = {
    "equal_size": equal_size,
    "images": images,
    "tuned": tuned,
    "sensitivity": sensitivity,
    "cascades": cascades,
}


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m study", description=__doc__)
    parser.add_argument("--data", help=DATA_HELP)
    parser.add_argument("--out", type=Path, default="study-results", help="resumes what is there")
    parser.add_argument("--quick", action="store_true", help="tiny sets, to check that it runs")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    options = parser.parse_args(arguments)
    matplotlib.use("agg")
    sets, out = (
        Sets(options.data, options.quick),
        options.out / ("quick" if options.quick else "full"),
    )

    # An experiment's `jobs` maps names to functions, and its `report` takes their results.
    jobs = {
        out / "runs" / experiment / f"{name}.json": job
        for experiment in options.only
        for name, job in EXPERIMENTS[experiment].jobs(sets).items()
    }
    waiting = [path for path in jobs if not path.exists()]
    for path in (bar := tqdm(waiting, total=len(jobs), initial=len(jobs) - len(waiting))):
        bar.set_description(f"{path.parent.name}: {path.stem}")
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".tmp")
        unfinished.write_text(json.dumps(jobs[path](), default=lambda array: array.tolist()))
        unfinished.replace(path)

    for experiment in options.only:
        results = {p.stem: json.loads(p.read_text()) for p in jobs if p.parent.name == experiment}
        text, figure = EXPERIMENTS[experiment].report(results)
        (out / f"{experiment}.md").write_text(text, "utf-8")
        figure.savefig(out / f"{experiment}.png", dpi=100)
    print(f"Tables and figures are in {out}")


if __name__ == "__main__":
    main()
