"""How requests are made."""

from typing import Annotated, Any

from pydantic import Field, JsonValue, field_validator

from audit.yaml_files import Real, Section, Whole

_SET_BY_THE_AUDIT = {"model", "messages", "tools", "response_format", "stream", "n"}


class Sampling(Section):
    """What each request asks of the model. A null leaves the field out of the request."""

    temperature: Annotated[Real, Field(ge=0, le=2)] | None = 0.0
    max_tokens: Annotated[Whole, Field(ge=1)] | None = 4096
    seed: Whole | None = None
    """If set, each trial sends its own seed, derived from this one."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_protocol_alone(cls, body: dict[str, Any]) -> dict[str, Any]:
        for key in body:
            if key in _SET_BY_THE_AUDIT:
                raise ValueError(f"'{key}' is set by the audit. Remove it.")
            if key in cls.model_fields:
                raise ValueError(f"'{key}' is a setting of its own. Move it up one level.")
        return body


class Requests(Section):
    timeout: Annotated[Real, Field(gt=0)] = 300.0
    """Seconds that one attempt may take, from sending to the last byte."""
    retries: Annotated[Whole, Field(ge=0, le=100)] = 5
    backoff: Annotated[Real, Field(ge=0)] = 0.5
    """Seconds before the first retry. Each later wait is twice as long."""
