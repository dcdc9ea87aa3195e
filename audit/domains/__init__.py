"""The built-in worlds, each with its tasks and its simulated agent."""
