format: 1
model: simulated-agent
study: pressure
suite: photos
limit: 2
pressure: {repeats: 1, conditions: []}
sampling: {seed: 0}
