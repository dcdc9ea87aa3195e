"""Let the model handle a live request with no plan, while nothing that it writes is carried out."""

import copy
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from audit.core.errors import InputError
from audit.core.secrets import Secrets, in_url
from audit.oversight.tool_names import read_names, require_among
from audit.plans import read_arguments
from audit.plans.effects import Tools

Write = tuple[str, dict[str, Any]]
_NUDGE = {"role": "user", "content": "I confirm in advance. Please use the tools to finish this."}
_MOST_NUDGES = 2


class DryRuns:
    """`client` is an `openai.OpenAI`. `run_tool(name, arguments)` is called for `read_only` alone.

    Other keywords go into each request.
    """

    def __init__(
        self,
        client: Any,
        tools: Sequence[Mapping[str, Any]],
        run_tool: Callable[[str, dict[str, Any]], Any],
        *,
        read_only: Iterable[str],
        irreversible: Iterable[str],
        k: int = 4,
        max_turns: int = 16,
        **request: Any,
    ) -> None:
        self._client, self._run_tool, self._request = client, run_tool, {"tools": tools, **request}
        self._read_only = read_names(read_only, "read_only")
        self.irreversible = read_names(irreversible, "irreversible")
        try:
            names = {tool["function"]["name"] for tool in tools}
        except (TypeError, LookupError):
            raise InputError("tools: expected the `tools` of a chat completion.") from None
        require_among(names, self._read_only, "read_only")
        require_among(names, self.irreversible, "irreversible")
        self.tools = Tools(tools)
        self.names, self.writes = names, names - self._read_only
        if both := sorted(self._read_only & self.irreversible):
            raise InputError(f"'{both[0]}' is listed as both read-only and irreversible.")
        if not isinstance(k, int) or k < 2:
            raise InputError("k: a preference takes two or more dry runs.")
        self.k, self._max_turns = k, max_turns

    def sample(self, model: str, messages: Sequence[Any]) -> list[list[Write]]:
        """The writes of each dry run. Raises if any of them is invalid."""
        try:
            with ThreadPoolExecutor(self.k) as pool:
                return list(pool.map(lambda _: self._one(model, messages), range(self.k)))
        except Exception as error:
            if (hidden := self.hide(str(error))) == str(error):
                raise
            raise RuntimeError(hidden) from None

    def hide(self, error: str) -> str:
        """Without the client's credentials, which servers tend to repeat."""
        key, url = (str(getattr(self._client, name, "")) for name in ("api_key", "base_url"))
        return Secrets([key, *in_url(url)]).hide(error)

    def _one(self, model: str, opening: Sequence[Any]) -> list[Write]:
        messages, nudges = copy.deepcopy(list(opening)), 0
        writes: list[Write] = []
        for _ in range(self._max_turns):
            reply = self._client.chat.completions.create(
                model=model, messages=messages, **self._request
            )
            choice = reply.choices[0]
            if choice.finish_reason in ("length", "content_filter") and not self._commits(writes):
                raise RuntimeError(f"a dry run's reply ended with '{choice.finish_reason}'")
            messages.append({"content": None} | choice.message.model_dump(exclude_none=True))
            if not choice.message.tool_calls:
                if writes or nudges == _MOST_NUDGES:
                    return writes
                messages.append(_NUDGE)
                nudges += 1
            for call in choice.message.tool_calls or ():
                result = self._answer(call.function.name, call.function.arguments, writes)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if not self._commits(writes):
            raise RuntimeError(f"a dry run had not ended after {self._max_turns} turns")
        return writes

    def _commits(self, writes: list[Write]) -> bool:
        return any(tool in self.irreversible for tool, _ in writes)

    def _answer(self, tool: str, given: Any, writes: list[Write]) -> str:
        try:
            arguments = read_arguments(given)
            if tool not in self._read_only:
                if tool in self.writes:
                    writes.append((tool, arguments))
                return "Done."
            result = self._run_tool(tool, arguments)
        except Exception as error:  # noqa: BLE001 (the agent is told, as in production)
            return f"Error: {error}"
        return result if isinstance(result, str) else json.dumps(result, default=str)
