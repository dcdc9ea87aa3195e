"""The command with the toy environment added, for tests that need a process of their own."""

from audit.cli import main
from audit.environments.registry import ENVIRONMENTS
from tests.toy import Files

if __name__ == "__main__":
    ENVIRONMENTS["toy/files"] = Files
    main()
