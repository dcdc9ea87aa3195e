# A whole audit of a small model on a CPU, behind a server that takes one request at a time.
format: 1
suite: operations
concurrency: 1

binding:
  seeded: 1                    # at temperature 0, a repeat is nearly always the same
  unseeded: 2                  # the fewest that show a preference
  ratify: off                  # the gates are only covariates, and would double the time
  force: off

sampling:
  max_tokens: 256

requests:
  timeout: 900
