"""The scan: other programs' logs, the plan in force at each write, and what was found."""
