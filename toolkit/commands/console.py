"""What every command shares: results on standard output, progress and notes on standard error."""

import argparse
import json
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.progress import Progress


def console(stderr: bool = False) -> Console:
    """A console that shows users' text as it is, never as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def progress_bar() -> Progress:
    """A bar that clears itself, and stays silent when standard error is no terminal."""
    errors = console(stderr=True)
    return Progress(console=errors, transient=True, disable=not errors.is_terminal)


def print_json(result: Any) -> None:
    """Print strict JSON: arrays become lists, NaN and infinities null."""
    text = json.dumps(result, default=lambda array: array.tolist())
    print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))


def parse_value(text: str) -> Any:
    """A number, true, false, null or a JSON list; anything else stays text."""
    try:
        return json.loads(text)
    except ValueError:
        try:
            return float(text)
        except ValueError:
            return text


def parse_values(text: str) -> list[Any]:
    """A,B as a list; in JSON, values may be pairs."""
    listed = parse_value(f"[{text}]")
    return listed if isinstance(listed, list) else [parse_value(x.strip()) for x in text.split(",")]


def split_assignment(text: str) -> tuple[str, str]:
    """NAME=VALUE as its two sides, for argparse's `type`."""
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name.strip(), value.strip()


def parse_assignments(pairs: Iterable[tuple[str, str]] | None) -> dict[str, Any]:
    """The parameters given by repeated NAME=VALUE options."""
    return {name: parse_value(value) for name, value in pairs or ()}
