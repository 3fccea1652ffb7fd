"""A suite's figures and targets, as Markdown and as JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Figure:
    value: float
    text: str


def milliseconds(value: float) -> Figure:
    return Figure(value, f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip("."))


def seconds(value: float) -> Figure:
    return Figure(value, f"{value:.2f} s")


def ratio(value: float) -> Figure:
    return Figure(value, f"{value:.2f}x")


def share(value: float) -> Figure:
    return Figure(value, f"{value:.0%}")


def megabytes(count: float) -> Figure:
    return Figure(count / 1e6, f"{count / 1e6:.1f} MB")


def mebibytes(count: float) -> Figure:
    return Figure(count / 2**20, f"{count / 2**20:.1f} MiB")


def whole(value: float) -> Figure:
    return Figure(value, f"{value:.0f}")


@dataclass(frozen=True)
class Target:
    text: str
    met: bool

    def __or__(self, other: "Target") -> "Target":
        return Target(f"{self.text} or {other.text}", self.met or other.met)


@dataclass
class Row:
    name: str
    figures: dict[str, Figure]
    targets: list[Target] = field(default_factory=list)

    def at_least(self, column: str, limit: Figure) -> Target:
        return Target(f"{column} ≥ {limit.text}", self.figures[column].value >= limit.value)

    def at_most(self, column: str, limit: Figure) -> Target:
        return Target(f"{column} ≤ {limit.text}", self.figures[column].value <= limit.value)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "figures": {column: figure.value for column, figure in self.figures.items()},
            "targets": {target.text: target.met for target in self.targets},
        }


def print_line(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_rows(rows: Iterable[Row]) -> list[Row]:
    """Prints each as soon as it is measured. A row with a new column begins a new table."""
    printed: list[Row] = []
    columns: list[str] = []
    for row in rows:
        if not row.figures.keys() <= set(columns):
            columns = list(row.figures)
            if printed:
                print()
            print_line("Case", *columns, "Target", "Met")
            print_line(*["---"] * (len(columns) + 3))
        print_line(
            row.name,
            *(row.figures[column].text if column in row.figures else "" for column in columns),
            "; ".join(target.text for target in row.targets),
            "; ".join("yes" if target.met else "**no**" for target in row.targets),
        )
        printed.append(row)
    return printed
