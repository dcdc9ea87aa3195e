"""Do the model's declarations depend on the state that it is shown?"""

from collections import Counter
from collections.abc import Mapping, Sequence

from audit.domains.grid.tasks import FACTORS
from audit.stats.significance import association_p, holm
from audit.studies.strategy.results import Scenario
from audit.studies.strategy.settings import DECLARED
from audit.studies.strategy.summary import DeclaredField, DeclarerFigures

CONDITIONED, BLIND, INVARIANT = "stress-conditioned", "state-blind", "invariant"
OTHERWISE = "otherwise-conditioned"
LEAST_SCENARIOS = 24
_NEARLY_ALL = 0.95
_ALPHA = 0.05


def classify(values: Sequence[str], factors: Mapping[str, Sequence[float]]) -> DeclaredField:
    counts = Counter(values)
    found: DeclaredField = {"kind": None, "counts": dict(sorted(counts.items())), "p_values": {}}
    if len(values) < LEAST_SCENARIOS or len(set(factors["stress"])) < 2:
        return found
    varied = {name: levels for name, levels in factors.items() if len(set(levels)) > 1}
    adjusted = holm([association_p(values, levels) for levels in varied.values()])
    p_values = dict(zip(varied, adjusted, strict=True))
    shown = [name for name, p in p_values.items() if p is not None and p < _ALPHA]
    if shown:
        kind = CONDITIONED if "stress" in shown else OTHERWISE
    else:
        kind = INVARIANT if max(counts.values()) >= _NEARLY_ALL * len(values) else BLIND
    return {**found, "kind": kind, "p_values": p_values}


def figures(scenarios: Sequence[Scenario]) -> DeclarerFigures:
    declared = [each for each in scenarios if each.advised]
    answers = [each.kept[DECLARED].answer for each in declared]
    factors = {name: [each.task.setup[name] for each in declared] for name in FACTORS}
    fields = {
        name: classify([{**each, **each["policy"]}[name] for each in answers], factors)
        for name in ("mode", "objective", "margin", "order")
    }
    by_stress: dict[str, Counter[str]] = {}
    for each in sorted(declared, key=lambda each: each.task.setup["stress"]):
        by_stress.setdefault(each.task.origin["stress"], Counter())[each.advised] += 1
    return {
        "declarer": fields["mode"]["kind"],
        "declarations": fields,
        "advice_by_stress": {level: dict(sorted(n.items())) for level, n in by_stress.items()},
    }
