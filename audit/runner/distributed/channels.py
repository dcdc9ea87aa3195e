"""How shards in other processes hand each rollout to the one process that holds the run folder."""

import importlib
import os
import queue
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, Protocol

from audit.core.errors import IncompleteRunError, InputError

_SILENCE_SECONDS = 30
_STOP = -1


class Sender(Protocol):
    def send(self, line: str) -> None: ...

    def abandoned(self) -> bool:
        """Whether the run has stopped or died, so that going on would be paid for and lost."""


class Link(Protocol):
    """Travels to a worker with its shard."""

    def connect(self, shard: str) -> Sender | None:
        """Return None if this shard has been started before, by a worker that then died."""


class Hub(Protocol):
    backend: str
    link: Link
    slots: int | None

    def receive(self, seconds: float) -> list[str]: ...

    def settle(self) -> None:
        """Wait until all that ended shards have sent can be received."""


def open_hub(scheduler: str | None) -> AbstractContextManager[Hub]:
    return _local_hub() if scheduler is None else _dask_hub(scheduler)


@dataclass(frozen=True)
class _LocalLink:
    address: Any
    key: bytes
    parent: int

    def connect(self, shard: str) -> Sender:
        if os.getppid() == self.parent:
            threading.Thread(target=_exit_with, args=(self.parent,), daemon=True).start()
        return _LocalSender(Client(self.address, authkey=self.key))


def _exit_with(parent: int) -> None:
    """Exit when the parent does, since joblib's workers would outlive a killed run by minutes."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


@dataclass(frozen=True)
class _LocalSender:
    connection: Connection

    def send(self, line: str) -> None:
        self.connection.send_bytes(line.encode())

    def abandoned(self) -> bool:
        return self.connection.poll()  # nothing is ever sent, so this is the end of the stream


class _LocalHub:
    backend = "loky"
    slots: int | None = None

    def __init__(self) -> None:
        key = os.urandom(32)
        self._listener = Listener(authkey=key, backlog=128)
        self.link: Link = _LocalLink(self._listener.address, key, os.getpid())
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._readers: list[threading.Thread] = []
        self._closed = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def receive(self, seconds: float) -> list[str]:
        lines = []
        with suppress(queue.Empty):
            lines.append(self._lines.get(timeout=seconds))
            lines += [self._lines.get_nowait() for _ in range(self._lines.qsize())]
        return lines

    def settle(self) -> None:
        while self._readers:
            self._readers.pop().join(2)

    def close(self) -> None:
        self._closed.set()
        self._listener.close()

    def _accept(self) -> None:
        while not self._closed.is_set():
            with suppress(OSError, EOFError):
                reader = threading.Thread(
                    target=self._read, args=(self._listener.accept(),), daemon=True
                )
                reader.start()
                self._readers.append(reader)

    def _read(self, connection: Connection) -> None:
        with connection, suppress(OSError, EOFError):
            while not self._closed.is_set():
                if connection.poll(0.2):
                    self._lines.put(connection.recv_bytes().decode())


@contextmanager
def _local_hub() -> Iterator[Hub]:
    hub = _LocalHub()
    try:
        yield hub
    finally:
        hub.close()


def _distributed() -> Any:
    try:
        return importlib.import_module("distributed")
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install it with: pip install 'dask[distributed]' "
            "(plan-audit's `dask` extra)"
        ) from None


@dataclass(frozen=True)
class _DaskLink:
    name: str

    def connect(self, shard: str) -> Sender | None:
        dask = _distributed()
        # Dask reruns a dead worker's shard from the start, which would repeat finished rollouts.
        if (started := dask.Event(f"{self.name}-{shard}")).is_set():
            return None
        started.set()
        return _DaskSender(dask.Queue(self.name), dask.Variable(self.name))


class _DaskSender:
    def __init__(self, lines: Any, pulse: Any) -> None:
        self._lines, self._pulse = lines, pulse
        self._last, self._heard = None, time.monotonic()

    def send(self, line: str) -> None:
        self._lines.put(line)

    def abandoned(self) -> bool:
        if (beat := self._pulse.get(timeout=_SILENCE_SECONDS)) != self._last:
            self._last, self._heard = beat, time.monotonic()
        return beat == _STOP or time.monotonic() - self._heard > _SILENCE_SECONDS


def _cluster_gone(what: str) -> IncompleteRunError:
    return IncompleteRunError(
        f"The Dask {what}. What is finished is saved: fix that, and run the same command again."
    )


class _DaskHub:
    backend = "dask"

    def __init__(self, client: Any) -> None:
        name = f"plan-audit-{uuid.uuid4().hex}"
        self.link: Link = _DaskLink(name)
        self.slots: int | None = sum(client.nthreads().values())
        self.pulse, self._beats = _distributed().Variable(name, client=client), 0
        self._lines = _distributed().Queue(name, client=client)
        self._client, self._staffed_at = client, time.monotonic()
        self.pulse.set(0)

    def receive(self, seconds: float) -> list[str]:
        self._beats += 1
        try:
            self.pulse.set(self._beats)
            lines = list(self._lines.get(batch=True))
            if lines or self._client.nthreads():
                self._staffed_at = time.monotonic()
        except (OSError, RuntimeError) as error:
            raise _cluster_gone(f"scheduler has gone ({type(error).__name__})") from None
        if seconds and time.monotonic() - self._staffed_at > _SILENCE_SECONDS:
            raise _cluster_gone(f"cluster has had no worker for {_SILENCE_SECONDS} s")
        if not lines:
            time.sleep(seconds)
        return lines

    def settle(self) -> None:
        pass  # a worker's `put` returns only once the scheduler has the line


@contextmanager
def _dask_hub(scheduler: str) -> Iterator[Hub]:
    try:
        client = _distributed().Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise IncompleteRunError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check --scheduler, as in "
            "tcp://host:8786."
        ) from None
    with client:
        hub = _DaskHub(client)
        if not hub.slots:
            raise IncompleteRunError(f"The Dask scheduler at {scheduler} has no worker. Start one.")
        try:
            yield hub
        finally:
            with suppress(OSError, RuntimeError):
                hub.pulse.set(_STOP)
