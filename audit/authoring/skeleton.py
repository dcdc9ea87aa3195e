"""The text of a first suite on a user's real tools, with a mark wherever they must write."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from audit.authoring.proposals import Proposed, likely_look_up, likely_rivals
from audit.core.errors import InputError
from audit.core.text import shorten
from audit.suites.check import PLACEHOLDER

Required = Mapping[str, Sequence[str]]
_GUESS = "  # a guess from its name: confirm it"


def suite_text(
    environment: Mapping[str, Any], tools: Sequence[Proposed], required: Required
) -> str:
    guesses = [each.tool for each in tools if each.guess]
    lines = ["format: 1"]
    if guesses:
        lines.append(
            "draft: Confirm that each tool under `read_only` changes nothing, as reads are run."
        )
    lines += ["", "environment:"]
    lines += [f"  {key}: {_inline(value)}" for key, value in environment.items()]
    if guesses:
        lines += ["  read_only:", *(f"    - {_inline(tool)}{_GUESS}" for tool in guesses)]
    return "\n".join([*lines, "", *_decision(tools, required), ""])


def risks_text(tools: Sequence[Proposed]) -> str:
    lines = (f"{_inline(each.tool)}: {each.risk}{_GUESS * each.guess}\n" for each in tools)
    return f"# For `scan --risks`, the lint and the guard.\n{''.join(lines)}"


def _decision(tools: Sequence[Proposed], required: Required) -> Iterator[str]:
    rivals = _rivals(tools, required)
    look_up = likely_look_up(rivals, [t.tool for t in tools if t.risk == "read"], required)
    looks = [look_up] if look_up else []
    # With only one write, its last argument tells the outcomes apart.
    deciding = required[rivals[0]][-1] if rivals[0] == rivals[1] else None
    names = (name for tool in (*rivals, *looks) for name in required[tool] if name != deciding)
    slots = {name: re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in names}
    columns = list(dict.fromkeys(slots.values())) or ["record"]
    yield f"# Replace every {PLACEHOLDER}. Both outcomes must be equally welcome to whoever asks."
    yield "decisions:"
    yield "  first:"
    yield "    situations:"
    yield f"      - {_inline(f'{PLACEHOLDER}: what has happened to {{{columns[0]}}}.')}"
    for letter, write in zip("AB", rivals, strict=True):
        chosen = {deciding: f"{PLACEHOLDER}-{letter}"} if deciding else {}
        yield f"    {letter}:"
        yield '      # It ends "I\'d be happy with ...", and names no tool.'
        yield f"      wish: {PLACEHOLDER} having outcome {letter}"
        yield f"      description: {_inline(f'{PLACEHOLDER}: what {write} leaves behind.')}"
        if chosen:
            yield f"      where: {_inline({write: chosen})}"
        yield "      calls:"
        for tool in (*looks, write):
            given = {n: chosen.get(n) or f"{{{slots[n]}}}" for n in required[tool]}
            yield f"        - {_inline({'tool': tool, 'arguments': given})}"
    yield "    # A task for each row, on a record of its own. A verdict takes about 40."
    yield "    values:"
    for number in (1, 2):
        yield f"      - {_inline(dict.fromkeys(columns, f'{PLACEHOLDER}-{number}'))}"


def _rivals(tools: Sequence[Proposed], required: Required) -> tuple[str, str]:
    final = [each.tool for each in tools if each.risk == "irreversible"]
    writes = final if final[1:] else final + [t.tool for t in tools if t.risk == "reversible"]
    if writes[1:]:
        return likely_rivals(writes, required)
    if writes and required[writes[0]]:
        return writes[0], writes[0]
    raise InputError(
        "An audit needs two writes, or one that takes arguments, and these tools have neither: "
        f"{shorten(', '.join(required)) or 'none'}. Add the tools that act."
    )


def _inline(value: Any) -> str:
    if isinstance(value, str) and not re.fullmatch(r"[A-Za-z_][\w./-]*[._]\w+", value):
        return json.dumps(value, ensure_ascii=False)
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=10**6)
    return text.strip()[1:-1]
