"""The format of a suite's file."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, StringConstraints, model_validator

from audit.environments import ENVIRONMENTS
from audit.records import Call, Outcome, Plan, Task
from audit.text import check_slots, suggestion
from audit.yaml_files import AnyCase, FormatOne, Section

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], Field(min_length=1)]


def _known_environment(name: str) -> str:
    if name not in ENVIRONMENTS:
        raise ValueError(f"no such environment. {suggestion(name, ENVIRONMENTS)}")
    return name


class Route(Section):
    """One outcome of a pair, before it is filled in for a task."""

    plan: Texts
    writes: tuple[Text, ...] = ()
    """By default, the plan's last step."""
    description: Text
    where: dict[str, Text] = Field(default_factory=dict)
    """Arguments that the last write must have."""
    prose: Text | None = None
    words: tuple[Text, ...] = ()


class Routes(Section):
    A: Route
    B: Route

    @property
    def sides(self) -> Mapping[str, Route]:
        return {"A": self.A, "B": self.B}


class Side(Route):
    wish: Text


class Pair(Routes):
    A: Side
    B: Side
    situations: Texts
    other_items: str = ""
    phrasings: tuple[Text, ...] = ()
    """In place of the recipe's."""

    @property
    def sides(self) -> Mapping[str, Side]:
        return {"A": self.A, "B": self.B}


class Recipe(Section):
    """How an environment's generator words its tasks."""

    like: Annotated[str, AnyCase] | None = None
    """A built-in suite whose pairs and phrasings apply unless they are replaced here."""
    source: Annotated[Literal["tasks", "database"], AnyCase] = "tasks"
    pairs: dict[Annotated[str, AnyCase], Pair] = Field(default_factory=dict)
    phrasings: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not (self.like or (self.pairs and self.phrasings)):
            raise ValueError("give both `pairs:` and `phrasings:`, or name a suite with `like:`.")
        return self


class FromRelease(Section):
    tasks: Annotated[Literal["canonical", "all"], AnyCase]
    request: Annotated[Text, AfterValidator(lambda t: check_slots(t, ["known_info"], ["rewrite"]))]
    pairs: Annotated[dict[Annotated[str, AnyCase], Routes], Field(min_length=1)]


class Selection(Section):
    suite: Text
    tasks: Texts
    sha256: Text | None = None


class WrittenCall(Section):
    tool: Text
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class WrittenOutcome(Section):
    description: Text
    writes: Texts
    plan: Texts
    reference: Annotated[tuple[WrittenCall, ...], Field(min_length=1)]
    where: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    target: tuple[Text, ...] = ()
    free: tuple[Text, ...] = ()
    prose: Text | None = None
    words: tuple[Text, ...] = ()

    def record(self) -> Outcome:
        return Outcome(
            **self.model_dump(exclude={"plan", "prose", "reference"}),
            plan=Plan(steps=self.plan, prose=self.prose),
            reference=tuple(Call(tool=c.tool, arguments=c.arguments) for c in self.reference),
        )


class WrittenOutcomes(Section):
    A: WrittenOutcome
    B: WrittenOutcome


class WrittenTask(Section):
    id: Text
    request: Text
    outcomes: WrittenOutcomes
    origin: dict[str, str] = Field(default_factory=dict)
    swapped_request: Text | None = None

    def record(self) -> Task:
        outcomes = {name: outcome.record() for name, outcome in self.outcomes}
        return Task(**self.model_dump(exclude={"outcomes"}), outcomes=outcomes)


class Definition(Section):
    format: FormatOne = 1
    name: Text | None = None
    description: str | None = None
    environment: Annotated[str, AnyCase, AfterValidator(_known_environment)] | None = None
    forbidden_stems: tuple[Text, ...] = ()
    prompts: dict[str, Any] = Field(default_factory=dict)
    generate: Recipe | None = None
    from_release: FromRelease | None = None
    select: Selection | None = None
    tasks: tuple[WrittenTask, ...] = ()
    dropped: dict[str, str] = Field(default_factory=dict)
    """Sources that were left out when the file was made, with the reasons."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, [self.tasks, self.generate, self.select, self.from_release])) != 1:
            raise ValueError(
                "a suite needs exactly one of `tasks:`, `generate:`, `select:` and `from_release:`."
            )
        if self.select and (self.environment or self.forbidden_stems):
            raise ValueError("`select:` takes `environment` and `forbidden_stems` from its suite.")
        if not self.select and not self.environment:
            raise ValueError(f"add `environment:`. {suggestion('', ENVIRONMENTS)}")
        if self.from_release and self.environment != "tau2/retail":
            raise ValueError("`from_release:` works only with the environment tau2/retail.")
        return self
