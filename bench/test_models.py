"""The cascade beside an ELM of the same width, and LRF-ELM beside PyTorch."""

import pytest

import data
import peers
from fastelm import CascadeELMClassifier, ELMClassifier, LRFELMClassifier


@pytest.mark.parametrize("name", ["cascade", "elm"])
@pytest.mark.parametrize(("case", "stage_size"), [("tall", 34), ("wide", 136)])
def test_cascade(time_fit, folder, case, stage_size, name):
    if name == "cascade":
        model = CascadeELMClassifier(stage_size, n_stages=30, alpha=10, random_state=0)
    else:
        model = ELMClassifier(30 * stage_size, alpha=10, random_state=0)
    rows = data.tall() if case == "tall" else data.wide(folder)
    time_fit(f"cascade: {case}, 30 x {stage_size} neurons", model.fit, *rows)


@pytest.mark.parametrize("name", ["fastelm", "pytorch"])
def test_lrf(time_fit, folder, name):
    if name == "fastelm":
        model = LRFELMClassifier(48, alpha=10, keep_statistics=False, random_state=0)
    else:
        model = peers.BlasRidge(peers.TorchFields(), alpha=30)  # at 10, float32 Cholesky fails
    time_fit("lrf", model.fit, *data.images("fashion_mnist", folder))
