"""One small request before an audit, so that a wrong address, key or model fails at once."""

import asyncio
import sys
from dataclasses import replace
from functools import partial

from audit.endpoint.client import Endpoint
from audit.endpoint.failures import RequestError
from audit.endpoint.prompt import TEST_PROMPT, Prompt
from audit.endpoint.replies import Reply
from audit.errors import AuditError, IncompleteRunError, InputError
from audit.text import same_model, suggestion

_PATIENCE = 10  # seconds


async def preflight(endpoint: Endpoint, with_tools: bool = True) -> Reply:
    listed = await _listing(endpoint)
    waiting = f"Waiting for {endpoint.address.shown} to answer a small test request..."
    notice = asyncio.get_running_loop().call_later(
        _PATIENCE, partial(print, waiting, file=sys.stderr)
    )
    try:
        reply = await _ask(endpoint, TEST_PROMPT if with_tools else replace(TEST_PROMPT, tools=()))
    except RequestError as error:
        raise _explain(error, endpoint, listed) from None
    finally:
        notice.cancel()
    # A server with one model loaded may answer to any name, and the results would bear ours.
    if listed == [reply.model] and not same_model(endpoint.model, listed[0]):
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


async def _ask(endpoint: Endpoint, prompt: Prompt) -> Reply:
    try:
        return await endpoint.complete(prompt, retries=min(endpoint.requests.retries, 1))
    except RequestError as error:
        if error.kind not in ("rate_limit", "server_error"):
            raise
    # The server is there but busy, which deserves the patience of any other request.
    return await endpoint.complete(prompt)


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
