"""What the experiments' reports share."""

import numpy as np
from matplotlib.figure import Figure

from fastelm._compare import Comparison

SIGNIFICANCE = 0.05


def panels(count, width=4.2, height=3.6):
    figure = Figure((width * count, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines) + "\n"


def comparisons(results):
    """From the `vars` of each, as JSON keeps them."""

    def arrays(lists):
        return {name: np.array(values) for name, values in lists.items()}

    return {
        name: Comparison(r["metric"], arrays(r["scores"]), arrays(r["seconds"]), r["n_splits"])
        for name, r in results.items()
    }


def leaders(comparison):
    """The best, and those that the test cannot tell from it."""
    names = comparison.scores
    return [name for name in names if comparison.p_value(name, comparison.best) >= SIGNIFICANCE]


def comparison_tables(by_set):
    text = "Mean score and median seconds to fit. Bold: the best, or not significantly worse.\n\n"
    for metric in dict.fromkeys(each.metric for each in by_set.values()):
        some = {name: each for name, each in by_set.items() if each.metric == metric}
        models = list(next(iter(some.values())).scores)
        rows = []
        for name, each in some.items():
            scores = [
                ("**{:.4f}**" if model in leaders(each) else "{:.4f}").format(
                    each.scores[model].mean()
                )
                for model in models
            ]
            seconds = [f"{np.median(each.seconds[model]):.2g}" for model in models]
            rows.append([name, len(each.scores[models[0]]), *scores, *seconds])
        header = [metric, "Folds", *models, *(f"{model}, s" for model in models)]
        text += table(header, rows)
        for model in models:
            among = [leaders(each) for each in some.values() if model in leaders(each)]
            alone = among.count([model])
            text += f"- {model}: among the best on {len(among)} of {len(some)}, alone on {alone}.\n"
        text += "\n"
    return text


def errors(comparison, model):
    mean = comparison.scores[model].mean()
    return 1 - mean if "F1" in comparison.metric else mean
