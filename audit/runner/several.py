"""One cap over several models, each at its own prices.

The meter holds a model to all that the others have left. Its tasks fill only its own part, which
goes by what its whole run is likely to take, so that the models get about equally far. What
other models have spent in the same `out` comes off the cap first.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from audit.config.settings import Budget, Settings
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors
from audit.core.records import Usage
from audit.runner.execute import Execution
from audit.store.folder import RunFolder
from audit.store.spending import ROLLOUTS, Spending

_NOTHING = 1e-12  # a cap of 0 would be no cap


def require_prices(planned: Mapping[str, Settings], cap: Budget) -> None:
    for name, settings in planned.items():
        if cap.max_cost and settings.budget.input_price is None:
            raise InputError(
                f"models: {name} has no prices, so max_cost cannot hold. Give its `budget` an "
                "input_price and an output_price."
            )


def alone_under(cap: Budget, execution: Execution) -> AbstractContextManager[None]:
    """Around a start of one entry of `models:`."""
    name = str(execution.settings.entry)
    require_prices({name: execution.settings}, cap)
    return SharedCap(cap, {name: execution}).turn_of(name)


class SharedCap:
    def __init__(self, cap: Budget, work: Mapping[str, Execution]) -> None:
        self._work = work
        self._limits = cap.model_dump(include={"max_cost", "max_total_tokens"}, exclude_none=True)
        folders = {path for each in work.values() for path in each.folders_under_its_cap()}
        for path in folders - {each.folder.path for each in work.values()}:
            with explaining_disk_errors(path):
                self._take_off(RunFolder(path))
        self._spent: dict[str, Usage] = {}
        self._whole: dict[str, Usage] = {}
        """What each unfinished run is likely to take in all."""
        for name, each in work.items():
            self._spent[name] = self._read_spent(name)
            if not each.is_finished():
                left = each.estimate()
                counts = {key: left[key] for key in ("prompt_tokens", "completion_tokens")}
                self._whole[name] = self._spent[name] + Usage(**counts)

    @contextmanager
    def turn_of(self, name: str) -> Iterator[None]:
        """Around a start of that model's run."""
        own = self._work[name].settings.budget
        caps, portion = {}, 1.0
        for kind, limit in self._limits.items():
            others = (self._amount(kind, n, used) for n, used in self._spent.items() if n != name)
            caps[kind] = max(min(limit - sum(others), getattr(own, kind) or limit), _NOTHING)
            if self._amount(kind, name, self._whole.get(name, Usage())):  # or else it is free
                portion = min(portion, self._part(kind, name) / caps[kind])
        self._work[name].share(own.model_copy(update=caps), portion)
        try:
            yield
        finally:
            self._spent[name] = self._read_spent(name)
        self._whole.pop(name, None)

    def _take_off(self, folder: RunFolder) -> None:
        """At the prices that it records, or else at the dearest of this command's."""
        spending = Spending()
        spending.read(folder.spending)
        if not (used := spending.under_the_cap_of(ROLLOUTS)).tokens:
            return
        cost = folder.read_manifest().settings.budget.cost(used) if folder.holds_a_run else None
        for kind in self._limits:
            dearest = max(self._amount(kind, name, used) for name in self._work)
            self._limits[kind] -= cost if kind == "max_cost" and cost is not None else dearest

    def _part(self, kind: str, name: str) -> float:
        """Of what the finished runs have left."""
        wholes = {n: self._amount(kind, n, usage) for n, usage in self._whole.items()}
        gone = sum(self._amount(kind, n, u) for n, u in self._spent.items() if n not in wholes)
        return float(self._limits[kind] - gone) * wholes[name] / sum(wholes.values())

    def _amount(self, kind: str, name: str, usage: Usage) -> float:
        if kind == "max_total_tokens":
            return usage.tokens
        return self._work[name].settings.budget.cost(usage) or 0

    def _read_spent(self, name: str) -> Usage:
        return self._work[name].read_ledger().spending.under_the_cap_of(ROLLOUTS)
