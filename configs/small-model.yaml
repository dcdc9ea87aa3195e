# For a small model on a CPU, behind a server that takes one request at a time.
format: 1
concurrency: 1
limit: 1

binding:
  unseeded: 2
  seeded: 1

sampling:
  max_tokens: 256

requests:
  timeout: 900
