"""The shape of an answer under a JSON schema."""

from pydantic import BaseModel, ConfigDict


class Form(BaseModel):
    """The base of answers. A subclass's docstring would be sent to the model, so write none."""

    model_config = ConfigDict(strict=True, json_schema_extra={"additionalProperties": False})
