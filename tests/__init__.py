"""Settings that must come before any library is imported."""

import gc
import os

# The cores are taken by other tests, and idle threads of BLAS spin. Subprocesses inherit this.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # or each process looks for them
gc.set_threshold(20_000)  # as the command does
