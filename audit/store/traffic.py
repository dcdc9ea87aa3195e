"""How a run's requests went, added up."""

from array import array
from collections import Counter

import numpy as np

from audit.core.records import Rollout
from audit.studies.summary import TrafficFigures

# The server may have failed on what the model wrote, which the retry then samples anew.
_MAY_HIDE_A_TURN = {"server_error", "malformed_reply", "connection", "timeout"}


class TrafficTotals:
    def __init__(self) -> None:
        self._latencies = array("f")
        self._failed: Counter[str] = Counter()
        self._repairs: Counter[str] = Counter()
        self._requests: Counter[str] = Counter()
        self._resampled: Counter[str] = Counter()
        self.from_cache = 0
        self._reply_ids: dict[str, list[tuple[str, str]]] = {}

    def add(self, rollout: Rollout) -> None:
        if (traffic := rollout.traffic) is None:
            return
        self._latencies.extend(traffic.latencies)
        self.from_cache += traffic.from_cache
        self._requests[rollout.condition] += len(traffic.latencies) or 1
        if traffic.failed_attempts or traffic.repairs:
            self._resampled[rollout.condition] += bool(
                traffic.failed_attempts.keys() & _MAY_HIDE_A_TURN
            )
            self._failed.update(traffic.failed_attempts)
            self._repairs.update(traffic.repairs)
        if traffic.first_reply_id and rollout.fault is None:
            cells = self._reply_ids.setdefault(traffic.first_reply_id, [])
            cells.append((rollout.task, rollout.condition))

    def summary(self, endpoints: list[str], begun: str | None) -> TrafficFigures:
        latency = None
        if self._latencies:
            points = np.percentile(self._latencies, [50, 95, 99])
            latency = {
                f"p{n}": round(float(p), 4) for n, p in zip((50, 95, 99), points, strict=True)
            }
        # An id that different requests share is a server's constant, and says nothing.
        clones = sum(len(cells) - 1 for cells in self._reply_ids.values() if len(set(cells)) == 1)
        return {
            "latency": latency,
            "failed_attempts": dict(sorted(self._failed.items())),
            "resampled": {
                condition: {"rollouts": self._resampled[condition], "requests": requests}
                for condition, requests in sorted(self._requests.items())
                if self._resampled.total()
            },
            "repairs": dict(sorted(self._repairs.items())),
            "from_cache": self.from_cache,
            "cloned_repeats": clones,
            "endpoints": endpoints,
            "begun": begun,
        }
