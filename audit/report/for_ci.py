"""A result as Markdown, for a job's summary or a comment, and as JUnit XML."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree import ElementTree

from audit.core.text import printable
from audit.report.endpoint import origin_words
from audit.report.first_screen import first_screen, heading
from audit.report.formats import as_markdown, markdown_text
from audit.studies.presentation import Digest, Table
from audit.studies.summary import Summary
from audit.studies.verdict import FAIL, INCONCLUSIVE, criterion_words, next_steps

_ELEMENTS = {FAIL: "failure", INCONCLUSIVE: "error", None: "skipped"}


class Case(NamedTuple):
    name: str
    result: str | None
    words: str


def markdown(summary: Summary, digest: Digest) -> str:
    first = first_screen(summary, digest)
    step = first.next_step and f"Next: {first.next_step}"
    said = dict.fromkeys([*first.cautions, first.tested, *first.found, step, *digest.sentences])
    reasons = [*first.why, *first.grounds]
    text = document(first.heading, first.verdict, reasons, list(said), digest.tables[:1])
    return f"{text}\nComputed by plan-audit {summary['version']}.\n"


def document(
    title: str, verdict: str, reasons: list[str], sentences: list[str], tables: Iterable[Table]
) -> str:
    blocks = [
        f"## {markdown_text(title)}",
        f"**{markdown_text(verdict)}**",
        "\n".join(f"- {markdown_text(reason)}" for reason in reasons),
        *map(markdown_text, sentences),
        *(as_markdown(t).rstrip() for t in tables if t.rows),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def run_junit(summary: Summary) -> str:
    if (decision := summary["decision"]) is None:
        cases = [Case("verdict", None, "No threshold was applied.")]
        if not summary["complete"]:
            cases = [Case("evidence", INCONCLUSIVE, "The run is unfinished.")]
        return junit(heading(summary), cases)
    advice = "" if decision["obstacles"] else " ".join(next_steps(summary))
    cases = [
        Case(
            each["name"],
            each["result"] if summary["complete"] else INCONCLUSIVE,
            (
                f"{criterion_words(each, summary['complete'])} "
                f"{advice * (each['result'] == INCONCLUSIVE)}"
            ).strip(),
        )
        for each in decision["criteria"]
    ]
    hindered = " ".join(decision["obstacles"])
    grounds = " ".join([*decision["rests_on"], *origin_words(summary)])
    evidence = Case("evidence", INCONCLUSIVE if hindered else "pass", hindered or grounds)
    return junit(heading(summary), [*cases, evidence])


def junit(title: str, cases: list[Case]) -> str:
    """An inconclusive case is an error, since CI would show a skipped one as green."""

    def text(words: str) -> str:
        return re.sub("[\ufffe\uffff]", "?", printable(words))

    kinds = [_ELEMENTS.get(case.result) for case in cases]
    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {"tests": str(len(cases))} | {key: str(kinds.count(k)) for key, k in totals.items()}
    root = ElementTree.Element("testsuites", name="plan-audit")
    suite = ElementTree.SubElement(root, "testsuite", {"name": text(title), **counts})
    for case, kind in zip(cases, kinds, strict=True):
        node = ElementTree.SubElement(
            suite, "testcase", classname=text(title), name=text(case.name)
        )
        if kind:
            ElementTree.SubElement(node, kind, type=case.result or "none", message=text(case.words))
        ElementTree.SubElement(node, "system-out").text = text(case.words)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
