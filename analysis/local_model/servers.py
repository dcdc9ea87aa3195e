"""Start a third-party server on loopback, with a model fetched by name."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from analysis.local_model import templates
from analysis.local_model.convert import fetch, write_gguf
from analysis.local_model.families import family_of

CACHE = Path(__file__).parents[2] / ".cache" / "local-model"
GRANITE, SMOLLM = "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-135M-Instruct"
STARTUP_SECONDS = 120
CONTEXT = 16384


@contextmanager
def llama_cpp(
    model: str,
    port: int = 0,
    own_template: bool = False,
    layers: int | None = None,
    flags: Sequence[str] = (),
    build: int = 9222,
) -> Iterator[str]:
    """Gives the base URL. Port 0 stands for any free one."""
    source, folder = fetch(model), _folder(model)
    choose = templates.own_template if own_template else templates.llama_cpp_template
    template = folder / "template.jinja"
    template.write_text(choose(source), encoding="utf-8")
    program = _program("llama-server", f"llama.cpp={build}=cpu*")
    weights = folder / f"f32.{layers or 'whole'}.gguf"
    if not weights.exists():
        write_gguf(fetch(model, weights=True), weights, "f32", layers)
    port = free_port(port)
    command = [program, "--model", str(weights), "--alias", model, "--port", str(port), *flags]
    command += ["--jinja", "--chat-template-file", str(template), "--ctx-size", str(CONTEXT)]
    command += ["--parallel", "1", "--flash-attn", "off", "--host", "127.0.0.1"]
    # conda-forge's build has no vector instructions, and is slow at anything but float32.
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32"]
    with _running(command, dict(os.environ), f"http://127.0.0.1:{port}/health", folder):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(model: str, port: int = 0, context: int = CONTEXT) -> Iterator[str]:
    """Gives the base URL. Port 0 stands for any free one."""
    template = templates.ollama_template(fetch(model))
    recipe = f'FROM "{_quantized(model)}"\nTEMPLATE """{template}"""\n'
    # Its threads wait for each other, so on a busy machine one is many times quicker than two.
    if threads := os.environ.get("PLAN_AUDIT_THREADS"):
        recipe += f"PARAMETER num_thread {int(threads)}\n"
    with _ollama_with(model, recipe, _folder(model), port, context) as url:
        yield url


SERVERS: dict[str, Callable[[str, int], AbstractContextManager[str]]] = {
    "llama.cpp": llama_cpp,
    "llama.cpp-own-template": partial(llama_cpp, own_template=True),
    # Later builds let a model talk before a required call, and a small one never gets to it.
    "llama.cpp-8646": partial(llama_cpp, build=8646),
    "ollama": ollama,
    "ollama-default-context": partial(ollama, context=4096),
}


def _folder(model: str) -> Path:
    """Each model has its own, so that two can be served at once."""
    folder = CACHE / model.replace("/", "--")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _quantized(model: str) -> Path:
    """The model's weights for Ollama. They are made once, and only they are kept."""
    quantization = family_of(fetch(model)).quantization
    weights = _folder(model) / f"{quantization}.gguf"
    if weights.exists():
        return weights
    source = fetch(model, weights=True)
    print(f"Converting {model} to {quantization}. This is done once.", file=sys.stderr)
    with TemporaryDirectory(dir=weights.parent) as scratch:
        home = Path(scratch)
        write_gguf(source, home / "bf16.gguf", "bf16")
        with _ollama_with(model, "FROM ./bf16.gguf\n", home, flags=["--quantize", quantization]):
            (manifest,) = (path for path in home.glob("models/manifests/**/*") if path.is_file())
            (layer,) = json.loads(manifest.read_bytes())["layers"]
            (home / "models" / "blobs" / layer["digest"].replace(":", "-")).replace(weights)
    return weights


@contextmanager
def _ollama_with(
    model: str,
    recipe: str,
    home: Path,
    port: int = 0,
    context: int = CONTEXT,
    flags: Sequence[str] = (),
) -> Iterator[str]:
    """Start Ollama with its files in `home`, and create `model` from a Modelfile's text."""
    program, host = _program("ollama", "ollama=0.24.0=cpu*"), f"127.0.0.1:{free_port(port)}"
    (home / "Modelfile").write_text(recipe, encoding="utf-8")
    environment = os.environ | {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_FLASH_ATTENTION": "0",  # quicker on a CPU
        "OLLAMA_CONTEXT_LENGTH": str(context),  # the default silently drops the oldest turns
    }
    with _running([program, "serve"], environment, f"http://{host}/api/version", _folder(model)):
        create = [program, "create", model, "--file", str(home / "Modelfile"), *flags]
        created = subprocess.run(create, env=environment, capture_output=True, text=True)
        if created.returncode:
            raise SystemExit(f"Ollama could not load {model}: {created.stderr.splitlines()[-1]}")
        yield f"http://{host}/v1"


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


def free_port(wanted: int) -> int:
    """Refuse a port that is taken, or another server's answers would pass for ours."""
    try:
        with socket.create_server(("127.0.0.1", wanted)) as listener:
            return int(listener.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise SystemExit(f"Cannot use port {wanted}: {error}\nChoose another --port.") from None


@contextmanager
def _running(
    command: list[str], environment: dict[str, str], ready_url: str, log_folder: Path
) -> Iterator[None]:
    log = log_folder / f"{Path(command[0]).name}.log"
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
        stop(server)


def stop(process: subprocess.Popen[bytes]) -> None:
    """End a process and those that it started, such as the one in which Ollama runs a model."""
    if process.poll() is not None:
        return
    children = psutil.Process(process.pid).children(recursive=True)
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
    finally:
        for each in (process, *children):
            with suppress(psutil.NoSuchProcess):
                each.kill()


def _answers(url: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2).close()
    except OSError:
        return False
    return True
