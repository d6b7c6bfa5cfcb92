"""marginlab against its peers, end to end and warm, with equal threads.

    python benchmarks/speed.py [--data-dir FOLDER] [--threads 1] [SUITE ...]

Each line gives both times, their ratio, and how far above the optimum each side stopped.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from itertools import product

import numpy as np
import peers
from scipy.stats import gmean
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from timing import available, excess, race, synthetic

import marginlab as ml

LINEAR_SETS = ["wdbc", "pima", "german", "phoneme", "spambase", "twonorm", "letter", "a8a"]
LINEAR_SETS += ["500x5", "500x200", "2000x50", "10000x200", "100000x5", "100000x32"]
LINEAR_SETS += ["20000x200x0.05"]


def report(case, ours, theirs, note=""):
    print(
        f"{case:44} {1e3 * ours:9.2f} ms {1e3 * theirs:10.2f} ms {theirs / ours:7.1f}x  {note}",
        flush=True,
    )
    return theirs / ours


def linear(folder, sets=LINEAR_SETS):
    """Piecewise-linear losses against the faster of ReHLine and LIBLINEAR."""
    for (name, X, y), C in product(available(sets, folder), (0.01, 1, 100)):
        single = partial(ml.model, "gp-svm", C=C * len(y), eps1=0, eps2=0)
        cases = {
            "hinge": (
                single(tau2=0),
                {
                    "LIBLINEAR": partial(peers.liblinear, X, y, C),
                    "ReHLine": partial(peers.rehline, X, y, C),
                },
            ),
            "pinball": (single(tau2=0.5), {"ReHLine": partial(peers.rehline, X, y, C, 0.5)}),
            "pinball twin": (
                ml.model("pin-gtbsvm", c1=C, c3=1, tau=0.5),
                {"ReHLine": partial(peers.rehline_twin, X, y, C, 1, 0.5)},
            ),
        }
        for kind, (model, rivals) in cases.items():
            if kind == "pinball twin" and X.shape[1] > 1000:
                continue  # Whitening would make the peer's data dense.
            (ours, *times), (_, *answers) = race(partial(model.fit, X, y), *rivals.values())
            best = int(np.argmin(times))
            theirs = excess(model.problems(X, y), answers[best], model.dual_bound_)
            note = f"gap {model.gap_.max():.0e}, {list(rivals)[best]} {theirs:.0e}"
            yield report(f"{name} {kind} C={C}", ours, times[best], note)


def wide(folder):
    """Sparse data with more features than rows."""
    return linear(folder, ["basehock.svm", "10000x50000x0.001"])


def cvxpy(folder):
    """Linear models against our CVXPY primal, solved by the faster of Clarabel and OSQP."""

    def reference(model, X, y, solver):
        programs = model.cvxpy_primal(X, y)
        for program in programs:
            program.solve(solver=solver)
        return [np.append(*program.plane()) for program in programs]

    for (name, X, y), kind in product(
        available(["phoneme", "twonorm", "20000x32"], folder), ("svm", "pin-gtbsvm")
    ):
        model, solvers = ml.model(kind), ("CLARABEL", "OSQP")
        (ours, *times), (_, *answers) = race(
            partial(model.fit, X, y), *(partial(reference, model, X, y, s) for s in solvers)
        )
        best = int(np.argmin(times))
        theirs = excess(model.problems(X, y), answers[best], model.dual_bound_)
        yield report(
            f"{name} {kind}",
            ours,
            times[best],
            f"gap {model.gap_.max():.0e}, {solvers[best]} {theirs:.0e}",
        )


def rbf(folder):
    """RBF svm against scikit-learn's SVC: at our default, at SVC's own gap, and predicting."""
    for name, X, y in available(
        ["2000x10", "spambase", "phoneme", "twonorm", "10000x30", "letter"], folder
    ):
        model, svc = ml.model("svm", kernel="rbf"), SVC()
        (ours, theirs), _ = race(partial(model.fit, X, y), partial(svc.fit, X, y))
        z = np.append(np.bincount(svc.support_, svc.dual_coef_[0], len(y)), svc.intercept_)
        above = excess(model.problems(X, y), [z], model.dual_bound_)
        yield report(f"{name} fit", ours, theirs, f"gap {model.gap_[0]:.0e}, SVC {above:.0e}")
        loose = ml.model("svm", kernel="rbf", tol=above)
        (ours,), _ = race(partial(loose.fit, X, y))
        yield report(f"{name} fit, tol = SVC's excess", ours, theirs, f"gap {loose.gap_[0]:.0e}")
        yield report(
            f"{name} predict", *race(partial(model.predict, X), partial(svc.predict, X))[0]
        )


def twins(folder):
    """RBF twin and nonparallel models on 1,000 rows against our CVXPY dual."""
    kinds = ("tbsvm", "pin-gtbsvm", "pin-sgtbsvm", "twsvm", "gp-tbsvm", "npsvm", "pin-npsvm")
    for (name, X, y), kind in product(available(["german", "1000x10"], folder), kinds):
        models = [ml.model(kind, kernel="rbf", solver=solver) for solver in ("auto", "cvxpy-dual")]
        times, _ = race(*(partial(model.fit, X, y) for model in models))
        yield report(
            f"{name} {kind}",
            *times,
            "gap {:.0e}, CVXPY {:.0e}".format(*(m.gap_.max() for m in models)),
        )


def smooth(folder):
    """Smooth linear models against L-BFGS-B run to an excess of 1e-8, or for 3 s a plane."""
    kinds = ("ssvm", "sgp-svm", "pin-sgtbsvm", "pin-psgtbsvm", "sgp-tbsvm")
    for (name, X, y), kind in product(
        available(["wdbc", "spambase", "twonorm", "100000x32"], folder), kinds
    ):
        model = ml.model(kind).fit(X, y)
        problems = model.problems(X, y)
        times, (_, planes) = race(
            partial(model.fit, X, y), partial(peers.lbfgs_planes, model, X, y, model.dual_bound_)
        )
        theirs = excess(problems, planes, model.dual_bound_)
        note = f"gap {model.gap_.max():.0e}, L-BFGS-B {theirs:.0e}"
        yield report(f"{name} {kind}", *times, note)


def million(folder):
    """1,000,000 x 32 against one X'X, and the fit's extra memory."""
    X, y = synthetic(1_000_000, 32)
    for kind in (
        "svm",
        "gp-svm",
        "tbsvm",
        "pin-gtbsvm",
        "pin-sgtbsvm",
        "fpin-svm",
        "ssvm",
        "npsvm",
    ):
        model = ml.model(kind)
        (ours, product_time), _ = race(partial(model.fit, X, y), lambda: X.T @ X)
        tracemalloc.start()
        model.fit(X, y)
        extra = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        note = f"{ours / product_time:.1f} products, gap {model.gap_.max():.0e}, "
        note += f"extra memory {extra:.2f} x the data"
        report(kind, ours, product_time, note)
    return []


def search(folder):
    """Five folds of 100 points of (c1, c3, tau) against GridSearchCV on the same estimator."""
    grid = {
        "c1": [1 / 64, 1 / 16, 1 / 4, 1, 4],
        "c3": [1 / 16, 1 / 4, 1, 4, 16],
        "tau": [0, 0.2, 0.5, 1],
    }
    for (name, X, y), kernel in product(available(["wdbc", "1000x10"], folder), ("linear", "rbf")):
        model = ml.model("pin-gtbsvm", kernel=kernel)
        times, found = race(
            *(partial(s(model, grid, cv=5).fit, X, y) for s in (ml.GridSearch, GridSearchCV))
        )
        differ = np.ptp([result.cv_results_["mean_test_score"] for result in found], axis=0).max()
        yield report(f"{name} {kernel}", *times, f"scores differ by at most {differ:.1e}")


def startup(folder):
    """A new process: the first fit ever, which compiles, and then one with the cache."""
    script = """
