"""The name of a dataset on the Hugging Face hub."""

import re
from typing import NamedTuple

PREFIX = re.compile(r"hf:/*(?:datasets/)?", re.IGNORECASE)
_NAME = re.compile(
    r"(?P<repository>[A-Za-z0-9][\w.-]*/[\w.-]+)(?:[:/](?P<config>[\w.+=-]+))?"
    r"(?:@(?P<revision>[\w.-]+(?:(?:/|%2[Ff])[\w.-]+)*)(?::(?P<late_config>[\w.+=-]+))?)?"
)


class HubName(NamedTuple):
    repository: str
    config: str | None
    revision: str | None


def hub_name(text: str) -> HubName | None:
    """From `org/name`, with any `:config` or `/config`, and any `@revision`."""
    found = _NAME.fullmatch(text)
    if found is None or (found["config"] and found["late_config"]):
        return None
    revision = found["revision"] and re.sub("%2[Ff]", "/", found["revision"])
    return HubName(found["repository"], found["config"] or found["late_config"], revision)


def configs_named_in(error: Exception) -> list[str]:
    """Those that `datasets` offers when none, or a wrong one, was chosen."""
    listed = re.search(r"(?:available configs|not found\. Available): \[(.*?)\]", str(error))
    return re.findall(r"'([^']+)'", listed[1]) if listed else []
