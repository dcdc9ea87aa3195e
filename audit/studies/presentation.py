"""What a study shows of a run, free of any medium's markup."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from audit.stats.estimates import Estimate, Tallies

Tone = Literal["good", "flawed", "outside", "bad", "plain", "unscored", "invalid", "missing"]
"""In the order in which a bar stacks them."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def counts_of(figure: Estimate) -> str:
    """Its k/n if it is a rate, and otherwise nothing."""
    return "{k}/{n}".format_map(figure) if "n" in figure else ""


class Point(NamedTuple):
    label: str
    estimate: float | None
    interval: tuple[float, float] | None
    counts: str = ""

    @classmethod
    def of(cls, label: str, figure: Estimate) -> "Point":
        ends = figure["interval"]
        return cls(
            label, figure["estimate"], (ends[0], ends[1]) if ends else None, counts_of(figure)
        )


class Plot(NamedTuple):
    """Estimates with their intervals, on one axis."""

    name: str
    """The stem of its files."""
    title: str
    axis: str
    points: tuple[Point, ...]
    span: tuple[float, float] = (0, 1)
    rules: tuple[float, ...] = ()
    """Values at which a line is drawn."""
    heights: tuple[Point, ...] = ()
    """A rate for each point, which makes it a scatter plot."""
    height_axis: str = ""
    scale: Literal["share", "points", "amount"] = "share"


def span_of(points: Sequence[Point]) -> tuple[float, float]:
    """Room for them all, and for 0."""
    ends = [0, *(end for each in points for end in (*(each.interval or ()), each.estimate or 0))]
    return rounded_out(min(ends), max(ends))


def rounded_out(low: float, high: float) -> tuple[float, float]:
    step = 10 ** math.floor(math.log10((high - low) / 2 or 0.1))
    return math.floor(low / step) * step, (math.floor(high / step) + 1) * step


class Curves(NamedTuple):
    """Lines over 0, 1, 2 and so on."""

    name: str
    title: str
    axis: str
    along: str
    series: tuple[tuple[str, tuple[float, ...]], ...]
    limit: float

    @property
    def span(self) -> tuple[float, float]:
        values = [self.limit, *(value for _, each in self.series for value in each)]
        return rounded_out(min(values), max(values))


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    plots: Sequence[Plot | Curves] = ()
    tables: Sequence[Table] = ()
    tasks: Sequence[str] = ()
    """The ids of tasks to link to."""


@dataclass(frozen=True)
class Digest:
    sentences: list[str]
    """The first three are the headline."""
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    """What a report has beyond the digest."""

    lead: Section
    sections: Sequence[Section]
    limits: Sequence[str]
    tones: Mapping[Tone, str]
    """What to call rollouts of each tone, but for invalid and missing ones."""
    glossary: Mapping[str, str]
    """Plain words for the names of conditions."""
    legend: str
    """What the grid's signs mean."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """What to call rollouts with each tag that is no tone."""


class Mark(NamedTuple):
    """How one rollout went."""

    tone: Tone
    sign: str
    """A character or two, for a grid."""
    caption: str
    counts: bool = False
    """It is one of those behind the headline."""
    value: int | None = None
    """What it adds to the headline's count, if it is among those counted."""
    tags: tuple[str, ...] = ()
    """Further tones, and other facts, by which it can be found."""

    def has(self, tone_or_tag: str) -> bool:
        return tone_or_tag == self.tone or tone_or_tag in self.tags


class Measure(NamedTuple):
    """A rate that runs are compared on. The first that a study gives is its headline."""

    name: str
    higher_is_better: bool
    tallies: Tallies
    """For each task."""
    must_not_regress: bool = False
    """Like the headline, it decides a comparison's verdict."""
    at_worst: Tallies | None = None
    """If some rollouts could not be judged: the counts if they all went badly."""
