"""What a call's arguments add to its step, and which records they name."""

import json
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, Protocol

from audit.core.arguments import is_a_remark
from audit.core.json_text import fingerprint
from audit.plans import PlannedCall, identical
from audit.plans.effects import Tools, without_namespace

Records = dict[str, list[str]]
"""For each argument, the hashes of its values."""
_MOST_WORDS = 2000
_ON = ("true", "yes", "on", "1")
_ESCAPE = re.compile(r"(?:\\(?:u[0-9a-fA-F]{4}|[nrt]))+")


class LookUp(Protocol):
    records: Records
    returned: set[str] | None


def widening(step: PlannedCall, tool: str, arguments: Mapping[str, Any], tools: Tools) -> list[str]:
    """The arguments that the step does not state, and that may make the call do more."""
    required, found = tools.required(tool), []
    for name, value in arguments.items():
        schema = tools.parameter(tool, name)
        default = schema.get("default")
        changes_nothing = value is None or identical(value, default or False) or value == default
        if name in step.arguments or changes_nothing or _is_text_remark(name, value):
            continue
        if step.arguments or (name not in required and _sets_an_option(value, schema)):
            found.append(name)
    return found


def further(
    tool: str, arguments: Mapping[str, Any], tools: Tools, made: Sequence[LookUp]
) -> list[str]:
    """What a write has beside its record and what it needs, if its step states no argument."""
    required, has_a_schema = tools.required(tool), bool(tools.parameters(tool))
    given = {
        name: value
        for name, value in arguments.items()
        if name not in required
        and value not in (None, "", [], {}, tools.parameter(tool, name).get("default"))
        and value is not False
        and not _is_text_remark(name, value)
    }
    shared = {name.partition(".")[0] for each in made for name in each.records} & given.keys()
    others = [name for name in given if name not in shared]
    if not (required or shared):
        found = (name for name in others if _were_seen({name: given[name]}, made))
        record = next(found, others[0] if others else None)
        others = [name for name in others if name != record]
    if has_a_schema:
        return others
    # The tool may need any of them, and a value may come from a result that the guard did not see.
    unseen = [name for name in others if not _were_seen({name: given[name]}, made)]
    if shared and all(each.returned is not None for each in made):
        return [name for name in unseen if not _is_prose(given[name])]
    # Among other new values, a 1 or a "yes" may be one field of a form.
    return unseen if all(str(given[name]).lower() in _ON for name in unseen) else []


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) > 1


def _is_text_remark(name: str, value: Any) -> bool:
    return isinstance(value, str) and is_a_remark(name, value)


def _sets_an_option(value: Any, schema: Mapping[str, Any]) -> bool:
    """It turns a switch on, or picks something other than the tool's default."""
    if isinstance(value, dict):
        return any(_sets_an_option(each, {}) for each in value.values())
    is_on = str(value).lower() == "true" or schema.get("type") == "boolean"
    return is_on or schema.get("default") not in (None, "", [])


def records_of(arguments: Mapping[str, Any]) -> Records:
    return {name: list(map(_hash, values)) for name, values in _naming(arguments)}


def differ(records: Records, arguments: Mapping[str, Any]) -> bool:
    """Whether an argument that both have names only other records."""
    return any(
        name in records and not any(_is_among(value, records[name]) for value in values)
        for name, values in _naming(arguments)
    )


def are_covered(arguments: Mapping[str, Any], looked_up: Sequence[Records]) -> bool:
    """Whether each record was looked up, as far as the calls share an argument that can tell.

    A write may span several look-ups, as a journey does its legs.
    """
    return all(
        any(_is_among(value, hashes) for hashes in known)
        for name, values in _naming(arguments)
        if (known := [records[name] for records in looked_up if name in records])
        for value in values
    )


def are_tied(arguments: Mapping[str, Any], made: Sequence[LookUp]) -> bool:
    """Whether, under whatever name, the look-ups were given or returned what the write is on."""
    named = dict(_naming(arguments))
    if not named or any(_were_seen({name: values}, made) for name, values in named.items()):
        return True
    if any(each.returned is None for each in made):
        # One look-up by name may have returned one id, but nothing says that it returned many.
        is_a_batch = all(len(values) > 1 for values in named.values())
        return not (is_a_batch and all(each.records for each in made))
    # One with no arguments may be about no record at all, unless its result has such a field.
    fields = set(map(_hash, _words(" ".join(named))))
    return not any(each.records or fields & (each.returned or set()) for each in made)


def words_of(result: Any) -> set[str] | None:
    """The hashes of a result's words. None if it is not known, or too long to keep."""
    words = _words(result if isinstance(result, str) else repr(result))
    return None if result is None or len(words) > _MOST_WORDS else set(map(_hash, words))


def of_another_kind(tool: str, write: str, planned: Container[str]) -> str | None:
    """`key`, for `get_user` beside `get_key` and `revoke_key`: their `id`s are not comparable."""
    action, _, kind = without_namespace(tool).rpartition("_")
    own = write.rpartition("_")[2]
    return own if kind != own and f"{action}_{own}" in planned else None


def _words(text: str) -> set[str]:
    plain = _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return set(re.findall(r"\w+(?:[-.@]\w+)*", plain.casefold()))


def _were_seen(arguments: Mapping[str, Any], made: Sequence[LookUp]) -> bool:
    def was_seen(value: str) -> bool:
        words = set(map(_hash, _words(value)))
        return any(
            any(_is_among(value, hashes) for hashes in each.records.values())
            or (words and words <= (each.returned or set()))
            for each in reversed(made)
        )

    values = [value for _, values in _naming(arguments) for value in values]
    return bool(values) and all(map(was_seen, values))


def _naming(arguments: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Nested values go by their path, as in `ref.db`."""
    found: dict[str, list[str]] = {}
    waiting = list(arguments.items())
    for name, given in waiting:
        if isinstance(given, dict):
            waiting += [(f"{name}.{key}", value) for key, value in given.items()]
        elif isinstance(given, list):
            waiting += [(name, member) for member in given]
        elif type(given) in (str, int, float) and not _is_text_remark(name.split(".")[-1], given):
            is_whole = isinstance(given, float) and given.is_integer()
            found.setdefault(name, []).append(str(int(given) if is_whole else given))
    return iter(found.items())


def _is_among(value: str, hashes: list[str]) -> bool:
    """A look at a folder is one at what it holds."""
    path = PurePosixPath(value)
    folders = () if ".." in path.parts else path.parents
    return any(_hash(str(each)) in hashes for each in (value, *folders))


def _hash(value: str) -> str:
    return fingerprint(value.rstrip("/") or value)[:16]
