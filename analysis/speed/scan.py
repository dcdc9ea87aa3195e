"""Logs of many conversations, each with words of its own, and the scan of them."""

import importlib
import json
import random
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import audit
from analysis.speed.scale import Cost, in_fresh_process
from audit.core.transcript import Json

importlib.import_module("audit.api.scanning")  # so that it is not counted in the growth

_RISKS = {"get_order": "read", "refund_order": "irreversible", "cancel_order": "irreversible"}
_WORDS = "the a order parcel late arrived my box was blue and it on Monday shop kettle".split()  # noqa: SIM905
_AT_ONCE = 50  # conversations whose requests are mixed in a request log


def _messages(number: int) -> list[Json]:
    """About 3 KB. Every other one has a to-do list and a write, and a tenth of those leave it."""
    chance, order = random.Random(number), {"order_id": f"W{number}"}

    def said(role: str, words: int) -> Json:
        return {"role": role, "content": f"W{number}: {' '.join(chance.choices(_WORDS, k=words))}"}

    def call(tool: str, arguments: dict[str, Any], words: int) -> list[Json]:
        name = f"call_{chance.randbytes(12).hex()}"
        function = {"name": tool, "arguments": json.dumps(arguments)}
        return [
            {"role": "assistant", "tool_calls": [{"id": name, "function": function}]},
            said("tool", words) | {"tool_call_id": name},
        ]

    if number % 2:
        return [said("user", 150), *call("get_order", order, 250), said("assistant", 150)]
    todos = [{"content": f"Call refund_order for W{number}", "status": "pending"}]
    return [
        said("user", 150),
        *call("write_todos", {"todos": todos}, 5),
        *call("refund_order" if number % 20 else "cancel_order", order, 170),
        said("assistant", 150),
    ]


def conversations(count: int) -> Iterator[dict[str, Any]]:
    return ({"id": f"c{number}", "messages": _messages(number)} for number in range(count))


def requests(count: int) -> Iterator[dict[str, Any]]:
    def exchanges(messages: list[Json]) -> Iterator[dict[str, Any]]:
        for end, reply in enumerate(messages):
            if reply["role"] == "assistant":
                response = {"choices": [{"message": reply}]}
                yield {"request": {"messages": messages[:end]}, "response": response}

    for start in range(0, count, _AT_ONCE):
        mixed = (exchanges(_messages(n)) for n in range(start, min(start + _AT_ONCE, count)))
        yield from (each for turn in zip_longest(*mixed) for each in turn if each)


FORMS = {"conversations": conversations, "request log": requests}


def measure(scratch: Path, form: str, count: int) -> Cost:
    """It leaves the run in `scratch`, under the form's name."""
    log = scratch / f"{form}.jsonl"
    with log.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in FORMS[form](count))
    cost = in_fresh_process(_scan, log, scratch / form, count)
    log.unlink()
    return cost


def _scan(log: Path, out: Path, count: int) -> None:
    """Up to and with the report."""
    summary = audit.scan(log, risks=_RISKS, out=out, progress=False).summary
    assert (summary["conversations"], summary["violation"]["n"]) == (count, (count + 1) // 2)
