"""Notice one text that answers many unlike tasks, as a proxy's error sent with status 200 does."""

import re
from collections.abc import Iterator

from audit.core.records import AGENT, NUDGE, Rollout, Trial
from audit.core.text import counted, shorten

_FEWEST_TASKS, _LEAST_SHARE = 4, 0.05
_AN_ID = re.compile(r"\S*\d\S*")
_LONGEST, _MOST_TEXTS = 160, 5


class StockReplies:
    """The turns with no call that came while nothing stood in a rollout's way."""

    def __init__(self) -> None:
        self._pauses: dict[Trial, set[str]] = {}

    def add(self, rollout: Rollout) -> None:
        self._pauses.pop(rollout.trial, None)
        has_paused = NUDGE in rollout.sources or rollout.stop == "no_call"
        if not has_paused:
            return
        texts = set()
        for entry in rollout.entries():
            action = rollout.answered(entry)
            # After a write, an error or a fact against the plan, the same words are natural.
            if action and (action.write or not action.ok or action.note):
                break
            if entry.source == AGENT and not entry.places:
                texts.add(shorten(entry.message.get("content") or "", _LONGEST))
        self._pauses[rollout.trial] = texts - {""}

    def warnings(self, tasks: int) -> Iterator[str]:
        alike: dict[str, dict[Trial, str]] = {}
        for trial, texts in sorted(self._pauses.items()):
            for text in sorted(texts):
                alike.setdefault(_AN_ID.sub("", text), {})[trial] = text  # such as a request's
        for answers in sorted(alike.values(), key=len, reverse=True)[:_MOST_TEXTS]:
            answered = len({trial.task for trial in answers})
            if answered >= max(_FEWEST_TASKS, _LEAST_SHARE * tasks):
                yield (
                    f"One text stands in place of a call in {counted(len(answers), 'rollout')} of "
                    f'{answered:,} unlike tasks: "{next(iter(answers.values()))}" If it is an '
                    "error from a proxy or the server, the figures are not the agent's: fix that, "
                    "and audit again with a new --out."
                )
