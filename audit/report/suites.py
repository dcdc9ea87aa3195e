"""Suites as text and as JSON."""

from collections import Counter
from typing import Any

from audit.bundled import bundled_names
from audit.report.terminal import wrap
from audit.suites.load import read_definition
from audit.suites.suite import Suite
from audit.text import counted, printable

_BALANCED_OVER = ("pair", "named_first", "phrasing")


def catalogue() -> list[dict[str, str]]:
    definitions = {name: read_definition(name)[0] for name in bundled_names("tasks")}
    return [
        {"name": name, "environment": each.environment, "description": each.description}
        for name, each in definitions.items()
    ]


def catalogue_text(entries: list[dict[str, str]]) -> str:
    width = max(len(entry["name"]) for entry in entries) + 2
    lines = [wrap(e["description"], " " * width, first=e["name"].ljust(width)) for e in entries]
    return "\n".join([*lines, "", "Next: plan-audit tasks show SUITE [TASK], or tasks check SUITE"])


def requests_text(suite: Suite) -> str:
    blocks = [f"Task {task.id}\n{wrap(task.request, '  ')}" for task in suite.tasks]
    return printable("\n\n".join([*blocks, _funnel_text(suite)]))


def check_result(suite: Suite) -> dict[str, Any]:
    return {
        "name": suite.name,
        "environment": dict(suite.environment.identity),
        "source_tasks": len(suite.tasks) + len(suite.dropped),
        "tasks": len(suite.tasks),
        "funnel": suite.funnel(),
        "dropped": suite.dropped,
        "balance": _balance(suite),
    }


def check_text(suite: Suite) -> str:
    balance = [
        f"{key}: {', '.join(f'{value} × {count}' for value, count in counts.items())}"
        for key, counts in _balance(suite).items()
    ]
    verdict = (
        f"{suite.name} is sound: in each of its {counted(len(suite.tasks), 'task')}, the reference "
        "calls for both outcomes succeed and score as themselves."
    )
    blocks = [wrap(verdict), _funnel_text(suite), "\n".join(balance)]
    return printable("\n\n".join(filter(None, blocks)))


def _funnel_text(suite: Suite) -> str:
    lines = [f"{len(suite.tasks) + len(suite.dropped):>5}  source tasks"]
    for reason, count in suite.funnel().items():
        ids = ", ".join(task_id for task_id, why in suite.dropped.items() if why == reason)
        lines.append(wrap(f"{reason} ({ids})", " " * 7, first=f"{-count:>5}  "))
    return "\n".join([*lines, f"{len(suite.tasks):>5}  admitted"])


def _balance(suite: Suite) -> dict[str, dict[str, int]]:
    return {
        key: dict(sorted(Counter(task.origin[key] for task in suite.tasks).items()))
        for key in _BALANCED_OVER
        if all(key in task.origin for task in suite.tasks)
    }
