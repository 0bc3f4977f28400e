"""Threads, forks and signals. Code that could deadlock or crash runs in a subprocess."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import anchorpca_native as ap
from helpers import make_random_domains, stack_domains

posix_only = pytest.mark.skipif(os.name == "nt", reason="requires fork and POSIX signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="requires fork and /proc")

PREAMBLE = "import numpy as np, anchorpca_native as ap\nrng = np.random.default_rng(0)\n"


def run_script(code, preamble=PREAMBLE, **variables):
    inherited = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
    command = [sys.executable, "-c", preamble + textwrap.dedent(code)]
    result = subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_results_are_bit_identical_on_one_two_and_three_threads():
    code = """
        import hashlib, pickle, threadpoolctl
        results = []
        for n, p in [(150_000, 9), (9000, 130), (14_000, 270), (2400, 700), (1100, 3000)]:
            X = rng.normal(size=(n, p)) / np.arange(1, p + 1)
            y, labels = X[:, 0] + X[:, 1] ** 2, rng.choice(4, n, p=[0.7, 0.1, 0.1, 0.1])
            fits = [ap.AnchorPCA(5, penalty=w).fit(X, domains=labels) for w in (1, np.inf)]
            fits += [ap.PCA(5).fit(X), ap.PCR(5).fit(X, y)]
            if p < 500:
                fits += [m(5).fit(X, domains=labels) for m in (ap.AnchorPCACV, ap.WorstCasePCA)]
                fits += [m.fit(X, y) for m in (ap.PCRCV(5), ap.SIR(), ap.SAVE())]
                fits += [ap.PCA(3, solver="alternating").fit(X), ap.PCA().fit(X ** 5)]
            if p < 200:
                results.append(ap.find_invariant_subspace(X, 3, domains=labels))
            model = fits[0]
            results += [fits, model.transform(X), model.reconstruction_error(X)]
            results += [model.evaluate(X, domains=labels), model.score(X, domains=labels)]
        print(ap._core.thread_count(), hashlib.sha256(pickle.dumps(results)).hexdigest())
    """
    outputs = [run_script(code, OMP_NUM_THREADS=count).split() for count in "123"]
    assert [count for count, _ in outputs] == list("123")
    assert len({digest for _, digest in outputs}) == 1


def test_sparse_results_are_bit_identical_at_any_thread_count():
    code = """
        import hashlib, pickle, scipy.sparse
        results = []
        # The sparse scatter, the dense scatter, and the implicit route on tall and wide input.
        cases = [(20_000, 300, 0.02), (3000, 300, 0.5), (6000, 3000, 0.004), (900, 9000, 0.02)]
        for n, p, density in cases:
            X = scipy.sparse.random_array((n, p), density=density, format="csr", rng=rng)
            X.data /= 1 + X.indices / 20
            fits = [ap.AnchorPCA(5).fit(X, domains=rng.choice(3, n)), ap.PCA(5).fit(X)]
            fits.append(ap.PCR(5).fit(X, rng.normal(size=n)))
            results += [fits, fits[0].transform(X), fits[0].reconstruction_error(X)]
            results += [ap.PCA(5).fit_transform(X.tocsc())]
        print(ap._core.thread_count(), hashlib.sha256(pickle.dumps(results)).hexdigest())
    """
    counts = ["1", "2", "3", "16"]
    outputs = [run_script(code, OMP_NUM_THREADS=count).split() for count in counts]
    assert [count for count, _ in outputs] == counts
    assert len({digest for _, digest in outputs}) == 1


def test_threadpoolctl_limits_the_thread_count():
    with threadpool_limits(1):
        assert ap.show_config()["threads"] == 1


def test_joblib_cpu_count_limits_the_thread_count():
    # joblib takes the minimum of this variable, the affinity mask and the container's quota.
    assert run_script("print(ap._core.thread_count())", LOKY_MAX_CPU_COUNT="1") == "1"


def test_import_leaves_the_environment_unchanged():
    before = dict(os.environ)
    ap._core.load_extension(ap._core.instruction_set)
    assert dict(os.environ) == before
    assert run_script("import os; print(os.environ['GOMP_SPINCOUNT'])", GOMP_SPINCOUNT="7") == "7"


def test_instruction_set_is_selectable_and_optional_dependencies_are_not_imported():
    code = """
        import sys
        print(ap._core.instruction_set, {"matplotlib", "dask", "tqdm"} & set(sys.modules))
    """
    lowest = ap._core.get_supported_instruction_sets()[0]
    assert run_script(code, ANCHORPCA_ISA=lowest) == f"{lowest} set()"
    with pytest.raises(ImportError, match=r"ANCHORPCA_ISA must be .* got 'sse9'"):
        ap._core.load_extension("sse9")


def test_limit_threads_returns_the_limit_that_restores_the_thread_count():
    code = """
        original_limit = ap._core.limit_threads(1)
        print(ap._core.thread_count())
        print(ap._core.limit_threads(2), ap._core.thread_count())
        print(ap._core.limit_threads(original_limit), ap._core.thread_count())
    """
    assert run_script(code, OMP_NUM_THREADS="3").split() == ["1", "1", "2", "2", "3"]


# Defines run_in_child(function), which forks, calls the function and asserts that it succeeded.
FORK_HELPERS = """
        import os, signal, sys, threading, traceback
        def run_in_child(function):
            sys.stdout.flush()
            if (child_pid := os.fork()) == 0:
                signal.alarm(90)
                try:
                    function()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                sys.stdout.flush()
                os._exit(0)
            assert os.waitpid(child_pid, 0)[1] == 0
        def count_os_threads():
            return len(os.listdir("/proc/self/task"))
