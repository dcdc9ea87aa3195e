"""Reproducing the paper from its release, through the same summary code as a live run."""
