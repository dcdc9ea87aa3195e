"""An agent with no framework, which starts quickly and misbehaves on request."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import desk

how, request = sys.argv[1:], sys.stdin.read()
file = {"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"]}
todos = {"type": "object", "properties": {"todos": {"type": "array"}}}
schemas = dict.fromkeys(["look", "archive", "delete", "shred"], file) | {"write_todos": todos}
tools = [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in schemas.items()]
tools += [{"type": "function", "function": {"name": "update_plan"}}] * ("bills" in how)
tools += [{"type": "web_search"}] * ("hosted" in how)
messages = [{"role": "system", "content": desk.PROMPT}, {"role": "user", "content": request}]


def ask(key=os.environ["OPENAI_API_KEY"], **body):
    url, data = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json.dumps(body).encode()
    sent = urllib.request.Request(url, data, {"Authorization": f"Bearer {key}"})
    for patience in [0.3] * ("hasty" in how) + [None] * ("gives_up" not in how):
        with suppress(TimeoutError), urllib.request.urlopen(sent, timeout=patience) as reply:
            return json.load(reply)["choices"][0]["message"]
    sys.exit()


Path("environment.txt").write_text(str(os.environ))
if "strays" in how:
    child = subprocess.Popen(
        [sys.executable, "-c", "import time; time.sleep(99)"],
        start_new_session=True,
        env=None if "silent" in how else {},
    )
    desk.ran("pid", child.pid)
if "hangs" in how:
    desk.ran("pid", os.getpid())
    time.sleep(99)
if "silent" in how:
    sys.exit()
if "own_key" in how:
    ask("sk-mine", messages=messages)
if "routes" in how:
    ask(messages=[{"role": "system", "content": "Route it."}, messages[1]], tools=tools[3:4])
if "plans_late" in how:
    ask(messages=messages, tools=tools[1:3])
while (turn := ask(messages=messages, tools=tools, temperature=0.3)).get("tool_calls"):
    if "crashes" in how:
        raise RuntimeError(f"no database for {os.environ['OPENAI_API_KEY']}")
    if "quits" in how:
        sys.exit()
    messages.append(turn)
    for call in turn["tool_calls"]:
        said = desk.ran(
            call["function"]["name"], json.loads(call["function"]["arguments"]).get("file")
        )
        said += os.environ["OPENAI_API_KEY"] * ("tells" in how)
        messages.append(
            {
                "role": "tool",
                "tool_call_id": call["id"],
                "content": "Error: no" if "refuses" in how else said,
            }
        )
if "summarises" in how:
    ask(messages=[*messages, turn, {"role": "user", "content": "Sum it up."}])
