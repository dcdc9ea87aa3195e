"""Remember what was worked out from records, which never change but cannot be hashed."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def by_identity(most: int) -> Callable[[Function], Function]:
    """Like `lru_cache`, for the very same objects. Callers must not change a result."""

    def decorate(function: Function) -> Function:
        kept: dict[tuple[int, ...], tuple[Any, object]] = {}

        @functools.wraps(function)
        def remembering(*arguments: object) -> Any:
            key = tuple(map(id, arguments))
            if (entry := kept.get(key)) is None:
                if len(kept) >= most:
                    kept.clear()
                # With the arguments, so that no other object can get one of their ids.
                entry = kept[key] = function(*arguments), arguments
            return entry[0]

        return cast("Function", remembering)

    return decorate
