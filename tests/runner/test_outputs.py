"""A run's outputs change together, or not at all."""

import errno
import os
from pathlib import Path

import pytest

from tests import toy


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def disk(monkeypatch):
    """It is full after so many further files."""

    def fill_after(files):
        left, sync = iter(range(files)), os.fsync

        def fail(descriptor):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(descriptor)

        monkeypatch.setattr(os, "fsync", fail)

    return fill_after


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.usefixtures("drawing")
def test_a_disk_that_fills_during_a_report_leaves_the_earlier_one_whole(bench, disk, files):
    bench.run(None, "--min-binding", 0.2)
    before = contents(bench.out)
    disk(files)
    result = bench.cli("report", bench.out, "--min-binding", 0.99)
    assert (result.code, "No space left" in result.err) == (1, True)
    assert contents(bench.out) == before


@pytest.mark.usefixtures("drawing")
def test_and_so_with_a_comparison_or_a_run_that_grows(bench, disk):
    bench.run(None, "--limit", 3)
    bench.run(toy.ignore_plans, "--limit", 3, out="other")
    assert bench.cli("compare", bench.out, "other", "--out", "both").code == 0
    before = contents(bench.out)
    disk(1)
    assert bench.cli("compare", "other", bench.out, "--out", "both").code == 1
    assert bench.run().code == 1
    assert contents("both") == {}
    assert contents(bench.out).keys() == before.keys()
    assert bench.summary["tasks"] == 3


@pytest.mark.parametrize("status", [401, 404, 503])
def test_a_resume_that_cannot_begin_leaves_the_finished_runs_reports(bench, status):
    bench.run(None, "--limit", 2)
    before = contents(bench.out)
    bench.respond = lambda request: toy.error(status, "Non.")
    assert bench.run().code in (1, 2)
    assert contents(bench.out) == before
