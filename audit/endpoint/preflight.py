"""One small request before an audit, so that a wrong address, key or model fails at once."""

import re

from audit.endpoint.client import Endpoint, Prompt
from audit.endpoint.failures import RequestError
from audit.endpoint.replies import Reply
from audit.errors import AuditError, IncompleteRunError, InputError
from audit.text import suggestion

_PROMPT = Prompt(
    messages=[{"role": "user", "content": "Say OK."}],
    tools=[
        {
            "type": "function",
            "function": {
                "name": "get_time",
                "description": "Tell the time in a city.",
                "parameters": {
                    "type": "object",
                    "properties": {"city": {"type": "string"}},
                    "required": ["city"],
                },
            },
        }
    ],
    token_cap=32,
)


async def preflight(endpoint: Endpoint) -> Reply:
    listed = await _listing(endpoint)
    try:
        reply = await _ask(endpoint)
    except RequestError as error:
        raise _explain(error, endpoint, listed) from None
    # A server with one model loaded may answer to any name, and the results would bear ours.
    if listed == [reply.model] and not _same_model(endpoint.model, listed[0]):
        raise InputError(
            f"{endpoint.address.shown} serves only '{listed[0]}', and answered with it when asked "
            f"for '{endpoint.model}'. Pass that name as --model, or start the server with the "
            "model that you meant."
        )
    return reply


async def _listing(endpoint: Endpoint) -> list[str]:
    try:
        return await endpoint.listed_models()
    except RequestError as error:
        # A server that knows no GET may hang up on one, and still answer a chat request.
        if error.kind == "timeout":
            raise _explain(error, endpoint, []) from None
        return []


async def _ask(endpoint: Endpoint) -> Reply:
    try:
        return await endpoint.complete(_PROMPT, retries=min(endpoint.requests.retries, 1))
    except RequestError as error:
        if error.kind not in ("rate_limit", "server_error"):
            raise
    # The server is there but busy, which deserves the patience of any other request.
    return await endpoint.complete(_PROMPT)


def _same_model(asked: str, served: str) -> bool:
    """Whether one name holds the other, as `org/Name-7B` and `/models/name-7b.Q4.gguf` do."""
    a, b = (re.sub(r"[\W_]", "", name.lower().rsplit("/", 1)[-1]) for name in (asked, served))
    return a in b or b in a


def _explain(error: RequestError, endpoint: Endpoint, listed: list[str]) -> AuditError:
    address, model = endpoint.address, endpoint.model
    url, kind = address.shown, error.kind
    if kind in ("connection", "timeout"):
        return IncompleteRunError(
            f"Nothing answers at {url} ({error}). Check that the server is running, and the "
            "scheme, host and port in --base-url."
        )
    if kind == "unauthorized":
        problem = f"refused the key in {address.key_source}" if address.key else "needs a key"
        return InputError(f"{url} {problem} ({error}). Set {address.key_source} to a valid key.")
    if kind == "no_credit":
        return IncompleteRunError(f"{url} reports no credit ({error}). Add some, and run again.")
    if listed and model not in listed and (kind == "not_found" or model in str(error)):
        return InputError(f"{url} has no model '{model}' ({error}). {suggestion(model, listed)}")
    if kind in ("not_found", "malformed_reply"):
        return InputError(
            f"{url} has no chat completions for '{model}' ({error}). Check --model, and that "
            "--base-url is the root of the API, which usually ends in /v1."
        )
    if error.transient:
        return IncompleteRunError(f"{url} is not ready ({error}). Run again when it is.")
    return InputError(
        f"{url} refused a small test request ({error}). Check --model, and that the server has "
        "tool calls switched on. If it names a field, set that to null under `sampling:` in a "
        "config."
    )
