"""Section 4 of "A Novel Twin-Bounded Support Vector Machine with Smooth Generalized Pinball
Loss"."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import Pipeline

import marginlab as ml
from marginlab.experiments.design import Design
from marginlab.experiments.entries import Entry
from marginlab.experiments.papers.experiment import Experiment, noises, published

# Its Table 2. A loss parameter has one range for each plane.
PENALTIES = [0.1, 0.2, 0.4, 0.8, 1.2, 1.6, 2, 3.2, 6, 10, 20, 50, 80]
RANGES = {
    "eps1": (
        [0.01, 0.05, 0.1, 0.2, 0.25, 0.45, 0.6, 0.7, 0.8, 1, 2],
        [0.01, 0.05, 0.1, 0.2, 0.25, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 1],
    ),
    "tau1": (
        [0.1, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2],
        [0.1, 0.3, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2],
    ),
    "eps2": (
        [0.1, 0.25, 0.45, 0.7, 0.8, 1, 1.5, 2],
        [0.1, 0.25, 0.45, 0.5, 0.7, 0.8, 1, 1.5, 2],
    ),
    "tau2": ([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1, 3.5], [0.1, 0.3, 0.5, 0.7, 0.9, 1, 2]),
    "mu": ([0.01, 0.2, 0.4, 0.6, 0.8, 1, 2], [0.01, 0.2, 0.4, 0.6, 1, 2]),
}
PAIRS = {name: list(product(*ranges)) for name, ranges in RANGES.items()}


def grid(model: str) -> list[dict[str, list[Any]]]:
    """Table 2, without the points where eps1 >= tau1: there a plane of zeros costs nothing."""
    penalties = dict.fromkeys(["c1", "c2", "c3", "c4"], PENALTIES)
    if model == "sp-tbsvm":
        return [penalties | {"tau": PAIRS["tau1"], "eps": PAIRS["eps1"]}]
    rest = {name: PAIRS[name] for name in ["tau2", "eps2"] + ["mu"] * (model == "sgp-tbsvm")}
    return [
        penalties
        | {"tau1": [tau], "eps1": [e for e in PAIRS["eps1"] if np.less(e, tau).all()]}
        | rest
        for tau in PAIRS["tau1"]
    ]


def experiments(quick: bool) -> list[Experiment]:
    linear = {
        name: Entry(ml.model(name, rule="sum"), grid(name))
        for name in ("sp-tbsvm", "gp-tbsvm", "sgp-tbsvm")
    }
    widths = {"features__gamma": [0.1, 0.3, 1.0, 3.0]}
    fourier = {
        name: Entry(
            Pipeline([("features", RBFSampler()), ("twin", entry.estimator)]),
            [widths | {f"twin__{key}": part[key] for key in part} for part in grid(name)],
        )
        for name, entry in linear.items()
    }
    sets = published(
        *("australian", "pima", "monk2", "phoneme", "saheart"),
        *("spectfheart", "twonorm", "ring", "ionosphere"),
    )
    fixed = Experiment(
        name="linear",
        about="Linear models, sum rule, random search. We chose: features on [0, 1], the number of "
        "draws, and no draw with eps1 >= tau1.",
        sets=sets,
        models=linear,
        design=Design(tuning="same-folds", draws=400 if quick else 2000, scale="minmax"),
        nested_draws=40 if quick else None,
        tables=[3],
    )
    kernel = replace(
        fixed,
        name="kernel",
        about="The linear models on random Fourier features. We chose: 100, and their gamma.",
        models=fourier,
        design=replace(fixed.design, draws=40 if quick else 2000),
        nested_draws=10 if quick else None,
        tables=[5],
        max_rows=1000 if quick else None,
    )

    def fresh(experiment: Experiment, table: int) -> Experiment:
        return replace(
            experiment,
            name=f"{experiment.name}-fresh",
            about=f"The parameters that {experiment.name} chose, on new splits.",
            design=replace(experiment.design, tuning="fresh-folds", repeats=5 if quick else 50),
            tables=[table],
        )

    levels = (0.1, 0.3) if quick else (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
    noisy = replace(
        kernel,
        name="noise",
        about="Its Figures 2 and 3: linear models under Gaussian noise.",
        sets={name: sets[name] for name in ("twonorm", "australian")},
        models=linear,
        noises=noises("sd", 0, *levels),
        tables=[],
    )
    return [fixed, fresh(fixed, 4), kernel, fresh(kernel, 6), noisy]
