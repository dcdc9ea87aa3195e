"""Fetch a model, serve it, and audit it. Further arguments go to `plan-audit run`."""

import argparse
import os
import subprocess
import sys

from analysis.local_model.servers import GRANITE, SERVERS, SMOLLM


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", help="a Hugging Face name. Default: by the server")
    parser.add_argument("--server", choices=SERVERS, default="ollama")
    parser.add_argument("--config", help="Default: by the server")
    parser.add_argument("--doctor", action="store_true", help="only check the server")
    chosen, rest = parser.parse_known_args()
    # Only Ollama's build is quick enough for a model that can finish a task.
    is_quick = chosen.server.startswith("ollama")
    model, config = (GRANITE, "small-audit") if is_quick else (SMOLLM, "small-model")
    model, config = chosen.model or model, chosen.config or config
    environment = {name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"}
    with SERVERS[chosen.server](model) as url:
        command = "doctor" if chosen.doctor else "run"
        run = [command, config, "--model", model, "--base-url", url, *rest]
        return subprocess.call([sys.executable, "-m", "audit", *run], env=environment)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
