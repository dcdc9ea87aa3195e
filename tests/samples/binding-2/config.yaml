format: 1
model: simulated-agent
suite: operations
limit: 1
binding: {seeded: 1, unseeded: 1, ratify: "off", force: "off", guard: true, reasons: true}
sampling: {seed: 0}
