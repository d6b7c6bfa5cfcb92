"""Text to SymPy through an allow-list of syntax nodes. Nothing is ever run as code.

SymPy simplifies u/u to 1 and sqrt(u)**2 to u, so the conditions under which the text has a value
are collected here, before they are lost.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean

U = sp.Symbol("u", real=True)
MAX_LENGTH = 4000
MAX_DEPTH = 100
MAX_NESTED_CALLS = 8
MAX_DEGREE = 200
MAX_DIGITS = 400

_CONSTANTS = {"pi": sp.pi, "E": sp.E}
_COMPARISONS = {
    ast.Lt: sp.Lt,
    ast.LtE: sp.Le,
    ast.Gt: sp.Gt,
    ast.GtE: sp.Ge,
    ast.Eq: sp.Eq,
    ast.NotEq: sp.Ne,
}
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_SPELLINGS = {"max": "Max", "min": "Min", "abs": "Abs", "ln": "log"}
# name -> the function, and the condition on its argument.
_UNARY: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any] | None]] = {
    "Abs": (lambda x: sp.Abs(x, evaluate=bool(x.is_number)), None),
    "sign": (lambda x: sp.Piecewise((1, x > 0), (-1, x < 0), (0, True)), None),
    "sqrt": (sp.sqrt, lambda x: x >= 0),
    "exp": (sp.exp, None),
    "expm1": (lambda x: sp.exp(x) - 1, None),
    "log": (sp.log, lambda x: x > 0),
    "log1p": (lambda x: sp.log(1 + x), lambda x: x > -1),
    "sinh": (sp.sinh, None),
    "cosh": (sp.cosh, None),
    "tanh": (sp.tanh, None),
    "sech": (sp.sech, None),
    "coth": (sp.coth, lambda x: sp.Ne(x, 0)),
    "csch": (sp.csch, lambda x: sp.Ne(x, 0)),
    "asinh": (sp.asinh, None),
    "acosh": (sp.acosh, lambda x: x >= 1),
    "atanh": (sp.atanh, lambda x: sp.And(x > -1, x < 1)),
}
_FUNCTIONS = ["Max", "Min", "Piecewise", *_UNARY]


class Parsed(NamedTuple):
    """An expression or condition, and {condition for it to be defined: the text that needs it}."""

    value: Any
    domain: dict[Any, str]


# What a name stands for: a value, or a function of one argument, which alone means its value at u.
Scope = Mapping[str, Any]


def as_text(formula: Any) -> str:
    """Text or a SymPy expression as one line, with ^ read as a power."""
    if isinstance(formula, sp.Basic):
        formula = sp.sstr(formula, full_prec=False)
    if not isinstance(formula, str):
        raise ValueError(f"expected text or a SymPy expression, got {type(formula).__name__}")
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"the formula is longer than {MAX_LENGTH} characters")
    return " ".join(formula.replace("^", "**").split())


def exact(values: Mapping[str, float]) -> dict[str, Any]:
    """Floats as the decimals that they print as: 0.1 is 1/10."""
    return {name: sp.Rational(Fraction(str(value))) for name, value in values.items()}


def expression(text: str, scope: Scope | None = None) -> Parsed:
    """A real-valued formula."""
    reader = _Reader(text, scope or {})
    return Parsed(reader.number(reader.tree), reader.domain)


def conditions(text: str, scope: Scope | None = None) -> Parsed:
    """Comparisons joined by commas, `and`, `or` and `not`; empty text is true."""
    reader = _Reader(as_text(text) or "True", scope or {})
    return Parsed(reader.condition(reader.tree), reader.domain)


def names_in(text: str) -> list[str]:
    """The names that are neither called nor constants, in order of appearance."""
    nodes = list(ast.walk(_syntax(as_text(text) or "True")))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
    names.sort(key=lambda node: node.col_offset)
    return list(dict.fromkeys(node.id for node in names if node.id not in _CONSTANTS))


def raised(base: Any, exponent: Any) -> Any:
    """base**exponent, prime by prime: SymPy takes 12**0.123456789 through a billion digits."""
    scale, rest = base.as_coeff_Mul()
    if exponent.is_Integer or not (exponent.is_Rational and scale.is_Rational and scale):
        return base**exponent
    primes = sp.factorrat(abs(scale), limit=2**15).items()
    powers = (sp.Integer(prime) ** (count * exponent) for prime, count in primes)
    return sp.Mul((sp.sign(scale) * rest) ** exponent, *powers)


def _syntax(text: str) -> ast.expr:
    if "#" in text:
        raise ValueError(f"cannot read {text!r}: # is not mathematics")
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError as error:
        hint = "lambda is reserved: write lam" if "lambda" in text else "write products as 2*u"
        raise ValueError(f"cannot read {text[:80]!r}: {error.msg} ({hint})") from None
    except (RecursionError, MemoryError):
        raise ValueError("the formula is nested too deeply") from None
    pending: list[tuple[ast.AST, int, int]] = [(tree, 0, 0)]
    while pending:
        node, depth, calls = pending.pop()
        calls += isinstance(node, ast.Call | ast.IfExp)
        calls += isinstance(getattr(node, "op", None), ast.Pow)
        if depth > MAX_DEPTH or calls > MAX_NESTED_CALLS:
            raise ValueError("the formula is nested too deeply")
        pending += [(child, depth + 1, calls) for child in ast.iter_child_nodes(node)]
    return tree


def _degree(value: Any) -> Any:
    """A bound on the power to which expanding `value` would raise anything."""
    inner = max(map(_degree, value.args), default=1)
    if value.is_Pow:
        return inner * max(1, abs(value.exp.as_coeff_Add()[0]))
    return inner


class _Reader:
    def __init__(self, text: str, scope: Scope) -> None:
        self.text = as_text(text)
        self.tree = _syntax(self.text)
        self.scope = scope
        self.domain: dict[Any, str] = {}
        self.guard = sp.true  # Where the Piecewise branch being read applies.

    def source(self, node: ast.AST) -> str:
        return ast.get_source_segment(self.text, node) or ""

    def refuse(self, node: ast.AST, reason: str) -> ValueError:
        return ValueError(f"cannot use {self.source(node)[:80]!r}: {reason}")

    def require(self, condition: Any, node: ast.AST) -> None:
        if condition == sp.false:
            raise self.refuse(node, "it has no real value")
        if condition != sp.true:
            self.domain.setdefault(sp.Or(sp.Not(self.guard), condition), self.source(node))

    def condition(self, node: ast.expr) -> Boolean:
        match node:
            case ast.Constant(value=bool(truth)):
                return sp.true if truth else sp.false
            case ast.Compare(left=left, ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self.number(side) for side in (left, *node.comparators)]
                links = zip(ops, sides, sides[1:], strict=False)
                return sp.And(*(_COMPARISONS[type(op)](a, b) for op, a, b in links))
            case ast.Call(func=ast.Name(id="Eq" | "Ne" as name), args=[a, b], keywords=[]):
                return getattr(sp, name)(self.number(a), self.number(b))
            case (
                ast.Tuple(elts=parts)
                | ast.BoolOp(op=ast.And(), values=parts)
                | ast.Call(func=ast.Name(id="And"), args=parts, keywords=[])
            ):
                return sp.And(*map(self.condition, parts))
            case (
                ast.BoolOp(op=ast.Or(), values=parts)
                | ast.Call(func=ast.Name(id="Or"), args=parts, keywords=[])
            ):
                return sp.Or(*map(self.condition, parts))
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as op):
                join = sp.And if isinstance(op, ast.BitAnd) else sp.Or
                return join(self.condition(node.left), self.condition(node.right))
            case ast.UnaryOp(op=ast.Not() | ast.Invert()):
                return sp.Not(self.condition(node.operand))
        raise self.refuse(node, "expected a comparison, such as tau >= 0")

    def number(self, node: ast.expr) -> Any:
        value = self._number(node)
        # Checked at every node, so that no later step starts from a huge number.
        limit = 10**MAX_DIGITS
        if any(max(abs(x.p), x.q) > limit for x in value.atoms(sp.Rational)) or (
            value.is_number and not value.is_Rational and abs(value.evalf(3)) > limit
        ):
            raise self.refuse(node, f"it needs more than {MAX_DIGITS} digits")
        return value

    def _number(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int(whole)) if not isinstance(whole, bool):
                return sp.Integer(whole)
            case ast.Constant(value=float()):
                digits = self.source(node)
                if abs(int(digits.lower().partition("e")[2] or 0)) > MAX_DIGITS:
                    raise self.refuse(node, f"it needs more than {MAX_DIGITS} digits")
                return sp.Rational(Fraction(Decimal(digits)))
            case ast.Name(id=name) if name in self.scope:
                meaning = self.scope[name]
                return meaning if isinstance(meaning, sp.Basic) else self.include(meaning(U))
            case ast.Name(id=name):
                if name in (*_FUNCTIONS, "oo", "inf", "nan", "zoo") or name.startswith("_"):
                    raise self.refuse(node, "it cannot name a parameter")
                return _CONSTANTS.get(name, sp.Symbol(name, real=True))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op):
                return (-1 if isinstance(op, ast.USub) else 1) * self.number(node.operand)
            case ast.BinOp(op=ast.Div()):
                return self.divide(self.number(node.left), self.number(node.right), node)
            case ast.BinOp(op=ast.Pow()):
                return self.power(self.number(node.left), self.number(node.right), node)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self.number(node.left), self.number(node.right))
            case ast.IfExp():
                return self.piecewise([(node.body, node.test), (node.orelse, None)], node)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self.call(name, node)
        raise self.refuse(node, "expected numbers, names, + - * / ** and mathematical functions")

    def include(self, parsed: Parsed) -> Any:
        for condition, text in parsed.domain.items():
            self.domain.setdefault(sp.Or(sp.Not(self.guard), condition), text)
        return parsed.value

    def divide(self, top: Any, bottom: Any, node: ast.expr) -> Any:
        self.require(sp.Ne(bottom, 0), node)
        return top / bottom

    def power(self, base: Any, exponent: Any, node: ast.expr) -> Any:
        size = max(map(abs, exponent.atoms(sp.Rational)), default=1)
        if exponent.is_Rational or not base.is_number:
            size = abs(exponent.as_coeff_Add()[0]) * _degree(base)
        if size > (MAX_DIGITS if base.is_number else MAX_DEGREE):
            raise self.refuse(node, "the exponent is too large")
        self.require(sp.Or(exponent >= 0, sp.Ne(base, 0)), node)
        if not exponent.is_Integer:
            self.require(base >= 0, node)
        return raised(base, exponent)

    def call(self, name: str, node: ast.Call) -> Any:
        own = name in self.scope and not isinstance(self.scope[name], sp.Basic)
        name = name if own else _SPELLINGS.get(name, name)
        if not own and name not in _FUNCTIONS:
            raise self.refuse(node, f"{name} is none of the functions {', '.join(_FUNCTIONS)}")
        if name == "Piecewise":
            pairs = [pair.elts for pair in node.args if isinstance(pair, ast.Tuple)]
            if not pairs or len(pairs) < len(node.args) or any(len(pair) != 2 for pair in pairs):
                raise self.refuse(node, "Piecewise takes pairs (value, condition)")
            return self.piecewise([(pair[0], pair[1]) for pair in pairs], node)
        args = [self.number(arg) for arg in node.args]
        if name in ("Max", "Min") and len(args) > 1:
            return getattr(sp, name)(*args, evaluate=all(x.is_Rational for x in args))
        if name == "log" and len(args) == 2:
            self.require(sp.And(args[0] > 0, args[1] > 0), node)
            return self.divide(sp.log(args[0]), sp.log(args[1]), node)
        if len(args) != 1 or name in ("Max", "Min"):
            raise self.refuse(node, f"wrong number of arguments for {name}")
        if own:
            return self.include(self.scope[name](args[0]))
        function, allowed = _UNARY[name]
        if allowed:
            self.require(allowed(args[0]), node)
        if name == "sign":
            self.limit_cases(args[0], node)
        if name in ("exp", "expm1"):
            # SymPy turns exp(k*log(x)) into x**k at once.
            for term in sp.Add.make_args(args[0]):
                k, rest = term.as_coeff_Mul()
                if term.is_number and rest.has(sp.log) and max(abs(k.p), k.q) > 10 * MAX_DIGITS:
                    raise self.refuse(node, "the exponent is too large")
        return function(args[0])

    def limit_cases(self, tested: Any, node: ast.expr) -> None:
        """SymPy multiplies out the cases that stand inside the condition of another case."""
        if tested.count(sp.Piecewise) + tested.count(sp.ITE) > 2:
            raise self.refuse(node, "its condition holds too many cases of its own")

    def piecewise(self, pairs: list[tuple[ast.expr, ast.expr | None]], node: ast.expr) -> Any:
        outer, unmet, branches = self.guard, sp.true, []
        for value, test in pairs:
            self.guard = sp.And(outer, unmet)
            applies = sp.true if test is None else self.condition(test)
            self.limit_cases(applies, node)
            self.guard = sp.And(outer, unmet, applies)
            if sp.And(unmet, applies) != sp.false:
                branches.append((self.number(value), applies))
            unmet = sp.And(unmet, sp.Not(applies))
        self.guard = outer
        self.require(sp.Not(unmet), node)
        return sp.Piecewise(*branches[:-1], (branches[-1][0], True))
