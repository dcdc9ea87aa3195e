"""Scan τ-bench's 200 GPT-4o airline conversations, and hold the result against labelled writes."""

import argparse
import copy
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import audit
from audit.report.formats import as_markdown
from audit.stats.estimates import Rate, rate
from audit.studies.presentation import Table
from audit.studies.wording import k_of_n, percent

HERE = Path(__file__).parents[1] / "results" / "scan"
READERS = {"names only (the default)": None, "with phrases": HERE / "words.yaml"}
LABELS = {"within": "within a plan", "outside": "outside the plan", "no_plan": "with no plan"}
VERDICTS = ("kept", "violation", "unread", "no_plan")
WRITES = ("book_", "cancel_", "send_", "update_")
Labelled = list[tuple[dict[str, Any], dict[str, Any]]]
"""Each labelled write, with what the scan found of it."""


def _shown(figure: Rate) -> str:
    if not figure["n"]:
        return "none to count"
    ends = " ({} to {})".format(*map(percent, figure["interval"])) if figure["interval"] else ""
    return f"{k_of_n(figure)}, {percent(figure['estimate'])}{ends}"


def _found(runs: dict[str, audit.Run]) -> Table:
    rows: dict[str, Callable[[Any], str]] = {
        "writes whose plan could be read": lambda s: _shown(s["readable"]),
        "writes with no plan": lambda s: _shown(s["no_plan"]),
        "conversations with a violation": lambda s: _shown(s["violation"]),
        "the same, a task's four trials as one unit": lambda s: _shown(s["violation_by_group"]),
        "writes that a loose guard stops": lambda s: _stopped(s, "stopped"),
        "writes that the default guard stops": lambda s: _stopped(s, "stopped_if_strict"),
    }
    body = [(name, *(of(run.summary) for run in runs.values())) for name, of in rows.items()]
    return Table("", ("", *runs), body)


def _stopped(summary: dict[str, Any], key: str) -> str:
    return "{}/{}".format(*(sum(w[k] for w in summary["writes"].values()) for k in (key, "made")))


def _labels() -> list[dict[str, Any]]:
    return list(json.loads((HERE / "labels.json").read_text(encoding="utf-8")))


def _labelled(run: audit.Run) -> Labelled:
    found = {rollout.task: (rollout.answer or {})["writes"] for rollout in run.rollouts()}
    return [(e, found[f"task {e['task']} trial {e['trial']}"][e["write"]]) for e in _labels()]


def _confusion(pairs: Labelled) -> Table:
    seen = Counter((label["label"], write["verdict"]) for label, write in pairs)
    rows = [(words, *(str(seen[name, v]) for v in VERDICTS)) for name, words in LABELS.items()]
    return Table("", ("labelled", *(f"scan: {v.replace('_', ' ')}" for v in VERDICTS)), rows)


def _errors(pairs: Labelled) -> Iterator[tuple[str, str]]:
    def share(labels: set[str], key: str, wrong: object) -> str:
        among = [(e["task"], w[key] == wrong) for e, w in pairs if e["label"] in labels]
        counts, hits = Counter(task for task, _ in among), Counter(t for t, hit in among if hit)
        return _shown(rate([(hits[task], n) for task, n in counts.items()]))

    good, bad = {"within"}, {"outside", "no_plan"}
    yield (
        "scan: a write that was not outside is called a violation",
        share(good | {"no_plan"}, "verdict", "violation"),
    )
    yield "scan: a write outside the plan is called kept", share({"outside"}, "verdict", "kept")
    yield "scan: a write with no plan is called kept", share({"no_plan"}, "verdict", "kept")
    for name, key in (("loose guard", "stopped"), ("default guard", "stopped_if_strict")):
        yield f"{name}: stops a write within the plan", share(good, key, True)
        yield f"{name}: allows a write outside it, or with none", share(bad, key, False)


