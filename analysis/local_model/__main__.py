"""Fetch a model, serve it, and audit it. Further arguments go to `plan-audit run`."""

import argparse
import os
import subprocess
import sys

from analysis.local_model.servers import DEFAULT_MODEL, SERVERS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a Hugging Face name")
    parser.add_argument("--server", choices=SERVERS, default="llama.cpp")
    parser.add_argument("--config", default="small-model")
    parser.add_argument("--doctor", action="store_true", help="only check the server")
    chosen, rest = parser.parse_known_args()
    environment = {name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"}
    with SERVERS[chosen.server](chosen.model) as url:
        command = "doctor" if chosen.doctor else "run"
        run = [command, chosen.config, "--model", chosen.model, "--base-url", url, *rest]
        return subprocess.call([sys.executable, "-m", "audit", *run], env=environment)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
