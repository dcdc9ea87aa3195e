"""Langfuse's exports: traces with their observations, or observations alone."""

from collections.abc import Iterator
from typing import Any

from audit.scan.conversation import Damaged, Logged
from audit.scan.formats.chat import is_message_list
from audit.scan.formats.exchanges import Exchange
from audit.scan.formats.json_stream import parse_record
from audit.scan.formats.messages import call_of, first_of, is_message, loosely_parsed, result_text
from audit.scan.formats.request_log import exchange_of
from audit.scan.formats.source import Format, Record, Source, guarded
from audit.scan.formats.spool import gathered
from audit.scan.formats.traces import Span, ToolRun, trace_conversations


def _decoded(value: Any) -> Any:
    """Exports hold JSON as text, sometimes twice over."""
    if isinstance(value, str) and value.startswith('"') and value.endswith('"'):
        try:
            value = parse_record(value)
        except ValueError:
            return value
    return loosely_parsed(value)


def _is_definition(message: Any) -> bool:
    """LangChain's handler lists the tools on offer as messages."""
    if not isinstance(message, dict) or message.get("role") != "tool" or "tool_call_id" in message:
        return False
    content = message.get("content")
    return isinstance(content, dict) and ("function" in content or "input_schema" in content)


def _generation(observation: dict[str, Any]) -> Exchange:
    asked, reply = _decoded(observation.get("input")), _decoded(observation.get("output"))
    if is_message(asked):
        asked = [asked]
    request = dict(asked) if isinstance(asked, dict) else {"input": asked}
    if isinstance(asked, list):
        request["input"] = [message for message in asked if not _is_definition(message)]
        request["tools"] = [message["content"] for message in asked if _is_definition(message)]
    if isinstance(reply, list) and not is_message_list(reply):
        reply = {"content": reply}
    exchange = exchange_of("", request, reply)
    exchange.model = observation.get("model") or exchange.model
    return exchange


def _tool_run(observation: dict[str, Any]) -> ToolRun:
    metadata = _decoded(observation.get("metadata"))
    attributes = _decoded(metadata.get("attributes")) if isinstance(metadata, dict) else None
    attributes = attributes if isinstance(attributes, dict) else {}
    arguments, result = _decoded(observation.get("input")), _decoded(observation.get("output"))
    failed = observation.get("level") == "ERROR"
    # The tracer of Claude's agent SDK wraps both.
    if isinstance(arguments, dict) and list(arguments) == ["input"]:
        arguments = arguments["input"] if isinstance(arguments["input"], dict) else arguments
    if isinstance(result, dict) and "content" in result:
        failed = failed or bool(first_of(result, "is_error", "isError"))
        is_wrapped = result.keys() <= {"content", "is_error", "isError"} or "tool_call_id" in result
        result = result["content"] if is_wrapped else result
    call = {
        "id": attributes.get("gen_ai.tool.call.id"),
        "name": first_of(attributes, "gen_ai.tool.name", "tool.name") or observation["name"],
        "arguments": arguments,
    }
    said = result_text(observation.get("statusMessage") if result is None else result)
    return ToolRun(call_of(call), said, failed)


def _span(trace: Any, observation: dict[str, Any]) -> Iterator[tuple[str, Span]]:
    work: Exchange | ToolRun | None = None
    if observation["type"] == "GENERATION":
        work = _generation(observation)
    elif observation["type"] == "TOOL":
        work = _tool_run(observation)
    parent = first_of(observation, "parentObservationId", "parent_observation_id")
    start = str(first_of(observation, "startTime", "start_time"))
    name = first_of(observation, "traceId", "trace_id") or trace
    yield f"trace {name}", Span(observation["id"], parent, start, work)


def _is_observation(record: dict[str, Any]) -> bool:
    has_start = "startTime" in record or "start_time" in record
    return has_start and "type" in record and ("traceId" in record or "trace_id" in record)


def _is_export(record: dict[str, Any]) -> bool:
    trace = record.get("trace")
    is_trace = "observations" in record and (trace is not None or "id" in record)
    return is_trace or _is_observation(record) or (type(trace) is dict and "projectId" in trace)


def _read(source: Source) -> Iterator[Logged | Damaged]:
    def spans(record: Record) -> Iterator[tuple[str, Span] | Damaged]:
        export = record.value
        trace = export.get("trace") or export
        listed = [export] if _is_observation(export) else export.get("observations")
        listed = listed or trace["observations"]
        if not listed or isinstance(listed[0], str):
            raise ValueError("the trace was exported without its observations")
        for observation in listed:
            yield from guarded(source.where(record.place), _span, trace.get("id"), observation)

    return gathered(source, source.each(spans), trace_conversations)


TRACES = Format("Langfuse traces", _is_export, _read)
