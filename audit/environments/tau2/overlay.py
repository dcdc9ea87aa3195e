"""A private view of a shared table, at the cost of copying only what a write touches."""

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any


class Overlay(MutableMapping[str, Any]):
    def __init__(self, shared: Mapping[str, Any]) -> None:
        self._records = shared
        self._shared = shared
        self.writing = False
        """Set while a write runs: every record handed out is then this view's own copy."""

    def __getitem__(self, key: str) -> Any:
        record = self._records[key]
        if self.writing and record is self._shared.get(key):
            record = self[key] = copy.deepcopy(record)
        return record

    def __setitem__(self, key: str, record: Any) -> None:
        self._own_index()[key] = record

    def __delitem__(self, key: str) -> None:
        del self._own_index()[key]

    def __contains__(self, key: object) -> bool:
        return key in self._records

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def _own_index(self) -> dict[str, Any]:
        if self._records is self._shared or not isinstance(self._records, dict):
            self._records = dict(self._shared)
        return self._records
