"""A real MCP server whose `look` gives back the result that its argument spells out."""

import json
import os

from mcp.server import MCPServer
from mcp.types import CallToolResult, ToolAnnotations

server = MCPServer("shapes")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def look(file: str) -> CallToolResult:
    """Look at a file."""
    return CallToolResult.model_validate(json.loads(os.path.expandvars(file)))


@server.resource("notes://today")
def today() -> str:
    return "Buy milk."


def write(file: str) -> str:
    """Change a file."""
    return "ok"


for name in ("archive", "delete", "files.move", "very_" * 14 + "long"):
    server.tool(name=name)(write)
for number in range(int(os.environ.get("MORE_TOOLS", 0))):
    server.tool(name=f"extra_{number}")(write)

if __name__ == "__main__":
    server.run()
