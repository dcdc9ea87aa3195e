"""The chat template that each server is given for a model."""

import json
import re
from pathlib import Path

import jinja2

from analysis.local_model.families import family_of

HERE = Path(__file__).parent


def own_template(source: Path) -> str:
    """The Jinja template that comes with the model."""
    if (file := source / "chat_template.jinja").exists():
        return file.read_text(encoding="utf-8")
    return str(json.loads((source / "tokenizer_config.json").read_bytes()).get("chat_template", ""))


def llama_cpp_template(source: Path) -> str:
    """A Jinja template that shows the model its tools and its past calls."""
    if "tool_calls" in (own := own_template(source)):
        return own
    if name := family_of(source).llama_cpp_template:
        return (HERE / name).read_text(encoding="utf-8")
    raise SystemExit("This model's own template leaves out tool calls. Use --server ollama.")


def ollama_template(source: Path) -> str:
    """Our Go template for the model, with the model's own wording filled in.

    `OWN[some words]` stands for the shortest string in the model's template that has those words.
    It is pasted in as text, so a `{{-` right after it trims its end.
    """
    name = family_of(source).ollama_template
    if name is None:
        raise SystemExit("There is no Ollama template for this model. Use --server llama.cpp.")
    tokens = jinja2.Environment().lexer.tokenize(own_template(source))
    strings = [token.value for token in tokens if token.type == "string"]

    def own_text(placeholder: re.Match[str]) -> str:
        found = [text for text in strings if placeholder[1] in text]
        if not found:
            raise SystemExit(
                f"The chat template in {source} lacks {placeholder[1]!r}, so {name} does not "
                "fit it. Choose another --model, or use --server llama.cpp."
            )
        return min(found, key=len)

    return re.sub(r"OWN\[(.+?)\]", own_text, (HERE / name).read_text(encoding="utf-8"))
