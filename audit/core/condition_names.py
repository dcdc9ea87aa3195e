"""The names of the conditions, and what people write when they mean one."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

OPERATORS = {
    "one_of": "one of",
    "not": "not",
    "min": "at least",
    "max": "at most",
    "contains": "containing",
    "under": "under",
    "equals": "equal to",
    "any": "of any value:",
}
_OTHER_NAMES = {
    "one_of": "in oneof anyof enum choices among either or allowed isin",
    "not": "ne neq nin notin noneof notoneof notequal notequals notequalto isnot isnt except "
    "exclude excludes excluding notcontains notlike nor",
    "min": "minimum gt gte ge atleast greaterthan greaterthanorequal morethan above minvalue "
    "exclusiveminimum between > >=",
    "max": "maximum lt lte le atmost lessthan lessthanorequal below upto maxvalue "
    "exclusivemaximum < <=",
    "contains": "containing includes including has substring regex regexp pattern matches match "
    "like ilike suffix endswith icontains",
    "under": "prefix startswith beginswith pathprefix within inside beneath subpath glob",
    "equals": "eq is const exact exactly equalto = ==",
    "any": "anything anyvalue optional exists",
    "": "and allof minlength maxlength minitems maxitems ignorecase caseinsensitive inclusive",
}
_MEANT = {
    **{name: meant for meant, names in _OTHER_NAMES.items() for name in names.split()},
    **{name.replace("_", ""): name for name in OPERATORS},
    "!=": "not",
}
_SHORT = 4  # `tax` and `note` are a letter from `max` and `not`, and are no typos


def meant_by(key: Any, beside_a_condition: bool = False) -> str | None:
    """The condition that the key stands for. Empty if it is one that we lack, None if no one."""
    name = re.sub(r"[\s_$-]", "", str(key)).casefold()
    if name in _MEANT:
        return _MEANT[name]
    if key == "$ref":
        return ""
    for known in (each.replace("_", "") for each in OPERATORS):
        jumbled = set(name) == set(known) and len(name) <= len(known) + 1
        if jumbled and name not in ("ton", "nay", "mini", "onto"):
            return _MEANT[known]
    long = [each for each in _MEANT if len(each) > _SHORT]
    near = difflib.get_close_matches(name, OPERATORS, 1, 0.65) if beside_a_condition else []
    if near:
        return near[0]
    near = difflib.get_close_matches(name, long, 1, 0.88)
    return _MEANT[near[0]] if near and name not in ("allow", "patterns", "choice") else None


def mistaken_condition(wanted: Any) -> str | None:
    """The fault of an object whose every key looks like a condition, though some are none."""
    if not isinstance(wanted, Mapping):
        return None
    unknown = [key for key in wanted if key not in OPERATORS]
    mixed = len(unknown) < len(wanted)
    if not unknown or any(meant_by(key, mixed) is None for key in unknown):
        return None
    meant = meant_by(unknown[0], mixed)
    hint = f"Did you mean '{meant}'?" if meant else f"Choose from: {', '.join(OPERATORS)}."
    escape = 'For an object with that key, write {"equals": {...}}'
    return f"'{unknown[0]}' is no condition. {hint} {escape}"
