"""Make conversations of a trace's spans, so that each tool call appears once."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from audit.scan.conversation import Logged
from audit.scan.formats.exchanges import Exchange, conversations
from audit.scan.formats.messages import Call, Turn


@dataclass(frozen=True)
class ToolRun:
    call: Call
    result: str
    failed: bool


@dataclass(frozen=True)
class Span:
    id: str
    parent: str | None
    start: Any
    work: Exchange | ToolRun | None


def trace_conversations(name: str, spans: list[Span]) -> Iterator[Logged]:
    distinct = {span.id: span for span in spans}  # An exporter may send a batch twice.
    if not any(span.work for span in spans):
        return
    wrappers = _wrappers(distinct)
    ordered = sorted((s for s in distinct.values() if s.id not in wrappers), key=lambda s: s.start)
    exchanges = _exchanges(ordered)
    if not exchanges:
        raise ValueError("the content of its messages was not captured")
    _add_tool_runs(ordered, exchanges)
    for logged in conversations(replace(exchange, name=name) for exchange in exchanges):
        if isinstance(logged, Logged):
            yield logged


def _captured(span: Span) -> Exchange | None:
    work = span.work
    return work if isinstance(work, Exchange) and (work.request or work.reply) else None


def _wrappers(spans: dict[str, Span]) -> set[str]:
    """Spans that repeat one in or around them, as when two libraries trace the same request."""
    found: set[str] = set()
    for span in spans.values():
        above = spans.get(span.parent or "")
        if _captured(span):
            while above and above.id not in found and not isinstance(above.work, ToolRun):
                found.add(above.id)
                above = spans.get(above.parent or "")
        elif above and _tool(span) and _tool(span) == _tool(above):
            found.add(span.id)
    return found


def _tool(span: Span) -> str | None:
    return span.work.call.name if isinstance(span.work, ToolRun) else None


def _exchanges(spans: list[Span]) -> list[Exchange]:
    exchanges = []
    latest: dict[str | None, Exchange] = {}
    for span in spans:
        if exchange := _captured(span):
            exchange.id = exchange.id or span.id
            # Some tracers record only what is new in each turn.
            if not exchange.request and span.parent in latest:
                exchange.previous = latest[span.parent].id
            latest[span.parent] = exchange
            exchanges.append(exchange)
    return exchanges


def _add_tool_runs(spans: list[Span], exchanges: list[Exchange]) -> None:
    """Give each run to the call that asked for it. One that nothing asked for is a call too."""
    calls = [(e, call) for e in exchanges for turn in e.reply for call in turn.calls]
    replied = {call.signature() for _, call in calls}
    recalled = {call: e for e in reversed(exchanges) for turn in e.request for call in turn.calls}
    calls += [(e, call) for call, e in recalled.items() if call.signature() not in replied]
    waiting: dict[object, deque[int]] = defaultdict(deque)
    for number, (_, call) in enumerate(calls):
        for clue in _clues(call):
            waiting[clue].append(number)
    matched: set[int] = set()
    latest = exchanges[0]
    for span in spans:
        latest = _captured(span) or latest
        if not isinstance(run := span.work, ToolRun):
            continue
        found = _take([waiting[clue] for clue in _clues(run.call)], matched)
        exchange, call = (latest, run.call) if found is None else calls[found]
        if found is None:
            exchange.afterwards.append(Turn("assistant", calls=(call,)))
        if run.result or run.failed:
            exchange.afterwards.append(Turn("tool", run.result, (), call.id, call.name, run.failed))


def _clues(call: Call) -> list[object]:
    """What can tie a run to a call, surest first."""
    return [*([("id", call.id, call.name)] if call.id else []), call.signature(), call.name]


def _take(queues: list[deque[int]], matched: set[int]) -> int | None:
    for queue in queues:
        while queue:
            if (number := queue.popleft()) not in matched:
                matched.add(number)
                return number
    return None
