"""Examine each replica of an endpoint."""

from dataclasses import dataclass

from audit.core.errors import IncompleteRunError, InputError
from audit.endpoint.client import Endpoint
from audit.endpoint.doctor.contact import make_contact
from audit.endpoint.doctor.delivery import Delivery, Sample
from audit.endpoint.doctor.findings import Diagnosis
from audit.endpoint.doctor.generation import check_choice, check_schema, check_token_limit
from audit.endpoint.doctor.prober import Prober
from audit.endpoint.replica import Replica


@dataclass(frozen=True)
class Scope:
    sample: Sample | None = None
    """A rollout to try, if the work ahead uses tools."""
    schema: bool = True
    choice: bool = False
    thorough: bool = False
    may_adapt: bool = True
    """Off once a run has begun, since its requests must stay alike."""


async def examine(endpoint: Endpoint, replica: Replica, scope: Scope) -> Diagnosis:
    """Leaves the form of request that works in `endpoint.wire`."""
    prober = Prober(endpoint, replica, scope.may_adapt)
    hello = await make_contact(prober)
    if scope.sample is not None:
        await Delivery(prober, hello, scope.sample).check(scope.thorough)
    if scope.thorough or not prober.diagnosis.having("fault"):
        # Every server that takes `max_tokens` is known to apply it.
        doubtful = endpoint.wire.token_field != "max_tokens" and scope.may_adapt
        if endpoint.connection.sampling.max_tokens and (scope.thorough or doubtful):
            await check_token_limit(prober)
        if scope.schema:
            await check_schema(prober)
        if scope.choice:
            await check_choice(prober)
    return prober.diagnosis


async def require_fit(endpoint: Endpoint, scope: Scope) -> bool:
    """Before paid work: raise on a proven fault. Says whether the model is simulated."""
    diagnoses: list[Diagnosis] = []
    absent: dict[Replica, IncompleteRunError] = {}
    for replica in endpoint.replicas:
        try:
            diagnoses.append(await examine(endpoint, replica, scope))
        except IncompleteRunError as error:
            absent[replica] = error
    if not diagnoses:
        raise next(iter(absent.values()))
    for diagnosis in diagnoses:
        for fault in diagnosis.having("fault"):
            raise InputError(
                f"{diagnosis.url} would make the audit invalid. {fault}\n"
                "`plan-audit doctor` has more; --no-checks runs in spite of this."
            )
    for warning in dict.fromkeys(w for each in diagnoses for w in each.having("warning")):
        endpoint.say(f"Warning: {warning}")
    for replica, reason in absent.items():
        endpoint.say(f"Warning: going on without a replica. {reason}")
        # Not even if it returns, since nothing has shown that it is fit.
        endpoint.replicas.remove(replica)
        await replica.close()
    exact = all(each.wire.exact_usage for each in diagnoses)
    endpoint.wire = endpoint.wire.model_copy(update={"exact_usage": exact})
    return any(diagnosis.simulated for diagnosis in diagnoses)
