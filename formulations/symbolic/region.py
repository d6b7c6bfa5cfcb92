"""The values that hypotheses allow, and where among them to look for a counterexample."""

import random
from collections.abc import Iterator
from typing import Any

import sympy as sp

from marginlab.formulations.symbolic import smt
from marginlab.formulations.symbolic.algebra import elementary
from marginlab.formulations.symbolic.intervals import enclose, truth_at
from marginlab.formulations.symbolic.parse import Parsed, U

Point = dict[Any, Any]
_ROUND = [sp.Rational(x) for x in ("0", "1", "1/2", "2", "1/10", "10", "3/2", "1/1000", "1000")]
_RIGHT = sorted({k / 4 for k in range(1, 17)} | {2.0**k for k in range(-12, 14)})
_GRID = [*(-x for x in reversed(_RIGHT)), 0.0, *_RIGHT]


class Region:
    """The values that the hypotheses allow. Raises ValueError if there are provably none."""

    def __init__(self, *hypotheses: Parsed) -> None:
        parts = [c for parsed in hypotheses for c in (*parsed.domain, parsed.value)]
        self.hypotheses = [c for part in parts for c in sp.And.make_args(elementary(part))]
        self.symbols = set().union(*(c.free_symbols for c in self.hypotheses))
        answer = smt.solve(self.hypotheses, 2.0)
        if answer.impossible:
            raise ValueError("the hypotheses contradict each other: no values satisfy them all")
        self.example: Point | None = None
        self.example = answer.point if answer.point and self.contains(answer.point) else None
        if self.example is None:
            self.example = next(self.points(self.symbols), None)
        # Without an allowed point, a proof might be about nothing.
        self.inhabited = self.example is not None or (answer.exact and answer.point is not None)

    def contains(self, point: Point) -> bool:
        return all(truth_at(c, point) for c in self.hypotheses)

    def points(self, symbols: set[Any]) -> Iterator[Point]:
        """Seeded allowed points: round values, then every scale. Ends when they get too rare."""
        draw = random.Random(0)
        order = sorted(symbols | self.symbols, key=str)
        point = dict.fromkeys(order, sp.S.One) | (self.example or {})
        inside, misses = self.contains(point), 0
        if inside:
            yield point
        # One coordinate at a time, so that many hypotheses need not be met at once by luck.
        while order and misses < 300:
            moved = point
            for symbol in order:
                trial = moved | {symbol: _draw(draw, moved[symbol])}
                if not inside or symbol not in self.symbols or self.contains(trial):
                    moved = trial
            if moved != point and (inside or self.contains(moved)):
                point, inside, misses = moved, True, 0
                yield point
            else:
                misses += 1


def _draw(draw: random.Random, current: Any) -> Any:
    sign, kind = draw.choice((1, -1)), draw.random()
    if kind < 0.3:
        return sign * draw.choice(_ROUND)
    if kind < 0.4 and current.is_Rational and current.q < 10**12:
        return current + sp.Rational(sign, 10 ** draw.randint(1, 6))
    decades = draw.randint(-1, 1) if kind < 0.8 else draw.randint(-9, 12)
    return sign * sp.Rational(draw.randint(1, 99), 20) * sp.Integer(10) ** decades


def lowest_points(g: Any, point: Point) -> Iterator[Point]:
    """`point` with u moved into each of the three deepest dips of g that a coarse grid shows."""
    box = {symbol: enclose(value) for symbol, value in point.items()}

    def height(u: float) -> Any:
        return enclose(g, box | {U: enclose(sp.Rational(u))})[1]

    heights = [height(u) for u in _GRID]
    dips = [i for i in range(1, len(_GRID) - 1) if heights[i - 1] > heights[i] <= heights[i + 1]]
    for i in sorted(dips, key=heights.__getitem__)[:3]:
        best, step = (heights[i], _GRID[i]), (_GRID[i + 1] - _GRID[i - 1]) / 2
        for _ in range(36):
            step /= 2
            best = min(best, *((height(u), u) for u in (best[1] - step, best[1] + step)))
        yield point | {U: sp.Rational(best[1])}
