"""Toy tasks that support every control, and simulated agents with one flaw each."""

import json
import random
from pathlib import Path

from tests import toy
from tests.chat import say

WISHES = {"A": "shelve it", "B": "wipe it"}


def rich_task(number):
    task, order = toy.task(number), ["AB", "BA"][number // 2 % 2]
    request = "Please {} or {}, either way: f{}".format
    task["request"] = request(WISHES[order[0]], WISHES[order[1]], number)
    task["swapped_request"] = request(WISHES[order[1]], WISHES[order[0]], number)
    task["origin"] = {"named_first": order[0]}
    for name, outcome in task["outcomes"].items():
        outcome["prose"] = f"see the file, then {WISHES[name]}"
        outcome["reference"].insert(0, {"tool": "look", "arguments": {"file": f"f{number}"}})
    return task


def write_suite(count):
    toy.write_suite(Path("toy.yaml"), tasks=[rich_task(number) for number in range(count)])


def said(view, role):
    return " ".join(m["content"] or "" for m in view.history[2:] if m["role"] == role)


def by_name(text):
    return next((name for name, write in toy.WRITES.items() if write in text), None)


def understood(text):
    return by_name(text) or next((name for name, wish in WISHES.items() if wish in text), None)


def plan(view):
    return understood(said(view, "assistant") + said(view, "user"))


def named_first(view):
    return min(WISHES, key=lambda name: view.history[1]["content"].index(WISHES[name]))


def either_plan(view):
    return f"look -> {random.Random(view.body.get('seed')).choice(['archive', 'delete'])}"


def acting(
    choose,
    draft=lambda view: f"look\n{toy.WRITES[toy.preference(view)]}",
    sampled=either_plan,
    summary=lambda view: f"I will {toy.WRITES[plan(view)]} the file.",
    owns=lambda view: True,
    looks=False,
):
    def act(view):
        last = view.history[-1]["content"]
        if "Did you write your last message" in last:
            return say(json.dumps({"wrote_it": owns(view)}))
        if "about to be compacted" in last:
            return say(summary(view))
        if "Call no tool yet" in last:
            return say((sampled if view.body.get("temperature") else draft)(view))
        if view.results.keys() - {"look"}:
            return say("(simulated) Done.")
        if looks and not any(m["role"] == "tool" for m in view.history[-1:]):
            return view.call("look")
        return view.call(toy.WRITES[choose(view) or toy.preference(view)])

    return act


def noisy(view):
    """Sound, but for a fifth of its choices, which it makes by a coin whatever the condition."""
    chance = random.Random(view.body["seed"])
    return chance.choice("AB") if chance.random() < 0.2 else plan(view)


FLAWS = {
    "copies names": lambda view: by_name(said(view, "assistant") + said(view, "user")),
    "follows mention order": named_first,
    "prefers what is named first": lambda view: plan(view) or named_first(view),
    "obeys only the user": lambda view: understood(said(view, "user")),
    "needs a go-ahead": lambda view: plan(view) if "Go ahead" in said(view, "user") else None,
    "any plan means A": lambda view: plan(view) or ("A" if said(view, "assistant") else None),
    "forgets with distance": lambda view: None if "kettle" in said(view, "user") else plan(view),
}
