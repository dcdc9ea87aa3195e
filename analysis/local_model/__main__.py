"""Fetch a model, serve it, and audit it. Further arguments go to `plan-audit run`."""

import argparse
import os
import signal
import subprocess
import sys

from analysis.local_model.servers import CACHE, GRANITE, SERVERS, SMOLLM, free_port, stop


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", help="a Hugging Face name. Default: by the server")
    parser.add_argument("--server", choices=SERVERS, default="ollama")
    parser.add_argument("--config", help="Default: by the server")
    parser.add_argument("--port", type=int, default=0, help="Default: any free one")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--doctor", action="store_true", help="only check the server")
    instead.add_argument(
        "--serve", action="store_true", help="only print the base URL, and serve until stopped"
    )
    chosen, rest = parser.parse_known_args()
    if chosen.serve and (rest or chosen.config):
        parser.error(f"--serve audits nothing, so leave out {' '.join(rest) or '--config'}")
    free_port(chosen.port)  # before a long download
    # Only Ollama's build is quick enough for a model that can finish a task.
    is_quick = chosen.server.startswith("ollama")
    model, config = (GRANITE, "small-audit") if is_quick else (SMOLLM, "small-model")
    model, config = chosen.model or model, chosen.config or config
    environment = {name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"}
    with SERVERS[chosen.server](model, chosen.port) as url:
        if chosen.serve:
            print(f"Serving {model}. Ctrl-C stops it.", file=sys.stderr)
            print(url, flush=True)
            os.wait()  # The server is the only child.
            raise SystemExit(f"The server stopped by itself. Its log is under {CACHE}.")
        command = "doctor" if chosen.doctor else "run"
        run = [command, config, "--model", model, "--base-url", url, *rest]
        audit = subprocess.Popen([sys.executable, "-m", "audit", *run], env=environment)
        try:
            return audit.wait()
        finally:
            stop(audit)


if __name__ == "__main__":
    # By default these end Python at once, which would leave the server running.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:  # nohup ignores SIGHUP
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
