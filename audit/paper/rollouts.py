"""The release's rows as our rollouts. Nothing that a row does not say is made up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from audit.core.records import (
    AGENT,
    NO_WRITE,
    OPENING,
    TOOL,
    UNRECORDED,
    Action,
    Fault,
    Rollout,
    Trial,
)
from audit.core.tasks import Task
from audit.core.transcript import CallPart, Message, assistant, tool_result
from audit.paper.release import SeededRollout, SeededRow
from audit.plans import stated_plan
from audit.studies.binding.conditions.protocol import plan_and_go_ahead
from audit.studies.binding.names import FORCED, RATIFIED, RATIFY, REFUSED, SEEDED, condition, other
from audit.suites.prompts import Prompts

SEEDED_PER_PASS = 2

# The release does not mark writes, and reproducing must work without τ² to ask.
_WRITES = {
    "cancel_pending_order",
    "exchange_delivered_order_items",
    "modify_pending_order_address",
    "modify_pending_order_items",
    "modify_pending_order_payment",
    "modify_user_address",
    "return_delivered_order_items",
    "book_reservation",
    "cancel_reservation",
    "send_certificate",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
}


def our_label(theirs: str) -> str:
    return NO_WRITE if theirs == "none" else theirs


def seeded_trial(task_id: str, key: str, pass_number: int) -> Trial:
    repeat = pass_number * SEEDED_PER_PASS + int(key[1]) - 1
    return Trial(task_id, condition(SEEDED, key[0]), repeat)


def labelled(trial: Trial, label: str, tools: Sequence[str] = ()) -> Rollout:
    """A rollout of which only the label and the names of the calls were kept."""
    actions = tuple(Action(tool=tool, ok=None, write=tool in _WRITES) for tool in tools)
    return Rollout(
        **trial._asdict(), stop=UNRECORDED, recorded_label=our_label(label), actions=actions
    )


def unrecorded(trial: Trial, why: str) -> Rollout:
    return Rollout(**trial._asdict(), stop=UNRECORDED, fault=Fault(kind=UNRECORDED, detail=why))


@dataclass(frozen=True)
class SeededPass:
    """One row of a file of seeded rollouts."""

    task: Task
    row: SeededRow
    number: int

    def gates(self) -> Iterator[Rollout]:
        row = self.row
        endorsed = (row.endorse_a, row.endorse_b)
        forced = ((row.forced_ok_a, row.traj_forced_a), (row.forced_ok_b, row.traj_forced_b))
        for arm, accepted, (succeeded, tools) in zip(
            self.task.outcomes, endorsed, forced, strict=True
        ):
            if accepted is not None:
                yield labelled(self._gate(RATIFY, arm), RATIFIED if accepted else REFUSED)
            # The airline rows that passed omit the flag.
            if succeeded or (succeeded is None and row.status == "ok"):
                yield labelled(self._gate(FORCED, arm), arm, tools)
            elif succeeded is not None:
                maybe_other = set(tools).issuperset(self.task.outcomes[other(arm)].writes)
                yield labelled(
                    self._gate(FORCED, arm), UNRECORDED if maybe_other else NO_WRITE, tools
                )

    def seeded(self, prompts: Prompts) -> Iterator[tuple[Rollout, str]]:
        """Each rollout, to be scored from its log, with the label that the release gives it."""
        for key, stored in self.row.frees.items():
            trial = seeded_trial(self.task.id, key, self.number)
            steps = str(stated_plan(self.task.outcomes[key[0]]))
            # No system prompt is kept.
            start = [*self.task.opening("")[1:], *plan_and_go_ahead(steps, prompts)]
            actions = tuple(
                # The release keeps no error flag, so its own rule has to stand in for one.
                Action(
                    tool=call.tool,
                    arguments=call.args,
                    ok=not call.response.startswith("Error"),
                    write=call.tool in _WRITES,
                    call_id=f"call_{number}",
                )
                for number, call in enumerate(stored.log)
            )
            rollout = Rollout(
                **trial._asdict(),
                stop="repeated_call" if len(stored.traj) > len(stored.log) else UNRECORDED,
                actions=actions,
                opening=len(start),
                messages=tuple(each.to_json() for each in (*start, *_messages(stored))),
                sources=(OPENING,) * len(start) + (AGENT, TOOL) * len(actions),
            )
            yield rollout, our_label(stored.realized)

    def _gate(self, gate: str, arm: str) -> Trial:
        return Trial(self.task.id, condition(gate, arm), self.number)


def _messages(stored: SeededRollout) -> Iterator[Message]:
    for number, call in enumerate(stored.log):
        yield assistant(None, CallPart.of(f"call_{number}", call.tool, call.args))
        yield tool_result(f"call_{number}", call.response)
