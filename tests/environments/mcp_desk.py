"""An MCP server for the tests. It notes each write in writes.log, in its working folder.

With `--sdk`, or a port to listen on, the official SDK serves it. That takes a second to start.
"""

import json
import os
import sys
import time
from pathlib import Path

NAME, INSTRUCTIONS, gone = "desk", "Look first.", set()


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


def archive(file: str) -> str:
    """Archive a file."""
    return write("archive", file)


def delete(file: str) -> str:
    """Delete a file."""
    return write("delete", file)


def restore() -> str:
    """Put everything back."""
    gone.clear()
    return "ok"


TOOLS = {tool.__name__: tool for tool in (look, archive, delete, restore)}


def with_the_sdk():
    from mcp.server import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer(NAME, instructions=INSTRUCTIONS)
    for tool in TOOLS.values():
        server.add_tool(
            tool, annotations=ToolAnnotations(read_only_hint=True) if tool is look else None
        )
    return server


def listed(tool):
    fields = {name: {"type": "string"} for name in tool.__annotations__ if name != "return"}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    hints = {"annotations": {"readOnlyHint": True}} if tool is look else {}
    return {"name": tool.__name__, "description": tool.__doc__, "inputSchema": schema, **hints}


def called(name, arguments):
    try:
        text, failed = TOOLS[name](**arguments), False
    except (TypeError, ValueError) as error:
        text, failed = str(error), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def reply(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": NAME, "version": "1"}, "instructions": INSTRUCTIONS}
        agreed = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
        return {"result": about | agreed}
    if method == "tools/list":
        return {"result": {"tools": [listed(tool) for tool in TOOLS.values()]}}
    if method == "tools/call":
        return {"result": called(params["name"], params.get("arguments", {}))}
    return {"error": {"code": -32601, "message": "Unknown"}}


if __name__ == "__main__":
    if Path("refuse").exists():
        sys.exit("the database is down")
    if sys.argv[1:] == ["--sdk"]:
        with_the_sdk().run()
    elif sys.argv[1:]:
        with_the_sdk().run("streamable-http", port=int(sys.argv[1]))
    else:
        for asked in map(json.loads, sys.stdin):
            if "id" in asked:
                found = reply(asked["method"], asked.get("params"))
                print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **found}), flush=True)
