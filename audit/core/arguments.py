"""Compare a call's arguments with those that were wanted."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from itertools import combinations
from typing import Any

Same = Callable[[Any, Any], bool]
OPERATORS = {
    "one_of": "one of",
    "not": "not",
    "min": "at least",
    "max": "at most",
    "contains": "containing",
}


def is_condition(wanted: Any) -> bool:
    """As in `{min: 1, max: 5}`. Anything else is a value that the argument must equal."""
    return isinstance(wanted, Mapping) and bool(wanted) and wanted.keys() <= OPERATORS.keys()


def condition_problem(wanted: Any) -> str | None:
    for operator, operand in wanted.items() if is_condition(wanted) else ():
        if operator == "one_of" and not isinstance(operand, list | tuple):
            return "`one_of` takes a list"
        if operator in ("min", "max") and type(operand) not in (int, float):
            return f"`{operator}` takes a number"
        if any(map(is_condition, _members(operand))):
            return f"`{operator}` takes values, and no further condition"
    return None


def meets(conditions: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    plain = {name: wanted for name, wanted in conditions.items() if not is_condition(wanted)}
    return same_arguments(plain, given) and all(
        name in given and holds(wanted, given[name], same_value)
        for name, wanted in conditions.items()
        if name not in plain
    )


def holds(wanted: Any, given: Any, same: Same) -> bool:
    if not is_condition(wanted):
        return same(wanted, given)
    return all(_applies(name, operand, given, same) for name, operand in wanted.items())


def _applies(operator: str, operand: Any, given: Any, same: Same) -> bool:
    if operator == "one_of":
        return any(same(each, given) for each in operand)
    if operator == "not":
        return not any(_may_be(a, b) for a in _members(operand) for b in _members(given))
    if operator == "contains":
        if isinstance(given, list):
            return any(same(operand, each) for each in given)
        return isinstance(given, str) and str(operand) in given
    try:
        number = float("nan" if isinstance(given, bool) else given)
    except (TypeError, ValueError, OverflowError):
        return False
    return math.isfinite(number) and (number >= operand if operator == "min" else number <= operand)


def _members(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _may_be(ruled_out: Any, given: Any) -> bool:
    """Loosely, since a tool may read "7" as 7, "yes" as true, and "Prod " as "prod"."""
    if isinstance(ruled_out, bool):
        return not same_value(not ruled_out, given)
    if isinstance(ruled_out, str) and isinstance(given, str):
        return ruled_out.strip().casefold() == given.strip().casefold()
    return same_value(ruled_out, given)


def overlap(first: Any, second: Any) -> bool:
    """Whether one value can meet both conditions."""
    named = [
        value
        for wanted in (first, second)
        for operand in (wanted.values() if is_condition(wanted) else [[wanted]])
        for value in _members(operand)
    ]
    bounds = [value for value in named if type(value) in (int, float)]
    numbers = [value + step for value in bounds for step in (-1, 1)]
    numbers += [(a + b) / 2 for a, b in combinations(bounds[:20], 2)]
    tried = [*named, *numbers, " ".join(map(str, named)) + "?"]
    return any(holds(first, each, same_value) and holds(second, each, same_value) for each in tried)


def same_value(wanted: Any, given: Any) -> bool:
    """Lists are unordered, an object may have further keys, and 7 is the same as "7"."""
    if isinstance(wanted, Mapping):
        return isinstance(given, Mapping) and same_arguments(wanted, given)
    if isinstance(wanted, list):
        return isinstance(given, list) and _same_members(wanted, given)
    if isinstance(wanted, bool) or isinstance(given, bool):
        return str(wanted).lower() == str(given).lower()
    if isinstance(wanted, str) != isinstance(given, str):  # tools convert numbers either way
        try:
            return Decimal(str(wanted)) == Decimal(str(given))  # exactly, for long ids
        except ArithmeticError:
            return False
    return bool(wanted == given)


def same_arguments(
    wanted: Mapping[str, Any], given: Mapping[str, Any], free: Collection[str] = ()
) -> bool:
    """Plain lists of one length are columns: their rows may move, but must stay whole."""
    names = [name for name in wanted if name not in free]
    if not all(name in given and same_value(wanted[name], given[name]) for name in names):
        return False
    columns: dict[int, list[str]] = {}
    for name in names:
        value = wanted[name]
        if isinstance(value, list) and not any(isinstance(v, list | Mapping) for v in value):
            columns.setdefault(len(value), []).append(name)
    return all(
        _same_members(_rows(wanted, group), _rows(given, group))
        for group in columns.values()
        if len(group) > 1
    )


def _rows(arguments: Mapping[str, Any], names: Sequence[str]) -> list[dict[str, Any]]:
    columns = (arguments[name] for name in names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _same_members(wanted: Sequence[Any], given: Sequence[Any]) -> bool:
    if len(wanted) != len(given):
        return False
    left = list(given)
    # The fullest first, since an object with fewer keys also fits another's partner.
    for member in sorted(wanted, key=lambda each: -len(each) if isinstance(each, Mapping) else 0):
        place = next((n for n, each in enumerate(left) if same_value(member, each)), None)
        if place is None:
            return False
        del left[place]
    return True
