"""Start or resume the run that some settings describe."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from audit.endpoint.client import Endpoint
from audit.endpoint.preflight import preflight
from audit.errors import IncompleteRunError, InputError
from audit.files import explaining_disk_errors
from audit.records import Task
from audit.runner.folder import RunFolder
from audit.runner.ledger import Ledger
from audit.runner.manifest import Manifest, continued, differences, new_manifest
from audit.runner.progress import Progress
from audit.runner.rollout import Agent
from audit.runner.schedule import TrialQueue, run_trials
from audit.runner.summary import summarise
from audit.settings import Settings
from audit.suites.suite import Suite
from audit.text import counted, printable, user_path


def default_folder(settings: Settings, suite: Suite) -> Path:
    return Path(
        "runs", re.sub(r"[^\w.-]+", "-", f"{settings.model}-{suite.name}")[-80:].strip("-.")
    )


class Execution:
    def __init__(
        self, settings: Settings, suite: Suite, *, retry_invalid: bool, progress: bool
    ) -> None:
        self._settings = settings
        self._suite = suite
        self._tasks: Sequence[Task] = suite.tasks[: settings.limit]
        self._retry_invalid = retry_invalid
        self._progress = progress
        out = user_path(settings.out) if settings.out else default_folder(settings, suite)
        self.folder = RunFolder(out)

    async def run(self, endpoint: Endpoint) -> None:
        folder, manifest = self.folder, new_manifest(self._settings, self._suite, self._tasks)
        with explaining_disk_errors(folder.path):
            fresh = not folder.holds_a_run
            if fresh:
                folder.refuse_other_contents()
                # Before the folder exists, so that a mistyped name leaves nothing to clear away.
                simulated = (await preflight(endpoint)).simulated
                manifest = manifest.model_copy(update={"simulated": simulated})
            with folder.locked():
                if folder.holds_a_run:
                    manifest = self._resumed(manifest)
                ledger = folder.read_ledger(manifest, self._tasks)
                if not fresh and ledger.count_due(self._retry_invalid):
                    await self._check_again(endpoint, manifest)
                elif not fresh:
                    manifest = folder.read_manifest()
                folder.write_definition(manifest, self._tasks)
                try:
                    await self._run_trials(endpoint, ledger)
                except BaseException:
                    with suppress(OSError):  # the first failure is the one to report
                        folder.write_summary(summarise(manifest, ledger))
                    raise
                folder.write_summary(summarise(manifest, ledger))
        if lost := ledger.lost():
            raise IncompleteRunError(
                f"The endpoint failed on {counted(len(lost), 'rollout')} "
                f"({lost[-1].detail}). Run the same command to retry "
                "only those."
            )

    def _resumed(self, wanted: Manifest) -> Manifest:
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

    async def _check_again(self, endpoint: Endpoint, manifest: Manifest) -> None:
        if (await preflight(endpoint)).simulated != manifest.simulated:
            raise InputError(
                f"{self.folder.path} would mix a simulated agent's rollouts with a model's. "
                "Choose another --out."
            )
        before = self.folder.read_manifest().settings.base_url
        if before != endpoint.address.shown:
            self._say(f"The earlier rollouts came from {before}. Both URLs are kept in run.json.")

    async def _run_trials(self, endpoint: Endpoint, ledger: Ledger) -> None:
        settings, suite = self._settings, self._suite
        due = ledger.count_due(self._retry_invalid)
        saved = sum(len(ledger.planned(task)) for task in self._tasks) - due
        for warning in suite.warnings:
            self._say(f"Warning: {warning}")
        self._say(
            f"{self.folder.path}: {settings.model} on {counted(len(self._tasks), 'task')}, "
            f"{counted(due, 'rollout')} to run{f', {saved:,} already saved' if saved else ''}."
        )
        agent = Agent(endpoint, suite.environment, settings.rollout, suite.prompts)
        queue = TrialQueue(ledger, self._retry_invalid)
        progress = Progress("rollout", saved, due, self._progress)
        with self.folder.rollouts.appending() as save, progress:
            await run_trials(queue, agent, save, settings.concurrency, progress)

    def _say(self, line: str) -> None:
        if self._progress:
            print(printable(line), file=sys.stderr, flush=True)
