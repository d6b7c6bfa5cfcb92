"""The size limit: work that needs more than the free memory is refused before it starts."""

import psutil

KERNEL_WAY_OUT = (
    "Fit the linear model on approximate kernel features instead: put scikit-learn's RBFSampler "
    "(random Fourier features) or Nystroem (a reduced kernel) before it in a Pipeline."
)


class TooLargeError(MemoryError, ValueError):
    """The input needs more memory than this machine has free."""


def fits_in_memory(numbers: float) -> bool:
    """Whether this many float64 numbers fit in the free memory."""
    return numbers < 2**24 or 8 * numbers < psutil.virtual_memory().available


def require_memory(numbers: float, what: str, way_out: str = KERNEL_WAY_OUT) -> None:
    """Refuse `what` unless this many float64 numbers fit."""
    if not fits_in_memory(numbers):
        free = psutil.virtual_memory().available
        raise TooLargeError(
            f"{what} needs about {8 * numbers / 2**30:,.1f} GiB of memory, and "
            f"{free / 2**30:,.1f} GiB is free. {way_out}"
        )
