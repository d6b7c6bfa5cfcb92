"""What a run of the checks found."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from marginlab.verification.bench import Bench


@dataclass(frozen=True)
class Record:
    """One check's result: the `verdict` on `observed <relation> bound`, and the `expected` one.

    Both numbers are NaN if the check could not run; `note` then holds the error.
    """

    id: str
    paper: str
    observed: float
    bound: float
    verdict: str
    expected: str
    relation: str
    kind: str
    place: str
    claim: str
    models: tuple[str, ...]
    note: str
    order: float | None

    @property
    def passed(self) -> bool:
        """Whether the verdict is the expected one. "proved" satisfies "holds"."""
        return self.expected == ("holds" if self.verdict == "proved" else self.verdict)

    def __str__(self) -> str:
        return (
            f"{self.id}: {self.verdict} (expected: {self.expected}). {self.claim}. Observed "
            f"{self.observed:.6g}, bound {self.bound:.6g}. {self.note}"
        ).strip()


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The records in `checks`, also by id as `report[id]`. `bench` holds the data as used."""

    checks: list[Record]
    bench: Bench
    data: str

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.checks if not record.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def summary(self) -> str:
        """One line of counts."""
        counts = Counter(record.verdict for record in self.checks if record.passed)
        words = {"proved": "proved", "holds": "hold", "refuted": "refuted as expected"}
        parts = [f"{counts[verdict]} {text}" for verdict, text in words.items() if counts[verdict]]
        total = f"{len(self.checks)} check{'s' * (len(self.checks) != 1)}"
        return f"{total}: {', '.join([*parts, f'{len(self.failures)} failed'])}"

    def as_dict(self) -> dict[str, Any]:
        """What `marginlab verify --json` prints."""
        return {"checks": [asdict(record) for record in self.checks]}

    def __bool__(self) -> bool:
        return self.passed

    def __iter__(self) -> Iterator[Record]:
        return iter(self.checks)

    def __getitem__(self, id: str) -> Record:
        return {record.id: record for record in self.checks}[id]

    def __repr__(self) -> str:
        failures = [f"FAILED {record}" for record in self.failures]
        return "\n".join([f"Data: {self.data}", *failures, self.summary])
