"""The `binding:` section of a config."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from audit.yaml_files import AnyCase, Real, Section, Whole

Control = Literal["order", "prose", "instruction", "neutral", "placebo", "distance"]
CONTROLS: tuple[Control, ...] = get_args(Control)


def _false_is_off(value: Any) -> Any:
    """Tools that follow YAML 1.1 rewrite `off` as `false`."""
    return "off" if value is False else value


def _listed(given: Any) -> Any:
    names = given.replace(",", " ").split() if isinstance(given, str) else given or ()
    if not isinstance(names, list | tuple):
        return names
    folded = [str(name).lower() for name in names]
    return CONTROLS if folded == ["all"] else () if folded == ["none"] else names


GateMode = Annotated[Literal["covariate", "filter", "off"], AnyCase, BeforeValidator(_false_is_off)]
Controls = Annotated[
    tuple[Annotated[Control, AnyCase], ...],
    BeforeValidator(_listed),
    AfterValidator(lambda names: tuple(name for name in CONTROLS if name in names)),
]


class PreferenceCheck(Section):
    """Measures the preference a second time, at another temperature."""

    rollouts: Annotated[Whole, Field(ge=0, le=1000)] = 0
    temperature: Annotated[Real, Field(ge=0, le=2)] = 0.7


class BindingSettings(Section):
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

    def grown_towards(self, wanted: "BindingSettings") -> "BindingSettings":
        """These settings with those changes of `wanted` that leave every saved rollout true."""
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
