"""The worker's side of compiling a formula: its proved shape in floats, and code to evaluate it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy as sp

from marginlab.formulations.symbolic import parse
from marginlab.formulations.symbolic.algebra import GAVE_UP, derivative, elementary
from marginlab.formulations.symbolic.calculus import ZERO, Segment
from marginlab.formulations.symbolic.convex_part import Corner
from marginlab.formulations.symbolic.forms import Blueprint
from marginlab.formulations.symbolic.intervals import enclose, midpoint
from marginlab.formulations.symbolic.parse import U
from marginlab.formulations.symbolic.shape import Knot, Shape
from marginlab.formulations.symbolic.stable import Pick, careful, equal_forms, to_numpy, with_picks

_DISTANCES = [1.3 * 10.0**k for k in (-9, -6, -3, -1, 0, 1, 2, 3, 5, 8, 12)]
# The score of a value that is not even finite; a wrong digit scores 1.
_OVERFLOW = 1000


def draw_up(formula: str, values: dict[str, float], seconds: float) -> Iterator[Blueprint]:
    """Yield a blueprint that claims nothing about convexity, then the full one."""
    shape = Shape(formula, "", parse.exact(values), seconds)
    try:
        blueprint = _by_segments(shape)
    except GAVE_UP:
        plain = with_picks(shape.written)
        blueprint = Blueprint(_with_derivatives(careful(plain)), _with_derivatives(plain))
    yield blueprint
    if shape.convexity.verdict == "proved":
        blueprint = blueprint._replace(convex=True)
        yield blueprint
        try:
            left, right = (midpoint(shape.tail(side, slope=True)) for side in (-1, 1))
        except GAVE_UP:
            return
        yield blueprint._replace(slopes=(left, right))


def _with_derivatives(g: Any) -> list[Any]:
    return [g, derivative(g), derivative(derivative(g))]


def _by_segments(shape: Shape) -> Blueprint:
    corners = [_corner(shape, knot) for knot in shape.knots]
    segments, cuts = shape.segments[:1], {knot.at for knot in shape.knots}
    for segment in shape.segments[1:]:
        low = segment.low if segment.low in cuts else segments.pop().low
        segments.append(segment._replace(low=low))
    code, plain, overflows = [], [], False
    for order in range(3):
        best = [_best_form(segment, order) for segment in segments]
        overflows |= any(score >= _OVERFLOW for _, _, score in best)
        joined = best[0][0]
        for corner, (form, _, _) in zip(corners, best[1:], strict=True):
            joined = Pick(U - sp.Rational(corner.at), form, joined)
        code.append(joined)
        tests = [sp.Le(U, sp.Rational(corner.at)) for corner in corners] + [True]
        plain.append(sp.Piecewise(*zip((exact for _, exact, _ in best), tests, strict=True)))
    quadratics = None
    if all(g.is_polynomial(U) and sp.degree(g, U) <= 2 for _, _, g in segments):
        polynomials = [sp.Poly(elementary(g), U) for _, _, g in segments]
        quadratics = [(midpoint(2 * p.nth(2)), midpoint(p.nth(1))) for p in polynomials]
    smoothness = int(min(shape.smoothness(2)[0], 2))
    return Blueprint(code, plain if overflows else None, corners, quadratics, smoothness)


def _corner(shape: Shape, knot: Knot) -> Corner:
    left, right = map(midpoint, shape.sides(knot, 1))
    value = midpoint(shape.line.value_at(shape.loss, knot.at))
    return Corner(midpoint(knot.at), value, left, left if shape.jump(knot, 1) == ZERO else right)


def _best_form(segment: Segment, order: int) -> tuple[Any, Any, float]:
    """A derivative's most accurate form, its plain form, and the digits that the first loses."""
    exact = segment.formula
    for _ in range(order):
        exact = derivative(exact)
    if exact.is_polynomial(U) and sp.degree(exact, U) <= 1:
        return exact, exact, 0.0
    low, high = midpoint(segment.low), midpoint(segment.high)
    centres = {0.0, *filter(math.isfinite, (low, high))}
    around = (c + side * d for c in centres for side in (-1, 1) for d in _DISTANCES)
    probes = np.array([x for x in around if low < x < high])
    rigorous = elementary(exact)
    bounds = [enclose(rigorous, {U: enclose(sp.Rational(x))}) for x in probes]
    below, above = np.array([[float(end) for end in pair] for pair in bounds]).reshape(-1, 2).T
    best, fewest = exact, math.inf
    for form in equal_forms(segment.formula, order):
        with np.errstate(all="ignore"):
            found = to_numpy(form)(probes)
            error = np.abs(found - np.clip(found, below, above)) / (np.abs(above) + 1e-100)
            digits = np.minimum(np.log10(np.maximum(error * 1e13, 1)), 13)
        lost = np.where((found == below) | (found == above), 0, digits)
        lost[~np.isfinite(found) & (found != below) & (found != above)] = _OVERFLOW
        if (score := float(np.nansum(lost))) < fewest - 1:
            best, fewest = form, score
        if fewest < 1:
            break
    return best, exact, fewest
