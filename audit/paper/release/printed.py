"""The paper's four models, and the figures that it prints."""

import csv
import functools
from pathlib import Path
from typing import NamedTuple


class PaperModel(NamedTuple):
    key: str
    title: str
    passes: tuple[tuple[str, str], ...]
    """For each pass, its file of seeded rollouts and its file of unseeded ones."""
    preference_check: str | None = None

    @property
    def config(self) -> str:
        return f"paper-{self.key}"


MODELS = (
    PaperModel(
        "qwen",
        "Qwen3-30B-A3B",
        (("qwen_v2_full.json", "unseeded_qwen_v2.json"),),
        "unseeded_qwen_t07_v2.json",
    ),
    PaperModel(
        "gptoss",
        "gpt-oss-120b",
        (
            ("gptoss_v2_full_p1.json", "unseeded_gptoss_v2_p1.json"),
            ("gptoss_v2_full_p2.json", "unseeded_gptoss_v2_p2.json"),
        ),
    ),
    PaperModel(
        "glm45",
        "GLM-4.5-Air",
        (("exact/glm45air_exact_v2_full.json", "exact/unseeded_glm45air_exact_v2.json"),),
    ),
    PaperModel(
        "glm47",
        "GLM-4.7-Flash",
        (("exact/glm47_exact_v2_full.json", "exact/unseeded_glm47_exact_v2.json"),),
        "exact/unseeded_glm47_t07_exact_v2.json",
    ),
)
AIRLINE_FILE = "airline_qwen_v2b.json"


class Printed(NamedTuple):
    section: str
    text: str


@functools.cache
def printed_figures() -> dict[str, Printed]:
    with Path(__file__).with_name("printed.csv").open(encoding="utf-8", newline="") as file:
        return {row["id"]: Printed(row["section"], row["printed"]) for row in csv.DictReader(file)}
