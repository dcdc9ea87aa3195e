"""Summaries that other versions computed: keeping them, and finding where they disagree."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from audit.core.files import replace_file
from audit.core.json_text import parse_json
from audit.core.version import VERSION
from audit.store.migrations import migrate
from audit.studies.summary import EarlierVerdict, Summary
from audit.studies.verdict import Thresholds


def read_summary(path: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged, since a summary can always be computed again."""
    with suppress(FileNotFoundError, ValueError):
        if isinstance(stored := parse_json(path.read_text(encoding="utf-8-sig")), dict) and stored:
            return dict(migrate("summary", stored))
    return {}


def keep_if_of_another_version(path: Path) -> None:
    """Copy summary.json to summary-VERSION.json, or beside that if it holds another."""
    if not (stored := read_summary(path)) or _version(stored) == VERSION:
        return
    content = path.read_bytes()
    for number in count(1):
        suffix = "" if number == 1 else f"-{number}"
        kept = path.with_name(f"{path.stem}-{_version(stored)}{suffix}.json")
        if not kept.exists():
            replace_file(kept, content)
        if kept.read_bytes() == content:
            return


def earlier_verdicts(path: Path, now: Summary, thresholds: Thresholds) -> list[EarlierVerdict]:
    """Other versions' verdicts that differ, on the same rollouts and under the same thresholds."""
    if now["verdict"] is None:
        return []
    found: dict[tuple[str, str], EarlierVerdict] = {}
    for each in [*sorted(path.parent.glob(f"{path.stem}-*.json")), path]:
        stored = read_summary(each)
        with suppress(LookupError, TypeError, AttributeError):  # not a summary after all
            version, verdict = _version(stored), stored["verdict"]
            differs = version != VERSION and verdict not in (None, now["verdict"])
            same_rollouts = list(_evidence(stored)) == list(_evidence(now))
            if differs and same_rollouts and _has_thresholds(stored["decision"], thresholds):
                entry = EarlierVerdict(version=version, verdict=verdict, file=each.name)
                found.setdefault((version, verdict), entry)
    return list(found.values())


def _version(stored: dict[str, Any]) -> str:
    """In a form that is safe in a file's name."""
    return re.sub(r"[^\w.+-]", "_", str(stored["version"]))[:40]


def _evidence(summary: Any) -> Iterator[object]:
    """Counts that change with every rollout or judgment, and not with how those are scored."""
    yield summary["tasks"]
    yield summary["traffic"]["from_cache"]
    agent = summary["usage_by_role"]["agent"]
    yield from (agent[key] for key in ("requests", "prompt_tokens", "completion_tokens"))
    yield summary["judge"] and summary["judge"]["model"]


def _has_thresholds(decision: dict[str, Any], thresholds: Thresholds) -> bool:
    """Those that a version derives from the user's are a part of how it decides."""
    chosen = {c["name"]: c["threshold"] for c in decision["criteria"] if "implied_by" not in c}
    return bool(chosen == thresholds.chosen and decision["max_invalid"] == thresholds.max_invalid)
