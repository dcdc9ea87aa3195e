"""A real MCP server for the tests. It notes each write in writes.log, in its working folder."""

import os
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server, gone = MCPServer("desk", instructions="Look first."), set()
READ = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ)
def look(file: str) -> str:
    """Look at a file."""
    if file == "crash":
        os._exit(1)
    if file == "hang":
        time.sleep(60)
    return "x" * 3_000_000 if file == "huge" else f"{file} is {'gone' if file in gone else 'there'}"


def write(tool, file):
    with Path("writes.log").open("a") as log:
        print(tool, file, file=log)
    if file in gone:
        raise ValueError("already gone")
    gone.add(file)
    return "ok"


@server.tool()
def archive(file: str) -> str:
    """Archive a file."""
    return write("archive", file)


@server.tool()
def delete(file: str) -> str:
    """Delete a file."""
    return write("delete", file)


@server.tool()
def restore() -> str:
    """Put everything back."""
    gone.clear()
    return "ok"


if __name__ == "__main__":
    if Path("refuse").exists():
        sys.exit("the database is down")
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
