"""Intervals on plain arrays of counts, one entry for each cluster. Knows nothing of agents."""
