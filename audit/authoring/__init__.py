"""Making suites with a model: rewriting requests, screening them, and choosing by its gates."""