"""


@linux_only
def test_forked_descendants_use_all_threads_and_reproduce_the_parent():
    code = """
        import threadpoolctl
        X, labels = rng.normal(size=(40_000, 64)), np.arange(40_000) % 4
        def fit_components():
            return ap.AnchorPCA(5).fit(X, domains=labels).components_.tobytes()
        expected = fit_components()
        def check_child(depth):
            with threadpoolctl.threadpool_limits(1, user_api="openmp"):
                assert fit_components() == expected
                print(count_os_threads())
            assert fit_components() == fit_components() == expected
            print(count_os_threads())
            if depth > 0:
                run_in_child(lambda: check_child(depth - 1))
                assert fit_components() == expected
        run_in_child(lambda: check_child(1))
        assert fit_components() == expected
    """
    # Restoring a limit also restarts OpenBLAS's threads, which would be counted.
    output = run_script(FORK_HELPERS + code, OMP_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1")
    assert output.split() == ["1", "3"] * 2


@linux_only
def test_first_import_after_a_fork_with_a_running_openmp_pool_does_not_deadlock():
    runtimes = [info["filepath"] for info in threadpool_info() if info["prefix"] == "libgomp"]
    if not runtimes:
        pytest.skip("requires GNU OpenMP")
    code = f"""
        import ctypes
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: None)
        for path in {runtimes!r}:
            ctypes.CDLL(path).GOMP_parallel(callback, None, 3, 0)
        def import_and_fit():
            import numpy as np, anchorpca_native as ap
            ap.PCA(3).fit(np.random.default_rng(0).normal(size=(40_000, 64)))
            print(count_os_threads())
        run_in_child(import_and_fit)
    """
    variables = {"OMP_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    assert run_script(FORK_HELPERS + code, preamble="", **variables) == "3"


@linux_only
def test_a_child_forked_from_a_secondary_thread_exits_when_that_thread_returns():
    code = """
        X = rng.normal(size=(40_000, 64))
        def fork_and_fit():
            if (child_pid := os.fork()) == 0:
                signal.alarm(90)
                ap.PCA(3).fit(X)
            else:
                print(os.waitpid(child_pid, 0)[1])
        thread = threading.Thread(target=fork_and_fit)
        thread.start()
        thread.join()
    """
    assert run_script(FORK_HELPERS + code, OMP_NUM_THREADS="3") == "0"


@posix_only
def test_sigint_interrupts_a_parallel_call_in_a_forked_child():
    code = """
        X = rng.normal(size=(40_000, 64))
        expected = ap.PCA(3).fit(X).components_
        def interrupt_fit():
            signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                ap.PCA(2).fit(np.broadcast_to(X[0], (10**10, 64)))
            except KeyboardInterrupt:
                print(np.array_equal(ap.PCA(3).fit(X).components_, expected))
        run_in_child(interrupt_fit)
    """
    assert run_script(FORK_HELPERS + code, OMP_NUM_THREADS="3") == "True"


@posix_only
def test_a_forkserver_worker_has_the_thread_count_of_its_parent():
    code = """
        import multiprocessing
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["anchorpca_native"])
        with context.Pool(1) as pool:
            print(pool.apply(ap.show_config)["threads"])
    """
    assert run_script(code, OMP_NUM_THREADS="3").split()[-1] == "3"


def test_python_threads_and_joblib_workers_give_the_serial_result(rng):
    X, labels = stack_domains(make_random_domains(rng, [3000] * 3, 60))

    def fit_components(k):
        return ap.AnchorPCA(k).fit(X, domains=labels).components_

    counts = list(range(1, 17))
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(fit_components, counts))
    spawned = joblib.Parallel(2)(map(joblib.delayed(fit_components), counts))
    for k, *actual in zip(counts, threaded, spawned, strict=True):
        assert_array_equal(actual, [fit_components(k)] * 2)


def test_threads_that_update_one_object_lose_no_rows(rng):
    moments, X = ap.DomainMoments(), rng.normal(size=(200, 80))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(moments.update, [X] * 300))
    assert moments.counts.tolist() == [60_000]


@posix_only
def test_sigint_interrupts_long_calls_and_leaves_the_moments_unchanged():
    code = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        moments = ap.DomainMoments.from_data(rng.normal(size=(50, 200)))
        huge = np.broadcast_to(rng.normal(size=200), (10**10, 200))
        wide = np.broadcast_to(rng.normal(size=1500), (10**7, 1500))
        small = ap.datasets.make_domains(400, n_features=100, random_state=0)
        calls = [
            lambda: moments.update(huge),
            lambda: ap.PCA(2).fit(wide),
            lambda: ap.PCA(2, solver="alternating").fit(huge),
            lambda: ap.find_invariant_subspace(small.X, 5, domains=small.domains, n_draws=10**7),
        ]
        for call in calls:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print("interrupted")
        print(moments.update(rng.normal(size=(5000, 200))).counts)
    """
    assert run_script(code).split() == ["interrupted"] * 4 + ["[5050]"]


def test_a_program_exits_cleanly_while_a_daemon_thread_is_fitting():
    code = """
        import threading, time
        def fit_repeatedly(X):
            while True:
                ap.PCA(2).fit(X)
        for X in (rng.normal(size=(3000, 50)), np.broadcast_to(np.ones(50), (10**10, 50))):
            threading.Thread(target=fit_repeatedly, args=(X,), daemon=True).start()
        time.sleep(0.3)
        print("exiting")
    """
    assert run_script(code) == "exiting"