import time; start = time.perf_counter()
import numpy as np, marginlab as ml
X = np.random.default_rng(0).normal(size=(300, 4))
ml.model("svm", kernel="{}").fit(X, X[:, 0] > 0)
print(time.perf_counter() - start)
"""
    for kernel in ("linear", "rbf"):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", script.format(kernel)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            first, later = (
                float(subprocess.check_output(command, env=environment)) for _ in range(2)
            )
        print(f"{kernel}: imports and first fit {first:.1f} s; with the cache {later:.1f} s")
    return []


SUITES = {
    s.__name__: s for s in (linear, wide, cvxpy, rbf, twins, smooth, million, search, startup)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--data-dir", help="the real sets; without it, only synthetic ones run")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    ml.model_names()  # Loads both BLAS libraries, so that the limit reaches them.
    with threadpool_limits(args.threads):
        for suite in (SUITES[name] for name in args.suites or SUITES):
            print(f"\n{suite.__name__}: {suite.__doc__}")
            if ratios := list(suite(args.data_dir)):
                print(
                    f"geometric mean {gmean(ratios):.1f}x, from {min(ratios):.1f}x "
                    f"to {max(ratios):.1f}x; {sum(r < 2 for r in ratios)} of {len(ratios)} below 2x"
                )


if __name__ == "__main__":
    main()
