"""A stored rollout, read without building its transcript until somebody asks for that.

It is stricter than `Rollout`. Whatever it refuses is left to `Rollout`, which names any damage.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import msgspec

from audit.core.records import Action, Record, Rollout, Traffic, Usage


def _light(record: type[Record], **types: Any) -> Any:
    """A struct with the record's own fields and defaults, so that the two cannot drift apart."""
    fields: list[Any] = [
        (name, types.get(name, field.annotation), *(() if field.is_required() else [field.default]))
        for name, field in record.model_fields.items()
    ]
    return msgspec.defstruct(record.__name__, fields, kw_only=True)


class _Passed(msgspec.Struct, gc=False):
    """Any JSON object. Its syntax is checked, and nothing is built."""


_Fields = _light(
    Rollout,
    fault=None,  # the ledger keeps and copies a fault, so such a line is read whole
    actions=tuple[_light(Action), ...],  # type: ignore[misc]
    usage=_light(Usage),
    traffic=_light(Traffic) | None,
    messages=tuple[_Passed, ...],
)


class _Skimmed(_Fields, dict=True):  # type: ignore[misc, valid-type, call-arg]
    trial, is_whole = Rollout.trial, Rollout.is_whole

    @cached_property
    def in_full(self) -> Rollout:
        return cast("Rollout", self.read_in_full())


_decode = msgspec.json.Decoder(_Skimmed).decode


def skim(line: bytes, read_in_full: Callable[[], Rollout]) -> Rollout:
    """It has a rollout's fields, but only its `in_full` has the messages and pydantic's methods."""
    try:
        if not line.isascii():
            line.decode()  # msgspec does not check the encoding of what it passes over
        skimmed = _decode(line)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return read_in_full()
    del skimmed.messages  # so that forgetting `in_full` is an error, and no empty transcript
    skimmed.read_in_full = read_in_full
    return cast("Rollout", skimmed)
