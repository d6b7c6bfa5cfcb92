"""A digest of data, settings and code that is the same in every process.

A pickle will not do: it knows a class only by its name, so results would outlive an edit to a
user's classifier or kernel, and it cannot hold a lambda.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse


def fingerprint(*values: Any) -> str:
    """Equal for equal values. Installed code counts by its version, other code by its content."""
    return hashlib.sha256(repr(_describe(values, (), [])).encode()).hexdigest()


@cache
def software_fingerprint() -> str:
    """Changes with marginlab's source, which a clone can alter without a new version number."""
    packages = ["marginlab", "marginlab.formulations", "marginlab.solvers"]
    folders = [Path(inspect.getfile(import_module(name))).parent for name in packages]
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]
    return fingerprint(sources, [import_module(name) for name in ("numpy", "scipy", "sklearn")])


def _describe(value: Any, parents: tuple[int, ...], code_seen: list[Any]) -> Any:
    if value is None or isinstance(value, bool | int | float | str | bytes | np.generic):
        return value
    if isinstance(value, FunctionType | type):
        if value in code_seen:
            return "seen", code_seen.index(value)
        code_seen.append(value)
    if id(value) in parents:
        return "cycle", parents.index(id(value))
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    parts = [_describe(part, (*parents, id(value)), code_seen) for part in _parts(value)]
    unordered = isinstance(value, set | frozenset)
    return type(value).__name__, sorted(parts, key=repr) if unordered else parts


def _parts(value: Any) -> Any:
    """What `value` consists of."""
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, np.ndarray):
        return value.shape, repr(value.tolist())
    if sparse.issparse(value):
        matrix = value.tocsr()
        return matrix.shape, matrix.data, matrix.indices, matrix.indptr
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, ModuleType):
        return value.__name__, _version(value.__name__) or _source(value)
    if isinstance(value, FunctionType | type):
        return _code_parts(value)
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if hasattr(value, "py_func"):  # Numba gives its functions a new identity in every process.
        return [value.py_func]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # A lock, an open file or the like: no setting.
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return type(value), [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _code_parts(value: Any) -> Any:
    name, version = (value.__module__, value.__qualname__), _version(value.__module__)
    if version and "<" not in value.__qualname__:
        return name, version
    if isinstance(value, type):
        # Pickling an instance adds __slotnames__ to its class.
        own = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith("__")}
        return name, value.__bases__, own
    names = sorted(set(_names_in(value.__code__)) & set(value.__globals__))
    used = {} if version else {key: value.__globals__[key] for key in names}
    closure = [cell.cell_contents for cell in value.__closure__ or ()]
    return name, value.__code__, value.__defaults__, value.__kwdefaults__, closure, used


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _version(module: str | None) -> str | None:
    """The version of the installed package that holds `module`; None for a user's own code."""
    top = (module or "").partition(".")[0]
    if top in sys.stdlib_module_names or top == "marginlab":
        return top
    package = sys.modules.get(top)
    folders = Path(getattr(package, "__file__", None) or "").parts
    if {"site-packages", "dist-packages"}.intersection(folders) and top != "__main__":
        return str(getattr(package, "__version__", top))
    return None


def _source(module: ModuleType) -> bytes:
    file = getattr(module, "__file__", None)
    return Path(file).read_bytes() if file else b""
