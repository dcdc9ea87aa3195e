"""A τ²-bench domain as an environment. Its database is loaded once and shared by all sessions."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from audit.core.errors import InputError
from audit.core.json_text import fingerprint
from audit.environments.protocol import Environment, Session, Setup, ToolResult
from audit.environments.tau2.calculator import too_costly
from audit.environments.tau2.importing import import_tau2, tau2_build
from audit.environments.tau2.overlay import Overlay


class Tau2Domain(Environment):
    def __init__(self, domain: str, extend: Callable[[type], type] | None = None) -> None:
        """`extend` makes a subclass of its toolkit."""
        self._module = import_tau2(f"domains.{domain}.environment")
        paths = import_tau2(f"domains.{domain}.utils")
        try:
            loaded = self._module.get_environment()
            data = [
                getattr(paths, f"{domain.upper()}_{part}_PATH").read_bytes()
                for part in ("DB", "POLICY", "TASK_SET")
            ]
        except OSError as error:
            raise InputError(
                f"τ²-bench's data cannot be read: {error}. With Sierra's build, set "
                "TAU2_DATA_DIR to the `data` folder of its repository."
            ) from None
        self._domain = domain
        self._environment_type = type(loaded)
        self._toolkit_type: Any = type(loaded.tools)
        if extend:
            self._toolkit_type = extend(self._toolkit_type)
        self._call_type = import_tau2("data_model.message").ToolCall

        self.database = loaded.tools.db
        """Shared by every session: read it, never change it."""
        toolkit = self._toolkit_type(self.database)
        # The order is fixed so that the prompt does not depend on the build.
        by_name = dict(sorted(toolkit.get_tools().items()))
        write = import_tau2("environment.toolkit").ToolType.WRITE
        self.policy = loaded.policy
        self.tools = [tool.openai_schema for tool in by_name.values()]
        self.writes = frozenset(name for name in by_name if toolkit.tool_type(name) == write)
        self.identity = {
            "name": f"tau2/{domain}",
            "build": tau2_build(),
            "data_sha256": hashlib.sha256(b"\0".join(data)).hexdigest(),
            "tools_sha256": fingerprint(self.tools),
        }

    def source_tasks(self) -> list[Any]:
        """The benchmark's own tasks, of all splits."""
        return list(self._module.get_tasks(None))

    def start(self, setup: Setup | None = None) -> Session:
        tables = {name: Overlay(table) for name, table in self.database}
        database = type(self.database).model_construct(**tables)
        world = self._environment_type(self._domain, self.policy, self._toolkit_type(database))
        return Tau2Session(world, list(tables.values()), self.writes, self._call_type)


class Tau2Session(Session):
    def __init__(
        self, world: Any, tables: list[Overlay], writes: frozenset[str], call_type: Any
    ) -> None:
        self._world = world
        self._tables = tables
        self._writes = writes
        self._call_type = call_type

    def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        if tool == "calculate" and too_costly(arguments.get("expression")):
            return ToolResult("Error: The expression is too large to evaluate", ok=False)
        for table in self._tables:
            table.writing = tool in self._writes
        call = self._call_type(id="", name=tool, arguments=dict(arguments), requestor="assistant")
        reply = self._world.get_response(call)
        return ToolResult(reply.content or "", ok=not reply.error)
