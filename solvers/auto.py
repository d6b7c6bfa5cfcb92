"""`solver="auto"`: the fastest engine for the problem's shape, then the dependable ones."""

import numpy as np

from marginlab.formulations.problem import Problem
from marginlab.solvers.contract import Candidates, Settings, best_certified
from marginlab.solvers.interior_point import interior_point
from marginlab.solvers.newton import newton, outlined, round_corners
from marginlab.solvers.systems import system_for


def auto(problem: Problem, settings: Settings) -> Candidates:
    if problem.piecewise:
        yield from interior_point(problem, settings)
        return
    system = system_for(problem)
    x = np.zeros(system.size)
    if (corners := outlined(problem)) is not None:
        x = round_corners(
            system, best_certified(corners, auto(corners, settings), settings.tol).solution
        )
    yield from newton(system, settings, x)
