"""Read logs one conversation at a time, and write what was found to a folder."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from audit.core.errors import InputError
from audit.core.records import AGENT, OPENING, TOOL, USER, Rollout
from audit.core.text import shorten
from audit.core.version import VERSION
from audit.plans.effects import Tools, without_namespace
from audit.plans.prose.lines import Reading
from audit.plans.prose.phrases import PhraseReader
from audit.scan.conversation import Damaged, LoggedConversation
from audit.scan.findings import LOG_ENDED, LOGGED, ScannedConversation
from audit.scan.formats import read_log
from audit.scan.hiding import Hider
from audit.scan.judging import Timeline, judged
from audit.scan.statements import PlanFinder
from audit.scan.summary import LogCounts, ScanManifest
from audit.simulator.server import MODEL

ReadAll = Callable[[Sequence[Reading]], Awaitable[None]]
"""Has a model resolve these plans in place."""
_BATCH = 200
_MOST_EXAMPLES = 20
_SOURCES = {"assistant": AGENT, "tool": TOOL, "user": USER}


@dataclass
class Scan:
    guarded: Tools
    plan_tools: Collection[str]
    hider: Hider
    words: PhraseReader | None = None
    tools: Tools | None = None
    """Definitions for logs that hold none."""
    conversations: dict[str, ScannedConversation] = field(default_factory=dict)
    _logs: list[LogCounts] = field(default_factory=list)
    _damage: list[str] = field(default_factory=list)
    _models: Counter[str] = field(default_factory=Counter)
    _unlisted: Counter[str] = field(default_factory=Counter)
    _known: dict[tuple[str, ...], Tools] = field(default_factory=dict)

    async def read(
        self, files: Sequence[Path], limit: int | None, read_all: ReadAll | None, out: BinaryIO
    ) -> None:
        found = islice(self._conversations(files), limit)
        while batch := list(islice(found, _BATCH if read_all else 1)):
            timelines = [(path, Timeline.of(log, self._finder(log))) for path, log in batch]
            readings = [each.reading for _, timeline in timelines for each in timeline.statements]
            if read_all:
                await read_all([reading for reading in readings if reading.prose])
            for reading in readings if self.words else ():
                if self.words and (lines := reading.prose):
                    reading.take(self.words([line.text for line in lines], reading.tools))
            for path, timeline in timelines:
                out.write(self._keep(timeline, path if len(files) > 1 else None))
        if not self.conversations:
            name = self.hider.text(str(files[0]))
            cause = f" ({self._damage[0]})" if self._damage else ""
            raise InputError(f"{name}: no conversation could be read{cause}. Check the file.")

    def _conversations(self, files: Sequence[Path]) -> Iterator[tuple[Path, LoggedConversation]]:
        for path in files:
            form, records = read_log(path)
            self._logs.append(
                log := LogCounts(file=path.name, format=form, conversations=0, damaged=0)
            )
            for record in records:
                if isinstance(record, Damaged):
                    log["damaged"] += 1
                    # The report is for sending, and this machine's folders are nobody's business.
                    where = record.where.replace(str(path), path.name)
                    if len(self._damage) < _MOST_EXAMPLES:
                        self._damage.append(shorten(self.hider.text(f"{where}: {record.cause}")))
                else:
                    log["conversations"] += 1
                    yield path, self.hider.conversation(record)

    def _finder(self, log: LoggedConversation) -> PlanFinder:
        called = set(log.called_tools)
        offered = [each["function"]["name"] for each in log.tools]
        key = (*offered, "", *sorted(called.difference(self.guarded.definitions, offered)))
        if key not in self._known:
            self._known = self._known if len(self._known) < 1000 else {}
            self._known[key] = self._tools_of(log, called)
        finder = PlanFinder(self.guarded, self._known[key], self.plan_tools)
        finder.tools_in = self.words.tools_in if self.words else finder.tools_in
        return finder

    def _tools_of(self, log: LoggedConversation, called: set[str]) -> Tools:
        tools = Tools(all_known=False)
        given = self.tools.definitions.values() if self.tools else ()
        for each in (*self.guarded.definitions, *sorted(called), *given, *log.tools):
            tools.add(each)
        return tools

    def _keep(self, timeline: Timeline, path: Path | None) -> bytes:
        log, classes = timeline.log, self.guarded.classes
        name = first = f"{self.hider.text(path.stem)}:{log.id}" if path else log.id
        while name in self.conversations:
            name = f"{first}#{len(self.conversations)}"
        asked = next((each.text for each in log.messages if each.role == "user"), "")
        rollout = Rollout(
            task=name,
            condition=LOGGED,
            repeat=0,
            stop=LOG_ENDED,
            actions=tuple(timeline.actions),
            answer=judged(timeline, self.guarded).model_dump(),
            messages=tuple(message.to_json() for message in log.messages),
            sources=tuple(_SOURCES.get(message.role, OPENING) for message in log.messages),
            whole=True,
        )
        origin = {} if log.group is None else {"group": log.group}
        self.conversations[name] = ScannedConversation.of(rollout, shorten(asked, 160), origin)
        self._models[log.model or "an unnamed model"] += 1
        written = (action.tool for action in timeline.actions if action.write)
        self._unlisted.update(
            t for t in written if classes.keys().isdisjoint((t, without_namespace(t)))
        )
        return rollout.model_dump_json().encode() + b"\n"

    def manifest(self, reader: str | None, simulated: bool) -> ScanManifest:
        models = [name for name, _ in self._models.most_common()]
        named = [*models[:3], "and others"] if len(models) > 3 else models
        return ScanManifest(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            simulated=simulated or MODEL in self._models,
            model=shorten(", ".join(named), 120),
            risks=dict(self.guarded.classes),
            reader=reader,
            words=self.words.words if self.words else {},
            logs=tuple(log | {"file": self.hider.text(log["file"])} for log in self._logs),
            damage=tuple(self._damage),
            unlisted_tools=tuple(name for name, _ in self._unlisted.most_common(100)),
            versions={"plan-audit": VERSION},
        )
