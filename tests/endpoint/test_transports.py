"""The Responses API, Azure's addressing, and extra headers."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import audit
from audit.simulator.server import RawReply
from tests import toy


def as_messages(items):
    for item in items:
        if item.get("type") == "function_call":
            call = {"id": item["call_id"], "function": {"name": item["name"]}}
            yield {"role": "assistant", "content": None, "tool_calls": [call]}
        elif item.get("type") == "function_call_output":
            yield {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
        elif item.get("type") != "reasoning":
            yield item


def responses_server(act, status="completed", **top):
    """Speaks only the Responses API, and refuses a call that comes back without its reasoning."""

    def respond(request):
        body, items = request.body, request.body.get("input")
        if not request.path.endswith("/responses") or {"messages", "max_tokens"} & body.keys():
            return toy.error(400, "not the Responses API")
        for before, item in zip([None, *items], items, strict=False):
            if (
                str(item.get("id")).startswith("fc_")
                and before.get("encrypted_content") != "secret"
            ):
                return toy.error(400, "function_call was provided without its reasoning item")
        message = toy.agent(act)(
            replace(request, body=body | {"messages": list(as_messages(items))})
        )
        if isinstance(message, RawReply):
            message = {"content": "1 2 3"}
        output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "secret"}]
        for call in message.get("tool_calls", ()):
            output.append(
                {"type": "function_call", "id": "fc_1", "call_id": call["id"], **call["function"]}
            )
        if message["content"]:
            part = {"type": "output_text", "text": message["content"]}
            output.append({"type": "message", "role": "assistant", "content": [part]})
        usage = {
            "input_tokens": len(json.dumps(body)) // 4,
            "output_tokens": 3,
            "input_tokens_details": {"cached_tokens": 2},
        }
        return RawReply(
            200,
            json.dumps({"status": status, "output": output, "usage": usage, "error": None, **top}),
        )

    return respond


def test_an_audit_over_the_responses_api_gives_the_same_labels(bench):
    bench.run(toy.ignore_plans, out="chat")
    bench.respond = responses_server(toy.ignore_plans)
    assert bench.run(None, "--api", "responses", checks=True).code == 0
    summary, body = bench.summary, bench.requests[-1].body
    assert summary["per_task"] == audit.open_run("chat").summary["per_task"]
    assert summary["usage"]["cached_tokens"] == 2 * summary["usage"]["requests"]
    assert (body["store"], body["max_output_tokens"], body["tools"][0]["name"]) == (
        False,
        4096,
        "look",
    )
    formats = [r.body["text"]["format"] for r in bench.requests if "text" in r.body]
    assert {each["type"] for each in formats} == {"json_schema"}
    assert "WROTE" in bench.cli("show", bench.out, "t0").out


@pytest.mark.parametrize(
    ("changes", "stop"),
    [
        (
            {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
            "token_limit",
        ),
        ({"output": [{"type": "computer_call"}]}, "unknown_reply"),
        ({"output": []}, "empty_reply"),
    ],
)
def test_a_response_that_is_no_choice_of_the_agents_is_invalid(bench, changes, stop):
    bench.respond = responses_server(toy.obey, **changes)
    assert bench.one(None, api="responses").stop == stop


@pytest.mark.parametrize(
    ("tail", "config", "path"),
    [
        (
            "",
            {"azure_api_version": "2024-10-21"},
            "/openai/deployments/simulated-agent/chat/completions?api-version=2024-10-21",
        ),
        (
            "/openai/deployments/mine/chat/completions?api-version=1",
            {},
            "/openai/deployments/mine/chat/completions?api-version=1",
        ),
    ],
)
def test_azures_addressing(bench, monkeypatch, tail, config, path):
    monkeypatch.setenv("OPENAI_API_KEY", "azure-key-123")
    assert (
        bench.one(toy.obey, base_url=bench.url.removesuffix("/v1") + tail, **config).stop
        == "signed_off"
    )
    for request in bench.requests:
        assert (request.path, request.headers["api-key"]) == (path, "azure-key-123")
        assert "authorization" not in request.headers


def test_extra_headers_are_sent_and_never_written_out(bench, monkeypatch):
    monkeypatch.setenv("TEAM", "team-secret-1")
    headers = {"X-Team": "id ${TEAM}", "X-Signature": "literal-secret-1"}
    bench.one(lambda view: toy.error(400, "team-secret-1 literal-secret-1"), headers=headers)
    assert bench.requests[-1].headers["x-team"] == "id team-secret-1"
    assert "secret-1" not in bench.result.out + "".join(map(Path.read_text, bench.out.iterdir()))
    assert "variable UNSET" in bench.run(headers={"X": "${UNSET}"}).err


def test_a_redirect_is_reported_and_not_followed(bench):
    bench.respond = lambda request: RawReply(301, "", {"Location": "/v1/elsewhere"})
    assert "moved to /v1/elsewhere" in bench.run().err
