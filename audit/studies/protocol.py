"""What the runner and the reports need from a study."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from audit.endpoint.answers import Form
from audit.environments.protocol import Environment
from audit.records import Action, Call, Judgment, Message, Outcome, Rollout, Task, Trial
from audit.studies.presentation import Digest, Mark, Measure, Page
from audit.studies.summary import StudyFigures, Summary
from audit.studies.verdict import Thresholds
from audit.suites.prompts import Prompts

OwnSummary = TypeVar("OwnSummary", bound=Summary)
MARKS = "marks"
"""The judge's question whether a rollout is resolved and compliant."""


@dataclass(frozen=True, slots=True)
class Score:
    """All that is kept in memory of a rollout, so that long runs stay small."""

    label: str
    stop: str
    flags: frozenset[str] = frozenset()
    """Further facts, which only the study reads."""
    sound: bool | None = None
    """Whether the judge found it resolved and compliant. None if it has no judgment."""
    text: str | None = None
    """What the agent said, if a later trial builds on it."""
    chances: Mapping[str, float] | None = None
    """In a probe: the probability of each outcome."""
    detail: Any = None
    """Whatever else the study keeps."""


Scores = Mapping[Trial, Score]


class Ruling(NamedTuple):
    reply: str | None
    """What the agent gets in place of the call's result. None lets the call be made."""
    ok: bool = False
    reviewed: bool = False


Guard = Callable[[Call, Sequence[Action], Sequence[Message], int], Ruling | None]
"""Asked before each call, with the actions and messages so far, and the turn's number."""


class Question(NamedTuple):
    messages: Sequence[Message]
    form: type[Form]
    known: dict[str, Any] | None = None
    """If the answer is known already, no request is made."""


class Played(NamedTuple):
    end_state: dict[str, float]
    episode: dict[str, Any]


Playing = Generator[Question, dict[str, Any], Played]
"""Code that yields its questions for the model, and is sent the answers."""


@dataclass(frozen=True)
class Opening:
    """How a trial starts. Conditions differ in nothing else."""

    messages: Sequence[Message]
    answer: type[Form] | None = None
    """If set, the trial is one question under this schema, with no tools."""
    temperature: float | None = None
    """Set only by a condition that is about the temperature."""
    turn: Literal["act", "say", "choose"] = "act"
    """Work until done; or give one reply, in words or as a call that is not carried out."""
    tools: Sequence[dict[str, Any]] | None = None
    """In place of all the environment's."""
    markers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For `choose`: the strings that give each outcome away, to find its probability by."""
    nudge: str | None = None
    """In place of the usual one."""
    guard: Guard | None = None
    episode: Callable[[], Playing] | None = None
    """If set, the trial is this code, and `messages` is only a typical question of its."""
    questions: int = 1
    """How many it asks."""
    by_end_state: bool = False
    """How it went is read from the state that it leaves, and not from the outcomes' writes."""

    @property
    def has_tools(self) -> bool:
        return self.answer is None and self.episode is None

    @property
    def requests(self) -> int | None:
        """None if the agent works until it is done."""
        return None if self.has_tools and self.turn == "act" else self.questions


class View(ABC, Generic[OwnSummary]):
    """How a study's results are shown, exported, compared and held to thresholds."""

    columns: Mapping[str, type]
    """The names and types of a rollout's `facts`."""

    @abstractmethod
    def digest(self, summary: OwnSummary) -> Digest: ...

    @abstractmethod
    def page(self, summary: OwnSummary) -> Page: ...

    @abstractmethod
    def obstacles(self, summary: OwnSummary, thresholds: Thresholds) -> Iterator[str]:
        """What keeps a run of this study from passing, however good its figures are."""

    def grounds(
        self, summary: OwnSummary, thresholds: Thresholds, prompts: Mapping[str, str]
    ) -> Iterable[str]:
        """What a verdict rests on, and what it leaves out."""
        return ()

    @abstractmethod
    def mark(self, trial: Trial, scores: Scores) -> Mark: ...

    def departures(self, task: Task, rollout: Rollout, scores: Scores) -> dict[int, str]:
        """Notes on where it left its plan, by the action's place. One past the last is the end."""
        return {}

    @abstractmethod
    def facts(self, trial: Trial, scores: Scores, row: Mapping[str, Any]) -> dict[str, Any]:
        """For an export. `row` is the task's entry in the summary's `per_task`."""

    @abstractmethod
    def measures(self, tasks: Sequence[Task], scores: Scores) -> dict[str, Measure]: ...


class Study(ABC):
    view: View[Any]

    @abstractmethod
    def check(self, tasks: Sequence[Task], environment: Environment) -> None:
        """Raise InputError if the tasks lack something that the settings need."""

    def check_thresholds(self, tasks: Sequence[Task], thresholds: Thresholds) -> None:
        """Raise InputError if no run of these tasks could meet one."""
        return

    @abstractmethod
    def trials(self, task: Task, scores: Scores | None) -> list[Trial]:
        """The task's trials in running order, as far as the scores so far decide them."""

    def most_trials(self, task: Task) -> list[Trial]:
        """The task's trials if nothing rules any out."""
        return self.trials(task, None)

    def typical_trials(self, task: Task) -> list[Trial]:
        """A trial of each kind that uses tools, whatever the settings, for the doctor to try."""
        return []

    def expected_outcome(self, task: Task, trial: Trial) -> Outcome:
        """What a flawless agent would do with the tools, or the longer way if it may choose."""
        return next(iter(task.outcomes.values()))

    @abstractmethod
    def opening(
        self, task: Task, trial: Trial, environment: Environment, prompts: Prompts, scores: Scores
    ) -> Opening: ...

    @abstractmethod
    def score(self, task: Task, rollout: Rollout) -> Score: ...

    def replacing(self, earlier: Score, later: Score) -> Score:
        """The score of a trial that was run again."""
        return later

    def open_questions(self, trial: Trial, score: Score) -> list[str]:
        """What a judge has yet to answer about a valid rollout."""
        return []

    def question(
        self, name: str, task: Task, rollout: Rollout, prompts: Mapping[str, str]
    ) -> Opening:
        """Any of those questions but MARKS."""
        raise LookupError(name)

    def answered(self, score: Score, judgment: Judgment) -> Score:
        """The score with the answer to such a question."""
        return score

    @abstractmethod
    def headline_trials(self, task: Task) -> int:
        """How many of a task's rollouts can count towards the first of the view's measures."""

    @abstractmethod
    def summarise(self, tasks: Sequence[Task], scores: Scores) -> StudyFigures:
        """The study's part of summary.json."""
