"""Calling a solver in another process, so that a hang or a crash is only a result.

`multiprocessing` would run an unguarded script again, and loky leaves a tracker process behind
and cannot say where a call hung.
"""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any

import cloudpickle
import psutil

SECONDS_TO_LOAD = 300.0
# How long after its own watchdog a child is given up.
GRACE = 2.0
_BOILERPLATE = re.compile(r"checker.child\.py|^(Extension modules|Timeout|Thread 0x)")


class _Child:
    """One process, with threads that read its replies and keep the end of its error output."""

    def __init__(self) -> None:
        pipe = subprocess.PIPE
        # Its own session keeps Ctrl-C for the parent, and holds whatever the solver starts.
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        self.replies: SimpleQueue[tuple[str, Any] | None] = SimpleQueue()
        self.printed: deque[bytes] = deque(maxlen=400)
        self.readers = [threading.Thread(target=f, daemon=True) for f in (self._read, self._drain)]
        for reader in self.readers:
            reader.start()
        self._send([os.path.abspath(path) for path in sys.path])

    def _send(self, message: Any) -> None:
        with suppress(OSError):  # A child that has died is noticed by its silence.
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()

    def _read(self) -> None:
        with self.process.stdout as stream, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.replies.put(pickle.load(stream))
        self.replies.put(None)

    def _drain(self) -> None:
        with self.process.stderr as stream:
            while chunk := stream.read1(4096):
                self.printed.append(chunk)

    def ask(self, message: Any, seconds: float) -> tuple[str, Any]:
        """The child's reply; or "hang" or "crash" with its last words, and then it is gone."""
        self.printed.clear()
        start, reply = time.monotonic(), None
        self._send((seconds, message))
        while self.process.poll() is None and time.monotonic() - start < seconds + GRACE:
            with suppress(Empty):
                reply = self.replies.get(timeout=0.05)
                break
        if reply is not None:
            return reply
        late = time.monotonic() - start >= seconds
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.stop()
        lines = b"".join(self.printed).decode(errors="replace").splitlines()
        telling = (line for line in lines[-15:] if line and not _BOILERPLATE.search(line))
        words = "".join(f"\n{line:.200}" for line in telling)
        if late:
            return "hang", f"no answer within {seconds:.3g} s{words}"
        code = self.process.returncode
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return "crash", f"the process ended: {cause}{words}"

    def stop(self) -> None:
        if self.process.stdin.closed:
            return
        if self.process.poll() is None:
            for descendant in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    descendant.kill()
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()
        for reader in self.readers:
            reader.join(1)


class Worker:
    """Calls `fit` in a child process, which starts on demand and again after it has died.

    `seconds` adds up the time of the calls that ended by themselves, and `slowest` is the longest.
    """

    def __init__(self, fit: Callable[..., Any]) -> None:
        self.fit, self.seconds, self.slowest = fit, 0.0, 0.0
        self._child: _Child | None = None
        self._by_value: set[ModuleType] = set()

    def call(self, X: Any, y: Any, params: dict[str, Any], timeout: float) -> tuple[str, Any]:
        """("answer", [coef, intercept]), or what went wrong and its description."""
        try:
            child = self._child or self._start()
            start = time.monotonic()
            status, value = child.ask((X, y, params), timeout)
        except BaseException:
            self.close()
            raise
        if status != "hang":
            elapsed = time.monotonic() - start
            self.seconds, self.slowest = self.seconds + elapsed, max(self.slowest, elapsed)
        if status in ("hang", "crash"):
            self.close()
        return status, value

    def close(self) -> None:
        if self._child is not None:
            self._finalize()
            self._child = None

    def _start(self) -> _Child:
        self._child = child = _Child()
        self._finalize = weakref.finalize(self, child.stop)
        while True:
            status, detail = child.ask(_dumps(self.fit, self._by_value), SECONDS_TO_LOAD)
            if status == "loaded":
                return child
            # Modules that cannot be imported by name, as pytest's often cannot, travel whole.
            home = detail if status == "missing" else getattr(self.fit, "__module__", None)
            modules = {m for k, m in sys.modules.copy().items() if f"{k}.".startswith(f"{home}.")}
            if status in ("hang", "crash") or modules <= self._by_value:
                reason = f"no module named {detail!r}" if status == "missing" else detail
                raise ValueError(f"the solver cannot be loaded in a worker process: {reason}")
            self._by_value |= modules


def _dumps(fit: Callable[..., Any], by_value: Iterable[ModuleType]) -> bytes:
    already = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in by_value if module.__name__ not in already]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(fit)
    except Exception as error:
        raise ValueError(
            f"the solver cannot be sent to a worker process ({error}). Create open files, locks "
            "and library handles inside the function, or define it in a module"
        ) from error
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
