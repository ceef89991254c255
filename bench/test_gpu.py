"""1,000,000 x 784 into 16,384 neurons on a GPU, beside an ELM in PyTorch on the same card."""

import pytest

from fastelm import ELMClassifier
from fastelm._backend.devices import gpu_problem

if problem := gpu_problem():
    pytest.skip(problem, allow_module_level=True)
torch = pytest.importorskip("torch")

ROWS, INPUTS, NEURONS, CLASSES, TILE = 1_000_000, 784, 16_384, 10, 32_768


@pytest.fixture(scope="module")
def rows():
    torch.manual_seed(0)
    y = torch.randint(CLASSES, (ROWS + 10_000,), device="cuda")
    X = torch.randn(len(y), INPUTS, device="cuda") + 0.15 * torch.randn(CLASSES, INPUTS).cuda()[y]
    return X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]


class TorchElm:
    def __init__(self, tf32):
        self.tf32 = tf32

    def hidden(self, X):
        return torch.addmm(self.bias, X.cuda(), self.weights).relu_()

    def fit(self, X, y):
        torch.backends.cuda.matmul.allow_tf32 = self.tf32
        self.weights = torch.randn(INPUTS, NEURONS, device="cuda") / INPUTS**0.5
        self.bias = 0.6 * torch.randn(NEURONS, device="cuda")
        gram, cross = 1000 * torch.eye(NEURONS, device="cuda"), 0
        for some, labels in zip(X.split(TILE), y.split(TILE), strict=True):
            hidden = self.hidden(some)
            gram.addmm_(hidden.T, hidden)
            cross = cross + hidden.T @ torch.nn.functional.one_hot(labels.cuda(), CLASSES).float()
        self.coef = torch.cholesky_solve(cross, torch.linalg.cholesky(gram))
        torch.cuda.synchronize()
        return self

    def predict(self, X):
        return (self.hidden(X) @ self.coef).argmax(dim=1)


MODELS = {
    "fastelm": lambda: ELMClassifier(NEURONS, alpha=1000, device="cuda", random_state=0),
    "pytorch-float32": lambda: TorchElm(tf32=False),
    "pytorch-tf32": lambda: TorchElm(tf32=True),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("place", ["cuda", "cpu"])
def test_fit(benchmark, rows, place, name):
    X, y, X_test, y_test = rows
    benchmark.group = f"gpu: rows in {place} memory"
    model = benchmark.pedantic(
        MODELS[name]().fit, (X.to(place), y.to(place)), rounds=2, warmup_rounds=1
    )
    benchmark.extra_info["accuracy"] = (model.predict(X_test) == y_test).float().mean().item()
    assert benchmark.extra_info["accuracy"] > 0.7
