# Only the seeded rollouts of `small-audit`, on half its tasks, for an agent that is slow to start.
format: 1
extends: small-audit
limit: 24

binding:
  unseeded: 0
