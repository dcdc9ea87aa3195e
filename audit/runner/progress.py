"""A progress bar on a terminal, and a plain line now and then in a log. Both go to stderr."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich import progress as bars
from rich.console import Console

from audit.core.records import Usage
from audit.core.text import printable

_SECONDS_BETWEEN_LINES = 30


def remark(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


class Progress:
    def __init__(self, noun: str, saved: int, due: int, shown: bool) -> None:
        shown = shown and due > 0
        console = Console(stderr=True, emoji=False, markup=False, highlight=False)
        live = console.is_interactive or console.is_jupyter
        self._log = console if shown and not live else None
        self._bar = bars.Progress(
            bars.BarColumn(bar_width=20),
            bars.TextColumn("{task.description}", markup=False),
            console=console,
            disable=not (shown and live),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._row = self._bar.add_task(
            f"{saved}/{saved + due} {noun}s", total=saved + due, completed=saved
        )
        self._noun = noun
        self._saved, self._ended = saved, 0
        self._started = time.monotonic()
        self._logged = self._started

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, due: int, usage: Usage) -> None:
        """One more has ended, of the `due` that this start of the work has found to do."""
        self._ended += 1
        now, left = time.monotonic(), max(due - self._ended, 0)
        done = self._saved + self._ended
        total = done + left
        eta = timedelta(seconds=round(left * (now - self._started) / self._ended))
        line = (
            f"{done}/{total} {self._noun}s, ETA {eta}, "
            f"{usage.prompt_tokens:,} + {usage.completion_tokens:,} tokens"
        )
        self._bar.update(self._row, completed=done, total=total, description=line)
        if self._log and (not left or now - self._logged >= _SECONDS_BETWEEN_LINES):
            self._log.print(line, soft_wrap=True)
            self._logged = now
