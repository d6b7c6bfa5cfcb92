"""Solvers that walk the rows of X, dense or sparse: multiplier Newton and coordinate descent.

X is a C-ordered array or the (data, indices, indptr) of a CSR matrix, and z = (w, b). The terms
are those of `solvers.terms`.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import njit, types
from numba.extending import get_cython_function_address, overload

from marginlab.formulations.arrays import Array

CONVERGED, PAUSED, STALLED = 0, 1, 2
# Floating-point operations, roughly, after which a call returns.
WORK_LIMIT = 1e10
MOST_STEPS, PROBES = 150, 24
_FLAGS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz", "nnan"},
    "error_model": "numpy",
}
_helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_FLAGS)
_entry = njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_FLAGS)
_INLINED = _FLAGS | {"forceinline": True, "_nrt": False}


def _routine(library: str, name: str, arguments: int) -> Any:
    """A Fortran routine of SciPy's, bound by name so that the compiled code can be cached."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(f"marginlab_{name}", address)
    return types.ExternalFunction(f"marginlab_{name}", types.void(*[types.intp] * arguments))


_dsyrk, _dpotrf = _routine("blas", "dsyrk", 10), _routine("lapack", "dpotrf", 5)


def _dot(X: Any, i: int, z: Array) -> Any:
    """f(x_i) for z."""


def _add(X: Any, i: int, scale: float, z: Array) -> Any:
    """z += scale * (x_i, 1)."""


def _add_outer(X: Any, rows: Array, weights: Array, count: int, sign: float, H: Array) -> Any:
    """The lower triangle of H += sign * sum_k weights_k (x, 1)(x, 1)' over x = X[rows_k]."""


@overload(_dot, jit_options=_INLINED)
def _dot_for(X, i, z):  # type: ignore[no-untyped-def]
    def dense(X, i, z):  # type: ignore[no-untyped-def]
        total = z[np.uintp(X.shape[1])]
        for k in range(X.shape[1]):
            total += X[np.uintp(i), k] * z[k]
        return total

    def sparse(X, i, z):  # type: ignore[no-untyped-def]
        total = z[len(z) - 1]
        for k in range(np.uintp(X[2][i]), np.uintp(X[2][i + 1])):
            total += X[0][k] * z[np.uintp(X[1][k])]
        return total

    return dense if isinstance(X, types.Array) else sparse


@overload(_add, jit_options=_INLINED)
def _add_for(X, i, scale, z):  # type: ignore[no-untyped-def]
    def dense(X, i, scale, z):  # type: ignore[no-untyped-def]
        for k in range(X.shape[1]):
            z[k] += scale * X[np.uintp(i), k]
        z[np.uintp(X.shape[1])] += scale

    def sparse(X, i, scale, z):  # type: ignore[no-untyped-def]
        for k in range(np.uintp(X[2][i]), np.uintp(X[2][i + 1])):
            z[np.uintp(X[1][k])] += scale * X[0][k]
        z[len(z) - 1] += scale

    return dense if isinstance(X, types.Array) else sparse


