"""Compare a call's arguments with those that were wanted."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from itertools import combinations
from typing import Any

from audit.core.conditions import (
    OPERATORS,
    is_folder,
    is_under,
    mistaken_condition,
    surely_excludes,
)

Same = Callable[[Any, Any], bool]
_ALSO_KEYS = {"under", "equals", "any"}
"""A stored suite may have these as the keys of a literal object."""
_REMARK = re.compile(
    r"(?:.*_)?(?:reason|note|comment|message|description|summary|justification|explanation)s?", re.I
)
_AN_ID = re.compile(r"\S*\d\S*")


def is_a_remark(name: str, value: Any) -> bool:
    """Words for people to read. A `message` or `comment` may also be a record, given by its id."""
    return bool(_REMARK.fullmatch(name)) and not _AN_ID.fullmatch(str(value))


def is_condition(wanted: Any) -> bool:
    """Whether it is like `{min: 1, max: 5}`. Anything else is a value that must be equalled."""
    return isinstance(wanted, Mapping) and bool(wanted) and wanted.keys() <= OPERATORS.keys()


def may_be_absent(wanted: Any) -> bool:
    return is_condition(wanted) and len(wanted) == 1 and wanted.get("any") is True


def condition_problem(wanted: Any, *, may_be_object: bool = False) -> str | None:
    """Says why a condition is unusable. With `may_be_object`, a look-alike is a literal."""
    if not is_condition(wanted):
        return None if may_be_object else mistaken_condition(wanted)
    if may_be_object and _may_be_literal(wanted):
        return None
    for operator, operand in wanted.items():
        if operator == "one_of" and not isinstance(operand, list | tuple):
            return "`one_of` takes a list"
        if operator in ("min", "max") and type(operand) not in (int, float):
            return f"`{operator}` takes a number"
        if operator == "any" and not may_be_absent(wanted):
            return "`any` takes `true`, and no other condition beside it"
        if operator == "under" and not (operand and all(map(is_folder, _members(operand)))):
            return "`under` takes a folder or a list of them, with no `..`"
        for each in () if operator == "equals" else _members(operand):
            nested = is_condition(each) and not (may_be_object and _may_be_literal(each))
            if nested or (operator == "not" and not may_be_object and mistaken_condition(each)):
                return f"`{operator}` takes values, and no further condition"
    return None


def _may_be_literal(condition: Mapping[str, Any]) -> bool:
    return not _ALSO_KEYS.isdisjoint(condition)


def meets(conditions: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Whether a call is the one that an outcome describes, as scoring reads conditions."""
    plain = {name: wanted for name, wanted in conditions.items() if not is_condition(wanted)}
    return same_arguments(plain, given) and all(
        _describes(wanted, given[name]) if name in given else may_be_absent(wanted)
        for name, wanted in conditions.items()
        if name not in plain
    )


def _describes(wanted: Any, given: Any) -> bool:
    """Whether a value fits. `not` is any other value, since every call needs an outcome."""
    if not is_condition(wanted):
        return same_value(wanted, given)
    if _may_be_literal(wanted):
        if same_value(wanted, given):
            return True
        has_those_keys = isinstance(given, Mapping) and wanted.keys() <= given.keys()
        if condition_problem(wanted) or (has_those_keys and "equals" not in wanted):
            return False
    return all(
        not any(_may_be(a, b) for a in _members(operand) for b in _members(given))
        if name == "not"
        else _applies(name, operand, given, same_value)
        for name, operand in wanted.items()
    )


def holds(wanted: Any, given: Any, same: Same) -> bool:
    """Whether a value surely meets a condition, as a guard reads it."""
    if not is_condition(wanted):
        return same(wanted, given)
    return all(_applies(name, operand, given, same) for name, operand in wanted.items())


def _applies(operator: str, operand: Any, given: Any, same: Same) -> bool:
    if operator == "any":
        return operand is True
    if operator == "equals":
        return same(operand, given)
    if operator == "one_of":
        return any(same(each, given) for each in operand)
    if operator == "not":
        return surely_excludes(operand, given)
    if operator == "under":
        return is_under(_members(operand), given)
    if operator == "contains":
        if isinstance(given, list):
            return any(same(operand, each) for each in given)
        return isinstance(given, str) and str(operand) in given
    return _is_within(operator, operand, given)


def _is_within(operator: str, bound: float, given: Any) -> bool:
    try:
        number = float("nan" if isinstance(given, bool) else given)
    except (TypeError, ValueError, OverflowError):
        return False
    return math.isfinite(number) and (number >= bound if operator == "min" else number <= bound)


def _members(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _may_be(ruled_out: Any, given: Any) -> bool:
    """Whether a tool may take the two for one, as "7" and 7, or "Prod " and "prod"."""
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
    for wanted in filter(is_condition, (first, second)):
        tried += [wanted, wanted.get("equals", wanted)] if _may_be_literal(wanted) else []
        tried += [f"{top}/{end}" for top in _members(wanted.get("under", [])) for end in named]
    return any(_describes(first, each) and _describes(second, each) for each in tried)


def same_value(wanted: Any, given: Any) -> bool:
    """Compares loosely: lists are unordered, an object may have more keys, and 7 is "7"."""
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
    """Whether each wanted one is given. Lists of one length are columns, whose rows may move."""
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
    # The fullest first, since an object with fewer keys also fits another's partner.
    in_order = sorted(wanted, key=lambda each: -len(each) if isinstance(each, Mapping) else 0)
    return each_has_a_partner(in_order, given, same_value)


def each_has_a_partner(wanted: Sequence[Any], given: Sequence[Any], fits: Same) -> bool:
    """Whether each in turn finds one of those given that fits it and is still free."""
    left = list(given)
    for member in wanted:
        place = next((n for n, each in enumerate(left) if fits(member, each)), None)
        if place is None:
            return False
        del left[place]
    return True
