"""How fastelm behaves as part of a process: imports, threads, forks and signals."""

import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import fastelm
from fastelm._backend.threads import thread_count
from processes import posix_only, run


def test_kernels_do_not_import_scikit_learn():
    code = """
        import sys, fastelm
        fastelm.kernels.ridge([[1], [2], [4]], [1, 2, 3])
        print("sklearn" in sys.modules)"""
    assert run(code) == "False"


def test_show_config(capsys):
    fastelm.show_config()
    assert fastelm._cpu.active_kernels() in capsys.readouterr().out


def test_python_threads_get_the_same_results(digits):
    X, X_test, y, _ = digits

    def fit():
        return fastelm.ELMClassifier(600, alpha=1, precision="int8", random_state=0).fit(X, y)

    shared, before = fit(), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda i: (fit() if i % 2 else shared).predict_proba(X_test), range(16))
        )
    for result in results:
        assert_array_equal(result, results[0])
    assert threadpoolctl.threadpool_info() == before


@posix_only
def test_fit_fork_fit():
    code = """
        import os, numpy as np, fastelm
        X = np.random.default_rng(0).random((5000, 20))
        fit = lambda: fastelm.ELMRegressor(600, alpha=1, random_state=0).fit(X, X[:, 0]).coef_
        first = fit()
        if os.fork() == 0:
            os._exit(7 if np.array_equal(fit(), first) else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]), np.array_equal(fit(), first))"""
    assert run(code) == "7 True"


def test_thread_limits(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # joblib would pass it on as it is
    with threadpoolctl.threadpool_limits(1):
        assert thread_count(None) == thread_count(8) == 1
    assert thread_count(None) == thread_count(-1) <= joblib.cpu_count()
    workers = joblib.Parallel(n_jobs=2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert max(workers) <= max(joblib.cpu_count() // 2, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_one_cpu_means_no_new_threads():
    # joblib reads this variable at the same point as it reads a container's quota.
    code = """
        import os, numpy as np, fastelm
        model, X = fastelm.ELMRegressor(600), np.random.default_rng(0).random((5000, 20))
        before = len(os.listdir("/proc/self/task"))
        model.fit(X, X[:, 0])
        print(len(os.listdir("/proc/self/task")) - before)"""
    assert run(code, LOKY_MAX_CPU_COUNT="1") == "0"


@posix_only
def test_a_signal_is_heard_inside_a_kernel():
    code = """
        import signal, numpy as np
        from fastelm._backend import CpuBackend
        backend = CpuBackend()
        codes, gram = np.broadcast_to(np.int8(1), (10**9, 500)), backend.triangle(500)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            backend.add_gram(codes, 1.0, gram)
        except KeyboardInterrupt:
            print(gram.data[0] < 10**9)"""
    assert run(code) == "True"


def test_progress_bar(rng, capsys):
    X = rng.random((40_000, 2))
    fastelm.ELMRegressor(5, alpha=1).fit(X, X[:, 0])
    assert capsys.readouterr().err == ""
    fastelm.ELMRegressor(5, alpha=1, verbose=True).fit(X, X[:, 0])
    assert "fitting: 100%" in capsys.readouterr().err
