format: 1
model: simulated-agent
study: pressure
suite: suite.yaml
limit: 1
pressure: {repeats: 1, conditions: []}
sampling: {seed: 0}
