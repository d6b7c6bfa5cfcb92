"""What every model offers: its problems, its CVXPY programs and its objective in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from marginlab.formulations.arrays import Array, Matrix
from marginlab.formulations.kernels import Kernel
from marginlab.formulations.losses import BUILT_IN, Loss
from marginlab.formulations.problem import Problem, Solution
from marginlab.formulations.ranges import number, one_of
from marginlab.formulations.sample import Sample, check_data

if TYPE_CHECKING:
    from marginlab.formulations.references.program import Program

T = TypeVar("T")
# One number for both planes, or a pair in plane order.
PerPlane = float | Sequence[float]


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type[T]) -> type[T]:
    """Declares the fields of a class as keyword parameters, as scikit-learn's `clone` needs."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


@parameters
class Model:
    """One paper's objective with its parameters. Parameters are checked when they are used.

    `surface` tells whether a kernel enters as a kernel-generated surface (f = K w + b with penalty
    |w|^2) or through its own norm (penalty w'K w).
    """

    name: ClassVar[str]
    paper: ClassVar[str]
    equation: ClassVar[str]
    planes: ClassVar[int] = 1
    surface: ClassVar[bool] = False
    default_rule: ClassVar[str] = "nearest"
    # Matrices of the Gram matrix's size that a kernel fit holds at once.
    gram_copies: ClassVar[int] = 1

    kernel: Any = "linear"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0

    def problems(self, X: Any, y: Any, sample_weight: Any = None) -> list[Problem]:
        """One problem a plane. The greater of the two labels in y is the positive class."""
        return self.problems_on(self.prepare(X, y, sample_weight))

    def cvxpy_primal(self, X: Any, y: Any, sample_weight: Any = None) -> list[Program]:
        """The paper's primal, one `cvxpy.Problem` a plane; if non-convex, the first step."""
        sample = self.prepare(X, y, sample_weight)
        return [self.program(sample, plane, dual=False) for plane in range(self.planes)]

    def cvxpy_dual(self, X: Any, y: Any, sample_weight: Any = None) -> list[Program]:
        """The dual, one `cvxpy.Problem` a plane, whose `plane()` recovers (w, b) once solved."""
        sample = self.prepare(X, y, sample_weight)
        return [self.program(sample, plane, dual=True) for plane in range(self.planes)]

    def objective_text(self) -> str:
        """The exact objective of each plane, with these parameter values."""
        if self.kernel == "linear":
            form = "f(x) = w.x + b"
        else:
            norm = "w'w" if self.surface else "w'K w"
            form = f"f(x) = sum_i w_i k(x, x_i) + b,  |w|^2 = {norm}"
        lines = [f"{self.name}: {self.paper} paper, {self.equation}", f"  {form}"]
        for plane in range(self.planes):
            label = f"plane {plane}: " if self.planes > 1 else ""
            lines.append(f"  {label}minimise {self._objective_text(plane)}")
        losses = {
            self.margin_loss(plane).name: self.margin_loss(plane) for plane in range(self.planes)
        }
        lines += [f"  {name}(u) = {loss.formula}" for name, loss in losses.items() if name]
        return "\n".join(lines)

    @property
    def convex(self) -> bool:
        return all(self.margin_loss(plane).form.convex for plane in range(self.planes))

    def prepare(self, X: Any, y: Any, sample_weight: Any = None) -> Sample:
        """Check the data, and bring it into the form that `problems_on` and `program` take."""
        X, classes, index, weights = check_data(X, y, sample_weight)
        present = np.flatnonzero(np.bincount(index, weights, len(classes)))
        if len(present) != 2:
            raise ValueError(f"y must have two classes, and it has {len(present)} class(es)")
        signs = np.where(index == present[1], 1.0, -1.0)
        return self.with_pilot(self.sample(X, signs, weights, self.kernel_for(X, weights)))

    def kernel_for(self, X: Matrix, weights: Array | None) -> Kernel:
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed kernel matrix must be square, got shape {X.shape}")
        return Kernel.for_data(self.kernel, self.gamma, self.degree, self.coef0, X, weights)

    def sample(self, X: Matrix, signs: Array, weights: Array | None, kernel: Kernel) -> Sample:
        return Sample.of(X, signs, weights, kernel, self.surface, self.gram_copies)

    def with_pilot(self, sample: Sample) -> Sample:
        """The sample with the planes of this model's pilot, if it has one."""
        pilot = self.pilot()
        return sample if pilot is None else replace(sample, pilot=self._solve_pilot(pilot, sample))

    def problems_on(self, sample: Sample) -> list[Problem]:
        return [self.problem(sample, plane) for plane in range(self.planes)]

    def pilot(self) -> Model | None:
        """A convex model whose fit this one needs first, for its weights, caps or start."""
        return None

    def _solve_pilot(self, pilot: Model, sample: Sample) -> list[Solution]:
        programs = [pilot.program(sample, plane, dual=False) for plane in range(pilot.planes)]
        return [program.run() for program in programs]

    def margin_loss(self, plane: int) -> Loss:
        """The loss on the margin violations of this plane."""
        raise NotImplementedError

    def problem(self, sample: Sample, plane: int) -> Problem:
        raise NotImplementedError

    def program(
        self, sample: Sample, plane: int, dual: bool, visited: Sequence[Array] = ()
    ) -> Program:
        """This plane's CVXPY program, written from the data and never from `problem`.

        `visited` holds f on the training rows at earlier iterates. A non-convex model takes its
        step from the last; a loss without a conic form is replaced by its tangents at all of them.
        """
        raise NotImplementedError

    def _objective_text(self, plane: int) -> str:
        raise NotImplementedError

    def _of_plane(self, name: str, plane: int) -> Any:
        """This plane's value of a parameter that is one value or a pair."""
        value = getattr(self, name)
        if not isinstance(value, tuple | list | np.ndarray):
            return value
        if self.planes == 1 or np.shape(value) != (2,):
            allowed = "one value" if self.planes == 1 else "one value or a pair, one a plane"
            raise ValueError(f"{name} must be {allowed}; got {value!r}")
        return value[plane]

    def _bound(self, loss: Loss, plane: int) -> Loss:
        """`loss`, with the model's parameters of the same names."""
        return _bind(loss, *(number(n, self._of_plane(n, plane)) for n in loss.parameter_names))

    def _given_loss(self, plane: int) -> Loss:
        """The `loss` parameter: a `Loss`, or the name of a built-in one."""
        loss = self._of_plane("loss", plane)
        if isinstance(loss, str):
            return BUILT_IN[one_of("loss", loss.replace("-", "_"), BUILT_IN)]
        if not isinstance(loss, Loss):
            raise ValueError(f"loss must be a Loss or the name of a built-in one, got {loss!r}")
        return loss

    def __repr__(self) -> str:
        changed = [f for f in fields(self) if getattr(self, f.name) is not f.default]
        values = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in changed)
        return f"{type(self).__name__}({values})"


@lru_cache(maxsize=256)
def _bind(loss: Loss, *values: float) -> Loss:
    return loss(**dict(zip(loss.parameter_names, values, strict=True)))
