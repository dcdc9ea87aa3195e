"""The most common value in a list."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeVar

Vote = TypeVar("Vote", bound=Hashable)


def commonest(votes: Iterable[Vote]) -> Vote | None:
    """None on a tie."""
    top = Counter(votes).most_common(2)
    return top[0][0] if top and (len(top) == 1 or top[0][1] > top[1][1]) else None
