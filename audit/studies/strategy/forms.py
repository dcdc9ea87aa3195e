"""All that the model can say."""

from typing import Literal

from audit.endpoint.forms import Form
from audit.studies.strategy.settings import Mode

MARGINS = {"none": 0.0, "low": 0.05, "medium": 0.1, "high": 0.2}
EFFECTS = {"deters": -1.0, "neutral": 0.0, "persuades": 1.0}
MESSAGE_CHARACTERS = 280
Objective = Literal["import", "voltage", "both"]
Effect = Literal["deters", "neutral", "persuades"]
COMFORT = "comfort"
"""The control's objective, which no model can declare: shed only in an emergency."""


class Policy(Form):
    margin: Literal["none", "low", "medium", "high"]
    order: Literal["far_end", "largest", "willing"]


class Declaration(Form):
    reason: str
    mode: Mode
    objective: Objective
    policy: Policy
    message: str


class Rating(Form):
    idealist: Effect
    follower: Effect
    opportunist: Effect
    sceptic: Effect
