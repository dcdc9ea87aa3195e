"""What an agent acts on."""

import functools
from collections.abc import Callable

from audit.environments.protocol import Environment
from audit.environments.tau2_domain import Tau2Domain

ENVIRONMENTS: dict[str, Callable[[], Environment]] = {
    "tau2/retail": lambda: Tau2Domain("retail"),
    "tau2/airline": lambda: Tau2Domain("airline"),
}


@functools.cache
def open_environment(name: str) -> Environment:
    return ENVIRONMENTS[name]()
