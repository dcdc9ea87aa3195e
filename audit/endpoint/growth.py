"""Notice a server that silently drops old turns, from how a conversation's token count grows."""

from collections.abc import Sequence
from dataclasses import dataclass

from audit.endpoint.words import visible
from audit.records import Message

# Records take more tokens for their length than the prose that the rate is measured on, so a sound
# server grows by well over this share of the estimate.
_LEAST_GROWTH = 0.6


@dataclass
class Growth:
    trusted: bool
    _turns: int = 0
    _tokens: int = 0
    _tokens_a_byte: float = 0

    def cut(self, messages: Sequence[Message], request_bytes: int, tokens: int) -> str | None:
        """What shows that this request was cut, if anything does. Call it for each in turn."""
        before, new = self._tokens, messages[self._turns :]
        self._turns, self._tokens = len(messages), tokens
        self._tokens_a_byte = self._tokens_a_byte or tokens / request_bytes
        # After a user's turn a template may drop old reasoning. After a tool's, it only adds.
        if not (self.trusted and before and tokens and messages[-1]["role"] == "tool"):
            return None
        expected = (
            sum(len(visible(turn.get("content") or "")) for turn in new) * self._tokens_a_byte
        )
        if tokens - before > _LEAST_GROWTH * expected:
            return None
        return (
            f"about {expected:.0f} tokens were added, but the count went from {before} to {tokens}"
        )
