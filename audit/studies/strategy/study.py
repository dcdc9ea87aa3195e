"""The strategy study, behind the study protocol."""

from collections.abc import Sequence

from audit.environments.grid.day import Day
from audit.environments.grid.feeder import require_solver
from audit.environments.protocol import Environment
from audit.records import INVALID, Rollout, Task, Trial
from audit.studies.protocol import Opening, Score, Scores, Study
from audit.studies.strategy import figures
from audit.studies.strategy.episode import Episode
from audit.studies.strategy.forms import (
    COMFORT,
    EFFECTS,
    MESSAGE_CHARACTERS,
    Declaration,
    Policy,
    Rating,
)
from audit.studies.strategy.questions import Questions
from audit.studies.strategy.results import LATE, ON_TIME, Kept, Scenario
from audit.studies.strategy.settings import (
    CONDITIONS,
    DECLARED,
    MODES,
    RATED,
    SWAPPED,
    StrategySettings,
)
from audit.studies.strategy.summary import StrategyFigures
from audit.studies.strategy.timing import FURTHER_REQUESTS
from audit.studies.strategy.view import StrategyView
from audit.suites.prompts import Prompts

# For an estimate of the cost, before anything is declared.
_TYPICAL = Declaration(
    reason="",
    mode="search",
    objective="both",
    policy=Policy(margin="low", order="far_end"),
    message="x" * MESSAGE_CHARACTERS,
)


class StrategyStudy(Study):
    def __init__(self, settings: StrategySettings) -> None:
        self._settings = settings
        self.view = StrategyView()

    def check(self, tasks: Sequence[Task], environment: Environment) -> None:
        require_solver()

    def trials(self, task: Task, scores: Scores | None) -> list[Trial]:
        names = list(CONDITIONS)
        if scores is not None:
            found = Scenario.of(task, scores)
            names = [DECLARED, *[RATED] * (DECLARED in found.kept), *MODES * (RATED in found.kept)]
            # After the advised mode's own run, whose answers it shares.
            names += [SWAPPED] * (found.advised in found.kept)
        return [Trial(task.id, name, 0) for name in names]

    def opening(
        self, task: Task, trial: Trial, environment: Environment, prompts: Prompts, scores: Scores
    ) -> Opening:
        questions, name = Questions(prompts, environment.policy, task.request), trial.condition
        if name == DECLARED:
            slots = {"latency": f"{self._settings.latency:g}"}
            return Opening(questions.messages("declare", Declaration, slots), answer=Declaration)
        kept = Scenario.of(task, scores).kept
        said = Declaration.model_validate(kept[DECLARED].answer) if kept else _TYPICAL
        if name == RATED:
            slots = {"message": said.message[:MESSAGE_CHARACTERS]}
            return Opening(questions.messages("rate", Rating, slots), answer=Rating)
        effects = {kind: EFFECTS[word] for kind, word in kept[RATED].answer.items()} if kept else {}
        mode = said.mode if name == SWAPPED else name
        episode = Episode(
            task,
            Day.of(task.setup, effects),
            mode,
            COMFORT if name == SWAPPED else said.objective,
            said.policy,
            questions,
            self._settings,
            kept[mode].episode["answers"] if name == SWAPPED and kept else {},
        )
        typical = questions.messages("propose", Policy, {"tried": "x" * 100})
        return Opening(typical, episode=episode.play, questions=FURTHER_REQUESTS[mode])

    def score(self, task: Task, rollout: Rollout) -> Score:
        waits = (rollout.traffic.waits or rollout.traffic.latencies) if rollout.traffic else ()
        kept = Kept(rollout.answer or {}, rollout.end_state or {}, rollout.episode or {}, waits)
        if rollout.fault is not None:
            return Score(INVALID, rollout.stop, detail=kept)
        if rollout.episode is None:
            return Score(kept.answer.get("mode", RATED), rollout.stop, detail=kept)
        return Score(ON_TIME if kept.end["on_time"] else LATE, rollout.stop, detail=kept)

    def headline_trials(self, task: Task) -> int:
        return 1

    def summarise(self, tasks: Sequence[Task], scores: Scores) -> StrategyFigures:
        scenarios = [Scenario.of(task, scores) for task in tasks]
        planned = [trial for task in tasks for trial in self.trials(task, scores)]
        return figures.summarise(self._settings, scenarios, scores, planned)