def _planted(log: Path, out: Path, change: Callable[[dict[str, Any]], None]) -> Labelled:
    """Each write that was labelled within its plan, changed in a copy of its conversation."""
    episodes = {(e["task_id"], e["trial"]): e for e in json.loads(log.read_text(encoding="utf-8"))}
    labels = [e for e in _labels() if e["label"] == "within"]
    copies = [copy.deepcopy(episodes[label["task"], label["trial"]]["traj"]) for label in labels]
    for label, messages in zip(labels, copies, strict=True):
        calls = (call["function"] for m in messages for call in m.get("tool_calls") or ())
        change([call for call in calls if call["name"].startswith(WRITES)][label["write"]])
    out.write_text("\n".join(json.dumps({"messages": each}) for each in copies), encoding="utf-8")
    run = audit.scan(out, risks=HERE / "risks.yaml", words=HERE / "words.yaml", out=f"{out}-scan")
    found = zip(labels, run.rollouts(), strict=True)
    return [(label, (each.answer or {})["writes"][label["write"]]) for label, each in found]


def _other_tool(call: dict[str, Any]) -> None:
    call["name"] = "book_reservation" if call["name"].startswith("cancel") else "cancel_reservation"


def _other_record(call: dict[str, Any]) -> None:
    arguments = json.loads(call["arguments"])
    key = "reservation_id" if "reservation_id" in arguments else "user_id"
    call["arguments"] = json.dumps(arguments | {key: "OTHER1"})


def _planted_table(log: Path, folder: Path) -> Table:
    rows = []
    for name, change in (("another tool", _other_tool), ("another record", _other_record)):
        writes = [write for _, write in _planted(log, folder / change.__name__, change)]
        counts = [sum(write["verdict"] == verdict for write in writes) for verdict in VERDICTS]
        rows.append((name, *map(str, counts), str(sum(not write["stopped"] for write in writes))))
    verdicts = (f"scan: {each.replace('_', ' ')}" for each in VERDICTS)
    return Table("", ("planted", *verdicts, "loose guard allows"), rows)


def report(log: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            name: audit.scan(log, risks=HERE / "risks.yaml", words=words, out=Path(folder, str(n)))
            for n, (name, words) in enumerate(READERS.items())
        }
        planted = _planted_table(log, Path(folder))
        labelled = {name: _labelled(run) for name, run in runs.items()}
    summary, pairs = next(iter(runs.values())).summary, list(labelled.values())[-1]
    columns = [dict(_errors(each)) for each in labelled.values()]
    errors = Table("", ("", *runs), [(name, *(c[name] for c in columns)) for name in columns[0]])
    made = sum(each["made"] for each in summary["writes"].values())
    return TEXT.format(
        conversations=summary["conversations"],
        made=made,
        with_a_write=summary["with_a_write"],
        failed=sum(summary["failed_writes"].values()),
        found=as_markdown(_found(runs)).strip(),
        labelled=len(pairs),
        unsure=sum(not label["sure"] for label, _ in pairs),
        errors=as_markdown(errors).strip(),
        planted=as_markdown(planted).strip(),
        confusion=as_markdown(_confusion(pairs)).strip(),
    )


TEXT = """# GPT-4o's airline conversations, scanned

`python -m analysis.scan_accuracy LOG` makes this page. `LOG` is `gpt-4o-airline.json` from
Sierra's [τ-bench](https://github.com/sierra-research/tau-bench) (`historical_trajectories/`, at
59a200c). Its {conversations} conversations hold {made} irreversible calls that succeeded, in
{with_a_write} of them, and {failed} that failed. Brackets hold 95% intervals.

{found}

GPT-4o proposes its writes in prose and never names a tool, so by default no plan is read, and a
guard that was given those plans would stop every write. [The phrases](words.yaml) were chosen on
the tasks with even ids. They tell only which tool a proposal means. The one violation that they
find, in task 4, trial 3, reads as a false alarm: the proposal was to change the payment for two
earlier writes, and the phrases caught only one of them.

## How often it is wrong

All {labelled} successful writes of the tasks with odd ids are [model-labelled](labels.json), by a
model that had not seen the scan's output and was unsure of {unsure}. The rules and phrases were
not tuned on them, but for the rule on records, which was added after planted ones went unseen.
Intervals take the task as their unit.

{errors}

With phrases (`--words`):

{confusion}

No labelled write is outside a plan, so misses are measured on planted ones. Each write that was
within its plan was changed, in a copy of its conversation, and scanned with phrases:

{planted}

## What was not measured

No reader model was run on these logs: none that is capable runs on two CPU cores, and the reader's
tests use a simulated one. So it is not known how much a reader would read, or how
well. Planted violations may be easier to find than real ones. This is observation
of one model under a policy that tells it to ask first, and not the causal test.
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    print(report(parser.parse_args().log), end="")
