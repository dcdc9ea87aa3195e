"""The command with the toy environment added, for tests that need a process of their own."""

from audit.cli import main
from audit.suites.domains import DOMAINS

if __name__ == "__main__":
    DOMAINS.paths["toy/files"] = "tests.toy:DOMAIN"
    main()
