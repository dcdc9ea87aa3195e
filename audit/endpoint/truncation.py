"""Notice a server that silently drops old turns, from how a conversation's token count grows."""

from collections.abc import Sequence
from dataclasses import dataclass

from audit.core.transcript import Message
from audit.wire.codec import Prompt
from audit.wire.usage import CHARACTERS_PER_TOKEN

# Records take more tokens for their length than the prose that the rate is measured on, so a sound
# server grows by well over this share of the estimate.
_LEAST_GROWTH = 0.6


@dataclass
class Growth:
    trusted: bool
    _sent: Sequence[Message] = ()
    _tools: object = None
    _tokens: int = 0
    _rate: float = 0

    def cut(self, prompt: Prompt, request_bytes: int, tokens: int) -> str | None:
        """What shows that this request was cut, if anything does. Call it for each in turn."""
        messages, tools = prompt.messages, prompt.tools
        # A user's agent may trim its own history, or hold several conversations.
        goes_on = list(messages[: len(self._sent)]) == list(self._sent) and tools is self._tools
        before, new = self._tokens * goes_on, messages[len(self._sent) :]
        self._sent, self._tools, self._tokens = list(messages), tools, tokens
        # Capped, since a server's own hidden preamble would inflate it.
        self._rate = self._rate or min(tokens / request_bytes, 1 / CHARACTERS_PER_TOKEN)
        # After a user's turn a template may drop old reasoning. After a tool's, it only adds.
        if not (self.trusted and before and tokens and messages[-1].role == "tool"):
            return None
        # Results alone: some sound templates leave out the text that came beside a call.
        added = self._rate * sum(len(turn.text) for turn in new if turn.role == "tool")
        if tokens - before > _LEAST_GROWTH * added:
            return None
        return f"about {added:.0f} tokens were added, but the count went from {before} to {tokens}"
