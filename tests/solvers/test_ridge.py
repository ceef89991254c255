import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from fastelm._backend import CpuBackend
from fastelm.kernels import ridge


def problem(rng, rows, features, outputs=2):
    H = rng.standard_normal((rows, features)) + 1
    return H, H @ rng.standard_normal((features, outputs)) + 5 + rng.standard_normal(
        (rows, outputs)
    )


def with_spectrum(rng, rows, singular_values):
    size = len(singular_values)
    left, right = (np.linalg.qr(rng.standard_normal((n, size)))[0] for n in (rows, size))
    return left * singular_values @ right.T


@pytest.mark.parametrize("shape", [(1, 1), (4, 10), (60, 9), (300, 530), (700, 257)])
@pytest.mark.parametrize("solver", ["auto", "cholesky", "dual", "qr", "svd"])
@pytest.mark.parametrize(
    ("fit_intercept", "weighted"), [(True, False), (True, True), (False, True)]
)
def test_every_solver_agrees_with_reference(device, rng, shape, solver, fit_intercept, weighted):
    H, Y = problem(rng, *shape)
    weights = rng.random(len(H)) if weighted else None
    found = ridge(H, Y, 0.5, sample_weight=weights, fit_intercept=fit_intercept, solver=solver)
    coef, intercept = reference.ridge(H, Y, 0.5, weights, fit_intercept)
    assert_allclose(found.coef, coef, atol=1e-9)
    assert_allclose(found.intercept, intercept, atol=1e-8)
    automatic = "dual" if shape[0] < shape[1] else "cholesky"
    assert found.solver == (automatic if solver == "auto" else solver)


@pytest.mark.parametrize("shape", [(2100, 600), (280, 600)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("i1", 1e-6), ("f4", 1e-3), ("f8", 1e-9)])
def test_every_precision(instruction_set, rng, shape, dtype, tolerance):
    H, Y = problem(rng, *shape)
    H = (20 * H).clip(-128, 127).astype(dtype)
    coef = reference.ridge(H, Y, 10)[0]
    assert_allclose(ridge(H, Y, 10).coef, coef, atol=tolerance * np.abs(coef).max())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rows", [15, 500])
def test_rank_deficient_gives_the_minimum_norm_solution(device, rng, dtype, rows):
    H = rng.standard_normal((rows, 10)) @ rng.standard_normal((10, 30))
    y = rng.standard_normal(rows)
    found = ridge(H.astype(dtype), y, 0)
    assert found.solver == "svd"
    assert_allclose(found.coef, reference.ridge(H, y, 0)[0][:, 0], atol=1e-6)


def test_auto_moves_to_qr_when_cholesky_would_lose_the_answer(device, rng):
    H, coef = with_spectrum(rng, 3000, np.logspace(0, -7.5, 40)), rng.standard_normal(40)
    found = ridge(H, H @ coef, 0, fit_intercept=False)
    assert found.solver == "qr"
    assert_allclose(found.coef, coef, atol=1e-6)
    with pytest.raises(np.linalg.LinAlgError, match="collinear"):
        ridge(H, H @ coef, 0, fit_intercept=False, solver="cholesky")


def test_no_penalty_stays_with_cholesky_when_that_is_safe(device, rng):
    assert ridge(*problem(rng, 200, 10), 0).solver == "cholesky"


@pytest.mark.parametrize("shape", [(40, 12), (25, 60)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_alpha_has_the_least_literal_leave_one_out_error(device, shape, fit_intercept, seed):
    rng = np.random.default_rng(seed)
    H, Y = problem(rng, *shape)
    weights, alphas = rng.random(len(H)) + 0.1, np.logspace(-2, 2, 17)
    errors = [
        weights @ ((reference.leave_one_out(H, Y, alpha, weights, fit_intercept) - Y) ** 2).sum(1)
        for alpha in alphas
    ]
    found = ridge(H, Y, alphas, sample_weight=weights, fit_intercept=fit_intercept)
    assert found.alpha == alphas[np.argmin(errors)]


def test_a_zero_among_the_alphas_does_not_win_by_nan(device, rng):
    H, y = rng.standard_normal((30, 30)), rng.standard_normal(30)
    assert ridge(H, y, [0, 100]).alpha == 100


@pytest.mark.parametrize("rows", [1100, 1300, 5000])
@pytest.mark.parametrize("noise", [0.003, 0.3])
@pytest.mark.parametrize("alphas", ["auto", [0, *np.logspace(-6, 3, 19)]])
@pytest.mark.too_large_to_emulate
def test_large_problems_get_a_nearly_best_alpha(device, rng, rows, noise, alphas):
    H = rng.standard_normal((rows + 3000, 1200)) / np.arange(1, 1201)
    y = H @ rng.standard_normal(1200) + noise * rng.standard_normal(len(H))
    H, H_test, y, y_test = H[:rows], H[rows:], y[:rows], y[rows:]
    eigenvalues, vectors = np.linalg.eigh(H.T @ H)
    path = vectors @ ((y @ H @ vectors)[:, None] / (eigenvalues[:, None] + np.logspace(-6, 3, 40)))
    best = ((H_test @ path - y_test[:, None]) ** 2).mean(axis=0).min()
    coef = ridge(H, y, alphas, fit_intercept=False).coef
    assert np.mean((H_test @ coef - y_test) ** 2) < (1.1 if rows < 1200 else 1.03) * best


@pytest.mark.parametrize("solver", ["qr", "svd"])
def test_the_orthogonal_routes_form_no_gram_matrix(rng, monkeypatch, solver):
    monkeypatch.setattr(CpuBackend, "add_sums", lambda *_: pytest.fail("formed a Gram matrix"))
    H, Y = problem(rng, 5000, 30)
    assert_allclose(ridge(H, Y, 0.5, solver=solver).coef, reference.ridge(H, Y, 0.5)[0])
