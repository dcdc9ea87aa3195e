"""OpenTelemetry spans in OTLP JSON, under the GenAI conventions or OpenInference's."""

from collections.abc import Iterator
from typing import Any

from audit.scan.conversation import Damaged, Logged
from audit.scan.formats.exchanges import Exchange
from audit.scan.formats.json_stream import parse_record
from audit.scan.formats.messages import (
    call_of,
    first_of,
    loosely_parsed,
    result_text,
    system_turns,
    turns_of,
)
from audit.scan.formats.source import Format, Record, Source, guarded
from audit.scan.formats.spool import gathered
from audit.scan.formats.traces import Span, ToolRun, trace_conversations

_BATCHES = ("resourceSpans", "batches")
_SCOPES = ("scopeSpans", "instrumentationLibrarySpans")
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
)
_RESULTS = (
    "gen_ai.tool.call.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "output.value",
)
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
# OpenInference's names for the levels that the GenAI attributes do without.
_WRAPPING = ("message.", "tool_call.", "message_content.", "tool.")


def _value(typed: dict[str, Any]) -> Any:
    if "arrayValue" in typed:
        return [_value(item) for item in typed["arrayValue"].get("values", [])]
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"].get("values"))
    return int(typed["intValue"]) if "intValue" in typed else next(iter(typed.values()), None)


def _attributes(pairs: Any) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or []}


def _numbered(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened into `prefix.0.key`, `prefix.1.key` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            number, _, rest = key[len(prefix) + 1 :].partition(".")
            if number.isdecimal():
                wrapping = next((word for word in _WRAPPING if rest.startswith(word)), "")
                items.setdefault(int(number), {})[rest.removeprefix(wrapping)] = value
    return [items[number] for number in sorted(items)]


def _flat_messages(attributes: dict[str, Any], prefix: str, role: str) -> list[dict[str, Any]]:
    return [
        {
            "role": flat.get("role") or role,
            "content": _parts(flat.get("content")) or _numbered(flat, "contents"),
            "tool_call_id": flat.get("tool_call_id"),
            "tool_calls": [
                {key.removeprefix("function."): value for key, value in call.items()}
                for call in _numbered(flat, "tool_calls")
            ],
        }
        for flat in _numbered(attributes, prefix)
    ]


def _parts(content: Any) -> Any:
    """An attribute can only be text, so a list of parts is written as JSON."""
    parsed = loosely_parsed(content)
    kinds = ("text", "tool_use", "tool_result", "thinking")
    if isinstance(parsed, list) and any(type(p) is dict and p.get("type") in kinds for p in parsed):
        return parsed
    return content


def _messages(attributes: dict[str, Any], side: str, older: str, role: str) -> Any:
    whole = first_of(attributes, f"gen_ai.{side}.messages")
    if whole:
        return parse_record(whole) if isinstance(whole, str) else whole
    single = loosely_parsed(attributes.get(older))
    return (
        _flat_messages(attributes, older, role)
        or _flat_messages(attributes, f"llm.{side}_messages", role)
        or (single if isinstance(single, list) else [])
    )


def _event_message(role: str, event: dict[str, Any]) -> dict[str, Any]:
    body = loosely_parsed(event.get("gen_ai.event.content")) or event
    message = loosely_parsed(body.get("message", body))
    if not isinstance(message, dict):
        message = {"content": message}
    return {**message, "role": role, "content": _parts(message.get("content"))}


def _exchange(attributes: dict[str, Any], span: dict[str, Any]) -> Exchange | None:
    asked, replied = [], []
    for event in span.get("events") or []:
        name, details = event.get("name"), _attributes(event.get("attributes"))
        if name in _EVENT_ROLES:
            asked.append(_event_message(_EVENT_ROLES[name], details))
        elif name == "gen_ai.choice":
            replied.append(_event_message("assistant", details))
        else:
            attributes = details | attributes
    request = turns_of(_messages(attributes, "input", "gen_ai.prompt", "user") or asked)
    reply = turns_of(_messages(attributes, "output", "gen_ai.completion", "assistant") or replied)
    model = first_of(attributes, *_MODELS)
    if not (request or reply or model):
        return None
    if request and request[0].role != "system":
        request = system_turns(_parts(attributes.get("gen_ai.system_instructions"))) + request
    tools = (
        attributes.get("gen_ai.tool.definitions")
        or _numbered(attributes, "llm.request.functions")
        or [loosely_parsed(tool.get("json_schema")) for tool in _numbered(attributes, "llm.tools")]
    )
    return Exchange("", request, reply, tools, model)


def _tool_run(attributes: dict[str, Any], span: dict[str, Any]) -> ToolRun:
    status = span.get("status") or {}
    failed = status.get("code") in (2, "STATUS_CODE_ERROR") or "error.type" in attributes
    call = {
        "id": first_of(attributes, "gen_ai.tool.call.id", "tool_call.id"),
        "name": first_of(attributes, "gen_ai.tool.name", "tool.name")
        or span["name"].removeprefix("execute_tool "),
        "arguments": first_of(attributes, *_ARGUMENTS),
    }
    result = first_of(attributes, *_RESULTS)
    return ToolRun(
        call_of(call), result_text(status.get("message") if result is None else result), failed
    )


def _span(span: dict[str, Any]) -> Iterator[tuple[str, Span]]:
    attributes = _attributes(span.get("attributes"))
    kind = first_of(attributes, "gen_ai.operation.name", "openinference.span.kind")
    work: Exchange | ToolRun | None = None
    if kind in ("execute_tool", "TOOL"):
        # Google's ADK adds a span that sums up calls made side by side.
        is_summary = attributes.get("gen_ai.tool.name") == "(merged tools)"
        work = None if is_summary else _tool_run(attributes, span)
    elif (
        kind not in ("embeddings", "EMBEDDING")
        and attributes.get("llm.request.type") != "embedding"
    ):
        work = _exchange(attributes, span)
    start = int(span.get("startTimeUnixNano") or 0)
    yield f"trace {span['traceId']}", Span(span["spanId"], span.get("parentSpanId"), start, work)


def _read(source: Source) -> Iterator[Logged | Damaged]:
    def spans(batch: Record) -> Iterator[tuple[str, Span] | Damaged]:
        for scope in first_of(batch.value, *_SCOPES) or []:
            for span in scope.get("spans") or []:
                yield from guarded(source.where(batch.place), _span, span)

    return gathered(source, source.each(spans, *_BATCHES), trace_conversations)


SPANS = Format("OpenTelemetry spans", lambda record: any(k in record for k in _BATCHES), _read)
