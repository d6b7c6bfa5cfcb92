"""The program that calls a checked solver. It runs as a script and imports no marginlab.

Messages are pickles on the standard streams: the search path, the solver, and then the calls.
"""

import faulthandler
import os
import pickle
import sys
import traceback
from typing import Any


def serve() -> None:
    # The solver may print, or read its input, even from C: keep it away from the messages.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    faulthandler.enable(all_threads=False)
    sys.path[:] = pickle.load(requests)
    fit = None
    reply: tuple[str, Any]
    while requests.peek(1):
        seconds, message = pickle.load(requests)
        # This watchdog shows where the solver stands, and ends it even if the parent is gone.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            if fit is None:
                fit, reply = pickle.loads(message), ("loaded", None)
            else:
                reply = call(fit, *message)
        except BaseException as error:
            below = error.__traceback__
            while below is not None and below.tb_frame.f_globals is globals():
                below = below.tb_next
            reply = "exception", "".join(traceback.format_exception(type(error), error, below))
            if fit is None and isinstance(error, ModuleNotFoundError):
                reply = "missing", error.name
        faulthandler.cancel_dump_traceback_later()
        replies.write(pickle.dumps(reply))
        replies.flush()


def call(fit: Any, X: Any, y: Any, params: dict[str, Any]) -> tuple[str, Any]:
    import numpy as np

    arrays = {k: v for k, v in {"X": X, "y": y, **params}.items() if isinstance(v, np.ndarray)}
    before = {name: array.copy() for name, array in arrays.items()}
    answer = fit(X, y, **params)
    if changed := [name for name in arrays if not np.array_equal(arrays[name], before[name])]:
        return "changed input", f"the solver changed {' and '.join(changed)} in place"
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        return "wrong shape", f"expected (coef, intercept), got {answer!r:.80}"
    # Only plain numbers go back: the parent may be unable to load the solver's own types.
    try:
        parts = [np.asarray(x.toarray() if hasattr(x, "toarray") else x) for x in answer]
    except (ValueError, TypeError) as error:
        return "wrong shape", f"coef and intercept must be arrays: {error}"
    if any(part.dtype.kind not in "biuf" for part in parts):
        return "wrong shape", f"coef and intercept must hold real numbers, got {answer!r:.80}"
    return "answer", parts


if __name__ == "__main__":
    serve()
