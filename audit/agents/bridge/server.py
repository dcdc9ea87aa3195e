"""An OpenAI-compatible address on loopback, at which each rollout's agent has its own token."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from audit.agents.bridge.asked import Asked, UnsupportedError
from audit.agents.bridge.chat_api import Chat
from audit.agents.bridge.responses_api import Responses
from audit.core.json_text import parse_json
from audit.core.records import Fault, Message, Usage
from audit.core.text import shorten

MAX_REQUEST_BYTES = 20_000_000
UNSUPPORTED = "agent_unsupported"
Answerer = Callable[[Asked], Awaitable[tuple[Message, Usage]]]


class OverError(Exception):
    """The rollout has ended, for this reason, and the agent gets no further turn."""

    def __init__(self, ending: str | Fault) -> None:
        self.ending = ending


@dataclass
class Visit:
    """One rollout's use of the bridge."""

    answer: Answerer
    token: str = field(default_factory=lambda: f"plan-audit-{secrets.token_hex(24)}")
    over: asyncio.Future[str | Fault] = field(default_factory=asyncio.Future)
    requests: int = 0
    waiting_since: float | None = field(default_factory=time.monotonic)
    """Since when the agent has had the turn. None while the model has it."""
    under_way: set[asyncio.Task[Any]] = field(default_factory=set)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    responses: Responses = field(default_factory=Responses)
    undelivered: dict[bytes, web.Response] = field(default_factory=dict)
    """Answers for which the agent had stopped waiting. A retry gets the same, and no new turn."""
    on_request: Callable[[], None] = lambda: None


class Bridge:
    def __init__(self) -> None:
        self.url = ""
        self._visits: dict[str, Visit] = {}

    @contextmanager
    def visit(self, answer: Answerer) -> Iterator[Visit]:
        visit = Visit(answer)
        self._visits[visit.token] = visit
        try:
            yield visit
        finally:
            del self._visits[visit.token]
            for task in visit.under_way:  # or it would spend for an agent that has gone
                task.cancel()

    async def handle(self, request: web.Request) -> web.Response:
        given = request.headers.get("api-key") or request.headers.get("Authorization", "")
        if (visit := self._visits.get(given.removeprefix("Bearer ").strip())) is None:
            return _error(401, "Send the key that is in OPENAI_API_KEY.")
        if request.path.endswith("/models"):
            return web.json_response({"object": "list", "data": []})
        if not request.path.endswith(("/chat/completions", "/responses")):
            return _error(
                404, f"The audit serves only chat completions and Responses, not {request.path}."
            )
        task = asyncio.create_task(self._served(request, visit))
        visit.under_way.add(task)
        task.add_done_callback(visit.under_way.discard)
        await asyncio.wait([task])
        return _error(400, "The rollout has ended.") if task.cancelled() else task.result()

    async def _served(self, request: web.Request, visit: Visit) -> web.Response:
        try:
            body = b""
            with suppress(web.HTTPException, ConnectionError):  # the exchange says what is wrong
                body = await request.read()
            async with visit.lock:
                if not visit.over.done():
                    visit.on_request()
                    response = visit.undelivered.pop(body, None)
                    if response is None:
                        response = await _exchange(request, visit)
                    if request.transport is not None and not request.transport.is_closing():
                        return response
                    visit.undelivered[body] = response
        except OverError as end:
            visit.over.set_result(end.ending)
        except Exception as error:  # noqa: BLE001 (raised where the rollout waits)
            visit.over.set_exception(error)
        return _error(400, "The rollout has ended.")


async def _exchange(request: web.Request, visit: Visit) -> web.Response:
    api = visit.responses if request.path.endswith("/responses") else Chat()
    visit.requests += 1
    try:
        body = parse_json(await request.text())
        asked = api.read(body)
        if not asked.messages:
            raise ValueError("it has no messages")
    except UnsupportedError as error:
        raise OverError(Fault(kind=UNSUPPORTED, detail=str(error))) from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        web.HTTPException,
        ConnectionError,
    ) as error:
        detail = (
            f"its request could not be read ({type(error).__name__}: {shorten(str(error), 100)})"
        )
        raise OverError(Fault(kind=UNSUPPORTED, detail=detail)) from None
    visit.waiting_since = None
    try:
        whole = api.written(*await visit.answer(asked), body)
    finally:
        visit.waiting_since = time.monotonic()
    if not body.get("stream"):
        return web.json_response(whole)
    # All at once, since no part of a turn may reach the agent before its calls are known.
    return web.Response(
        text="".join(map(_event, api.events(whole, body))), content_type="text/event-stream"
    )


def _event(value: Any) -> str:
    if isinstance(value, str):
        return f"data: {value}\n\n"
    name = f"event: {value['type']}\n" if "type" in value else ""
    return f"{name}data: {json.dumps(value)}\n\n"


def _error(status: int, words: str) -> web.Response:
    return web.json_response(
        {"error": {"message": words, "type": "invalid_request_error"}}, status=status
    )


@asynccontextmanager
async def listening() -> AsyncIterator[Bridge]:
    bridge, app = Bridge(), web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/{path:.*}", bridge.handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        bridge.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        yield bridge
    finally:
        await runner.cleanup()
