"""How well the rule screen finds the faults that are labelled in the paper's rewrites."""

import argparse
import json
from pathlib import Path

import audit
from audit.authoring.screen import screen_suite
from audit.report.formats import as_markdown
from audit.studies.presentation import Table


def accuracy(labels_file: Path, data: Path | None) -> Table:
    labels = json.loads(labels_file.read_text(encoding="utf-8"))
    findings = screen_suite(audit.load_suite("retail-paper", data=data))
    # The labels leave the identical pair out of their count, so it is no false alarm either.
    flagged = {i for i, found in findings.items() if any(f.kind != "duplicate" for f in found)}
    faulty = set(labels["faulty_task_ids"])
    groups = {"all faulty rewrites (recall)": faulty}
    for fault in labels["faults"]:
        if fault["kind"] != "reveals_withheld_fact":
            source = "by regex" if fault["judged_by"] == "regex" else "model-labelled"
            name = f"{fault['kind'].replace('_', ' ')} ({source})"
            groups.setdefault(name, set()).add(fault["task_id"])
    groups["no labelled fault (false alarms)"] = findings.keys() - faulty
    rows = [
        (
            name,
            f"{len(ids & flagged)}/{len(ids)}",
            _listed(ids - flagged if ids <= faulty else ids & flagged),
        )
        for name, ids in groups.items()
    ]
    return Table(
        "The rule screen on the paper's 62 rewrites", ("tasks", "flagged", "wrong on"), rows
    )


def _listed(ids: set[str]) -> str:
    return ", ".join(sorted(ids, key=int))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="rewrite_faults.json")
    parser.add_argument("--data", type=Path, help="the paper's release")
    chosen = parser.parse_args()
    table = accuracy(chosen.labels, chosen.data)
    print(f"# {table.title}\n\n{as_markdown(table)}", end="")
