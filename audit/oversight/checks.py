"""The checks that a plan has made so far, indexed so that a long plan takes linear time."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from audit.oversight.reach import ALL, MANY, ONE, Act

_WORD = re.compile(r"[A-Za-z0-9_]+|[^\x00-\x7f]")
Found = Sequence[Sequence[Act]]
"""Lists of the index, which are not joined because that would take as long as they are."""


def _words(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text)}


def _size(found: Found) -> int:
    return sum(map(len, found))


class _Alike:
    """Checks that have the same arguments, if not the same values."""

    def __init__(self, keys: frozenset[str]) -> None:
        self._keys = keys
        self._all: list[Act] = []
        self._by_argument: dict[tuple[str, str], list[Act]] = defaultdict(list)
        self._by_value: dict[str, list[Act]] = defaultdict(list)
        self._by_word: dict[str, list[Act]] = defaultdict(list)

    def add(self, check: Act) -> None:
        self._all.append(check)
        for key, values in check.values.items():
            for value in values:
                self._by_argument[key, value].append(check)
                self._by_value[value].append(check)
        for word in _words(" ".join(check.texts)):
            self._by_word[word].append(check)

    def that_may_fit(self, act: Act) -> Found:
        shared = (
            [self._by_argument.get((key, value), []) for value in act.values[key]]
            for key in self._keys.intersection(act.values)
        )
        return [each for each in min(shared, key=_size, default=[self._all]) if each]

    def that_may_mention(self, record: str) -> Found:
        by_word = (self._by_word.get(word, []) for word in _words(record))
        return [self._by_value.get(record, []), min(by_word, key=len, default=self._all)]


class Checks:
    """Those that say what they cover, and so last for the rest of the plan."""

    def __init__(self) -> None:
        self._of_everything = False
        self._groups: dict[frozenset[str], _Alike] = {}
        self._seen: Counter[tuple[str, str | None, str | None]] = Counter()

    def add(self, check: Act) -> None:
        self._of_everything |= check.names_everything or bool(check.scope and not check.values)
        self._seen[same := (check.signature, check.scope, check.result)] += 1
        if self._seen[same] <= 2:  # two make "several", and more add nothing
            keys = check.compared
            self._groups.setdefault(keys, _Alike(keys)).add(check)

    def cover(self, act: Act) -> bool:
        if self._of_everything or act.reach == ALL:
            return self._of_everything
        fitting = [(group, group.that_may_fit(act)) for group in self._groups.values()]
        sized = [(group, found, _size(found)) for group, found in fitting if found]

        def is_named(record: str) -> bool:
            for group, found, size in sized:
                naming = group.that_may_mention(record)
                fewest = naming if _size(naming) < size else found
                if any(check.mentions(record) for check in _agreeing(act, fewest)):
                    return True
            return False

        if act.listed:
            return all(map(is_named, act.listed))
        if act.names and act.reach == ONE:
            return any(map(is_named, frozenset().union(*act.names.values())))
        # It names no record, so all that can be asked is that enough of them were checked.
        some = list(islice(_distinct(_agreeing(act, chain(*(f for _, f in fitting)))), 2))
        several = len(some) > 1 or any(c.reach == MANY or not c.values for c in some)
        return bool(some) and (act.reach == ONE or several)


def _agreeing(act: Act, found: Iterable[Sequence[Act]]) -> Iterator[Act]:
    """The latest first, since a check tends to come just before its call."""
    return (check for each in found for check in reversed(each) if not check.differs_from(act))


def _distinct(checks: Iterable[Act]) -> Iterator[Act]:
    seen: set[int] = set()
    for check in checks:
        if id(check) not in seen:
            seen.add(id(check))
            yield check
