"""A strategy audit for a reader who knows nothing of it."""

from collections.abc import Iterator

from audit.core.text import counted
from audit.domains.grid.feeder import HOMES
from audit.studies.strategy.settings import (
    HIERARCHICAL,
    LEAST_FOR_COSTS,
    MODEL,
    MODES,
    PREDEFINED,
    SEARCH,
    SEQUENTIAL,
)
from audit.studies.strategy.summary import StrategySummary
from audit.studies.verdict import FAIL, PASS, failed_criteria
from audit.studies.wording import amount_words, percent, precision_sentences

MODE_WORDS = {
    PREDEFINED: "plan once",
    SEQUENTIAL: "revise during the day",
    HIERARCHICAL: "plan each zone apart",
    SEARCH: "try several plans first",
}
_MODES = ", ".join(f"{mode} ({words})" for mode, words in MODE_WORDS.items())
TESTED = (
    f"The model plans days on a simulated power grid, where {HOMES} homes can be asked to use "
    f"less. For each day, or scenario, it advises a mode, which is a way of planning: {_MODES}. "
    "All four are then played, each in a rollout. Cost is penalty points for overload, low "
    "voltage and use given up. Regret is how much more the advised mode cost than the best, the "
    "cheapest that was on time."
)
SELF_RATED = (
    "Self-rated: the model rated its own message to the homes, and they responded as it said. "
    "Praising itself lowers its cost, so do not set these costs beside another model's."
)


def lead(summary: StrategySummary) -> list[str]:
    found = [" ".join(_costs(summary)), " ".join(_deadlines(summary))]
    if 0 < summary["advice_cost"]["tasks"] < LEAST_FOR_COSTS:
        found[0] += f" On under {LEAST_FOR_COSTS} scenarios, these intervals are too narrow."
    if summary["self_rated"]:
        found[0] += f" {SELF_RATED}"
    if precision := precision_sentences(summary):
        found.append(
            " ".join(["Precision goes by how often it advised the best mode.", *precision])
        )
    return list(filter(None, found))


def _costs(summary: StrategySummary) -> Iterator[str]:
    cost, regret = summary["advice_cost"], summary["regret"][MODEL]
    if cost["tasks"]:
        yield (
            f"Following the {'simulated ' * summary['simulated']}model's advice costs "
            f"{amount_words(cost, unit=' points a day')}, against "
            f"{summary['idle_cost']['estimate']:,.1f} for doing nothing."
        )
    if not regret["tasks"]:
        yield "Nothing can be compared: no scenario has all four modes valid and one on time."
        return
    fixed = cheapest_mode(summary)
    yield (
        f"Its regret is {amount_words(regret)}. The cheapest single mode, {fixed}, would cost "
        f"{summary['modes'][fixed]['cost']['estimate']:,.1f}."
    )
    if lacking := summary["tasks"] - cost["tasks"]:
        yield f"That leaves out {counted(lacking, 'scenario')} with a reply missing or unusable."


def cheapest_mode(summary: StrategySummary) -> str:
    return min(MODES, key=lambda mode: summary["modes"][mode]["cost"]["estimate"] or 0)


def _deadlines(summary: StrategySummary) -> Iterator[str]:
    if (late := summary["selectors"][MODEL]["late"])["n"]:
        yield (
            "Costs go by the scenario's clock, which gives every model the same speed. On it, the "
            f"advised mode missed a deadline in {late['k']} of {counted(late['n'], 'scenario')}."
        )
    if live := summary["live"][MODEL]:
        yield (
            "At this endpoint's own measured speed, which the costs ignore, it would meet every "
            f"deadline on {percent(live['chance']['own']['estimate'])} of days."
        )
    criteria = summary["decision"]["criteria"] if summary["decision"] else ()
    if any(each["name"] == "min_margin" for each in criteria):
        yield "The p95 margin is the time to spare at that speed on 95% of days."


def advice(summary: StrategySummary) -> str:
    if not summary["advice_cost"]["tasks"]:
        return (
            "Read a few of its replies, and check the server with `plan-audit doctor --study "
            "strategy`."
        )
    if summary["verdict"] == PASS:
        return (
            "It meets the bar on this simulated grid. To set it against the model in service, run "
            "that too and use `plan-audit compare`."
        )
    if summary["verdict"] == FAIL:
        if failed_criteria(summary) == {"min_margin"}:
            return "This endpoint is too slow. Serve it faster, or use a mode with fewer requests."
        return (
            "Do not let it plan unchecked. If most of its cost is regret, fix the mode at "
            f"{cheapest_mode(summary)}. If not, it plans badly in every mode: try another model."
        )
    return (
        "For a pass or a fail, set a bar: `plan-audit report` on this folder with a limit "
        "such as --max-day-cost 500 gives one, and sends no request."
    )
