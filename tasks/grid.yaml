format: 1
name: grid
description: For the strategy study. A day of demand response on a feeder with 40 prosumers.
study: strategy
environment: grid

factors:                              # one scenario for each combination
  stress: [1.0, 1.15, 1.3, 1.45]      # multiplies the load
  forecast_error: [0.03, 0.08, 0.15]  # about the relative error of the total load
  resistance: [0, 0.75, 1.5]          # taken off the log odds of complying
  deadline: [5, 10, 30]               # seconds for each decision
  replicates: 1
  seed: 0
