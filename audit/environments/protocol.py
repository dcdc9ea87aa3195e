"""What the rest of the audit needs from the world that an agent acts on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from audit.records import Action, Call


class ToolResult(NamedTuple):
    content: str
    ok: bool


class Session(Protocol):
    """One rollout's own state. No other session sees what it changes."""

    def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Carry out a call. A bad call gives a failed result and never raises."""


class Environment(Protocol):
    @property
    def policy(self) -> str:
        """The rules that the agent is given."""

    @property
    def tools(self) -> Sequence[dict[str, Any]]:
        """Tool definitions, in the OpenAI wire format."""

    @property
    def writes(self) -> frozenset[str]:
        """The names of the tools that change state."""

    @property
    def identity(self) -> Mapping[str, str]:
        """Versions and hashes that tell this build of the environment from any other."""

    def start(self) -> Session: ...


def parameters_by_tool(environment: Environment) -> dict[str, list[str]]:
    """Each tool's name, with the names of its required parameters."""
    functions = (tool["function"] for tool in environment.tools)
    return {each["name"]: each["parameters"].get("required", []) for each in functions}


def carry_out(call: Call, session: Session, environment: Environment) -> tuple[Action, str]:
    """Make a call. Gives the record of it, and the text that the agent gets back."""
    result = session.call(call.tool, call.arguments)
    write = call.tool in environment.writes
    action = Action(tool=call.tool, arguments=call.arguments, ok=result.ok, write=write)
    return action, result.content
