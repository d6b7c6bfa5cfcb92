"""The worker's side of `prove`: put the losses into the claim and gather their hypotheses."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import sympy as sp

from marginlab.formulations.symbolic import parse
from marginlab.formulations.symbolic.decide import attempts
from marginlab.formulations.symbolic.intervals import midpoint
from marginlab.formulations.symbolic.region import Region


def settle(claim: str, where: str, meanings: dict[str, Any], seconds: float) -> Iterator[Any]:
    """Yield (verdict, method, witness in floats, witness as text), ever better."""
    claim = parse.as_text(claim)
    if not claim:
        raise ValueError("the claim is empty")
    if "u" in meanings:
        raise ValueError("u is the variable of every loss; restrict it with where='u == ...'")
    texts = {name: x for name, x in meanings.items() if isinstance(x, str)}
    losses = {name: x for name, x in meanings.items() if name not in texts}
    used = {name for text in (claim, where, *texts.values()) for name in parse.names_in(text)}
    scope = _bound_values(losses, used, texts)
    for name, text in texts.items():
        scope[name] = partial(_at, text, dict(scope))
    hypotheses, shared = [], dict(scope)
    for name, (formula, restriction, values) in losses.items():
        own = shared | parse.exact(values)
        scope[name] = partial(_at, formula, own)
        hypotheses.append(parse.conditions(restriction, own))
    known = {"u", "v", *meanings, *parse.names_in(where)}
    known |= {name for formula, _, _ in losses.values() for name in parse.names_in(formula)}
    if losses and used - known:
        raise ValueError(
            f"the claim uses {', '.join(sorted(used - known))}, which no loss has: "
            "pass it as a keyword, or give its range in `where`"
        )
    statement = parse.conditions(claim, scope)
    region = Region(*hypotheses, parse.conditions(where, scope))
    for verdict, method, witness in attempts(statement, region, seconds):
        if witness is None:
            yield verdict, method, None, None
        else:
            values = sorted((str(symbol), x) for symbol, x in witness.items())
            yield (
                verdict,
                method,
                {name: midpoint(x) for name, x in values},
                {name: sp.sstr(x) for name, x in values},
            )


def _at(formula: str, scope: dict[str, Any], argument: Any) -> parse.Parsed:
    return parse.expression(formula, scope | {"u": argument})


def _bound_values(losses: dict[str, Any], used: set[str], texts: dict[str, str]) -> dict[str, Any]:
    """The values of the bound parameters that the claim mentions."""
    found: dict[str, set[float | None]] = {}
    for formula, _, values in losses.values():
        for name in parse.names_in(formula):
            found.setdefault(name, set()).add(values.get(name))
    for name, values in found.items():
        if name in losses:
            raise ValueError(f"{name} names both a loss and a parameter")
        if name in texts and values != {None}:
            raise ValueError(f"{name} is given as a keyword, but a loss already binds it")
        if len(values) > 1 and (name in used or None in values):
            raise ValueError(f"the losses disagree on {name}: bind it alike in all, or in none")
    single = {name: values.pop() for name, values in found.items() if name in used}
    return parse.exact({name: x for name, x in single.items() if x is not None})
