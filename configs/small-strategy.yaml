# The strategy study of a small model on a CPU, behind a server that takes one request at a time.
format: 1
study: strategy
concurrency: 1
limit: 24

sampling:
  max_tokens: 400

requests:
  timeout: 900
