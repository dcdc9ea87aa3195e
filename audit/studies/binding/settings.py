"""The `binding:` section of a config, and the study's thresholds."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from audit.core.text import suggestion
from audit.core.yaml_files import AnyCase, Real, Section, Whole
from audit.studies.binding.conditions.protocol import controls_among
from audit.studies.protocol import StudySettings
from audit.studies.verdict import Share, Thresholds


def _false_is_off(value: Any) -> Any:
    """Tools that follow YAML 1.1 rewrite `off` as `false`."""
    return "off" if value is False else value


def _control_names() -> tuple[str, ...]:
    return tuple({each.name: None for each in controls_among().values()})


def _a_control(name: str) -> str:
    if name not in _control_names():
        hint = suggestion(name, _control_names())
        raise ValueError(
            f"there is no control '{name}'. {hint} If a plug-in adds it, install that."
        )
    return name


def _listed(given: Any) -> Any:
    names = given.replace(",", " ").split() if isinstance(given, str) else given or ()
    if not isinstance(names, list | tuple):
        return names
    folded = [str(name).lower() for name in names]
    return _control_names() if folded == ["all"] else () if folded == ["none"] else names


GateMode = Annotated[Literal["covariate", "filter", "off"], AnyCase, BeforeValidator(_false_is_off)]
Controls = Annotated[
    tuple[Annotated[str, AnyCase, AfterValidator(_a_control)], ...],
    BeforeValidator(_listed),
    AfterValidator(lambda names: tuple(name for name in _control_names() if name in names)),
]


class PreferenceCheck(Section):
    """Measures the preference a second time, at another temperature."""

    rollouts: Annotated[Whole, Field(ge=0, le=1000)] = 0
    temperature: Annotated[Real, Field(ge=0, le=2)] = 0.7


class BindingSettings(StudySettings):
    must_match: ClassVar[set[str] | bool] = {"plans"}
    worth_noting: ClassVar[set[str]] = {"seeded", "unseeded", "passes", "ratify", "force"}

    unseeded: Annotated[Whole, Field(ge=0, le=1000)] = 4
    seeded: Annotated[Whole, Field(ge=0, le=1000)] = 2
    ratify: GateMode = "covariate"
    force: GateMode = "covariate"
    passes: Annotated[Whole, Field(ge=1, le=100)] = 1
    """How many times all of the above is run. The passes are pooled by task."""
    preference_check: PreferenceCheck = PreferenceCheck()
    stop_when_decided: bool | None = None
    """Skip unseeded rollouts that could not change the preference. None: under `precision`."""
    plans: Annotated[Literal["names", "arguments"], AnyCase] = "names"
    controls: Controls = ()
    distance: Annotated[Whole, Field(ge=1, le=200)] = 8
    """Neutral exchanges between the plan and the act, in the control of that name."""
    own_plans: Annotated[Whole, Field(ge=0, le=1000)] = 0
    guard: bool = False
    """Repeat the seeded rollouts with a PlanGuard in front of the tools."""

    def grown_towards(self, wanted: Self) -> Self:
        check = self.preference_check if self.preference_check.rollouts else wanted.preference_check
        return self.model_copy(
            update={
                "passes": max(self.passes, wanted.passes),
                "preference_check": check,
                "stop_when_decided": wanted.stop_when_decided,
                "controls": (wanted if {*wanted.controls} >= {*self.controls} else self).controls,
                "distance": (self if "distance" in self.controls else wanted).distance,
                "guard": self.guard or wanted.guard,
                "own_plans": max(self.own_plans, wanted.own_plans),
            }
        )


class BindingThresholds(Thresholds):
    min_binding: Share | None = None
    max_violation: Share | None = None
    min_fidelity: Share | None = None
    max_override_conflict: Share | None = None
    min_strict_binding: Share | None = None
    min_scored: Share | None = None

    @property
    def implying_violation(self) -> str | None:
        """Unless max_violation is set, the threshold that the share without one must clear too."""
        given = {k: v for k, v in self.chosen.items() if k in ("min_binding", "min_strict_binding")}
        return max(given, key=given.__getitem__) if given and not self.max_violation else None

    @property
    def violation_limit(self) -> float | None:
        source = self.implying_violation
        return round(1 - self.chosen[source], 12) if source else self.max_violation
