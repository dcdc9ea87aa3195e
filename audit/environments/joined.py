"""Several MCP servers and a toolkit as one environment."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from audit.core.errors import InputError
from audit.core.json_text import fingerprint
from audit.environments.protocol import Environment, Session, Setup, ToolResult, schemas_by_tool
from audit.environments.toolkit import ToolkitEnvironment


class Part(NamedTuple):
    label: str
    """What a message calls it."""
    environment: Environment
    prefix: str = ""

    def named(self, tools: Iterable[str]) -> list[str]:
        return [self.prefix + tool for tool in tools]


def joined(parts: Sequence[Part]) -> Environment:
    """One plain part stays as it is, so that its stored runs resume."""
    return Joined(parts) if parts[1:] or parts[0].prefix else parts[0].environment


class Joined(Environment):
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.owners: dict[str, Part] = {}
        for part in parts:
            for name in part.named(schemas_by_tool(part.environment)):
                if name in self.owners:
                    raise InputError(
                        f"{self.owners[name].label} and {part.label} both have a tool '{name}'. "
                        f"Give {part.label} a `prefix:` of its own, such as `prefix: other_`."
                    )
                self.owners[name] = part
        tools = (tool for part in parts for tool in part.environment.tools)
        self.tools = [
            tool | {"function": tool["function"] | {"name": name}}
            for name, tool in zip(self.owners, tools, strict=True)
        ]
        self.writes = frozenset(n for p in parts for n in p.named(p.environment.writes))
        self.reversible = frozenset(n for p in parts for n in p.named(p.environment.reversible))
        self.checkpoints = frozenset(n for p in parts for n in p.named(p.environment.checkpoints))
        policies = dict.fromkeys(part.environment.policy for part in parts)
        self.policy = "\n\n".join(filter(None, policies))
        self.identity = {
            **{key: value for part in parts for key, value in part.environment.identity.items()},
            "name": " + ".join(part.environment.identity["name"] for part in parts),
            "tools_sha256": fingerprint(self.tools),
        }

    def owner(self, tool: str) -> Environment:
        return self.owners[tool].environment

    def losses(self) -> Iterator[str]:
        for part in self.parts:
            yield from part.named(part.environment.losses())  # each begins with its tool's name

    def start(self, setup: Setup | None = None) -> Session:
        # With no toolkit to take a setup, a server is given it, and says why it cannot.
        takers = [p for p in self.parts if isinstance(p.environment, ToolkitEnvironment)]
        with ExitStack() as stack:
            sessions = {
                part.label: stack.enter_context(
                    part.environment.start(setup if part in (takers or self.parts) else None)
                )
                for part in self.parts
            }
            return _Session(self.owners, sessions, stack.pop_all())


class _Session(Session):
    def __init__(
        self, owners: Mapping[str, Part], sessions: Mapping[str, Session], stack: ExitStack
    ) -> None:
        self._owners, self._sessions, self._stack = owners, sessions, stack

    def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        part = self._owners[tool]
        return self._sessions[part.label].call(tool.removeprefix(part.prefix), arguments)

    def end_state(self) -> dict[str, float] | None:
        return next(filter(None, (each.end_state() for each in self._sessions.values())), None)

    def close(self) -> None:
        self._stack.close()
