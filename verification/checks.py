"""A claim of a paper as a runnable check, and the decorators that declare one."""

from collections.abc import Callable
from dataclasses import dataclass, field

from marginlab.verification.bench import Bench
from marginlab.verification.outcome import Outcome

Theorem = Callable[[Bench], Outcome]
# Runs on its own counterexample, and gives the outcomes of the printed and the corrected version.
Erratum = Callable[[], tuple[Outcome, Outcome]]


@dataclass(frozen=True)
class Check:
    """`claim`, found at `place` in `paper`, about `models`. `expected` is "holds" or "refuted".

    `kind` is "theorem", "route" (one model's solvers against each other) or "erratum". A
    `symbolic` check mostly waits for the prover's process.
    """

    id: str
    paper: str
    kind: str
    place: str
    claim: str
    models: tuple[str, ...]
    run: Theorem = field(repr=False)
    expected: str = "holds"
    symbolic: bool = False


@dataclass
class Checks:
    """The checks that one module declares for a paper. A function's name becomes its check's id."""

    paper: str
    declared: list[Check] = field(default_factory=list)

    def theorem(
        self, place: str, models: str, claim: str, symbolic: bool = False
    ) -> Callable[[Theorem], Theorem]:
        def declare(run: Theorem) -> Theorem:
            about = self.paper, "theorem", place, claim, tuple(models.split())
            self.declared.append(Check(self._id(run), *about, run, symbolic=symbolic))
            return run

        return declare

    def erratum(
        self, place: str, models: str, printed: str, corrected: str
    ) -> Callable[[Erratum], Erratum]:
        """Two checks: the printed claim, which should be refuted, and the corrected one."""

        def declare(both: Erratum) -> Erratum:
            def version(k: int) -> Theorem:
                return lambda bench: bench.remember(both, both)[k]

            versions = ("printed", printed, "refuted"), ("corrected", corrected, "holds")
            for k, (name, claim, expected) in enumerate(versions):
                about = self.paper, "erratum", place, f"{name}: {claim}", tuple(models.split())
                self.declared.append(
                    Check(f"{self._id(both)}/{name}", *about, version(k), expected)
                )
            return both

        return declare

    def _id(self, function: Theorem | Erratum) -> str:
        return f"{self.paper}/{function.__name__.replace('_', '-')}"
