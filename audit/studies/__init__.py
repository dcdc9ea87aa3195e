"""A study says which trials to run, how to score a rollout, and what to summarise."""
