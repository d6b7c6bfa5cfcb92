"""Symbolic work in a child process, which is the one way to stop SymPy and z3 on time.

Signals reach only the main thread and not every platform, and neither library is thread-safe.
The child ends itself when its time is up. One that finishes is kept for the next job.
"""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import traceback
from collections import defaultdict
from importlib import import_module
from typing import Any

# By process id, so that a fork never talks to its parent's children.
_idle: dict[int, list[Any]] = defaultdict(list)
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def run(job: str, seconds: float, *args: Any) -> Any:
    """The last value that the generator `module:function` yields within `seconds`, or None.

    Starting the child, about a second once a process, is not counted.
    """
    if not 0 < seconds < 1e6:
        raise ValueError(f"the time limit must be a positive number of seconds, got {seconds}")
    child, latest, started = _take(), None, False
    try:
        pickle.dump((job, seconds, args), child.stdin)
        child.stdin.flush()
        while (message := pickle.load(child.stdout))[0] in ("started", "value"):
            started, latest = True, message[1]
    except (EOFError, pickle.UnpicklingError):
        _stop(child)
        if not started:
            raise RuntimeError("the process for symbolic work could not start") from None
        return latest
    except BaseException:
        _stop(child)
        raise
    _idle[os.getpid()].append(child)
    if message[0] == "error":
        raise message[1]
    return latest


def _take() -> Any:
    while True:
        try:
            child = _idle[os.getpid()].pop()
        except IndexError:
            command = [sys.executable, "-c", _START, *map(str, sys.path)]
            # Its own session keeps Ctrl-C for the parent, which then stops it.
            return subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        if child.poll() is None:
            return child
        _stop(child)


def _stop(child: Any) -> None:
    child.kill()
    child.wait()
    child.stdout.close()
    child.stdin.raw.close()


@atexit.register
def _stop_idle() -> None:
    for child in _idle.pop(os.getpid(), []):
        _stop(child)


def serve() -> None:
    """The child's loop. It ends when the parent closes the pipe."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr

    def send(kind: str, value: Any = None) -> None:
        answers.write(pickle.dumps((kind, value)))
        answers.flush()

    with open(os.devnull, "w") as nowhere:
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            job, seconds, args = pickle.load(sys.stdin.buffer)
            module, name = job.split(":")
            function = getattr(import_module(module), name)
            send("started")
            # This watchdog is a C thread, so it fires even inside a call that holds the GIL.
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
            ending: tuple[str, Exception | None] = ("done", None)
            try:
                for value in function(*args):
                    send("value", value)
            except ValueError as error:
                ending = ("error", ValueError(str(error)))
            except Exception:
                ending = ("error", RuntimeError(traceback.format_exc()))
            faulthandler.cancel_dump_traceback_later()
            send(*ending)
