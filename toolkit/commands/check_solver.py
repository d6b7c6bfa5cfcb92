"""`marginlab check-solver`: a Python function, or the answers of any program to exported cases."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from marginlab.commands.console import parse_assignments, print_json, split_assignment
from marginlab.data.answers import read_answer
from marginlab.formulations.models import Model
from marginlab.formulations.ranges import positive
from marginlab.verification.checker import SolverReport, check_solver
from marginlab.verification.checker.cases import battery, parameter_space
from marginlab.verification.checker.exchange import ANSWERS, VERSION, export_cases, read_cases
from marginlab.verification.checker.outcomes import Outcome
from marginlab.verification.checker.task import convex_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a convex model, such as svm or tbsvm")
    parser.add_argument(
        "solver",
        nargs="?",
        metavar="module:function",
        help="fit(X, y, **params) -> (coef, intercept), in the current folder or installed",
    )
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="write the cases as files")
    parser.add_argument(
        "--answers", type=Path, metavar="FOLDER", help="check the answers in an exported folder"
    )
    parser.add_argument(
        "--param",
        type=split_assignment,
        action="append",
        metavar="NAME=VALUE",
        help="fix a parameter (tau=0.5, kernel=rbf) or narrow it to a list (C=[0.1,1,10])",
    )
    parser.add_argument("--tol", type=float, default=1e-6, help="relative excess allowed (1e-6)")
    parser.add_argument("--seed", type=int, help="which battery to draw (0)")
    parser.add_argument("--timeout", type=float, default=60.0, help="seconds for one call (60)")
    parser.add_argument("--no-shrink", action="store_true", help="leave a failure as it is")


def run(args: argparse.Namespace) -> int:
    if [args.solver, args.export, args.answers].count(None) != 2:
        raise ValueError("give one of module:function, --export FOLDER and --answers FOLDER")
    if args.answers and (args.param or args.seed is not None):
        raise ValueError("--param and --seed belong to --export: the folder holds their values")
    model, params, seed = convex_model(args.model), parse_assignments(args.param), args.seed or 0
    words = [name for name in ("kernel", "loss", "membership", "gamma") if hasattr(model, name)]
    chosen = {name: params.pop(name) for name in words if isinstance(params.get(name), str)}
    model = replace(model, **chosen)
    if args.export:
        cases = battery(convex_model(model), parameter_space(model, params, None), seed)
        export_cases(cases, args.export)
        if args.json:
            names = [case.name for case in cases]
            print_json({"folder": str(args.export), "format_version": VERSION, "cases": names})
        else:
            print(f"wrote {len(cases)} cases to {args.export}; its README.txt says how to answer")
        return 0
    if args.answers:
        report = _check_answers(args.answers, model, positive("tol", args.tol))
    else:
        options = {"params": params, "seed": seed, "timeout": args.timeout}
        with _imported(args.solver) as fit:
            report = check_solver(fit, model, args.tol, shrink=not args.no_shrink, **options)
    if args.json:
        print_json(report.to_dict())
    else:
        print(report)
    return 0 if report.passed else 1


@contextmanager
def _imported(target: str) -> Iterator[Callable[..., Any]]:
    """The function `module:function` or `path/file.py:function`, with its folder on the path."""
    place, colon, name = target.rpartition(":")
    if not (colon and place and name):
        raise ValueError(f"expected module:function, such as solvers:fit; got {target!r}")
    folder, module = (
        (Path(place).parent, Path(place).stem) if place.endswith(".py") else ("", place)
    )
    sys.path.insert(0, home := str(Path(folder).resolve()))
    try:
        try:
            with redirect_stdout(sys.stderr):
                namespace = import_module(module)
        except (Exception, SystemExit) as error:
            raise ValueError(f"cannot import {place}: {type(error).__name__}: {error}") from error
        try:
            fit = reduce(getattr, name.split("."), namespace)
        except AttributeError:
            raise ValueError(f"{namespace} has no {name!r}") from None
        yield fit  # type: ignore[misc]
    finally:
        sys.path.remove(home)


def _check_answers(folder: Path, model: Model, tol: float) -> SolverReport:
    if folder.resolve().name == ANSWERS and not (folder / "manifest.json").exists():
        folder = folder.resolve().parent
    outcomes, rounded = [], False
    for case in read_cases(folder, model):
        paths = [folder / ANSWERS / f"{case.name}{suffix}" for suffix in (".csv", ".mat")]
        found = [path for path in paths if path.exists()]
        if len(found) == 2:
            raise ValueError(f"both {paths[0]} and {paths[1]} exist: remove the stale one")
        if not found:
            outcomes.append(Outcome(case, "missing", f"no {ANSWERS}/{case.name}.csv or .mat"))
            continue
        coef, intercept = read_answer(found[0], model.planes, case.task.sample.space.size)
        outcomes.append(outcome := Outcome.of_answer(case, coef, intercept, tol))
        if outcome.status == "suboptimal" and coef.size > 2:
            rounded |= all(float(f"{x:.7g}") == x for x in coef.flat) and bool((coef % 1).any())
    if all(outcome.status == "missing" for outcome in outcomes):
        raise ValueError(f"{folder / ANSWERS} holds no answers: see {folder / 'README.txt'}")
    note = "Some answers have 7 digits or fewer, and rounding alone can fail them: write 17."
    report = SolverReport(outcomes, tol, notes=(note,) if rounded else ())
    wrong = [outcome for outcome in report.failures if outcome.status != "missing"]
    return replace(report, smallest=min(wrong, key=lambda o: len(o.case.y), default=None))
