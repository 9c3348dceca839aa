"""A row is a figure, its baseline and a target for their ratio. This measures and prints rows."""
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from statistics import median

from .lab import Failure, Figures, Lab, Spoiled

RETRIES = 3


@dataclass(frozen=True)
class Job:
    """One measurement. Rows that name equal jobs share their runs."""
    function: Callable[..., Figures]
    arguments: tuple[object, ...]

    def run(self, lab: Lab) -> Figures:
        for _ in range(RETRIES):
            with suppress(Spoiled):
                return self.function(lab, *self.arguments)
        return self.function(lab, *self.arguments)


@dataclass(frozen=True)
class Source:
    label: str
    job: Job
    key: str


def source(label: str, key: str, function: Callable[..., Figures], *arguments: object) -> Source:
    """The figure `key` of `function(lab, *arguments)`."""
    return Source(label, Job(function, arguments), key)


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    subject: Source
    baseline: Source | None = None
    # Of the ratio; with no baseline, of the figure itself.
    at_least: float | None = None
    at_most: float | None = None

    def sources(self) -> list[Source]:
        return [self.baseline, self.subject] if self.baseline else [self.subject]


@dataclass
class Sample:
    label: str
    median: float
    runs: list[float]

    def text(self, unit: str) -> str:
        spread = (max(self.runs) - min(self.runs)) / 2 / self.median if self.median else 0
        digits = f"{self.median:.0f}" if self.median >= 1000 else f"{self.median:.3g}"
        return f"{digits:>7} {unit:<4} ±{spread:<4.0%}"


@dataclass
class Result:
    group: str
    row: Row
    subject: Sample | None = None
    baseline: Sample | None = None
    error: str | None = None

    def ratio(self) -> float | None:
        if self.subject and self.baseline and self.baseline.median > 0:
            return self.subject.median / self.baseline.median
        return None

    def met(self) -> bool | None:
        value = self.subject.median if self.subject and not self.row.baseline else self.ratio()
        if value is not None and self.row.at_least is not None:
            return value >= self.row.at_least
        if value is not None and self.row.at_most is not None:
            return value <= self.row.at_most
        return None

    def text(self) -> str:
        row, ratio = self.row, self.ratio()
        if self.error or not self.subject:
            return f"  {row.name:<46} FAILED " + str(self.error).replace("\n", "\n      ")
        beside = f"{self.baseline.text(row.unit)} {self.baseline.label}" if self.baseline else ""
        unit = "×" if row.baseline else f" {row.unit}"
        target = (f"≥ {row.at_least:g}{unit}" if row.at_least is not None else
                  f"≤ {row.at_most:g}{unit}" if row.at_most is not None else "")
        verdict = {True: "met", False: "MISSED", None: ""}[self.met()]
        times = "" if ratio is None else f"{ratio:.2f}×"
        return (f"  {row.name:<46}{self.subject.text(row.unit)} {beside:<38}"
                f"{times:>7}  {target:<9}{verdict}").rstrip()

    def as_json(self) -> dict[str, object]:
        return {"group": self.group, "name": self.row.name, "unit": self.row.unit,
                "subject": asdict(self.subject) if self.subject else None,
                "baseline": asdict(self.baseline) if self.baseline else None,
                "ratio": self.ratio(), "at_least": self.row.at_least, "at_most": self.row.at_most,
                "met": self.met(), "error": self.error}


def heading(group: str) -> str:
    return f"{group:<51}{'median':<19}{'baseline':<37}{'ratio':<7}target"


def measure(lab: Lab, group: str, rows: list[Row], rounds: int) -> list[Result]:
    """Runs every job once a round, so that a drift in the machine touches both sides alike."""
    runs: dict[Job, list[Figures]] = {side.job: [] for row in rows for side in row.sources()}
    errors: dict[Job, str] = {}
    for _ in range(rounds):
        for job, figures in runs.items():
            try:
                if job not in errors:
                    figures.append(job.run(lab))
            except (Failure, OSError, ValueError) as error:
                errors[job] = str(error)

    def sample(side: Source | None) -> Sample | None:
        if side is None or side.job in errors:
            return None
        values = [figures[side.key] for figures in runs[side.job]]
        return Sample(side.label, median(values), values)

    return [Result(group, row, sample(row.subject), sample(row.baseline),
                   next((errors[side.job] for side in row.sources() if side.job in errors), None))
            for row in rows]
