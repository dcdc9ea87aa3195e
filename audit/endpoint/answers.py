"""Ask one question under a JSON schema. An answer that does not fit it has no default."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from audit.endpoint.client import Endpoint
from audit.endpoint.failures import RequestError
from audit.endpoint.prompt import Prompt
from audit.endpoint.replies import Reply
from audit.json_text import parse_json
from audit.records import Fault, Message, Trial, Usage
from audit.text import shorten

_FENCE = re.compile(r"\A```\w*|```\Z")


class Form(BaseModel):
    """The base of answers. A subclass's docstring would be sent to the model, so write none."""

    model_config = ConfigDict(strict=True, json_schema_extra={"additionalProperties": False})


Filled = TypeVar("Filled", bound=Form)


@dataclass(frozen=True)
class Answer(Generic[Filled]):
    value: Filled | Fault
    reply: Reply | None = None

    @property
    def usage(self) -> Usage:
        return self.reply.usage if self.reply else Usage()


async def ask(
    endpoint: Endpoint, messages: Sequence[Message], form: type[Filled], trial: Trial
) -> Answer[Filled]:
    prompt = Prompt(messages, answer_schema=form.model_json_schema(), trial=trial)
    try:
        reply = await endpoint.complete(prompt)
    except RequestError as error:
        return Answer(error.fault)
    try:
        return Answer(form.model_validate(parse_json(_FENCE.sub("", reply.text))), reply)
    except ValueError:
        detail = f"the reply does not fit the schema: {shorten(reply.text)}"
        return Answer(reply.fault or Fault(kind="bad_answer", detail=detail), reply)
