"""Find, in an agent's request, the calls that the bridge handed to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from audit.core.json_text import parse_json
from audit.core.records import Message


@dataclass
class Echo:
    """A call in the agent's history. Trimming may have left only its result."""

    id: str
    call: dict[str, Any] | None
    place: int
    result_place: int | None = None
    handed_id: str | None = None
    """The id under which the bridge handed it over. None if the framework made it up."""


def echoes_in(
    messages: Sequence[Message], start: int, handed: dict[str, dict[str, Any]]
) -> list[Echo]:
    """`handed` has the name and arguments of each call, by its id, the oldest first."""
    echoes = _calls_in(messages, start)
    for echo in echoes:
        echo.handed_id = echo.id if echo.id in handed else None

    def match(is_alike: Callable[[Echo, dict[str, Any]], bool], only_once: bool = True) -> None:
        # From the end, since a framework trims the oldest turns first.
        for echo in (each for each in reversed(echoes) if each.handed_id is None):
            taken = {each.handed_id for each in echoes} if only_once else set()
            free = (key for key in reversed(handed) if key not in taken)
            echo.handed_id = next((key for key in free if is_alike(echo, handed[key])), None)

    # A framework may renumber the ids, repeat a call, and rewrite or drop its arguments.
    match(_is_the_same_call)
    match(_is_the_same_call, only_once=False)
    match(_is_the_same_tool)
    match(lambda echo, _: echo.call is None)
    return echoes


def _calls_in(messages: Sequence[Message], start: int) -> list[Echo]:
    echoes: list[Echo] = []
    for place, message in enumerate(messages[start:], start):
        echoes += [Echo(call["id"], call, place) for call in message.get("tool_calls", ())]
        if message["role"] != "tool":
            continue
        waiting = [each for each in echoes if each.result_place is None]
        waiting.sort(key=lambda each: (each.id != message["tool_call_id"], -each.place))
        if waiting:
            waiting[0].result_place = place
        else:
            echoes.append(Echo(message["tool_call_id"], None, place, place))
    return echoes


def _is_the_same_tool(echo: Echo, function: dict[str, Any]) -> bool:
    return echo.call is not None and echo.call["function"]["name"] == function["name"]


def _is_the_same_call(echo: Echo, function: dict[str, Any]) -> bool:
    if echo.call is None or not _is_the_same_tool(echo, function):
        return False
    try:
        given = parse_json(echo.call["function"]["arguments"])
    except ValueError:
        return False
    return bool(given == parse_json(function["arguments"]))
