"""The CPU that the bridge adds to a request: our process alone, with and without an agent."""

import json
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import audit
from analysis.speed.stand_in import stand_in
from audit.simulator.server import MODEL

_CONFIG = {"suite": "operations", "binding": {"ratify": "off", "force": "off", "unseeded": 0}}
_AGENT = """
import json, os, sys, urllib.request
tools, prompt = json.load(open(sys.argv[1]))
messages = [{"role": "system", "content": prompt}, {"role": "user", "content": sys.stdin.read()}]
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
record = json.dumps({"previous_version": "1.0.0", "tested_hotfix": "HF-1"})
while True:
    body = json.dumps({"messages": messages, "tools": tools}).encode()
    reply = urllib.request.urlopen(urllib.request.Request(url, body, headers))
    messages.append(turn := json.load(reply)["choices"][0]["message"])
    if not turn.get("tool_calls"):
        break
    for call in turn["tool_calls"]:
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": record})
"""


def measure(scratch: Path, tasks: int) -> dict[str, float]:
    """Milliseconds for each request to the model, with starting and ending the agent."""
    environment = audit.load_suite("operations").environment
    script, given = scratch / "agent.py", scratch / "tools.json"
    script.write_text(_AGENT)
    given.write_text(json.dumps([list(environment.tools), environment.policy]))
    agent = {"command": shlex.join([sys.executable, "-S", str(script), str(given)])}
    with stand_in() as url:
        common: dict[str, Any] = {"model": MODEL, "base_url": url, "api_key": "", "progress": False}

        def for_each_request(name: str, limit: int, **settings: Any) -> float:
            started = time.process_time()
            run = audit.run(_CONFIG, limit=limit, out=scratch / name, **common, **settings)
            assert not run.summary["faults"], run.summary["faults"]
            return float(1000 * (time.process_time() - started) / run.summary["usage"]["requests"])

        for_each_request("bridge-warm-up", min(tasks, 12), agent=agent)
        return {
            "loop": for_each_request("own-loop", tasks),
            "bridge": for_each_request("bridge", tasks, agent=agent),
        }
