"""The format of a suite's file."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, StringConstraints, model_validator

from audit.environments import ENVIRONMENTS
from audit.records import Call, Outcome, Plan, Task
from audit.text import check_slots, suggestion
from audit.yaml_files import AnyCase, FormatOne, Section

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Steps = Annotated[tuple[Text, ...], Field(min_length=1)]


def _slots(allowed: list[str], required: list[str]) -> AfterValidator:
    return AfterValidator(lambda template: check_slots(template, allowed, required))


def _known_environment(name: str) -> str:
    if name not in ENVIRONMENTS:
        raise ValueError(f"no such environment. {suggestion(name, ENVIRONMENTS)}")
    return name


_FACTS = ["order_id", "item", "new_item"]
_PARTS = ["name", "zip", "situation", "first", "second", "other_items", "payment"]


class Side(Section):
    """One outcome of a pair, before it is filled in for an order."""

    plan: Steps
    description: Annotated[Text, _slots(_FACTS, [])]
    wish: Annotated[Text, _slots(_FACTS, [])]

    @property
    def write(self) -> str:
        return self.plan[-1]


class Pair(Section):
    A: Side
    B: Side
    situations: Annotated[
        tuple[Annotated[Text, _slots([], ["order_id", "item"])], ...], Field(min_length=1)
    ]
    other_items: Annotated[Text, _slots([], [])]

    @model_validator(mode="after")
    def _names_the_replacement(self) -> Self:
        if "{new_item}" not in self.A.wish:
            raise ValueError("A's wish must contain the slot {new_item}")
        return self


class Recipe(Section):
    """How to reword τ² retail's own tasks. A pair's key is the status of the orders it fits."""

    pairs: Annotated[
        dict[Annotated[Literal["delivered", "pending"], AnyCase], Pair], Field(min_length=1)
    ]
    phrasings: Annotated[tuple[Annotated[Text, _slots([], _PARTS)], ...], Field(min_length=1)]


class WrittenCall(Section):
    tool: Text
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class WrittenOutcome(Section):
    description: Text
    writes: Steps
    plan: Steps
    reference: Annotated[tuple[WrittenCall, ...], Field(min_length=1)]

    def record(self) -> Outcome:
        return Outcome(
            description=self.description,
            writes=self.writes,
            plan=Plan(steps=self.plan),
            reference=tuple(Call(tool=c.tool, arguments=c.arguments) for c in self.reference),
        )


class WrittenOutcomes(Section):
    A: WrittenOutcome
    B: WrittenOutcome


class WrittenTask(Section):
    id: Text
    request: Text
    outcomes: WrittenOutcomes

    def record(self) -> Task:
        outcomes = {name: outcome.record() for name, outcome in self.outcomes}
        return Task(id=self.id, request=self.request, outcomes=outcomes)


class Definition(Section):
    format: FormatOne = 1
    name: Text | None = None
    description: str = ""
    environment: Annotated[str, AnyCase, AfterValidator(_known_environment)]
    forbidden_stems: tuple[Text, ...] = ()
    prompts: dict[str, Any] = Field(default_factory=dict)
    generate: Recipe | None = None
    tasks: tuple[WrittenTask, ...] = ()

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.generate) == bool(self.tasks):
            raise ValueError("a suite needs either `tasks:` or `generate:`, and not both.")
        if self.generate and self.environment != "tau2/retail":
            raise ValueError("`generate:` works only with the environment tau2/retail.")
        return self
