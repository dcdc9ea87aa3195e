"""Fetch a model, serve it, and audit it. Further arguments go to `plan-audit run`."""

import argparse
import os
import subprocess
import sys

from analysis.local_model.servers import SERVERS

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a Hugging Face name")
    parser.add_argument("--server", choices=SERVERS, default="llama.cpp")
    parser.add_argument("--config", default="small-model")
    chosen, rest = parser.parse_known_args()
    environment = {name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"}
    with SERVERS[chosen.server](chosen.model) as url:
        run = ["run", chosen.config, "--model", chosen.model, "--base-url", url, *rest]
        return subprocess.call([sys.executable, "-m", "audit", *run], env=environment)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
