"""A Hugging Face `datasets` folder with a card."""

import hashlib
from pathlib import Path

import yaml

from audit.core.registry import quiet_datasets
from audit.report.first_screen import cautions, heading, verdict_lines
from audit.report.formats import markdown_text
from audit.report.saved import Saved

_TABLES = ("rollouts", "tasks")


def write_dataset(saved: Saved, parquet: Path, folder: Path) -> None:
    """Both `load_from_disk` and `load_dataset` open it, since the card names the Arrow files."""
    with quiet_datasets() as datasets:
        tables = {
            name: datasets.Dataset.from_parquet(
                str(parquet / f"{name}.parquet"), cache_dir=str(parquet / "cache")
            )
            for name in _TABLES
        }
        datasets.DatasetDict(tables).save_to_disk(str(folder))
    (folder / "README.md").write_text(_card(saved, parquet), encoding="utf-8")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _card(saved: Saved, parquet: Path) -> str:
    summary, environment = saved.summary, saved.manifest.environment
    header = {
        "pretty_name": heading(summary),
        "tags": ["agents", "plan-audit", *(["simulated"] if summary["simulated"] else [])],
        "configs": [
            {
                "config_name": name,
                "data_files": f"{name}/*.arrow",
                "default": name == _TABLES[0],
                # The library's cache goes by this header, and would mix up exports that share it.
                "description": f"sha256 {_digest(parquet / f'{name}.parquet')}",
            }
            for name in _TABLES
        ],
    }
    found = [*verdict_lines(summary), *cautions(summary), *saved.view.digest(summary).sentences]
    sources = [
        f"Made by plan-audit {saved.manifest.versions.get('plan-audit', '')} in the environment "
        f"{environment.get('name')}. The method of the binding audit is that of Kareem Fareed, "
        '"Is a Plan Load-Bearing?", 2026. Labels are computed from tool calls, and any from a '
        "judge are model-labelled."
    ]
    if environment.get("name", "").startswith("tau2/"):
        sources.append("Transcripts hold Sierra Research's τ²-bench data, under its licence.")
    if summary["imported"] or "paper" in summary["suite"]:
        sources.append("This holds part of the paper's release, which has no licence to share it.")
    blocks = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# {markdown_text(heading(summary))}",
        *map(markdown_text, found),
        "## Tables",
        f"`rollouts` has {len(saved.trials):,} rows, one for each task, condition and repeat, with "
        f"`actions` and `messages` as JSON. `tasks` has {len(saved.tasks):,}. They join on `task`. "
        "Rollouts of one task are alike, so resample tasks and not rollouts.",
        '```python\nfrom datasets import load_dataset\n\nload_dataset(FOLDER, "rollouts")\n```',
        "## What it does not show",
        "\n".join(f"- {markdown_text(limit)}" for limit in saved.view.page(summary).limits),
        "## Sources",
        *map(markdown_text, sources),
    ]
    return "\n\n".join(blocks) + "\n"
