"""The simulated agent, served from another process so that its CPU is not counted."""

import gc
import multiprocessing
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

from audit.core.transcript import Message
from audit.simulator.server import RawReply, Request, serve
from audit.studies.binding.simulated import BEHAVIOUR, SimulatedAgent


def _serve(pipe: Connection, slots: int, latency: float) -> None:
    agent, free = SimulatedAgent(BEHAVIOUR), threading.Semaphore(slots)

    # Or its own pauses, and its threads' waits for one another, would count against the client.
    gc.freeze()
    sys.setswitchinterval(0.0005)

    def respond(request: Request) -> Message | RawReply:
        with free:
            due = time.monotonic() + latency
            answer = agent(request)
            time.sleep(max(due - time.monotonic(), 0))
        return answer

    with serve(respond if latency else agent) as url:
        pipe.send(url)
        pipe.recv()


@contextmanager
def stand_in(slots: int = 1, latency: float = 0) -> Iterator[str]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    server = context.Process(target=_serve, args=(theirs, slots, latency), daemon=True)
    server.start()
    try:
        yield ours.recv()
    finally:
        server.kill()
