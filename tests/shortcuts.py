"""A pytest plug-in that spares the tests work which they would repeat, and are not about."""

import functools
import gc
import os

import pytest

from audit.core import yaml_files
from audit.report import plots
from audit.suites import load

# These depend on nothing that a test sets, unlike the suites of the paper's release.
BUILT_IN = {"retail", "retail-large", "airline", "operations", "buckets", "photos", "grid"}
DRAW = plots._drawn


def pytest_sessionfinish():
    gc.freeze()  # or pytest's last collections would go through every library, several times


@pytest.fixture(scope="session", autouse=True)
def _shortcuts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)  # no test cuts the power
        patch.setattr(plots, "_drawn", lambda *_: {"svg": b"", "pdf": b""})
        patch.setattr(load, "_load", once_for_each_built_in(load._load))
        patch.setattr(yaml_files, "Loader", RememberingLoader)
        yield


@pytest.fixture
def drawing(monkeypatch):
    """Draw the plots as SVG and PDF. Without this fixture, those files are empty."""
    monkeypatch.setattr(plots, "_drawn", DRAW)


def once_for_each_built_in(load_suite):
    remembered = functools.cache(load_suite)
    return lambda name, *rest: (remembered if name in BUILT_IN else load_suite)(name, *rest)


class RememberingLoader(yaml_files.Loader):
    """Parse a text once, since most tests write one of a few toy suites."""

    parsed = {}  # noqa: RUF012

    def __init__(self, text):
        super().__init__(text)
        self.text = text

    def get_single_node(self):
        if "<<" in self.text:  # merging changes the nodes
            return super().get_single_node()
        if self.text not in self.parsed:
            self.parsed[self.text] = super().get_single_node(), self.has_aliases
        root, self.has_aliases = self.parsed[self.text]
        return root
