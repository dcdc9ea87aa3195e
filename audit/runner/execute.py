"""Start or resume the run that some settings describe."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from audit.config.settings import Settings
from audit.core.errors import AuditError, CapReachedError, IncompleteRunError, InputError
from audit.core.files import explaining_disk_errors
from audit.core.records import Rollout
from audit.core.tasks import Task, hash_tasks
from audit.core.text import counted, moment, user_path
from audit.endpoint.client import Endpoint
from audit.endpoint.doctor.examine import Scope, require_fit
from audit.runner.budget import BudgetKeeper, hold_to, meter_into
from audit.runner.distributed.sharding import Sharding
from audit.runner.estimate import estimate
from audit.runner.growing import next_size, out_of_reach
from audit.runner.progress import Progress
from audit.runner.schedule import TrialQueue, run_trials
from audit.runner.task_order import candidates
from audit.runner.trial_run import try_the_agent
from audit.runner.walkthrough import Walkthrough, with_drawn_prompts
from audit.runner.warming import warming_up
from audit.stats.precision import first_look
from audit.store.folder import RunFolder
from audit.store.ledger import Ledger
from audit.store.manifest import (
    Manifest,
    SeenAgent,
    agent_changes,
    continued,
    differences,
    new_manifest,
    reread,
)
from audit.store.spending import CHECKS, ROLLOUTS, Spending
from audit.store.summary import Publish, summarise
from audit.suites.domains import earlier_version
from audit.suites.load import in_earlier_world
from audit.suites.spelling import same_but_for_spelling
from audit.suites.suite import Suite

_FIRST_TASKS = 2
"""The fewest that give an interval."""


def folder_of(settings: Settings, suite: Suite) -> Path:
    """With several models, `out` holds a folder for each."""
    if settings.out:
        return user_path(settings.out) / (_as_folder(settings.entry) if settings.entry else "")
    kinds = {
        "-probe": settings.mode == "probe",
        "-agent": settings.agent,
        "-plan-tool": settings.plan_tool,
    }
    kind = "".join(suffix for suffix, holds in kinds.items() if holds)
    return Path("runs", _as_folder(f"{settings.entry or settings.model}-{suite.name}{kind}"))


def _as_folder(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[-80:].strip("-.") or "run"


class Execution:
    def __init__(
        self, settings: Settings, suite: Suite, *, retry_invalid: bool, progress: bool
    ) -> None:
        self.folder = RunFolder(folder_of(settings, suite))
        self._settings, self._suite = settings, suite = self._as_it_began(settings, suite)
        self._retry_invalid = retry_invalid
        self._progress, self._has_begun = progress, False
        self._walkthrough = Walkthrough(settings, suite, settings.make_study())
        self.nothing_sent: str | None = None
        """If the run was finished already: that, and where its result came from."""
        self._choose_tasks()
        self._walkthrough.study.check(self._candidates, suite.environment)
        self._walkthrough.study.check_thresholds(self._candidates, settings.thresholds)

    def _as_it_began(self, settings: Settings, suite: Suite) -> tuple[Settings, Suite]:
        """A stored run keeps its world with its tasks, its spelling and what `all` meant."""
        earlier: Mapping[str, str] = {}
        with suppress(InputError, OSError):  # no run yet, or a fault that is reported later
            stored = self.folder.read_manifest()
            earlier, section = stored.prompts, getattr(stored.settings, settings.study)
            began = settings.section.as_it_began(section, stored.shorthands)
            settings = settings.model_copy(update={settings.study: began})
            if name := earlier_version(suite.located.name, stored.environment):
                suite = in_earlier_world(suite, name)
            if hash_tasks(suite.tasks[: stored.suite.tasks]) != stored.suite.sha256:
                pairs = zip(self.folder.read_tasks(stored), suite.tasks, strict=False)
                kept = [old if same_but_for_spelling(old, new) else new for old, new in pairs]
                suite = replace(suite, tasks=(*kept, *suite.tasks[len(kept) :]))
        return settings, with_drawn_prompts(suite, settings.make_study(), earlier)

    def _choose_tasks(self) -> None:
        with explaining_disk_errors(self.folder.path):
            taken = self.folder.task_ids(self._suite.tasks)
        self._candidates = candidates(self._settings, self._suite, taken)
        target = self._settings.precision
        first = first_look(target) if target else _FIRST_TASKS
        count = max(len(taken), first) if self._settings.grows else None
        self._tasks: Sequence[Task] = self._candidates[:count]

    def estimate(self) -> dict[str, Any]:
        with explaining_disk_errors(self.folder.path):
            ledger = self.folder.read_ledger(self._manifest(), self._candidates)
        return estimate(ledger, self._walkthrough, self._retry_invalid)

    async def run(self, endpoint: Endpoint, publish: Publish) -> None:
        folder, checked, first_checks = self.folder, None, Spending()
        with explaining_disk_errors(folder.path):
            if not folder.holds_a_run:
                folder.refuse_other_contents()
                # Before the folder exists, so that a mistyped name leaves nothing to clear away.
                self._meter(endpoint, first_checks)
                checked = await self._checked(endpoint, self._manifest(), None)
            with folder.locked():
                self._choose_tasks()  # another process may have added some meanwhile
                stored = folder.read_manifest() if folder.holds_a_run else None
                manifest = checked if checked and not stored else self._manifest()
                ledger = folder.read_ledger(manifest, self._tasks)
                ledger.spending.add(CHECKS, first_checks[CHECKS])
                manifest = self._grown(endpoint, manifest, ledger) or manifest
                if not stored:
                    folder.write_definition(manifest, self._tasks)
                with ledger.spending.kept_in(folder.spending):
                    self._meter(endpoint, ledger.spending)
                    if stored:
                        manifest = await self._resumed(endpoint, manifest, stored, ledger)
                    await self._finish(endpoint, manifest, stored, ledger, publish)
        if lost := ledger.lost():
            raise IncompleteRunError(
                f"The endpoint failed on {counted(len(lost), 'rollout')} ({lost[-1].detail}). Run "
                "the same command to retry only those."
            )

    def _meter(self, endpoint: Endpoint, spending: Spending) -> None:
        budget = self._settings.budget
        meter_into(spending, ROLLOUTS, CHECKS, endpoint)
        hold_to(budget, 1 - budget.share_of_cap(spending[ROLLOUTS] + spending[CHECKS]), endpoint)

    async def _resumed(
        self, endpoint: Endpoint, manifest: Manifest, stored: Manifest, ledger: Ledger
    ) -> Manifest:
        """The earlier reports stay until the endpoint has shown that the run can go on."""
        budget, endpoint.wire = self._settings.budget, stored.wire
        unfinished = [task for task in self._tasks if ledger.due(task, self._retry_invalid)]
        keeper = BudgetKeeper(budget, ledger, self._retry_invalid) if budget.has_cap else None
        if not unfinished:
            manifest = reread(stored, manifest)
            self.nothing_sent = self._why_nothing_is_sent(stored)
        elif keeper is None or any(keeper.admits(task, ()) for task in unfinished):
            manifest = await self._checked(endpoint, manifest, stored)
        elif manifest.stopped_at and not stored.stopped_at:  # its verdict stands until it can grow
            raise CapReachedError(keeper.stop_message())
        self.folder.write_definition(manifest, self._tasks, clear_reports=bool(unfinished))
        return manifest

    async def _finish(
        self,
        endpoint: Endpoint,
        manifest: Manifest,
        stored: Manifest | None,
        ledger: Ledger,
        publish: Publish,
    ) -> None:
        folder, answered = self.folder, ledger.count_answered()
        try:
            await self._run_trials(endpoint, ledger)
            while grown := self._grown(endpoint, manifest, ledger):
                folder.write_definition(grown, self._tasks)
                manifest = grown
                await self._run_trials(endpoint, ledger)
        except BaseException as error:
            with suppress(OSError, InputError):  # the first failure is the one to report
                # From the disk, which may have refused the last rollout.
                saved = folder.read_ledger(manifest, self._tasks)
                if stored and saved.count_answered() == answered:  # none came from here
                    manifest = manifest.model_copy(update={"endpoints": stored.endpoints})
                    folder.write_definition(manifest, self._tasks)
                if isinstance(error, AuditError):
                    publish(manifest, saved)
                else:  # as after Ctrl-C, when nobody wants to wait for a report
                    folder.write_summary(summarise(manifest, saved))
            raise
        publish(manifest, ledger)

    def _why_nothing_is_sent(self, stored: Manifest) -> str:
        words = (
            f"No request was sent: {self.folder.path} holds a finished run. This result came from "
            f"{', '.join(stored.endpoints)}, in a run begun {moment(stored.created)}."
        )
        unused = [url for url in self._wanted().endpoints if url not in stored.endpoints]
        advice = f" It says nothing of {', '.join(unused)}." if unused else ""
        if self._settings.agent:
            advice += " Your agent was not started, so it says nothing of any change to it since."
        return f"{words}{advice} To measure again, choose another --out."

    def _grown(self, endpoint: Endpoint, manifest: Manifest, ledger: Ledger) -> Manifest | None:
        """Take on more tasks, if all are done and the verdict or the precision is still wanting."""
        if not self._settings.grows or ledger.count_due():
            return None
        wanted, so_far = next_size(manifest, ledger)
        if wanted <= len(self._tasks):
            return None
        if so_far:
            endpoint.say(f"After {counted(len(self._tasks), 'task')}: {so_far}. Adding more.")
        self._tasks = self._candidates[:wanted]
        ledger.tasks |= {task.id: task for task in self._tasks}
        return manifest.model_copy(update={"suite": self._wanted().suite})

    def _wanted(self) -> Manifest:
        available = len(self._candidates) if self._settings.grows else None
        return new_manifest(self._settings, self._suite, self._tasks, available)

    def _manifest(self) -> Manifest:
        wanted = self._wanted()
        if not self.folder.holds_a_run:
            return wanted
        stored = self.folder.read_manifest()
        if stored.imported:
            raise InputError(f"{self.folder.path} holds {stored.imported}. Choose another --out.")
        if changed := list(differences(stored, wanted, self._tasks)):
            raise InputError(
                f"{self.folder.path} holds a run with other settings:\n  "
                + "\n  ".join(changed)
                + "\nUse its settings to resume it, or choose another --out."
            )
        return continued(stored, wanted)

    async def _checked(
        self, endpoint: Endpoint, manifest: Manifest, stored: Manifest | None
    ) -> Manifest:
        settings = self._settings
        endpoint.wire = stored.wire if stored else settings.wire
        sample = self._walkthrough.sample() if settings.checks else None
        needs = self._walkthrough.study.preflight()
        for warning in needs.warnings:
            endpoint.say(f"Warning: {warning}")
        scope = Scope(sample, schema=needs.schema, choice=needs.choice, may_adapt=stored is None)
        simulated = await require_fit(endpoint, scope)
        if "temperature" in endpoint.wire.omit and needs.without_temperature:
            raise InputError(
                f"{endpoint.shown} takes no temperature, so {needs.without_temperature}"
            )
        if stored and simulated != stored.simulated:
            raise InputError(
                f"{self.folder.path} would mix a simulated agent's rollouts with a model's. "
                "Choose another --out."
            )
        if stored and manifest.endpoints != stored.endpoints:
            before = ", ".join(stored.settings.base_url)
            endpoint.say(f"The earlier rollouts came from {before}. Every URL is kept in run.json.")
        agent = await self._tried_agent(endpoint, stored) if settings.agent else None
        found = {"simulated": simulated, "wire": endpoint.wire, "agent": agent}
        return manifest.model_copy(update=found)

    async def _tried_agent(self, endpoint: Endpoint, stored: Manifest | None) -> SeenAgent:
        seen, findings = await try_the_agent(self._settings, self._suite, endpoint)
        for finding in findings:
            if finding.status == "fault" and self._settings.checks:
                raise InputError(f"{finding}\n--no-checks runs in spite of this.")
            if finding.status != "ok":
                endpoint.say(f"Warning: {finding}")
        if not (stored and stored.agent):
            return seen
        if seen.tools and (changed := list(agent_changes(stored.agent, seen))):
            raise InputError(
                f"{self.folder.path} holds a run of another agent: {'; '.join(changed)}. Choose "
                "another --out, and set the two side by side with `plan-audit compare`."
            )
        return stored.agent

    def _announcement(self, due: int, saved: int, later: int) -> Iterator[str]:
        settings, start = self._settings, f"{self.folder.path}: {self._settings.model} on"
        if not self._has_begun:
            yield from (f"Warning: {warning}" for warning in self._suite.warnings)
        if not settings.until_decided:
            yield (
                f"{start} {counted(len(self._tasks), 'task')}, "
                f"{counted(due, 'rollout')} to run{f', {saved:,} already saved' if saved else ''}."
                + (f" Up to {later:,} more follow from those." if later else "")
            )
        elif not self._has_begun:
            yield f"{start} up to {counted(len(self._candidates), 'task')}, until decided."
            beyond = out_of_reach(settings, self._walkthrough.study, self._candidates)
            yield from (f"Warning: {warning}" for warning in beyond)

    async def _run_trials(self, endpoint: Endpoint, ledger: Ledger) -> None:
        settings, suite = self._settings, self._suite
        dues = {task.id: len(ledger.due(task, self._retry_invalid)) for task in self._tasks}
        due = sum(dues.values())
        planned = {task.id: len(ledger.planned(task)) for task in self._tasks}
        saved, sharded = sum(planned.values()) - due, settings.workers > 1 or settings.scheduler
        open_tasks = [task for task in self._tasks if dues[task.id]]
        later = sum(len(ledger.study.most_trials(task)) - planned[task.id] for task in open_tasks)
        for line in self._announcement(due, saved, later):
            endpoint.say(line)
        self._has_begun = True
        keeper = BudgetKeeper(settings.budget, ledger, self._retry_invalid)
        admit = keeper.admits if settings.budget.has_cap else None
        queue = TrialQueue(ledger, self._retry_invalid, admit)
        progress = Progress("rollout", saved, due, self._progress and not settings.until_decided)

        def save(rollout: Rollout) -> None:
            append(rollout)
            if sharded:  # the workers have the queues, and a result can add trials
                count = len(ledger.planned(ledger.tasks[rollout.task]))
                queue.total += count - planned[rollout.task]
                planned[rollout.task] = count
            progress.advance(queue.total, ledger.spent)

        with self.folder.rollouts.appending() as append, progress, warming_up(len(self._tasks)):
            try:
                if due and sharded:
                    sharding = Sharding(settings, suite, endpoint, ledger, save, admit)
                    await sharding.run(self._retry_invalid)
                else:
                    given = endpoint, suite.environment, suite.prompts, settings
                    await run_trials(queue, *given, save)
            except CapReachedError:
                raise CapReachedError(keeper.stop_message("request")) from None
        if keeper.reached and ledger.count_due(self._retry_invalid):
            raise CapReachedError(keeper.stop_message())
