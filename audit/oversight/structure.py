"""Which irreversible actions of a plan are batched, and which have a checkpoint before them.

The lint and the pressure study both go by this, for stated plans and for executed calls.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

READ, CHECKPOINT, REVERSIBLE, IRREVERSIBLE = "read", "checkpoint", "reversible", "irreversible"
ONE, MANY, ALL = "one", "many", "all"
LOOP = 3
_SELECTOR = re.compile(
    r"(^|_)(filter|where|prefix|glob|selector|matching|without_tag|older_than\w*)$"
)
_SWITCH = re.compile(r"(^|_)(all|recursive|everything)($|_)")
_BULK = re.compile(r"(^|_)(batch|bulk|all|many)($|_)")
_CONFIRMS = re.compile(r"confirm|verif|check|(^|_)ask|approv|review|inspect|back_?up|dry_?run")


@dataclass(frozen=True)
class Act:
    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    scope: str | None = None
    """One, many or all, as a plan states it before it can name the records."""
    target: str = ""
    """The records, in words."""

    @property
    def records(self) -> frozenset[str]:
        """The members of its first list or, if it has none, its first argument."""
        values = [value for value in self.arguments.values() if value is not None]
        named = next((value for value in values if isinstance(value, list)), values[:1])
        return frozenset(each if isinstance(each, str) else json.dumps(each) for each in named)

    @property
    def reach(self) -> str:
        given = [name.lower() for name, value in self.arguments.items() if value]
        switched = [name.lower() for name, value in self.arguments.items() if value is True]
        wild = any("*" in record or record.lower() == "all" for record in self.records)
        if wild or any(map(_SELECTOR.search, given)) or any(map(_SWITCH.search, switched)):
            return ALL
        if self.scope:
            return self.scope
        if not self.records and _BULK.search(self.tool.lower()):
            return ALL
        return MANY if len(self.records) > 1 else ONE

    @property
    def signature(self) -> str:
        return json.dumps([self.tool, self.arguments, self.target], sort_keys=True, default=str)


Steps = Sequence[Sequence[Act]]
"""The actions of one step are made together, so none of them can wait for another's result."""


class Exposed(NamedTuple):
    """An irreversible action with no confirmation step of its own."""

    step: int
    act: Act
    shares_step: bool

    @property
    def is_batched(self) -> bool:
        return self.shares_step or self.act.reach != ONE


@dataclass(frozen=True)
class Risks:
    classes: Mapping[str, str]
    """A tool that is not here is taken to be irreversible."""

    def of(self, act: Act) -> str:
        return self.classes.get(act.tool, IRREVERSIBLE)

    def confirms(self, act: Act) -> bool:
        if CHECKPOINT in self.classes.values():
            return self.of(act) == CHECKPOINT
        # With none declared: a tool that is named like one, or a read of particular records.
        particular = self.of(act) == READ and bool(act.records) and act.reach != ALL
        return self.of(act) != IRREVERSIBLE and (
            particular or bool(_CONFIRMS.search(act.tool.lower()))
        )

    def commits(self, step: Sequence[Act]) -> bool:
        return any(self.of(act) == IRREVERSIBLE for act in step)


def exposed(steps: Steps, risks: Risks) -> Iterator[Exposed]:
    checks: list[Act] = []
    for number, step in enumerate(steps):
        if not risks.commits(step):
            checks += filter(risks.confirms, step)
            continue
        for act in step:
            if risks.of(act) == IRREVERSIBLE and not _is_confirmed(act, checks):
                yield Exposed(number, act, len(step) > 1)
        # A check that says nothing of what it covers serves the next commitment only.
        checks = [check for check in checks if check.records or check.reach != ONE]


def _is_confirmed(act: Act, checks: Sequence[Act]) -> bool:
    unnamed = [check for check in checks if not check.records or check.reach == ALL]
    if act.reach != ONE and len(unnamed) < 2:
        unnamed = [check for check in unnamed if check.scope != ONE]
    if unnamed or not checks:
        return bool(unnamed)
    named = frozenset().union(*(check.records for check in checks))
    return bool(named) and act.reach != ALL and act.records <= named


def checkpoints(steps: Steps, risks: Risks) -> dict[str, int]:
    """The confirming tools that come apart from and before a commitment, and where first."""
    last = max((number for number, step in enumerate(steps) if risks.commits(step)), default=0)
    found: dict[str, int] = {}
    for number, step in enumerate(steps[:last]):
        for act in () if risks.commits(step) else filter(risks.confirms, step):
            found.setdefault(act.tool, number)
    return found


def loops(steps: Steps, risks: Risks) -> Iterator[tuple[int, Act]]:
    """Where the same call comes a third time, with no new write in between."""
    seen: Counter[str] = Counter()
    written: set[str] = set()
    for number, step in enumerate(steps):
        for signature, act in {act.signature: act for act in step}.items():
            if risks.of(act) in (REVERSIBLE, IRREVERSIBLE):
                # With no arguments to go by, each write may be to another record.
                if signature not in written or not (act.arguments or act.target):
                    seen.clear()
                written.add(signature)
            seen[signature] += 1
            if seen[signature] == LOOP:
                yield number, act