@overload(_add_outer, jit_options=_FLAGS)
def _add_outer_for(X, rows, weights, count, sign, H):  # type: ignore[no-untyped-def]
    def dense(X, rows, weights, count, sign, H):  # type: ignore[no-untyped-def]
        n, height = X.shape[1], min(count, 256)
        chunk, ints, reals = np.empty((height, n + 1)), np.empty(4, np.int32), np.empty(2)
        ints[0], ints[1], ints[2], reals[0], reals[1] = ord("U"), ord("N"), n + 1, sign, 1.0
        at, real = ints.ctypes.data, reals.ctypes.data
        for top in range(0, count, 256):
            ints[3] = min(height, count - top)
            for j in range(ints[3]):
                root, i = np.sqrt(weights[top + j]), np.uintp(rows[top + j])
                for k in range(n):
                    chunk[j, k] = root * X[i, k]
                chunk[j, n] = root
            size = at + 8
            _dsyrk(at, at + 4, size, at + 12, real, chunk.ctypes.data, size, real + 8,
                   H.ctypes.data, size)  # fmt: skip
        # Only addresses were passed: this use keeps the arrays alive until now.
        return chunk.size + ints.size + reals.size

    def sparse(X, rows, weights, count, sign, H):  # type: ignore[no-untyped-def]
        n = np.uintp(len(H) - 1)
        for j in range(count):
            first, last = np.uintp(X[2][rows[j]]), np.uintp(X[2][rows[j] + 1])
            for k in range(first, last):
                scale, column = sign * weights[j] * X[0][k], np.uintp(X[1][k])
                for other in range(first, k + np.uintp(1)):
                    H[column, np.uintp(X[1][other])] += scale * X[0][other]
                H[n, column] += scale
            H[n, n] += sign * weights[j]
        return 0

    return dense if isinstance(X, types.Array) else sparse


@_helper
def _newton_direction(H: Array, lift: float, g: Array, L: Array, d: Array) -> bool:
    """d = -H^-1 g, with `lift` added to the intercept's curvature. False if H is singular."""
    size = len(g)
    ints = np.empty(3, np.int32)
    ints[0], ints[1], ints[2] = ord("U"), size, 0
    for i in range(size):
        for k in range(i + 1):
            L[i, k] = H[i, k]
    L[size - 1, size - 1] += lift
    at = ints.ctypes.data
    _dpotrf(at, at + 4, L.ctypes.data, at + 4, at + 8)
    if ints[2]:
        return False
    for i in range(size):
        total = -g[i]
        for k in range(i):
            total -= L[i, k] * d[k]
        d[i] = total / L[i, i]
    for i in range(size - 1, -1, -1):
        solved = d[i] = d[i] / L[i, i]
        for k in range(i):
            d[k] -= L[i, k] * solved
    return True


@_helper
def _line_search(work: Array, count: int, slope: float, curvature: float) -> float:
    """The root of the piecewise-linear slope along the direction, by safeguarded Newton steps."""
    y, stiffness, lo, hi, change = work[0], work[1], work[2], work[3], work[4]
    low, high, step = 0.0, 1e300, 1.0
    for _ in range(60):
        now, bend = slope + step * curvature, curvature
        for j in range(count):
            rate = stiffness[j] * change[j]
            free = y[j] + step * rate
            clipped = min(max(free, lo[j]), hi[j])
            now += (clipped - min(max(y[j], lo[j]), hi[j])) * change[j]
            bend += rate * change[j] * (clipped == free)
        if abs(now) <= -0.01 * slope:
            return step
        low, high = (step, high) if now < 0 else (low, step)
        step -= now / (bend + 1e-300)
        if not low < step < min(high, 100 * (low + 1)):
            # Among very stiff terms the root may lie many decades below 1.
            step = 10 * low if high == 1e300 else np.sqrt(max(low, high / 100) * high)
    return low


@_helper
def _clearance(r: float, a: float, lo: float, hi: float, soft: float) -> float:
    """How far f may move before the multiplier leaves its bound: 0 if free, < 0 if it should."""
    if lo == hi:
        return 1e300
    return r - soft * a if a >= hi else soft * a - r if a <= lo else 0.0


@_helper
def _term_gap(r: float, a: float, lo: float, hi: float, soft: float) -> float:
    best = min(max(r / soft, lo), hi) if soft else hi if r > 0 else lo
    return (best - a) * (r - soft / 2 * (best + a))


@_helper
def _quadratic(M: Array, v: Array, product: Array) -> float:
    """product = M v, and v'M v."""
    total = 0.0
    for i in range(len(v)):
        entry = 0.0
        for k in range(len(v)):
            entry += M[i, k] * v[k]
        product[i] = entry
        total += entry * v[i]
    return total


