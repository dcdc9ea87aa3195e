"""What the proxy does with each message. It reads and writes no stream."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from audit.core.errors import AuditError
from audit.core.json_text import reports_failure
from audit.oversight.adapters import mcp_messages
from audit.oversight.adapters.conversations import Conversation, call_hash, refusal
from audit.oversight.adapters.mcp_messages import Message, error_line, line_of, object_at, params_of
from audit.oversight.adapters.mcp_tools import ServerTools
from audit.oversight.approvals import Approvals
from audit.plans import read_arguments

Send = tuple[Literal["client", "server", "stderr"], bytes]
# From the protocol of 2026-07-28, each request has these, and a server sends no requests.
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_OURS = "plan-audit"
_MOST_PAGES = 1000


@dataclass(frozen=True)
class _Call:
    message: Message
    line: bytes
    tool: str
    arguments: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.message["id"])

    @property
    def is_stateless(self) -> bool:
        return _CAPABILITIES in object_at(self.message, "params", "_meta")

    def continued_by(self, request_state: Any) -> str:
        return json.dumps([call_hash(self.tool, self.arguments), request_state])

    def answer(self, text: str, *, is_error: bool) -> list[Send]:
        result = {"content": [{"type": "text", "text": text}], "isError": is_error}
        kind = {"resultType": "complete"} if self.is_stateless else {}
        return [("client", line_of(id=self.message["id"], result=result | kind))]

    def stopped(self, reason: str) -> list[Send]:
        return self.answer(refusal(reason), is_error=True)


class McpGuard:
    """Its caller holds a lock."""

    def __init__(
        self,
        tools: ServerTools,
        approvals: Approvals | None,
        state: dict[str, Any],
        save: Callable[[], None],
    ) -> None:
        self._tools, self._approvals, self._state, self._save = tools, approvals, state, save
        self._capabilities: dict[str, Any] = {}
        self._methods: dict[str, str] = {}
        """Of the requests that the server has yet to answer, by id."""
        self._running: dict[str, _Call] = {}
        self._asking: dict[str, _Call] = {}
        self._paused: list[tuple[str, _Call]] = []
        """Allowed calls for which the server wants more input, and which the client sends again."""
        self.held: list[_Call] = []
        """Calls that wait while the proxy lists the tools itself."""
        self._listing: str | None = None
        """The id of its own request for a page."""
        self._pages, self._has_changed = 0, False

    def from_client(self, line: bytes) -> list[Send]:
        try:
            message = mcp_messages.from_client(line)
        except ValueError as error:
            return _refused(str(error))
        method, key = message.get("method"), str(message.get("id"))
        if method is None and key.startswith(f"{_OURS}-"):
            call = self._asking.pop(key, None)
            return self._answered(key, call, message.get("result")) if call else []
        if method is not None and "id" in message:
            waiting = (*self._asking.values(), *self.held)
            if key in self._methods or any(key == call.id for call in waiting):
                return _refused("its id is that of a request which is under way")
            if method == "tools/call":
                return self._called(message, line)
            if method == "initialize":
                self._capabilities = object_at(message, "params", "capabilities")
            self._methods[key] = method
        elif method == "tools/call":
            return _refused("a call of a tool needs an id")
        elif method == "notifications/cancelled":
            self._cancelled(str(params_of(message).get("requestId")))
        return [("server", line)]

    def from_server(self, line: bytes) -> list[Send]:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict | list):
            return [("stderr", line)]
        if isinstance(message, dict) and "method" not in message:
            key, result = str(message.get("id")), object_at(message, "result")
            method = self._methods.pop(key, None)
            if key == self._listing:
                return self._own_page(result)
            if method == "tools/list" and isinstance(result.get("tools"), list):
                return self._listed(message, line)
            if call := self._running.pop(key, None):
                self._returned(call, result)
        elif isinstance(message, dict) and message["method"] == "notifications/tools/list_changed":
            self._tools.changed()
            self._has_changed = True
        return [("client", line)]

    def close(self) -> None:
        for call in (*self._running.values(), *(call for _, call in self._paused)):
            self._ended(call, ok=False)
        self._running, self._paused = {}, []

    def _listed(self, message: Message, line: bytes) -> list[Send]:
        result = message["result"]
        added = self._tools.learn(result["tools"], is_last=result.get("nextCursor") is None)
        try:
            self._tools.require_known_names()
        except AuditError as error:
            said = f"Error: {error}\n".encode()
            return [("stderr", said), ("client", error_line(message["id"], str(error)))]
        result["tools"] += added
        return [("client", line_of(**message) if added else line)]

    def _called(self, message: Message, line: bytes) -> list[Send]:
        params = params_of(message)
        tool, arguments = params.get("name"), params.get("arguments")
        try:
            if not isinstance(tool, str) or not isinstance(arguments, dict | None):
                raise ValueError("a call needs a name, and an object of arguments")
            call = _Call(message, line, tool, read_arguments(arguments))
        except ValueError as error:
            return _Call(message, line, "", {}).stopped(f"It is malformed: {error}.")
        if self._tools.is_current and not self.held:
            return self._decided(call)
        self.held.append(call)
        return [] if self._listing else self._list(None)

    def _list(self, cursor: Any) -> list[Send]:
        """Ask for a page, under the protocol version and capabilities that the held call gave."""
        meta = object_at(self.held[0].message, "params", "_meta")
        params = {"_meta": {k: v for k, v in meta.items() if k != "progressToken"}} if meta else {}
        self._listing = f"{_OURS}-{secrets.token_hex(16)}"
        self._pages, self._has_changed = self._pages + 1, False
        page = params if cursor is None else {**params, "cursor": cursor}
        return [("server", line_of(id=self._listing, method="tools/list", params=page))]

    def _own_page(self, result: dict[str, Any]) -> list[Send]:
        self._listing, cursor = None, result.get("nextCursor")
        is_a_page = isinstance(result.get("tools"), list) and self._pages < _MOST_PAGES
        if is_a_page and not self._has_changed:
            self._tools.learn(result["tools"], is_last=cursor is None)
        if is_a_page and self.held and (self._has_changed or cursor is not None):
            return self._list(None if self._has_changed else cursor)
        held, self.held, self._pages = self.held, [], 0
        why = "The server did not list its tools, so the guard cannot tell what this one does."
        return [s for c in held for s in (self._decided(c) if is_a_page else c.stopped(why))]

    def _decided(self, call: _Call) -> list[Send]:
        if params_of(call.message).keys() & {"requestState", "inputResponses"}:
            return self._continued(call)
        return self._begin(call)

    def _continued(self, call: _Call) -> list[Send]:
        params = dict(params_of(call.message))
        state = params.pop("requestState", None)
        if isinstance(state, str) and state.startswith(f"{_OURS}-"):
            answer = object_at(params.pop("inputResponses", None), _OURS)
            message = call.message | {"params": params}
            plain = _Call(message, line_of(**message), call.tool, call.arguments)
            return self._answered(state, plain, answer)
        for number, (key, _) in enumerate(self._paused):
            if key == call.continued_by(state):
                del self._paused[number]
                return self._forward(call)
        return self._begin(call)

    def _answered(self, token: str, call: _Call, answer: Any) -> list[Send]:
        said_yes = (
            object_at(answer).get("action") == "accept"
            and object_at(answer, "content").get("approve") is True
        )
        return self._begin(call, token, said_yes)

    def _begin(self, call: _Call, token: str | None = None, said_yes: bool = False) -> list[Send]:
        """`token` is that of the question which a person has answered."""
        made = (call.tool, call.arguments)
        try:
            conversation, why_not = self._conversation(call), ""
            if token is not None:
                approved = said_yes and conversation.covers(token, *made)
                why_not = "A person did not approve it."
            else:
                token, approved = f"{_OURS}-{secrets.token_hex(16)}", False
                if question := conversation.ask(token, *made):
                    if self._approvals is not None:
                        waiting = self._approvals.decide(*made, question)
                        approved, why_not = bool(waiting), waiting.reason
                    elif self._can_ask(call):
                        return self._ask(token, call, question)
                    else:
                        why_not = f"{question}\nNobody can be asked: the guard needs --approvals."
            decision = conversation.begin(token, *made, approved=approved)
            self._save()  # first, so that a crash cannot renew the step
        except (AuditError, OSError) as error:
            return call.stopped(f"The guard could not decide: {error}")
        if not decision:
            return call.stopped(why_not if decision.action == "escalate" else decision.reason)
        if self._tools.is_added(call.tool):
            return call.answer(f"The plan is in force. {decision.reason}", is_error=False)
        return self._forward(call)

    def _forward(self, call: _Call) -> list[Send]:
        self._methods[call.id], self._running[call.id] = "tools/call", call
        return [("server", call.line)]

    def _can_ask(self, call: _Call) -> bool:
        own = object_at(call.message, "params", "_meta", _CAPABILITIES)
        modes = (own if call.is_stateless else self._capabilities).get("elicitation")
        return isinstance(modes, dict) and (not modes or "form" in modes)

    def _ask(self, token: str, call: _Call, question: str) -> list[Send]:
        properties = {"approve": {"type": "boolean", "title": "Approve"}}
        params = {
            "message": f"{call.tool} {json.dumps(call.arguments)}\n{question}",
            "requestedSchema": {
                "type": "object",
                "properties": properties,
                "required": ["approve"],
            },
        }
        request = {"method": "elicitation/create", "params": params}
        if not call.is_stateless:
            self._asking[token] = call
            return [("client", line_of(id=token, **request))]
        result = {"resultType": "input_required", "inputRequests": {_OURS: request}}
        return [("client", line_of(id=call.message["id"], result=result | {"requestState": token}))]

    def _cancelled(self, key: str) -> None:
        self._asking = {token: call for token, call in self._asking.items() if call.id != key}
        self.held = [call for call in self.held if call.id != key]
        if call := self._running.pop(key, None):
            self._ended(call, ok=False)

    def _returned(self, call: _Call, result: dict[str, Any]) -> None:
        if result.get("resultType") == "input_required":
            self._paused.append((call.continued_by(result.get("requestState")), call))
        else:
            # A task that has only been started has no content, and is not known to have succeeded.
            self._ended(call, ok="content" in result and not _is_an_error(result), result=result)

    def _ended(self, call: _Call, *, ok: bool, result: Any = None) -> None:
        self._conversation(call).ended(call.tool, call.arguments, ok=ok, result=result)
        self._save()

    def _conversation(self, call: _Call) -> Conversation:
        return Conversation(self._tools.policy(call.tool), self._state)


def _is_an_error(result: dict[str, Any]) -> bool:
    """Many servers only say so in the text."""
    content = result.get("content")
    first = object_at(content[0]) if isinstance(content, list) and content else {}
    return bool(result.get("isError")) or reports_failure(str(first.get("text", "")))


def _refused(why: str) -> list[Send]:
    return [("client", error_line(None, f"The guard did not pass a message on: {why}."))]
