"""A user's own tools, made safe to call hundreds of times."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import jsonschema

from audit.core.errors import AuditError, IncompleteRunError, InputError
from audit.core.json_text import fingerprint
from audit.core.schemas import MOST_TOOLS, inlined
from audit.core.secrets import Secrets, in_variables
from audit.core.text import shorten, suggestion
from audit.core.threads import OverdueError, within
from audit.environments.credentials import in_command
from audit.environments.protocol import (
    RECORDED,
    Environment,
    Session,
    Setup,
    ToolResult,
    schemas_by_tool,
)
from audit.environments.spec import OwnTools
from audit.environments.text_files import ends_like_a_file, text_or_file
from audit.environments.toolkit import ToolkitEnvironment

_NO_POLICY = "You are an assistant with tools. Use them to carry out the user's request."
_LEAST_START_SECONDS = 90


class Contained(Environment):
    """Records writes unless the suite says that they are harmless, and bounds every call."""

    blocking = True

    def __init__(self, inner: Environment, spec: OwnTools, folder: Path) -> None:
        self.inner, self.spec, self._folder = inner, spec, folder
        self.schemas = schemas_by_tool(inner)
        classed = [*spec.read_only, *spec.reversible, *spec.irreversible]
        resetters = [reset.tool for reset in spec.resets if reset.tool]
        for name in (*classed, *resetters):
            if name not in self.schemas:
                raise InputError(f"no tool is named '{name}'. {suggestion(name, self.schemas)}")
            if classed.count(name) > 1:
                raise InputError(f"'{name}' is listed twice. Give it one risk class.")
        if marked := sorted(n for n in inner.writes & {*spec.read_only} if self.is_a_function(n)):
            raise InputError(f"read_only: the toolkit marks '{marked[0]}' as a write. Change one.")
        # What resets is not the agent's to call.
        self.schemas = {name: each for name, each in self.schemas.items() if name not in resetters}
        if spec.tools:
            self.schemas = _chosen(self.schemas, spec.tools)
        if not self.schemas:
            raise InputError("it has no tools. Add some.")
        self.tools = [tool for tool in inner.tools if tool["function"]["name"] in self.schemas]
        self.policy = _own_policy(spec, folder) or inner.policy or _NO_POLICY
        writes = inner.writes - {*spec.read_only} | {*spec.reversible, *spec.irreversible}
        self.writes = writes.intersection(self.schemas)
        self.reversible = (inner.reversible | {*spec.reversible}) - {*spec.irreversible}
        self.checkpoints = inner.checkpoints - (self.writes - self.reversible)
        if spec.tools:
            self.reversible = self.reversible.intersection(self.schemas)
            self.checkpoints = self.checkpoints.intersection(self.schemas)
        self.cut: set[str] = set()
        self.exclusive = bool(spec.resets)
        self._require_each_reset(resetters)
        self._slow: set[str] = set()
        self._running: list[tuple[str, threading.Thread]] = []
        rules = [self.policy, sorted(self.writes), sorted(self.reversible), spec.max_result_chars]
        self.identity = {
            **inner.identity,
            "rules_sha256": fingerprint(rules),
            **({"writes": "carried out"} if spec.disposable else RECORDED),
            **({"chosen_sha256": fingerprint(sorted(self.schemas))} if spec.tools else {}),
        }

    def is_a_function(self, tool: str) -> bool:
        return isinstance(self.inner.owner(tool), ToolkitEnvironment)

    def _require_each_reset(self, resetters: list[str]) -> None:
        """A command may reset anything, but a tool resets only its own server."""
        if not resetters or len(resetters) < len(self.spec.resets):
            return
        reset = [self.inner.owner(name) for name in resetters]
        for name in sorted(self.writes):
            if not (self.is_a_function(name) or self.inner.owner(name) in reset):
                raise InputError(
                    f"reset: nothing resets the server of '{name}'. List a `tool:` of each "
                    "server under `reset:`, or a `command:`."
                )

    def losses(self) -> Iterator[str]:
        if len(self.tools) > MOST_TOOLS:
            yield (
                f"It has {len(self.tools)} tools, and many endpoints take at most {MOST_TOOLS}. "
                "Choose some with `tools: [names or globs]` under `environment:`."
            )
        if ends_like_a_file(self.policy):
            yield (
                f"The system prompt is just the words '{shorten(self.policy, 60)}'. If that is a "
                "file, put it beside the suite."
            )
        for name, schema in self.schemas.items():
            yield from (f"{name}: {lost}." for lost in inlined(schema).lost)
        left_out = tuple(f"{n}: " for n in schemas_by_tool(self.inner) if n not in self.schemas)
        yield from (loss for loss in self.inner.losses() if not loss.startswith(left_out))
        for name in sorted(self.cut):
            yield (
                f"{name}: a result was cut to {self.spec.max_result_chars:,} characters. Raise "
                "`max_result_chars` if the model needs the rest."
            )

    def gave_up_on(self, tool: str, thread: threading.Thread) -> None:
        if tool not in self._slow:
            logging.getLogger("audit").warning(
                f"Warning: {tool} gave no answer in {self.spec.timeout:g} s, and the agent was "
                "told so. If it is only slow, raise `timeout`."
            )
        self._slow.add(tool)
        if self.exclusive and tool in self.writes:
            self._running.append((tool, thread))

    def start(self, setup: Setup | None = None) -> Session:
        while self._running:
            tool, thread = self._running.pop()
            thread.join(max(self.spec.timeout, _LEAST_START_SECONDS))
            if thread.is_alive():
                raise IncompleteRunError(
                    f"A call of {tool} is still running, and could change the next rollout's "
                    "state. Fix the tool, and run again."
                )
        try:
            return within(max(self.spec.timeout, _LEAST_START_SECONDS), lambda: self._start(setup))
        except AuditError:
            raise
        except subprocess.TimeoutExpired:  # whose own words hold the whole command line
            raise IncompleteRunError(
                f"The environment could not be set up: its reset timed out after "
                f"{self.spec.timeout:g} s. Fix it or raise `timeout`, and run again."
            ) from None
        except (Exception, SystemExit) as error:  # noqa: BLE001 (the user's code)
            raise IncompleteRunError(
                f"The environment could not be set up ({type(error).__name__}: "
                f"{shorten(str(error))}). Fix its state or its `reset`, and run again."
            ) from None

    def _start(self, setup: Setup | None) -> Session:
        for reset in (each for each in self.spec.resets if each.command):
            program, *arguments = reset.command
            done = subprocess.run(
                [sys.executable if program == "python" else program, *arguments],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self.spec.timeout,
            )
            if done.returncode:
                last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                last = Secrets([*in_command(reset.command), *in_variables(os.environ)]).hide(last)
                raise RuntimeError(f"its reset exited with {done.returncode}: {last}")
        session = self.inner.start(setup)
        for reset in self.spec.resets:
            if reset.tool and not (result := session.call(reset.tool, reset.arguments)).ok:
                raise RuntimeError(f"its reset failed: {result.content}")
        return _Session(self, session)


def _own_policy(spec: OwnTools, folder: Path) -> str:
    try:
        return text_or_file(spec.policy or "", folder)
    except InputError as error:
        raise InputError(f"policy: {error}") from None


def _chosen(schemas: dict[str, Any], patterns: tuple[str, ...]) -> dict[str, Any]:
    chosen: set[str] = set()
    for pattern in patterns:
        found = [name for name in schemas if name == pattern or fnmatchcase(name, pattern)]
        if not found:
            raise InputError(f"tools: none matches '{pattern}'. {suggestion(pattern, schemas)}")
        chosen.update(found)
    return {name: schema for name, schema in schemas.items() if name in chosen}


class _Session(Session):
    def __init__(self, environment: Contained, inner: Session) -> None:
        self._environment, self._spec = environment, environment.spec
        self.inner = inner

    def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        environment, spec = self._environment, self._spec
        if tool not in environment.schemas:
            return ToolResult(f"Error: There is no tool named {shorten(tool, 80)}", ok=False)
        if tool in environment.writes and not spec.disposable:
            problem = schema_problem(environment.schemas[tool], arguments)
            return ToolResult(f"Error: {problem}" if problem else "Done.", ok=not problem)
        if not environment.is_a_function(tool):  # a connection keeps the time, and must recover
            content, ok = self.inner.call(tool, arguments)
        else:
            try:
                content, ok = within(spec.timeout, lambda: self.inner.call(tool, arguments))
            except OverdueError as error:
                environment.gave_up_on(tool, error.thread)
                return ToolResult(f"Error: The tool gave no answer in {spec.timeout:g} s", ok=False)
        kept = content[: spec.max_result_chars].encode(errors="replace").decode()
        if cut := len(content) - len(kept):
            environment.cut.add(tool)
        return ToolResult(kept + (f"\n[{cut:,} more characters were cut]" if cut else ""), ok)

    def end_state(self) -> dict[str, float] | None:
        return self.inner.end_state() if self._spec.disposable else None

    def close(self) -> None:
        self.inner.close()


def schema_problem(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> str | None:
    error = _worst_error(schema, dict(arguments))
    if error is None:
        return None
    return shorten(
        ": ".join(filter(None, [".".join(map(str, error.absolute_path)), error.message]))
    )


def _worst_error(schema: Mapping[str, Any], arguments: dict[str, Any]) -> Any:
    """None also if the schema cannot be applied, since it then forbids nothing."""
    from referencing import Registry

    declared = jsonschema.validators.validator_for(
        {"$schema": str(schema.get("$schema"))}, jsonschema.Draft202012Validator
    )
    # A schema may be of draft 7 without saying so, as with a list under `items`.
    for draft in (declared, jsonschema.Draft7Validator):
        with suppress(Exception):
            # An empty registry, or a `$ref` to a URL would be fetched.
            errors = draft(schema, registry=Registry()).iter_errors(arguments)
            return jsonschema.exceptions.best_match(errors)
    return None
