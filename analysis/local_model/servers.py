"""Start a third-party server on loopback, with a model fetched by name."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from analysis.local_model.convert import fetch, write_gguf

HERE = Path(__file__).parent
CACHE = HERE.parent.parent / ".cache" / "local-model"
GRANITE, SMOLLM = "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-135M-Instruct"
STARTUP_SECONDS = 120
CONTEXT = 16384


@contextmanager
def llama_cpp(
    model: str,
    own_template: bool = False,
    layers: int | None = None,
    flags: Sequence[str] = (),
    build: int = 9222,
) -> Iterator[str]:
    """Gives the base URL."""
    program, port = _program("llama-server", f"llama.cpp={build}=cpu*"), _free_port()
    source = fetch(model)
    template = source / "chat_template.jinja"
    if own_template and not template.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        template, stored = CACHE / "own_template.jinja", source / "tokenizer_config.json"
        template.write_text(json.loads(stored.read_bytes())["chat_template"], encoding="utf-8")
    elif not template.exists():  # SmolLM2's own leaves the tools out of the prompt, without a word
        template = HERE / "chatml_tools.jinja"
    weights = _weights(model, "f32", layers)
    command = [program, "--model", str(weights), "--alias", model, "--port", str(port), *flags]
    command += ["--jinja", "--chat-template-file", str(template), "--ctx-size", str(CONTEXT)]
    command += ["--parallel", "1", "--flash-attn", "off", "--host", "127.0.0.1"]
    # conda-forge's build has no vector instructions, and is slow at anything but float32.
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32"]
    with _running(command, dict(os.environ), f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(model: str, context: int = CONTEXT) -> Iterator[str]:
    """Gives the base URL. Only Granite 4's chat format is known here."""
    program, host = _program("ollama", "ollama=0.24.0=cpu*"), f"127.0.0.1:{_free_port()}"
    home = CACHE / "ollama-home"
    home.mkdir(parents=True, exist_ok=True)
    recipe = home / "Modelfile"
    template, weights = _granite_template(model), _weights(model, "bf16")
    # Its threads wait for each other, so on a busy machine one is many times quicker than two.
    count = os.environ.get("PLAN_AUDIT_THREADS")
    threads = f"PARAMETER num_thread {int(count)}" if count else ""
    recipe.write_text(f'FROM {weights}\nTEMPLATE """{template}"""\n{threads}\n', encoding="utf-8")
    environment = os.environ | {
        "HOME": str(home),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_FLASH_ATTENTION": "0",  # quicker on a CPU
        "OLLAMA_CONTEXT_LENGTH": str(context),  # the default silently drops the oldest turns
    }
    with _running([program, "serve"], environment, f"http://{host}/api/version"):
        create = [program, "create", model, "--file", str(recipe), "--quantize", "q8_0"]
        created = subprocess.run(create, env=environment, capture_output=True, text=True)
        if created.returncode:
            raise SystemExit(f"Ollama could not load {model}: {created.stderr.splitlines()[-1]}")
        yield f"http://{host}/v1"


SERVERS: dict[str, Callable[[str], AbstractContextManager[str]]] = {
    "llama.cpp": llama_cpp,
    "llama.cpp-own-template": partial(llama_cpp, own_template=True),
    # Later builds let a model talk before a required call, and a small one never gets to it.
    "llama.cpp-8646": partial(llama_cpp, build=8646),
    "ollama": ollama,
    "ollama-default-context": partial(ollama, context=4096),
}


def _granite_template(model: str) -> str:
    own = fetch(model) / "chat_template.jinja"
    jinja = own.read_text(encoding="utf-8") if own.exists() else ""
    template = (HERE / "granite_tools.gotmpl").read_text(encoding="utf-8")
    for part in ("prefix", "suffix"):
        found = re.search(rf"set tools_system_message_{part} = '(.*?)'", jinja)
        if found is None:
            raise SystemExit(f"{model} is not a Granite 4 model. Serve it with llama.cpp.")
        text = found[1].encode().decode("unicode_escape")
        template = template.replace(f"TOOLS_{part.upper()}", text)
    return template


def _weights(model: str, precision: str, layers: int | None = None) -> Path:
    path = CACHE / f"{model.replace('/', '--')}.{precision}.{layers or 'whole'}.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        write_gguf(fetch(model), path, precision, layers)
    return path


def _program(name: str, conda_package: str) -> str:
    """The program from PATH, or else from conda-forge."""
    prefix = CACHE / "-".join(conda_package.split("=")[:2])
    if found := shutil.which(name) or shutil.which(name, path=prefix / "bin"):
        return found
    installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if installer is None:
        raise SystemExit(f"Put {name} on PATH, or install micromamba so that it can be fetched.")
    command = [installer, "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge"]
    subprocess.run([*command, conda_package], check=True)
    return str(prefix / "bin" / name)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _running(command: list[str], environment: dict[str, str], ready_url: str) -> Iterator[None]:
    log = CACHE / f"{Path(command[0]).name}.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while not _answers(ready_url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"The server did not start. Its log is {log}.")
            time.sleep(0.2)
        yield
    finally:
        server.terminate()
        try:
            server.wait(10)
        except subprocess.TimeoutExpired:
            server.kill()


def _answers(url: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2).close()
    except OSError:
        return False
    return True
