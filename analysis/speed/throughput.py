"""A whole audit against a server with so many slots, from loading its suite to its report."""

import importlib
from pathlib import Path

import audit
from analysis.speed.scale import in_fresh_process
from analysis.speed.stand_in import stand_in
from audit.simulator.server import MODEL

# A fresh process then has it before the clock starts. What the run imports later is counted.
importlib.import_module("audit.api.running")


def _run(url: str, out: Path, slots: int, passes: int, limit: int) -> None:
    config = {"binding": {"passes": passes}, "concurrency": slots, "limit": limit}
    audit.run(config, model=MODEL, base_url=url, api_key="", out=out, progress=False)


def measure(out: Path, slots: int, latency: float, passes: int, tasks: int) -> tuple[int, float]:
    """Its requests, with the doctor's, and its seconds."""
    with stand_in(slots, latency) as url:
        seconds = in_fresh_process(_run, url, out, slots, passes, tasks).seconds
    return audit.open_run(out).summary["usage"]["requests"], seconds
