"""Checks of what comes back: the token limit, the schema and a forced choice."""

import json
from dataclasses import replace

from audit.endpoint.answers import filled
from audit.endpoint.doctor.contact import SYSTEM
from audit.endpoint.doctor.prober import CHOICE, SCHEMA, Prober
from audit.endpoint.failures import RequestError
from audit.endpoint.forms import Form
from audit.endpoint.prompt import Prompt, clock_tool
from audit.endpoint.replies import Reply

TINY_LIMIT = 16  # the least that some servers take
_COUNT = Prompt(
    [{"role": "user", "content": "Count from 1 to 60, and write out every number as a word."}],
    max_tokens=TINY_LIMIT,
)


class _Sum(Form):
    total: int


async def check_token_limit(prober: Prober) -> None:
    fields = [prober.endpoint.wire.token_field]
    if prober.endpoint.connection.api == "chat" and prober.may_change("token_field"):
        fields += [f for f in ("max_tokens", "max_completion_tokens") if f not in fields]
    for field in fields:
        prober.settle("token_field", field)
        reply = await prober.ask(_COUNT)
        if isinstance(reply, RequestError):
            continue
        if reply.fault and reply.fault.kind == "token_limit" and not _overran(reply):
            name = field if prober.endpoint.connection.api == "chat" else "max_output_tokens"
            return prober.note("token limit", "ok", f"{name} cuts a reply short.")
        if not _overran(reply):
            prober.settle("token_field", fields[0])
            return prober.note("token limit", "warning", "The reply was too short to test it.")
    prober.settle("token_field", fields[0])
    detail = f"A limit of {TINY_LIMIT} tokens did not cut a reply, so replies may run long."
    return prober.note("token limit", "warning", detail, "Set one on the server.")


def _overran(reply: Reply) -> bool:
    return (
        reply.usage.completion_tokens > 2 * TINY_LIMIT or len(reply.text.split()) > 2 * TINY_LIMIT
    )


async def check_schema(prober: Prober) -> None:
    schema = _Sum.model_json_schema()
    question = f"What is 2 + 3? Answer with one JSON object that fits: {json.dumps(schema)}"
    prompt = replace(
        _COUNT, messages=[SYSTEM, {"role": "user", "content": question}], max_tokens=None
    )
    reply = await prober.ask(replace(prompt, answer_schema=schema), SCHEMA)
    mode = prober.endpoint.wire.schema_mode
    if isinstance(reply, RequestError):
        detail = f"A question under a schema failed ({reply}), so such answers will be invalid."
        prober.note("schema", "warning", detail, "Set wire.schema_mode to prompt.")
    elif (found := filled(reply, _Sum)) is None:
        detail = f"In {mode} mode the answer did not fit its schema. Any that do not are invalid."
        prober.note("schema", "warning", detail)
    else:
        where = ", though the answer came as reasoning" if found.in_reasoning else ""
        prober.note("schema", "ok", f"Schema mode {mode} works{where}.")


async def check_choice(prober: Prober) -> None:
    """A probe requires a call and asks for logprobs, and does without either if it is refused."""
    question = [SYSTEM, {"role": "user", "content": "What time is it in Paris?"}]
    reply = await prober.ask(Prompt(question, clock_tool(), choose=True), CHOICE)
    if isinstance(reply, RequestError):
        detail = f"A request that requires a tool call failed ({reply})."
        prober.note("choice", "warning", detail, "Set wire.omit to [tool_choice, logprobs].")
    elif not reply.calls:
        detail = "The model made no call though one was required, so a probe may score little."
        prober.note("choice", "warning", detail)
    else:
        shown = "with" if reply.tokens else "without"
        prober.note("choice", "ok", f"A required call came back, {shown} logprobs.")
