"""Run an MCP server as a child, relay its lines through a guard, and keep the guard's state."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from audit.core.errors import InputError
from audit.core.files import (
    explaining_disk_errors,
    locked,
    read_bytes,
    replace_file,
    require_regular,
)
from audit.core.json_text import fingerprint, parse_json
from audit.oversight.adapters.mcp_guard import LONGEST_LINE, McpGuard, Send
from audit.oversight.events import STORED_DEPTH

_SECONDS_TO_STOP = 2
_SECONDS_TO_LIST = 30
MAX_STATE_BYTES = 100_000_000


def relay(command: Sequence[str], guard: McpGuard) -> int:
    """Relays lines until either side ends, and returns the server's exit code."""
    pipe = subprocess.PIPE
    try:
        # In a group of its own, so that the children of a launcher such as npx can be ended too.
        server = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
    except OSError as error:
        raise InputError(
            f"{command[0]} cannot be run: {error.strerror}. Check the command."
        ) from None
    try:
        _Relay(server, guard).run()
    finally:
        _stop(server)  # also if a signal comes while the relay is starting, or stopping
    return server.returncode if server.returncode >= 0 else 128 - server.returncode


class _Relay:
    def __init__(self, server: "subprocess.Popen[bytes]", guard: McpGuard) -> None:
        assert server.stdin is not None
        assert server.stdout is not None
        self._server, self._guard = server, guard
        self._to_server, self._from_server = server.stdin, server.stdout
        # Streams of its own: Python cannot exit while a thread is blocked in a standard one.
        self._from_client = os.fdopen(os.dup(0), "rb")
        self._streams = {
            "server": server.stdin,
            "client": os.fdopen(os.dup(1), "wb"),
            "stderr": sys.stderr.buffer,
        }
        self._writing = {name: threading.Lock() for name in self._streams}
        self._deciding = threading.Lock()
        self._relaying_a_reply = threading.Lock()
        self._ends: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def run(self) -> None:
        replies = self._start(self._replies)
        try:
            self._start(self._requests)
            self._start(self._server.wait)
            if error := self._ends.get():
                raise error
            with suppress(subprocess.TimeoutExpired):
                self._server.wait(_SECONDS_TO_STOP)
        finally:
            _stop(self._server)
            replies.join(_SECONDS_TO_STOP)
            with self._deciding:
                self._guard.close()

    def _start(self, work: Callable[[], object]) -> threading.Thread:
        def until_it_ends() -> None:
            try:
                with suppress(BrokenPipeError):
                    work()
            except Exception as error:  # noqa: BLE001 (the main thread raises it)
                self._ends.put(error)
            else:
                self._ends.put(None)

        thread = threading.Thread(target=until_it_ends, daemon=True)
        thread.start()
        return thread

    def _replies(self) -> None:
        for line in filter(bytes.strip, self._from_server):
            with self._relaying_a_reply:
                self._pass_on(line, self._guard.from_server)

    def _requests(self) -> None:
        for line in filter(bytes.strip, _bounded_lines(self._from_client)):
            self._pass_on(line, self._guard.from_client)
        # A client may send its last call and close, while the proxy is still listing the tools.
        deadline = time.monotonic() + _SECONDS_TO_LIST
        while self._guard.held and time.monotonic() < deadline:
            time.sleep(0.05)
        with self._relaying_a_reply:
            self._to_server.close()

    def _pass_on(self, line: bytes, decide: Callable[[bytes], list[Send]]) -> None:
        with self._deciding:
            sends = decide(line)
        # Outside that lock, so that a full pipe in one direction cannot stop the other.
        for name, data in sends:
            with self._writing[name]:
                self._streams[name].write(data)
                self._streams[name].flush()


def _bounded_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Yields each line, and of one that is too long only enough to show that it is."""
    while line := stream.readline(LONGEST_LINE + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(2**16)
        yield line


def _stop(server: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        server.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(server.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                server.wait(_SECONDS_TO_STOP)
            os.killpg(server.pid, signal.SIGKILL)
    server.wait()


@contextmanager
def kept_in(
    path: Path | None, plan: str | None
) -> Iterator[tuple[dict[str, Any], Callable[[], None]]]:
    """Gives the state, and the function that saves it. `plan` is the one approved beforehand."""
    state: dict[str, Any] = {"plan": fingerprint(plan)}
    if path is None:
        yield state, lambda: None
        return

    def save() -> None:
        with explaining_disk_errors(path):
            replace_file(path, json.dumps(state))

    require_regular(path)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path.with_name(f"{path.name}.lock"), path))
        except InputError:
            raise InputError(
                f"{path} is in use, or cannot be written. Choose another --state."
            ) from None
        if path.exists():
            state |= _read(path, state["plan"])
        yield state, save


def _read(path: Path, plan: str) -> dict[str, Any]:
    content = read_bytes(path, MAX_STATE_BYTES)
    try:
        saved = parse_json(content.decode(), STORED_DEPTH)
        saved_plan, keeper = saved["plan"], saved["keeper"]
    except (ValueError, KeyError, TypeError) as error:
        cause = f" ({error})" if type(error) is ValueError else ""
        raise InputError(f"{path} is not a guard's state{cause}. Choose another --state.") from None
    if saved_plan != plan:
        raise InputError(f"{path} is the state of another --plan. Choose another --state.")
    return {"keeper": keeper}
