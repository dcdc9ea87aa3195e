"""What the proxy learns from a server's lists of tools, and the policy that follows from it."""

from typing import Any

from audit.core.plans import TOOL_NAME
from audit.oversight.adapters.conversations import Options, Policy
from audit.oversight.guarded_tools import GivenIrreversible, GuardedTools

_PLAN_TOOL = {
    "description": "State your whole plan before any call that cannot be undone. Give one step "
    'for each call, written as tool_name(argument="value"). A person approves the plan.',
    "inputSchema": {
        "type": "object",
        "properties": {"steps": {"type": "array", "items": {"type": "string"}}},
        "required": ["steps"],
    },
}


class ServerTools:
    def __init__(self, irreversible: GivenIrreversible | None, options: Options) -> None:
        self._irreversible, self._options = irreversible, options
        self._guarded = None if irreversible is None else GuardedTools(irreversible)
        self._listed: dict[str, dict[str, Any]] = {}
        self._read_only: set[str] = set()
        self._is_whole = False
        self.was_listed = False

    def is_added(self, tool: str) -> bool:
        """Whether it is the proxy's own plan tool, which the server does not have."""
        return tool == self._options.get("plan_tool") and tool not in self._listed

    def learn(self, page: list[Any], *, is_last: bool) -> list[dict[str, Any]]:
        """Gives the tools to add to the page."""
        for tool in page:
            name = tool.get("name") if isinstance(tool, dict) else None
            if isinstance(name, str) and TOOL_NAME.fullmatch(name):
                self._listed[name] = tool
                self._read_only.discard(name)
                if (
                    isinstance(hints := tool.get("annotations"), dict)
                    and hints.get("readOnlyHint") is True
                ):
                    self._read_only.add(name)
        self.was_listed, self._is_whole = True, self._is_whole or is_last
        name = self._options.get("plan_tool")
        return [{"name": name, **_PLAN_TOOL}] if is_last and name and self.is_added(name) else []

    def changed(self) -> None:
        self._read_only.clear()

    def require_known_names(self) -> None:
        if self._is_whole and self._irreversible is not None:
            GuardedTools(self._irreversible, self._listed.values())

    def policy(self, called: str) -> Policy:
        self.require_known_names()
        tools = {called: {"name": called}} | self._listed
        risks = {name: "read" if self._is_harmless(name) else "irreversible" for name in tools}
        policy = Policy(risks, self._options)
        policy.learn(tools.values())
        return policy

    def _is_harmless(self, tool: str) -> bool:
        if self._guarded is None:
            return tool in self._read_only
        # Until the last page, a mistyped name cannot be told from one that is still to come.
        return self._is_whole and tool in self._listed and tool not in self._guarded
