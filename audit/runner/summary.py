"""summary.json, a pure function of the rest of the run folder."""

from audit.runner.ledger import Ledger
from audit.runner.manifest import Manifest
from audit.studies.protocol import Summary

FORMAT = 1


def summarise(manifest: Manifest, ledger: Ledger) -> Summary:
    due = ledger.count_due()
    return {
        "format": FORMAT,
        "study": manifest.settings.study,
        "model": manifest.settings.model,
        "simulated": manifest.simulated,
        "suite": manifest.suite.name,
        "complete": not due,
        "trials_due": due,
        "verdict": None,
        "usage": ledger.usage.model_dump(),
        "served_models": ledger.served_models(),
        **ledger.study.summarise(list(ledger.tasks.values()), ledger.scores),
    }
