import pytest

from data import DATA_HELP


def pytest_addoption(parser):
    parser.addoption("--data", help=DATA_HELP)


@pytest.fixture
def folder(request):
    return request.config.getoption("--data")


@pytest.fixture
def time_fit(benchmark):
    """Times `fit(X, y)`, and records the accuracy of the model that it returns."""

    def run(group, fit, X, y, X_test, y_test, rounds=7):
        benchmark.group = group
        model = benchmark.pedantic(fit, (X, y), rounds=rounds)
        accuracy = benchmark.extra_info["accuracy"] = float(
            (model.predict(X_test) == y_test).mean()
        )
        assert accuracy > 0.7, "the time of a model that did not learn means nothing"

    return run
