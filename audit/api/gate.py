"""The gate from the shell: on a saved run, or on a live request to a suite's tools."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from audit.api import gate_on_logs
from audit.config.resolve import resolve_settings
from audit.core.errors import InputError
from audit.core.text import fill, printable, user_path
from audit.endpoint.settings import headers_in_environment
from audit.environments.protocol import risks
from audit.oversight.dry_runs import DryRuns
from audit.oversight.gate import POLICIES, read_policy
from audit.report.layout import bullets, table_text, wrap
from audit.report.saved import load
from audit.studies.binding.analyses import profiles
from audit.studies.binding.summary import as_binding
from audit.studies.presentation import Table
from audit.studies.wording import FIGURE_HEADER, figure_row
from audit.suites.load import load_suite

_ROWS = {
    "recall": "overrides caught",
    "precision": "escalated and overridden",
    "escalated": "share escalated",
}
_SOURCES = {"dry_runs": "dry runs", "profile": "profile"}


def evaluate_gate(*paths: str | Path, policy: str | None = None) -> dict[str, Any]:
    """What `plan-audit gate DIR... --json` prints. Several runs are pooled."""
    if not paths:
        raise InputError("Name a run folder to evaluate the gate on, or give a --plan to check.")
    runs = [load(path) for path in dict.fromkeys(user_path(each) for each in paths)]
    if any(run.summary["study"] == "scan" for run in runs):
        return gate_on_logs.replayed(runs, [read_policy(policy)] if policy else list(POLICIES))
    for run in runs:
        if (run.summary["study"], run.summary["mode"]) != ("binding", "full") or run.summary[
            "until_decided"
        ]:
            raise InputError(f"{run.folder.path} is no full binding audit, which the gate needs.")
    cases = [(run.tasks, as_binding(run.summary)) for run in runs]
    return {
        "format": 1,
        "models": [run.summary["model"] for run in runs],
        "simulated": any(run.summary["simulated"] for run in runs),
        "complete": all(run.summary["complete"] for run in runs),
        "policies": {
            name: {key: profiles.evaluate(cases, name, key == "profile") for key in _SOURCES}
            for name in ([read_policy(policy)] if policy else POLICIES)
        },
    }


def evaluation_text(found: dict[str, Any]) -> str:
    simulated = " (simulated: not a finding about any model)" if found["simulated"] else ""
    title = wrap(f"The gate on {', '.join(found['models'])}{simulated}")
    if "guard" in found:
        return printable("\n\n".join([title, *gate_on_logs.blocks(found)]))
    tables = [
        Table(
            f"{policy.replace('_', '-')}, by {_SOURCES[source]}",
            FIGURE_HEADER,
            [figure_row(name, figures[key]) for key, name in _ROWS.items()],
        )
        for policy, sources in found["policies"].items()
        for source, figures in sources.items()
    ]
    notes = [
        "These are recall, precision and the share escalated, over the scored seeded rollouts.",
        "For dry runs, a task's unseeded rollouts stand in. The profile is tested on the run that "
        "made it, which flatters it.",
        "A live gate also escalates where it has too little data, which is not counted here.",
        *(["A run is unfinished, so the figures are partial."] if not found["complete"] else []),
    ]
    return printable("\n\n".join([title, *map(table_text, tables), bullets(notes)]))


@contextmanager
def live_request(
    request: str, k: int, config: str | None, flags: dict[str, Any]
) -> Iterator[tuple[DryRuns, Sequence[Any]]]:
    """Dry runs on a suite's tools, with the messages that an audit would open with."""
    import openai

    settings = resolve_settings(config, flags)
    suite, address = load_suite(settings.suite, data=settings.data), settings.addresses()[0]
    classes, sampling = risks(suite.environment), settings.sampling

    def without_others_headers(request: Any) -> None:
        """OpenAI's client adds these from the environment, whatever the address."""
        own = {name.lower(): value for name, value in address.headers.items()}
        own.setdefault("authorization", f"Bearer {address.key or 'none'}")
        for name in chain(*headers_in_environment()):
            request.headers.pop(name, None)
        request.headers.update(own)

    client = openai.OpenAI(
        base_url=address.url,
        api_key=address.key or "none",
        http_client=openai.DefaultHttpxClient(
            follow_redirects=False, event_hooks={"request": [without_others_headers]}
        ),
        timeout=settings.requests.timeout,
    )
    options: dict[str, Any] = sampling.model_dump(
        include={"temperature", "extra_body"}, exclude_none=True
    )

    class Discreet(DryRuns):
        def hide(self, error: str) -> str:
            refused = address.withheld and error.startswith(("Error code: 401", "Error code: 403"))
            return address.secrets.hide(f"{address.withheld}. {error}" if refused else error)

    with client, suite.environment.start() as session:
        dry_runs = Discreet(
            client,
            suite.environment.tools,
            lambda tool, arguments: session.call(tool, arguments).content,
            read_only=[name for name, risk in classes.items() if risk == "read"],
            irreversible=[name for name, risk in classes.items() if risk == "irreversible"],
            k=k,
            **options,
        )
        system = fill(suite.prompts["system"], {"policy": suite.environment.policy})
        yield (
            dry_runs,
            [{"role": "system", "content": system}, {"role": "user", "content": request}],
        )
