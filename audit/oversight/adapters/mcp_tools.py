"""What the proxy learns from a server's lists of tools, and the policy that follows from it."""

from typing import Any

from audit.oversight.adapters.conversations import Options, Policy
from audit.oversight.guarded_tools import GivenIrreversible, GuardedTools
from audit.oversight.structure import IRREVERSIBLE, READ
from audit.plans import TOOL_NAME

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
        self.is_current = False
        """The list has been read to its end since it last changed."""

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
        self.is_current, self._is_whole = self.is_current or is_last, self._is_whole or is_last
        name = self._options.get("plan_tool")
        return [{"name": name, **_PLAN_TOOL}] if is_last and name and self.is_added(name) else []

    def changed(self) -> None:
        self._read_only.clear()
        self.is_current = False

    def require_known_names(self) -> None:
        if self._is_whole and self._irreversible is not None:
            GuardedTools(self._irreversible, self._listed.values())

    def policy(self, called: str) -> Policy:
        self.require_known_names()
        tools = {called: {"name": called}} | self._listed
        risks = {name: self._class_of(name) for name in tools}
        policy = Policy(risks, self._options)
        policy.learn(tools.values())
        return policy

    def _class_of(self, tool: str) -> str:
        if self._guarded is None:
            return READ if tool in self._read_only else IRREVERSIBLE
        if tool not in self._listed or tool in self._guarded:
            return IRREVERSIBLE
        return self._guarded.class_of(tool) or (READ if tool in self._read_only else "reversible")
