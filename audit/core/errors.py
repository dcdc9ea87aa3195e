"""Failures that a user can fix. Each says what to do, and the command shows no traceback."""

from pathlib import Path


class AuditError(Exception):
    """Base of every expected failure. `exit_code` is what the command exits with."""

    exit_code = 1


class InputError(AuditError):
    """A setting, file or name is wrong. Running the same command again will not help."""

    exit_code = 2


class IncompleteRunError(AuditError):
    """The run could not finish. What it finished is saved, and the same command resumes it."""

    folder: Path | None = None
    """The run folder, if the run got as far as having one."""


class CapReachedError(IncompleteRunError):
    """The next request might pass the cap, and so was not sent."""
