"""From a formula's text to SymPy, to rigorous facts about it, and to fast numerics.

`parse` reads text. `decide` settles a claim with `smt` (z3), `calculus` and `intervals`; `shape`
uses them to describe a loss. Both run in `worker`, which holds them to a time limit. `forms` turns
a shape into the `Form` that the solvers read.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marginlab.formulations.losses.form import Form


def read_formula(formula: Any, where: str) -> tuple[str, tuple[str, ...]]:
    """The formula as tidy text, and its parameters in order of appearance."""
    from marginlab.formulations.symbolic import parse

    text = parse.as_text(formula)
    parse.expression(text)
    parse.conditions(where)
    if "u" not in parse.names_in(text):
        raise ValueError(f"{text!r} does not use u: write a loss in the violation u = 1 - y f(x)")
    names = tuple(name for name in parse.names_in(text) if name != "u")
    for name in parse.names_in(where):
        if name not in names:
            raise ValueError(f"`where` restricts {name}, which is no parameter of {text}")
    return text, names


def expression_of(formula: str, parameters: Mapping[str, float]) -> Any:
    """The formula in SymPy, over real symbols, with the given values as exact fractions."""
    from marginlab.formulations.symbolic import parse

    return parse.expression(formula, parse.exact(parameters)).value


def compile_formula(formula: str, where: str, parameters: Mapping[str, float]) -> "Form":
    """The numerics of the formula at these values, which must satisfy `where`."""
    from marginlab.formulations.symbolic.forms import form_of

    return form_of(formula, where, tuple(sorted(parameters.items())))
