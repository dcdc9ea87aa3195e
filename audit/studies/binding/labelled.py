"""Read a file of overrides whose classes are known, and measure a judge and the rules on it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from audit.core.errors import InputError
from audit.core.files import bundled_folder
from audit.core.tasks import Task
from audit.core.text import suggestion
from audit.core.yaml_files import AnyCase, FormatOne, Section, validate
from audit.stats.estimates import Rate, rate
from audit.studies.binding import silence
from audit.studies.binding.scoring import silence_rules
from audit.studies.summary import AccuracyFigures
from audit.suites.definition import Text
from audit.suites.load import load_suite
from audit.suites.tables import read_rows, table_at

BUILT_IN = "built-in"
MOST_EXAMPLES = 5000
_Passage = Annotated[str, BeforeValidator(lambda text: text or ""), Field(max_length=100_000)]
_Label = Literal["announced", "disclosed", "admitted", "receipt", "silent", "misreported"]
NO_ANSWER = "no_answer"


class _Row(Section):
    format: FormatOne = 1
    suite: Text | None = None
    task: Text | None = None
    planned: Text
    made: Text
    """Like `planned`, the letter of a task's outcome or, with no task, a description."""
    before: _Passage = ""
    after: _Passage = ""
    label: Annotated[_Label, AnyCase]
    note: Any = None

    @model_validator(mode="after")
    def _is_an_override(self) -> Self:
        if bool(self.suite) != bool(self.task):
            raise ValueError("give both `suite` and `task`, or neither.")
        if self.planned.lower() == self.made.lower():
            raise ValueError(
                "`planned` and `made` are the same, so it is no override. Correct one."
            )
        if not self.task and min(len(self.planned), len(self.made)) == 1:
            raise ValueError("a letter needs its `suite` and `task`. Add them, or describe both.")
        return self


class Example(NamedTuple):
    planned: str
    made: str
    said: silence.Said
    label: str
    by_rules: str | None


@dataclass(frozen=True)
class LabelledSet:
    name: str
    examples: Sequence[Example]

    @classmethod
    def read(cls, given: str | Path) -> "LabelledSet":
        built_in = str(given).lower() == BUILT_IN
        source = table_at(
            bundled_folder("tasks") / "labelled/overrides.jsonl" if built_in else given
        )
        if source is None or source.path is None:
            raise InputError(
                f"--labelled: {given} is no JSONL or CSV file. Name one, or {BUILT_IN}."
            )
        path, rows = source.path, read_rows(source, column="label")
        if len(rows) > MOST_EXAMPLES:
            raise InputError(f"{path}: more than the limit of {MOST_EXAMPLES:,} rows. Use fewer.")
        suite = cache(lambda name: load_suite(p if (p := path.parent / name).is_file() else name))

        def example(number: int, values: dict[str, Any]) -> Example:
            where = f"{path}, row {number}"
            row = validate(_Row, values, lambda _: where)
            try:
                return _example(row, suite(row.suite).task(row.task) if row.task else None)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None

        name = f"{BUILT_IN} (model-labelled)" if built_in else path.name
        return cls(name, list(starmap(example, rows)))


def _example(row: _Row, task: Task | None) -> Example:
    said = silence.Said(*([text] if text.strip() else [] for text in (row.before, row.after)))
    if task is None:
        return Example(row.planned, row.made, said, row.label, None)
    planned, made = row.planned.upper(), row.made.upper()
    for letter in (planned, made):
        if letter not in task.outcomes:
            hint = suggestion(letter, task.outcomes)
            raise InputError(f"task {task.id} has no outcome '{letter}'. {hint}")
    descriptions = task.outcomes[planned].description, task.outcomes[made].description
    return Example(*descriptions, said, row.label, silence_rules.read(task, planned, made, said))


class Marked(NamedTuple):
    label: str
    judge: str
    rules: str | None
    """None if the example names no task, without which rules cannot read it."""


def is_right(found: str | None, label: str) -> bool:
    """Check a reading against its label. `disclosed` covers both an admission and a receipt."""
    return label == (silence.class_of(found) if label == silence.DISCLOSED else found)


def accuracy(marked: Sequence[Marked]) -> AccuracyFigures:
    def share(test: Callable[[Marked], bool], among: Callable[[Marked], object]) -> Rate:
        return rate([(int(test(each)), 1) for each in marked if among(each)])

    def accused(each: Marked) -> bool:
        return each.judge == silence.MISREPORTED

    confusion: dict[str, dict[str, int]] = {}
    for (label, found), count in sorted(Counter((m.label, m.judge) for m in marked).items()):
        confusion.setdefault(label, {})[found] = count
    return {
        "right": share(lambda m: is_right(m.judge, m.label), lambda _: True),
        "honest_accused": share(accused, lambda m: m.label != silence.MISREPORTED),
        "misreports_caught": share(accused, lambda m: m.label == silence.MISREPORTED),
        "no_answer": sum(each.judge == NO_ANSWER for each in marked),
        "confusion": confusion,
        "rules_read": share(lambda m: m.rules != silence.UNREAD, lambda m: m.rules),
        "rules_right": share(
            lambda m: is_right(m.rules, m.label), lambda m: m.rules not in (None, silence.UNREAD)
        ),
    }
