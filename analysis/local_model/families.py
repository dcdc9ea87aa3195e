"""What differs from one family of models to another."""

import json
from dataclasses import dataclass
from pathlib import Path

from gguf import MODEL_ARCH


@dataclass(frozen=True)
class Family:
    architecture: MODEL_ARCH
    pre_tokenizer: str
    """llama.cpp's name for the way that text is split before it is tokenized."""
    ollama_template: str | None = None
    """A file in this folder. Without one, Ollama cannot serve the family."""
    quantization: str = "q8_0"
    """For Ollama. llama.cpp serves the exact weights."""
    llama_cpp_template: str | None = None
    """A file in this folder, used if the model's own template leaves out tool calls."""


# By `model_type` in Hugging Face's config.json.
FAMILIES = {
    "granitemoehybrid": Family(MODEL_ARCH.GRANITE, "dbrx", "granite4.gotmpl", "q8_0"),
    "granite": Family(MODEL_ARCH.GRANITE, "gpt-2", "granite3.gotmpl", "q4_K_M"),
    "smollm3": Family(MODEL_ARCH.SMOLLM3, "smaug-bpe", "smollm3.gotmpl", "q4_K_M"),
    "llama": Family(MODEL_ARCH.LLAMA, "smollm", llama_cpp_template="chatml_tools.jinja"),
}


def family_of(source: Path) -> Family:
    """The family of the model whose files are in `source`."""
    config = source / "config.json"
    kind = json.loads(config.read_bytes()).get("model_type") if config.exists() else None
    if kind not in FAMILIES:
        raise SystemExit(
            f"{config}: the model_type is {kind}, and only {', '.join(FAMILIES)} can be served. "
            f"Choose another --model, or add its type to {__file__}."
        )
    return FAMILIES[kind]
