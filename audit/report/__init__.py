"""Showing a run. Everything here is a function of the run folder."""
