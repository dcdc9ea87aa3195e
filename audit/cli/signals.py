"""A request to terminate stops a command as Ctrl-C does, with its work saved."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """A container's first process would otherwise ignore it, and go on spending."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Not one that is ignored on purpose, as under nohup.
    taken = [each for each in known if is_main and signal.getsignal(each) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _interrupt)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _interrupt(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a repeat must not cut the saving short
    try:
        # Between two steps of the work, and not in the middle of one.
        asyncio.get_running_loop().call_soon_threadsafe(_raise)
    except RuntimeError:
        _raise()


def _raise() -> None:
    raise KeyboardInterrupt