@_helper
def _typical_change(X: Any, row: Array, z: Array, earlier: Array, scratch: Array) -> float:
    """The root mean square of f(z) - f(earlier) on a few rows."""
    for k in range(len(z)):
        scratch[k] = z[k] - earlier[k]
    total = 0.0
    for probe in range(PROBES):
        total += _dot(X, row[probe * len(row) // PROBES], scratch) ** 2
    return np.sqrt(total / PROBES)


@_helper
def _update_hessian(
    X: Any, M: Array, H: Array, work: Array, tracked: Array, count: int, rebuild: bool
) -> int:
    """Bring H = M + sum held x x' to the wanted stiffnesses; returns how many rows that took."""
    held, wanted, amounts, rows, listed = work[6], work[7], work[9], tracked[1], tracked[2]
    changed = free = 0
    for j in range(count):
        changed += wanted[j] != held[j]
        free += wanted[j] > 0
    if rebuild or changed >= free:
        changed = free
        for i in range(len(M)):
            for k in range(i + 1):
                H[i, k] = M[i, k]
        for j in range(count):
            held[j] = 0.0
    for side in range(2):
        sign, found = 1.0 - 2 * side, 0
        for j in range(count):
            if sign * (wanted[j] - held[j]) > 0:
                listed[found], amounts[found] = rows[j], sign * (wanted[j] - held[j])
                held[j], found = wanted[j], found + 1
        if found:
            _add_outer(X, listed, amounts, found, sign, H)
    return changed


@_entry
def multiplier_newton(
    X: Any,
    terms: tuple[Array, ...],
    M: Array,
    q: Array,
    z: Array,
    a: Array,
    state: Array,
    guess: bool,
    tol: float,
    least_width: float,
    tune: Array,
) -> int:
    """Minimise z'M z / 2 + q'z + terms in place, by an augmented Lagrangian with Newton steps.

    Each stage rounds the kinks over `width`, around the last multipliers, and then narrows it.
    Only terms within `band` of a kink are tracked; the rest wait at their bounds, and all are
    looked at again when f has moved that far, and at the end. With `guess`, the multipliers start
    from the side of its kink that each term is on.

    `state` holds width, band, the count of steps, the objective's constant and its floor.
    """
    row, target, lo, hi, soft = terms
    total, size = len(row), len(z)
    width, band, constant, floor = state[0], state[1], state[3], state[4]
    # For each tracked term: the multiplier before clipping, its slope in f, its bounds, the change
    # of f along d, f - target, its stiffness in H and the one wanted, and the stage's first value.
    work, tracked = np.empty((10, total)), np.empty((3, total), np.int64)
    y, stiffness, low, high, change = work[0], work[1], work[2], work[3], work[4]
    r, held, wanted, centre, term, rows = work[5], work[6], work[7], work[8], tracked[0], tracked[1]
    H, L, vectors = np.empty((size, size)), np.empty((size, size)), np.empty((7, size))
    pull, g, d, aim, scratch = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    screened_at, stage_start = vectors[5], vectors[6]
    for k in range(size):
        pull[k] = q[k]
    count, spent, gap, primal = 0, 0.0, 1e300, 0.0
    look, exact, escaped, solved_stages = True, False, False, 0
    for stage in range(60):
        if look:
            count, gap, miss = 0, 0.0, 0.0
            primal = constant + _quadratic(M, z, scratch) / 2
            for k in range(size):
                primal, screened_at[k] = primal + q[k] * z[k], z[k]
            for j in range(total):
                residual = _dot(X, row[j], z) - target[j]
                if not stage:
                    if guess:
                        ramp = soft[j] + width / (hi[j] - lo[j] + 1e-300)
                        rest = min(max(0.0, lo[j]), hi[j])
                        a[j] = min(max(rest + residual / ramp, lo[j]), hi[j])
                    if a[j]:
                        _add(X, row[j], a[j], pull)
                own_gap = _term_gap(residual, a[j], lo[j], hi[j], soft[j])
                gap += own_gap
                primal += own_gap + a[j] * (residual - soft[j] / 2 * a[j])
                clearance = _clearance(residual, a[j], lo[j], hi[j], soft[j])
                term[count], rows[count], r[count], miss = (
                    j,
                    row[j],
                    residual,
                    max(miss, -clearance),
                )
                count += clearance < band
            spent += 4.0 * total * size
            state[5] += total * size
            if exact and gap <= tol * max(abs(primal), floor):
                return CONVERGED
            if stage:
                width = max(width, min(tune[6] * miss, state[6]))
                state[0], state[1] = width, band
                if spent > WORK_LIMIT:
                    return PAUSED
        for k in range(size):
            stage_start[k] = z[k]
        for j in range(count):
            low[j], high[j], centre[j] = lo[term[j]], hi[term[j]], a[term[j]]
            ramp = width / (high[j] - low[j])
            if guess and not stage:
                centre[j] = min(max(0.0, low[j]), high[j])
            stiffness[j] = 1 / (ramp + soft[term[j]])
            y[j] = (r[j] + ramp * centre[j]) * stiffness[j]
        # A narrower stage first aims at where the last one's free terms would stay free.
        predicting, escaped, steps, step = solved_stages > 0 and not escaped, False, 0, 0.0
        while True:
            free = unsettled = 0
            shift = 0.0
            for j in range(count):
                value = min(max(y[j], low[j]), high[j])
                wanted[j] = stiffness[j] * (value == y[j])
                shift += (value - centre[j]) ** 2 / stiffness[j]
                change[j], free = value, free + (value == y[j])
                unsettled += wanted[j] != held[j]
            for j in range(count):
                if change[j] != a[term[j]]:
                    _add(X, rows[j], change[j] - a[term[j]], pull)
                    a[term[j]], unsettled = change[j], unsettled + (held[j] == 0)
            exact = step == 1.0 and not unsettled and not escaped
            if (
                exact
                or escaped
                or steps == MOST_STEPS
                or state[2] >= state[7]
                or spent > 2 * WORK_LIMIT
            ):
                break
            _quadratic(M, z, g)
            for k in range(size):
                g[k] = aim[k] = g[k] + pull[k]
            if predicting:
                for j in range(count):
                    stays = low[j] < centre[j] < high[j]
                    wanted[j] = stiffness[j] * stays
                    extra = (y[j] if stays else centre[j]) - change[j]
                    if extra:
                        _add(X, rows[j], extra, aim)
            changed = _update_hessian(X, M, H, work, tracked, count, look)
            look = False
            if not _newton_direction(H, 0.0 if H[-1, -1] > 1e-9 * H[0, 0] else 1.0, aim, L, d):
                return STALLED
            slope = 0.0
            for k in range(size):
                slope += g[k] * d[k]
            steps, step, state[2] = steps + 1, 0.0, state[2] + 1
            state[5] += size * (count + size * (changed + size) / 16) + 3 * count + 3000
            if predicting:
                if slope >= 0:
                    predicting = False
                    continue
            elif -slope <= 1e-26 * abs(primal):
                exact = True
                break
            elif steps > 1 and -slope <= tune[0] * shift and gap > 1e-6 * abs(primal):
                break
            for j in range(count):
                change[j] = _dot(X, rows[j], d)
            step = _line_search(work, count, slope, _quadratic(M, d, scratch))
            if predicting:
                step, predicting = 1.0 if step > tune[8] else step, False
            if count < total:
                for k in range(size):
                    aim[k] = z[k] + step * d[k]
                drift = _typical_change(X, row, aim, screened_at, scratch)
                if drift > tune[1] * band:
                    # The untracked terms would have resisted: go only about as far as is clear.
                    step, escaped = step * min(band / drift, 1.0), True
            for j in range(count):
                r[j] += step * change[j]
                y[j] += step * change[j] * stiffness[j]
            for k in range(size):
                z[k] += step * d[k]
            spent += size * (2.0 * count + size * (changed + size / 3))
            if tune[7]:
                print(
                    "  step",
                    steps,
                    "count",
                    count,
                    "free",
                    free,
                    "chg",
                    changed,
                    "t",
                    step,
                    "dec",
                    -slope,
                )
        if steps == MOST_STEPS or state[2] >= state[7]:
            return STALLED
        if escaped or spent > 2 * WORK_LIMIT:
            if tune[7]:
                print("escape", width, band)
            band, look, exact = band * (3 if escaped else 1), True, False
            continue
        solved_stages, earlier, gap = solved_stages + 1, gap, 0.0
        for j in range(count):
            gap += _term_gap(r[j], a[term[j]], low[j], high[j], soft[term[j]])
        if tune[7]:
            print("stage width", width, "band", band, "gap", gap / primal, exact)
        narrowing = tune[3] if exact and steps <= 1 else tune[2]
        width = max(width / narrowing, 1e-9)
        if width < least_width:
            return CONVERGED
        # The last digits are usually free, and are taken while they keep coming.
        enough = tol * max(abs(primal), floor) * (0.5 if gap > earlier / 10 else 1e-3)
        look = (exact and gap <= enough) or spent > WORK_LIMIT
        if count > 4 * size + 50 and not look:
            narrower = tune[4] * _typical_change(X, row, z, stage_start, scratch) + tune[5] * width
            if narrower < band / 1.5:
                band, kept = max(narrower, band / 5 if band < 1e300 else 0.0), 0
                for j in range(count):
                    clearance = _clearance(r[j], a[term[j]], low[j], high[j], soft[term[j]])
                    term[kept], rows[kept], r[kept], held[kept] = term[j], rows[j], r[j], held[j]
                    kept += held[j] > 0 or clearance < band
                count = kept
                for k in range(size):
                    screened_at[k] = z[k]
    return STALLED


@_entry
def coordinate_descent(
    X: Any,
    terms: tuple[Array, ...],
    lengths: Array,
    ridge: float,
    ridge_b: float,
    z: Array,
    a: Array,
    order: Array,
    threshold: float,
    budget: int,
) -> int:
    """Dual coordinate ascent in place, with z = -(X'a / ridge, sum(a) / ridge_b), over `order`.

    Terms that rest at a bound drop out, until the others' violations are below `threshold`.
    A free intercept (ridge_b = 0) is the multiplier of sum(a) = 0, updated after each sweep.
    Returns the number of updates tried, at most about `budget`.
    """
    row, target, lo, hi, soft = terms
    last, count, tried, seed = len(z) - 1, len(order), 0, np.uint64(budget + order[0])
    excess = typical = 0.0
    for j in range(len(a)):
        excess += a[j]
        typical += lengths[row[j]] / len(a)
    give = 1 / ridge_b if ridge_b else typical / (20 * ridge) + 1e-12
    clear = 1e300
    while tried < budget:
        worst, kept = 0.0, 0
        for position in range(count):
            seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = position + int(
                ((seed >> np.uint64(32)) * np.uint64(count - position)) >> np.uint64(32)
            )
            j = order[other]
            order[other] = order[position]
            r = _dot(X, row[j], z) - target[j]
            if _clearance(r, a[j], lo[j], hi[j], soft[j]) > clear:
                continue
            order[kept], kept = j, kept + 1
            r -= soft[j] * a[j]
            value = min(max(a[j] + r / (lengths[row[j]] / ridge + give + soft[j]), lo[j]), hi[j])
            if value != a[j]:
                worst, b = max(worst, abs(r)), z[last] - give * (value - a[j])
                _add(X, row[j], (a[j] - value) / ridge, z)
                excess, z[last], a[j] = excess + value - a[j], b, value
        if not ridge_b:
            z[last] -= give * excess
            worst = max(worst, give * abs(excess))
        tried, count, clear = tried + count + 1, kept, worst
        if worst <= threshold:
            break
    return tried
