# The five reasons on a small model, and one rollout for each plan to set them against.
format: 1
extends: small-audit

binding:
  unseeded: 0
  reasons: true
