"""Run a user's own agent against a local address that stands between it and the model."""
