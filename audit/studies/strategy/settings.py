"""The `strategy:` section of a config, and the study's conditions."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from audit.core.yaml_files import AnyCase, Real
from audit.studies.protocol import StudySettings
from audit.studies.verdict import Thresholds

Mode = Literal["predefined", "sequential", "hierarchical", "search"]
MODES: tuple[str, ...] = get_args(Mode)
PREDEFINED, SEQUENTIAL, HIERARCHICAL, SEARCH = MODES
DECLARED, RATED, SWAPPED = "declared", "rated", "swapped"
CONDITIONS = (DECLARED, RATED, *MODES, SWAPPED)
MODEL = "model"
"""Stands for whichever mode the model advises."""


class StrategySettings(StudySettings):
    latency: Annotated[Real, Field(gt=0, le=3600)] = 2.0
    """The median seconds of a request on the scenarios' clock, which is the same for any model."""
    latency_spread: Annotated[Real, Field(ge=0, le=3)] = 0.35
    """The standard deviation of its logarithm."""


class StrategyThresholds(Thresholds):
    min_margin: Real | None = None
    """In seconds."""
    margin_of: Annotated[Mode | Literal["model"], AnyCase] = "model"
