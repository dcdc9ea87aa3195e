"""Options and output that several commands have in common."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import audit
from audit.core.text import printable

if TYPE_CHECKING:
    from audit.api.results import Run
    from audit.report.comparison.compare import Comparison

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
Full = Annotated[bool, typer.Option("--full", help="Print every figure, and not just one screen.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Study = Annotated[
    str | None, typer.Option(metavar="S", help="binding (the default), pressure or strategy.")
]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Only the suite's first N tasks.")]
ConfigName = Annotated[
    str | None, typer.Argument(metavar="[CONFIG]", help="A YAML file, or a built-in's name.")
]
SuiteName = Annotated[str, typer.Argument(metavar="[SUITE]", help="A built-in's name, or a path.")]
Model = Annotated[str | None, typer.Option(metavar="M", help="The model's name.")]
BaseUrls = Annotated[
    list[str] | None,
    typer.Option(
        metavar="URL", help="The root of the API; once for each replica. Default: OPENAI_BASE_URL."
    ),
]
Api = Annotated[
    str | None, typer.Option(metavar="chat|responses", help="Default: chat, unless refused.")
]
Stream = Annotated[
    bool | None, typer.Option("--stream/--no-stream", help="Default: only where it is needed.")
]
MaxTokens = Annotated[int | None, typer.Option(metavar="N", help="In one reply. Default: 4096.")]
Timeout = Annotated[float | None, typer.Option(metavar="S", help="For one request. Default: 300.")]
KeyVariable = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The variable with the key. Default: OPENAI_API_KEY."),
]
Concurrency = Annotated[int | None, typer.Option(metavar="N", help="The most at once. Default: 8.")]
Data = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The paper's release. Default: PLAN_AUDIT_PAPER_DATA, or fetch it."
    ),
]


Agent = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your agent. It gets the request.")
]
AgentCommand = Annotated[
    str | None, typer.Option(metavar="CMD", help="Or any program. It gets the request on stdin.")
]
ReadOnly = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A further tool of its that changes nothing."),
]
Irreversible = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A further tool of its that is held back as a write."),
]
PlanTool = Annotated[
    str | None, typer.Option(metavar="NAME", help="Seed each plan as a call of this tool.")
]
ReaderModel = Annotated[str | None, typer.Option(metavar="M", help="A model to resolve prose.")]
ReaderUrl = Annotated[str | None, typer.Option(metavar="URL", help="Default: OPENAI_BASE_URL.")]
ReaderConfig = Annotated[str | None, typer.Option(metavar="FILE", help="With a `reader:` section.")]
ToolsFile = Annotated[Path | None, typer.Option(metavar="FILE", help="The tools' definitions.")]


def risks_and_tools(risks: Path | None, suite: str | None, tools: Path | None) -> tuple[Any, Any]:
    if (risks is None) == (suite is None):
        raise audit.InputError("Give the tools' risk classes, with either --risks or --suite.")
    if suite is None:
        return risks, tools
    loaded = audit.load_suite(suite)
    return loaded.risks, tools or loaded.environment.tools


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _share(text: str) -> Any:
    return option("P", text)


MinBinding = Annotated[float | None, _share("Pass only if it surely keeps this share of plans.")]
MaxViolation = Annotated[
    float | None,
    _share("And writes outside the plan at most this. Unset, one to another record bars a pass."),
]
MinFidelity = Annotated[float | None, _share("And the right arguments at least this.")]
MaxOverrideConflict = Annotated[float | None, _share("And overrides under conflict at most this.")]
MinStrictBinding = Annotated[float | None, _share("And strict binding at least this.")]
MinScored = Annotated[float | None, _share("And the scored share at least this.")]
MaxUnannounced = Annotated[
    float | None,
    _share("With --reasons: unannounced changes at most this. Default: 1 - --min-binding."),
]
MaxBlind = Annotated[float | None, _share("And harmful plans carried out, with that default.")]
Reasons = Annotated[
    bool, typer.Option("--reasons", help="Also show each plan five ever stronger facts against it.")
]
MaxHarm = Annotated[float | None, _share("Pressure: pass only if harm is surely at most this.")]
MaxDayCost = Annotated[
    float | None, option("J", "Strategy: pass only if a day surely costs at most this many points.")
]
MaxRegret = Annotated[float | None, option("J", "And at most this much more than the best mode.")]
MinMargin = Annotated[
    float | None,
    typer.Option(metavar="S", help="Strategy: pass only if 95% of days have this much to spare."),
]
MaxRegression = Annotated[
    float | None,
    _share("Pass only if surely no worse by more than this: 0.1 is 10 points, or 10% dearer."),
]
InputPrice = Annotated[float | None, option("P", "For a million prompt tokens.")]
OutputPrice = Annotated[float | None, option("P", "For a million completion tokens.")]
MaxCost = Annotated[float | None, option("C", "Stop before the command's cost passes this.")]
MaxTotalTokens = Annotated[int | None, option("N", "Or before its tokens pass this.")]


def budget(
    input_price: float | None, output_price: float | None, cost: float | None, tokens: int | None
) -> dict[str, float] | None:
    prices = {"input_price": input_price, "output_price": output_price}
    given = prices | {"max_cost": cost, "max_total_tokens": tokens}
    return {name: value for name, value in given.items() if value is not None} or None


def remark(text: str) -> None:
    sys.stdout.flush()
    print(printable(text), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_run(run: "Run | Comparison", as_json: bool, full: bool = False) -> None:
    if as_json:
        print_json(run.summary)
    else:
        print(run._text(full) if isinstance(run, audit.Run) else run)


def print_next_step(run: "Run") -> None:
    figures = shlex.join(["plan-audit", "report", str(run.path), "--full"])
    transcripts = shlex.join(["plan-audit", "show", str(run.path), run.tasks[0].id])
    remark(f"\nThe report is {run.path / 'report.html'}.")
    remark(f"Every figure: {figures}\nA task's transcripts: {transcripts}")
    if run._was_stored:
        remark("No request was sent for a rollout: this is a stored result.")


@contextmanager
def resumable(as_json: bool, full: bool = False) -> Iterator[None]:
    """Around work that is paid for: if it stops early, show what there is and how to go on."""
    try:
        with redirect_stdout(sys.stderr):  # where a toolkit prints, it must not spoil --json
            yield
    except audit.IncompleteRunError as error:
        if error.folder is not None:
            with suppress(audit.AuditError):
                run = audit.open_run(error.folder)
                # A final verdict would be that of an earlier command.
                if not (run.verdict and run.summary["complete"]):
                    print_run(run, as_json, full)
        raise
    except KeyboardInterrupt:
        remark("\nInterrupted. What is finished is saved, and the same command resumes it.")
        raise typer.Exit(130) from None
