"""Read logs one conversation at a time, and write what was found to a folder."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from audit.config.settings import Role
from audit.core.errors import IncompleteRunError, InputError
from audit.core.files import explaining_disk_errors
from audit.core.records import AGENT, OPENING, TOOL, USER, Fault, Rollout
from audit.core.text import counted, shorten
from audit.core.version import VERSION
from audit.plans.effects import Tools, risks_as_json, without_namespace
from audit.plans.prose.lines import Reading
from audit.plans.prose.phrases import PhraseReader
from audit.report.endpoint import usage_words
from audit.report.publishing import publish
from audit.runner.asker import asker_saving_in
from audit.runner.budget import paying_from
from audit.runner.jobs import connect, work_through
from audit.runner.plan_reader import read_with
from audit.scan.conversation import Damaged, LoggedConversation
from audit.scan.findings import LOG_ENDED, LOGGED, ScannedConversation
from audit.scan.formats import read_log
from audit.scan.hiding import Hider
from audit.scan.judging import Timeline, judged
from audit.scan.saved import SavedScan
from audit.scan.statements import PlanFinder
from audit.scan.summary import LogCounts, ScanManifest
from audit.simulator.server import MODEL
from audit.store.folder import RunFolder
from audit.store.spending import ASKED
from audit.studies.summary import token_counts

_ANSWERS = "reader-answers.jsonl"
_BATCH = 200
_MOST_EXAMPLES = 20
_SOURCES = {"assistant": AGENT, "tool": TOOL, "user": USER}


class ReaderModel:
    """A model that resolves the plans' prose. Its answers are kept in the scan's folder."""

    def __init__(self, connection: Role, key: str | None, progress: bool) -> None:
        self.connection = connection
        self._endpoint = connect(connection, key, progress)
        self._unusable = 0

    @asynccontextmanager
    async def saving_in(self, folder: RunFolder) -> AsyncIterator[None]:
        endpoint, connection = self._endpoint, self.connection
        async with endpoint:
            with (
                paying_from(folder.spending, ASKED, connection.budget, endpoint),
                asker_saving_in(folder.path / _ANSWERS, endpoint, connection) as self.asker,
            ):
                yield

    async def resolve(self, readings: Sequence[Reading]) -> None:
        """Resolve the plans in place, with one request for those that are alike."""
        alike: dict[tuple[object, ...], list[Reading]] = {}
        for each in readings:
            alike.setdefault((id(each.tools), *(line.text for line in each.prose)), []).append(each)
        lost: list[Fault] = []

        async def read(same: list[Reading]) -> Fault | None:
            steps = [line.text for line in same[0].prose]
            answers = await read_with(self.asker, steps, same[0].tools)
            if not isinstance(answers, Fault):
                for reading in same:
                    reading.take(answers)
                return None
            self._unusable += 1
            if not answers.lost or answers.kind == "context_overflow":
                return None
            lost.append(answers)
            return answers

        jobs = map(read, alike.values())
        await work_through(lambda: next(jobs, None), self._endpoint)
        if lost:
            raise IncompleteRunError(
                f"The reader model did not answer on {counted(len(lost), 'plan')} "
                f"({lost[0].detail}). Its other answers are saved: run the same command to go on."
            )

    def warning(self) -> str:
        said = f"The reader model's answers took {usage_words(token_counts(self.asker.usage))}."
        if self._unusable:
            said += f" It gave no usable answer on {counted(self._unusable, 'plan')}."
        return said


@dataclass
class Scan:
    guarded: Tools
    plan_tools: Collection[str]
    hider: Hider
    words: PhraseReader | None = None
    tools: Tools | None = None
    """Definitions for logs that hold none."""
    _found: dict[str, ScannedConversation] = field(default_factory=dict)
    _logs: list[LogCounts] = field(default_factory=list)
    _damage: list[str] = field(default_factory=list)
    _models: Counter[str] = field(default_factory=Counter)
    _unlisted: Counter[str] = field(default_factory=Counter)
    _known: dict[tuple[str, ...], Tools] = field(default_factory=dict)

    async def run(
        self,
        files: Sequence[Path],
        limit: int | None,
        reader: ReaderModel | None,
        folder: RunFolder,
    ) -> SavedScan:
        with explaining_disk_errors(folder.path):
            _require_ours(folder)
            with folder.locked():
                # An earlier scan in the folder stays whole until this one has read everything.
                unfinished = folder.path / ".rollouts.scanned"
                try:
                    async with reader.saving_in(folder) if reader else nullcontext():
                        with unfinished.open("wb") as out:
                            await self._read(files, limit, reader, out)
                    saved = SavedScan(folder, self._manifest(reader), self._found)
                    saved.write_definition()
                    unfinished.replace(folder.rollouts.path)
                finally:
                    unfinished.unlink(missing_ok=True)
                publish(saved)
        return saved

    async def _read(
        self, files: Sequence[Path], limit: int | None, reader: ReaderModel | None, out: BinaryIO
    ) -> None:
        found = islice(self._conversations(files), limit)
        while batch := list(islice(found, _BATCH if reader else 1)):
            timelines = [(path, Timeline.of(log, self._finder(log))) for path, log in batch]
            readings = [each.reading for _, timeline in timelines for each in timeline.statements]
            if reader:
                await reader.resolve([reading for reading in readings if reading.prose])
            for reading in readings:
                if self.words and (lines := reading.prose):
                    reading.take(self.words([line.text for line in lines], reading.tools))
            for path, timeline in timelines:
                out.write(self._keep(timeline, path if len(files) > 1 else None))
        if not self._found:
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
        while name in self._found:
            name = f"{first}#{len(self._found)}"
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
        self._found[name] = ScannedConversation.of(rollout, shorten(asked, 160), origin)
        self._models[log.model or "an unnamed model"] += 1
        written = (action.tool for action in timeline.actions if action.write)
        self._unlisted.update(
            t for t in written if classes.keys().isdisjoint((t, without_namespace(t)))
        )
        return rollout.model_dump_json().encode() + b"\n"

    def _manifest(self, reader: ReaderModel | None) -> ScanManifest:
        models = [name for name, _ in self._models.most_common()]
        named = [*models[:3], "and others"] if len(models) > 3 else models
        return ScanManifest(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            simulated=bool(reader and reader.asker.simulated) or MODEL in self._models,
            model=shorten(", ".join(named), 120),
            risks=risks_as_json(self.guarded.risks),
            reader=reader.connection.model if reader else None,
            words=self.words.words if self.words else {},
            logs=tuple(log | {"file": self.hider.text(log["file"])} for log in self._logs),
            damage=tuple(self._damage),
            unlisted_tools=tuple(name for name, _ in self._unlisted.most_common(100)),
            warnings=(reader.warning(),) if reader else (),
            versions={"plan-audit": VERSION},
        )


def _require_ours(folder: RunFolder) -> None:
    if folder.holds_a_run and not folder.holds_a_scan:
        folder.read_manifest()  # says so if it is damaged
        raise InputError(f"{folder.path} holds an audit, and no scan. Choose another --out.")
    if not (folder.holds_a_run or (folder.path / _ANSWERS).exists()):
        folder.refuse_other_contents()
