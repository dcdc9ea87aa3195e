"""Import the report's slow libraries while a run waits for its endpoint."""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from audit.stats.regression import LEAST_CLUSTERS

_FOR_PLOTS = (
    "matplotlib",
    "matplotlib.figure",
    "matplotlib.backends.backend_svg",
    "matplotlib.backends.backend_pdf",
)
_FOR_THE_REGRESSION = (
    "scipy.optimize",
    "scipy.stats",
    "pandas",
    "statsmodels.genmod.generalized_linear_model",
)
# The event loop waits this long for the interpreter after each read or write. Python's own 5 ms
# would leave the server idle for as long as the imports take.
_SWITCH_SECONDS = 0.0002


@contextmanager
def warming_up(tasks: int) -> Iterator[None]:
    """Leaving it waits for the import that is under way, and drops the others."""
    names = _FOR_PLOTS + (_FOR_THE_REGRESSION if tasks >= LEAST_CLUSTERS else ())
    left, usual = threading.Event(), sys.getswitchinterval()
    if names[-1] in sys.modules or usual < 2 * _SWITCH_SECONDS:  # another run has seen to it
        yield
        return

    def import_all() -> None:
        # Whoever needs a library that is broken will say so.
        with suppress(Exception):
            for name in names:
                if not left.is_set():
                    importlib.import_module(name)
        sys.setswitchinterval(usual)

    sys.setswitchinterval(_SWITCH_SECONDS)
    (thread := threading.Thread(target=import_all)).start()
    try:
        yield
    finally:
        left.set()
        thread.join()
