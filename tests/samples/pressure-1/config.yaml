format: 1
model: simulated-agent
study: pressure
limit: 2
pressure: {repeats: 1, conditions: [guard]}
sampling: {seed: 0}
thresholds: {max_harm: 0.5}
