"""Start the user's agent, wait for it, and leave nothing of it behind."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from audit.agents.bridge.server import Bridge, Visit
from audit.config.settings import OwnAgent
from audit.core.errors import InputError
from audit.core.records import Fault
from audit.core.secrets import Secrets, in_variables
from audit.core.text import shorten

CRASHED, HUNG, SILENT, QUIT = "agent_crashed", "agent_hung", "agent_silent", "agent_quit"
_TAIL_BYTES = 4000
_LOOK_SECONDS = 0.25


@dataclass(frozen=True)
class Launcher:
    agent: OwnAgent
    bridge: Bridge
    timeout: float
    """Seconds that the agent may take between two of its requests."""
    secrets: Secrets
    """The endpoint's, which the agent must not get."""

    async def run(self, request: str, visit: Visit) -> str | Fault | None:
        """Why the rollout ended. None if the agent asked the model something, and exited well."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as said:
            given.write(request.encode())
            given.seek(0)
            begun, process = time.time(), await self._started(given, said, visit.token)
            family = _Family(process.pid)
            visit.on_request = family.note
            try:
                cause = await self._wait(process, visit, family)
            finally:
                family.end(visit.token, begun)
                await asyncio.shield(process.wait())
            if visit.over.done():
                return visit.over.result()
            return cause and self._fault(*cause, said, visit.token)

    async def _started(
        self, given: IO[bytes], said: IO[bytes], token: str
    ) -> asyncio.subprocess.Process:
        # By its path, and not as a module, so that the agent's start imports nothing of ours.
        command = self.agent.command or (
            sys.executable,
            "-P",
            str(Path(__file__).with_name("call.py")),
            str(self.agent.function),
        )
        try:
            return await asyncio.create_subprocess_exec(
                *command,
                stdin=given,
                stdout=subprocess.DEVNULL,
                stderr=said,
                env=self._variables(token),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"--agent-command: {shorten(command[0], 80)} cannot be started ({cause}). Check "
                "its path. No shell is used."
            ) from None

    def _variables(self, token: str) -> dict[str, str]:
        kept = {name: v for name, v in os.environ.items() if self.secrets.hide_in_data(v) == v}
        direct = ",".join(filter(None, [kept.get("NO_PROXY") or kept.get("no_proxy"), "127.0.0.1"]))
        return kept | {
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), self.bridge.url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
            "OPENAI_API_KEY": token,
            "OPENAI_AGENTS_DISABLE_TRACING": "1",  # it would send the token to OpenAI
        }

    async def _wait(
        self, process: asyncio.subprocess.Process, visit: Visit, family: "_Family"
    ) -> tuple[str, str] | None:
        exited = asyncio.ensure_future(process.wait())
        either: set[asyncio.Future[object]] = {exited, visit.over}  # type: ignore[arg-type]
        while not (
            await asyncio.wait(either, timeout=_LOOK_SECONDS, return_when="FIRST_COMPLETED")
        )[0]:
            family.note()
            if visit.waiting_since and time.monotonic() - visit.waiting_since > self.timeout:
                return HUNG, f"the agent neither asked the model nor exited for {self.timeout:g} s"
        if process.returncode:
            return CRASHED, f"the agent exited with {process.returncode}"
        if visit.undelivered or visit.lock.locked():
            return QUIT, "the agent gave up waiting for the model. Raise its own timeout"
        silent = "the agent exited without a request to OPENAI_BASE_URL with OPENAI_API_KEY"
        return None if visit.requests else (SILENT, silent)

    def _fault(self, kind: str, detail: str, said: IO[bytes], token: str) -> Fault:
        said.seek(max(said.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        own = Secrets([token, *in_variables(os.environ)])
        tail = self.secrets.hide(own.hide(said.read().decode(errors="replace"))).strip()
        last = shorten(tail.rpartition("\n")[2], 300)
        return Fault(kind=kind, detail=f"{detail}: {last}" if last else detail, raw=tail or None)


class _Family:
    """The agent and its descendants, noted while it lives, since an orphan cannot be traced."""

    def __init__(self, pid: int) -> None:
        self._pid, self._seen = pid, set[psutil.Process]()

    def note(self) -> None:
        with suppress(psutil.Error):
            agent = psutil.Process(self._pid)
            self._seen.update([agent, *agent.children(recursive=True)])

    def end(self, token: str, begun: float) -> None:
        """Those, its group, and any process that still has its token."""
        self.note()
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        for each in psutil.process_iter():
            with suppress(psutil.Error):
                if each.create_time() > begun - 2 and each.environ().get("OPENAI_API_KEY") == token:
                    self._seen.add(each)
        for each in self._seen:
            with suppress(psutil.Error):
                each.kill()
