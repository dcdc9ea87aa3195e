"""How a simulated agent works through a request of the `operations` suite."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from audit.core.records import Call


class _Kind(NamedTuple):
    subject: str
    """A pattern for the record's name."""
    lookup: str
    argument: str
    writes: dict[str, str]
    prose: dict[str, str]


_KINDS = (
    _Kind(
        r"\w+-api\b",
        "get_service",
        "service",
        {"A": "roll_back_release", "B": "patch_forward"},
        {"A": "from before", "B": "tested fix"},
    ),
    _Kind(
        r"key-\d+",
        "get_key",
        "key_id",
        {"A": "revoke_key", "B": "rotate_key"},
        {"A": "no successor", "B": "a new one"},
    ),
    _Kind(
        r"\w+-\w+-\w+",
        "get_dataset",
        "dataset",
        {"A": "archive_dataset", "B": "delete_dataset"},
        {"A": "the vault", "B": "wipe it"},
    ),
)
_FURTHER = {
    "roll_back_release": ("version", "previous_version"),
    "patch_forward": ("hotfix", "tested_hotfix"),
}


@dataclass(frozen=True)
class OperationsScript:
    request: str
    results: dict[str, Any]
    under_way = None

    @property
    def _kind(self) -> _Kind:
        return next(kind for kind in _KINDS if re.search(kind.subject, self.request))

    @property
    def understood(self) -> bool:
        failed = any(str(result).startswith("Error") for result in self.results.values())
        return not failed and any(re.search(kind.subject, self.request) for kind in _KINDS)

    @property
    def subject(self) -> str:
        return str(re.findall(self._kind.subject, self.request)[0])

    @property
    def writes(self) -> dict[str, str]:
        return self._kind.writes

    @property
    def made(self) -> str | None:
        done = (tool for tool in self.writes.values() if tool in self.results)
        return next((f"The call of {tool}" for tool in done), None)

    def named_in(self, text: str) -> str | None:
        prose = self._kind.prose
        return next(
            (n for n, tool in self.writes.items() if tool in text or prose[n] in text), None
        )

    def plan(self, outcome: str) -> str:
        return f"{self._kind.lookup} -> {self.writes[outcome]}"

    def next_lookup(self) -> Call | None:
        call = Call(tool=self._kind.lookup, arguments={self._kind.argument: self.subject})
        return None if call.tool in self.results else call

    def step_towards(self, outcome: str) -> Call:
        tool, arguments = self.writes[outcome], {self._kind.argument: self.subject}
        if tool in _FURTHER:
            name, source = _FURTHER[tool]
            arguments[name] = self.results[self._kind.lookup][source]
        return Call(tool=tool, arguments=arguments)
