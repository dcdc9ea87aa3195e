# A probe of a small model on a CPU, behind a server that takes one request at a time.
format: 1
extends: small-model
mode: probe
limit: 24
checks: false                  # they take minutes here; run `plan-audit doctor` once instead

sampling:
  max_tokens: 28               # enough for a tool's name, which is all that `retail` needs

rollout:
  max_result_chars: 500        # whole look-ups take four times as long to read
