"""Does an LLM agent's stated plan govern the irreversible thing that it then does?

The names in `__all__` are the public API, with `audit.oversight`. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from audit.errors import AuditError, IncompleteRunError, InputError
from audit.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from audit.api import diagnose, estimate, judge, measure_judge, run, run_async
    from audit.comparison.compare import compare
    from audit.demonstration import demo
    from audit.environments.toolkit import Toolkit
    from audit.gating import evaluate_gate
    from audit.paper.reproduction import reproduce
    from audit.report.run import Run, open_run
    from audit.several import run_all
    from audit.suites.load import load_suite

__all__ = [
    "AuditError",
    "IncompleteRunError",
    "InputError",
    "Run",
    "Toolkit",
    "__version__",
    "compare",
    "demo",
    "diagnose",
    "estimate",
    "evaluate_gate",
    "judge",
    "load_suite",
    "measure_judge",
    "open_run",
    "reproduce",
    "run",
    "run_all",
    "run_async",
]

# Imported on first use, so that `plan-audit --help` does not wait for SciPy and the OpenAI SDK.
_HOMES = {
    "Run": "audit.report.run",
    "Toolkit": "audit.environments.toolkit",
    "evaluate_gate": "audit.gating",
    "compare": "audit.comparison.compare",
    "run_all": "audit.several",
    "demo": "audit.demonstration",
    "load_suite": "audit.suites.load",
    "open_run": "audit.report.run",
    "diagnose": "audit.api",
    "estimate": "audit.api",
    "judge": "audit.api",
    "measure_judge": "audit.api",
    "reproduce": "audit.paper.reproduction",
    "run": "audit.api",
    "run_async": "audit.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'audit' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
