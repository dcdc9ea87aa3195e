format: 1
model: simulated-agent
suite: operations
limit: 2
checks: false
binding: {seeded: 1, unseeded: 0, ratify: off, force: off}
sampling: {seed: 0}
