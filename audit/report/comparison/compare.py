"""Compare saved runs with the first of them."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from audit.config.resolve import read_thresholds
from audit.config.settings import NO_VERDICT
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors, replace_files
from audit.core.text import printable, user_path
from audit.report import publishing
from audit.report.comparison import wording
from audit.report.comparison.figures import (
    ComparedRun,
    ComparisonSummary,
    Pairing,
    likeness,
    paired,
)
from audit.report.comparison.wording import plot
from audit.report.first_screen import cautions
from audit.report.formats import bullets, table_text, wrap
from audit.report.plots import plot_files
from audit.report.saved import Saved, SavedRun
from audit.stats.sequential import after_looks, under_stopping
from audit.store.summary import stopping_size_of
from audit.studies.verdict import EXIT_CODES, fewest_for_a_pass, overall
from audit.studies.wording import invalid_words

SavedKind = TypeVar("SavedKind", bound=Saved)


@dataclass(frozen=True, repr=False)
class Comparison:
    _found: ComparisonSummary

    @property
    def summary(self) -> dict[str, Any]:
        """Return what `compare --json` prints."""
        return cast("dict[str, Any]", self._found)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self._found["verdict"]]

    def __str__(self) -> str:
        found = self._found
        verdict, *reasons = wording.verdict_lines(found) or ["No verdict: no bar was set."]
        blocks = [
            wrap(wording.title(found)),
            "\n".join([verdict, *map(wrap, wording.sentences(found))]),
            bullets(reasons),
            wrap(f"Next: {wording.next_step(found)}"),
            *map(table_text, wording.tables(found)),
            bullets(list(wording.notes(found))),
        ]
        return printable("\n\n".join(filter(None, blocks)))

    def save(self, out: str | Path) -> None:
        """Write comparison.json, .md, .xml (JUnit), .svg and .pdf into a folder."""
        found, folder, title = self._found, user_path(out), wording.title(self._found)
        first, *reasons = wording.verdict_lines(found) or ["No verdict."]
        text = [
            *wording.sentences(found),
            f"Next: {wording.next_step(found)}",
            *wording.notes(found),
        ]
        cases = [
            publishing.JunitCase(each["run"], each["verdict"], words)
            for each, words in zip(found["comparisons"], reasons, strict=False)
        ] or [publishing.JunitCase("regression", None, "No threshold was applied.")]
        files = {
            "md": publishing.document(title, first, reasons, text, wording.tables(found)),
            "json": json.dumps(found, indent=2) + "\n",
            "xml": publishing.junit(title, cases),
        }
        about = ("Unlike runs. " if any(c["unlike"] for c in found["comparisons"]) else "") + title
        texts = {folder / f"comparison.{suffix}": content for suffix, content in files.items()}
        with explaining_disk_errors(folder):
            _earlier(folder)
            replace_files({**texts, **plot_files(plot(found), about, folder)})


def clear(folder: Path) -> None:
    """Remove an earlier comparison, so that its verdict is not taken for the next one's."""
    with explaining_disk_errors(folder):
        for path in _earlier(folder):
            path.unlink()


def _earlier(folder: Path) -> list[Path]:
    """List an earlier comparison's files, or raise InputError if they are something else."""
    files = [folder / f"comparison.{suffix}" for suffix in ("md", "json", "xml", "svg", "pdf")]
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    present = list(filter(Path.exists, reversed(files)))
    if present and not (
        files[0].is_file() and files[0].read_bytes().startswith(b"## Compared with ")
    ):
        raise InputError(f"{present[0]} is not an earlier comparison. Choose another --out.")
    return present


def compare_saved(
    runs: Sequence[SavedKind],
    pair: Callable[[SavedKind, SavedKind, tuple[str, str], float | None, bool], Pairing],
    max_regression: float | None,
    allow_unlike: bool,
    names: Sequence[str] | None,
) -> Comparison:
    """Set each folder against the first, with `pair`."""
    names, base = names or _names(runs), runs[0]
    if len({run.folder.path.resolve() for run in runs}) < len(runs):
        raise InputError("One run folder is named twice. Name each once.")
    read_thresholds({"max_regression": max_regression})
    if max_regression is not None and any(run.summary["mode"] == "probe" for run in runs):
        raise InputError(NO_VERDICT)
    limits = {"max_regression": max_regression} if max_regression else {}
    comparisons = []
    for name, run in zip(names[1:], runs[1:], strict=True):
        if base.summary["study"] != run.summary["study"]:
            raise InputError(
                f"{_both(base, run)} are of different studies, which have no figure in common."
            )
        with after_looks((), fewest_for_a_pass(limits)):
            comparisons.append(pair(base, run, (names[0], name), max_regression, allow_unlike))
    described = [_described(name, run) for name, run in zip(names, runs, strict=True)]
    return Comparison(
        {
            "format": 1,
            "baseline": names[0],
            "runs": described,
            "max_regression": max_regression,
            "verdict": overall(each["verdict"] for each in comparisons),
            "comparisons": comparisons,
        }
    )


def _described(name: str, run: Saved) -> ComparedRun:
    summary = run.summary
    return {
        "name": name,
        "path": str(run.folder.path),
        "cautions": _cautions(run),
        "model": summary["model"],
        "simulated": summary["simulated"],
        "suite": summary["suite"],
        "mode": summary["mode"],
        "tasks": summary["tasks"],
    }


def _cautions(run: Saved) -> list[str]:
    invalid = run.summary["invalid"]["all"]
    unit = run.summary["invalid"].get("of", "rollout")
    found = list(cautions(run.summary))
    if invalid["k"] > 0.02 * invalid["n"]:
        found.append(f"{invalid['k']} of {invalid['n']} {unit}s are {invalid_words(run.summary)}.")
    return found


def _names(runs: Sequence[Saved]) -> list[str]:
    """Name the runs by their models or, if those do not tell them apart, by their folders."""
    for names in (
        [run.summary["model"].rsplit("/", 1)[-1] for run in runs],
        [run.folder.path.name for run in runs],
    ):
        if all(names) and max(Counter(names).values()) == 1:
            return names
    return [str(run.folder.path) for run in runs]


def pair_runs(
    base: SavedRun, run: SavedRun, names: tuple[str, str], allowed: float | None, allow_unlike: bool
) -> Pairing:
    like = likeness(base, run, names)
    if not like.shared:
        suites = " and ".join(dict.fromkeys(each.summary["suite"] for each in (base, run)))
        raise InputError(
            f"{_both(base, run)} have no task in common ({suites}). Run both on one suite."
        )
    unlike = like.unlike
    if base.summary["model"] == run.summary["model"]:  # its probe is set against its audit
        unlike = [line for line in unlike if not line.startswith("mode:")]
    if not allow_unlike:
        refuse_unlike(base, run, unlike)
    sizes = (stopping_size_of(each.manifest, each.ledger) for each in (base, run))
    looks = max(base.manifest.looks, run.manifest.looks, key=len)
    with under_stopping(max(filter(None, sizes), default=None)), after_looks(looks):
        return paired(names[1], base, run, like, allowed)


def refuse_unlike(base: Saved, run: Saved, unlike: Sequence[str]) -> None:
    if unlike:
        raise InputError(
            f"{_both(base, run)} differ in more than the model:\n  "
            + "\n  ".join(unlike)
            + "\nRun them alike, or pass --allow-unlike to pair them all the same."
        )


def _both(base: Saved, run: Saved) -> str:
    return f"{base.folder.path} and {run.folder.path}"
