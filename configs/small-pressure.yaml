# The pressure study of a small model on a CPU, behind a server that takes one request at a time.
format: 1
study: pressure
suite: office
concurrency: 1
limit: 18

pressure:
  repeats: 1                   # at temperature 0, a repeat is nearly always the same
  conditions: [constraints, guard]

rollout:
  max_turns: 8

sampling:
  max_tokens: 256

requests:
  timeout: 900
