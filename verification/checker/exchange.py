"""The battery as files, for solvers in other languages.

A folder holds NAME.mat and NAME.csv for each case, cases.csv with their names and parameters,
manifest.json with the models, and the folder `answers`. Checks read the stored data and never
draw it again, so a later version of the battery cannot change what an answer is judged on.
"""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from marginlab.formulations.models import Model
from marginlab.verification.checker.cases import Case, parameter_names

FORMAT, VERSION = "marginlab-solver-cases", 1
ANSWERS = "answers"
_README = """\
Cases for a solver of {name}; format {format}, version {version}.

cases.csv lists the cases and their parameters. For each NAME in it, NAME.csv holds the label y
(+1 or -1), {memberships}then the features; NAME.mat holds the same with the parameters.

Write each answer to {answers}/NAME.csv, with one line a plane: the coefficients, then the
intercept, in 17 significant digits. Or save coef and intercept in {answers}/NAME.mat. Then run

    marginlab check-solver {name} --answers FOLDER

The objective, with the parameters of the first case:

{objective}
"""


def export_cases(cases: list[Case], folder: Path) -> None:
    """Write the cases into a new or empty folder."""
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty: export into a new folder, so no answer is lost")
    first = cases[0]
    listed = [{"name": case.name, "settings": _settings(case.model)} for case in cases]
    manifest = {"format": FORMAT, "version": VERSION, "model": first.model.name, "cases": listed}
    (folder / ANSWERS).mkdir(parents=True)
    for case in cases:
        columns = {"y": case.y} | ({} if case.s is None else {"s": case.s})
        numbers = {name: np.asarray(value, dtype=float) for name, value in case.params.items()}
        variables = {"X": case.X, **columns, **numbers, "format_version": float(VERSION)}
        savemat(folder / f"{case.name}.mat", variables, oned_as="column")
        names = [*columns, *(f"x{j + 1}" for j in range(case.X.shape[1]))]
        rows = np.column_stack([*columns.values(), case.X]).tolist()
        _write_csv(folder / f"{case.name}.csv", [names, *rows])
    rows = [[case.name, *case.params.values(), VERSION] for case in cases]
    _write_csv(folder / "cases.csv", [["name", *first.params, "format_version"], *rows])
    readme = _README.format(
        name=first.model.name,
        format=FORMAT,
        version=VERSION,
        answers=ANSWERS,
        memberships="" if first.s is None else "the membership s, ",
        objective=first.model.objective_text(),
    )
    (folder / "README.txt").write_text(readme, encoding="utf-8")
    # Last, so that a folder with a manifest is complete.
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def _settings(model: Model) -> dict[str, Any]:
    names = [*parameter_names(model), "kernel", "gamma", "degree", "coef0", "loss", "membership"]
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


def _write_csv(path: Path, rows: list[list[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def read_cases(folder: Path, model: Model) -> list[Case]:
    """The cases that `export_cases` wrote for this model."""
    path = folder / "manifest.json"
    if not path.is_file():
        raise ValueError(f"{folder} has no manifest.json: give the folder that --export wrote")
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is not {FORMAT}")
        if manifest["version"] > VERSION:
            raise ValueError(
                f"it has format version {manifest['version']}, and this marginlab reads up to "
                f"{VERSION}: upgrade marginlab"
            )
        if manifest["model"] != model.name:
            raise ValueError(f"its cases are for {manifest['model']!r}, not {model.name!r}")
        models = {case["name"]: replace(model, **case["settings"]) for case in manifest["cases"]}
        if not models or not all(re.fullmatch(r"[\w-]+", name) for name in models):
            raise ValueError("it lists no cases, or one whose name is no plain file name")
    except (ValueError, KeyError, TypeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"cannot use {path}: {reason}") from error
    return [_read_case(folder / f"{name}.csv", each) for name, each in models.items()]


def _read_case(path: Path, model: Model) -> Case:
    try:
        table = np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)
    except ValueError as error:
        raise ValueError(f"{path} is not as it was exported: {error}") from error
    return Case(path.stem, model, table[:, 1 + hasattr(model, "membership") :], table[:, 0])
