"""The rollout loop, the scheduling of trials, and the run folder."""
