from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli import shared
from audit.cli.shared import option


def contract(
    plan: Annotated[
        str, typer.Argument(metavar="PLAN", help="A Markdown, JSON or YAML file, or text.")
    ],
    risks: Annotated[Path | None, option("FILE", "Each tool's risk class, as for `lint`.")] = None,
    suite: Annotated[str | None, option("NAME|PATH", "Or take the tools from a suite.")] = None,
    tools: shared.ToolsFile = None,
    reader_model: shared.ReaderModel = None,
    reader_url: shared.ReaderUrl = None,
    api_key_env: shared.KeyVariable = None,
    config: shared.ReaderConfig = None,
    strict: Annotated[bool, typer.Option(help="As which kind of guard to word it.")] = True,
    out: Annotated[Path | None, option("FILE", "Save it as JSON, for a guard.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Read a plan as an agent wrote it, and print what approving it would allow."""
    from audit.api.plans import read_tools
    from audit.oversight import PlanGuard
    from audit.plans.reading import names_a_file

    classes, definitions = shared.risks_and_tools(risks, suite, tools)
    flags = {"model": reader_model, "base_url": reader_url, "api_key_env": api_key_env}
    source = Path(plan) if names_a_file(plan) else plan
    if out and isinstance(source, Path) and out.resolve() == source.resolve():
        raise audit.InputError(f"--out: {out} is the plan itself. Choose another file.")
    found = PlanGuard(
        source,
        classes,
        tools=read_tools(definitions) if definitions else None,
        strict=strict,
        reader=audit.plan_reader(config, **flags) if config or any(flags.values()) else None,
    ).contract
    if out:
        found.save(out)
    if as_json:
        shared.print_json(found.as_json())
    else:
        print(found)
