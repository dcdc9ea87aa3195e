"""Ask one question under a JSON schema. An answer that does not fit it has no default."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from audit.core.json_text import parse_json
from audit.core.records import Fault, Message
from audit.core.text import shorten
from audit.endpoint.conversation import Conversation
from audit.endpoint.failures import RequestError
from audit.endpoint.forms import Form
from audit.endpoint.prompt import Prompt
from audit.endpoint.replies import Reply

_FENCE = re.compile(r"\A```\w*|```\Z")


Filled = TypeVar("Filled", bound=Form)


@dataclass(frozen=True)
class Found(Generic[Filled]):
    value: Filled
    in_reasoning: bool


@dataclass(frozen=True)
class Answer(Generic[Filled]):
    value: Filled | Fault
    reply: Reply | None = None


def filled(reply: Reply, form: type[Filled]) -> Found[Filled] | None:
    """Some servers deliver a schema's output as reasoning. It counts only if all of that fits."""
    text = reply.text or reply.reasoning.strip()
    try:
        return Found(form.model_validate(parse_json(_FENCE.sub("", text))), not reply.text)
    except ValueError:
        return None


async def ask(
    talk: Conversation, messages: Sequence[Message], form: type[Filled]
) -> Answer[Filled]:
    try:
        prompt = Prompt(messages, answer_schema=form.model_json_schema())
        reply = await talk.complete(prompt, usable=lambda each: filled(each, form))
    except RequestError as error:
        return Answer(error.fault)
    if (found := filled(reply, form)) is None:
        detail = f"the reply does not fit the schema: {shorten(reply.text)}"
        return Answer(reply.fault or Fault(kind="bad_answer", detail=detail), reply)
    if found.in_reasoning:
        talk.repairs["answer_in_reasoning"] += 1
    return Answer(found.value, reply)
