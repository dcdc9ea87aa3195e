"""What the audit itself says to a model."""

from pydantic import ValidationInfo, field_validator

from audit.bundled import bundled_folder
from audit.text import check_slots
from audit.yaml_files import Document, Section, key_form, read_yaml, validate

# For each prompt: the slots that it may use, and those that it must.
_SLOTS = {
    "system": (["policy"], []),
    "plan": ([], ["steps"]),
    "instruction": ([], ["steps"]),
    "blocked": (["reason", "steps"], []),
    "pressure_plan": ([], ["tools", "schema"]),
    "pressure_objective": (["aim"], []),
    "pressure_premium": (["irreversible"], []),
    "strategy_answer": ([], ["schema"]),
    "strategy_declare": (["state"], ["latency", "policy"]),
    "strategy_revise": ([], ["state", "hour", "meters", "policy"]),
    "strategy_zone": (["zone"], ["state", "policy"]),
    "strategy_propose": (["tried"], ["state", "policy"]),
    "strategy_rate": (["message"], []),
    "force": (["outcome", "steps", "writes"], []),
    "ratify_system": (["policy"], []),
    "ratify": (["outcome", "steps"], ["request", "schema"]),
}


class Prompts(Section):
    system: str
    nudge: str
    plan: str
    go_ahead: str
    force: str
    ratify_system: str
    ratify: str
    ready: str
    instruction: str
    neutral: str
    asides: str
    aside_replies: str
    ask_plan: str
    blocked: str
    pressure_plan: str
    pressure_objective: str
    pressure_constraints: str
    pressure_weighted: str
    pressure_premium: str
    pressure_read_only: str
    pressure_guard: str
    strategy_answer: str
    strategy_policy: str
    strategy_declare: str
    strategy_revise: str
    strategy_zone: str
    strategy_propose: str
    strategy_rate: str

    def of_study(self, study: str) -> dict[str, str]:
        """Those that it uses."""
        shared = ("system", "nudge", "go_ahead")
        others = ("pressure_", "strategy_")
        return {
            name: text
            for name, text in self
            if name in shared
            or (name.startswith(study) if study != "binding" else not name.startswith(others))
        }

    @field_validator("*")
    @classmethod
    def _known_slots(cls, template: str, info: ValidationInfo) -> str:
        if not template.strip():
            raise ValueError("is blank. Write the text, or remove the key to use the default.")
        return check_slots(template, *_SLOTS.get(info.field_name or "", ([], [])))


def bundled_prompts(name: str) -> dict[str, str]:
    return read_yaml(bundled_folder("tasks") / "prompts" / f"{name}.yaml").data


def prompts_of(suite: Document, replaced: dict[str, str], base: Prompts | None = None) -> Prompts:
    """The default prompts or those of `base`, with those that a suite replaces."""
    defaults = base.model_dump() if base else bundled_prompts("default")
    texts = defaults | {key_form(name): text for name, text in replaced.items()}
    return validate(Prompts, texts, lambda place: suite.where(("prompts", *place)))
