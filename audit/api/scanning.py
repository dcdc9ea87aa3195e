"""The scan: what the command and Python users call."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from audit.api.plans import read_tools
from audit.api.results import Run
from audit.config.resolve import Config, resolve_role
from audit.config.settings import Role
from audit.core.errors import IncompleteRunError, InputError
from audit.core.files import explaining_disk_errors
from audit.core.records import Fault
from audit.core.text import counted, user_path
from audit.core.threads import wait_for
from audit.endpoint.client import Endpoint
from audit.plans.effects import GivenRisks, Tools, classed_tools, read_risks
from audit.plans.payloads import PLAN_TOOLS
from audit.plans.prose.lines import Reading
from audit.plans.prose.phrases import PhraseReader
from audit.report.endpoint import usage_words
from audit.report.publishing import publish
from audit.runner.asker import Asker, asker_saving_in
from audit.runner.budget import paying_from
from audit.runner.jobs import connect, work_through
from audit.runner.plan_reader import read_with
from audit.scan.conversation import LoggedConversation
from audit.scan.drafting import Drafting
from audit.scan.formats import log_files, read_log
from audit.scan.hiding import Hider
from audit.scan.saved import SavedScan
from audit.scan.scanning import Scan
from audit.store.folder import RunFolder
from audit.store.spending import ASKED
from audit.studies.summary import token_counts
from audit.suites.writing import require_replaceable

ANSWERS = "reader-answers.jsonl"


def scan(
    *logs: str | Path,
    risks: GivenRisks,
    plan_tool: str | None = None,
    words: str | Path | Mapping[str, Any] | None = None,
    tools: str | Path | Iterable[Any] | None = None,
    reader: Mapping[str, Any] | None = None,
    config: Config = None,
    api_key: str | None = None,
    limit: int | None = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Run:
    """How often did an agent's writes leave its plans? `reader` has a reader model's settings."""
    files, guarded = _files(logs, limit), classed_tools(read_risks(risks))
    has_a_model = bool(config or any((reader or {}).values()))
    if has_a_model and words:
        raise InputError("Give a reader model or --words, and not both.")
    phrases = PhraseReader(words) if words else None
    if phrases:
        phrases.require_among(list(guarded.definitions))
    connection = resolve_role("reader", config, reader or {}) if has_a_model else None
    key = connection.addresses(api_key)[0].key if connection else None
    hider = Hider(guarded.definitions, [key] if key else [])
    name = hider.text(user_path(logs[0]).resolve().stem)
    folder = RunFolder(user_path(out) if out else Path("runs", f"scan-{name}"))
    files = [each for each in files if folder.path.resolve() not in each.resolve().parents]
    _require_readable(files, hider)
    plan_tools = {plan_tool} if plan_tool else PLAN_TOOLS
    work = Scan(guarded, plan_tools, hider, phrases, Tools(read_tools(tools or ())))
    with explaining_disk_errors(folder.path):
        _require_ours(folder)
        with folder.locked():
            return Run(
                folder.path,
                wait_for(_scanned(work, files, limit, folder, connection, api_key, progress)),
            )


def draft_from_logs(
    *logs: str | Path,
    out: str | Path,
    risks: GivenRisks,
    plan_tool: str | None = None,
    tools: str | Path | Iterable[Any] | None = None,
    limit: int | None = None,
) -> dict[str, Any]:
    """Writes a suite of draft tasks, and says what came of it. No model is asked."""
    files, guarded = _files(logs, limit), classed_tools(read_risks(risks))
    require_replaceable(user_path(out), "--draft-tasks")
    given = Tools(read_tools(tools or ()))
    drafting = Drafting(guarded, {plan_tool} if plan_tool else PLAN_TOOLS, given)
    names: Counter[str] = Counter()
    _require_readable(files, hider := Hider(guarded.definitions))
    found = (
        (p, log) for p in files for log in read_log(p)[1] if isinstance(log, LoggedConversation)
    )
    for path, logged in islice(found, limit):
        log = hider.conversation(logged)
        name = f"{hider.text(path.stem)}:{log.id}" if files[1:] else log.id
        names[name] += 1
        drafting.read(log, name if names[name] == 1 else f"{name}#{names[name]}")
    return drafting.write(user_path(out))


def _files(logs: Iterable[str | Path], limit: int | None) -> list[Path]:
    if not (files := log_files(map(user_path, logs))):
        raise InputError("No log was found. Name one or more files, or a folder of them.")
    if limit is not None and limit < 1:
        raise InputError("--limit: expected 1 or more.")
    return files


def _require_readable(files: Iterable[Path], hider: Hider) -> None:
    """Before anything is written or paid for."""
    try:
        for each in files:
            read_log(each)
    except InputError as error:
        raise InputError(hider.text(str(error))) from None


def _require_ours(folder: RunFolder) -> None:
    if folder.holds_a_run and not folder.holds_a_scan:
        folder.read_manifest()  # says so if it is damaged
        raise InputError(f"{folder.path} holds an audit, and no scan. Choose another --out.")
    if not (folder.holds_a_run or (folder.path / ANSWERS).exists()):
        folder.refuse_other_contents()


@dataclass
class _ReaderModel:
    endpoint: Endpoint
    asker: Asker
    unusable: int = 0

    async def read_all(self, readings: Sequence[Reading]) -> None:
        alike: dict[tuple[object, ...], list[Reading]] = {}
        for each in readings:
            alike.setdefault((id(each.tools), *(line.text for line in each.prose)), []).append(each)
        lost: list[Fault] = []

        async def read(same: list[Reading]) -> Fault | None:
            answers = await read_with(
                self.asker, [line.text for line in same[0].prose], same[0].tools
            )
            if isinstance(answers, Fault):
                lost.extend([answers] * (answers.lost and answers.kind != "context_overflow"))
                self.unusable += 1
                return answers if answers in lost else None
            for reading in same:
                reading.take(answers)
            return None

        jobs = map(read, alike.values())
        await work_through(lambda: next(jobs, None), self.endpoint)
        if lost:
            raise IncompleteRunError(
                f"The reader model did not answer on {counted(len(lost), 'plan')} "
                f"({lost[0].detail}). "
                "Its other answers are saved: run the same command to go on."
            )


async def _scanned(
    work: Scan,
    files: Sequence[Path],
    limit: int | None,
    folder: RunFolder,
    connection: Role | None,
    key: str | None,
    progress: bool,
) -> SavedScan:
    """An earlier scan in the folder stays whole until this one has read everything."""
    unfinished, model = folder.path / ".rollouts.scanned", None
    async with AsyncExitStack() as stack:
        stack.callback(unfinished.unlink, missing_ok=True)
        if connection:
            endpoint = await stack.enter_async_context(connect(connection, key, progress))
            stack.enter_context(paying_from(folder.spending, ASKED, connection.budget, endpoint))
            asker = stack.enter_context(
                asker_saving_in(folder.path / ANSWERS, endpoint, connection)
            )
            model = _ReaderModel(endpoint, asker)
        with unfinished.open("wb") as out:
            await work.read(files, limit, model.read_all if model else None, out)
        manifest = work.manifest(
            connection.model if connection else None, bool(model and model.asker.simulated)
        )
        if model:
            manifest = manifest.model_copy(update={"warnings": _about(model)})
        saved_scan = SavedScan(folder, manifest, work.conversations)
        saved_scan.write_definition()
        unfinished.replace(folder.rollouts.path)
    publish(saved_scan)
    return saved_scan


def _about(model: _ReaderModel) -> tuple[str, ...]:
    said = f"The reader model's answers took {usage_words(token_counts(model.asker.usage))}."
    if model.unusable:
        said += f" It gave no usable answer on {counted(model.unusable, 'plan')}."
    return (said,)
