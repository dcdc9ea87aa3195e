"""Run the screen over a suite that is already written."""

from audit.authoring.originals import originals, vocabulary
from audit.authoring.screen import Finding, Screen, wording
from audit.core.errors import InputError
from audit.core.tasks import Task
from audit.suites.suite import Suite


def screen_suite(suite: Suite) -> dict[str, list[Finding]]:
    """The findings for each task, against the τ² retail task of the same id."""
    if not all("rewrite" in task.origin for task in suite.tasks):
        raise InputError(
            f"{suite.name} holds none of the paper's rewrites. "
            "Screen retail-paper or retail-paper-all; `tasks rewrite` screens as it goes."
        )
    screen, sources = Screen(suite.forbidden_stems, vocabulary(suite)), originals(suite)
    ids_by_wording: dict[str, list[str]] = {}
    for task in suite.tasks:
        ids_by_wording.setdefault(wording(_own_words(task)), []).append(task.id)
    findings = {}
    for task in suite.tasks:
        key = wording(_own_words(task))
        twin = next((each for each in ids_by_wording[key] if each != task.id), None)
        twins = {} if twin is None else {key: twin}
        findings[task.id] = screen.findings(sources[task.id], _own_words(task), twins)
    return findings


def _own_words(task: Task) -> str:
    """The request without what the suite appended to the rewrite."""
    return task.origin["rewrite"]
