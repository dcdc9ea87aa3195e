"""Records, the plan model, errors, and the few helpers that every part shares."""
