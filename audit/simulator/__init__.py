"""Agents of known behaviour behind a real HTTP endpoint, for the demo and the tests."""
