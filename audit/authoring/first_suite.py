"""Start a suite from a user's MCP servers, toolkit or agent."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from audit.authoring.proposals import proposed_classes
from audit.authoring.skeleton import risks_text, suite_text
from audit.core.errors import InputError
from audit.core.text import user_path
from audit.core.yaml_files import validate
from audit.environments.definitions import Definitions
from audit.environments.own_tools import Part, announce, joined, open_parts
from audit.environments.protocol import parameters_by_tool, schemas_by_tool
from audit.environments.spec import OwnTools
from audit.suites.writing import require_new, write_new


class _Found(NamedTuple):
    environment: dict[str, Any]
    """The suite's section."""
    parts: list[Part]
    files: dict[str, str]


def from_tools(
    folder: Path,
    mcp: Sequence[str],
    toolkit: str | None,
    variables: Sequence[str],
    token_env: str | None,
) -> dict[str, Any]:
    require_new(folder, ["suite.yaml", "risks.yaml"])
    servers = [_server(each, variables, token_env) for each in mcp]
    if token_env and sum("url" in each for each in servers) != 1:
        raise InputError("--token-env is for one --mcp URL. Add others to the suite afterwards.")
    own = validate(OwnTools, {"toolkit": toolkit, "mcp": servers}, lambda place: "--mcp")
    announce("tasks init", own)
    parts = list(_without_clashes(list(open_parts(own, Path.cwd()))))
    back = Path(os.path.relpath(Path.cwd(), folder.resolve()))
    for server, part in zip(servers, parts[bool(toolkit) :], strict=True):
        if "command" in server and back != Path():  # where it was typed, and has just worked
            server["cwd"] = back.as_posix()
        if part.prefix:
            server["prefix"] = part.prefix
    section: dict[str, Any] = {}
    if toolkit:
        is_a_file = re.search(r"\.py(:\w+)?$", toolkit)
        section["toolkit"] = (back / user_path(toolkit)).as_posix() if is_a_file else toolkit
    if servers:
        section["mcp"] = servers if servers[1:] else servers[0]
    return _written(folder, _Found(section, parts, {}))


def from_agent(folder: Path, command: str | None, function: str | None) -> dict[str, Any]:
    from audit.agents.bridge.discovery import offered_by

    require_new(folder, ["suite.yaml", "risks.yaml", "tools.json", "prompt.md"])
    offered = offered_by(command, function)
    section = {"definitions": "tools.json"}
    files = {"tools.json": json.dumps(offered.tools, indent=2) + "\n"}
    if offered.prompt.strip():
        section["policy"] = "prompt.md"
        files["prompt.md"] = offered.prompt.strip() + "\n"
    part = Part("the agent", Definitions(offered.tools, "the agent's tools"))
    return _written(folder, _Found(section, [part], files))


def _server(given: str, variables: Sequence[str], token_env: str | None) -> dict[str, Any]:
    if re.match(r"\w+://", given):
        return {"url": given, **({"token_env": token_env} if token_env else {})}
    try:
        return {"command": shlex.split(given), **({"env": list(variables)} if variables else {})}
    except ValueError as error:
        raise InputError(
            f"--mcp: the command cannot be read ({error}). Check its quotes."
        ) from None


def _without_clashes(parts: Sequence[Part]) -> Iterator[Part]:
    taken: set[str] = set()
    for part in parts:
        names = schemas_by_tool(part.environment)
        if taken.intersection(names):
            part = part._replace(prefix=f"{part.label.replace(' ', '')}__")
        taken.update(part.named(names))
        yield part


def _written(folder: Path, found: _Found) -> dict[str, Any]:
    tools = [each for part in found.parts for each in proposed_classes(part)]
    suite = suite_text(found.environment, tools, parameters_by_tool(joined(found.parts)))
    files = {"suite.yaml": suite, "risks.yaml": risks_text(tools), **found.files}
    return {
        "files": list(map(str, write_new(folder, files))),
        "tools": [each._asdict() for each in tools],
    }
