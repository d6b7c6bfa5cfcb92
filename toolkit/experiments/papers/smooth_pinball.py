"""Section 5 of "Smooth twin bounded support vector machine with pinball loss"."""

from dataclasses import replace
from itertools import combinations
from typing import Any

from sklearn.model_selection import StratifiedShuffleSplit

import marginlab as ml
from marginlab.experiments.design import Design
from marginlab.experiments.entries import Entry
from marginlab.experiments.grids import powers
from marginlab.experiments.papers.experiment import (
    Experiment,
    against_rest,
    generated,
    noises,
    only_classes,
    published,
)

MODELS = ("twsvm", "tbsvm", "pin-gtwsvm", "pin-gtbsvm", "pin-sgtwsvm", "pin-sgtbsvm")


def experiments(quick: bool) -> list[Experiment]:
    def entry(name: str, kernel: str = "rbf", rule: str = "sum", **fixed: Any) -> Entry:
        if "-sg" in name:
            fixed["eps"] = 1e-6
        penalties = powers(2, -6, 2, 4) if quick else powers(2, -10, 10)
        grid = {"c1": penalties}
        if name.endswith("tbsvm"):
            grid["c3"] = penalties
        if name.startswith("pin-"):
            grid["tau"] = [0.5, 0.8, 1.0]
        if kernel == "rbf":
            grid["gamma"] = powers(10, -1, 1) if quick else powers(10, -6, 5)
        return Entry(ml.model(name, kernel=kernel, rule=rule, **fixed), grid)

    design = Design(
        tuning="same-folds",
        folds=5 if quick else 10,
        inner_folds=2 if quick else 5,
        draws=10 if quick else None,
        scale="minmax",
    )
    uci = published("german", "haberman", "cmc", "fertility", "wpbc", "ionosphere", "bupa")
    rbf = Experiment(
        name="uci",
        about="Its Tables 1 and 2: RBF kernel, sum rule. We chose: features on [0, 1]; both planes "
        "share their constants; cmc is no contraception against the rest.",
        sets=uci | {"cmc": against_rest(uci["cmc"], 1)},
        models={name: entry(name) for name in MODELS},
        design=design,
        noises=noises("variance", 0, 0.05, 0.1),
        max_rows=200 if quick else None,
        nested_draws=4 if quick else None,
    )
    shapes = {"art1": generated("art1"), "half_moons": generated("half_moons")}
    crossing = {}
    for kernel in ("linear", "rbf"):
        toy = {name: entry(name, kernel) for name in ("pin-sgtwsvm", "pin-sgtbsvm")}
        for name in ("pin-psgtwsvm", "pin-psgtbsvm"):
            toy |= {f"{name} {alpha}": entry(name, kernel, alpha=alpha) for alpha in (5, 1000)}
        crossing[kernel] = toy | {"pin-sgtbsvm nearest": entry("pin-sgtbsvm", kernel, "nearest")}
    sizes = [1000, 3000, 10_000, 30_000, 100_000] + ([] if quick else [300_000, 1_000_000])
    return [
        rbf,
        replace(
            rbf,
            name="waveform",
            about="Its Table 3: each pair of classes, with the RBF kernel.",
            sets={
                f"{name} {a}-{b}": only_classes(source, a, b)
                for name, source in published("waveform_v1", "waveform_v2").items()
                for a, b in combinations(range(3), 2)
            },
            noises=noises("variance", 0),
        ),
        replace(
            rbf,
            name="artificial-linear",
            about="Its Figure 4: linear models.",
            sets=shapes,
            models={name: entry(name, "linear") for name in MODELS},
            noises=noises("variance", 0),
            max_rows=None,
        ),
        replace(rbf, name="artificial-rbf", about="Its Figure 5: RBF kernel.", sets=shapes),
        *(
            replace(
                rbf,
                name=f"cross-planes-{kernel}",
                about="Its Table 7, on our own sample. A number after a name is the softplus's "
                "alpha. The last model takes the nearest plane instead of the paper's sum rule.",
                sets={"cross_planes": generated("cross_planes")},
                models=models,
                noises=noises("variance", 0),
            )
            for kernel, models in crossing.items()
        ),
        Experiment(
            name="ndc",
            about="Its Figures 6 and 7, on NDC-style clusters with 32 features. We chose: "
            "the sizes; linear models at their default penalties. A time is the median of three "
            "fits on 90% of the rows, on one thread.",
            sets={f"ndc:{size}": generated("ndc", size) for size in sizes},
            models={name: entry(name, "linear") for name in MODELS},
            design=Design(tuning="none", folds=StratifiedShuffleSplit(3, test_size=0.1)),
            noises=noises("variance", 0, 0.05),
            timed=True,
        ),
    ]
