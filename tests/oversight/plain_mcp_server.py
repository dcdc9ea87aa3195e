"""An MCP server with no SDK. It keeps each line that it gets, and sends what `say` gives it."""

import json
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"db": {"type": "string"}}}
GET = {"name": "get_db", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}
DROP = {"name": "drop_db", "inputSchema": SCHEMA}


def result(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        return {"tools": [DROP]} if params.get("cursor") else {"tools": [GET], "nextCursor": "2"}
    if method != "tools/call":
        return None
    db = params["arguments"]["db"]
    if db == "which" and "inputResponses" not in params:
        return {"resultType": "input_required", "requestState": "s"}
    with Path("done.txt").open("a") as file:
        file.write(f"{params['name'].removesuffix('_db')} {db}\n")
    return {"content": [{"type": "text", "text": "ok"}], "isError": db == "broken"}


for line in sys.stdin.buffer:
    with Path("received.txt").open("ab") as received:
        received.write(line)
    message = json.loads(line)
    method, params = message.get("method"), message.get("params") or {}
    if method == "say":
        print(params["line"], flush=True)
    elif method == "exit":
        sys.exit(print("Leaving.", file=sys.stderr) or 7)
    elif method not in (None, "wait") and "id" in message:
        found = result(method, params)
        reply = {"result": found} if found else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
